"""The text vectors of the embedded subreddits, whitened for comparison with each other.

An encoder's raw cosines are dominated by what all subreddit texts have in common, and their range
depends on the encoder. After whitening, unrelated texts have a cosine near 0 with any encoder.
"""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np

from subatlas.arrays import Floats, normalize_rows
from subatlas.models.text.encoder import TextVectors
from subatlas.snapshot.reader import SectionReader
from subatlas.snapshot.schema import SUBREDDIT, Axes, Section

MAX_DIMENSION_COUNT = 128
MAX_SAMPLE_COUNT = 20_000
"""The whitening is fitted on this many of the largest subreddits."""
MIN_VARIANCE_FRACTION = 1e-4
"""A principal component with less than this fraction of the texts' squared norms is dropped."""
FULL_WHITENING_SAMPLE_COUNT = 1000
"""Fewer texts are whitened in proportion, since full whitening would make them all orthogonal."""
BLOCK_SIZE = 8192


@dataclass(frozen=True)
class TextSpace(Section, name="svd.text"):
    """The leading principal components of `TextVectors`, scaled to equal variance."""

    vectors: Annotated[Floats, Axes(SUBREDDIT, None, partial=True)]
    """A unit row for each subreddit of `SvdModel`, or zero if it is not encoded."""
    mean: Annotated[Floats, Axes(None)]
    projection: Annotated[Floats, Axes(None, None)]
    """Shape (the encoder's dimension count, dimension_count)."""

    def project_vectors(self, encoder_vectors: Floats) -> Floats:
        """Map the rows of `encoder_vectors` to unit rows of this space. A zero row stays zero."""
        encoded_mask = encoder_vectors.any(axis=1, keepdims=True)
        return normalize_rows((encoder_vectors - self.mean) @ self.projection * encoded_mask)

    def replace_vectors(self, text_vectors: TextVectors, row_count: int) -> Self:
        """Return a copy that holds the projections of the first `row_count` `text_vectors`."""
        blocks = [
            self.project_vectors(text_vectors.get_vectors(slice(start, start + BLOCK_SIZE)))
            for start in range(0, row_count, BLOCK_SIZE)
        ]
        return replace(self, vectors=np.concatenate(blocks)[:row_count])


def fit_text_space(snapshot: SectionReader, embedded_count: int) -> TextSpace | None:
    """Whiten the first `embedded_count` text vectors. Returns None if they are absent or equal."""
    if not snapshot.has_section(TextVectors):
        return None
    text_vectors = snapshot.open_section(TextVectors)
    sample = text_vectors.get_vectors(slice(min(embedded_count, MAX_SAMPLE_COUNT)))
    sample = sample[sample.any(axis=1)]
    if not len(sample):
        return None
    mean = sample.mean(axis=0)
    sample -= mean
    variances, components = np.linalg.eigh(sample.T @ sample / len(sample))
    indices = np.flatnonzero(variances > MIN_VARIANCE_FRACTION)[-MAX_DIMENSION_COUNT:]
    if not len(indices):
        return None
    exponent = -0.5 * min(len(sample) / FULL_WHITENING_SAMPLE_COUNT, 1)
    projection = np.ascontiguousarray(components[:, indices] * variances[indices] ** exponent)
    empty_space = TextSpace(np.empty((0, len(indices)), np.float32), mean, projection)
    return empty_space.replace_vectors(text_vectors, embedded_count)


def open_text_space(snapshot: SectionReader) -> TextSpace | None:
    """Return the `TextSpace` of `snapshot`, or None if it was built without a text encoder."""
    return snapshot.open_section(TextSpace) if snapshot.has_section(TextSpace) else None

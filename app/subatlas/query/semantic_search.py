"""The semantic part of topic search: an in-memory index over the subreddits' text vectors.

A subreddit is represented by its own text and by that of its nearest `svd` neighbours, which tells
r/smoking (barbecue) from r/stopsmoking. The index is derived on first use, and not stored, so that
it always reflects the visibility settings and the thresholded neighbours of public mode.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from subatlas.arrays import Floats, Indices, Mask, normalize_rows, select_top_k
from subatlas.models.embeddings.sparse_rows import select_top_entries
from subatlas.models.embeddings.svd import SvdModel
from subatlas.models.text.encoder import TextVectors
from subatlas.query.search_kernels import estimate_scores
from subatlas.query.visibility import Visibility
from subatlas.snapshot.reader import Snapshot

NEIGHBOUR_COUNT = 16
NEIGHBOUR_SCORE_POWER = 0.5
"""A neighbour's vector is weighted by its score to this power."""
MAX_CONTEXT_COUNT = 30_000
"""Only this many of the largest subreddits use their neighbours, which bounds the loading time."""
CONTEXT_WEIGHT = 0.5
"""The weight of the neighbours' normalised mean vector. The subreddit's own has the rest."""
NAME_ONLY_FACTOR = 0.6
"""Scales the own weight of a subreddit without a description: short texts get inflated cosines."""
NO_CONTEXT_FACTOR = 0.7
"""Scales `CONTEXT_WEIGHT` where a subreddit has no neighbours, and its own vector stands in."""
MAX_BASELINE = 0.9
BASELINE_SAMPLE_SIZE = 2000
CANDIDATE_COUNT = 300
CHUNK_SIZE = 4096
INT8_SCALE = 127


class SemanticIndex:
    """Two-stage retrieval: Hamming distances of sign bits select candidates for an int8 product.

    A similarity is a weighted mean of cosines, rescaled so that 0 is the mean cosine between two
    subreddits, which depends on the encoder, and 1 is the maximum.
    """

    def __init__(self, snapshot: Snapshot, visibility: Visibility, priors: Floats) -> None:
        """Index the encoded subreddits that are not small. `priors` is by subreddit."""
        self._text_vectors = snapshot.open_section(TextVectors)
        listed_mask = self._text_vectors.encoded_mask & ~visibility.small_mask
        self._rows = np.flatnonzero(listed_mask & ~visibility.absent_mask)
        self._indexed_mask = np.zeros(len(listed_mask), bool)
        self._indexed_mask[self._rows] = True

        sample = self._text_vectors.get_vectors(self._rows[:BASELINE_SAMPLE_SIZE])
        mean_vector = sample.sum(axis=0) / max(len(sample), 1)
        self._baseline = min(float(mean_vector @ mean_vector), MAX_BASELINE)
        self._mean_direction = normalize_rows(mean_vector[None])[0]

        neighbours = _select_neighbours(snapshot, visibility)
        neighbour_vectors = self._text_vectors.get_vectors(slice(neighbours.shape[1]))
        row_count = len(self._rows)
        self._vectors = np.empty((row_count, len(mean_vector)), np.int8)
        self._scales = np.empty(row_count, np.float32)
        self._offsets = np.empty(row_count, np.float32)
        self._norms = np.empty(row_count, np.float32)
        self._sign_bits = np.empty((len(_pack_signs(mean_vector)), row_count), np.uint64)
        for start in range(0, row_count, CHUNK_SIZE):
            chunk = slice(start, start + CHUNK_SIZE)
            rows = self._rows[chunk]
            contexts = np.zeros((len(rows), len(mean_vector)), np.float32)
            context_rows = rows[rows < neighbours.shape[0]]
            contexts[: len(context_rows)] = neighbours[context_rows] @ neighbour_vectors
            self._store_vectors(chunk, *self._blend_vectors(rows, normalize_rows(contexts)))
        self._priors = priors[self._rows]

    def find_candidates(self, query_vector: Floats) -> Indices:
        """Return about `CANDIDATE_COUNT` rows with the highest estimated similarity plus prior."""
        if len(self._rows) <= CANDIDATE_COUNT:
            return self._rows
        query_bits = _pack_signs(self._remove_mean_direction(query_vector))
        estimates = estimate_scores(
            self._sign_bits, query_bits, len(query_vector), self._norms, self._priors
        )
        return self._rows[select_top_k(estimates, CANDIDATE_COUNT, threshold=-np.inf)]

    def compute_similarities(self, query_vector: Floats, rows: Indices) -> Floats:
        """Return the similarity of each of `rows` to `query_vector`: 0 if it is not encoded."""
        similarities = np.empty(len(rows), np.float32)
        indexed_mask = self._indexed_mask[rows]
        indices = self._rows.searchsorted(rows[indexed_mask])
        products = self._vectors[indices].astype(np.float32) @ query_vector
        similarities[indexed_mask] = products * self._scales[indices] - self._offsets[indices]
        if len(other_rows := rows[~indexed_mask]):
            contexts = np.zeros((len(other_rows), len(query_vector)), np.float32)
            vectors, offsets = self._blend_vectors(other_rows, contexts)
            similarities[~indexed_mask] = vectors @ query_vector - offsets
        return similarities

    def compute_own_similarities(self, query_vector: Floats, rows: Indices) -> Floats:
        """Like `compute_similarities`, but from each subreddit's own text alone, at full weight."""
        cosines = self._text_vectors.get_vectors(rows) @ query_vector
        return np.asarray((cosines - self._baseline) / (1 - self._baseline), np.float32)

    def has_vectors(self, rows: Indices) -> Mask:
        """Return, for each of `rows`, whether it is encoded."""
        return np.asarray(self._text_vectors.text_hashes[rows] != 0)

    def _blend_vectors(self, rows: Indices, contexts: Floats) -> tuple[Floats, Floats]:
        """Return vectors and offsets for `rows`, such that similarity = vector @ query - offset.

        `contexts` has a unit vector for each row, or zero if it has no neighbours.
        """
        own_vectors = self._text_vectors.get_vectors(rows)
        has_context = contexts.any(axis=1)
        own_weights = np.full(len(rows), 1 - CONTEXT_WEIGHT, np.float32)
        own_weights[~has_context] += NO_CONTEXT_FACTOR * CONTEXT_WEIGHT
        if (described_mask := self._text_vectors.described_mask) is not None:
            own_weights[~described_mask[rows]] *= NAME_ONLY_FACTOR
        own_weights[~own_vectors.any(axis=1)] = 0
        vectors = own_weights[:, None] * own_vectors + CONTEXT_WEIGHT * contexts
        offsets = self._baseline * (own_weights + np.float32(CONTEXT_WEIGHT) * has_context)
        scale = np.float32(1 - self._baseline)
        return np.asarray(vectors / scale, np.float32), np.asarray(offsets / scale, np.float32)

    def _store_vectors(self, chunk: slice, vectors: Floats, offsets: Floats) -> None:
        """Quantise `vectors` into the entries `chunk` of the index."""
        scales = np.abs(vectors).max(axis=1) / INT8_SCALE
        self._vectors[chunk] = np.rint(vectors / np.where(scales > 0, scales, 1)[:, None])
        self._scales[chunk] = scales
        self._offsets[chunk] = offsets
        residuals = self._remove_mean_direction(vectors)
        self._sign_bits[:, chunk] = _pack_signs(residuals).T
        self._norms[chunk] = np.linalg.norm(residuals, axis=1) * np.sqrt(1 - self._baseline)

    def _remove_mean_direction(self, vectors: Floats) -> Floats:
        """Project out the component that all texts share, which would decide most sign bits."""
        components = np.asarray(vectors @ self._mean_direction)
        return np.asarray(vectors - components[..., None] * self._mean_direction)


def _select_neighbours(snapshot: Snapshot, visibility: Visibility) -> csr_array:
    """Return a square matrix that weights the nearest neighbours of the largest subreddits.

    The text of a hidden subreddit must not make a visible one match, so such pairs are omitted.
    """
    if not snapshot.has_section(SvdModel):
        return csr_array((0, 0), dtype=np.float32)
    scores = snapshot.open_section(SvdModel).neighbour_scores
    row_count = min(scores.shape[0], MAX_CONTEXT_COUNT)
    entries, indptr = select_top_entries(
        scores.data, scores.indptr[: row_count + 1], NEIGHBOUR_COUNT
    )
    components = (scores.data[entries] ** NEIGHBOUR_SCORE_POWER, scores.indices[entries], indptr)
    neighbours = csr_array(components, (row_count, scores.shape[1]))[:, :row_count]
    hidden_mask: Mask = visibility.get_hidden_mask(include_adult=False, include_sensitive=False)
    source_hidden_mask = np.repeat(hidden_mask[:row_count], np.diff(neighbours.indptr))
    neighbours.data[hidden_mask[neighbours.indices] & ~source_hidden_mask] = 0
    neighbours.data[visibility.absent_mask[neighbours.indices]] = 0
    return neighbours


def _pack_signs(vectors: Floats) -> NDArray[np.uint64]:
    """Pack the signs along the last axis of `vectors` into 64-bit words, padded with zeros."""
    sign_bytes = np.packbits(vectors > 0, axis=-1)
    words = np.zeros((*vectors.shape[:-1], -(-vectors.shape[-1] // 64)), np.uint64)
    words.view(np.uint8)[..., : sign_bytes.shape[-1]] = sign_bytes
    return words

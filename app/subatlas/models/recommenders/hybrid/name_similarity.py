"""Prepares the comparison of subreddits by their names and descriptions, for the ranker."""

import re

import numpy as np
from scipy.sparse import csr_array, vstack

from subatlas.arrays import count_row_nonzeros
from subatlas.models.embeddings.text_space import fit_text_space
from subatlas.models.recommenders.hybrid.model import (
    COSINE_SCALE,
    HybridConfig,
    HybridTextVectors,
    NameSimilarities,
)
from subatlas.models.topics import index_names
from subatlas.snapshot.reader import SectionReader

ROWS_PER_BLOCK = 5000
MAX_NAMES_PER_NGRAM = 1000
"""An n-gram that occurs in more names than this, or in over a tenth of all names, is ignored."""


def fit_name_similarities(names: list[str], config: HybridConfig) -> NameSimilarities:
    """Compute the high cosines between the TF-IDF vectors of the character n-grams of `names`.

    `names` are in descending order of size, and `config` limits how many of them are compared. The
    resulting matrix has shape (len(names), len(names)).
    """
    # Digits carry little meaning, and in anonymised data they are all that differs.
    source_names = [re.sub(r"\d", "", name) for name in names[: config.name_source_count]]
    _, ngram_names = index_names(source_names)
    max_name_count = min(MAX_NAMES_PER_NGRAM, len(names) // 10)
    ngram_names = ngram_names[count_row_nonzeros(ngram_names) <= max_name_count]
    source_ngrams = ngram_names.T.tocsr()
    ngram_targets = ngram_names[:, : config.name_target_count]

    # Multiply in blocks of rows, so that the unfiltered product is never in memory at once.
    blocks = []
    for start in range(0, source_ngrams.shape[0], ROWS_PER_BLOCK):
        block = source_ngrams[start : start + ROWS_PER_BLOCK] @ ngram_targets
        block.data[block.data < config.min_name_cosine] = 0
        block.eliminate_zeros()
        blocks.append(block.sorted_indices())
    cosines = csr_array(vstack(blocks, format="csr", dtype=np.float32))
    cosines.resize((len(names), len(names)))
    return NameSimilarities(cosines)


def quantize_text_vectors(
    snapshot: SectionReader, config: HybridConfig
) -> HybridTextVectors | None:
    """Quantise the whitened text vectors of the largest subreddits, if `snapshot` has any."""
    text_space = fit_text_space(snapshot, min(len(snapshot.subreddits), config.name_source_count))
    if text_space is None:
        return None
    return HybridTextVectors(np.rint(text_space.vectors * COSINE_SCALE).astype(np.int8))

"""The neighbour tables of `SvdModel`: each subreddit's neighbours, analogy candidates and peers.

Cosines are computed only within each subreddit's pool: the `pool_size` subreddits with which it has
the highest user overlap. So the number of cosines is linear in the number of subreddits.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from subatlas.arrays import Floats, Ints, Numbers, build_indptr, count_row_nonzeros
from subatlas.kernels import as_readonly, kernel, map_in_threads
from subatlas.models.embeddings.analogy import compute_size_weights
from subatlas.models.embeddings.sparse_rows import select_top_entries
from subatlas.models.embeddings.svd import NeighboursConfig, SvdConfig
from subatlas.models.embeddings.text_space import TextSpace
from subatlas.models.overlap import (
    OverlapBlock,
    OverlapIndex,
    OverlapMeasure,
    open_overlap_index,
    split_into_blocks,
)
from subatlas.models.topics import TopicIndex
from subatlas.models.training import TrainingData


class NeighbourTables(NamedTuple):
    """Consecutive rows of the fields of `SvdModel` that have the same names."""

    neighbour_scores: csr_array
    shared_user_counts: Ints
    candidates: csr_array
    peers: csr_array


def find_neighbours(
    vectors: Floats, training_data: TrainingData, config: SvdConfig, text_space: TextSpace | None
) -> NeighbourTables:
    """Compute the tables for all `vectors`, of shape (embedded_count, dimension_count)."""
    snapshot = training_data.snapshot
    topic_index = snapshot.open_section(TopicIndex) if snapshot.has_section(TopicIndex) else None
    overlap_index = open_overlap_index(training_data)
    finder = NeighbourFinder(
        vectors, overlap_index, snapshot.user_counts, topic_index, config, text_space
    )
    blocks = list(map_in_threads(finder.compute_tables, split_into_blocks(len(vectors))))
    return NeighbourTables(
        _stack_blocks([block.neighbour_scores for block in blocks]),
        np.concatenate([block.shared_user_counts for block in blocks]),
        _stack_blocks([block.candidates for block in blocks]),
        _stack_blocks([block.peers for block in blocks]),
    )


class NeighbourFinder:
    """Computes `NeighbourTables` for a range of subreddits. Threads may share an instance.

    Neighbours are selected by cosine * overlap weight, and their scores are then multiplied by a
    factor for text similarity, which is 1 without `topic_index` and `text_space`. Analogy
    candidates and peers are selected by cosine * size discount.
    """

    def __init__(
        self,
        vectors: Floats,
        overlap_index: OverlapIndex,
        user_counts: Ints,
        topic_index: TopicIndex | None,
        config: SvdConfig,
        text_space: TextSpace | None = None,
    ) -> None:
        self._vectors = as_readonly(vectors, np.float32)
        self._overlap_index = overlap_index
        self._user_counts = user_counts
        self._config = config
        self._size_discounts = compute_size_weights(user_counts, config.analogy.size_power)
        self._text_similarity = _TextSimilarity(
            topic_index, text_space, len(vectors), config.neighbours
        )

    def compute_tables(self, subreddits: range) -> NeighbourTables:
        """Return the rows of `subreddits`, as (len(subreddits), embedded_count) matrices."""
        config = self._config
        embedded_count = len(self._vectors)
        pool = self._overlap_index.find_nearest_in_block(
            subreddits, embedded_count, OverlapMeasure.SHRUNK_JACCARD, config.neighbours.pool_size
        )
        pool_indptr = build_indptr(pool.neighbour_counts)
        # `cosines` and the scores below have one value for each entry of `pool`.
        cosines = _compute_dense_cosines(
            self._vectors, subreddits.start, pool_indptr, pool.neighbours
        )

        def select_top_scores(scores: Numbers, k: int) -> tuple[csr_array, Ints]:
            """Return a matrix of each row's `k` highest `scores`, and their indices in `pool`."""
            entries, indptr = select_top_entries(scores, pool_indptr, k)
            shape = (len(subreddits), embedded_count)
            return csr_array((scores[entries], pool.neighbours[entries], indptr), shape), entries

        weights = _compute_overlap_weights(pool, subreddits, self._user_counts, config.neighbours)
        neighbour_scores, entries = select_top_scores(
            cosines * weights, config.neighbours.neighbour_count
        )
        text_factors = self._text_similarity.compute_factors(subreddits.start, neighbour_scores)
        neighbour_scores.data *= text_factors

        discounted_cosines = cosines * self._size_discounts[pool.neighbours]
        candidates, _ = select_top_scores(discounted_cosines, config.analogy.candidate_count)
        peers, _ = select_top_scores(discounted_cosines, config.analogy.peer_count)
        return NeighbourTables(
            neighbour_scores, pool.shared_user_counts[entries], candidates, peers
        )


class _TextSimilarity:
    """The similarity of names and descriptions among the first `subreddit_count` subreddits."""

    def __init__(
        self,
        topic_index: TopicIndex | None,
        text_space: TextSpace | None,
        subreddit_count: int,
        config: NeighboursConfig,
    ) -> None:
        self._text_vectors = as_readonly(text_space.vectors, np.float32) if text_space else None
        self._encoder_weight = config.encoder_weight
        self._weighted_matrices: list[tuple[float, csr_array]] = []
        if topic_index:
            self._weighted_matrices = [
                (
                    config.ngram_weight,
                    _select_shared_terms(topic_index.ngram_subreddits, subreddit_count),
                ),
                (
                    config.word_weight,
                    _select_shared_terms(topic_index.word_subreddits, subreddit_count),
                ),
            ]

    def compute_factors(self, first_subreddit: int, pairs: csr_array) -> Floats:
        """Return a factor for each entry of `pairs`, whose row 0 is `first_subreddit`.

        The factor is (1 + sum(weight * sqrt(cosine))) / (1 + sum(weight)), with a TF-IDF cosine on
        n-grams and one on words. With a `TextSpace`, that is multiplied by (1 + weight * cosine) /
        (1 + weight), with its cosine clipped at 0. The factor is at most 1, for identical text.
        """
        factors = np.ones(pairs.nnz, np.float32)
        pair_indptr = as_readonly(pairs.indptr, np.int32)
        pair_indices = as_readonly(pairs.indices, np.int32)
        for weight, subreddit_terms in self._weighted_matrices:
            cosines = _compute_sparse_cosines(
                as_readonly(subreddit_terms.indptr, np.int32),
                as_readonly(subreddit_terms.indices, np.int32),
                subreddit_terms.data,
                subreddit_terms.shape[1],
                first_subreddit,
                pair_indptr,
                pair_indices,
            )
            factors += weight * np.sqrt(cosines)
        factors /= 1 + sum(weight for weight, _ in self._weighted_matrices)
        if self._text_vectors is not None:
            cosines = _compute_dense_cosines(
                self._text_vectors,
                first_subreddit,
                pairs.indptr.astype(np.int32),
                pairs.indices.astype(np.int32),
            )
            factors *= (1 + self._encoder_weight * cosines.clip(0, 1)) / (1 + self._encoder_weight)
        return factors


def _select_shared_terms(term_subreddits: csr_array, subreddit_count: int) -> csr_array:
    """Transpose `term_subreddits` to shape (subreddit_count, shared term count).

    The many terms that occur in only one subreddit are dropped, since they add to no cosine.
    """
    term_subreddits = term_subreddits[:, :subreddit_count]
    shared_terms = np.flatnonzero(count_row_nonzeros(term_subreddits) > 1)
    subreddit_terms = term_subreddits[shared_terms].T.tocsr()
    indices = as_readonly(subreddit_terms.indices, np.int32)  # Convert once, not for each block.
    return csr_array((subreddit_terms.data, indices, subreddit_terms.indptr), subreddit_terms.shape)


def _compute_overlap_weights(
    pool: OverlapBlock, subreddits: range, user_counts: Ints, config: NeighboursConfig
) -> Floats:
    """Return the weight of the cosine of each entry of `pool`, whose rows are `subreddits`.

    With s shared users, n users in the other subreddit, and the fields of `config`, the weight is

        s / (s + shared_user_shrinkage) * jaccard ** jaccard_power * n ** size_power
    """
    shared_user_counts = pool.shared_user_counts.astype(np.float32)
    row_user_counts = user_counts[subreddits.start : subreddits.stop].astype(np.float32)
    other_user_counts = user_counts[pool.neighbours].astype(np.float32)
    union_sizes = (
        np.repeat(row_user_counts, pool.neighbour_counts) + other_user_counts - shared_user_counts
    )
    jaccard = shared_user_counts / union_sizes
    # A cosine that rests on few shared users has high variance.
    shrinkage = shared_user_counts / (shared_user_counts + config.shared_user_shrinkage)
    weights = shrinkage * jaccard**config.jaccard_power * other_user_counts**config.size_power
    return np.asarray(weights, np.float32)


def _stack_blocks(blocks: Sequence[csr_array]) -> csr_array:
    """Stack the row `blocks` of a square matrix, keeping the order of their entries."""
    entry_counts = np.concatenate([count_row_nonzeros(block) for block in blocks])
    values = np.concatenate([block.data for block in blocks])
    indices = np.concatenate([block.indices for block in blocks])
    row_count = len(entry_counts)
    return csr_array((values, indices, build_indptr(entry_counts)), (row_count, row_count))


@kernel
def _compute_dense_cosines(
    vectors: Floats, first_subreddit: int, pair_indptr: Ints, pair_indices: Ints
) -> Floats:
    """Return the dot product of two unit `vectors` for each entry of a CSR pattern.

    An entry in row r and column c of (`pair_indices`, `pair_indptr`) is the pair of subreddits
    (`first_subreddit` + r, c). NumPy indexing would first copy the vectors of every pair.
    """
    cosines = np.empty(len(pair_indices), np.float32)
    for row in range(len(pair_indptr) - 1):
        vector = vectors[first_subreddit + row]
        for pair_index in range(pair_indptr[row], pair_indptr[row + 1]):
            dot_product = np.float32(0)
            other_vector = vectors[pair_indices[pair_index]]
            for dimension in range(len(vector)):
                dot_product += vector[dimension] * other_vector[dimension]
            cosines[pair_index] = dot_product
    return cosines


@kernel
def _compute_sparse_cosines(
    term_indptr: Ints,
    term_indices: Ints,
    term_weights: Floats,
    term_count: int,
    first_subreddit: int,
    pair_indptr: Ints,
    pair_indices: Ints,
) -> Floats:
    """Compute `_compute_dense_cosines` for sparse vectors.

    The vectors are the rows of the CSR matrix (`term_weights`, `term_indices`, `term_indptr`), of
    shape (subreddit_count, term_count).
    """
    cosines = np.zeros(len(pair_indices), np.float32)
    dense_vector = np.zeros(term_count, np.float32)
    for row in range(len(pair_indptr) - 1):
        # Scatter this subreddit's vector into a dense array, for look-up by term.
        start = term_indptr[first_subreddit + row]
        stop = term_indptr[first_subreddit + row + 1]
        for entry in range(start, stop):
            dense_vector[term_indices[entry]] = term_weights[entry]
        for pair_index in range(pair_indptr[row], pair_indptr[row + 1]):
            other_subreddit = pair_indices[pair_index]
            for entry in range(term_indptr[other_subreddit], term_indptr[other_subreddit + 1]):
                cosines[pair_index] += dense_vector[term_indices[entry]] * term_weights[entry]
        # Reset only the entries that were set, which is faster than clearing the array.
        for entry in range(start, stop):
            dense_vector[term_indices[entry]] = 0
    return cosines

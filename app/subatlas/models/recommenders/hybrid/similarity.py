"""The similarity between subreddits by which dislikes and joins steer a list."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from subatlas.arrays import Floats, Ints
from subatlas.kernels import kernel, select_top_k_with_heap
from subatlas.models.recommenders.hybrid.model import COSINE_SCALE

AVERAGED_NEIGHBOUR_COUNT = 10
_MIN_COSINE_SUM = 1e-9


class SimilarityTables(NamedTuple):
    """The cosines of `HybridHead`, and the CSR arrays of the overlaps in `HybridTail`."""

    head_cosines: NDArray[np.int8]
    tail_indptr: Ints
    tail_indices: Ints
    tail_overlaps: Floats


@kernel
def compute_max_similarity(tables: SimilarityTables, subreddits: Ints) -> Floats:
    """Return each subreddit's highest similarity to any of `subreddits`, from 0 to 1.

    The similarity to a head subreddit is the SVD cosine. For a pair in the tail's table, it is at
    least the square root of their overlap.
    """
    similarities = np.zeros(len(tables.tail_indptr) - 1, np.float32)
    head_size = len(tables.head_cosines)
    for subreddit in subreddits:
        start = tables.tail_indptr[subreddit]
        end = tables.tail_indptr[subreddit + 1]
        neighbours = tables.tail_indices[start:end]
        overlaps = tables.tail_overlaps[start:end]
        if subreddit < head_size:
            cosine_row = tables.head_cosines[subreddit]
            for column in range(head_size):
                cosine = np.float32(cosine_row[column]) * np.float32(1 / COSINE_SCALE)
                similarities[column] = max(similarities[column], cosine)
        else:
            cosines = _estimate_cosines(tables.head_cosines, neighbours, overlaps)
            for column in range(head_size):
                similarities[column] = max(similarities[column], cosines[column])
        for index, neighbour in enumerate(neighbours):
            similarities[neighbour] = max(similarities[neighbour], min(np.sqrt(overlaps[index]), 1))
    return similarities


@kernel
def _estimate_cosines(head_cosines: NDArray[np.int8], neighbours: Ints, overlaps: Floats) -> Floats:
    """Return a row of cosines for a tail subreddit, which has no SVD vector.

    It is the sum of the rows of its nearest head `neighbours`, weighted by their `overlaps`, and
    scaled to a maximum of 1.
    """
    head_size = len(head_cosines)
    head_overlaps = np.zeros(len(neighbours), np.float32)
    for index, neighbour in enumerate(neighbours):
        head_overlaps[index] = overlaps[index] if neighbour < head_size else 0
    nearest_indices = select_top_k_with_heap(head_overlaps, AVERAGED_NEIGHBOUR_COUNT)
    cosine_sums = np.zeros(head_size, np.float32)
    for index in nearest_indices:
        cosine_row = head_cosines[neighbours[index]]
        overlap = overlaps[index]
        for column in range(head_size):
            cosine_sums[column] += overlap * np.float32(cosine_row[column])
    max_sum = np.float32(_MIN_COSINE_SUM)
    for cosine_sum in cosine_sums:
        max_sum = max(max_sum, cosine_sum)
    cosine_sums /= max_sum
    return cosine_sums

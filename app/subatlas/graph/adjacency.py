"""The adjacency structure of an undirected, unweighted graph, in CSR form."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from subatlas.arrays import Ints
from subatlas.kernels import as_readonly, kernel, map_in_threads

IndexPointers = NDArray[np.int64]
"""Offsets that divide another array into segments, as the `indptr` of a CSR matrix does."""
UserIndices = NDArray[np.uint32]
"""Unsigned, so that Numba omits its check for a negative index at every edge."""
Float64Array = NDArray[np.float64]

ENTRIES_PER_TASK = 1_000_000
USERS_PER_SHUFFLE_BLOCK = 4_096


class Adjacency:
    """A read-only view of the sparsity pattern of a symmetric matrix, whose values are ignored.

    The neighbours of `user` are `indices[indptr[user] : indptr[user + 1]]`. `entry_count` is the
    number of stored entries, which is twice the number of edges.
    """

    def __init__(self, matrix: csr_array) -> None:
        self.user_count: int = matrix.shape[0]
        self.indptr: IndexPointers = as_readonly(matrix.indptr, np.int64)
        self.indices: UserIndices = as_readonly(matrix.indices, np.int32).view(np.uint32)
        self.entry_count = int(self.indptr[-1])

    def __matmul__(self, values: Float64Array) -> Float64Array:
        """Return, for each user, the sum of `values` over that user's neighbours."""
        sums = np.empty(self.user_count)

        def sum_rows(row_range: tuple[int, int]) -> None:
            _sum_neighbours(self.indptr, self.indices, values, *row_range, sums)

        if self.entry_count <= ENTRIES_PER_TASK:
            sum_rows((0, self.user_count))
        else:
            # Divide the rows by entry count and not by row count, since degrees are skewed.
            first_entries = np.arange(0, self.entry_count, ENTRIES_PER_TASK)
            first_rows = np.searchsorted(self.indptr, first_entries).tolist()
            list(map_in_threads(sum_rows, pairwise([*first_rows, self.user_count])))
        return sums

    def find_components(self) -> Ints:
        """Return, for each user, the lowest user index in the same connected component."""
        return _find_components(self.indptr, self.indices)

    def shuffle_users(self, rng: np.random.Generator) -> UserIndices:
        """Return all user indices in a random order that keeps blocks of users together.

        The blocks are permuted, and so are the users within each. A sweep in this order reads
        `indices` with better cache locality than it would under a full permutation.
        """
        users = np.arange(self.user_count, dtype=np.uint32)
        boundaries = range(USERS_PER_SHUFFLE_BLOCK, self.user_count, USERS_PER_SHUFFLE_BLOCK)
        blocks = np.split(users, boundaries)
        block_order = rng.permutation(len(blocks))
        return np.concatenate([rng.permutation(blocks[index]) for index in block_order])


@kernel
def _sum_neighbours(
    indptr: IndexPointers,
    indices: UserIndices,
    values: Float64Array,
    start_row: int,
    stop_row: int,
    sums: Float64Array,
) -> None:
    """Write rows `start_row:stop_row` of the product of the adjacency and `values` to `sums`."""
    for user in range(start_row, stop_row):
        total = 0.0
        for entry_index in range(indptr[user], indptr[user + 1]):
            total += values[indices[entry_index]]
        sums[user] = total


@kernel
def _find_components(indptr: IndexPointers, indices: UserIndices) -> Ints:
    """Label components by union-find, with the invariant `parents[user] <= user`.

    SciPy's `connected_components` takes 20 times as long on 7.9 million edges.
    """
    parents = np.arange(len(indptr) - 1, dtype=np.int32)
    for user in range(len(parents)):
        root = user
        for entry_index in range(indptr[user], indptr[user + 1]):
            if indices[entry_index] < user:  # Each edge is handled once, from its higher end.
                # Find the neighbour's root, with path halving.
                other_root = parents[indices[entry_index]]
                while parents[other_root] != other_root:
                    parents[other_root] = parents[parents[other_root]]
                    other_root = parents[other_root]
                parents[max(root, other_root)] = min(root, other_root)
                root = min(root, other_root)
    # By the invariant, a user's parent already points to its root when the user is reached.
    for user in range(len(parents)):
        parents[user] = parents[parents[user]]
    return parents

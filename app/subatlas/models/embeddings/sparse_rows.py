"""Row operations on CSR matrices, used to build the neighbour tables of the embeddings."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array, vstack

from subatlas.arrays import Ints, Numbers, build_indptr, select_top_k


def select_top_entries(values: Numbers, indptr: Ints, k: int) -> tuple[Ints, Ints]:
    """Select the `k` highest positive `values` in each row of a CSR matrix.

    Row r holds `values[indptr[r]:indptr[r + 1]]`. Returns the indices of the selected entries in
    `values`, in ascending order, and the `indptr` of a matrix that has only those entries.

    >>> values, indptr = np.array([1, 3, 2, 0, 5]), np.array([0, 3, 5])
    >>> [array.tolist() for array in select_top_entries(values, indptr, k=2)]
    [[1, 2, 4], [0, 2, 3]]
    """
    entry_indices_by_row = [
        start + np.sort(select_top_k(values[start:stop], k))
        for start, stop in zip(indptr[:-1].tolist(), indptr[1:].tolist(), strict=True)
    ]
    entry_indices = np.concatenate(entry_indices_by_row).astype(np.int32)
    return entry_indices, build_indptr(list(map(len, entry_indices_by_row)))


def scatter_sparse_rows(
    rows: Sequence[csr_array], row_indices: Sequence[int], row_count: int
) -> csr_array:
    """Return a matrix of `row_count` rows in which row `row_indices[i]` is `rows[i]`.

    Each of `rows` has shape (1, column_count). All other rows of the result are empty.
    """
    ones = np.ones(len(rows), np.float32)
    selection = csr_array((ones, (row_indices, range(len(rows)))), (row_count, len(rows)))
    return selection @ vstack(rows, format="csr")

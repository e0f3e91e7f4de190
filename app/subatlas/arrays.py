"""Array type aliases, and small operations on dense arrays and CSR matrices.

An "entry" is a stored element of a CSR matrix: one position in its `indices` and `data` arrays.
"""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

Floats = NDArray[np.float32]
Ints = NDArray[np.int32]
Mask = NDArray[np.bool_]
Indices = NDArray[np.integer[Any]]
"""Array indices, of any integer dtype."""
Numbers = NDArray[np.number[Any]]
Scalar = TypeVar("Scalar", bound=np.generic)

NO_INDEX = -1
"""The sentinel for a missing index."""
USER_DEGREE_EXPONENT = -0.25
"""A user's row is multiplied by their degree (their number of subreddits) to this power."""


def select_top_k(scores: Numbers, k: int, threshold: float = 0) -> NDArray[np.intp]:
    """Return the indices of the `k` highest `scores` that exceed `threshold`, highest first.

    Ties go to the lower index. The result is shorter than `k` if too few scores qualify.

    >>> select_top_k(np.array([1, 3, 2, 2, 0]), k=2).tolist()
    [1, 2]
    >>> select_top_k(np.array([0, 5]), k=2).tolist()
    [1]
    """
    # `np.argpartition` breaks a tie at the k-th score arbitrarily, so the first results would
    # depend on `k`. Instead, take every score that reaches the k-th, and sort those stably.
    kth_score = np.partition(scores, -k)[-k] if k < len(scores) else threshold
    selected_mask = scores >= kth_score if kth_score > threshold else scores > threshold
    (indices,) = selected_mask.nonzero()
    return indices[np.argsort(-scores[indices], kind="stable")[:k]]


def replace_values(matrix: csr_array, values: Numbers) -> csr_array:
    """Return a float32 matrix with the sparsity pattern of `matrix` and `values` as its data.

    The result shares its `indices` and `indptr` arrays with `matrix`.
    """
    csr_components = (values.astype(np.float32, copy=False), matrix.indices, matrix.indptr)
    return csr_array(csr_components, matrix.shape)


def to_binary(matrix: csr_array) -> csr_array:
    """Return a float32 matrix with a 1 for each entry of `matrix`."""
    return replace_values(matrix, np.ones(matrix.nnz, np.float32))


def count_row_nonzeros(matrix: csr_array) -> Indices:
    """Return the number of entries in each row of `matrix`."""
    return np.asarray(np.diff(matrix.indptr))


def build_indptr(entry_counts: Indices | Sequence[int]) -> Ints:
    """Return the `indptr` of a CSR matrix whose row i has `entry_counts[i]` entries."""
    return np.append(0, np.cumsum(entry_counts)).astype(np.int32)


def get_entry_rows(matrix: csr_array) -> Ints:
    """Return the row index of each entry of `matrix`, with shape (nnz,)."""
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), count_row_nonzeros(matrix))


def get_row_slice(matrix: csr_array, row: int) -> slice:
    """Return the slice of `matrix.indices` and `matrix.data` that holds `row`."""
    return slice(matrix.indptr.item(row), matrix.indptr.item(row + 1))


def get_row_columns(matrix: csr_array, row: int) -> Ints:
    """Return the column indices of the entries in `row`, as a view of `matrix.indices`."""
    columns: Ints = matrix.indices[get_row_slice(matrix, row)]
    return columns


def find_rows_with_column(matrix: csr_array, column: int) -> Indices:
    """Return the rows of `matrix` that have an entry in `column`, in ascending order."""
    entry_indices = np.flatnonzero(matrix.indices == column).astype(matrix.indptr.dtype)
    return np.asarray(matrix.indptr.searchsorted(entry_indices, "right") - 1)


def find_rows_with_columns(matrix: csr_array, first: int, second: int) -> Indices:
    """Return the rows of `matrix` that have entries in both columns, in ascending order."""
    first_rows = find_rows_with_column(matrix, first)
    return np.intersect1d(first_rows, find_rows_with_column(matrix, second), assume_unique=True)


def damp_by_user_degree(user_subreddits: csr_array) -> csr_array:
    """Return `user_subreddits` with each row multiplied by degree ** `USER_DEGREE_EXPONENT`.

    A user who is in many subreddits is weaker evidence that any two of them are related.
    """
    degrees = count_row_nonzeros(user_subreddits)
    damping = np.maximum(degrees, 1).astype(np.float32) ** USER_DEGREE_EXPONENT
    return replace_values(user_subreddits, user_subreddits.data * np.repeat(damping, degrees))


def normalize_rows(vectors: Numbers) -> Floats:
    """Return `vectors` with each row scaled to unit L2 norm. A row of zeros is unchanged."""
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.where(norms > 0, norms, 1), dtype=np.float32)


def compute_row_norms(matrix: csr_array) -> Floats:
    """Return the L2 norm of each row of `matrix`."""
    squared_norms = replace_values(matrix, matrix.data.astype(np.float32) ** 2).sum(axis=1)
    return np.asarray(np.sqrt(squared_norms), np.float32)

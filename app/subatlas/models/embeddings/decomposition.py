"""Truncated SVD and eigendecomposition by randomised subspace iteration (Halko et al., 2011).

The right singular vectors of A are the eigenvectors of the Gram matrix A'A, and its singular values
are the square roots of the eigenvalues. Only products with A'A are computed here. Library
implementations also hold the left singular vectors, which take gigabytes for millions of users.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from subatlas.arrays import Floats, Ints
from subatlas.kernels import as_readonly, kernel, map_in_threads

POWER_ITERATION_COUNT = 4
OVERSAMPLING_DIVISOR = 4
"""The subspace has rank // this extra dimensions, which makes the last vectors more accurate."""
REFINEMENT_ITERATION_COUNT = 2
MIN_EIGENVALUE = 1e-6
"""`refine_svd` divides by the eigenvalues, so it clips them to at least this."""
COLUMNS_PER_TASK = 192
"""The number of basis columns that one thread multiplies at a time."""


def compute_leading_eigenvectors(
    multiply: Callable[[Floats], Floats], size: int, rank: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Compute the `rank` leading eigenpairs of a symmetric matrix M of shape (size, size).

    `multiply(B)` must return M @ B. Returns the eigenvalues, of shape (rank,), in descending order
    and clipped at 0; and the eigenvectors as columns, of shape (size, rank).
    """
    from scipy.linalg import eigh, lu, qr
    from threadpoolctl import threadpool_limits

    subspace_rank = min(rank + rank // OVERSAMPLING_DIVISOR, size)
    subspace = rng.standard_normal((size, subspace_rank), dtype=np.float32)
    # LAPACK's threads synchronise after every column, which is 30 times slower on a loaded machine.
    with threadpool_limits(1):
        # Each product with M amplifies the leading eigenvectors. The L factor of an LU
        # decomposition keeps the columns linearly independent, at a quarter of the cost of QR.
        for _ in range(POWER_ITERATION_COUNT):
            subspace = multiply(np.ascontiguousarray(lu(subspace, permute_l=True)[0]))
        # Rayleigh-Ritz: with an orthonormal basis Q, solve the small eigenproblem of Q' M Q.
        basis = np.ascontiguousarray(qr(subspace, mode="economic")[0])
        eigenvalues, rotation = eigh(basis.T @ multiply(basis))
    # `eigh` returns the eigenvalues in ascending order.
    return eigenvalues[::-1][:rank].clip(min=0), basis @ rotation[:, ::-1][:, :rank]


def compute_truncated_svd(
    matrix: csr_array, rank: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return the `rank` largest singular values of `matrix`, and their right singular vectors.

    The shapes are (rank,) and (column_count, rank).
    """
    multiply = partial(_multiply_by_gram, matrix)
    eigenvalues, right_vectors = compute_leading_eigenvectors(multiply, matrix.shape[1], rank, rng)
    return np.sqrt(eigenvalues), right_vectors


def refine_svd(
    matrix: csr_array, initial_vectors: Floats, column_count: int
) -> tuple[Floats, Floats]:
    """Compute the truncated SVD of `matrix[:, :column_count]`, starting from an estimate.

    `initial_vectors`, of shape (at most column_count, rank), estimates the first rows of the right
    singular vectors. Returns the singular values and vectors, as `compute_truncated_svd` does.
    """
    from scipy.linalg import eigh, qr

    product = _multiply_by_gram(matrix, initial_vectors, column_count)
    for _ in range(REFINEMENT_ITERATION_COUNT):
        basis = qr(product, mode="economic")[0]
        del product  # Free it before the next one is allocated.
        product = _multiply_by_gram(matrix, basis, column_count)
    eigenvalues, rotation = eigh(basis.T @ product)
    eigenvalues = eigenvalues[::-1].clip(min=MIN_EIGENVALUE)
    # The Ritz vectors are V = basis @ rotation. Since product = A'A @ basis, this returns
    # A'A @ V / eigenvalues: one more power iteration, without another pass over `matrix`.
    return np.sqrt(eigenvalues), product @ (rotation[:, ::-1] / eigenvalues)


def _multiply_by_gram(
    matrix: csr_array, basis: Floats, output_row_count: int | None = None
) -> Floats:
    """Return the first `output_row_count` rows (by default all) of A'A @ `basis`, for A = `matrix`.

    If `basis` has fewer rows than A has columns, the missing rows count as zero.
    """
    indptr = as_readonly(matrix.indptr, np.int32)
    indices = as_readonly(matrix.indices, np.int32)
    values = as_readonly(matrix.data, np.float32)
    product = np.empty((output_row_count or matrix.shape[1], basis.shape[1]), np.float32)

    def fill_columns(first_column: int) -> None:
        # Each task writes different columns of `product`, so no lock is needed.
        columns = slice(first_column, first_column + COLUMNS_PER_TASK)
        block = as_readonly(basis[:, columns], np.float32)
        product[:, columns] = _multiply_block_by_gram(indptr, indices, values, block, len(product))

    list(map_in_threads(fill_columns, range(0, basis.shape[1], COLUMNS_PER_TASK)))
    return product


@kernel
def _multiply_block_by_gram(
    indptr: Ints, indices: Ints, values: Floats, basis: Floats, output_row_count: int
) -> Floats:
    """Compute `_multiply_by_gram` for the CSR matrix A = (`values`, `indices`, `indptr`).

    A'A @ basis is the sum of outer(a, a @ basis) over the rows a of A. Accumulating it row by row
    avoids storing A @ basis, which has a row for each user.
    """
    dimension_count = basis.shape[1]
    product = np.zeros((output_row_count, dimension_count), np.float32)
    projection = np.empty(dimension_count, np.float32)
    for row in range(len(indptr) - 1):
        # projection = a @ basis
        projection[:] = 0
        for entry_index in range(indptr[row], indptr[row + 1]):
            if indices[entry_index] < len(basis):
                basis_row = basis[indices[entry_index]]
                value = values[entry_index]
                for dimension in range(dimension_count):
                    projection[dimension] += value * basis_row[dimension]
        # product += outer(a, projection)
        for entry_index in range(indptr[row], indptr[row + 1]):
            if indices[entry_index] < output_row_count:
                product_row = product[indices[entry_index]]
                value = values[entry_index]
                for dimension in range(dimension_count):
                    product_row[dimension] += value * projection[dimension]
    return product

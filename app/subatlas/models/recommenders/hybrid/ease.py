"""Fits EASE (Steck, 2019) on the head.

EASE is a linear item-item model: a user's scores are their row of X times a weight matrix B. Here
X and Y both have shape (user_count, head_size). X holds `compute_confidence` of the counts, and Y
holds 1 for each membership. In both, a user's row is multiplied by their number of subreddits to
the power `USER_DEGREE_EXPONENT`. B solves the ridge regression

    minimise |Y - X B|^2 + sum over i of penalty[i] * |B[i]|^2    subject to diag(B) = 0

where penalty[i] is a constant plus a multiple of (X'X)[i, i]. The constraint stops a subreddit
from predicting itself. With P = (X'X + diag(penalty))^-1, the closed-form solution is

    B = P X'Y - P diag(m),    where m[j] = (P X'Y)[j, j] / P[j, j]

The paper has X = Y and a constant penalty. In this module, `gram` is X'X, `cross_products` is X'Y
and `cooccurrences` is Y'Y. Each has shape (head_size, head_size).
"""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import inv
from scipy.sparse import csr_array
from scipy.sparse.linalg import eigsh
from threadpoolctl import threadpool_limits

from subatlas.arrays import (
    USER_DEGREE_EXPONENT,
    Floats,
    Ints,
    normalize_rows,
    to_binary,
)
from subatlas.kernels import as_readonly, kernel, map_in_threads
from subatlas.models.embeddings.decomposition import compute_leading_eigenvectors
from subatlas.models.recommenders.hybrid.candidates import compute_confidence
from subatlas.models.recommenders.hybrid.model import (
    COSINE_SCALE,
    OVERLAP_SCALE,
    HybridConfig,
    HybridHead,
)
from subatlas_loaders.common.machine import THREAD_COUNT

MIN_PAIRS_PER_BIN = 100
"""In `fit_thresholded_head`, a bin with fewer nonzero pairs is imputed as 0, not as its mean."""
EIGENVALUE_EXPONENT = 0.25
"""Each dimension of the SVD vectors is scaled by its eigenvalue to this power."""
MIN_DIAGONAL = 1e-9
"""Prevents division by zero for a subreddit that has no users."""


def fit_head(activity: csr_array, config: HybridConfig, rng: np.random.Generator) -> HybridHead:
    """Fit the head on `activity`, which has shape (user_count, subreddit_count)."""
    gram, cross_products, cooccurrences = compute_head_products(activity, config.head_size)
    return solve_head(gram, cross_products, cooccurrences, config, rng)


def fit_thresholded_head(
    activity: csr_array, min_shared_users: int, config: HybridConfig, rng: np.random.Generator
) -> HybridHead:
    """Fit the head without the values of the rare pairs: those under `min_shared_users`.

    A rare pair's overlap is stored as 0. In the regression, it is imputed as the mean of the rare
    pairs with about the same product of user counts. Zeros would give the Gram matrix large
    negative eigenvalues, and the penalty that offsets those costs a tenth of the accuracy.
    """
    memberships = to_binary(activity[:, : config.head_size])
    shared_user_counts = (memberships.T @ memberships).toarray()
    rare_mask = shared_user_counts < min_shared_users
    np.fill_diagonal(rare_mask, False)

    # Bin the rare pairs by the product of their user counts, with two bins for each power of 2.
    log_user_counts = np.log2(shared_user_counts.diagonal().clip(min=1))
    pair_bins = (2 * (log_user_counts + log_user_counts[:, None])).astype(np.uint8)[rare_mask]
    nonzero_pair_counts = np.bincount(pair_bins, shared_user_counts[rare_mask] > 0)
    usable_bin_mask = nonzero_pair_counts >= MIN_PAIRS_PER_BIN

    gram, cross_products, cooccurrences = compute_head_products(activity, config.head_size)
    for products in (gram, cross_products):
        bin_means = np.bincount(pair_bins, products[rare_mask]) / np.bincount(pair_bins).clip(min=1)
        products[rare_mask] = (bin_means * usable_bin_mask)[pair_bins]
    cooccurrences[rare_mask] = 0
    penalised_gram = gram + config.l2_penalty * np.eye(len(gram), dtype=np.float32)
    config = add_eigenvalue_penalty(penalised_gram, config, rng)
    return solve_head(gram, cross_products, cooccurrences, config, rng)


def add_eigenvalue_penalty(
    gram: Floats, config: HybridConfig, rng: np.random.Generator
) -> HybridConfig:
    """Return `config` with its per-user penalty raised enough to make `gram` positive semidefinite.

    The increase is 0 for complete counts. Omitting pairs can give negative eigenvalues, and EASE's
    inverse is then undefined or unstable.
    """
    if len(gram) < 2:
        return config
    # With a unit diagonal, adding x to the per-user penalty adds x to every eigenvalue.
    scale = gram.diagonal().clip(min=MIN_DIAGONAL) ** -0.5
    normalized_gram = gram * scale * scale[:, None]
    (min_eigenvalue,), _ = eigsh(
        normalized_gram, k=1, which="SA", tol=1e-2, v0=rng.random(len(gram))
    )
    raised_penalty = config.l2_penalty_per_user + max(-float(min_eigenvalue), 0)
    return config.replace_fields(l2_penalty_per_user=raised_penalty)


def solve_head(
    gram: Floats,
    cross_products: Floats,
    cooccurrences: Floats,
    config: HybridConfig,
    rng: np.random.Generator,
) -> HybridHead:
    """Compute and quantise the head's tables. This overwrites `gram` and `cooccurrences`."""
    cosines = _compute_svd_cosines(gram, config.svd_dimension_count, rng)
    weights = solve_ease_weights(gram, cross_products, config)
    weight_step = float(np.abs(weights).max()) / np.iinfo(np.int16).max or 1.0

    # overlaps[i, j] = cooccurrences[i, j] / (norms[i] * norms[j]), in place to save memory.
    norms = np.sqrt(cooccurrences.diagonal() + config.smoothing_user_count)
    overlaps = cooccurrences
    overlaps *= OVERLAP_SCALE / norms
    overlaps /= norms[:, None]
    return HybridHead(
        np.rint(weights / weight_step).astype(np.int16),
        overlaps.astype(np.uint16),
        np.rint(cosines * COSINE_SCALE).astype(np.int8),
        weight_step,
    )


def compute_head_products(activity: csr_array, max_head_size: int) -> tuple[Floats, Floats, Floats]:
    """Return X'X, X'Y and Y'Y for the first `max_head_size` columns of `activity`.

    The module docstring defines X and Y. All three products are summed in one pass over the users.
    """
    head_size = min(max_head_size, activity.shape[1])
    # float64, because a float32 sum of millions of small terms stops increasing.
    sums = np.zeros((head_size, head_size, 3))
    indptr = as_readonly(activity.indptr, np.int32)
    indices = as_readonly(activity.indices, np.int32)
    confidences = as_readonly(compute_confidence(activity.data), np.float32)

    def run_thread(thread_index: int) -> None:
        _accumulate_products(indptr, indices, confidences, sums, thread_index, THREAD_COUNT)

    list(map_in_threads(run_thread, range(THREAD_COUNT)))
    gram = np.ascontiguousarray(sums[:, :, 0], np.float32)
    cross_products = np.ascontiguousarray(sums[:, :, 1], np.float32)
    cooccurrences = np.ascontiguousarray(sums[:, :, 2], np.float32)
    return gram, cross_products, cooccurrences


@kernel
def _accumulate_products(
    indptr: Ints,
    indices: Ints,
    confidences: Floats,
    sums: NDArray[np.float64],
    thread_index: int,
    thread_count: int,
) -> None:
    """Add each user's outer products to `sums`, whose last axis is X'X, X'Y and Y'Y.

    The first three arguments are the CSR arrays of the undamped confidence matrix. Each thread
    writes only the rows i with i % `thread_count` == `thread_index`, so no lock is needed.
    """
    head_size = len(sums)
    for user in range(len(indptr) - 1):
        start = indptr[user]
        stop = indptr[user + 1]
        # Both factors of a product are damped, so the exponent is doubled.
        damping = max(stop - start, 1) ** (2 * USER_DEGREE_EXPONENT)
        # The indices are sorted, so the tail subreddits are at the end of the row.
        while stop > start and indices[stop - 1] >= head_size:
            stop -= 1
        for row_entry in range(start, stop):
            if indices[row_entry] % thread_count == thread_index:
                row_sums = sums[indices[row_entry]]
                damped_confidence = damping * confidences[row_entry]
                for entry in range(start, stop):
                    row_sums[indices[entry], 0] += damped_confidence * confidences[entry]
                    row_sums[indices[entry], 1] += damped_confidence
                    row_sums[indices[entry], 2] += damping


def solve_ease_weights(gram: Floats, cross_products: Floats, config: HybridConfig) -> Floats:
    """Return EASE's weight matrix B, by the module docstring's formula. This overwrites `gram`."""
    np.fill_diagonal(gram, gram.diagonal() * (1 + config.l2_penalty_per_user) + config.l2_penalty)
    with threadpool_limits(1):  # On a loaded machine, two LAPACK threads take ten times as long.
        precision = inv(gram, overwrite_a=True, assume_a="pos")  # P
    weights: Floats = precision @ cross_products  # The unconstrained solution, P X'Y.
    precision *= weights.diagonal() / precision.diagonal()  # P diag(m), in place.
    weights -= precision
    np.fill_diagonal(weights, 0)  # Only rounding error remains there.
    return weights


def _compute_svd_cosines(gram: Floats, dimension_count: int, rng: np.random.Generator) -> Floats:
    """Return the cosines between the head's SVD vectors, with the shape of `gram`.

    The vectors are the leading `dimension_count` right singular vectors of X with unit columns.
    Those are the eigenvectors of `gram` scaled to a unit diagonal.
    """
    scale = (1 / np.sqrt(gram.diagonal().clip(min=MIN_DIAGONAL)))[:, None]

    def multiply_by_normalized_gram(basis: Floats) -> Floats:
        product: Floats = scale * (gram @ (scale * basis))
        return product

    eigenvalues, eigenvectors = compute_leading_eigenvectors(
        multiply_by_normalized_gram, len(gram), min(dimension_count, len(gram)), rng
    )
    vectors = normalize_rows(eigenvectors * eigenvalues**EIGENVALUE_EXPONENT)
    return vectors @ vectors.T

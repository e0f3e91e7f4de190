"""Fits `HybridFactors`: a truncated SVD of the memberships, which covers the tail too.

The tail's table relates two subreddits only if they share a user. The SVD also relates those whose
users are merely alike, which matters when most memberships are in small subreddits.
"""

import numpy as np
from scipy.sparse import csr_array

from subatlas.arrays import count_row_nonzeros, replace_values
from subatlas.models.embeddings.decomposition import compute_truncated_svd
from subatlas.models.recommenders.hybrid.model import COSINE_SCALE, HybridConfig, HybridFactors

MIN_TAIL_SHARE = 0.3
"""With a lower share of the memberships in the tail, the factors are not worth their cost."""
MAX_SUBREDDIT_COUNT = 60_000
MAX_MEMBERSHIP_COUNT = 8_000_000
"""With more memberships, the SVD is fitted on a random sample of the users."""
SUBREDDITS_PER_DIMENSION = 64
"""The rank is at most the subreddit count divided by this. A full-rank SVD would not generalise."""


def needs_factors(activity: csr_array, config: HybridConfig) -> bool:
    """Return whether enough of the memberships in `activity` are in the tail."""
    tail_count = np.count_nonzero(activity.indices >= config.head_size)
    return bool(tail_count > MIN_TAIL_SHARE * activity.nnz)


def fit_factors(
    activity: csr_array, config: HybridConfig, rng: np.random.Generator
) -> HybridFactors:
    """Compute the right singular vectors of the memberships, normalised by both degrees."""
    if activity.nnz > MAX_MEMBERSHIP_COUNT:
        activity = activity[rng.random(activity.shape[0]) < MAX_MEMBERSHIP_COUNT / activity.nnz]
    activity = activity[:, :MAX_SUBREDDIT_COUNT]
    degrees = count_row_nonzeros(activity)
    user_counts = np.bincount(activity.indices)
    degree_products = np.repeat(degrees.astype(np.float32), degrees) * user_counts[activity.indices]
    rank = min(config.factor_count, activity.shape[1] // SUBREDDITS_PER_DIMENSION + 1)
    _, vectors = compute_truncated_svd(replace_values(activity, degree_products**-0.5), rank, rng)

    steps = np.abs(vectors).max(axis=1).clip(min=1e-9) / COSINE_SCALE
    return HybridFactors(np.rint(vectors / steps[:, None]).astype(np.int8), steps)

"""Fits the tail: a sparse item-item model for the pairs that the head's dense tables omit.

Each subreddit is linked to up to a few hundred others, by the cosine between their user sets.
With the users damped and the cosine scaled as below, these weights can be added to EASE's.
"""

import numpy as np
from numpy.typing import NDArray

from subatlas.arrays import Floats, Ints, count_row_nonzeros, replace_values
from subatlas.kernels import as_readonly, sum_columns
from subatlas.models.overlap import ActivityOverlapIndex, OverlapIndex, OverlapMeasure
from subatlas.models.recommenders.hybrid.model import HybridConfig, HybridTail
from subatlas.models.recommenders.hybrid.properties import compute_subreddit_properties
from subatlas.models.training import UserHistory

WEIGHT_PER_COSINE = 0.15
"""The factor that brings a cosine to the scale of EASE's weights."""
NORM_RATIO_EXPONENT = 0.15
"""A small exponent, so that a larger neighbour gets a slightly larger weight."""
NEIGHBOURS_PER_USER = 30
"""A subreddit has at most this many neighbours for each of its users. Further ones would each
rest on a single user."""
MAX_ENTRY_COUNT = 16_000_000
"""The limit on the size of the table, at 12 bytes an entry."""


def fit_tail(history: UserHistory, config: HybridConfig) -> HybridTail:
    """Fit the tail, and compute every subreddit's properties, from `history`."""
    activity = history.activity
    user_counts = sum_columns(as_readonly(activity.indices, np.int32), None, activity.shape[1])
    overlap_index = ActivityOverlapIndex(activity, damps_users=True)
    return solve_tail(overlap_index, user_counts, compute_subreddit_properties(history), config)


def solve_tail(
    overlap_index: OverlapIndex,
    user_counts: NDArray[np.float64],
    properties: dict[str, Floats],
    config: HybridConfig,
) -> HybridTail:
    """Compute sparse weights for the neighbouring pairs in which either subreddit is in the tail.

    The weight from i to j is

        WEIGHT_PER_COSINE * cosine[i, j] * (norms[j] / norms[i]) ** NORM_RATIO_EXPONENT

    `user_counts` and each array of `properties` have shape (subreddit_count,).
    """
    neighbour_limits = compute_neighbour_limits(
        user_counts, config.tail_neighbour_count, config.head_size
    )
    cosines, _ = overlap_index.find_nearest(
        OverlapMeasure.SMOOTHED_COSINE, neighbour_limits, config.head_size
    )
    norms = np.sqrt(user_counts + config.smoothing_user_count).astype(np.float32)
    size_factors = norms**NORM_RATIO_EXPONENT
    weights = cosines.data * size_factors[cosines.indices]
    weights *= np.repeat(WEIGHT_PER_COSINE / size_factors, count_row_nonzeros(cosines))
    return HybridTail(
        replace_values(cosines, weights),
        cosines.data,
        norms,
        np.column_stack(list(properties.values())),
        list(properties),
    )


def compute_neighbour_limits(
    user_counts: NDArray[np.float64],
    max_neighbour_count: int,
    head_size: int,
    max_entry_count: int = MAX_ENTRY_COUNT,
) -> Ints:
    """Return the maximum number of neighbours of each subreddit.

    The head's rows hold only tail subreddits, and are most of the cost of a query. So their limit
    is scaled by the ratio of the tail's memberships to the head's, up to 1. If the sum would exceed
    `max_entry_count`, all are scaled down alike.

    >>> user_counts = np.array([128.0, 30.0, 2.0])
    >>> compute_neighbour_limits(user_counts, 300, head_size=1).tolist()
    [75, 300, 60]
    >>> compute_neighbour_limits(user_counts, 300, head_size=0, max_entry_count=330).tolist()
    [150, 150, 30]
    """
    limits = np.minimum(NEIGHBOURS_PER_USER * user_counts, max_neighbour_count)
    tail_count = user_counts[head_size:].sum()
    limits[:head_size] *= min(tail_count / max(user_counts.sum() - tail_count, 1), 1)
    limits *= max_entry_count / max(limits.sum(), max_entry_count)
    return np.ceil(limits).astype(np.int32)

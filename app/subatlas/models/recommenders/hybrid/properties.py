"""Subreddit properties: the ranker's features that depend on the candidate, and not on the user."""

import numpy as np
from numpy.typing import NDArray

from subatlas.arrays import Floats, Mask, Numbers, count_row_nonzeros, to_binary
from subatlas.kernels import as_readonly, sum_columns
from subatlas.models.training import UserHistory

PRIOR_USER_COUNT = 3
"""Smoothing: a mean over members includes this many pseudo-members with the global mean."""
RECENT_QUANTILE = 0.75
"""A membership is recent if the time of its last post is at or above this quantile."""

LOG_POPULARITY = "log_popularity"
"""The one property that every snapshot has, since an overlap table also gives it."""
PROPERTY_GROUPS = {
    # The logarithm of the subreddit's share of all users.
    LOG_POPULARITY: "popularity",
    # The others are means over the subreddit's members. The log of their number of subreddits:
    "member_log_degree": "popularity",
    # The mean log popularity of their subreddits:
    "member_log_popularity": "popularity",
    # 1 if their count in this subreddit is exactly 1:
    "member_single_post_share": "counts",
    # log(1 + their count in this subreddit):
    "member_log_count": "counts",
    # 1 if their last post in this subreddit is recent:
    "member_recent_share": "trend",
}
"""The feature group of each property. Snapshots store these names."""


def compute_subreddit_properties(history: UserHistory) -> dict[str, Floats]:
    """Return an array of shape (subreddit_count,) for each name in `PROPERTY_GROUPS`."""
    activity = history.activity
    subreddit_count = activity.shape[1]
    degrees = count_row_nonzeros(activity)
    entry_subreddits = as_readonly(activity.indices, np.int32)
    user_counts = sum_columns(entry_subreddits, None, subreddit_count)

    def compute_entry_means(entry_values: Numbers | Mask) -> Floats:
        """Return each subreddit's smoothed mean of `entry_values`, which has shape (nnz,)."""
        sums = sum_columns(entry_subreddits, as_readonly(entry_values, np.float32), subreddit_count)
        sums += PRIOR_USER_COUNT * sums.sum() / activity.nnz
        return np.asarray(sums / (user_counts + PRIOR_USER_COUNT), np.float32)

    def compute_user_means(user_values: NDArray[np.floating]) -> Floats:
        """Return each subreddit's smoothed mean of `user_values`, which has shape (user_count,)."""
        return compute_entry_means(np.repeat(user_values.astype(np.float32), degrees))

    log_popularity = np.log((user_counts + 1) / np.count_nonzero(degrees)).astype(np.float32)
    user_mean_popularity = to_binary(activity) @ log_popularity / degrees.clip(min=1)
    last_seen = history.last_seen
    if last_seen is None:
        recent_shares = np.zeros(subreddit_count, np.float32)
    else:
        recent_shares = compute_entry_means(last_seen >= np.quantile(last_seen, RECENT_QUANTILE))
    return {
        LOG_POPULARITY: log_popularity,
        "member_log_degree": compute_user_means(np.log(degrees.clip(min=1))),
        "member_log_popularity": compute_user_means(user_mean_popularity),
        "member_single_post_share": compute_entry_means(activity.data == 1),
        "member_log_count": compute_entry_means(np.log1p(activity.data)),
        "member_recent_share": recent_shares,
    }

"""The "popular" subreddits: the largest ones, which most users already know.

The hybrid recommender, the `novelty` option and the discovery metrics treat them separately.
"""

import numpy as np

from subatlas.arrays import Ints, select_top_k

MAX_POPULAR_COUNT = 50


def find_most_popular(user_counts: Ints) -> Ints:
    """Return the indices of the subreddits with the highest `user_counts`, largest first.

    There are at most `MAX_POPULAR_COUNT`, and at most half of all subreddits, rounded up.
    """
    popular_count = min(MAX_POPULAR_COUNT, (len(user_counts) + 1) // 2)
    return select_top_k(user_counts, popular_count).astype(np.int32)

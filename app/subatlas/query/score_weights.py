"""Converts the options of a recommendation request to a factor for each subreddit's score."""

from calendar import timegm

import numpy as np

from subatlas.arrays import Floats
from subatlas.errors import Unsupported
from subatlas.models.popularity import find_most_popular
from subatlas.query.requests import RecommendationOptions
from subatlas.snapshot.reader import Snapshot
from subatlas.snapshot.sections import Subreddits

POPULAR_NOVELTY_EXPONENT = 2
"""The scores of the most popular subreddits are multiplied by (1 - novelty) to this power."""


class OptionWeighter:
    """Computes the factors that depend on the options, and not on the user."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._most_popular = find_most_popular(snapshot.user_counts)

    def compute_weights(
        self, options: RecommendationOptions, excluded_rows: list[int]
    ) -> Floats | None:
        """Return the factors, of shape (subreddit_count,), or None if all are 1.

        Raises `Unsupported` for `active_since` if the data has no dates.
        """
        has_filter = excluded_rows or options.active_since or options.min_users or options.max_users
        if not (has_filter or options.novelty):
            return None
        user_counts = self._snapshot.user_counts
        weights = np.ones(len(user_counts), np.float32)
        if options.novelty:
            weights[self._most_popular] *= (1 - options.novelty) ** POPULAR_NOVELTY_EXPONENT
        weights[excluded_rows] = 0
        if options.min_users:
            weights *= user_counts >= options.min_users
        if options.max_users:
            weights *= user_counts <= options.max_users
        if options.active_since:
            last_active_times = self._snapshot.open_section(Subreddits).last_active
            if not last_active_times.any():
                raise Unsupported("active_since needs dates, and this data has none.")
            weights *= last_active_times >= max(timegm(options.active_since.timetuple()), 0)
        return weights

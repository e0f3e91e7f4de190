"""Detection of gaps in data collection, from each subreddit's daily post counts.

A day is an integer: the number of days since 1970-01-01.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import gammaln

from subatlas.arrays import Indices, Mask
from subatlas_loaders.common.period import SECONDS_PER_DAY, Period

GapKind = Literal["incomplete", "collapsed"]
"""A period is "incomplete" if days are missing, and "collapsed" if it has far too few posts."""

COLLAPSE_FACTOR = 2
"""A post count that falls by more than this factor from one period to the next has collapsed."""
TROUGH_FACTOR = 4
"""A post count that is this factor below both an earlier and a later period's has collapsed."""
MIN_REFERENCE_POST_COUNT = 20
"""A decrease from fewer posts than this is treated as noise."""
MIN_EMPTY_RUN_FRACTION = 0.1
"""The shortest run of days without posts that can be a gap, as a fraction of its period."""
MAX_EMPTY_RUN_PROBABILITY = 0.001
"""A run of days without posts is a gap if its probability by chance is below this."""
MIN_MISSING_POST_COUNT = 5
"""A period is incomplete if this many posts are expected on its days outside the data's range."""


class CollectionCoverage:
    """Finds the gaps of each subreddit in each of `periods`.

    Args:
        daily_post_counts: Shape (subreddit_count, day_count).
        periods: Disjoint periods in ascending order, which start and end at midnight.
        bounds: The period that was read. A period that extends beyond it is incomplete.
        scale_by_length: Scale post counts to the mean period length, so that a short period does
            not appear to have collapsed.
    """

    def __init__(
        self,
        daily_post_counts: csr_array,
        periods: Sequence[Period],
        bounds: Period,
        scale_by_length: bool = False,
    ) -> None:
        self._daily_post_counts = daily_post_counts
        # Shape (period_count, 2): each period's first day, and the day after its last.
        self._day_ranges = (
            np.array([period.to_timestamps() for period in periods]) // SECONDS_PER_DAY
        )
        day_counts = np.diff(self._day_ranges).ravel()
        self._count_scales = day_counts.mean() / day_counts if scale_by_length else 1
        self._truncated_mask = np.array([period.intersect(bounds) != period for period in periods])
        daily_totals = daily_post_counts.sum(axis=0)
        active_days = np.flatnonzero(daily_totals)
        if len(active_days):
            covered_ranges = self._day_ranges.clip(active_days[0], active_days[-1] + 1)
            covered_day_counts = np.diff(covered_ranges).ravel()
            missing_day_counts = day_counts - covered_day_counts
            post_counts = self._sum_by_period(active_days, daily_totals[active_days])
            # Expected missing posts = posts per covered day * missing days. The comparison is
            # cross-multiplied, because a period can have no covered day.
            self._truncated_mask |= (
                post_counts * missing_day_counts >= MIN_MISSING_POST_COUNT * covered_day_counts
            )
        self._gap_cache: dict[int, list[GapKind | None]] = {}

    def count_posts(self, subreddit: int) -> NDArray[np.int64]:
        """Return the post count of `subreddit` in each period, scaled if `scale_by_length`."""
        row = self._daily_post_counts[[subreddit]]
        return (self._sum_by_period(row.indices, row.data) * self._count_scales).astype(np.int64)

    def find_gaps(self, subreddit: int) -> list[GapKind | None]:
        """Return the kind of gap that `subreddit` has in each period, or None where it has none."""
        if subreddit not in self._gap_cache:
            collapsed_mask = _find_collapses(self.count_posts(subreddit))
            active_days = np.sort(self._daily_post_counts[[subreddit]].indices)
            gaps: list[GapKind | None] = []
            for index, (start_day, stop_day) in enumerate(self._day_ranges):
                if self._truncated_mask[index]:
                    gaps.append("incomplete")
                elif collapsed_mask[index]:
                    gaps.append("collapsed")
                elif _has_empty_run(active_days, start_day, stop_day):
                    gaps.append("incomplete")
                else:
                    gaps.append(None)
            self._gap_cache[subreddit] = gaps
        return self._gap_cache[subreddit]

    def _sum_by_period(self, days: Indices, counts: Indices) -> NDArray[np.int64]:
        """Sum the `counts` of `days` by period. Returns shape (period_count,)."""
        bin_edges = self._day_ranges.ravel()
        bin_indices = bin_edges.searchsorted(days, side="right")
        # The even bins hold the days before, between and after the periods.
        return np.bincount(bin_indices, counts, len(bin_edges) + 1)[1::2].astype(np.int64)


def _find_collapses(post_counts: NDArray[np.int64]) -> Mask:
    """Return a mask of the periods in `post_counts` that collapsed, by either factor.

    >>> _find_collapses(np.array([0, 100, 10, 10, 90, 60])).tolist()
    [False, False, True, True, False, False]
    """
    previous_counts = np.append(0, post_counts[:-1])
    drop_mask = previous_counts > COLLAPSE_FACTOR * post_counts
    drop_mask &= previous_counts >= MIN_REFERENCE_POST_COUNT

    earlier_maxima = np.maximum.accumulate(post_counts)
    later_maxima = np.maximum.accumulate(post_counts[::-1])[::-1]
    surrounding_counts = np.minimum(earlier_maxima, later_maxima)
    trough_mask = surrounding_counts > TROUGH_FACTOR * post_counts
    trough_mask &= surrounding_counts >= MIN_REFERENCE_POST_COUNT
    return np.asarray(drop_mask | trough_mask)


def _has_empty_run(active_days: Indices, start_day: int, stop_day: int) -> bool:
    """Return True if [`start_day`, `stop_day`) has an improbably long run of days without posts.

    `active_days` is the sorted list of all days with posts. Days before the first of them are not a
    gap, because the subreddit may not have existed.
    """
    start_index, stop_index = active_days.searchsorted([start_day, stop_day])
    days = active_days[start_index:stop_index]
    if not len(days):
        return False
    first_day = max(start_day, int(active_days[0]))
    run_length = int(np.diff(days, prepend=first_day - 1, append=stop_day).max()) - 1
    if run_length < MIN_EMPTY_RUN_FRACTION * (stop_day - start_day):
        return False
    # If n active days are a uniform sample of d days, each of the n + 1 intervals around them is at
    # least `run_length` long with probability C(d - run_length, n) / C(d, n). Use the union bound.
    day_counts = np.array([stop_day - first_day - run_length, stop_day - first_day])
    log_permutation_counts = gammaln(day_counts + 1) - gammaln(day_counts - len(days) + 1)
    probability = (len(days) + 1) * np.exp(log_permutation_counts[0] - log_permutation_counts[1])
    return bool(probability < MAX_EMPTY_RUN_PROBABILITY)

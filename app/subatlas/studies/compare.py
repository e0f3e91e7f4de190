"""The period comparison: the neighbours that a subreddit gained and lost between two periods.

A tie is the association between two subreddits, measured by the odds ratio of their memberships
(see `periods.py`). Each tie of the subreddit is tested for a change in its log odds ratio by

    z = (log_odds_after - log_odds_before - median change) / sqrt(variance_before + variance_after)

against a Bonferroni-corrected threshold.
"""

from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from subatlas.arrays import Mask, select_top_k
from subatlas.errors import Unsupported
from subatlas.query.atlas import Atlas
from subatlas.query.requests import CompareRequest
from subatlas.query.responses import SubredditResult
from subatlas.studies.coverage import COLLAPSE_FACTOR
from subatlas.studies.periods import (
    MIN_NEIGHBOUR_ODDS_RATIO,
    MIN_SHARED_USER_COUNT,
    SubredditAssociations,
    compute_critical_z,
    measure_associations,
    open_activity,
)
from subatlas_loaders.common.period import Period

MIN_TIE_COUNT_FOR_CENTRING = 10
"""The median change is subtracted only if at least this many ties are tested."""
TARGET_ODDS_RATIO_FACTOR = 3
"""The result has `advice` if a change by this factor would not be significant in any tie."""


class TieChange(SubredditResult):
    """A gained or lost neighbour, with its shared-user count and odds ratio in each period."""

    shared_before: int
    shared_after: int
    odds_ratio_before: float
    odds_ratio_after: float
    z: float


class PeriodComparison(TypedDict):
    """The result of `compare_periods`, which is also the command's `--json` output."""

    subreddit: str
    snapshot: str
    users_before: int
    users_after: int
    ties_tested: int
    z_needed: float
    """The significance threshold for the absolute value of `z`."""
    gained: list[TieChange]
    lost: list[TieChange]
    withheld: list[SubredditResult]
    """The subreddits whose significant change may be caused by a gap in collection."""
    advice: str | None
    """How much more data is needed, if the test has too little power."""


def compare_periods(atlas: Atlas, name: str, request: CompareRequest) -> PeriodComparison:
    """Find up to `request.k` neighbours that `name` gained at `request.split_at`, and as many lost.

    Raises `Unsupported` if the subreddit has no dated activity in one of the two periods.
    """
    subreddit = atlas.lookup.resolve_subreddit(name, request.include_adult)
    name = atlas.snapshot.subreddits.get_name(subreddit)
    periods = (Period(until=request.split_at), Period(since=request.split_at))
    with open_activity(atlas) as activity:
        before, after = (
            measure_associations(memberships, subreddit)
            for memberships in activity.read_memberships(periods)
        )
    for period, ties in zip(periods, (before, after), strict=True):
        if not ties.user_count:
            raise Unsupported(f"r/{name} has no dated activity {period}. Choose another date.")

    # Every array below has shape (subreddit_count,).
    tested_mask = (
        np.maximum(before.shared_user_counts, after.shared_user_counts) >= MIN_SHARED_USER_COUNT
    )
    tested_mask[subreddit] = False
    tested_count = int(tested_mask.sum())
    log_odds_changes = after.log_odds_ratios - before.log_odds_ratios
    variances = before.variances + after.variances
    if tested_count >= MIN_TIE_COUNT_FOR_CENTRING:
        # A longer or more active period shifts all ties by about the same amount.
        log_odds_changes -= np.median(log_odds_changes[tested_mask])
    z_scores = log_odds_changes / np.sqrt(variances)
    z_threshold = compute_critical_z(tested_count)

    # A result must be a neighbour in the period in which its tie is stronger.
    stronger_log_odds = np.where(z_scores < 0, before.log_odds_ratios, after.log_odds_ratios)
    neighbour_mask = stronger_log_odds > np.log(MIN_NEIGHBOUR_ODDS_RATIO)
    hidden_mask = atlas.visibility.compute_list_hidden_mask(request.to_list_options(), [subreddit])
    eligible_mask = tested_mask & neighbour_mask & ~hidden_mask
    gap_mask = _find_collection_gaps(before, after, z_scores)
    withheld = select_top_k(
        abs(z_scores) * (eligible_mask & gap_mask), request.k, threshold=z_threshold
    )

    def list_changes(sign: int) -> list[TieChange]:
        """Return the significant increases (`sign` is +1) or decreases (-1), largest first."""
        others = select_top_k(
            sign * z_scores * (eligible_mask & ~gap_mask), request.k, threshold=z_threshold
        )
        return atlas.visibility.build_results(
            others,
            shared_before=before.shared_user_counts[others].tolist(),
            shared_after=after.shared_user_counts[others].tolist(),
            odds_ratio_before=np.exp(before.log_odds_ratios[others]).round(2).tolist(),
            odds_ratio_after=np.exp(after.log_odds_ratios[others]).round(2).tolist(),
            z=z_scores[others].round(1).tolist(),
        )

    return PeriodComparison(
        subreddit=name,
        snapshot=atlas.id,
        users_before=before.user_count,
        users_after=after.user_count,
        ties_tested=tested_count,
        z_needed=round(z_threshold, 1),
        gained=list_changes(+1),
        lost=list_changes(-1),
        withheld=atlas.visibility.build_results(withheld),
        advice=_format_sample_size_advice(name, np.delete(variances, subreddit), z_threshold),
    )


def _find_collection_gaps(
    before: SubredditAssociations, after: SubredditAssociations, z_scores: NDArray[np.float64]
) -> Mask:
    """Return a mask of the ties whose change may be caused by missing posts in the weaker period.

    Missing posts pull an odds ratio toward 1. Unlike a real change in a tie, they also remove the
    members who are not in the other subreddit, and that rate is what this compares.
    """
    rate_ratios = after.exclusive_rates / before.exclusive_rates  # (2, subreddit_count)
    drop_mask = rate_ratios.min(axis=0) < 1 / COLLAPSE_FACTOR
    surge_mask = rate_ratios.max(axis=0) > COLLAPSE_FACTOR
    return np.asarray(np.where(z_scores < 0, drop_mask, surge_mask))


def _format_sample_size_advice(
    name: str, variances: NDArray[np.float64], z_threshold: float
) -> str | None:
    """Return a message if `TARGET_ODDS_RATIO_FACTOR` is undetectable even at the lowest variance.

    A change by that factor is significant if log(factor) / sqrt(variance) >= `z_threshold`. The
    variance is inversely proportional to the user count, which gives the multiple that is needed.
    """
    min_variance = variances.min(initial=np.inf)
    required_multiple = min_variance * (z_threshold / np.log(TARGET_ODDS_RATIO_FACTOR)) ** 2
    if not 1 < required_multiple < np.inf:
        return None
    return (
        f"The sample is too small: to detect a {TARGET_ODDS_RATIO_FACTOR}-fold increase in an odds "
        f"ratio, r/{name} needs about {required_multiple:.1f} times as many users in each period."
    )

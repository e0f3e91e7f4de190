"""The timeline study: a subreddit's size, neighbours and user migrations in each period.

`user_flows.py` defines a migration, and `coverage.py` a gap in collection.
"""

from itertools import pairwise
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from subatlas.arrays import Mask, count_row_nonzeros, select_top_k
from subatlas.errors import Unsupported
from subatlas.query.atlas import Atlas
from subatlas.query.requests import TimelineRequest
from subatlas.query.responses import SubredditResult
from subatlas.studies.calendar_periods import get_study_bounds, list_periods
from subatlas.studies.coverage import CollectionCoverage, GapKind
from subatlas.studies.periods import (
    MIN_NEIGHBOUR_ODDS_RATIO,
    MIN_SHARED_USER_COUNT,
    SubredditAssociations,
    compute_critical_z,
    measure_associations,
    open_activity,
)
from subatlas.studies.user_flows import (
    PeriodTransition,
    UserFlows,
    compute_member_mask,
    exclude_collection_gaps,
    measure_flows,
)
from subatlas_loaders.common.progress import report_step

TARGET_MOVER_FRACTION = 0.1
"""The result has `advice` if a move by this fraction of the members would not be significant."""


class PeriodNeighbour(SubredditResult):
    """A subreddit whose users overlap with the studied subreddit's in one period."""

    shared_users: int
    odds_ratio: float


class UserMigration(SubredditResult):
    """A significant flow. `users` is its size, and `back` that of the opposite flow."""

    users: int
    back: int
    z: float


class PeriodSummary(TypedDict):
    """The subreddit in one period, and the change from the previous period.

    `joined`, `left` and `left_but_active` are None if the previous period has no data.
    """

    period: str
    gap: GapKind | None
    users: int
    joined: int | None
    left: int | None
    left_but_active: int | None
    """The number of users who left, and are active in another subreddit."""
    followed: int
    """The number of the previous period's members who are active in any subreddit."""
    z_needed: float
    """The significance threshold for the `z` of a migration."""
    neighbours: list[PeriodNeighbour]
    came_from: list[UserMigration]
    went_to: list[UserMigration]
    withheld: list[SubredditResult]
    """The subreddits whose significant flow may be caused by a gap in collection."""


class SubredditTimeline(TypedDict):
    """The result of `compute_timeline`, which is also the command's `--json` output."""

    subreddit: str
    snapshot: str
    every: str
    """The period length, or "period" if the periods were given as dates."""
    advice: str | None
    """How much more data is needed, if the tests have too little power."""
    results: list[PeriodSummary]


def compute_timeline(atlas: Atlas, name: str, request: TimelineRequest) -> SubredditTimeline:
    """Summarise each period from the first in which `name` has users to the one after its last.

    Raises `Unsupported` if the subreddit has no dated activity in the requested range.
    """
    subreddit = atlas.lookup.resolve_subreddit(name, request.include_adult)
    name = atlas.snapshot.subreddits.get_name(subreddit)
    atlas.visibility.check_private()
    manifest = atlas.snapshot.manifest
    period_by_label = list_periods(manifest, request)
    labels = list(period_by_label)
    periods = list(period_by_label.values())
    bounds = get_study_bounds(manifest, request)
    every = "period" if request.period else request.every
    visible_mask = ~atlas.visibility.compute_list_hidden_mask(
        request.to_list_options(), [subreddit]
    )
    visible_mask[subreddit] = False

    summaries: list[PeriodSummary] = []
    with (
        open_activity(atlas) as activity,
        report_step("Measuring user flows", len(periods)) as advance,
    ):
        coverage = CollectionCoverage(
            activity.count_daily_posts(), periods, bounds, scale_by_length=bool(request.period)
        )
        summarizer = _PeriodSummarizer(atlas, coverage, visible_mask, len(periods), request.k)
        bounded_periods = [period.intersect(bounds) for period in periods]
        previous_memberships = None
        for index, memberships in enumerate(activity.read_memberships(bounded_periods)):
            if previous_memberships is None:
                previous_memberships = csr_array(memberships.shape, dtype=np.int32)
            transition = PeriodTransition(subreddit, index, previous_memberships, memberships)
            summary = summarizer.summarize_period(labels[index], transition)
            if summaries or not _is_empty(summary):  # Skip the leading empty periods.
                summaries.append(summary)
            previous_memberships = memberships
            advance(1)
    while summaries and _is_empty(summaries[-1]):
        summaries.pop()
    if not summaries:
        raise Unsupported(f"r/{name} has no dated activity in these periods.")
    return SubredditTimeline(
        subreddit=name,
        snapshot=atlas.id,
        every=every,
        advice=_format_sample_size_advice(name, summaries, every),
        results=summaries,
    )


class _PeriodSummarizer:
    """Builds the `PeriodSummary` of each of the `period_count` periods of one timeline.

    Each list in a summary has up to `k` of the subreddits in `visible_mask`.
    """

    def __init__(
        self,
        atlas: Atlas,
        coverage: CollectionCoverage,
        visible_mask: Mask,
        period_count: int,
        k: int,
    ) -> None:
        self._visibility = atlas.visibility
        self._coverage = coverage
        self._visible_mask = visible_mask
        self._period_count = period_count
        self._k = k

    def summarize_period(self, label: str, transition: PeriodTransition) -> PeriodSummary:
        """Summarise the later period of `transition`, whose name is `label`."""
        subreddit = transition.subreddit
        coverage = self._coverage
        ties = measure_associations(transition.after, subreddit)
        was_member_mask = compute_member_mask(transition.before, subreddit)
        is_member_mask = compute_member_mask(transition.after, subreddit)
        leaver_mask = was_member_mask & ~is_member_mask
        is_active_mask = count_row_nonzeros(transition.after) > 0
        has_previous_data = transition.before.nnz > 0

        inflows, outflows = measure_flows(transition)
        # The Bonferroni correction counts the flows that are large enough to test, in all periods.
        larger_flows = np.maximum(inflows.user_counts, outflows.user_counts)
        tested_count = int((larger_flows >= MIN_SHARED_USER_COUNT).sum())
        z_threshold = compute_critical_z(self._period_count * (tested_count + 1))
        inflow_z_scores, withheld_inflow_mask = exclude_collection_gaps(
            inflows.z_scores * self._visible_mask,
            z_threshold,
            transition,
            coverage,
            is_outflow=False,
        )
        outflow_z_scores, withheld_outflow_mask = exclude_collection_gaps(
            outflows.z_scores * self._visible_mask,
            z_threshold,
            transition,
            coverage,
            is_outflow=True,
        )
        withheld_mask = withheld_inflow_mask | withheld_outflow_mask
        withheld = select_top_k(
            np.maximum(inflows.z_scores, outflows.z_scores) * withheld_mask, self._k
        )

        return PeriodSummary(
            period=label,
            gap=coverage.find_gaps(subreddit)[transition.period_index],
            users=ties.user_count,
            joined=int((is_member_mask & ~was_member_mask).sum()) if has_previous_data else None,
            left=int(leaver_mask.sum()) if has_previous_data else None,
            left_but_active=(
                int((leaver_mask & is_active_mask).sum()) if has_previous_data else None
            ),
            followed=int((was_member_mask & is_active_mask).sum()),
            z_needed=round(z_threshold, 1),
            neighbours=self._list_neighbours(ties),
            came_from=self._list_migrations(inflows, inflow_z_scores, z_threshold),
            went_to=self._list_migrations(outflows, outflow_z_scores, z_threshold),
            withheld=self._visibility.build_results(withheld),
        )

    def _list_neighbours(self, ties: SubredditAssociations) -> list[PeriodNeighbour]:
        """Rank `ties` by a lower confidence bound: the log odds ratio less one standard error."""
        eligible_mask = self._visible_mask & (ties.shared_user_counts >= MIN_SHARED_USER_COUNT)
        lower_bounds = (ties.log_odds_ratios - np.sqrt(ties.variances)) * eligible_mask
        neighbours = select_top_k(lower_bounds, self._k, threshold=np.log(MIN_NEIGHBOUR_ODDS_RATIO))
        return self._visibility.build_results(
            neighbours,
            shared_users=ties.shared_user_counts[neighbours].tolist(),
            odds_ratio=np.exp(ties.log_odds_ratios[neighbours]).round(2).tolist(),
        )

    def _list_migrations(
        self, flows: UserFlows, z_scores: NDArray[np.float64], z_threshold: float
    ) -> list[UserMigration]:
        """Return the `flows` whose corrected `z_scores` exceed `z_threshold`, highest first."""
        others = select_top_k(z_scores, self._k, threshold=z_threshold)
        return self._visibility.build_results(
            others,
            users=flows.user_counts[others].tolist(),
            back=flows.reverse_user_counts[others].tolist(),
            z=z_scores[others].round(1).tolist(),
        )


def _is_empty(summary: PeriodSummary) -> bool:
    """Return True if the subreddit has no users in the period of `summary` or the previous one."""
    return not (summary["users"] or summary["left"])


def _format_sample_size_advice(name: str, summaries: list[PeriodSummary], every: str) -> str | None:
    """Return a message if some transition has too few users to detect `TARGET_MOVER_FRACTION`."""
    if len(summaries) < 2:
        return f"The data has one {every} of r/{name}. Migrations need at least two."
    # With no reverse flow, the z-score of the net flow is sqrt(number of users who move).
    median_z_threshold = np.median([summary["z_needed"] for summary in summaries[1:]])
    required_count = median_z_threshold**2 / TARGET_MOVER_FRACTION
    insufficient_counts = [
        after["followed"]
        for before, after in pairwise(summaries)
        if after["followed"] < required_count and not (before["gap"] or after["gap"])
    ]
    if not insufficient_counts:
        return None
    median_count = float(np.median(insufficient_counts))
    multiple = f", {required_count / median_count:.1f} times as many" if median_count else ""
    return (
        f"The sample is too small in {len(insufficient_counts):,} of {len(summaries) - 1:,} "
        f"transitions from one {every} to the next: a median of {median_count:,.0f} of r/{name}'s "
        f"members stay active in any subreddit. Detecting a move by {TARGET_MOVER_FRACTION:.0%} of "
        f"them needs about {required_count:,.0f}{multiple}. Use more data, or longer periods."
    )

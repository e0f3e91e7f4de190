"""The drift study: how far each subreddit's aligned vector moved between two segments."""

from typing import TypedDict

import numpy as np

from subatlas.arrays import Mask, select_top_k
from subatlas.errors import Unsupported
from subatlas.query.atlas import Atlas
from subatlas.query.change_requests import MIN_TESTED_USER_COUNT, DriftRequest
from subatlas.studies.change.audiences import (
    SegmentAudiences,
    compute_centred_vectors,
    iter_audiences,
)
from subatlas.studies.change.jackknife import Doubles
from subatlas.studies.change.mean_shift import measure_mean_shift
from subatlas.studies.change.period_vectors import ContextTable
from subatlas.studies.change.segments import (
    Segment,
    SegmentRow,
    attach_baselines,
    format_segment,
    open_segments,
)
from subatlas.studies.periods import MIN_SHARED_USER_COUNT, SIGNIFICANCE_LEVEL, compute_fdr_mask
from subatlas_loaders.common.progress import report_step

MAX_EXPLANATION_LENGTH = 3


class SubredditDrift(SegmentRow):
    """The movement of one subreddit from the segment `baseline` to this one."""

    subreddit: str
    sensitive: bool
    baseline: str
    users_before: int
    users_after: int
    distance: float
    """The Euclidean distance between its two vectors."""
    noise: float
    """The root mean square `distance` that the choice of users alone would give."""
    drift: float
    """sqrt(distance² - noise²), or 0 if that is not real."""
    p_value: float
    significant: bool
    """True if it passes at a false discovery rate of 5%, among all rows."""
    toward: list[str]
    """The subreddits whose gain among its members contributes most to `distance`."""
    away_from: list[str]
    """Those whose loss contributes most. Both lists are empty unless `significant`."""


class DriftResult(TypedDict):
    """The result of `compute_drift`, which is also the command's `--json` output."""

    snapshot: str
    tested: int
    drifted: int
    results: list[SubredditDrift]
    """The significant rows first, and then by descending `drift`."""


def compute_drift(
    atlas: Atlas, request: DriftRequest, vector_table: ContextTable | None = None
) -> DriftResult:
    """Test each visible subreddit that has a vector in both a segment and its baseline.

    Each segment is also added to `vector_table`, which saves reading the store again.
    Raises `Unsupported` in public mode, or if there is no such subreddit.
    """
    atlas.visibility.check_private()
    meter = _DriftMeter(atlas, request)
    rows: list[SubredditDrift] = []
    with open_segments(atlas, request) as posts, report_step("Measuring drift"):
        audiences = iter_audiences(atlas, posts, meter.vectors)
        for segment, after, baseline in attach_baselines(audiences, request):
            if vector_table:
                vector_table.add_segment(segment, after)
            if baseline:
                rows += meter.measure_segment(segment, after, *baseline)
    if not rows:
        raise Unsupported(
            f"No subreddit has {MIN_TESTED_USER_COUNT} members who also post in another subreddit "
            "on both sides of a comparison. Check the dates and `kind`, or use longer periods."
        )
    significant_mask = compute_fdr_mask(np.array([row["p_value"] for row in rows]))
    for row, is_significant in zip(rows, significant_mask.tolist(), strict=True):
        row["significant"] = is_significant
        if not is_significant:
            row["toward"] = []
            row["away_from"] = []
    rows.sort(key=lambda row: (not row["significant"], -row["drift"]))
    return DriftResult(
        snapshot=atlas.id, tested=len(rows), drifted=int(significant_mask.sum()), results=rows
    )


class _DriftMeter:
    """Builds the rows of one drift study. The caller decides which are significant."""

    def __init__(self, atlas: Atlas, request: DriftRequest) -> None:
        self.vectors = compute_centred_vectors(atlas)
        self._visibility = atlas.visibility
        self._subreddits = atlas.snapshot.subreddits
        self._list_options = request.to_list_options()

    def measure_segment(
        self, segment: Segment, after: SegmentAudiences, baseline: Segment, before: SegmentAudiences
    ) -> list[SubredditDrift]:
        """Compare `after`, the audiences of `segment`, with `before`, those of `baseline`."""
        tested_mask = before.embedded_mask & after.embedded_mask & self._compute_visible_mask([])
        rows = []
        for subreddit in np.flatnonzero(tested_mask).tolist():
            shift = measure_mean_shift(subreddit, before, after)
            distance = float(np.linalg.norm(shift.difference))
            toward: list[str] = []
            away_from: list[str] = []
            if shift.p_value <= SIGNIFICANCE_LEVEL:  # No other row can be significant.
                toward, away_from = self._explain_shift(subreddit, before, after, shift.difference)
            rows.append(
                SubredditDrift(
                    period=segment.period,
                    kind=segment.kind,
                    subreddit=self._subreddits.get_name(subreddit),
                    sensitive=bool(self._visibility.sensitive_mask[subreddit]),
                    baseline=format_segment(*baseline),
                    users_before=int(before.user_counts[subreddit]),
                    users_after=int(after.user_counts[subreddit]),
                    distance=distance,
                    noise=shift.noise,
                    drift=max(distance**2 - shift.noise**2, 0) ** 0.5,
                    p_value=shift.p_value,
                    significant=False,
                    toward=toward,
                    away_from=away_from,
                )
            )
        return rows

    def _explain_shift(
        self, subreddit: int, before: SegmentAudiences, after: SegmentAudiences, difference: Doubles
    ) -> tuple[list[str], list[str]]:
        """Return `toward` and `away_from` for `subreddit`, whose vector moved by `difference`."""
        shares_before, shared_counts_before = before.compute_shares(subreddit)
        shares_after, shared_counts_after = after.compute_shares(subreddit)
        share_changes = shares_after - shares_before
        # The contributions sum to the squared distance. Positions are relative to the midpoint.
        positions = self.vectors @ difference.astype(np.float32)
        positions -= (shares_before + shares_after) / 2 @ positions
        contributions = share_changes * positions * self._compute_visible_mask([subreddit])
        gained_mask = (share_changes > 0) & (shared_counts_after >= MIN_SHARED_USER_COUNT)
        lost_mask = (share_changes < 0) & (shared_counts_before >= MIN_SHARED_USER_COUNT)
        toward, away_from = (
            self._subreddits.get_names(select_top_k(contributions * mask, MAX_EXPLANATION_LENGTH))
            for mask in (gained_mask, lost_mask)
        )
        return toward, away_from

    def _compute_visible_mask(self, query_rows: list[int]) -> Mask:
        hidden_mask = self._visibility.compute_list_hidden_mask(self._list_options, query_rows)
        return ~hidden_mask[: len(self.vectors)]

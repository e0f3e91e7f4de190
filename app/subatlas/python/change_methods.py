"""The methods of `Local` that compare users, periods or record types on one scale."""

from collections.abc import Iterable, Mapping
from datetime import date
from typing import TYPE_CHECKING, Any

from subatlas.choices import PostKind
from subatlas.python.base_client import NameOrNames
from subatlas.python.frames import build_frame
from subatlas.query.change_requests import (
    AxisScoresRequest,
    AxisSubredditsRequest,
    BaselineName,
    DriftRequest,
    SegmentOptions,
)
from subatlas.query.requests import PeriodLength
from subatlas_loaders.common.progress import configure_progress_logging

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

    from subatlas.query.atlas import Atlas


class ChangeMethods:
    """Each method needs per-user data, and so raises `Unsupported` on a published atlas."""

    atlas: "Atlas"
    _show_progress: bool

    def axis_users(
        self,
        left: NameOrNames,
        right: NameOrNames,
        *,
        every: PeriodLength | None = None,
        period: str | Iterable[str] = (),
        since: date | str | None = None,
        until: date | str | None = None,
        kind: PostKind | Iterable[PostKind] = (),
        baseline: BaselineName = "previous",
        within: NameOrNames = (),
        min_posts: int = 1,
        expand: int = 0,
        include_adult: bool = False,
    ) -> "pd.DataFrame":
        """Score each user on an axis, by the mean `z` of the subreddits of their posts.

        Args:
            left: The left pole of each pair of subreddits.
            right: The right pole of each pair.
            every: The length of a period. Without it or `period`, all dates are one period.
            period: Periods as "[NAME=]START..END", with END excluded.
            since: Use only activity from this date on.
            until: Use only activity before this date.
            kind: "comments" or "submissions" to count only those, or both to compare them.
            baseline: The period to measure change from, "previous" or "first".
            within: Score only the posts in these subreddits.
            min_posts: Omit users with fewer scored posts in a period.
            expand: Add similar pairs, up to this many pairs in total.
            include_adult: Include adult subreddits.

        Returns:
            The columns `user`, `period`, `kind`, `z`, `spread` and `posts`. `attrs["periods"]` has
            the rows of `axis_periods`.
        """
        from subatlas.studies.change.axis_scores import compute_axis_scores

        request = AxisScoresRequest.from_parameters(
            left=left,
            right=right,
            every=every,
            period=period,
            since=since,
            until=until,
            kind=kind,
            baseline=baseline,
            within=within,
            min_posts=min_posts,
            expand=expand,
            include_adult=include_adult,
        )
        with configure_progress_logging(self._show_progress):
            axis, segments, users = compute_axis_scores(self.atlas, request, include_users=True)
        return _convert_to_pandas(users, {**axis, "periods": segments})

    def axis_periods(
        self,
        left: NameOrNames,
        right: NameOrNames,
        *,
        every: PeriodLength | None = None,
        period: str | Iterable[str] = (),
        since: date | str | None = None,
        until: date | str | None = None,
        kind: PostKind | Iterable[PostKind] = (),
        baseline: BaselineName = "previous",
        within: NameOrNames = (),
        min_posts: int = 1,
        expand: int = 0,
        include_adult: bool = False,
    ) -> "pd.DataFrame":
        """Score each period, or each type of record, on one fixed axis.

        Args:
            left: The left pole of each pair of subreddits.
            right: The right pole of each pair.
            every: The length of a period. Without it or `period`, all dates are one period.
            period: Periods as "[NAME=]START..END", with END excluded.
            since: Use only activity from this date on.
            until: Use only activity before this date.
            kind: "comments" or "submissions" to count only those, or both to compare them.
            baseline: The period to measure change from, "previous" or "first".
            within: Score only the posts in these subreddits.
            min_posts: Omit users with fewer scored posts in a period.
            expand: Add similar pairs, up to this many pairs in total.
            include_adult: Include adult subreddits.

        Returns:
            A row for each period and kind: `mean`, `spread` and `polarization` over posts, and
            `user_mean` and `user_spread` over users, with 90% intervals and changes.
        """
        from subatlas.studies.change.axis_scores import SegmentScores, compute_axis_scores
        from subatlas.studies.change.segments import build_table

        request = AxisScoresRequest.from_parameters(
            left=left,
            right=right,
            every=every,
            period=period,
            since=since,
            until=until,
            kind=kind,
            baseline=baseline,
            within=within,
            min_posts=min_posts,
            expand=expand,
            include_adult=include_adult,
        )
        with configure_progress_logging(self._show_progress):
            axis, segments, _ = compute_axis_scores(self.atlas, request)
        return _convert_to_pandas(build_table(segments, SegmentScores), axis)

    def axis_subreddits(
        self,
        left: NameOrNames,
        right: NameOrNames,
        *,
        every: PeriodLength | None = None,
        period: str | Iterable[str] = (),
        since: date | str | None = None,
        until: date | str | None = None,
        kind: PostKind | Iterable[PostKind] = (),
        expand: int = 0,
        include_adult: bool = False,
    ) -> "pd.DataFrame":
        """Score each subreddit in each period, by the mean `z` of its members' posts elsewhere.

        Args:
            left: The left pole of each pair of subreddits.
            right: The right pole of each pair.
            every: The length of a period. Without it or `period`, all dates are one period.
            period: Periods as "[NAME=]START..END", with END excluded.
            since: Use only activity from this date on.
            until: Use only activity before this date.
            kind: "comments" or "submissions" to count only those, or both to compare them.
            expand: Add similar pairs, up to this many pairs in total.
            include_adult: Include adult subreddits.

        Returns:
            The columns `subreddit`, `period`, `kind`, `users`, `adult`, `sensitive`,
            `z` and `spread`, and a 90% interval for `z` as `low` and `high`.
        """
        from subatlas.studies.change.period_vectors import compute_subreddit_scores

        request = AxisSubredditsRequest.from_parameters(
            left=left,
            right=right,
            every=every,
            period=period,
            since=since,
            until=until,
            kind=kind,
            expand=expand,
            include_adult=include_adult,
        )
        with configure_progress_logging(self._show_progress):
            axis, subreddits = compute_subreddit_scores(self.atlas, request)
        return _convert_to_pandas(subreddits, axis)

    def drift(
        self,
        *,
        every: PeriodLength | None = None,
        period: str | Iterable[str] = (),
        since: date | str | None = None,
        until: date | str | None = None,
        kind: PostKind | Iterable[PostKind] = (),
        baseline: BaselineName = "previous",
        include_adult: bool = False,
        include_sensitive: bool = False,
    ) -> "pd.DataFrame":
        """Measure how far each subreddit moved between periods, or between types of record.

        Args:
            every: The length of a period. Without it or `period`, all dates are one period.
            period: Periods as "[NAME=]START..END", with END excluded.
            since: Use only activity from this date on.
            until: Use only activity before this date.
            kind: "comments" or "submissions" to count only those, or both to compare them.
            baseline: The period to measure change from, "previous" or "first".
            include_adult: Include adult subreddits.
            include_sensitive: Include sensitive subreddits.

        Returns:
            A row for each subreddit and comparison, with `distance`, `noise`, `drift`, `p_value`,
            `significant`, `toward` and `away_from`. The significant rows are first.
        """
        from subatlas.studies.change.drift import SubredditDrift, compute_drift

        request = DriftRequest.from_parameters(
            every=every,
            period=period,
            since=since,
            until=until,
            kind=kind,
            baseline=baseline,
            include_adult=include_adult,
            include_sensitive=include_sensitive,
        )
        with configure_progress_logging(self._show_progress):
            result = compute_drift(self.atlas, request)
        return build_frame(result, list(SubredditDrift.__annotations__))

    def period_vectors(
        self,
        *,
        every: PeriodLength | None = None,
        period: str | Iterable[str] = (),
        since: date | str | None = None,
        until: date | str | None = None,
        kind: PostKind | Iterable[PostKind] = (),
    ) -> "pd.DataFrame":
        """Return subreddit vectors for each period, all in the same coordinates.

        Args:
            every: The length of a period. Without it or `period`, all dates are one period.
            period: Periods as "[NAME=]START..END", with END excluded.
            since: Use only activity from this date on.
            until: Use only activity before this date.
            kind: "comments" or "submissions" to count only those, or both to compare them.

        Returns:
            The columns `subreddit`, `period`, `kind`, `users`, `adult` and `sensitive`, and the
            vector as `v0`, `v1` and so on. Adult subreddits are included.
        """
        from subatlas.studies.change.period_vectors import compute_period_vectors

        request = SegmentOptions.from_parameters(
            every=every, period=period, since=since, until=until, kind=kind
        )
        with configure_progress_logging(self._show_progress):
            vectors = compute_period_vectors(self.atlas, request)
        return _convert_to_pandas(vectors, {"snapshot": self.atlas.id})


def _convert_to_pandas(table: "pl.DataFrame", attributes: Mapping[str, Any]) -> "pd.DataFrame":
    frame = table.to_pandas()
    frame.attrs.update(attributes.items())
    return frame

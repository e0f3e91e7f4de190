"""The scores of users and segments on a fixed axis, after Waller and Anderson (2021).

A post has the `z` of its subreddit, and a user has the mean of their posts. The subreddits' scores
are the same in every segment, so a segment's score changes only with where its users post.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from subatlas.arrays import Floats, Indices
from subatlas.errors import Unsupported
from subatlas.pipeline.name_union import decode_names
from subatlas.query.atlas import Atlas
from subatlas.query.change_requests import MIN_TESTED_USER_COUNT, AxisScoresRequest
from subatlas.studies.change.fixed_axis import AxisDefinition, fit_axis
from subatlas.studies.change.jackknife import Doubles, Estimate, assign_groups, estimate_moments
from subatlas.studies.change.segments import (
    Segment,
    SegmentRow,
    attach_baselines,
    format_segment,
    log_omitted_segments,
    open_segments,
)

SCORE_DECIMALS = 6
NON_NEGATIVE_STATISTICS = ("spread", "polarization", "user_spread")
COMPARED_STATISTICS = ("mean", "spread", "polarization", "user_mean")


class SegmentScores(SegmentRow):
    """The distribution of `z` in one segment.

    `mean`, `spread` and `polarization` are over posts, and the `user_` statistics over users.
    A `_change` is the value minus that of the segment `baseline`. `_low` to `_high` is a 90%
    interval, which is None with fewer than `MIN_TESTED_USER_COUNT` users.
    """

    users: int
    posts: int
    mean: float
    mean_low: float | None
    mean_high: float | None
    spread: float
    spread_low: float | None
    spread_high: float | None
    polarization: float
    polarization_low: float | None
    polarization_high: float | None
    user_mean: float
    user_mean_low: float | None
    user_mean_high: float | None
    user_spread: float
    user_spread_low: float | None
    user_spread_high: float | None
    baseline: str | None
    mean_change: float | None
    mean_change_low: float | None
    mean_change_high: float | None
    spread_change: float | None
    spread_change_low: float | None
    spread_change_high: float | None
    polarization_change: float | None
    polarization_change_low: float | None
    polarization_change_high: float | None
    user_mean_change: float | None
    user_mean_change_low: float | None
    user_mean_change_high: float | None


class AxisScores(NamedTuple):
    """The result of `compute_axis_scores`."""

    axis: AxisDefinition
    segments: list[SegmentScores]
    """The segments that have a scored post."""
    users: pl.DataFrame
    """`user`, `period`, `kind`, `z`, `spread` and `posts`, by segment and then descending `z`.
    It is empty without `include_users`."""


class SegmentEstimates(NamedTuple):
    user_count: int
    post_count: int
    statistics: dict[str, Estimate]


def compute_axis_scores(
    atlas: Atlas, request: AxisScoresRequest, include_users: bool = False
) -> AxisScores:
    """Score each segment of `request`, and if `include_users` each user in each segment.

    Raises `Unsupported` in public mode, or if no post has a score.
    """
    atlas.visibility.check_private()
    axis = fit_axis(atlas, request)
    score_powers = build_score_powers(atlas, axis.z_scores, request)
    user_frames = []
    omitted_segments = []
    with open_segments(atlas, request) as posts:
        names = posts.load_user_names()
        groups = assign_groups(len(names))

        def estimate_segments() -> Iterator[tuple[Segment, SegmentEstimates]]:
            for segment, post_counts in posts.post_counts:
                rows, user_sums = sum_by_user(post_counts, score_powers, request.min_posts)
                if not len(rows):
                    omitted_segments.append(segment)
                    continue
                if include_users:
                    user_names = decode_names(names[rows])
                    user_frames.append(_build_user_frame(segment, user_names, user_sums))
                yield segment, estimate_segment(groups[rows], user_sums)

        segments = [
            _summarize_segment(*comparison)
            for comparison in attach_baselines(estimate_segments(), request)
        ]
    if not segments:
        raise Unsupported(
            "No user has enough posts in subreddits with a vector. Check the dates, `kind`, "
            "`within` and `min_posts`."
        )
    log_omitted_segments(omitted_segments)
    return AxisScores(
        axis.definition, segments, pl.concat(user_frames) if include_users else pl.DataFrame()
    )


def build_score_powers(atlas: Atlas, z_scores: Floats, request: AxisScoresRequest) -> Doubles:
    """Return 1, z, z² and |z| as shape (subreddit_count, 4), with 0 where posts do not count."""
    scored_mask = ~atlas.visibility.absent_mask
    scored_mask[len(z_scores) :] = False
    if request.within:
        rows = atlas.embeddings.resolve_embedded_subreddits(
            request.within, "svd", request.include_adult
        )
        scored_mask &= np.isin(np.arange(len(scored_mask)), rows)
    z = np.pad(z_scores.astype(float), (0, len(scored_mask) - len(z_scores)))
    return np.asarray(np.column_stack([np.ones_like(z), z, z**2, abs(z)]) * scored_mask[:, None])


def sum_by_user(
    post_counts: csr_array, score_powers: Doubles, min_post_count: int
) -> tuple[Indices, Doubles]:
    """Return the users with `min_post_count` scored posts, and their sums as shape (4, users)."""
    user_sums = post_counts @ score_powers
    rows = np.flatnonzero(user_sums[:, 0] >= min_post_count)
    return rows, user_sums[rows].T


def estimate_segment(groups: Indices, user_sums: Doubles) -> SegmentEstimates:
    post_counts, z_sums, *_ = user_sums
    z = z_sums / post_counts
    by_user = estimate_moments(groups, np.array([np.ones_like(z), z, z**2, abs(z)]))
    statistics = {
        **estimate_moments(groups, user_sums)._asdict(),
        "user_mean": by_user.mean,
        "user_spread": by_user.spread,
    }
    return SegmentEstimates(len(groups), int(post_counts.sum()), statistics)


def _summarize_segment(
    segment: Segment,
    estimates: SegmentEstimates,
    baseline: tuple[Segment, SegmentEstimates] | None,
) -> SegmentScores:
    row: dict[str, Any] = dict.fromkeys(SegmentScores.__annotations__)
    row |= {**segment._asdict(), "users": estimates.user_count, "posts": estimates.post_count}

    def add_statistic(name: str, estimate: Estimate, user_count: int) -> None:
        row[name] = estimate.value
        if user_count >= MIN_TESTED_USER_COUNT:
            margin = estimate.compute_margin()
            lower_limit = 0.0 if name in NON_NEGATIVE_STATISTICS else -np.inf
            row[f"{name}_low"] = max(estimate.value - margin, lower_limit)
            row[f"{name}_high"] = estimate.value + margin

    for name, estimate in estimates.statistics.items():
        add_statistic(name, estimate, estimates.user_count)
    if baseline:
        baseline_segment, baseline_estimates = baseline
        row["baseline"] = format_segment(*baseline_segment)
        user_count = min(estimates.user_count, baseline_estimates.user_count)
        for name in COMPARED_STATISTICS:
            change = estimates.statistics[name].subtract(baseline_estimates.statistics[name])
            add_statistic(f"{name}_change", change, user_count)
    return cast(SegmentScores, row)


def _build_user_frame(segment: Segment, names: pl.Series, user_sums: Doubles) -> pl.DataFrame:
    post_counts, z_sums, squared_z_sums, _ = user_sums
    z = z_sums / post_counts
    return pl.select(
        user=names,
        period=pl.lit(segment.period),
        kind=pl.lit(segment.kind, pl.String),
        # Rounded, so that users of the same single subreddit tie, and are ordered by `posts`.
        z=pl.Series(z.round(SCORE_DECIMALS)),
        spread=pl.Series(
            np.sqrt((squared_z_sums / post_counts - z**2).clip(min=0)).round(SCORE_DECIMALS)
        ),
        posts=pl.Series(post_counts.astype(np.int64)),
    ).sort("z", "posts", descending=True, maintain_order=True)

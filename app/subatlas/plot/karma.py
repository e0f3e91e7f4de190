"""The panels of karma, which is the sum of comment scores: rankings and distributions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from subatlas.arrays import NO_INDEX, Indices, Ints, Mask, Numbers
from subatlas.errors import Unsupported
from subatlas.plot.activity import create_subreddit_ranking, select_ranked_rows
from subatlas.plot.anonymity import compute_group_means, group_by_rank, merge_sparse_bins
from subatlas.plot.bins import format_interval_labels
from subatlas.plot.charts.bars import BarChart, RankingChart
from subatlas.plot.context import PlotContext
from subatlas.plot.panel import Panel, PanelResult
from subatlas.snapshot.sections import MISSING_SCORE

MEAN_KARMA_BOUNDARIES = (0, 1, 2, 3, 4, 5, 10)
TOTAL_KARMA_BOUNDARIES = (-10, 0, 1, 10, 100, 1000)
MEAN_KARMA_TITLE = "mean karma of a comment"


class KarmaTotals(NamedTuple):
    """The totals of each user, or of each subreddit."""

    karma: Indices
    comment_counts: Indices
    """The number of comments that have a score."""
    eligible_mask: Mask
    """True where there is such a comment, except for forgotten users and absent subreddits."""

    def compute_means(self, mask: Mask) -> Numbers:
        """Return the mean karma of a comment, for each entry in `mask`."""
        return self.karma[mask] / self.comment_counts[mask]


def draw_karma_by_subreddit(context: PlotContext) -> PanelResult:
    """Draw the subreddits with the highest sum of comment scores."""
    totals = _sum_subreddit_karma(context)
    return PanelResult(
        "The sum of the scores of all of a subreddit's comments.",
        create_subreddit_ranking(context, totals.karma, "karma", totals.eligible_mask),
    )


def draw_karma_by_user(context: PlotContext) -> PanelResult:
    """Draw the users with the highest sum of comment scores, or the means of their rank groups."""
    karma, _, eligible_mask = _sum_user_karma(context)
    caption = "The sum of the scores of a user's comments in this data."
    if context.include_users:
        top_rows = select_ranked_rows(context, karma, eligible_mask)
        user_names = context.snapshot.users.get_names(top_rows)
        return PanelResult(caption, RankingChart(user_names, "user", "karma", karma[top_rows]))
    rank_groups = group_by_rank(karma, np.flatnonzero(eligible_mask))
    group_means = compute_group_means(rank_groups, {"karma": karma})
    group_labels = [f"ranks {rank_range}" for rank_range in group_means["Ranks"]]
    return PanelResult(
        f"{caption} Each bar is the rounded mean of the users at those ranks.",
        RankingChart(group_labels, "users", "karma", group_means["karma"].to_numpy()),
    )


def draw_mean_karma_by_subreddit(context: PlotContext) -> PanelResult:
    """Draw the histogram of the subreddits' mean comment scores."""
    totals = _sum_subreddit_karma(context)
    user_counts = context.snapshot.user_counts * totals.eligible_mask
    context.check_group_size(user_counts.max())
    means = totals.compute_means(user_counts >= context.min_group_size)
    limit_text = "" if context.include_users else f" with {context.min_group_size} or more users"
    # Each subreddit is an anonymous group already, so its bin need not be merged.
    chart = _create_histogram(means, MEAN_KARMA_BOUNDARIES, MEAN_KARMA_TITLE, "subreddits", 0)
    caption = f"The {len(means):,} subreddits{limit_text}, by the mean score of their comments."
    return PanelResult(caption, chart)


def draw_mean_karma_by_user(context: PlotContext) -> PanelResult:
    """Draw the histogram of the users' mean comment scores."""
    totals = _sum_user_karma(context)
    means = totals.compute_means(totals.eligible_mask)
    chart = _create_user_histogram(context, means, MEAN_KARMA_BOUNDARIES, MEAN_KARMA_TITLE)
    return PanelResult(f"The {len(means):,} users, by the mean score of their comments.", chart)


def draw_users_by_karma(context: PlotContext) -> PanelResult:
    """Draw the histogram of the users' sums of comment scores."""
    totals = _sum_user_karma(context)
    karma = totals.karma[totals.eligible_mask]
    chart = _create_user_histogram(context, karma, TOTAL_KARMA_BOUNDARIES, "karma")
    return PanelResult(f"The {len(karma):,} users, by the sum of their comments' scores.", chart)


def _sum_user_karma(context: PlotContext) -> KarmaTotals:
    authors = context.comments.author
    forgotten_mask = context.atlas.visibility.forgotten_users.compute_user_mask()
    return _sum_karma(context.comments.score, authors, forgotten_mask)


def _sum_subreddit_karma(context: PlotContext) -> KarmaTotals:
    comments = context.comments
    return _sum_karma(comments.score, comments.subreddit, context.atlas.visibility.absent_mask)


def _sum_karma(scores: Ints, group_indices: Ints, excluded_mask: Mask) -> KarmaTotals:
    """Sum the comments' `scores` by `group_indices`, which holds their users or their subreddits.

    `excluded_mask` has an entry for each group. Raises `Unsupported` if no other group has a score.
    """
    valid_mask = (scores != MISSING_SCORE) & (group_indices != NO_INDEX)
    valid_indices = group_indices[valid_mask]
    karma = np.bincount(valid_indices, weights=scores[valid_mask], minlength=len(excluded_mask))
    comment_counts = np.bincount(valid_indices, minlength=len(excluded_mask))
    eligible_mask = (comment_counts > 0) & ~excluded_mask
    if not eligible_mask.any():
        raise Unsupported("The comments have no scores.")
    return KarmaTotals(karma.astype(np.int64), comment_counts, eligible_mask)


def _create_user_histogram(
    context: PlotContext, values: Numbers, boundaries: Sequence[int], x_title: str
) -> BarChart:
    """Return the histogram of `values`, one for each user, in bins that are anonymous."""
    context.check_group_size(len(values))
    min_bin_count = 0 if context.include_users else context.min_group_size
    return _create_histogram(values, boundaries, x_title, "users", min_bin_count)


def _create_histogram(
    values: Numbers, boundaries: Sequence[int], x_title: str, unit: str, min_bin_count: int
) -> BarChart:
    """Return the histogram of `values`, in which a non-empty bin has at least `min_bin_count`."""
    bin_indices = np.digitize(values.astype(float), boundaries)
    bin_counts = np.bincount(bin_indices, minlength=len(boundaries) + 1)
    start_indices, merged_counts = merge_sparse_bins(bin_counts, min_bin_count)
    labels = format_interval_labels([boundaries[index - 1] for index in start_indices[1:]])
    return BarChart(labels, {unit: merged_counts}, x_title, unit)


PANELS = (
    Panel("karma-by-subreddit", "Karma by subreddit", draw_karma_by_subreddit, ("k",)),
    Panel("karma-by-user", "Karma by user", draw_karma_by_user, ("k",)),
    Panel("mean-karma-by-subreddit", "Mean karma by subreddit", draw_mean_karma_by_subreddit),
    Panel("mean-karma-by-user", "Mean karma by user", draw_mean_karma_by_user),
    Panel("users-by-karma", "Users by karma", draw_users_by_karma),
)

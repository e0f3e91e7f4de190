"""The panels of user and comment totals, by subreddit and by user."""

import numpy as np

from subatlas.arrays import Indices, Mask, Numbers, select_top_k
from subatlas.errors import Unsupported
from subatlas.plot import bins
from subatlas.plot.anonymity import merge_sparse_bins
from subatlas.plot.charts.bars import BarChart, RankingChart
from subatlas.plot.context import PlotContext
from subatlas.plot.panel import Panel, PanelResult
from subatlas.snapshot.sections import Activity, Subreddits

RANKING_LENGTH = 15


def draw_subreddits_by_users(context: PlotContext) -> PanelResult:
    """Draw the subreddits with the most users."""
    chart = create_subreddit_ranking(context, context.snapshot.user_counts, "users")
    return PanelResult("Distinct users, without deleted accounts and bots.", chart)


def draw_subreddits_by_comments(context: PlotContext) -> PanelResult:
    """Draw the subreddits with the most comments. An overlap table has no comment counts."""
    if context.snapshot.manifest.overlap_source:
        raise Unsupported(context.snapshot.no_users_reason)
    comment_counts = context.snapshot.open_section(Subreddits).comment_counts
    chart = create_subreddit_ranking(context, comment_counts, "comments")
    return PanelResult("Comments, without those of deleted accounts and bots.", chart)


def draw_comments_per_user(context: PlotContext) -> PanelResult:
    """Draw the histogram of the users' comment counts, in bins of doubling width."""
    comment_counts = context.open_user_section(Activity).counts.sum(axis=1)
    user_count = len(comment_counts)
    context.check_group_size(user_count)
    bin_exponents, bin_user_counts = merge_sparse_bins(
        np.bincount(bins.assign_log2_bins(comment_counts)), context.min_group_size
    )
    bin_labels = bins.format_bin_labels((2**bin_exponents).tolist())
    chart = BarChart(bin_labels, {"users": bin_user_counts}, "comments", "users", is_log_scale=True)

    # The top 1% of users, or more of them if that is too few to be anonymous.
    top_user_count = max(user_count // 100, context.min_group_size)
    top_comment_fraction = np.sort(comment_counts)[-top_user_count:].sum() / comment_counts.sum()
    maximum_text = f" and the busiest {comment_counts.max():,}" if context.include_users else ""
    caption = (
        f"The median user has {np.median(comment_counts):,.0f}{maximum_text}. "
        f"The busiest {top_user_count / user_count:.0%} wrote {top_comment_fraction:.0%} "
        "of the total. Submissions, if the data has any, count too."
    )
    return PanelResult(caption, chart)


def create_subreddit_ranking(
    context: PlotContext, values: Numbers, unit: str, known_mask: Mask | bool = True
) -> RankingChart:
    """Return the chart of the listable subreddits in `known_mask` with the highest `values`."""
    top_rows = select_ranked_rows(context, values, context.compute_listable_mask() & known_mask)
    if not len(top_rows):
        raise Unsupported("Only adult subreddits would be listed. Add --include-adult.")
    return RankingChart(context.get_subreddit_labels(top_rows), "subreddit", unit, values[top_rows])


def select_ranked_rows(context: PlotContext, values: Numbers, eligible_mask: Mask) -> Indices:
    """Return the rows of the `k` highest `values` in `eligible_mask`."""
    # The threshold is -inf, and not the default of 0, because karma can be negative.
    return select_top_k(
        np.where(eligible_mask, values, -np.inf),
        context.options.k or RANKING_LENGTH,
        threshold=-np.inf,
    )


PANELS = (
    Panel("subreddits-by-users", "Largest subreddits by users", draw_subreddits_by_users, ("k",)),
    Panel(
        "subreddits-by-comments",
        "Largest subreddits by comments",
        draw_subreddits_by_comments,
        ("k",),
    ),
    Panel("comments-per-user", "Comments per user", draw_comments_per_user),
)

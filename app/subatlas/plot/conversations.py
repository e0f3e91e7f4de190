"""The panels of comment chains, and of centrality in the reply tree."""

import numpy as np
import pandas as pd

from subatlas.arrays import NO_INDEX, Ints, Numbers, select_top_k
from subatlas.errors import Unsupported
from subatlas.plot.anonymity import (
    RANK_BOUNDARIES,
    compute_group_means,
    group_by_rank,
    merge_sparse_bins,
)
from subatlas.plot.bins import format_bin_labels
from subatlas.plot.chains import CommentChains
from subatlas.plot.charts.bars import BarChart
from subatlas.plot.charts.lines import LineChart
from subatlas.plot.charts.tables import TableChart
from subatlas.plot.context import PlotContext
from subatlas.plot.panel import Panel, PanelResult
from subatlas.snapshot.sections import MISSING_SCORE

TOP_COMMENT_COUNT = 10
HISTOGRAM_OVERFLOW_VALUE = 15
"""Values from this one upward share the last bin of a histogram."""
MAX_LENGTH_THRESHOLD = 10
NO_REPLIES_MESSAGE = "No comment in the data replies to another one in it."


def draw_chain_lengths(context: PlotContext) -> PanelResult:
    """Draw the histogram of the number of comments in a chain."""
    lengths = _get_reportable_chains(context).lengths
    maximum_text = f", and the longest has {lengths.max():,}" if context.include_users else ""
    caption = (
        "A chain runs from a comment with no parent in the data to one with no replies. "
        f"The {len(lengths):,} chains average {lengths.mean():.2f} comments{maximum_text}."
    )
    return _draw_chain_histogram(context, lengths, "comments in the chain", caption)


def draw_users_per_chain(context: PlotContext) -> PanelResult:
    """Draw the histogram of the number of distinct users in a chain."""
    user_counts = _get_reportable_chains(context).user_counts
    maximum_text = f" and the most is {user_counts.max():,}" if context.include_users else ""
    caption = (
        f"The mean is {user_counts.mean():.2f}{maximum_text}. Comments by deleted "
        "accounts and bots add to a chain's length, but not to its users."
    )
    return _draw_chain_histogram(context, user_counts, "distinct users in the chain", caption)


def draw_user_ratio_by_length(context: PlotContext) -> PanelResult:
    """Draw the mean ratio of distinct users to comments, against the minimum chain length."""
    summary = _summarize_chains(context)
    chart = LineChart(
        summary.index.tolist(),
        {"mean ratio": summary["mean_user_ratio"].to_numpy()},
        "minimum chain length",
        "distinct users ÷ length",
        has_value_labels=True,
    )
    caption = (
        "The mean over the chains of at least each length. At 1 every comment brings a new voice; "
        "lower values mean that the same people go back and forth."
    )
    return PanelResult(caption, chart)


def draw_chain_table(context: PlotContext) -> PanelResult:
    """Tabulate the ratio of distinct users to comments, by the minimum chain length."""
    summary = _summarize_chains(context)
    caption = (
        "The ratio of distinct users to comments, over the chains of at least each length. "
        "It is 0 for a chain whose authors are all deleted accounts or bots."
    )
    minimum_title = "Minimum"
    if not context.include_users:
        # The exact minimum describes one chain, and can reveal its length.
        summary["minimum"] = summary["minimum"].round(2)
        minimum_title += f" (mean of {context.min_group_size})"
        caption += f" The minimum is the rounded mean of the {context.min_group_size} lowest."
    table = summary.reset_index()
    table.columns = pd.Index(["Length at least", "Count", "Mean", "Deviation", minimum_title])
    return PanelResult(caption, TableChart(table))


def _summarize_chains(context: PlotContext) -> pd.DataFrame:
    """Return the rows of `summarize_by_min_length` that have enough chains to be anonymous."""
    chains = _get_reportable_chains(context)
    summary = chains.summarize_by_min_length(MAX_LENGTH_THRESHOLD, context.min_group_size)
    return summary[summary["chain_count"] >= context.min_group_size].copy()


def draw_central_comments(context: PlotContext) -> PanelResult:
    """Tabulate the comments with the highest PageRank, or the means of their rank groups."""
    comments = context.comments
    snapshot = context.snapshot
    eligible_mask = (comments.degree > 0) & context.visible_subreddit_mask[comments.subreddit]
    eligible_mask &= ~context.atlas.visibility.forgotten_users.compute_comment_mask()
    eligible_pagerank = comments.pagerank * eligible_mask
    top_rows = select_top_k(eligible_pagerank, TOP_COMMENT_COUNT)
    if not len(top_rows):
        if comments.degree.any():
            raise Unsupported("Only adult subreddits have replies. Add --include-adult.")
        raise Unsupported(NO_REPLIES_MESSAGE)

    # PageRank sums to 1, so multiplying it by the comment count makes its mean 1.
    comment_count = len(eligible_mask)
    caption = (
        "By PageRank on the reply tree, as a multiple of the average comment's. "
        "Degree counts a comment's replies and its parent."
    )
    if not context.include_users:
        ranked_rows = select_top_k(eligible_pagerank, RANK_BOUNDARIES[-1])
        # A group must also have enough distinct authors, since one user can write all of it.
        rank_groups = {
            label: group_rows
            for label, group_rows in group_by_rank(comments.pagerank, ranked_rows).items()
            if len(np.unique(comments.author[group_rows])) >= context.min_group_size
        }
        columns: dict[str, Numbers] = {
            "Degree": comments.degree,
            "PageRank": comments.pagerank * comment_count,
        }
        return PanelResult(
            f"{caption} Each row is the rounded mean of the comments at those ranks.",
            TableChart(compute_group_means(rank_groups, columns)),
        )

    author_names = [
        None if user_index == NO_INDEX else snapshot.users.get_name(user_index)
        for user_index in comments.author[top_rows]
    ]
    scores = comments.score[top_rows]
    table = pd.DataFrame(
        {
            "Comment": [comment_id.decode() for comment_id in comments.id[top_rows]],
            "Subreddit": context.get_subreddit_labels(comments.subreddit[top_rows].astype(int)),
            "Author": author_names,
            "Score": pd.arrays.IntegerArray(scores, mask=scores == MISSING_SCORE),
            "Degree": comments.degree[top_rows],
            "PageRank": comments.pagerank[top_rows] * comment_count,
        }
    )
    return PanelResult(caption, TableChart(table))


def _get_reportable_chains(context: PlotContext) -> CommentChains:
    """Return the chains. Raise `Unsupported` if none has a reply, or they are not anonymous."""
    chains = context.chains
    if not (chains.lengths > 1).any():
        raise Unsupported(NO_REPLIES_MESSAGE)
    context.check_group_size(len(chains.lengths))
    context.check_group_size(len(context.snapshot.users))
    return chains


def _draw_chain_histogram(
    context: PlotContext, values: Ints, x_title: str, caption: str
) -> PanelResult:
    """Draw the histogram of `values`, which has a non-negative integer for each chain."""
    # The bins start at 1, or at 0 if that value occurs: a chain of deleted authors has no users.
    first_bin_value = int(min(values.min(), 1))
    bin_counts = np.bincount(np.minimum(values, HISTOGRAM_OVERFLOW_VALUE))[first_bin_value:]
    start_indices, chain_counts = merge_sparse_bins(bin_counts, context.min_group_size)
    bin_labels = format_bin_labels((first_bin_value + start_indices).tolist())
    chart = BarChart(bin_labels, {"chains": chain_counts}, x_title, "chains", is_log_scale=True)
    return PanelResult(caption, chart)


PANELS = (
    Panel("chain-lengths", "Length of comment chains", draw_chain_lengths),
    Panel("users-per-chain", "Distinct users per chain", draw_users_per_chain),
    Panel("chain-user-ratio", "Users per comment, by chain length", draw_user_ratio_by_length),
    Panel("chain-table", "Distinct users per comment in a chain", draw_chain_table),
    Panel("central-comments", "Most central comments", draw_central_comments),
)

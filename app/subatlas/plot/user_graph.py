"""The panels of the graph of replies between users: communities, centrality and neighbourhoods."""

import numpy as np
import pandas as pd

from subatlas.arrays import Numbers, select_top_k
from subatlas.errors import Unsupported
from subatlas.plot import bins
from subatlas.plot.anonymity import compute_group_means, group_by_rank
from subatlas.plot.charts.bars import BarChart
from subatlas.plot.charts.network import NeighbourhoodChart
from subatlas.plot.charts.tables import TableChart
from subatlas.plot.context import PlotContext
from subatlas.plot.panel import Panel, PanelResult
from subatlas.snapshot.sections import Replies, UserScoreArrays

TOP_USER_COUNT = 10
PARTNER_COUNT = 30


def draw_community_sizes(context: PlotContext) -> PanelResult:
    """Draw the histogram of community sizes for each community detection algorithm."""
    user_scores = _open_user_scores(context)
    connected_mask = user_scores.degree > 0
    labels_by_algorithm = {"Louvain": user_scores.louvain, "label propagation": user_scores.lpa}
    sizes_by_algorithm = {
        algorithm: np.unique_counts(community_labels[connected_mask]).counts
        for algorithm, community_labels in labels_by_algorithm.items()
    }

    max_size = max(sizes.max() for sizes in sizes_by_algorithm.values())
    bin_count = int(max_size).bit_length()
    # Users without replies are in no community, so the bin of size 1 is usually empty.
    first_bin = int(all(sizes.min() > 1 for sizes in sizes_by_algorithm.values()))
    bin_counts_by_algorithm = {
        algorithm: np.bincount(bins.assign_log2_bins(sizes), minlength=bin_count)[first_bin:]
        for algorithm, sizes in sizes_by_algorithm.items()
    }
    chart = BarChart(
        bins.format_log2_bin_labels(bin_count)[first_bin:],
        bin_counts_by_algorithm,
        x_title="users in the community",
        y_title="communities",
        is_log_scale=True,
    )

    summary = ", and ".join(
        f"{algorithm} finds {len(sizes):,}, "
        f"the largest with {sizes.max() / sizes.sum():.0%} of them"
        for algorithm, sizes in sizes_by_algorithm.items()
    )
    caption = (
        f"Communities among the {connected_mask.sum():,} users who exchanged a reply. {summary}."
    )
    return PanelResult(caption, chart)


def draw_central_users(context: PlotContext) -> PanelResult:
    """Tabulate the users with the highest PageRank, or the means of their rank groups."""
    user_scores = _open_user_scores(context)
    eligible_mask = (
        user_scores.degree > 0
    ) & ~context.atlas.visibility.forgotten_users.compute_user_mask()
    columns: dict[str, Numbers] = {
        # PageRank sums to 1, so multiplying it by the user count makes its mean 1.
        "PageRank": user_scores.pagerank * len(context.snapshot.users),
        "Degree": user_scores.degree,
    }
    centralities = {
        "closeness": user_scores.closeness,
        "betweenness": user_scores.betweenness,
        "eigenvector": user_scores.eigenvector,
    }
    estimated_names = user_scores.list_estimated()
    for name, values in centralities.items():
        suffix = " (estimate)" if name in estimated_names else ""
        columns[name.title() + suffix] = values

    caption = "By PageRank on the graph of replies, as a multiple of the average user's."
    if context.include_users:
        top_rows = select_top_k(user_scores.pagerank * eligible_mask, TOP_USER_COUNT)
        top_columns = {title: values[top_rows] for title, values in columns.items()}
        table = pd.DataFrame({"User": context.snapshot.users.get_names(top_rows), **top_columns})
    else:
        rank_groups = group_by_rank(user_scores.pagerank, np.flatnonzero(eligible_mask))
        table = compute_group_means(rank_groups, columns)
        caption += " Each row is the rounded mean of the users at those ranks."

    source_count = int(user_scores.sampling.get("sources", 0))
    if source_count:
        caption += (
            f" Closeness and betweenness are estimates from the paths of {source_count:,} users."
        )
    return PanelResult(caption, TableChart(table))


def draw_neighbourhood(context: PlotContext) -> PanelResult:
    """Draw a user, the `k` partners with the most replies, and the replies among those partners."""
    user_row = context.atlas.lookup.resolve_user(context.get_single_name("user"))
    users = context.snapshot.users
    user_name = users.get_name(user_row)
    reply_counts = context.open_user_section(Replies).counts
    entries = slice(*reply_counts.indptr[user_row : user_row + 2])
    partner_rows = reply_counts.indices[entries]
    forgotten_mask = context.atlas.visibility.forgotten_users.compute_user_mask()
    partner_counts = reply_counts.data[entries] * ~forgotten_mask[partner_rows]
    top_indices = select_top_k(partner_counts, context.options.k or PARTNER_COUNT)
    if not len(top_indices):
        raise Unsupported(f"u/{user_name} exchanged no reply with another user in this data.")
    rows = np.append(user_row, partner_rows[top_indices])
    caption = (
        f"The {len(top_indices):,} most frequent of the {np.count_nonzero(partner_counts):,} reply "
        f"partners of u/{user_name}. A label has the number of replies in both directions, and a "
        "wider line has more replies."
    )
    chart = NeighbourhoodChart(users.get_names(rows), reply_counts[rows][:, rows].toarray())
    return PanelResult(caption, chart, f"u/{user_name}")


def _open_user_scores(context: PlotContext) -> UserScoreArrays:
    """Open the users' graph scores. Raise `Unsupported` if the graph is absent or has no edge."""
    snapshot = context.snapshot
    if snapshot.has_section(Replies) and not snapshot.manifest.counts.interacted_with:
        raise Unsupported("No user in the data replies to another.")
    return context.open_user_section(UserScoreArrays)


PANELS = (
    Panel("community-sizes", "Community sizes", draw_community_sizes),
    Panel("central-users", "Most central users", draw_central_users),
    Panel("neighbourhood", "Reply partners", draw_neighbourhood, ("names", "k")),
)

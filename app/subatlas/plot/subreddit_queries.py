"""The panels that draw a query about chosen subreddits: an axis, a timeline and overlaps."""

import numpy as np
import pandas as pd

from subatlas.arrays import Indices, Ints, replace_values, select_top_k
from subatlas.errors import BadQuestion, Unsupported
from subatlas.plot.charts.bars import DotChart
from subatlas.plot.charts.base import format_name
from subatlas.plot.charts.heat_map import MAX_ANNOTATED_NAME_COUNT, OverlapChart
from subatlas.plot.charts.lines import LineChart
from subatlas.plot.context import PlotContext
from subatlas.plot.panel import Panel, PanelResult
from subatlas.query.change_requests import MIN_TESTED_USER_COUNT, AxisScoresRequest
from subatlas.query.plot_requests import MAX_DRAWN_NAME_COUNT
from subatlas.query.requests import ResampledAxisRequest, TimelineRequest
from subatlas.snapshot.sections import Activity, Cooccurrence

AXIS_END_LENGTH = 10
AXIS_PERIOD_OPTIONS = ("left", "right", "expand", "every", "since", "until")


def draw_axis(context: PlotContext) -> PanelResult:
    """Draw the z-scores of the subreddits in `names`, or of the `k` at each end of the axis."""
    options = context.options
    _check_has_poles(context)
    named_rows = _resolve_names(context)
    context.atlas.embeddings.resolve_embedded_subreddits(
        tuple(context.names), "svd", context.include_adult
    )
    request = ResampledAxisRequest.from_parameters(
        left=options.left,
        right=options.right,
        expand=options.expand,
        resamples=options.resamples,
        # A subreddit that is asked for by name is shown, whatever its flags.
        include_adult=context.include_adult or bool(context.names),
    )
    response = context.atlas.compute_axis(request)
    results = response["results"]
    rows = np.array(context.atlas.lookup.find_subreddits(row["subreddit"] for row in results)[0])
    if context.names:
        indices = np.flatnonzero(np.isin(rows, named_rows))
    else:
        indices = np.flatnonzero(context.compute_listable_mask()[rows])
        end_length = options.k or AXIS_END_LENGTH
        indices = np.union1d(indices[:end_length], indices[-end_length:])
    if not len(indices):
        raise Unsupported("Only adult subreddits would be listed. Add --include-adult.")

    selected_results = [results[index] for index in indices]
    caption = f"Standard scores on the axis, among {len(results):,} subreddits."
    intervals = None
    if options.resamples:
        intervals = np.array([(result["low"], result["high"]) for result in selected_results])
        caption += f" The lines are 90% intervals, from {options.resamples} halves of the users."
    pair_texts = [f"{pair['left']} to {pair['right']}" for pair in response["pairs"]]
    caption += f" The poles are {'; '.join(pair_texts)}."
    left_name = format_name(response["left"][0])
    right_name = format_name(response["right"][0])
    chart = DotChart(
        context.get_subreddit_labels(rows[indices]),
        "subreddit",
        f"← {left_name}      z-score      {right_name} →",
        np.array([result["z"] for result in selected_results]),
        intervals,
    )
    return PanelResult(caption, chart, f"{left_name} to {right_name}")


def draw_axis_periods(context: PlotContext) -> PanelResult:
    """Draw the mean and the spread of each period's posts on one fixed axis, with intervals."""
    from subatlas.studies.change.axis_scores import compute_axis_scores

    _check_has_poles(context)
    options = context.options
    request = AxisScoresRequest.from_parameters(
        **options.model_dump(include={*AXIS_PERIOD_OPTIONS, "include_adult"})
    )
    segments = pd.DataFrame(compute_axis_scores(context.atlas, request).segments)
    context.check_group_size(segments["users"].max())
    segments = segments[segments["users"] >= context.min_group_size]
    statistics = ("mean", "spread")
    chart = LineChart(
        segments["period"].tolist(),
        {name: segments[name].to_numpy(float) for name in statistics},
        options.every,
        "z-score",
        {name: segments[[f"{name}_low", f"{name}_high"]].to_numpy(float) for name in statistics},
    )
    caption = (
        "The mean and the standard deviation of the posts' scores, where a post has the score of "
        f"its subreddit. The bands are 90% intervals, for periods with {MIN_TESTED_USER_COUNT} or "
        f"more users. A period with fewer than {context.min_group_size} is left out."
    )
    return PanelResult(
        caption, chart, f"{options.left[0]} (\N{MINUS SIGN}) to {options.right[0]} (+)"
    )


def draw_timeline(context: PlotContext) -> PanelResult:
    """Draw a subreddit's users in each period, and the numbers who joined and left."""
    from subatlas.studies.timeline import compute_timeline

    options = context.options
    request = TimelineRequest.from_parameters(
        every=options.every,
        since=options.since,
        until=options.until,
        include_adult=context.include_adult,
    )
    timeline = compute_timeline(context.atlas, context.get_single_name("subreddit"), request)
    periods = timeline["results"]
    counts = np.array([(row["users"], row["joined"], row["left"]) for row in periods], float)
    context.check_group_size(int(counts[:, 0].max()))
    caption = (
        f"The users of r/{timeline['subreddit']} in each {options.every}. One who joined was not "
        f"active there in the previous {options.every}, and one who left was active only then."
    )
    hidden_mask = (counts > 0) & (counts < context.min_group_size)
    if hidden_mask.any():
        counts[hidden_mask] = np.nan
        caption += f" A count under {context.min_group_size} is left out."
    # Trim hidden periods from both ends, since the axis's range would reveal their dates.
    visible_indices = np.flatnonzero((counts > 0).any(axis=1))
    visible_range = slice(visible_indices[0], visible_indices[-1] + 1)
    periods = periods[visible_range]
    chart = LineChart(
        [period["period"] for period in periods],
        dict(zip(("users", "joined", "left"), counts[visible_range].T, strict=True)),
        options.every,
        "users",
        shaded_indices=[index for index, period in enumerate(periods) if period["gap"]],
        shading_label="possible gap in the data",
    )
    return PanelResult(caption, chart, context.get_subreddit_labels(_resolve_names(context))[0])


def draw_overlap(context: PlotContext) -> PanelResult:
    """Draw the shared users of each pair of the subreddits in `names`, or of the `k` largest."""
    snapshot = context.snapshot
    rows = _resolve_names(context)
    if not context.names:
        listable_counts = snapshot.user_counts * context.compute_listable_mask()
        rows = select_top_k(listable_counts, context.options.k or MAX_ANNOTATED_NAME_COUNT)
    if len(rows) < 2:
        raise BadQuestion(f"The chart overlap needs two or more subreddits, but has {len(rows)}.")

    shared_counts = _count_shared_users(context, rows).astype(float)
    np.fill_diagonal(shared_counts, np.nan)
    min_count = max(context.min_group_size, snapshot.min_shared_users)
    # An overlap table omits its lowest counts, so a missing pair is unknown and not zero.
    if min_count > 1 or snapshot.manifest.overlap_source:
        shared_counts[shared_counts < min_count] = np.nan
    if np.isnan(shared_counts).all():
        raise Unsupported(f"No pair of these subreddits shares {min_count} or more users.")
    user_counts = snapshot.user_counts[rows].astype(float)
    jaccard = shared_counts / (user_counts[:, None] + user_counts - shared_counts)
    caption = "The colour is the fraction of the users of either subreddit who are in both."
    if len(rows) <= MAX_ANNOTATED_NAME_COUNT:
        caption += " The number is the count of those users."
    if np.isnan(shared_counts).sum() > len(rows):
        caption += f" A grey pair has fewer than {min_count} shared users, or no known count."
    chart = OverlapChart(context.get_subreddit_labels(rows), shared_counts, jaccard)
    return PanelResult(caption, chart)


def _check_has_poles(context: PlotContext) -> None:
    """Raise `BadQuestion` unless the options have both `left` and `right`."""
    if not (context.options.left and context.options.right):
        raise BadQuestion("An axis needs its poles: `left` and `right`.")


def _count_shared_users(context: PlotContext, rows: Indices) -> Ints:
    """Return the shared-user counts of the subreddits `rows`, of shape (len(rows), len(rows))."""
    if context.snapshot.manifest.overlap_source:
        pair_counts = context.snapshot.open_section(Cooccurrence).shared_user_counts
        return np.asarray(pair_counts[rows][:, rows].toarray())
    activity = context.open_user_section(Activity).counts[:, rows]
    activity = activity[~context.atlas.visibility.forgotten_users.compute_user_mask()]
    memberships = replace_values(activity, np.ones(activity.nnz, np.float32)).astype(np.int32)
    return np.asarray((memberships.T @ memberships).toarray())


def _resolve_names(context: PlotContext) -> Indices:
    """Return the distinct rows of the subreddits in `context.names`, in order."""
    if len(context.names) > MAX_DRAWN_NAME_COUNT:
        raise BadQuestion(
            f"A chart takes {MAX_DRAWN_NAME_COUNT} names at most, but got {len(context.names)}."
        )
    lookup = context.atlas.lookup
    rows = [lookup.resolve_subreddit(name, context.include_adult) for name in context.names]
    return np.array(list(dict.fromkeys(rows)), np.int64)


PANELS = (
    Panel("axis", "Axis", draw_axis, ("names", "left", "right", "expand", "resamples", "k")),
    Panel("axis-periods", "Scores over time", draw_axis_periods, AXIS_PERIOD_OPTIONS),
    Panel("timeline", "Users over time", draw_timeline, ("names", "every", "since", "until")),
    Panel("overlap", "Shared users", draw_overlap, ("names", "k")),
)

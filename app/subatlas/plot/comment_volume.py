"""The panels of the number of comments by date."""

import numpy as np
from numpy.typing import NDArray

from subatlas.arrays import NO_INDEX, Indices, Ints
from subatlas.errors import Unsupported
from subatlas.plot.anonymity import MIN_GROUP_SIZE
from subatlas.plot.charts.bars import BarChart
from subatlas.plot.context import PlotContext
from subatlas.plot.panel import Panel, PanelResult
from subatlas_loaders.common.period import SECONDS_PER_DAY

MAX_DAILY_SPAN_DAYS = 180
MAX_MONTHLY_SPAN_DAYS = 20 * 365
DATETIME_DTYPES = {"day": "datetime64[D]", "month": "datetime64[M]", "year": "datetime64[Y]"}
MAX_LINEAR_PEAK_RATIO = 10
"""The time series has a log scale if its maximum is more than this multiple of its median."""


def draw_comments_over_time(context: PlotContext) -> PanelResult:
    """Draw the number of comments in each day, month or year, depending on the data's span."""
    dates, date_indices, authors = _index_comment_dates(context)
    period_name = _select_period(span_days=len(dates) - 1)
    periods, day_period_indices = np.unique_inverse(dates.astype(DATETIME_DTYPES[period_name]))
    period_counts, note = _count_comments(
        context, authors, day_period_indices.astype(np.int32)[date_indices], len(periods)
    )
    caption = f"All dated comments, by {period_name} in UTC.{note.format(period_name)}"
    if context.include_users:
        daily_counts = np.bincount(date_indices)
        peak_date = dates[daily_counts.argmax()]
        caption += f" The busiest day was {peak_date}, with {daily_counts.max():,}."

    # Trim hidden periods from both ends, since the axis's range would reveal their dates.
    visible_indices = np.flatnonzero(period_counts)
    visible_range = slice(visible_indices[0], visible_indices[-1] + 1)
    median_count = np.median(period_counts[visible_indices])
    chart = BarChart(
        periods[visible_range].astype(str).tolist(),
        {"comments": period_counts[visible_range]},
        period_name,
        "comments",
        is_log_scale=bool(period_counts.max() > MAX_LINEAR_PEAK_RATIO * median_count),
        is_sequence=True,
    )
    return PanelResult(caption, chart)


def draw_comments_by_day(context: PlotContext) -> PanelResult:
    """Draw the number of comments on each day of `month`, by default the one with the most."""
    dates, date_indices, authors = _index_comment_dates(context)
    months, day_month_indices = np.unique_inverse(dates.astype(DATETIME_DTYPES["month"]))
    busiest_month = months[np.bincount(day_month_indices, np.bincount(date_indices)).argmax()]
    month = np.datetime64(context.options.month or busiest_month, "M")
    days = np.arange(month, month + np.timedelta64(1, "M"), dtype=DATETIME_DTYPES["day"])
    day_indices = date_indices - int((days[0] - dates[0]).astype(int))
    month_mask = (day_indices >= 0) & (day_indices < len(days))
    if not month_mask.any():
        raise Unsupported(
            f"No comment is dated {month}. The data covers {months[0]} to {months[-1]}."
        )
    day_counts, note = _count_comments(
        context, authors[month_mask], day_indices[month_mask], len(days)
    )
    labels = [str(day) for day in range(1, len(days) + 1)]
    chart = BarChart(
        labels, {"comments": day_counts}, f"day of {month}", "comments", is_sequence=True
    )
    return PanelResult(f"The comments of {month}, by day in UTC.{note.format('day')}", chart)


def _index_comment_dates(context: PlotContext) -> tuple[NDArray[np.datetime64], Ints, Ints]:
    """Return each date of the data's span, and each dated comment's date index and author."""
    comments = context.comments
    dated_mask = comments.created_utc > 0
    comment_days = (comments.created_utc[dated_mask] // SECONDS_PER_DAY).astype(np.int32)
    if not len(comment_days):
        raise Unsupported("The comments have no dates.")
    first_day = comment_days.min()
    dates = np.arange(first_day, comment_days.max() + 1).astype(DATETIME_DTYPES["day"])
    return dates, comment_days - first_day, comments.author[dated_mask]


def _count_comments(
    context: PlotContext, authors: Ints, period_indices: Ints, period_count: int
) -> tuple[Indices, str]:
    """Return each period's comment count, which is 0 if too few users make it anonymous.

    Also returns a sentence for the caption if any is hidden, with `{}` for the period's name.
    """
    comment_counts = np.bincount(period_indices, minlength=period_count)
    if context.include_users:
        return comment_counts, ""
    author_counts = _count_distinct_authors(authors, period_indices, period_count)
    context.check_group_size(author_counts.max())
    visible_mask = author_counts >= MIN_GROUP_SIZE
    note = f" A {{}} with fewer than {MIN_GROUP_SIZE} users is left out."
    return comment_counts * visible_mask, note if comment_counts[~visible_mask].any() else ""


def _select_period(span_days: int) -> str:
    """Return the key of `DATETIME_DTYPES` by which to group data that spans `span_days`."""
    if span_days <= MAX_DAILY_SPAN_DAYS:
        return "day"
    if span_days <= MAX_MONTHLY_SPAN_DAYS:
        return "month"
    return "year"


def _count_distinct_authors(authors: Ints, group_indices: Ints, group_count: int) -> Indices:
    """Return each group's number of distinct authors, capped at `MIN_GROUP_SIZE`.

    `authors` and `group_indices` have an entry for each comment. Returns shape (group_count,).
    """
    author_counts = np.zeros(group_count, np.int64)
    uncounted_mask = authors != NO_INDEX
    # Each pass picks one uncounted author per group and marks that author's comments in the group
    # as counted. That is linear in the number of comments, and needs no sort.
    for _ in range(MIN_GROUP_SIZE):
        picked_authors = np.full(group_count, NO_INDEX, authors.dtype)
        picked_authors[group_indices[uncounted_mask]] = authors[uncounted_mask]
        author_counts += picked_authors != NO_INDEX
        uncounted_mask &= authors != picked_authors[group_indices]
    return author_counts


PANELS = (
    Panel("comments-over-time", "Comments over time", draw_comments_over_time),
    Panel("comments-by-day", "Comments by day", draw_comments_by_day, ("month",)),
)

"""Bar charts, and the dot plot of scores with intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from subatlas.arrays import Numbers
from subatlas.plot.charts import base

GROUP_WIDTH = 0.8
"""The width of a category's bars, as a fraction of the distance between categories."""
LOG_AXIS_MIN = 0.5
"""The axis starts below 1, so that a bar of height 1 is visible."""
ROW_HEIGHT_INCHES = 0.19
ROW_CHART_MARGIN_INCHES = 0.65
LEGEND_HEIGHT_INCHES = 0.45
MIN_LABELLED_SEGMENT_FRACTION = 0.05
MAX_LABELLED_BAR_COUNT = 8


@dataclass(frozen=True)
class BarChart(base.Chart):
    """Vertical bars: a group for each of `categories`, with a bar for each series."""

    categories: Sequence[str]
    values_by_series: Mapping[str, Numbers]
    """Each has shape (len(categories),). NaN draws no bar."""
    x_title: str
    y_title: str
    intervals_by_series: Mapping[str, Numbers] = field(default_factory=dict)
    """Lower and upper bounds, each of shape (len(categories), 2)."""
    is_log_scale: bool = False
    is_sequence: bool = False
    """Whether the categories are consecutive periods, so that labels may be omitted."""

    def draw_figure(self, figure: Figure) -> None:
        axes = figure.add_subplot()
        bar_width = GROUP_WIDTH / len(self.values_by_series)
        has_few_bars = len(self.categories) * len(self.values_by_series) <= MAX_LABELLED_BAR_COUNT
        handles = []
        for index, (series, values) in enumerate(self.values_by_series.items()):
            x = np.arange(len(values)) + (index + 0.5) * bar_width - GROUP_WIDTH / 2
            bars = axes.bar(x, values, bar_width, color=base.get_colour(index))
            handles.append(bars)
            if series in self.intervals_by_series:
                lower, upper = self.intervals_by_series[series].T
                centres = (lower + upper) / 2
                axes.errorbar(
                    x, centres, upper - centres, fmt="none", color=base.TEXT_COLOUR, lw=1, capsize=2
                )
            elif has_few_bars:
                labels = [base.format_number(value) if value > 0 else "" for value in values]
                axes.bar_label(bars, labels, padding=2, fontsize=base.SMALL_FONT_SIZE)
        all_values = np.concatenate(list(self.values_by_series.values()))
        if self.is_log_scale:
            axes.set_yscale("log")
            axes.set_ylim(LOG_AXIS_MIN, max(2 * float(np.nanmax(all_values)), 10))
            axes.yaxis.set_minor_locator(NullLocator())
        else:
            axes.margins(y=0.1)
            is_count = not self.intervals_by_series
            axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=is_count))
        axes.yaxis.set_major_formatter(base.create_number_formatter())
        axes.grid(axis="y")
        axes.set_xlim(-0.6, len(self.categories) - 0.4)
        axes.set_xlabel(self.x_title)
        axes.set_ylabel(self.y_title + " (log scale)" * self.is_log_scale)
        base.set_category_ticks(axes, self.categories, self.is_sequence)
        base.add_legend(axes, handles, list(self.values_by_series))

    def to_table(self) -> pd.DataFrame:
        return base.build_series_table(
            self.x_title, self.categories, self.values_by_series, self.intervals_by_series
        )


@dataclass(frozen=True)
class RowChart(base.Chart):
    """A chart with a row for each of `names`, from the top down."""

    names: Sequence[str]
    name_title: str
    value_title: str

    def compute_size(self, width_inches: float) -> tuple[float, float]:
        return width_inches, ROW_CHART_MARGIN_INCHES + ROW_HEIGHT_INCHES * max(len(self.names), 3)

    def _add_axes(self, figure: Figure, has_integer_values: bool = False) -> Axes:
        """Add axes in which the row of `names[index]` is at y = index."""
        axes = figure.add_subplot()
        axes.set_yticks(range(len(self.names)), [base.format_name(name) for name in self.names])
        axes.set_ylim(len(self.names) - 0.4, -0.6)
        axes.tick_params(axis="y", length=0)
        axes.set_xlabel(self.value_title)
        # One interval for each 1.4 inches leaves room for a label of 8 digits.
        interval_count = round(figure.get_figwidth() / 1.4)
        axes.xaxis.set_major_locator(
            MaxNLocator(interval_count, steps=[1, 2, 5, 10], integer=has_integer_values)
        )
        axes.xaxis.set_major_formatter(base.create_number_formatter())
        axes.grid(axis="x")
        return axes


@dataclass(frozen=True)
class RankingChart(RowChart):
    """Horizontal bars, each labelled with its value."""

    values: Numbers

    def draw_figure(self, figure: Figure) -> None:
        axes = self._add_axes(figure, has_integer_values=True)
        axes.barh(range(len(self.names)), self.values, color=base.COLOURS[0])
        for index, value in enumerate(self.values.tolist()):
            # The label of a negative bar is to the right of zero, away from the names.
            axes.annotate(
                base.format_number(value),
                (max(value, 0), index),
                (3, 0),
                textcoords="offset points",
                va="center",
                fontsize=base.SMALL_FONT_SIZE,
                annotation_clip=False,
            )
        axes.margins(x=0.2)

    def to_table(self) -> pd.DataFrame:
        return pd.DataFrame({self.name_title: self.names, self.value_title: self.values})


@dataclass(frozen=True)
class StackedChart(RowChart):
    """Horizontal bars of counts, with a segment for each series."""

    counts_by_series: Mapping[str, Numbers]
    colours: Sequence[tuple[str, str]]
    """The fill and text colours of each series."""

    def compute_size(self, width_inches: float) -> tuple[float, float]:
        width, height = super().compute_size(width_inches)
        return width, height + LEGEND_HEIGHT_INCHES

    def draw_figure(self, figure: Figure) -> None:
        axes = self._add_axes(figure, has_integer_values=True)
        totals = np.sum(list(self.counts_by_series.values()), axis=0)
        min_labelled_count = MIN_LABELLED_SEGMENT_FRACTION * totals.max()
        starts = np.zeros(len(self.names))
        handles = []
        for counts, (fill_colour, text_colour) in zip(
            self.counts_by_series.values(), self.colours, strict=True
        ):
            bars = axes.barh(range(len(counts)), counts, left=starts, color=fill_colour)
            labels = [f"{count:,}" if count >= min_labelled_count else "" for count in counts]
            axes.bar_label(
                bars, labels, label_type="center", color=text_colour, fontsize=base.SMALL_FONT_SIZE
            )
            handles.append(bars)
            starts += counts.astype(float)
        axes.set_xlim(0, totals.max())
        base.add_legend(axes, handles, list(self.counts_by_series))

    def to_table(self) -> pd.DataFrame:
        return pd.DataFrame({self.name_title: self.names, **self.counts_by_series})


@dataclass(frozen=True)
class DotChart(RowChart):
    """A dot for each of `values`, coloured by its sign."""

    values: Numbers
    intervals: Numbers | None = None
    """Lower and upper bounds, of shape (len(names), 2)."""

    def draw_figure(self, figure: Figure) -> None:
        axes = self._add_axes(figure)
        y = np.arange(len(self.names))
        colours = [base.get_colour(int(value < 0)) for value in self.values]
        axes.grid(axis="y")
        axes.axvline(0, color=base.MUTED_TEXT_COLOUR, lw=0.8)
        if self.intervals is not None:
            axes.hlines(y, self.intervals[:, 0], self.intervals[:, 1], colours, lw=1.2)
        axes.scatter(self.values, y, 22, colours, zorder=3)

    def to_table(self) -> pd.DataFrame:
        table = pd.DataFrame({self.name_title: self.names, "z": self.values})
        if self.intervals is not None:
            table[["low", "high"]] = self.intervals
        return table

"""The line chart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from subatlas.arrays import Numbers
from subatlas.plot.charts import base

MARKERS = "os^DvP<X>*"
"""Series differ in their marker too, for print in greyscale."""
MAX_LARGE_MARKER_COUNT = 30
LABEL_FORMAT = "{:.2f}"


@dataclass(frozen=True)
class LineChart(base.Chart):
    """A line for each series, on a y axis that includes 0."""

    x_values: Sequence[int] | Sequence[str]
    """Numbers, or the labels of consecutive periods."""
    values_by_series: Mapping[str, Numbers]
    """Each has shape (len(x_values),). NaN interrupts the line."""
    x_title: str
    y_title: str
    intervals_by_series: Mapping[str, Numbers] = field(default_factory=dict)
    """Lower and upper bounds, each of shape (len(x_values), 2). They are drawn as bands."""
    has_value_labels: bool = False
    shaded_indices: Sequence[int] = ()
    """The periods to shade. `shading_label` explains them in the legend."""
    shading_label: str = ""

    def draw_figure(self, figure: Figure) -> None:
        axes = figure.add_subplot()
        labels = [str(value) for value in self.x_values]
        if isinstance(self.x_values[0], str):
            x = np.arange(len(labels))
            base.set_category_ticks(axes, labels, is_sequence=True)
        else:
            x = np.array(self.x_values)
            axes.set_xticks(x, labels)
        handles: list[Artist] = []
        for index, (series, values) in enumerate(self.values_by_series.items()):
            marker = MARKERS[index % len(MARKERS)]
            colour = base.get_colour(index)
            marker_size = 3.5 if len(x) <= MAX_LARGE_MARKER_COUNT else 2
            handles += axes.plot(x, values, marker=marker, ms=marker_size, lw=1.2, color=colour)
            if series in self.intervals_by_series:
                lower, upper = self.intervals_by_series[series].T
                axes.fill_between(x, lower, upper, color=colour, alpha=0.2, lw=0)
            if self.has_value_labels:
                for point in zip(x, values, strict=True):
                    axes.annotate(
                        LABEL_FORMAT.format(point[1]),
                        point,
                        (4, 5),
                        textcoords="offset points",
                        ha="center",
                        fontsize=base.SMALL_FONT_SIZE,
                    )
        spans = [
            axes.axvspan(index - 0.5, index + 0.5, color=base.GRID_COLOUR, lw=0, zorder=0)
            for index in self.shaded_indices
        ]
        lowest, highest = min(axes.dataLim.y0, 0), max(axes.dataLim.y1, 0)
        margin = 0.1 * (highest - lowest) or 1
        axes.set_ylim(lowest - margin * (lowest < 0), highest + margin)
        axes.yaxis.set_major_formatter(base.create_number_formatter())
        axes.grid(axis="y")
        axes.set(xlabel=self.x_title, ylabel=self.y_title)
        legend_labels = [*self.values_by_series, *[self.shading_label] * bool(spans)]
        base.add_legend(axes, [*handles, *spans[:1]], legend_labels)

    def to_table(self) -> pd.DataFrame:
        return base.build_series_table(
            self.x_title, self.x_values, self.values_by_series, self.intervals_by_series
        )

"""The chart of one user's reply partners."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from scipy.sparse import csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from subatlas.arrays import Ints
from subatlas.plot.charts import base

MAX_LINE_WIDTH_POINTS = 4
LABEL_RADIUS = 1.06
"""The partners are on the unit circle, and their labels are outside it."""
MARGIN_POINTS = 20
MIN_RADIUS_POINTS = 110


@dataclass(frozen=True)
class NeighbourhoodChart(base.Chart):
    """The user `names[0]` in the centre, and the others on a circle."""

    names: Sequence[str]
    reply_counts: Ints
    """Symmetric, of shape (len(names), len(names))."""

    def compute_size(self, width_inches: float) -> tuple[float, float]:
        min_half_width = MIN_RADIUS_POINTS + self._measure_labels() + MARGIN_POINTS
        width = max(width_inches, 2 * min_half_width / base.POINTS_PER_INCH)
        return width, width

    def draw_figure(self, figure: Figure) -> None:
        half_width = figure.get_figwidth() * base.POINTS_PER_INCH / 2 - MARGIN_POINTS
        limit = LABEL_RADIUS * half_width / (half_width - self._measure_labels())
        limits = (-limit, limit)
        axes = figure.add_subplot(xlim=limits, ylim=limits, aspect="equal")
        axes.set_axis_off()
        # This order puts partners who reply to each other close together.
        order = reverse_cuthill_mckee(csr_array(self.reply_counts[1:, 1:]), symmetric_mode=True)
        angles = 2 * np.pi * np.argsort(order) / len(order)
        positions = np.vstack([[0, 0], np.column_stack([np.cos(angles), np.sin(angles)])])

        edges = np.argwhere(np.triu(self.reply_counts, 1))
        edge_counts = self.reply_counts[edges[:, 0], edges[:, 1]]
        widths = MAX_LINE_WIDTH_POINTS * np.sqrt(edge_counts / max(edge_counts.max(), 9))
        centre_mask = edges[:, 0] == 0
        handles = [
            axes.add_collection(
                LineCollection(
                    list(positions[edges[mask]]), linewidths=widths[mask], color=colour, alpha=alpha
                )
            )
            for mask, colour, alpha in (
                (centre_mask, base.COLOURS[0], 0.75),
                (~centre_mask, base.COLOURS[1], 0.4),
            )
            if mask.any()
        ]
        handles[0].set_zorder(2.5)
        labels = ["replies with the user", "replies between partners"]
        base.add_legend(axes, handles, labels[: len(handles)])
        axes.scatter(positions[1:, 0], positions[1:, 1], 40, base.COLOURS[0], zorder=3)
        box = {"boxstyle": "round", "facecolor": "white", "edgecolor": base.COLOURS[0]}
        axes.text(0, 0, base.format_name(self.names[0]), ha="center", va="center", bbox=box)
        for index, angle in enumerate(np.degrees(angles), 1):
            x, y = LABEL_RADIUS * positions[index]
            axes.text(
                x,
                y,
                self._format_label(index),
                rotation=angle + 180 * (x < 0),
                rotation_mode="anchor",
                ha="right" if x < 0 else "left",
                va="center",
                fontsize=base.SMALL_FONT_SIZE,
            )

    def _format_label(self, index: int) -> str:
        return f"{base.format_name(self.names[index])} ({self.reply_counts[0, index]:,})"

    def _measure_labels(self) -> float:
        """Return the width of the longest partner's label, in points."""
        labels = map(self._format_label, range(1, len(self.names)))
        return max(base.measure_text_width(label, base.SMALL_FONT_SIZE) for label in labels)

    def to_table(self) -> pd.DataFrame:
        rows, columns = np.nonzero(np.triu(self.reply_counts, 1))
        return pd.DataFrame(
            {
                "user": np.take(self.names, rows),
                "partner": np.take(self.names, columns),
                "replies": self.reply_counts[rows, columns],
            }
        )

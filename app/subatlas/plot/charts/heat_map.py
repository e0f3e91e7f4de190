"""The heat map of the users that pairs of subreddits share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from numpy.typing import NDArray

from subatlas.plot.charts import base

MAX_ANNOTATED_NAME_COUNT = 12
MIN_ROW_HEIGHT_INCHES = 0.15
MAX_ROW_HEIGHT_INCHES = 0.5
MARGIN_INCHES = 2.6
MISSING_COLOUR = "#d9d9d9"
DARK_CELL_FRACTION = 0.6
"""A cell above this fraction of the colour scale has white text."""


@dataclass(frozen=True)
class OverlapChart(base.Chart):
    """A cell for each pair of `names`. Both matrices are symmetric, and NaN is a grey cell."""

    names: Sequence[str]
    shared_user_counts: NDArray[np.float64]
    jaccard: NDArray[np.float64]

    def compute_size(self, width_inches: float) -> tuple[float, float]:
        row_heights = (MIN_ROW_HEIGHT_INCHES, MAX_ROW_HEIGHT_INCHES)
        min_width, max_width = (MARGIN_INCHES + height * len(self.names) for height in row_heights)
        width = min(max(width_inches, min_width), max_width)
        return width, width - 1

    def draw_figure(self, figure: Figure) -> None:
        axes = figure.add_subplot()
        indices = np.arange(len(self.names))
        mesh = axes.pcolormesh(
            indices,
            indices,
            self.jaccard,
            cmap=colormaps["Blues"].with_extremes(bad=MISSING_COLOUR),
            edgecolors="white",
            lw=0.5,
        )
        labels = [base.format_name(name) for name in self.names]
        axes.set_xticks(indices, labels, rotation=50, ha="right", rotation_mode="anchor")
        axes.set_yticks(indices, labels)
        axes.invert_yaxis()
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        figure.colorbar(mesh, label="Jaccard index", shrink=0.6)
        if len(self.names) > MAX_ANNOTATED_NAME_COUNT:
            return
        dark_mask = np.asarray(mesh.norm(self.jaccard)) > DARK_CELL_FRACTION
        for row, column in np.argwhere(~np.isnan(self.jaccard)).tolist():
            axes.text(
                column,
                row,
                _abbreviate_count(self.shared_user_counts[row, column]),
                ha="center",
                va="center",
                fontsize=base.SMALL_FONT_SIZE - 1,
                color="white" if dark_mask[row, column] else base.TEXT_COLOUR,
            )

    def to_table(self) -> pd.DataFrame:
        rows, columns = np.triu_indices(len(self.names), 1)
        return pd.DataFrame(
            {
                "a": np.take(self.names, rows),
                "b": np.take(self.names, columns),
                "shared_users": pd.Series(self.shared_user_counts[rows, columns]).astype("Int64"),
                "jaccard": self.jaccard[rows, columns],
            }
        )


def _abbreviate_count(count: float) -> str:
    """Return `count` in about five characters.

    >>> [_abbreviate_count(count) for count in (9_999, 123_456)]
    ['9,999', '123k']
    """
    return f"{count:,.0f}" if count < 10_000 else f"{count / 1000:.0f}k"

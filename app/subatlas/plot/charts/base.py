"""The `Chart` interface, the style of every figure, and the text helpers of the chart types."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FuncFormatter

from subatlas.arrays import Numbers
from subatlas_loaders.common.progress import escape_control_characters

TEXT_COLOUR = "#1f2933"
MUTED_TEXT_COLOUR = "#5b6775"
GRID_COLOUR = "#e8ebef"
NEUTRAL_COLOUR = "#c3cad3"
COLOURS = (
    "#2b6a9b", "#e07b39", "#3a9679", "#c4473f", "#8468b0", "#b8921a",
    "#d16ba5", "#3aa6c0", "#7d9a35", "#8c6048", "#3f4a9c", "#667380",
)  # fmt: skip
"""The categorical palette. `web/palette.js` has the same colours, and a test compares the two."""
FONT_SIZE = 9
SMALL_FONT_SIZE = 8
POINTS_PER_INCH = 72
DEFAULT_HEIGHT_INCHES = 3.0
MAX_NAME_LENGTH = 40
Y_AXIS_WIDTH_POINTS = 60
"""An estimate of the width of the y axis's title and tick labels."""
LABEL_GAP_POINTS = 4
STYLE: dict[Any, Any] = {
    # Names are users' text, so `$` must not start a formula.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    # Text remains selectable text in SVG and PDF. Publishers reject the default Type 3 fonts.
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "svg.hashsalt": "subatlas",
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Arial"],
    "font.size": FONT_SIZE,
    "figure.titlesize": FONT_SIZE + 1,
    "figure.titleweight": "bold",
    "axes.titlesize": FONT_SIZE,
    "text.color": TEXT_COLOUR,
    "axes.labelcolor": TEXT_COLOUR,
    "axes.edgecolor": MUTED_TEXT_COLOUR,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": GRID_COLOUR,
    "legend.frameon": False,
    "legend.fontsize": SMALL_FONT_SIZE,
}


class Chart(ABC):
    """The values of a chart, which can be drawn at any width."""

    def compute_size(self, width_inches: float) -> tuple[float, float]:
        """Return the figure's width and height in inches, given the available `width_inches`."""
        return width_inches, DEFAULT_HEIGHT_INCHES

    @abstractmethod
    def draw_figure(self, figure: Figure) -> None:
        """Add the chart to the empty `figure`. The caller applies `STYLE`."""

    @abstractmethod
    def to_table(self) -> pd.DataFrame:
        """Return the values that `draw_figure` shows."""

    def get_tooltips(self) -> dict[str, list[str]]:
        """Return the tooltip of each marker, by the `gid` of the collection that draws it."""
        return {}


def build_series_table(
    x_title: str,
    x_values: Sequence[object],
    values_by_series: Mapping[str, Numbers],
    intervals_by_series: Mapping[str, Numbers],
) -> pd.DataFrame:
    """Return a column of `x_values`, one for each series, and two for each series' intervals."""
    table = pd.DataFrame({x_title: x_values})
    for series, values in values_by_series.items():
        table[series] = values
        if series in intervals_by_series:
            table[[f"{series}, low", f"{series}, high"]] = intervals_by_series[series]
    return table


def freeze_layout(figure: Figure) -> None:
    """Compute the positions of the axes of `figure` now, and not each time that it is drawn."""
    if layout_engine := figure.get_layout_engine():
        layout_engine.execute(figure)
    with rc_context({"figure.autolayout": False, "figure.constrained_layout.use": False}):
        figure.set_layout_engine(None)


def get_colour(index: int) -> str:
    """Return the colour of the series `index`. The palette repeats."""
    return COLOURS[index % len(COLOURS)]


def escape_label(text: str) -> str:
    """Return `text` on one line, without the control characters that XML forbids."""
    return escape_control_characters(" ".join(text.split()))


def format_name(name: str) -> str:
    """Return `name` escaped, and shortened in the middle to `MAX_NAME_LENGTH` characters."""
    name = escape_label(name)
    if len(name) <= MAX_NAME_LENGTH:
        return name
    half_length = MAX_NAME_LENGTH // 2
    return f"{name[: half_length - 1]}\N{HORIZONTAL ELLIPSIS}{name[-half_length:]}"


def format_number(value: float) -> str:
    """Return `value` with thousands separators, and without an exponent.

    >>> [format_number(value) for value in (2_500_000.0, 0.1 + 0.2, 0.0)]
    ['2,500,000', '0.3', '0']
    """
    return f"{value:z,.6f}".rstrip("0").rstrip(".").replace("-", "\N{MINUS SIGN}")


def create_number_formatter() -> FuncFormatter:
    """Return a tick formatter that applies `format_number`."""
    return FuncFormatter(lambda value, _position: format_number(value))


def measure_text_width(text: str, font_size: float = FONT_SIZE) -> float:
    """Return the width of `text` in points."""
    font = FontProperties(size=font_size)
    return text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]


def set_category_ticks(axes: Axes, labels: Sequence[str], is_sequence: bool = False) -> None:
    """Put `labels` at x = 0, 1, 2 and so on, so that they do not overlap.

    Labels that do not fit are rotated, or if `is_sequence`, as for dates, some are omitted.
    """
    labels = [format_name(label) for label in labels]
    figure_width = axes.figure.bbox.width / axes.figure.dpi * POINTS_PER_INCH
    slot_width = (figure_width - Y_AXIS_WIDTH_POINTS) / len(labels)
    widths = np.array([measure_text_width(label) for label in labels]) + LABEL_GAP_POINTS
    if is_sequence:
        step = math.ceil((widths.max() + 2 * LABEL_GAP_POINTS) / slot_width)
        axes.set_xticks(range(0, len(labels), step), labels[::step])
    elif ((widths[:-1] + widths[1:]) / 2 <= slot_width).all():
        axes.set_xticks(range(len(labels)), labels)
    else:
        axes.set_xticks(range(len(labels)), labels, rotation=45, ha="right", rotation_mode="anchor")


def add_legend(axes: Axes, handles: Sequence[Artist | Any], labels: Sequence[str]) -> None:
    """Add a legend below `axes`, in as many columns as fit. A single series gets none."""
    if len(labels) < 2:
        return
    labels = [format_name(label) for label in labels]
    figure_width = axes.figure.bbox.width / axes.figure.dpi * POINTS_PER_INCH
    # The handle and the paddings of an entry are 3.5 times the font size.
    entry_width = max(measure_text_width(label, SMALL_FONT_SIZE) for label in labels)
    entry_width += 3.5 * SMALL_FONT_SIZE
    row_count = math.ceil(len(labels) / max(int(figure_width / entry_width), 1))
    axes.figure.legend(
        handles,
        labels,
        loc="outside lower center",
        ncols=math.ceil(len(labels) / row_count),
        handlelength=1.6,
        columnspacing=1,
    )

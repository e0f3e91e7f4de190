"""The table, and the formatting of its values for figures and for HTML."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from subatlas.plot.charts import base

SIGNIFICANT_DIGIT_COUNT = 3
MAX_DECIMAL_COUNT = 6
MISSING_VALUE_TEXT = "\N{EN DASH}"
ROW_HEIGHT_INCHES = 0.23
COLUMN_GAP_POINTS = 14


class FormattedColumn(NamedTuple):
    """A column of a table, with the text of each of its values."""

    title: str
    is_numeric: bool
    texts: list[str]


@dataclass(frozen=True)
class TableChart(base.Chart):
    """A table with horizontal rules. The figure is widened if the columns need it."""

    table: pd.DataFrame

    def compute_size(self, width_inches: float) -> tuple[float, float]:
        table_width = sum(map(_measure_column, format_columns(self.table))) / base.POINTS_PER_INCH
        return max(width_inches, table_width), ROW_HEIGHT_INCHES * (len(self.table) + 1.5)

    def draw_figure(self, figure: Figure) -> None:
        columns = format_columns(self.table)
        edges = np.cumsum([0, *map(_measure_column, columns)])
        axes = figure.add_subplot(xlim=(0, edges[-1]), ylim=(len(self.table) + 0.6, -0.6))
        axes.set_axis_off()
        for y in (-0.5, 0.5, len(self.table) + 0.5):
            axes.axhline(y, color=base.TEXT_COLOUR, lw=0.8)
        padding = COLUMN_GAP_POINTS / 2
        for column, left, right in zip(columns, edges, edges[1:], strict=False):
            x = right - padding if column.is_numeric else left + padding
            alignment = "right" if column.is_numeric else "left"
            for y, text in enumerate([column.title, *column.texts]):
                axes.text(x, y, base.format_name(text), ha=alignment, va="center")

    def to_table(self) -> pd.DataFrame:
        return self.table


def format_columns(table: pd.DataFrame) -> list[FormattedColumn]:
    """Format each column of `table` for display."""
    numeric_titles = table.select_dtypes("number").columns
    return [
        FormattedColumn(title, title in numeric_titles, _format_values(table[title]))
        for title in table.columns
    ]


def _measure_column(column: FormattedColumn) -> float:
    """Return the width of `column` in points, with its padding."""
    texts = map(base.format_name, [column.title, *column.texts])
    return max(map(base.measure_text_width, texts)) + COLUMN_GAP_POINTS


def _format_values(column: pd.Series) -> list[str]:
    """Format each value of `column`, all with the same number of decimals so that digits align."""
    if column.dtype.kind == "f":
        decimal_count = _choose_decimal_count(column.abs().max())
        fractions = set(column.dropna() % 1)
        if fractions <= {0, 0.5}:  # Counts and median ranks are shown exactly.
            decimal_count = int(0.5 in fractions)
        format_spec = f",.{decimal_count}f"
    elif column.dtype.kind == "i":
        format_spec = ","
    else:
        format_spec = ""
    return [
        MISSING_VALUE_TEXT if pd.isna(value) else format(value, format_spec) for value in column
    ]


def _choose_decimal_count(max_value: float) -> int:
    """Return the number of decimals that shows `SIGNIFICANT_DIGIT_COUNT` digits of `max_value`."""
    integer_digit_count = math.floor(math.log10(max_value)) + 1 if max_value > 0 else 1
    return min(max(SIGNIFICANT_DIGIT_COUNT - integer_digit_count, 0), MAX_DECIMAL_COUNT)

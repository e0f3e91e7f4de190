"""Draws a named chart as a matplotlib figure, and writes it to a file."""

from collections.abc import Sequence
from difflib import get_close_matches
from io import BytesIO
from pathlib import Path
from typing import IO

import pandas as pd
from matplotlib import rc_context
from matplotlib.figure import Figure

from subatlas.errors import BadQuestion
from subatlas.plot.catalogue import PANELS
from subatlas.plot.charts.base import STYLE, Chart, escape_label
from subatlas.plot.context import PlotContext
from subatlas.plot.panel import Panel
from subatlas.query.atlas import Atlas
from subatlas.query.plot_requests import PlotOptions
from subatlas_loaders.outputs import check_output_path, write_output

FIGURE_WIDTH_INCHES = 6.5
"""The text width of a letter or A4 page."""
TITLE_HEIGHT_INCHES = 0.3
PNG_DPI = 300
NOTEBOOK_DPI = 120
METADATA_BY_FORMAT: dict[str, dict[str, None]] = {
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
    "png": {},
}
"""Omits the time, so that the same chart gives the same bytes."""
OUTPUT_SUFFIXES = (".svg", ".pdf", ".png", ".csv")
COMMON_OPTION_NAMES = ("include_adult", "include_users")


class ChartFigure(Figure):
    """A figure that pyplot does not manage, so it needs no display and no `close`."""

    caption: str
    table: pd.DataFrame
    """The values that the figure shows."""

    def _repr_png_(self) -> bytes:
        """Return the image that Jupyter displays."""
        image = BytesIO()
        save_figure(self, image, "png", NOTEBOOK_DPI)
        return image.getvalue()


def plot_chart(
    atlas: Atlas,
    chart_name: str,
    names: Sequence[str],
    options: PlotOptions,
    output_path: Path | None = None,
) -> ChartFigure:
    """Return the figure of `chart_name`, and write it to `output_path` unless that is None.

    Raises `BadQuestion` for an unknown chart or suffix, or for `names` or `options` that the chart
    does not accept, and `Unsupported` if the data is insufficient.
    """
    panel = _find_panel(chart_name)
    _check_options(panel, names, options)
    if output_path:
        if output_path.suffix.lower() not in OUTPUT_SUFFIXES:
            raise BadQuestion(
                f"Cannot infer the format of {output_path}. "
                f"Use one of the extensions {', '.join(OUTPUT_SUFFIXES)}."
            )
        check_output_path(output_path, atlas.data_directory)
    context = PlotContext(
        atlas, atlas.data_directory, options.include_adult, options.include_users, options, names
    )
    context.check_has_data()
    result = panel.draw(context)
    title = f"{panel.title}: {result.subject}" if result.subject else panel.title
    if atlas.snapshot.manifest.simulated:
        title += " (simulated data)"
    figure = create_figure(result.chart, FIGURE_WIDTH_INCHES, title)
    figure.caption = result.caption
    if output_path:
        write_figure(figure, output_path, atlas.data_directory)
    return figure


def create_figure(chart: Chart, width_inches: float, title: str = "") -> ChartFigure:
    """Draw `chart` on a new figure, below `title` if there is one."""
    width, height = chart.compute_size(width_inches)
    with rc_context(STYLE):
        figure = ChartFigure(
            (width, height + TITLE_HEIGHT_INCHES * bool(title)), layout="constrained"
        )
        if title:
            figure.suptitle(escape_label(title))
        chart.draw_figure(figure)
    figure.table = chart.to_table()
    return figure


def save_figure(figure: Figure, file: IO[bytes], file_format: str, dpi: int = PNG_DPI) -> None:
    """Write `figure` to `file` in `file_format`, a key of `METADATA_BY_FORMAT`."""
    with rc_context(STYLE):
        figure.savefig(file, format=file_format, dpi=dpi, metadata=METADATA_BY_FORMAT[file_format])


def write_figure(figure: ChartFigure, output_path: Path, data_directory: Path) -> None:
    """Atomically write `figure`, or for .csv its table, in the format of the path's suffix."""
    file_format = output_path.suffix.lower().removeprefix(".")
    if file_format == "csv":
        import polars as pl

        from subatlas.export.table_formats import write_table

        write_table([pl.from_pandas(figure.table)], output_path, data_directory)
        return
    with write_output(output_path, data_directory) as path, path.open("wb") as file:
        save_figure(figure, file, file_format)


def _find_panel(chart_name: str) -> Panel:
    """Return the panel `chart_name`. Raises `BadQuestion`, with the similar names or all."""
    if chart_name not in PANELS:
        suggestions = get_close_matches(str(chart_name), PANELS) or PANELS
        raise BadQuestion(f"There is no chart {chart_name!r}. Try {', '.join(suggestions)}.")
    return PANELS[chart_name]


def _check_options(panel: Panel, names: Sequence[str], options: PlotOptions) -> None:
    """Raise `BadQuestion` if `panel` would ignore `names` or a non-default value in `options`."""
    if names and "names" not in panel.option_names:
        raise BadQuestion(f"The chart {panel.name} takes no names, but got {names[0]!r}.")
    accepted_names = [name for name in panel.option_names if name != "names"]
    accepted_names += COMMON_OPTION_NAMES
    for option_name in options.model_dump(exclude_defaults=True):
        if option_name not in accepted_names:
            raise BadQuestion(
                f"The chart {panel.name} has no option `{option_name}`. "
                f"It takes {', '.join(f'`{name}`' for name in accepted_names)}."
            )

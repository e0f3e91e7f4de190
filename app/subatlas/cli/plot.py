"""The `plot` command."""

from pathlib import Path
from typing import Annotated

import typer

from subatlas.cli.options import DataDirectoryOption, SnapshotDirectoryOption, open_atlas
from subatlas.cli.request_options import add_request_options
from subatlas.query.plot_requests import CHART_NAMES, PlotOptions
from subatlas_loaders.common.progress import escape_control_characters, log

commands = typer.Typer()
# `\b` stops Click from rewrapping the list, which would break the names at their hyphens.
CHART_LIST = "\b\nCharts:\n" + "\n".join(
    "  " + ", ".join(CHART_NAMES[start : start + 3]) for start in range(0, len(CHART_NAMES), 3)
)


@commands.command("plot", epilog=CHART_LIST)
@add_request_options(PlotOptions)
def write_plot(
    chart_name: Annotated[str, typer.Argument(metavar="CHART", help="One of the charts below.")],
    output_path: Annotated[
        Path,
        typer.Option("--out", metavar="FILE", help="An .svg, .pdf or .png; or .csv for the data."),
    ],
    request: PlotOptions,
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="NAME",
            help="The subreddits of timeline, overlap or axis; the user of neighbourhood; or the "
            "file of cases of analogies or analogy-gain.",
        ),
    ] = None,
    data_directory: DataDirectoryOption = None,
    snapshot_directory: SnapshotDirectoryOption = None,
) -> None:
    """Draw a chart as SVG, PDF or PNG, and print its caption."""
    from subatlas.plot.output import plot_chart

    atlas = open_atlas(data_directory, snapshot_directory)
    figure = plot_chart(atlas, chart_name, names or (), request, output_path)
    log.info(escape_control_characters(figure.caption))

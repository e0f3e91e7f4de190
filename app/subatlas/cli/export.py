"""The commands that write a snapshot's contents to files: `export`, `report` and `publish`."""

from pathlib import Path
from typing import Annotated

import typer

from subatlas.cli.options import DataDirectoryOption, SnapshotDirectoryOption, open_atlas
from subatlas.cli.request_options import add_request_options
from subatlas.query.requests import ExportRequest
from subatlas.runtime import exit_on_termination
from subatlas_loaders.common.progress import log, report_step

commands = typer.Typer()


@commands.command("export")
@add_request_options(ExportRequest, "what")
def write_export(
    request: ExportRequest,
    data_directory: DataDirectoryOption = None,
    snapshot_directory: SnapshotDirectoryOption = None,
) -> None:
    """Write a table as CSV or Parquet, vectors in word2vec format, or a graph for Gephi."""
    from subatlas.export.dispatch import export_snapshot

    export_snapshot(open_atlas(data_directory, snapshot_directory), request)


@commands.command("report")
def write_html_report(
    output_path: Annotated[
        Path, typer.Option("--out", metavar="FILE", help="The HTML file to write.")
    ],
    include_adult: Annotated[
        bool, typer.Option("--include-adult", help="Include the names of adult subreddits.")
    ] = False,
    include_users: Annotated[
        bool,
        typer.Option("--include-users", help="Include individual users, comments and input files."),
    ] = False,
    data_directory: DataDirectoryOption = None,
    snapshot_directory: SnapshotDirectoryOption = None,
) -> None:
    """Write the data's statistics and charts as one self-contained HTML file."""
    from subatlas.plot.context import PlotContext
    from subatlas.report.page import write_report

    atlas = open_atlas(data_directory, snapshot_directory)
    with report_step("Writing the report"):
        write_report(
            PlotContext(atlas, atlas.data_directory, include_adult, include_users), output_path
        )


@commands.command("publish")
def publish_snapshot(
    output_directory: Annotated[
        Path,
        typer.Option(
            "--out", metavar="DIR", help="A new directory, or a published one to replace."
        ),
    ],
    site_only: Annotated[
        bool, typer.Option("--site-only", help="Write only the static site, directly in DIR.")
    ] = False,
    data_directory: DataDirectoryOption = None,
    snapshot_directory: SnapshotDirectoryOption = None,
) -> None:
    """Write a public copy of the snapshot, with subreddit data only.

    It has no users, no subreddit below min_audience, and no subreddit pair with fewer than 5
    shared users. DIR/site is a static site for any web host.
    """
    from subatlas.operations.publish import publish_atlas

    with exit_on_termination():
        publish_atlas(open_atlas(data_directory, snapshot_directory), output_directory, site_only)
    if site_only:
        log.info(f"Published the static site in {output_directory}.")
    else:
        log.info(
            f"Published {output_directory}, for `subatlas serve --snapshot`. "
            f"{output_directory}/site is a static site."
        )

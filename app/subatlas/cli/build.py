"""The commands that write to the data directory: `ingest`, `build` and `update`."""

from typing import TYPE_CHECKING

import typer

from subatlas.cli.options import (
    DataDirectoryOption,
    InputPathsArgument,
    JsonOption,
    load_command_settings,
)
from subatlas.cli.printing import print_json
from subatlas.cli.request_options import add_request_options
from subatlas.operations.build import run_build
from subatlas.operations.ingest import check_ingest_report, run_ingest
from subatlas.operations.options import BuildRequest, IngestRequest, UpdateRequest
from subatlas.operations.update import run_update

if TYPE_CHECKING:
    from subatlas_loaders.store.ingest import IngestReport

commands = typer.Typer()


@commands.command("ingest")
@add_request_options(IngestRequest)
def ingest_inputs(
    paths: InputPathsArgument,
    request: IngestRequest,
    as_json: JsonOption = False,
    data_directory: DataDirectoryOption = None,
) -> None:
    """Read dumps and tables into the store."""
    report = run_ingest(paths or [], load_command_settings(data_directory), request)
    print_ingest_report(report, as_json)


def print_ingest_report(report: "IngestReport", as_json: bool) -> None:
    """Log the counts of `report`, and print them as JSON if `as_json` is set.

    Raises `InvalidInputError`, after the output, if a file failed.
    """
    if as_json:
        counts: dict[str, object] = {
            "records": report.records,
            "kept": report.kept,
            "rejected": report.rejected,
            "skipped": report.skipped,
        }
        if report.unparsed:
            counts["unparsed"] = report.unparsed
        print_json(counts)
    check_ingest_report(report)


@commands.command("build")
@add_request_options(BuildRequest)
def build_snapshot(request: BuildRequest, data_directory: DataDirectoryOption = None) -> None:
    """Build a snapshot from the store: graph scores, subreddit vectors and recommenders."""
    run_build(load_command_settings(data_directory), request)


@commands.command("update")
@add_request_options(UpdateRequest)
def update_snapshot(
    request: UpdateRequest,
    paths: InputPathsArgument = None,
    data_directory: DataDirectoryOption = None,
) -> None:
    """Ingest any new files, and publish all stored activity without a full build."""
    run_update(paths or [], load_command_settings(data_directory), request)

"""The Typer options that several commands share, and the settings and atlas that they select."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from subatlas.choices import MAX_K
from subatlas.runtime import configure_polars_allocator

if TYPE_CHECKING:
    from subatlas.query.atlas import Atlas
    from subatlas.settings import Settings


def _merge_global_data_option(context: typer.Context, data_directory: Path | None) -> Path | None:
    """Return the subcommand's `--data`, or else the `--data` that precedes the subcommand."""
    return data_directory or context.find_root().params.get("data_directory")


def _configure_polars_allocator(paths: list[str] | None) -> list[str] | None:
    """Configure Polars' allocator, and return `paths` unchanged.

    This is a Typer callback because the validation of other options can import Polars.
    """
    configure_polars_allocator()
    return paths


DataDirectoryOption = Annotated[
    Path | None,
    typer.Option(
        "--data",
        metavar="DIR",
        callback=_merge_global_data_option,
        help="The data directory.  [default: SUBATLAS_DATA, or ./subatlas-data]",
    ),
]
SnapshotDirectoryOption = Annotated[
    Path | None,
    typer.Option("--snapshot", metavar="DIR", help="Read this snapshot, not the current one."),
]
InputPathsArgument = Annotated[
    list[str] | None,  # A Path would collapse the `//` of a URL.
    typer.Argument(
        metavar="PATH...",
        callback=_configure_polars_allocator,
        help="Dumps, tables, directories, https:// or hf:// URLs, or - for standard input.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
ResultCountOption = Annotated[
    int, typer.Option("-k", min=1, max=MAX_K, help="The number of results.")
]


def load_command_settings(data_directory: Path | None, **overrides: object) -> "Settings":
    """Load the settings, with `data_directory` and `overrides` applied unless they are None."""
    from subatlas.settings import load_settings

    return load_settings(data=data_directory, **overrides)


def resolve_data_directory(data_directory: Path | None, snapshot_directory: Path | None) -> Path:
    """Return the data directory whose tombstones apply.

    In order of precedence: `data_directory`, the data directory that contains
    `snapshot_directory`, and the `data` setting.
    """
    from subatlas.snapshot.repository import get_data_directory

    if data_directory is None and snapshot_directory is not None:
        data_directory = get_data_directory(snapshot_directory)
    return load_command_settings(data_directory).data


def open_atlas(data_directory: Path | None, snapshot_directory: Path | None) -> "Atlas":
    """Open `snapshot_directory`, or if it is None the current snapshot of `data_directory`."""
    from subatlas.query.atlas import Atlas
    from subatlas.snapshot.repository import SnapshotRepository

    data_directory = resolve_data_directory(data_directory, snapshot_directory)
    snapshot_directory = snapshot_directory or SnapshotRepository(data_directory).get_current()
    return Atlas(snapshot_directory, data_directory)

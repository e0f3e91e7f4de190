"""The commands that maintain a data directory: `inputs`, `remove`, `rollback` and `forget`."""

from pathlib import Path
from typing import Annotated

import typer

from subatlas.cli.options import DataDirectoryOption, load_command_settings
from subatlas.cli.printing import print_rows
from subatlas_loaders.common.files import acquire_writer_lock, make_data_directory
from subatlas_loaders.common.progress import log
from subatlas_loaders.store.manifest import Store

commands = typer.Typer()


@commands.command("inputs")
def list_inputs(data_directory: DataDirectoryOption = None) -> None:
    """List the ingested files, with their record counts and filters."""
    data_directory = load_command_settings(data_directory).data
    parts = sorted(Store(data_directory).parts, key=lambda part: part.source)
    if not parts:
        log.info(f"The store in {data_directory} is empty.")
        return
    rows = [["part", "source", "kept", "rejected", "skipped", "filter"]]
    for part in parts:
        record_counts = (part.kept_count, part.rejected_count, sum(part.skipped_counts.values()))
        filter_text = " or ".join(part.filters.values()) or "none"
        rows.append([part.id, part.source, *(f"{count:,}" for count in record_counts), filter_text])
    if not any(part.filters for part in parts):
        rows = [row[:-1] for row in rows]  # Drop the `filter` column.
    print_rows(rows)


@commands.command("remove")
def remove_input(
    path_or_id: Annotated[
        str,
        typer.Argument(
            metavar="PATH_OR_PART_ID", help="A source path or part id from `subatlas inputs`."
        ),
    ],
    data_directory: DataDirectoryOption = None,
) -> None:
    """Remove an ingested file's records from the store."""
    data_directory = load_command_settings(data_directory).data
    store = Store(data_directory)
    # Fail before taking the lock, which would create a missing data directory.
    store.find_part(path_or_id)
    with acquire_writer_lock(data_directory, "remove"):
        store.remove_unfinished()
        part = store.find_part(path_or_id)
        store.remove_part(part)
    if store.parts:
        log.info(f"Removed {part.source}. Run `subatlas build` to serve the remaining files.")
    else:
        log.info(
            f"Removed {part.source}, the last file. "
            f"To stop serving it, delete {data_directory}/snapshots."
        )


@commands.command("rollback")
def rollback_snapshot(
    data_directory: DataDirectoryOption = None,
    published_directory: Annotated[
        Path | None,
        typer.Option(
            "--snapshot", metavar="DIR", help="Roll back this published atlas or static site."
        ),
    ] = None,
) -> None:
    """Restore the previous valid snapshot, or the previous version of a published atlas."""
    from subatlas.operations.rollback import roll_back_data_directory, roll_back_published

    if published_directory:
        # An absolute path stays valid if the working directory is the one that is replaced.
        roll_back_published(published_directory.absolute(), data_directory)
        log.info(f"Restored the previous version of {published_directory}")
    else:
        snapshot_directory = roll_back_data_directory(load_command_settings(data_directory).data)
        log.info(f"Published {snapshot_directory}")


@commands.command("forget")
def erase_user(
    user: Annotated[str, typer.Argument(metavar="USER", help="The account name to erase.")],
    data_directory: DataDirectoryOption = None,
) -> None:
    """Erase a user from the store, the snapshots and TigerGraph, and from future ingests."""
    from subatlas.operations.forget import forget_user

    settings = load_command_settings(data_directory)
    make_data_directory(settings.data)
    erased = forget_user(user, settings)
    if erased.part_count or erased.snapshot_count or erased.vertex_count or erased.event_count:
        log.info(
            f"Erased. Store parts: {erased.part_count}, snapshots: {erased.snapshot_count}, "
            f"TigerGraph vertices: {erased.vertex_count}, events: {erased.event_count}. "
            "Run `subatlas build` to retrain the models without this user."
        )
    elif not Store(settings.data).parts:
        log.info(
            f"The store in {settings.data} is empty: check --data. "
            "Future ingests into it will exclude this user."
        )
    else:
        log.info(
            f"{settings.data} has no data about {user!r}. Future ingests will exclude this user."
        )

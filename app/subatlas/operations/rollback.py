"""The `rollback` operation: restore the previous snapshot, or the previous published version."""

from pathlib import Path

from subatlas.errors import NoSnapshot
from subatlas.operations.published_versions import PublishedVersions
from subatlas.pipeline.migration import open_snapshot
from subatlas.snapshot.manifest import FORMAT, MANIFEST_FILE, read_format
from subatlas.snapshot.published import is_atlas, is_published
from subatlas.snapshot.repository import SnapshotRepository, get_data_directory
from subatlas_loaders.common.files import acquire_writer_lock
from subatlas_loaders.common.ownership import is_data_directory
from subatlas_loaders.common.progress import log


def roll_back_data_directory(data_directory: Path) -> Path:
    """Make the previous valid snapshot of `data_directory` current, and return its directory.

    Raises `NoSnapshot` if there is none.
    """
    if is_published(data_directory) or (data_directory / MANIFEST_FILE).exists():
        raise NoSnapshot(
            f"{data_directory} is not a data directory. {_get_rollback_advice(data_directory)}"
        )
    repository = SnapshotRepository(data_directory)
    # Fail before taking the lock, which would create a missing data directory.
    repository.get_current()
    with acquire_writer_lock(data_directory, "rollback"):
        repository.remove_unfinished()
        previous_directory = next(filter(_is_valid_snapshot, repository.list_earlier()), None)
        if previous_directory is None:
            raise NoSnapshot(f"{repository.directory} has no earlier snapshot to roll back to.")
        repository.set_current(previous_directory)
    return previous_directory


def roll_back_published(directory: Path, data_directory: Path | None = None) -> None:
    """Restore the previous valid version of the published atlas or site in `directory`.

    `data_directory` is needed only if the one that it was published from has moved. Raises
    `NoSnapshot` if there is no earlier version, or if it may predate a `forget`.
    """
    versions = PublishedVersions(directory)
    # Without an atomic exchange, a kill can leave the earlier versions and no live directory.
    is_absent = not directory.exists() and versions.directory.is_dir()
    if not (is_absent or is_published(directory)):
        raise NoSnapshot(f"{directory} is not a published atlas. {_get_rollback_advice(directory)}")
    if data_directory and not is_data_directory(data_directory):
        raise NoSnapshot(f"--data {data_directory} is not a data directory.")
    advice = f"To change it, run `subatlas build` and `subatlas publish --out {directory}`."
    no_version_error = NoSnapshot(f"{directory} has no earlier version to roll back to. {advice}")
    if not versions.directory.is_dir():
        raise no_version_error
    with versions.acquire_lock("rollback"):
        if data_directory:
            versions.relocate_data_directory(data_directory)
        if missing_directory := versions.find_missing_data_directory():
            raise NoSnapshot(
                f"{directory} was published from {missing_directory}, which is missing, so it is "
                "unknown whether a user was forgotten since. Give its new path as --data."
            )
        withdrawn_count = versions.prune_versions(data_directory and data_directory.resolve())
        for _, version_directory in versions.list_earlier():
            if not is_atlas(version_directory) or _is_valid_snapshot(version_directory):
                versions.restore_version(version_directory)
                break
        else:
            if withdrawn_count:
                raise NoSnapshot(
                    f"The earlier version of {directory} was published before the last `forget`, "
                    f"so it cannot be restored. {advice}"
                )
            raise no_version_error
    if is_atlas(directory) and read_format(directory) < FORMAT:
        log.warning(
            f"{directory} is now an atlas from before version 0.3. It has pairs of subreddits with "
            "a single shared user, so do not share it."
        )


def _get_rollback_advice(directory: Path) -> str:
    """Return a sentence with the `rollback` command that applies to `directory`, if any does."""
    if is_published(directory):
        return f"Run `subatlas rollback --snapshot {directory}`."
    if is_published(parent_directory := directory.resolve().parent):
        return f"Run `subatlas rollback --snapshot {parent_directory}`."
    data_directory = directory if is_data_directory(directory) else get_data_directory(directory)
    if data_directory:
        return f"Run `subatlas rollback --data {data_directory}`."
    return "Only a data directory, or a directory that `publish` wrote, has earlier versions."


def _is_valid_snapshot(snapshot_directory: Path) -> bool:
    """Return True if the snapshot opens and passes verification. Otherwise log the reason."""
    try:
        open_snapshot(snapshot_directory).verify_checksums()
    except NoSnapshot as error:
        log.info(f"Skipped an invalid snapshot: {error}")
        return False
    return True

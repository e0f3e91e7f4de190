"""The `forget` operation: remove a user from the events, the store, the snapshots and TigerGraph.

A tombstone (a salted hash of the name) is written first, and hides the user from queries at once.
The erasure that follows depends only on the tombstones, so any run completes an interrupted one.
"""

from dataclasses import dataclass

from subatlas.errors import BadQuestion
from subatlas.events.log import open_event_log
from subatlas.settings import Settings
from subatlas.snapshot.manifest import MANIFEST_FILE
from subatlas.snapshot.repository import SnapshotRepository
from subatlas_loaders.common.errors import SubatlasError
from subatlas_loaders.common.names import MAX_NAME_LENGTH, normalise_name
from subatlas_loaders.common.progress import log


@dataclass(frozen=True)
class ErasureCounts:
    """The numbers of store parts and snapshots rewritten, and of vertices and events deleted."""

    part_count: int
    snapshot_count: int
    vertex_count: int
    event_count: int


def forget_user(user_name: str, settings: Settings) -> ErasureCounts:
    """Add a tombstone for `user_name` in `settings.data`, and erase every user who has one.

    Raises `BadQuestion` if the name is invalid or `settings.data` is a snapshot. Raises
    `SubatlasError` if a snapshot or a TigerGraph server could not be erased, after erasing the
    others.
    """
    if not 0 < len(normalise_name(user_name)) <= MAX_NAME_LENGTH:
        raise BadQuestion(f"A user name must have 1 to {MAX_NAME_LENGTH} characters.")
    if (settings.data / MANIFEST_FILE).exists():
        raise BadQuestion(
            f"{settings.data} is a snapshot. Run `subatlas forget` on the data directory that it "
            "was built from, and then build or publish it again."
        )
    # Written before taking the lock, so that the user is hidden even while another writer runs.
    open_event_log(settings).hide_user(user_name)
    log.info("The user is now hidden. If the erasure is interrupted, run `subatlas forget` again.")
    return erase_forgotten_users(settings)


def erase_forgotten_users(settings: Settings) -> ErasureCounts:
    """Erase every user who has a tombstone in `settings.data`, and clear the pending erasures."""
    event_log = open_event_log(settings)
    with event_log.pending_erasures.clear_on_success():
        try:
            # First, since this needs no writer lock, which a build may hold for an hour.
            event_count = event_log.erase_forgotten_users()
        finally:
            file_counts = _erase_from_files(settings)
    return ErasureCounts(*file_counts, event_count)


def _erase_from_files(settings: Settings) -> tuple[int, int, int]:
    """Call `erase_from_files`, unless `settings.data` holds only events and tombstones.

    That is so for the server of a published atlas, which may lack the libraries for the call.
    """
    stored_names = {path.name for path in (settings.data / "store").glob("*")}
    if stored_names <= {"tombstones"} and not SnapshotRepository(settings.data).directory.exists():
        return 0, 0, 0
    try:
        from subatlas.operations.file_erasure import erase_from_files
    except ModuleNotFoundError as error:
        raise SubatlasError(
            f"Erasing from the store needs {error.name}, which is not installed. Run "
            "`subatlas forget USER` from a full installation."
        ) from error
    settings.store_name_rules()  # They decide whether the subreddit `u_NAME` is erased.
    return erase_from_files(settings)

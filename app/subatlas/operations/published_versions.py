"""Replacement of a published directory, and the earlier versions that `rollback` restores.

The published directory is shared, so its earlier versions are in a private sibling:

    .NAME.versions/history.json   a `VersionRecord` for each version, oldest first
    .NAME.versions/version-*/     the earlier versions

Directories are matched to records by checksum, and a record is written before its version goes
live. The exchange of directories is therefore the only commit, and a kill needs no recovery step.
"""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from subatlas.snapshot.published import compute_version_checksum, copy_user_files, is_published
from subatlas.snapshot.repository import RETAINED_SNAPSHOT_COUNT
from subatlas.snapshot.schema import StoredModel
from subatlas_loaders.common.errors import SubatlasError
from subatlas_loaders.common.exchange import replace_directory
from subatlas_loaders.common.files import (
    acquire_writer_lock,
    fsync_path,
    remove_directory_atomically,
    remove_temporary_paths,
    write_atomically,
)
from subatlas_loaders.common.ownership import is_data_directory
from subatlas_loaders.common.progress import log
from subatlas_loaders.outputs import copy_permissions
from subatlas_loaders.store.tombstones import Tombstones

WORLD_READABLE_MODE = 0o755


class VersionRecord(StoredModel, frozen=True):
    """One published version, and what `forget` had recorded when it was published."""

    checksum: str
    data_directory: Path | None = None
    """The absolute path of the data directory that it came from, or None if that is unknown."""
    tombstone_count: int = 0


HISTORY_ADAPTER = TypeAdapter(list[VersionRecord])


class PublishedVersions:
    """The versions of the published directory `path`. Methods that write need `acquire_lock`."""

    def __init__(self, path: Path) -> None:
        self.live_directory = path.resolve()
        self.directory = self.live_directory.with_name(f".{self.live_directory.name}.versions")
        self._history_path = self.directory / "history.json"

    @contextmanager
    def acquire_lock(self, command: str) -> Iterator[None]:
        """Exclude any other `publish` or `rollback` of this directory. `command` is the holder."""
        if os.path.ismount(self.live_directory):
            raise SubatlasError(
                f"{self.live_directory} is a mount point, which cannot be replaced. Mount its "
                "parent directory instead, or name a directory inside it."
            )
        with acquire_writer_lock(self.directory, command):
            remove_temporary_paths(self.directory)
            (self.directory / ".gitignore").write_text("*\n")
            yield

    def publish_version(
        self, staged_directory: Path, data_directory: Path, tombstone_count: int
    ) -> None:
        """Make `staged_directory`, which must be on the same file system, the live version.

        It was made from `data_directory`, which had `tombstone_count` tombstones.
        """
        record = VersionRecord(
            checksum=compute_version_checksum(staged_directory),
            data_directory=data_directory.resolve() if is_data_directory(data_directory) else None,
            tombstone_count=tombstone_count,
        )
        history = [*self._read_history(), record]
        staged_directory.chmod(WORLD_READABLE_MODE)
        version_directory = self._make_version_path()
        with write_atomically(version_directory) as temporary_path:  # Flushes every file.
            staged_directory.rename(temporary_path)
        self._write_history(history)
        self._make_live(version_directory)
        self.prune_versions()

    def restore_version(self, version_directory: Path) -> None:
        """Make `version_directory`, from `list_earlier`, live. Later versions are deleted."""
        history = self._read_history()
        checksum = compute_version_checksum(version_directory)
        earlier_records = history[:-1] if self.live_directory.exists() else history
        self._make_live(version_directory.rename(self._make_version_path()))
        self._write_history(_truncate_history(earlier_records, checksum))
        self.prune_versions()

    def list_earlier(self) -> list[tuple[VersionRecord, Path]]:
        """Return the record and directory of each earlier version that is kept, newest first."""
        history = self._read_history()
        directories_by_checksum: dict[str, list[Path]] = {}
        for directory in self._list_version_directories():
            checksum = compute_version_checksum(directory)
            directories_by_checksum.setdefault(checksum, []).append(directory)
        return [
            (record, directories.pop())
            for record in reversed(history[:-1] if self.live_directory.exists() else history)
            if (directories := directories_by_checksum.get(record.checksum))
        ]

    def find_missing_data_directory(self) -> Path | None:
        """Return a recorded data directory that is no longer at its path, or None."""
        directories = filter(None, (record.data_directory for record in self._read_history()))
        return next((path for path in directories if not is_data_directory(path)), None)

    def relocate_data_directory(self, data_directory: Path) -> None:
        """Record `data_directory` as the new path of each missing data directory."""
        self._write_history(
            [
                record.replace_fields(data_directory=data_directory.resolve())
                if record.data_directory and not is_data_directory(record.data_directory)
                else record
                for record in self._read_history()
            ]
        )

    def prune_versions(self, extra_data_directory: Path | None = None) -> int:
        """Delete the versions that are too old, were never live, or predate a `forget`.

        The tombstones of every recorded data directory apply, and those of `extra_data_directory`.
        Returns the number of versions that predated a `forget`.
        """
        history = self._read_history()
        data_directories = {record.data_directory for record in history} | {extra_data_directory}
        tombstone_counts = {
            directory: Tombstones(directory).count
            for directory in data_directories
            if directory and is_data_directory(directory)
        }
        earlier_versions = self.list_earlier()
        valid_versions = [
            (record, directory)
            for record, directory in earlier_versions
            if not _predates_forget(record, tombstone_counts)
        ]
        kept_versions = valid_versions[: RETAINED_SNAPSHOT_COUNT - 1]
        kept_directories = {directory for _, directory in kept_versions}
        for directory in set(self._list_version_directories()) - kept_directories:
            remove_directory_atomically(directory)
        live_records = history[-1:] if self.live_directory.exists() else []
        self._write_history([*(record for record, _ in reversed(kept_versions)), *live_records])
        withdrawn_count = len(earlier_versions) - len(valid_versions)
        if withdrawn_count:
            log.info(
                f"Deleted the earlier versions of {self.live_directory} that predate a `forget`. "
                "Withdraw any copy of them."
            )
        return withdrawn_count

    def _make_live(self, version_directory: Path) -> None:
        """Exchange `version_directory` with the live directory, if that holds a version."""
        if is_published(self.live_directory):
            copy_user_files(self.live_directory, version_directory)
            copy_permissions(version_directory, self.live_directory)
            replace_directory(version_directory, self.live_directory)
        else:
            # `rename` replaces an empty directory, and fails on anything else.
            version_directory.rename(self.live_directory)
            fsync_path(self.live_directory.parent)

    def _read_history(self) -> list[VersionRecord]:
        """Return the records, oldest first. The last is that of the live version, if one exists."""
        try:
            history = HISTORY_ADAPTER.validate_json(self._history_path.read_bytes())
        except FileNotFoundError:
            history = []
        except ValidationError:
            raise SubatlasError(
                f"{self._history_path} is damaged. Delete {self.directory}, which holds only the "
                f"earlier versions of {self.live_directory}, and publish again."
            ) from None
        if not is_published(self.live_directory):
            return history
        return _truncate_history(history, compute_version_checksum(self.live_directory))

    def _write_history(self, history: list[VersionRecord]) -> None:
        with write_atomically(self._history_path) as temporary_path:
            temporary_path.write_bytes(HISTORY_ADAPTER.dump_json(history))

    def _list_version_directories(self) -> list[Path]:
        return list(self.directory.glob("version-*"))

    def _make_version_path(self) -> Path:
        return self.directory / f"version-{secrets.token_hex(4)}"


def _truncate_history(history: list[VersionRecord], checksum: str) -> list[VersionRecord]:
    """Return `history` up to its last record with `checksum`, which is appended if it has none."""
    indices = [index for index, record in enumerate(history) if record.checksum == checksum]
    return history[: indices[-1] + 1] if indices else [*history, VersionRecord(checksum=checksum)]


def _predates_forget(record: VersionRecord, tombstone_counts: dict[Path, int]) -> bool:
    """Return True if a data directory has tombstones that the version is not known to reflect.

    `tombstone_counts` has the current count of each data directory.
    """
    return any(
        count != (record.tombstone_count if directory == record.data_directory else 0)
        for directory, count in tombstone_counts.items()
    )

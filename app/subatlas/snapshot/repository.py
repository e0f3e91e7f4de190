"""The snapshots of a data directory, and the `CURRENT` file that names the one being served."""

import re
from pathlib import Path

from subatlas.errors import NoSnapshot
from subatlas.snapshot.manifest import MANIFEST_FILE
from subatlas_loaders.common.files import (
    remove_directory_atomically,
    remove_temporary_paths,
    write_atomically,
)

SNAPSHOTS_DIRECTORY = "snapshots"
RETAINED_SNAPSHOT_COUNT = 3
REVISION_SEPARATOR = ".r"
SNAPSHOT_ID = re.compile(r"(simulated-)?\d{8}T\d{6}\.\d{6}(\.r\d+)?")


def get_data_directory(snapshot_directory: Path) -> Path | None:
    """Return the data directory that holds `snapshot_directory`, or None if it is outside one."""
    parent = snapshot_directory.resolve().parent
    return parent.parent if parent.name == SNAPSHOTS_DIRECTORY else None


class SnapshotRepository:
    """The `snapshots` directory of `data_directory`. Methods that write need the writer lock."""

    def __init__(self, data_directory: Path) -> None:
        self.directory = data_directory / SNAPSHOTS_DIRECTORY
        self._pointer_path = self.directory / "CURRENT"

    def get_current(self) -> Path:
        """Return the directory of the snapshot being served. Raises `NoSnapshot` if none is."""
        try:
            return self.directory / self._pointer_path.read_text().strip()
        except FileNotFoundError:
            data_directory = self.directory.parent
            if (data_directory / MANIFEST_FILE).exists():
                raise NoSnapshot(
                    f"{data_directory} is a snapshot itself. To query or serve it, give it as "
                    "--snapshot. A command without that option needs the data directory that it "
                    "was built from."
                ) from None
            raise NoSnapshot(
                f"There is no snapshot in {data_directory} yet. Run `subatlas ingest PATH` "
                "and `subatlas build`, or name another data directory (--data). "
                "The demo has its own, `demo` or its --dataset's name, inside this one."
            ) from None

    def list_snapshots(self) -> list[Path]:
        """Return the snapshot directories, oldest first, ignoring symlinks and other names."""
        directories = [
            path
            for path in self.directory.glob("*")
            if SNAPSHOT_ID.fullmatch(path.name) and path.is_dir() and not path.is_symlink()
        ]
        return sorted(directories, key=_get_sort_key)

    def list_earlier(self) -> list[Path]:
        """Return the snapshots that are older than the current one, newest first."""
        current_key = _get_sort_key(self.get_current())
        return [path for path in self.list_snapshots()[::-1] if _get_sort_key(path) < current_key]

    def get_next_revision_path(self, snapshot: Path) -> Path:
        """Return the directory for a rewritten copy of `snapshot`, which sorts right after it."""
        build_id, _, revision = snapshot.name.partition(REVISION_SEPARATOR)
        return self.directory / f"{build_id}{REVISION_SEPARATOR}{int(revision or 0) + 1:06}"

    def publish_snapshot(self, snapshot: Path) -> None:
        """Make `snapshot` current, and delete all but the newest `RETAINED_SNAPSHOT_COUNT`."""
        others = [path for path in self.list_snapshots() if path != snapshot]
        if self._pointer_path.exists() and self.get_current() in others:
            # Snapshots newer than the current one were rolled back, and must not be served again.
            for rolled_back in others[others.index(self.get_current()) + 1 :]:
                remove_directory_atomically(rolled_back)
        self.set_current(snapshot)
        for expired in self.list_snapshots()[:-RETAINED_SNAPSHOT_COUNT]:
            if expired != snapshot:
                remove_directory_atomically(expired)

    def replace_snapshot(self, old_snapshot: Path, new_snapshot: Path) -> None:
        """Delete `old_snapshot`. If it was current, make `new_snapshot` current first."""
        if self._pointer_path.exists() and self.get_current() == old_snapshot:
            self.set_current(new_snapshot)
        remove_directory_atomically(old_snapshot)

    def remove_unfinished(self) -> None:
        """Delete the temporary files that a killed writer left."""
        remove_temporary_paths(self.directory)

    def set_current(self, snapshot: Path) -> None:
        """Atomically write the name of `snapshot` to `CURRENT`."""
        with write_atomically(self._pointer_path) as temporary_path:
            temporary_path.write_text(snapshot.name + "\n")


def _get_sort_key(snapshot: Path) -> str:
    """Return the build time and revision in the name of `snapshot`, without any prefix."""
    return snapshot.name.rpartition("-")[2]

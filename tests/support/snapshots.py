"""Access to the snapshot that a command has published."""

from pathlib import Path

from subatlas.snapshot.reader import Snapshot
from subatlas.snapshot.repository import SnapshotRepository


def open_current_snapshot(data_directory: str | Path = "subatlas-data") -> Snapshot:
    """Open the current snapshot of `data_directory`, by default the one that commands use."""
    return Snapshot(SnapshotRepository(Path(data_directory)).get_current())

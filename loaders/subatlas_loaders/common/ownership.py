"""Detection of the paths that subatlas manages, as opposed to the user's own files."""

import json
import re
from pathlib import Path

MANAGED_ENTRY_NAMES = {
    "store",
    "snapshots",
    "evaluations",
    "text-vectors",
    "lock",
    "simulated-comments.zst",
}
"""The entries at the top of a data directory that subatlas writes."""
DATA_DIRECTORY_MARKERS = ("snapshots/CURRENT", "store/tombstones")
PART_DIRECTORY_PATTERN = re.compile(r"[0-9a-f]{20}(-no-text)?(-r\d+)?")
STORE_MANIFEST_KEYS = {"format", "parts"}
SNAPSHOT_MANIFEST_KEYS = {"format", "built", "inputs"}


def is_data_directory(directory: Path) -> bool:
    """Return True if `directory` contains a store or one of `DATA_DIRECTORY_MARKERS`."""
    if _is_store(directory / "store"):
        return True
    return any((directory / marker).exists() for marker in DATA_DIRECTORY_MARKERS)


def find_managed_directory(path: Path) -> Path | None:
    """Return the data directory, store or snapshot that `path` is part of, following symlinks.

    Returns None for any other path, including a user's file at the top of a data directory.
    """
    resolved_path = path.resolve()
    for ancestor in (resolved_path, *resolved_path.parents):
        if ancestor.name in MANAGED_ENTRY_NAMES and is_data_directory(ancestor.parent):
            return ancestor.parent
        if _is_store(ancestor) or _read_manifest_keys(ancestor) >= SNAPSHOT_MANIFEST_KEYS:
            return ancestor
    return None


def _is_store(directory: Path) -> bool:
    """Recognise a store by its manifest or, if that is lost, by its part directories."""
    if _read_manifest_keys(directory) == STORE_MANIFEST_KEYS:
        return True
    if directory.name != "store":
        return False
    record_paths = directory.glob("*/records-00000.parquet")
    return any(PART_DIRECTORY_PATTERN.fullmatch(path.parent.name) for path in record_paths)


def _read_manifest_keys(directory: Path) -> set[str]:
    """Return the top-level keys of the manifest in `directory`; none if it cannot be read."""
    try:
        manifest = json.loads((directory / "manifest.json").read_bytes())
    except (OSError, ValueError):
        return set()
    return set(manifest) if isinstance(manifest, dict) else set()

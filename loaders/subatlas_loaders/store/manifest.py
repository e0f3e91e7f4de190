"""The store's immutable parts, and the manifest that lists them.

A part belongs to the store only while `manifest.json` lists it. Every change therefore writes the
new part's directory first, then replaces the manifest atomically, then deletes old directories.
"""

import hashlib
import json
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from subatlas_loaders.common.errors import SubatlasError
from subatlas_loaders.common.files import remove_path, remove_temporary_paths, write_atomically
from subatlas_loaders.common.ownership import PART_DIRECTORY_PATTERN
from subatlas_loaders.store.tombstones import WITHHELD

FORMAT = 3
MIN_COMMIT_INTERVAL_SECONDS = 1.0
COMMIT_INTERVAL_SECONDS_PER_PART = 0.0002  # Keeps the total time spent on the manifest linear.
REJECTED_FILE = "rejected.jsonl"

RENAMED_PART_FIELDS = {
    "stamp": "fingerprint",
    "records": "record_count",
    "kept": "kept_count",
    "rejected": "rejected_count",
    "skipped": "skipped_counts",
    "place_hash": "path_hash",
    "columns": "read_options",
}
"""The fields of `Part`, by their names in formats 1 and 2."""


def get_record_file_name(index: int) -> str:
    return f"records-{index:05}.parquet"


@dataclass(frozen=True)
class Part:
    """The manifest entry for the records of one input file."""

    id: str
    """A hash of the content, so the same input has the same id under any name."""
    source: str
    """The file's path or URL, as the user gave it."""
    fingerprint: str | None
    """`size:mtime:path`, which identifies the file without reading it. None for a pipe."""
    record_count: int
    """The sum of `kept_count`, `rejected_count` and `skipped_counts`."""
    kept_count: int
    rejected_count: int
    skipped_counts: dict[str, int]
    """The number of skipped records, by reason."""
    record_file_count: int
    text_dropped: bool
    """True if the file had text that is not stored, because of `--no-text`."""
    simulated: bool
    revision: int = 0
    """How many times `forget` has rewritten the part."""
    tombstones_applied: int = 0
    """How many tombstones there were when the part was last searched for forgotten users."""
    erased_hashes_applied: int = 0
    """How many hashes `ErasedRecords` had when the part was last searched for copies."""
    path_hash: str | None = None
    """A hash of the file's path. Set only once the path is redacted."""
    lacks_ids: bool = True
    """False if every post is known to have an id, by which a build detects duplicates."""
    sha256: str | None = None
    """The hash of the file's bytes. None in format 1, and for remote Parquet read by column."""
    filters: dict[str, str] = field(default_factory=dict)
    """The description of each filter that the file was read under, by the filter's salted hash."""
    content_ids: list[str] = field(default_factory=list)
    """Ids that identify the file under any filter: from its bytes, or from a URL's version."""
    read_options: dict[str, str] = field(default_factory=dict)
    """The `ReadOptions` that the user gave, such as column choices."""
    is_export: bool = False
    """True for a file from `export activity`, which sums records that may be ingested too."""

    @property
    def directory_name(self) -> str:
        # Each version has its own directory, so the new one exists before the old one is deleted.
        name = f"{self.id}-no-text" if self.text_dropped else self.id
        return f"{name}-r{self.revision}" if self.revision else name

    @property
    def last_path(self) -> Path | None:
        """The resolved path at which the file was last seen. None if redacted, or for a pipe."""
        return Path(self.fingerprint.split(":", 2)[2]) if self.fingerprint else None

    def list_record_files(self, directory: Path) -> list[Path]:
        """Return the paths of the part's Parquet files, if it is in `directory`."""
        return [directory / get_record_file_name(index) for index in range(self.record_file_count)]

    def is_from_file(self, resolved_path: Path) -> bool:
        """Return True if the existing file at `resolved_path` is this input, even after a move."""
        status = resolved_path.stat()
        size_and_time = f"{status.st_size}:{status.st_mtime_ns}:"
        return self.has_last_path(resolved_path) or (self.fingerprint or "").startswith(
            size_and_time
        )

    def has_source(self, path: Path) -> bool:
        """Return True if `path` is the input's name as given, or resolves to its last path."""
        return Path(self.source) == path or self.has_last_path(path.resolve())

    def has_last_path(self, resolved_path: Path) -> bool:
        """Return True if the file was last seen at `resolved_path`, even if that is redacted."""
        return self.last_path == resolved_path or self.path_hash == self._hash_path(resolved_path)

    def redact_path(self) -> "Part":
        """Return a copy with a hash in place of the path, so `has_last_path` still works."""
        path_hash = self._hash_path(self.last_path) if self.last_path else self.path_hash
        return replace(self, source=WITHHELD, fingerprint=None, path_hash=path_hash)

    def _hash_path(self, path: Path) -> str:
        return hashlib.sha256(self.id.encode() + bytes(path)).hexdigest()


class Store:
    """The store in `data_directory`. Reading creates nothing. Writing needs the writer lock."""

    def __init__(self, data_directory: Path) -> None:
        self.directory = data_directory / "store"
        self._manifest_path = self.directory / "manifest.json"
        # The state of `batch_commits`, which its timer thread shares under `_lock`.
        self._batched_parts: dict[str, Part] | None = None
        self._obsolete_directories: set[Path] = set()
        self._commit_timer: threading.Timer | None = None
        self._has_uncommitted_changes = False
        self._lock = threading.RLock()

    @property
    def parts(self) -> list[Part]:
        """The parts sorted by id, so that results do not depend on the order of ingest."""
        if self._batched_parts is not None:
            return [self._batched_parts[part_id] for part_id in sorted(self._batched_parts)]
        if not self._manifest_path.exists():
            return []
        try:
            return self._parse_manifest(json.loads(self._manifest_path.read_bytes()))
        except (AttributeError, ValueError, KeyError, TypeError):
            raise SubatlasError(
                f"{self._manifest_path} is damaged. "
                "Restore it, or ingest into a new data directory."
            ) from None

    def get_fingerprint(self) -> tuple[int, ...]:
        """Return a value that changes whenever `parts` do. Raises `OSError` without a manifest."""
        status = self._manifest_path.stat()
        return (status.st_ino, status.st_size, status.st_mtime_ns)

    def get_part(self, part_id: str) -> Part | None:
        return self._get_parts_by_id().get(part_id)

    def get_part_directory(self, part: Part) -> Path:
        return self.directory / part.directory_name

    def list_record_files(self, parts: Sequence[Part] | None = None) -> list[Path]:
        """Return the Parquet files of `parts`: by default, of all parts."""
        return [
            path
            for part in (self.parts if parts is None else parts)
            for path in part.list_record_files(self.get_part_directory(part))
        ]

    def find_part(self, path_or_id: str) -> Part:
        """Return the part with this id or input path. Raises `SubatlasError` unless one matches."""
        parts = self.parts
        matches = [part for part in parts if part.id == path_or_id]
        matches = matches or [part for part in parts if part.has_source(Path(path_or_id))]
        if not matches:
            raise SubatlasError(f"{path_or_id} is not in {self.directory}. See `subatlas inputs`.")
        if len(matches) > 1:
            part_ids = ", ".join(part.id for part in matches)
            raise SubatlasError(f"Several parts came from {path_or_id}. Name one of {part_ids}.")
        return matches[0]

    @contextmanager
    def batch_commits(self) -> Iterator[None]:
        """Keep the manifest in memory, and write it shortly after each change and on exit.

        Rewriting it for each of thousands of files would take quadratic time.
        """
        self._batched_parts = self._get_parts_by_id()
        try:
            yield
        finally:
            with self._lock:
                try:
                    self._commit_batch()
                finally:
                    self._batched_parts = None

    def add_part(
        self, part: Part, staged_directory: Path, replaced_parts: Sequence[Part] = ()
    ) -> None:
        """Move `staged_directory` into the store as `part`.

        The same manifest write removes `replaced_parts`, and any stored part with the same id.
        """
        with self._lock:
            parts = self._get_parts_by_id()
            directory = self.get_part_directory(part)
            if not self._manifest_path.exists():
                # So that `remove_unfinished` can tell a killed first ingest from a lost manifest.
                self._write_manifest({})
            if directory in self._obsolete_directories:
                self._commit_batch()  # The manifest on disk still lists that directory.
            remove_path(directory)  # A run that was killed before its commit may have left it.
            with write_atomically(directory) as temporary_path:
                staged_directory.rename(temporary_path)
            old_parts = [parts.pop(old.id) for old in (part, *replaced_parts) if old.id in parts]
            parts[part.id] = part
            self._save_parts(parts, set(map(self.get_part_directory, old_parts)) - {directory})

    def update_part(self, part: Part) -> None:
        """Replace the manifest entry that has the id of `part`. Its files do not change."""
        with self._lock:
            parts = self._get_parts_by_id()
            parts[part.id] = part
            self._save_parts(parts, set())

    def remove_part(self, part: Part) -> None:
        """Remove `part` from the manifest, and then delete its files."""
        with self._lock:
            parts = self._get_parts_by_id()
            parts.pop(part.id, None)
            self._save_parts(parts, {self.get_part_directory(part)})

    def remove_unfinished(self) -> None:
        """Delete the temporary files and unlisted part directories that a killed writer left."""
        remove_temporary_paths(self.directory)
        directories = {
            path
            for path in self.directory.glob("*/")
            if PART_DIRECTORY_PATTERN.fullmatch(path.name)
        }
        unlisted_directories = directories - set(map(self.get_part_directory, self.parts))
        if unlisted_directories and not self._manifest_path.exists():
            # No crash causes this state, and the directories are all that is left of the store.
            raise SubatlasError(
                f"{self._manifest_path} is missing. "
                "Restore it, or ingest into a new data directory."
            )
        for directory in unlisted_directories:
            remove_path(directory)

    def _parse_manifest(self, manifest: dict[str, Any]) -> list[Part]:
        """Return the parts in the JSON `manifest` of any format. An unknown field is an error."""
        if manifest["format"] > FORMAT:
            raise SubatlasError(
                f"{self.directory} has format {manifest['format']}, but this version of subatlas "
                f"reads only up to format {FORMAT}. Upgrade subatlas."
            )
        return [
            Part(**{RENAMED_PART_FIELDS.get(name, name): value for name, value in entry.items()})
            for entry in manifest["parts"]
        ]

    def _get_parts_by_id(self) -> dict[str, Part]:
        if self._batched_parts is not None:
            return self._batched_parts
        return {part.id: part for part in self.parts}

    def _save_parts(self, parts: dict[str, Part], obsolete_directories: set[Path]) -> None:
        """Write the manifest and delete `obsolete_directories`, or in a batch schedule both."""
        if self._batched_parts is None:
            self._write_manifest(parts)
            for directory in obsolete_directories:
                remove_path(directory)
            return
        self._obsolete_directories |= obsolete_directories
        self._has_uncommitted_changes = True
        if not self._commit_timer:
            delay = max(MIN_COMMIT_INTERVAL_SECONDS, len(parts) * COMMIT_INTERVAL_SECONDS_PER_PART)
            self._commit_timer = threading.Timer(delay, self._commit_in_background)
            self._commit_timer.daemon = True
            self._commit_timer.start()

    def _commit_in_background(self) -> None:
        with self._lock, suppress(OSError):  # The final commit retries, and reports the error.
            self._commit_batch()

    def _commit_batch(self) -> None:
        if self._commit_timer:
            self._commit_timer.cancel()
            self._commit_timer = None
        if self._has_uncommitted_changes and self._batched_parts is not None:
            self._write_manifest(self._batched_parts)
            self._has_uncommitted_changes = False
            while self._obsolete_directories:
                remove_path(self._obsolete_directories.pop())

    def _write_manifest(self, parts: dict[str, Part]) -> None:
        entries = [vars(parts[part_id]) for part_id in sorted(parts)]
        document = json.dumps({"format": FORMAT, "parts": entries}, indent=2)
        with write_atomically(self._manifest_path) as temporary_path:
            temporary_path.write_text(document + "\n")

"""The record of the TigerGraph graphs that builds have loaded, from which `forget` must delete."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from subatlas_loaders.common.errors import SubatlasError
from subatlas_loaders.common.files import write_atomically
from subatlas_loaders.store.manifest import Store
from subatlas_loaders.tigergraph.server import TigerGraphServer


@dataclass(frozen=True)
class PushRecord:
    """One graph, on one server, into which users were loaded."""

    url: str
    graph: str
    max_user_count: int
    """The highest user count ever loaded, which bounds `idx` even after an interrupted load."""
    tombstones_applied: int = 0
    """The tombstone count at the last successful deletion. Each load resets it to 0."""


def _parse_record(fields: dict[str, Any]) -> PushRecord:
    """Return the record for one JSON entry. Store formats 1 and 2 call the user count `users`."""
    if "users" in fields:
        fields["max_user_count"] = fields.pop("users")
    return PushRecord(**fields)


class PushRegistry:
    """A data directory's `store/tigergraph.json`. Writing to it requires the writer lock."""

    def __init__(self, data_directory: Path) -> None:
        self.path = Store(data_directory).directory / "tigergraph.json"

    def read_records(self) -> list[PushRecord]:
        """Return every record, or raise `SubatlasError` if the file is corrupt."""
        if not self.path.exists():
            return []
        try:
            return list(map(_parse_record, json.loads(self.path.read_bytes())))
        except (ValueError, TypeError):
            raise SubatlasError(f"{self.path} is corrupt. Restore it, or delete it.") from None

    def record_push(self, server: TigerGraphServer, user_count: int) -> None:
        """Record a load of `user_count` users into `server`.

        Call this before sending any data, so that a load that is interrupted is on record too.
        """
        previous_record = self._read_records_by_graph().get((server.url, server.graph))
        previous_user_count = previous_record.max_user_count if previous_record else 0
        self._write_record(
            PushRecord(server.url, server.graph, max(user_count, previous_user_count))
        )

    def mark_erased(self, record: PushRecord, tombstone_count: int) -> None:
        """Record that the first `tombstone_count` tombstones are applied to `record`'s graph."""
        self._write_record(replace(record, tombstones_applied=tombstone_count))

    def _read_records_by_graph(self) -> dict[tuple[str, str], PushRecord]:
        return {(record.url, record.graph): record for record in self.read_records()}

    def _write_record(self, record: PushRecord) -> None:
        """Add `record` to the file atomically, replacing any for the same URL and graph."""
        records = self._read_records_by_graph()
        records[record.url, record.graph] = record
        text = json.dumps([asdict(entry) for entry in records.values()], indent=2)
        with write_atomically(self.path) as temporary_path:
            temporary_path.write_text(text + "\n")

"""`Database`: the few operations in which SQLite and PostgreSQL differ."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from subatlas.errors import EventsUnavailable

READ_TIMEOUT_SECONDS = 1
WRITE_TIMEOUT_SECONDS = 5
"""How long a statement waits for a lock."""

COMPACTION_TIMEOUT_MILLISECONDS = 100
"""Requests queue behind a compaction that waits for a long reader, such as a backup."""

FORMAT = 1
SCHEMA = (
    "CREATE TABLE subatlas_state (format INTEGER, last_sequence BIGINT, event_count BIGINT)",
    f"INSERT INTO subatlas_state VALUES ({FORMAT}, 0, 0)",
    # Only this table links a name to events, so it alone must be rewritten after a deletion.
    "CREATE TABLE subatlas_users (name_key TEXT PRIMARY KEY, name TEXT NOT NULL,"
    " user_id BIGINT NOT NULL) {clustered}",
    "CREATE TABLE subatlas_events (user_id BIGINT, type TEXT, sequence BIGINT,"
    " time_ms BIGINT NOT NULL, subreddit TEXT NOT NULL, id_hash BYTEA,"
    " PRIMARY KEY (user_id, type, sequence)) {clustered}",
    "CREATE UNIQUE INDEX subatlas_event_ids ON subatlas_events (id_hash) WHERE id_hash IS NOT NULL",
    "CREATE TABLE subatlas_tombstones (sequence BIGINT PRIMARY KEY, salt BYTEA NOT NULL,"
    " hashes BYTEA NOT NULL)",
)
"""`{clustered}` stands for a clause that stores a table's rows in primary key order."""

Row = tuple[Any, ...]


class Database(ABC):
    """A database with `SCHEMA`, which is created on first use. Each thread has its own connection.

    Statements mark their parameters with `?`. Every method raises `EventsUnavailable` if the
    database fails.
    """

    is_remote: bool
    """True if it is reached over the network, and may be shared by other data directories."""

    @abstractmethod
    def query(self, statement: str, parameters: Sequence[object] = ()) -> list[Row]:
        """Return the rows of `statement`. It waits for no writer."""

    @abstractmethod
    def execute(self, statement: str, parameter_rows: Iterable[Sequence[object]]) -> int:
        """Run `statement` for each of `parameter_rows`. Return the number of changed rows."""

    @abstractmethod
    def transaction(self) -> AbstractContextManager[None]:
        """Return a transaction that excludes other writers, and is durable once it has exited."""

    @abstractmethod
    def compact(self) -> None:
        """Rewrite the files, so that no deleted name remains in them."""


def check_format(state_row: Row | None) -> None:
    """Raise `EventsUnavailable` unless `state_row`, with the column `format`, has `FORMAT`."""
    if state_row != (FORMAT,):
        raise EventsUnavailable("The event database has a newer format. Upgrade subatlas.")


def format_placeholders(values: Sequence[object]) -> str:
    """Return the operand of `IN` for the non-empty `values`.

    >>> format_placeholders(["a", "b"])
    '(?,?)'
    """
    return f"({','.join('?' * len(values))})"

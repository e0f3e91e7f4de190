"""The default event database: one SQLite file in write-ahead log (WAL) mode."""

import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from subatlas.errors import EventsUnavailable
from subatlas.events.database import (
    COMPACTION_TIMEOUT_MILLISECONDS,
    READ_TIMEOUT_SECONDS,
    SCHEMA,
    WRITE_TIMEOUT_SECONDS,
    Database,
    Row,
    check_format,
)
from subatlas_loaders.common.files import create_scratch_directory, fsync_path, make_data_directory

CACHE_KIBIBYTES = 32 * 1024
CHECKPOINT_PAGE_COUNT = 20_000
"""A checkpoint writes each changed page once, so a longer log means fewer writes."""


class SqliteDatabase(Database):
    """The database in the file `path`. Until the first write creates it, a query has no rows."""

    is_remote = False

    def __init__(self, path: Path) -> None:
        self._path = path
        self._thread_state = threading.local()

    def query(self, statement: str, parameters: Sequence[object] = ()) -> list[Row]:
        try:
            if not hasattr(self._thread_state, "connection") and not self._path.exists():
                return []
            return self._connect().execute(statement, parameters).fetchall()
        except (sqlite3.Error, OSError) as error:
            raise self._create_error(error) from error

    def execute(self, statement: str, parameter_rows: Iterable[Sequence[object]]) -> int:
        return self._connect().executemany(statement, parameter_rows).rowcount

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._open_for_writing() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield

    def compact(self) -> None:
        if not self._path.exists():
            return
        with self._open_for_writing() as connection:
            connection.execute("VACUUM")
            connection.execute(f"PRAGMA busy_timeout = {COMPACTION_TIMEOUT_MILLISECONDS}")
            is_busy, _, _ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            if is_busy:
                raise sqlite3.OperationalError("another connection is still reading the log")

    @contextmanager
    def _open_for_writing(self) -> Iterator[sqlite3.Connection]:
        """Yield this thread's connection with the timeout for writes, and translate its errors."""
        try:
            if not self._path.exists():
                self._create_file()
            connection = self._connect()
            connection.execute(f"PRAGMA busy_timeout = {WRITE_TIMEOUT_SECONDS * 1000}")
            try:
                yield connection
            finally:
                connection.execute(f"PRAGMA busy_timeout = {READ_TIMEOUT_SECONDS * 1000}")
        except (sqlite3.Error, OSError) as error:
            raise self._create_error(error) from error

    def _connect(self) -> sqlite3.Connection:
        connection: sqlite3.Connection | None = getattr(self._thread_state, "connection", None)
        if connection is None:
            connection = sqlite3.connect(self._path, READ_TIMEOUT_SECONDS, isolation_level=None)
            check_format(connection.execute("SELECT format FROM subatlas_state").fetchone())
            connection.executescript(
                # In WAL mode, only FULL syncs at each commit. macOS needs `fullfsync` too.
                "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;"
                f"PRAGMA wal_autocheckpoint = {CHECKPOINT_PAGE_COUNT};"
                f"PRAGMA cache_size = -{CACHE_KIBIBYTES};"
            )
            self._thread_state.connection = connection
        return connection

    def _create_file(self) -> None:
        """Create the file with all its tables in one step, unless another process does so first."""
        make_data_directory(self._path.parent)
        with create_scratch_directory(self._path.parent) as scratch_directory:
            new_path = scratch_directory / self._path.name
            with closing(sqlite3.connect(new_path, isolation_level=None)) as connection:
                connection.executescript(";".join(SCHEMA).format(clustered="WITHOUT ROWID"))
                connection.execute("PRAGMA journal_mode = WAL")
            with suppress(FileExistsError):
                os.link(new_path, self._path)  # Unlike a rename, this replaces nothing.
        fsync_path(self._path.parent)
        fsync_path(self._path.parent.parent)

    def _create_error(self, cause: Exception) -> EventsUnavailable:
        reason = cause.strerror if isinstance(cause, OSError) else cause
        return EventsUnavailable(
            f"Cannot use events/{self._path.name} in the data directory: {reason}."
        )

"""The event database for replicas on several machines: PostgreSQL, through psycopg."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager

import psycopg

from subatlas.errors import EventsUnavailable
from subatlas.events.database import (
    COMPACTION_TIMEOUT_MILLISECONDS,
    SCHEMA,
    WRITE_TIMEOUT_SECONDS,
    Database,
    Row,
    check_format,
)

NETWORK_TIMEOUT_SECONDS = 5
SCHEMA_LOCK_KEY = int.from_bytes(b"subatlas")
"""The advisory lock under which one of several new servers creates the tables."""


class PostgresqlDatabase(Database):
    """The database at the connection URL `url`."""

    is_remote = True

    def __init__(self, url: str) -> None:
        self._url = url
        self._thread_state = threading.local()

    def query(self, statement: str, parameters: Sequence[object] = ()) -> list[Row]:
        with _translate_errors():
            return self._run_statement(statement, parameters).fetchall()

    def execute(self, statement: str, parameter_rows: Iterable[Sequence[object]]) -> int:
        cursor = self._connect().cursor()
        cursor.executemany(statement.replace("?", "%s"), parameter_rows)
        return cursor.rowcount

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with _translate_errors():
            # The statements that follow must see what the previous writer committed.
            connection = self._run_statement("BEGIN ISOLATION LEVEL READ COMMITTED").connection
            try:
                connection.execute("SELECT FROM subatlas_state FOR UPDATE")
                yield
                connection.commit()
            finally:
                if not connection.closed:
                    connection.rollback()

    def compact(self) -> None:
        with _translate_errors():
            # FULL blocks readers, so only the small table that has the names is rewritten.
            self._run_statement("VACUUM subatlas_events")
            with closing(self._connect()) as connection:  # Closing it discards the short timeout.
                connection.execute(f"SET lock_timeout = {COMPACTION_TIMEOUT_MILLISECONDS}")
                connection.execute("VACUUM FULL subatlas_users")

    def _run_statement(self, statement: str, parameters: Sequence[object] = ()) -> psycopg.Cursor:
        """Run `statement`. Outside a transaction, reconnect once if the server has restarted."""
        statement = statement.replace("?", "%s")
        connection = self._connect()
        is_idle = connection.info.transaction_status == psycopg.pq.TransactionStatus.IDLE
        try:
            return connection.execute(statement, parameters)
        except psycopg.OperationalError:
            if not (is_idle and connection.closed):
                raise
        return self._connect().execute(statement, parameters)

    def _connect(self) -> psycopg.Connection:
        connection: psycopg.Connection | None = getattr(self._thread_state, "connection", None)
        if connection is None or connection.closed:
            connection = psycopg.connect(
                self._url,
                autocommit=True,
                connect_timeout=NETWORK_TIMEOUT_SECONDS,
                tcp_user_timeout=NETWORK_TIMEOUT_SECONDS * 1000,
            )
            connection.execute(f"SET lock_timeout = '{WRITE_TIMEOUT_SECONDS}s'")
            with connection.transaction():
                connection.execute("SELECT pg_advisory_xact_lock(%s)", [SCHEMA_LOCK_KEY])
                if connection.execute("SELECT to_regclass('subatlas_state')").fetchone() == (None,):
                    connection.execute(";".join(SCHEMA).format(clustered=""))
            check_format(connection.execute("SELECT format FROM subatlas_state").fetchone())
            self._thread_state.connection = connection
        return connection


@contextmanager
def _translate_errors() -> Iterator[None]:
    """Raise `EventsUnavailable` for psycopg's errors. Its message names no value and no host."""
    try:
        yield
    except psycopg.Error as error:
        # Without a primary message the error is the client's own, which may quote the URL.
        reason = error.diag.message_primary or "no connection. Check the URL and the server"
        raise EventsUnavailable(f"Cannot use the database at `events_url`: {reason}.") from error

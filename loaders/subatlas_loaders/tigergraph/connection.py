"""All requests to a TigerGraph server. Each either succeeds or raises `TigerGraphError`."""

import math
import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import tenacity

from subatlas_loaders.common.progress import log
from subatlas_loaders.tigergraph import watchdog
from subatlas_loaders.tigergraph.client import (
    MAX_RESPONSE_BYTES,
    REQUEST_TIMEOUT_SECONDS,
    PatchedTigerGraphClient,
)
from subatlas_loaders.tigergraph.failures import (
    EndpointNotFoundError,
    ServerUnavailableError,
    classify_error,
    redact_credentials,
)
from subatlas_loaders.tigergraph.server import TigerGraphError, TigerGraphServer

Result = TypeVar("Result")

STARTUP_POLL_INTERVAL_SECONDS = 1.0
# The restart in the vendor's example takes 12 s.
MIN_RESTART_TIMEOUT_SECONDS = 40.0
RETRY_DELAYS_SECONDS = (1.0, 2.0, 4.0, 8.0)
ABORT_TIMEOUT_SECONDS = 5.0

# URL normalisation removes `.` and `..`, so `DELETE /vertices/User/.` would delete every user.
DOT_SEGMENT_PATTERN = re.compile(r"(\A|/)\.\.?(/|\Z)|\A/*\Z")

# An asynchronous install responds with the first phrase, and a synchronous one with the second.
INSTALL_SUCCESS_PHRASES = ("SUCCESS", "Query installed successfully")


def open_connection(server: TigerGraphServer) -> "ServerConnection":
    """Authenticate with `server`, retrying for `server.startup_timeout_seconds` while it starts."""
    connection = ServerConnection(server)
    timeout_seconds = server.startup_timeout_seconds
    deadline = time.monotonic() + timeout_seconds
    _retry_while_unavailable(lambda: connection.check_connection(deadline), server, timeout_seconds)
    return connection


def _retry_while_unavailable(
    action: Callable[[], Result], server: TigerGraphServer, timeout_seconds: float
) -> Result:
    """Return the result of `action`, retrying on `ServerUnavailableError` until the timeout."""

    def log_first_retry(state: tenacity.RetryCallState) -> None:
        if state.attempt_number == 1:
            log.info(f"Waiting up to {timeout_seconds:g} s for TigerGraph at {server.url}")

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(ServerUnavailableError),
        stop=tenacity.stop_before_delay(timeout_seconds),
        wait=tenacity.wait_fixed(STARTUP_POLL_INTERVAL_SECONDS),
        before_sleep=log_first_retry,
        reraise=True,
    )(action)


def create_retrier() -> tenacity.Retrying:
    """Return a callable that runs an idempotent request, retrying on `ServerUnavailableError`."""
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(ServerUnavailableError),
        stop=tenacity.stop_after_attempt(len(RETRY_DELAYS_SECONDS) + 1),
        wait=tenacity.wait_chain(*map(tenacity.wait_fixed, RETRY_DELAYS_SECONDS)),
        reraise=True,
    )


class ServerConnection:
    """Sends requests about one graph on a TigerGraph server.

    An `operation` is a verb phrase that completes the message "TigerGraph could not ...".
    A `deadline` is a time on the monotonic clock.
    """

    def __init__(self, server: TigerGraphServer) -> None:
        self.server = server
        self._client = PatchedTigerGraphClient(server)

    def check_connection(self, deadline: float = math.inf) -> None:
        """Check the proxy, the engine and the GSQL server, which start at different times."""

        def send_checks() -> None:
            self._client.send_probe(watchdog.LIVENESS_TIMEOUT_SECONDS).raise_for_status()
            if self.server.secret and not self.server.token:
                self._client.getToken()
            self._client.echo()
            self._client.gsql("ls")

        # An attempt that starts at or after `deadline` still gets time for a response.
        deadline = max(deadline, time.monotonic() + watchdog.PROBE_TIMEOUT_SECONDS)
        self._send_request("accept a connection", send_checks, deadline)

    def retry_through_restart(self, action: Callable[[], Result]) -> Result:
        """Return the result of `action`, which is retried while the server is unavailable."""
        timeout_seconds = max(self.server.startup_timeout_seconds, MIN_RESTART_TIMEOUT_SECONDS)
        return _retry_while_unavailable(action, self.server, timeout_seconds)

    def run_query(self, query: str, **parameters: Any) -> dict[str, Any]:
        """Run the installed `query`, and return the values of its PRINT statements by name.

        Pass a vertex in `parameters` as `(name,)`. The server stops the query after
        `server.query_timeout_seconds`. Ctrl-C aborts it.
        """
        timeout_milliseconds = math.ceil(self.server.query_timeout_seconds * 1000)

        def send_query() -> dict[str, Any]:
            results = self._client.runInstalledQuery(
                query, parameters or None, timeout=timeout_milliseconds
            )
            return {name: value for result in results for name, value in result.items()}

        try:
            return self._send_request(f"run the query {query}", send_query)
        except KeyboardInterrupt:
            with suppress(TigerGraphError):  # If this fails, the next load aborts the query.
                self.abort_queries(time.monotonic() + ABORT_TIMEOUT_SECONDS)
            raise

    def run_with_retries(self, query: str, **parameters: Any) -> dict[str, Any]:
        """Call `run_query` for an idempotent `query`. A retry first aborts the previous attempt."""
        retrier = create_retrier()

        def run_attempt() -> dict[str, Any]:
            if retrier.statistics["attempt_number"] > 1:
                self.abort_queries()
            return self.run_query(query, **parameters)

        return retrier(run_attempt)

    def abort_queries(self, deadline: float = math.inf) -> None:
        """Abort the graph's queries, which outlive their connections and write when they end."""
        try:
            self._send_request(
                "abort running queries", lambda: self._client.abortQuery("all"), deadline
            )
        except EndpointNotFoundError as error:  # A proxy may not forward this endpoint.
            log.warning(str(error))

    def execute_gsql(
        self, operation: str, statements: str, expected_phrases: Sequence[str] = ()
    ) -> str:
        """Execute `statements` and return the response, which must contain all `expected_phrases`.

        The server reports most GSQL errors as ordinary response text, with no error status.
        """
        response = self._send_request(operation, lambda: self._client.gsql(statements))
        if not all(phrase in response for phrase in expected_phrases):
            raise self.create_error(operation, response.strip() or "its response was empty")
        return response

    def install_queries(self, query_names: list[str]) -> None:
        """Compile and install queries that have already been created, in one request."""
        operation = "install the queries"
        message = self._send_request(
            operation, lambda: str(self._client.installQueries(query_names)["message"])
        )
        if "FAILED" in message or not any(phrase in message for phrase in INSTALL_SUCCESS_PHRASES):
            raise self.create_error(operation, message)

    def load_lines(self, job_name: str, file_tag: str, lines: Sequence[str]) -> dict[str, Any]:
        """Send tab-separated `lines` as the loading job's `file_tag`, and return its statistics."""
        operation = f"load {file_tag}"

        def send_lines() -> list[dict[str, Any]]:
            results = self._client.runLoadingJobWithData(
                "".join(lines),
                file_tag,
                job_name,
                sep="\t",
                eol="\n",
                timeout=REQUEST_TIMEOUT_SECONDS * 1000,
                sizeLimit=MAX_RESPONSE_BYTES,
            )
            return [result["statistics"] for result in results or []]

        statistics = self._send_request(operation, send_lines)
        if not statistics:
            raise self.create_error(operation, f"the job {job_name} returned no statistics")
        return statistics[0]

    def upsert_vertices(self, vertex_type: str, vertices: Mapping[str, Mapping[str, str]]) -> None:
        """Create or update `vertices`, which maps each vertex id to its attributes."""
        operation = f"write {vertex_type} vertices"
        rows = list(vertices.items())
        accepted_count = self._send_request(
            operation, lambda: self._client.upsertVertices(vertex_type, rows)
        )
        if accepted_count != len(rows):
            raise self.create_error(operation, f"it accepted {accepted_count} of {len(rows)}")

    def delete_vertex(self, vertex_type: str, vertex_id: str) -> None:
        """Delete one vertex and its edges."""
        if DOT_SEGMENT_PATTERN.search(vertex_id):
            raise TigerGraphError(
                f"TigerGraph at {self.server.url} cannot delete a {vertex_type} vertex whose id is "
                "not a valid URL path segment. Run `subatlas build --graph tigergraph`, which "
                "reloads the graph without it."
            )
        self._send_request(
            f"delete a {vertex_type} vertex",
            lambda: self._client.delVerticesById(vertex_type, vertex_id),
        )

    def delete_all_vertices(self, vertex_type: str) -> None:
        """Delete every vertex of `vertex_type`, and their edges."""
        self._send_request(
            f"delete the old {vertex_type} vertices",
            lambda: self._client.delVertices(vertex_type, timeout=REQUEST_TIMEOUT_SECONDS),
        )

    def create_error(
        self, operation: str, cause: str, error_class: type[TigerGraphError] = TigerGraphError
    ) -> TigerGraphError:
        """Return an `error_class` that names the server, `operation` and the redacted `cause`."""
        cause = redact_credentials(cause, self._client.credentials)
        return error_class(f"TigerGraph at {self.server.url} could not {operation}: {cause}")

    def _send_request(
        self, operation: str, request: Callable[[], Result], deadline: float = math.inf
    ) -> Result:
        """Run `request` under the watchdog, and convert any exception to a `TigerGraphError`."""
        try:
            return watchdog.run_with_liveness_probes(request, self._client.send_probe, deadline)
        except Exception as error:  # A malformed response can make pyTigerGraph raise any type.
            error_class, cause = classify_error(error)
            # Not chained, because the original message may contain a credential.
            raise self.create_error(operation, cause, error_class) from None

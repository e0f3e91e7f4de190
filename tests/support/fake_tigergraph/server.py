"""A fake TigerGraph server on loopback, which serves pyTigerGraph by interpreting the GSQL."""

import argparse
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from subatlas_loaders.tigergraph.server import TigerGraphServer
from tests.support.fake_tigergraph.accounts import FakeAccounts
from tests.support.fake_tigergraph.endpoints import FakeEndpoints
from tests.support.fake_tigergraph.messages import ReceivedRequest, make_json_response
from tests.support.gsql import GsqlDatabase

DEFAULT_PORT = 14240
SHUTDOWN_POLL_SECONDS = 0.02


@dataclass
class FaultRule:
    """A `fault` to apply to the next `remaining_count` requests that match `pattern`."""

    pattern: str
    fault: Callable
    remaining_count: float


class FakeTigerGraph:
    """The state of one fake server: its database, its request log and its injected faults."""

    def __init__(self, url, seed):
        self.url = url
        self.database = GsqlDatabase(seed=seed)
        self.accounts = FakeAccounts()
        self.endpoints = FakeEndpoints(self.database)
        self.requests = []
        """Every `ReceivedRequest`, in order of arrival."""
        self.shutdown_event = threading.Event()
        """Set at shutdown, which releases the handler threads that a fault has blocked."""
        self._fault_rules = []
        # Each request has its own thread, and the interpreter is not thread-safe.
        self._database_lock = threading.Lock()

    def make_client_settings(self, **overrides):
        """Return the client's settings for this server, with `overrides` replacing any fields."""
        defaults = {
            "url": self.url,
            "graph": "Reddit",
            "username": self.accounts.username,
            "password": self.accounts.password,
        }
        return TigerGraphServer(**(defaults | overrides))

    def inject_fault(self, pattern, fault, times=math.inf):
        """Apply `fault` (see `faults.py`) to the next `times` requests that match `pattern`.

        `pattern` is a regular expression for the method, path, query string or body. If several
        faults match a request, the one that was injected first applies.
        """
        self._fault_rules.append(FaultRule(pattern, fault, times))

    def freeze_server(self, request, default_handler):
        """Block this request and every later one until shutdown (a fault)."""
        self._fault_rules = [FaultRule("", self.freeze_server, math.inf)]
        self.shutdown_event.wait()

    def clear_faults(self):
        """Remove every injected fault."""
        self._fault_rules.clear()

    def find_requests(self, pattern):
        """Return the logged requests that match the regular expression `pattern`."""
        return [request for request in self.requests if request.contains_pattern(pattern)]

    def handle_request(self, request):
        """Log `request`, and return its response, or None if a fault closes the connection."""
        self.requests.append(request)
        for rule in self._fault_rules:
            if rule.remaining_count > 0 and request.contains_pattern(rule.pattern):
                rule.remaining_count -= 1
                return rule.fault(request, self._handle_without_faults)
        return self._handle_without_faults(request)

    def _handle_without_faults(self, request):
        """Authenticate `request` where TigerGraph does, and return its endpoint's response."""
        if request.path == "/api/ping":
            # The vendor documents the string "false" here, not a boolean.
            return make_json_response(error="false", message="pong", results=None)
        if request.path == "/gsql/v1/tokens":
            return self.accounts.handle_token_request(request)
        if error_response := self.accounts.check_credentials(request):
            return error_response
        with self._database_lock:
            return self.endpoints.dispatch_request(request)


class FakeTigerGraphHandler(BaseHTTPRequestHandler):
    """Passes each HTTP request to the `FakeTigerGraph` of its server."""

    def serve_request(self):
        """Read the request, and write the fake server's response if it has one."""
        url = urlsplit(self.path)
        request = ReceivedRequest(
            method=self.command,
            path=url.path,
            query=dict(parse_qsl(url.query)),
            headers={name.lower(): value for name, value in self.headers.items()},
            body=self.rfile.read(int(self.headers.get("Content-Length", 0))).decode(),
        )
        response = self.server.fake_tigergraph.handle_request(request)
        if response is None:
            return
        content = response.body.encode()
        with suppress(ConnectionError):  # The client may have timed out and disconnected.
            self.send_response(response.status)
            self.send_header("Content-Type", f"{response.content_type}; charset=utf-8")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_DELETE = serve_request  # noqa: N815

    def log_message(self, *arguments):
        """Suppress the access log, which would mix with the output that tests capture."""


@contextmanager
def run_fake_tigergraph(seed=0, *, port=0, tls=None) -> Iterator[FakeTigerGraph]:
    """Serve an empty `FakeTigerGraph` on loopback in a background thread, and yield it.

    `seed` determines the orders that GSQL leaves undefined. A `port` of 0 selects a free port. If
    `tls` is an `ssl.SSLContext`, the server uses HTTPS.
    """
    with ThreadingHTTPServer(("127.0.0.1", port), FakeTigerGraphHandler) as http_server:
        if tls:
            http_server.socket = tls.wrap_socket(http_server.socket, server_side=True)
        scheme = "https" if tls else "http"
        fake_tigergraph = FakeTigerGraph(f"{scheme}://127.0.0.1:{http_server.server_port}", seed)
        http_server.fake_tigergraph = fake_tigergraph
        threading.Thread(
            target=http_server.serve_forever, args=[SHUTDOWN_POLL_SECONDS], daemon=True
        ).start()
        try:
            yield fake_tigergraph
        finally:
            fake_tigergraph.shutdown_event.set()
            http_server.shutdown()


def main():
    """Serve until Ctrl-C. This is the entry point of `scripts/stand-in`."""
    parser = argparse.ArgumentParser(prog="scripts/stand-in", description=__doc__)
    parser.add_argument(
        "--port",
        type=int,
        default=DEFAULT_PORT,
        help="the TCP port to listen on; 0 selects a free port (default: %(default)s)",
    )
    port = parser.parse_args().port
    try:
        with run_fake_tigergraph(port=port) as fake_tigergraph, suppress(KeyboardInterrupt):
            print(f"Fake TigerGraph server listening at {fake_tigergraph.url}", flush=True)
            print("The user name and password are both tigergraph. Ctrl-C stops it.", flush=True)
            fake_tigergraph.shutdown_event.wait()
    except (OSError, OverflowError) as error:
        parser.exit(1, f"Cannot listen on port {port}: {error}\n")


if __name__ == "__main__":
    main()

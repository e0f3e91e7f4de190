"""Stalled requests, SIGTERM, and workers that fail to start, on a real server process."""

import json
import re
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.support.servers import SUBATLAS_EXECUTABLE

POST_HEADERS = (
    b"POST /recommendations HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    b"Content-Length: 100\r\n"
)
SERVE_WITH_TIMEOUT_SCRIPT = """
import sys
from subatlas import cli
from subatlas.api import protocol
protocol.REQUEST_TIMEOUT_SECONDS = float(sys.argv.pop(1))
cli.main()
"""


@contextmanager
def start_server(atlas, timeout_seconds):
    """Serve `atlas` with a request timeout of `timeout_seconds`.

    Yields the process, and a function that sends bytes on a new connection and returns a file
    from which to read the response.
    """
    command = [sys.executable, "-c", SERVE_WITH_TIMEOUT_SCRIPT, str(timeout_seconds), "serve"]
    command += ["--port", "0", "--snapshot", atlas.snapshot.directory]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            port = int(re.search(r"127\.0\.0\.1:(\d+)", process.stdout.readline())[1])

            def send_bytes(content):
                with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
                    connection.sendall(content)
                    return connection.makefile("rb")  # The file keeps the connection open.

            yield process, send_bytes
        finally:
            process.kill()


def parse_error(response_bytes):
    """Return the status and the error code of a raw HTTP response."""
    headers, _, body = response_bytes.partition(b"\r\n\r\n")
    return int(headers.split()[1]), json.loads(body)["code"]


def test_incomplete_or_malformed_request_closes_connection(two_clusters_atlas):
    with start_server(two_clusters_atlas, timeout_seconds=1) as (_, send_bytes):
        stalled_body = send_bytes(POST_HEADERS + b"\r\n{")
        stalled_headers = send_bytes(POST_HEADERS)
        idle_connection = send_bytes(b"")
        with stalled_body, stalled_headers, idle_connection:
            assert parse_error(stalled_body.read()) == (408, "request_timeout")
            assert stalled_headers.read() == b""
            assert idle_connection.read() == b""
        with send_bytes(b"not HTTP\r\n\r\n") as response:
            assert parse_error(response.read()) == (400, "malformed_request")


def test_incomplete_body_does_not_delay_shutdown(two_clusters_atlas):
    with (
        start_server(two_clusters_atlas, timeout_seconds=600) as (process, send_bytes),
        send_bytes(POST_HEADERS + b"Expect: 100-continue\r\n\r\n") as response,
    ):
        assert response.readline().startswith(b"HTTP/1.1 100 ")
        process.terminate()
        process.wait(timeout=15)
        assert b"HTTP/1.1 408 " in response.read()
        assert "Traceback" not in process.stderr.read()


@pytest.mark.parametrize("worker_count", [1, 2])
def test_startup_failure_exits_with_error(two_clusters_atlas, tmp_path, worker_count):
    snapshot_directory = shutil.copytree(
        two_clusters_atlas.snapshot.directory, tmp_path / "snapshot"
    )
    # Only a worker verifies this file: the parent process does not read it.
    array_path = next(snapshot_directory.glob("communities/hybrid.head/*.npy"))
    content = array_path.read_bytes()
    array_path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    command = [SUBATLAS_EXECUTABLE, "serve", "--port", "0", "--snapshot", snapshot_directory]
    result = subprocess.run(
        [*command, "--workers", str(worker_count)], capture_output=True, text=True, timeout=60
    )
    assert result.returncode == 1
    assert "checksum" in result.stderr
    assert "Traceback" not in result.stderr

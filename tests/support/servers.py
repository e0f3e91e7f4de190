"""Runs the HTTP service for a test: in this process, or as the real command in a subprocess."""

import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from fastapi import FastAPI
from fastapi.testclient import TestClient

from subatlas.api.app import create_app
from subatlas.settings import Settings

SUBATLAS_EXECUTABLE = Path(sys.executable).with_name("subatlas")


def create_test_app(atlas, **setting_values) -> FastAPI:
    """Create an app that serves the current snapshot of the data directory of `atlas`."""
    return create_app(Settings(data=atlas.snapshot.directory.parents[1], **setting_values))


def create_test_client(atlas, **setting_values) -> TestClient:
    """Return an in-process HTTP client for `create_test_app(atlas, **setting_values)`."""
    return TestClient(create_test_app(atlas, **setting_values), base_url="http://localhost")


class ServerProcess(NamedTuple):
    """A running server: its base URL, the example URLs that it printed, and its process id."""

    address: str
    example_urls: list[str]
    pid: int


@contextmanager
def run_server_process(*arguments, **popen_options) -> Iterator[ServerProcess]:
    """Run `subatlas` with `arguments` on a free port, and terminate it on exit."""
    command = [SUBATLAS_EXECUTABLE, *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **popen_options) as process:
        try:
            # The server prints its address, and then example URLs, of which /docs is the last.
            address = re.search(r"http://[\d.:]+\d", process.stdout.readline())[0]
            example_urls = [process.stdout.readline().strip()]
            while not example_urls[-1].endswith("/docs"):
                example_urls.append(process.stdout.readline().strip())
            yield ServerProcess(address, example_urls, process.pid)
        finally:
            process.terminate()

"""A temporary PostgreSQL server on loopback, from Debian's package or from the PATH."""

import os
import secrets
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg
import pytest


def pytest_addoption(parser):
    parser.addoption(
        "--require-postgresql", action="store_true", help="fail, not skip, without PostgreSQL"
    )


def find_initdb() -> Path | None:
    """Return the path of PostgreSQL's `initdb`, or None if it is not installed."""
    path = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=shutil.which("initdb"))
    return path and Path(path)


@contextmanager
def run_postgresql() -> Iterator[str]:
    """Start a server with an empty database, and yield its URL."""
    initdb = find_initdb()
    account = "postgres" if os.geteuid() == 0 else None  # The server refuses to run as root.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with TemporaryDirectory() as directory:
        if account:
            shutil.chown(directory, account)

        def run_program(*command):
            subprocess.run(command, check=True, user=account, cwd=directory, capture_output=True)

        run_program(initdb, "-D", "data", "-U", "test", "-E", "UTF8", "--no-locale", "--no-sync")
        control_command = [initdb.with_name("pg_ctl"), "-D", "data"]
        options = f"-h 127.0.0.1 -p {port} -k ''"
        run_program(*control_command, "-l", "log", "-o", options, "start")
        try:
            yield f"postgresql://test@127.0.0.1:{port}/postgres"
        finally:
            run_program(*control_command, "-m", "immediate", "stop")


@pytest.fixture(scope="session")
def postgresql_url(request):
    if not find_initdb():
        report = pytest.fail if request.config.getoption("--require-postgresql") else pytest.skip
        report("PostgreSQL is not installed")
    with run_postgresql() as url:
        yield url


@pytest.fixture(params=["sqlite", "postgresql"])
def events_url(request):
    """The setting `events_url` for each kind of database. The database is empty."""
    if request.param == "sqlite":
        return ""
    url = request.getfixturevalue("postgresql_url")
    schema = f"test_{secrets.token_hex(4)}"
    with psycopg.connect(url) as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
    return f"{url}?options=-csearch_path%3D{schema}"

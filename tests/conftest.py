"""Fixtures that several test directories share. Tests must not modify the session's atlases."""

import os
import secrets
from pathlib import Path
from typing import NamedTuple

import pytest

from subatlas import cli
from subatlas.settings import Settings
from subatlas.simulator import write_dump
from subatlas_loaders.common.progress import enable_progress_logging
from subatlas_loaders.tigergraph.connection import open_connection
from subatlas_loaders.tigergraph.deployment import drop_graph
from tests.support.factories import AtlasWrapper, build_test_atlas, make_two_clusters_table
from tests.support.fake_tigergraph.server import run_fake_tigergraph
from tests.support.servers import create_test_client

enable_progress_logging()

TIGERGRAPH_VARIABLE_PREFIX = "SUBATLAS_TIGERGRAPH_"


@pytest.fixture(autouse=True, scope="session")
def isolated_settings(tmp_path_factory):
    """Hide the developer's subatlas.toml and variables, except those for a real TigerGraph."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("working-directory"))
        for name in os.environ:
            if name.startswith("SUBATLAS_") and not name.startswith(TIGERGRAPH_VARIABLE_PREFIX):
                patch.delenv(name)
        patch.setenv("SUBATLAS_TEXT_ENCODER", "")  # No test may download the default encoder.
        yield


@pytest.fixture(scope="session")
def simulated_dump_path(tmp_path_factory) -> Path:
    """The path of a compressed dump of 30,000 simulated comments."""
    dump_path = tmp_path_factory.mktemp("dump") / "RC_2023.zst"
    write_dump(dump_path, comments=30_000, seed=1)
    return dump_path


@pytest.fixture(scope="session")
def simulated_lines(tmp_path_factory) -> list[str]:
    """The JSON lines of another dump, of 9,000 simulated comments."""
    dump_path = tmp_path_factory.mktemp("lines") / "comments.json"
    write_dump(dump_path, comments=9000, seed=2)
    return dump_path.read_text().splitlines(keepends=True)


@pytest.fixture(scope="session")
def simulated_atlas(tmp_path_factory, simulated_dump_path) -> AtlasWrapper:
    """A full build of the dump of 30,000 simulated comments."""
    return build_test_atlas(tmp_path_factory.mktemp("simulated"), simulated_dump_path)


@pytest.fixture(scope="session")
def two_clusters_atlas(tmp_path_factory) -> AtlasWrapper:
    """A full build of `make_two_clusters_table`."""
    return build_test_atlas(tmp_path_factory.mktemp("two-clusters"), make_two_clusters_table())


@pytest.fixture(scope="session")
def client(simulated_atlas):
    """An in-process HTTP client for the simulated atlas."""
    with create_test_client(simulated_atlas) as http_client:
        yield http_client


@pytest.fixture(scope="session")
def tigergraph_settings():
    """Settings for a temporary graph: on SUBATLAS_TIGERGRAPH_URL if set, else on a fake server."""
    graph_name = f"subatlas_test_{secrets.token_hex(4)}"
    if "SUBATLAS_TIGERGRAPH_URL" in os.environ:
        yield {"tigergraph_graph": graph_name}
    else:
        with run_fake_tigergraph() as fake_server:
            yield {"tigergraph_graph": graph_name, "tigergraph_url": fake_server.url}


@pytest.fixture(scope="session")
def tigergraph_connection(tigergraph_settings):
    """A connection to the temporary graph, which is dropped at the end of the session."""
    connection = open_connection(Settings(**tigergraph_settings).to_tigergraph_server())
    yield connection
    drop_graph(connection)


class CommandResult(NamedTuple):
    """A command's exit status, and its standard output and error, named as in `capsys`."""

    status: int
    out: str
    err: str


@pytest.fixture
def run_cli(monkeypatch, capsys, tmp_path):
    """A function that runs a `subatlas` command in this process, in an empty directory."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments) -> CommandResult:
        monkeypatch.setattr("sys.argv", ["subatlas", *map(str, arguments)])
        capsys.readouterr()  # Discard earlier output.
        with pytest.raises(SystemExit) as exit_info:
            cli.main()
        return CommandResult(exit_info.value.code, *capsys.readouterr())

    return run_command

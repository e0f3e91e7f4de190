"""Fixtures for a fake TigerGraph server, empty or with the GSQL files deployed."""

from collections.abc import Iterator

import pytest

from subatlas_loaders.tigergraph import connection as connection_module
from subatlas_loaders.tigergraph import loading
from subatlas_loaders.tigergraph.connection import ServerConnection, open_connection
from subatlas_loaders.tigergraph.deployment import deploy_graph
from tests.support.fake_tigergraph.server import FakeTigerGraph, run_fake_tigergraph


@pytest.fixture
def fake_server(monkeypatch) -> Iterator[FakeTigerGraph]:
    """An empty fake server. The client's retry and poll delays are reduced to almost zero."""
    monkeypatch.setattr(connection_module, "STARTUP_POLL_INTERVAL_SECONDS", 0.01)
    monkeypatch.setattr(connection_module, "RETRY_DELAYS_SECONDS", (0, 0))
    monkeypatch.setattr(loading, "COUNT_POLL_INTERVAL_SECONDS", 0)
    with run_fake_tigergraph() as running_server:
        yield running_server


@pytest.fixture
def connection(fake_server: FakeTigerGraph) -> ServerConnection:
    """A connection to `fake_server`, which has no graph."""
    return open_connection(fake_server.make_client_settings())


@pytest.fixture
def deployed_connection(connection) -> ServerConnection:
    """A connection to `fake_server`, which has the schema, loading job and queries, but no data."""
    deploy_graph(connection)
    return connection

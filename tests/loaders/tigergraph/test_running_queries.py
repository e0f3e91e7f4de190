"""Queries that outlive their connection are aborted, and transient failures are retried."""

import re
from concurrent.futures import wait

import numpy as np
import pytest
from pydantic import ByteSize, TypeAdapter

from subatlas.graph.tigergraph import TigerGraphBackend
from subatlas_loaders.tigergraph import watchdog
from subatlas_loaders.tigergraph.loading import push_graph
from subatlas_loaders.tigergraph.server import TigerGraphError
from tests.support.fake_tigergraph import faults
from tests.support.fake_tigergraph.server import FakeTigerGraph
from tests.support.paths import REPOSITORY_ROOT
from tests.support.small_graphs import make_reply_chain

pytestmark = pytest.mark.tigergraph


def test_load_aborts_query_of_killed_build(fake_server: FakeTigerGraph, deployed_connection):
    fake_server.inject_fault("query/Reddit/pagerank", fake_server.endpoints.detach_query, times=1)
    with pytest.raises(TigerGraphError):
        deployed_connection.run_query("pagerank", damping=0.5)
    push_graph(deployed_connection, make_reply_chain())
    fake_server.endpoints.finish_queries()
    page = deployed_connection.run_query("user_page", lo=0, hi=3)["Page"]
    assert [user["attributes"]["pagerank"] for user in page] == [0, 0, 0]


@pytest.mark.parametrize("can_abort", [True, False])
def test_keyboard_interrupt_aborts_query(
    fake_server: FakeTigerGraph, deployed_connection, monkeypatch, can_abort
):
    def interrupt_once(futures, timeout):
        monkeypatch.setattr(watchdog, "wait", wait)
        wait(futures)
        raise KeyboardInterrupt

    fake_server.inject_fault("query/Reddit/pagerank", fake_server.endpoints.detach_query)
    if not can_abort:
        fake_server.inject_fault("abortquery", faults.send_bad_gateway)
    monkeypatch.setattr(watchdog, "wait", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        deployed_connection.run_query("pagerank")
    assert len(fake_server.endpoints.running_queries) == (0 if can_abort else 1)


@pytest.mark.parametrize("query", ["user_page", "cooccurrence", "degree"])
def test_build_survives_one_lost_reply(fake_server: FakeTigerGraph, connection, query):
    backend = TigerGraphBackend(connection)
    backend.load_graph(make_reply_chain())
    fault = fake_server.endpoints.detach_query if query == "degree" else faults.send_bad_gateway
    fake_server.inject_fault(f"query/Reddit/{query}", fault, times=1)
    np.testing.assert_array_equal(backend.compute_centralities(None).degree, [1, 2, 1])
    assert backend.count_cooccurrence(min_comments=1).shape == (1, 1)
    assert fake_server.endpoints.running_queries == []


def test_compose_job_leaves_memory_for_tigergraph():
    compose_text = (REPOSITORY_ROOT / "docker-compose.yml").read_text()
    (default_memory,) = re.findall(r"SUBATLAS_MEMORY: \$\{SUBATLAS_MEMORY:-(\w+)\}", compose_text)
    # TigerGraph needs 10 GB of a 16 GB host.
    assert TypeAdapter(ByteSize).validate_python(default_memory) + 10e9 <= 16e9

"""End-to-end tests of the commands that use TigerGraph."""

import socket
from pathlib import Path

import numpy as np
import pytest

from subatlas.graph import tigergraph as backend_module
from subatlas.simulator import write_dump
from subatlas.snapshot.sections import Cooccurrence, UserScoreArrays
from subatlas_loaders.tigergraph import deployment
from subatlas_loaders.tigergraph.deployment import deploy_graph, read_gsql_sources
from subatlas_loaders.tigergraph.server import TigerGraphError
from tests.support.factories import build_test_atlas, make_comment_line, make_two_clusters_table
from tests.support.fake_tigergraph.server import run_fake_tigergraph
from tests.support.small_graphs import make_reply_chain

pytestmark = pytest.mark.tigergraph


@pytest.fixture
def server_environment(monkeypatch, tigergraph_settings):
    """Point the `SUBATLAS_TIGERGRAPH_*` variables at the test server."""
    for name, value in tigergraph_settings.items():
        monkeypatch.setenv(f"SUBATLAS_{name.upper()}", value)


def override_pagerank_parameters(monkeypatch, connection, **overrides):
    """Make `connection` add `overrides` to the parameters of each `pagerank` query."""
    run_query = connection.run_query

    def run_with_overrides(query, **parameters):
        return run_query(query, **parameters, **(overrides if query == "pagerank" else {}))

    monkeypatch.setattr(connection, "run_query", run_with_overrides)


def test_both_backends_build_same_snapshot(
    tmp_path, monkeypatch, tigergraph_connection, server_environment
):
    monkeypatch.setattr(backend_module, "USERS_PER_PAGE", 17)
    monkeypatch.setattr(backend_module, "SUBREDDITS_PER_PAGE", 9)
    write_dump(tmp_path / "dump", comments=1200)
    embedded_atlas, tigergraph_atlas = (
        build_test_atlas(
            tmp_path / graph, tmp_path / "dump", graph=graph, cooccurrence_min_comments=2
        )
        for graph in ("embedded", "tigergraph")
    )
    assert tigergraph_atlas.snapshot.manifest.counts == embedded_atlas.snapshot.manifest.counts
    for score in ("degree", "pagerank", "closeness", "betweenness", "eigenvector"):
        expected = getattr(embedded_atlas.snapshot.open_section(UserScoreArrays), score)
        actual = getattr(tigergraph_atlas.snapshot.open_section(UserScoreArrays), score)
        np.testing.assert_allclose(actual, expected, atol=1e-8, err_msg=score)
    expected_counts = embedded_atlas.snapshot.open_section(Cooccurrence).shared_user_counts
    actual_counts = tigergraph_atlas.snapshot.open_section(Cooccurrence).shared_user_counts
    assert expected_counts.nnz > 0
    assert (expected_counts != actual_counts).nnz == 0
    assert "password" not in (tigergraph_atlas.snapshot.directory / "manifest.json").read_text()


def test_verify_passes_on_correct_server(run_cli, server_environment):
    outcome = run_cli("tigergraph", "verify")
    assert (outcome.status, outcome.out.count("agrees")) == (0, 18), outcome


def test_verify_reports_wrong_result_and_drops_graph(run_cli, monkeypatch):
    def deploy_with_wrong_damping(connection):
        deploy_graph(connection)
        override_pagerank_parameters(monkeypatch, connection, damping=0.8)

    monkeypatch.setattr(backend_module, "deploy_graph", deploy_with_wrong_damping)
    with run_fake_tigergraph() as fake_server:
        monkeypatch.setenv("SUBATLAS_TIGERGRAPH_URL", fake_server.url)
        outcome = run_cli("tigergraph", "verify")
    assert outcome.status == 1
    assert "differ on pagerank; top_users; user_community." in outcome.err
    assert fake_server.database.graphs == {}


def test_verify_reports_each_wrong_user_query(run_cli, monkeypatch):
    replacements = {
        "interactions": ("@reply_count DESC", "@reply_count ASC"),
        "top_users": ("+= s.closeness", "+= s.betweenness"),
        "bridges": ("e.weight < t.@count_a", "e.weight > t.@count_a"),
        "user_communities": (" WHERE s.degree > 0", ""),
        "user_community": ("_count += 1", "_count += e.weight"),
        "user_path": ("== current_level", "> 0"),
        "user_subreddit_path": ('"r/"', '"u/"'),
    }

    def read_wrong_sources(graph_name):
        sources = read_gsql_sources(graph_name)
        for query, replacement in replacements.items():
            path = f"queries/{query}.gsql"
            sources[path] = sources[path].replace(*replacement)
        return sources

    monkeypatch.setattr(deployment, "read_gsql_sources", read_wrong_sources)
    with run_fake_tigergraph() as fake_server:
        fake_server.endpoints.restart_failure_count = 0
        monkeypatch.setenv("SUBATLAS_TIGERGRAPH_URL", fake_server.url)
        outcome = run_cli("tigergraph", "verify")
    assert outcome.status == 1
    assert f"differ on {'; '.join(replacements)}." in outcome.err


def test_unconverged_scores_fail_build(tigergraph_connection, monkeypatch):
    override_pagerank_parameters(monkeypatch, tigergraph_connection, rounds=1)
    backend = backend_module.TigerGraphBackend(tigergraph_connection)
    backend.load_graph(make_reply_chain())
    with pytest.raises(TigerGraphError, match="pagerank query did not converge"):
        backend.compute_centralities(None)


def test_unreachable_server_fails_build_and_keeps_snapshot(run_cli, monkeypatch):
    Path("input").write_text(make_two_clusters_table())
    run_cli("ingest", "input")
    run_cli("build")
    initial_status = run_cli("status").out
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        port = bound_socket.getsockname()[1]
        monkeypatch.setenv("SUBATLAS_TIGERGRAPH_URL", f"http://127.0.0.1:{port}")
        monkeypatch.setenv("SUBATLAS_TIGERGRAPH_STARTUP_TIMEOUT", "0")
        outcome = run_cli("build", "--graph", "tigergraph")
    assert (outcome.status, "TigerGraph" in outcome.err) == (1, True)
    assert run_cli("status").out == initial_status


def test_neighbourhood_keeps_highest_weight_edges(
    tmp_path, tigergraph_connection, server_environment
):
    dump = make_comment_line("0", "ada") + "".join(
        make_comment_line(f"{reply_count}x{index}", f"neighbour{reply_count}", "0")
        for reply_count in range(6)
        for index in range(reply_count)
    )
    build_test_atlas(tmp_path, dump, graph="tigergraph")
    subgraph = tigergraph_connection.run_query("neighbourhood", person=("ada",), most=2)
    assert {user["v_id"] for user in subgraph["users"]} == {"ada", "neighbour4", "neighbour5"}
    assert sorted(link["attributes"]["weight"] for link in subgraph["links"]) == [1, 4, 4, 5, 5]

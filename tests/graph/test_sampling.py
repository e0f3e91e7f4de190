"""The choice of sources for estimated path scores, and the bounds on their error."""

import networkx as nx
import numpy as np
import pytest

from subatlas.graph.backend import choose_sources, compute_sampling_error_bounds
from subatlas.graph.embedded import EmbeddedBackend
from tests.support.reply_graphs import add_isolated_users, make_reply_graph


@pytest.fixture(autouse=True)
def low_exact_score_limit(monkeypatch):
    monkeypatch.setattr("subatlas.graph.backend.MAX_USERS_FOR_EXACT_SCORES", 50)


def test_isolated_users_do_not_count_toward_exact_limit():
    graph = make_reply_graph(add_isolated_users(nx.path_graph(50), 100))
    assert choose_sources(graph, np.random.default_rng(0), sample_count=10) is None
    assert compute_sampling_error_bounds(graph, None) == {}


@pytest.mark.parametrize(("sample_count", "expected_count"), [(10, 10), (1_000, 51)])
def test_sources_are_distinct_connected_users(sample_count, expected_count):
    network = add_isolated_users(nx.path_graph(51), 100)
    sources = choose_sources(make_reply_graph(network), np.random.default_rng(0), sample_count)
    assert len(set(sources)) == len(sources) == expected_count
    assert all(network.degree[source] for source in sources)


def test_estimates_are_within_error_bounds():
    network = nx.barabasi_albert_graph(400, 2, seed=0)
    graph = make_reply_graph(network)
    backend = EmbeddedBackend(seed=0)
    backend.load_graph(graph)
    sources = choose_sources(graph, np.random.default_rng(0), sample_count=128)
    exact_scores = backend.compute_centralities(None)
    sampled_scores = backend.compute_centralities(sources)
    error_bounds = compute_sampling_error_bounds(graph, sources)

    betweenness_error = abs(sampled_scores.betweenness - exact_scores.betweenness).max()
    assert betweenness_error < error_bounds["betweenness"] < 0.15
    distance_differences = 1 / sampled_scores.closeness - 1 / exact_scores.closeness
    distance_error = abs(distance_differences).max() / nx.diameter(network)
    assert distance_error < error_bounds["mean_distance"] < 0.15


@pytest.mark.parametrize(("max_sources_times_edges", "expected_count"), [(4_000, 40), (100, 16)])
def test_edge_count_limits_source_count(monkeypatch, max_sources_times_edges, expected_count):
    monkeypatch.setattr("subatlas.graph.backend.MAX_SOURCES_TIMES_EDGES", max_sources_times_edges)
    graph = make_reply_graph(nx.cycle_graph(100))
    sources = choose_sources(graph, np.random.default_rng(0), sample_count=64)
    assert compute_sampling_error_bounds(graph, sources)["sources"] == expected_count

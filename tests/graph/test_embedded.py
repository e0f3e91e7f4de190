"""Determinism, batching and convergence of the embedded back end."""

from collections import Counter
from dataclasses import asdict

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from subatlas.graph.adjacency import Adjacency
from subatlas.graph.backend import renumber_by_size
from subatlas.graph.embedded import EmbeddedBackend
from subatlas_loaders.common.graph import InteractionGraph
from tests.support.reply_graphs import NETWORKS, add_isolated_users, make_reply_graph


def create_backend(network, seed=0) -> EmbeddedBackend:
    backend = EmbeddedBackend(seed)
    backend.load_graph(make_reply_graph(network))
    return backend


def test_same_seed_gives_identical_results():
    network = add_isolated_users(nx.barabasi_albert_graph(600, 2, seed=0), 50)
    first_backend = create_backend(network, seed=7)
    second_backend = create_backend(network, seed=7)
    assert_equal(
        asdict(first_backend.detect_communities()), asdict(second_backend.detect_communities())
    )
    assert_equal(
        asdict(first_backend.compute_centralities(None)),
        asdict(second_backend.compute_centralities(None)),
    )


def test_batch_concurrency_does_not_change_scores(monkeypatch):
    backend = create_backend(NETWORKS["sparse random"])
    expected = backend.compute_centralities(None)
    monkeypatch.setattr("subatlas.graph.brandes.MAX_BATCHES_TIMES_USERS", 1)
    actual = backend.compute_centralities(None)
    assert_allclose(actual.closeness, expected.closeness)
    assert_allclose(actual.betweenness, expected.betweenness)


@pytest.mark.parametrize("network", NETWORKS.values(), ids=NETWORKS)
def test_label_propagation_converges_to_local_majorities(network):
    labels = dict(zip(network, create_backend(network).detect_communities().lpa, strict=True))
    for user in network:
        label_counts = Counter(labels[neighbour] for neighbour in network[user])
        assert label_counts[labels[user]] == max(label_counts.values(), default=0)


def test_label_propagation_reports_non_convergence(monkeypatch):
    monkeypatch.setattr("subatlas.graph.label_propagation.MAX_SWEEP_COUNT", 1)
    backend = create_backend(NETWORKS["hubs"])
    backend.detect_communities()
    assert backend.approximations["lpa_unsettled_users"] > 0
    backend.load_graph(make_reply_graph(NETWORKS["star"]))
    assert backend.approximations == {}


def create_readonly_backend(network) -> EmbeddedBackend:
    """Load `network` from read-only sparse arrays. `make_reply_graph` is dense."""
    reply_counts = nx.to_scipy_sparse_array(network, dtype=np.int32)
    for array in (reply_counts.data, reply_counts.indices, reply_counts.indptr):
        array.flags.writeable = False
    backend = EmbeddedBackend(seed=0)
    backend.load_graph(
        InteractionGraph(list(map(str, network)), [], csr_array((len(network), 0)), reply_counts)
    )
    return backend


def test_eigenvector_of_long_path_is_sine():
    backend = create_readonly_backend(nx.path_graph(8_000))
    sine = np.sin(np.pi * np.arange(1, 8_001) / 8_001)
    scores = backend.compute_centralities(np.array([0])).eigenvector
    assert_allclose(scores, sine / np.linalg.norm(sine), rtol=0, atol=1e-9)
    assert backend.approximations == {}


def test_unconverged_eigenvector_reports_residual(monkeypatch):
    monkeypatch.setattr("subatlas.graph.eigenvector.MAX_STEPS_TIMES_SIZE", 0)
    network = nx.path_graph(1_000)
    backend = create_readonly_backend(network)
    scores = backend.compute_centralities(np.array([0])).eigenvector
    product = nx.to_scipy_sparse_array(network) @ scores
    residual = np.linalg.norm(product / (scores @ product) - scores)
    assert backend.approximations == {"eigenvector_residual": pytest.approx(residual)}
    assert residual < 1e-3


def test_louvain_matches_networkx_on_multilevel_grid():
    network = nx.convert_node_labels_to_integers(nx.grid_2d_graph(70, 70))
    labels = create_readonly_backend(network).detect_communities().louvain
    communities = nx.utils.groups(dict(enumerate(labels))).values()
    reference_communities = nx.community.louvain_communities(network, seed=0)
    reference_modularity = nx.community.modularity(network, reference_communities)
    assert nx.community.modularity(network, communities) > 0.99 * reference_modularity


@pytest.mark.parametrize("network", NETWORKS.values(), ids=NETWORKS)
def test_components_and_threaded_product_match_scipy(monkeypatch, network):
    monkeypatch.setattr("subatlas.graph.adjacency.ENTRIES_PER_TASK", 5)
    reply_counts = make_reply_graph(network).interacted_with
    adjacency = Adjacency(reply_counts)
    values = np.random.default_rng(0).random(len(network))
    assert_allclose(adjacency @ values, (reply_counts > 0) @ values)
    _, expected = connected_components(reply_counts, directed=False)
    assert_equal(renumber_by_size(adjacency.find_components()), renumber_by_size(expected))


def test_batch_size_does_not_change_cooccurrence(monkeypatch):
    comment_counts = csr_array(np.random.default_rng(0).poisson(1, (50, 12)))
    backend = EmbeddedBackend(seed=0)
    backend.load_graph(
        InteractionGraph(["user"] * 50, ["subreddit"] * 12, comment_counts, csr_array((50, 50)))
    )
    expected = backend.count_cooccurrence(2)
    monkeypatch.setattr("subatlas.graph.cooccurrence.ENTRIES_PER_BATCH", 5)
    assert_equal(backend.count_cooccurrence(2).toarray(), expected.toarray())

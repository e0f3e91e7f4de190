"""Tests that every graph back end must pass. To add one, add a parameter to `backend`."""

from itertools import permutations

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from subatlas.graph.backend import GraphBackend
from subatlas.graph.embedded import EmbeddedBackend
from subatlas.graph.tigergraph import TigerGraphBackend
from subatlas_loaders.common.graph import InteractionGraph
from tests.support.reply_graphs import NETWORKS, NETWORKX_SCORES, make_reply_graph

parametrize_networks = pytest.mark.parametrize("network", NETWORKS.values(), ids=NETWORKS)
parametrize_methods = pytest.mark.parametrize("method", ["louvain", "lpa"])


@pytest.fixture(params=["embedded", pytest.param("tigergraph", marks=pytest.mark.tigergraph)])
def backend(request) -> GraphBackend:
    if request.param == "embedded":
        return EmbeddedBackend(seed=0)
    return TigerGraphBackend(request.getfixturevalue("tigergraph_connection"))


def group_users_by_label(network, labels):
    """Return the communities that `labels` defines, as a set of frozensets of nodes."""
    return set(map(frozenset, nx.utils.groups(dict(zip(network, labels, strict=True))).values()))


@parametrize_networks
def test_scores_match_networkx(backend: GraphBackend, network):
    backend.load_graph(make_reply_graph(network))
    scores = backend.compute_centralities(None)
    for name, compute_scores in NETWORKX_SCORES.items():
        expected = compute_scores(network) if network else {}
        actual = getattr(scores, name)
        assert actual.dtype == (np.int64 if name == "degree" else np.float64)
        assert_allclose(actual, [expected[user] for user in network], atol=1e-9, err_msg=name)


@parametrize_networks
def test_sampling_all_sources_gives_exact_scores(backend: GraphBackend, network):
    backend.load_graph(make_reply_graph(network))
    exact_scores = backend.compute_centralities(None)
    sampled_scores = backend.compute_centralities(np.flatnonzero(exact_scores.degree))
    assert_allclose(sampled_scores.closeness, exact_scores.closeness)
    assert_allclose(sampled_scores.betweenness, exact_scores.betweenness)


def test_sampled_scores_match_formulas(backend: GraphBackend):
    network = NETWORKS["sparse random"]
    connected_users = [user for user in network if network.degree[user]]
    sources = connected_users[::7]
    connected_count = len(connected_users)
    user_count = len(network)
    backend.load_graph(make_reply_graph(network))
    scores = backend.compute_centralities(np.array(sources))

    dependencies = nx.betweenness_centrality_subset(network.to_directed(), sources, list(network))
    for user in network:
        other_sources = set(sources) - {user}
        distances = nx.shortest_path_length(network, user)
        source_distances = [distances[source] for source in other_sources & distances.keys()]
        reachable_fraction = (
            len(source_distances) / len(other_sources) * (connected_count - 1) / (user_count - 1)
        )
        expected_closeness = (
            reachable_fraction / np.mean(source_distances) if source_distances else 0
        )
        assert scores.closeness[user] == pytest.approx(expected_closeness)
        assert scores.betweenness[user] == pytest.approx(
            dependencies[user]
            * connected_count
            / len(sources)
            / ((user_count - 1) * (user_count - 2))
        )


@parametrize_methods
@pytest.mark.parametrize("seed", range(5))
def test_planted_communities_are_recovered(backend: GraphBackend, method, seed):
    network = nx.random_partition_graph([60, 50, 40, 30], p_in=0.5, p_out=0.01, seed=seed)
    backend.load_graph(make_reply_graph(network))
    planted_labels = [block for _, block in network.nodes(data="block")]
    assert getattr(backend.detect_communities(), method).tolist() == planted_labels


@parametrize_methods
@parametrize_networks
def test_communities_are_numbered_by_size_and_within_one_component(
    backend: GraphBackend, method, network
):
    backend.load_graph(make_reply_graph(network))
    labels = getattr(backend.detect_communities(), method)
    community_sizes = np.bincount(labels).tolist()
    assert labels.dtype == np.int32
    assert 0 not in community_sizes
    assert community_sizes == sorted(community_sizes, reverse=True)
    components = list(nx.connected_components(network))
    for group in group_users_by_label(network, labels):
        assert any(group <= component for component in components)


@pytest.mark.parametrize("name", ["karate club", "sparse random", "dense random", "hubs"])
def test_louvain_modularity_is_close_to_networkx(backend: GraphBackend, name):
    network = NETWORKS[name]
    backend.load_graph(make_reply_graph(network))
    communities = group_users_by_label(network, backend.detect_communities().louvain)
    reference_communities = nx.community.louvain_communities(network, seed=0)
    reference_modularity = nx.community.modularity(network, reference_communities)
    assert nx.community.modularity(network, communities) > 0.95 * reference_modularity


@pytest.mark.parametrize("min_comments", [1, 3, 100])
@pytest.mark.parametrize(("user_count", "subreddit_count"), [(0, 0), (1, 1), (2, 3), (400, 7)])
def test_cooccurrence_counts_users_active_in_both_subreddits(
    backend: GraphBackend, user_count, subreddit_count, min_comments
):
    comment_counts = np.random.default_rng(0).poisson(2, (user_count, subreddit_count))
    names = [str(index) for index in range(max(user_count, subreddit_count))]
    empty_reply_counts = csr_array((user_count, user_count), dtype=np.int32)
    backend.load_graph(
        InteractionGraph(
            names[:user_count],
            names[:subreddit_count],
            csr_array(comment_counts),
            empty_reply_counts,
        )
    )

    expected = np.zeros((subreddit_count, subreddit_count), dtype=int)
    for counts in comment_counts:
        for row, column in permutations(range(subreddit_count), 2):
            expected[row, column] += min(counts[row], counts[column]) >= min_comments

    shared_user_counts = backend.count_cooccurrence(min_comments)
    assert isinstance(shared_user_counts, csr_array)
    assert shared_user_counts.nnz == np.count_nonzero(expected)
    assert_array_equal(shared_user_counts.toarray(), expected)


def test_loading_replaces_previous_graph(backend: GraphBackend):
    backend.load_graph(make_reply_graph(NETWORKS["clique"]))
    backend.load_graph(make_reply_graph(NETWORKS["one pair"]))
    assert backend.compute_centralities(None).degree.tolist() == [1, 1]


def test_cooccurrence_excludes_user_with_too_many_subreddits(backend: GraphBackend):
    comment_counts = np.zeros((2, 501), int)
    comment_counts[0] = 10
    comment_counts[1, :2] = 10
    subreddits = [f"s{index}" for index in range(501)]
    backend.load_graph(
        InteractionGraph(
            ["bot", "ada"], subreddits, csr_array(comment_counts), csr_array((2, 2), dtype=int)
        )
    )
    assert dict(backend.count_cooccurrence(10).todok().items()) == {(0, 1): 1, (1, 0): 1}

"""Convergence, memory use and printed results of the GSQL community queries."""

from collections import Counter

import networkx as nx
import pytest

from subatlas.graph.tigergraph import TigerGraphBackend
from subatlas_loaders.tigergraph.connection import open_connection
from tests.support.fake_tigergraph.server import run_fake_tigergraph
from tests.support.reply_graphs import NETWORKS, make_reply_graph

pytestmark = pytest.mark.tigergraph


def compute_community_labels(network, connection):
    backend = TigerGraphBackend(connection)
    backend.load_graph(make_reply_graph(network))
    return backend.detect_communities()


def test_louvain_runs_multiple_levels_and_prints_modularity(tigergraph_connection):
    network = nx.cycle_graph(400)  # Each level can at most double a community's size.
    labels = compute_community_labels(network, tigergraph_connection).louvain
    communities = nx.utils.groups(dict(enumerate(labels))).values()
    modularity = nx.community.modularity(network, communities)
    reference_communities = nx.community.louvain_communities(network, seed=0)
    reference_modularity = nx.community.modularity(network, reference_communities)
    assert modularity > 0.98 * reference_modularity
    assert tigergraph_connection.run_query("louvain")["modularity"] == pytest.approx(modularity)


def test_first_louvain_level_has_no_global_entry_per_edge():
    network = NETWORKS["dense random"]
    with run_fake_tigergraph() as fake_server:
        connection = open_connection(fake_server.make_client_settings())
        TigerGraphBackend(connection).load_graph(make_reply_graph(network))
        connection.run_query("louvain", levels=1)
    peak_map_sizes = (
        fake_server.database.graphs["Reddit"].installed_queries["louvain"].peak_map_sizes
    )
    assert 0 < max(peak_map_sizes.values()) <= len(network)


def test_label_propagation_converges_to_local_majorities(tigergraph_connection):
    network = NETWORKS["hubs"]
    labels = compute_community_labels(network, tigergraph_connection).lpa
    for user in network:
        label_counts = Counter(labels[list(network[user])])
        assert label_counts[labels[user]] == max(label_counts.values())
    assert tigergraph_connection.run_query("label_propagation")["unsettled"] == 0

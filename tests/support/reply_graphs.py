"""Small named NetworkX graphs, reference scores, and conversion to an `InteractionGraph`."""

from functools import partial

import networkx as nx
import numpy as np
from scipy.sparse import csr_array

from subatlas_loaders.common.graph import InteractionGraph

NETWORKX_SCORES = {
    "degree": nx.degree,
    "pagerank": partial(nx.pagerank, tol=1e-14, max_iter=10_000),
    "closeness": nx.closeness_centrality,
    "betweenness": nx.betweenness_centrality,
    "eigenvector": partial(nx.eigenvector_centrality, tol=1e-14, max_iter=100_000),
}


def add_isolated_users(network, isolated_count):
    """Return `network` with one isolated user before its own users, and the others after them."""
    return nx.disjoint_union_all([nx.empty_graph(1), network, nx.empty_graph(isolated_count - 1)])


NETWORKS = {
    "no users": nx.empty_graph(0),
    "one user": nx.empty_graph(1),
    "two isolated users": nx.empty_graph(2),
    "one pair": nx.path_graph(2),
    "no edges": nx.empty_graph(5),
    "path": nx.path_graph(9),
    "star": nx.star_graph(6),
    "clique": nx.complete_graph(6),
    "grid": nx.grid_2d_graph(4, 5),
    "karate club": nx.Graph(nx.karate_club_graph().edges),
    "isolated users": add_isolated_users(nx.lollipop_graph(4, 3), 4),
    "unequal components": nx.disjoint_union_all(
        [nx.path_graph(7), nx.complete_graph(4), nx.star_graph(3), nx.path_graph(2)]
    ),
    "equal components": add_isolated_users(nx.disjoint_union_all([nx.wheel_graph(6)] * 2), 2),
    # All three have 2 as their largest eigenvalue.
    "tied components": nx.disjoint_union_all(
        [nx.cycle_graph(3), nx.star_graph(4), nx.cycle_graph(8)]
    ),
    "disjoint pairs": nx.disjoint_union_all([nx.path_graph(2)] * 30),
    "edge-case names": nx.path_graph(["null", "1911", "NaN", "0", "true"]),
    "sparse random": nx.gnm_random_graph(150, 130, seed=1),
    "dense random": nx.gnm_random_graph(60, 400, seed=2),
    "hubs": nx.barabasi_albert_graph(120, 2, seed=3),
}


def make_reply_graph(network):
    """Convert `network` to an `InteractionGraph` with random reply counts, which scores ignore."""
    reply_counts = np.triu(nx.to_numpy_array(network, dtype=np.int32, weight=None))
    reply_counts *= np.random.default_rng(0).integers(1, 20, reply_counts.shape, dtype=np.int32)
    return InteractionGraph(
        user_names=[str(user) for user in network],
        subreddit_names=[],
        commented_in=csr_array((len(network), 0), dtype=np.int32),
        interacted_with=csr_array(reply_counts + reply_counts.T),
    )

"""The GSQL queries about users, compared with NetworkX. These tests also run on a real server."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise, product

import networkx as nx
import numpy as np
import pytest
from scipy.sparse import csr_array

from subatlas.graph.tigergraph import TigerGraphBackend
from subatlas_loaders.common.graph import InteractionGraph
from subatlas_loaders.tigergraph.server import TigerGraphError
from tests.support.reply_graphs import NETWORKX_SCORES, add_isolated_users, make_reply_graph

pytestmark = pytest.mark.tigergraph

# Users 0 and 42 are isolated, 1 to 34 are the karate club, and 35 to 41 are a path.
REPLY_NETWORK = add_isolated_users(
    nx.disjoint_union(nx.Graph(nx.karate_club_graph().edges), nx.path_graph(7)), 2
)
# Each name is also a user's name. User 42 has no subreddit, and subreddit 5 has no member.
SUBREDDIT_MEMBERS = {
    "0": range(1, 20),
    "1": range(10, 30),
    "2": [0, 34],
    "3": [17, 35],
    "4": [41],
    "5": [],
}


@pytest.fixture(scope="module")
def graph() -> InteractionGraph:
    reply_graph = make_reply_graph(REPLY_NETWORK)
    rng = np.random.default_rng(0)
    comment_counts = np.zeros((len(REPLY_NETWORK), len(SUBREDDIT_MEMBERS)), np.int32)
    for subreddit, members in enumerate(SUBREDDIT_MEMBERS.values()):
        comment_counts[list(members), subreddit] = rng.integers(1, 9, len(members))
    return replace(
        reply_graph, subreddit_names=list(SUBREDDIT_MEMBERS), commented_in=csr_array(comment_counts)
    )


@pytest.fixture(scope="module")
def network(graph) -> nx.Graph:
    """`graph` with the nodes `u/NAME` and `r/NAME`, and the counts as edge weights."""
    network = nx.relabel_nodes(nx.from_scipy_sparse_array(graph.interacted_with), "u/{}".format)
    network.add_nodes_from(f"r/{name}" for name in graph.subreddit_names)
    for (user, subreddit), count in graph.commented_in.todok().items():
        network.add_edge(f"u/{user}", f"r/{subreddit}", weight=count)
    return network


@pytest.fixture(scope="module")
def backend(tigergraph_connection, graph) -> TigerGraphBackend:
    backend = TigerGraphBackend(tigergraph_connection)
    backend.load_graph(graph)
    backend.compute_centralities(None)
    return backend


@pytest.fixture(scope="module")
def communities(backend) -> dict[str, dict[int, set[int]]]:
    """For each algorithm, the members of each community on the server, without isolated users."""
    return {
        algorithm: nx.utils.groups(
            {user: int(labels[user]) for user, degree in REPLY_NETWORK.degree if degree}
        )
        for algorithm, labels in vars(backend.detect_communities()).items()
    }


@pytest.fixture
def run_query(tigergraph_connection, communities):
    """A function that runs a query on `graph`, whose scores and communities are stored."""
    return tigergraph_connection.run_query


def get_node(vertex_type, name):
    return f"{'u' if vertex_type == 'User' else 'r'}/{name}"


def get_edges(result):
    """Return the printed edges of `result`, each as a frozenset of its two nodes."""
    return {
        frozenset(get_node(edge[f"{end}_type"], edge[f"{end}_id"]) for end in ("from", "to"))
        for edge in result["links"]
    }


def assert_top_k(vertices, attribute, expected_scores, k):
    """Assert that `vertices` are the top `k` of `expected_scores`, with ties in any order."""
    names = [vertex["v_id"] for vertex in vertices]
    scores = [vertex["attributes"][attribute] for vertex in vertices]
    assert len(set(names)) == len(names)
    assert scores == pytest.approx([expected_scores[name] for name in names], abs=1e-8)
    assert scores == pytest.approx(sorted(expected_scores.values(), reverse=True)[:k], abs=1e-8)


def assert_shortest_path(result, network, source, target):
    """Assert that `result` has a shortest path in `network`, and exactly its vertices and edges."""
    path = result["path_names"]
    if nx.has_path(network, source, target):
        assert (path[0], path[-1]) == (source, target)
        assert len(path) == nx.shortest_path_length(network, source, target) + 1
        assert nx.is_path(network, path)
    else:
        assert path == []
    vertices = result["users"] + result.get("subreddits", [])
    assert {get_node(vertex["v_type"], vertex["v_id"]) for vertex in vertices} == set(path)
    assert get_edges(result) == set(map(frozenset, pairwise(path)))
    assert not result["is_truncated"]


@pytest.mark.parametrize(("user", "k"), [("1", 3), ("34", 1000), ("41", 5), ("0", 5)])
def test_interactions_ranks_partners_by_reply_count(run_query, network, user, k):
    result = run_query("interactions", person=(user,), k=k)
    reply_counts = {
        node.removeprefix("u/"): edge["weight"]
        for node, edge in network[f"u/{user}"].items()
        if node.startswith("u/")
    }
    assert_top_k(result["users"], "@reply_count", reply_counts, k)
    assert get_edges(result) == {
        frozenset([f"u/{user}", f"u/{partner['v_id']}"]) for partner in result["users"]
    }


@pytest.mark.parametrize("score", NETWORKX_SCORES)
def test_top_users_match_networkx(run_query, communities, score):
    scores = dict(NETWORKX_SCORES[score](REPLY_NETWORK))
    for k in (4, 1000):
        users = run_query("top_users", score=score, k=k)["users"]
        assert_top_k(users, "@score_value", {str(user): scores[user] for user in scores}, k)
    for algorithm, members in communities.items():
        users = run_query("top_users", score=score, algorithm=algorithm, community=1, k=4)["users"]
        assert_top_k(users, "@score_value", {str(user): scores[user] for user in members[1]}, 4)


@pytest.mark.parametrize(
    ("subreddit_a", "subreddit_b", "k"),
    [("0", "1", 4), ("1", "0", 1000), ("0", "3", 4), ("0", "4", 4), ("2", "2", 4), ("5", "0", 4)],
)
def test_bridges_ranks_users_by_smaller_count(run_query, network, subreddit_a, subreddit_b, k):
    result = run_query("bridges", subreddit_a=(subreddit_a,), subreddit_b=(subreddit_b,), k=k)
    subreddits = [f"r/{subreddit_a}", f"r/{subreddit_b}"]
    counts = {
        node.removeprefix("u/"): [network[node][subreddit]["weight"] for subreddit in subreddits]
        for node in nx.common_neighbors(network, *subreddits)
    }
    assert_top_k(result["users"], "@min_count", {user: min(counts[user]) for user in counts}, k)
    for user in result["users"]:
        assert [user["attributes"][f"@count_{side}"] for side in "ab"] == counts[user["v_id"]]
    users = [f"u/{user['v_id']}" for user in result["users"]]
    assert get_edges(result) == set(map(frozenset, product(users, subreddits)))


@pytest.mark.parametrize("k", [2, 1000])
@pytest.mark.parametrize("algorithm", ["louvain", "lpa"])
def test_user_communities_are_listed_by_size(run_query, communities, algorithm, k):
    result = run_query("user_communities", algorithm=algorithm, k=k)
    expected_rows = [
        {"community": community, "member_count": len(members)}
        for community, members in sorted(communities[algorithm].items())  # Numbered by size.
    ]
    assert result == {"communities": expected_rows[:k], "community_count": len(expected_rows)}


@pytest.mark.parametrize("algorithm", ["louvain", "lpa"])
def test_user_community_has_size_central_members_and_subreddits(run_query, communities, algorithm):
    pagerank = NETWORKX_SCORES["pagerank"](REPLY_NETWORK)
    for community, members in communities[algorithm].items():
        result = run_query("user_community", algorithm=algorithm, community=community, k=2)
        member_counts = Counter(
            subreddit
            for subreddit, users in SUBREDDIT_MEMBERS.items()
            for _ in members.intersection(users)
        )
        assert result["member_count"] == len(members)
        assert_top_k(
            result["users"], "pagerank", {str(user): pagerank[user] for user in members}, 2
        )
        assert_top_k(result["subreddits"], "@active_member_count", member_counts, 2)


@pytest.mark.parametrize("algorithm", ["louvain", "lpa"])
def test_isolated_user_is_in_no_community(run_query, communities, algorithm):
    # The first label after those of the connected users is that of the isolated user 0.
    parameters = {"algorithm": algorithm, "community": len(communities[algorithm])}
    assert run_query("top_users", **parameters) == {"users": []}
    result = run_query("user_community", **parameters)
    assert result == {"member_count": 0, "users": [], "subreddits": []}


@pytest.mark.parametrize("source", [0, 17, 35])
def test_user_path_is_shortest_over_reply_edges(run_query, source):
    reply_network = nx.relabel_nodes(REPLY_NETWORK, "u/{}".format)
    for target in (0, 1, 6, 17, 27, 34, 41):
        result = run_query("user_path", source_user=(str(source),), target_user=(str(target),))
        assert_shortest_path(result, reply_network, f"u/{source}", f"u/{target}")


@pytest.mark.parametrize("source", [0, 17, 32, 41, 42])
def test_user_subreddit_path_is_shortest_over_all_edges(run_query, network, source):
    for target in SUBREDDIT_MEMBERS:
        result = run_query(
            "user_subreddit_path",
            source_user=(str(source),),
            target_subreddit=(target,),
            max_hops=100,
        )
        assert_shortest_path(result, network, f"u/{source}", f"r/{target}")


@pytest.mark.parametrize(
    ("query", "target", "hop_count"),
    [
        ("user_path", {"target_user": ("41",)}, 6),
        ("user_subreddit_path", {"target_subreddit": ("4",)}, 7),
    ],
)
def test_path_longer_than_max_hops_is_empty_and_truncated(run_query, query, target, hop_count):
    result = run_query(query, source_user=("35",), max_hops=hop_count, **target)
    assert (len(result["path_names"]), result["is_truncated"]) == (hop_count + 1, False)
    result = run_query(query, source_user=("35",), max_hops=hop_count - 1, **target)
    assert (result["path_names"], result["is_truncated"]) == ([], True)


@pytest.mark.parametrize(
    ("query", "valid_arguments", "parameter_names"),
    [
        ("interactions", {"person": ("1",)}, ["k"]),
        ("top_users", {}, ["k", "score", "algorithm"]),
        ("bridges", {"subreddit_a": ("0",), "subreddit_b": ("1",)}, ["k"]),
        ("user_communities", {}, ["k", "algorithm"]),
        ("user_community", {}, ["k", "algorithm"]),
        ("user_path", {"source_user": ("1",), "target_user": ("2",)}, ["max_hops"]),
        ("user_subreddit_path", {"source_user": ("1",), "target_subreddit": ("2",)}, ["max_hops"]),
    ],
)
def test_invalid_argument_prints_only_error_message(
    run_query, query, valid_arguments, parameter_names
):
    invalid_values = {
        "k": [0, 1001],
        "max_hops": [0, 101],
        "score": ["karma"],
        "algorithm": ["leiden"],
    }
    for name in parameter_names:
        for value in invalid_values[name]:
            result = run_query(query, **valid_arguments, **{name: value})
            assert list(result) == ["error_message"]
            assert result["error_message"].startswith(f"{name} must be")


def test_unknown_user_raises(run_query):
    with pytest.raises(TigerGraphError, match="interactions"):
        run_query("interactions", person=("unknown_user",))

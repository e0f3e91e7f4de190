"""The graph queries, compared with NetworkX on a graph that is built from the comments."""

import json
import random
from collections import Counter
from itertools import pairwise

import networkx as nx
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import subatlas
from subatlas import cli
from subatlas.graph.paths import EdgeBlock, find_shortest_path
from subatlas.pipeline.plan import BuildPlan
from subatlas.query.atlas import Atlas
from subatlas.settings import Settings
from subatlas_loaders.store.tombstones import Tombstones
from tests.support.factories import (
    FIRST_DAY_UNIX_TIME,
    SECONDS_PER_DAY,
    build_test_atlas,
    create_test_store,
    make_comment_line,
)
from tests.support.servers import create_test_client

SUBREDDITS = ("ants", "bees", "cats")


def make_comments() -> pd.DataFrame:
    """Return comments by three groups of 20 users with a subreddit each, and 3 isolated users."""
    rng = random.Random(0)
    comments = []
    for index in range(300):
        group = index % 3
        author_group = group if rng.random() < 0.95 else (group + 1) % 3
        parent = rng.choice(comments[group::3]) if index >= 30 else {}
        comments.append(
            {
                "id": f"c{index}",
                "author": f"user{author_group}x{rng.randrange(20)}",
                "parent": parent.get("id"),
                "parent_author": parent.get("author"),
                "subreddit": SUBREDDITS[group],
                "day": index // 10,
            }
        )
    comments += [
        {"id": f"l{i}", "author": f"isolated{i}", "subreddit": "ants", "day": 0} for i in range(3)
    ]
    return pd.DataFrame(comments)


COMMENTS = make_comments()
REPLIES = COMMENTS.dropna().query("author != parent_author")


def to_graph(replies) -> nx.Graph:
    return nx.Graph(zip(replies.author, replies.parent_author, strict=True))


GRAPH = to_graph(REPLIES)
GRAPH.add_nodes_from(COMMENTS.author)
SCORE_FUNCTIONS = {
    "degree": lambda graph: dict(graph.degree),
    "pagerank": lambda graph: nx.pagerank(graph, tol=1e-12, max_iter=1000),
    "closeness": nx.closeness_centrality,
    "betweenness": nx.betweenness_centrality,
    "eigenvector": lambda graph: nx.eigenvector_centrality(graph, tol=1e-12, max_iter=5000),
}


@pytest.fixture(scope="module")
def atlas(tmp_path_factory):
    lines = (
        make_comment_line(
            row.id, row.author, None if pd.isna(row.parent) else row.parent, row.subreddit, row.day
        )
        for row in COMMENTS.itertuples()
    )
    return build_test_atlas(
        tmp_path_factory.mktemp("graph"), "".join(lines), plan=BuildPlan(only=["users"])
    )


@pytest.fixture(scope="module")
def local(atlas):
    return subatlas.open(atlas.data_directory, progress=False)


def assert_top_scores(frame, expected_scores, k=10):
    """Check each user's score, and that they are the top `k`. Tied users may be in any order."""
    assert list(frame.score) == pytest.approx(
        [expected_scores[user] for user in frame.user], abs=1e-5
    )
    assert list(frame.score) == pytest.approx(
        sorted(expected_scores.values(), reverse=True)[:k], abs=1e-5
    )


def assert_shortest(path, graph, source, target):
    if not nx.has_path(graph, source, target):
        assert path == []
        return
    assert (path[0], path[-1]) == (source, target)
    assert len(path) - 1 == nx.shortest_path_length(graph, source, target)
    assert all(graph.has_edge(*edge) for edge in pairwise(path))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(0, 40), st.sets(st.integers(2, 19), max_size=5))
def test_shortest_path_avoids_blocked_nodes(seed, edge_count, blocked_nodes):
    graph = nx.gnm_random_graph(20, edge_count, seed)
    block = EdgeBlock.from_matrix(nx.to_scipy_sparse_array(graph))
    graph.remove_nodes_from(blocked_nodes)
    assert_shortest(find_shortest_path([block], 0, 1, list(blocked_nodes)), graph, 0, 1)


def test_interactions_count_replies_in_both_directions(local):
    for user in ("user0x1", "user2x5", "isolated0"):
        expected = Counter(REPLIES.parent_author[REPLIES.author == user])
        expected.update(REPLIES.author[REPLIES.parent_author == user])
        frame = local.interactions(user, k=100)
        assert dict(frame.to_numpy()) == expected
        assert frame["count"].is_monotonic_decreasing
        assert list(local.interactions(user, k=2, offset=1).user) == list(frame.user[1:3])


@pytest.mark.parametrize("sort", SCORE_FUNCTIONS)
def test_ranking_overall_and_within_a_community(local, sort):
    scores = SCORE_FUNCTIONS[sort](GRAPH)
    assert_top_scores(local.users(sort), scores)
    members = local.user_community(1, k=100).members[0]
    assert_top_scores(local.users(sort, community=1), {user: scores[user] for user in members})


@pytest.mark.parametrize(
    ("sort", "options", "condition"),
    [
        ("pagerank", {"subreddit": "r/Bees"}, "subreddit == 'bees'"),
        ("betweenness", {"since": "2023-01-11", "until": "2023-01-21"}, "10 <= day < 20"),
        (
            "degree",
            {"subreddit": "cats", "since": "2023-01-21"},
            "subreddit == 'cats' and day >= 20",
        ),
    ],
)
def test_ranking_within_a_subreddit_or_period(local, sort, options, condition):
    assert_top_scores(
        local.users(sort, **options), SCORE_FUNCTIONS[sort](to_graph(REPLIES.query(condition)))
    )


def test_ranking_without_replies_names_the_filter(local):
    with pytest.raises(subatlas.Unsupported, match="no replies between users in r/ants from 2024"):
        local.users(subreddit="ants", since="2024-01-01")


def test_bridges_are_ranked_by_their_smaller_count(local):
    counts = pd.crosstab(COMMENTS.author, COMMENTS.subreddit)[["ants", "bees"]]
    frame = local.bridges("ants", "bees", k=100)
    assert_top_scores(frame, dict(counts.min(axis=1).loc[lambda scores: scores > 0]), k=100)
    assert (
        frame[["count_a", "count_b"]].to_numpy().tolist()
        == counts.loc[frame.user].to_numpy().tolist()
        != []
    )


@pytest.mark.parametrize("algorithm", ["louvain", "lpa"])
def test_communities_partition_the_users_who_have_replies(local, algorithm):
    frame = local.user_communities(algorithm=algorithm, k=100)
    members = [local.user_community(id, algorithm=algorithm, k=100).members[0] for id in frame.id]
    assert list(map(len, members)) == list(frame["size"]) == sorted(frame["size"], reverse=True)
    isolated_users = set(nx.isolates(GRAPH))
    assert sorted(user for users in members for user in users) == sorted(
        set(GRAPH) - isolated_users
    )
    assert (frame.attrs["total"], frame.attrs["isolated"]) == (len(frame), len(isolated_users))
    assert local.user("isolated0").attrs["scores"][algorithm] == -1


def test_community_is_characterised_by_its_planted_subreddit(local):
    for community in local.user_communities(k=3).itertuples():
        assert community.subreddits[0] == SUBREDDITS[int(community.members[0][4])]


def test_community_keywords_are_those_of_its_subreddits(simulated_atlas):
    local = subatlas.Local(simulated_atlas.atlas)
    community = local.user_communities().iloc[0]
    assert set(community.keywords) & set(local.subreddit(community.subreddits[0]).keywords[0])


def test_paths_between_users_and_to_subreddits(local):
    graph = nx.relabel_nodes(GRAPH, "u/{}".format)
    for target in ("u/user0x1", "u/user1x3", "u/user2x7", "u/isolated1"):
        assert_shortest(list(local.path("u/user0x1", target).node), graph, "u/user0x1", target)
    graph.add_edges_from(zip("u/" + COMMENTS.author, "r/" + COMMENTS.subreddit, strict=True))
    for ends in (("u/isolated0", "r/ants"), ("u/isolated0", "r/cats"), ("r/bees", "u/user2x7")):
        assert_shortest(list(local.path(*ends).node), graph, *ends)


def test_path_between_subreddits_follows_visible_neighbours(simulated_atlas):
    local = subatlas.Local(simulated_atlas.atlas)
    path = list(local.path("nba", "r/Cooking").subreddit)
    assert len(path) > 2
    for first, second in pairwise(path):
        assert second in set(local.similar(first).subreddit) or first in set(
            local.similar(second).subreddit
        )
    for setting in ("blocked", "adult", "sensitive"):
        restricted = Atlas(simulated_atlas.snapshot, settings=Settings(**{setting: path[1:2]}))
        assert path[1] not in set(subatlas.Local(restricted).path("nba", "Cooking").subreddit)


def test_export_has_a_row_for_each_reply(local, tmp_path):
    local.export("replies", tmp_path / "replies.csv")
    expected = REPLIES.assign(created_utc=FIRST_DAY_UNIX_TIME + SECONDS_PER_DAY * REPLIES.day)
    exported = pd.read_csv(tmp_path / "replies.csv")
    assert list(exported) == ["author", "parent_author", "subreddit", "created_utc"]
    assert sorted(exported.to_numpy().tolist()) == sorted(
        expected[list(exported)].to_numpy().tolist()
    )


def test_forgotten_user_is_in_no_result(atlas, local, tmp_path):
    top_user = local.users().user[0]
    first, *_, last = GRAPH[top_user]
    (tmp_path / "store").mkdir()
    for path in (atlas.data_directory / "store").iterdir():
        (tmp_path / "store" / path.name).symlink_to(path)
    hiding = subatlas.open(atlas.snapshot.directory, data=tmp_path, progress=False)
    hiding.users()  # Fills the caches.
    hiding.user_communities()
    Tombstones(tmp_path).add_user(top_user)

    assert list(hiding.users().user) == list(local.users(offset=1).user)
    hiding.export("replies", tmp_path / "replies.csv")
    frames = [
        *(
            hiding.interactions(first, k=100),
            hiding.user_communities(),
            hiding.users(since="2023-01-01"),
        ),
        *(hiding.bridges(a, b, k=100) for a, b in pairwise(SUBREDDITS)),
        pd.read_csv(tmp_path / "replies.csv"),
    ]
    assert [frame for frame in frames if f'"{top_user}"' in frame.to_json()] == []
    graph = GRAPH.subgraph(set(GRAPH) - {top_user})
    assert_shortest(list(hiding.path(first, last).user), graph, first, last)
    with pytest.raises(subatlas.UnknownName):
        hiding.path(f"u/{top_user}", first)


@pytest.mark.parametrize(
    ("url", "command"),
    [
        ("/users/user0x1/interactions?k=3", "interactions user0x1 -k 3"),
        ("/users?sort=degree&community=1", "users --sort degree --community 1"),
        ("/bridges?a=ants&b=bees", "bridges ants bees"),
        ("/user-communities?algorithm=lpa", "user-communities --algorithm lpa"),
        ("/user-communities/2", "user-communities 2"),
        ("/path?source=u/isolated0&target=r/cats", "path u/isolated0 r/cats"),
    ],
)
def test_route_equals_command_and_is_not_public(atlas, url, command):
    arguments = [*command.split(), "--data", str(atlas.data_directory)]
    body = create_test_client(atlas).get(url).json()
    assert json.loads(CliRunner().invoke(cli.app, [*arguments, "--json"]).stdout) == body
    assert "user" in CliRunner().invoke(cli.app, arguments).stdout
    assert create_test_client(atlas, subreddits_only=True).get(url).status_code in (404, 409)


def test_unknown_community_is_not_found(atlas):
    client = create_test_client(atlas)
    assert client.get("/user-communities/99").json()["code"] == "unknown_community"
    assert client.get("/users?community=99").status_code == 404
    assert client.get("/user-communities/x").status_code == 422


def test_update_marks_scores_as_stale_and_keeps_the_builds_period(tmp_path):
    lines = [
        make_comment_line("a", "ada", day=1),
        make_comment_line("b", "bob", "a", day=2),
        make_comment_line("c", "late", "a", day=40),
    ]
    data_directory = create_test_store(tmp_path, "".join(lines))
    local = subatlas.build(data_directory, only="users", until="2023-02-01", progress=False)
    assert not local.users().attrs["stale"]
    assert set(local.users(since="2023-01-03").user) == {"ada", "bob"}

    (tmp_path / "new.json").write_text(make_comment_line("d", "eve", "a", day=3))
    local = subatlas.update(tmp_path / "new.json", data=data_directory, progress=False)
    communities = local.user_communities()
    assert (communities.attrs["stale"], communities.attrs["isolated"]) == (True, 0)


def test_users_without_any_replies_have_no_ranking(two_clusters_atlas):
    with pytest.raises(subatlas.Unsupported, match="replies to another"):
        subatlas.Local(two_clusters_atlas.atlas).users()

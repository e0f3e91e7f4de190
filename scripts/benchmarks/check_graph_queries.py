"""Compare every graph query with NetworkX, on a graph that is built from the input file itself.

.venv/bin/python scripts/benchmarks/check_graph_queries.py DATA COMMENTS

COMMENTS is the one Parquet file in DATA, with Reddit's column names.
"""

import argparse
import random
from collections import Counter
from itertools import combinations, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import networkx as nx
import numpy as np
import pandas as pd

import subatlas
from subatlas.settings import Settings

SAMPLE_SIZE = 200
REPLY_COLUMNS = ["author", "parent_author", "subreddit", "created_utc"]
SCORE_FUNCTIONS = {
    "degree": lambda graph: dict(graph.degree),
    "pagerank": lambda graph: nx.pagerank(graph, tol=1e-15, max_iter=1000),
    "eigenvector": lambda graph: nx.eigenvector_centrality(graph, tol=1e-12, max_iter=5000),
    "closeness": nx.closeness_centrality,
    "betweenness": nx.betweenness_centrality,
}
PATH_SCORES = ("closeness", "betweenness")
MAX_USERS_FOR_PATH_SCORES = 2500
"""NetworkX takes too long on a larger graph."""


def read_comments(path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the comments by users, and those of them that reply to another user."""
    comments = pd.read_parquet(path).drop_duplicates("id").dropna(subset="author")
    comments = comments[~comments.author.isin(["[deleted]", "AutoModerator", *Settings().bots])]
    author_by_id = comments.set_index("t1_" + comments.id.str.removeprefix("t1_")).author
    replies = comments.assign(parent_author=comments.parent_id.map(author_by_id))
    return comments, replies[REPLY_COLUMNS].dropna().query("author != parent_author")


def read_export(atlas: subatlas.Local, what: str) -> pd.DataFrame:
    with TemporaryDirectory() as directory:
        atlas.export(what, Path(directory, "export.parquet"))
        return pd.read_parquet(Path(directory, "export.parquet"))


def to_graph(replies: pd.DataFrame) -> nx.Graph:
    return nx.Graph(zip(replies.author, replies.parent_author, strict=True))


def check_ranking(frame: pd.DataFrame, scores: dict[str, float]) -> None:
    """Check each user's score, and that they are the highest. Tied users may be in any order."""
    np.testing.assert_allclose(frame.score, [scores[user] for user in frame.user], rtol=1e-3)
    np.testing.assert_allclose(frame.score, sorted(scores.values(), reverse=True)[:10], rtol=1e-3)


def check_path(atlas: subatlas.Local, graph: nx.Graph, source: str, target: str) -> None:
    path = list(atlas.path(source, target).node)
    if nx.has_path(graph, source, target):
        assert len(path) - 1 == nx.shortest_path_length(graph, source, target)
        assert (path[0], path[-1]) == (source, target)
        assert all(graph.has_edge(*edge) for edge in pairwise(path))
    else:
        assert not path


def check_rankings(atlas: subatlas.Local, graph: nx.Graph, replies: pd.DataFrame) -> None:
    """Check the whole graph, its largest community, each subreddit, and the last tenth by time."""
    members = read_export(atlas, "users").query("louvain == 0").user
    assert atlas.user_community(0)["size"][0] == len(members)
    for sort in SCORE_FUNCTIONS.keys() - PATH_SCORES:
        scores = SCORE_FUNCTIONS[sort](graph)
        check_ranking(atlas.users(sort), scores)
        check_ranking(atlas.users(sort, community=0), {user: scores[user] for user in members})
    start_time = int(replies.created_utc.quantile(0.9))
    subsets = [({"subreddit": name}, rows) for name, rows in replies.groupby("subreddit")]
    since = pd.Timestamp(start_time, unit="s").isoformat()
    subsets.append(({"since": since}, replies[replies.created_utc >= start_time]))
    for options, rows in subsets:
        subgraph = to_graph(rows)
        is_small = len(subgraph) <= MAX_USERS_FOR_PATH_SCORES
        sorts = [sort for sort in SCORE_FUNCTIONS if is_small or sort not in PATH_SCORES]
        for sort in sorts:
            check_ranking(atlas.users(sort, **options), SCORE_FUNCTIONS[sort](subgraph))
        print(f"rankings agree for {options}, {len(subgraph):,} users: {', '.join(sorts)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("comments", type=Path)
    arguments = parser.parse_args()
    atlas = subatlas.open(arguments.data, progress=False)
    comments, replies = read_comments(arguments.comments)
    graph = to_graph(replies)
    rng = random.Random(0)
    users = rng.sample(list(graph), 2 * SAMPLE_SIZE)
    graph.add_nodes_from(comments.author)

    exported = read_export(atlas, "replies")
    assert Counter(map(tuple, exported.to_numpy())) == Counter(map(tuple, replies.to_numpy()))
    print(f"export agrees: {len(exported):,} replies")

    multigraph = nx.MultiGraph(zip(replies.author, replies.parent_author, strict=True))
    for user in users:
        expected_counts = {other: len(edges) for other, edges in multigraph[user].items()}
        assert dict(atlas.interactions(user, k=1000).to_numpy()) == expected_counts
    print(f"interactions agree for {len(users)} users")

    counts = pd.crosstab(comments.author, comments.subreddit)
    for a, b in combinations(counts.columns, 2):
        scores = counts[[a, b]].min(axis=1)
        check_ranking(atlas.bridges(a, b), scores[scores > 0].to_dict())
    print("bridges agree for every pair of subreddits")

    assert atlas.user_communities().attrs["isolated"] == nx.number_of_isolates(graph)
    check_rankings(atlas, graph, replies)

    graph = nx.relabel_nodes(graph, "u/{}".format)
    for source, target in zip(users[::2], users[1::2], strict=True):
        check_path(atlas, graph, f"u/{source}", f"u/{target}")
    graph.add_edges_from(zip("u/" + comments.author, "r/" + comments.subreddit, strict=True))
    for user in users[:SAMPLE_SIZE]:
        check_path(atlas, graph, f"u/{user}", f"r/{rng.choice(counts.columns)}")
    neighbour_graph = nx.Graph(
        (f"r/{name}", f"r/{other}")
        for name in counts.columns
        for other in atlas.similar(name).subreddit
    )
    for source, target in combinations(neighbour_graph, 2):
        check_path(atlas, neighbour_graph, source, target)
    print(f"paths agree: {SAMPLE_SIZE} between users, as many to subreddits, and all between those")


if __name__ == "__main__":
    main()

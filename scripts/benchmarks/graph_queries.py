"""Time the graph queries over HTTP and as commands, and shortest paths beside igraph.

.venv/bin/python scripts/benchmarks/graph_queries.py DATA

The snapshot needs the step `users`.
"""

import argparse
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

import igraph
import numpy as np
from harness import SUBATLAS_EXECUTABLE, time_routes
from scipy.sparse import triu

from subatlas.query.atlas import Atlas
from subatlas.query.graph_requests import PathRequest, UserCommunitiesRequest
from subatlas.snapshot.repository import SnapshotRepository
from subatlas.snapshot.sections import Replies

REQUEST_COUNT = 100


def measure_median_seconds(
    find_length: Callable[[int, int], int], pairs: list[list[int]]
) -> tuple[float, list[int]]:
    """Return the median time of `find_length` on `pairs`, and its results."""
    durations = []
    lengths = []
    for source, target in pairs:
        start_time = time.perf_counter()
        lengths.append(find_length(source, target))
        durations.append(time.perf_counter() - start_time)
    return statistics.median(durations), lengths


def compare_paths(atlas: Atlas, pairs: list[list[int]]) -> None:
    """Time both libraries on their loaded graphs. Ours includes the look-up of the names."""
    reply_counts = atlas.snapshot.open_section(Replies).counts
    graph = igraph.Graph(reply_counts.shape[0], np.column_stack(triu(reply_counts).nonzero()))
    get_name = atlas.snapshot.users.get_name

    def count_our_nodes(source: int, target: int) -> int:
        request = PathRequest(source=f"u/{get_name(source)}", target=f"u/{get_name(target)}")
        return len(atlas.find_path(request)["results"])

    our_seconds, our_lengths = measure_median_seconds(count_our_nodes, pairs)
    igraph_seconds, igraph_lengths = measure_median_seconds(
        lambda *ends: len(graph.get_shortest_path(*ends)), pairs
    )
    assert our_lengths == igraph_lengths
    print(f"path, median: {our_seconds * 1000:.2f} ms; igraph: {igraph_seconds * 1000:.2f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data_directory = parser.parse_args().data
    atlas = Atlas(SnapshotRepository(data_directory).get_current())
    snapshot = atlas.snapshot
    degrees = np.diff(snapshot.open_section(Replies).counts.indptr)
    rng = np.random.default_rng(0)
    pairs = rng.choice(np.flatnonzero(degrees), (REQUEST_COUNT, 2)).tolist()
    compare_paths(atlas, pairs)

    names = [list(map(quote, snapshot.users.get_names(pair))) for pair in pairs]
    subreddits = list(map(quote, snapshot.subreddits.all_names[:REQUEST_COUNT]))
    community_count = atlas.list_user_communities(UserCommunitiesRequest(k=1))["total"]
    largest_ids = range(min(community_count, 10))
    # No request repeats, so no result comes from a cache of its own.
    time_routes(
        data_directory,
        {
            "partners": [f"/users/{user}/interactions" for user, _ in names],
            f"partners of a hub of {degrees.max():,}": [
                f"/users/{quote(snapshot.users.get_name(degrees.argmax()))}/interactions"
            ],
            "a ranking": [f"/users?k={k}" for k in range(1, REQUEST_COUNT)],
            "a ranking in a large community": [f"/users?community={id}" for id in largest_ids],
            "a large community, first request": [f"/user-communities/{id}" for id in largest_ids],
            "the same, later requests": [f"/user-communities/{id}?k=9" for id in largest_ids],
            "bridges": [f"/bridges?a={subreddits[0]}&b={name}" for name in subreddits[1:]],
            "a path between users": [f"/path?source=u/{a}&target=u/{b}" for a, b in names],
            "a path to a subreddit": [
                f"/path?source=u/{user}&target=r/{name}"
                for (user, _), name in zip(names, subreddits, strict=False)
            ],
        },
    )
    for name in (subreddits[0], subreddits[-1]):
        start_time = time.perf_counter()
        command = [SUBATLAS_EXECUTABLE, "users", "--subreddit", name, "--data", data_directory]
        subprocess.run(command, check=True, capture_output=True)
        print(f"users --subreddit {name}: {time.perf_counter() - start_time:.1f} s")


if __name__ == "__main__":
    main()

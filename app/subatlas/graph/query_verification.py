"""Comparison of the installed GSQL queries about users with the embedded answers."""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement, pairwise, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from subatlas.arrays import Indices
from subatlas.graph.backend import CentralityScores
from subatlas.graph.paths import EdgeBlock, find_shortest_path
from subatlas.graph.rankings import rank_bridges, rank_partners
from subatlas_loaders.common.graph import InteractionGraph
from subatlas_loaders.tigergraph.connection import ServerConnection

K = 4
ALGORITHMS = ("louvain", "lpa")
USER_STRIDE = 13
"""The queries that take a user are run for the users whose index is a multiple of this."""


class QueryVerifier:
    """Runs the queries on a server that holds `graph`, and its exact scores and communities.

    `scores` and `labels`, of shape (user_count,), are the expected ones. Both algorithms must
    have found `labels`.
    """

    def __init__(
        self,
        connection: ServerConnection,
        graph: InteractionGraph,
        scores: CentralityScores,
        labels: NDArray[np.int32],
    ) -> None:
        self._run_query = connection.run_with_retries
        self._graph = graph
        self._scores = scores
        self._users = range(0, len(graph.user_names), USER_STRIDE)
        # The last communities are empty, because a user of degree 0 is in none.
        self._community_members = [
            np.flatnonzero((labels == label) & (scores.degree > 0)) for label in np.unique(labels)
        ]

    def compute_differences(self) -> dict[str, float]:
        """Return each query's largest difference from the embedded answers, by query name."""
        differences = {
            "interactions": self._compare_interactions(),
            "top_users": self._compare_top_users(),
            "bridges": self._compare_bridges(),
            "user_communities": self._compare_community_lists(),
            "user_community": self._compare_communities(),
            "user_path": self._compare_user_paths(),
            "user_subreddit_path": self._compare_user_subreddit_paths(),
        }
        return {query: float(max(values)) for query, values in differences.items()}

    def _compare_interactions(self) -> Iterator[float]:
        names = self._graph.user_names
        for user in self._users:
            result = self._run_query("interactions", person=(names[user],), k=K)
            partners, counts = rank_partners(self._graph.interacted_with, user, len(names))
            yield compare_ranking(result["users"], "@reply_count", partners, counts)

    def _compare_top_users(self) -> Iterator[float]:
        for score, values in vars(self._scores).items():
            result = self._run_query("top_users", score=score, k=K)
            yield compare_ranking(result["users"], "@score_value", np.arange(len(values)), values)
            members = self._community_members[1]
            for algorithm in ALGORITHMS:
                result = self._run_query(
                    "top_users", score=score, algorithm=algorithm, community=1, k=K
                )
                yield compare_ranking(result["users"], "@score_value", members, values[members])

    def _compare_bridges(self) -> Iterator[float]:
        names = self._graph.subreddit_names
        for a, b in pairwise(range(len(names))):
            result = self._run_query(
                "bridges", subreddit_a=(names[a],), subreddit_b=(names[b],), k=K
            )
            users, counts = rank_bridges(
                self._graph.commented_in, a, b, len(self._graph.user_names)
            )
            yield compare_ranking(result["users"], "@min_count", users, counts.min(axis=1))

    def _compare_community_lists(self) -> Iterator[float]:
        expected_rows = [
            {"community": community, "member_count": len(members)}
            for community, members in enumerate(self._community_members)
            if len(members)
        ]
        for algorithm, k in product(ALGORITHMS, (1, len(self._community_members))):
            result = self._run_query("user_communities", algorithm=algorithm, k=k)
            yield result["communities"] != expected_rows[:k]

    def _compare_communities(self) -> Iterator[float]:
        for community, members in enumerate(self._community_members):
            member_counts = (self._graph.commented_in[members] > 0).sum(axis=0)
            subreddits = np.flatnonzero(member_counts)
            pagerank = self._scores.pagerank[members]
            for algorithm in ALGORITHMS:
                result = self._run_query(
                    "user_community", algorithm=algorithm, community=community, k=K
                )
                yield abs(result["member_count"] - len(members))
                yield compare_ranking(result["users"], "pagerank", members, pagerank)
                yield compare_ranking(
                    result["subreddits"],
                    "@active_member_count",
                    subreddits,
                    member_counts[subreddits],
                )

    def _compare_user_paths(self) -> Iterator[float]:
        names = self._graph.user_names
        blocks = [EdgeBlock.from_matrix(self._graph.interacted_with)]
        for source, target in combinations_with_replacement(self._users, 2):
            result = self._run_query(
                "user_path", source_user=(names[source],), target_user=(names[target],)
            )
            yield not self._is_shortest_path(result["path_names"], blocks, source, target)

    def _compare_user_subreddit_paths(self) -> Iterator[float]:
        graph = self._graph
        user_count = len(graph.user_names)
        blocks = [
            EdgeBlock.from_matrix(graph.interacted_with),
            EdgeBlock.from_matrix(graph.commented_in, first_target=user_count),
            EdgeBlock.from_matrix(graph.commented_in.T.tocsr(), first_source=user_count),
        ]
        for source, subreddit in product(self._users, (0, len(graph.subreddit_names) - 1)):
            result = self._run_query(
                "user_subreddit_path",
                source_user=(graph.user_names[source],),
                target_subreddit=(graph.subreddit_names[subreddit],),
            )
            target = user_count + subreddit
            yield not self._is_shortest_path(result["path_names"], blocks, source, target)

    def _is_shortest_path(
        self, path_names: list[str], blocks: Sequence[EdgeBlock], source: int, target: int
    ) -> bool:
        """Return True if `path_names` is any shortest path, or is empty and no path exists.

        The nodes of `blocks` are the users, and then the subreddits.
        """
        node_names = [f"u/{name}" for name in self._graph.user_names]
        node_names += [f"r/{name}" for name in self._graph.subreddit_names]
        if not set(path_names) <= set(node_names):
            return False
        path = [node_names.index(name) for name in path_names]
        expected_path = find_shortest_path(blocks, source, target)
        return (
            len(path) == len(expected_path)
            and path[:1] + path[-1:] == expected_path[:1] + expected_path[-1:]
            and all(find_shortest_path(blocks, *hop) == list(hop) for hop in pairwise(path))
        )


def compare_ranking(
    vertices: list[dict[str, Any]], attribute: str, candidates: Indices, scores: NDArray[Any]
) -> float:
    """Return the largest error in the `attribute` of `vertices`, the top `K` of `candidates`.

    `scores` has the expected value for each of `candidates`. Ties may be in any order. The error
    is infinite if a vertex is missing, repeated or not a candidate.
    """
    expected_scores = dict(zip(candidates.tolist(), scores.tolist(), strict=True))
    top_scores = sorted(expected_scores.values(), reverse=True)[:K]
    indices = [vertex["attributes"]["idx"] for vertex in vertices]
    if not len(indices) == len(expected_scores.keys() & indices) == len(top_scores):
        return float("inf")
    errors = [
        abs(vertex["attributes"][attribute] - expected_score)
        for vertex, index, top_score in zip(vertices, indices, top_scores, strict=True)
        for expected_score in (expected_scores[index], top_score)
    ]
    return float(max(errors, default=0))

"""The `GraphBackend` protocol, and the definitions that its implementations share."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from subatlas.graph.adjacency import Adjacency
from subatlas_loaders.common.graph import InteractionGraph

PAGERANK_DAMPING = 0.85
MAX_USERS_FOR_EXACT_SCORES = 5_000
"""With more connected users than this, closeness and betweenness are estimated by sampling."""
MAX_SOURCES_TIMES_EDGES = 128 * 10_000_000
"""Bounds the cost of sampling, since the search from each source traverses every edge."""
MIN_SOURCE_COUNT = 16
SOURCES_PER_SQRT_USER_COUNT = 8
"""The default source count is this many times the square root of the connected user count."""
ERROR_BOUND_CONFIDENCE = 0.95
MAX_COOCCURRENCE_SUBREDDITS = 500
"""Co-occurrence omits users active in more subreddits: they are bots, and cost quadratic work."""


@dataclass(frozen=True)
class CentralityScores:
    """NetworkX's scores of these names, on the unweighted `interacted_with` graph.

    Each array has shape (user_count,).
    """

    degree: NDArray[np.int64]
    pagerank: NDArray[np.float64]
    closeness: NDArray[np.float64]
    betweenness: NDArray[np.float64]
    eigenvector: NDArray[np.float64]


@dataclass(frozen=True)
class CommunityLabels:
    """Each user's community by Louvain and by label propagation (`lpa`).

    Each array has shape (user_count,), and is numbered by `renumber_by_size`.
    """

    louvain: NDArray[np.int32]
    lpa: NDArray[np.int32]


class GraphBackend(Protocol):
    """Computes centralities, communities and co-occurrence on one loaded `InteractionGraph`."""

    approximations: dict[str, float]
    """For each result since `load_graph` that did not converge, a measure of its error."""

    def load_graph(self, graph: InteractionGraph) -> None:
        """Load the `graph` that the other methods operate on, replacing any previous one."""

    def compute_centralities(self, sources: NDArray[np.int64] | None) -> CentralityScores:
        """Compute every user's centralities.

        Closeness and betweenness are estimated from the shortest paths that start at the user
        indices in `sources`. If `sources` is None they are exact.
        """

    def detect_communities(self) -> CommunityLabels:
        """Partition the users by their unweighted `interacted_with` edges."""

    def count_cooccurrence(self, min_comments: int) -> csr_array:
        """Count, for each pair of subreddits, the users with at least `min_comments` in both.

        The result has shape (subreddit_count, subreddit_count) and a zero diagonal.
        """


def compute_degrees(graph: InteractionGraph) -> NDArray[np.int64]:
    """Return each user's number of neighbours in `graph.interacted_with`."""
    return np.asarray(np.diff(graph.interacted_with.indptr), dtype=np.int64)


def choose_sources(
    graph: InteractionGraph, rng: np.random.Generator, sample_count: int | None
) -> NDArray[np.int64] | None:
    """Sample the source users from which closeness and betweenness are estimated.

    Returns their sorted indices, or None if `graph` is small enough for exact scores. If
    `sample_count` is None, it grows with the square root of the connected user count. Either way
    it is reduced to respect `MAX_SOURCES_TIMES_EDGES`.
    """
    # No path starts at an isolated user, so drawing one would waste a sample.
    connected_users = np.flatnonzero(compute_degrees(graph))
    connected_count = len(connected_users)
    if connected_count <= MAX_USERS_FOR_EXACT_SCORES:
        return None
    if sample_count is None:
        sample_count = math.ceil(SOURCES_PER_SQRT_USER_COUNT * math.sqrt(connected_count))
    edge_count = graph.interacted_with.nnz // 2
    max_source_count = max(MAX_SOURCES_TIMES_EDGES // edge_count, MIN_SOURCE_COUNT)
    source_count = min(sample_count, max_source_count, connected_count)
    return np.sort(rng.choice(connected_users, source_count, replace=False))


def compute_sampling_error_bounds(
    graph: InteractionGraph, sources: NDArray[np.int64] | None
) -> dict[str, float]:
    """Bound the error of the scores estimated from `sources`. Return {} if they are exact.

    For any one user, each bound holds with probability `confidence` over the choice of sources.
    They are Hoeffding bounds, which hold for the worst-case graph: typical errors are far smaller.

    - `betweenness`: the maximum absolute difference between the estimate and the exact score.
    - `mean_distance`: the same for a user's mean distance to the others, which closeness inverts,
      as a fraction of the diameter. It covers the component that contains most of the sources;
      a user in a component with no source has a closeness of 0.
    """
    user_count = len(graph.user_names)
    connected_count = int(np.count_nonzero(compute_degrees(graph)))
    if sources is None or len(sources) == connected_count:
        return {}
    # One source's dependency on a user is at most the number of other connected users.
    max_dependency = (connected_count - 2) / max((user_count - 1) * (user_count - 2), 1)
    components = Adjacency(graph.interacted_with).find_components()
    # Subtract 1, because a user who is a source has no distance to itself.
    distance_sample_count = int(np.bincount(components[sources]).max()) - 1
    return {
        "sources": len(sources),
        "confidence": ERROR_BOUND_CONFIDENCE,
        "betweenness": connected_count * max_dependency * _compute_hoeffding_bound(len(sources)),
        "mean_distance": _compute_hoeffding_bound(distance_sample_count),
    }


def renumber_by_size(labels: NDArray[np.integer]) -> NDArray[np.int32]:
    """Renumber `labels` from 0 by descending group size. Ties go to the lowest first index.

    >>> renumber_by_size(np.array([9, 4, 7, 7])).tolist()
    [1, 2, 0, 0]
    """
    _, first_indices, group_indices, group_sizes = np.unique_all(labels)
    group_order = np.lexsort((first_indices, -group_sizes))
    group_ranks = np.argsort(group_order).astype(np.int32)
    return group_ranks[group_indices]


def _compute_hoeffding_bound(sample_count: int) -> float:
    """Bound the error of the mean of `sample_count` samples of a variable in [0, 1]."""
    log_term = math.log(2 / (1 - ERROR_BOUND_CONFIDENCE))
    return min(1.0, math.sqrt(log_term / (2 * max(sample_count, 1))))

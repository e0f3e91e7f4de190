"""Closeness and betweenness, computed from sums over the shortest paths from sampled sources.

In the formulas, k sources are drawn from the m users who have a neighbour, among n users in all.
With k = m the scores are exactly NetworkX's.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class PathSums:
    """Sums over the sources, each of shape (user_count,). A source adds nothing to its own."""

    source_counts: NDArray[np.float64]
    """r: the number of sources with a path to the user."""
    distances: NDArray[np.float64]
    """D: the sum of the user's distances from those sources."""
    dependencies: NDArray[np.float64]
    """Brandes's δ: the fraction of shortest paths that pass through the user, over all targets."""


def compute_closeness(
    path_sums: PathSums, sources: NDArray[np.int64], connected_count: int
) -> NDArray[np.float64]:
    """Return the inverse mean distance times the reachable fraction: (r/D)(r/k)(m-1)/(n-1).

    `connected_count` is m. For a user in `sources`, k excludes that user. A user that no source
    reaches scores 0.
    """
    user_count = len(path_sums.source_counts)
    other_source_counts = len(sources) - np.bincount(sources, minlength=user_count)
    return np.divide(
        path_sums.source_counts**2 * (connected_count - 1),
        path_sums.distances * other_source_counts * (user_count - 1),
        out=np.zeros(user_count),
        where=path_sums.source_counts > 0,
    )


def compute_betweenness(
    path_sums: PathSums, sources: NDArray[np.int64], connected_count: int
) -> NDArray[np.float64]:
    """Return the fraction of all shortest paths through each user: δ(m/k)/((n-1)(n-2)).

    `connected_count` is m, and k is the length of `sources`.
    """
    user_count = len(path_sums.dependencies)
    if user_count < 3 or len(sources) == 0:
        return np.zeros(user_count)
    pair_count = (user_count - 1) * (user_count - 2)
    return path_sums.dependencies * (connected_count / len(sources)) / pair_count

"""The graph back end that runs in this process and needs no server."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from subatlas.arrays import Numbers
from subatlas.choices import CentralityName
from subatlas.graph.adjacency import Adjacency
from subatlas.graph.backend import (
    CentralityScores,
    CommunityLabels,
    compute_degrees,
    renumber_by_size,
)
from subatlas.graph.brandes import sum_paths
from subatlas.graph.cooccurrence import count_shared_active_users
from subatlas.graph.eigenvector import compute_eigenvector_centrality
from subatlas.graph.label_propagation import propagate_labels
from subatlas.graph.louvain import run_louvain
from subatlas.graph.pagerank import solve_pagerank
from subatlas.graph.path_scores import compute_betweenness, compute_closeness
from subatlas_loaders.common.graph import InteractionGraph
from subatlas_loaders.common.progress import report_step


class EmbeddedBackend:
    """A `GraphBackend` that reads the edges without copying them.

    Its results are deterministic for a given graph and `seed`.
    """

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self.load_graph(InteractionGraph([], [], csr_array((0, 0)), csr_array((0, 0))))

    def load_graph(self, graph: InteractionGraph) -> None:
        """Keep a reference to `graph`, and reset `approximations`."""
        self._graph = graph
        self._adjacency = Adjacency(graph.interacted_with)
        self.approximations: dict[str, float] = {}

    def compute_centralities(self, sources: NDArray[np.int64] | None) -> CentralityScores:
        """Compute the centralities, with paths from `sources`, or from all users if it is None."""
        closeness, betweenness = self._compute_path_scores(sources)
        return CentralityScores(
            degree=compute_degrees(self._graph),
            eigenvector=self._compute_eigenvector(),
            pagerank=self.compute_pagerank(),
            closeness=closeness,
            betweenness=betweenness,
        )

    def compute_centrality(
        self, name: CentralityName, sources: NDArray[np.int64] | None
    ) -> Numbers:
        """Compute only the score `name` of `compute_centralities`."""
        match name:
            case "degree":
                return compute_degrees(self._graph)
            case "pagerank":
                return self.compute_pagerank()
            case "eigenvector":
                return self._compute_eigenvector()
        closeness, betweenness = self._compute_path_scores(sources)
        return closeness if name == "closeness" else betweenness

    def compute_pagerank(self) -> NDArray[np.float64]:
        """Compute PageRank alone. The result has shape (user_count,) and sums to 1."""
        with report_step("Finding PageRank"):
            return solve_pagerank(self._adjacency)

    def detect_communities(self) -> CommunityLabels:
        """Run Louvain and label propagation."""
        # Each algorithm is deterministic only on a single thread, so the two run concurrently.
        with report_step("Finding communities"), ThreadPoolExecutor(1) as executor:
            lpa_future = executor.submit(
                propagate_labels, self._adjacency, np.random.default_rng(self._seed)
            )
            louvain_labels = run_louvain(self._adjacency, np.random.default_rng(self._seed))
            louvain_labels_by_size = renumber_by_size(louvain_labels)
            lpa_labels, pending_count = lpa_future.result()
        if pending_count:
            self.approximations["lpa_unsettled_users"] = pending_count
        return CommunityLabels(louvain=louvain_labels_by_size, lpa=renumber_by_size(lpa_labels))

    def count_cooccurrence(self, min_comments: int) -> csr_array:
        """Count, for each pair of subreddits, the users with at least `min_comments` in both."""
        with report_step("Counting shared users"):
            return count_shared_active_users(self._graph.commented_in, min_comments)

    def _compute_path_scores(
        self, sources: NDArray[np.int64] | None
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return closeness and betweenness, which share their searches."""
        connected_users = np.flatnonzero(compute_degrees(self._graph))
        sources = connected_users if sources is None else sources
        path_sums = sum_paths(self._adjacency, sources)
        return (
            compute_closeness(path_sums, sources, len(connected_users)),
            compute_betweenness(path_sums, sources, len(connected_users)),
        )

    def _compute_eigenvector(self) -> NDArray[np.float64]:
        eigenvector, residual = compute_eigenvector_centrality(self._adjacency)
        if residual:
            self.approximations["eigenvector_residual"] = residual
        return eigenvector

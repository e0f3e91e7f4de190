"""The graph back end that runs installed GSQL queries, and reads their results in pages."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from subatlas.graph.backend import (
    MAX_COOCCURRENCE_SUBREDDITS,
    CentralityScores,
    CommunityLabels,
    compute_degrees,
)
from subatlas_loaders.common.graph import InteractionGraph
from subatlas_loaders.common.progress import log, report_step
from subatlas_loaders.tigergraph.connection import ServerConnection
from subatlas_loaders.tigergraph.deployment import deploy_graph
from subatlas_loaders.tigergraph.loading import push_graph
from subatlas_loaders.tigergraph.server import TigerGraphError

USERS_PER_PAGE = 20_000
SUBREDDITS_PER_PAGE = 200


class TigerGraphBackend:
    """A `GraphBackend` that stores each score as a vertex attribute, which GraphStudio can show.

    Every method raises `TigerGraphError` if a request fails.
    """

    def __init__(self, connection: ServerConnection) -> None:
        self._connection = connection
        self.approximations: dict[str, float] = {}

    def load_graph(self, graph: InteractionGraph) -> None:
        """Deploy the schema and queries, and replace the server's data with `graph`."""
        deploy_graph(self._connection)
        push_graph(self._connection, graph)
        self._graph = graph

    def compute_centralities(self, sources: NDArray[np.int64] | None) -> CentralityScores:
        """Compute the centralities, with paths from `sources`, or from all users if it is None.

        Raises `TigerGraphError` if PageRank or eigenvector centrality does not converge.
        """
        self._connection.run_with_retries("degree")
        for query in ("pagerank", "eigenvector"):
            result = self._connection.run_with_retries(query)
            if result["residual"] > result["tolerance"]:
                raise TigerGraphError(
                    f"TigerGraph's {query} query did not converge: its last residual, "
                    f"{result['residual']:.1g}, exceeds the tolerance {result['tolerance']:.1g}. "
                    "Build this graph with --graph embedded."
                )
        if sources is None:
            sources = np.flatnonzero(compute_degrees(self._graph))
        if len(sources):
            source_vertices = [(self._graph.user_names[source],) for source in sources]
            for query in ("closeness", "betweenness"):
                log.info(f"TigerGraph is running {query} from {len(sources):,} users.")
                self._connection.run_with_retries(query, sources=source_vertices)
        # The vertex attributes have the names of the dataclass fields.
        degree, *float_scores = self._read_user_attributes(list(CentralityScores.__annotations__))
        return CentralityScores(degree.astype(np.int64), *float_scores)

    def detect_communities(self) -> CommunityLabels:
        """Run Louvain and label propagation, and renumber their labels by community size."""
        for query in ("louvain", "label_propagation", "number_communities"):
            self._connection.run_with_retries(query)
        labels = self._read_user_attributes(list(CommunityLabels.__annotations__))
        return CommunityLabels(*labels.astype(np.int32))

    def count_cooccurrence(self, min_comments: int) -> csr_array:
        """Count, for each pair of subreddits, the users with at least `min_comments` in both."""
        subreddit_count = len(self._graph.subreddit_names)
        pages = [csr_array((0, subreddit_count), dtype=np.int32)]  # `vstack` needs one block.
        with report_step("Reading co-occurrence from TigerGraph", total=subreddit_count) as advance:
            for start in range(0, subreddit_count, SUBREDDITS_PER_PAGE):
                stop = min(start + SUBREDDITS_PER_PAGE, subreddit_count)
                pages.append(self._read_cooccurrence_rows(start, stop, min_comments))
                advance(stop - start)
        return vstack(pages, format="csr")

    def _read_cooccurrence_rows(self, start: int, stop: int, min_comments: int) -> csr_array:
        """Return rows `start:stop` of the co-occurrence matrix."""
        result = self._connection.run_with_retries(
            "cooccurrence",
            lo=start,
            hi=stop,
            min_comments=min_comments,
            most_subreddits=MAX_COOCCURRENCE_SUBREDDITS,
        )
        # Each vertex is a column. Its `shared` maps a row index, as a JSON key, to a user count.
        entries = [
            (int(row) - start, subreddit["idx"], user_count)
            for subreddit in _get_attributes(result["Others"])
            for row, user_count in subreddit["shared"].items()
        ]
        rows, columns, user_counts = np.array(entries, np.int32).reshape(-1, 3).T
        shape = (stop - start, len(self._graph.subreddit_names))
        return csr_array((user_counts, (rows, columns)), shape=shape)

    def _read_user_attributes(self, attribute_names: Sequence[str]) -> NDArray[np.float64]:
        """Return the users' attributes, with shape (len(attribute_names), user_count)."""
        user_count = len(self._graph.user_names)
        values = np.full((len(attribute_names), user_count), np.nan)
        for start in range(0, user_count, USERS_PER_PAGE):
            stop = start + USERS_PER_PAGE
            result = self._connection.run_with_retries("user_page", lo=start, hi=stop)
            for user in _get_attributes(result["Page"]):
                values[:, user["idx"]] = [user[name] for name in attribute_names]
        if missing_count := np.count_nonzero(~np.isfinite(values).all(axis=0)):
            raise TigerGraphError(
                f"TigerGraph returned no scores for {missing_count:,} of {user_count:,} users. "
                "Check that no other process is writing to the graph, and build again."
            )
        return values


def _get_attributes(vertices: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [vertex["attributes"] for vertex in vertices]

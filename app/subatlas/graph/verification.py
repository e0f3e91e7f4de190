"""Verification of a TigerGraph server's results against those of the embedded back end."""

import secrets
from collections.abc import Iterator
from dataclasses import replace
from itertools import starmap
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from subatlas.graph.backend import GraphBackend, compute_degrees, renumber_by_size
from subatlas.graph.embedded import EmbeddedBackend
from subatlas.graph.query_verification import QueryVerifier
from subatlas.graph.tigergraph import TigerGraphBackend
from subatlas_loaders.common.graph import InteractionGraph
from subatlas_loaders.tigergraph.connection import ServerConnection, open_connection
from subatlas_loaders.tigergraph.deployment import drop_graph
from subatlas_loaders.tigergraph.server import TigerGraphServer

TOLERANCE = 1e-6
# Names that a loader might parse as null or as a number, or might case-fold.
EDGE_CASE_NAMES = ["null", "1911", "NaN", "007", "Ada", "ada_"]
# Three dense clusters that two bridge edges join, a separate pair, and two isolated users.
PLANTED_LABELS = np.repeat(np.arange(6), [14, 12, 10, 2, 1, 1])
BRIDGE_ROWS = [0, 14]
BRIDGE_COLUMNS = [15, 27]
# Exclusive upper bounds of the random edge weights. A weight of 0 means no edge.
REPLY_COUNT_BOUND = 12
COMMENT_COUNT_BOUND = 6
COOCCURRENCE_MIN_COMMENTS = 3
SOURCE_STRIDE = 3


class VerificationCheck(NamedTuple):
    """The difference between one of the server's results and the expected result."""

    name: str
    difference: float

    @property
    def passed(self) -> bool:
        return self.difference <= TOLERANCE


def verify_server(server: TigerGraphServer) -> list[VerificationCheck]:
    """Run every query on `server` in a temporary graph, which is dropped even on failure."""
    connection = open_connection(replace(server, graph=f"subatlas_verify_{secrets.token_hex(4)}"))
    graph = _build_test_graph()
    server_backend = TigerGraphBackend(connection)
    embedded_backend = EmbeddedBackend(seed=0)
    try:
        server_backend.load_graph(graph)
        embedded_backend.load_graph(graph)
        # The queries read the scores and communities that `_compare_backends` stores.
        checks = list(_compare_backends(server_backend, embedded_backend, graph))
        scores = embedded_backend.compute_centralities(None)
        verifier = QueryVerifier(connection, graph, scores, renumber_by_size(PLANTED_LABELS))
        return [
            *checks,
            _check_neighbourhood(connection, graph),
            *starmap(VerificationCheck, verifier.compute_differences().items()),
        ]
    finally:
        drop_graph(connection)


def _compare_backends(
    server_backend: GraphBackend, embedded_backend: GraphBackend, graph: InteractionGraph
) -> Iterator[VerificationCheck]:
    """Yield a check for each exact score, sampled score and partition, and for co-occurrence."""
    sampled_sources = np.flatnonzero(compute_degrees(graph))[::SOURCE_STRIDE]
    # The exact scores are computed last, so that they stay on the server.
    for suffix, sources in ((", sampled", sampled_sources), ("", None)):
        expected_scores = vars(embedded_backend.compute_centralities(sources))
        for name, scores in vars(server_backend.compute_centralities(sources)).items():
            if sources is None or name in ("closeness", "betweenness"):
                difference = _compute_max_difference(scores, expected_scores[name])
                yield VerificationCheck(name + suffix, difference)

    # The back ends may partition a graph differently, so compare with the planted partition.
    expected_labels = renumber_by_size(PLANTED_LABELS)
    for name, labels in vars(server_backend.detect_communities()).items():
        yield VerificationCheck(name, float(np.mean(labels != expected_labels)))

    actual_counts = server_backend.count_cooccurrence(COOCCURRENCE_MIN_COMMENTS).toarray()
    expected_counts = embedded_backend.count_cooccurrence(COOCCURRENCE_MIN_COMMENTS).toarray()
    yield VerificationCheck("cooccurrence", _compute_max_difference(actual_counts, expected_counts))


def _check_neighbourhood(
    connection: ServerConnection, graph: InteractionGraph
) -> VerificationCheck:
    """Count the users that the `neighbourhood` query wrongly includes or omits for user 0."""
    vertices = connection.run_with_retries("neighbourhood", person=(graph.user_names[0],))["users"]
    actual_names = {vertex["v_id"] for vertex in vertices}
    expected_names = {graph.user_names[user] for user in (0, *graph.interacted_with[[0]].indices)}
    return VerificationCheck("neighbourhood", len(actual_names ^ expected_names))


def _compute_max_difference(actual: NDArray[np.float64], expected: NDArray[np.float64]) -> float:
    return float(np.abs(actual - expected).max())


def _build_test_graph() -> InteractionGraph:
    """Return a fixed graph whose communities are `PLANTED_LABELS`."""
    rng = np.random.default_rng(0)
    user_count = len(PLANTED_LABELS)
    same_cluster_mask = np.triu(PLANTED_LABELS[:, None] == PLANTED_LABELS, k=1)
    reply_counts = same_cluster_mask * rng.integers(0, REPLY_COUNT_BOUND, (user_count, user_count))
    reply_counts[BRIDGE_ROWS, BRIDGE_COLUMNS] = 1
    comment_counts = rng.integers(0, COMMENT_COUNT_BOUND, (user_count, len(EDGE_CASE_NAMES)))
    # For paths of several hops, the first cluster is in no subreddit, and the last subreddit has
    # only the last user, who is isolated.
    comment_counts[PLANTED_LABELS == 0] = 0
    comment_counts[:, -1] = 0
    comment_counts[-1, -1] = 1
    plain_names = [f"user{index}" for index in range(len(EDGE_CASE_NAMES), user_count)]
    return InteractionGraph(
        user_names=EDGE_CASE_NAMES + plain_names,
        subreddit_names=EDGE_CASE_NAMES,
        commented_in=csr_array(comment_counts),
        interacted_with=csr_array(reply_counts + reply_counts.T),
    )

"""Replacing the vertices and edges on a TigerGraph server with those of an `InteractionGraph`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import tenacity
from scipy.sparse import csr_array

from subatlas_loaders.common.graph import InteractionGraph
from subatlas_loaders.common.progress import report_step
from subatlas_loaders.tigergraph.connection import ServerConnection, create_retrier
from subatlas_loaders.tigergraph.deployment import LOADING_JOB
from subatlas_loaders.tigergraph.server import TigerGraphError

CHARACTERS_PER_BATCH = 2_000_000
ENTRIES_PER_SLICE = 100_000

# Stored counts lag behind a load. The engine rebuilds its store every 30 s, so they are final only
# if unchanged for longer than that. Counts that still change after an hour indicate another writer.
COUNT_POLL_INTERVAL_SECONDS = 2.0
MAX_UNCHANGED_POLL_COUNT = 20
MAX_POLL_COUNT = 1800

# The server's loader has no escape character, and strips whitespace from each field.
INVALID_NAME_PATTERN = re.compile(r'\A\Z|\A\s|\s\Z|[\t\r\n\0"\ud800-\udfff]')

REJECTION_COUNTER_NAMES = (
    "rejectLine",
    "notEnoughToken",
    "badCharacter",
    "tokenExceedsBuffer",
    "emptyLine",
    "noIdFound",
    "invalidPrimaryId",
    "invalidAttribute",
    "invalidVertexType",
)


def push_graph(connection: ServerConnection, graph: InteractionGraph) -> None:
    """Replace the server's users, subreddits and edges with `graph`, and verify the counts.

    Each vertex's `idx` attribute is its index in `graph`. Raises `TigerGraphError` if a name
    cannot be loaded, a request fails, or the stored counts differ from those of `graph`.
    """
    _check_names("user", graph.user_names)
    _check_names("subreddit", graph.subreddit_names)
    expected_counts = _compute_expected_counts(graph)
    # Vertices are loaded first, because the loader skips an edge with a missing endpoint.
    lines_by_file_tag = {
        "user_rows": _iter_vertex_lines(graph.user_names),
        "subreddit_rows": _iter_vertex_lines(graph.subreddit_names),
        "comment_rows": _iter_edge_lines(
            graph.commented_in, graph.user_names, graph.subreddit_names
        ),
        "reply_rows": _iter_edge_lines(
            graph.interacted_with, graph.user_names, graph.user_names, symmetric=True
        ),
    }
    line_count = sum(
        expected_counts[name]
        for name in ("users", "subreddits", "commented_in_edges", "interacted_with_edges")
    )
    # Retrying is safe, because a row overwrites its vertex or edge and never adds to it.
    retrier = create_retrier()

    with report_step("Loading the graph into TigerGraph", line_count) as advance:
        retrier(connection.abort_queries)
        for vertex_type in ("User", "Subreddit"):
            retrier(connection.delete_all_vertices, vertex_type)
        for file_tag, lines in lines_by_file_tag.items():
            for batch in _iter_batches(lines):
                retrier(_load_batch, connection, file_tag, batch)
                advance(len(batch))
        _wait_for_counts(connection, expected_counts)


def _check_names(vertex_kind: str, names: Sequence[str]) -> None:
    """Raise `TigerGraphError` for the first of `names` that the loader would alter or reject."""
    for name in filter(INVALID_NAME_PATTERN.search, names):
        raise TigerGraphError(
            f"TigerGraph cannot load the {vertex_kind} {name!r}: a name may not be empty, contain "
            "a tab, line break or double quote, or start or end with whitespace. "
            "Correct the input, or use --graph embedded."
        )


def _compute_expected_counts(graph: InteractionGraph) -> dict[str, int]:
    """Return what the `census` query prints once `graph` is loaded."""
    return {
        "users": len(graph.user_names),
        "subreddits": len(graph.subreddit_names),
        "commented_in_edges": graph.commented_in.nnz,
        "comments": int(graph.commented_in.data.sum(dtype=np.int64)),
        "interacted_with_edges": graph.interacted_with.nnz // 2,
        "replies": int(graph.interacted_with.data.sum(dtype=np.int64)) // 2,
    }


def _iter_vertex_lines(names: Sequence[str]) -> Iterator[str]:
    return (f"{name}\t{index}\n" for index, name in enumerate(names))


def _iter_edge_lines(
    edge_weights: csr_array,
    row_names: Sequence[str],
    column_names: Sequence[str],
    *,
    symmetric: bool = False,
) -> Iterator[str]:
    """Yield a line per entry of `edge_weights`; with `symmetric`, of its upper triangle only."""
    for start in range(0, edge_weights.nnz, ENTRIES_PER_SLICE):
        entry_indices = np.arange(start, min(start + ENTRIES_PER_SLICE, edge_weights.nnz))
        rows = np.searchsorted(edge_weights.indptr, entry_indices, side="right") - 1
        columns = edge_weights.indices[entry_indices]
        # Integers, because an INT attribute rejects "3.0".
        weights = edge_weights.data[entry_indices].astype(np.int64)
        for row, column, weight in np.stack([rows, columns, weights]).T.tolist():
            if row < column or not symmetric:
                yield f"{row_names[row]}\t{column_names[column]}\t{weight}\n"


def _iter_batches(lines: Iterable[str]) -> Iterator[list[str]]:
    """Group `lines` into lists of about `CHARACTERS_PER_BATCH` characters."""
    batch: list[str] = []
    character_count = 0
    for line in lines:
        batch.append(line)
        character_count += len(line)
        if character_count >= CHARACTERS_PER_BATCH:
            yield batch
            batch = []
            character_count = 0
    if batch:
        yield batch


def _load_batch(connection: ServerConnection, file_tag: str, lines: list[str]) -> None:
    """Load `lines`, and raise `TigerGraphError` unless the server accepted every one.

    The server reports rejected rows only in its statistics. A valid line can still yield a
    rejected vertex or edge, so both levels are checked.
    """
    statistics = connection.load_lines(LOADING_JOB, file_tag, lines)
    # Servers before 3.9, and the vendor's reference page, have the counters without the nesting.
    statistics = statistics.get("parsingStatistics", statistics)
    line_counters = statistics.get("fileLevel", statistics)
    object_statistics = statistics.get("objectLevel", statistics)
    object_counters = [*object_statistics.get("vertex", []), *object_statistics.get("edge", [])]

    valid_line_count = line_counters.get("validLine", 0)
    valid_object_count = sum(counters.get("validObject", 0) for counters in object_counters)
    if valid_line_count != len(lines) or valid_object_count != len(lines):
        cause = f"it accepted {min(valid_line_count, valid_object_count):,} of {len(lines):,} rows"
        if rejections := _format_rejections([line_counters, *object_counters]):
            cause += f" ({rejections})"
        raise connection.create_error(f"load {file_tag}", cause)


def _format_rejections(counter_groups: list[dict[str, Any]]) -> str:
    """List the nonzero rejection counters, as in "invalidAttribute: 1"."""
    return ", ".join(
        f"{name}: {counters[name]}"
        for counters in counter_groups
        for name in REJECTION_COUNTER_NAMES
        if counters.get(name)
    )


def _wait_for_counts(connection: ServerConnection, expected_counts: dict[str, int]) -> None:
    """Poll the `census` query until it equals `expected_counts`.

    Raises `TigerGraphError` once the counts have stopped changing, or after `MAX_POLL_COUNT` polls.
    """
    poll_results: list[dict[str, Any]] = []

    def find_differences() -> list[str]:
        stored_counts = connection.run_with_retries("census")
        poll_results.append(stored_counts)
        return [
            f"{stored_counts.get(name)} {name} instead of {expected_count}"
            for name, expected_count in expected_counts.items()
            if stored_counts.get(name) != expected_count
        ]

    def should_stop(state: tenacity.RetryCallState) -> bool:
        previous_results = poll_results[-MAX_UNCHANGED_POLL_COUNT - 1 : -1]
        unchanged_count = previous_results.count(poll_results[-1])
        return unchanged_count == MAX_UNCHANGED_POLL_COUNT or state.attempt_number >= MAX_POLL_COUNT

    try:
        tenacity.Retrying(
            retry=tenacity.retry_if_result(bool),
            stop=should_stop,
            wait=tenacity.wait_fixed(COUNT_POLL_INTERVAL_SECONDS),
        )(find_differences)
    except tenacity.RetryError as error:
        differences = ", ".join(error.last_attempt.result())
        cause = f"it has {differences}. Check whether another build is using the same graph."
        raise connection.create_error("confirm the load", cause) from None

"""The exports `graph` (users and subreddits) and `network` (subreddits), for Gephi and NetworkX."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import coo_array, triu

from subatlas.arrays import get_entry_rows
from subatlas.export.graph_formats import GraphEdge, GraphNode, serialize_gexf, serialize_graphml
from subatlas.models.embeddings.clusters import build_neighbour_graph
from subatlas.models.embeddings.layout import MapLayout
from subatlas.models.embeddings.svd import SvdModel
from subatlas.query.atlas import Atlas
from subatlas.query.requests import MapRequest
from subatlas.snapshot.sections import USER_SCORES, Activity, Replies, UserScoreArrays

NETWORK_NODE_TYPES = {
    "label": "string",
    "users": "long",
    "cluster": "long",
    "cluster_name": "string",
    "sensitive": "boolean",
    "size": "double",
    "x": "double",
    "y": "double",
}
# Gephi draws sizes and positions in the same unit, so map coordinates are scaled to fit the nodes.
MIN_NODE_SIZE = 4
MAX_NODE_SIZE = 60
POSITION_SCALE = 50


def serialize_user_graph(atlas: Atlas) -> Iterator[str]:
    """Return the GraphML chunks of the graph of users and subreddits.

    Node ids are `u/NAME` and `r/NAME`, because a user and a subreddit can have the same name. An
    edge is `commented_in` (user to subreddit) or `interacted_with` (replies between two users).
    Raises `Unsupported`, before iteration starts, if the snapshot has no user data.
    """
    snapshot = atlas.snapshot
    score_section = snapshot.open_section(UserScoreArrays)
    user_subreddits = snapshot.open_section(Activity).counts
    user_replies = snapshot.open_section(Replies).counts
    user_indices = np.flatnonzero(~atlas.visibility.forgotten_users.compute_user_mask())
    subreddit_indices = np.flatnonzero(~atlas.visibility.absent_mask)
    user_ids = [f"u/{name}" for name in snapshot.users.get_names(user_indices)]
    subreddit_ids = [f"r/{name}" for name in snapshot.subreddits.get_names(subreddit_indices)]

    node_types = {"kind": "string", "name": "string"}
    score_columns = {}
    for score_name in USER_SCORES:
        values = getattr(score_section, score_name)
        node_types[score_name] = "double" if values.dtype.kind == "f" else "long"
        score_columns[score_name] = values[user_indices].tolist()
    constant_attributes = {}
    if estimated_names := score_section.list_estimated():
        node_types["estimated"] = "string"
        constant_attributes["estimated"] = " ".join(estimated_names)

    def iter_nodes() -> Iterator[GraphNode]:
        for index, user_id in enumerate(user_ids):
            scores = {score_name: column[index] for score_name, column in score_columns.items()}
            name = user_id.removeprefix("u/")
            yield user_id, {"kind": "User", "name": name, **scores, **constant_attributes}
        for subreddit_id in subreddit_ids:
            yield subreddit_id, {"kind": "Subreddit", "name": subreddit_id.removeprefix("r/")}

    def iter_edges() -> Iterator[GraphEdge]:
        activity = user_subreddits[user_indices][:, subreddit_indices].tocoo()
        yield from _iter_matrix_edges(activity, "commented_in", user_ids, subreddit_ids)
        # The reply matrix is symmetric, so its upper triangle has each edge once.
        replies = triu(user_replies[user_indices][:, user_indices], format="coo")
        yield from _iter_matrix_edges(replies, "interacted_with", user_ids, user_ids)

    edge_types = {"relation": "string", "weight": "long"}
    return serialize_graphml(iter_nodes(), node_types, iter_edges(), edge_types)


def _iter_matrix_edges(
    matrix: coo_array, relation: str, row_ids: list[str], column_ids: list[str]
) -> Iterator[GraphEdge]:
    """Yield an edge of type `relation` for each entry of `matrix`, weighted by its value."""
    for row, column, weight in zip(matrix.row, matrix.col, matrix.data, strict=True):
        yield row_ids[row], column_ids[column], {"relation": relation, "weight": weight}


def build_network_edges(atlas: Atlas, include_adult: bool) -> pl.DataFrame:
    """Return the nearest-neighbour graph of the map's subreddits as `source, target, weight`.

    A pair has one row if either subreddit is among the other's nearest neighbours. `weight` is
    the higher of the two similarity scores.
    """
    snapshot = atlas.snapshot
    mapped_count = len(snapshot.open_section(MapLayout).coordinates)
    directed_graph = build_neighbour_graph(
        snapshot.open_section(SvdModel).neighbour_scores, mapped_count
    )
    undirected_graph = triu(directed_graph.maximum(directed_graph.T), format="csr")
    source_indices = get_entry_rows(undirected_graph)
    target_indices = undirected_graph.indices
    names = pl.Series(snapshot.subreddits.all_names)
    edge_table = pl.DataFrame(
        {
            "source": names.gather(source_indices),
            "target": names.gather(target_indices),
            "weight": undirected_graph.data,
        }
    )
    hidden_mask = atlas.visibility.get_hidden_mask(include_adult)
    return edge_table.filter(~(hidden_mask[source_indices] | hidden_mask[target_indices]))


def serialize_network(atlas: Atlas, suffix: str, include_adult: bool) -> Iterator[str]:
    """Return the XML chunks of the map's subreddits, joined by `build_network_edges`.

    The format is GEXF if `suffix` is ".gexf", and GraphML otherwise.
    """
    layout = atlas.get_map(MapRequest(include_adult=include_adult))
    cluster_names = {cluster["id"]: cluster["name"] for cluster in layout["clusters"]}
    max_user_count = max((point["users"] for point in layout["results"]), default=1)
    nodes = [
        _create_network_node(point, cluster_names, max_user_count) for point in layout["results"]
    ]
    edge_rows = build_network_edges(atlas, include_adult).iter_rows()
    edges = ((source, target, {"weight": f"{weight:.4g}"}) for source, target, weight in edge_rows)
    if suffix == ".gexf":
        return serialize_gexf(nodes, NETWORK_NODE_TYPES, edges)
    return serialize_graphml(nodes, NETWORK_NODE_TYPES, edges, {"weight": "double"})


def _create_network_node(
    point: Mapping[str, Any], cluster_names: Mapping[int, str], max_user_count: int
) -> GraphNode:
    """Convert a row of the map to a node whose area is proportional to its user count."""
    size = max(MAX_NODE_SIZE * (point["users"] / max_user_count) ** 0.5, MIN_NODE_SIZE)
    attributes = {
        "label": point["subreddit"],
        "users": point["users"],
        "cluster": point["cluster"],
        "cluster_name": cluster_names[point["cluster"]],
        "sensitive": str("sensitive" in point).lower(),
        "size": round(size, 1),
        "x": round(point["x"] * POSITION_SCALE, 1),
        "y": round(point["y"] * POSITION_SCALE, 1),
    }
    return point["subreddit"], attributes

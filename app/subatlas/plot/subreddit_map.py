"""The panel of the t-SNE map of subreddits, for any embedding method."""

import numpy as np

from subatlas.arrays import NO_INDEX, Floats, Indices, Mask
from subatlas.errors import Unsupported
from subatlas.models.embeddings.layout import MapConfig, MapLayout, run_tsne
from subatlas.plot.charts.scatter_map import MapChart
from subatlas.plot.context import PlotContext
from subatlas.plot.panel import Panel, PanelResult
from subatlas.query.maps import UNNAMED_CLUSTER
from subatlas.query.requests import MapRequest
from subatlas_loaders.common.progress import report_step

INSET_SUBREDDIT_COUNT = 20
MIN_MAP_SUBREDDIT_COUNT = 3
CLUSTER_NAME_SEPARATOR = ", "


def draw_subreddit_map(context: PlotContext) -> PanelResult:
    """Draw the listable subreddits of the map, coloured by cluster and sized by user count."""
    snapshot = context.snapshot
    options = context.options
    zoom_rows = [
        context.atlas.lookup.resolve_subreddit(name, context.include_adult) for name in options.zoom
    ]
    listable_mask = context.compute_listable_mask()
    mapped_rows = _list_mapped_rows(context)
    rows = mapped_rows[listable_mask[mapped_rows]]
    if not len(rows):
        raise Unsupported("Only adult subreddits are on the map. Add --include-adult.")
    for row in np.setdiff1d(zoom_rows, rows).astype(int).tolist():
        raise Unsupported(
            f"Cannot zoom to r/{snapshot.subreddits.get_name(row)}: the {options.method} map has "
            f"only the {len(rows):,} largest subreddits that have a vector and may be shown."
        )
    coordinates = _compute_coordinates(context, mapped_rows)[listable_mask[mapped_rows]]

    cluster_ids = np.full(len(listable_mask), NO_INDEX, np.int32)
    names_by_id = {}
    if snapshot.has_section(MapLayout):
        cluster_labels = snapshot.open_section(MapLayout).cluster_labels
        cluster_ids[: len(cluster_labels)] = cluster_labels
        names_by_id = _get_cluster_names(context, listable_mask[: len(cluster_labels)])
    chart = MapChart(
        context.get_subreddit_labels(rows),
        coordinates.astype(float).round(3),
        snapshot.user_counts[rows],
        cluster_ids[rows],
        [names_by_id.get(cluster_id, UNNAMED_CLUSTER) for cluster_id in cluster_ids[rows].tolist()],
        [
            _find_nearest(coordinates, int(index), options.k or INSET_SUBREDDIT_COUNT)
            for index in rows.searchsorted(zoom_rows)
        ],
    )
    caption = (
        f"{len(rows):,} subreddits, placed by t-SNE of the {options.method} vectors so that those "
        "with similar users lie close. Long distances mean little. A larger dot has more users, "
        "and a colour is a cluster of the svd vectors."
    )
    return PanelResult(caption, chart, options.method)


def _list_mapped_rows(context: PlotContext) -> Indices:
    """Return the largest subreddits that have a vector, in ascending order of their indices."""
    method = context.options.method
    if method == "svd":
        return np.arange(len(context.snapshot.open_section(MapLayout).coordinates))
    rows = context.atlas.embeddings.get_embedding(method).embedded_subreddits
    if len(rows) < MIN_MAP_SUBREDDIT_COUNT:
        raise Unsupported(
            f"A map needs {MIN_MAP_SUBREDDIT_COUNT} subreddits with a {method} vector, and this "
            f"data has {len(rows)}."
        )
    return rows[: MapConfig().max_subreddit_count]


def _compute_coordinates(context: PlotContext, rows: Indices) -> Floats:
    """Return the stored coordinates for `svd`, and run t-SNE on `rows` for another method."""
    method = context.options.method
    if method == "svd":
        return context.snapshot.open_section(MapLayout).coordinates
    vectors = context.atlas.embeddings.get_embedding(method).get_vectors(rows)
    rng = np.random.default_rng(context.snapshot.manifest.settings["seed"])
    with report_step(f"Running t-SNE on {len(rows):,} {method} vectors"):
        return run_tsne(vectors, MapConfig(), rng)


def _find_nearest(coordinates: Floats, centre_index: int, count: int) -> Indices:
    """Return `centre_index`, and then the indices of the `count` - 1 nearest `coordinates`."""
    distances = np.linalg.norm(coordinates - coordinates[centre_index], axis=1)
    distances[centre_index] = -1
    return np.argsort(distances, kind="stable")[:count]


def _get_cluster_names(context: PlotContext, listable_mask: Mask) -> dict[int, str]:
    """Return each cluster's name by its id.

    A cluster's name is a list of its typical members. Those that are not in `listable_mask`, which
    has an entry for each subreddit of the layout, are removed from it.
    """
    unlistable_names = set(context.snapshot.subreddits.get_names(np.flatnonzero(~listable_mask)))
    response = context.atlas.get_map(MapRequest(include_adult=context.include_adult))
    names_by_id = {}
    for cluster in response["clusters"]:
        member_names = cluster["name"].split(CLUSTER_NAME_SEPARATOR)
        listable_names = [name for name in member_names if name not in unlistable_names]
        names_by_id[cluster["id"]] = CLUSTER_NAME_SEPARATOR.join(listable_names) or UNNAMED_CLUSTER
    return names_by_id


PANELS = (Panel("map", "Map of subreddits", draw_subreddit_map, ("method", "zoom", "k")),)

"""Queries on the two-dimensional subreddit map and its clusters."""

import numpy as np

from subatlas.arrays import Indices
from subatlas.models.embeddings.clusters import (
    SubredditClusters,
    build_neighbour_graph,
    find_clusters,
)
from subatlas.models.embeddings.layout import MapLayout
from subatlas.models.embeddings.svd import SvdModel
from subatlas.models.text.cluster_topics import SubredditTopics
from subatlas.query import responses
from subatlas.query.requests import ClustersRequest, MapRequest
from subatlas.query.visibility import Visibility
from subatlas.snapshot.reader import Snapshot

COORDINATE_DECIMALS = 3
MEMBERS_PER_CLUSTER_NAME = 3
UNNAMED_CLUSTER = "Other"
MIN_NAMED_FRACTION = 0.5
MIN_LABELLED_FRACTION = 0.4
"""With a lower fraction of visible members, a name or label from them would be misleading."""


class MapService:
    """Reads the map layout, which covers only the largest subreddits: a prefix of the indices."""

    def __init__(self, snapshot: Snapshot, visibility: Visibility) -> None:
        self._snapshot = snapshot
        self._visibility = visibility

    def get_map(self, request: MapRequest) -> responses.MapResponse:
        """Return the coordinates of the visible subreddits, and the centre of each cluster."""
        layout = self._snapshot.open_section(MapLayout)
        rows = np.flatnonzero(
            ~self._visibility.get_hidden_mask(request.include_adult)[: len(layout.coordinates)]
        )
        x, y = layout.coordinates[rows].astype(float).round(COORDINATE_DECIMALS).T.tolist()
        user_counts = self._snapshot.user_counts[rows].tolist()
        cluster_ids = layout.cluster_labels[rows].tolist()

        map_clusters = []
        for cluster_id in sorted(set(cluster_ids)):
            member_rows, name, label = self._describe_cluster(
                layout.clusters, cluster_id, request.include_adult
            )
            centre = np.median(layout.coordinates[member_rows], axis=0).astype(float)
            centre_x, centre_y = centre.round(COORDINATE_DECIMALS).tolist()
            map_clusters.append(
                responses.MapCluster(id=cluster_id, name=name, label=label, x=centre_x, y=centre_y)
            )
        return responses.MapResponse(
            snapshot=self._snapshot.manifest.id,
            clusters=map_clusters,
            results=self._visibility.build_results(
                rows, users=user_counts, x=x, y=y, cluster=cluster_ids
            ),
        )

    def list_clusters(self, request: ClustersRequest) -> responses.ClustersResponse:
        """Return the stored clusters, or new ones at `request.resolution`, largest first."""
        snapshot = self._snapshot
        clusters = snapshot.open_section(MapLayout).clusters
        if request.resolution:
            graph = build_neighbour_graph(
                snapshot.open_section(SvdModel).neighbour_scores, len(clusters.labels)
            )
            seed = snapshot.manifest.settings["seed"]
            clusters = find_clusters(graph, snapshot.user_counts, request.resolution, seed)

        results = []
        for cluster_id in np.unique(clusters.labels).tolist():
            member_rows, name, label = self._describe_cluster(
                clusters, cluster_id, request.include_adult
            )
            if member_names := snapshot.subreddits.get_names(member_rows):
                results.append(
                    responses.ClusterResult(
                        cluster=cluster_id,
                        name=name,
                        label=label,
                        size=len(member_names),
                        members=member_names,
                    )
                )
        # Hidden members do not count, so the order can differ from that of the cluster ids.
        results.sort(key=lambda result: -result["size"])
        return responses.ClustersResponse(
            snapshot=snapshot.manifest.id, resolution=clusters.resolution, results=results
        )

    def find_cluster(self, row: int, include_adult: bool) -> responses.ClusterReference | None:
        """Return the cluster of the subreddit `row`, or None if it is not on the map."""
        if not self._snapshot.has_section(MapLayout):
            return None
        layout = self._snapshot.open_section(MapLayout)
        if row >= len(layout.cluster_labels):
            return None
        clusters = layout.clusters
        cluster_id = clusters.labels.item(row)
        _, name, label = self._describe_cluster(clusters, cluster_id, include_adult)
        return responses.ClusterReference(id=cluster_id, name=name, label=label)

    def _describe_cluster(
        self, clusters: SubredditClusters, cluster_id: int, include_adult: bool
    ) -> tuple[Indices, str, str]:
        """Return the visible member rows of `cluster_id`, most typical first, its name and label.

        Without topics, the label is the first subreddit of the name.
        """
        snapshot = self._snapshot
        visibility = self._visibility
        member_rows = np.flatnonzero(clusters.labels == cluster_id)
        visible_rows = member_rows[~visibility.get_hidden_mask(include_adult)[member_rows]]
        visible_rows = visible_rows[np.argsort(-clusters.typicality[visible_rows], kind="stable")]
        visible_fraction = len(visible_rows) / len(member_rows)
        label = None
        if snapshot.has_section(SubredditTopics) and visible_fraction >= MIN_LABELLED_FRACTION:
            label = snapshot.open_section(SubredditTopics).label_cluster(
                visible_rows, snapshot.user_counts, visibility.adult_mask
            )
        if visible_fraction < MIN_NAMED_FRACTION:
            return visible_rows, UNNAMED_CLUSTER, label or UNNAMED_CLUSTER
        # A cluster's name cannot carry the `sensitive` flag, and is shown prominently.
        unnamed_mask = visibility.sensitive_mask[visible_rows] | visibility.crude_mask[visible_rows]
        naming_rows = visible_rows[~unnamed_mask][:MEMBERS_PER_CLUSTER_NAME]
        names = snapshot.subreddits.get_names(naming_rows) or [label or UNNAMED_CLUSTER]
        return visible_rows, ", ".join(names), label or names[0]

"""The `map` build step: two-dimensional coordinates and clusters for the largest subreddits."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from subatlas.arrays import Floats, Ints, count_row_nonzeros, normalize_rows
from subatlas.errors import Unsupported
from subatlas.models.embeddings.clusters import (
    MAX_NEIGHBOUR_COUNT,
    SubredditClusters,
    build_neighbour_graph,
    find_clusters,
)
from subatlas.models.embeddings.svd import SvdModel
from subatlas.models.text.cluster_topics import assign_topics
from subatlas.models.training import TrainingData
from subatlas.snapshot.schema import SUBREDDIT, Axes, Section, StoredModel

MAX_EXACT_TSNE_SIZE = 200
"""With more vectors than this, t-SNE uses the Barnes-Hut approximation."""
BARNES_HUT_ANGLE = 0.8
"""Coarser than scikit-learn's default: faster, with nearly the same layout."""
NEIGHBOURS_PER_PERPLEXITY = 3
"""t-SNE uses this many neighbours for each unit of perplexity, which limits it on small data."""
MIN_TABLE_MAP_SIZE = 1000
"""The lowest limit on the subreddit count of a map that is built from an overlap table."""


class MapConfig(StoredModel, frozen=True):
    """The hyperparameters of `build_map_layout`."""

    max_subreddit_count: int = 5000
    dimension_count: int = 100
    """The number of leading SVD dimensions to use. They hold the broad topics, and the later ones
    only separate close neighbours."""
    self_weight: float = 0.5
    """The weight of a subreddit's vector, relative to the centroid of its neighbours. Blending the
    two keeps each cluster compact."""
    perplexity: float = 30
    iteration_count: int = 500
    x_scale: float = 1.4
    """The scale factor of the x coordinates. A t-SNE layout is round, and screens are wide."""


@dataclass(frozen=True)
class MapLayout(Section, name="map"):
    """The snapshot section of the map. Its arrays cover the first (largest) subreddits."""

    coordinates: Annotated[Floats, Axes(SUBREDDIT, None, partial=True)]
    """Shape (mapped subreddit count, 2)."""
    cluster_labels: Annotated[Ints, Axes(SUBREDDIT, partial=True)]
    """This field and the next two are those of `SubredditClusters`."""
    typicality: Annotated[Floats, Axes(SUBREDDIT, partial=True)]
    resolution: float | None
    config: MapConfig

    @property
    def clusters(self) -> SubredditClusters:
        return SubredditClusters(self.cluster_labels, self.typicality, self.resolution)


def build_map_layout(training_data: TrainingData) -> list[Section]:
    """Cluster the largest subreddits, and project their `svd` vectors to two dimensions.

    Returns a `MapLayout`, and `SubredditTopics` if there is a text encoder. Raises `Unsupported` if
    the snapshot has no `svd` section.
    """
    try:
        svd_model = training_data.snapshot.open_section(SvdModel)
    except Unsupported as error:
        raise Unsupported(f"The map is computed from the svd vectors, but {error}") from None
    config = MapConfig()
    if training_data.overlap_table:
        # A table omits its lowest counts, which leaves small subreddits too few neighbours.
        pair_counts = count_row_nonzeros(training_data.overlap_table.shared_user_counts)
        map_size = max(int((pair_counts >= MAX_NEIGHBOUR_COUNT).sum()), MIN_TABLE_MAP_SIZE)
        config = MapConfig(max_subreddit_count=min(map_size, config.max_subreddit_count))
    settings = training_data.settings
    graph = build_neighbour_graph(svd_model.neighbour_scores, config.max_subreddit_count)
    clusters = find_clusters(
        graph, training_data.snapshot.user_counts, settings.cluster_resolution, settings.seed
    )

    vectors = normalize_rows(
        svd_model.vectors[: config.max_subreddit_count, : config.dimension_count]
    )
    neighbour_centroids = normalize_rows((graph + graph.T) @ vectors)
    blended_vectors = normalize_rows(config.self_weight * vectors + neighbour_centroids)
    coordinates = run_tsne(blended_vectors, config, training_data.create_rng("map"))
    coordinates[:, 0] *= config.x_scale
    layout = MapLayout(
        coordinates, clusters.labels, clusters.typicality, clusters.resolution, config
    )
    topics = assign_topics(training_data.snapshot, graph)
    return [layout, topics] if topics else [layout]


def run_tsne(vectors: Floats, config: MapConfig, rng: np.random.Generator) -> Floats:
    """Return the t-SNE coordinates of `vectors`, of shape (len(vectors), 2)."""
    from sklearn.manifold import TSNE

    is_small = len(vectors) <= MAX_EXACT_TSNE_SIZE
    max_perplexity = max((len(vectors) - 1) / NEIGHBOURS_PER_PERPLEXITY, 1)
    model = TSNE(
        perplexity=min(config.perplexity, max_perplexity),
        # A small set of vectors can be all identical, and then has no principal components.
        init="random" if is_small else "pca",
        method="exact" if is_small else "barnes_hut",
        angle=BARNES_HUT_ANGLE,
        max_iter=config.iteration_count,
        random_state=int(rng.integers(2**32)),
    )
    return np.asarray(model.fit_transform(vectors), dtype=np.float32)

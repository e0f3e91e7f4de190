"""Topical clusters: Louvain communities in the k-nearest-neighbour graph of the subreddits."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from subatlas.arrays import Floats, Ints, build_indptr, count_row_nonzeros, get_entry_rows
from subatlas.models.embeddings.sparse_rows import select_top_entries

MAX_NEIGHBOUR_COUNT = 15
MIN_NEIGHBOUR_COUNT = 4
SUBREDDITS_PER_NEIGHBOUR = 20
"""k is the subreddit count divided by this, within the limits above. In a small graph, the
fifteenth nearest subreddit already belongs to another topic."""
DEFAULT_RESOLUTION = 3
MIN_RESOLUTION = 1
DEFAULT_RESOLUTION_SUBREDDIT_COUNT = 1000
"""With fewer subreddits, the initial resolution is reduced in proportion."""
RESOLUTION_GROWTH_FACTOR = 1.25
MAX_CLUSTER_FRACTION = 0.08
"""The target is 10% of the visible subreddits; the difference allows for hidden ones."""
MIN_CLUSTER_SIZE_LIMIT = 25
"""A cluster of up to this many subreddits is never too large."""


class SubredditClusters(NamedTuple):
    """A clustering of the largest subreddits. Both arrays are indexed by subreddit."""

    labels: Ints
    """Cluster numbers, from 0 in order of descending cluster size."""
    typicality: Floats
    """See `compute_typicality`."""
    resolution: float | None
    """The Louvain resolution. None for snapshots of format 1, which used another algorithm."""


def build_neighbour_graph(neighbour_scores: csr_array, subreddit_count: int) -> csr_array:
    """Build the directed k-nearest-neighbour graph of the first `subreddit_count` subreddits.

    Returns a square matrix with the k highest `neighbour_scores` of each row, among those columns.
    """
    scores = neighbour_scores[:subreddit_count, :subreddit_count]
    k = scores.shape[0] // SUBREDDITS_PER_NEIGHBOUR
    k = min(max(k, MIN_NEIGHBOUR_COUNT), MAX_NEIGHBOUR_COUNT)
    entries, indptr = select_top_entries(scores.data, scores.indptr, k)
    return csr_array((scores.data[entries], scores.indices[entries], indptr), scores.shape)


def find_clusters(
    graph: csr_array, user_counts: Ints, resolution: float | None, seed: int
) -> SubredditClusters:
    """Cluster `graph`, a result of `build_neighbour_graph`, with the Louvain algorithm.

    If `resolution` is None, it is raised until no cluster exceeds `MAX_CLUSTER_FRACTION` of the
    subreddits. `user_counts` affects only the typicality.
    """
    subreddit_count = graph.shape[0]
    if resolution:
        max_cluster_size = subreddit_count
    else:
        max_cluster_size = max(MAX_CLUSTER_FRACTION * subreddit_count, MIN_CLUSTER_SIZE_LIMIT)
        scale = min(subreddit_count / DEFAULT_RESOLUTION_SUBREDDIT_COUNT, 1)
        resolution = max(DEFAULT_RESOLUTION * scale, MIN_RESOLUTION)
    while np.bincount(labels := _run_louvain(graph, resolution, seed)).max() > max_cluster_size:
        resolution *= RESOLUTION_GROWTH_FACTOR
    return SubredditClusters(labels, compute_typicality(graph, labels, user_counts), resolution)


def compute_typicality(graph: csr_array, labels: Ints, user_counts: Ints) -> Floats:
    """Score how representative each subreddit is of its cluster. Returns shape (len(labels),).

    The score is sqrt((1 + in-degree within the cluster) * user count) * purity ** 2, where purity
    is the fraction of the subreddit's edges that are within the cluster. So a popular subreddit
    with edges to many clusters scores low.
    """
    subreddit_count = len(labels)
    sources = get_entry_rows(graph)
    targets = graph.indices
    internal_mask = labels[sources] == labels[targets]
    internal_in_degrees = np.bincount(targets, internal_mask, subreddit_count)
    internal_out_degrees = np.bincount(sources, internal_mask, subreddit_count)
    degrees = np.bincount(targets, minlength=subreddit_count) + count_row_nonzeros(graph)
    purity = (internal_in_degrees + internal_out_degrees) / degrees.clip(min=1)
    popularity = np.sqrt((1 + internal_in_degrees) * user_counts[:subreddit_count])
    return np.asarray(popularity * purity**2, np.float32)


def _run_louvain(graph: csr_array, resolution: float, seed: int) -> Ints:
    """Return the community of each node of `graph`, ignoring its edge directions and scores."""
    from subatlas.graph.adjacency import Adjacency
    from subatlas.graph.backend import renumber_by_size
    from subatlas.graph.louvain import run_louvain

    # Add the reverse of every edge. Mutual neighbours get two parallel edges, which Louvain counts
    # as a weight of 2. The CSR arrays are built directly, since SciPy would merge the duplicates.
    rows = get_entry_rows(graph)
    sources = np.append(rows, graph.indices)
    targets = np.append(graph.indices, rows)
    indptr = build_indptr(np.bincount(sources, minlength=graph.shape[0]))
    indices = targets[sources.argsort(kind="stable")]
    edges = csr_array((np.ones(len(sources)), indices, indptr), graph.shape)
    return renumber_by_size(run_louvain(Adjacency(edges), np.random.default_rng(seed), resolution))

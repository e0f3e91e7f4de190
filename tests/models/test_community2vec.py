"""The `explicit`, `pca` and `glove` embeddings and the map, on matrices with planted topics."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from subatlas.arrays import normalize_rows
from subatlas.errors import Unsupported
from subatlas.models.embeddings import EMBEDDINGS, community2vec
from subatlas.models.embeddings.community2vec import CooccurrenceVectors
from subatlas.models.embeddings.glove import fit_glove
from subatlas.models.embeddings.layout import MapLayout, build_map_layout
from subatlas.models.embeddings.svd import SvdModel
from subatlas.models.training import TrainingData
from subatlas.settings import Settings
from subatlas.snapshot.sections import Cooccurrence
from tests.support.factories import (
    BAKING_SUBREDDITS,
    build_test_atlas,
    get_result_names,
    make_count_table,
    make_two_clusters_table,
)

METHODS = ("explicit", "pca", "glove")
TOPIC_COUNT = 4
"""Subreddit i belongs to topic i % TOPIC_COUNT."""


def make_training_data(counts=((0,),), svd_model=None) -> TrainingData:
    """Return `TrainingData` whose fake snapshot has co-occurrence `counts` and `svd_model`."""
    sections = {Cooccurrence: Cooccurrence(csr_array(np.array(counts)), 10), SvdModel: svd_model}
    snapshot = SimpleNamespace(open_section=sections.get, has_section=sections.__contains__)
    return TrainingData(snapshot, None, None, Settings())


def train_section(method, counts) -> CooccurrenceVectors:
    (section,) = EMBEDDINGS[method].train(make_training_data(counts))
    return section


def train_dense_vectors(method, counts):
    return train_section(method, counts).vectors.toarray()


def make_planted_counts(subreddit_count, same_topic_rate=30, cross_topic_rate=2):
    """Return a symmetric matrix of Poisson counts, with a zero diagonal."""
    topics = np.arange(subreddit_count) % TOPIC_COUNT
    rates = np.where(topics[:, None] == topics, same_topic_rate, cross_topic_rate)
    upper_triangle = np.triu(np.random.default_rng(0).poisson(rates), 1)
    return upper_triangle + upper_triangle.T


def compute_reference_ppmi(counts):
    """Compute PPMI from its definition, one entry at a time."""
    ppmi = np.zeros(counts.shape)
    total = counts.sum()
    for (row, column), count in np.ndenumerate(counts):
        if count:
            expected_probability = counts[row].sum() / total * counts[:, column].sum() / total
            ppmi[row, column] = max(0, math.log(count / total / expected_probability))
    return ppmi


def assert_nearest_neighbours_share_topic(points):
    distances = cdist(points, points) + np.diag(np.full(len(points), np.inf))
    topics = np.arange(len(points)) % TOPIC_COUNT
    assert (topics[distances.argmin(axis=1)] == topics).all()


def test_explicit_vectors_are_ppmi_of_scaled_window():
    counts = make_planted_counts(44)
    section = train_section("explicit", counts)
    assert section.dimension_count == 40
    assert section.window == (5, 44)
    expected = normalize_rows(compute_reference_ppmi(counts[:, 4:]))
    np.testing.assert_allclose(section.vectors.toarray(), expected, atol=1e-6)


@pytest.mark.parametrize("max_dense_size", [0, 500], ids=["sparse", "dense"])
def test_pca_matches_covariance_eigenvectors(monkeypatch, max_dense_size):
    monkeypatch.setattr(community2vec, "MAX_DENSE_PCA_SIZE", max_dense_size)
    counts = make_planted_counts(60)
    vectors = train_dense_vectors("pca", counts)
    ppmi = compute_reference_ppmi(counts)
    eigenvectors = np.linalg.eigh(np.cov(ppmi.T)).eigenvectors[:, -20:]
    expected = normalize_rows((ppmi - ppmi.mean(axis=0)) @ eigenvectors)
    # Compare cosines, which do not depend on the order or signs of the components.
    np.testing.assert_allclose(vectors @ vectors.T, expected @ expected.T, atol=1e-3)


def test_glove_reduces_loss_and_recovers_topics():
    counts = make_planted_counts(80)
    rng = np.random.default_rng(0)
    _, losses = fit_glove(csr_array(counts), dimension_count=26, epoch_count=25, rng=rng)
    assert losses[-1] < losses[0] / 10
    assert_nearest_neighbours_share_topic(train_dense_vectors("glove", counts))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("subreddit_count", [3, 30])
def test_vectors_are_deterministic_and_normalized(method, subreddit_count):
    counts = make_planted_counts(subreddit_count, cross_topic_rate=9)
    vectors = train_dense_vectors(method, counts)
    np.testing.assert_array_equal(vectors, train_dense_vectors(method, counts))
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("method", METHODS)
def test_empty_cooccurrence_raises_unsupported(method):
    with pytest.raises(Unsupported, match="10 or more comments in each of two"):
        train_section(method, np.zeros((3, 3)))


@pytest.mark.parametrize("counts", [[[0, 1], [1, 0]], [[0, 1, 2], [1, 0, 0], [2, 0, 0]]])
def test_pca_rejects_collinear_subreddits(counts):
    with pytest.raises(Unsupported, match="at least two principal components"):
        train_section("pca", counts)


def test_empty_window_raises_unsupported():
    with pytest.raises(Unsupported, match="ranked 5 to 44"):
        train_section("explicit", np.pad(make_planted_counts(4), (0, 40)))


@pytest.fixture(scope="module")
def atlas_with_inactive_subreddit(tmp_path_factory):
    """The only user of r/inactive is one comment below `cooccurrence_min_comments`."""
    inactive_table = make_count_table([("ada", "inactive", 9)])
    return build_test_atlas(
        tmp_path_factory.mktemp("inactive"), make_two_clusters_table(), inactive_table
    )


@pytest.mark.parametrize("method", METHODS)
def test_similar_returns_neighbours_or_explains_missing_vector(
    atlas_with_inactive_subreddit, method
):
    atlas = atlas_with_inactive_subreddit
    assert set(get_result_names(atlas.similar(BAKING_SUBREDDITS[0], k=3, method=method))) == set(
        BAKING_SUBREDDITS[1:]
    )
    with pytest.raises(Unsupported, match="no user has 10 or more comments"):
        atlas.similar("inactive", method=method)


def compute_layout(vectors) -> MapLayout:
    """Build the map of `vectors`, with their rounded cosines as the neighbour scores."""
    vectors = normalize_rows(vectors)
    cosines = (vectors @ vectors.T).clip(min=0).round(1)
    neighbour_scores = csr_array(cosines * (1 - np.eye(len(vectors))))
    data = make_training_data(
        svd_model=SimpleNamespace(vectors=vectors, neighbour_scores=neighbour_scores)
    )
    data.snapshot.user_counts = np.full(len(vectors), 10)
    (layout,) = build_map_layout(data)
    return layout


def test_map_clusters_planted_topics_deterministically():
    noise = np.random.default_rng(0).normal(0, 0.05, (34, TOPIC_COUNT))
    vectors = np.eye(TOPIC_COUNT)[np.arange(34) % TOPIC_COUNT] + noise
    layout = compute_layout(vectors)
    assert_nearest_neighbours_share_topic(layout.coordinates)
    assert (layout.cluster_labels[TOPIC_COUNT:] == layout.cluster_labels[:-TOPIC_COUNT]).all()
    assert np.bincount(layout.cluster_labels).tolist() == [9, 9, 8, 8]
    np.testing.assert_array_equal(layout.coordinates, compute_layout(vectors).coordinates)


@pytest.mark.parametrize("vectors", [np.eye(2), np.ones((2, 2)), np.ones((9, 3))])
def test_map_accepts_few_or_identical_vectors(vectors):
    layout = compute_layout(vectors)
    assert layout.coordinates.shape == (len(vectors), 2)
    assert np.isfinite(layout.coordinates).all()

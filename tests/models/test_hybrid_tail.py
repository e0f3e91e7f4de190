"""The hybrid model on small subreddits: the tail's table, the factors, evidence and proxies."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from subatlas.models.recommenders.base import RankingQuery
from subatlas.models.recommenders.hybrid.factors import fit_factors
from subatlas.models.recommenders.hybrid.features import BaseFeature, PairValue
from subatlas.models.recommenders.hybrid.model import HybridConfig, HybridFactors
from subatlas.models.recommenders.hybrid.tail import fit_tail
from subatlas.models.training import UserHistory
from subatlas.pipeline.plan import BuildPlan
from subatlas.query.atlas import Atlas
from subatlas.query.requests import RecommendationOptions
from tests.support.factories import build_test_atlas, get_result_names, make_count_table
from tests.support.text_encoders import write_text_encoder

MEMBERSHIPS = (np.random.default_rng(0).random((300, 200)) < 0.1).astype(np.float32)


def test_tail_overlaps_equal_dense_damped_cosines():
    tail = fit_tail(UserHistory(csr_array(MEMBERSHIPS)), HybridConfig(head_size=20))
    degrees = MEMBERSHIPS.sum(axis=1)
    user_weights = degrees**-0.5 * degrees.sum() / (degrees**0.5).sum()
    norms = np.sqrt(MEMBERSHIPS.sum(axis=0) + 10)
    expected = MEMBERSHIPS.T * user_weights @ MEMBERSHIPS / norms / norms[:, None]
    expected[:20, :20] = 0
    np.fill_diagonal(expected, 0)
    actual = csr_array((tail.overlaps, tail.weights.indices, tail.weights.indptr), (200, 200))
    np.testing.assert_allclose(actual.toarray(), expected, rtol=1e-4)


def test_factors_span_the_leading_singular_vectors():
    memberships = (np.random.default_rng(0).random((300, 200)) < 0.7).astype(np.float32)
    memberships[:150, :100] = memberships[150:, 100:] = 0  # Two components.
    config = HybridConfig(factor_count=2)
    factors = fit_factors(csr_array(memberships), config, np.random.default_rng(0))
    normalized = memberships / np.sqrt(memberships.sum(axis=0) * memberships.sum(axis=1)[:, None])
    expected = np.linalg.svd(normalized)[2][:2].T
    actual = factors.vectors * factors.steps[:, None]
    np.testing.assert_allclose(actual @ actual.T, expected @ expected.T, atol=2e-3)


@pytest.fixture(scope="module")
def atlas(tmp_path_factory):
    """600 users in 50 large subreddits, and small subreddits that a few of them share."""
    rng = np.random.default_rng(0)
    rows = [
        (f"user{user}", f"large{subreddit}", 1)
        for user, subreddit in np.argwhere(rng.random((600, 50)) < 0.5)
    ]
    users_by_subreddit = {
        "beekeeping": range(12),
        "bookkeeping": range(11, 200),  # One user in common with beekeeping, and a similar name.
        "honey": [0, *range(300, 330)],  # One user in common, and a similar meaning.
        "mead": range(305, 330),  # No user in common with beekeeping, but many with honey.
        "rare": range(9),  # Below `min_audience`.
    }
    rows += [
        (f"user{user}", name, 1) for name, users in users_by_subreddit.items() for user in users
    ]
    directory = tmp_path_factory.mktemp("tail")
    # Every word has its own dimension. Honey is near to beekeeping, and mead is somewhat near.
    words = ["beekeeping", "honey", "mead", "bookkeeping", "rare", *map(str, range(50))]
    word_vectors = dict(zip(words, np.eye(len(words)), strict=True))
    word_vectors["honey"] += 2 * word_vectors["beekeeping"]
    word_vectors["mead"] += 0.3 * word_vectors["beekeeping"]
    text_encoder = write_text_encoder(directory / "encoder", word_vectors)
    return build_test_atlas(
        directory,
        make_count_table(rows),
        plan=BuildPlan(only=["hybrid", "encoder"]),
        hybrid_head=20,
        text_encoder=text_encoder,
    )


def generate_candidates(atlas, name):
    history = np.array([atlas.lookup.resolve_subreddit(name)], np.int32)
    multipliers = np.ones(len(atlas.snapshot.subreddits), np.float32)
    query = RankingQuery(history, np.ones(1, np.float32), 10, multipliers)
    return atlas.recommendations.get_recommender("hybrid").scorer.generate_candidates(query)


def test_similar_name_with_one_shared_user_is_not_recommended(atlas):
    candidates = generate_candidates(atlas, "beekeeping")
    column = candidates.subreddits.tolist().index(atlas.lookup.resolve_subreddit("bookkeeping"))
    assert candidates.pair_values[PairValue.NAME_COSINE, 0, column] == 0
    results = atlas.recommend_for(["beekeeping"], k=100)["results"]
    assert all(result.get("filler") for result in results if result["subreddit"] == "bookkeeping")


def test_proxy_leads_the_list_and_adds_its_own_neighbours(atlas):
    results = atlas.recommend_for(["beekeeping"], max_users=100)["results"]
    assert [(result["subreddit"], result["because"]) for result in results] == [
        ("honey", ["beekeeping"]),
        ("mead", ["beekeeping"]),
    ]
    assert results[0]["score"] >= results[1]["score"] > 0


def test_subreddit_below_min_audience_is_never_recommended(atlas):
    assert "rare" not in get_result_names(atlas.recommend("user10", k=100))
    rare_row = atlas.lookup.resolve_subreddit("rare")
    resolved = atlas.recommendations.resolve_options(RecommendationOptions(k=100))
    rankings = atlas.recommendations.iter_user_rankings(np.arange(600), resolved)
    assert not any(rare_row in ranking.subreddits for ranking in rankings)


def test_factor_score_is_the_low_pass_filter_and_is_absent_in_public(atlas):
    factors = atlas.snapshot.open_section(HybridFactors)
    vectors = factors.vectors * factors.steps[:, None]
    norms = np.sqrt(atlas.snapshot.user_counts + 5)
    row = atlas.lookup.resolve_subreddit("honey")
    candidates = generate_candidates(atlas, "honey")
    reconstruction = (vectors @ vectors[row] / norms[row] * norms)[candidates.subreddits]
    expected = np.sign(reconstruction) * np.log1p(100 * np.abs(reconstruction))
    np.testing.assert_allclose(candidates.features[BaseFeature.factor_score], expected, atol=1e-4)

    public_atlas = Atlas(atlas.snapshot, settings=atlas.settings, public=True)
    assert not generate_candidates(public_atlas, "honey").features[BaseFeature.factor_score].any()

"""The `svd` embedding: its decomposition, analogies and neighbours."""

import numpy as np
import pytest
from scipy.sparse import csr_array, random_array

from subatlas.errors import UnknownName, Unsupported
from subatlas.models.embeddings import decomposition
from subatlas.models.embeddings.base import Embedding
from subatlas.models.overlap import MAX_SUBREDDITS_PER_USER, ActivityOverlapIndex, OverlapMeasure
from subatlas.simulator import list_team_analogies
from subatlas.snapshot.sections import Activity
from subatlas.studies.evaluation.analogy_cases import AnalogyCase, derive_four_term_cases
from tests.support.factories import (
    BAKING_SUBREDDITS,
    build_test_atlas,
    get_result_names,
    make_count_table,
)


def test_truncated_svd_matches_lapack(monkeypatch):
    monkeypatch.setattr(decomposition, "COLUMNS_PER_TASK", 3)
    rank = 8
    rng = np.random.default_rng(0)
    left_factor = random_array((200, rank), density=0.3, rng=rng)
    right_factor = random_array((rank, 40), density=0.5, rng=rng)
    matrix = left_factor @ right_factor
    singular_values, right_vectors = decomposition.compute_truncated_svd(matrix.tocsr(), rank, rng)
    _, expected_values, expected_vectors = np.linalg.svd(matrix.toarray())
    np.testing.assert_allclose(singular_values, expected_values[:rank], rtol=1e-4)
    cosines = expected_vectors[:rank] @ right_vectors
    np.testing.assert_allclose(abs(cosines), np.eye(rank), atol=1e-3)


def test_league_plus_city_returns_team(simulated_atlas):
    hits = [
        get_result_names(simulated_atlas.analogy([league, city], k=1)) == [team]
        for league, city, team in list_team_analogies()
    ]
    assert np.mean(hits) > 0.8


def test_team_minus_city_plus_other_city_returns_other_team(simulated_atlas):
    sum_cases = [
        AnalogyCase((league, city), (), team) for league, city, team in list_team_analogies()
    ]
    hits = [
        get_result_names(simulated_atlas.analogy(case.plus, case.minus, k=1)) == [case.answer]
        for case in derive_four_term_cases(sum_cases)
    ]
    assert np.mean(hits) > 0.7


@pytest.mark.parametrize(
    ("plus", "minus"), [(range(20), []), ([0], range(1, 20)), ([0], [0]), ([0] * 10, [0] * 10)]
)
def test_analogy_scores_are_finite_and_positive(simulated_atlas, plus, minus):
    embedding: Embedding = simulated_atlas.embeddings.get_embedding("svd")
    scores = embedding.solve_analogy(plus, minus).scores
    assert np.isfinite(scores).all()
    assert (scores > 0).all()


def test_analogy_results_exclude_terms(simulated_atlas):
    response = simulated_atlas.analogy(["r/ChicagoBulls", "minnesota"], ["chicago"], k=1000)
    assert "timberwolves" in get_result_names(response)[:3]
    assert not {"chicagobulls", "minnesota", "chicago"} & set(get_result_names(response))


def test_neighbours_are_in_same_cluster(two_clusters_atlas):
    assert sorted(get_result_names(two_clusters_atlas.similar("sourdough"))) == sorted(
        BAKING_SUBREDDITS[:-1]
    )


def test_unknown_name_error_has_suggestions_and_date_range(simulated_atlas):
    with pytest.raises(UnknownName, match="covers 2023") as error:
        simulated_atlas.similar("chicagobuls")
    assert error.value.suggestions[0] == "chicagobulls"


def test_subreddit_below_min_users_raises_unsupported(tmp_path):
    rows = [(f"u{user}", f"s{subreddit}", 1) for user in range(10) for subreddit in range(25)]
    atlas = build_test_atlas(tmp_path, make_count_table([*rows, ("u0", "tiny", 1)]))
    with pytest.raises(Unsupported, match="too small to embed, with 1 of the 10 users"):
        atlas.similar("tiny")


@pytest.mark.parametrize("method", ["svd", "glove"])
def test_neighbours_report_shared_user_counts(simulated_atlas, method):
    subreddit_users = simulated_atlas.snapshot.open_section(Activity).counts.T.toarray() > 0
    nba_member_mask = subreddit_users[simulated_atlas.lookup.resolve_subreddit("nba")]
    for result in simulated_atlas.similar("nba", method=method)["results"]:
        member_mask = subreddit_users[simulated_atlas.lookup.resolve_subreddit(result["subreddit"])]
        assert result["shared_users"] == sum(nba_member_mask & member_mask)


def test_jaccard_neighbours_match_dense_computation():
    user_subreddits = np.random.default_rng(0).random((200, 40)) < 0.2
    scores, shared_user_counts = ActivityOverlapIndex(csr_array(user_subreddits)).find_nearest(
        OverlapMeasure.JACCARD, 5
    )
    intersection_sizes = user_subreddits.T.astype(int) @ user_subreddits
    user_counts = user_subreddits.sum(axis=0)
    union_sizes = user_counts + user_counts[:, None] - intersection_sizes
    expected = intersection_sizes / union_sizes - np.eye(40)
    np.testing.assert_allclose(np.sort(scores.toarray())[:, -5:], np.sort(expected)[:, -5:], 1e-6)
    assert shared_user_counts.tolist() == intersection_sizes[scores.nonzero()].tolist()


def test_overlaps_ignore_user_above_subreddit_limit():
    user_subreddits = np.zeros((2, MAX_SUBREDDITS_PER_USER + 1))
    user_subreddits[0] = 1
    user_subreddits[1, :2] = 1
    scores, shared_user_counts = ActivityOverlapIndex(csr_array(user_subreddits)).find_nearest(
        OverlapMeasure.JACCARD, 5
    )
    assert np.transpose(scores.nonzero()).tolist() == [[0, 1], [1, 0]]
    assert shared_user_counts.tolist() == [1, 1]

"""Tests that every recommender shares, and checks of the simple models' scores."""

from typing import get_args

import numpy as np
import pytest
from sklearn.metrics.pairwise import cosine_similarity

from subatlas.choices import ModelName
from subatlas.models.recommenders.base import Ranking, RankingQuery, append_filler
from subatlas.snapshot.sections import Activity
from tests.support.factories import BAKING_SUBREDDITS, RACING_SUBREDDITS, get_result_names

MODELS = get_args(ModelName)
parametrize_models = pytest.mark.parametrize("model", MODELS)


@pytest.mark.parametrize("model", sorted(set(MODELS) - {"popularity", "network"}))
def test_held_out_subreddit_ranks_first(two_clusters_atlas, model):
    assert get_result_names(two_clusters_atlas.recommend("ada", model=model, k=1)) == ["sourdough"]


def test_popularity_score_equals_user_count(two_clusters_atlas):
    results = two_clusters_atlas.recommend("ada", model="popularity")["results"]
    expected = [*((name, 25) for name in RACING_SUBREDDITS), ("sourdough", 15)]
    assert [(result["subreddit"], result["score"]) for result in results] == expected


def test_reasons_come_from_history_and_filler_is_flagged(two_clusters_atlas):
    top_result, *filler_results = two_clusters_atlas.recommend("ada")["results"]
    assert sorted(top_result["because"]) == sorted(BAKING_SUBREDDITS[:-1])
    assert "filler" not in top_result
    actual = [
        (result["subreddit"], result["filler"], result["because"]) for result in filler_results
    ]
    assert actual == [(name, True, []) for name in RACING_SUBREDDITS]


@parametrize_models
def test_full_list_has_each_new_subreddit_once_in_score_order(simulated_atlas, model):
    snapshot = simulated_atlas.snapshot
    for user in range(0, len(snapshot.users), 150):
        history = snapshot.subreddits.get_names(
            snapshot.open_section(Activity).counts[[user]].indices
        )
        response = simulated_atlas.recommend(snapshot.users.get_name(user), model=model, k=1000)
        assert sorted(get_result_names(response) + history) == sorted(
            snapshot.subreddits.get_names()
        )
        scores = [result["score"] for result in response["results"]]
        assert scores == sorted(scores, reverse=True)
        assert all(set(result["because"]) <= set(history) for result in response["results"])


@parametrize_models
def test_short_list_is_prefix_of_long_list(simulated_atlas, model):
    for user in simulated_atlas.snapshot.users.get_names(slice(40)):
        short_list = get_result_names(simulated_atlas.recommend(user, model=model, k=5))
        long_list = get_result_names(simulated_atlas.recommend(user, model=model, k=125))
        assert short_list == long_list[:5]


def test_filler_omits_history_excluded_and_ranked_subreddits():
    multipliers = np.array([1, 0, 1, 1, 1])
    query = RankingQuery(np.array([0]), np.ones(1), 4, multipliers)
    short_ranking = Ranking(np.array([3]), np.array([2.0]), np.full((1, 3), -1))
    ranking = append_filler(short_ranking, query, user_counts=np.arange(5, 0, -1))
    assert ranking.subreddits.tolist() == [3, 2, 4]
    assert ranking.scores.tolist() == [2, 0, 0]


def list_member_sets(snapshot):
    """Return the set of user indices of each subreddit."""
    return [set(np.flatnonzero(row)) for row in snapshot.open_section(Activity).counts.T.toarray()]


def test_jaccard_score_sums_indexes_over_history(simulated_atlas):
    user = 7
    member_sets = list_member_sets(simulated_atlas.snapshot)
    history_member_sets = [members for members in member_sets if user in members]
    response = simulated_atlas.recommend(
        simulated_atlas.snapshot.users.get_name(user), model="jaccard"
    )
    for result in response["results"]:
        result_members = member_sets[simulated_atlas.lookup.resolve_subreddit(result["subreddit"])]
        expected = sum(
            len(members & result_members) / len(members | result_members)
            for members in history_member_sets
        )
        assert result["score"] == pytest.approx(expected, rel=1e-4)


def test_knn_score_sums_cosines_of_nearest_users(simulated_atlas):
    snapshot = simulated_atlas.snapshot
    activity = snapshot.open_section(Activity).counts.toarray()
    user = int(np.argmax(activity.sum(axis=1)))
    cosines = cosine_similarity(activity[[user]], activity)[0]
    similar_users = simulated_atlas.similar_users(snapshot.users.get_name(user), k=20)["results"]
    neighbours = [simulated_atlas.lookup.resolve_user(result["user"]) for result in similar_users]
    assert cosines[neighbours] == pytest.approx(np.sort(cosines)[::-1][1:21], rel=1e-5)
    expected_scores = cosines[neighbours] @ (activity[neighbours] > 0) * (activity[user] == 0)
    top_result = simulated_atlas.recommend(snapshot.users.get_name(user), model="knn")["results"][0]
    assert top_result["score"] == pytest.approx(expected_scores.max(), rel=1e-4)

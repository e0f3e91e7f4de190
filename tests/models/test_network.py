"""The `network` model, compared with a dense implementation of its 1,254-element user vectors."""

from collections import Counter
from datetime import UTC, datetime

import numpy as np
import pytest
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.preprocessing import minmax_scale, normalize

from subatlas.errors import Unsupported
from subatlas.models.text.keywords import KeywordModel, UserKeywords
from subatlas.operations.evaluate import run_evaluation
from subatlas.operations.evaluation_options import EvaluateRequest
from subatlas.settings import Settings
from subatlas.snapshot.sections import Activity, UserScoreArrays
from tests.support.factories import build_test_atlas, create_test_store, make_comment_line

SAMPLED_USERS = np.arange(0, 600, 20)


def concatenate_keyword_vectors(snapshot, keywords):
    """Return the 25 centred word vectors of 50 dimensions for each row of `keywords`, flattened."""
    vectors = snapshot.open_section(KeywordModel).vectors
    vectors = normalize(vectors - vectors.mean(axis=0))
    return (vectors[keywords] * (keywords >= 0)[..., None]).reshape(-1, 1250)


@pytest.fixture(scope="module")
def user_cosines(simulated_atlas):
    """The cosines between all dense user vectors, with -1 on the diagonal."""
    snapshot = simulated_atlas.snapshot
    user_scores = snapshot.open_section(UserScoreArrays)
    centralities = [
        minmax_scale(np.log1p(scores / scores.mean()))
        for scores in (user_scores.pagerank, user_scores.degree)
    ]
    one_hot_labels = [
        labels[:, None] == np.unique(labels) for labels in (user_scores.louvain, user_scores.lpa)
    ]
    keyword_vectors = concatenate_keyword_vectors(
        snapshot, snapshot.open_section(UserKeywords).keywords
    )
    cosines = cosine_similarity(np.column_stack([*centralities, *one_hot_labels, keyword_vectors]))
    np.fill_diagonal(cosines, -1)
    return cosines


def test_nearest_users_match_dense_cosines(simulated_atlas, user_cosines):
    recommender = simulated_atlas.recommendations.get_recommender("network")
    for user in SAMPLED_USERS:
        neighbours, cosines = recommender.find_nearest_users(user, 5)
        assert cosines == pytest.approx(-np.sort(-user_cosines[user])[:5], abs=1e-5)
        assert cosines == pytest.approx(user_cosines[user, neighbours], abs=1e-5)


def test_scores_sum_top_five_cosines_per_history_subreddit(simulated_atlas, user_cosines):
    snapshot = simulated_atlas.snapshot
    subreddit_vectors = concatenate_keyword_vectors(
        snapshot, snapshot.open_section(KeywordModel).sampled_keywords
    )
    subreddit_cosines = cosine_similarity(subreddit_vectors)
    activity = snapshot.open_section(Activity).counts
    for user in SAMPLED_USERS:
        history = set(activity[[user]].indices)
        neighbours = np.argsort(-user_cosines[user])[:2]
        candidates = set(activity[neighbours].indices) - history
        expected = Counter()
        for subreddit in history:
            cosines = {
                candidate: subreddit_cosines[subreddit, candidate] for candidate in candidates
            }
            top_five = Counter(cosines).most_common(5)
            expected.update({candidate: cosine for candidate, cosine in top_five if cosine > 0})

        results = simulated_atlas.recommend(snapshot.users.get_name(user), model="network", k=1000)[
            "results"
        ]
        scored_results = [result for result in results if "filler" not in result]
        scores = {
            snapshot.subreddits.find_index(result["subreddit"]): result["score"]
            for result in scored_results
        }
        assert scores == pytest.approx(dict(expected), abs=1e-4)
        assert all(result["because"] for result in scored_results)


def test_single_user_has_no_neighbours(tmp_path):
    atlas = build_test_atlas(tmp_path, make_comment_line("a", "ada", body="dunk"))
    neighbours, _ = atlas.recommendations.get_recommender("network").find_nearest_users(0, 2)
    assert len(neighbours) == 0
    assert atlas.recommend("ada", model="network")["results"] == []


def test_new_user_raises_unsupported(simulated_atlas):
    with pytest.raises(Unsupported, match="not in the data"):
        simulated_atlas.recommend_for("nba", model="network")


def test_data_without_text_raises_unsupported(two_clusters_atlas):
    with pytest.raises(Unsupported, match="need text"):
        two_clusters_atlas.recommend("ada", model="network")


def test_ndcg_exceeds_popularity_on_simulated_data(tmp_path, simulated_dump_path):
    settings = Settings(data=create_test_store(tmp_path, simulated_dump_path))
    split_time = datetime(2023, 9, 1, tzinfo=UTC)
    request = EvaluateRequest(split_at=split_time, model=["popularity", "network"])
    metrics = run_evaluation(settings, request)["models"]
    assert metrics["network"]["ndcg@10"] > metrics["popularity"]["ndcg@10"]

"""The hybrid model: EASE's solution, the ranker's training, and its recommendation lists."""

from datetime import datetime

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import log_softmax

from subatlas.models.recommenders.hybrid.ease import solve_ease_weights
from subatlas.models.recommenders.hybrid.model import HybridConfig, HybridHead, HybridRanker
from subatlas.models.recommenders.hybrid.ranker import (
    RankerNetwork,
    compute_input_gradients,
    predict,
)
from subatlas.models.recommenders.hybrid.ranker_training import (
    RankerExamples,
    compute_loss_gradients,
    fit_ranker,
)
from subatlas.operations.evaluate import run_evaluation
from subatlas.operations.evaluation_options import EvaluateRequest
from subatlas.pipeline.plan import BuildPlan
from subatlas.settings import Settings
from tests.support.factories import (
    BAKING_SUBREDDITS,
    build_test_atlas,
    create_test_store,
    get_result_names,
    make_comment_line,
    make_two_clusters_table,
)

CONFIG = HybridConfig()


def test_ease_weights_equal_ridge_regression_per_subreddit():
    memberships = (np.random.default_rng(0).random((300, 12)) < 0.3).astype(float)
    gram = memberships.T @ memberships
    weights = solve_ease_weights(gram.copy(), gram, CONFIG)
    for target in range(12):
        predictors = np.delete(memberships, target, axis=1)
        penalty = np.diag(
            CONFIG.l2_penalty + CONFIG.l2_penalty_per_user * (predictors**2).sum(axis=0)
        )
        expected = np.linalg.solve(
            predictors.T @ predictors + penalty, predictors.T @ memberships[:, target]
        )
        np.testing.assert_allclose(np.delete(weights[:, target], target), expected, atol=1e-5)


@pytest.fixture(scope="module")
def examples_and_ranker():
    """Lists of 8 candidates, and a ranker fitted on them.

    The held-out candidate is the one with the highest feature `c`. The first two are popular.
    """
    rng = np.random.default_rng(0)
    features = rng.standard_normal((2000, 8, 3)).astype(np.float32)
    gains = np.eye(8, dtype=np.float32)[features[..., 2].argmax(axis=1)]
    valid_mask = np.ones((2000, 8), bool)
    popular_mask = np.tile(np.arange(8) < 2, (2000, 1))
    examples = RankerExamples(features, valid_mask, popular_mask, gains, gains * ~popular_mask)
    return examples, fit_ranker(examples, ["a", "b", "c"], CONFIG, rng)


def test_ranker_learns_predictive_feature_and_accepts_reordered_inputs(examples_and_ranker):
    examples, ranker = examples_and_ranker
    network = RankerNetwork.from_section(ranker, ["c", "unused", "a", "b"])
    top_candidates = []
    for list_features in examples.features:
        probabilities, _ = predict(network, list_features.T[[2, 0, 0, 1]].copy())
        top_candidates.append(probabilities.argmax())
    assert np.mean(top_candidates == examples.gains.argmax(axis=1)) > 0.85


def test_gradients_match_finite_differences(examples_and_ranker):
    examples, ranker = examples_and_ranker
    network = RankerNetwork.from_section(ranker, ranker.feature_names)

    def compute_logits(features, input_weights=network.input_weights):
        activations = np.maximum(features @ input_weights.T + network.biases, 0)
        return activations @ network.output_weights + features @ network.linear_weights

    def compute_loss(flat_weights):
        logits = compute_logits(
            examples.features, flat_weights.reshape(network.input_weights.shape)
        )
        overall_terms = examples.gains * log_softmax(logits, axis=1)
        discovery_terms = examples.discovery_gains[:, 2:] * log_softmax(logits[:, 2:], axis=1)
        return -(overall_terms.sum() + discovery_terms.sum()) / len(logits)

    expected = approx_fprime(network.input_weights.astype(float).ravel(), compute_loss)
    weight_gradients = compute_loss_gradients(network, examples).input_weights
    np.testing.assert_allclose(weight_gradients.ravel(), expected, atol=1e-4)

    _, preactivations = predict(network, examples.features[0].T.copy())
    input_gradient = compute_input_gradients(network, preactivations, np.array([3], np.int32))[0]
    expected = approx_fprime(examples.features[0, 3].astype(float), compute_logits)
    np.testing.assert_allclose(input_gradient, expected, atol=1e-4)


def test_manifest_records_feature_names_and_config(simulated_atlas):
    metadata = simulated_atlas.snapshot.manifest.facts["hybrid"]
    assert {"ease_score", "reply_neighbour_share", "shared_keywords"} <= set(
        metadata["feature_names"]
    )
    stored_config = simulated_atlas.snapshot.open_section(HybridRanker).config
    assert HybridConfig(**metadata["config"]) == stored_config == CONFIG


def make_comments_with_signal(feature_group, user_count=3000, subreddit_count=30):
    """Return comments in which only `feature_group` predicts the subreddit that a user joins later.

    Each user starts in three random subreddits. For "graph", the later one is the first subreddit
    of the user whom they reply to. For "text", their first comment holds its words.
    """
    rng = np.random.default_rng(0)
    lines = []

    def sample_words(subreddit):
        return " ".join(f"topic{subreddit}word{word}" for word in rng.choice(25, 4))

    histories = [rng.choice(subreddit_count, 3, replace=False) for _ in range(user_count)]
    for user, history in enumerate(histories):
        reply_neighbour = int(rng.integers(user_count))
        if feature_group == "graph":
            later_subreddit = histories[reply_neighbour][0]
        else:
            later_subreddit = rng.integers(subreddit_count)
        for index, subreddit in enumerate(history):
            is_first = index == 0
            parent_id = f"{reply_neighbour}x0" if feature_group == "graph" and is_first else None
            body = f"{sample_words(subreddit)} {sample_words(later_subreddit) * is_first}"
            fields = {"body": body if feature_group == "text" else "", "subreddit": f"s{subreddit}"}
            lines.append(make_comment_line(f"{user}x{index}", f"u{user}", parent_id, **fields))
        day = 1 + int(rng.integers(40))
        lines.append(
            make_comment_line(f"{user}x3", f"u{user}", subreddit=f"s{later_subreddit}", day=day)
        )
    return "".join(lines)


@pytest.mark.parametrize("feature_group", ["graph", "text"])
def test_predictive_feature_group_raises_ndcg(tmp_path, feature_group):
    data_directory = create_test_store(tmp_path, make_comments_with_signal(feature_group))

    def measure_ndcg(**overrides):
        settings = Settings(data=data_directory, **overrides)
        request = EvaluateRequest(split_at=datetime(2023, 2, 3), model=["hybrid"])
        result = run_evaluation(settings, request)
        return result["models"]["hybrid"]["ndcg@10"]

    assert measure_ndcg() > 1.5 * measure_ndcg(hybrid_without=[feature_group])


def test_recommends_tail_subreddit(tmp_path):
    atlas = build_test_atlas(
        tmp_path, make_two_clusters_table(), hybrid_head=4, plan=BuildPlan(skip=["map"])
    )
    top_result = atlas.recommend("ada")["results"][0]
    assert top_result["subreddit"] == "sourdough"
    assert sorted(top_result["because"]) == sorted(BAKING_SUBREDDITS[:-1])
    assert atlas.snapshot.open_section(HybridHead).weights.shape == (4, 4)


def test_reason_is_history_subreddit_that_contributed_to_score(two_clusters_atlas):
    results = two_clusters_atlas.recommend_for(["bread", "rally"], k=6)["results"]
    for result in results:
        assert result["because"] == [
            "bread" if result["subreddit"] in BAKING_SUBREDDITS else "rally"
        ]


def test_new_user_request_handles_novelty_exclusions_and_unknown_names(client):
    url = "/recommendations?subreddit=r/NBA&subreddit=chicago&subreddit=nowhere&subreddit=nba"
    response_body = client.get(url).json()
    assert response_body["subreddits"] == ["nba", "chicago"]
    assert response_body["unknown"] == ["nowhere"]
    assert "chicagobulls" in get_result_names(response_body)
    assert "chicagobulls" in get_result_names(client.get(f"{url}&novelty=1").json())[:3]
    assert "chicagobulls" not in get_result_names(
        client.get(f"{url}&exclude=ChicagoBulls&k=1000").json()
    )
    assert client.get("/recommendations?subreddit=nowhere").status_code == 404


def test_adult_subreddits_appear_only_with_include_adult(tmp_path):
    atlas = build_test_atlas(tmp_path, make_two_clusters_table(), adult=["bread", "sourdough"])
    queries = [
        lambda **options: atlas.recommend("ada", **options),
        lambda **options: atlas.recommend("racer0", model="popularity", **options),
        lambda **options: atlas.recommend_for(["baking"], **options),
        lambda **options: atlas.similar("baking", **options),
        lambda **options: atlas.analogy(["baking", "pastry"], **options),
        lambda **options: atlas.search("d", **options),
        lambda **options: atlas.user("ada", **options),
        lambda include_adult: (
            atlas.lookup.create_unknown_subreddit_error("breads", include_adult).suggestions
        ),
    ]
    for run_query in queries:
        assert "bread" in str(run_query(include_adult=True))
        default_response = str(run_query(include_adult=False))
        assert not any(name in default_response for name in ("bread", "sourdough"))

"""Analogy confidence, stability and axis intervals, against planted answers and repeat samples."""

from itertools import combinations

import numpy as np
import pytest

from subatlas.errors import BadQuestion
from subatlas.pipeline.plan import BuildPlan
from subatlas.simulator import list_team_analogies
from subatlas.simulator.catalogue import HOBBY_SUBREDDITS
from tests.support.factories import build_test_atlas, make_count_table


def test_confidence_is_high_for_planted_analogies_and_low_for_unrelated_terms(simulated_atlas):
    planted = [simulated_atlas.analogy([league, city]) for league, city, _ in list_team_analogies()]
    hobbies = [subreddits.split()[1] for subreddits in HOBBY_SUBREDDITS.values()]
    unrelated = [simulated_atlas.analogy(terms) for terms in combinations(hobbies, 2)]
    assert np.median([response["confidence"] for response in planted]) > 0.8
    assert np.median([response["confidence"] for response in unrelated]) < 0.5
    assert all(0.05 < response["results"][0]["score"] <= 1 for response in planted + unrelated)


def test_subtraction_without_effect_has_zero_confidence(two_clusters_atlas):
    response = two_clusters_atlas.analogy("bread", "rally")
    assert response["results"]
    assert response["confidence"] == 0


def test_stability_is_high_for_planted_answer_and_lower_for_other_results(simulated_atlas):
    results = simulated_atlas.analogy(["nba", "chicago"], k=15, resamples=10)["results"]
    assert results[0]["stability"] == 1
    assert min(result["stability"] for result in results) < 0.8
    assert "stability" not in simulated_atlas.analogy(["nba", "chicago"])["results"][0]
    with pytest.raises(BadQuestion, match="Only the method svd"):
        simulated_atlas.analogy("nba", method="pca", resamples=5)


def test_axis_intervals_cover_difference_between_independent_samples(tmp_path):
    # A latent factor model of 150 subreddits, in which s0 and s1 are the poles of factor 0.
    rng = np.random.default_rng(0)
    subreddit_factors = rng.normal(size=(6, 150))
    subreddit_factors[:, :2] = 0
    subreddit_factors[0, :2] = [-2, 2]

    def sample_axis(directory):
        """Draw new users. Returns each subreddit's z, and the half-width of its interval."""
        user_factors = rng.normal(size=(1500, 6))
        probabilities = 1 / (1 + np.exp(3.5 - user_factors @ subreddit_factors / 2))
        memberships = np.argwhere(rng.random(probabilities.shape) < probabilities)
        table = make_count_table(
            (f"u{user}", f"s{subreddit}", 1) for user, subreddit in memberships
        )
        atlas = build_test_atlas(directory, table, plan=BuildPlan(only=["svd"]))
        results = atlas.axis("s0", "s1", resamples=20)["results"]
        results = sorted(results, key=lambda result: result["subreddit"])
        return np.array([(result["z"], result["high"] - result["z"]) for result in results]).T

    first_scores, first_margins = sample_axis(tmp_path / "first")
    second_scores, second_margins = sample_axis(tmp_path / "second")
    covered_mask = abs(first_scores - second_scores) <= np.hypot(first_margins, second_margins)
    assert 0.8 < np.mean(covered_mask) < 0.99  # The nominal coverage is 90%.

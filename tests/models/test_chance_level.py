"""Analogy confidence and axis expansion on random data, compared with data that has structure."""

from itertools import combinations

import numpy as np
import pytest

from subatlas.pipeline.plan import BuildPlan
from subatlas.simulator import list_team_analogies
from tests.support.factories import AtlasWrapper, build_test_atlas, make_count_table

USER_COUNT = 2000
POPULAR_COUNT = 12
NICHE_COUNT = 300


@pytest.fixture(scope="module")
def random_atlas(tmp_path_factory):
    """Half of the users join the popular subreddits, and all join the others at random."""
    rng = np.random.default_rng(0)
    probabilities = np.full((USER_COUNT, POPULAR_COUNT + NICHE_COUNT), 0.02)
    probabilities[: USER_COUNT // 2, :POPULAR_COUNT] = 0.6
    memberships = np.argwhere(rng.random(probabilities.shape) < probabilities)
    table = make_count_table((f"u{user}", f"s{subreddit}", 1) for user, subreddit in memberships)
    return build_test_atlas(tmp_path_factory.mktemp("random"), table, plan=BuildPlan(only=["svd"]))


@pytest.fixture(scope="module")
def random_axes(random_atlas):
    """Expanded axes between 30 pairs of unrelated niche subreddits."""
    poles = [(f"s{index}", f"s{index + 1}") for index in range(100, 160, 2)]
    return [random_atlas.axis(left, right, expand=10) for left, right in poles]


@pytest.mark.parametrize("first_index", [0, POPULAR_COUNT], ids=["popular", "niche"])
def test_random_analogies_have_low_confidence(random_atlas, first_index):
    subreddits = [f"s{index}" for index in range(first_index, first_index + POPULAR_COUNT)]
    confidences = [random_atlas.analogy(pair)["confidence"] for pair in combinations(subreddits, 2)]
    assert np.median(confidences) < 0.3


def test_tied_results_have_near_zero_confidence(two_clusters_atlas):
    response = two_clusters_atlas.analogy(["formula1", "karting"])
    first, second = response["results"][:2]
    assert first["score"] == pytest.approx(second["score"], rel=0.005)
    assert response["confidence"] < 0.05


def test_confidence_never_rounds_to_100_percent(simulated_atlas):
    responses = [
        simulated_atlas.analogy([league, city]) for league, city, _ in list_team_analogies()
    ]
    assert 0.9 < max(response["confidence"] for response in responses) < 0.995


def test_most_expansions_of_random_poles_are_rejected(random_axes):
    assert np.mean([len(axis["pairs"]) == 1 for axis in random_axes]) >= 0.6


def test_rejected_expansion_is_reported_and_changes_no_score(random_atlas, random_axes, run_cli):
    axis = next(axis for axis in random_axes if len(axis["pairs"]) == 1)
    (left,) = axis["left"]
    (right,) = axis["right"]
    assert axis["expansion"]["used"] is False
    assert axis["expansion"]["agreement"] <= axis["expansion"]["chance_agreement"]
    expanded_axis = random_atlas.axis(left, right, expand=10, resamples=2)
    unexpanded_axis = random_atlas.axis(left, right, resamples=2)
    assert expanded_axis["results"] == unexpanded_axis["results"]
    assert unexpanded_axis["expansion"] is None
    directory = random_atlas.snapshot.directory
    assert AtlasWrapper(directory).axis(left, right, expand=10) == axis
    options = ("--left", left, "--right", right, "--expand", 10, "--snapshot", directory)
    assert "no better than chance" in run_cli("axis", *options).err


def test_expansion_adds_only_planted_pairs(simulated_atlas):
    team_leagues = {team: league for league, _, team in list_team_analogies()}
    _, *added_pairs = simulated_atlas.axis("nba", "nfl", expand=10)["pairs"]
    actual = {
        (team_leagues.get(pair["left"]), team_leagues.get(pair["right"])) for pair in added_pairs
    }
    assert actual == {("nba", "nfl")}


def test_expansion_of_planted_contrast_is_accepted(client):
    axis = client.get("/axis?left=nba&right=nfl&expand=5").json()
    assert axis["expansion"]["used"]
    assert len(axis["pairs"]) == 5
    assert axis["expansion"]["agreement"] == pytest.approx(axis["agreement"], abs=0.005)

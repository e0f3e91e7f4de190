"""Axes, comparisons of periods, overlaps and clusters."""

import json

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array
from scipy.stats import zscore
from scipy.stats.contingency import odds_ratio

from subatlas.errors import Unsupported
from subatlas.pipeline.plan import BuildPlan
from subatlas.simulator import list_team_analogies
from subatlas.simulator.catalogue import HOBBY_SUBREDDITS
from subatlas.studies.periods import measure_associations
from subatlas_loaders.readers.source import open_source
from tests.support.factories import (
    BAKING_SUBREDDITS,
    RACING_SUBREDDITS,
    AtlasWrapper,
    build_test_atlas,
    get_result_names,
    make_comment_line,
    make_count_table,
    make_two_clusters_table,
)


def test_league_axis_separates_teams(run_cli, simulated_atlas):
    pole_options = ("--left", "nba", "--right", "nfl")
    run_cli(
        "axis", *pole_options, "--out", "axis.csv", "--snapshot", simulated_atlas.snapshot.directory
    )
    table = pl.read_csv("axis.csv")
    assert table.columns == ["subreddit", "score", "z"]
    assert table["z"].to_numpy() == pytest.approx(zscore(table["score"]), abs=1e-4)
    score_by_subreddit = dict(table.drop("z").rows())
    nba_scores = [
        score_by_subreddit[team] for league, _, team in list_team_analogies() if league == "nba"
    ]
    nfl_scores = [
        score_by_subreddit[team] for league, _, team in list_team_analogies() if league == "nfl"
    ]
    assert max(nba_scores) < min(nfl_scores)


@pytest.mark.parametrize(
    "query_string", ["left=nba&right=nba", "left=nba&left=nhl&right=nfl", "left=nba"]
)
def test_axis_rejects_equal_or_unpaired_poles(client, query_string):
    assert client.get(f"/axis?{query_string}").status_code == 422


def test_association_matches_sample_odds_ratio():
    membership_patterns = [[1, 1, 1], [1, 0, 1], [0, 1, 1], [0, 0, 1]]
    user_subreddits = csr_array(np.repeat(membership_patterns, [300, 700, 200, 1800], axis=0))
    expected = odds_ratio([[300, 700], [200, 1800]], kind="sample").statistic
    actual = np.exp(measure_associations(user_subreddits, 0).log_odds_ratios[1])
    assert actual == pytest.approx(expected, rel=0.005)


def test_compare_finds_only_planted_change(run_cli, tmp_path, simulated_atlas, simulated_dump_path):
    def list_gained_and_lost(atlas, subreddit):
        options = (
            "--split-at",
            "2023-07-01",
            "--json",
            "--data",
            atlas.snapshot.directory.parents[1],
        )
        response = json.loads(run_cli("compare", subreddit, *options).out)
        assert response["ties_tested"] > 5
        return [[row["subreddit"] for row in response[change]] for change in ("gained", "lost")]

    for subreddit in ("nba", "chicago", "Cooking", "AskReddit"):
        assert list_gained_and_lost(simulated_atlas, subreddit) == [[], []]

    # A third of the nba users comment in wildhockey before the split, and in Cooking after it.
    with open_source(simulated_dump_path) as source:
        records = pl.read_ndjson(b"".join(source.iter_blocks()))
    authors = records.filter(subreddit="nba")["author"].unique().sort()[::3]
    planted_lines = "".join(
        make_comment_line(f"{subreddit}{author}", author, subreddit=subreddit, day=day)
        for author in authors
        for subreddit, day in (("wildhockey", 10), ("Cooking", 300))
    )
    plan = BuildPlan(skip=["comments", "text", "map", "hybrid", "glove"])
    changed_atlas = build_test_atlas(
        tmp_path / "changed", simulated_dump_path, planted_lines, plan=plan
    )
    assert list_gained_and_lost(changed_atlas, "nba") == [["Cooking"], ["wildhockey"]]


def test_axis_expansion_adds_parallel_pairs(simulated_atlas):
    response = simulated_atlas.axis("nba", "nfl", expand=5)
    league_by_subreddit = {team: league for league, _, team in list_team_analogies()}
    league_by_subreddit |= {"nba": "nba", "nfl": "nfl"}
    league_pairs = [
        (league_by_subreddit.get(pair["left"]), league_by_subreddit.get(pair["right"]))
        for pair in response["pairs"]
    ]
    assert len(league_pairs) == 5
    assert league_pairs.count(("nba", "nfl")) >= 4
    assert (
        response["agreement"]
        > simulated_atlas.axis(["nba", "Cooking"], ["nfl", "rust"])["agreement"]
    )
    assert simulated_atlas.axis("nba", "nfl")["agreement"] is None


def test_axis_error_names_every_unknown_pole(client):
    response = client.get("/axis?left=nowhere&left=nba&right=nfl&right=neither")
    assert response.status_code == 404
    assert "nowhere" in response.json()["detail"]
    assert "neither" in response.json()["detail"]


def test_overlap_matches_set_operations(simulated_atlas):
    matrix, user_names, subreddit_names = simulated_atlas.activity()
    users_by_subreddit = {
        name: set(matrix[:, [column]].nonzero()[0]) for column, name in enumerate(subreddit_names)
    }
    users_a = users_by_subreddit["nba"]
    users_b = users_by_subreddit["chicago"]
    shared_users = users_a & users_b
    expected_lift = len(shared_users) / len(users_a) / (len(users_b) / len(user_names))

    response = simulated_atlas.overlap("NBA", "r/chicago")
    assert response["shared_users"] == len(shared_users)
    assert response["jaccard"] == pytest.approx(len(shared_users) / len(users_a | users_b))
    assert response["lift"] == pytest.approx(expected_lift)
    assert get_result_names(response)[0] == "chicagobulls"
    for result in response["results"]:
        assert result["shared_users"] == len(shared_users & users_by_subreddit[result["subreddit"]])


def test_public_overlap_rejects_too_few_shared_users(tmp_path):
    rows = [(f"baker{index}", name, 1) for index in range(4) for name in ("rally", "chess")]
    rows += [(f"player{index}", "chess", 1) for index in range(10)]
    atlas = build_test_atlas(
        tmp_path, make_two_clusters_table(), make_count_table(rows), plan=BuildPlan(only=["svd"])
    )
    assert "chess" in get_result_names(atlas.overlap("bread", "rally"))
    with pytest.raises(Unsupported, match="fewer than 5 users"):
        AtlasWrapper(atlas.snapshot.directory, public=True).overlap("bread", "rally")


def test_clusters_match_planted_topics_and_follow_resolution(simulated_atlas, two_clusters_atlas):
    member_sets = {
        frozenset(cluster["members"]) for cluster in two_clusters_atlas.clusters()["results"]
    }
    assert member_sets == {frozenset(BAKING_SUBREDDITS), frozenset(RACING_SUBREDDITS)}
    clusters = simulated_atlas.clusters()["results"]
    cooking_cluster = next(cluster for cluster in clusters if "Breadit" in cluster["members"])
    assert set(cooking_cluster["name"].split(", ")) <= set(HOBBY_SUBREDDITS["cooking"].split())
    coarse_count = len(simulated_atlas.clusters(resolution=0.1)["results"])
    fine_count = len(simulated_atlas.clusters(resolution=10)["results"])
    assert coarse_count < len(clusters) < fine_count

"""Snapshots built from an overlap table: their models, interfaces and errors."""

import json
from hashlib import sha256

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

import subatlas as api
from subatlas.models.overlap import ActivityOverlapIndex, OverlapMeasure, TableOverlapIndex
from subatlas.models.overlap_table import OverlapTable
from subatlas.models.recommenders.hybrid.model import HybridRanker
from tests.support.factories import (
    AtlasWrapper,
    build_test_atlas,
    get_result_names,
    make_two_clusters_table,
)
from tests.support.overlap_tables import (
    ADULT_SEED_NAMES,
    INFERRED_ADULT_NAME,
    SUBREDDIT_NAMES,
    TEAM_BY_LEAGUE_AND_CITY,
    generate_memberships,
    write_generated_overlap_tables,
    write_overlap_tables,
)
from tests.support.servers import create_test_client

MEMBERSHIPS = generate_memberships()
GRAM = MEMBERSHIPS.T @ MEMBERSHIPS


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    return write_generated_overlap_tables(tmp_path_factory.mktemp("tables"))


@pytest.fixture(scope="module")
def table_options(tables):
    return ["--overlaps", tables["overlaps"], "--sizes", tables["sizes"]]


@pytest.fixture(scope="module")
def atlas(tmp_path_factory, tables):
    return AtlasWrapper(
        api.build(tmp_path_factory.mktemp("data"), **tables).atlas.snapshot.directory
    )


@pytest.mark.parametrize("measure", OverlapMeasure)
def test_table_index_equals_index_of_the_memberships(measure):
    shared_user_counts = csr_array((GRAM - np.diag(GRAM.diagonal())).astype(np.int32))
    table = OverlapTable(SUBREDDIT_NAMES, GRAM.diagonal().astype(np.int32), shared_user_counts)
    actual, actual_counts = TableOverlapIndex(table).find_nearest(measure, len(SUBREDDIT_NAMES))
    expected, expected_counts = ActivityOverlapIndex(csr_array(MEMBERSHIPS)).find_nearest(
        measure, len(SUBREDDIT_NAMES)
    )
    assert actual.toarray() == pytest.approx(expected.toarray())
    assert actual_counts.tolist() == expected_counts.tolist()


def test_league_plus_city_finds_the_team(atlas):
    assert {
        terms: get_result_names(atlas.analogy(terms))[0] for terms in TEAM_BY_LEAGUE_AND_CITY
    } == TEAM_BY_LEAGUE_AND_CITY


def test_confidence_is_low_for_terms_with_one_pair(tmp_path):
    # Two unrelated small subreddits, each paired with r/nba alone.
    gram = np.pad(GRAM, (0, 2))
    gram[-2:, -2:] = 20 * np.eye(2)
    gram[0, -2:] = gram[-2:, 0] = 10
    tables = write_overlap_tables(tmp_path, gram, [*SUBREDDIT_NAMES, "knots", "ferns"])
    local_atlas = api.build(tmp_path / "data", only="svd", **tables)
    assert local_atlas.analogy(["knots", "ferns"]).attrs["confidence"] < 0.2
    assert local_atlas.analogy(["nba", "chicago"]).attrs["confidence"] > 0.7


def test_neighbours_report_shared_user_counts_from_table(atlas):
    results = atlas.similar("nba", k=5)["results"]
    assert [result["subreddit"].endswith("_nba_team") for result in results] == [True] * 5
    expected = [
        GRAM[SUBREDDIT_NAMES.index("nba"), SUBREDDIT_NAMES.index(result["subreddit"])]
        for result in results
    ]
    assert [result["shared_users"] for result in results] == expected


def test_recommendation_scores_equal_closed_form_ease(atlas):
    user_counts = GRAM.diagonal()
    precision = np.linalg.inv(GRAM + np.diag(0.5 * user_counts + 45))
    weights = -precision / precision.diagonal()
    liked_rows = [SUBREDDIT_NAMES.index("nba"), SUBREDDIT_NAMES.index("chicago")]
    expected = weights[liked_rows].sum(axis=0) * (user_counts / user_counts.min()) ** -0.15
    results = atlas.recommend_for({"nba": 1, "chicago": 1})["results"]
    assert [result["score"] for result in results] == pytest.approx(
        [expected[SUBREDDIT_NAMES.index(result["subreddit"])] for result in results], abs=1e-4
    )
    assert results[0]["subreddit"] == TEAM_BY_LEAGUE_AND_CITY["nba", "chicago"]
    assert sorted(results[0]["because"]) == ["chicago", "nba"]


def test_dislike_lowers_related_subreddits(atlas):
    def get_score(**options):
        results = atlas.recommend_for("chicago", k=30, **options)["results"]
        scores = {result["subreddit"]: result["score"] for result in results}
        return scores[TEAM_BY_LEAGUE_AND_CITY["nba", "chicago"]]

    assert get_score(dislike="nba") < 0.8 * get_score()


def test_indefinite_table_gets_a_penalty_that_makes_it_invertible(tmp_path):
    # A star: every leaf has the hub's users, and the pairs between leaves are omitted.
    gram = 1000 * np.eye(10, dtype=int)
    gram[0, 1:] = gram[1:, 0] = 1000
    tables = write_overlap_tables(tmp_path, gram, [f"s{index}" for index in range(10)])
    star_atlas = api.build(tmp_path / "data", only="hybrid", **tables)
    expected = 0.5 - np.linalg.eigvalsh(gram / 1000).min()
    config = star_atlas.atlas.snapshot.open_section(HybridRanker).config
    assert config.l2_penalty_per_user == pytest.approx(expected, rel=0.02)
    assert star_atlas.recommend_for("s1")["subreddit"][0] == "s0"


def test_adult_subreddits_are_inferred_and_hidden(atlas):
    adult_names = {*ADULT_SEED_NAMES, INFERRED_ADULT_NAME}
    assert set(atlas.snapshot.subreddits.get_names(atlas.visibility.adult_mask)) == adult_names
    assert set(get_result_names(atlas.map())) == set(SUBREDDIT_NAMES) - adult_names
    assert adult_names.isdisjoint(get_result_names(atlas.recommend_for("gonewild")))


def test_suggestive_name_with_few_pairs_is_adult(tmp_path):
    gram = np.array([[900, 20, 20], [20, 50, 0], [20, 0, 40]])
    tables = write_overlap_tables(tmp_path, gram, ["askreddit", "lingerie", "knots"])
    local_atlas = api.build(tmp_path / "data", only="popularity", **tables)
    assert local_atlas.atlas.visibility.adult_mask.tolist() == [False, True, False]


def test_single_pair_builds(tmp_path):
    tables = write_overlap_tables(tmp_path, np.array([[30, 12], [12, 20]]), ["nba", "nfl"])
    local_atlas = api.build(tmp_path / "data", **tables)
    assert local_atlas.similar("nba")["subreddit"].tolist() == ["nfl"]
    assert local_atlas.recommend_for("nfl")["because"].tolist() == [["nfl"]]


def test_status_has_null_for_unknown_counts(atlas, tables):
    status = atlas.status()
    assert [status[key] for key in ("users", "comments", "subreddits")] == [
        None,
        None,
        len(SUBREDDIT_NAMES),
    ]
    assert status["overlap_pairs"] == np.count_nonzero(np.triu(GRAM, 1))
    expected = {str(path): sha256(path.read_bytes()).hexdigest() for path in tables.values()}
    assert {source["path"]: source["sha256"] for source in status["inputs"]} == expected
    assert atlas.subreddit("nba")["comments"] is None


def test_http_serves_community_routes_and_rejects_user_routes(atlas):
    with create_test_client(atlas) as client:
        for path in (
            "/analogy?plus=nba&plus=chicago&method=glove",
            "/recommendations?subreddit=nba&model=jaccard&novelty=0.5",
            "/axis?left=nba&right=nfl&expand=3",
            "/topic?q=chicago",
            "/clusters?resolution=2",
        ):
            assert client.get(path).json()["results"], path
        starter_list = client.post("/recommendations", json={"queries": [{}]}).json()["answers"][0]
        assert len(starter_list["results"]) == 10
        for path in ("/users/ada/recommendations", "/users/ada", "/overlap?a=nba&b=nfl"):
            response = client.get(path)
            assert (response.status_code, "overlap table" in response.text) == (409, True), path


@pytest.mark.parametrize(
    "command",
    [
        "recommend ada",
        "recommend --all --out all.csv",
        "recommend --subreddit nba --model knn",
        "recommend --subreddit nba --model network",
        "analogy --plus nba --plus chicago --resamples 3",
        "axis --left nba --right nfl --resamples 3",
        "overlap nba nfl",
        "timeline nba",
        "compare nba --split-at 2020-01-01",
        "update",
        "update missing.csv",
        *(f"export {table} --out table.csv" for table in ("users", "activity", "comments")),
        "export graph --out graph.graphml",
    ],
)
def test_command_that_needs_users_is_rejected(run_cli, atlas, command):
    result = run_cli(*command.split(), "--data", atlas.data_directory)
    assert (result.status, result.out) == (1, "")
    assert "overlap table" in result.err


@pytest.mark.parametrize(
    "option",
    ["--since 2020-01-01", "--sample 0.5", "--min-comments 2", "--graph tigergraph", "--only knn"],
)
def test_record_option_is_rejected_with_overlaps(run_cli, table_options, option):
    result = run_cli("build", *table_options, *option.split())
    assert result.status == 2 and option.split()[0] in result.err


def test_overlaps_requires_sizes(run_cli, table_options):
    result = run_cli("build", *table_options[:2])
    assert result.status == 2 and "--sizes" in result.err


def test_exported_tables_rebuild_the_same_snapshot(atlas, tmp_path):
    tables = {"overlaps": tmp_path / "pairs.parquet", "sizes": tmp_path / "sizes.csv"}
    atlas.export("cooccurrence", tables["overlaps"])
    atlas.export("subreddits", tables["sizes"])
    assert pl.read_csv(tables["sizes"])["comments"].null_count() == len(SUBREDDIT_NAMES)
    rebuilt_atlas = api.build(tmp_path / "data", out=tmp_path / "unpublished", **tables)
    assert rebuilt_atlas.atlas.snapshot.manifest.files == atlas.snapshot.manifest.files
    assert not (tmp_path / "data/snapshots/CURRENT").exists()


def test_evaluation_and_report_work(run_cli, atlas, tmp_path):
    cases = "".join(
        f"{league},+,{city},{team}\n" for (league, city), team in TEAM_BY_LEAGUE_AND_CITY.items()
    )
    (tmp_path / "cases.csv").write_text(cases)
    result = run_cli("evaluate", "analogies", "cases.csv", "--json", "--data", atlas.data_directory)
    assert json.loads(result.out)["methods"]["svd"]["top1"] == len(TEAM_BY_LEAGUE_AND_CITY)
    assert run_cli("report", "--out", "report.html", "--data", atlas.data_directory).status == 0
    report = (tmp_path / "report.html").read_text()
    assert 'id="map"' in report and "overlap table" in report
    assert "<b>0</b>" not in report
    (league, _), team = next(iter(TEAM_BY_LEAGUE_AND_CITY.items()))
    pair = (league, team)
    expected = GRAM[tuple(map(SUBREDDIT_NAMES.index, pair))]
    assert api.Local(atlas.atlas).plot("overlap", pair).table["shared_users"].tolist() == [expected]


def test_published_atlas_gives_same_results_and_has_no_input_path(tmp_path):
    memberships = generate_memberships()
    tables = write_overlap_tables(tmp_path, memberships.T @ memberships, min_count=5)
    atlas = AtlasWrapper(api.build(tmp_path / "data", **tables).atlas.snapshot.directory)
    published = AtlasWrapper(atlas.publish(tmp_path / "public").atlas.snapshot.directory)
    assert published.analogy(["nba", "chicago"]) == atlas.analogy(["nba", "chicago"])
    assert published.recommend_for("nba") == atlas.recommend_for("nba")
    for path in (tmp_path / "public").rglob("*.json"):
        assert str(tables["sizes"]) not in path.read_text()


def test_rollback_restores_users_after_forget(run_cli, table_options, tmp_path):
    data_options = ["--data", build_test_atlas(tmp_path, make_two_clusters_table()).data_directory]
    result = run_cli("build", *table_options, "--only", "hybrid", *data_options)
    assert result.status == 0 and "subatlas rollback" in result.err
    assert run_cli("forget", "baker1", *data_options).status == 0
    assert run_cli("recommend", "--subreddit", "nba", *data_options).status == 0
    assert run_cli("rollback", *data_options).status == 0
    assert "sourdough" in run_cli("recommend", "ada", "-k", 1, *data_options).out
    assert "no user 'baker1'" in run_cli("recommend", "baker1", *data_options).err

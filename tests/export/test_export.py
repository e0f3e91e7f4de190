"""Exported tables have the expected rows, and NetworkX and gensim read the other exports."""

import shutil
from datetime import date

import networkx as nx
import numpy as np
import polars as pl
import pytest
from gensim.models import KeyedVectors

from subatlas.errors import Unsupported
from subatlas.export import graphs, tables
from subatlas.query.atlas import Atlas
from subatlas.query.requests import RecommendationOptions
from subatlas.snapshot.manifest import USER_DIRECTORY
from tests.support.factories import build_test_atlas, make_comment_line


@pytest.fixture(scope="module")
def thread_atlas(tmp_path_factory):
    """An atlas in which one user has a subreddit's name, and another's name contains XML."""
    dump = (
        make_comment_line("a", "nba")
        + make_comment_line("b", "<b>&", "a")
        + make_comment_line("c", "[deleted]", "b")
    )
    dump += make_comment_line("d", "nba", subreddit="nfl")
    return build_test_atlas(tmp_path_factory.mktemp("thread"), dump, cooccurrence_min_comments=1)


@pytest.mark.parametrize(
    ("export_name", "columns", "expected_rows"),
    [
        (
            "subreddits",
            "subreddit users comments adult",
            [("nba", 2, 2, False), ("nfl", 1, 1, False)],
        ),
        (
            "activity",
            "author subreddit count",
            [("<b>&", "nba", 1), ("nba", "nba", 1), ("nba", "nfl", 1)],
        ),
        ("cooccurrence", "subreddit other users", [("nba", "nfl", 1), ("nfl", "nba", 1)]),
        (
            "comments",
            "id parent_id user degree",
            [
                ("t1_a", None, "nba", 1),
                ("t1_b", "t1_a", "<b>&", 2),
                ("t1_c", "t1_b", None, 1),
                ("t1_d", None, "nba", 0),
            ],
        ),
    ],
)
def test_exported_table_has_expected_rows(
    run_cli, thread_atlas, export_name, columns, expected_rows
):
    run_cli(
        "export", export_name, "--out", "table.csv", "--snapshot", thread_atlas.snapshot.directory
    )
    assert sorted(pl.read_csv("table.csv").select(columns.split()).rows()) == expected_rows


def test_last_active_is_date_or_null(thread_atlas, two_clusters_atlas):
    assert (
        next(tables.iter_subreddit_batches(thread_atlas))["last_active"].to_list()
        == [date(2023, 1, 1)] * 2
    )
    assert (
        next(tables.iter_subreddit_batches(two_clusters_atlas))["last_active"].to_list()
        == [None] * 8
    )


@pytest.mark.parametrize("model", ["hybrid", "jaccard"])
def test_batched_recommendations_match_single_user_results(simulated_atlas, monkeypatch, model):
    monkeypatch.setattr(tables, "MAX_USERS_PER_BATCH", 100)
    monkeypatch.setattr(tables, "USERS_PER_TASK", 30)
    table = pl.concat(
        tables.iter_recommendation_batches(simulated_atlas, RecommendationOptions(k=3, model=model))
    )
    assert table.drop("score").rows() == [
        (user, rank, result["subreddit"])
        for user in simulated_atlas.snapshot.users.get_names()
        for rank, result in enumerate(
            simulated_atlas.recommend(user, k=3, model=model)["results"], 1
        )
    ]


def test_snapshot_without_user_data_exports_only_subreddit_tables(thread_atlas, tmp_path):
    shutil.copytree(
        thread_atlas.snapshot.directory,
        tmp_path / "copy",
        ignore=shutil.ignore_patterns(USER_DIRECTORY),
    )
    atlas = Atlas(tmp_path / "copy")
    assert "users" in next(tables.iter_subreddit_batches(atlas)).columns
    user_tables = [
        tables.iter_user_batches(atlas),
        tables.iter_activity_batches(atlas),
        tables.iter_comment_batches(atlas),
    ]
    for table in (*user_tables, tables.iter_recommendation_batches(atlas, RecommendationOptions())):
        with pytest.raises(Unsupported, match="has no user data"):
            next(table)
    with pytest.raises(Unsupported, match="has no user data"):
        graphs.serialize_user_graph(atlas)


def test_networkx_reads_user_graph(run_cli, thread_atlas):
    run_cli(
        "export", "graph", "--out", "graph.graphml", "--snapshot", thread_atlas.snapshot.directory
    )
    graph = nx.read_graphml("graph.graphml")
    assert len(graph) == 4
    assert graph.size() == 4
    assert graph.nodes["u/<b>&"]["degree"] == 1
    assert graph.edges["u/nba", "u/<b>&"] == {"relation": "interacted_with", "weight": 1}


@pytest.mark.parametrize(
    ("file_name", "read_graph"), [("n.graphml", nx.read_graphml), ("n.gexf", nx.read_gexf)]
)
def test_networkx_reads_subreddit_network(run_cli, simulated_atlas, file_name, read_graph):
    snapshot_directory = simulated_atlas.snapshot.directory
    result = run_cli("export", "network", "--out", file_name, "--snapshot", snapshot_directory)
    assert result.status == 0
    graph = read_graph(file_name)
    map_points = {point["subreddit"]: point for point in simulated_atlas.map()["results"]}
    assert graph.nodes.keys() == map_points.keys()
    assert [graph.nodes["nba"][key] for key in ("users", "cluster")] == [
        map_points["nba"][key] for key in ("users", "cluster")
    ]
    assert "x" in graph.nodes["nba"].get("viz", {}).get("position", graph.nodes["nba"])
    nearest = simulated_atlas.similar("nba")["results"][0]
    assert graph.edges["nba", nearest["subreddit"]]["weight"] >= nearest["score"] * 0.999


@pytest.mark.parametrize("file_name", ["vectors.txt", "vectors.bin"])
def test_gensim_reads_exported_vectors(run_cli, simulated_atlas, file_name):
    run_cli(
        "export", "vectors", "--out", file_name, "--snapshot", simulated_atlas.snapshot.directory
    )
    vectors = KeyedVectors.load_word2vec_format(file_name, binary=file_name.endswith("bin"))
    expected = simulated_atlas.embeddings.get_embedding("svd").get_vectors(
        [simulated_atlas.lookup.resolve_subreddit("nba")]
    )[0]
    np.testing.assert_allclose(vectors["nba"], expected, atol=1e-6)

"""End-to-end tests of the commands: their output, settings and exit statuses."""

import json
import socket
from pathlib import Path

import networkx as nx
import polars as pl
import pytest

from tests.support.factories import (
    get_result_names,
    make_comment_line,
    make_count_table,
    make_two_clusters_table,
)


@pytest.fixture
def build_from_text(run_cli):
    """Return a function that ingests the text of one input file, and builds a snapshot."""

    def ingest_and_build(content):
        Path("input").write_text(content)
        assert run_cli("ingest", "input").status == 0
        assert run_cli("build").status == 0

    return ingest_and_build


def test_ingest_json_counts_every_record(run_cli):
    Path("dump").write_text(
        make_comment_line("a", "ada") + "{oops\n" + make_comment_line("b", "bob", subreddit=None)
    )
    assert json.loads(run_cli("ingest", "dump", "--json").out) == {
        "records": 3,
        "kept": 1,
        "rejected": 1,
        "skipped": {"no subreddit": 1},
    }


def test_json_output_equals_http_body(run_cli, simulated_atlas, client):
    user = simulated_atlas.snapshot.users.get_name(0)
    snapshot_directory = simulated_atlas.snapshot.directory
    for command, route in {
        ("recommend", user): f"/users/{user}/recommendations",
        ("similar", "nba", "-k", 3): "/subreddits/nba/similar?k=3",
        ("analogy", "--plus", "nba", "--minus", "nfl"): "/analogy?plus=nba&minus=nfl",
    }.items():
        stdout = run_cli(*command, "--json", "--snapshot", snapshot_directory).out
        assert json.loads(stdout) == client.get(route).json()


@pytest.mark.parametrize("file_name", ["all.csv", "all.parquet"])
def test_recommend_all_matches_single_user_result(run_cli, build_from_text, file_name):
    build_from_text(make_two_clusters_table())
    assert run_cli("recommend", "--all", "-k", 3, "--out", file_name).status == 0
    table = pl.read_csv(file_name) if file_name.endswith("csv") else pl.read_parquet(file_name)
    assert table.columns == ["user", "rank", "subreddit", "score"]
    assert table["rank"].to_list() == [1, 2, 3] * 41
    single_user_result = json.loads(run_cli("recommend", "ada", "-k", 3, "--json").out)
    assert table.filter(user="ada")["subreddit"].to_list() == get_result_names(single_user_result)


def test_exported_user_scores_match_networkx(run_cli, build_from_text):
    build_from_text(
        make_comment_line("a", "ada")
        + make_comment_line("b", "bob", "a")
        + make_comment_line("c", "cy", "b")
        + make_comment_line("d", "di")
    )
    run_cli("export", "users", "--out", "users.csv")
    table = pl.read_csv("users.csv")
    graph = nx.Graph({"ada": ["bob"], "bob": ["cy"], "di": []})
    assert (
        ",".join(table.columns)
        == "user,degree,pagerank,closeness,betweenness,eigenvector,louvain,lpa"
    )
    assert dict(table["user", "pagerank"].rows()) == pytest.approx(
        nx.pagerank(graph, tol=1e-10, max_iter=500)
    )
    assert dict(table["user", "degree"].rows()) == dict(graph.degree)


def test_csv_export_escapes_formulas(run_cli, build_from_text):
    build_from_text(make_count_table([(name, "nba", 1) for name in ("=1+1", "-2+3", "-ada-")]))
    run_cli("export", "users", "--out", "users.csv")
    assert set(pl.read_csv("users.csv")["user"]) == {"'=1+1", "'-2+3", "-ada-"}


def test_data_directory_from_global_option_command_option_or_environment(run_cli, monkeypatch):
    Path("input").write_text(make_two_clusters_table())
    run_cli("--data", "there", "ingest", "input")
    run_cli("build", "--data", "there")
    monkeypatch.setenv("SUBATLAS_DATA", "there")
    assert json.loads(run_cli("status", "--json").out)["users"] == 41


@pytest.mark.parametrize(
    ("command", "exit_status", "expected_message"),
    [
        (["ingest", "nowhere.zst"], 1, "does not exist"),
        (["ingest", "."], 1, "holds no dumps"),
        (["build"], 1, "subatlas ingest"),
        (["serve", "--port", 0], 1, "subatlas build"),
        (["status", "--snapshot", "."], 1, "not a snapshot"),
        (["recommend", ""], 2, "USER is empty"),
        (["recommend", "ada", "--starters"], 2, "USER"),
        (["build", "--since", "2020-02-01", "--until", "2020-01-01"], 2, "must come after"),
        (["build", "--skip", "magic"], 2, "magic"),
        (["build", "--skip", "lists"], 2, "not lists"),
    ],
)
def test_failure_reports_cause_and_writes_nothing(run_cli, command, exit_status, expected_message):
    result = run_cli(*command)
    assert result.status == exit_status
    assert expected_message in result.err
    assert list(Path().iterdir()) == []


def test_port_in_use_fails_before_ingest(run_cli):
    Path("input").write_text(make_two_clusters_table())
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        result = run_cli("run", "input", "--port", occupied_socket.getsockname()[1])
    assert result.status == 1
    assert "is in use" in result.err
    assert not Path("subatlas-data").exists()


def test_settings_file_is_applied_and_unknown_key_is_reported(run_cli, build_from_text):
    Path("subatlas.toml").write_text('bots = ["ada"]')
    build_from_text(make_two_clusters_table())
    assert "no user 'ada'" in run_cli("recommend", "ada").err
    Path("subatlas.toml").write_text("sed = 1")
    assert "sed: Extra inputs" in run_cli("status").err

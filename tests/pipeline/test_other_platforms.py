"""Names from platforms other than Reddit, under the setting `reddit_names`."""

import json

import pytest

import subatlas
from subatlas.pipeline.details import truncate_text
from subatlas.pipeline.name_redaction import redact_account_names
from subatlas.pipeline.overlap_reader import read_overlap_table
from subatlas_loaders.common.name_lists import read_names
from subatlas_loaders.store.manifest import Store
from subatlas_loaders.store.record_files import scan_records
from tests.support.factories import make_comment_line, make_count_table

TECHNOLOGY = "technology@lemmy.world"
NAMES = (TECHNOLOGY, "u_boats", "sci-fi@lemmy.ml", "gonewild@lemmy.ml")
ADA = "ada@mastodon.social"
BUILD_ARGUMENTS = ("build", "--only", "popularity")


@pytest.fixture
def table_path(tmp_path):
    rows = [(f"user{index}@lemmy.ml", name, 3) for index in range(12) for name in NAMES]
    path = tmp_path / "activity.csv"
    path.write_text(make_count_table([*rows, (ADA, TECHNOLOGY, 2), ("boats", TECHNOLOGY, 1)]))
    return path


def test_choice_at_ingest_holds_for_later_commands(run_cli, monkeypatch, tmp_path, table_path):
    with monkeypatch.context() as patch:
        patch.setenv("SUBATLAS_REDDIT_NAMES", "false")
        assert run_cli("ingest", table_path).status == 0
    assert "u_*" not in run_cli(*BUILD_ARGUMENTS).err
    result = run_cli("recommend", ADA, "--model", "popularity", "--details", "--json")
    # The catalogue marks gonewild as adult.
    assert {row["subreddit"]: row["url"] for row in json.loads(result.out)["results"]} == {
        "u_boats": None,
        "sci-fi@lemmy.ml": "https://lemmy.ml/c/sci-fi",
    }

    assert run_cli("publish", "--out", "public").status == 0
    profile = subatlas.open(tmp_path / "public").subreddit("u_boats").iloc[0]
    assert (profile["users"], profile["url"]) == (12, None)

    comment = make_comment_line("a", "cy", subreddit="u_boats", body=f"Thanks, @{ADA}.")
    (tmp_path / "new.json").write_text(comment)
    assert run_cli("update", "new.json").status == 0
    for user in (ADA, "boats"):
        assert run_cli("forget", user).status == 0
    records = scan_records(Store(tmp_path / "subatlas-data").list_record_files()).collect()
    assert records["text"].drop_nulls().to_list() == ["Thanks, @[…]."]
    assert records.filter(subreddit="u_boats").height == 13
    assert ADA not in records["author"]


def test_dropped_profile_pages_are_reported(run_cli, monkeypatch, table_path):
    run_cli("ingest", table_path)
    message = run_cli(*BUILD_ARGUMENTS).err
    assert "Left out 12 records in subreddits named u_*" in message
    assert "reddit_names = false" in message
    assert "boats" not in message

    monkeypatch.setenv("SUBATLAS_REDDIT_NAMES", "false")
    result = run_cli("update")
    assert result.status == 1
    assert "reddit_names is false" in result.err


def test_overlap_table_keeps_names(tmp_path):
    (tmp_path / "pairs").write_text(f"a,b,count\nu_boats,{TECHNOLOGY},12\n")
    (tmp_path / "sizes").write_text(f"subreddit,size\nu_boats,20\n{TECHNOLOGY},30\n")
    table, _ = read_overlap_table(tmp_path / "pairs", tmp_path / "sizes", reddit_names=False)
    assert table.names == [TECHNOLOGY, "u_boats"]


def test_name_with_host_is_not_taken_for_a_file():
    assert read_names(f"{TECHNOLOGY}, {ADA}") == {TECHNOLOGY, ADA}


def test_descriptions_lose_accounts_with_hosts():
    assert redact_account_names([f"Ask @{ADA}, or {ADA}."], {ADA}.intersection) == [
        "Ask @[…], or […]."
    ]
    assert truncate_text(f"Moderated by {ADA}", max_length=28) == "Moderated by…"

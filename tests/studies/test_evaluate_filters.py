"""`evaluate recommendations` under the filters of the current snapshot, and its read options."""

import json
from pathlib import Path

import numpy as np
import pytest

from subatlas.snapshot.reader import Snapshot
from subatlas.snapshot.repository import SnapshotRepository
from subatlas.snapshot.sections import Activity
from tests.support.factories import make_comment_line, make_count_table, make_two_clusters_table

SPLIT_DAY = 20
SPLIT_OPTIONS = ("--split-at", "2023-01-21")
RECORDS = [
    (f"user{user}", f"sub{subreddit}", day)
    for user, subreddit, day in np.random.default_rng(0)
    .integers(0, (40, 12, 40), (400, 3))
    .tolist()
]


def write_records(path, records):
    """Write one comment to `path` for each (author, subreddit, day) of `records`."""
    lines = (
        make_comment_line(f"{path}{index}", author, subreddit=subreddit, day=day)
        for index, (author, subreddit, day) in enumerate(records)
    )
    Path(path).write_text("".join(lines))


def count_scored_users(records):
    """Count the users active before `SPLIT_DAY` who join another subreddit from that day on."""
    training_pairs = {(author, subreddit) for author, subreddit, day in records if day < SPLIT_DAY}
    new_pairs = {(author, subreddit) for author, subreddit, _ in records} - training_pairs
    return len({author for author, _ in training_pairs} & {author for author, _ in new_pairs})


def run_evaluation(subatlas, *options):
    """Run `evaluate recommendations` with `options`, and return its JSON result."""
    command_result = subatlas("evaluate", "recommendations", "--json", *options)
    assert command_result.status == 0, command_result.err
    return json.loads(command_result.out)


@pytest.fixture
def run_build(run_cli):
    """Ingest `RECORDS`, and return a function that builds `popularity` with more options."""
    write_records("records", RECORDS)
    run_cli("ingest", "records")

    def build_popularity(*options):
        assert run_cli("build", "--only", "popularity", *options).status == 0

    return build_popularity


def test_evaluation_applies_build_subreddits_and_dates(run_cli, run_build):
    subreddits = [f"sub{index}" for index in range(6)]
    run_build(
        "--subreddits", ",".join(subreddits), "--since", "2023-01-11", "--until", "2023-01-31"
    )
    expected_records = [
        (author, subreddit, day)
        for author, subreddit, day in RECORDS
        if subreddit in subreddits and 10 <= day < 30
    ]
    write_records("filtered", expected_records)
    run_cli("ingest", "filtered", "--data", "reference")
    result = run_evaluation(run_cli, *SPLIT_OPTIONS)
    assert result["users"] == count_scored_users(expected_records) < count_scored_users(RECORDS)
    reference = run_evaluation(run_cli, *SPLIT_OPTIONS, "--data", "reference")
    assert result["models"]["popularity"] == reference["models"]["popularity"]
    assert "6 subreddits" in result["split"]
    assert "--since" in run_cli("evaluate", "recommendations", "--split-at", "2023-01-05").err


def test_split_at_end_of_build_period_tests_on_later_records(run_cli, run_build):
    run_build("--until", "2023-01-21")
    assert run_evaluation(run_cli, *SPLIT_OPTIONS)["users"] == count_scored_users(RECORDS)


def test_test_file_scores_snapshot_users(run_cli, run_build, monkeypatch):
    run_build("--sample", 0.6, "--min-comments", 9)
    snapshot = Snapshot(SnapshotRepository(Path("subatlas-data")).get_current())
    expected_count = snapshot.open_section(Activity).counts.shape[0]
    Path("test").write_text(make_count_table((f"user{index}", "unseen", 1) for index in range(40)))
    monkeypatch.setenv("SUBATLAS_SEED", "5")
    assert run_evaluation(run_cli, "--test", "test")["users"] == expected_count < 30


def test_excluded_users_must_be_given_again(run_cli, run_build):
    excluded_users = [f"user{index}" for index in range(10)]
    run_build("--without-users", ",".join(excluded_users))
    for options in ((), ("--without-users", "user1,user2")):
        command_result = run_cli("evaluate", "recommendations", *SPLIT_OPTIONS, *options)
        assert command_result.status != 0 and "the same --without-users" in command_result.err
    result = run_evaluation(run_cli, *SPLIT_OPTIONS, "--without-users", ",".join(excluded_users))
    included_records = [record for record in RECORDS if record[0] not in excluded_users]
    assert result["users"] == count_scored_users(included_records)
    assert "user1" not in Path("subatlas-data/evaluations/recommendations.json").read_text()


def test_report_omits_result_for_other_filters(run_cli, run_build):
    run_build("--min-comments", 9)
    run_evaluation(run_cli, *SPLIT_OPTIONS)
    run_cli("report", "--out", "same.html")
    run_build()
    run_cli("report", "--out", "other.html")
    assert "bootstrap intervals" in Path("same.html").read_text()
    assert "bootstrap intervals" not in Path("other.html").read_text()


def test_suggested_date_format_resolves_ambiguous_test_file(run_cli):
    Path("train").write_text(make_two_clusters_table())
    Path("test").write_text("author,subreddit,date\nada,sourdough,01/02/2023\n")
    run_cli("ingest", "train")
    error = run_cli("evaluate", "recommendations", "--test", "test").err
    assert "--date-format '%m/%d/%Y'" in error
    assert run_evaluation(run_cli, "--test", "test", "--date-format", "%m/%d/%Y")["users"] == 1
    command_result = run_cli("evaluate", "recommendations", *SPLIT_OPTIONS, "--encoding", "cp1252")
    assert "only to a --test file" in command_result.err

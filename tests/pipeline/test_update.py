"""`update` gives the counts of a rebuild, with the models that are already trained."""

import json
from pathlib import Path
from typing import get_args

import pytest

from subatlas.choices import ModelName
from subatlas.snapshot.sections import Activity, Replies, Subreddits
from subatlas.snapshot.writer import SnapshotWriter
from tests.support.checked_commands import run_checked
from tests.support.factories import (
    AtlasWrapper,
    get_result_names,
    make_comment_line,
    make_count_table,
    make_two_clusters_table,
)
from tests.support.snapshots import open_current_snapshot


def get_aggregates(snapshot):
    """Return the aggregates of `snapshot` in a form that does not depend on subreddit order."""
    user_names = snapshot.users.get_names()
    subreddit_names = snapshot.subreddits.all_names
    activity = snapshot.open_section(Activity)
    subreddits = snapshot.open_section(Subreddits)
    manifest = snapshot.manifest
    entries = activity.counts.tocoo()
    last_seen_times = [0] * entries.nnz if activity.last_seen is None else activity.last_seen
    entry_values = zip(entries.row, entries.col, activity.weights, last_seen_times, strict=True)
    return (
        user_names,
        {
            (user_names[row], subreddit_names[column]): (weight, time)
            for row, column, weight, time in entry_values
        },
        dict(snapshot.open_section(Replies).counts.todok().items()),
        set(
            zip(
                subreddit_names,
                subreddits.user_counts,
                subreddits.comment_counts,
                subreddits.last_active,
                strict=True,
            )
        ),
        (manifest.counts, manifest.duplicate_count, manifest.first_day, manifest.last_day),
    )


@pytest.fixture
def lines(simulated_lines):
    return simulated_lines[:5000]


@pytest.mark.parametrize(
    ("old_slice", "new_slice", "new_file_name", "options"),
    [
        (slice(4000), slice(4000, None), "new.json", []),
        (slice(4000), slice(3500, None), "new.json", []),
        (slice(2000, None), slice(2200), "new.json", []),
        (slice(4000), slice(None), "old.json", []),
        (slice(4000), slice(3500, None), "new.json", ["--min-comments=3"]),
        (slice(4000), slice(3500, None), "new.json", ["--sample=0.5"]),
    ],
    ids=["later", "overlapping", "earlier", "grown", "min-comments", "sample"],
)
def test_update_counts_match_rebuild(run_cli, lines, old_slice, new_slice, new_file_name, options):
    build_command = ("build", "--only=replies", *options)
    Path("old.json").write_text("".join(lines[old_slice]))
    run_checked(run_cli, "ingest", "old.json")
    run_checked(run_cli, *build_command)
    initial_aggregates = get_aggregates(open_current_snapshot())
    Path(new_file_name).write_text("".join(lines[new_slice]))
    run_checked(run_cli, "update", new_file_name)
    updated_aggregates = get_aggregates(open_current_snapshot())
    run_checked(run_cli, *build_command)
    assert updated_aggregates == get_aggregates(open_current_snapshot()) != initial_aggregates


def test_new_users_and_subreddits_are_served_by_all_models(run_cli, lines):
    Path("old.json").write_text("".join(lines))
    run_checked(run_cli, "ingest", "old.json")
    run_checked(run_cli, "build")
    previous_atlas = AtlasWrapper(open_current_snapshot().directory)
    existing_user = previous_atlas.snapshot.users.get_name(5)
    existing_subreddit = previous_atlas.snapshot.subreddits.get_name(30)
    subreddit_names = (existing_subreddit, "brandnew", "nsfw_brandnew")
    Path("new.json").write_text(
        "".join(
            make_comment_line(
                f"n{index}{subreddit}", f"aa_new{index}", subreddit=subreddit, day=400
            )
            for index in range(30)
            for subreddit in subreddit_names
        )
        + make_comment_line("x", "zz_new", subreddit=existing_subreddit, day=400)
    )
    run_checked(run_cli, "update", "new.json")
    atlas = AtlasWrapper(open_current_snapshot().directory)

    recommended_names = get_result_names(atlas.recommend("zz_new", k=10))
    assert "brandnew" in recommended_names and "nsfw_brandnew" not in recommended_names
    assert (
        get_result_names(atlas.search("brandn"))
        == get_result_names(atlas.topic("brandnew"))[:1]
        == ["brandnew"]
    )
    assert atlas.subreddit("brandnew")["users"] == 30
    expected_profile = {**previous_atlas.user(existing_user), "snapshot": ""}
    assert {**atlas.user(existing_user), "snapshot": ""} == expected_profile
    for model in get_args(ModelName):
        assert get_result_names(atlas.recommend("aa_new0", model=model))
    assert "last training" in run_cli("similar", "brandnew").err
    for table in ("users", "subreddits", "comments", "cooccurrence"):
        run_checked(run_cli, "export", table, "--out", f"{table}.csv")
    run_checked(run_cli, "report", "--out", "report.html")

    status = json.loads(run_checked(run_cli, "status", "--json"))
    changes = status["since_training"]
    assert (changes["users"], changes["subreddits"], changes["comments"]) == (31, 2, 91)
    assert {"svd", "hybrid", "text"} <= set(changes["stale"])
    assert not status["pending"]
    run_checked(run_cli, "forget", "aa_new0")
    assert open_current_snapshot().manifest.counts.users == status["users"] - 1


@pytest.fixture
def built_two_clusters(run_cli):
    """Build `hybrid` on two clusters of users, and write `new.csv` without ingesting it."""
    Path("old.csv").write_text(make_two_clusters_table())
    Path("new.csv").write_text(make_count_table([("ADA", "Rally", 500), ("ada", "bread", 1)]))
    run_checked(run_cli, "ingest", "old.csv")
    run_checked(run_cli, "build", "--only=hybrid")


def test_update_after_interruption_changes_existing_user_recommendations(
    built_two_clusters, run_cli, monkeypatch
):
    previous_directory = open_current_snapshot().directory
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(SnapshotWriter, "write_manifest", lambda *_: 1 / 0)
        run_cli("update", "new.csv")
    assert open_current_snapshot().directory == previous_directory
    assert "nascar" not in get_result_names(AtlasWrapper(previous_directory).recommend("ada", k=1))
    run_checked(run_cli, "update", "new.csv")
    atlas = AtlasWrapper(open_current_snapshot().directory)
    counts = {entry["subreddit"]: entry["count"] for entry in atlas.user("ada")["subreddits"]}
    assert counts == {"rally": 500, "bread": 13, "baking": 12, "pastry": 12}
    assert "rally" in atlas.recommend("ada", k=4)["results"][1]["because"]
    assert "already has" in run_cli("update", "new.csv").err


def test_update_keeps_excluded_users_excluded(built_two_clusters, run_cli):
    run_checked(run_cli, "build", "--only=hybrid", "--without-users=ada")
    assert "--without-users" in run_cli("update", "new.csv").err
    assert "--without-users" in run_cli("update", "--without-users=baker1").err
    run_checked(run_cli, "ingest", "new.csv")
    run_checked(run_cli, "update", "--without-users=ada")
    assert open_current_snapshot().users.find_index("ada") is None


def test_update_drops_users_of_removed_file(built_two_clusters, run_cli):
    Path("more.csv").write_text(make_count_table([("bob", "bread", 2)]))
    run_checked(run_cli, "update", "more.csv")
    assert open_current_snapshot().users.find_index("bob") is not None
    run_checked(run_cli, "remove", "more.csv")
    assert json.loads(run_checked(run_cli, "status", "--json"))["removed"] == ["more.csv"]
    run_checked(run_cli, "update")
    assert "removed" not in run_checked(run_cli, "status")
    assert (
        open_current_snapshot().users.find_index("bob") is None
        and open_current_snapshot().manifest.counts.users == 41
    )


def test_metadata_file_sets_flags_and_changes_no_count(built_two_clusters, run_cli):
    Path("about.csv").write_text(
        "display_name,over18,public_description\nsourdough,true,Starters\n"
    )
    expected_counts = open_current_snapshot().manifest.counts
    run_checked(run_cli, "update", "about.csv")
    assert open_current_snapshot().manifest.counts == expected_counts
    assert "sourdough" not in run_checked(run_cli, "recommend", "ada")


def test_duplicate_rows_without_ids_count_once(run_cli):
    rows = [f"user{index % 7},sub{index % 3},{1_700_000_001 + index}" for index in range(40)]
    Path("old.csv").write_text("author,subreddit,created_utc\n" + "\n".join(rows[:30]))
    rows_with_text = "".join(f"{row},hello there\n" for row in rows[25:])
    Path("new.csv").write_text("author,subreddit,created_utc,body\n" + rows_with_text)
    run_checked(run_cli, "ingest", "old.csv")
    run_checked(run_cli, "build", "--only=popularity")
    run_checked(run_cli, "update", "new.csv")
    assert (
        open_current_snapshot().manifest.counts.comments,
        open_current_snapshot().manifest.duplicate_count,
    ) == (40, 5)


def test_invalid_file_does_not_block_valid_file(built_two_clusters, run_cli):
    Path("bad.csv").write_text("nothing,useful\n")
    result = run_cli("update", "bad.csv", "new.csv")
    assert result.status == 1 and "bad.csv" in result.err
    assert open_current_snapshot().manifest.training

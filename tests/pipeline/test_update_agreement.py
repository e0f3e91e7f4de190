"""`update` gives the flags and metadata of a `build`, and checks its resources."""

import json
import resource
import shutil
from pathlib import Path

import numpy as np
import pytest

from subatlas.models.safety import SafetyFlags
from subatlas.snapshot.files import save_array
from tests.support.checked_commands import run_checked
from tests.support.factories import make_comment_line, make_count_table
from tests.support.snapshots import open_current_snapshot

ADULT_SEED_NAMES = ("nsfw_one", "nsfw_two", "nsfw_three")
BUILD_COMMAND = ("build", "--only=replies")
GENERAL_ROWS = [
    (f"reader{user}", f"hobby{(user + offset) % 9}", 1)
    for user in range(300)
    for offset in range(3)
]


def get_flagged_names(flag="adult"):
    """Return the names of the subreddits that have `flag` in the current snapshot."""
    snapshot = open_current_snapshot()
    mask = getattr(snapshot.open_section(SafetyFlags), f"{flag}_mask")
    return {
        name for name, is_set in zip(snapshot.subreddits.all_names, mask, strict=True) if is_set
    }


def make_submissions(subreddit, indices, over_18, author="poster"):
    """Return JSON lines with one submission in `subreddit` for each of `indices`."""
    records = (
        {"id": f"{subreddit}{index}", "author": author, "subreddit": subreddit, "title": "A title"}
        | {"created_utc": 1_672_531_201 + index, "over_18": over_18}
        for index in indices
    )
    return "".join(json.dumps(record) + "\n" for record in records)


def ingest_and_build(subatlas, **contents):
    """Write `contents` to files named by their keywords, ingest them and build."""
    for name, content in contents.items():
        Path(name).write_text(content)
    run_checked(subatlas, "ingest", *contents)
    run_checked(subatlas, *BUILD_COMMAND)


def test_update_reclassifies_previously_too_small_subreddit(run_cli):
    seed_rows = [(f"fan{index}", name, 1) for index in range(20) for name in ADULT_SEED_NAMES]
    ingest_and_build(
        run_cli, old=make_count_table([*GENERAL_ROWS, *seed_rows, ("ada", "velvet", 1)])
    )
    assert get_flagged_names() == set(ADULT_SEED_NAMES)
    Path("new").write_text(make_count_table([(f"fan{index}", "velvet", 1) for index in range(20)]))
    run_checked(run_cli, "update", "new")
    assert get_flagged_names() == {*ADULT_SEED_NAMES, "velvet"}


def test_post_flags_count_across_old_and_new_files(run_cli):
    old_posts = make_submissions("velvet", range(2), True, "[deleted]")
    ingest_and_build(
        run_cli,
        counts=make_count_table([*GENERAL_ROWS, ("ada", "velvet", 1)]),
        old=old_posts + make_submissions("nsfw_satire", range(3), False),
    )
    Path("new").write_text(make_submissions("velvet", [2], True, "[deleted]"))
    run_checked(run_cli, "update", "new")
    assert get_flagged_names() == {"velvet"}


def describe_snapshot(subatlas):
    """Return the status, counts and subreddits that an update and a rebuild must share."""
    status = json.loads(run_checked(subatlas, "status", "--json"))
    run_checked(subatlas, "export", "subreddits", "--out", "subreddits.csv")
    return (
        {key: value for key, value in status.items() if key not in ("snapshot", "since_training")},
        open_current_snapshot().manifest.counts,
        sorted(Path("subreddits.csv").read_text().splitlines()),
    )


@pytest.mark.parametrize("has_new_file", [False, True])
@pytest.mark.parametrize("commands", [["remove extra", "remove about"], ["forget eve"]])
def test_metadata_after_deletion_matches_rebuild(run_cli, commands, has_new_file):
    eve_comments = [
        make_comment_line(f"e{index}", "eve", None, "NBA", day=200 * index) for index in range(5)
    ]
    ingest_and_build(
        run_cli,
        base=make_comment_line("a", "ada", day=5) + make_comment_line("b", "bob", "a", day=6),
        extra="".join(
            [*eve_comments, eve_comments[0], make_comment_line("x", "eve", None, "diary")]
        ),
        about="display_name,over18\nnba,true\n",
    )
    for command in commands:
        run_checked(run_cli, *command.split())
    Path("new").write_text(make_comment_line("c", "cy", "b", day=7))
    run_checked(run_cli, "update", *["new"] * has_new_file)
    updated_description = describe_snapshot(run_cli)
    assert "already has" in run_cli("update").err
    run_checked(run_cli, *BUILD_COMMAND)
    assert updated_description == describe_snapshot(run_cli)


@pytest.mark.parametrize("limit", ["memory", "disk"])
def test_update_over_resource_limit_is_rejected(run_cli, monkeypatch, limit):
    ingest_and_build(run_cli, old=make_count_table(GENERAL_ROWS))
    Path("new").write_text(make_count_table([("ada", "hobby1", 1)]))
    run_checked(run_cli, "ingest", "new")
    previous_directory = open_current_snapshot().directory
    if limit == "memory":
        monkeypatch.setenv("SUBATLAS_MEMORY", "10kB")
    else:
        usage = shutil.disk_usage(".")._replace(free=5000)
        monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    result = run_cli("update")
    assert result.status == 1
    assert "This update needs about" in result.err
    assert f"of {limit}" in result.err
    assert open_current_snapshot().directory == previous_directory


def test_array_truncated_by_a_full_disk_raises(tmp_path):
    array = np.arange(1000, dtype=np.int32)  # With its header, 32 bytes over the limit.
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, original_limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            save_array(tmp_path / "array.npy", array, link_root=tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)

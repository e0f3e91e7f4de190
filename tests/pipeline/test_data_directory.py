"""The data directory: permissions, pruning, rollback and read-only use. Also worker shutdown."""

import errno
import os
import signal
import socket
import stat
import time
from pathlib import Path

import httpx
import pytest

from subatlas.pipeline import build as build_module
from subatlas.pipeline.build import build_snapshot
from subatlas.pipeline.plan import BuildPlan
from subatlas.settings import Settings
from subatlas.snapshot.repository import SnapshotRepository
from subatlas.snapshot.sections import Activity
from tests.support.factories import build_test_atlas, create_test_store, make_comment_line
from tests.support.forgetting import FAST_PLAN
from tests.support.servers import run_server_process


def test_rolled_back_snapshot_is_not_served_again(run_cli, tmp_path):
    settings = Settings(data=create_test_store(tmp_path, make_comment_line("a", "ada")))
    first_directory = build_snapshot(settings, FAST_PLAN)
    for _ in range(3):
        build_snapshot(settings, FAST_PLAN)
        assert run_cli("rollback", "--data", settings.data).status == 0
        assert SnapshotRepository(settings.data).get_current() == first_directory


def test_pruning_keeps_unrelated_directories(tmp_path):
    data_directory = create_test_store(tmp_path, make_comment_line("a", "ada"))
    unrelated_directories = [
        data_directory / path for path in ("snapshots/0-notes", "snapshots/keep", "store/old")
    ]
    for directory in unrelated_directories:
        directory.mkdir(parents=True)
    snapshot_directories = [
        build_snapshot(Settings(data=data_directory), FAST_PLAN) for _ in range(4)
    ]
    assert all(directory.exists() for directory in unrelated_directories)
    assert SnapshotRepository(data_directory).list_snapshots() == snapshot_directories[1:]


@pytest.mark.parametrize("command", [("ingest", "dump"), ("forget", "ada"), ("demo", "--no-serve")])
def test_new_data_directory_has_owner_only_permissions(run_cli, monkeypatch, command):
    monkeypatch.setattr("subatlas.cli.serving.DEMO_COMMENT_COUNT", 200)
    monkeypatch.setattr(build_module, build_snapshot.__name__, lambda *_: None)
    Path("dump").write_text(make_comment_line("a", "ada"))
    assert run_cli(*command, "--data", "new").status == 0
    assert stat.S_IMODE(Path("new").stat().st_mode) == 0o700


def test_scores_beyond_int32_count_as_missing(tmp_path):
    dump = "".join(make_comment_line(comment_id, "ada", score=9e18) for comment_id in "ab")
    atlas = build_test_atlas(tmp_path, dump, plan=BuildPlan(), weight_by="score")
    assert atlas.snapshot.open_section(Activity).weights.tolist() == [2]


@pytest.mark.parametrize("command", ["compare", "evaluate"])
def test_study_works_on_read_only_data_directory(run_cli, tmp_path, monkeypatch, command):
    subreddit_days = [("nba", 0), ("nfl", 0), ("nba", 9), ("nhl", 9)]
    dump = "".join(
        make_comment_line(f"c{user}x{index}", f"user{user}", subreddit=subreddit, day=day)
        for user in range(10)
        for index, (subreddit, day) in enumerate(subreddit_days)
    )
    build_test_atlas(tmp_path, dump, plan=FAST_PLAN)
    data_directory = tmp_path / "data"
    original_mkdir = os.mkdir
    expected_paths = sorted(data_directory.rglob("*"))

    def reject_mkdir_in_data_directory(path, *arguments, **options):
        """Simulate a read-only file system, since permission bits do not apply to root."""
        if Path(path).resolve().is_relative_to(data_directory):
            raise OSError(errno.EROFS, os.strerror(errno.EROFS))
        original_mkdir(path, *arguments, **options)

    monkeypatch.setattr(os, "mkdir", reject_mkdir_in_data_directory)
    command_arguments = ["nba"] if command == "compare" else ["recommendations"]
    result = run_cli(
        command, *command_arguments, "--split-at", "2023-01-05", "--data", data_directory
    )
    assert result.status == 0, result.err
    assert sorted(data_directory.rglob("*")) == expected_paths


def test_workers_exit_when_the_server_is_killed(tmp_path):
    build_test_atlas(tmp_path, make_comment_line("a", "ada"), plan=FAST_PLAN)
    with run_server_process("serve", "--workers", 2, "--data", tmp_path / "data") as server:
        httpx.get(f"{server.address}/readyz", timeout=60, trust_env=False).raise_for_status()
        os.kill(server.pid, signal.SIGKILL)
        address = httpx.URL(server.address)
        deadline = time.monotonic() + 30
        with pytest.raises(ConnectionError):
            while time.monotonic() < deadline:
                socket.create_connection((address.host, address.port)).close()
                time.sleep(0.1)

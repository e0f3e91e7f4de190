"""`--out` never overwrites protected files, and its output is never ingested as new activity."""

import os
import shutil
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pytest

from subatlas.pipeline.build import build_snapshot
from subatlas.pipeline.plan import BuildPlan
from subatlas.settings import Settings
from subatlas_loaders.store.ingest import ingest_files
from subatlas_loaders.store.manifest import Store
from tests.support.factories import BAKING_SUBREDDITS, RACING_SUBREDDITS, make_comment_line
from tests.support.input_files import read_stored_records
from tests.support.servers import SUBATLAS_EXECUTABLE

TABLE_COMMANDS = [
    *(
        ("export", export_name)
        for export_name in ("users", "subreddits", "comments", "activity", "cooccurrence")
    ),
    ("recommend", "--all"),
    ("axis", "--left", "baking", "--right", "rally"),
]
NON_TABLE_COMMANDS = [("export", "vectors"), ("export", "graph"), ("report",)]
COMMENT_COUNT = 2 * 12 * 4 * 10  # clusters * users * subreddits * comments


@pytest.fixture(scope="module")
def built_directory(tmp_path_factory):
    """A directory with the input file `dump` and the built data directory `data`."""
    directory = tmp_path_factory.mktemp("built")
    memberships = [
        (f"{cluster[0]}{index}", subreddit)
        for cluster in (BAKING_SUBREDDITS, RACING_SUBREDDITS)
        for index in range(12)
        for subreddit in cluster
    ]
    lines = [
        make_comment_line(f"c{index}", user, subreddit=subreddit)
        for index, (user, subreddit) in enumerate(memberships * 10)
    ]
    (directory / "dump").write_text("".join(lines))
    ingest_files([directory / "dump"], directory / "data")
    build_snapshot(Settings(data=directory / "data"), BuildPlan())
    return directory


@pytest.fixture
def run_command(run_cli, built_directory, tmp_path):
    """Return a function that runs a command in a copy of `built_directory`."""
    shutil.copytree(built_directory, tmp_path, dirs_exist_ok=True)
    return lambda *arguments: run_cli(*arguments, "--data", "data")


def count_stored_comments(data_directory) -> int:
    """Return the sum of the `count` column in the store of `data_directory`."""
    return read_stored_records(Path(data_directory))["count"].sum()


def test_ingest_of_directory_skips_subatlas_outputs(run_command, run_cli):
    for index, command in enumerate(TABLE_COMMANDS):
        for suffix in ("csv", "parquet"):
            assert run_command(*command, "--out", f"{index}.{suffix}").status == 0
    for index, command in enumerate(NON_TABLE_COMMANDS):
        assert run_command(*command, "--out", f"{index}.html").status == 0
    shutil.copytree("data/store", "deep/backup")
    shutil.copytree("data", "deep/demo")
    Path("deep/demo/simulated-comments.zst").write_text(make_comment_line("x", "simulated"))
    Path("link").symlink_to("deep/demo/simulated-comments.zst")

    for data_directory in ("data", "fresh"):
        assert run_cli("ingest", ".", "--data", data_directory).status == 0
        assert count_stored_comments(data_directory) == COMMENT_COUNT
        assert len(Store(Path(data_directory)).parts) == 1
    for file_name in ("5.csv", "5.parquet"):  # The output of `recommend --all`.
        assert "not activity" in run_command("ingest", file_name).err


@pytest.mark.parametrize("file_name", ["activity.csv", "activity.parquet"])
def test_exported_activity_is_ingested_without_double_counting(run_command, run_cli, file_name):
    run_command("export", "activity", "--out", file_name)
    table = (pl.read_csv if file_name.endswith("csv") else pl.read_parquet)(file_name)
    assert table.columns == ["author", "subreddit", "count"]
    table.write_csv("saved-again.csv")
    assert run_command("ingest", file_name, "saved-again.csv").status == 0
    run_cli("ingest", file_name, "--data", "fresh")
    run_cli("ingest", file_name, "dump", "--data", "both")
    assert [
        count_stored_comments(data_directory) for data_directory in ("data", "fresh", "both")
    ] == [COMMENT_COUNT] * 3

    Path("some").write_text(make_comment_line("c0", "baking0", subreddit="baking"))
    result = run_cli("ingest", file_name, "some", "--data", "partly")
    assert "could count twice" in result.err
    assert count_stored_comments("partly") == 1


@pytest.mark.parametrize(
    "command", [TABLE_COMMANDS[0], *TABLE_COMMANDS[-2:], *NON_TABLE_COMMANDS], ids=" ".join
)
def test_inputs_and_data_directory_are_not_overwritten(run_command, command):
    output_path = Path("out.csv" if command in TABLE_COMMANDS else "out.html")
    Path("inputs").mkdir()
    Path("inputs/table").write_text("author,subreddit\nada,nba\n")
    run_command("ingest", "inputs/table")
    snapshot_directory = next(Path("data/snapshots").glob("*/"))
    unpublished_directory = shutil.copytree(snapshot_directory, Path("unpublished"))
    for protected_path in map(
        Path, ("inputs/table", "data/store/manifest.json", unpublished_directory / "manifest.json")
    ):
        original_content = protected_path.read_bytes()
        output_path.symlink_to(protected_path)
        result = run_command(*command, "--out", output_path)
        assert result.status == 1
        assert "Name another path" in result.err
        assert protected_path.read_bytes() == original_content
        output_path.unlink()


def test_overwrite_preserves_symlink_and_file_mode(run_command):
    target_path = Path("real.csv")
    target_path.touch(0o600)
    link_path = Path("link.csv")
    link_path.symlink_to(target_path)
    run_command("export", "users", "--out", link_path)
    assert link_path.is_symlink()
    assert stat.S_IMODE(target_path.stat().st_mode) == 0o600
    assert target_path.read_text().startswith("user,")


def test_export_writes_to_named_pipe(run_command):
    pipe_path = Path("pipe.parquet")
    os.mkfifo(pipe_path)
    with ThreadPoolExecutor() as pool:
        read_future = pool.submit(pipe_path.read_bytes)
        assert run_command("export", "users", "--out", pipe_path).status == 0
    assert pipe_path.is_fifo()
    assert pl.read_parquet(read_future.result()).height == 24


def test_export_appends_to_redirected_stdout(built_directory, tmp_path):
    log_path = tmp_path / "log"
    log_path.write_text("before\n")
    command = [
        SUBATLAS_EXECUTABLE,
        "export",
        "users",
        "--out",
        "/dev/stdout",
        "--data",
        built_directory / "data",
    ]
    with log_path.open("a") as file:
        subprocess.run(command, stdout=file, check=True)
    assert log_path.read_text().startswith("before\nuser,")


def test_unpublished_snapshot_is_private_and_outside_data_directory(run_command):
    assert run_command("build", "--out", "data/snapshots/mine").status == 1
    assert run_command("build", "--out", "unpublished").status == 0
    assert stat.S_IMODE(Path("unpublished").stat().st_mode) == 0o700

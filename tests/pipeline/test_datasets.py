"""`demo --dataset`, with generated files on a loopback mirror."""

import json
from dataclasses import replace
from hashlib import sha256

import pytest

from subatlas.pipeline.datasets import DATASETS, PinnedFile
from tests.support.overlap_tables import (
    TEAM_BY_LEAGUE_AND_CITY,
    serve_directory,
    write_generated_overlap_tables,
)

DEMO_COMMAND = ("demo", "--dataset", "reddit-2016", "--no-serve")
DATA_DIRECTORY = "subatlas-data/reddit-2016"


@pytest.fixture
def requested_paths(tmp_path, monkeypatch):
    """Pin the data set to generated files in `tmp_path`, and serve those as its mirror."""
    pinned_files = {
        role: PinnedFile(path.name, path.stat().st_size, sha256(path.read_bytes()).hexdigest())
        for role, path in write_generated_overlap_tables(tmp_path).items()
    }
    with serve_directory(tmp_path) as (base_url, paths):
        dataset = replace(DATASETS["reddit-2016"], base_url=f"{base_url}/source", **pinned_files)
        monkeypatch.setitem(DATASETS, "reddit-2016", dataset)
        monkeypatch.setenv("SUBATLAS_DATASET_MIRROR", base_url.replace("//", "//ada:secret@") + "/")
        yield paths


def test_demo_builds_and_credits_the_author(run_cli, requested_paths, tmp_path):
    result = run_cli(*DEMO_COMMAND)
    assert result.status == 0
    assert "Max Woolf, MIT" in result.err
    assert requested_paths == ["/overlaps.csv", "/sizes.csv"]
    analogy_result = run_cli(
        "analogy", "--plus", "nba", "--plus", "chicago", "--data", DATA_DIRECTORY
    )
    assert analogy_result.out.split()[1] == TEAM_BY_LEAGUE_AND_CITY["nba", "chicago"]
    assert run_cli("publish", "--out", "public", "--data", DATA_DIRECTORY).status == 0
    status = json.loads((tmp_path / "public/site/data/status.json").read_text())
    assert "Max Woolf" in status["credit"] and not status["simulated"]
    assert "secret" not in (tmp_path / "public/manifest.json").read_text()


def test_cache_is_reused_until_it_is_corrupt(run_cli, requested_paths, tmp_path, monkeypatch):
    def count_snapshots():
        return len(list((tmp_path / DATA_DIRECTORY).glob("snapshots/*/manifest.json")))

    assert [run_cli(*DEMO_COMMAND).status for _ in range(2)] == [0, 0]
    assert (len(requested_paths), count_snapshots()) == (2, 1)
    cached_path = tmp_path / DATA_DIRECTORY / "downloads/sizes.csv"
    cached_path.write_text("corrupt")
    monkeypatch.setenv("SUBATLAS_SEED", "1")
    assert run_cli(*DEMO_COMMAND).status == 0
    assert (requested_paths[2:], count_snapshots()) == (["/sizes.csv"], 2)
    assert cached_path.read_bytes() == (tmp_path / "sizes.csv").read_bytes()


@pytest.mark.parametrize(("is_missing", "expected_cause"), [(True, "404"), (False, "SHA-256")])
def test_failed_download_is_not_cached(
    run_cli, requested_paths, tmp_path, is_missing, expected_cause
):
    if is_missing:
        (tmp_path / "sizes.csv").unlink()
    else:
        (tmp_path / "sizes.csv").write_text("subreddit,size\n")
    result = run_cli(*DEMO_COMMAND)
    assert result.status == 1 and expected_cause in result.err and "dataset_mirror" in result.err
    assert "secret" not in result.err
    assert [path.name for path in (tmp_path / DATA_DIRECTORY).glob("*/*")] == ["overlaps.csv"]

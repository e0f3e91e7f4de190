"""The simulator and the ingest benchmark reproduce the rates of special records in real dumps."""

import json
import runpy
import subprocess
import sys

import polars as pl
import pytest
import zstandard

from subatlas.simulator import write_dump
from tests.support.paths import REPOSITORY_ROOT

BENCHMARK_DIRECTORY = REPOSITORY_ROOT / "scripts/benchmarks"


def generate_wide_lines(line_count):
    namespace = runpy.run_path(BENCHMARK_DIRECTORY / "wide_comments.py")
    return [line for batch in namespace["generate_wide_comments"](line_count) for line in batch]


@pytest.fixture(scope="module", params=["simulator", "benchmark"])
def records(request, tmp_path_factory):
    """The parsed JSON lines of each generator."""
    if request.param == "benchmark":
        return [json.loads(line) for line in generate_wide_lines(20_000)]
    path = tmp_path_factory.mktemp("rates") / "comments.json"
    # Profile pages are drawn by thread, so their rate needs more lines to converge.
    write_dump(path, 120_000)
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def test_one_percent_of_comments_are_on_profile_pages(records):
    profile_records = [record for record in records if record["subreddit"].startswith("u_")]
    assert len(profile_records) / len(records) == pytest.approx(0.01, abs=0.003)
    assert profile_records == [record for record in records if record["subreddit_type"] == "user"]


def test_prefixed_name_matches_subreddit_type(records):
    for record in records:
        name = record["subreddit"]
        expected = f"u/{name[2:]}" if record["subreddit_type"] == "user" else f"r/{name}"
        assert record["subreddit_name_prefixed"] == expected


def test_subreddit_names_and_ids_are_one_to_one(records):
    pairs = {(record["subreddit"], record["subreddit_id"]) for record in records}
    assert len(pairs) == len(dict(pairs)) == len(set(dict(pairs).values()))


def test_deleted_author_rate_matches_real_dump(records):
    deleted_count = sum(record["author"] == "[deleted]" for record in records)
    assert deleted_count / len(records) == pytest.approx(0.035, abs=0.004)


def test_comments_deleted_later_keep_author_and_body(records):
    deleted_records = [record for record in records if set(record["_meta"]) != {"retrieved_2nd_on"}]
    assert len(deleted_records) / len(records) == pytest.approx(0.031, abs=0.004)
    for record in deleted_records:
        assert record["_meta"]["was_deleted_later"] is True
        assert "[deleted]" not in (record["author"], record["body"])
    removal_types = [record["_meta"]["removal_type"] for record in deleted_records]
    assert removal_types.count("removed") / len(removal_types) == pytest.approx(0.37, abs=0.06)


@pytest.mark.skipif(sys.platform != "linux", reason="F_SETPIPE_SZ exists only on Linux.")
def test_baseline_ingest_keeps_records_and_drops_deleted_text(tmp_path):
    lines = generate_wide_lines(1_000)
    dump_path = tmp_path / "wide.zst"
    output_path = tmp_path / "baseline.parquet"
    dump_path.write_bytes(zstandard.compress("\n".join(lines).encode()))
    command = [sys.executable, BENCHMARK_DIRECTORY / "baseline_ingest.py", dump_path, output_path]
    subprocess.run(command, check=True)

    expected = {}
    for record in map(json.loads, lines):
        is_deleted = "was_deleted_later" in record["_meta"] or record["body"] == "[deleted]"
        expected[record["id"]] = None if is_deleted else record["body"]
    assert None in expected.values()
    assert dict(pl.read_parquet(output_path).select("id", "body").rows()) == expected

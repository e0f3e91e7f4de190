"""Ingest of URLs, from a loopback server."""

import json
import os
import random
import subprocess
import time
from pathlib import Path

import pytest

from subatlas import ingest as ingest_from_python
from subatlas_loaders import remote
from subatlas_loaders.store.ingest import ingest_files
from subatlas_loaders.store.manifest import Store
from tests.support.http_files import serve_files
from tests.support.input_files import (
    make_comment,
    make_comment_lines,
    read_store_contents,
    read_stored_records,
    to_parquet,
    zstd,
)
from tests.support.servers import SUBATLAS_EXECUTABLE

RECORDS = [make_comment(f"c{number}") for number in range(300)]
CONTENT_BY_PATH = {
    "/RC.zst": zstd.compress(make_comment_lines(300)),
    "/RC.jsonl": make_comment_lines(300),
    "/000.parquet": to_parquet(RECORDS),
    "/download": to_parquet(RECORDS),
    "/counts.csv": b"author,subreddit\n" + b"".join(b"u%d,nba\n" % index for index in range(300)),
}


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(remote, "FIRST_RETRY_SECONDS", 0.001)
    with serve_files() as server:
        server.files |= CONTENT_BY_PATH
        yield server


@pytest.mark.parametrize("supports_ranges", [True, False])
@pytest.mark.parametrize("path", CONTENT_BY_PATH)
def test_url_yields_same_records_as_local_file(
    server, write_input, tmp_path, path, supports_ranges
):
    server.supports_ranges = supports_ranges
    server.faults[path] = [503, "drop", 500, "drop", 502]

    assert ingest_files([server.url + path], tmp_path / "remote").failures == []

    ingest_files([write_input("local", CONTENT_BY_PATH[path])], tmp_path / "local-data")
    assert read_stored_records(tmp_path / "remote").equals(
        read_stored_records(tmp_path / "local-data")
    )
    assert server.faults[path] == [] or not supports_ranges


def test_dropped_download_resumes_at_its_offset(server, data_directory):
    server.faults["/RC.jsonl"] = ["drop"] * (remote.MAX_ATTEMPTS + 2)
    assert ingest_files([server.url + "/RC.jsonl"], data_directory).kept == 300
    assert server.sent_byte_counts["/RC.jsonl"] == len(CONTENT_BY_PATH["/RC.jsonl"])


def test_retry_honours_retry_after_header(server, data_directory, monkeypatch):
    delays = []
    monkeypatch.setattr(time, "sleep", delays.append)
    server.faults["/RC.zst"] = [429]
    assert ingest_files([server.url + "/RC.zst"], data_directory).kept == 300
    assert delays == [1]


def test_failed_files_are_reported_and_only_they_are_retried(server, data_directory):
    server.faults["/counts.csv"] = [503] * remote.MAX_ATTEMPTS
    urls = [server.url + path for path in ("/absent.zst", "/counts.csv", "/RC.zst")]

    missing_failure, unavailable_failure = ingest_files(urls, data_directory).failures

    assert "absent.zst cannot be downloaded: the server answered 404" in missing_failure
    assert "counts.csv cannot be downloaded after 6 attempts" in unavailable_failure
    server.sent_byte_counts.clear()
    report = ingest_files(urls[1:], data_directory)
    assert (report.kept, report.skipped) == (300, {"already ingested": 300})
    assert list(server.sent_byte_counts) == ["/counts.csv"]


def test_file_modified_during_download_fails(server, data_directory):
    server.faults["/RC.jsonl"] = [
        "drop",
        lambda: server.files.update({"/RC.jsonl": make_comment_lines(400)}),
    ]
    [failure] = ingest_files([server.url + "/RC.jsonl"], data_directory).failures
    assert "changed on the server" in failure
    assert ingest_files([server.url + "/RC.jsonl"], data_directory).kept == 400


@pytest.mark.parametrize(("large_column", "keep_text"), [("unused", True), ("body", False)])
def test_parquet_is_read_by_column(server, data_directory, monkeypatch, large_column, keep_text):
    monkeypatch.setattr("subatlas_loaders.readers.source.TemporaryFile", None)
    rng = random.Random(0)
    content = to_parquet([record | {large_column: rng.randbytes(9000).hex()} for record in RECORDS])
    server.files["/wide.parquet"] = content

    assert (
        ingest_files([server.url + "/wide.parquet"], data_directory, keep_text=keep_text).kept
        == 300
    )

    assert server.sent_byte_counts["/wide.parquet"] < len(content) / 10
    assert [part.text_dropped for part in Store(data_directory).parts] == [not keep_text]


def test_credentials_are_sent_but_never_stored_or_printed(server, run_cli):
    base_url = server.url.replace("://", "://ada:hunter2@")
    server.files["/RC.jsonl"] += b"not JSON\n"
    server.faults["/RC.jsonl"] = [503, "drop"]
    server.faults["/RC.zst"] = [403]
    urls = [
        f"{base_url}{path}?signature=hunter2" for path in ("/RC.jsonl", "/RC.zst", "/000.parquet")
    ]

    results = [run_cli("ingest", *urls), run_cli("inputs"), run_cli("build", "--only", "svd")]

    assert [result.status for result in results] == [1, 0, 0]
    assert f"{server.url}/RC.jsonl" in results[1].out
    assert all(
        "hunter2" in path and "Authorization" in headers for _, path, headers in server.requests
    )
    assert not any("hunter2" in result.out + result.err for result in results)
    files = [file for file in Path("subatlas-data").rglob("*") if file.is_file()]
    assert not any(b"hunter2" in file.read_bytes() for file in files)
    assert run_cli("remove", f"{server.url}/RC.jsonl").status == 0


def test_urls_that_differ_in_their_query_are_different_files(server, data_directory):
    ingest_files([server.url + "/RC.jsonl?month=1"], data_directory)
    contents_before = read_store_contents(data_directory)
    ingest_files([server.url + "/RC.jsonl?month=2"], data_directory)
    assert server.sent_byte_counts["/RC.jsonl"] == 2 * len(CONTENT_BY_PATH["/RC.jsonl"])
    assert read_store_contents(data_directory).keys() == contents_before.keys()


def test_filters_and_update_accept_urls(server, run_cli, data_directory):
    report = ingest_from_python(server.url + "/counts.csv", data_directory, users=["u1", "u2"])
    assert (report.kept, report.skipped) == (2, {"other user": 298})

    run_cli("ingest", server.url + "/counts.csv")
    run_cli("build", "--only", "popularity")
    assert run_cli("update", server.url + "/RC.zst").status == 0
    assert json.loads(run_cli("status", "--json").out)["comments"] == 600


@pytest.mark.parametrize("url", ["ftp://127.0.0.1/RC.zst", "http://", "http://127.0.0.1:port/x"])
def test_invalid_url_fails(data_directory, url):
    [failure] = ingest_files([url], data_directory).failures
    assert "is not a valid URL" in failure


@pytest.mark.parametrize("suffix", ["", "/", "/*.parquet"])
def test_hub_directory_is_listed_and_read_with_the_token(server, data_directory, suffix):
    directory = "data/comments/2024/01"
    paths = [f"{directory}/{name}" for name in ("000.parquet", "001.parquet", "README.md")]
    listing = [{"type": "file", "path": path, "size": 1, "oid": "0"} for path in paths]
    api_path = "/api/datasets/owner/name"
    server.files[f"{api_path}/tree/main/{directory.replace('/', '%2F')}"] = json.dumps(
        listing
    ).encode()
    for number, path in enumerate(paths[:2]):
        server.files[f"/datasets/owner/name/resolve/main/{path}"] = to_parquet(RECORDS[number::2])
    variables = {"HF_ENDPOINT": server.url, "HF_TOKEN": "hf_secret", "HF_HUB_OFFLINE": "0"}
    url = f"hf://datasets/owner/name/{directory}{suffix}"

    # The Hub's client reads its variables on import.
    result = subprocess.run(
        [SUBATLAS_EXECUTABLE, "ingest", url, "--data", data_directory],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        check=False,
    )

    assert result.returncode == 0, result.stderr
    assert read_stored_records(data_directory)["id"].n_unique() == 300
    sources = sorted(part.source for part in Store(data_directory).parts)
    assert sources == [f"hf://datasets/owner/name/{path}" for path in paths[:2]]
    tokens = {
        headers["Authorization"] for _, path, headers in server.requests if "owner/name" in path
    }
    assert tokens == {"Bearer hf_secret"}


@pytest.mark.parametrize("sends_etag", [True, False])
def test_new_content_of_the_same_size_is_read(server, data_directory, sends_etag):
    server.sends_etag = sends_etag
    ingest_files([server.url + "/RC.jsonl"], data_directory)
    server.files["/RC.jsonl"] = CONTENT_BY_PATH["/RC.jsonl"].replace(b'"id": "c', b'"id": "d')
    assert ingest_files([server.url + "/RC.jsonl"], data_directory).kept == 300

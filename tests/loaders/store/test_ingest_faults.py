"""Ingest with tombstones for forgotten users, and with write errors such as a full disk."""

import errno
import resource

import duckdb
import pytest

from subatlas_loaders.store.manifest import Store
from subatlas_loaders.store.tombstones import Tombstones
from tests.support.input_files import (
    make_comment,
    make_comment_lines,
    read_rejected_rows,
    read_stored_records,
    to_json_lines,
)

MAX_FILE_BYTES = 500


def test_forgotten_author_is_skipped(ingest_content, data_directory):
    Tombstones(data_directory).add_user("ada")
    records = (
        make_comment("c1", author="Ada"),
        make_comment("c2", author="bo"),
        make_comment("c3", author=None),
    )
    malformed_lines = b'{"author": "ada", oops\n{"author": "bo", oops\n'
    report = ingest_content(malformed_lines + to_json_lines(*records))

    assert (report.records, report.skipped) == (5, {"forgotten author": 1})
    assert read_stored_records(data_directory)["author"].to_list() == ["bo", None]
    # The content of a malformed line is not stored if it names a forgotten user.
    assert ["content" in entry for entry in read_rejected_rows(data_directory)] == [False, True]


def test_forgotten_user_profile_page_is_skipped(ingest_content, data_directory):
    Tombstones(data_directory).add_user("ada")
    report = ingest_content(to_json_lines(make_comment(author="bo", subreddit="u_Ada")))
    assert (report.skipped, report.failures) == ({"forgotten author": 1}, [])


def test_count_table_is_recognised_after_tombstone_is_added(ingest_content, data_directory):
    table = b"author,subreddit,count\nada,nba,3\nbo,nfl,1\n"
    ingest_content(table)
    Tombstones(data_directory).add_user("ada")
    assert ingest_content(table, name="again").skipped == {"already ingested": 2}


def test_duckdb_disk_full_error_raises_enospc(ingest_content, data_directory, monkeypatch):
    def raise_disk_full(*_):
        raise duckdb.IOException('IO Error: Could not write file "x": No space left on device')

    monkeypatch.setattr(duckdb.DuckDBPyRelation, "write_parquet", raise_disk_full)
    with pytest.raises(OSError, match="No space") as exception_info:
        ingest_content(b"author,subreddit\nada,nba\n")
    assert exception_info.value.errno == errno.ENOSPC
    assert Store(data_directory).parts == []


@pytest.mark.parametrize(
    "content", [make_comment_lines(1), b"user,sub\nada,nba\n"], ids=["dump", "table"]
)
def test_file_size_limit_raises_os_error(ingest_content, data_directory, content):
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_FILE_BYTES, hard_limit))
    try:
        with pytest.raises(OSError, match="too large"):
            ingest_content(content)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))
    assert Store(data_directory).parts == []

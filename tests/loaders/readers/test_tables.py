"""Reading CSV and Parquet tables."""

import gzip
from datetime import UTC, datetime

import pytest

from tests.support.input_files import (
    make_comment,
    read_rejected_rows,
    read_stored_records,
    to_csv,
    to_json_lines,
    to_parquet,
)


def read_counts(data_directory):
    return sorted(read_stored_records(data_directory).select("author", "subreddit", "count").rows())


@pytest.mark.parametrize(
    "content",
    [
        b"author,subreddit,count\nnull,007,3\nNaN,1911,1\n",
        b"User\tSub\tNum Comments\r\nnull\t007\t3\r\nNaN\t1911\t1",
        b"author,subreddit,count\rnull,007,3\rNaN,1911,1\r",
        b'Activity, 2018\n\n"author";"subreddit";"n"\n"u/null";"r/007";3.0\nNaN;1911;1\n',
        b"\xef\xbb\xbf,subreddit,author,count\n0,007,null,3\n1,1911,NaN,1\n",
        gzip.compress(b"author,subreddit,count\nnull,007,3\nNaN,1911,1\n"),
    ],
    ids=["plain", "synonyms", "CR", "title", "pandas", "gzip"],
)
def test_count_table_is_read_in_each_dialect(ingest_content, data_directory, content):
    report = ingest_content(content, name="counts [2018]*.csv.gz")

    assert (report.records, report.failures) == (2, [])
    assert read_counts(data_directory) == [("NaN", "1911", 1), ("null", "007", 3)]
    assert read_stored_records(data_directory)["kind"].to_list() == ["count", "count"]


def test_table_without_count_column_counts_one_per_row(ingest_content, data_directory):
    ingest_content(b"author,subreddit,date\nada,nba,1970-01-02\nada,nba,\n")
    assert read_stored_records(data_directory).select("count", "created_utc").rows() == [
        (1, 86400),
        (1, None),
    ]


def test_every_row_is_kept_rejected_or_skipped(ingest_content, data_directory):
    rows = ["a,x,1", "a,x", "a,x,-1", "a,x,1,2", "a,x,", "a,x,1.5", "a,x,0", "a,,1", *["b,y,2"] * 3]
    report = ingest_content("\n".join(["Title", "author,subreddit,count", *rows]).encode())

    assert (report.records, report.kept, report.rejected) == (11, 4, 5)
    assert report.skipped == {"zero count": 1, "no subreddit": 1}
    assert [(entry["line"], entry["reason"]) for entry in read_rejected_rows(data_directory)] == [
        (4, "malformed line"),
        (5, "bad count"),
        (6, "malformed line"),
        (7, "bad count"),
        (8, "bad count"),
    ]


def test_same_counts_in_another_format_are_deduplicated(ingest_content, data_directory):
    ingest_content(b"author,subreddit,count\nada,nba,3\nbo,nfl,1\n")
    duplicate_report = ingest_content(
        gzip.compress(b"sub;user;n\nnfl;bo;1\nnba;ada;3\n"), name="again"
    )
    distinct_report = ingest_content(b"author,subreddit,count\nada,nba,1\nbo,nfl,3\n", name="other")

    assert (duplicate_report.kept, duplicate_report.skipped) == (0, {"already ingested": 2})
    assert distinct_report.kept == 2
    assert read_stored_records(data_directory)["count"].sum() == 8


def test_every_format_gives_the_same_records(ingest_content, data_directory):
    record = make_comment(body='Two\nlines, "quoted"', score=None)
    time = datetime.fromtimestamp(record["created_utc"], UTC)
    ingest_content(to_json_lines(record), name="json")
    ingest_content(to_csv([record]), name="csv")
    ingest_content(to_parquet([record]), name="parquet")
    ingest_content(gzip.compress(to_parquet([record | {"created_utc": time}])), name="timestamps")

    assert (
        read_stored_records(data_directory).height,
        read_stored_records(data_directory).n_unique(),
    ) == (4, 1)


@pytest.mark.parametrize(
    "content",
    [b"author,forum\nada,nba\n", to_parquet([{"author": "ada", "forum": "nba"}])],
    ids=["CSV", "Parquet"],
)
def test_missing_column_is_named_in_error(ingest_content, content):
    [failure] = ingest_content(content).failures
    assert "input has no subreddit column. Found: author, forum." in failure


def test_truncated_parquet_fails(ingest_content):
    [failure] = ingest_content(to_parquet([make_comment()])[:-20]).failures
    assert "input is truncated or corrupt" in failure


def test_unrecognised_numeric_column_fails(ingest_content):
    assert (
        "no count column, but has visits"
        in ingest_content(b"user,sub,visits\nada,nba,7\n").failures[0]
    )


@pytest.mark.parametrize("ending", [b"bob,n", b"bob,nba,"])
def test_table_truncated_inside_row_fails(ingest_content, ending):
    assert (
        "If it is truncated"
        in ingest_content(b"user,sub,n\nada,nba,7\nada,nfl,1\n" + ending).failures[0]
    )

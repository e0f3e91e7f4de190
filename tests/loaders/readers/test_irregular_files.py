"""Irregular files, as written by hand or saved by spreadsheets."""

from datetime import UTC, datetime

import pytest

from subatlas_loaders.readers import ReadOptions, source
from subatlas_loaders.store.ingest import ingest_files
from tests.support.input_files import (
    make_comment,
    make_comment_lines,
    read_rejected_rows,
    read_stored_records,
    to_indexed_rows,
    to_json_array,
    to_zst_block,
)

COLUMN_POSITIONS = {"author": "2", "subreddit": "1", "count": "3"}


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        (b"author,subreddit,count\r\nada,nba,3\nbo,nfl,1200\r", {}),
        (b"author,subreddit,count\n\nada,nba,3\n,,\n \n,,,\nbo,nfl,1200\n,,\n", {}),
        (b"author,subreddit,count\nada,nba,3\nauthor,subreddit,count\nbo,nfl,1200\n", {}),
        (b'author,subreddit,count\nada,nba,3\nbo,nfl,"1,200"\n', {}),
        (b"sep=;\nUserName;Subreddit;Count\nada;nba;3,0\nbo;nfl;1 200\n", {}),
        ("author\tsubreddit\tcount\r\nada\tnba\t3\r\nbo\tnfl\t1200\r\n".encode("utf-16"), {}),
        (b"Title\nWho;sub;visits\nada;nba;3\nbo;nfl;1200\n", {"author": "who", "count": "3"}),
        (b"author,real,subreddit,n\n1,ada,nba,3\n2,bo,nfl,1200\n", {"author": "real"}),
        (b"\xef\xbb\xbfnba\tada\t3\nnfl\tbo\t1200\n", COLUMN_POSITIONS),
        (b"sub,user,n\nnba,ada,3\nnfl,bo,1200\n", COLUMN_POSITIONS),
    ],
)
def test_irregular_count_table_is_read(write_input, data_directory, content, columns):
    report = ingest_files(
        [write_input("inputs/table", content).parent],
        data_directory,
        read_options=ReadOptions(columns),
    )

    assert (report.records, report.failures) == (2, [])
    rows = read_stored_records(data_directory).select("author", "subreddit", "count").rows()
    assert rows == [("ada", "nba", 3), ("bo", "nfl", 1200)]


@pytest.mark.parametrize(
    "date",
    [
        *("2024/02/13", "2024/2/13", "13.02.2024", "13.2.24", "13/02/2024", "2/13/2024", "2/13/24"),
        *("13-02-2024", "13 Feb 2024", "13-Feb-24", "February 13, 2024", "Feb 13, 2024"),
        *("2/13/2024 0:00", "2/13/2024 12:00:00 AM"),
    ],
)
def test_date_format_is_parsed(ingest_content, data_directory, date):
    ingest_content(f"author;subreddit;date\nada;nba;{date}\n".encode())
    assert (
        read_stored_records(data_directory)["created_utc"].item()
        == datetime(2024, 2, 13, tzinfo=UTC).timestamp()
    )


@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        (b"user,sub,date\na,x,01/02/2024\n", {}, "'01/02/2024' on line 2, which could have the"),
        (b"user;sub;n\na;x;1\na;y;1.000\n", {}, "'1.000' on line 3, which could be thousands"),
        (b"user,sub,date\na,x,45323\n", {}, "'45323' on line 2, which looks like a spreadsheet"),
        (b"ada,nba,3\n", {}, "pass positions, such as --column author=1"),
        (b"user,sub\nada,nba\n", {"count": "n"}, "no column for --column count=n. Found: user"),
        (to_zst_block(to_indexed_rows(make_comment_lines(9)))[:-5], {}, "is truncated"),
        (to_json_array(make_comment(), make_comment())[:-1], {}, "is truncated"),
    ],
    ids=["date", "count", "day number", "no header", "absent column", "half a block", "open array"],
)
def test_ambiguous_or_truncated_file_fails(ingest_content, content, columns, message):
    assert message in ingest_content(content, columns=columns).failures[0]


@pytest.mark.parametrize("score", ["-1,200", "-1 200", "(1200)", "\N{MINUS SIGN}1200"])
def test_padded_values_and_negative_score_are_parsed(ingest_content, data_directory, score):
    ingest_content(
        f"id; link_id; author; subreddit; score\nc1; t3_p1; ada\0; nba; {score}\n".encode()
    )
    assert read_stored_records(data_directory).select("link_id", "author", "score").row(0) == (
        "t3_p1",
        "ada",
        -1200,
    )


def test_full_width_digits_and_spaces_after_commas_are_parsed(ingest_content, data_directory):
    rows = "id, author, subreddit, score, body\na1, ada, nba, \uff11\uff12, great game\n"
    assert ingest_content(rows.encode(), name="comments.csv").kept == 1
    assert read_stored_records(data_directory).select("score", "text").rows() == [
        (12, "great game")
    ]


def test_array_elements_span_block_boundaries(ingest_content, data_directory, monkeypatch):
    monkeypatch.setattr(source, "HEAD_BYTES", 50)
    monkeypatch.setattr(source, "BLOCK_BYTES", 7)
    record = '{\n"id": "c", "author": "ada", "subreddit": "de", "body": "ü€ ]},"}'
    ingest_content(f"[\n{record},\nnull,\n{record}]\n[{record}]\n".encode())

    assert read_stored_records(data_directory)["text"].to_list() == ["ü€ ]},"] * 3
    assert [entry["line"] for entry in read_rejected_rows(data_directory)] == [4]

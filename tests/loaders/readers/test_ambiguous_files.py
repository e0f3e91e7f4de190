"""Errors for ambiguous files name their cause, and the option that they suggest works."""

import gzip
import io
import json
import re
import shlex
import tarfile
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support.input_files import make_comment_lines, read_stored_records

MARCH_2_SECONDS = datetime(2023, 3, 2, 10, 15, tzinfo=UTC).timestamp()
SUGGESTED_OPTION_PATTERN = re.compile(r"--[a-z-]+ (?:'[^']*'|[\w]+)|--add-overlapping")


@pytest.mark.parametrize("command", ["ingest", "update"])
@pytest.mark.parametrize(
    ("content", "option", "column", "expected"),
    [
        ("user,sub,text\nada,nba,café\n".encode("cp1252"), "--encoding", "text", "café"),
        ("user,sub\nada,nba\n".encode("utf-16-le"), "--encoding", "author", "ada"),
        (b"user,comment\nada,Hi\n", "--default-subreddit", "subreddit", "NAME"),
        (
            b"user,sub,date\nada,nba,03/02/2023 10:15\n",
            "--date-format",
            "created_utc",
            MARCH_2_SECONDS,
        ),
        (
            b'[{"user": "ada", "sub": "nba", "created": "03-02-23 10:15:00"}]',
            "--date-format",
            "created_utc",
            MARCH_2_SECONDS,
        ),
        (b"user,sub,Created At\nada,nba,15:00.0\n", "--ignore-column", "created_utc", None),
        (b"user,sub,created_utc\nada,nba,1.68E+09\n", "--ignore-column", "created_utc", None),
        (b"user,sub,karma\nada,nba,70\n", "--ignore-column", "count", 1),
        (b"user,sub,event\nada,nba,join\n", "--ignore-column", "count", 1),
    ],
)
def test_suggested_option_resolves_error(
    run_cli, write_input, command, content, option, column, expected
):
    if command == "update":
        run_cli("ingest", write_input("old", b"author,subreddit\nbo,nfl\n"))
        run_cli("build", "--only", "popularity")
    path = write_input("input", content)
    failed_run = run_cli(command, path)
    suggestions = SUGGESTED_OPTION_PATTERN.findall(
        failed_run.err.replace("utf-16-le", "'utf-16-le'")
    )
    suggestion = next(suggestion for suggestion in suggestions if suggestion.startswith(option))
    second_run = run_cli(command, path, *shlex.split(suggestion))

    assert (failed_run.status, second_run.status) == (1, 0)
    assert read_stored_records(Path("subatlas-data")).filter(author="ada")[column].to_list() == [
        expected
    ]


def make_tar(content):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        member = tarfile.TarInfo("RC_2020-01")
        member.size = len(content)
        tar.addfile(member, io.BytesIO(content))
    return archive.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (make_tar(make_comment_lines(2)), "tar archive"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 12\n", "Git LFS"),
        (b"<!DOCTYPE html>\n<title>Sign in</title>", "web page"),
        (gzip.compress(gzip.compress(make_comment_lines(2))), "compressed twice"),
        (b"[{'author': 'ada', 'subreddit': 'nba'}]", "not valid JSON"),
        (b"\x80\x04\x95\0\0\0 a pickle", "not JSON, CSV or Parquet"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unsupported_format_is_not_reported_as_corrupt(ingest_content, content, cause):
    [failure] = ingest_content(content, name="file").failures
    assert cause in failure
    assert "corrupt" not in failure.rpartition("/file ")[2]


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ("date,time", "2023-03-02,10:15:00"),
        ("Date,Time", "2 Mar 2023,10:15 AM"),
        ("year,month,day,time", "2023,3,2,10:15"),
        ("timestamp,time", f"{MARCH_2_SECONDS:.0f},04:15"),
    ],
)
def test_date_is_joined_from_several_columns(ingest_content, data_directory, header, values):
    ingest_content(f"author,subreddit,{header}\nada,nba,{values}\n".encode())
    assert read_stored_records(data_directory)["created_utc"].item() == MARCH_2_SECONDS


def test_spreadsheet_errors_are_rejected(ingest_content, data_directory):
    rows = "#NAME?,nba,c1\nada,#REF!,c2\nada,nba,1.20E+46\n" + "bo,nba,c4\n" * 3
    assert ingest_content(f"author,subreddit,id\n{rows}".encode()).rejected == 3
    assert set(read_stored_records(data_directory)["author"]) == {"bo"}


def test_placeholder_author_of_removed_text_becomes_null(ingest_content, data_directory):
    ingest_content(b"author,subreddit,body\nNone,nba,[removed]\nNone,nba,Hi\nada,nba,[removed]\n")
    assert read_stored_records(data_directory)["author"].to_list() == [None, None, "ada"]


def test_unparsed_values_are_reported(run_cli, write_input):
    rows = "ada,nba,n/a,maybe\nbo,nba,hidden,true\ncy,nba,,\ndi,nba,3,0\n"
    result = run_cli("ingest", write_input("t", f"user,sub,score,nsfw\n{rows}".encode()), "--json")

    assert json.loads(result.out)["unparsed"] == {"score": 2, "over_18": 1}
    assert "2 values of score could not be parsed" in result.err


@pytest.mark.parametrize(
    ("option", "value", "status"), [("--encoding", "latin-99", 2), ("--date-format", "%Q", 1)]
)
def test_invalid_option_value_is_named(run_cli, write_input, option, value, status):
    result = run_cli("ingest", write_input("t", b"user,sub,date\na,x,2 I 2024\n"), option, value)
    assert result.status == status
    assert value in result.err

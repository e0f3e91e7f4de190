"""Parsing and validation of each record field."""

import pytest

from subatlas_loaders.readers.fields import RECORD_SCHEMA
from tests.support.input_files import (
    make_comment,
    read_rejected_rows,
    read_stored_records,
    to_json_lines,
)


def test_comment_and_submission_match_record_schema(ingest_content, data_directory):
    submission = {"id": "p1", "author": "bo", "subreddit": "NBA", "over_18": True}
    ingest_content(
        to_json_lines(
            make_comment(), submission | {"title": "Who?", "selftext": "Say", "score": "7"}
        )
    )

    assert read_stored_records(data_directory).schema == RECORD_SCHEMA
    assert read_stored_records(data_directory).drop(
        "quarantined", "subreddit_title", "subscriber_count"
    ).rows() == [
        ("comment", "t1_c1", "t3_p1", "t3_p1", "ada", "nba", 1_500_000_000, 3, 1, None, "Go Bulls"),
        ("submission", "t3_p1", None, "t3_p1", "bo", "NBA", None, 7, 1, True, "Who?\n\nSay"),
    ]


@pytest.mark.parametrize(
    ("overrides", "column", "expected"),
    [
        ({"id": "t1_c1"}, "id", "t1_c1"),
        ({"id": None}, "id", None),
        ({"link_id": "p1"}, "link_id", "t3_p1"),
        ({"parent_id": "t1_c0"}, "parent_id", "t1_c0"),
        ({"parent_id": None}, "parent_id", "t3_p1"),
        ({"parent_id": "p1"}, "parent_id", "t3_p1"),
        ({"parent_id": "c0"}, "parent_id", "t1_c0"),
        ({"parent_id": 45568804275}, "parent_id", "t1_kxmhmer"),
        ({"parent_id": "45568804275.0", "link_id": "p1"}, "parent_id", "t1_kxmhmer"),
        ({"parent_id": "12", "link_id": "p1"}, "parent_id", "t1_12"),
        ({"author": "[deleted]"}, "author", None),
        ({"author": " /u/Ada "}, "author", "Ada"),
        ({"author": "null"}, "author", "null"),
        ({"author": {"name": "ada"}}, "author", "ada"),
        ({"author": "AutoModerator"}, "author", "AutoModerator"),
        ({"subreddit": "r/007"}, "subreddit", "007"),
        ({"subreddit": 1911}, "subreddit", "1911"),
        ({"subreddit": "u_ada"}, "subreddit", "u_ada"),
        ({"created_utc": "1251763200"}, "created_utc", 1251763200),
        ({"created_utc": 1706745600.0}, "created_utc", 1706745600),
        ({"created_utc": "2024-02-01 00:00:05 UTC"}, "created_utc", 1706745605),
        ({"created_utc": "2024-02-01T02:00:05.5+02:00"}, "created_utc", 1706745605),
        ({"created_utc": "2024-02-01"}, "created_utc", 1706745600),
        ({"created_utc": "20240201"}, "created_utc", 1706745600),
        ({"created_utc": "2024-02"}, "created_utc", 1706745600),
        ({"created_utc": 202402}, "created_utc", 1706745600),
        ({"created_utc": 1706745600123}, "created_utc", 1706745600),
        ({"created_utc": None}, "created_utc", None),
        ({"author": "DELETED"}, "author", None),
        ({"author": "None"}, "author", "None"),
        ({"author": "None", "body": "[deleted]"}, "author", None),
        ({"score": -673196}, "score", -673196),
        ({"score": "hidden"}, "score", None),
        ({"body": "[removed]"}, "text", None),
    ],
)
@pytest.mark.parametrize("next_line", [b"", b"not JSON\n"], ids=["whole batch", "line by line"])
def test_field_value_is_normalised(
    ingest_content, data_directory, overrides, column, expected, next_line
):
    ingest_content(to_json_lines(make_comment() | overrides) + next_line)
    assert read_stored_records(data_directory)[column].to_list() == [expected]


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        ({"created_utc": "yesterday"}, "bad time"),
        ({"created_utc": "NaN"}, "bad time"),
        ({"id": "a" * 20_000}, "bad id"),
        ({"subreddit": "t5_2qh1i"}, "bad name"),
        ({"author": "{'name': 'ada'}"}, "bad name"),
        ({"author": "a" * 101}, "bad name"),
        ({"subreddit": "a\x1b[2J"}, "bad name"),
    ],
)
def test_invalid_value_rejects_record(ingest_content, data_directory, overrides, reason):
    report = ingest_content(to_json_lines(make_comment("c1"), make_comment("c2") | overrides))

    assert (report.records, report.kept, report.rejected) == (2, 1, 1)
    assert [(entry["line"], entry["reason"]) for entry in read_rejected_rows(data_directory)] == [
        (2, reason)
    ]


def test_record_without_subreddit_is_skipped(ingest_content):
    report = ingest_content(
        to_json_lines(make_comment(), make_comment(subreddit=None), make_comment(subreddit=""))
    )
    assert (report.records, report.kept, report.skipped) == (3, 1, {"no subreddit": 2})

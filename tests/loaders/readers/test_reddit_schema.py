"""Reddit's own records, with every key and type of every year, are read without guessing."""

import itertools
import json
from pathlib import Path

import pytest

from tests.support.factories import build_test_atlas
from tests.support.input_files import (
    make_comment,
    read_store_contents,
    read_stored_records,
    to_csv,
    to_json_lines,
    to_parquet,
)

YEARS = range(2005, 2027)
# Reddit embeds other posts, videos and awards, which have authors and titles of their own.
EMBEDDED_POST = {
    "id": "e1",
    "author": "eve",
    "subreddit": "other",
    "title": "Embed",
    "selftext": "No",
}
EXAMPLE_VALUES = {
    "string": "text",
    "int": 1_400_000_000,
    "float": 1_400_000_000.5,
    "bool": False,
    "null": None,
    "object": {"content": "<iframe>", "oembed": {"author_name": "eve", "title": "A video"}},
    "array": [EMBEDDED_POST],
}


def read_key_types(prefix, year):
    """Return the JSON types that each key of `RC` or `RS` records had in `year`."""
    key_types = {}
    for line in Path(__file__).with_name("reddit_keys.txt").read_text().splitlines():
        line_prefix, key, *entries = line.split()
        for entry in entries if line_prefix == prefix else ():
            json_type, spans = entry.split(":")
            if any(int(span[:2]) <= year % 100 <= int(span[-2:]) for span in spans.split("+")):
                key_types.setdefault(key, []).append(json_type)
    return key_types


def make_records(prefix, year):
    """Return six records that cycle through each key's types. The second is on a profile page."""
    type_cycles = {
        key: itertools.cycle(types) for key, types in read_key_types(prefix, year).items()
    }
    records = []
    for number in range(6):
        record = {key: EXAMPLE_VALUES[next(types)] for key, types in type_cycles.items()}
        created_utc = type(record["created_utc"])(1_500_000_000 + number)
        is_profile_page = number == 1
        fixed_values = {
            "id": f"x{number}",
            "author": f"user{number}",
            "subreddit": "u_cy" if is_profile_page else "nba",
            "subreddit_name_prefixed": "u/cy" if is_profile_page else "r/nba",
            "created_utc": created_utc,
            "link_id": "t3_p1",
            "parent_id": "t1_x0",
            "body": "Go Bulls",
            "title": "Who?",
            "selftext": "Say",
        }
        records.append({key: fixed_values.get(key, value) for key, value in record.items()})
    return records


@pytest.mark.parametrize("prefix", ["RC", "RS"])
@pytest.mark.parametrize("year", YEARS)
def test_every_key_and_type_of_each_year_is_read(
    ingest_content, data_directory, capsys, prefix, year
):
    records = make_records(prefix, year)
    records[-1]["domain"] = (
        "half \ud83d"  # Sends one line through the slow path of the JSON reader.
    )

    report = ingest_content(to_json_lines(*records))

    assert (report.records, report.kept, report.failures, report.unparsed) == (6, 6, [], {})
    kind, id_prefix, parent, text = {
        "RC": ("comment", "t1_", "t1_x0", "Go Bulls"),
        "RS": ("submission", "t3_", None, "Who?\n\nSay"),
    }[prefix]
    columns = ("kind", "id", "parent_id", "author", "subreddit", "created_utc", "text")
    assert read_stored_records(data_directory).select(columns).rows() == [
        (
            kind,
            id_prefix + record["id"],
            parent,
            record["author"],
            record["subreddit"],
            1_500_000_000 + index,
            text,
        )
        for index, record in enumerate(records)
    ]
    assert "is read as" not in capsys.readouterr().err


def test_other_keys_cannot_change_the_mapping(ingest_content, data_directory):
    extra_values = {"user": "eve", "comment_id": "x", "type": "post", "action": "leave", "count": 9}
    ingest_content(
        to_json_lines(
            make_comment() | extra_values | {"date": "01/02/2024", "text": "No", "community": "nfl"}
        )
    )
    columns = ("kind", "id", "author", "subreddit", "created_utc", "count", "text")
    expected = ("comment", "t1_c1", "ada", "nba", 1_500_000_000, 1, "Go Bulls")
    assert read_stored_records(data_directory).select(columns).rows() == [expected]


def test_advert_without_author_or_subreddit_is_not_filled_in(ingest_content, data_directory):
    records = make_records("RS", 2017)
    records[2] = {key: value for key, value in records[2].items() if key != "author"}
    records[3] = {key: value for key, value in records[3].items() if key != "subreddit"}

    assert ingest_content(to_json_lines(*records)).skipped == {"no subreddit": 1}
    assert read_stored_records(data_directory)["author"].to_list() == [
        "user0",
        "user1",
        None,
        "user4",
        "user5",
    ]


def test_prefixed_profile_name_becomes_profile_subreddit(ingest_content, data_directory):
    ingest_content(b"author,subreddit_name_prefixed\nada,u/cy\nada,r/nba\n")
    assert read_stored_records(data_directory)["subreddit"].to_list() == ["u_cy", "nba"]


def to_csv_with_json_meta(records):
    rows = [record | {"_meta": json.dumps(record["_meta"])} for record in records]
    return to_csv(rows)


@pytest.mark.parametrize(
    "serialise",
    [
        lambda records: to_json_lines(*records),
        lambda records: to_json_lines(*[make_comment("early", author=None)] * 600, *records),
        lambda records: json.dumps({"data": records}).encode(),
        to_parquet,
        to_csv_with_json_meta,
    ],
    ids=["lines", "after the sample", "API reply", "Parquet", "CSV"],
)
def test_text_deleted_later_is_not_stored(ingest_content, data_directory, serialise):
    deleted = {"_meta": {"was_deleted_later": True}, "body": "regret"}
    undeleted = make_comment("c1") | {"_meta": {"was_deleted_later": False}}
    ingest_content(
        serialise(
            [
                undeleted,
                make_comment("c2") | deleted,
                make_comment("c3", author="a" * 200) | deleted,
            ]
        )
    )

    rows = read_stored_records(data_directory).drop_nulls("author").select("id", "text").rows()
    assert rows == [("t1_c1", "Go Bulls"), ("t1_c2", None)]
    assert not any(
        b"regret" in (content or b"") for content in read_store_contents(data_directory).values()
    )


def test_submission_deleted_later_loses_title_and_text(ingest_content, data_directory):
    record = make_records("RS", 2024)[0] | {"_meta": {"was_deleted_later": True}}
    ingest_content(to_json_lines(record))
    assert read_stored_records(data_directory).select("kind", "author", "text").rows() == [
        ("submission", "user0", None)
    ]


def test_quarantined_submission_makes_its_subreddit_sensitive(tmp_path):
    posts = [
        record
        | {"id": f"{name}{index}", "subreddit": name, "quarantine": name == "knots" and index > 3}
        for name in ("knots", "sailing")
        for index, record in enumerate(make_records("RS", 2019))
    ]
    atlas = build_test_atlas(tmp_path, to_json_lines(*posts).decode())
    assert [atlas.subreddit(name)["sensitive"] for name in ("knots", "sailing")] == [True, False]

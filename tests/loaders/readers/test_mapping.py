"""Column mapping for the layouts that scrapers, APIs and data frames produce."""

import json

import pytest

from subatlas_loaders.readers import ReadOptions
from subatlas_loaders.store.ingest import ingest_files
from tests.support.input_files import (
    make_comment,
    read_stored_records,
    to_csv,
    to_json_lines,
    to_parquet,
)

CREATED_UTC = 1_700_000_001
THREAD = [
    make_comment("c1", author="ada", created_utc=CREATED_UTC),
    make_comment("c2", author="bo", created_utc=CREATED_UTC, parent_id="t1_c1", body="No"),
]
EXPECTED_ROWS = [
    ("t1_c1", "t3_p1", "ada", "nba", CREATED_UTC),
    ("t1_c2", "t1_c1", "bo", "nba", CREATED_UTC),
]
DEFAULT_COLUMNS = ("id", "parent_id", "author", "subreddit", "created_utc")
PERMALINK_TEMPLATE = "https://www.reddit.com/r/nba/comments/p1/title/{}/"


def read_rows(data_directory, *columns):
    return read_stored_records(data_directory).select(columns or DEFAULT_COLUMNS).rows()


def make_listing(*children):
    """Wrap the comments `children` in a Reddit API listing that ends with a "more" stub."""
    wrapped_children = [{"kind": "t1", "data": child} for child in children]
    return {
        "kind": "Listing",
        "data": {"children": [*wrapped_children, {"kind": "more", "data": {"id": "x"}}]},
    }


def rename_keys_to_synonyms(record):
    return {
        "ID": record["id"],
        "speaker": record["author"],
        "parentId": record["parent_id"],
        "text": record["body"],
        "timestamp": record["created_utc"] * 1000,
        "meta": {"subreddit": record["subreddit"]},
    }


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "document",
    [
        {"data": THREAD, "metadata": {"total": 2}},
        make_listing(*THREAD),
        [make_listing(THREAD[0] | {"replies": make_listing(THREAD[1] | {"replies": ""})})],
        THREAD[0] | {"replies": [THREAD[1] | {"replies": []}]},
        {field: {"0": THREAD[0][field], "1": THREAD[1][field]} for field in THREAD[0]},
        [rename_keys_to_synonyms(record) for record in THREAD],
    ],
    ids=["API reply", "listing", "thread", "nested replies", "pandas", "other names"],
)
def test_records_are_extracted_from_wrappers(ingest_content, data_directory, document, indent):
    assert ingest_content(json.dumps(document, indent=indent).encode()).failures == []
    assert read_rows(data_directory) == EXPECTED_ROWS


@pytest.mark.parametrize("serialise", [lambda records: to_json_lines(*records), to_parquet])
def test_dotted_paths_can_be_chosen(ingest_content, data_directory, serialise):
    records = [{**record, "author": {"handle": record["author"]}} for record in THREAD]
    ingest_content(serialise(records), columns={"author": "author.handle"})
    assert read_rows(data_directory) == EXPECTED_ROWS


def test_partition_directories_become_columns(write_input, data_directory, tmp_path):
    for name in ("nba", "nfl"):
        write_input(
            f"in/subreddit={name}/month=202301/part.json", b'{"author": "ada", "body": "Hi"}\n'
        )
    ingest_files([tmp_path / "in"], data_directory)
    assert sorted(read_rows(data_directory, "subreddit", "created_utc")) == [
        ("nba", 1672531200),
        ("nfl", 1672531200),
    ]


def test_permalink_supplies_subreddit_and_id(ingest_content, data_directory):
    ingest_content(
        to_csv([{"author": "u/ada", "link": PERMALINK_TEMPLATE.format("c1"), "body": "Hi"}])
    )
    assert read_rows(data_directory, "kind", "id", "parent_id", "subreddit") == [
        ("comment", "t1_c1", None, "nba")
    ]


def test_subreddit_id_is_not_used_as_name(ingest_content, data_directory):
    ingest_content(
        to_csv([{"author": "ada", "subreddit_id": "t5_2qh1i", "subreddit_name_prefixed": "r/nba"}])
    )
    assert read_rows(data_directory, "subreddit") == [("nba",)]
    assert (
        "no subreddit column"
        in ingest_content(b"author,subreddit_id\nada,t5_2qh1i\n", "ids").failures[0]
    )


@pytest.mark.parametrize(
    ("header", "row", "expected"),
    [
        ("id,reddit_id,title", "1,p1,Who", ("submission", "t3_p1", 1)),
        ("id,title", "1,Who", ("submission", None, 1)),
        ("post_id,title", "p1,Who", ("submission", "t3_p1", 1)),
        ("id,num_comments", "p1,250", ("submission", "t3_p1", 1)),
        ("id,num_comments", "1,250", ("count", None, 250)),
        ("title,count", "Basketball,7", ("count", None, 7)),
        ("when", str(CREATED_UTC), ("count", None, 1)),
        ("flair", "Bulls", ("count", None, 1)),
    ],
)
def test_record_kind_is_inferred_from_values(ingest_content, data_directory, header, row, expected):
    assert ingest_content(f"author,subreddit,{header}\nada,nba,{row}\n".encode()).failures == []
    assert read_rows(data_directory, "kind", "id", "count") == [expected]


def test_timestamp_column_chosen_as_count_fails(ingest_content):
    report = ingest_content(
        f"user,sub,utc\nada,nba,{CREATED_UTC}\n".encode(), columns={"count": "utc"}
    )
    assert "has times in utc, so that cannot be the count" in report.failures[0]


@pytest.mark.parametrize("commenter", ["comment_author", "user"])
def test_joined_table_is_read_with_either_suggested_author_column(write_input, tmp_path, commenter):
    post = {"id": "p1", "title": "Who?", "author": "cy", "subreddit": "nba"}
    table = [
        post | {"comment_id": record["id"], commenter: record["author"], "comment": record["body"]}
        for record in THREAD
    ]
    path = write_input("joined.csv", to_csv(table))
    [failure] = ingest_files([path], tmp_path / "refused").failures
    assert f"--column author=author or --column author={commenter}" in failure

    ingest_files([path], tmp_path / "comments", read_options=ReadOptions({"author": commenter}))
    assert read_rows(tmp_path / "comments", "id", "author") == [("t1_c1", "ada"), ("t1_c2", "bo")]
    ingest_files([path], tmp_path / "posts", read_options=ReadOptions({"author": "author"}))
    assert set(read_rows(tmp_path / "posts", "id", "author")) == {("t3_p1", "cy")}


def test_placeholder_author_with_deleted_comments_becomes_null(ingest_content, data_directory):
    ingest_content(
        to_csv(
            [
                make_comment("a", author="None", body="[deleted]"),
                make_comment("b", author="None"),
                make_comment(),
            ]
        )
    )
    assert read_rows(data_directory, "author") == [(None,), (None,), ("ada",)]


def test_mapping_is_logged_except_for_dumps(ingest_content, capsys):
    ingest_content(to_json_lines(*THREAD))
    assert "is read as" not in capsys.readouterr().err
    ingest_content(b"user,sub,n,flair\ncy,nfl,3,Bears\n", "table")
    stderr = capsys.readouterr().err
    assert "read as counts: author ← user, subreddit ← sub, count ← n. Unused: flair." in stderr


def test_descriptions_are_metadata_and_rules_are_skipped(write_input, data_directory, tmp_path):
    write_input("in/about.csv", b"subreddit,description\nnba,All about basketball\n")
    write_input("in/rules.zst", to_json_lines({"subreddit": "nba", "rules": [{"name": "Be kind"}]}))
    assert ingest_files([tmp_path / "in"], data_directory).failures == []
    assert read_rows(data_directory, "kind", "text") == [("subreddit", "All about basketball")]


def test_posts_after_many_comments_keep_their_fields(ingest_content, data_directory):
    post = {"id": "p1", "author": "cy", "subreddit": "nba", "title": "Who?", "over_18": True}
    ingest_content(to_json_lines(*(make_comment(f"c{index}") for index in range(2000)), post))
    assert read_rows(data_directory, "kind", "text", "over_18")[-1] == ("submission", "Who?", True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"SQLite format 3\0" + bytes(100), "sqlite3 -header -csv"),
        (b"author,subreddit\n,nba\n", "the author column is empty"),
        (
            ",".join(f"long_column_name_{index}" for index in range(40)).encode(),
            "long_column_name_39",
        ),
        (b"{junk\n" * 100_000, "malformed"),
    ],
    ids=["SQLite", "no authors", "wide", "junk"],
)
def test_error_message_names_cause(ingest_content, content, message):
    assert message in ingest_content(content).failures[0]


@pytest.mark.parametrize("key", ["comments", "children"])
def test_comments_nested_in_single_line_post_are_read(ingest_content, data_directory, key):
    post = {"id": "p1", "author": "cy", "subreddit": "nba", "title": "Who?"}
    ingest_content(to_json_lines(post | {key: THREAD}))
    assert set(EXPECTED_ROWS) <= set(read_rows(data_directory))


def test_year_month_and_day_partitions_form_one_date(write_input, data_directory, tmp_path):
    write_input("in/year=2023/month=3/day=14/a.csv", b"author,subreddit,count\nada,nba,3\n")
    ingest_files([tmp_path / "in"], data_directory)
    assert read_rows(data_directory, "created_utc") == [(1_678_752_000,)]


def test_month_column_requires_year_column(write_input, data_directory):
    table = write_input("a.csv", b"author,subreddit,year,month,n\nada,nba,2023,3,5\n")
    [failure] = ingest_files(
        [table], data_directory, read_options=ReadOptions({"created_utc": "month"})
    ).failures
    assert "only a part of each date" in failure
    ingest_files([table], data_directory)
    assert read_rows(data_directory, "created_utc", "count") == [(1_677_628_800, 5)]


@pytest.mark.parametrize("null_marker", ["N/A", "#N/A", "<NA>"])
def test_null_marker_author_becomes_null(ingest_content, data_directory, null_marker):
    ingest_content(to_csv([THREAD[0], THREAD[1] | {"author": null_marker}]))
    assert read_rows(data_directory, "author") == [("ada",), (None,)]

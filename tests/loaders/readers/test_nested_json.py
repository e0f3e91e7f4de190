"""Extraction of one thread from each nested JSON layout that scrapers produce."""

import json

import pytest

from tests.support.input_files import read_stored_records, to_json_lines

PERMALINK = "/r/nba/comments/p1/who/"
POST = {"id": "p1", "author": "cy", "subreddit": "nba", "title": "Who?"}
COMMENT = {"id": "c1", "author": "ada", "body": "Bulls"}
REPLY = {"id": "c2", "author": "bo", "body": "No"}
EXPECTED_THREAD = [
    ("submission", "cy", None, "nba"),
    ("comment", "ada", "cy", "nba"),
    ("comment", "bo", "ada", "nba"),
]


def drop_keys(record, *keys):
    return {key: value for key, value in record.items() if key not in keys}


def read_thread(data_directory):
    """Return each record's kind, author, parent's author and subreddit."""
    records = read_stored_records(data_directory)
    author_by_id = dict(records.drop_nulls("id").select("id", "author").rows())
    rows = records.select("kind", "author", "parent_id", "subreddit").rows()
    return [(kind, author, author_by_id.get(parent), name) for kind, author, parent, name in rows]


REDDIT_POST_VALUES = {"selftext": "", "created_utc": 1_600_000_000}
BDFR_COMMENT = {"subreddit": "nba", "submission": "p1", "created_utc": 1.6e9, "score": 1}
LAYOUTS = {
    "replies": POST | {"comments": [COMMENT | {"replies": [REPLY]}]},
    "unusual keys": POST | {"discussion": {"page": [COMMENT | {"kids": [REPLY]}]}},
    "keyed by id": POST
    | {
        "comments": {"jc4a01": drop_keys(COMMENT, "id") | {"r": {"jc4a02": drop_keys(REPLY, "id")}}}
    },
    "no ids": drop_keys(POST, "id")
    | {"comments": [drop_keys(COMMENT, "id") | {"replies": [drop_keys(REPLY, "id")]}]},
    "post beside its comments": {"post": POST, "comments": [COMMENT | {"replies": [REPLY]}]},
    "flat list with parents": POST | {"comments": [COMMENT, REPLY | {"parent_id": "t1_c1"}]},
    "subreddit on the group": {
        "subreddit": "nba",
        "posts": [drop_keys(POST, "subreddit") | {"comments": [COMMENT | {"replies": [REPLY]}]}],
    },
    "link before the group's name": {
        "subreddit": "all",
        "posts": [
            drop_keys(POST, "subreddit", "id")
            | {"permalink": PERMALINK, "comments": [COMMENT | {"replies": [REPLY]}]}
        ],
    },
    "other names in comments": POST
    | {
        "comments": [
            {
                "comment_id": "c1",
                "user": "ada",
                "text": "Bulls",
                "replies": [{"comment_id": "c2", "user": "bo", "text": "No"}],
            }
        ]
    },
    "author objects": POST
    | {
        "author": {"name": "cy"},
        "comments": [
            COMMENT | {"author": {"name": "ada"}, "replies": [REPLY | {"author": {"name": "bo"}}]}
        ],
    },
    "BDFR": drop_keys(POST, "subreddit")
    | {"name": "t3_p1", "permalink": PERMALINK, "selftext": "", "created_utc": 1.6e9}
    | {"url": "https://example.org/", "num_comments": 2, "over_18": False}
    | {
        "comments": [
            COMMENT
            | BDFR_COMMENT
            | {"parent_id": "t3_p1", "replies": [REPLY | BDFR_COMMENT | {"parent_id": "t1_c1"}]}
        ]
    },
    "envelope with an id and a title": {"id": "s1", "title": "Search", "created_at": "2024-01-01"}
    | {"results": [POST | {"comments": [COMMENT | {"replies": [REPLY]}]}]},
    "envelope with the scraper's name": {"subreddit": "nba", "user": "scraper"}
    | {"posts": [POST | {"comments": [COMMENT | {"replies": [REPLY]}]}]},
    "envelope with an author and a title": {"author": "me", "title": "My data"}
    | {"posts": [POST | {"comments": [COMMENT | {"replies": [REPLY]}]}]},
    "subreddit object": {"display_name": "nba", "id": "s1", "over18": False}
    | {"posts": [drop_keys(POST, "subreddit") | {"comments": [COMMENT | {"replies": [REPLY]}]}]},
    "copy of the parent": POST
    | {"comments": [COMMENT | {"replies": [REPLY | {"parent": COMMENT}]}]},
    "unknown text key": POST
    | {
        "comments": [
            {"id": "c1", "author": "ada", "parent_id": "t3_p1", "html": "Bulls"},
            {"id": "c2", "author": "bo", "parent_id": "t1_c1", "html": "No"},
        ]
    },
    "crosspost": POST
    | {
        "crosspost_parent_list": [POST | {"id": "p0"}],
        "comments": [COMMENT | {"replies": [REPLY]}],
    },
}


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_yields_same_thread(ingest_content, data_directory, layout, indent):
    report = ingest_content(json.dumps(LAYOUTS[layout], indent=indent).encode())

    assert (report.records, report.kept, report.failures) == (3, 3, [])
    assert read_thread(data_directory) == EXPECTED_THREAD


@pytest.mark.parametrize("layout", ["replies", "unusual keys", "other names in comments"])
@pytest.mark.parametrize("extra_values", [{}, REDDIT_POST_VALUES])
def test_nesting_after_sample_is_read(ingest_content, data_directory, layout, extra_values):
    flat_posts = [POST | extra_values | {"id": f"q{number}"} for number in range(700)]
    ingest_content(to_json_lines(*flat_posts, LAYOUTS[layout] | extra_values))
    assert read_thread(data_directory)[700:] == EXPECTED_THREAD


def test_reply_to_deleted_comment_keeps_its_parent(ingest_content, data_directory):
    ingest_content(to_json_lines(POST | {"comments": [{"body": "[deleted]", "replies": [REPLY]}]}))
    assert read_thread(data_directory)[1:] == [
        ("comment", None, "cy", "nba"),
        ("comment", "bo", None, "nba"),
    ]


def test_comments_inherit_author_from_user_history(ingest_content, data_directory):
    ingest_content(
        to_json_lines({"username": "ada", "comments": [{"subreddit": "nba", "body": "Hi"}]})
    )
    assert read_thread(data_directory) == [("comment", "ada", None, "nba")]


def test_comments_nested_in_dump_after_sample_are_read(ingest_content, data_directory):
    post = POST | REDDIT_POST_VALUES | {"subreddit_id": "t5_2qo4s"}
    flat_posts = [post | {"id": f"q{number}"} for number in range(700)]
    ingest_content(to_json_lines(*flat_posts, post | {"top": [COMMENT | {"replies": [REPLY]}]}))
    assert read_thread(data_directory)[700:] == EXPECTED_THREAD


@pytest.mark.parametrize(
    "table",
    [
        {"author": ["ada", "bo"], "subreddit": ["nba", "nfl"], "count": [2, 3]},
        {"columns": ["author", "subreddit", "count"], "data": [["ada", "nba", 2], ["bo", "x", 3]]},
        {"title": "Counts", "created": "2024-01-01"}
        | {
            "rows": [
                {"author": author, "subreddit": "x", "count": count}
                for author, count in [("ada", 2), ("bo", 3)]
            ]
        },
    ],
    ids=["columns", "split", "envelope"],
)
def test_count_table_in_single_object_is_read(ingest_content, data_directory, table):
    ingest_content(to_json_lines(table))
    assert read_stored_records(data_directory).select("author", "count").rows() == [
        ("ada", 2),
        ("bo", 3),
    ]


def test_names_mapped_to_lists_fail_with_layout_advice(ingest_content):
    [failure] = ingest_content(to_json_lines({"ada": ["nba", "nfl"], "bo": ["nba"]})).failures
    assert "maps each name to a list" in failure

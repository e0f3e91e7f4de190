"""Reading subreddit metadata, which is never activity."""

import pytest

from subatlas_loaders.store.ingest import ingest_files
from tests.support.input_files import make_comment, read_stored_records, to_json_lines

SUBREDDIT_OBJECT = {
    "id": "2qh1i",
    "name": "t5_2qh1i",
    "title": "All about",
    "created_utc": 1_200_000_000,
}
OVER_18_BY_NAME = {"Knots": True, "nba": False, "unflagged": None}
METADATA_JSON = to_json_lines(
    *(
        SUBREDDIT_OBJECT | {"display_name": name, "over18": flag}
        for name, flag in OVER_18_BY_NAME.items()
    )
)
METADATA_FILES = [
    METADATA_JSON,
    b"subreddit,over18\nr/Knots,True\nnba,False\nunflagged,\n",
    b"id,display_name,title,over_18\na,Knots,All,1\nb,nba,All,0\nc,unflagged,All,\n",
]


@pytest.mark.parametrize(
    ("content", "expected_title"),
    list(zip(METADATA_FILES, ["All about", None, "All"], strict=True)),
)
def test_metadata_in_directory_keeps_no_post_fields(
    write_input, data_directory, content, expected_title
):
    assert ingest_files([write_input("dumps/about", content).parent], data_directory).failures == []
    assert read_stored_records(data_directory).rows() == [
        ("subreddit", *[None] * 4, name, None, None, 1, flag, None, None, expected_title, None)
        for name, flag in OVER_18_BY_NAME.items()
    ]


@pytest.mark.parametrize(
    "content",
    [
        to_json_lines(
            SUBREDDIT_OBJECT
            | {"display_name": "nba", "over18": False, "public_description": "Hoops"}
            | {"description": "The sidebar", "subscribers": 1200}
        ),
        b"subreddit,title,description,subscribers\nnba,All about,Hoops,1200\n",
        b"name,Subscriber Count,subreddit_title,description\nr/nba,1200.0,All about,Hoops\n",
    ],
)
def test_title_description_and_subscribers_are_stored(ingest_content, data_directory, content):
    assert ingest_content(content).failures == []
    columns = ("kind", "subreddit", "subreddit_title", "text", "subscriber_count")
    assert read_stored_records(data_directory).select(columns).rows() == [
        ("subreddit", "nba", "All about", "Hoops", 1200)
    ]


def test_invalid_subscriber_count_is_reported(ingest_content, data_directory):
    report = ingest_content(b"subreddit,subscribers\na,0\nb,many\nc,-1\nd,\ne,1e12\n")
    assert report.unparsed == {"subscribers": 3}
    subscriber_counts = read_stored_records(data_directory)["subscriber_count"]
    assert subscriber_counts.to_list() == [0, None, None, None, None]


def test_post_titles_are_not_subreddit_titles(ingest_content, data_directory):
    ingest_content(b"subreddit,title,nsfw\nnba,Game 1,0\nnba,Game 2,0\nnba,Game 3,0\n")
    assert read_stored_records(data_directory)["subreddit_title"].count() == 0


def test_title_is_dropped_without_text(write_input, data_directory):
    path = write_input("about.csv", b"subreddit,title,subscribers\nnba,All about,7\n")
    assert ingest_files([path], data_directory, keep_text=False).failures == []
    records = read_stored_records(data_directory)
    assert records.select("subreddit_title", "subscriber_count").rows() == [(None, 7)]


def test_flags_are_kept_after_malformed_line(ingest_content, data_directory):
    assert ingest_content(b"{broken\n" + METADATA_JSON).rejected == 1
    assert read_stored_records(data_directory)["over_18"].to_list() == list(
        OVER_18_BY_NAME.values()
    )


def test_comment_with_display_name_is_not_metadata(ingest_content, data_directory):
    ingest_content(to_json_lines(make_comment() | {"display_name": "Ada", "over18": True}))
    assert read_stored_records(data_directory).select("kind", "subreddit").rows() == [
        ("comment", "nba")
    ]


def test_posts_without_authors_are_not_metadata(ingest_content):
    [failure] = ingest_content(b"subreddit,selftext,over_18\nnba,Look,true\n").failures
    assert "no author column" in failure

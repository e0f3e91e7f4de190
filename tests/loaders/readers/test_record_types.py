"""Tables that hold posts, comments and other events together."""

import pytest

from tests.support.input_files import read_stored_records, to_json_lines


@pytest.mark.parametrize("column", ["type", "record_type", "dataType", "Kind"])
@pytest.mark.parametrize(("post_type", "comment_type"), [("post", "comment"), ("Submission", "t1")])
def test_type_column_determines_kind(
    ingest_content, data_directory, column, post_type, comment_type
):
    report = ingest_content(
        f"{column},id,parent_id,author,subreddit,title,text\n"
        f"{post_type},p1,,cy,nba,,Who?\n"
        f"{comment_type},c1,p1,ada,nba,ada on Who?,Bulls\n"
        "community,s1,,,nba,Basketball,\n".encode()
    )
    assert report.skipped == {"other record type": 1}
    assert read_stored_records(data_directory).select("kind", "id", "parent_id", "text").rows() == [
        ("submission", "t3_p1", None, "Who?"),
        ("comment", "t1_c1", "t3_p1", "Bulls"),
    ]


def test_counts_by_type_keep_their_counts(ingest_content, data_directory):
    ingest_content(b"author,subreddit,type,count\nada,nba,comment,7\nada,nba,post,2\n")
    assert read_stored_records(data_directory).select("kind", "count").rows() == [
        ("count", 7),
        ("submission", 2),
    ]


def test_type_column_with_unrelated_values_is_ignored(ingest_content):
    assert ingest_content(b"author,subreddit,type\nada,nba,regular\n").kept == 1


@pytest.mark.parametrize("column", ["event", "action", "type"])
def test_events_other_than_comments_and_posts_are_skipped(ingest_content, data_directory, column):
    rows = "ada,nba,comment\nada,nfl,downvote\nbo,nba,leave\n"
    assert ingest_content(f"user,subreddit,{column}\n{rows}".encode()).skipped == {
        "other record type": 2
    }
    assert read_stored_records(data_directory).select("author", "subreddit").rows() == [
        ("ada", "nba")
    ]


def test_post_and_comment_author_columns_are_merged(ingest_content, data_directory):
    header = "post_author,comment_author,subreddit,title,body\n"
    ingest_content(f"{header}cy,,nba,Who?,\n,ada,nba,,Bulls\n".encode())
    assert read_stored_records(data_directory).select("kind", "author").rows() == [
        ("submission", "cy"),
        ("comment", "ada"),
    ]


def test_permalink_fills_missing_subreddit(ingest_content, data_directory):
    link = "https://www.reddit.com/r/nba/comments/p1/who/"
    post = {"dataType": "post", "username": "cy", "communityName": "r/nba", "url": link}
    ingest_content(to_json_lines(post, {"type": "comment", "username": "ada", "url": link + "c1/"}))
    assert read_stored_records(data_directory).select("kind", "subreddit").rows() == [
        ("submission", "nba"),
        ("comment", "nba"),
    ]


def test_unknown_type_with_author_and_text_is_kept(ingest_content, data_directory):
    rows = "ada,nba,post,Who?\nbo,nba,crosspost,Why?\ncy,nba,view,Who?\n"
    assert ingest_content(f"author,subreddit,post_type,title\n{rows}".encode()).skipped == {
        "other record type": 1
    }
    assert read_stored_records(data_directory)["kind"].to_list() == ["submission"] * 2


def test_count_synonym_after_sample_is_ignored(ingest_content, data_directory):
    post = {"author": "ada", "subreddit": "nba", "title": "Who?"}
    ingest_content(to_json_lines(*[post] * 600, post | {"comments": 44}))
    assert read_stored_records(data_directory)["count"].sum() == 601

"""Reading Reddit's personal data export."""

import pytest

from subatlas.query.personal_export import count_export_activity
from subatlas_loaders.common.errors import InvalidInputError
from tests.support.input_files import to_zip_archive


def test_subreddits_are_sorted_by_activity_count(write_input):
    content_by_name = {
        "export/comments.csv": b'\xef\xbb\xbfid,subreddit,body\na,NFL,"two\nb,lines"\nc,u_ada,x\n',
        "export/comments_1.csv": b"id;Subreddit;body\r\nd;nfl;caf\xe9\r\n\r\ne;null;x\r\n",
        "export/posts.csv": b"id,subreddit,body\nf,nfl,x\ng,null," + b"x" * 200_000,
        "export/subscribed_subreddits.csv": b"subreddit\n007\n",
        "export/hidden_posts.csv": b"subreddit\nhidden\n",
        "__MACOSX/export/._comments.csv": b"\0\5",
    }
    activity_counts = count_export_activity(
        write_input("export.zip", to_zip_archive(content_by_name))
    )
    assert list(activity_counts.items()) == [("nfl", 3), ("null", 2), ("007", 1)]


@pytest.mark.parametrize("subdirectory", ["", "export_ada"])
def test_unpacked_export_is_read(tmp_path, subdirectory):
    export_directory = tmp_path / subdirectory
    export_directory.mkdir(exist_ok=True)
    (export_directory / "comments.csv").write_text("My comments\nid;subreddit\na;nfl\nb;nfl\n")
    (export_directory / "subscribed_subreddits.csv").write_text("subreddit\nnba\n")
    (export_directory / "hidden_posts.csv").write_text("subreddit\nhidden\n")
    assert list(count_export_activity(tmp_path).items()) == [("nfl", 2), ("nba", 1)]


def test_directory_without_activity_files_is_rejected(tmp_path):
    with pytest.raises(InvalidInputError, match="names no subreddit"):
        count_export_activity(tmp_path)


def test_result_is_limited_to_1000_subreddits(write_input):
    csv_text = "\n".join(["subreddit", *(f"s{index}" for index in range(1500)), "s999"])
    export_path = write_input("export.zip", to_zip_archive({"posts.csv": csv_text.encode()}))
    activity_counts = count_export_activity(export_path)
    assert len(activity_counts) == 1000
    assert next(iter(activity_counts)) == "s999"


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"subreddit\nnba\n", "Give the ZIP as Reddit sent it"),
        (to_zip_archive({"posts.csv": b"subreddit\nnba\n"})[:-30], "not a zip file"),
        (to_zip_archive({"posts.csv": b"id,forum\na,nba\n"}), "posts.csv has no subreddit column"),
        (to_zip_archive({"posts.csv": b"", "notes.txt": b"nba"}), "names no subreddit"),
    ],
    ids=["not a ZIP", "truncated", "no column", "no activity"],
)
def test_invalid_export_is_rejected(write_input, content, expected_message):
    with pytest.raises(InvalidInputError, match=expected_message):
        count_export_activity(write_input("export.zip", content))

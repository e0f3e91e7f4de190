"""The record filters of `build`, and records that share an id."""

import json

import pytest

import subatlas
from subatlas.arrays import NO_INDEX
from subatlas.snapshot.manifest import MANIFEST_FILE
from subatlas.snapshot.sections import Comments
from subatlas_loaders.store.record_filter import compute_sample_mask
from tests.support.factories import build_test_atlas, create_test_store, make_comment_line

FAST_BUILD_OPTIONS = ["--only", "users"]
THREAD_LINES = [
    make_comment_line("a", "ada"),
    make_comment_line("b", "Bob", "a"),
    make_comment_line("c", "cyd", "b"),
    make_comment_line("d", "ada", "c", day=9),
    make_comment_line("e", "cyd", subreddit="NFL"),
    make_comment_line("f", "dee", "e", subreddit="NFL", day=9),
]
SAMPLE_USERS = [f"user{number}" for number in range(60)]
SAMPLE_LINES = [
    make_comment_line(f"c{index}d{day}", user, day=day)
    for index, user in enumerate(SAMPLE_USERS)
    for day in (0, 9)
]


@pytest.fixture
def build_and_get_status(run_cli, tmp_path):
    """Return a function that ingests `lines`, builds with `options` and returns the status."""

    def run_build(lines, *options):
        create_test_store(tmp_path, "".join(lines))
        result = run_cli("build", "--data", "data", *FAST_BUILD_OPTIONS, *options)
        assert result.status == 0, result.err
        return json.loads(run_cli("status", "--data", "data", "--json").out)

    return run_build


def get_counts(status):
    """Return the numbers of users, comments and replying user pairs in `status`."""
    return status["users"], status["comments"], status["interacted_with"]


@pytest.mark.parametrize(
    ("options", "expected_counts", "expected_filters"),
    [
        ("", (4, 6, 4), {}),
        ("--subreddits r/nfl", (2, 2, 1), {"subreddits": ["nfl"]}),
        ("--without-users BOB", (3, 5, 2), {"without_users": 1}),
        ("--min-comments 2", (2, 4, 1), {"min_comments": 2}),
        (
            "--min-comments 2 --subreddits nba",
            (1, 2, 0),
            {"subreddits": ["nba"], "min_comments": 2},
        ),
        (
            "--min-comments 2 --until 2023-01-05",
            (1, 2, 0),
            {"min_comments": 2, "until": "2023-01-05T00:00:00"},
        ),
    ],
)
def test_build_keeps_matching_records(
    build_and_get_status, options, expected_counts, expected_filters
):
    status = build_and_get_status(THREAD_LINES, *options.split())
    assert (get_counts(status), status["filters"]) == (expected_counts, expected_filters)


def test_manifest_contains_no_user_name(build_and_get_status, tmp_path):
    (tmp_path / "bots.txt").write_text("u/Bob\ncyd\n")
    status = build_and_get_status(
        THREAD_LINES, "--without-users", "bots.txt", "--subreddits", "nba,u_bob"
    )
    assert status["filters"] == {"subreddits": ["nba"], "without_users": 2}
    (manifest_path,) = (tmp_path / "data").glob(f"*/{status['snapshot']}/{MANIFEST_FILE}")
    assert "bob" not in manifest_path.read_text().lower()


def test_build_samples_the_same_users_as_ingest(build_and_get_status):
    sampled_count = compute_sample_mask(SAMPLE_USERS, 0.5).sum()
    assert 15 < sampled_count < 45
    assert get_counts(build_and_get_status(SAMPLE_LINES, "--sample", "0.5")) == (
        sampled_count,
        2 * sampled_count,
        0,
    )


@pytest.mark.parametrize("option", ["--sample 0.5", "--without-users user1,user2"])
def test_compare_applies_snapshot_filters(build_and_get_status, run_cli, option):
    user_count = build_and_get_status(SAMPLE_LINES, *option.split())["users"]
    result = run_cli("compare", "nba", "--split-at", "2023-01-05", "--json", "--data", "data")
    assert json.loads(result.out)["users_before"] == user_count < len(SAMPLE_USERS)


@pytest.mark.parametrize(
    ("option", "expected_message"),
    [
        ("--subreddits nhl", "filters leave no activity"),
        ("--min-comments 3", "filters leave no activity"),
        ("--sample 10", "up to 1"),
    ],
)
def test_empty_or_invalid_filter_is_rejected(run_cli, tmp_path, option, expected_message):
    create_test_store(tmp_path, "".join(THREAD_LINES))
    result = run_cli("build", "--data", "data", *option.split())
    assert result.status != 0
    assert expected_message in result.err


def test_distinct_records_with_same_id_both_count(tmp_path):
    first_dump = (
        make_comment_line("a", "ada")
        + make_comment_line("b", "bob", "a")
        + make_comment_line("x", "ada")
    )
    second_dump = make_comment_line("a", "cyd", subreddit="nfl") + make_comment_line(
        "c", "dee", "a", subreddit="nfl"
    )
    third_dump = (
        make_comment_line("x", "eve")
        + make_comment_line("y", "dee", "x")
        + make_comment_line("a", "[deleted]")
    )
    atlas = build_test_atlas(tmp_path, first_dump, second_dump, third_dump)
    # bob replies to ada, and dee to cyd. The parent `x` is ambiguous, and one `a` is a duplicate.
    assert (get_counts(atlas.status()), atlas.status()["repeats"]) == ((5, 7, 2), 1)
    parent_rows = atlas.snapshot.open_section(Comments).parent.tolist()
    assert parent_rows == [NO_INDEX, NO_INDEX, 0, 1, NO_INDEX, NO_INDEX, NO_INDEX]


def test_reply_to_excluded_parent_does_not_join_other_post_with_same_id(build_and_get_status):
    lines = [
        make_comment_line("a", "ada"),
        make_comment_line("b", "bob", "a"),
        make_comment_line("a", "cyd", subreddit="nfl"),
    ]
    assert get_counts(build_and_get_status(lines, "--without-users", "ada")) == (2, 2, 0)


@pytest.mark.parametrize(
    ("kind", "expected_names"),
    [
        ("comments", {"ada", "cyd"}),
        pytest.param("submissions", {"bob", "dee"}, marks=pytest.mark.slow),
    ],
)
def test_update_keeps_kind_of_build(run_cli, tmp_path, kind, expected_names):
    for name, commenter, submitter in (("old.csv", "ada", "bob"), ("new.csv", "cyd", "dee")):
        (tmp_path / name).write_text(
            "id,type,author,subreddit\n"
            f"{commenter}1,comment,{commenter},nba\n{submitter}1,submission,{submitter},nba\n"
        )
    subatlas.ingest(tmp_path / "old.csv", "data", progress=False)
    subatlas.build("data", kind=kind, only="popularity", progress=False)
    assert run_cli("update", "new.csv", "--data", "data").status == 0
    assert set(subatlas.open("data").activity().users) == expected_names
    assert f"filter: --kind {kind}" in run_cli("status", "--data", "data").out

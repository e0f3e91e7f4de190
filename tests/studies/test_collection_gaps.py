"""`timeline` and `compare` must not report a gap in collection as a change in membership."""

import json
from datetime import datetime

import numpy as np
import polars as pl
import pytest

from subatlas.pipeline.plan import BuildPlan
from subatlas_loaders.common.period import SECONDS_PER_DAY, Period
from subatlas_loaders.store.record_filter import RecordFilter
from tests.support.factories import build_test_atlas

# The first day of a month, as an offset from 2023-01-01.
APRIL = 90
JULY = 181
OCTOBER = 273
DAY_COUNT = 365
START_TIMESTAMP = 1_672_531_200  # 2023-01-01
POSTS_PER_MEMBER = 5
IS_GRAD = pl.col("subreddit") == "grad"
DAY = pl.col("day")


def make_posts() -> pl.DataFrame:
    """Return the posts of 2023. Memberships are constant, and `grad` overlaps `academia`."""
    rng = np.random.default_rng(0)
    members = {"grad": range(1500), "academia": range(500, 2000), "lobby": range(1800, 6000)}
    return pl.concat(
        pl.DataFrame(
            {
                "author": rng.choice(users, POSTS_PER_MEMBER * len(users)),
                "subreddit": subreddit,
                "day": rng.integers(0, DAY_COUNT, POSTS_PER_MEMBER * len(users)),
            }
        )
        for subreddit, users in members.items()
    )


def build_atlas(directory, posts, period=None):
    """Ingest `posts`, and build a minimal snapshot of `period` (by default all dates)."""
    table = posts.with_row_index("id").select(
        "subreddit",
        id=pl.format("c{}", "id"),
        author=pl.format("user{}", "author"),
        created_utc=START_TIMESTAMP + SECONDS_PER_DAY * DAY + 61,
    )
    plan = BuildPlan(RecordFilter(period=period or Period()), only=["popularity"])
    return build_test_atlas(directory, table.write_csv(), plan=plan)


def list_flows(result):
    """Return (period, direction, other subreddit) for each migration in a timeline `result`."""
    return [
        (period["period"], direction, flow["subreddit"])
        for period in result["results"]
        for direction in ("came_from", "went_to")
        for flow in period[direction]
    ]


def get_gaps(result):
    return {period["period"]: period["gap"] for period in result["results"] if period["gap"]}


def move_to_academia(posts, first_day):
    """From `first_day`, move to `academia` the `grad` posts of the users who were not in it."""
    is_moved = IS_GRAD & (first_day <= DAY) & (pl.col("author") < 500)
    return posts.with_columns(
        subreddit=pl.when(is_moved).then(pl.lit("academia")).otherwise("subreddit")
    )


@pytest.mark.parametrize(
    ("is_dropped", "expected_gaps"),
    [
        (DAY.is_between(APRIL, JULY - 1), {"2023-Q2": "collapsed"}),
        (DAY.is_between(APRIL, JULY - 1) & (DAY % 10 > 0), {"2023-Q2": "collapsed"}),
        (DAY.is_between(APRIL + 20, APRIL + 55), {"2023-Q2": "incomplete"}),
        (DAY >= JULY, {"2023-Q3": "collapsed"}),
        (DAY < JULY, {}),
    ],
    ids=["quarter", "thinned", "five-weeks", "stops", "starts-late"],
)
def test_gap_in_one_subreddit_reports_no_flow(tmp_path, is_dropped, expected_gaps):
    atlas = build_atlas(tmp_path, make_posts().filter(~(IS_GRAD & is_dropped)))
    results = {name: atlas.timeline(name, "quarter") for name in ("grad", "academia")}
    assert list_flows(results["grad"]) == list_flows(results["academia"]) == []
    assert get_gaps(results["grad"]) == expected_gaps
    assert get_gaps(results["academia"]) == {}


def test_cli_reports_gap_for_both_subreddits(run_cli, tmp_path):
    posts = make_posts().filter(~(IS_GRAD & DAY.is_between(APRIL, JULY - 1)))
    options = ("--every=quarter", "--data", build_atlas(tmp_path, posts).data_directory)
    assert "2023-Q2 (collapsed)" in run_cli("timeline", "grad", *options).out
    output = run_cli("timeline", "academia", *options).out
    assert "2023-Q2: flows with grad" in output
    assert "came from" not in output
    result = json.loads(run_cli("timeline", "academia", "--json", *options).out)
    assert result["results"][1]["withheld"] == [{"subreddit": "grad"}]


def test_migration_requires_two_complete_periods(tmp_path):
    posts = move_to_academia(make_posts(), JULY)
    atlas = build_atlas(tmp_path / "complete", posts)
    result = atlas.timeline("academia", "quarter")
    assert list_flows(result) == [("2023-Q3", "came_from", "grad")]
    assert get_gaps(result) == {}

    late_start_atlas = build_atlas(tmp_path / "start", posts.filter(DAY >= APRIL + 5))
    early_end_atlas = build_atlas(tmp_path / "end", posts.filter(DAY < OCTOBER - 5))
    bounded_atlas = build_atlas(tmp_path / "bounded", posts, Period(until=datetime(2023, 9, 25)))
    for result, period in [
        (late_start_atlas.timeline("academia", "quarter"), "2023-Q2"),
        (early_end_atlas.timeline("academia", "quarter"), "2023-Q3"),
        (bounded_atlas.timeline("academia", "quarter"), "2023-Q3"),
        (atlas.timeline("academia", "quarter", since="2023-04-05"), "2023-Q2"),
        (atlas.timeline("academia", "quarter", until="2023-09-25"), "2023-Q3"),
    ]:
        assert list_flows(result) == []
        assert get_gaps(result) == {period: "incomplete"}


@pytest.mark.parametrize("is_affected", [DAY >= JULY, DAY < JULY], ids=["after", "before"])
def test_compare_withholds_change_caused_by_gap(tmp_path, is_affected):
    posts = make_posts().filter(~(IS_GRAD & is_affected & (DAY % 10 > 0)))
    atlas = build_atlas(tmp_path, posts)
    for name, other in (("grad", "academia"), ("academia", "grad")):
        result = atlas.compare(name, "2023-07-01")
        assert result["results"] == []
        assert {"subreddit": other} in result["withheld"]


def test_community_move_is_detected_with_low_user_retention(tmp_path):
    rng = np.random.default_rng(0)
    posts = pl.concat(
        pl.DataFrame(
            {
                "author": first_user + rng.integers(0, 20_000, 6000),
                "subreddit": subreddit,
                "day": rng.integers(0, DAY_COUNT, 6000),
            }
        )
        for subreddit, first_user in (("grad", 0), ("lobby", 20_000))
    )
    renamed_subreddit = pl.when(IS_GRAD & (DAY >= JULY)).then(pl.lit("phd")).otherwise("subreddit")
    atlas = build_atlas(tmp_path, posts.with_columns(subreddit=renamed_subreddit))
    assert list_flows(atlas.timeline("phd", "quarter")) == [("2023-Q3", "came_from", "grad")]

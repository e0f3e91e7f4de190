"""The timeline study: user counts, migrations, and advice on sample size."""

import json

import numpy as np
import polars as pl
import pytest

from subatlas.errors import Unsupported
from subatlas.pipeline.plan import BuildPlan
from subatlas_loaders.readers.source import open_source
from tests.support.factories import (
    build_test_atlas,
    get_result_names,
    make_comment_line,
)

JULY_TIMESTAMP = 1_688_169_600  # 2023-07-01
MINIMAL_PLAN = BuildPlan(only=["popularity"])


@pytest.fixture(scope="module")
def records(simulated_dump_path):
    with open_source(simulated_dump_path) as source:
        return pl.read_ndjson(b"".join(source.iter_blocks()))


def list_migrations(atlas, subreddit, every="quarter"):
    """Return (period, direction, other subreddit) for each migration of `subreddit`."""
    return [
        (period["period"], direction, flow["subreddit"])
        for period in atlas.timeline(subreddit, every)["results"]
        for direction in ("came_from", "went_to")
        for flow in period[direction]
    ]


def test_timeline_counts_users_and_reports_no_false_migration(simulated_atlas, records):
    is_user = ~pl.col("author").is_in(["[deleted]", "AutoModerator"])
    month = pl.from_epoch("created_utc").dt.strftime("%Y-%m")
    nba_records = records.filter(is_user, subreddit="nba")
    expected_counts = dict(nba_records.group_by(month).agg(pl.col("author").n_unique()).rows())
    periods = simulated_atlas.timeline("nba")["results"]
    assert {period["period"]: period["users"] for period in periods} == expected_counts
    assert periods[1]["joined"] - periods[1]["left"] == periods[1]["users"] - periods[0]["users"]
    bounded_periods = simulated_atlas.timeline("nba", since="2023-06-15", until="2023-09-01")[
        "results"
    ]
    assert [period["period"] for period in bounded_periods] == ["2023-06", "2023-07", "2023-08"]
    assert (
        simulated_atlas.timeline("chicago", "year")["results"][0]["neighbours"][0]["odds_ratio"] > 5
    )
    for subreddit in ("nba", "chicago", "Cooking", "AskReddit", "chicagobulls"):
        assert list_migrations(simulated_atlas, subreddit, "quarter") == []
        assert list_migrations(simulated_atlas, subreddit, "month") == []


@pytest.mark.parametrize(("user_stride", "destination"), [(2, "Cooking"), (1, "newplace")])
def test_planted_migration_is_reported_for_both_subreddits(
    records, tmp_path, user_stride, destination
):
    movers = records.filter(subreddit="nba")["author"].unique().sort()[::user_stride].implode()
    is_moved = (
        pl.col("author").is_in(movers)
        & (pl.col("subreddit") == "nba")
        & (pl.col("created_utc") >= JULY_TIMESTAMP)
    )
    subreddit = pl.when(is_moved).then(pl.lit(destination)).otherwise("subreddit")
    table = records.with_columns(subreddit=subreddit)
    atlas = build_test_atlas(tmp_path, table.write_ndjson(), plan=MINIMAL_PLAN)
    assert list_migrations(atlas, "nba") == [("2023-Q3", "went_to", destination)]
    assert list_migrations(atlas, destination) == [("2023-Q3", "came_from", "nba")]


def test_studies_list_risk_to_support_community_only_on_request(tmp_path):
    """In the second month, the members of stopdrinking join beer and running."""
    memberships = [(0, user, "stopdrinking") for user in range(100)]
    memberships += [(0, user, name) for user in range(900, 1000) for name in ("beer", "running")]
    memberships += [
        (40, user, name) for user in range(100) for name in ("stopdrinking", "beer", "running")
    ]
    memberships += [(40, user, name) for user in range(900, 1000) for name in ("beer", "running")]
    memberships += [(day, user, "lobby") for day in (0, 40) for user in range(1000)]
    memberships += [(day, user, "news") for day in (0, 40) for user in range(100, 900)]
    lines = (
        make_comment_line(f"c{index}", f"u{user}", None, subreddit, day)
        for index, (day, user, subreddit) in enumerate(memberships)
    )
    atlas = build_test_atlas(tmp_path, "".join(lines), plan=MINIMAL_PLAN)
    for include_sensitive, expected_names in [(False, {"running"}), (True, {"beer", "running"})]:
        options = {"include_sensitive": include_sensitive}
        neighbours = atlas.timeline("stopdrinking", **options)["results"][1]["neighbours"]
        assert {neighbour["subreddit"] for neighbour in neighbours} == expected_names
        comparison = atlas.compare("stopdrinking", "2023-02-01", **options)
        assert set(get_result_names(comparison)) == expected_names
        overlap = atlas.overlap("stopdrinking", "lobby", **options)
        assert set(get_result_names(overlap)) == expected_names


def test_growth_among_neighbour_members_is_not_migration(tmp_path):
    rng = np.random.default_rng(0)
    lines = []
    for day, child_probability in ((0, 0.05), (40, 0.5)):
        for user in range(2000):
            is_interested = user < 800
            probabilities = {
                "lobby": 1,
                "parent": 0.5 * is_interested,
                "child": child_probability * is_interested,
            }
            for subreddit, probability in probabilities.items():
                if rng.random() < probability:
                    lines.append(
                        make_comment_line(
                            f"{day}{subreddit}{user}", f"u{user}", None, subreddit, day
                        )
                    )
    atlas = build_test_atlas(tmp_path, "".join(lines), plan=MINIMAL_PLAN)
    assert list_migrations(atlas, "child", "month") == []


def test_small_sample_advice_states_required_multiple(run_cli, simulated_atlas, two_clusters_atlas):
    options = ("--data", simulated_atlas.data_directory)
    assert "times as many" in run_cli("timeline", "Bonsai", "--every", "month", *options).out
    assert "times as many" in run_cli("compare", "Bonsai", "--split-at", "2023-2-1", *options).out
    output = run_cli("timeline", "AskReddit", "--every=quarter", "--json", *options).out
    assert json.loads(output)["advice"] is None
    with pytest.raises(Unsupported, match="needs dates"):
        two_clusters_atlas.timeline("bread")

"""Scores on a fixed axis, aligned vectors and drift, on data with planted changes."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import subatlas
from subatlas.errors import BadQuestion, Unsupported
from subatlas.query.atlas import Atlas
from subatlas.studies.change.audiences import SegmentAudiences
from subatlas.studies.change.jackknife import assign_groups, estimate_moments
from subatlas.studies.change.mean_shift import measure_mean_shift
from subatlas.studies.periods import compute_fdr_mask
from subatlas_loaders.store.tombstones import Tombstones

USER_COUNT = 600
TOPIC_SIZE = 15
SEMESTERS = ["spring=2023-01-01..2023-05-01", "fall=2023-09-01..2024-01-01"]
SEMESTER_OPTIONS = [f"--period={semester}" for semester in SEMESTERS]
POLES = ("left0", "right0")
POLE_OPTIONS = ["--left", "left0", "--right", "right0"]


@pytest.fixture(scope="module")
def posts():
    """Users of a left and a right topic, in spring and fall, with three planted differences.

    In fall, right users post three times as much, and `mover` has right members in place of left
    ones. `forum` has comments by left users and submissions by right users.
    """
    rng = np.random.default_rng(0)
    rows = []
    for user in range(USER_COUNT):
        side = ("left", "right")[user % 2]
        for period, date in (("spring", "2023-02-01"), ("fall", "2023-10-01")):
            names = [f"{side}{index}" for index in rng.choice(TOPIC_SIZE, 4, replace=False)]
            if user < 60 and (side == "right") == (period == "fall"):
                names.append("mover")
            names *= 3 if (side, period) == ("right", "fall") else 1
            rows += [(f"user{user}", name, "comment", period, date) for name in names]
            if side == "right":
                rows.append((f"user{user}", names[0], "submission", period, date))
            if user >= USER_COUNT - 60:
                kind = "comment" if side == "left" else "submission"
                rows.append((f"user{user}", "forum", kind, period, date))
    frame = pd.DataFrame(rows, columns=["author", "subreddit", "type", "period", "created_utc"])
    return frame.assign(id=[f"p{index}" for index in range(len(frame))])


@pytest.fixture(scope="module")
def data_directory(posts, tmp_path_factory):
    directory = tmp_path_factory.mktemp("change")
    subatlas.ingest(posts.drop(columns="period"), directory, progress=False)
    subatlas.build(directory, only="svd", progress=False)
    return directory


@pytest.fixture(scope="module")
def atlas(data_directory):
    return subatlas.open(data_directory, progress=False)


@pytest.fixture(scope="module")
def scored_posts(atlas, posts):
    """`posts`, with the `z` of each one's subreddit."""
    return posts.merge(atlas.axis(*POLES)[["subreddit", "z"]])


def test_user_score_is_mean_of_their_posts(atlas, scored_posts):
    users = atlas.axis_users(*POLES)
    expected = scored_posts.groupby("author").z.agg(["mean", "size", lambda z: z.std(ddof=0)])
    actual = users.set_index("user").loc[expected.index, ["z", "posts", "spread"]]
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    assert users.z.is_monotonic_decreasing
    (summary,) = users.attrs["periods"]
    assert summary["user_mean"] == pytest.approx(users.z.mean(), abs=1e-5)
    assert summary["user_spread"] == pytest.approx(users.z.std(ddof=0), abs=1e-5)

    filtered = atlas.axis_users(*POLES, within=["left1", "left2"], min_posts=2)
    counts = scored_posts[scored_posts.subreddit.isin(["left1", "left2"])].author.value_counts()
    assert dict(zip(filtered.user, filtered.posts, strict=True)) == counts[counts >= 2].to_dict()


def test_periods_share_one_scale_and_show_planted_shift(atlas, scored_posts):
    periods = atlas.axis_periods(*POLES, period=SEMESTERS[::-1]).set_index("period")
    assert list(periods.index) == ["spring", "fall"]
    for label, z in scored_posts.groupby("period").z:
        actual = periods.loc[label, ["posts", "mean", "spread", "polarization"]].tolist()
        assert actual == pytest.approx([len(z), z.mean(), z.std(ddof=0), z.abs().mean()], abs=1e-5)
    fall = periods.loc["fall"]
    assert fall.baseline == "spring"
    assert fall.mean_change == pytest.approx(fall["mean"] - periods["mean"]["spring"])
    assert fall.mean_change_low > 0.2
    assert fall.user_mean_change_low < 0 < fall.user_mean_change_high  # No user changed sides.


def test_submissions_are_compared_with_comments(atlas, scored_posts):
    kinds = ["submissions", "comments"]
    expected_means = scored_posts.groupby("type").z.mean().tolist()
    # Without dates the counts come from the snapshot, and with them from the store.
    for since in (None, "2023-01-01"):
        scores = atlas.axis_periods(*POLES, kind=kinds, since=since)
        assert scores["mean"].tolist() == pytest.approx(expected_means, abs=1e-5)
        assert scores.baseline[1] == "all comments"
    top_drift = atlas.drift(kind=kinds).iloc[0]
    assert (top_drift.subreddit, top_drift.kind) == ("forum", "submissions")
    assert top_drift.significant


def test_drift_finds_only_planted_move(atlas):
    drift = atlas.drift(period=SEMESTERS)
    mover = drift.iloc[0]
    assert (mover.subreddit, mover.significant) == ("mover", True)
    assert {name.rstrip("0123456789") for name in mover.toward} == {"right"}
    assert {name.rstrip("0123456789") for name in mover.away_from} == {"left"}
    assert drift.attrs["drifted"] <= 3 < 2 * TOPIC_SIZE < drift.attrs["tested"]

    vectors = atlas.period_vectors(period=SEMESTERS).set_index(["subreddit", "period"])
    vectors = vectors.filter(regex=r"v\d")

    def compute_distance(first, second):
        return np.linalg.norm(vectors.loc[first] - vectors.loc[second])

    assert compute_distance(("mover", "spring"), ("mover", "fall")) == pytest.approx(
        mover.distance, rel=1e-4
    )
    # The periods are aligned, so a vector can be compared with one of another period.
    assert compute_distance(("mover", "fall"), ("right1", "spring")) < mover.distance / 2
    assert compute_distance(("mover", "spring"), ("left1", "fall")) < mover.distance / 2


def test_subreddit_score_is_mean_of_members_posts_elsewhere(atlas, scored_posts):
    scores = atlas.axis_subreddits(*POLES, period=SEMESTERS).query("subreddit == 'mover'")
    for row in scores.itertuples():
        in_period = scored_posts[scored_posts.period == row.period]
        members = in_period.author[in_period.subreddit == "mover"]
        elsewhere = in_period[in_period.author.isin(members) & (in_period.subreddit != "mover")]
        assert row.z == pytest.approx(elsewhere.groupby("author").z.mean().mean(), abs=1e-5)
    assert scores.high.iloc[0] < 0 < scores.low.iloc[1]


def test_intervals_cover_although_posts_of_one_user_are_correlated():
    """Each user repeats one score, so an interval that resampled posts would be too narrow."""
    rng = np.random.default_rng(0)
    groups = assign_groups(200)
    true_values = (0, 1, np.sqrt(2 / np.pi))
    covered = []
    for _ in range(300):
        z = rng.standard_normal(200)
        user_sums = rng.geometric(0.1, 200) * np.array([np.ones(200), z, z**2, abs(z)])
        estimates = zip(estimate_moments(groups, user_sums), true_values, strict=True)
        covered.append([abs(item.value - true) < item.compute_margin() for item, true in estimates])
    np.testing.assert_allclose(np.mean(covered, axis=0), 0.9, atol=0.05)


def test_shorter_period_is_not_drift():
    """Busy users prefer one half of the subreddits, and are overrepresented in a short period."""
    rng = np.random.default_rng(0)
    is_busy = np.arange(4000) % 2 == 0
    rates = np.where(is_busy[:, None], np.repeat([1, 0.2], 20), np.repeat([0.02, 0.1], 20))
    vectors = rng.standard_normal((40, 8), np.float32) + np.repeat([1, -1], 20)[:, None]
    before, after = (
        SegmentAudiences(
            csr_array(rng.poisson(rates * length)), vectors.astype(np.float32), np.zeros(40, bool)
        )
        for length in (0.2, 4)
    )
    shifts = [measure_mean_shift(subreddit, before, after) for subreddit in range(40)]
    assert sum(np.linalg.norm(shift.difference) > 3 * shift.noise for shift in shifts) >= 5
    assert not compute_fdr_mask(np.array([shift.p_value for shift in shifts])).any()


def test_forgotten_user_is_in_no_result_before_erasure(data_directory, posts, tmp_path):
    directory = shutil.copytree(data_directory, tmp_path / "data")
    Tombstones(directory).add_user("USER0")
    atlas = subatlas.open(directory, progress=False)
    for periods in ((), SEMESTERS):
        users = atlas.axis_users(*POLES, period=periods)
        assert set(users.user) == set(posts.author) - {"user0"}
        assert sum(row["posts"] for row in users.attrs["periods"]) == sum(posts.author != "user0")
    assert atlas.drift(period=SEMESTERS).users_before[0] == 29


def test_public_mode_refuses_every_study(atlas):
    public_atlas = subatlas.Local(Atlas(atlas.atlas.snapshot, public=True))
    for method_name in ("axis_users", "axis_periods", "axis_subreddits", "drift", "period_vectors"):
        poles = POLES if method_name.startswith("axis") else ()
        with pytest.raises(Unsupported):
            getattr(public_atlas, method_name)(*poles, every="year")


def test_commands_print_and_write_results(run_cli, data_directory, tmp_path):
    def run_command(*arguments):
        result = run_cli(*arguments, "--data", data_directory)
        assert result.status == 0, result.err
        return result.out

    users = json.loads(run_command("axis", *POLE_OPTIONS, "--users", "--json", "--out", "u.csv"))
    assert len(users["results"]) == users["periods"][0]["users"] == USER_COUNT
    assert list(pd.read_csv(tmp_path / "u.csv").user) == [row["user"] for row in users["results"]]
    assert users["results"][0]["user"] in run_command("axis", *POLE_OPTIONS, "--users")
    assert "2023-Q1 → 2023-Q4" in run_command("axis", *POLE_OPTIONS, "--every", "quarter")
    assert "right" in run_command("axis", *POLE_OPTIONS, "--by-subreddit", "--kind", "comments")
    assert "spring → fall" in run_command("drift", *SEMESTER_OPTIONS, "--vectors", "v.csv")
    assert set(pd.read_csv(tmp_path / "v.csv").period) == {"spring", "fall"}
    run_command("drift", "--kind", "comments", "--kind", "submissions", "--out", "d.csv")
    assert pd.read_csv(tmp_path / "d.csv").subreddit[0] == "forum"
    for option, message in [
        ("--users --resamples 5", "--resamples cannot be combined"),
        ("--min-posts 2", "--min-posts needs --users"),
        ("--kind posts", "'comments' or 'submissions'"),
    ]:
        result = run_cli("axis", *POLE_OPTIONS, *option.split(), "--data", data_directory)
        assert (result.status, message in result.err) == (2, True)


def test_timeline_takes_periods_as_dates(atlas):
    timeline = atlas.timeline("mover", period=SEMESTERS)
    assert timeline[["period", "users"]].to_numpy().tolist() == [["spring", 30], ["fall", 30]]
    assert timeline.left[1] == timeline.joined[1] == 30


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"period": "2023"}, "takes .NAME=.START..END"),
        ({"period": "2023-02-30..2023-04-01"}, "does not exist"),
        ({"period": "2023-04-01..2023-04-01"}, "must end after"),
        ({"period": [*SEMESTERS, "2023-04-01..2023-06-01"]}, "overlap"),
        ({"period": [*SEMESTERS, "fall=2024-09-01..2025-01-01"]}, "same name"),
        ({"period": SEMESTERS, "every": "year"}, "not both"),
        ({"kind": "comments"}, "something to compare"),
    ],
)
def test_invalid_periods_are_rejected(atlas, options, message):
    with pytest.raises(BadQuestion, match=message):
        atlas.drift(**options)

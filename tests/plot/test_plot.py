"""The values, files and errors of `plot`."""

import runpy
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

from subatlas import BadQuestion, Local, UnknownName, Unsupported
from subatlas.pipeline.plan import BuildPlan
from subatlas.plot.catalogue import PANELS
from subatlas.plot.charts.scatter_map import MapChart
from subatlas.plot.output import create_figure
from subatlas.query.atlas import Atlas
from subatlas.query.change_requests import AxisScoresRequest
from subatlas.query.plot_requests import CHART_NAMES
from subatlas.settings import Settings
from subatlas.studies.change.axis_scores import compute_axis_scores
from subatlas_loaders.store.tombstones import Tombstones
from tests.support.factories import build_test_atlas, make_comment_line
from tests.support.paths import REPOSITORY_ROOT

NAME_WITH_MARKUP = r"$\frac{a$<b>&"


@pytest.fixture(scope="module")
def thread_atlas(tmp_path_factory):
    """One thread in nba on 2023-01-01, and five of its users in nfl and gonewild in February.

    ada has 3 replies with bob, and one each with four others. bob has one with cy.
    """
    lines = [
        make_comment_line("a", "ada", score=12),
        make_comment_line("b", "bob", "a", score=-4),
        make_comment_line("c", "ada", "b", score=2),
        make_comment_line("d", "bob", "c", score=1),
        make_comment_line("e", "cy", "b", score=1),
    ]
    for index, author in enumerate(["cy", "di", "eve", NAME_WITH_MARKUP]):
        lines.append(make_comment_line(f"f{index}", author, "a", score=3))
    for author in ("ada", "bob", "cy", "di", "eve"):
        lines.append(make_comment_line(f"g{author}", author, None, "nfl", day=33, score=0))
        lines.append(make_comment_line(f"h{author}", author, None, "gonewild", day=33, score=None))
    lines.append(make_comment_line("i", "ada", None, "nfl", day=35, score=None))
    plan = BuildPlan(only=["users", "comments"])
    directory = tmp_path_factory.mktemp("plot")
    return Local(build_test_atlas(directory, "".join(lines), plan=plan).atlas, progress=False)


@pytest.fixture(scope="module")
def simulated(simulated_atlas):
    return Local(simulated_atlas.atlas, progress=False)


def get_nonzero_bars(figure):
    """Return the height of each bar of `figure` that is not zero, by its tick label."""
    (axes,) = figure.axes
    bars = zip(axes.get_xticklabels(), axes.patches, strict=True)
    return {label.get_text(): bar.get_height() for label, bar in bars if bar.get_height()}


def test_help_lists_every_panel():
    assert sorted(CHART_NAMES) == sorted(PANELS)


@pytest.mark.parametrize(
    ("chart", "expected"),
    [
        # The sums are: ada 14 of 3 comments, bob -3 of 3, cy 4 of 3, di and eve 3 of 2, and 3 of 1.
        ("mean-karma-by-user", {"< 0": 1, "[1, 2)": 3, "[3, 4)": 1, "[4, 5)": 1}),
        ("users-by-karma", {"[\N{MINUS SIGN}10, 0)": 1, "[1, 10)": 4, "[10, 100)": 1}),
        ("mean-karma-by-subreddit", {"[0, 1)": 1, "[2, 3)": 1}),
    ],
)
def test_karma_distributions(thread_atlas, chart, expected):
    figure = thread_atlas.plot(chart, include_users=True)
    assert isinstance(figure, Figure)
    assert get_nonzero_bars(figure) == expected


def test_comments_by_day_hides_days_with_few_users(thread_atlas):
    def count_comments(**options):
        return thread_atlas.plot("comments-by-day", **options).table["comments"].tolist()

    assert count_comments(month="2023-1") == [9, *[0] * 30]
    assert count_comments() == [0, 0, 10, *[0] * 25]
    assert count_comments(include_users=True) == [0, 0, 10, 0, 1, *[0] * 23]
    with pytest.raises(Unsupported, match="covers 2023-01 to 2023-02"):
        count_comments(month="2022-12")


def test_chain_table_has_exact_minimum_only_with_include_users(thread_atlas):
    # The chain a, b, c, d has two users. In the 16 other chains every author is distinct.
    ratios = pd.Series([0.5, *[1] * 16])
    row = thread_atlas.plot("chain-table", include_users=True).table.iloc[0]
    assert row.tolist() == pytest.approx([1, 17, ratios.mean(), ratios.std(), 0.5])
    anonymous_table = thread_atlas.plot("chain-table").table
    assert anonymous_table["Count"].tolist() == [17, 6]
    assert anonymous_table.iloc[0, -1] == 0.9


def test_overlap_counts_shared_users_and_omits_adult_subreddits(thread_atlas):
    assert thread_atlas.plot("overlap").table.to_numpy().tolist() == [["nba", "nfl", 5, 5 / 6]]
    assert "gonewild" in thread_atlas.plot("overlap", ["nba", "gonewild"]).table.to_csv()


def test_timeline_hides_small_counts(thread_atlas):
    assert thread_atlas.plot("timeline", "nba").table["users"].tolist() == [6, 0]
    table = thread_atlas.plot("timeline", "nfl", since="2023-02-05", include_users=True).table
    assert table["users"].tolist() == [1]
    with pytest.raises(Unsupported, match="anonymously"):
        thread_atlas.plot("timeline", "nfl", since="2023-02-05")


def test_neighbourhood_has_top_partners_and_their_replies(thread_atlas):
    table = thread_atlas.plot("neighbourhood", "bob").table
    expected = [["bob", "ada", 3], ["bob", "cy", 1], ["ada", "cy", 1]]
    assert table.to_numpy().tolist() == expected
    figure = thread_atlas.plot("neighbourhood", "u/Ada", k=1)
    assert figure.table.to_numpy().tolist() == [["ada", "bob", 3]]
    assert "of the 5 reply partners" in figure.caption


def test_forgotten_user_and_blocked_subreddit_are_in_no_chart(thread_atlas, tmp_path):
    (tmp_path / "store").mkdir()
    Tombstones(tmp_path).add_user("bob")
    atlas = Local(Atlas(thread_atlas.atlas.snapshot, tmp_path, Settings(blocked=["nfl"])))
    figure = atlas.plot("neighbourhood", "ada")
    assert "bob" not in figure.table.to_csv()
    assert "of the 4 reply partners" in figure.caption
    assert atlas.plot("users-by-karma").table["users"].sum() == 5
    for chart, names in (("neighbourhood", "bob"), ("overlap", ["nba", "nfl"])):
        with pytest.raises(UnknownName):
            atlas.plot(chart, names)


@pytest.mark.parametrize(
    ("chart", "names"),
    [("neighbourhood", "ada"), ("timeline", "nba")]
    + [(chart, ()) for chart in ("karma-by-user", "central-users", "chain-table", "overlap")],
)
def test_public_mode_refuses_charts_from_user_data(thread_atlas, chart, names):
    atlas = Local(Atlas(thread_atlas.atlas.snapshot, public=True))
    with pytest.raises(Unsupported):
        atlas.plot(chart, names, include_users=True)


def test_command_writes_each_format_with_names_as_text(thread_atlas, run_cli, tmp_path):
    options = ("--include-users", "--data", thread_atlas.atlas.data_directory)
    for suffix, signature in (("svg", b"<?xml"), ("pdf", b"%PDF"), ("PNG", b"\x89PNG")):
        assert run_cli("plot", "karma-by-user", "--out", f"a.{suffix}", *options).status == 0
        assert (tmp_path / f"a.{suffix}").read_bytes().startswith(signature)
    assert NAME_WITH_MARKUP in ElementTree.parse(tmp_path / "a.svg").getroot().itertext()
    assert run_cli("plot", "neighbourhood", "ada", "-k", 1, "--out", "a.csv", *options).status == 0
    assert (tmp_path / "a.csv").read_text() == "user,partner,replies\nada,bob,3\n"


@pytest.mark.parametrize("chart", ["karma-by-user", "central-users"])
def test_returned_figure_can_be_saved_with_default_settings(thread_atlas, tmp_path, chart):
    # Parsed as a formula, `NAME_WITH_MARKUP` would raise `ValueError`.
    thread_atlas.plot(chart, include_users=True).savefig(tmp_path / "a.svg")
    assert "frac" in (tmp_path / "a.svg").read_text()


@pytest.mark.parametrize(
    ("chart", "options", "message"),
    [
        ("timline", {}, "Try timeline"),
        ("timeline", {}, "one subreddit, but got 0"),
        ("map", {"names": "nba"}, "takes no names"),
        ("map", {"month": "2023-01"}, "no option `month`"),
        ("map", {"out": "map.jpg"}, "Cannot infer the format"),
        ("axis", {"left": "nba"}, "needs its poles"),
        ("comments-by-day", {"month": "2023-13"}, "such as 2023-01"),
        ("overlap", {"names": ["nba", "NBA"]}, "two or more"),
        ("neighbourhood", {"names": "ada", "k": 1000}, "60 or less"),
    ],
)
def test_invalid_request_names_cause(thread_atlas, chart, options, message):
    with pytest.raises(BadQuestion, match=message):
        thread_atlas.plot(chart, **options)


def test_axis_draws_both_ends_of_axis_query(simulated):
    scores = simulated.axis("nba", "nfl").set_index("subreddit")["z"]
    table = simulated.plot("axis", left="nba", right="nfl", k=3).table
    assert table["z"].tolist() == [*scores[:3], *scores[-3:]]
    table = simulated.plot("axis", ["nba", "nfl"], left="nba", right="nfl").table
    assert table.to_numpy().tolist() == [["nfl", scores["nfl"]], ["nba", scores["nba"]]]


def test_axis_periods_draws_scores_of_study(simulated):
    request = AxisScoresRequest(left="nba", right="nfl", every="year")
    segments = compute_axis_scores(simulated.atlas, request).segments
    table = simulated.plot("axis-periods", left="nba", right="nfl", every="year").table
    keys = ("period", "mean", "mean_low", "mean_high", "spread", "spread_low", "spread_high")
    assert table.to_numpy().tolist() == [[segment[key] for key in keys] for segment in segments]


def test_map_of_other_method_has_own_layout_and_inset(simulated):
    figure = simulated.plot("map", method="pca", zoom="nba", k=5)
    _, inset = figure.axes
    points = figure.table.set_index("subreddit")[["x", "y"]]
    nearest_names = (points - points.loc["nba"]).pow(2).sum(axis=1).nsmallest(5).index
    assert {text.get_text() for text in inset.texts} == set(nearest_names)
    assert points.loc["nba", "x"] != simulated.map().set_index("subreddit").loc["nba", "x"]


def test_title_marks_simulated_data(thread_atlas, monkeypatch):
    snapshot = thread_atlas.atlas.snapshot
    monkeypatch.setattr(
        snapshot, "manifest", snapshot.manifest.model_copy(update={"simulated": True})
    )
    assert thread_atlas.plot("chain-table").get_suptitle().endswith("(simulated data)")


def test_map_labels_do_not_overlap():
    count = 300
    coordinates = np.random.default_rng(0).normal(size=(count, 2))
    chart = MapChart(
        names=[f"subreddit_{index}" for index in range(count)],
        coordinates=coordinates,
        user_counts=np.arange(count, 0, -1),
        cluster_ids=np.arange(count) % 7,
        cluster_names=["cluster"] * count,
        inset_members=[np.linalg.norm(coordinates, axis=1).argsort()[:20]],
    )
    figure = create_figure(chart, 6.5)
    figure.draw_without_rendering()
    for axes in figure.axes:
        # An annotation's own extent would include its leader line.
        boxes = [Text.get_window_extent(text) for text in axes.texts]
        assert len(boxes) >= 20
        assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_gain_chart_has_evaluated_gains_and_intervals(thread_atlas, monkeypatch):
    def make_scores(**leagues):
        return {"asked": 9, "rules": {"sum": {"leagues": leagues}}}

    nba = {"cases": 7, "gain": 4.0, "gain_interval": [1.0, 9.0]}
    nfl = {"cases": 2, "gain": -2.0, "gain_interval": [None, None]}
    methods = {"svd": make_scores(nba=nba, nfl=nfl, gonewild=nba), "pca": make_scores(nfl=nfl)}
    monkeypatch.setattr("subatlas.plot.evaluation.load_result", lambda *_: {"methods": methods})
    table = thread_atlas.plot("analogy-gain").table.set_index("league")
    assert table.index.tolist() == ["nba", "nfl"]
    np.testing.assert_array_equal(table.loc["nba"], [4, 1, 9, *[np.nan] * 3])
    np.testing.assert_array_equal(table.loc["nfl"], [-2, np.nan, np.nan] * 2)


def test_papers_script_lists_results_that_data_does_not_allow(thread_atlas, tmp_path, capsys):
    main = runpy.run_path(str(REPOSITORY_ROOT / "scripts/reproduce_papers.py"))["main"]
    main.__globals__["OUTPUT_SUFFIXES"] = ("csv",)  # Rendering is tested above.
    data_directory = thread_atlas.atlas.data_directory
    assert main(["--out", str(tmp_path), "--comments", str(data_directory)]) == 0
    written_text, omitted_text = capsys.readouterr().out.split("# Not possible")
    assert "figure-05-users-by-karma" in written_text
    assert "community2vec-gain: It needs --cases." in omitted_text
    assert "figure-11-precision: It needs --split-at or --test." in omitted_text
    assert "user vertices,6" in (tmp_path / "san-diego-graph-size.csv").read_text()

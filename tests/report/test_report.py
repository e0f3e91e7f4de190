"""The report's panels, its HTML in a browser, and the `report` command."""

import re

import pytest

from subatlas.pipeline.plan import BuildPlan
from subatlas.plot import comment_volume, evaluation, karma
from subatlas.plot.context import PlotContext
from subatlas.query.atlas import Atlas
from subatlas.report.page import PANELS_BY_SECTION
from subatlas.snapshot.reader import Snapshot
from tests.support.factories import (
    build_test_atlas,
    create_test_store,
    make_comment_line,
    make_two_clusters_table,
)
from tests.support.reports import render_report

NAME_WITH_HTML = "<i>x</i></script>&amp;"
METRIC_NAMES = [
    "ndcg@10", "recall@10", "precision@10", "precision@1", "coverage", "mean_popularity_rank"
]  # fmt: skip
EVALUATION_RESULTS = {
    "recommendations": {
        "users": 40,
        "split": "split at 2023-01-01",
        "models": {
            "knn": dict.fromkeys(METRIC_NAMES, 0.1),
            "hybrid": dict.fromkeys(METRIC_NAMES, 0.2),
        },
        "intervals": {"knn": {"ndcg@10": [0.05, 0.12]}, "hybrid": {"ndcg@10": [0.17, 0.25]}},
    },
    "analogies": {
        "cases": 10,
        "methods": {
            "svd": {
                "asked": 8,
                "rules": {"sum": {"top1": 1, "top5": 3}, "tuned": {"top1": 4, "top5": 7}},
            },
            "pca": {
                "asked": 0,
                "rules": {"sum": {"top1": 0, "top5": 0}, "tuned": {"top1": 0, "top5": 0}},
            },
        },
    },
}


@pytest.fixture(scope="module")
def thread_snapshot(tmp_path_factory):
    """A snapshot of one thread of four comments, and one comment in an adult subreddit."""
    lines = [
        make_comment_line("a", NAME_WITH_HTML, score=5),
        make_comment_line("b", "bob", "a", score=-2),
        make_comment_line("c", "bob", "b", day=9, score=None),
        make_comment_line("d", "[deleted]", "a", score=10),
        make_comment_line("e", "eve", subreddit="gonewild"),
    ]
    return build_test_atlas(tmp_path_factory.mktemp("thread"), "".join(lines)).snapshot


@pytest.fixture(scope="module")
def full_report_path(thread_snapshot, tmp_path_factory):
    """The report of `thread_snapshot`, with `include_users`."""
    directory = tmp_path_factory.mktemp("report")
    render_report(thread_snapshot, directory, include_users=True)
    return directory / "report.html"


@pytest.fixture
def mock_evaluation_results(monkeypatch):
    """Make the report read `EVALUATION_RESULTS` instead of saved results."""
    monkeypatch.setattr(
        evaluation, "_load_saved_result", lambda _context, name: EVALUATION_RESULTS[name]
    )


def test_karma_and_daily_comment_counts(thread_snapshot, tmp_path):
    atlas = Atlas(thread_snapshot.directory)
    context = PlotContext(atlas, tmp_path, include_adult=False, include_users=True)
    assert karma.draw_karma_by_subreddit(context).chart.values.tolist() == [13]
    assert karma.draw_karma_by_user(context).chart.values.tolist() == [5, 1, -2]
    daily_counts = comment_volume.draw_comments_over_time(context).chart.to_table()["comments"]
    assert daily_counts.tolist() == [4, *[0] * 8, 1]


def test_adult_subreddits_are_named_only_with_include_adult(
    thread_snapshot, full_report_path, tmp_path
):
    # The adult subreddit has one user, so only a report that includes users can list it.
    assert "gonewild" not in render_report(thread_snapshot, tmp_path)
    assert "gonewild" not in full_report_path.read_text("utf-8")
    html = render_report(thread_snapshot, tmp_path, include_adult=True, include_users=True)
    assert "gonewild" in html


def test_users_comments_and_inputs_are_named_only_with_include_users(
    thread_snapshot, full_report_path, tmp_path
):
    anonymous_html = render_report(thread_snapshot, tmp_path)
    full_html = full_report_path.read_text("utf-8")
    for identifier in ("bob", "t1_b", "input-0"):
        assert f">{identifier}<" not in anonymous_html
        assert identifier in full_html
    assert "input-0" not in anonymous_html
    assert '"bob"' not in anonymous_html


def test_unsupported_panels_are_omitted_with_reason(two_clusters_atlas, tmp_path):
    html = render_report(two_clusters_atlas.snapshot, tmp_path)
    assert "<h3>Comments per user" in html
    assert "<h3>Comments over time" not in html
    for reason in ("count table", "No user in the data replies", "subatlas evaluate analogies"):
        assert reason in html
    assert "Simulated" not in html


def test_simulated_data_notice_precedes_title(two_clusters_atlas, tmp_path):
    snapshot = Snapshot(two_clusters_atlas.snapshot.directory)
    snapshot.manifest = snapshot.manifest.model_copy(update={"simulated": True})
    html = render_report(snapshot, tmp_path)
    assert html.index("Simulated data.") < html.index("<h1>")


@pytest.mark.usefixtures("mock_evaluation_results")
def test_complete_report_is_accessible_and_fits_each_screen(simulated_atlas, tmp_path, tab):
    html = render_report(simulated_atlas.snapshot, tmp_path)
    panel_count = sum(len(panels) for panels in PANELS_BY_SECTION.values())
    assert html.count("<figure") == panel_count
    assert len(html) < 500_000
    element_ids = re.findall(r' id="([^"]+)"', html)
    assert len(element_ids) == len(set(element_ids))
    assert set(re.findall(r'(?:href="|url\()#([^")]+)', html)) <= set(element_ids)

    page = tab.page
    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator("figure:has(table)").count() == panel_count
    assert page.get_by_role("img", name="Map of subreddits").count() == 1
    assert page.locator("#map svg title").count() == page.locator("#map tr").count() - 1

    def count_map_labels(screen_width):
        page.set_viewport_size({"width": screen_width, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= screen_width
        return page.locator("#map svg:visible text").count()

    assert count_map_labels(1200) > count_map_labels(360) > 3
    assert page.locator("#map svg:visible").bounding_box()["width"] > 280


@pytest.mark.usefixtures("mock_evaluation_results")
def test_analogy_chart_counts_every_case(simulated_atlas, tmp_path):
    context = PlotContext(simulated_atlas.atlas, tmp_path, include_adult=False)
    counts_by_outcome = evaluation.draw_analogy_outcomes(context).chart.counts_by_series
    expected = [[1, 4, 0, 0], [2, 3, 0, 0], [5, 1, 0, 0], [2, 2, 10, 10]]
    assert [counts.tolist() for counts in counts_by_outcome.values()] == expected


@pytest.mark.usefixtures("mock_evaluation_results")
def test_recommender_charts_sort_models_and_cutoffs(simulated_atlas, tmp_path):
    context = PlotContext(simulated_atlas.atlas, tmp_path, include_adult=False)
    quality = evaluation.draw_ranking_quality(context).chart.to_table()
    assert quality.to_numpy().tolist() == [["hybrid", 0.2, 0.17, 0.25], ["knn", 0.1, 0.05, 0.12]]
    precision = evaluation.draw_precision_table(context).chart.to_table()
    assert list(precision) == ["Model", "k = 1", "k = 10"]


def test_long_period_with_spike_uses_months_and_log_scale(tmp_path):
    days = [*range(0, 900, 30), *[905] * 200]
    lines = [make_comment_line(index, "ada", day=day) for index, day in enumerate(days)]
    atlas = build_test_atlas(tmp_path, "".join(lines), plan=BuildPlan(only=["comments"]))
    context = PlotContext(atlas.atlas, tmp_path, include_adult=False, include_users=True)
    chart = comment_volume.draw_comments_over_time(context).chart
    monthly_counts = chart.values_by_series["comments"]
    assert len(monthly_counts) == 30
    assert sum(monthly_counts) == 230
    assert chart.is_log_scale


def test_report_makes_no_requests_and_escapes_names(full_report_path, tab):
    report_url = full_report_path.as_uri()
    tab.page.goto(report_url)
    assert NAME_WITH_HTML in tab.page.locator("#karma-by-user svg text").all_text_contents()
    assert NAME_WITH_HTML in tab.page.locator("#People td").all_text_contents()
    assert tab.request_urls == [report_url]
    assert tab.errors == []


def test_report_command_writes_html_and_rejects_other_suffixes(
    run_cli, two_clusters_atlas, tmp_path
):
    snapshot_options = ("--snapshot", two_clusters_atlas.snapshot.directory)
    assert run_cli("report", "--out", "report.html", *snapshot_options).status == 0
    assert "formula1" in (tmp_path / "report.html").read_text("utf-8")
    assert run_cli("report", "--out", "report.pdf", *snapshot_options).status == 2


def test_analogy_results_are_rendered_only_for_evaluated_snapshot(run_cli, tmp_path):
    data_options = ("--data", create_test_store(tmp_path, make_two_clusters_table()))
    (tmp_path / "cases.csv").write_text("baking,+,bread,pastry\n")
    run_cli("build", *data_options)
    run_cli("build", "--out", "other-snapshot", *data_options)

    def render_after_evaluation(*snapshot_options):
        """Evaluate the snapshot in `snapshot_options`, and return the current snapshot's report."""
        outcome = run_cli("evaluate", "analogies", "cases.csv", *snapshot_options, *data_options)
        assert outcome.status == 0
        run_cli("report", "--out", "report.html", *data_options)
        return (tmp_path / "report.html").read_text()

    assert "<h3>Analogies" in render_after_evaluation()
    assert "<h3>Analogies" not in render_after_evaluation("--snapshot", "other-snapshot")

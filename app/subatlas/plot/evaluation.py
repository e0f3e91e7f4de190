"""The panels of evaluation results: by default, the latest that `evaluate` saved for this data."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from subatlas.errors import Unsupported
from subatlas.plot.charts.bars import BarChart, StackedChart
from subatlas.plot.charts.base import COLOURS, NEUTRAL_COLOUR, TEXT_COLOUR
from subatlas.plot.charts.lines import LineChart
from subatlas.plot.charts.tables import TableChart
from subatlas.plot.context import PlotContext
from subatlas.plot.panel import Panel, PanelResult
from subatlas.studies.evaluation.analogy_rules import RULE_LABELS
from subatlas.studies.evaluation.saved_results import (
    get_snapshot_cache_key,
    get_store_cache_key,
    load_result,
)

NDCG_METRIC = "ndcg@10"
METRIC_TITLES = {
    NDCG_METRIC: "nDCG@10",
    "recall@10": "Recall@10",
    "precision@10": "Precision@10",
    "coverage": "Coverage",
    "mean_popularity_rank": "Mean popularity rank",
}
PRECISION_CAPTION = "The share of the first k suggestions that the user went on to join."
MAX_LEAGUE_COUNT = 8
ANALOGY_OUTCOME_COLOURS = (
    (COLOURS[0], "white"),
    (COLOURS[7], TEXT_COLOUR),
    (COLOURS[1], TEXT_COLOUR),
    (NEUTRAL_COLOUR, TEXT_COLOUR),
)
"""Blue, light blue, orange and grey, from the best outcome to the worst, with text colours."""


def draw_ranking_quality(context: PlotContext) -> PanelResult:
    """Draw each recommender's nDCG, with its bootstrap confidence interval."""
    result = _load_saved_result(context, "recommendations")
    ndcg_by_model = _build_metric_table(result)[NDCG_METRIC]
    intervals = [result["intervals"][model][NDCG_METRIC] for model in ndcg_by_model.index]
    metric_title = METRIC_TITLES[NDCG_METRIC]
    chart = BarChart(
        ndcg_by_model.index.tolist(),
        {metric_title: ndcg_by_model.to_numpy()},
        "model",
        metric_title,
        {metric_title: np.array(intervals)},
    )
    return PanelResult(
        f"nDCG@10 with bootstrap intervals, for {result['users']:,} users ({result['split']}).",
        chart,
    )


def draw_precision_at_k(context: PlotContext) -> PanelResult:
    """Draw each recommender's precision at each cutoff."""
    table = _build_precision_table(context)
    precisions_by_model = {str(model): row.to_numpy() for model, row in table.iterrows()}
    chart = LineChart(list(map(int, table.columns)), precisions_by_model, "k", "precision")
    return PanelResult(PRECISION_CAPTION, chart)


def draw_precision_table(context: PlotContext) -> PanelResult:
    """Tabulate each recommender's precision at each cutoff."""
    table = _build_precision_table(context).add_prefix("k = ")
    return PanelResult(PRECISION_CAPTION, TableChart(table.reset_index(names="Model")))


def draw_recommender_table(context: PlotContext) -> PanelResult:
    """Tabulate the metrics in `METRIC_TITLES` for each recommender."""
    metric_table = _build_metric_table(_load_saved_result(context, "recommendations"))
    titled_table = metric_table[list(METRIC_TITLES)].rename(columns=METRIC_TITLES)
    return PanelResult(
        "High coverage and popularity rank show that a model looks past the largest subreddits.",
        TableChart(titled_table.reset_index(names="Model")),
    )


def draw_analogy_outcomes(context: PlotContext) -> PanelResult:
    """Draw a stacked bar of the analogy cases' outcomes, for each embedding method and rule."""
    result = _get_analogy_result(context)
    case_count = result["cases"]
    # `asked` counts the cases that a method has vectors for. Among those, `top1` and `top5` count
    # the cases whose expected subreddit has that rank or a better one.
    counts_by_bar = {
        f"{method}, {rule_label}": {"asked": method_result["asked"], **method_result["rules"][rule]}
        for method, method_result in result["methods"].items()
        for rule, rule_label in RULE_LABELS.items()
    }
    bar_counts = counts_by_bar.values()
    counts_by_outcome = {
        "ranked first": [counts["top1"] for counts in bar_counts],
        "ranked 2 to 5": [counts["top5"] - counts["top1"] for counts in bar_counts],
        "ranked lower": [counts["asked"] - counts["top5"] for counts in bar_counts],
        "could not be asked": [case_count - counts["asked"] for counts in bar_counts],
    }
    chart = StackedChart(
        list(counts_by_bar),
        "method",
        "cases",
        {outcome: np.array(counts) for outcome, counts in counts_by_outcome.items()},
        ANALOGY_OUTCOME_COLOURS,
    )
    caption = (
        f"Where each method puts the expected subreddit, over all {case_count:,} cases, with "
        "community2vec's plain sum and with subatlas's tuned rule. A case cannot "
        "be asked if one of its subreddits has no vector."
    )
    return PanelResult(caption, chart)


def draw_analogy_gain(context: PlotContext) -> PanelResult:
    """Draw the gain in rank under `rule`, with its interval, for each league and method."""
    rule = context.options.rule
    scores_by_method = {
        method: method_result["rules"][rule]["leagues"]
        for method, method_result in _get_analogy_result(context)["methods"].items()
        if method_result["asked"]
    }
    case_counts: Counter[str] = Counter()
    for scores_by_league in scores_by_method.values():
        case_counts.update({league: scores["cases"] for league, scores in scores_by_league.items()})
    # A league is the name of a subreddit, except for the group of the other cases.
    visible_leagues = [
        league
        for league, _ in case_counts.most_common()
        if (row := context.snapshot.subreddits.find_index(league)) is None
        or context.visible_subreddit_mask[row]
    ]
    leagues = sorted(visible_leagues[:MAX_LEAGUE_COUNT])
    if not leagues:
        raise Unsupported("No league of the evaluated cases may be shown.")

    gains_by_method = {}
    intervals_by_method = {}
    for method, scores_by_league in scores_by_method.items():
        scores = [scores_by_league.get(league, {}) for league in leagues]
        gains_by_method[method] = np.array([entry.get("gain") for entry in scores], float)
        intervals = [entry.get("gain_interval", [None, None]) for entry in scores]
        intervals_by_method[method] = np.array(intervals, float)
    caption = (
        f"How many ranks higher the {RULE_LABELS[rule]} puts the answer than its terms do alone: "
        "the Hodges-Lehmann estimate, with a 95% interval if there are six cases or more. A method "
        "that ranks the answer high for each term alone has little to gain."
    )
    if len(visible_leagues) > len(leagues):
        caption += f" These are the {len(leagues)} leagues with the most cases."
    chart = BarChart(leagues, gains_by_method, "league", "gain in rank", intervals_by_method)
    return PanelResult(caption, chart, RULE_LABELS[rule])


def _get_analogy_result(context: PlotContext) -> Mapping[str, Any]:
    """Evaluate the file of cases in `context.names`, or without one load the saved result."""
    if context.names:
        from subatlas.studies.evaluation.analogies import evaluate_analogies
        from subatlas.studies.evaluation.analogy_cases import read_analogy_cases

        cases_path = Path(context.get_single_name("file of cases")).expanduser()
        return evaluate_analogies(context.atlas, read_analogy_cases(cases_path))
    result = _load_saved_result(context, "analogies")
    if any("rules" not in method_result for method_result in result["methods"].values()):
        raise Unsupported("The saved result has one rule only. Run `subatlas evaluate analogies`.")
    return result


def _build_precision_table(context: PlotContext) -> pd.DataFrame:
    """Return a row for each model, with a column for each cutoff, in ascending order."""
    metric_table = _build_metric_table(_load_saved_result(context, "recommendations"))
    table = metric_table.filter(regex="^precision@")
    return table.rename(columns=lambda name: int(name.partition("@")[2])).sort_index(axis=1)


def _load_saved_result(context: PlotContext, evaluation_name: str) -> dict[str, Any]:
    """Load the result of `evaluation_name`, which is "recommendations" or "analogies".

    Raises `Unsupported` if none was saved for the snapshot's data.
    """
    # Analogies are evaluated on a snapshot's vectors, so their result must be from the same build.
    # Recommenders are retrained from the store, so their result needs only the same records.
    manifest = context.snapshot.manifest
    result = load_result(
        context.data_directory,
        evaluation_name,
        get_snapshot_cache_key(manifest)
        if evaluation_name == "analogies"
        else get_store_cache_key(manifest.inputs, manifest),
    )
    if result is None:
        raise Unsupported(
            f"This data has no results yet. Run `subatlas evaluate {evaluation_name}`."
        )
    return result


def _build_metric_table(result: dict[str, Any]) -> pd.DataFrame:
    """Return a row of metrics for each model in `result`.

    The rows are sorted by descending nDCG, so that every chart has the same order.
    """
    metric_table = pd.DataFrame.from_dict(result["models"], orient="index")
    return metric_table.sort_values(NDCG_METRIC, ascending=False, kind="stable")


PANELS = (
    Panel("ranking-quality", "Ranking quality", draw_ranking_quality),
    Panel("precision", "Precision at k", draw_precision_at_k),
    Panel("precision-table", "Precision at k", draw_precision_table),
    Panel("recommenders", "Recommenders side by side", draw_recommender_table),
    Panel("analogies", "Analogies", draw_analogy_outcomes, ("names",)),
    Panel("analogy-gain", "Gain by league and method", draw_analogy_gain, ("names", "rule")),
)

"""Scoring built-in recommenders and external predictions on the same users and ground truth."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import TypedDict

import numpy as np
import pandas as pd

from subatlas.arrays import NO_INDEX, Indices, Mask
from subatlas.choices import ModelName
from subatlas.errors import Unsupported
from subatlas.models.popularity import find_most_popular
from subatlas.query.atlas import Atlas
from subatlas.query.requests import RecommendationOptions
from subatlas.studies.evaluation.external_rankings import PredictionCounts, rank_predictions
from subatlas.studies.evaluation.metrics import (
    LIST_LENGTH,
    Cutoffs,
    GroundTruth,
    compute_bootstrap_intervals,
    compute_catalogue_coverage,
    compute_discovery_metrics,
    compute_ranking_metrics,
)
from subatlas.studies.evaluation.prediction_reader import Predictions
from subatlas.studies.evaluation.splits import TrainedSplit
from subatlas_loaders.common.progress import report_step

NOVELTY_LEVELS = (0, 0.5, 1)


class PairedDifference(TypedDict):
    """The metrics of `model` minus those of `baseline`, on the same users."""

    model: str
    baseline: str
    means: dict[str, float]
    intervals: dict[str, list[float]]
    """The 95% paired bootstrap interval of each mean difference."""


class UserGroupMetrics(TypedDict):
    """The metrics of each model on a group of test users."""

    users: int
    """The number of users in the group. With 0, the other fields are empty."""
    models: dict[str, dict[str, float]]
    """The mean of each metric over the users, and `coverage`."""
    intervals: dict[str, dict[str, list[float]]]
    """The 95% bootstrap interval of each mean."""
    differences: list[PairedDifference]
    """Each external model against every other, or else the first model against the others."""


class LightUserMetrics(UserGroupMetrics):
    """The metrics of the users with at most the median number of training subreddits."""

    most_subreddits: int
    """That median."""


class RecommendationEvaluation(UserGroupMetrics):
    """The result of `evaluate recommendations`. The inherited fields cover all test users."""

    split: str
    """A description of the test data and the filters."""
    light: LightUserMetrics
    heavy: UserGroupMetrics
    """The users with more than the median number of training subreddits."""
    novelty: dict[str, dict[str, float]]
    """The discovery metrics of `hybrid` at each of `NOVELTY_LEVELS`."""
    unavailable: dict[ModelName, str]
    """The reason for each model that the training data cannot support."""
    simulated: bool
    cutoff: int
    """The primary cutoff, which is that of `coverage` and `mean_popularity_rank`."""
    predictions: dict[str, PredictionCounts]
    """How each table of external predictions matched the split."""
    covered: UserGroupMetrics | None
    """The users who are in every table of external predictions, or None if all users are."""


def compute_top_subreddits(
    atlas: Atlas,
    model: ModelName,
    user_rows: Indices,
    novelty: float = 0,
    list_length: int = LIST_LENGTH,
) -> Indices:
    """Return the top subreddits of `model` for `user_rows`, including those normally hidden.

    The result has shape (users, `list_length`), and is padded with -1.
    """
    request = RecommendationOptions(k=list_length, model=model, novelty=novelty)
    resolved_options = atlas.recommendations.resolve_options(request, applies_visibility=False)
    rankings = np.full((len(user_rows), list_length), NO_INDEX)
    with report_step(f"Scoring {model} at novelty {novelty:g}", total=len(user_rows)) as advance:
        for index, ranking in enumerate(
            atlas.recommendations.iter_user_rankings(user_rows, resolved_options)
        ):
            rankings[index, : len(ranking.subreddits)] = ranking.subreddits
            advance(1)
    return rankings


def evaluate_models(
    split: TrainedSplit,
    models: Sequence[ModelName],
    predictions: Mapping[str, Predictions],
    cutoffs: Cutoffs,
    seed: int,
) -> tuple[RecommendationEvaluation, dict[str, pd.DataFrame]]:
    """Score the `models` of `split`, and the external `predictions` under their labels.

    Returns the summary, and each model's metrics with a row for each test user. `seed` is that of
    the bootstrap.
    """
    atlas, truth, description = split
    rankings: dict[str, Indices] = {}
    prediction_counts = {}
    covered_mask = np.ones(len(truth.users), bool)
    for label, table in predictions.items():
        rankings[label], predicted_rows, prediction_counts[label] = rank_predictions(
            table, label, atlas, truth, cutoffs.list_length
        )
        covered_mask &= np.isin(np.arange(len(truth.users)), predicted_rows)
    unavailable: dict[ModelName, str] = {}
    for model in models:
        try:
            rankings[model] = compute_top_subreddits(
                atlas, model, truth.users, list_length=cutoffs.list_length
            )
        except Unsupported as error:
            unavailable[model] = str(error)
    user_metrics = {
        model: compute_ranking_metrics(rankings[model], truth, cutoffs) for model in rankings
    }
    compared_models = list(predictions) or list(rankings)[:1]
    pairs = [pair for pair in combinations(rankings, 2) if pair[0] in compared_models]

    def summarize_group(user_mask: Mask) -> UserGroupMetrics:
        group = UserGroupMetrics(
            users=int(user_mask.sum()), models={}, intervals={}, differences=[]
        )
        if not user_mask.any():
            return group
        for model, metrics in user_metrics.items():
            coverage = compute_catalogue_coverage(
                rankings[model][user_mask], len(atlas.snapshot.subreddits), cutoffs.primary
            )
            group["models"][model] = _compute_means(metrics[user_mask]) | {"coverage": coverage}
            group["intervals"][model] = compute_bootstrap_intervals(metrics[user_mask], seed)
        for model, baseline in pairs:
            differences = (user_metrics[model] - user_metrics[baseline])[user_mask]
            group["differences"].append(
                PairedDifference(
                    model=model,
                    baseline=baseline,
                    means=_compute_means(differences),
                    intervals=compute_bootstrap_intervals(differences, seed),
                )
            )
        return group

    history_lengths = split.count_training_subreddits()
    median_length = int(np.median(history_lengths))
    result: RecommendationEvaluation = {
        "split": description,
        **summarize_group(history_lengths > 0),
        "light": {
            "most_subreddits": median_length,
            **summarize_group(history_lengths <= median_length),
        },
        "heavy": summarize_group(history_lengths > median_length),
        "novelty": _evaluate_novelty(atlas, truth, rankings, cutoffs),
        "unavailable": unavailable,
        "simulated": atlas.snapshot.manifest.simulated,
        "cutoff": cutoffs.primary,
        "predictions": prediction_counts,
        "covered": None if covered_mask.all() else summarize_group(covered_mask),
    }
    return result, user_metrics


def _compute_means(metrics: pd.DataFrame) -> dict[str, float]:
    """Return the mean of each column of `metrics` without its NaN values, or 0 if all are NaN."""
    return {str(name): float(mean) for name, mean in metrics.mean().fillna(0).items()}


def _evaluate_novelty(
    atlas: Atlas, truth: GroundTruth, rankings: Mapping[str, Indices], cutoffs: Cutoffs
) -> dict[str, dict[str, float]]:
    """Score `hybrid` at each of `NOVELTY_LEVELS`, if it is among the `rankings` for novelty 0."""
    if "hybrid" not in rankings:
        return {}
    popular_rows = find_most_popular(atlas.snapshot.user_counts)
    metrics = {}
    for novelty in NOVELTY_LEVELS:
        if novelty:
            hybrid_rankings = compute_top_subreddits(
                atlas, "hybrid", truth.users, novelty, cutoffs.list_length
            )
        else:
            hybrid_rankings = rankings["hybrid"]
        metrics[f"{novelty:g}"] = compute_discovery_metrics(
            hybrid_rankings, truth, popular_rows, cutoffs.primary
        )
    return metrics

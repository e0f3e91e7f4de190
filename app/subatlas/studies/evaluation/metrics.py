"""Ranking metrics, computed in the same way for every recommender.

`recommendations` is always an array of subreddit indices, of shape (user_count, list_length). Row
i is the ranked list of user `GroundTruth.users[i]`, padded with -1.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from subatlas.arrays import NO_INDEX, Indices

CUTOFF = 10
"""The default rank cutoff of every metric except precision. The metric names have it too."""
PRECISION_CUTOFFS = (1, 3, 5, 10, 25)
LIST_LENGTH = max(PRECISION_CUTOFFS)
BOOTSTRAP_RESAMPLE_COUNT = 1000
INTERVAL_PERCENTILES = (2.5, 97.5)


class Cutoffs(NamedTuple):
    """The ranks at which the metrics are computed."""

    ndcg_and_recall: Sequence[int] = (CUTOFF,)
    precision: Sequence[int] = PRECISION_CUTOFFS

    @staticmethod
    def from_option(ranks: Sequence[int]) -> "Cutoffs":
        """Return cutoffs with `ranks` for every metric, or the defaults if `ranks` is empty."""
        return Cutoffs(ranks, ranks) if ranks else Cutoffs()

    @property
    def primary(self) -> int:
        """The cutoff of coverage, the mean popularity rank and discovery."""
        return self.ndcg_and_recall[0]

    @property
    def list_length(self) -> int:
        return max(*self.ndcg_and_recall, *self.precision)


DEFAULT_CUTOFFS = Cutoffs()


@dataclass(frozen=True)
class GroundTruth:
    """The relevant subreddits of each evaluated user: those first joined in the test data."""

    users: Indices
    """User indices, of shape (user_count,)."""
    relevance: csr_array
    """Binary, with a row for each user. The columns are the subreddits seen in training, and then
    `unseen_subreddits`."""
    relevant_counts: Indices
    """The number of relevant subreddits of each user, including any that has no column."""
    unseen_subreddits: Sequence[str] = ()
    """The names of the relevant subreddits that the training data lacks."""
    post_counts: csr_array | None = None
    """The number of test posts for each entry of `relevance`, if known."""


def compute_ranking_metrics(
    recommendations: Indices, truth: GroundTruth, cutoffs: Cutoffs = DEFAULT_CUTOFFS
) -> pd.DataFrame:
    """Return a row for each user, with nDCG, recall, precision and the mean popularity rank.

    Relevance is binary. DCG is the sum of 1 / log2(rank + 1) over the hits, with ranks from 1. The
    mean popularity rank is NaN for a list without any subreddit that was seen in training.
    """
    valid_mask = recommendations != NO_INDEX
    rows = np.arange(len(recommendations))[:, None]
    hit_mask = valid_mask & (truth.relevance[rows, recommendations.clip(min=0)].toarray() > 0)
    metrics = {}
    for k in cutoffs.ndcg_and_recall:
        discounts = 1 / np.log2(np.arange(k) + 2)
        ideal_dcg = discounts.cumsum()[truth.relevant_counts.clip(max=k) - 1]
        metrics[f"ndcg@{k}"] = hit_mask[:, :k] @ discounts / ideal_dcg
    for k in cutoffs.ndcg_and_recall:
        metrics[f"recall@{k}"] = hit_mask[:, :k].sum(axis=1) / truth.relevant_counts
    for k in cutoffs.precision:
        metrics[f"precision@{k}"] = hit_mask[:, :k].sum(axis=1) / k
    # Subreddits are indexed by descending user count, so index + 1 is the popularity rank.
    ranks = pd.DataFrame(recommendations[:, : cutoffs.primary] + 1)
    seen_count = truth.relevance.shape[1] - len(truth.unseen_subreddits)
    metrics["mean_popularity_rank"] = ranks.where((ranks > 0) & (ranks <= seen_count)).mean(axis=1)
    return pd.DataFrame(metrics)


def compute_discovery_metrics(
    recommendations: Indices, truth: GroundTruth, popular_subreddits: Indices, k: int = CUTOFF
) -> dict[str, float]:
    """Measure how well `recommendations` finds subreddits other than `popular_subreddits`.

    Returns the mean nDCG@k; the same with `popular_subreddits` removed from `truth`, over the
    users who still have a relevant subreddit; and the fraction of the top k that is popular.
    """
    niche_mask = ~np.isin(np.arange(truth.relevance.shape[1]), popular_subreddits)
    niche_relevance = csr_array(truth.relevance * niche_mask)
    popular_counts = (truth.relevance.sum(axis=1) - niche_relevance.sum(axis=1)).astype(int)
    niche_counts = truth.relevant_counts - popular_counts
    rows = np.flatnonzero(niche_counts)
    niche_truth = GroundTruth(truth.users[rows], niche_relevance[rows], niche_counts[rows])
    metric = f"ndcg@{k}"
    cutoffs = Cutoffs.from_option([k])
    niche_scores = compute_ranking_metrics(recommendations[rows], niche_truth, cutoffs)
    return {
        metric: float(compute_ranking_metrics(recommendations, truth, cutoffs)[metric].mean()),
        f"discovery_{metric}": float(niche_scores[metric].mean()) if len(rows) else 0.0,
        "giants_share": float(np.isin(recommendations[:, :k], popular_subreddits).mean()),
    }


def compute_catalogue_coverage(
    recommendations: Indices, subreddit_count: int, k: int = CUTOFF
) -> float:
    """Return the fraction of the first `subreddit_count` subreddits that is in any user's top k."""
    return float(np.isin(np.arange(subreddit_count), recommendations[:, :k]).mean())


def compute_bootstrap_intervals(scores: pd.DataFrame, seed: int) -> dict[str, list[float]]:
    """Return a 95% percentile-bootstrap interval, [low, high], for the mean of each column.

    `scores` has a row for each user, and the users are resampled. NaN values are ignored. For a
    paired interval, pass the difference of two models' scores.
    """
    rng = np.random.default_rng(seed)
    values = scores.fillna(0).to_numpy()
    missing_mask = scores.isna().to_numpy()
    incomplete_rows = np.flatnonzero(missing_mask.any(axis=1))
    missing_indicators = missing_mask[incomplete_rows].astype(float)
    user_count = len(scores)
    means = []
    for _ in range(BOOTSTRAP_RESAMPLE_COUNT):
        # Weighting each user by the number of draws avoids copying the sampled rows.
        draw_counts = np.bincount(rng.integers(user_count, size=user_count), minlength=user_count)
        value_counts = user_count - draw_counts[incomplete_rows] @ missing_indicators
        means.append(draw_counts @ values / value_counts.clip(min=1))
    bounds = np.percentile(means, INTERVAL_PERCENTILES, axis=0)
    return dict(zip(scores.columns, bounds.T.tolist(), strict=True))

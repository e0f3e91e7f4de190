"""Compare nDCG@10 of `hybrid`, EASE and implicit's ALS, with an optional feature ablation.

    .venv/bin/python scripts/benchmarks/quality.py TRAIN --test TEST
    .venv/bin/python scripts/benchmarks/quality.py COMMENTS --split-at 2023-01-01
    .venv/bin/python scripts/benchmarks/quality.py COUNTS.csv --hide 0.2

All models are scored by the same code. To install implicit, run
`.venv/bin/uv pip install --group benchmark`.
"""

import argparse
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.linalg import inv
from scipy.sparse import csr_array, csr_matrix, diags_array
from threadpoolctl import threadpool_limits

from subatlas.arrays import (
    NO_INDEX,
    count_row_nonzeros,
    get_row_columns,
    get_row_slice,
    replace_values,
    select_top_k,
    to_binary,
)
from subatlas.choices import ModelName
from subatlas.models.popularity import find_most_popular
from subatlas.models.recommenders.base import RankingQuery
from subatlas.models.recommenders.hybrid import HybridRecommender
from subatlas.models.recommenders.hybrid.features import FEATURE_GROUPS
from subatlas.models.recommenders.hybrid.model import HybridRanker
from subatlas.query.atlas import Atlas
from subatlas.settings import Settings
from subatlas.snapshot.reader import Snapshot
from subatlas.snapshot.sections import Activity
from subatlas.studies.evaluation.ground_truth import find_ground_truth
from subatlas.studies.evaluation.metrics import (
    CUTOFF,
    LIST_LENGTH,
    GroundTruth,
    compute_bootstrap_intervals,
    compute_discovery_metrics,
    compute_ranking_metrics,
)
from subatlas.studies.evaluation.recommendations import compute_top_subreddits
from subatlas.studies.evaluation.splits import (
    read_file_activity,
    read_store_activity,
    train_temporary_atlas,
)
from subatlas_loaders.common.period import Period
from subatlas_loaders.store.ingest import ingest_files
from subatlas_loaders.store.manifest import Store
from subatlas_loaders.store.record_filter import RecordFilter

BASELINE_SUBREDDIT_COUNT = 6000
"""EASE and ALS are fitted on this number of the most popular subreddits."""
EASE_REGULARIZATION = 300
DAN_USER_POWER = -0.4
DAN_PENALTIES_PER_USER = (0.6, 1.2, 2.4)
DAN_SIZE_POWERS = (-0.2, -0.1, 0)
DAN_LABEL = "EASE with DAN"
ALS_GRID = {"factors": (32, 64, 128), "regularization": (30, 100, 300), "alpha": (2, 5)}
USERS_PER_BATCH = 1000

BatchScorer = Callable[[np.ndarray], Iterable[np.ndarray]]
"""Maps user indices to one writable array of subreddit scores per user."""


def compute_user_ndcgs(rankings: np.ndarray, truth: GroundTruth) -> pd.Series:
    return compute_ranking_metrics(rankings, truth)["ndcg@10"]


def evaluate_product_model(atlas: Atlas, model: ModelName, truth: GroundTruth) -> pd.Series:
    """Return each test user's nDCG@10 under the subatlas model named `model`."""
    return compute_user_ndcgs(compute_top_subreddits(atlas, model, truth.users), truth)


def evaluate_scorer(snapshot: Snapshot, score_batch: BatchScorer, truth: GroundTruth) -> pd.Series:
    """Return each test user's nDCG@10 when subreddits are ranked by `score_batch`.

    A ranking excludes the user's training subreddits. If it is shorter than the evaluation depth,
    it is filled with the most popular subreddits, as those of subatlas's models are.
    """
    user_subreddits = snapshot.open_section(Activity).counts
    rankings = []
    for batch in np.array_split(truth.users, len(truth.users) // USERS_PER_BATCH + 1):
        for user_index, scores in zip(batch, score_batch(batch), strict=True):
            training_indices = get_row_columns(user_subreddits, user_index)
            scores[training_indices[training_indices < len(scores)]] = 0
            top_indices = select_top_k(scores, LIST_LENGTH)
            popularity = snapshot.user_counts.copy()
            popularity[training_indices] = 0
            popularity[top_indices] = 0
            padded = np.concatenate(
                [top_indices, select_top_k(popularity, LIST_LENGTH), np.full(LIST_LENGTH, NO_INDEX)]
            )
            rankings.append(padded[:LIST_LENGTH])
    return compute_user_ndcgs(np.vstack(rankings), truth)


def make_first_stage_scorer(snapshot: Snapshot) -> BatchScorer:
    """Return a scorer that gives the candidate scores of `hybrid`, without its reranker."""
    hybrid_scorer = HybridRecommender(snapshot).scorer
    user_subreddits = snapshot.open_section(Activity).to_weighted_matrix()
    score_weights = np.ones(user_subreddits.shape[1], np.float32)

    def score_user(user_index: int) -> np.ndarray:
        row_slice = get_row_slice(user_subreddits, user_index)
        subreddit_indices = user_subreddits.indices[row_slice].copy()
        counts = user_subreddits.data[row_slice].copy()
        query = RankingQuery(subreddit_indices, counts, LIST_LENGTH, score_weights, user_index)
        candidates = hybrid_scorer.generate_candidates(query)
        scores = np.zeros_like(score_weights)
        scores[candidates.subreddits] = candidates.scores
        return scores

    return lambda user_indices: map(score_user, user_indices.tolist())


def solve_ease(gram: np.ndarray, penalties: np.ndarray | float) -> np.ndarray:
    """Return the weights of EASE (Steck, 2019), with `penalties` added to `gram`'s diagonal."""
    penalised_gram = gram.copy()
    np.fill_diagonal(penalised_gram, gram.diagonal() + penalties)
    precision = inv(penalised_gram, assume_a="pos", overwrite_a=True)
    weights = np.ascontiguousarray(precision / -precision.diagonal())
    np.fill_diagonal(weights, 0)
    return weights


def make_linear_scorer(memberships: csr_array, weights: np.ndarray) -> BatchScorer:
    return lambda user_indices: memberships[user_indices] @ weights


def fit_ease_baseline(user_subreddits: csr_array) -> BatchScorer:
    """Fit plain EASE on the binarized `user_subreddits`."""
    memberships = to_binary(user_subreddits)
    gram = (memberships.T @ memberships).toarray()
    return make_linear_scorer(memberships, solve_ease(gram, EASE_REGULARIZATION))


def fit_dan_grid(user_subreddits: csr_array) -> Iterator[tuple[str, BatchScorer]]:
    """Yield a label and a scorer for each setting of EASE with data-adaptive normalisation.

    Users are weighted down by their degree, the penalty is proportional to a subreddit's size, and
    a power of the ratio of two subreddits' sizes rescales their weight.
    """
    memberships = to_binary(user_subreddits)
    degrees = count_row_nonzeros(memberships).clip(min=1).astype(np.float32)
    gram = (memberships.T @ (diags_array(degrees**DAN_USER_POWER) @ memberships)).toarray()
    sizes = memberships.sum(axis=0).clip(min=1)
    for penalty in DAN_PENALTIES_PER_USER:
        weights = solve_ease(gram, penalty * sizes)
        for size_power in DAN_SIZE_POWERS:
            rescaled_weights = weights * (sizes / sizes[:, None]) ** size_power
            label = f"{DAN_LABEL}, penalty {penalty}, size power {size_power}"
            yield label, make_linear_scorer(memberships, rescaled_weights)


def score_with_factors(
    user_factors: np.ndarray, item_factors: np.ndarray, user_indices: np.ndarray
) -> np.ndarray:
    return np.asarray(user_factors[user_indices] @ item_factors.T)


def fit_als_grid(user_subreddits: csr_array) -> Iterator[tuple[str, BatchScorer]]:
    """Fit ALS with each combination in `ALS_GRID`, and yield its label and scorer."""
    # Imported here, so that --no-als works without implicit.
    from implicit.als import AlternatingLeastSquares  # type: ignore

    confidence = csr_matrix(replace_values(user_subreddits, np.log1p(user_subreddits.data)))
    for values in product(*ALS_GRID.values()):
        hyperparameters = dict(zip(ALS_GRID, values, strict=True))
        # implicit has its own thread pool, and recommends single-threaded BLAS.
        with threadpool_limits(1, "blas"):
            model = AlternatingLeastSquares(random_state=0, **hyperparameters)
            model.fit(confidence, show_progress=False)
        score_batch = partial(score_with_factors, model.user_factors, model.item_factors)
        yield f"ALS {hyperparameters}", score_batch


def evaluate_baselines(
    snapshot: Snapshot, truth: GroundTruth, include_als: bool
) -> dict[str, pd.Series]:
    """Return per-user nDCG@10 for `hybrid`'s first stage, EASE, and the best of each grid."""
    user_subreddits = snapshot.open_section(Activity).to_weighted_matrix()[
        :, :BASELINE_SUBREDDIT_COUNT
    ]
    ndcgs = {
        "hybrid, first stage": evaluate_scorer(snapshot, make_first_stage_scorer(snapshot), truth),
        "EASE": evaluate_scorer(snapshot, fit_ease_baseline(user_subreddits), truth),
    }
    # The hyperparameters are selected on the test set, which biases the result towards these.
    for fit_grid in (fit_dan_grid, fit_als_grid) if include_als else (fit_dan_grid,):
        grid_ndcgs = {
            label: evaluate_scorer(snapshot, score_batch, truth)
            for label, score_batch in fit_grid(user_subreddits)
        }
        best_label = max(grid_ndcgs, key=lambda label: grid_ndcgs[label].mean())
        ndcgs[best_label] = grid_ndcgs[best_label]
    return ndcgs


def report_novelty(atlas: Atlas, truth: GroundTruth) -> None:
    """Print the accuracy and discovery metrics of `hybrid` at three values of `novelty`."""
    popular_indices = find_most_popular(atlas.snapshot.user_counts)
    previous_rankings = None
    for novelty in (0, 0.5, 1):
        rankings = compute_top_subreddits(atlas, "hybrid", truth.users, novelty)
        metrics = compute_discovery_metrics(rankings, truth, popular_indices)
        top_rankings = rankings[:, :CUTOFF]
        metrics["median_users"] = float(np.median(atlas.snapshot.user_counts[top_rankings]))
        if previous_rankings is not None:
            kept_mask = (top_rankings[:, :, None] == previous_rankings[:, None]).any(axis=2)
            metrics["share_kept_from_previous_level"] = float(kept_mask.mean())
        previous_rankings = top_rankings
        print(f"novelty {novelty}:", *(f"{name} {value:.4f}" for name, value in metrics.items()))


def report_top_20(atlas: Atlas, truth: GroundTruth) -> None:
    """Print Recall@20 and NDCG@20 of `hybrid`, as the published Yelp2018 results define them."""
    rankings = compute_top_subreddits(atlas, "hybrid", truth.users)[:, :20]
    hit_mask = truth.relevance[np.arange(len(rankings))[:, None], rankings].toarray() > 0
    discounts = 1 / np.log2(np.arange(20) + 2)
    recall = np.mean(hit_mask.sum(axis=1) / truth.relevant_counts)
    ndcg = np.mean(
        hit_mask @ discounts / discounts.cumsum()[truth.relevant_counts.clip(max=20) - 1]
    )
    print(f"hybrid: Recall@20 {recall:.4f}, NDCG@20 {ndcg:.4f}")


def report_ndcgs(ndcgs: pd.DataFrame) -> None:
    """Print the mean of each column of `ndcgs`, shape (users, models), with bootstrap intervals."""
    intervals = compute_bootstrap_intervals(ndcgs, seed=0)
    dan_ndcgs = ndcgs.filter(like=DAN_LABEL).iloc[:, 0]
    gain_intervals = compute_bootstrap_intervals(ndcgs.sub(dan_ndcgs, axis=0), seed=0)
    print(f"{len(ndcgs):,} users. nDCG@10, its 95% interval, and that of the gain over DAN:")
    for label in ndcgs.columns:
        low, high = intervals[label]
        gain_low, gain_high = gain_intervals[label]
        print(
            f"{ndcgs[label].mean():.4f}   {low:.4f} to {high:.4f}   "
            f"{gain_low:+.4f} to {gain_high:+.4f}   {label}"
        )


def split_count_table(
    table_path: Path, test_fraction: float, output_directory: Path
) -> tuple[Path, Path]:
    """Split the rows of `table_path` at random, and return the training and test CSV paths."""
    rows = pd.read_csv(table_path, dtype=str, keep_default_na=False)
    test_mask = np.random.default_rng(0).random(len(rows)) < test_fraction
    train_path = output_directory / "train.csv"
    test_path = output_directory / "test.csv"
    rows[~test_mask].to_csv(train_path, index=False)
    rows[test_mask].to_csv(test_path, index=False)
    return train_path, test_path


def run_benchmark(
    train_path: Path, test_path: Path | None, data_directory: Path, arguments: argparse.Namespace
) -> None:
    """Train on `train_path`, and test on `test_path` or on the records after `--split-at`."""
    settings = Settings(data=data_directory)
    training_filter = RecordFilter(period=Period(until=arguments.split_at))
    ingest_files([train_path, *arguments.metadata], data_directory)
    if test_path:
        test_graph = read_file_activity(test_path, settings)
    else:
        test_graph = read_store_activity(
            Store(data_directory), RecordFilter(period=Period(since=arguments.split_at)), settings
        )

    with train_temporary_atlas(settings, training_filter, ["popularity", "hybrid"]) as atlas:
        truth = find_ground_truth(atlas.snapshot, test_graph)
        ndcgs = {
            model: evaluate_product_model(atlas, model, truth) for model in ("popularity", "hybrid")
        }
        report_novelty(atlas, truth)
        report_top_20(atlas, truth)
        ndcgs |= evaluate_baselines(atlas.snapshot, truth, arguments.als)
        feature_names = atlas.snapshot.open_section(HybridRanker).feature_names
        feature_groups = dict.fromkeys(FEATURE_GROUPS[name] for name in feature_names)
    if arguments.ablate:
        for group in filter(None, feature_groups):
            ablated_settings = settings.model_copy(update={"hybrid_without": (group,)})
            with train_temporary_atlas(ablated_settings, training_filter, ["hybrid"]) as atlas:
                ndcgs[f"hybrid without {group}"] = evaluate_product_model(atlas, "hybrid", truth)
    report_ndcgs(pd.DataFrame(ndcgs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="a dump or count table")
    split = parser.add_mutually_exclusive_group(required=True)
    split.add_argument("--test", type=Path, help="a file of later activity to test on")
    split.add_argument(
        "--split-at", type=datetime.fromisoformat, help="test on the records from this date on"
    )
    split.add_argument("--hide", type=float, help="test on this fraction of a count table's rows")
    parser.add_argument("--metadata", type=Path, nargs="+", default=[], help="descriptions")
    parser.add_argument("--no-als", dest="als", action="store_false", help="skip the ALS baseline")
    parser.add_argument("--ablate", action="store_true", help="retrain without each feature group")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch_name:
        scratch_directory = Path(scratch_name)
        train_path = arguments.train
        test_path = arguments.test
        if arguments.hide:
            train_path, test_path = split_count_table(train_path, arguments.hide, scratch_directory)
        run_benchmark(train_path, test_path, scratch_directory / "data", arguments)


if __name__ == "__main__":
    main()

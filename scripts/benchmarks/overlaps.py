"""Build from an overlap table, and measure analogies, adult flags and recommendations.

.venv/bin/python scripts/benchmarks/overlaps.py OVERLAPS SIZES CASES LABELS ACTIVITY

CASES has league + city = team rows, LABELS has Reddit's `over18` flags, and ACTIVITY is a count
table of users who need not be in the overlap table.
"""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

import subatlas
from subatlas.arrays import NO_INDEX, count_row_nonzeros, get_row_slice
from subatlas.models.recommenders.base import RankingQuery, append_filler
from subatlas.query.atlas import Atlas
from subatlas.studies.evaluation.analogies import evaluate_analogies
from subatlas.studies.evaluation.analogy_cases import (
    AnalogyCase,
    derive_four_term_cases,
    read_analogy_cases,
)
from subatlas.studies.evaluation.metrics import LIST_LENGTH, GroundTruth, compute_ranking_metrics

TEST_FRACTION = 0.2


def report_analogies(atlas: Atlas, label: str, cases: Sequence[AnalogyCase]) -> None:
    """Print each method's accuracy under each rule, on the `cases` whose names are all known."""
    vocabulary = atlas.snapshot.subreddits
    known_cases = [
        case
        for case in cases
        if None not in map(vocabulary.find_index, (*case.plus, *case.minus, case.answer))
    ]
    for method, metrics in evaluate_analogies(atlas, known_cases)["methods"].items():
        for rule, hit_counts in metrics["rules"].items():
            accuracy = hit_counts["top1"] / max(metrics["asked"], 1)
            print(
                f"{label}, {method}, {rule}: top 1 {hit_counts['top1']} of {metrics['asked']} "
                f"({accuracy:.1%}), top 5 {hit_counts['top5']}"
            )


def report_adult_flags(atlas: Atlas, labels_path: Path) -> None:
    """Print the recall and false positive rate of the adult flags against `labels_path`."""
    labels = pd.read_csv(labels_path, keep_default_na=False)
    labels["subreddit_index"] = labels["subreddit"].map(atlas.snapshot.subreddits.find_index)
    for is_adult, group in labels.dropna(subset="subreddit_index").groupby("over18"):
        flagged_count = atlas.visibility.adult_mask[group["subreddit_index"].astype(int)].sum()
        metric = "adult recall" if is_adult else "adult false positive rate"
        print(f"{metric}: {flagged_count} of {len(group)} ({flagged_count / len(group):.1%})")


def split_activity(
    atlas: Atlas, activity_path: Path, rng: np.random.Generator
) -> tuple[csr_array, GroundTruth]:
    """Hold out `TEST_FRACTION` of the rows of `activity_path`.

    Returns the remaining counts, of shape (users, subreddits), and the ground truth of the users
    who have a known subreddit on both sides. An unknown held-out subreddit counts as a miss.
    """
    vocabulary = atlas.snapshot.subreddits
    activity = pd.read_csv(activity_path, dtype={"subreddit": str}, keep_default_na=False)
    user_indices, user_names = pd.factorize(activity["author"])
    subreddit_indices = (
        activity["subreddit"].map(vocabulary.find_index).fillna(NO_INDEX).to_numpy(int)
    )
    counts = activity["count"].to_numpy(np.float32)
    test_mask = rng.random(len(activity)) < TEST_FRACTION
    known_mask = subreddit_indices != NO_INDEX

    def build_matrix(mask: np.ndarray) -> csr_array:
        coordinates = (user_indices[mask], subreddit_indices[mask])
        return csr_array(
            (counts[mask], coordinates), (len(user_names), len(atlas.snapshot.user_counts))
        )

    user_subreddits = build_matrix(~test_mask & known_mask)
    test_user_subreddits = build_matrix(test_mask & known_mask)
    test_users = np.flatnonzero(
        (count_row_nonzeros(user_subreddits) > 0) & (count_row_nonzeros(test_user_subreddits) > 0)
    )
    test_counts = np.bincount(user_indices[test_mask])[test_users]
    return user_subreddits, GroundTruth(test_users, test_user_subreddits[test_users], test_counts)


def report_recommendations(atlas: Atlas, user_subreddits: csr_array, truth: GroundTruth) -> None:
    """Print each model's nDCG@10, with each user of `truth` queried as a newcomer."""
    score_weights = np.ones(user_subreddits.shape[1], np.float32)
    for model in ("hybrid", "jaccard", "popularity"):
        recommender = atlas.recommendations.get_recommender(model)
        rankings = []
        for user_index in truth.users:
            row_slice = get_row_slice(user_subreddits, user_index)
            subreddit_indices = user_subreddits.indices[row_slice].astype(np.int32)
            query = RankingQuery(
                subreddit_indices, user_subreddits.data[row_slice], LIST_LENGTH, score_weights
            )
            ranking = append_filler(recommender.rank(query), query, atlas.snapshot.user_counts)
            rankings.append(ranking.subreddits)
        ndcg = compute_ranking_metrics(np.array(rankings), truth)["ndcg@10"].mean()
        print(f"{model}: nDCG@10 {ndcg:.4f} on {len(truth.users):,} newcomers", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("overlaps", "sizes", "cases", "labels", "activity"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--seed", type=int, default=0, help="the seed of the build")
    arguments = parser.parse_args()
    with TemporaryDirectory() as data_directory:
        start_time = time.monotonic()
        atlas = subatlas.build(
            data_directory, overlaps=arguments.overlaps, sizes=arguments.sizes, seed=arguments.seed
        ).atlas
        print(f"build: {time.monotonic() - start_time:.1f} s")
        sum_cases = read_analogy_cases(arguments.cases)
        report_analogies(atlas, "league + city", sum_cases)
        report_analogies(atlas, "team - city + other city", derive_four_term_cases(sum_cases))
        report_adult_flags(atlas, arguments.labels)
        user_subreddits, truth = split_activity(atlas, arguments.activity, np.random.default_rng(0))
        report_recommendations(atlas, user_subreddits, truth)


if __name__ == "__main__":
    main()

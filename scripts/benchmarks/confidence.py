"""Fit the weights of an analogy's `confidence`, and measure them on held-out cases.

.venv/bin/python scripts/benchmarks/confidence.py DATA CASES

CASES has league + city = team rows, from which four-term cases are derived. Random terms of each
size band are labelled incorrect. The printed weights belong in `models/embeddings/confidence.py`.

By default it fits the weights of the product formula, which scores every analogy but A - B + C.
`--four-term` fits those of the four-term model, for the kind of data that DATA has, with the cases
of `analogy_cases/` as well.
"""

import argparse
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from analogies import CASE_DIRECTORY, resolve_case
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from subatlas.arrays import select_top_k
from subatlas.models.embeddings.base import MAX_CONFIDENCE
from subatlas.models.embeddings.confidence import ConfidenceFeatures, estimate_confidence
from subatlas.models.embeddings.svd import SvdEmbedding
from subatlas.query.atlas import Atlas
from subatlas.snapshot.repository import SnapshotRepository
from subatlas.studies.evaluation.analogy_cases import (
    AnalogyCase,
    derive_four_term_cases,
    read_analogy_cases,
)

SIZE_RANK_BOUNDS = (0, 50, 200, 1000, 3000)
"""The terms of a random query all come from one band of subreddits, ranked by user count."""
LARGEST_BAND = (0, 20)
"""Sampled separately, since only the very largest subreddits are all similar to each other."""
LARGEST_BAND_QUERY_COUNT = 1200
RANDOM_QUERY_COUNT = 400
TERM_COUNTS = {"random sum": 2, "random four-term": 3}
TOTAL_SAMPLE_WEIGHTS = {
    "sum": 1000,
    "four-term": 1000,
    "tuning": 1000,
    "random sum": 200,
    "random four-term": 200,
}
"""The sum of the sample weights of each kind of query, whatever its number of queries."""
INVERSE_PENALTY = 10
CITY_FOLD_COUNT = 5
RELIABILITY_BOUNDS = (0, 0.35, 0.7, 0.9, 1)
HIGH_CONFIDENCE = 0.7
FEATURE_NAMES = list(ConfidenceFeatures._fields)


def describe_query(svd: SvdEmbedding, plus: list[int], minus: list[int]) -> dict[str, Any] | None:
    """Return the top result of `plus` - `minus` with its features, or None if there is no result.

    `current_confidence` is computed with the weights that are now in the source.
    """
    matches = svd.solve_analogy(plus, minus).exclude_subreddits(plus + minus)
    for index in select_top_k(matches.scores, 1).tolist():
        features = svd.analogy_solver.compute_confidence_features(plus, minus, matches, index)
        return features._asdict() | {
            "result": matches.subreddits[index],
            "margin": matches.compute_margin(index),
            "current_confidence": min(
                svd.estimate_confidence(plus, minus, matches, index), MAX_CONFIDENCE
            ),
        }
    return None


def describe_case(svd: SvdEmbedding, case: AnalogyCase) -> dict[str, Any] | None:
    """Return `describe_query` of `case` with `is_correct`, or None if it cannot be asked."""
    rows = resolve_case(svd, case)
    if rows is None:
        return None
    plus, minus, answer = rows
    query = describe_query(svd, plus, minus)
    return query and query | {"is_correct": query["result"] == answer}


def describe_case_file(svd: SvdEmbedding, kind: str) -> pd.DataFrame:
    """Return labelled features for the cases in the file `kind`.csv of `CASE_DIRECTORY`."""
    cases = read_analogy_cases(CASE_DIRECTORY / f"{kind}.csv")
    queries = filter(None, (describe_case(svd, case) for case in cases))
    return pd.DataFrame(queries).assign(kind=kind)


def describe_cases(svd: SvdEmbedding, sum_cases: Sequence[AnalogyCase]) -> Iterator[dict[str, Any]]:
    """Yield labelled features for `sum_cases` and the four-term cases derived from them.

    A case is skipped if one of its subreddits is unknown or has no vector.
    """
    league_by_team = {case.answer: case.league for case in sum_cases}
    for case in (*sum_cases, *derive_four_term_cases(sum_cases)):
        if query := describe_case(svd, case):
            yield query | {
                "kind": "four-term" if case.minus else "sum",
                "league": league_by_team[case.answer],
                "city": case.plus[1],
                "source_city": (case.minus or case.plus)[-1],
            }


def describe_random_queries(
    svd: SvdEmbedding, kinds: Sequence[str], rng: np.random.Generator
) -> Iterator[dict[str, Any]]:
    """Yield features for queries with random terms from each size band, labelled incorrect."""
    subreddit_count = len(svd.embedded_subreddits)
    bounds = [bound for bound in SIZE_RANK_BOUNDS if bound < subreddit_count - 3]
    for start, stop in (LARGEST_BAND, *pairwise([*bounds, subreddit_count])):
        is_largest = (start, stop) == LARGEST_BAND
        for kind in kinds:
            for _ in range(LARGEST_BAND_QUERY_COUNT if is_largest else RANDOM_QUERY_COUNT):
                terms = rng.choice(
                    svd.embedded_subreddits[start:stop], TERM_COUNTS[kind], replace=False
                ).tolist()
                if query := describe_query(svd, plus=terms[:2], minus=terms[2:]):
                    band = f"{start + 1} to {stop}"
                    yield query | {"kind": kind, "is_correct": False, "band": band}


def fit_weights(queries: pd.DataFrame) -> ConfidenceFeatures:
    """Fit a logistic regression on `queries`, and return its intercept and coefficients."""
    kinds = queries["kind"]
    sample_weights = kinds.map(TOTAL_SAMPLE_WEIGHTS) / kinds.map(kinds.value_counts())
    model = LogisticRegression(C=INVERSE_PENALTY, max_iter=1000)
    # The first feature is the constant term, which scikit-learn fits as the intercept.
    model.fit(queries[FEATURE_NAMES[1:]].astype(float), queries["is_correct"], sample_weights)
    return ConfidenceFeatures(*np.r_[model.intercept_, model.coef_[0]].round(2).tolist())


def predict_confidences(queries: pd.DataFrame, weights: ConfidenceFeatures) -> pd.Series:
    """Return the confidence of each of `queries` under `weights`, at most `MAX_CONFIDENCE`."""
    features = map(ConfidenceFeatures._make, queries[FEATURE_NAMES].to_numpy(float))
    confidences = [
        estimate_confidence(row, weights, margin)
        for row, margin in zip(features, queries["margin"], strict=True)
    ]
    return pd.Series(confidences, queries.index).clip(upper=MAX_CONFIDENCE)


def predict_folds(
    cases: pd.DataFrame, other_queries: pd.DataFrame, folds: pd.Series, source_folds: pd.Series
) -> pd.Series:
    """Predict each fold with weights fitted on the cases that have no term in that fold.

    `folds` holds the fold of each case's answer, and `source_folds` that of its subtracted term.
    """
    predictions = []
    for fold in folds.unique():
        training_mask = (folds != fold) & (source_folds != fold)
        training_queries = pd.concat([cases[training_mask], other_queries])
        predictions.append(predict_confidences(cases[folds == fold], fit_weights(training_queries)))
    return pd.Series(pd.concat(predictions))


def report_calibration(label: str, cases: pd.DataFrame, confidences: pd.Series) -> None:
    """Print the AUC, Brier score and reliability table of `confidences` for each kind of case."""
    print(f"\n{label}")
    for kind, group in cases.assign(confidence=confidences).groupby("kind", sort=False):
        confidence = group["confidence"]
        is_correct = group["is_correct"]
        print(
            f"  {kind}: AUC {roc_auc_score(is_correct, confidence):.2f}, "
            f"Brier score {((confidence - is_correct) ** 2).mean():.3f}, "
            f"mean confidence {confidence.mean():.2f}, correct {is_correct.mean():.2f}"
        )
        bins = pd.cut(confidence, RELIABILITY_BOUNDS, right=False)
        for interval, rows in group.groupby(bins, observed=True):
            print(
                f"    {interval}: {len(rows):,} cases, mean confidence "
                f"{rows['confidence'].mean():.2f}, correct {rows['is_correct'].mean():.2f}"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a data directory with a built snapshot")
    parser.add_argument("cases", type=Path, help="a CSV of LEAGUE,+,CITY,TEAM")
    parser.add_argument(
        "--four-term", action="store_true", help="fit the four-term model's weights"
    )
    arguments = parser.parse_args()
    svd = SvdEmbedding(Atlas(SnapshotRepository(arguments.data).get_current()).snapshot)
    rng = np.random.default_rng(0)
    if not arguments.four_term:
        svd.analogy_solver.four_term_model = None
    random_kinds = ["random four-term"] if arguments.four_term else list(TERM_COUNTS)
    cases = pd.DataFrame(describe_cases(svd, read_analogy_cases(arguments.cases)))
    other_queries = pd.DataFrame(describe_random_queries(svd, random_kinds, rng))
    if arguments.four_term:
        cases = cases.query("kind == 'four-term'")
        other_queries = pd.concat([other_queries, describe_case_file(svd, "tuning")])
    weights = fit_weights(pd.concat([cases, other_queries]))
    print(weights)
    if arguments.four_term:
        held_out_cases = describe_case_file(svd, "held-out")
        confidences = predict_confidences(held_out_cases, weights)
        report_calibration("Outside sport", held_out_cases, confidences)

    cities = rng.permutation(sorted({*cases["city"], *cases["source_city"]}))
    city_folds = {city: index % CITY_FOLD_COUNT for index, city in enumerate(cities)}
    for name, folds, source_folds in (
        ("league", cases["league"], cases["league"]),
        ("city", cases["city"].map(city_folds), cases["source_city"].map(city_folds)),
    ):
        confidences = predict_folds(cases, other_queries, folds, source_folds)
        report_calibration(f"Held out by {name}", cases, confidences)

    print("\nThe current weights on a new sample of random terms, by size rank")
    new_queries = pd.DataFrame(describe_random_queries(svd, random_kinds, rng))
    for (kind, band), group in new_queries.groupby(["kind", "band"], sort=False):
        median = group["current_confidence"].median()
        high_fraction = (group["current_confidence"] >= HIGH_CONFIDENCE).mean()
        print(
            f"  {kind}, {band}: median {median:.2f}, "
            f"{high_fraction:.1%} at {HIGH_CONFIDENCE} or more"
        )


if __name__ == "__main__":
    main()

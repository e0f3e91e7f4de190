"""Fit the weights of the four-term analogy model, with and without the text features.

.venv/bin/python scripts/benchmarks/analogy_weights.py DATA CASES

DATA must be built with a text encoder. CASES has league + city = team rows, from which four-term
cases are derived. The other cases are those of `analogy_cases/tuning.csv`. The printed weights
belong in `models/embeddings/four_term_weights.py`. Afterwards, run `confidence.py`.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from analogies import CASE_DIRECTORY, resolve_case
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import logsumexp

from subatlas.models.embeddings.svd import SvdEmbedding
from subatlas.query.atlas import Atlas
from subatlas.snapshot.repository import SnapshotRepository
from subatlas.studies.evaluation.analogy_cases import (
    AnalogyCase,
    derive_four_term_cases,
    read_analogy_cases,
)

Doubles = NDArray[np.float64]

SPORT_CASE_COUNT = 700
"""The sports cases are sampled, since thousands are derived from the same few subreddits."""
L2_PENALTY = 0.003
"""The penalty on the weights of the standardised features."""


class CaseFeatures(NamedTuple):
    """The candidates of one case, without its terms. The correct answer is the first."""

    names: list[str]
    values: Doubles
    """Shape (2, candidate_count, len(names)), with a row for each assignment of A and C."""


def compute_case_features(svd: SvdEmbedding, cases: Sequence[AnalogyCase]) -> list[CaseFeatures]:
    """Return the features of each of `cases` whose answer is among its candidates."""
    model = svd.four_term_model
    case_features = []
    for plus, minus, answer in filter(None, (resolve_case(svd, case) for case in cases)):
        candidates, features = svd.analogy_solver.compute_four_term_features(model, plus, minus)
        if answer in candidates:
            other_mask = np.isin(candidates, [*plus, *minus, answer], invert=True)
            order = np.r_[np.flatnonzero(candidates == answer), np.flatnonzero(other_mask)]
            values = np.stack(np.broadcast_arrays(*features.values()), axis=-1)
            case_features.append(CaseFeatures(list(features), values[:, order].astype(float)))
    return case_features


def fit_weights(
    cases: Sequence[CaseFeatures], sample_weights: Doubles, names: list[str]
) -> dict[str, float]:
    """Maximise the weighted log likelihood of the answers, under a softmax over the candidates.

    The intercept does not affect it, and is set so that the highest score of any case is 1.
    """
    columns = [cases[0].names.index(name) for name in names]
    values = np.concatenate([case.values[..., columns] for case in cases], axis=1)
    scales = values.std(axis=(0, 1))
    values = np.ascontiguousarray(values / scales)
    lengths = np.array([case.values.shape[1] for case in cases])
    starts = np.cumsum(lengths) - lengths

    def compute_loss(weights: Doubles) -> tuple[float, Doubles]:
        logits = values @ weights
        logits -= np.maximum.reduceat(logits.max(axis=0), starts).repeat(lengths)
        exponentials = np.exp(logits.clip(min=-100))
        totals = np.add.reduceat(exponentials.sum(axis=0), starts)
        answer_totals = exponentials[:, starts].sum(axis=0)
        residuals = exponentials * (sample_weights / totals).repeat(lengths)
        residuals[:, starts] -= exponentials[:, starts] * sample_weights / answer_totals
        loss = sample_weights @ np.log(totals / answer_totals) + L2_PENALTY * weights @ weights
        return loss, np.tensordot(residuals, values, 2) + 2 * L2_PENALTY * weights

    # The loss is symmetric in A and C, except for `category`, which therefore starts above 0.
    initial_weights = np.array([name in ("category", "activity_c") for name in names], float)
    weights = minimize(compute_loss, initial_weights, jac=True, method="L-BFGS-B", tol=1e-6).x
    intercept = -logsumexp(values @ weights, axis=0).max()
    rounded_weights = np.r_[intercept, weights / scales].round(2).tolist()
    return dict(zip(["intercept", *names], rounded_weights, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a data directory with a built snapshot")
    parser.add_argument("cases", type=Path, help="a CSV of LEAGUE,+,CITY,TEAM")
    parser.add_argument(
        "--sport-weight", type=float, default=2, help="the weight of CASES, relative to the others"
    )
    arguments = parser.parse_args()
    svd = SvdEmbedding(Atlas(SnapshotRepository(arguments.data).get_current()).snapshot)
    derived_cases = derive_four_term_cases(read_analogy_cases(arguments.cases))
    sample = np.random.default_rng(0).permutation(len(derived_cases))[:SPORT_CASE_COUNT]
    sport_cases = compute_case_features(svd, [derived_cases[index] for index in sample])
    other_cases = compute_case_features(svd, read_analogy_cases(CASE_DIRECTORY / "tuning.csv"))
    sample_weights = np.r_[
        np.full(len(sport_cases), arguments.sport_weight / len(sport_cases)),
        np.full(len(other_cases), 1 / len(other_cases)),
    ]
    all_names = other_cases[0].names
    for names in ([name for name in all_names if not name.startswith("text_")], all_names):
        print(fit_weights([*sport_cases, *other_cases], sample_weights, names), flush=True)


if __name__ == "__main__":
    main()

"""Evaluation of every embedding method on analogies with known answers, after Martin (2017).

A typical case is league + city = team. The metrics are the rank of the answer, and its gain: how
much higher the analogy ranks the answer than each term does alone.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from subatlas.choices import MethodName
from subatlas.errors import Unsupported
from subatlas.models.embeddings import EMBEDDINGS
from subatlas.query.atlas import Atlas
from subatlas.studies.evaluation.analogy_cases import AnalogyCase, read_analogy_cases
from subatlas.studies.evaluation.analogy_ranking import (
    CaseOutcome,
    VectorSpace,
    build_embedding_space,
    build_external_space,
    find_skip_reason,
    rank_answers,
)
from subatlas.studies.evaluation.analogy_rules import (
    AnalogyRule,
)
from subatlas.studies.evaluation.metrics import compute_bootstrap_intervals
from subatlas.studies.evaluation.saved_results import get_snapshot_cache_key, save_result
from subatlas.studies.evaluation.statistics import compute_wilcoxon_p_value, estimate_hodges_lehmann
from subatlas.studies.evaluation.vector_reader import NamedVectors

DEFAULT_CUTOFFS = (1, 5)
MIN_INTERVAL_CASE_COUNT = 6
BOOTSTRAP_SEED = 0


class LeagueScores(TypedDict):
    """The scores of the cases of one league, under one rule."""

    cases: int
    median_rank: float
    gain: float
    """The Hodges-Lehmann estimate of the gain in rank."""
    gain_interval: list[float | None]
    """Its 95% confidence interval, or [None, None] with fewer than six cases."""
    p: float
    """The p-value of the Wilcoxon signed-rank test on the gains."""


class RuleScores(TypedDict):
    """The scores of one method under one rule."""

    top1: int
    """The number of cases whose answer ranks first."""
    top5: int
    top: dict[str, int]
    """The number of cases whose answer ranks within each cutoff, including 1 and 5."""
    mrr: float | None
    """The mean reciprocal rank of the answer, or None if no case was evaluated."""
    leagues: dict[str, LeagueScores]


class SkippedCase(TypedDict):
    """A case that a method cannot evaluate."""

    case: str
    reason: str


class MethodScores(RuleScores):
    """The scores of one method. The inherited fields repeat those of `rules[rule]`."""

    asked: int
    """The number of cases that were evaluated."""
    subreddits: int
    """The number of subreddits with a vector, among which the answers are ranked."""
    rule: AnalogyRule
    """The rule with which analogy queries are served for this method."""
    rules: dict[AnalogyRule, RuleScores]
    """External vectors have only `sum`, because the tuned rule needs their training data."""
    not_asked: list[SkippedCase]


class VectorCounts(TypedDict):
    """The size of a set of external vectors."""

    subreddits: int
    dimensions: int
    unknown_subreddits: int
    """The names that the snapshot lacks. They are ranked like any other."""


class PairedComparison(TypedDict):
    """External vectors against a baseline, on the cases and subreddits that both have."""

    method: str
    baseline: str
    baseline_rule: AnalogyRule
    cases: int
    subreddits: int
    mrr: float
    baseline_mrr: float
    difference: float
    interval: list[float | None]
    """The 95% paired bootstrap interval of `difference`, or [None, None] with too few cases."""


class AnalogyEvaluation(TypedDict):
    """The result of `evaluate_analogies`, which is also the command's `--json` output."""

    snapshot: str
    cases: int
    methods: dict[str, MethodScores]
    unavailable: dict[MethodName, str]
    """The reason for each method that the snapshot lacks."""
    vectors: dict[str, VectorCounts]
    comparisons: list[PairedComparison]
    """Each set of external vectors against every other method, under each of its rules."""


def evaluate_analogy_file(atlas: Atlas, path: Path) -> AnalogyEvaluation:
    """Run `evaluate_analogies` on the cases in `path`, and save the result for the report."""
    result = evaluate_analogies(atlas, read_analogy_cases(path))
    save_result(
        atlas.data_directory, "analogies", result, get_snapshot_cache_key(atlas.snapshot.manifest)
    )
    return result


def evaluate_analogies(
    atlas: Atlas,
    cases: Sequence[AnalogyCase],
    methods: Sequence[MethodName] = tuple(EMBEDDINGS),
    external_vectors: Mapping[str, NamedVectors] | None = None,
    cutoffs: Sequence[int] = (),
) -> AnalogyEvaluation:
    """Score the `methods` of `atlas`, and `external_vectors` under their labels, on `cases`.

    `cutoffs` add to `DEFAULT_CUTOFFS`. Raises `Unsupported` if no method can evaluate any case, or
    if a set of external vectors cannot.
    """
    cases = [case.normalise_names() for case in cases]
    external_vectors = external_vectors or {}
    spaces = {label: build_external_space(vectors) for label, vectors in external_vectors.items()}
    unavailable_reasons: dict[MethodName, str] = {}
    for method in methods:
        try:
            spaces[method] = build_embedding_space(atlas, method, cases)
        except Unsupported as error:
            unavailable_reasons[method] = str(error)
    all_cutoffs = sorted({*DEFAULT_CUTOFFS, *cutoffs})
    method_scores = {name: _score_space(spaces[name], cases, all_cutoffs) for name in spaces}
    for label in external_vectors:
        if not method_scores[label]["asked"]:
            reason = _describe_first_failure({label: method_scores[label]}, {})
            raise Unsupported(f"No case can be evaluated with {label}. {reason}")
    if not any(scores["asked"] for scores in method_scores.values()):
        reason = _describe_first_failure(method_scores, unavailable_reasons)
        raise Unsupported(f"No case can be evaluated. {reason}")
    return AnalogyEvaluation(
        snapshot=atlas.id,
        cases=len(cases),
        methods=method_scores,
        unavailable=unavailable_reasons,
        vectors={
            label: VectorCounts(
                subreddits=len(names),
                dimensions=vectors.shape[1],
                unknown_subreddits=len(set(names) - atlas.snapshot.subreddits.index_by_key.keys()),
            )
            for label, (names, vectors) in external_vectors.items()
        },
        comparisons=[
            comparison
            for label, baseline in combinations(spaces, 2)
            if label in external_vectors
            for comparison in _compare_spaces(spaces, label, baseline, cases)
        ],
    )


def flatten_scores(result: AnalogyEvaluation) -> dict[str, dict[str, Any]]:
    """Return a table row for each method in `result`, with columns such as `sum_top1`."""
    rows: dict[str, dict[str, Any]] = {}
    for method, scores in result["methods"].items():
        row = {"asked": scores["asked"], **_get_summary_columns(scores), "rule": scores["rule"]}
        for rule, rule_scores in scores["rules"].items():
            row |= _get_summary_columns(rule_scores, prefix=f"{rule}_")
        rows[method] = row
    return rows


def _get_summary_columns(scores: RuleScores, prefix: str = "") -> dict[str, Any]:
    return {
        **{f"{prefix}top{cutoff}": count for cutoff, count in scores["top"].items()},
        f"{prefix}mrr": scores["mrr"],
    }


def _describe_first_failure(
    method_scores: Mapping[str, MethodScores], unavailable_reasons: Mapping[MethodName, str]
) -> str:
    """Describe the first skipped case or, if there is none, why the methods are unavailable."""
    for scores in method_scores.values():
        if scores["not_asked"]:
            skipped_case = scores["not_asked"][0]
            return f"The first is {skipped_case['case']}: {skipped_case['reason']}"
    return " ".join(unavailable_reasons.values())


def _score_space(
    space: VectorSpace, cases: Sequence[AnalogyCase], cutoffs: Sequence[int]
) -> MethodScores:
    """Score `space` on the `cases` for whose subreddits it has vectors."""
    valid_cases = []
    skipped_cases = []
    for case in cases:
        if reason := find_skip_reason(space, case):
            skipped_cases.append(SkippedCase(case=str(case), reason=reason))
        else:
            valid_cases.append(case)
    outcomes = rank_answers(space, valid_cases, space.index_by_name)
    rule_scores = {rule: _summarize_outcomes(outcomes[rule], cutoffs) for rule in outcomes}
    return {
        "asked": len(valid_cases),
        "subreddits": len(space.index_by_name),
        "rule": space.served_rule,
        **rule_scores[space.served_rule],
        "rules": rule_scores,
        "not_asked": skipped_cases,
    }


def _compare_spaces(
    spaces: Mapping[str, VectorSpace], label: str, baseline: str, cases: Sequence[AnalogyCase]
) -> list[PairedComparison]:
    """Compare `label` with each rule of `baseline`. Empty if they have no case in common.

    Both rank the same subreddits, because a smaller vocabulary gives better ranks.
    """
    pair = (spaces[label], spaces[baseline])
    shared_cases = [
        case for case in cases if not any(find_skip_reason(space, case) for space in pair)
    ]
    if not shared_cases:
        return []
    shared_names = pair[0].index_by_name.keys() & pair[1].index_by_name.keys()
    outcomes, baseline_outcomes = (
        rank_answers(space, shared_cases, shared_names) for space in pair
    )
    reciprocal_ranks = np.array([1 / outcome.rank for outcome in outcomes["sum"]])
    comparisons = []
    for rule, rule_outcomes in baseline_outcomes.items():
        baseline_reciprocal_ranks = np.array([1 / outcome.rank for outcome in rule_outcomes])
        differences = pd.DataFrame({"mrr": reciprocal_ranks - baseline_reciprocal_ranks})
        interval: list[float | None] = [None, None]
        if len(shared_cases) >= MIN_INTERVAL_CASE_COUNT:
            interval = [*compute_bootstrap_intervals(differences, BOOTSTRAP_SEED)["mrr"]]
        comparisons.append(
            PairedComparison(
                method=label,
                baseline=baseline,
                baseline_rule=rule,
                cases=len(shared_cases),
                subreddits=len(shared_names),
                mrr=float(reciprocal_ranks.mean()),
                baseline_mrr=float(baseline_reciprocal_ranks.mean()),
                difference=float(differences["mrr"].mean()),
                interval=interval,
            )
        )
    return comparisons


def _summarize_outcomes(outcomes: Sequence[CaseOutcome], cutoffs: Sequence[int]) -> RuleScores:
    table = pd.DataFrame(outcomes, columns=list(CaseOutcome._fields))
    top_counts = {str(cutoff): int((table["rank"] <= cutoff).sum()) for cutoff in cutoffs}
    return RuleScores(
        top1=top_counts["1"],
        top5=top_counts["5"],
        top=top_counts,
        mrr=float((1 / table["rank"]).mean()) if outcomes else None,
        leagues={str(league): _summarize_league(rows) for league, rows in table.groupby("league")},
    )


def _summarize_league(outcomes: pd.DataFrame) -> LeagueScores:
    """Summarise `outcomes`, which has the columns `rank` and `gain` for the cases of one league."""
    gains = outcomes["gain"].to_numpy()
    gain, interval = estimate_hodges_lehmann(gains)
    return LeagueScores(
        cases=len(outcomes),
        median_rank=float(outcomes["rank"].median()),
        gain=gain,
        gain_interval=list(interval or (None, None)),
        p=compute_wilcoxon_p_value(gains),
    )

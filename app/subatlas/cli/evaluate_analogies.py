"""The `evaluate analogies` subcommand."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from subatlas.choices import MethodName
from subatlas.cli.options import (
    DataDirectoryOption,
    JsonOption,
    SnapshotDirectoryOption,
    open_atlas,
)
from subatlas.cli.printing import print_json, print_rows
from subatlas.cli.request_options import add_request_options
from subatlas.operations.evaluate import run_analogy_evaluation
from subatlas.operations.evaluation_options import EvaluateAnalogiesRequest
from subatlas_loaders.common.progress import escape_control_characters, log

ResultsByMethod = Mapping[str, Mapping[str, Any]]
"""The `methods` field of the evaluation result: each embedding method's scores, by its name."""


@add_request_options(EvaluateAnalogiesRequest)
def evaluate_analogies(
    cases_path: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", help="A CSV file with rows A,+,B,ANSWER or A,-,B,+,C,ANSWER."
        ),
    ],
    request: EvaluateAnalogiesRequest,
    as_json: JsonOption = False,
    data_directory: DataDirectoryOption = None,
    snapshot_directory: SnapshotDirectoryOption = None,
) -> None:
    """Score embedding methods, including your own vectors, on analogies with known answers."""
    atlas = open_atlas(data_directory, snapshot_directory)
    result = run_analogy_evaluation(atlas, cases_path, request)
    if atlas.snapshot.manifest.simulated:
        log.info("This data is simulated.")
    if as_json:
        print_json(result)
    else:
        _print_tables(result)


def _print_tables(result: Mapping[str, Any]) -> None:
    """Print the accuracy table, the league table, and the cases and methods without scores."""
    methods = result["methods"]
    print_rows(_iter_accuracy_rows(methods, result["cases"]))
    print("* The rule that `analogy` uses for the method.\n")
    for label, counts in result["vectors"].items():
        print(
            f"{escape_control_characters(label)}: {counts['subreddits']:,} vectors of "
            f"{counts['dimensions']:,} dimensions. "
            f"Names that are not in the snapshot: {counts['unknown_subreddits']:,}\n"
        )
    if result["comparisons"]:
        print("On the cases and subreddits that both have:")
        print_rows(_iter_comparison_rows(result["comparisons"]))
        print()
    print_rows(_iter_league_rows(methods))
    _print_skipped_cases(methods)
    for method, reason in result["unavailable"].items():
        print(f"\nNo scores for {method}: {escape_control_characters(reason)}")


def _iter_rule_scores(methods: ResultsByMethod) -> Iterator[tuple[str, str, Mapping[str, Any]]]:
    """Yield (method, rule label, scores) for each method and each analogy rule.

    The label ends in `*` for the rule that the `analogy` command uses with that method.
    """
    from subatlas.studies.evaluation.analogy_rules import RULE_LABELS

    for method, method_result in methods.items():
        for rule, scores in method_result["rules"].items():
            is_served = method in get_args(MethodName) and rule == method_result["rule"]
            yield method, RULE_LABELS[rule] + (" *" if is_served else ""), scores


def _iter_accuracy_rows(methods: ResultsByMethod, case_count: int) -> Iterator[tuple[object, ...]]:
    """Yield a header, and then a row for each method and rule."""
    cutoffs = next(iter(methods.values()))["top"]
    yield "method", "rule", "asked", *(f"top {cutoff}" for cutoff in cutoffs), "MRR"
    for method, rule_label, scores in _iter_rule_scores(methods):
        mrr = "-" if scores["mrr"] is None else f"{scores['mrr']:.3f}"
        coverage = f"{methods[method]['asked']} of {case_count}"
        yield method, rule_label, coverage, *scores["top"].values(), mrr


def _iter_comparison_rows(comparisons: Iterable[Mapping[str, Any]]) -> Iterator[tuple[object, ...]]:
    """Yield a header, and then a row for each `PairedComparison`."""
    from subatlas.studies.evaluation.analogy_rules import RULE_LABELS

    yield (
        "vectors",
        "baseline",
        "cases",
        "subreddits",
        "MRR",
        "baseline MRR",
        "difference",
        "paired 95% interval",
    )
    for comparison in comparisons:
        low, high = comparison["interval"]
        yield (
            comparison["method"],
            f"{comparison['baseline']}, {RULE_LABELS[comparison['baseline_rule']]}",
            comparison["cases"],
            f"{comparison['subreddits']:,}",
            f"{comparison['mrr']:.3f}",
            f"{comparison['baseline_mrr']:.3f}",
            f"{comparison['difference']:+.3f}",
            "too few cases" if low is None else f"{low:+.3f} to {high:+.3f}",
        )


def _iter_league_rows(methods: ResultsByMethod) -> Iterator[tuple[object, ...]]:
    """Yield a header, and then a row for each method, rule and league (such as nba)."""
    yield "method", "rule", "league", "cases", "median rank", "gain", "95% interval", "p"
    for method, rule_label, scores in _iter_rule_scores(methods):
        for league, league_scores in scores["leagues"].items():
            low, high = league_scores["gain_interval"]
            yield (
                method,
                rule_label,
                league,
                league_scores["cases"],
                f"{league_scores['median_rank']:g}",
                f"{league_scores['gain']:.1f}",
                "too few cases" if low is None else f"{low:.1f} to {high:.1f}",
                f"{league_scores['p']:.2g}",
            )


def _print_skipped_cases(methods: ResultsByMethod) -> None:
    """Print the cases that could not be evaluated: one line for each case and reason."""
    methods_by_case = defaultdict(list)
    for method, method_result in methods.items():
        for skipped in method_result["not_asked"]:
            methods_by_case[skipped["case"], skipped["reason"]].append(method)
    if methods_by_case:
        print("\nNot asked:")
    for (case, reason), method_names in sorted(methods_by_case.items()):
        unique_names = ", ".join(dict.fromkeys(method_names))
        print(escape_control_characters(f"  {case} ({unique_names}): {reason}"))

"""Measure the analogy accuracy of every embedding method, under the plain sum and the tuned rule.

.venv/bin/python scripts/benchmarks/analogies.py DATA CASES

CASES has league + city = team rows, from which four-term cases are derived. The
model-labelled cases outside sport are in `analogy_cases/`, whose two files share no pair.
"""

import argparse
from pathlib import Path

from subatlas.models.embeddings.svd import SvdEmbedding
from subatlas.query.atlas import Atlas
from subatlas.snapshot.repository import SnapshotRepository
from subatlas.studies.evaluation.analogies import evaluate_analogies
from subatlas.studies.evaluation.analogy_cases import (
    AnalogyCase,
    derive_four_term_cases,
    read_analogy_cases,
)

CASE_DIRECTORY = Path(__file__).parent / "analogy_cases"


def resolve_case(svd: SvdEmbedding, case: AnalogyCase) -> tuple[list[int], list[int], int] | None:
    """Return the rows of `case`'s plus terms, minus terms and answer, if all have a vector."""
    names = (*case.plus, *case.minus, case.answer)
    rows = [row for row in map(svd.snapshot.subreddits.find_index, names) if row is not None]
    if len(rows) < len(names) or max(rows) >= len(svd.embedded_subreddits):
        return None
    return rows[: len(case.plus)], rows[len(case.plus) : -1], rows[-1]


def format_accuracy(hit_count: int, case_count: int) -> str:
    return f"{hit_count} ({hit_count / max(case_count, 1):.0%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a data directory with a built snapshot")
    parser.add_argument("cases", type=Path, help="a CSV of LEAGUE,+,CITY,TEAM")
    arguments = parser.parse_args()
    atlas = Atlas(SnapshotRepository(arguments.data).get_current())
    sum_cases = read_analogy_cases(arguments.cases)

    print(f"{'cases':<13}{'method':<10}{'rule':<7}{'asked':>6}{'top 1':>14}{'top 5':>14}")
    cases_by_label = {
        "sport, sum": sum_cases,
        "sport, four": derive_four_term_cases(sum_cases),
        "tuning": read_analogy_cases(CASE_DIRECTORY / "tuning.csv"),
        "held out": read_analogy_cases(CASE_DIRECTORY / "held-out.csv"),
    }
    for label, cases in cases_by_label.items():
        if not cases:
            continue
        for method, metrics in evaluate_analogies(atlas, cases)["methods"].items():
            case_count = metrics["asked"]
            for rule, hit_counts in metrics["rules"].items():
                top1 = format_accuracy(hit_counts["top1"], case_count)
                top5 = format_accuracy(hit_counts["top5"], case_count)
                print(
                    f"{label:<13}{method:<10}{rule:<7}{case_count:>6}{top1:>14}{top5:>14}",
                    flush=True,
                )


if __name__ == "__main__":
    main()

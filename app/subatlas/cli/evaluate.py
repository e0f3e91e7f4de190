"""The `evaluate` command group, and its `recommendations` subcommand."""

from collections.abc import Mapping
from typing import Any

import typer

from subatlas.cli.evaluate_analogies import evaluate_analogies
from subatlas.cli.options import DataDirectoryOption, JsonOption, load_command_settings
from subatlas.cli.printing import print_json, print_rows
from subatlas.cli.request_options import add_request_options
from subatlas.operations.evaluate import run_evaluation
from subatlas.operations.evaluation_options import EvaluateRequest
from subatlas_loaders.common.progress import escape_control_characters, format_count

PREDICTION_COUNT_LABELS = {
    "missing_users": "test users without a row, who score 0",
    "short_lists": "test users whose list is shorter than the highest cutoff",
    "unknown_users": "users who are not in the training data, ignored",
    "unscored_users": "users with no new subreddit in the test data, ignored",
    "already_known_rows": "rows for a subreddit that the user already has, removed",
    "duplicate_rows": "duplicate rows, removed",
    "blocked_rows": "rows for a blocked subreddit, removed",
    "unknown_subreddits": "unknown subreddit names",
    "unknown_subreddit_rows": "rows with those names, counted as misses",
}

commands = typer.Typer(
    name="evaluate",
    help="Compare the accuracy of all recommenders, or of all embedding methods.",
    no_args_is_help=True,
)
commands.command("analogies")(evaluate_analogies)


@commands.command("recommendations")
@add_request_options(EvaluateRequest)
def evaluate_recommendations(
    request: EvaluateRequest,
    as_json: JsonOption = False,
    data_directory: DataDirectoryOption = None,
) -> None:
    """Score recommenders, including your own, on the subreddits that users join next.

    The current snapshot's filters apply.
    """
    result = run_evaluation(load_command_settings(data_directory), request)
    if as_json:
        print_json(result)
        return
    print(f"Predicting {result['split']}{', on simulated data' if result['simulated'] else ''}")
    if request.write_split:
        user_count = format_count(result["users"], "test user")
        print(f"Wrote train.csv and test.csv to {request.write_split}: {user_count}")
    if not result["models"]:
        return
    for label, counts in result["predictions"].items():
        print(f"\n{escape_control_characters(label)}: {format_count(counts['rows'], 'row')}")
        print_rows(
            (f"  {counts[name]:,}", text)
            for name, text in PREDICTION_COUNT_LABELS.items()
            if counts[name]
        )
    max_subreddit_count = result["light"]["most_subreddits"]
    groups = {
        "All": result,
        "With predictions": result["covered"],
        f"Light (up to {max_subreddit_count} subreddits in training)": result["light"],
        "Heavy": result["heavy"],
    }
    for title, group in groups.items():
        if group:
            _print_user_group(title, group, f"ndcg@{result['cutoff']}")
    if result["novelty"]:
        _print_novelty_table(result["novelty"])
    print_rows(("left out:", reason) for reason in result["unavailable"].values())


def _print_user_group(title: str, group: Mapping[str, Any], primary_metric: str) -> None:
    """Print a row of metrics for each model, measured on the users of `group`."""
    print(f"\n{title}: {group['users']:,} users")
    rows = []
    for model, metrics in group["models"].items():
        low, high = group["intervals"][model][primary_metric]
        row = {"model": model, "95% interval": f"{low:.4f} to {high:.4f}"}
        for metric, value in metrics.items():
            decimal_count = 0 if metric.endswith("rank") else 4
            row[metric] = f"{value:.{decimal_count}f}"
        rows.append(row)
    if rows:
        # Move the primary metric in front of its interval.
        columns = list(dict.fromkeys(["model", primary_metric, *rows[0]]))
        print_rows([columns, *([row[column] for column in columns] for row in rows)])
    if group["differences"]:
        print()
        header = ("difference", primary_metric, "paired 95% interval")
        print_rows(
            [header, *(_format_difference(pair, primary_metric) for pair in group["differences"])]
        )


def _format_difference(pair: Mapping[str, Any], metric: str) -> tuple[str, str, str]:
    """Return the table row of `metric` in `pair`, a `PairedDifference`."""
    low, high = pair["intervals"][metric]
    label = f"{pair['model']} - {pair['baseline']}"
    return label, f"{pair['means'][metric]:+.4f}", f"{low:+.4f} to {high:+.4f}"


def _print_novelty_table(metrics_by_novelty: Mapping[str, Mapping[str, float]]) -> None:
    """Print a row of `hybrid`'s metrics for each value of `--novelty`."""
    print("\nhybrid, by novelty. Discovery excludes the 50 largest subreddits from the test set")
    rows = [["novelty", *metrics_by_novelty["0"]]]
    for novelty, metrics in metrics_by_novelty.items():
        rows.append([novelty, *(f"{value:.4f}" for value in metrics.values())])
    print_rows(rows)

"""Make the tables and figures of community2vec and of the UC San Diego project from your data.

Each DATA is a built data directory, or a dump or table, which is then ingested and built under
the output directory. Each result is written as PDF, PNG and CSV. The output's README.md has the
captions, and lists each result that the data does not allow, with the reason.

    .venv/bin/python scripts/reproduce_papers.py --out papers \\
        --activity DATA --cases league-city-team.csv \\
        --comments DATA --recommendations DATA --split-at 2023-01-01
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

import pandas as pd

import subatlas
from subatlas.plot.charts.tables import TableChart
from subatlas.plot.output import FIGURE_WIDTH_INCHES, ChartFigure, create_figure, write_figure
from subatlas.studies.evaluation.analogies import evaluate_analogy_file

OUTPUT_SUFFIXES = ("pdf", "png", "csv")
EXAMPLE_ANALOGIES = (
    (["personalfinance"], ["frugal"]),
    (["chicagobulls", "minnesota"], ["chicago"]),
    (["berlin", "unitedkingdom"], ["germany"]),
    (["running", "weightlifting"], []),
    (["books", "fiction"], []),
)
"""The (plus, minus) examples in community2vec's published R script."""
EXAMPLE_RESULT_COUNT = 5
DEFAULT_ZOOM = ("medicine", "music")
"""community2vec enlarges a medical and a music region of its map."""
COMMENT_CHARTS = {
    "figure-01": "subreddits-by-users",
    "figure-02": "comments-per-user",
    "figure-03": "mean-karma-by-subreddit",
    "figure-04": "mean-karma-by-user",
    "figure-05": "users-by-karma",
    "figure-06": "comments-by-day",
    "figures-07-08": "chain-lengths",
    "figure-09": "users-per-chain",
    "figure-10": "chain-user-ratio",
    "table": "chain-table",
}
"""The charts by their number in the UC San Diego report. Its figure 8 is figure 7 without the
chains of one comment, which the log scale makes unnecessary."""


class Result(NamedTuple):
    """A table or figure. `create` raises `SubatlasError` if the data does not allow it."""

    name: str
    create: Callable[[], ChartFigure]


def parse_arguments(command_line: list[str] | None) -> argparse.Namespace:
    """Parse `command_line`, or `sys.argv` if it is None."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="The output directory.")
    add("--activity", type=Path, metavar="DATA", help="community2vec: users in many subreddits.")
    add("--cases", type=Path, metavar="FILE", help="community2vec: the league + city cases.")
    add("--zoom", action="append", metavar="NAME", help="An inset of the maps. Repeatable.")
    add("--comments", type=Path, metavar="DATA", help="UC San Diego: comments in whole threads.")
    add("--month", metavar="YYYY-MM", help="The month of figure 6. Default: the busiest.")
    add("--recommendations", type=Path, metavar="DATA", help="For precision. Default: --comments.")
    add("--split-at", metavar="DATE", help="Test the recommenders on activity from this date on.")
    add("--test", type=Path, metavar="FILE", help="Or test them on this later activity.")
    add("--user", metavar="NAME", help="The example user, from --recommendations.")
    arguments = parser.parse_args(command_line)
    arguments.recommendations = arguments.recommendations or arguments.comments
    for name in ("activity", "cases", "comments", "recommendations", "test"):
        path = getattr(arguments, name)
        if path and not path.exists():
            parser.error(f"--{name} {path} does not exist.")
    return arguments


def require_argument(arguments: argparse.Namespace, name: str) -> Path | str:
    """Return the argument `name`. Raises `Unsupported` if it was not passed."""
    if value := getattr(arguments, name):
        return value
    raise subatlas.Unsupported(f"It needs --{name}.")


@cache
def open_data(path: Path, output_directory: Path) -> subatlas.Local:
    """Open the data directory `path`, or build one from the input `path` in `output_directory`."""
    if (path / "snapshots").is_dir():
        return subatlas.open(path)
    # A new directory for each input, so that two data sets never share a store.
    data_directory = Path(mkdtemp(prefix="data-", dir=output_directory))
    subatlas.ingest(path, data_directory)
    return subatlas.build(data_directory)


def open_argument(arguments: argparse.Namespace, name: str) -> subatlas.Local:
    """Open the data of the argument `name`."""
    return open_data(require_argument(arguments, name), arguments.out)


def create_table(table: pd.DataFrame, title: str, caption: str) -> ChartFigure:
    """Return `table` as a figure."""
    figure = create_figure(TableChart(table), FIGURE_WIDTH_INCHES, title)
    figure.caption = caption
    return figure


def list_community2vec_results(arguments: argparse.Namespace) -> Iterator[Result]:
    """Yield the results of Martin (2017), and the same results with subatlas's `svd`."""
    open_atlas = partial(open_argument, arguments, "activity")

    @cache
    def evaluate_cases() -> dict:
        cases_path = require_argument(arguments, "cases")
        return evaluate_analogy_file(open_atlas().atlas, cases_path)["methods"]

    def plot_evaluation(chart: str) -> ChartFigure:
        evaluate_cases()
        return open_atlas().plot(chart)

    def tabulate_leagues() -> ChartFigure:
        rows = [
            (
                method,
                league,
                scores["cases"],
                scores["median_rank"],
                scores["gain"],
                *scores["gain_interval"],
                f"{scores['p']:.1e}",
            )
            for method, method_scores in evaluate_cases().items()
            for league, scores in method_scores["rules"]["sum"]["leagues"].items()
        ]
        columns = ["Method", "League", "Cases", "Median rank", "Gain", "Low", "High", "p"]
        return create_table(
            pd.DataFrame(rows, columns=columns),
            "League + city = team, by the plain sum",
            "The answer's rank, and its gain with a 95% interval and a Wilcoxon p-value.",
        )

    def plot_map(method: str) -> ChartFigure:
        return open_atlas().plot("map", method=method, zoom=arguments.zoom or DEFAULT_ZOOM)

    def tabulate_analogy(plus: list[str], minus: list[str], expression: str) -> ChartFigure:
        table = pd.DataFrame({"Rank": range(1, EXAMPLE_RESULT_COUNT + 1)})
        reasons = []
        for method in ("explicit", "svd"):
            try:
                results = open_atlas().analogy(plus, minus, method=method, k=len(table))
            except subatlas.Unsupported as error:
                reasons.append(str(error))
            else:
                table[method] = results["subreddit"]
                table[f"{method} score"] = results["score"]
        if len(table.columns) == 1:
            raise subatlas.Unsupported(" ".join(dict.fromkeys(reasons)))
        caption = " ".join(["The paper uses explicit, whose score is a cosine.", *reasons])
        return create_table(table, expression, caption)

    yield Result("community2vec-gain", partial(plot_evaluation, "analogy-gain"))
    yield Result("community2vec-league-table", tabulate_leagues)
    yield Result("community2vec-ranks", partial(plot_evaluation, "analogies"))
    for method in ("glove", "svd"):
        yield Result(f"community2vec-map-{method}", partial(plot_map, method))
    for plus, minus in EXAMPLE_ANALOGIES:
        expression = " \N{MINUS SIGN} ".join([" + ".join(plus), *minus])
        create = partial(tabulate_analogy, plus, minus, expression)
        yield Result(f"community2vec-example-{plus[0]}", create)


def list_san_diego_results(arguments: argparse.Namespace) -> Iterator[Result]:
    """Yield the results of "Interaction Graph-based Reddit Community Recommendation"."""

    def tabulate_graph_size() -> ChartFigure:
        counts = open_argument(arguments, "comments").atlas.snapshot.manifest.counts
        rows = [
            ("user vertices", counts.users),
            ("subreddit vertices", counts.subreddits),
            ("interacted_with edges", counts.interacted_with),
            ("commented_in edges", counts.commented_in),
        ]
        table = pd.DataFrame(rows, columns=["Element", "Count"])
        return create_table(table, "The graph", "Its vertices, and its undirected edges.")

    def plot_comments(chart: str) -> ChartFigure:
        options = {
            "subreddits-by-users": {"k": 10},
            "comments-by-day": {"month": arguments.month},
            "chain-table": {"include_users": True},  # For the exact minimum. It names no user.
        }
        return open_argument(arguments, "comments").plot(chart, **options.get(chart, {}))

    @cache
    def evaluate_recommenders() -> subatlas.Local:
        if not (arguments.split_at or arguments.test):
            raise subatlas.Unsupported("It needs --split-at or --test.")
        atlas = open_argument(arguments, "recommendations")
        data_directory = atlas.atlas.data_directory
        subatlas.evaluate(data_directory, split_at=arguments.split_at, test=arguments.test)
        return atlas

    def tabulate_user() -> ChartFigure:
        user_name = require_argument(arguments, "user")
        atlas = open_argument(arguments, "recommendations")
        profile = atlas.user(user_name)
        columns = {
            "Commented in": profile["subreddit"].tolist(),
            "Keywords": profile.attrs["keywords"] or [],
            "Recommended": atlas.recommend(user_name, model="network")["subreddit"].tolist(),
        }
        table = pd.DataFrame({title: pd.Series(values[:8]) for title, values in columns.items()})
        return create_table(table, f"u/{user_name}", "One user's inputs, and the network model.")

    yield Result("san-diego-graph-size", tabulate_graph_size)
    for number, chart in COMMENT_CHARTS.items():
        yield Result(f"san-diego-{number}-{chart}", partial(plot_comments, chart))
    yield Result(
        "san-diego-table-1-precision", lambda: evaluate_recommenders().plot("precision-table")
    )
    yield Result("san-diego-figure-11-precision", lambda: evaluate_recommenders().plot("precision"))
    yield Result("san-diego-example-user", tabulate_user)


def main(command_line: list[str] | None = None) -> int:
    """Write each result that the data allows, and README.md. Return 1 if there is none."""
    arguments = parse_arguments(command_line)
    arguments.out.mkdir(parents=True, exist_ok=True)
    written_lines = []
    omitted_lines = []
    for result in (*list_community2vec_results(arguments), *list_san_diego_results(arguments)):
        try:
            figure = result.create()
        except subatlas.SubatlasError as error:
            omitted_lines.append(f"- {result.name}: {error}")
            continue
        for suffix in OUTPUT_SUFFIXES:
            write_figure(figure, arguments.out / f"{result.name}.{suffix}", arguments.out)
        written_lines.append(f"- {result.name}: {figure.caption}")
    lines = ["# Written", "", *written_lines, "", "# Not possible with this data", ""]
    summary = "\n".join([*lines, *(omitted_lines or ["Nothing."]), ""])
    (arguments.out / "README.md").write_text(summary, "utf-8")
    print(summary, end="")
    return 0 if written_lines else 1


if __name__ == "__main__":
    sys.exit(main())

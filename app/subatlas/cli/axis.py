"""The commands that use the snapshot's vectors as a scale: `axis` and `drift`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from subatlas.cli.options import (
    DataDirectoryOption,
    JsonOption,
    ResultCountOption,
    SnapshotDirectoryOption,
    open_atlas,
)
from subatlas.cli.printing import (
    format_sensitive_flag,
    log_if_simulated,
    print_json,
    print_rows_with_details,
)
from subatlas.cli.request_options import add_request_options
from subatlas.query import responses
from subatlas.query.change_requests import AxisCommandRequest, AxisSubredditsRequest, DriftRequest
from subatlas_loaders.common.progress import log

if TYPE_CHECKING:
    import polars as pl

    from subatlas.query.atlas import Atlas

ELLIPSIS_ROW = ("…", "", "", "", "")
ROWS_PER_BATCH = 200_000

OutputPathOption = Annotated[
    Path | None, typer.Option("--out", metavar="FILE", help="Write all rows to this file.")
]

commands = typer.Typer()


@commands.command("axis")
@add_request_options(AxisCommandRequest)
def compute_axis(
    request: AxisCommandRequest,
    output_path: OutputPathOption = None,
    k: ResultCountOption = 10,
    as_json: JsonOption = False,
    data_directory: DataDirectoryOption = None,
    snapshot: SnapshotDirectoryOption = None,
) -> None:
    """Score subreddits, users or periods between two poles, and print k from each end."""
    atlas = open_atlas(data_directory, snapshot)
    if request.is_study:
        _run_axis_study(atlas, request, output_path, k, as_json)
        return
    response = atlas.compute_axis(request)
    _log_axis(response)
    if output_path:
        import polars as pl

        numeric_columns = ["score", "z", "low", "high"] if request.resamples else ["score", "z"]
        schema = {"subreddit": pl.String, **dict.fromkeys(numeric_columns, pl.Float64)}
        if request.details:
            schema |= dict.fromkeys(("title", "description", "url"), pl.String)
            schema |= dict.fromkeys(("users", "subscribers"), pl.Int64)
        _write_frame(atlas, pl.DataFrame(response["results"], schema), output_path)
    if as_json:
        print_json(response)
    elif not output_path:
        results: Sequence[Mapping[str, Any]] = response["results"]
        rows = list(map(_format_axis_row, response["results"]))
        if len(rows) > 2 * k:
            rows = [*rows[:k], ELLIPSIS_ROW, *rows[-k:]]
            results = [*results[:k], {}, *results[-k:]]
        print_rows_with_details(rows, results)


@commands.command("drift")
@add_request_options(DriftRequest)
def print_drift(
    request: DriftRequest,
    output_path: OutputPathOption = None,
    vectors_path: Annotated[
        Path | None,
        typer.Option("--vectors", metavar="FILE", help="Write each period's vectors to this file."),
    ] = None,
    k: ResultCountOption = 10,
    as_json: JsonOption = False,
    data_directory: DataDirectoryOption = None,
    snapshot: SnapshotDirectoryOption = None,
) -> None:
    """List the subreddits that moved between periods by more than sampling noise."""
    import polars as pl

    from subatlas.cli.change_tables import print_drift_table
    from subatlas.studies.change.drift import SubredditDrift, compute_drift
    from subatlas.studies.change.period_vectors import ContextTable
    from subatlas.studies.change.segments import build_table

    atlas = open_atlas(data_directory, snapshot)
    vector_table = ContextTable(atlas, atlas.visibility.absent_mask)
    result = compute_drift(atlas, request, vector_table if vectors_path else None)
    log_if_simulated(result)
    if vectors_path:
        _write_frame(atlas, vector_table.to_vectors(), vectors_path)
    if output_path:
        table = build_table(result["results"], SubredditDrift)
        lists = pl.col("toward", "away_from")
        _write_frame(atlas, table.with_columns(lists.list.join(" ")), output_path)
    if as_json:
        print_json(result)
    elif not output_path:
        print_drift_table(result, k)


def _run_axis_study(
    atlas: "Atlas", request: AxisCommandRequest, output_path: Path | None, k: int, as_json: bool
) -> None:
    """Write or print the scores of segments, of users, or of subreddits in each segment."""
    import orjson

    from subatlas.cli import change_tables
    from subatlas.studies.change.axis_scores import SegmentScores, compute_axis_scores
    from subatlas.studies.change.period_vectors import compute_subreddit_scores
    from subatlas.studies.change.segments import build_table

    segments: list[SegmentScores] = []
    if request.by_subreddit:
        options = request.model_dump(include=set(AxisSubredditsRequest.model_fields))
        axis, table = compute_subreddit_scores(
            atlas, AxisSubredditsRequest.from_parameters(**options)
        )
    else:
        axis, segments, users = compute_axis_scores(atlas, request, include_users=request.users)
        table = users if request.users else build_table(segments, SegmentScores)
    _log_axis(axis)
    if output_path:
        _write_frame(atlas, table, output_path)
    if as_json:
        summary = {"periods": segments} if request.users else {}
        # Millions of users would take gigabytes as dicts, so Polars serialises the rows.
        rows = orjson.Fragment(table.write_json())
        print(orjson.dumps({**axis, **summary, "results": rows}).decode())
    elif not output_path:
        if request.users:
            change_tables.print_extreme_users(table, k)
            change_tables.print_segment_scores(segments, ("user_mean", "user_spread"))
        elif request.by_subreddit:
            change_tables.print_extreme_subreddits(table, k)
        else:
            change_tables.print_segment_scores(segments, ("mean", "spread", "polarization"))


def _log_axis(axis: Mapping[str, Any]) -> None:
    """Log the pairs of `axis` if it has several, and the outcome of its expansion."""
    log_if_simulated(axis)
    if axis["agreement"] is not None:
        pair_list = ", ".join("{left} to {right}".format_map(pair) for pair in axis["pairs"])
        log.info(f"Pairs: {pair_list}. Their agreement is {axis['agreement']:.2f}.")
    if axis["expansion"]:
        log.info(axis["expansion"]["message"])


def _write_frame(atlas: "Atlas", frame: "pl.DataFrame", output_path: Path) -> None:
    from subatlas.export.table_formats import write_table

    batches = frame.iter_slices(ROWS_PER_BATCH) if len(frame) else [frame]
    write_table(batches, output_path, atlas.data_directory)


def _format_axis_row(result: responses.AxisResult) -> tuple[str, ...]:
    """Return the name, score, z-score, interval and sensitive flag of `result` as text."""
    return (
        result["subreddit"],
        f"{result['score']:+.3f}",
        f"z = {result['z']:+.2f}",
        "({low:+.2f} to {high:+.2f})".format_map(result) if "low" in result else "",
        format_sensitive_flag(result),
    )

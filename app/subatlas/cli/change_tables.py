"""The printed tables of `drift`, and of `axis` for users and periods."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import polars as pl

from subatlas.cli.printing import print_rows
from subatlas.studies.change.axis_scores import COMPARED_STATISTICS, SegmentScores
from subatlas.studies.change.drift import DriftResult
from subatlas.studies.change.segments import format_segment
from subatlas_loaders.common.progress import escape_control_characters, format_count

Row = Mapping[str, Any]


def print_segment_scores(segments: Sequence[SegmentScores], statistics: Sequence[str]) -> None:
    """Print `statistics` for each of `segments`, and then their significant changes."""
    rows = [["period", "users", "posts", *(name.replace("_", " ") for name in statistics)]]
    change_rows = []
    segment: Row
    for segment in segments:
        label = format_segment(segment["period"], segment["kind"])
        estimates = [_format_estimate(segment, name) for name in statistics]
        rows.append([label, f"{segment['users']:,}", f"{segment['posts']:,}", *estimates])
        for name in statistics:
            if name in COMPARED_STATISTICS and _has_significant_interval(segment, f"{name}_change"):
                change = _format_estimate(segment, f"{name}_change")
                change_rows.append(
                    [f"{segment['baseline']} → {label}", name.replace("_", " "), change]
                )
    print_rows(rows)
    if change_rows:
        print("\nChanges whose 90% interval excludes 0. By chance alone, one in ten does:")
        print_rows(change_rows)
    elif len(segments) > 1:
        print("\nNo change has a 90% interval that excludes 0.")


def print_extreme_users(users: pl.DataFrame, k: int) -> None:
    """Print the `k` `users` at each end of the axis, for each segment."""
    _print_extremes(
        users,
        k,
        lambda row: (row["user"], f"z = {row['z']:+.2f}", format_count(row["posts"], "post")),
    )
    print()


def print_extreme_subreddits(subreddits: pl.DataFrame, k: int) -> None:
    """Print the `k` `subreddits` at each end of the axis, for each segment."""
    _print_extremes(
        subreddits,
        k,
        lambda row: (
            _format_subreddit(row),
            "z = {z:+.2f} ({low:+.2f} to {high:+.2f})".format_map(row),
            format_count(row["users"], "user"),
        ),
    )


def print_drift_table(result: DriftResult, k: int) -> None:
    """Print the `k` largest significant drifts in `result`."""
    print(
        f"Significant drifts: {result['drifted']:,} of {format_count(result['tested'], 'test')}, "
        "at a false discovery rate of 5%."
    )
    rows = [
        (
            _format_subreddit(row),
            f"{row['baseline']} → {format_segment(row['period'], row['kind'])}",
            f"{row['users_before']:,} → {row['users_after']:,}",
            f"{row['drift']:.3f}",
            f"{row['noise']:.3f}",
            ", ".join(row["toward"]),
            ", ".join(row["away_from"]),
        )
        for row in result["results"][: min(k, result["drifted"])]
    ]
    if rows:
        header = ("subreddit", "periods", "users", "drift", "noise", "toward", "away from")
        print_rows([header, *rows])


def _print_extremes(
    table: pl.DataFrame, k: int, format_row: Callable[[Row], tuple[str, str, str]]
) -> None:
    """Print the `k` rows of each segment of `table` with the highest `z`, and with the lowest."""
    segments = table.partition_by("period", "kind")
    for segment in segments:
        if len(segments) > 1:
            print(
                escape_control_characters(format_segment(*segment["period", "kind"].row(0))) + ":"
            )
        ranked = segment.sort("z", descending=True, maintain_order=True)
        # A stable sort from each end, so that ties keep the order of `table` at both.
        lowest = ranked[k:].sort("z", maintain_order=True).head(k).reverse()
        rows = list(map(format_row, ranked.head(k).iter_rows(named=True)))
        if len(ranked) > 2 * k:
            rows.append(("…", "", ""))
        print_rows([*rows, *map(format_row, lowest.iter_rows(named=True))])


def _format_subreddit(row: Row) -> str:
    return f"{row['subreddit']}{' (sensitive)' if row['sensitive'] else ''}"


def _has_significant_interval(row: Row, name: str) -> bool:
    """Return True if the statistic `name` of `row` has an interval, and 0 is outside it."""
    return row[f"{name}_low"] is not None and not row[f"{name}_low"] <= 0 <= row[f"{name}_high"]


def _format_estimate(row: Row, name: str) -> str:
    """Return the statistic `name` of `row`, with its interval if it has one."""
    number_format = "+.2f" if name.endswith(("mean", "change")) else ".2f"
    text = format(row[name], number_format)
    if row[f"{name}_low"] is None:
        return text
    return f"{text} ({row[f'{name}_low']:{number_format}} to {row[f'{name}_high']:{number_format}})"

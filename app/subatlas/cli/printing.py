"""Prints responses on standard output, as JSON or aligned columns. Notes go to the log."""

import json
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from subatlas_loaders.common.progress import escape_control_characters, format_count, log

DETAILS_INDENT = " " * 6
DETAILS_LINE_WIDTH = 100


def print_json(response: Mapping[str, object]) -> None:
    """Print `response` as one line of JSON."""
    print(json.dumps(response))


def log_if_simulated(response: Mapping[str, Any]) -> None:
    """Log a notice if `response` comes from a snapshot of simulated data."""
    if response["snapshot"].startswith("simulated"):
        log.info("This data is simulated.")


def print_results(
    response: Mapping[str, Any], *, as_json: bool, offset: int, summary: str = ""
) -> None:
    """Print `response` as JSON, or its scored `results` as a ranked table.

    Ranks start after `offset`. `summary` is logged before a table that has at least one row.
    """
    if as_json:
        print_json(response)
        return
    log_if_simulated(response)
    if unknown_names := response.get("unknown"):
        log.info(f"Not in the data: {', '.join(unknown_names)}")
    if reason := response.get("estimated_reason"):
        log.info(f"{reason} These neighbours are estimated from its text.")
    if held_back_count := response.get("held_back"):
        log.info(
            f"Matches held back: {held_back_count:,}. "
            "--include-adult and --include-sensitive show them."
        )
    results = response["results"]
    if not results and offset:
        log.info(f"No results: the list ends before --offset {offset}.")
    elif not results:
        log.info("No results: no subreddit in the data matches this query.")
    elif summary:
        log.info(summary)
    rows = [
        (
            f"{rank}.",
            result["subreddit"],
            f"{result['score']:.4g}",
            _format_evidence(result),
            format_sensitive_flag(result),
        )
        for rank, result in enumerate(results, start=offset + 1)
    ]
    print_rows_with_details(rows, results)


def print_rows(rows: Iterable[Sequence[object]]) -> None:
    """Print `rows`, which have equal lengths, in aligned columns. Escapes control characters."""
    for line in _align_rows(rows):
        print(line)


def print_rows_with_details(
    rows: Iterable[Sequence[object]], results: Iterable[Mapping[str, Any]]
) -> None:
    """Print `rows` as `print_rows` does, each above the details of its entry in `results`."""
    for line, result in zip(_align_rows(rows), results, strict=True):
        print(line, *_format_details(result), sep="\n")


def _align_rows(rows: Iterable[Sequence[object]]) -> list[str]:
    text_rows = [[escape_control_characters(str(value)) for value in row] for row in rows]
    column_widths = [max(map(len, column)) for column in zip(*text_rows, strict=True)]
    return ["  ".join(map(str.ljust, text_row, column_widths)).rstrip() for text_row in text_rows]


def _format_details(result: Mapping[str, Any]) -> list[str]:
    """Return indented lines with the known details of `result`, or none if it has no details."""
    if "url" not in result:
        return []
    summary_parts = [format_count(result["users"], "user")]
    if result["subscribers"] is not None:
        summary_parts.append(format_count(result["subscribers"], "subscriber"))
    if result["url"]:
        summary_parts.append(result["url"])
    paragraphs = filter(None, [result["title"], result["description"], ", ".join(summary_parts)])
    return [
        DETAILS_INDENT + line
        for paragraph in paragraphs
        for line in textwrap.wrap(
            escape_control_characters(" ".join(paragraph.split())),
            DETAILS_LINE_WIDTH - len(DETAILS_INDENT),
            break_on_hyphens=False,
        )
    ]


def format_sensitive_flag(result: Mapping[str, object]) -> str:
    """Return "(sensitive)" if `result` has that flag, and otherwise an empty string."""
    return "(sensitive)" if "sensitive" in result else ""


def _format_evidence(result: Mapping[str, Any]) -> str:
    """Return the stability, shared users or reasons of `result`, whichever it has."""
    if "stability" in result:
        return f"in {result['stability']:.0%} of resamples"
    if result.get("shared_users") is not None:
        lift_text = f", lift {result['lift']:.1f}" if "lift" in result else ""
        return format_count(result["shared_users"], "shared user") + lift_text
    if result.get("filler"):
        return "(popular filler)"
    reasons = list(result.get("because", ()))
    if "reasons_held_back" in result:
        reasons.append("(adult, held back)")
    return f"because {', '.join(reasons)}" if reasons else ""

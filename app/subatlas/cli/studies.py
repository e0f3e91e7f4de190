"""The commands that analyse the store's records: `compare`, `timeline` and `bots`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from subatlas.cli.options import (
    DataDirectoryOption,
    JsonOption,
    SnapshotDirectoryOption,
    load_command_settings,
    open_atlas,
)
from subatlas.cli.printing import log_if_simulated, print_json, print_rows
from subatlas.cli.request_options import add_request_options
from subatlas.query.requests import CompareRequest, TimelineRequest
from subatlas_loaders.common.progress import escape_control_characters, format_count, log

commands = typer.Typer()


@commands.command("compare")
@add_request_options(CompareRequest)
def print_comparison(
    subreddit: str,
    request: CompareRequest,
    as_json: JsonOption = False,
    data_directory: DataDirectoryOption = None,
    snapshot_directory: SnapshotDirectoryOption = None,
) -> None:
    """List the neighbours that a subreddit gained and lost at a date, if significant."""
    from subatlas.studies.compare import compare_periods

    result = compare_periods(open_atlas(data_directory, snapshot_directory), subreddit, request)
    if as_json:
        print_json(result)
        return
    log_if_simulated(result)
    print(
        f"{result['users_before']:,} users before {request.split_at:%Y-%m-%d}, and "
        f"{result['users_after']:,} from then on. {result['ties_tested']:,} subreddit pairs were "
        f"large enough to test; a change is significant beyond z = {result['z_needed']}."
    )
    rows = [
        (
            change,
            _format_subreddit(neighbour),
            f"{neighbour['shared_before']:,} → "
            + format_count(neighbour["shared_after"], "shared user"),
            f"odds ratio {neighbour['odds_ratio_before']} → {neighbour['odds_ratio_after']}",
            f"z = {neighbour['z']}",
        )
        for change in ("gained", "lost")
        for neighbour in result[change]
    ]
    print_rows(rows)
    if not rows:
        print("No change is statistically significant.")
    if result["withheld"]:
        message = (
            f"Changes with {_format_subreddit_list(result['withheld'])} are withheld: "
            "one subreddit's post count drops sharply in a period."
        )
        print(escape_control_characters(message))
    if result["advice"]:
        print(escape_control_characters(result["advice"]))


@commands.command("timeline")
@add_request_options(TimelineRequest)
def print_timeline(
    subreddit: str,
    request: TimelineRequest,
    as_json: JsonOption = False,
    data_directory: DataDirectoryOption = None,
    snapshot_directory: SnapshotDirectoryOption = None,
) -> None:
    """Show a subreddit's user count, neighbours and user migrations in each period."""
    from subatlas.studies.timeline import compute_timeline

    result = compute_timeline(open_atlas(data_directory, snapshot_directory), subreddit, request)
    if as_json:
        print_json(result)
        return
    log_if_simulated(result)
    _print_period_table(result["results"])
    _print_migration_table(result["results"])
    _print_gap_warnings(result["results"])
    if result["advice"]:
        print(escape_control_characters(result["advice"]))


def _print_period_table(periods: Sequence[Mapping[str, Any]]) -> None:
    """Print each period's user counts and neighbours. An unknown count is blank."""
    rows = [["period", "users", "joined", "left", "left, but active", "neighbours"]]
    for period in periods:
        label = f"{period['period']} ({period['gap']})" if period["gap"] else period["period"]
        user_counts = [period[key] for key in ("users", "joined", "left", "left_but_active")]
        formatted_counts = ["" if count is None else f"{count:,}" for count in user_counts]
        rows.append([label, *formatted_counts, _format_subreddit_list(period["neighbours"])])
    print_rows(rows)


def _print_migration_table(periods: Sequence[Mapping[str, Any]]) -> None:
    """Print each significant flow of users from or to another subreddit."""
    rows = [
        (
            period["period"],
            f"{flow['users']:,} {direction.replace('_', ' ')} {_format_subreddit(flow)}",
            f"{flow['back']:,} in the opposite direction",
            f"z = {flow['z']}",
        )
        for period in periods
        for direction in ("came_from", "went_to")
        for flow in period[direction]
    ]
    print("\nMigrations:" if rows else "\nNo migration is statistically significant.")
    print_rows(rows)


def _print_gap_warnings(periods: Sequence[Mapping[str, Any]]) -> None:
    """Warn of possible gaps in data collection, and list the flows that they made unreliable."""
    if any(period["gap"] for period in periods):
        print("A marked period may have a gap in collection, which would look like migration.")
    for period in periods:
        if period["withheld"]:
            message = (
                f"{period['period']}: flows with {_format_subreddit_list(period['withheld'])} are "
                "withheld, since one subreddit is incomplete or collapsed in this period or the "
                "previous one."
            )
            print(escape_control_characters(message))


@commands.command("bots")
def list_bots(
    output_path: Annotated[
        Path | None, typer.Option("--out", metavar="FILE", help="Write the list to this file.")
    ] = None,
    as_json: JsonOption = False,
    data_directory: DataDirectoryOption = None,
) -> None:
    """List the accounts that look automated, in the format that --without-users reads."""
    from subatlas.export.compression import is_compressed, open_output
    from subatlas.studies.bots import MIN_POST_COUNT, find_bots

    if output_path and is_compressed(output_path):
        raise typer.BadParameter(
            f"--out {output_path} cannot be compressed: --without-users reads plain text."
        )
    settings = load_command_settings(data_directory)
    result = find_bots(settings)
    suspects = result["results"]
    text = "".join(map(_format_suspect_line, suspects))
    if output_path:
        with open_output(output_path, settings.data) as file:
            file.write(text.encode())
    if as_json:
        print_json(result)
    elif not output_path:
        print(text, end="")
    log.info(
        f"Suspected bots: {len(suspects):,} of the {result['examined']:,} accounts with "
        f"{MIN_POST_COUNT} or more posts. No account was removed: review the list, and pass it to "
        "`build --without-users`."
    )


def _format_suspect_line(suspect: Mapping[str, Any]) -> str:
    """Return the user name of `suspect`, followed by the evidence as a `#` comment."""
    reasons = "; ".join(suspect["reasons"])
    return escape_control_characters(
        f"{suspect['user']}  # {suspect['posts']:,} posts; {reasons}\n"
    )


def _format_subreddit(row: Mapping[str, Any]) -> str:
    """Return the subreddit name in `row`, with a label if it is flagged as sensitive."""
    label = " (sensitive)" if "sensitive" in row else ""
    return f"{row['subreddit']}{label}"


def _format_subreddit_list(rows: Sequence[Mapping[str, Any]]) -> str:
    """Return the subreddit names in `rows`, separated by commas."""
    return ", ".join(map(_format_subreddit, rows))

"""The commands `status`, `recommend` and `topic`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from subatlas.cli.options import (
    DataDirectoryOption,
    JsonOption,
    SnapshotDirectoryOption,
    open_atlas,
)
from subatlas.cli.printing import print_json, print_results, print_rows
from subatlas.cli.request_options import add_request_options
from subatlas.query import requests, responses
from subatlas.query.batch_results import unwrap_single_result

if TYPE_CHECKING:
    from subatlas.query.atlas import Atlas

commands = typer.Typer()


@commands.command("status")
def print_status(
    as_json: JsonOption = False,
    data_directory: DataDirectoryOption = None,
    snapshot: SnapshotDirectoryOption = None,
) -> None:
    """Describe the current snapshot."""
    atlas = open_atlas(data_directory, snapshot)
    response = atlas.get_status(requests.StatusRequest())
    if as_json:
        print_json(response)
        return
    print_rows(
        # `type`, because a bool is an instance of int and must not be formatted as a number.
        (field, f"{value:,}" if type(value) is int else value)
        for field, value in response.items()
        if value and isinstance(value, str | int) and not field.startswith("allow_")
    )
    for filter_name, filter_value in response["filters"].items():
        value_text = ",".join(filter_value) if isinstance(filter_value, list) else filter_value
        print(f"filter: --{filter_name.replace('_', '-')} {value_text}")
    _print_unavailable_steps(response["unavailable"], atlas.snapshot.manifest.unselected_steps)
    _print_changes_since_build(response)
    if response["pending_erasures"]:
        print(
            "A server with write_api_key finishes pending erasures. So does `subatlas forget USER`."
        )


def _print_unavailable_steps(
    reason_by_step: Mapping[str, str], unselected_steps: list[str]
) -> None:
    """Print the build steps that did not run, grouped by the reason in `reason_by_step`."""
    if unselected_steps:
        print(f"not built, because of --only: {', '.join(unselected_steps)}")
    other_reasons = {
        reason for step, reason in reason_by_step.items() if step not in unselected_steps
    }
    for reason in sorted(other_reasons):
        step_names = [step for step in reason_by_step if reason_by_step[step] == reason]
        # A reason that several steps share does not name them.
        prefix = f"{', '.join(step_names)}. " if len(step_names) > 1 else ""
        print_rows([("left out:", prefix + reason)])


def _print_changes_since_build(response: responses.StatusResponse) -> None:
    """Print what `update` has added since training, and how the store differs from the snapshot."""
    if changes := response["since_training"]:
        print(
            f"since training ({changes['trained']}): {changes['comments']:+,} comments, "
            f"{changes['users']:+,} users, {changes['subreddits']:+,} subreddits"
        )
        print(f"as trained, until the next build: {', '.join(changes['stale']) or 'nothing'}")
    if pending_count := len(response["pending"]):
        print(f"pending: {pending_count:,} of the stored files. Run `subatlas update` or `build`.")
    if removed_count := len(response["removed"]):
        print(f"removed, but still in it: {removed_count:,} of its files. Run `subatlas build`.")


@commands.command("recommend")
@add_request_options(requests.RecommendationOptions)
def recommend_subreddits(
    request: requests.RecommendationOptions,
    user: Annotated[str | None, typer.Argument(metavar="[USER]")] = None,
    like_arguments: Annotated[
        list[str] | None,
        typer.Option(
            "--subreddit",
            metavar="NAME[=WEIGHT]",
            help="A liked subreddit, alone or added to USER's activity. Repeatable.",
        ),
    ] = None,
    export_path: Annotated[
        Path | None,
        typer.Option(
            "--from", metavar="EXPORT", help="Your Reddit data export: a ZIP or a directory."
        ),
    ] = None,
    starters: Annotated[
        bool,
        typer.Option("--starters", help="A diverse list for a user with no activity. The default."),
    ] = False,
    all_users: Annotated[
        bool, typer.Option("--all", help="Recommend to every user. Needs --out.")
    ] = False,
    output_path: Annotated[
        Path | None,
        typer.Option("--out", metavar="FILE", help="The .csv or .parquet file for --all."),
    ] = None,
    as_json: JsonOption = False,
    data_directory: DataDirectoryOption = None,
    snapshot: SnapshotDirectoryOption = None,
) -> None:
    """Recommend subreddits to a user, to a newcomer, or to all users.

    With no USER and no --subreddit, print the starter list.
    """
    if user == "":  # Such as an unset shell variable, which must not select the starter list.
        raise typer.BadParameter("USER is empty.")
    if sum(map(bool, (user or like_arguments, export_path, starters, all_users))) > 1:
        raise typer.BadParameter("Give USER or --subreddit, or else --from, --starters or --all.")
    if all_users != bool(output_path) or (all_users and as_json):
        raise typer.BadParameter("--all and --out must be given together, and without --json.")
    if all_users and request.details:
        raise typer.BadParameter(
            "--details does not apply to --all, whose table has fixed columns."
        )
    atlas = open_atlas(data_directory, snapshot)
    if output_path:
        from subatlas.export.table_formats import write_table
        from subatlas.export.tables import iter_recommendation_batches

        write_table(iter_recommendation_batches(atlas, request), output_path, atlas.data_directory)
        return
    if export_path:
        response = _recommend_from_export(atlas, export_path, request)
    else:
        response = _recommend_from_arguments(atlas, user, like_arguments or [], request)
    print_results(response, as_json=as_json, offset=request.offset)


def _recommend_from_export(
    atlas: "Atlas", export_path: Path, options: requests.RecommendationOptions
) -> Mapping[str, Any]:
    """Recommend from the activity counts in the personal data export at `export_path`."""
    from subatlas.query.personal_export import count_export_activity

    activity_counts = count_export_activity(export_path)
    response = _recommend_with_weights(atlas, None, activity_counts, options)
    known_rows, _ = atlas.lookup.find_subreddits(activity_counts)
    return {"subreddits": atlas.snapshot.subreddits.get_names(known_rows), **response}


def _recommend_from_arguments(
    atlas: "Atlas",
    user: str | None,
    like_arguments: list[str],
    options: requests.RecommendationOptions,
) -> Mapping[str, Any]:
    """Recommend from `user`, `like_arguments` of the form NAME[=WEIGHT], both or neither.

    Where a GET route takes the same input, the response is the same as that route's.
    """
    if user and not like_arguments:
        return atlas.recommend_for_user(
            requests.UserRecommendationRequest.from_parameters(user=user, **dict(options))
        )
    has_weights = any("=" in argument for argument in like_arguments)
    if not user and not has_weights:
        request = requests.NewcomerRecommendationRequest.from_parameters(
            subreddit=like_arguments, **dict(options)
        )
        return atlas.recommend_for_newcomer(request)
    likes: dict[str, object] = {}
    for argument in like_arguments:
        name, _, weight_text = argument.partition("=")
        likes[name] = (
            weight_text or requests.DEFAULT_LIKE_WEIGHT
        )  # The request model parses the text.
    return _recommend_with_weights(atlas, user, likes, options)


def _recommend_with_weights(
    atlas: "Atlas",
    user: str | None,
    likes: Mapping[str, object],
    options: requests.RecommendationOptions,
) -> Mapping[str, Any]:
    """Recommend from `user` and the weights in `likes`, as a batch of one query."""
    query = {"user": user, "likes": likes, **dict(options)}
    result = unwrap_single_result(
        atlas.recommend_batch(requests.BatchRequest.from_parameters(queries=[query]))
    )
    return {"snapshot": atlas.id, "model": options.model, **result}


@commands.command("topic")
@add_request_options(requests.TopicRequest, text_field="q")
def search_topic(
    request: requests.TopicRequest,
    as_json: JsonOption = False,
    data_directory: DataDirectoryOption = None,
    snapshot: SnapshotDirectoryOption = None,
) -> None:
    """Find the subreddits whose name, description or keywords match TEXT."""
    response = open_atlas(data_directory, snapshot).search_topic(request)
    print_results(response, as_json=as_json, offset=request.offset)

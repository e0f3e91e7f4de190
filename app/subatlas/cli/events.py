"""The commands that change a user's events: `events record` and `events clear`."""

from typing import Annotated

import typer

from subatlas.choices import EventType
from subatlas.cli.options import (
    DataDirectoryOption,
    JsonOption,
    SnapshotDirectoryOption,
    open_atlas,
)
from subatlas.cli.printing import print_json
from subatlas.errors import BadQuestion
from subatlas.query.event_requests import ClearEventsRequest, RecordEventsRequest
from subatlas_loaders.common.progress import log

commands = typer.Typer(
    name="events",
    help="Record or clear a user's live feedback.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

UserArgument = Annotated[str, typer.Argument(metavar="USER", help="A known or new user.")]


@commands.command("record")
def record_events(
    user: UserArgument,
    event_type: Annotated[
        EventType, typer.Argument(metavar="TYPE", help="join, visit, leave or dismiss.")
    ],
    subreddits: Annotated[
        list[str], typer.Argument(metavar="SUBREDDIT...", help="One event is recorded for each.")
    ],
    event_id: Annotated[
        str | None,
        typer.Option("--id", metavar="ID", help="Ignore the event if this id is already stored."),
    ] = None,
    time: Annotated[
        str | None, typer.Option("--time", metavar="TIME", help="When it happened.  [default: now]")
    ] = None,
    as_json: JsonOption = False,
    data_directory: DataDirectoryOption = None,
    snapshot: SnapshotDirectoryOption = None,
) -> None:
    """Record what a user did. Their next recommendations reflect it."""
    if event_id is not None and len(subreddits) > 1:
        raise BadQuestion("--id identifies one event, so pass one SUBREDDIT with it.")
    fields = {"user": user, "type": event_type, "id": event_id, "time": time}
    request = RecordEventsRequest.from_parameters(
        events=[{"subreddit": subreddit, **fields} for subreddit in subreddits]
    )
    response = open_atlas(data_directory, snapshot).record_events(request)
    if as_json:
        print_json(response)
        return
    print(
        f"Recorded: {response['accepted']}. Already stored: {response['duplicates']}. "
        f"Of a forgotten user: {response['forgotten']}."
    )
    if response["unknown"]:
        log.info(f"Not in the snapshot until the next update: {', '.join(response['unknown'])}")


@commands.command("clear")
def clear_events(
    user: UserArgument,
    as_json: JsonOption = False,
    data_directory: DataDirectoryOption = None,
    snapshot: SnapshotDirectoryOption = None,
) -> None:
    """Delete a user's events. The user can then start again."""
    request = ClearEventsRequest.from_parameters(user=user)
    response = open_atlas(data_directory, snapshot).clear_events(request)
    if as_json:
        print_json(response)
    else:
        print(f"Deleted events: {response['deleted']:,}")

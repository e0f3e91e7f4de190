"""The parameters of the operations that write: recording events, and deleting a user's data."""

from datetime import UTC, datetime
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from subatlas.choices import MAX_EVENT_COUNT, EventType
from subatlas.query.requests import BaseRequest, parse_utc_datetime
from subatlas_loaders.common.names import MAX_NAME_LENGTH, NAME_PREFIX_PATTERN

MAX_ID_LENGTH = 200
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def _parse_name(text: str) -> str:
    """Return `text` without surrounding white space or an `r/` or `u/` prefix."""
    name = NAME_PREFIX_PATTERN.sub("", text.strip())
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise ValueError(f"takes a name of 1 to {MAX_NAME_LENGTH} characters")
    if "/" in name or not name.isprintable() or name != name.strip():
        raise ValueError("takes a name without a slash, a control character or a leading space")
    return name


def _parse_event_time(value: object) -> datetime:
    """Parse `value` as an ISO 8601 time, which is in UTC unless it has a time zone."""
    time = parse_utc_datetime(value).replace(tzinfo=UTC)
    if time < EPOCH:
        raise ValueError("takes a time since 1970")
    return time


def _parse_subreddit_name(text: str) -> str:
    if text.strip().lower().startswith(("u/", "/u/")):
        raise ValueError("takes a subreddit, not a user")
    return _parse_name(text)


Name = Annotated[str, AfterValidator(_parse_name)]


class EventInput(BaseRequest, frozen=True):
    """One action of a user, who need not be in the data."""

    user: Name
    subreddit: Annotated[str, AfterValidator(_parse_subreddit_name)]
    type: EventType
    id: str | None = Field(
        None,
        min_length=1,
        max_length=MAX_ID_LENGTH,
        coerce_numbers_to_str=True,
        description="An event whose id is already stored is ignored, so a retry is harmless.",
    )
    time: Annotated[datetime, BeforeValidator(_parse_event_time)] | None = Field(
        None, description="When it happened. The default, and the latest, is the time of arrival."
    )


class RecordEventsRequest(BaseRequest, frozen=True):
    """A batch of events, which is stored whole or not at all."""

    route_path = "/events"
    http_method = "POST"

    events: list[EventInput] = Field(
        max_length=MAX_EVENT_COUNT,
        examples=[[{"id": "e1", "user": "ada", "subreddit": "knitting", "type": "join"}]],
    )


class ClearEventsRequest(BaseRequest, frozen=True):
    """The deletion of a user's events."""

    route_path = "/users/{name}/events"
    path_field = "user"
    http_method = "DELETE"

    user: Name


class ForgetUserRequest(BaseRequest, frozen=True):
    """The permanent deletion of a user."""

    route_path = "/users/{name}"
    path_field = "user"
    http_method = "DELETE"

    user: Name

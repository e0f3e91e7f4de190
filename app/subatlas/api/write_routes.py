"""The routes that write. They exist only with the setting `write_api_key`, and need that key."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Path, Request, Response
from fastapi.routing import APIRoute

from subatlas.api.auth import check_write_key
from subatlas.api.dispatch import RequestT, build_json_response, get_atlas
from subatlas.errors import EventsUnavailable
from subatlas.events.database import WRITE_TIMEOUT_SECONDS
from subatlas.query import responses
from subatlas.query.atlas import Atlas
from subatlas.query.event_requests import ClearEventsRequest, ForgetUserRequest, RecordEventsRequest
from subatlas.query.requests import MAX_PREFIXED_NAME_LENGTH

ResponseT = TypeVar("ResponseT", bound=Mapping[str, object])
UserName = Annotated[str, Path(max_length=MAX_PREFIXED_NAME_LENGTH)]

WRITE_TAG = "events"
# Writes have their own thread, so that no read waits behind a locked database. With more than one,
# each commit would invalidate the page caches of the other connections.
_WRITE_EXECUTOR = ThreadPoolExecutor(1)


class WriteRoute(APIRoute):
    """A route that checks the write key before it reads the body."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle_authorized_request = super().get_route_handler()

        async def handle_request(http_request: Request) -> Response:
            error_response = check_write_key(http_request.scope, get_atlas(http_request).settings)
            return error_response or await handle_authorized_request(http_request)

        return handle_request


router = APIRouter(
    tags=[WRITE_TAG],
    route_class=WriteRoute,
    responses={
        status: {"model": responses.ErrorResponse, "description": description}
        for status, description in {
            401: "The write key is missing or wrong",
            403: "The key is the read key",
            422: "An event or a name is invalid. Nothing was stored",
            503: "The event database is locked, full or unreachable. Send the request again",
        }.items()
    },
)


@router.post("/events", operation_id="record_events", response_model=responses.RecordEventsResponse)
async def record_events(http_request: Request, request: RecordEventsRequest) -> Response:
    """Record joins, visits, leaves and dismissals. They are durable when the response arrives."""
    response = await _run_write(http_request, Atlas.record_events, request)
    http_request.app.state.request_metrics.count_events(response)
    return build_json_response(response)


@router.delete(
    "/users/{name:path}/events",
    operation_id="clear_events",
    response_model=responses.ClearEventsResponse,
)
async def clear_events(http_request: Request, name: UserName) -> Response:
    """Delete a user's events. The user can then start again."""
    request = ClearEventsRequest.from_parameters(**_read_parameters(http_request, name))
    return build_json_response(await _run_write(http_request, Atlas.clear_events, request))


@router.delete(
    "/users/{name:path}",
    operation_id="forget_user",
    response_model=responses.ForgetUserResponse,
    status_code=202,
)
async def forget_user(http_request: Request, name: UserName) -> Response:
    """Delete a user permanently. They are hidden at once, and erased in the background."""
    request = ForgetUserRequest.from_parameters(**_read_parameters(http_request, name))
    return build_json_response(await _run_write(http_request, Atlas.hide_user, request), 202)


def _read_parameters(http_request: Request, name: str) -> dict[str, str]:
    """Return every parameter, so that an unknown one such as `dry_run` stops the deletion."""
    return {**http_request.query_params, "user": name}


async def _run_write(
    http_request: Request, write_method: Callable[[Atlas, RequestT], ResponseT], request: RequestT
) -> ResponseT:
    """Call `write_method` in the write thread, unless it waits too long for its turn."""
    deadline = time.monotonic() + WRITE_TIMEOUT_SECONDS

    def write_before_deadline() -> ResponseT:
        if time.monotonic() > deadline:
            raise EventsUnavailable(
                f"Earlier writes took over {WRITE_TIMEOUT_SECONDS} s. Try again."
            )
        return write_method(get_atlas(http_request), request)

    return await asyncio.wrap_future(_WRITE_EXECUTOR.submit(write_before_deadline))

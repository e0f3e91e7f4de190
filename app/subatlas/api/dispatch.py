"""Runs a query on the event loop or in a thread pool, and serialises the response."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import orjson
from fastapi import Response

from subatlas.api.etags import get_etag_cache
from subatlas.api.option_policy import check_options_allowed
from subatlas.errors import HTTP_STATUS_BY_CODE, ErrorCode
from subatlas.query import requests
from subatlas.query.atlas import Atlas

RequestT = TypeVar("RequestT", bound=requests.BaseRequest)

# Batches and long recommendation lists can take far longer than other queries, so each has its
# own queue. More threads would only take the GIL from the event loop more often.
_BATCH_EXECUTOR = ThreadPoolExecutor(1)
_RECOMMENDATION_EXECUTOR = ThreadPoolExecutor(1)
_DEFAULT_EXECUTOR = ThreadPoolExecutor(2)
# A set, because `isinstance` is slow for pydantic models.
_RECOMMENDATION_REQUEST_TYPES = {
    requests.UserRecommendationRequest,
    requests.NewcomerRecommendationRequest,
    requests.BatchRequest,
}


def get_atlas(scope: Mapping[str, Any]) -> Atlas:
    """Return the atlas in service. `scope` is an ASGI scope or a Starlette request."""
    atlas: Atlas = scope["app"].state.reloader.atlas
    return atlas


async def dispatch_query(
    scope: Mapping[str, Any],
    query_method: Callable[[Atlas, RequestT], Mapping[str, object]],
    request: RequestT,
    is_fast: bool = False,
) -> Response:
    """Call `query_method`, a method of `Atlas`, with `request`, and return its result as JSON.

    A query that `is_fast` costs less than a thread switch, so it runs on the event loop once the
    models are loaded. Any other runs in a thread pool, and leaves the event loop free.

    The response has an ETag if `request.is_cacheable`, and may then be a 304.

    Raises `ForbiddenOption` if the settings forbid an option of `request`.
    """
    state = scope["app"].state
    reloader = state.reloader
    atlas = reloader.atlas
    check_options_allowed(request, atlas.settings)

    def build_response() -> Response:
        body = query_method(atlas, request)
        if type(request) in _RECOMMENDATION_REQUEST_TYPES:
            state.request_metrics.count_recommendations(body)
        return build_json_response(body)

    async def run_query() -> Response:
        if is_fast and reloader.is_warm:
            return build_response()
        return await asyncio.wrap_future(_select_executor(request).submit(build_response))

    if not request.is_cacheable:
        return await run_query()
    # Read before the query, so that a body is never cached under a later count.
    tombstone_count = atlas.visibility.forgotten_users.tombstone_count
    return await get_etag_cache(atlas).answer_request(scope, tombstone_count, run_query)


def build_json_response(body: Mapping[str, object], status: int = 200) -> Response:
    """Serialise `body` with orjson. It is typed where it is built, so it is not validated again."""
    return Response(orjson.dumps(body), status, media_type="application/json")


def build_error_response(
    scope: Mapping[str, Any], code: ErrorCode, detail: str, suggestions: Sequence[str] | None = None
) -> Response:
    """Return an `ErrorResponse` with the status of `code`, and `suggestions` unless it is None."""
    body: dict[str, object] = {"detail": detail, "code": code, "snapshot": get_atlas(scope).id}
    if suggestions is not None:
        body["suggestions"] = suggestions
    return build_json_response(body, HTTP_STATUS_BY_CODE[code])


def _select_executor(request: requests.BaseRequest) -> ThreadPoolExecutor:
    """Return the thread pool for `request`. A batch of one query uses the default pool."""
    if isinstance(request, requests.BatchRequest) and len(request.queries) > 1:
        return _BATCH_EXECUTOR
    if isinstance(request, requests.RecommendationOptions):
        return _RECOMMENDATION_EXECUTOR
    return _DEFAULT_EXECUTOR

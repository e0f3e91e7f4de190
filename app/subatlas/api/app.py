"""Creates the FastAPI application, and translates exceptions to HTTP error responses."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from prometheus_client import CollectorRegistry
from starlette.exceptions import HTTPException

from subatlas.api import graph_routes, page, routes, write_routes
from subatlas.api.auth import AccessControlMiddleware, check_write_settings
from subatlas.api.background_erasure import poll_erasures
from subatlas.api.dispatch import build_error_response
from subatlas.api.examples import declare_examples
from subatlas.api.logs import SERVER_LOGGER_NAMES, JsonLogHandler
from subatlas.api.metrics import RequestMetrics
from subatlas.api.middleware import RequestMiddleware
from subatlas.api.openapi import (
    declare_api_key,
    declare_common_responses,
    declare_path_parameters,
    move_defaults_to_descriptions,
)
from subatlas.api.reloader import AtlasReloader
from subatlas.api.request_id import REQUEST_ID_HEADER, REQUEST_ID_KEY
from subatlas.api.root_path import check_root_path
from subatlas.errors import CODE_BY_ERROR, ErrorCode, UnknownName, get_error_code
from subatlas.query.requests import format_validation_errors
from subatlas.runtime import freeze_heap, redirect_loggers
from subatlas.settings import Settings
from subatlas_loaders.common.progress import log

FREQUENT_ROUTE_NAMES = ("recommend_for_user", "recommend_for_newcomer")
"""These are matched first, since each route that is tried costs a few microseconds."""
CODE_BY_HTTP_EXCEPTION_STATUS: dict[int, ErrorCode] = {
    400: "malformed_request",
    404: "unknown_route",
    405: "method_not_allowed",
    413: "body_too_large",
}
"""For an `HTTPException`, which routing, body parsing and the static files raise."""


def create_app(
    settings: Settings, pinned_directory: Path | None = None, is_loopback: bool = True
) -> FastAPI:
    """Create an app that serves the snapshot in `pinned_directory`, or else the current one.

    `is_loopback` says that the server listens on a loopback address. The Host header is then
    checked even if `settings.allowed_hosts` is empty.
    """
    reloader = AtlasReloader(settings, pinned_directory)
    manifest = reloader.atlas.snapshot.manifest
    if (
        "reddit_names" in settings.model_fields_set
        and settings.reddit_names != manifest.has_reddit_names
    ):
        log.info(
            "The setting reddit_names differs from the snapshot's. `subatlas build` applies it."
        )
    routers = [routes.subreddit_router, graph_routes.path_router, routes.health_router, page.router]
    # A snapshot built from an overlap table has no users, but a rollback or build can replace it
    # with one that has. Until then the user routes respond 409 with the cause.
    may_gain_users = (
        pinned_directory is None and manifest.overlap_source and not settings.subreddits_only
    )
    is_public = reloader.atlas.visibility.is_public
    takes_writes = bool(settings.write_api_key and reloader.atlas.event_log)
    if takes_writes:
        check_write_settings(settings, is_exposed_public_atlas=is_public and not is_loopback)
        routers.append(write_routes.router)
    if not is_public or may_gain_users or takes_writes:
        routers.insert(0, routes.user_router)
    if not is_public or may_gain_users:
        routers.insert(0, graph_routes.user_router)

    app = FastAPI(
        title="subatlas",
        summary="Subreddit recommendations, neighbours and analogies.",
        version=version("subatlas"),
        docs_url=None,  # FastAPI's own documentation pages load scripts from a CDN.
        redoc_url=None,
        servers=[{"url": settings.root_path}] if settings.root_path else None,
        lifespan=_run_reloader,
        # A flat list, because `include_router` would add a layer of routing to every request.
        routes=sorted(
            (route for router in routers for route in router.routes),
            key=lambda route: getattr(route, "name", "") not in FREQUENT_ROUTE_NAMES,
        ),
        # OpenTelemetry would record each URL, and so user names.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.state.reloader = reloader
    app.state.metrics_registry = CollectorRegistry()
    app.state.request_metrics = RequestMetrics(app.state.metrics_registry)
    check_root_path(settings.root_path, (getattr(route, "path", "/") for route in app.routes))
    api_key = settings.api_key.get_secret_value()
    declare_path_parameters(app)
    declare_api_key(app, is_required=bool(api_key))
    declare_common_responses(app)
    move_defaults_to_descriptions(app)
    declare_examples(app, may_name_subreddits=not api_key)
    for error_class in (*CODE_BY_ERROR, RequestValidationError, HTTPException):
        app.add_exception_handler(error_class, _handle_error)
    app.add_exception_handler(Exception, _handle_unexpected_error)

    # The middleware that is added last receives a request first.
    allowed_hosts = settings.allowed_hosts if is_loopback or settings.allowed_hosts else None
    app.add_middleware(AccessControlMiddleware, settings=settings, allowed_hosts=allowed_hosts)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_headers=["Authorization", "If-None-Match", "X-Request-ID"],
            expose_headers=["ETag", "X-Request-ID"],
            allow_methods=["GET", "POST", "DELETE"],
        )
    app.add_middleware(RequestMiddleware, metrics=app.state.request_metrics, settings=settings)
    return app


@asynccontextmanager
async def _run_reloader(app: FastAPI) -> AsyncIterator[None]:
    """Poll for a new snapshot, and for pending erasures, for the lifetime of `app`."""
    freeze_heap()
    reloader: AtlasReloader = app.state.reloader
    settings = reloader.atlas.settings
    is_json = settings.log_format == "json"
    with redirect_loggers(SERVER_LOGGER_NAMES if is_json else (), JsonLogHandler()):
        tasks = [asyncio.create_task(reloader.poll_snapshots())]
        if reloader.atlas.event_log and (settings.write_api_key or settings.events_url):
            tasks.append(asyncio.create_task(poll_erasures(settings)))
        yield
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


async def _handle_error(http_request: Request, error: Exception) -> Response:
    """Return the JSON error response for `error`."""
    if isinstance(error, RequestValidationError):
        detail = format_validation_errors(error.errors())
        if "json" not in http_request.headers.get("content-type", ""):
            detail += ". Send the header `Content-Type: application/json`."
        return build_error_response(http_request, "invalid_parameter", detail)
    if isinstance(error, HTTPException):
        code = CODE_BY_HTTP_EXCEPTION_STATUS.get(error.status_code, "internal_error")
        response = build_error_response(http_request, code, error.detail)
        response.headers.update(error.headers or {})
        return response
    suggestions = error.suggestions if isinstance(error, UnknownName) else None
    return build_error_response(http_request, get_error_code(error), str(error), suggestions)


async def _handle_unexpected_error(http_request: Request, _: Exception) -> Response:
    """Return a 500 response without the exception's message. Starlette re-raises it for the log."""
    detail = "The server failed on this request. Its log has the traceback."
    response = build_error_response(http_request, "internal_error", detail)
    # Starlette sends this response from outside `RequestMiddleware`.
    response.raw_headers.append((REQUEST_ID_HEADER, http_request.scope[REQUEST_ID_KEY]))
    return response

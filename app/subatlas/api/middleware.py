"""The outermost middleware: root path, request id, compression, latency metric and access log.

These share one class, because each further layer would add a coroutine to every request.
"""

from http import HTTPMethod
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from subatlas.api.compression import negotiate_compression
from subatlas.api.logs import write_json_access_log, write_text_access_log
from subatlas.api.metrics import RequestMetrics
from subatlas.api.request_id import REQUEST_ID_HEADER, REQUEST_ID_KEY, select_request_id
from subatlas.api.root_path import prefix_redirect_location, strip_root_path
from subatlas.settings import Settings

HTTP_METHODS = frozenset(HTTPMethod.__members__)
OTHER_LABEL = "(other)"
"""Replaces an unknown route or method, so that clients cannot create label values."""


class RequestMiddleware:
    """Wraps `app`, and records each request in `metrics` and in the log that `settings` select."""

    def __init__(self, app: ASGIApp, metrics: RequestMetrics, settings: Settings) -> None:
        self._app = app
        self._get_latency_histogram = metrics.get_latency_histogram
        self._root_path = settings.root_path
        self._has_access_log = settings.access_log
        self._write_access_log = (
            write_json_access_log if settings.log_format == "json" else write_text_access_log
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        start_time = perf_counter()
        status = 500  # Recorded if the app raises before it starts a response.
        request_id = scope[REQUEST_ID_KEY] = select_request_id(scope["headers"])
        root_path = self._root_path
        app = strip_root_path(scope, root_path, self._app) if root_path else self._app

        async def send_message(message: Message) -> None:
            nonlocal status, send
            if "status" in message:
                status = message["status"]
                message["headers"] = [*message["headers"], (REQUEST_ID_HEADER, request_id)]
                if status == 200:
                    send = negotiate_compression(scope, message, send)
                elif status == 307 and root_path:
                    prefix_redirect_location(message, root_path)
            await send(message)

        try:
            await app(scope, receive, send_message)
        except Exception as error:
            error.add_note(f"Request id: {request_id.decode()}")  # Printed with the traceback.
            raise
        finally:
            elapsed_seconds = perf_counter() - start_time
            route = getattr(scope.get("route"), "path_format", OTHER_LABEL)
            method = scope["method"] if scope["method"] in HTTP_METHODS else OTHER_LABEL
            self._get_latency_histogram(method, route, status).observe(elapsed_seconds)
            if self._has_access_log:
                self._write_access_log(
                    method, route, status, elapsed_seconds * 1000, request_id.decode()
                )

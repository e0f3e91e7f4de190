"""uvicorn's HTTP protocol with a deadline for receiving each request, and JSON errors."""

import asyncio
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import orjson
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from subatlas.api.request_id import REQUEST_ID_KEY, select_request_id
from subatlas.errors import HTTP_STATUS_BY_CODE, ErrorCode

REQUEST_TIMEOUT_SECONDS = 10
"""Covers the headers and the body together, so that a slow stream of bytes does not extend it."""
SHUTDOWN_REQUEST_TIMEOUT_SECONDS = 1
"""Replaces the timeout of an incomplete request once the server is shutting down."""


class RequestTimeoutProtocol(HttpToolsProtocol):
    """Closes a connection whose request is incomplete at its deadline, which uvicorn does not."""

    _request_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_timer(REQUEST_TIMEOUT_SECONDS)

    def connection_lost(self, exc: Exception | None) -> None:
        self._cancel_timer()
        super().connection_lost(exc)

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._start_timer(REQUEST_TIMEOUT_SECONDS)

    def on_message_complete(self) -> None:
        super().on_message_complete()
        # After an early response, the rest of the body has cancelled uvicorn's keep-alive timer.
        if not self.cycle.response_complete:
            self._cancel_timer()

    def shutdown(self) -> None:
        super().shutdown()
        if self._request_timer:
            self._start_timer(SHUTDOWN_REQUEST_TIMEOUT_SECONDS)

    def send_400_response(self, msg: str) -> None:
        request_id = select_request_id(())
        self.logger.warning("Rejected the malformed request %s.", request_id.decode())
        self.transport.write(_serialize_error_response("malformed_request", msg, request_id))
        self.transport.close()

    def _start_timer(self, timeout_seconds: float) -> None:
        """Replace any running timer with one that expires after `timeout_seconds`."""
        self._cancel_timer()
        self._request_timer = self.loop.call_later(timeout_seconds, self._handle_timeout)

    def _cancel_timer(self) -> None:
        if self._request_timer:
            self._request_timer.cancel()
            self._request_timer = None

    def _handle_timeout(self) -> None:
        """Close the connection, after a 408 response if only the body is incomplete."""
        is_response_pending = self.cycle is not None and not self.cycle.response_complete
        if self.pipeline or (is_response_pending and not self.cycle.more_body):
            # The server is still processing an earlier request on this connection.
            self._start_timer(REQUEST_TIMEOUT_SECONDS)
            return
        if is_response_pending and not self.cycle.response_started:
            self.cycle.disconnected = True
            detail = "Timed out waiting for the request body. Send it again."
            scope: Mapping[str, Any] = self.cycle.scope
            request_id = scope.get(REQUEST_ID_KEY) or select_request_id(())
            self.transport.write(_serialize_error_response("request_timeout", detail, request_id))
        self.transport.close()


def _serialize_error_response(code: ErrorCode, detail: str, request_id: bytes) -> bytes:
    """Return a complete HTTP response with the status of `code`, to write to the transport."""
    status = HTTPStatus(HTTP_STATUS_BY_CODE[code])
    body = orjson.dumps({"detail": detail, "code": code})
    headers = (
        f"HTTP/1.1 {status.value} {status.phrase}\r\ncontent-type: application/json\r\n"
        f"x-request-id: {request_id.decode()}\r\n"
        f"content-length: {len(body)}\r\nconnection: close\r\n\r\n"
    )
    return headers.encode() + body

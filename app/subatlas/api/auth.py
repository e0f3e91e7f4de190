"""Access control: the listening address, the Host header, the API key and the body size."""

import re
from collections.abc import Collection
from hmac import compare_digest
from ipaddress import ip_address

from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from subatlas.api.dispatch import build_error_response
from subatlas.settings import Settings
from subatlas_loaders.common.errors import SubatlasError

MAX_BODY_BYTES = 2**20
BODY_TOO_LARGE_MESSAGE = "The request body exceeds the limit of 1 MiB. Split the batch."
UNAUTHENTICATED_PATH_PATTERN = re.compile(
    r"/(healthz|readyz|metrics|openapi\.json|docs|static/.*)?"
)
# These hosts are always allowed: a DNS rebinding attack needs a domain name that it controls.
IP_ADDRESS_OR_LOCALHOST_PATTERN = re.compile(r"[\d.]+|\[[\da-f:.]+\]|localhost")


def check_exposure(address: str, settings: Settings) -> None:
    """Raise `SubatlasError` if listening on `address` could expose user data by accident.

    An address other than loopback needs `api_key` or `allow_unauthenticated` in `settings`.
    """
    is_deliberate = settings.api_key.get_secret_value() or settings.allow_unauthenticated
    if not (is_deliberate or ip_address(address).is_loopback):
        raise SubatlasError(
            f"Listening on {address} would expose this data to the network. Set SUBATLAS_API_KEY, "
            "or SUBATLAS_ALLOW_UNAUTHENTICATED=true if a proxy or firewall controls access."
        )


def check_write_settings(settings: Settings, is_exposed_public_atlas: bool) -> None:
    """Raise `SubatlasError` if writes with `settings` would give readers too much access."""
    if settings.write_api_key == settings.api_key:
        raise SubatlasError("write_api_key equals api_key, so readers could write. Change one.")
    if is_exposed_public_atlas and not settings.api_key:
        raise SubatlasError(
            "With write_api_key, this public atlas gains routes about users, which anyone on the "
            "network could read. Set SUBATLAS_API_KEY too."
        )


def check_write_key(scope: Scope, settings: Settings) -> Response | None:
    """Return the error response for the request in `scope`, or None if it has the write key."""
    headers = dict(scope["headers"])
    if _has_key(headers, settings.write_api_key.get_secret_value().encode()):
        return None
    if _has_key(headers, settings.api_key.get_secret_value().encode()):
        detail = "This key can only read. Send the server's `write_api_key`."
        return build_error_response(scope, "write_key_required", detail)
    return _build_unauthorized_response(scope)


class AccessControlMiddleware:
    """Rejects a request with an unknown Host (400), a wrong key (401) or a large body (413)."""

    def __init__(
        self, app: ASGIApp, settings: Settings, allowed_hosts: Collection[str] | None
    ) -> None:
        """Wrap `app`. Either key of `settings` allows reads, which need none without `api_key`.

        `allowed_hosts` lists the names to allow besides localhost and IP addresses. None allows
        every host.
        """
        self._app = app
        self._api_key = settings.api_key.get_secret_value().encode()
        self._write_key = settings.write_api_key.get_secret_value().encode()
        self._allowed_hosts = (
            None if allowed_hosts is None else {host.lower() for host in allowed_hosts}
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            error_response = self._check_headers(scope)
            if error_response is not None:
                await error_response(scope, receive, send)
                return
            if scope["method"] == "POST":
                receive = _limit_body_size(receive)
        await self._app(scope, receive, send)

    def _check_headers(self, scope: Scope) -> Response | None:
        """Return the error response for the request in `scope`, or None if it may proceed."""
        headers = dict(scope["headers"])
        if not self._is_allowed_host(headers.get(b"host", b"localhost").decode("latin-1")):
            detail = "The Host header is not allowed. Add the host to SUBATLAS_ALLOWED_HOSTS."
            return build_error_response(scope, "host_not_allowed", detail)
        needs_key = self._api_key and not UNAUTHENTICATED_PATH_PATTERN.fullmatch(scope["path"])
        if needs_key and not (
            _has_key(headers, self._api_key) or _has_key(headers, self._write_key)
        ):
            return _build_unauthorized_response(scope)
        if scope["method"] == "POST" and int(headers.get(b"content-length", 0)) > MAX_BODY_BYTES:
            return build_error_response(scope, "body_too_large", BODY_TOO_LARGE_MESSAGE)
        return None

    def _is_allowed_host(self, host_header: str) -> bool:
        """Return whether `host_header`, which may include a port, names an allowed host."""
        if self._allowed_hosts is None:
            return True
        name, _, port = host_header.lower().rpartition(":")
        host = name if name and port.isdigit() else host_header.lower()
        return host in self._allowed_hosts or bool(IP_ADDRESS_OR_LOCALHOST_PATTERN.fullmatch(host))


def _has_key(headers: dict[bytes, bytes], key: bytes) -> bool:
    """Return whether `headers` have `key` as their bearer token. An empty `key` never matches."""
    scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
    return bool(key) and scheme.lower() == b"bearer" and compare_digest(token.strip(), key)


def _build_unauthorized_response(scope: Scope) -> Response:
    detail = "Send the header `Authorization: Bearer KEY`."
    response = build_error_response(scope, "unauthorized", detail)
    response.headers["WWW-Authenticate"] = "Bearer"
    return response


def _limit_body_size(receive: Receive) -> Receive:
    """Wrap `receive` to raise a 413 error once the body exceeds `MAX_BODY_BYTES`.

    This covers a chunked body, which has no Content-Length header.
    """
    received_byte_count = 0

    async def receive_within_limit() -> Message:
        nonlocal received_byte_count
        message = await receive()
        received_byte_count += len(message.get("body", b""))
        if received_byte_count > MAX_BODY_BYTES:
            raise HTTPException(413, BODY_TOO_LARGE_MESSAGE)
        return message

    return receive_within_limit

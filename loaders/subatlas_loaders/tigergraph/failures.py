"""Classification of request failures, and redaction of credentials from their messages."""

import json
import re
from collections.abc import Iterable
from http import HTTPStatus
from urllib.parse import quote, quote_plus

import requests
from pyTigerGraph.common.exception import TigerGraphException

from subatlas_loaders.common.progress import escape_control_characters
from subatlas_loaders.tigergraph.client import UNAVAILABLE_STATUSES, TokenRequestError
from subatlas_loaders.tigergraph.server import TigerGraphError

MAX_CAUSE_LENGTH = 600

ENDPOINT_NOT_FOUND_CODE = "REST-1000"
QUERY_DISABLED_CODE = "REST-1005"  # The query is created, but not installed.
QUERY_TIMEOUT_CODE = "REST-3002"
INVALID_TOKEN_CODE = "REST-10016"
ENGINE_DOWN_CODE = "REST-12001"


class ServerUnavailableError(TigerGraphError):
    """The server is starting, restarting or overloaded. A retry may succeed."""


class ServerTimeoutError(TigerGraphError):
    """The server did not respond before the timeout."""


class EndpointNotFoundError(TigerGraphError):
    """The endpoint is absent or disabled, as when a query is not installed."""


def classify_error(error: Exception) -> tuple[type[TigerGraphError], str]:
    """Return the class to raise for `error`, and its cause, which may contain a credential.

    A cause names a setting by its upper-case variable. In lower case, the setting's prefix equals
    the default password, and would be redacted.
    """
    match error:
        case requests.exceptions.SSLError():
            return TigerGraphError, (
                f"its certificate could not be verified ({_find_root_cause(error)}). "
                "Check the URL's scheme, or set SUBATLAS_TIGERGRAPH_CA_FILE."
            )
        case requests.ConnectionError() | requests.exceptions.ChunkedEncodingError():
            return ServerUnavailableError, (
                f"the connection failed ({_find_root_cause(error)}). Check that it is running."
            )
        case requests.Timeout() | TimeoutError():
            return ServerTimeoutError, "it timed out with no response. Check that it is running."
        case TokenRequestError():
            return TigerGraphError, _format_authentication_failure(str(error))
        case requests.HTTPError(response=requests.Response() as response):
            return _classify_http_status(response.status_code, response.text)
        case TigerGraphException():
            return _classify_error_code(error.code, str(error.message))
        case OSError():
            return TigerGraphError, str(error)
        case _:
            return TigerGraphError, f"its response could not be parsed ({error!r})"


def _classify_http_status(status: int, body: str) -> tuple[type[TigerGraphError], str]:
    """Classify an HTTP error, whose `body` is TigerGraph's JSON or a proxy's HTML."""
    try:
        reason = str(json.loads(body)["message"])
    except (ValueError, LookupError, TypeError):
        reason = re.sub(r"</?\w+>", " ", body)
    cause = f"HTTP {status}: {reason}"
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return TigerGraphError, _format_authentication_failure(cause)
    if status in UNAVAILABLE_STATUSES:
        return ServerUnavailableError, cause
    if status == HTTPStatus.NOT_FOUND:
        return EndpointNotFoundError, cause
    return TigerGraphError, cause


def _classify_error_code(code: str | None, message: str) -> tuple[type[TigerGraphError], str]:
    """Classify an error that TigerGraph reported in a JSON body."""
    cause = f"{message} ({code})" if code else message
    if code == INVALID_TOKEN_CODE:
        return TigerGraphError, _format_authentication_failure(cause)
    if code == QUERY_TIMEOUT_CODE:
        return TigerGraphError, f"{cause}. Raise SUBATLAS_TIGERGRAPH_QUERY_TIMEOUT."
    if code == ENGINE_DOWN_CODE:
        return ServerUnavailableError, cause
    if code in (ENDPOINT_NOT_FOUND_CODE, QUERY_DISABLED_CODE):
        return EndpointNotFoundError, cause
    return TigerGraphError, cause


def _format_authentication_failure(reason: str) -> str:
    return f"it refused the credentials ({reason}). Check the password, secret or token."


def _find_root_cause(error: BaseException) -> str:
    """Return the message of the innermost exception in the chain of `error`."""
    while inner_error := error.__cause__ or error.__context__:
        error = inner_error
    return str(error)


def redact_credentials(cause: str, credentials: Iterable[str]) -> str:
    """Return `cause` as one printable, truncated line, with `credentials` replaced by asterisks.

    A server may echo a credential verbatim, URL-encoded or JSON-escaped, so all are replaced.

    >>> redact_credentials("no user with   p%40ss or p@ss", ["p@ss"])
    'no user with *** or ***'
    """
    encodings = {
        encoding
        for text in credentials
        for encoding in (text, quote(text, safe=""), quote_plus(text), json.dumps(text)[1:-1])
    }
    # Longest first, because one credential may be a substring of another.
    for encoding in sorted(encodings, key=len, reverse=True):
        cause = cause.replace(encoding, "***")
    cause = escape_control_characters(" ".join(cause.split()))
    return cause if len(cause) <= MAX_CAUSE_LENGTH else f"{cause[:MAX_CAUSE_LENGTH]}..."

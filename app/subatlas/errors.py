"""The errors that a query can raise, and the code and HTTP status of each.

The command line maps the same errors to exit statuses in `subatlas.cli`.
"""

from collections.abc import Sequence
from typing import Literal

from subatlas_loaders.common.errors import SubatlasError, UnreadableTombstonesError


class UnknownName(SubatlasError):
    """A user or subreddit name is not in the data.

    `suggestions` lists similarly spelled subreddit names. It is None for an unknown user.
    """

    def __init__(self, message: str, suggestions: Sequence[str] | None = None) -> None:
        super().__init__(message)
        self.suggestions = suggestions


class UnknownCommunity(UnknownName):
    """No user community has the requested id."""


class Unsupported(SubatlasError):
    """A model or method was skipped by the build, or the data is insufficient for it."""


class BadQuestion(SubatlasError):
    """A parameter is invalid, whatever the data."""


class ForbiddenOption(SubatlasError):
    """The server's settings forbid `include_adult` or `include_sensitive`."""


class NoSnapshot(SubatlasError):
    """The snapshot does not exist or cannot be read."""


class EventsUnavailable(SubatlasError):
    """The event database is locked, full or unreachable. The operation may be retried."""


ErrorCode = Literal[
    "malformed_request",
    "host_not_allowed",
    "unauthorized",
    "write_key_required",
    "forbidden_option",
    "unknown_route",
    "unknown_subreddit",
    "unknown_user",
    "unknown_community",
    "method_not_allowed",
    "request_timeout",
    "unsupported",
    "body_too_large",
    "invalid_parameter",
    "internal_error",
    "events_unavailable",
    "snapshot_unavailable",
    "tombstones_unreadable",
]
"""The `code` of an error response. Clients branch on these values, so they are never renamed."""

HTTP_STATUS_BY_CODE: dict[ErrorCode, int] = {
    "malformed_request": 400,
    "host_not_allowed": 400,
    "unauthorized": 401,
    "write_key_required": 403,
    "forbidden_option": 403,
    "unknown_route": 404,
    "unknown_subreddit": 404,
    "unknown_user": 404,
    "unknown_community": 404,
    "method_not_allowed": 405,
    "request_timeout": 408,
    "unsupported": 409,
    "body_too_large": 413,
    "invalid_parameter": 422,
    "internal_error": 500,
    "events_unavailable": 503,
    "snapshot_unavailable": 503,
    "tombstones_unreadable": 503,
}
CODE_BY_ERROR: dict[type[Exception], ErrorCode] = {
    ForbiddenOption: "forbidden_option",
    UnknownName: "unknown_subreddit",
    Unsupported: "unsupported",
    BadQuestion: "invalid_parameter",
    UnreadableTombstonesError: "tombstones_unreadable",
    EventsUnavailable: "events_unavailable",
    NoSnapshot: "snapshot_unavailable",
}
# Where two errors share a status, the later entry wins: a client raises `NoSnapshot` for 503.
_ERROR_BY_HTTP_STATUS = {HTTP_STATUS_BY_CODE[code]: error for error, code in CODE_BY_ERROR.items()}


def get_error_code(error: Exception) -> ErrorCode:
    """Return the code of `error`, which is "internal_error" unless a query is meant to raise it.

    >>> get_error_code(UnknownName("There is no user 'ada' in this data."))
    'unknown_user'
    """
    if isinstance(error, UnknownCommunity):
        return "unknown_community"
    if isinstance(error, UnknownName) and error.suggestions is None:
        return "unknown_user"
    codes = (code for error_class, code in CODE_BY_ERROR.items() if isinstance(error, error_class))
    return next(codes, "internal_error")


def create_error_from_status(
    status: int, detail: str, suggestions: Sequence[str] | None = None
) -> Exception:
    """Return the exception for the HTTP `status`, with `detail` as its message.

    An unlisted status gives a plain `SubatlasError`. Only `UnknownName` keeps `suggestions`.
    """
    error_class = _ERROR_BY_HTTP_STATUS.get(status, SubatlasError)
    if error_class is UnknownName:
        return UnknownName(detail, suggestions)
    return error_class(detail)

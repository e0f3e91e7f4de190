"""The operator's restriction of the request options that reveal hidden subreddits."""

from subatlas.errors import ForbiddenOption
from subatlas.query.requests import BaseRequest, BatchRequest
from subatlas.settings import Settings


def check_options_allowed(request: BaseRequest, settings: Settings) -> None:
    """Raise `ForbiddenOption` if `request` sets an option to true that `settings` forbid.

    As with an invalid parameter, one such query rejects its whole batch.
    """
    if not settings.allow_include_adult:
        _reject_option(request, "include_adult")
    if not settings.allow_include_sensitive:
        _reject_option(request, "include_sensitive")


def _reject_option(request: BaseRequest, option: str, location_prefix: str = "") -> None:
    """Raise `ForbiddenOption` if the field `option` is true in `request` or in its queries."""
    if isinstance(request, BatchRequest):
        for query_index, query in enumerate(request.queries):
            _reject_option(query, option, f"queries.{query_index}.")
    elif getattr(request, option, False):
        raise ForbiddenOption(
            f"{location_prefix}{option}: is forbidden on this server, whose setting "
            f"`allow_{option}` is false. Send the request without it."
        )

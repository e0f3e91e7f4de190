"""Serving under the path prefix in the setting `root_path`.

The prefix is removed before access control and routing, so both see the same path as without it.
A proxy may therefore forward a path with or without the prefix.
"""

from collections.abc import Iterable

from starlette.datastructures import URL, MutableHeaders
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Message, Scope

from subatlas_loaders.common.errors import SubatlasError


def check_root_path(root_path: str, route_paths: Iterable[str]) -> None:
    """Raise `SubatlasError` if `root_path` starts with the same segment as one of `route_paths`."""
    for route_path in route_paths:
        if root_path and root_path.split("/")[1] == route_path.split("/")[1]:
            raise SubatlasError(
                f"The setting root_path is {root_path}, which cannot be told from the route "
                f"{route_path}. Choose another prefix, such as /subatlas."
            )


def strip_root_path(scope: Scope, root_path: str, app: ASGIApp) -> ASGIApp:
    """Remove `root_path` from the path in `scope`, and return the app to handle the request.

    That is `app`, or a redirect if the path is `root_path` itself: the page's relative links need
    the trailing slash.
    """
    if scope["path"] == root_path:
        return RedirectResponse(URL(path="/", query=scope["query_string"].decode("latin-1")))
    if scope["path"].startswith(f"{root_path}/"):
        scope["path"] = scope["path"].removeprefix(root_path)
    return app


def prefix_redirect_location(start_message: Message, root_path: str) -> None:
    """Add `root_path` to the Location header of the redirect in `start_message`."""
    headers = MutableHeaders(raw=start_message["headers"])
    location = URL(headers["location"])
    # Without a scheme and a host, since those of the proxy are unknown.
    headers["location"] = str(
        location.replace(scheme="", netloc="", path=root_path + location.path)
    )

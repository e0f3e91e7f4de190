"""`Client`: the Python API over HTTP. httpx is imported on first use."""

from collections.abc import Mapping
from typing import Any, Self
from urllib.parse import quote

from subatlas.errors import EventsUnavailable, Unsupported, create_error_from_status
from subatlas.python.base_client import BaseClient
from subatlas.query import requests
from subatlas.query.graph_requests import SubgraphRankingRequest
from subatlas_loaders.common.errors import SubatlasError


class Client(BaseClient):
    """Queries a running server. It returns the same frames and raises the same errors as `Local`.

    As a context manager, it closes its connections on exit.

    Args:
        url: The base URL of the server, such as `http://127.0.0.1:8000`.
        api_key: The server's API key, if it has one. Its write key allows both reads and writes.
        timeout: The timeout for connecting and for each read or write, in seconds.
    """

    def __init__(self, url: str, *, api_key: str | None = None, timeout: float = 30) -> None:
        import httpx

        self._http_client = httpx.Client(base_url=url, timeout=timeout)
        if api_key:
            # As bytes, because httpx encodes a string as ASCII and a key may have other characters.
            self._http_client.headers.update({b"Authorization": f"Bearer {api_key}".encode()})

    def close(self) -> None:
        """Close the connections to the server."""
        self._http_client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _execute_request(self, request: requests.BaseRequest) -> Mapping[str, Any]:
        """Send `request` to its route. Raises `SubatlasError` if no JSON response arrives."""
        import httpx

        if requests.needs_resampling(request):
            raise Unsupported(
                "A server does not support `resamples`. Use `subatlas.open` on its data directory."
            )
        if isinstance(request, SubgraphRankingRequest) and request.reads_store:
            raise Unsupported(
                "A server does not read the store, so it cannot rank within a subreddit or a "
                "period. Use `subatlas.open` on its data directory."
            )
        try:
            parameters = request.model_dump(mode="json", exclude_defaults=True)
            url_path = request.route_path
            if request.path_field:
                path_value = _quote_name(str(parameters.pop(request.path_field)))
                url_path = url_path.format(name=path_value, id=path_value)
            if request.http_method == "GET":
                response = self._http_client.get(url_path, params=parameters)
            else:
                response = self._http_client.request(
                    request.http_method, url_path, json=parameters or None
                )
            body: dict[str, Any] = response.json()
        except (httpx.HTTPError, ValueError) as error:
            raise SubatlasError(
                f"No valid response from subatlas at {self._http_client.base_url}: {error}"
            ) from error
        if response.is_success:
            return body
        detail = body.get("detail", response.reason_phrase)
        if body.get("code") == "events_unavailable":
            raise EventsUnavailable(detail)
        if request.http_method != "GET" and body.get("code") in (
            "unknown_route",
            "method_not_allowed",
        ):
            raise Unsupported(
                f"The server has no route {request.http_method} {request.route_path}. "
                "Writes need its setting `write_api_key`."
            )
        raise create_error_from_status(response.status_code, detail, body.get("suggestions"))


def _quote_name(name: str) -> str:
    """Percent-encode `name` as one path segment. An unencoded `..` would mean the parent path."""
    return quote(name, safe="").replace(".", "%2E")

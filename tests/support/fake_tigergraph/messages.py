"""The fake server's HTTP requests and responses, in the formats that TigerGraph uses."""

import json
import re
from dataclasses import dataclass

API_VERSION = {"edition": "community", "api": "v2", "schema": 0}


@dataclass(frozen=True)
class ReceivedRequest:
    """An HTTP request that the fake server has received."""

    method: str
    path: str
    query: dict[str, str]
    """The parameters of the URL's query string."""
    headers: dict[str, str]
    """The headers, by lower-case name."""
    body: str

    def __str__(self):
        return f"{self.method} {self.path} {self.query}\n{self.body}"

    def contains_pattern(self, pattern):
        """Return True if the regular expression `pattern` occurs in `str(self)`."""
        return re.search(pattern, str(self)) is not None

    def parse_json(self):
        """Return the body as JSON. An empty body is an empty object."""
        return json.loads(self.body or "{}")


@dataclass(frozen=True)
class FakeTigerGraphResponse:
    """An HTTP response for the fake server to send."""

    body: str
    status: int = 200
    content_type: str = "text/plain"


def make_json_response(status=200, **fields):
    """Return a response whose body is the JSON object `fields`."""
    return FakeTigerGraphResponse(json.dumps(fields), status, "application/json")


def make_success_response(results=None, message=""):
    """Return a successful REST++ response."""
    return make_json_response(version=API_VERSION, error=False, message=message, results=results)


def make_error_response(code, message, status=200):
    """Return a REST++ error with `code`, such as `REST-1000`. Many have the HTTP `status` 200."""
    return make_json_response(status, version=API_VERSION, error=True, message=message, code=code)


def make_not_found_response(request):
    """Return the error for a `request` whose path is not an endpoint."""
    return make_error_response("REST-1000", f"Endpoint is not found from url = {request.path}", 404)


BAD_GATEWAY = FakeTigerGraphResponse(
    "<html><body><h1>502 Bad Gateway</h1>nginx</body></html>", 502, "text/html"
)
GATEWAY_TIMEOUT = FakeTigerGraphResponse(
    "<html><h1>504 Gateway Time-out</h1>nginx</html>", 504, "text/html"
)
ENGINE_DOWN = make_error_response("REST-12001", "The graph engine is not running.")

"""pyTigerGraph's connection, with fixes to token renewal, response parsing and `ping`."""

import sys
from http import HTTPStatus
from typing import Any

import requests
from pyTigerGraph import TigerGraphConnection
from pyTigerGraph.common.exception import TigerGraphException

from subatlas_loaders.tigergraph.server import DEFAULT_QUERY_TIMEOUT_SECONDS, TigerGraphServer

# The server's defaults, 16 s and 32 MB, suit look-ups but not algorithms or bulk loads.
# A query sends its own timeout. This one is for all other requests, such as loads and installs.
REQUEST_TIMEOUT_SECONDS = DEFAULT_QUERY_TIMEOUT_SECONDS
MAX_RESPONSE_BYTES = 2_000_000_000

UNAVAILABLE_STATUSES = (HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE)


class TokenRequestError(Exception):
    """The server refused to issue a token for the password or secret."""


class PatchedTigerGraphClient(TigerGraphConnection):  # type: ignore[misc]
    """A pyTigerGraph connection to `server`, which always verifies TLS certificates.

    `credentials` lists every secret that it has used, for redaction from error messages.
    """

    def __init__(self, server: TigerGraphServer) -> None:
        original_excepthook = sys.excepthook
        try:
            super().__init__(
                host=server.url,
                graphname=server.graph,
                username=server.username,
                password=server.password,
                gsqlSecret=server.secret or "",
                apiToken=server.token or "",
            )
        finally:
            # The base constructor installs a hook that hides tracebacks.
            sys.excepthook = original_excepthook
        # It also disables certificate verification.
        self.verify: str | bool = str(server.ca_file) if server.ca_file else True
        self.customizeHeader(
            timeout=REQUEST_TIMEOUT_SECONDS * 1000, responseSize=MAX_RESPONSE_BYTES
        )
        self._secret = server.secret
        credentials = (server.password, server.secret, server.token, self.base64_credential)
        self.credentials: list[str] = [credential for credential in credentials if credential]

    def getToken(self) -> None:  # noqa: N802
        """Request a token with the secret or password, or raise `TokenRequestError`.

        pyTigerGraph calls this when a token expires. Its own method would then authenticate with
        only the expired token.
        """
        self.apiToken = ""
        self._refresh_auth_headers()
        try:
            super().getToken(self._secret)
        except TigerGraphException as error:
            raise TokenRequestError(error.message) from None
        self.credentials.append(self.apiToken)

    def gsql(self, text: str) -> str:
        """Execute `text` and return the response, whether it reports success or failure.

        The base method infers failure from substrings, which a GSQL comment can trigger.
        """
        try:
            return str(super().gsql(text))
        except TigerGraphException as error:
            return str(error.message)

    def send_probe(self, timeout_seconds: float) -> requests.Response:
        """Request `/api/ping`. The base `ping` has no timeout, and fails on the documented body."""
        return requests.get(f"{self.gsUrl}/api/ping", timeout=timeout_seconds, verify=self.verify)

    def _do_request(
        self,
        method: str,
        url: str,
        headers: dict[str, str],
        body: Any,
        is_json: bool,
        params: Any,
        timeout: float | None,
    ) -> requests.Response:
        """Override pyTigerGraph's transport, to verify certificates and raise on 502 and 503."""
        response = requests.request(
            method,
            url,
            headers=headers,
            params=params,
            data=None if is_json else body,
            json=body if is_json else None,
            timeout=timeout,
            verify=self.verify,  # REQUESTS_CA_BUNDLE would override a session's `verify`.
        )
        if response.status_code in UNAVAILABLE_STATUSES:
            response.raise_for_status()  # The caller would discard the status of a JSON response.
        return response

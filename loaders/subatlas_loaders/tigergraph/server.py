"""The address, credentials and timeouts of a TigerGraph server.

This module imports no TigerGraph library, so that the settings can import it.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from subatlas_loaders.common.errors import SubatlasError

DEFAULT_STARTUP_TIMEOUT_SECONDS = 40
# At 20 hours the server's nginx would close the connection, and leave the query running.
DEFAULT_QUERY_TIMEOUT_SECONDS = 19 * 60 * 60


class TigerGraphError(SubatlasError):
    """The message names TigerGraph, the operation and the cause, and contains no credential."""


@dataclass(frozen=True)
class TigerGraphServer:
    """Connection parameters. `token` takes precedence over `secret`, and that over `password`.

    Raises `TigerGraphError` if `url`, `graph` or `token` is malformed.
    """

    url: str
    graph: str
    username: str = field(repr=False)
    password: str = field(repr=False)
    secret: str | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)
    ca_file: Path | None = None
    startup_timeout_seconds: float = DEFAULT_STARTUP_TIMEOUT_SECONDS
    """How long to retry the connection while the server is starting."""
    query_timeout_seconds: float = DEFAULT_QUERY_TIMEOUT_SECONDS
    """How long one installed query may run before the server stops it."""

    def __post_init__(self) -> None:
        # The message omits the URL, because it may contain a password.
        if not _is_origin_url(self.url):
            raise TigerGraphError(
                "TigerGraph's URL (tigergraph_url) must be a scheme, a host and a port, such as "
                "http://127.0.0.1:14240. Put credentials in their own settings."
            )
        # The name is interpolated into GSQL statements, so it must be an identifier.
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", self.graph):
            raise TigerGraphError(
                f"TigerGraph's graph name (tigergraph_graph) cannot be {self.graph!r}. "
                "Use letters, digits and underscores, and start with a letter."
            )
        if self.token and not re.fullmatch(r"[!-~]+", self.token):
            raise TigerGraphError(
                "TigerGraph's token (tigergraph_token) contains whitespace or a character outside "
                "printable ASCII. Copy it again."
            )


def _is_origin_url(url: str) -> bool:
    """Return True if `url` is an HTTP or HTTPS scheme, a host and a valid port, and no more."""
    if not re.fullmatch(r"https?://[^\s/?#@]+/?", url):
        return False
    try:
        url_parts = urlsplit(url)
        return bool(url_parts.hostname and url_parts.port)
    except ValueError:
        return False

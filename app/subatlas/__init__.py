"""Subreddit recommendations and analogies from Reddit comment dumps.

`ingest` and `build` fill a data directory. `open(DIR)` queries a data directory, and `Client(URL)`
queries a running server, with the same methods. NumPy, pandas and httpx are imported on first use.
"""

from subatlas.errors import (
    BadQuestion,
    EventsUnavailable,
    ForbiddenOption,
    NoSnapshot,
    UnknownName,
    Unsupported,
)
from subatlas.python.client import Client
from subatlas.python.functions import bots, build, evaluate, ingest, update
from subatlas.python.local import Local, open
from subatlas_loaders.common.errors import SubatlasError

__all__ = [
    "BadQuestion",
    "Client",
    "EventsUnavailable",
    "ForbiddenOption",
    "Local",
    "NoSnapshot",
    "SubatlasError",
    "UnknownName",
    "Unsupported",
    "bots",
    "build",
    "evaluate",
    "ingest",
    "open",
    "update",
]

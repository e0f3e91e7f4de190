"""The server's log on standard error, as text or as one JSON object on each line."""

import json
import logging
import sys
from functools import lru_cache
from time import gmtime, strftime, time

import orjson

SERVER_LOGGER_NAMES = ("subatlas", "uvicorn", "asyncio")


def write_text_access_log(
    method: str, route: str, status: int, duration_ms: float, request_id: str
) -> None:
    """Log one request as text. `route` is a template, so that the line has no user name."""
    timestamp = _format_timestamp(int(time()))
    sys.stderr.write(f"{timestamp} {method} {route} {status} {duration_ms:.1f} ms {request_id}\n")


def write_json_access_log(
    method: str, route: str, status: int, duration_ms: float, request_id: str
) -> None:
    """Log one request as JSON. The parameters are those of `write_text_access_log`."""
    entry = {
        "time": _format_timestamp(int(time())),
        "level": "info",
        "message": "request",
        "method": method,
        "route": route,
        "status": status,
        "duration_ms": round(duration_ms, 3),
        "request_id": request_id,
    }
    sys.stderr.write(orjson.dumps(entry, option=orjson.OPT_APPEND_NEWLINE).decode())


class JsonLogHandler(logging.Handler):
    """Writes each record of the `logging` module as one line of JSON."""

    def emit(self, record: logging.LogRecord) -> None:
        entry = {
            "time": _format_timestamp(int(record.created)),
            "level": record.levelname.lower(),
            "message": record.getMessage().strip(),
        }
        if record.exc_info:
            entry["traceback"] = logging.Formatter().formatException(record.exc_info)
        # Not orjson, which rejects the surrogates of a path that is not UTF-8.
        sys.stderr.write(json.dumps(entry) + "\n")


@lru_cache(maxsize=1)
def _format_timestamp(unix_seconds: int) -> str:
    return strftime("%Y-%m-%dT%H:%M:%SZ", gmtime(unix_seconds))

"""Detection of subatlas's own exports, which must not be ingested as new activity."""

import re
from pathlib import Path

import polars as pl

from subatlas_loaders.readers.source import PARQUET_MAGIC

ACTIVITY_COLUMNS = ["author", "subreddit", "count"]
# Exported activity has the same columns as any count table, so it has a marker that other programs
# ignore: redundant quotes in a CSV header, or a key in the Parquet metadata.
ACTIVITY_CSV_HEADER = b'author,subreddit,"count"'
ACTIVITY_PARQUET_KEY = "subatlas.activity"

RECOMMENDATION_COLUMNS = ["user", "rank", "subreddit", "score"]
OTHER_EXPORT_HEADER_PATTERN = re.compile(
    rb"user,rank,subreddit,score|id,parent_id,user,subreddit,degree,pagerank"
    rb"|subreddit,score|subreddit,other,users|subreddit,users,comments,adult,.*"
    rb"|user,model,train_subreddits,.*"
    rb"|user,degree,pagerank,.*|(?i:<!doctype html|<\?xml ).*"
)


def is_export(path: Path, head: bytes) -> bool:
    """Return True if `path`, whose content starts with `head`, was written by any `--out`."""
    line = _read_header_line(path, head)
    return line == ACTIVITY_CSV_HEADER or bool(OTHER_EXPORT_HEADER_PATTERN.fullmatch(line))


def is_exported_activity(path: Path, head: bytes) -> bool:
    """Return True if `path`, whose content starts with `head`, is from `export activity`."""
    return _read_header_line(path, head) == ACTIVITY_CSV_HEADER


def _read_header_line(path: Path, head: bytes) -> bytes:
    """Return the first line of `head`, or for Parquet the header that `path` would have as CSV."""
    if not (head.startswith(PARQUET_MAGIC) and path.is_file()):
        return head.partition(b"\n")[0].rstrip()
    try:
        with path.open("rb") as file:
            if ACTIVITY_PARQUET_KEY in pl.read_parquet_metadata(file):
                return ACTIVITY_CSV_HEADER
            file.seek(0)
            return ",".join(pl.read_parquet_schema(file)).encode()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        return b""

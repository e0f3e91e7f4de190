"""Reading and writing the Parquet files that hold a part's records."""

import io
from collections.abc import Collection, Sequence
from pathlib import Path

import polars as pl

from subatlas_loaders.readers.fields import RECORD_SCHEMA

FREE_TEXT_COLUMNS = ("text", "subreddit_title")
"""The columns that people wrote, and that can therefore mention a user."""


def scan_records(files: Sequence[Path]) -> pl.LazyFrame:
    """Scan `files` in `RECORD_SCHEMA`. A column that an older format lacks is null."""
    if not files:
        return RECORD_SCHEMA.to_frame().lazy()
    return pl.scan_parquet(
        list(files),
        schema=RECORD_SCHEMA,
        missing_columns="insert",
        glob=False,
        hive_partitioning=False,
    )


def find_authors(files: Sequence[Path], names: Collection[str]) -> set[str]:
    """Return those of the lower-case `names` that are the author of a record in `files`."""
    authors = scan_records(files).select(pl.col("author").str.to_lowercase())
    name_list = pl.Series(list(names), dtype=pl.String).implode()
    matching_authors = authors.filter(pl.col("author").is_in(name_list)).unique()
    return set(matching_authors.collect(engine="streaming")["author"])


def read_records(file: Path, columns: Sequence[str] = tuple(RECORD_SCHEMA)) -> pl.DataFrame:
    """Read `columns` of one record `file` into memory."""
    return scan_records([file]).select(columns).collect(engine="in-memory")


def write_records(records: pl.DataFrame, file: Path) -> None:
    """Write `records` to `file` as LZ4-compressed Parquet."""
    content = io.BytesIO()  # So that a full disk is an OSError, not one of Polars' own errors.
    records.write_parquet(content, compression="lz4", statistics=False)
    file.write_bytes(content.getbuffer())


def has_text(records: pl.DataFrame) -> bool:
    """Return True if any of the `FREE_TEXT_COLUMNS` of `records` has a value."""
    return any(records[column].count() for column in FREE_TEXT_COLUMNS)


def remove_text(records: pl.DataFrame) -> pl.DataFrame:
    """Return `records` with null `FREE_TEXT_COLUMNS`."""
    return records.with_columns(**dict.fromkeys(FREE_TEXT_COLUMNS, pl.lit(None, pl.String)))

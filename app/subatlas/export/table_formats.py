"""Writing a table as CSV or Parquet, one batch at a time."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path

import polars as pl

from subatlas.errors import BadQuestion
from subatlas.export.compression import OutputStream, get_format_suffix, is_compressed, open_output
from subatlas_loaders.outputs import is_stream
from subatlas_loaders.readers import (
    ACTIVITY_COLUMNS,
    ACTIVITY_CSV_HEADER,
    ACTIVITY_PARQUET_KEY,
)

FORMULA_PATTERN = r"^([=+@\t\r]|-.*[^\w-])"
"""Text that a spreadsheet would evaluate. A Reddit name such as `-ada-` is safe, and is exempt."""


def write_table(batches: Iterable[pl.DataFrame], output_path: Path, data_directory: Path) -> None:
    """Write `batches`, of which there must be at least one, to `output_path`.

    The extension selects CSV or Parquet; a pipe or a device defaults to CSV. Any other extension
    raises `BadQuestion`. A file that was ingested into `data_directory` is never overwritten.
    """
    write_batches = select_table_writer(output_path)
    with open_output(output_path, data_directory) as file:
        write_batches(iter(batches), file)


def select_table_writer(
    output_path: Path,
) -> Callable[[Iterator[pl.DataFrame], OutputStream], None]:
    """Return the writer for the extension of `output_path`, or raise `BadQuestion`."""
    suffix = get_format_suffix(output_path)
    write_batches = TABLE_WRITERS.get(suffix, _write_csv if is_stream(output_path) else None)
    if write_batches is None:
        raise BadQuestion(
            f"Cannot infer the format of {output_path}. Use the extension .csv or .parquet."
        )
    if suffix == ".parquet" and is_compressed(output_path):
        raise BadQuestion(
            f"Parquet is already compressed. Remove {output_path.suffix} from {output_path}."
        )
    return write_batches


def _write_csv(batches: Iterator[pl.DataFrame], file: OutputStream) -> None:
    """Write `batches` as CSV, with a `'` before each value that matches `FORMULA_PATTERN`."""
    for batch_index, batch in enumerate(batches):
        include_header = batch_index == 0
        if include_header and batch.columns == ACTIVITY_COLUMNS:
            # `ingest` recognises an activity export by this header, to avoid counting it twice.
            file.write(ACTIVITY_CSV_HEADER + b"\n")
            include_header = False
        escaped_batch = batch.with_columns(pl.col(pl.String).str.replace(FORMULA_PATTERN, "'$1"))
        # If passed `file`, Polars can write to its descriptor, which bypasses the compressor.
        file.write(escaped_batch.write_csv(include_header=include_header).encode())


def _write_parquet(batches: Iterator[pl.DataFrame], file: OutputStream) -> None:
    """Write `batches` as one zstd-compressed Parquet file, with the schema of the first."""
    from pyarrow.parquet import ParquetWriter

    first_batch = next(batches)
    with ParquetWriter(file, first_batch.to_arrow().schema, compression="zstd") as writer:
        for batch in chain([first_batch], batches):
            writer.write_table(batch.to_arrow())
        if first_batch.columns == ACTIVITY_COLUMNS:
            # `ingest` recognises an activity export by this key, to avoid counting it twice.
            writer.add_key_value_metadata({ACTIVITY_PARQUET_KEY: "1"})


TABLE_WRITERS: dict[str, Callable[[Iterator[pl.DataFrame], OutputStream], None]] = {
    ".csv": _write_csv,
    ".parquet": _write_parquet,
}

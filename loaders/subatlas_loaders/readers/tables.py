"""Readers of CSV (DuckDB) and Parquet (PyArrow). Values are read as text, to preserve `007`."""

import codecs
import csv
import errno
import glob
import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import chain, islice
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from subatlas_loaders.common.delimited import CsvHeader
from subatlas_loaders.common.errors import InvalidInputError
from subatlas_loaders.readers.batch import (
    SAMPLE_ROW_COUNT,
    ColumnMapping,
    RawBatch,
    RejectedRow,
    SampledColumn,
)
from subatlas_loaders.readers.columns import REQUIRED_FIELDS, is_reddit_schema, is_synonym
from subatlas_loaders.readers.source import CorruptFileError, InputSource, limit_line_length
from subatlas_loaders.readers.value_parsing import clean_csv_values

ROWS_PER_BATCH = 50_000
DUCKDB_MEMORY_LIMIT = "2GB"
PARQUET_BUFFER_BYTES = 2**22  # Per column. It is also the size of a request for a remote file.
SAMPLED_REDDIT_KEYS = "author created_utc link_id type kind record_type"
"""The only columns whose values are needed to map a file in Reddit's schema."""
TAIL_BYTES = 2**16
"""How much of the end of a CSV file is read to check its last row."""
DISK_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)


class ParquetReader:
    """The `FormatReader` of Parquet. It reads, and so downloads, only the mapped columns."""

    is_nested = False

    def __init__(self, source: InputSource) -> None:
        file = source.open_seekable()
        with _translate_arrow_errors():
            self._file = pq.ParquetFile(file, buffer_size=PARQUET_BUFFER_BYTES, pre_buffer=False)
            names = self._file.schema_arrow.empty_table().flatten().column_names
            is_reddit = is_reddit_schema(names)
            sampled_names = [
                name for name in names if not is_reddit or is_synonym(name, SAMPLED_REDDIT_KEYS)
            ]
            sample = next(self._iter_columns(sampled_names, SAMPLE_ROW_COUNT), {})
        row_count = max(map(len, sample.values()), default=0)
        self.columns = [
            SampledColumn(name, sample[name].to_list() if name in sample else [None] * row_count)
            for name in names
        ]

    def read(
        self, mapping: ColumnMapping, scratch_directory: Path, subreddits: frozenset[str] | None
    ) -> Iterator[RawBatch]:
        """Yield the fields in `mapping`. A row's `line` is its 1-based position."""
        names_by_field = {
            field: [self.columns[index].name for index in indices]
            for field, indices in mapping.file_column_indices.items()
        }
        mapped_names = sorted(set(chain(*names_by_field.values())))
        field_batches = (
            pl.select(
                pl.coalesce(batch[name] for name in names).alias(field)
                for field, names in names_by_field.items()
            )
            for batch in self._iter_columns(mapped_names, ROWS_PER_BATCH)
        )
        with _translate_arrow_errors():
            yield from map(RawBatch, _add_line_numbers(field_batches, first_line_number=1))

    def _iter_columns(self, names: list[str], batch_size: int) -> Iterator[dict[str, pl.Series]]:
        """Yield the columns `names` as text, `batch_size` rows at a time."""
        for batch in self._file.iter_batches(batch_size, columns=names, use_threads=False):
            table = pa.table(batch).flatten()
            columns = zip(table.column_names, table.columns, strict=True)
            yield {name: _cast_to_text(pl.Series(column)) for name, column in columns}


def _cast_to_text(column: pl.Series) -> pl.Series:
    """Cast `column` to strings. Times become Unix seconds; lists and durations become null."""
    if column.dtype in (pl.Date, pl.Datetime):
        column = column.dt.epoch("s")
    elif column.dtype.is_nested() or column.dtype == pl.Duration:
        return pl.Series([None] * len(column), dtype=pl.String)
    return column.cast(pl.String, strict=False)


@contextmanager
def _translate_arrow_errors() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowNotImplementedError, pl.exceptions.PolarsError) as error:
        raise InvalidInputError(f"uses a Parquet feature that cannot be read: {error}") from None
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise CorruptFileError(str(error).partition("\n")[0]) from None


class CsvReader:
    """The `FormatReader` of delimited text with the given `header`."""

    is_nested = False

    def __init__(self, source: InputSource, header: CsvHeader) -> None:
        self._source = source
        self._header = header
        text = io.StringIO(source.head.decode("utf-8-sig", errors="replace"), newline=None)
        rows = csv.reader(islice(text, header.line_number, None), delimiter=header.separator)
        data_rows = (
            row
            for row in rows
            if len(row) == len(header.column_names) and row != header.column_names and any(row)
        )
        sampled_rows: list[list[str]] = []
        with suppress(csv.Error):  # A value over the `csv` module's size limit ends the sample.
            sampled_rows.extend(islice(data_rows, SAMPLE_ROW_COUNT))
        self.columns = [
            SampledColumn(name, [row[index].strip(" \t\0") for row in sampled_rows])
            for index, name in enumerate(header.column_names)
        ]

    def read(
        self, mapping: ColumnMapping, scratch_directory: Path, subreddits: frozenset[str] | None
    ) -> Iterator[RawBatch]:
        """Yield the malformed lines as rejections, and then the fields in `mapping`.

        The content is first copied to `scratch_directory` as plain UTF-8, for DuckDB to read.
        """
        csv_path = scratch_directory / "table.csv"
        parquet_path = scratch_directory / "well-formed.parquet"
        column_indices = mapping.file_column_indices
        with csv_path.open("wb") as csv_file:
            csv_file.writelines(limit_line_length(_normalise_text(self._source.iter_blocks())))
        _check_last_row(csv_path, self._header, column_indices.get("count", []))
        with _open_cursor() as cursor:
            # DuckDB reports malformed lines only after the scan, and they shift the line numbers
            # of later rows. So the well-formed rows are staged in a file until then.
            self._convert_to_parquet(cursor, csv_path, parquet_path, column_indices)
            _check_quotes_closed(cursor)
            # `reject_errors` has a row for each error, so a line can occur more than once.
            malformed_lines = cursor.sql(
                "SELECT line, any_value(csv_line) FROM reject_errors GROUP BY line ORDER BY line"
            )
            malformed_line_numbers = malformed_lines.select("line::BIGINT").pl().to_series()
            if len(malformed_line_numbers):
                yield from self._iter_rejections(malformed_lines)

            is_ignored = self._is_blank_or_header(column_indices)
            batches = map(pl.DataFrame, pq.ParquetFile(parquet_path).iter_batches(ROWS_PER_BATCH))
            for rows in _add_line_numbers(batches, self._header.line_number + 1):
                line_numbers = _skip_line_numbers(rows["line"], malformed_line_numbers)
                data_rows = rows.with_columns(line=line_numbers).remove(is_ignored)
                yield RawBatch(clean_csv_values(data_rows, mapping))

    def _convert_to_parquet(
        self,
        cursor: duckdb.DuckDBPyConnection,
        csv_path: Path,
        parquet_path: Path,
        column_indices: dict[str, list[int]],
    ) -> None:
        """Write the fields in `column_indices` of each well-formed row to `parquet_path`.

        The other rows go to the table `reject_errors` of `cursor`.
        """
        table = cursor.read_csv(
            glob.escape(str(csv_path.absolute())),  # DuckDB treats a path as a glob pattern.
            auto_detect=False,
            header=False,
            skiprows=self._header.line_number,
            columns={
                f"column{index}": "VARCHAR" for index in range(len(self._header.column_names))
            },
            sep=self._header.separator,
            quotechar='"',
            escapechar='"',
            compression="none",
            hive_partitioning=False,
            store_rejects=True,
        )
        projections = []
        for field, indices in column_indices.items():
            columns = ", ".join(f"column{index}" for index in indices)
            projections.append(f'coalesce({columns}) AS "{field}"')
        table.select(", ".join(projections)).write_parquet(str(parquet_path))

    def _iter_rejections(self, malformed_lines: duckdb.DuckDBPyRelation) -> Iterator[RawBatch]:
        """Yield batches without rows that reject the non-blank `malformed_lines`."""
        for batch in malformed_lines.to_arrow_reader(ROWS_PER_BATCH):
            rejections = [
                RejectedRow(line_number, "malformed line", text.strip())
                for line_number, text in pl.DataFrame(batch).iter_rows()
                if text.replace(self._header.separator, "").strip()
            ]
            yield RawBatch(pl.DataFrame(schema={"line": pl.Int64}), rejections)

    def _is_blank_or_header(self, column_indices: dict[str, list[int]]) -> pl.Expr:
        """Return a mask of blank rows, and of the headers that shards joined by `cat` repeat."""
        is_blank = pl.all_horizontal(pl.col(*column_indices).fill_null("").str.strip_chars() == "")
        header_matches = [
            pl.col(field).eq_missing(self._header.column_names[column_indices[field][0]])
            for field in REQUIRED_FIELDS
            if field in column_indices
        ]
        has_header = bool(header_matches and self._header.line_number)
        return is_blank | pl.all_horizontal(has_header, *header_matches)


@cache
def _get_connection() -> duckdb.DuckDBPyConnection:
    """Return the shared connection: opening one takes longer than reading a small file.

    Its queries only stream, so it needs no directory to spill to.
    """
    return duckdb.connect(config={"memory_limit": DUCKDB_MEMORY_LIMIT, "temp_directory": ""})


@contextmanager
def _open_cursor() -> Iterator[duckdb.DuckDBPyConnection]:
    """Yield a cursor. Its errors become `OSError` for the disk, or else `InvalidInputError`."""
    with _get_connection().cursor() as cursor:
        cursor.execute("SET enable_progress_bar = false")
        try:
            yield cursor
        except duckdb.OutOfMemoryException:
            raise InvalidInputError(f"cannot be read in {DUCKDB_MEMORY_LIMIT} of memory.") from None
        except (duckdb.Error, OSError, UnicodeError) as error:
            cause = str(error).partition("\n")[0]
            # DuckDB raises one type for disk and file errors, so only the message tells which.
            for code in DISK_ERRNOS:
                if os.strerror(code) in cause:
                    raise OSError(code, os.strerror(code)) from None
            raise InvalidInputError(f"cannot be read as CSV: {cause}") from None


def _normalise_text(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Validate `blocks` as UTF-8, and convert line ends to LF: DuckDB rejects mixed ones."""
    utf_8_decoder = codecs.getincrementaldecoder("utf-8-sig")()
    decoder = io.IncrementalNewlineDecoder(utf_8_decoder, translate=True)
    try:
        for block in blocks:
            yield decoder.decode(block).encode()
        yield decoder.decode(b"", final=True).encode()
    except UnicodeDecodeError as error:
        raise InvalidInputError(
            f"is not UTF-8: it has the byte {error.object[error.start]:#04x}. Name its encoding, "
            "such as --encoding cp1252 for a file that was saved on Windows in Western Europe or "
            "the Americas."
        ) from None


def _check_last_row(csv_path: Path, header: CsvHeader, count_indices: list[int]) -> None:
    """Raise `InvalidInputError` if the last row of `csv_path` is incomplete and has no line end.

    That is the only evidence of truncation in an uncompressed table. An empty last value is
    incomplete if its column is one of `count_indices`.
    """
    with csv_path.open("rb") as csv_file:
        csv_file.seek(max(csv_path.stat().st_size - TAIL_BYTES, 0))
        last_line = csv_file.read().rpartition(b"\n")[2]
    values = last_line.split(header.separator.encode())
    is_count_missing = len(values) - 1 in count_indices and not values[-1]
    is_incomplete = len(values) < len(header.column_names) or is_count_missing
    if last_line.strip() and b'"' not in last_line and is_incomplete:
        raise InvalidInputError(
            "ends in the middle of a row: its last line lacks a value and a line end. If it is "
            "truncated, download or copy it again; otherwise delete that line."
        )


def _check_quotes_closed(cursor: duckdb.DuckDBPyConnection) -> None:
    """Raise `InvalidInputError` if the last scan of `cursor` met a quote that is never closed.

    Such a quote consumes the following rows, which would be reported as one malformed line.
    """
    [(line_number,)] = cursor.sql(
        "SELECT min(line) FROM reject_errors "
        "WHERE error_type = 'UNQUOTED VALUE' AND contains(trim(csv_line, E'\\r\\n'), chr(10))"
    ).fetchall()
    if line_number:
        raise InvalidInputError(
            f"has a quote on line {line_number:,} that does not close. Check whether the file is "
            "truncated."
        )


def _add_line_numbers(
    batches: Iterable[pl.DataFrame], first_line_number: int
) -> Iterator[pl.DataFrame]:
    """Add a column `line` to `batches` that counts up from `first_line_number`."""
    start = first_line_number
    for rows in batches:
        end = start + rows.height
        # An empty count must be rejected, whereas null means no count column and so 1 per row.
        count_columns = [pl.col("count").fill_null("")] if "count" in rows else []
        yield rows.with_columns(*count_columns, line=pl.int_range(start, end))
        start = end


def _skip_line_numbers(line_numbers: pl.Series, skipped_numbers: pl.Series) -> pl.Series:
    """Renumber the consecutive `line_numbers` so that they omit the sorted `skipped_numbers`.

    >>> _skip_line_numbers(pl.Series([2, 3, 4]), pl.Series([3, 4, 6])).to_list()
    [2, 5, 7]
    """
    # The i-th skipped number adds 1 to every consecutive number from `skipped_numbers[i] - i` on.
    shift_starts = skipped_numbers - pl.int_range(len(skipped_numbers), eager=True)
    return line_numbers + shift_starts.search_sorted(line_numbers, side="right")

"""Reading a small CSV or Parquet table as rows of text, within fixed size limits."""

import csv
import io
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path, PurePosixPath
from typing import IO
from zipfile import BadZipFile, ZipFile

import pyarrow as pa
import pyarrow.parquet as pq

from subatlas_loaders.common.delimited import (
    MAX_HEADER_SEARCH_LINES,
    SEPARATORS,
    CsvHeader,
    find_header,
    open_text,
)
from subatlas_loaders.common.errors import InvalidInputError
from subatlas_loaders.common.progress import log
from subatlas_loaders.readers import decompress_bytes

MAX_ROW_COUNT = 10_000_000
MAX_BYTE_COUNT = 512 * 2**20
"""The limit for a file, and for its content after decompression."""
MAX_LOGGED_LINE_LENGTH = 80
ZIP_MAGIC = b"PK\x03\x04"
PARQUET_MAGIC = b"PAR1"
NUMBER_PATTERN = re.compile(r"[-+]?\d[\d.,' \xa0\u202f]*(e[-+]?\d+)?", re.IGNORECASE)

# `zipfile` raises RuntimeError for an encrypted member.
READ_ERRORS = (
    OSError,
    EOFError,
    BadZipFile,
    RuntimeError,
    zlib.error,
    csv.Error,
    pa.ArrowException,
)

TableRow = tuple[int, list[str]]
"""A 1-based line number, or a Parquet row number, and the fields in the schema's column order."""


@dataclass(frozen=True)
class TableSchema:
    """The columns that a table must have."""

    columns: Mapping[str, str]
    """Each column's name, and a pattern for its header synonyms. The last column is numeric."""

    def match_header(self, header: Sequence[str]) -> list[int] | None:
        """Return the index in `header` of each column, or None unless each matches exactly once."""
        keys = [re.sub(r"[\W_]", "", field.lower()) for field in header]
        matches = [
            [index for index, key in enumerate(keys) if re.fullmatch(pattern, key)]
            for pattern in self.columns.values()
        ]
        if any(len(indices) != 1 for indices in matches):
            return None
        return [indices[0] for indices in matches]

    def __str__(self) -> str:
        return ", ".join(self.columns)


def read_file_bytes(path: Path) -> bytes:
    """Read `path` once, so that it may be a pipe.

    Raises `InvalidInputError` past `MAX_BYTE_COUNT`.
    """
    try:
        with path.open("rb") as file:
            return _read_within_limit(file, path)
    except OSError as error:
        raise InvalidInputError(f"Cannot read {path}: {error.strerror}.") from None


def read_rows(content: bytes, path: Path, schema: TableSchema) -> Iterator[TableRow]:
    """Yield the columns of `schema` from each non-blank data row of `content`.

    `path` is used only in messages. Raises `InvalidInputError` if `content` is not such a table.
    """
    with convert_read_errors(path):
        content = _decompress_content(content, path)
        if content.startswith(PARQUET_MAGIC):
            yield from _read_parquet_rows(content, path, schema)
        else:
            yield from _read_text_rows(content, path, schema)


def read_decompressed(path: Path) -> bytes:
    """Return the decompressed content of `path`. Raises `InvalidInputError` if it is unreadable."""
    with convert_read_errors(path):
        return _decompress_content(read_file_bytes(path), path)


def find_schema(content: bytes, path: Path, schemas: Sequence[TableSchema]) -> TableSchema | None:
    """Return the first of `schemas` that a header in the decompressed `content` matches, if any."""
    with convert_read_errors(path):
        if content.startswith(PARQUET_MAGIC):
            header = pq.read_schema(pa.BufferReader(content)).names
            return next((schema for schema in schemas if schema.match_header(header)), None)
        lines = list(islice(open_text(content), MAX_HEADER_SEARCH_LINES))
        return next((schema for schema in schemas if _find_named_header(lines, schema)), None)


@contextmanager
def convert_read_errors(path: Path) -> Iterator[None]:
    """Raise any of `READ_ERRORS` as an `InvalidInputError` that names `path`."""
    try:
        yield
    except READ_ERRORS as error:
        raise InvalidInputError(f"Cannot read {path}: {error}.") from None


def _read_within_limit(file: IO[bytes], path: Path) -> bytes:
    return _check_byte_count(file.read(MAX_BYTE_COUNT + 1), path)


def _check_byte_count(content: bytes, path: Path) -> bytes:
    if len(content) > MAX_BYTE_COUNT:
        raise _make_limit_error(path, f"{MAX_BYTE_COUNT // 2**20} MiB")
    return content


def _make_limit_error(path: Path, limit: str) -> InvalidInputError:
    return InvalidInputError(
        f"{path} exceeds the limit of {limit}. Remove the rows with the lowest counts or scores."
    )


def _decompress_content(content: bytes, path: Path) -> bytes:
    """Decompress gzip, bzip2, xz, zstd or a ZIP of one file. Other `content` is unchanged."""
    if not content.startswith(ZIP_MAGIC):
        try:
            content = decompress_bytes(content, MAX_BYTE_COUNT)
        except InvalidInputError as error:
            raise InvalidInputError(f"Cannot read {path}: it {error}") from None
        return _check_byte_count(content, path)
    archive = ZipFile(io.BytesIO(content))
    members = [
        member.filename
        for member in archive.infolist()
        # This also drops the `__MACOSX/._NAME` entries that macOS adds.
        if not member.is_dir() and not PurePosixPath(member.filename).name.startswith(".")
    ]
    if len(members) != 1:
        raise InvalidInputError(
            f"{path} is a ZIP archive or workbook with {len(members)} files, not one table. "
            "Extract the table, or save it as CSV."
        )
    return _read_within_limit(archive.open(members[0]), path)


def _read_parquet_rows(content: bytes, path: Path, schema: TableSchema) -> Iterator[TableRow]:
    """Yield the rows of a Parquet file. Columns are matched by name, or else by position."""
    file = pq.ParquetFile(pa.BufferReader(content))
    if file.metadata.num_rows > MAX_ROW_COUNT:
        raise _make_limit_error(path, f"{MAX_ROW_COUNT:,} rows")
    header = file.schema_arrow.names
    indices = schema.match_header(header)
    if indices is None and len(header) != len(schema.columns):
        raise InvalidInputError(f"{path} has the columns {', '.join(header)}. Expected {schema}.")
    column_names = [header[index] for index in indices or range(len(header))]
    row_number = 0
    for batch in file.iter_batches(columns=column_names):
        columns = [batch[name].cast(pa.string()).fill_null("").to_pylist() for name in column_names]
        for fields in zip(*columns, strict=True):
            row_number += 1
            yield row_number, list(fields)


def _read_text_rows(content: bytes, path: Path, schema: TableSchema) -> Iterator[TableRow]:
    """Yield the rows of a delimited text file in UTF-8, or in UTF-16 with a byte order mark."""
    if max(content.count(b"\n"), content.count(b"\r")) > MAX_ROW_COUNT + MAX_HEADER_SEARCH_LINES:
        raise _make_limit_error(path, f"{MAX_ROW_COUNT:,} rows")
    text = open_text(content)
    header = _detect_header(list(islice(text, MAX_HEADER_SEARCH_LINES)), path, schema)
    indices = schema.match_header(header.column_names) or range(len(schema.columns))
    column_count = len(header.column_names)
    text.seek(0)
    lines = islice(text, header.line_number, None)
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True)
    for fields in reader:
        if fields == header.column_names or not "".join(fields).strip():
            continue  # Concatenated exports repeat the header.
        line_number = header.line_number + reader.line_num
        if len(fields) <= max(indices) or "".join(fields[column_count:]).strip():
            raise InvalidInputError(
                f"{path}, row {line_number}: expected {column_count} fields, found {len(fields)}."
            )
        yield line_number, [fields[index] for index in indices]


def _find_named_header(lines: list[str], schema: TableSchema) -> CsvHeader | None:
    return find_header(lines, lambda fields: schema.match_header(fields) is not None)


def _detect_header(lines: list[str], path: Path, schema: TableSchema) -> CsvHeader:
    """Return the header in `lines`, or a positional one that precedes the first data row."""
    if header := _find_named_header(lines, schema):
        return header
    # Without a known header, a data row has the right number of fields and ends in a number.
    for separator, (index, line) in product(SEPARATORS + " ", enumerate(lines)):
        fields = next(csv.reader([line.rstrip()], delimiter=separator, skipinitialspace=True), [])
        while fields and not fields[-1].strip():
            fields.pop()
        if len(fields) == len(schema.columns) and NUMBER_PATTERN.fullmatch(fields[-1].strip()):
            for skipped_line in filter(None, map(str.strip, lines[:index])):
                excerpt = skipped_line[:MAX_LOGGED_LINE_LENGTH]
                log.info(f"{path}: skipped {excerpt!r} as a title or unknown header.")
            return CsvHeader(separator, list(schema.columns), index)
    raise InvalidInputError(
        f"{path} has no header or row with the columns {schema} in its first "
        f"{MAX_HEADER_SEARCH_LINES} "
        "lines. Expected CSV, TSV or Parquet: uncompressed, compressed or in a ZIP archive."
    )

"""Reading external subreddit vectors: word2vec text or binary, GloVe text, or a table."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from math import isnan
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subatlas.arrays import Floats, normalize_rows
from subatlas.pipeline.table_rows import (
    MAX_LOGGED_LINE_LENGTH,
    PARQUET_MAGIC,
    convert_read_errors,
    read_decompressed,
)
from subatlas.studies.evaluation.numeric_text import parse_number, parse_numbers
from subatlas.studies.evaluation.prediction_reader import (
    SUBREDDIT_HEADER_PATTERN,
    parse_external_name,
)
from subatlas_loaders.common.delimited import MAX_HEADER_SEARCH_LINES, SEPARATORS, open_text
from subatlas_loaders.common.errors import InvalidInputError
from subatlas_loaders.common.progress import log

WORD2VEC_HEADER_PATTERN = re.compile(r"\s*(\d+) +(\d+)\s*")
NAME_HEADER_PATTERN = re.compile(rf"{SUBREDDIT_HEADER_PATTERN}|name|word|key|token")
ROW_NUMBER_HEADER_PATTERN = re.compile(r"|unnamed: \d+|index|id", re.IGNORECASE)
BINARY_BYTE_PATTERN = re.compile(rb"[\x00-\x08\x0e-\x19]")
"""Control characters, which occur in binary floats and not in text."""
BINARY_PROBE_BYTES = 4096
MIN_NUMBERED_HEADER_LENGTH = 4
UNIT_NORM_TOLERANCE = 1e-5
FORMAT_HINT = (
    "Expected word2vec (text or binary), GloVe text, or a CSV or Parquet table whose rows are a "
    "subreddit and then its numbers."
)


class NamedVectors(NamedTuple):
    """Subreddit names, and a row of `vectors` for each."""

    names: list[str]
    vectors: Floats


def read_vectors(source: Any, label: str) -> NamedVectors:
    """Read `source`, a `Path` or a data frame. `label` names a frame in error messages.

    The format is detected from the content. Returns unique normalised names, and unit vectors.
    Raises `InvalidInputError` if `source` is unreadable, malformed or inconsistent.
    """
    if not isinstance(source, Path):
        frame = source if isinstance(source, pd.DataFrame) else source.to_pandas()
        return _normalize_vectors(_convert_frame(frame, label), label)
    content = read_decompressed(source)
    first_line, _, body = content.partition(b"\n")
    header = WORD2VEC_HEADER_PATTERN.fullmatch(first_line.decode("latin-1"))
    with convert_read_errors(source):
        if content.startswith(PARQUET_MAGIC):
            named_vectors = _convert_frame(pd.read_parquet(io.BytesIO(content)), str(source))
        elif header and _is_binary(body):
            named_vectors = _parse_binary(body, int(header[1]), int(header[2]), source)
        else:
            named_vectors = _parse_text(content, source)
    return _normalize_vectors(named_vectors, str(source))


def _is_binary(body: bytes) -> bool:
    """Return True unless `body`, which follows a word2vec header, starts as UTF-8 text."""
    first_lines = body[:BINARY_PROBE_BYTES]
    # The slice may end inside a character.
    is_utf_8 = "\ufffd" not in first_lines.decode(errors="replace")[:-1]
    return not is_utf_8 or bool(BINARY_BYTE_PATTERN.search(first_lines))


def _parse_binary(body: bytes, row_count: int, dimension_count: int, path: Path) -> NamedVectors:
    """Parse records of a name, a space and little-endian floats, with optional line feeds."""
    names: list[str] = []
    rows = []
    offset = 0
    while len(names) < row_count:
        start = body.find(b" ", offset) + 1
        end = start + 4 * dimension_count
        if not start or end > len(body):
            break
        names.append(body[offset:start].decode(errors="replace"))
        rows.append(np.frombuffer(body[start:end], "<f4"))
        offset = end
    if len(names) < row_count or body[offset:].strip():
        raise InvalidInputError(
            f"{path} is truncated or corrupt: its binary content is not the {row_count:,} vectors "
            f"of {dimension_count:,} 32-bit floats that its first line declares."
        )
    return NamedVectors(names, np.array(rows))


def _parse_text(content: bytes, path: Path) -> NamedVectors:
    """Parse rows of a name and numbers, after any title, table header or word2vec header."""
    text = open_text(content)
    head_lines = list(islice(text, MAX_HEADER_SEARCH_LINES))
    separator = max(
        SEPARATORS + " ",
        key=lambda separator: sum(
            _count_numbers(fields) for _, fields in _iter_rows(iter(head_lines), separator)
        ),
    )
    head_rows = list(_iter_rows(iter(head_lines), separator))
    max_number_count = max((_count_numbers(fields) for _, fields in head_rows), default=0)
    names: list[str] = []
    rows: list[Floats] = []
    header_fields = None
    declared_shape = None
    name_index = 0
    ignored_indices = {name_index}
    text.seek(0)
    for line_number, fields in _iter_rows(text, separator):
        if fields == header_fields:
            continue  # Concatenated tables repeat the header.
        location = f"{path}, row {line_number}"
        if not names:
            if shape_match := WORD2VEC_HEADER_PATTERN.fullmatch(" ".join(fields)):
                declared_shape = (int(shape_match[1]), int(shape_match[2]))
                continue
            index = _find_name_column(fields)
            if index is not None and len(fields) == len(head_rows[-1][1]):
                header_fields = fields
                name_index = index
                ignored_indices = _find_non_vector_columns(fields, name_index)
                continue
            if 2 * _count_numbers(fields) < max(max_number_count, 1) or len(fields) < 3:
                if line_number > MAX_HEADER_SEARCH_LINES:
                    break
                excerpt = separator.join(fields)[:MAX_LOGGED_LINE_LENGTH]
                log.info(f"{path}: skipped {excerpt!r} as a title or header.")
                continue
        value_texts = [field for index, field in enumerate(fields) if index not in ignored_indices]
        if not value_texts or (rows and len(value_texts) != len(rows[0])):
            expected = f"{len(rows[0]):,} numbers, as in the first vector" if rows else "numbers"
            raise InvalidInputError(f"{location}: expected {expected}; found {len(value_texts):,}.")
        names.append(fields[name_index] if name_index < len(fields) else "")
        rows.append(_parse_row(value_texts, location))
    vectors = np.array(rows)
    if declared_shape and vectors.shape != declared_shape:
        raise InvalidInputError(
            f"{path} declares {declared_shape[0]:,} vectors of {declared_shape[1]:,} numbers, but "
            f"has {len(rows):,} of {vectors.shape[-1]:,}. It may be truncated."
        )
    return NamedVectors(names, vectors)


def _parse_row(value_texts: list[str], location: str) -> Floats:
    """Parse one vector. Its numbers have no thousands separator, so a comma is a decimal point."""
    values = parse_numbers([text.replace(",", ".") for text in value_texts], lambda _: location)
    return values.astype(np.float32)


def _iter_rows(lines: Iterator[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and fields of each non-empty row, without trailing empty fields."""
    if separator == " ":
        lines = (line.replace("\t", " ") for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for fields in reader:
        while fields and not fields[-1].strip():
            fields.pop()
        if fields:
            yield reader.line_num, fields


def _count_numbers(fields: list[str]) -> int:
    """Count the numbers after the first of `fields`, which is a name even if it is numeric."""
    return sum(not isnan(parse_number(field)) for field in fields[1:])


def _is_name_header(field: object) -> bool:
    return bool(NAME_HEADER_PATTERN.fullmatch(re.sub(r"[\W_]", "", str(field).lower())))


def _find_non_vector_columns(header: list[str], name_index: int) -> set[int]:
    """Return `name_index`, and the index of any column of row numbers in `header`."""
    return {name_index} | {
        index
        for index, label in enumerate(header)
        if ROW_NUMBER_HEADER_PATTERN.fullmatch(label.strip())
    }


def _find_name_column(fields: list[str]) -> int | None:
    """Return the index of the name column if `fields` is a table header, and otherwise None.

    pandas numbers the columns of a matrix, so a header can resemble a vector.

    >>> [_find_name_column(line.split(",")) for line in (",subreddit,x,y", ",0,1", "word,0.5,1")]
    [1, 0, None]
    """
    name_index = next((index for index, field in enumerate(fields) if _is_name_header(field)), None)
    ignored_indices = _find_non_vector_columns(fields, name_index or 0)
    labels = [field.strip() for index, field in enumerate(fields) if index not in ignored_indices]
    is_numbered = any(labels == list(map(str, range(n, n + len(labels)))) for n in (0, 1))
    if len(labels) < 2:
        return None
    if name_index is not None:
        return name_index if is_numbered or not _count_numbers(["", *labels]) else None
    return (
        0 if is_numbered and (not fields[0] or len(labels) >= MIN_NUMBERED_HEADER_LENGTH) else None
    )


def _convert_frame(frame: pd.DataFrame, label: str) -> NamedVectors:
    """Convert `frame`, whose names are in a column or the index.

    The other columns are numbers, or one column of lists.
    """
    if frame.empty:
        return NamedVectors([], np.zeros(0, np.float32))
    name_index = next((index for index, name in enumerate(frame) if _is_name_header(name)), None)
    if name_index is None:
        name_index = 0
        if not isinstance(frame.iloc[0, 0], str):
            frame = frame.reset_index(allow_duplicates=True)
    ignored_indices = _find_non_vector_columns(list(map(str, frame.columns)), name_index)
    values = frame.iloc[:, [index not in ignored_indices for index in range(frame.shape[1])]]
    try:
        rows = values.iloc[:, 0].to_list() if values.shape[1] == 1 else values
        vectors = np.asarray(rows, np.float32)
    except (TypeError, ValueError) as error:
        raise InvalidInputError(
            f"{label} must have only numbers, equally many in each row, besides its column of "
            f"subreddit names ({error})."
        ) from None
    names = ["" if pd.isna(name) else str(name) for name in frame.iloc[:, name_index]]
    return NamedVectors(names, vectors)


def _normalize_vectors(named_vectors: NamedVectors, label: str) -> NamedVectors:
    """Validate `named_vectors`, drop repeated rows, and scale the vectors to unit length."""
    names, vectors = named_vectors
    if vectors.ndim != 2 or vectors.shape[1] < 2:
        raise InvalidInputError(f"{label} has no vectors of two or more numbers. {FORMAT_HINT}")
    index_by_name: dict[str, int] = {}
    for index, name in enumerate(map(parse_external_name, names)):
        if not name:
            raise InvalidInputError(f"{label}: vector {index + 1:,} has no subreddit name.")
        if not np.isfinite(vectors[index]).all():
            raise InvalidInputError(f"{label}: r/{name} has a missing or infinite value.")
        if not np.array_equal(vectors[index_by_name.setdefault(name, index)], vectors[index]):
            raise InvalidInputError(
                f"{label} has two different vectors for r/{name}. Keep one; letter case is ignored."
            )
    vectors = vectors[list(index_by_name.values())]
    # Rescaling a unit vector would change its last bits, and so break or create ties.
    unit_mask = abs(np.linalg.norm(vectors, axis=1, keepdims=True) - 1) < UNIT_NORM_TOLERANCE
    unit_vectors = np.where(unit_mask, vectors, normalize_rows(vectors)).astype(np.float32)
    return NamedVectors(list(index_by_name), unit_vectors)

"""Format detection from the first bytes of the content, which are more reliable than a name."""

import csv
import re
from collections.abc import Mapping, Sequence

from subatlas_loaders.common.delimited import (
    MAX_HEADER_SEARCH_LINES,
    CsvHeader,
    find_header,
    sniff_separator,
)
from subatlas_loaders.common.errors import InvalidInputError
from subatlas_loaders.readers.batch import FormatReader, ReadOptions
from subatlas_loaders.readers.columns import REQUIRED_FIELDS, find_column_index, has_synonym
from subatlas_loaders.readers.json_records import JsonReader
from subatlas_loaders.readers.source import DECOMPRESSORS, PARQUET_MAGIC, InputSource

MAX_HEADER_LENGTH = 2**15
# The error message for each unsupported format, by a regex for its first bytes.
UNSUPPORTED_FORMATS = {
    rb"\s*\Z": "is empty.",
    rb"PK\x03\x04": "is a ZIP archive. Unpack it, or save a spreadsheet as CSV. "
    "For Reddit's export of your own data, use `recommend --from`.",
    rb"(?s).{257}ustar[\0 ]": "is a tar archive. Unpack it with `tar -xf`, and ingest its files.",
    rb"7z\xbc\xaf|Rar!|\x04\x22\x4d\x18": "is a 7z, RAR or LZ4 archive. Unpack it first.",
    rb"SQLite format 3\0": "is an SQLite database. Convert its table first: "
    "sqlite3 -header -csv FILE 'SELECT * FROM TABLE_NAME' > comments.csv",
    rb"version https://git-lfs": "is a Git LFS pointer, not the data. Run `git lfs pull`.",
    rb"d8:announce": "is a torrent file, not the data. Open it in a BitTorrent client.",
    rb"(?i)\s*<(!doctype html|html)": "is a web page, not the data. Use the link to the raw file.",
    **dict.fromkeys(DECOMPRESSORS, "is compressed twice. Decompress it once."),
}


class UnknownFormatError(InvalidInputError):
    """The content is in no supported format."""


def open_reader(source: InputSource, options: ReadOptions) -> FormatReader:
    """Return a JSON, Parquet or CSV reader for `source`, or raise `UnknownFormatError`."""
    head = source.head
    _check_supported(head)
    lines = [
        line[:MAX_HEADER_LENGTH].decode("utf-8-sig", errors="replace").replace("\0", "")
        for line in head.splitlines()[:MAX_HEADER_SEARCH_LINES]
    ]
    text_without_spaces = "".join("".join(lines).split())
    if text_without_spaces.startswith(("{", "[{", "[[{", "[]")):
        return JsonReader(source, options)

    # Imported late, so that JSON input does not load DuckDB and PyArrow.
    from subatlas_loaders.readers.tables import CsvReader, ParquetReader

    if head.startswith(PARQUET_MAGIC):
        return ParquetReader(source)
    # A position fits any line, so only `--column` values that are names can identify the header.
    chosen_names = {field: name for field, name in options.columns.items() if not name.isdecimal()}

    def count_fields(names: Sequence[str]) -> int:
        return _count_required_fields([*names, *source.partitions], chosen_names)

    if header := find_header(lines, lambda names: count_fields(names) == len(REQUIRED_FIELDS)):
        return CsvReader(source, header)
    if any(line.lstrip().startswith("{") for line in lines):  # JSON with malformed first lines.
        return JsonReader(source, options)
    if b"\0" in head:
        raise UnknownFormatError("is not JSON, CSV or Parquet, which are the supported formats.")
    specified_fields = {*options.columns, *source.partitions}
    if options.default_subreddit:
        specified_fields.add("subreddit")
    if not chosen_names and specified_fields >= set(REQUIRED_FIELDS):
        return CsvReader(source, _make_positional_header(lines))
    # Take the most plausible header. If it lacks a required column, `map_columns` reports that.
    header = (
        find_header(lines, lambda names: len(names) > 1 and count_fields(names) > 0)
        or find_header(lines, lambda names: len(names) > 1)
        or CsvHeader(",", lines[:1], line_number=1)
    )
    return CsvReader(source, header)


def _check_supported(head: bytes) -> None:
    """Raise `UnknownFormatError`, with advice, if `head` starts a known but unsupported format."""
    for signature, message in UNSUPPORTED_FORMATS.items():
        if re.match(signature, head):
            raise UnknownFormatError(message)
    # In UTF-16-LE, every second byte of ASCII text is zero.
    if head[1:8:2] == bytes(4) and all(head[:8:2]):
        raise UnknownFormatError("is UTF-16 without a byte-order mark. Pass --encoding utf-16-le.")


def _count_required_fields(names: Sequence[str], chosen_names: Mapping[str, str]) -> int:
    """Return how many of `REQUIRED_FIELDS` the column `names` supply; all for a metadata table.

    `chosen_names` maps a field to the column name that `--column` gave it.
    """

    def has_column(field: str) -> bool:
        if field in chosen_names and find_column_index(chosen_names[field], names) is not None:
            return True
        return has_synonym(field, names)

    is_metadata = has_synonym("display_name", names) and any(
        has_synonym(field, names)
        for field in ("over18", "description", "quarantine", "subscribers")
    )
    if is_metadata:
        return len(REQUIRED_FIELDS)
    has_subreddit = has_column("subreddit") or has_synonym("permalink", names)
    return has_column("author") + has_subreddit


def _make_positional_header(lines: Sequence[str]) -> CsvHeader:
    """Generate column names for a table without a header, from the median width of `lines`."""
    separator = sniff_separator([line for line in lines if line.strip()])
    widths = sorted(map(len, csv.reader(filter(None, lines), delimiter=separator)))
    median_width = widths[len(widths) // 2]
    names = [f"column {position}" for position in range(1, median_width + 1)]
    return CsvHeader(separator, names, line_number=0)

"""Encoding, separator and header detection, shared by every CSV reader."""

import codecs
import csv
import io
from collections.abc import Callable, Sequence
from typing import NamedTuple

SEPARATORS = ",;\t|"
MAX_HEADER_SEARCH_LINES = 20
"""The number of lines at the start of a file in which a header is searched for."""
UTF_16_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class CsvHeader(NamedTuple):
    """The header row of a CSV file."""

    separator: str
    column_names: list[str]
    line_number: int
    """1-based, since a title may precede it. 0 if there is no header and names are generated."""


def open_text(content: bytes) -> io.TextIOWrapper:
    """Return `content` as a text stream: UTF-16 if it has that byte-order mark, otherwise UTF-8.

    Invalid bytes are replaced. Names are ASCII, so a title in another encoding is harmless.
    """
    encoding = "utf-16" if content.startswith(UTF_16_BOMS) else "utf-8-sig"
    return io.TextIOWrapper(io.BytesIO(content), encoding, errors="replace")


def sniff_separator(lines: Sequence[str]) -> str:
    """Return the separator that `lines` have in common, or a comma if there is none.

    >>> sniff_separator(["a;b;1,5", "c;d;2"])
    ';'
    """
    try:
        return csv.Sniffer().sniff("\n".join(lines), SEPARATORS).delimiter
    except csv.Error:
        return ","


def find_header(lines: Sequence[str], is_header: Callable[[list[str]], bool]) -> CsvHeader | None:
    """Return the first of `lines` whose values satisfy `is_header`, or None.

    Only the first `MAX_HEADER_SEARCH_LINES` are tried. Each line's separator is detected
    independently, so a title or a row of another width cannot affect the result.

    >>> tuple(find_header(["My, table", "user;sub", "ada;nba"], lambda values: "sub" in values))
    (';', ['user', 'sub'], 2)
    """
    for line_number, line in enumerate(lines[:MAX_HEADER_SEARCH_LINES], start=1):
        separator = sniff_separator([line])
        values = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        if is_header(values):
            return CsvHeader(separator, values, line_number)
    return None

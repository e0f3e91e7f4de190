"""Splitting of a JSON stream into top-level values: lines, array elements or whole documents."""

import codecs
import io
import json
import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from subatlas_loaders.common.errors import InvalidInputError
from subatlas_loaders.readers.source import MAX_LINE_BYTES, limit_line_length

MAX_VALUES_PER_CHUNK = 128
"""Kept small because parsing a chunk holds the GIL, which the decompressor thread also needs."""
# The start of input that is not JSON lines: an array, an object that continues after its first
# line, or objects that no line feed separates.
_DOCUMENT_START_PATTERN = re.compile(
    rb'[\s\0\xef\xbb\xbf]*(\[|\{([^\n]*[\[{])?\s*\n|\{[^\n]*,\s*\n(?!\{)|[^\n]*\}[ \r]*\{")'
)
# Brackets are allowed anywhere between elements, so that arrays joined by `cat` are read too.
_ELEMENT_SEPARATOR_PATTERN = re.compile(r"[\s\0\ufeff,\[\]]*")
_DECODER = json.JSONDecoder(
    parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False
)


class JsonChunk(NamedTuple):
    """Consecutive unparsed JSON values, and the 1-based line on which each starts."""

    line_numbers: Sequence[int]
    texts: list[bytes]


def split_json(head: bytes, blocks: Iterator[bytes]) -> Generator[JsonChunk, None, None]:
    """Yield the top-level values in `blocks`, whose layout is detected from their start, `head`.

    Raises `InvalidInputError` for truncated input, an oversized value, or a syntax error in a
    layout other than JSON lines.
    """
    if _DOCUMENT_START_PATTERN.match(head):
        elements = _split_elements(codecs.iterdecode(blocks, "utf-8", "surrogateescape"))
        while chunk_elements := list(islice(elements, MAX_VALUES_PER_CHUNK)):
            line_numbers = [line_number for line_number, _ in chunk_elements]
            texts = [text.encode(errors="surrogateescape") for _, text in chunk_elements]
            yield JsonChunk(line_numbers, texts)
        return
    next_line_number = 1
    for lines in _split_lines(limit_line_length(blocks)):
        for start in range(0, len(lines), MAX_VALUES_PER_CHUNK):
            texts = lines[start : start + MAX_VALUES_PER_CHUNK]
            yield JsonChunk(range(next_line_number, next_line_number + len(texts)), texts)
            next_line_number += len(texts)


def parse_object(text: bytes) -> dict[str, Any]:
    """Parse the JSON object `text`, with numbers as strings. Raises `ValueError` if it is not one.

    A byte-order mark, NUL padding, NaN and lone surrogates are tolerated.
    """
    value = _DECODER.decode(text.strip(b"\0 \t\r\n").decode().removeprefix("\ufeff"))
    if not isinstance(value, dict):
        raise ValueError("not an object")
    return value


def _split_lines(blocks: Iterable[bytes]) -> Iterator[list[bytes]]:
    """Yield the lines that end in each of `blocks`, joining those that span several blocks."""
    line_fragments: list[bytes] = []
    for block in blocks:
        lines = io.BytesIO(block).readlines()
        trailing_fragments = [] if block.endswith(b"\n") else [lines.pop()]
        if lines:
            lines[0] = b"".join([*line_fragments, lines[0]])
            line_fragments = []
            yield lines
        line_fragments += trailing_fragments
    last_line = b"".join(line_fragments)
    if last_line.strip():
        # In an uncompressed file, an incomplete last record is the only evidence of truncation.
        if last_line.startswith(b"{") and not _find_element_end(last_line.decode("latin-1"), 0):
            raise InvalidInputError(
                "ends in the middle of a record: its last line is not valid JSON and has no line "
                "end. If it is truncated, download or copy it again; otherwise delete that line."
            )
        yield [last_line]


def _split_elements(text_blocks: Iterator[str]) -> Iterator[tuple[int, str]]:
    r"""Yield the starting line number and the text of each element in `text_blocks`.

    >>> list(_split_elements(iter(['[{"a"', ': 1},\n{}]'])))
    [(1, '{"a": 1}'), (2, '{}')]
    """
    buffer = ""
    position = 0
    line_number = 1
    is_array = False
    is_closed = False  # Whether the input may end here: no array is open.
    while True:
        # The pattern always matches at `position`, possibly with an empty string.
        separator = next(_ELEMENT_SEPARATOR_PATTERN.finditer(buffer, position))
        position = separator.end()
        line_number += separator[0].count("\n")
        if punctuation := separator[0].rstrip("\0 \t\r\n"):
            is_array |= "[" in punctuation
            is_closed = punctuation.endswith("]") or not is_array
        if element_end := _find_element_end(buffer, position):
            yield line_number, buffer[position:element_end]
            line_number += buffer.count("\n", position, element_end)
            position = element_end
            is_closed = not is_array
        elif len(buffer) - position > MAX_LINE_BYTES:
            raise InvalidInputError(
                f"has a record on line {line_number:,} that is over {MAX_LINE_BYTES // 2**20} MB, "
                "or not JSON."
            )
        # Doubling the unparsed text keeps the repeated attempts on a long element linear.
        elif next_text := _take_text(text_blocks, min_length=len(buffer) - position):
            buffer = buffer[position:] + next_text
            position = 0
        elif position < len(buffer) or not is_closed:
            raise InvalidInputError(
                f"is not valid JSON from line {line_number:,}: it is truncated or has a syntax "
                "error."
            )
        else:
            return


def _find_element_end(text: str, start: int) -> int | None:
    """Return the end of the JSON value at `start` in `text`. None if incomplete or invalid."""
    try:
        return _DECODER.raw_decode(text, start)[1]
    except (ValueError, RecursionError):
        return None


def _take_text(text_blocks: Iterator[str], min_length: int) -> str:
    """Join the next of `text_blocks`: at least one, and up to `min_length` characters or more."""
    blocks = []
    length = 0
    for block in text_blocks:
        blocks.append(block)
        length += len(block)
        if length >= min_length:
            break
    return "".join(blocks)

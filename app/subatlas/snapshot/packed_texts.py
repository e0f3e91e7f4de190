"""A variable-length text for each row, stored as concatenated UTF-8 and a length for each."""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from subatlas.arrays import build_indptr

TextLengths = NDArray[np.uint16]
"""The length of each row's text in bytes, which is 0 for a row without one."""
TextBytes = NDArray[np.uint8]


def pack_texts(text_by_row: Mapping[int, str], row_count: int) -> tuple[TextLengths, TextBytes]:
    """Return the two arrays that store `text_by_row`. Each text must be under 64 KiB.

    >>> PackedTexts(*pack_texts({2: "café", 0: "tea"}, row_count=3)).decode_rows([1, 2])
    {2: 'café'}
    """
    rows = sorted(text_by_row)
    encoded_texts = [text_by_row[row].encode() for row in rows]
    lengths = np.zeros(row_count, np.uint16)
    lengths[rows] = list(map(len, encoded_texts))
    return lengths, np.frombuffer(b"".join(encoded_texts), np.uint8)


class PackedTexts:
    """Random access to the arrays that `pack_texts` returns."""

    def __init__(self, lengths: TextLengths, text_bytes: TextBytes) -> None:
        self._indptr = build_indptr(lengths)
        self._buffer = text_bytes.data

    def decode_rows(self, rows: Iterable[int]) -> dict[int, str]:
        """Return the text of each of `rows` that has one."""
        bounds = ((row, self._indptr.item(row), self._indptr.item(row + 1)) for row in rows)
        return {
            row: str(self._buffer[start:end], "utf-8") for row, start, end in bounds if start < end
        }

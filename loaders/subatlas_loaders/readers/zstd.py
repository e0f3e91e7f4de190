"""Zstandard decompression of Pushshift's streams and Arctic Shift's `.zst_blocks` files.

A `.zst_blocks` file is a sequence of blocks, each a uint32 length and a zstd frame. The frame holds
a uint32 row count, a uint32 offset and size for each row, and then the rows. All are little-endian.
"""

import io
import struct
from typing import IO, Any

import zstandard
from typing_extensions import Buffer

MAX_WINDOW_BYTES = 2**31
"""The window size that Pushshift's frames declare. Decoders reject it by default."""
MAX_BLOCK_BYTES = 256 * 2**20
COMPRESSED_READ_BYTES = 2**21
MIN_BLOCK_READ_BYTES = 2**20

_SENTINEL = b"\xff"  # This byte never occurs in UTF-8 text.
_UINT32_BYTES = 4
_INDEX_ENTRY = struct.Struct("<II")


class ZstdReader:
    """A zstd decompressor that raises `EOFError` for a truncated stream.

    `zstandard` treats truncation as a normal end. The standard library's reader detects it, but
    takes the GIL so often that it cannot run in parallel with a parser. So a frame with one
    sentinel byte is appended to the input: it is decoded only if the last real frame is complete.
    """

    def __init__(self, file: IO[bytes]) -> None:
        decompressor = zstandard.ZstdDecompressor(max_window_size=MAX_WINDOW_BYTES)
        file_with_sentinel: Any = _SuffixedReader(file, zstandard.compress(_SENTINEL))
        self._stream = decompressor.stream_reader(
            file_with_sentinel, COMPRESSED_READ_BYTES, read_across_frames=True
        )
        self._has_seen_sentinel = False

    def read(self, size: int) -> bytes:
        """Return about `size` decompressed bytes, or no bytes at the end of the stream."""
        content = self._stream.read(size)
        # Binary content may contain the sentinel byte. It is the sentinel only if nothing follows.
        while content.endswith(_SENTINEL) and (next_byte := self._stream.read(1)):
            content += next_byte
        self._has_seen_sentinel |= content.endswith(_SENTINEL)
        if not (content or self._has_seen_sentinel):
            raise EOFError("it ends in the middle of a frame")
        return content.removesuffix(_SENTINEL)


class _SuffixedReader:
    """Reads `file`, and then `suffix`."""

    def __init__(self, file: IO[bytes], suffix: bytes) -> None:
        self._file = file
        self._suffix = io.BytesIO(suffix)

    def read(self, size: int) -> bytes:
        return self._file.read(size) or self._suffix.read(size)


def open_zst_blocks(file: IO[bytes]) -> io.BufferedIOBase:
    """Return the rows of the `.zst_blocks` `file` as a stream of JSON lines."""
    return io.BufferedReader(_ZstBlocksReader(file))


class _ZstBlocksReader(io.RawIOBase):
    """Converts a `.zst_blocks` file to JSON lines, one block at a time."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._current_lines = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        while not (byte_count := self._current_lines.readinto(buffer)):
            if not (length_prefix := self._file.read(_UINT32_BYTES)):
                break
            block = self._decompress_block(int.from_bytes(length_prefix, "little"))
            self._current_lines = io.BytesIO(_convert_block_to_lines(block))
        return byte_count

    def _decompress_block(self, frame_length: int) -> bytes:
        """Decompress the next `frame_length` bytes. Raises `EOFError` if truncated or too large."""
        frame = self._file.read(min(frame_length, MAX_BLOCK_BYTES))
        reader = ZstdReader(io.BytesIO(frame))
        block = b""
        # Each read doubles the block, which keeps the concatenation linear.
        while len(block) <= MAX_BLOCK_BYTES:
            if not (content := reader.read(max(len(block), MIN_BLOCK_READ_BYTES))):
                break
            block += content
        if len(block) > MAX_BLOCK_BYTES or len(frame) < frame_length:
            raise EOFError(f"a block is incomplete, or over {MAX_BLOCK_BYTES // 2**20} MB")
        return block


def _convert_block_to_lines(block: bytes) -> bytes:
    """Return the rows of the decompressed `block`, one per line.

    Raises `EOFError` if its index does not fit its rows.
    """
    row_count = int.from_bytes(block[:_UINT32_BYTES], "little")
    index_end = _UINT32_BYTES + _INDEX_ENTRY.size * row_count
    if index_end > len(block):
        raise EOFError("a block ends inside its index")
    spans = list(_INDEX_ENTRY.iter_unpack(block[_UINT32_BYTES:index_end]))
    rows = block[index_end:]
    # Overlapping rows could expand a small block without limit.
    has_overlap = sum(size for _, size in spans) > len(rows)
    if has_overlap or any(offset + size > len(rows) for offset, size in spans):
        raise EOFError("a block does not match its index")
    return b"".join(
        rows[offset : offset + size].replace(b"\n", b" ") + b"\n" for offset, size in spans
    )

"""The bytes of an input: hashed and counted as they are read, decompressed and decoded."""

import bz2
import codecs
import gzip
import hashlib
import io
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING, Protocol, TypeAlias, cast
from urllib.parse import unquote

import zstandard
from typing_extensions import Buffer

from subatlas_loaders.common.delimited import UTF_16_BOMS
from subatlas_loaders.common.errors import InvalidInputError
from subatlas_loaders.common.progress import ProgressCallback
from subatlas_loaders.readers.zstd import ZstdReader, open_zst_blocks

if TYPE_CHECKING:
    from subatlas_loaders.remote import RemoteFile

InputFile: TypeAlias = "Path | RemoteFile"

STANDARD_INPUT = Path("-")
HEAD_BYTES = 2**18
BLOCK_BYTES = 2**23  # Large, because the decompressor waits for the GIL after each block.
MAX_LINE_BYTES = 64 * 2**20
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
PARQUET_MAGIC = b"PAR1"
DECOMPRESSION_ERRORS = (EOFError, OSError, zlib.error, lzma.LZMAError, zstandard.ZstdError)


class CorruptFileError(InvalidInputError):
    """A compressed or Parquet file that is truncated or cannot be decoded."""

    def __init__(self, cause: object) -> None:
        super().__init__(f"is truncated or corrupt ({cause}). Download or copy it again.")


class _Readable(Protocol):
    """The part of a binary file's interface that a decompressor must provide."""

    def read(self, size: int, /) -> bytes: ...


# The function that opens each compression format, by a regex for its first bytes.
DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], _Readable]] = {
    rb"\x28\xb5\x2f\xfd": ZstdReader,
    rb"\x50\x2a\x4d\x18": ZstdReader,  # pzstd starts with a skippable frame
    rb"(?s)....\x28\xb5\x2f\xfd": open_zst_blocks,
    rb"\x1f\x8b": lambda file: gzip.GzipFile(fileobj=file),
    rb"BZh": bz2.BZ2File,
    rb"\xfd7zXZ\x00": lzma.LZMAFile,
}


class InputSource:
    """A single pass over the content of an input file, which may be a pipe or a download.

    Create one with `open_source`.
    """

    def __init__(
        self,
        input_file: InputFile,
        file: IO[bytes],
        encoding: str | None,
        on_progress: ProgressCallback,
        exit_stack: ExitStack,
    ) -> None:
        self._exit_stack = exit_stack
        self.partitions = _parse_partitions(get_location(input_file, follow_links=False))
        """Constant columns, from Hive-style parent directories such as `subreddit=nba/`."""
        self._file = file
        self._hashing_reader = _HashingReader(file, on_progress)
        raw_stream = io.BufferedReader(self._hashing_reader)
        raw_prefix = raw_stream.peek()
        decompressor = _find_decompressor(raw_prefix)
        self._content_stream = decompressor(raw_stream) if decompressor else raw_stream
        self._is_seekable = not decompressor and input_file != STANDARD_INPUT and file.seekable()
        self.is_read_by_range = self._is_seekable and not isinstance(input_file, Path)
        """True if HTTP range requests are used. Most bytes may then go unread, and unhashed."""
        self._decoder: codecs.IncrementalDecoder | None = None
        self.head = self._read_content(len(raw_prefix) if self.is_read_by_range else HEAD_BYTES)
        """The start of the content, for format detection."""
        # A byte-order mark overrides `encoding`, and Parquet is never transcoded.
        if self.head.startswith(UTF_16_BOMS):
            encoding = "utf-16"
        if encoding and not self.head.startswith((PARQUET_MAGIC, codecs.BOM_UTF8)):
            self._decoder = codecs.getincrementaldecoder(encoding)()
            self.head = self._convert_to_utf_8(self.head)

    def iter_blocks(self) -> Iterator[bytes]:
        """Yield all of the decompressed content, starting with `head`."""
        yield self.head
        for block in iter(partial(self._read_content, BLOCK_BYTES), b""):
            yield self._convert_to_utf_8(block)

    def open_seekable(self) -> IO[bytes]:
        """Return the content as a seekable file: the input itself, or else a temporary copy."""
        if self._is_seekable:
            return self._file
        copy = self._exit_stack.enter_context(TemporaryFile(prefix="subatlas-"))  # noqa: SIM115
        copy.writelines(self.iter_blocks())
        return copy

    def get_sha256(self) -> str | None:
        """Return the SHA-256 of the raw file, or None if it is read by range requests.

        Call this after reading the content: it consumes the rest of the file.
        """
        if self.is_read_by_range:
            return None
        if self._is_seekable:  # A reader may have moved the position. Resume where hashing stopped.
            self._file.seek(self._hashing_reader.byte_count)
        while self._hashing_reader.read(BLOCK_BYTES):
            pass
        return self._hashing_reader.hash.hexdigest()

    def _read_content(self, size: int) -> bytes:
        try:
            return self._content_stream.read(size)
        except DECOMPRESSION_ERRORS as error:
            raise CorruptFileError(error) from None

    def _convert_to_utf_8(self, block: bytes) -> bytes:
        try:
            return self._decoder.decode(block).encode() if self._decoder else block
        except UnicodeError as error:
            raise InvalidInputError(f"cannot be decoded ({error}). Check --encoding.") from None


def _find_decompressor(raw_prefix: bytes) -> Callable[[IO[bytes]], _Readable] | None:
    """Return the entry of `DECOMPRESSORS` that matches `raw_prefix`; None if uncompressed."""
    for signature, decompressor in DECOMPRESSORS.items():
        if re.match(signature, raw_prefix):
            return decompressor
    return None


def decompress_bytes(content: bytes, max_byte_count: int) -> bytes:
    """Decompress `content` if it is compressed, and stop once past `max_byte_count` bytes.

    Raises `CorruptFileError` if it is truncated or corrupt.
    """
    decompressor = _find_decompressor(content)
    if decompressor is None:
        return content
    stream = decompressor(io.BytesIO(content))
    output = io.BytesIO()
    try:
        while output.tell() <= max_byte_count and (block := stream.read(BLOCK_BYTES)):
            output.write(block)
    except DECOMPRESSION_ERRORS as error:
        raise CorruptFileError(error) from None
    return output.getvalue()


@contextmanager
def open_source(
    input_file: InputFile,
    encoding: str | None = None,
    on_progress: ProgressCallback = lambda _: None,
) -> Iterator[InputSource]:
    """Open `input_file`, and transcode its text from `encoding` to UTF-8 if one is given.

    `on_progress` is called with the number of raw bytes in each read. Raises `InvalidInputError`
    if the file cannot be opened.
    """
    with ExitStack() as stack:
        try:
            if input_file == STANDARD_INPUT:
                file: object = sys.stdin.buffer
            elif isinstance(input_file, Path):
                file = stack.enter_context(input_file.open("rb"))
            else:
                file = stack.enter_context(input_file.open())
        except OSError as error:
            raise InvalidInputError(f"cannot be opened: {error.strerror}.") from None
        yield InputSource(input_file, cast(IO[bytes], file), encoding, on_progress, stack)


def limit_line_length(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield `blocks`, but raise `InvalidInputError` as soon as a line exceeds `MAX_LINE_BYTES`."""
    line_length = 0
    for block in blocks:
        newline_index = block.rfind(b"\n")
        if newline_index < 0:
            line_length += len(block)
        else:
            line_length = len(block) - newline_index - 1
        if line_length > MAX_LINE_BYTES:
            raise InvalidInputError(
                f"has a line of over {MAX_LINE_BYTES // 2**20} MB, which is the limit."
            )
        yield block


def get_size(input_file: InputFile) -> int | None:
    """Return the size of `input_file` in bytes. None for a pipe, or if a server reports none."""
    if not isinstance(input_file, Path):
        return input_file.metadata.size
    if input_file == STANDARD_INPUT or not input_file.is_file():
        return None
    return input_file.stat().st_size


def get_location(input_file: InputFile, follow_links: bool = True) -> Path:
    """Return the absolute path of `input_file`, or for a URL a key in the form of a path."""
    if not isinstance(input_file, Path):
        return Path(input_file.location)
    if input_file == STANDARD_INPUT:
        return input_file
    return input_file.resolve() if follow_links else input_file.absolute()


def get_fingerprint(input_file: InputFile) -> str | None:
    """Return `size:version:location`, which changes when `input_file` does. None for a pipe."""
    if not isinstance(input_file, Path):
        return input_file.fingerprint
    size = get_size(input_file)
    if size is None:
        return None
    return f"{size}:{input_file.stat().st_mtime_ns}:{input_file.resolve()}"


def _parse_partitions(path: Path) -> dict[str, str]:
    """Return the names and values of the `name=value` directories above `path`.

    >>> _parse_partitions(Path("/data/subreddit=nba/month=2023%2D03/part-0.json"))
    {'subreddit': 'nba', 'month': '2023-03'}
    """
    pairs = (name.split("=", 1) for name in path.parent.parts if re.match(r"\w+=", name))
    return {name: unquote(value).replace(NULL_PARTITION, "") for name, value in pairs}


class _HashingReader(io.RawIOBase):
    """Wraps `file`, hashing the bytes read and passing each read's size to `on_progress`."""

    def __init__(self, file: IO[bytes], on_progress: ProgressCallback) -> None:
        self.hash = hashlib.sha256()
        self.byte_count = 0
        self._file = file
        self._on_progress = on_progress

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer)
        content = self._file.read(len(view))
        view[: len(content)] = content
        self.hash.update(content)
        self.byte_count += len(content)
        self._on_progress(len(content))
        return len(content)

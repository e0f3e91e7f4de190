"""Compression of an output file, selected by its extension."""

import bz2
import gzip
import lzma
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from io import BufferedIOBase
from pathlib import Path
from typing import BinaryIO

import zstandard

from subatlas.errors import BadQuestion
from subatlas_loaders.outputs import write_output

OutputStream = BinaryIO | BufferedIOBase

COMPRESSORS: dict[str, Callable[[BinaryIO], OutputStream]] = {
    # No file name or time in the header, so that equal content gives equal bytes.
    ".gz": lambda file: gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0),
    ".bz2": partial(bz2.BZ2File, mode="wb"),
    ".xz": partial(lzma.LZMAFile, mode="wb"),
    ".zst": lambda file: zstandard.ZstdCompressor().stream_writer(file),
}
UNSUPPORTED_SUFFIXES = frozenset(
    {".7z", ".br", ".bz", ".bzip2", ".gzip", ".lz", ".lz4", ".lzma", ".lzo", ".rar", ".snappy"}
    | {".sz", ".tar", ".tbz", ".tbz2", ".tgz", ".txz", ".tzst", ".z", ".zip", ".zstd"}
)
"""These are rejected, because uncompressed content under such a name would be misleading."""


def is_compressed(path: Path) -> bool:
    """Return True if `path` ends in one of the extensions in `COMPRESSORS`."""
    return path.suffix.lower() in COMPRESSORS


def get_format_suffix(path: Path) -> str:
    """Return the lower-case extension of `path` that precedes any compression extension.

    Raises `BadQuestion` for an archive, or a compression that is not in `COMPRESSORS`.

    >>> get_format_suffix(Path("vectors.BIN.gz"))
    '.bin'
    """
    suffix = Path(path.stem if is_compressed(path) else path.name).suffix.lower()
    if suffix in UNSUPPORTED_SUFFIXES or suffix in COMPRESSORS:
        raise BadQuestion(
            f"Cannot write {path}: {suffix} is not supported here. To compress the file, "
            f"add one of {', '.join(COMPRESSORS)} to its usual extension."
        )
    return suffix


@contextmanager
def open_output(output_path: Path, data_directory: Path) -> Iterator[OutputStream]:
    """Yield a binary stream to `output_path`, compressed according to its extension.

    The file is replaced atomically on success. Raises `SubatlasError` rather than overwrite a
    file of subatlas, or an input that was ingested into `data_directory`.
    """
    get_format_suffix(output_path)  # Raises for an unsupported extension.
    compress = COMPRESSORS.get(output_path.suffix.lower(), lambda file: file)
    with (
        write_output(output_path, data_directory) as temporary_path,
        temporary_path.open("wb") as file,
        compress(file) as stream,
    ):
        yield stream

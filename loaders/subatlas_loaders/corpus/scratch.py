"""Scratch files: partitioned Arrow tables, and memory-mapped arrays that are built in chunks."""

import io
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib import format as npy
from numpy.typing import DTypeLike, NDArray

from subatlas_loaders.common.files import remove_path

SCHEMA_FILE_NAME = "schema.arrow"


@dataclass(frozen=True)
class ScratchTable:
    """A table on disk in numbered partitions, with one file for each partition and writer.

    Concurrent writers need no lock, and a task that runs again overwrites its earlier files.
    """

    directory: Path
    schema: pl.Schema | None = field(default=None, compare=False)
    """Written rows are projected onto these columns. With None, they are stored unchanged."""

    @property
    def name(self) -> str:
        """The table's name, which is unique within its corpus."""
        return self.directory.name

    def write(self, partition: int, rows: pl.DataFrame, writer_index: int = 0) -> None:
        """Store `rows` as the file of `writer_index` in `partition`."""
        path = self.directory / str(partition) / f"{writer_index:06}.arrow"
        self._write_file(path, self._apply_schema(rows))

    def shuffle_rows(
        self, writer_index: int, rows: pl.DataFrame, destinations: pl.Series | pl.Expr
    ) -> None:
        """Write each of `rows` to the partition whose index `destinations` gives for it."""
        rows = self._apply_schema(rows)
        # `read` returns this empty frame for a partition that receives no rows.
        self._write_file(self.directory / SCHEMA_FILE_NAME, rows.clear())
        groups = rows.with_columns(_destination=destinations).partition_by(
            "_destination", include_key=False, as_dict=True
        )
        for (partition,), group in groups.items():
            self.write(partition, group, writer_index)

    def read(self, partition: int, columns: list[str] | None = None) -> pl.DataFrame:
        """Return `columns` (by default all) of `partition`, in order of writer index."""
        paths = sorted((self.directory / str(partition)).glob("*.arrow"))
        frames = [
            pl.read_ipc(path.read_bytes(), columns=columns)
            for path in paths or [self.directory / SCHEMA_FILE_NAME]
        ]
        return pl.concat(frames, rechunk=True)

    def delete_files(self, partition: int | None = None) -> None:
        """Delete the files of `partition`, or of the whole table if it is None."""
        remove_path(self.directory if partition is None else self.directory / str(partition))

    def _apply_schema(self, rows: pl.DataFrame) -> pl.DataFrame:
        if self.schema is None or rows.schema == self.schema:
            return rows
        return rows.select(self.schema.names()).cast(self.schema)

    def _write_file(self, path: Path, rows: pl.DataFrame) -> None:
        # Serialize in memory, so that a full disk raises OSError and not a Polars error.
        buffer = io.BytesIO()
        rows.rechunk().write_ipc(buffer, compression="lz4")
        # No `parents=True`: a worker that outlives its build must not recreate the scratch root.
        self.directory.mkdir(exist_ok=True)
        path.parent.mkdir(exist_ok=True)
        # Rename at the end, so that a killed worker leaves no truncated `.arrow` file.
        temporary_path = path.with_name(uuid4().hex)
        temporary_path.write_bytes(buffer.getbuffer())
        temporary_path.replace(path)


def concatenate_on_disk(
    directory: Path, chunks: Iterable[NDArray[Any]], dtype: DTypeLike
) -> NDArray[Any]:
    """Write the 1-D `chunks` to a new `.npy` file in `directory`, and return a read-only map of it.

    Only one chunk is in memory at a time.
    """
    path = directory / f"{uuid4().hex}.npy"
    header = npy.header_data_from_array_1_0(np.empty(0, dtype))
    length = 0
    with path.open("wb") as file:
        # NumPy pads the header for any length, so it can be overwritten once that is known.
        npy.write_array_header_1_0(file, header)
        for chunk in chunks:
            file.write(np.ascontiguousarray(chunk, dtype).data)
            length += len(chunk)
        file.seek(0)
        npy.write_array_header_1_0(file, {**header, "shape": (length,)})
    return np.asarray(np.load(path, mmap_mode="r"))


def encode_fixed_width(strings: pl.Series, width: int) -> NDArray[np.bytes_]:
    """Return `strings` as UTF-8 in an array of dtype `S{width}`, without creating Python objects.

    No string may be longer than `width` bytes.

    >>> encode_fixed_width(pl.Series(["é", "abc"]), 3).tolist() == ["é".encode(), b"abc"]
    True
    """
    padded = pc.ascii_rpad(strings.to_arrow().cast(pa.large_string()), width, "\0")
    _validity, _offsets, content = padded.buffers()
    return np.frombuffer(content or b"", f"S{width}", len(strings))

"""Partitioning the store: into slices of its files, and into ranges of user names and of ids."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pyarrow.parquet as pq

from subatlas_loaders.common.machine import THREAD_COUNT
from subatlas_loaders.readers.fields import RECORD_SCHEMA
from subatlas_loaders.store.record_files import scan_records

RECORDS_PER_PARTITION = 1_000_000
MIN_RECORDS_PER_PARTITION = 20_000
PREFERRED_MAX_PARTITION_COUNT = 128
"""A shuffle writes partition_count ** 2 files, so past this, partitions grow if memory allows."""
PEAK_BYTES_PER_RECORD = 500
"""The peak memory of a task, for each record in its partition."""
RECORDS_PER_SAMPLE = 2000
"""Range boundaries are estimated from one record in this many."""


class RecordFile(NamedTuple):
    """One Parquet file of the store."""

    path: Path
    part_index: int
    row_count: int

    def read(
        self, columns: Sequence[str] | None = None, max_row_count: int | None = None
    ) -> pl.DataFrame:
        """Return `columns` of the first `max_row_count` records. None means all."""
        records = scan_records([self.path]).select(columns or RECORD_SCHEMA.names())
        return records.slice(0, max_row_count).collect(engine="in-memory")


@dataclass(frozen=True)
class StoreSlice:
    """Consecutive files that one task reads. A record's address is its slice and its row there."""

    files: list[RecordFile]

    def iter_files(self) -> Iterator[tuple[int, RecordFile]]:
        """Yield the slice row at which each file starts, and the file."""
        first_row = 0
        for file in self.files:
            yield first_row, file
            first_row += file.row_count

    def fetch_columns(self, posts: pl.DataFrame, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        """Yield `posts` in one batch for each file, with `row` replaced by the stored `columns`.

        The first batch is empty, so that a consumer always gets the schema.
        """
        posts = posts.sort("row")
        yield posts.clear().drop("row").hstack(RECORD_SCHEMA.to_frame().select(columns))
        for first_row, file in self.iter_files():
            row_range = [first_row, first_row + file.row_count]
            start, end = posts["row"].to_numpy().searchsorted(row_range).tolist()
            if end > start:
                batch = posts[start:end]
                yield batch.drop("row").hstack(file.read(columns)[batch["row"] - first_row])


@dataclass(frozen=True)
class KeyRanges:
    """A range partitioning of strings. Concatenating sorted partitions gives a sorted whole."""

    boundaries: list[str]
    """The lowest key of each partition after the first."""

    def __len__(self) -> int:
        return len(self.boundaries) + 1

    def find_partitions(self, keys: pl.Series) -> pl.Series:
        """Return the partition index of each of `keys`."""
        return pl.Series(self.boundaries, dtype=pl.String).search_sorted(keys, "right")

    @staticmethod
    def from_sample(sample: pl.Series, partition_count: int) -> "KeyRanges":
        """Split at the quantiles of `sample`, into at most `partition_count` ranges.

        >>> KeyRanges.from_sample(pl.Series(list("fedcba")), 3)
        KeyRanges(boundaries=['c', 'e'])
        """
        keys = sample.drop_nulls().sort()
        if keys.is_empty():
            return KeyRanges([])
        indices = [len(keys) * index // partition_count for index in range(1, partition_count)]
        return KeyRanges(sorted(set(keys.gather(indices))))


class Partitioning(NamedTuple):
    """The three ways in which a corpus divides its records."""

    slices: list[StoreSlice]
    user_ranges: KeyRanges
    id_ranges: KeyRanges


def describe_files(paths: Sequence[Path]) -> list[RecordFile]:
    """Read the row count of each of `paths`. Files in one directory share a part index."""
    part_directories = dict.fromkeys(path.parent for path in paths)
    part_indices = {directory: index for index, directory in enumerate(part_directories)}
    return [
        RecordFile(path.resolve(), part_indices[path.parent], pq.read_metadata(path).num_rows)
        for path in paths
    ]


def plan_partitions(paths: Sequence[Path], memory_bytes: int) -> Partitioning:
    """Partition the record files at `paths` so that the concurrent tasks fit in `memory_bytes`."""
    files = describe_files(paths)
    record_count = sum(file.row_count for file in files)
    preferred_size = max(RECORDS_PER_PARTITION, record_count // PREFERRED_MAX_PARTITION_COUNT)
    max_size = max(
        memory_bytes // (THREAD_COUNT * PEAK_BYTES_PER_RECORD), MIN_RECORDS_PER_PARTITION
    )
    partition_size = min(preferred_size, max_size)
    slices = _group_files(files, partition_size)
    if record_count <= partition_size:
        return Partitioning(slices, KeyRanges([]), KeyRanges([]))
    partition_count = ceil(record_count / partition_size)
    sample = pl.concat(
        file.read(("author", "id", "parent_id"), 1 + file.row_count // RECORDS_PER_SAMPLE)
        for file in files
    )
    return Partitioning(
        slices,
        KeyRanges.from_sample(sample["author"].str.to_lowercase(), partition_count),
        KeyRanges.from_sample(sample["id"].append(sample["parent_id"]), partition_count),
    )


def _group_files(files: Sequence[RecordFile], max_row_count: int) -> list[StoreSlice]:
    """Group consecutive `files` into slices. Only a single file can exceed `max_row_count`."""
    slices = [StoreSlice([])]
    row_count = 0
    for file in files:
        if row_count and row_count + file.row_count > max_row_count:
            slices.append(StoreSlice([]))
            row_count = 0
        slices[-1].files.append(file)
        row_count += file.row_count
    return slices

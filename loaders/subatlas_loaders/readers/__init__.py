"""Conversion of any input file to a stream of normalised records.

`source` decompresses and decodes, and `formats` picks a reader (`json_records` or `tables`), which
samples the columns. `mapping` assigns columns to fields, the reader yields those as text, and
`fields` parses them. A new format needs only a reader.

The message of an `InvalidInputError` from this package usually has no subject ("is empty."): the
caller prefixes the name of the file.
"""

from collections.abc import Generator
from contextlib import closing
from pathlib import Path

from subatlas_loaders.common.errors import InvalidInputError
from subatlas_loaders.readers.batch import (
    ColumnMapping,
    FormatReader,
    ParsedBatch,
    ReadOptions,
    SampledColumn,
)
from subatlas_loaders.readers.columns import parse_column_choices
from subatlas_loaders.readers.exports import (
    ACTIVITY_COLUMNS,
    ACTIVITY_CSV_HEADER,
    ACTIVITY_PARQUET_KEY,
    RECOMMENDATION_COLUMNS,
)
from subatlas_loaders.readers.fields import normalise_batch
from subatlas_loaders.readers.formats import open_reader
from subatlas_loaders.readers.mapping import map_columns
from subatlas_loaders.readers.prefetch import iter_prefetched
from subatlas_loaders.readers.source import InputSource, decompress_bytes

__all__ = [
    "ACTIVITY_COLUMNS",
    "ACTIVITY_CSV_HEADER",
    "ACTIVITY_PARQUET_KEY",
    "ParsedBatch",
    "ReadOptions",
    "decompress_bytes",
    "inspect_source",
    "parse_column_choices",
    "read_batches",
]


def inspect_source(source: InputSource, options: ReadOptions) -> tuple[FormatReader, ColumnMapping]:
    """Choose a reader and a column mapping from the start of `source`.

    Partition directories count as constant columns. Raises `InvalidInputError` if the format is
    unsupported, or a required column is missing or ambiguous.
    """
    reader = open_reader(source, options)
    column_names = [column.name for column in reader.columns]
    if column_names == RECOMMENDATION_COLUMNS:
        raise InvalidInputError(
            "holds recommendations from `recommend --all`, which are not activity."
        )
    row_count = len(reader.columns[0].values)
    partition_columns = [
        SampledColumn(name, [value] * row_count, is_constant=True)
        for name, value in source.partitions.items()
        if name not in column_names
    ]
    return reader, map_columns([*reader.columns, *partition_columns], options, reader.is_nested)


def read_batches(
    reader: FormatReader,
    mapping: ColumnMapping,
    scratch_directory: Path,
    subreddits: frozenset[str] | None,
) -> Generator[ParsedBatch, None, None]:
    """Yield the records of `reader`, reading one batch ahead in a thread.

    Temporary files go in `scratch_directory`. Records outside `subreddits` (lower-case names; None
    for all) may be dropped before parsing, and are then counted as skipped.
    """
    raw_batches = reader.read(mapping, scratch_directory, subreddits)
    with closing(iter_prefetched(raw_batches, depth=1)) as prefetched_batches:
        for raw_batch in prefetched_batches:
            yield normalise_batch(raw_batch, mapping)

"""The types that pass from a reader to `mapping` and `fields`, and from there to the store."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

import polars as pl

OTHER_SUBREDDIT = "other subreddit"
"""The skip reason of a record that a subreddit filter excludes."""
SAMPLE_ROW_COUNT = 500
"""The number of leading rows from which the column mapping is inferred."""
ENCLOSING_OFFSET = "enclosing_offset"
"""A column of a `RawBatch`: the distance in rows back to the record that encloses this one."""

SampleValues = list[str | None]
RecordKind = Literal["comment", "submission", "count", "subreddit"]


@dataclass(frozen=True)
class ReadOptions:
    """The options of `ingest` that resolve ambiguities in a file."""

    columns: Mapping[str, str] = field(default_factory=dict)
    """Explicit assignments, from a field to a column name or a 1-based position."""
    ignored_columns: tuple[str, ...] = ()
    encoding: str | None = None
    date_format: str | None = None
    default_subreddit: str | None = None
    add_overlapping: bool = False

    def to_dict(self) -> dict[str, str]:
        """Return the non-empty options that affect the records, as the manifest stores them."""
        options = vars(self) | {"ignored_columns": ", ".join(self.ignored_columns)}
        string_options = {
            name: value for name, value in options.items() if value and isinstance(value, str)
        }
        return {**self.columns, **string_options}


class SampledColumn(NamedTuple):
    """A column of an input file, with a sample of its values."""

    name: str
    """In JSON and in a Parquet struct, a dotted path."""
    values: SampleValues
    """The values of the first `SAMPLE_ROW_COUNT` rows, as text."""
    is_constant: bool = False
    """True for a partition, such as a directory `subreddit=nba/`."""


@dataclass(frozen=True)
class ColumnMapping:
    """The assignment of a file's columns to record fields."""

    columns: Sequence[SampledColumn]
    column_indices: dict[str, list[int]]
    """For each field, its indices in `columns`. Each row uses the first that has a value."""
    default_kind: RecordKind
    """The kind of a row whose values do not determine one."""
    options: ReadOptions
    is_reddit_schema: bool = False
    deleted_authors: tuple[str, ...] = ()
    """Placeholders, such as `None`, that denote a deleted account in this file."""

    @property
    def file_column_indices(self) -> dict[str, list[int]]:
        """`column_indices` without the partition columns, which a reader does not supply."""
        file_column_indices = {}
        for field_name, indices in self.column_indices.items():
            if file_indices := [index for index in indices if not self.columns[index].is_constant]:
                file_column_indices[field_name] = file_indices
        return file_column_indices

    def get_column_name(self, field_name: str) -> str:
        """Return the name of the first column of `field_name`, or `field_name` if it has none."""
        indices = self.column_indices.get(field_name)
        return self.columns[indices[0]].name if indices else field_name


class RejectedRow(NamedTuple):
    """A malformed line or record, for `rejected.jsonl`."""

    line_number: int
    """1-based. In a table it counts rows, so blank lines and quoted line breaks can shift it."""
    reason: str
    content: str


@dataclass(frozen=True)
class RawBatch:
    """Consecutive rows from a reader, before their values are parsed."""

    rows: pl.DataFrame
    """The column `line`, each mapped field as text, and for nested JSON `ENCLOSING_OFFSET`."""
    rejections: list[RejectedRow] = field(default_factory=list)
    filtered_count: int = 0
    """The number of lines of other subreddits that were dropped without being parsed."""


@dataclass(frozen=True)
class ParsedBatch:
    """The parsed records of a `RawBatch`, with its rejected and skipped rows."""

    records: pl.DataFrame
    """Has the schema `fields.RECORD_SCHEMA`."""
    rejections: list[RejectedRow]
    skipped_counts: dict[str, int]
    """The number of skipped rows, by reason."""
    unparsed_counts: dict[str, int]
    """For each optional field, the number of records in which an invalid value became null."""


class FormatReader(Protocol):
    """A reader of one file format. Constructing it reads only a sample of the file."""

    columns: list[SampledColumn]
    is_nested: bool
    """Whether any sampled record is nested in another."""

    def read(
        self, mapping: ColumnMapping, scratch_directory: Path, subreddits: frozenset[str] | None
    ) -> Iterator[RawBatch]:
        """Yield the fields in `mapping` as text. Records outside `subreddits` may be dropped."""

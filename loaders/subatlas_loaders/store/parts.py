"""Staging: converting one input file into a part directory, without changing the manifest.

It runs in a local thread or on a cluster worker. `ingest` then commits the result.
"""

import hashlib
import json
import shlex
from collections import Counter
from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import mkdtemp

import polars as pl

from subatlas_loaders.common.errors import InvalidInputError
from subatlas_loaders.common.files import fsync_path, remove_path
from subatlas_loaders.common.progress import ProgressCallback
from subatlas_loaders.readers import ParsedBatch, ReadOptions, inspect_source, read_batches
from subatlas_loaders.readers.batch import ColumnMapping
from subatlas_loaders.readers.exports import is_exported_activity
from subatlas_loaders.readers.fields import OTHER_RECORD_TYPE
from subatlas_loaders.readers.mapping import describe_mapping
from subatlas_loaders.readers.nested_json import TEXT_FIELDS
from subatlas_loaders.readers.source import InputFile, get_fingerprint, get_location, open_source
from subatlas_loaders.store.erased_records import RecordHashes
from subatlas_loaders.store.manifest import REJECTED_FILE, Part, get_record_file_name
from subatlas_loaders.store.record_files import has_text, remove_text, write_records
from subatlas_loaders.store.record_filter import RecordFilter
from subatlas_loaders.store.redaction import drop_forgotten_records, hash_forgotten_records
from subatlas_loaders.store.tombstones import FORGOTTEN_AUTHOR, Tombstones

BYTES_PER_RECORD_FILE = 32 * 2**20
PART_ID_LENGTH = 20
# A file is refused without reading further once its rejections exceed both limits.
MAX_REJECTED_COUNT = 20_000
MAX_REJECTED_SHARE = 0.9


@dataclass
class IngestReport:
    """Record counts of an ingest. `records` is the sum of `kept`, `rejected` and `skipped`."""

    records: int = 0
    kept: int = 0
    rejected: int = 0
    skipped: dict[str, int] = field(default_factory=dict)
    """The number of valid records that were not stored, by reason."""
    unparsed: dict[str, int] = field(default_factory=dict)
    """For each optional field, such as `score`, how many bad values became null."""
    failures: list[str] = field(default_factory=list)
    """One message for each refused file, whose records are not counted."""

    def add_counts(
        self, kept: int, rejected: int, skipped: dict[str, int], unparsed: dict[str, int]
    ) -> None:
        self.unparsed = dict(Counter(self.unparsed) + Counter(unparsed))
        self.records += kept + rejected + sum(skipped.values())
        self.kept += kept
        self.rejected += rejected
        self.skipped = dict(Counter(self.skipped) + Counter(skipped))


@dataclass(frozen=True)
class IngestOptions:
    """Everything that staging needs besides the file. It is pickled for cluster workers."""

    read_options: ReadOptions
    tombstones: Tombstones
    keep_text: bool
    simulated: bool
    record_filter: RecordFilter

    def describe_filters(self, salt: str) -> dict[str, str]:
        """Return `record_filter` as `Part.filters` stores it, with `salt` in its hash."""
        if self.record_filter.keeps_all:
            return {}
        return {make_part_id(salt, self.record_filter.digest): str(self.record_filter)}


@dataclass(frozen=True)
class StagedPart:
    """A part that is written, but not yet in the store."""

    part: Part
    directory: Path
    mapping_description: str
    """Which column became which field. Empty for Reddit's own schema."""
    unparsed_counts: dict[str, int]
    """For each optional field, how many values could not be parsed."""
    first_rejection: str
    """The line number and reason of the first rejected record, or an empty string."""
    erased_hashes: list[RecordHashes] = field(default_factory=list)
    """Hashes of the file's records by forgotten users, which were not written."""

    @property
    def record_files(self) -> list[Path]:
        return self.part.list_record_files(self.directory)


StagingResults = Generator[tuple[InputFile, StagedPart | InvalidInputError], None, None]
"""Each input file with its staged part, or with the error that refuses it."""


def make_part_id(*components: str) -> str:
    """Return a short hash of `components`."""
    return hashlib.sha256("\n".join(components).encode()).hexdigest()[:PART_ID_LENGTH]


def stage_part(
    path: InputFile,
    name: str,
    staging_directory: Path,
    options: IngestOptions,
    advance: ProgressCallback = lambda _: None,
) -> StagedPart | InvalidInputError:
    """Write the records of `path` to a new subdirectory of `staging_directory`.

    `name` is the path as the user gave it, and `advance` receives progress in bytes. An
    `InvalidInputError` is returned, not raised, and its message continues a sentence that starts
    with `name`.
    """
    # Each attempt has its own directory, so that a cluster's retry cannot collide with it.
    attempt_directory = Path(mkdtemp(dir=staging_directory))
    try:
        return _write_part(path, name, attempt_directory, options, advance)
    except InvalidInputError as error:
        remove_path(attempt_directory)
        return InvalidInputError(str(error))  # Some subclasses do not survive pickling.


def _write_part(
    path: InputFile,
    name: str,
    staging_directory: Path,
    options: IngestOptions,
    advance: ProgressCallback,
) -> StagedPart:
    """Do the work of `stage_part`, raising `InvalidInputError` if the file is refused."""
    fingerprint = get_fingerprint(path)
    writer = PartWriter(staging_directory / "part", name, options)
    with open_source(path, options.read_options.encoding, advance) as source:
        reader, mapping = inspect_source(source, options.read_options)
        if source.is_read_by_range and mapping.is_reddit_schema and not options.keep_text:
            non_text_indexes = {
                field_name: index
                for field_name, index in mapping.column_indices.items()
                if field_name not in TEXT_FIELDS
            }
            writer.text_dropped = non_text_indexes != mapping.column_indices
            mapping = replace(
                mapping, column_indices=non_text_indexes
            )  # Text is most of the download.
        batches = read_batches(reader, mapping, staging_directory, options.record_filter.subreddits)
        with closing(batches):
            writer.write(batches)
        _check_has_activity(writer, mapping)
        sha256 = source.get_sha256()

    content_id = sha256[:PART_ID_LENGTH] if sha256 else make_part_id(fingerprint or name)
    if source.partitions:
        content_id = make_part_id(content_id, json.dumps(source.partitions, sort_keys=True))
    filters = options.describe_filters(sha256 or "")
    counts = writer.counts
    part = Part(
        id=make_part_id(content_id, *filters) if filters else content_id,
        source=name,
        fingerprint=fingerprint,
        record_count=counts.records,
        kept_count=counts.kept,
        rejected_count=counts.rejected,
        skipped_counts=counts.skipped,
        record_file_count=writer.file_count,
        text_dropped=writer.text_dropped,
        simulated=options.simulated,
        lacks_ids=writer.lacks_ids,
        sha256=sha256,
        filters=filters,
        content_ids=[content_id],
        read_options=options.read_options.to_dict(),
        is_export=is_exported_activity(get_location(path), source.head),
    )
    is_guessed = not mapping.is_reddit_schema or "record_type" in mapping.column_indices
    description = describe_mapping(mapping) if is_guessed or mapping.deleted_authors else ""
    return StagedPart(
        part,
        staging_directory / "part",
        description,
        counts.unparsed,
        writer.first_rejection,
        writer.erased_hashes,
    )


def _check_has_activity(writer: "PartWriter", mapping: ColumnMapping) -> None:
    """Raise `InvalidInputError` if the file is empty, mostly malformed, or not activity."""
    counts = writer.counts
    if not counts.records:
        raise InvalidInputError("holds no records.")
    writer.check_rejections(counts.records / 2)
    if counts.skipped.get(OTHER_RECORD_TYPE) == counts.records - counts.rejected:
        column = mapping.get_column_name("record_type")
        raise InvalidInputError(
            f"has no comment or post in its column {column}, and other events may not be activity. "
            f"Remove the rows that are not, and give --ignore-column {shlex.quote(column)}."
        )


class PartWriter:
    """Writes batches to `directory` as Parquet files of about equal size, and logs rejections."""

    def __init__(self, directory: Path, source: str, options: IngestOptions) -> None:
        self.counts = IngestReport()
        self.file_count = 0
        self.text_dropped = False
        self.lacks_ids = False
        self.first_rejection = ""
        self.erased_hashes: list[RecordHashes] = []
        self._directory = directory
        self._source = source
        self._options = options
        self._buffered_records: list[pl.DataFrame] = []

    def write(self, batches: Iterable[ParsedBatch]) -> None:
        """Filter and write all `batches`.

        Raises `InvalidInputError` if too many records are rejected.
        """
        self._directory.mkdir()
        tombstones = self._options.tombstones
        for batch in batches:
            selected, filtered_counts = self._options.record_filter.filter_records(batch.records)
            records = selected
            if tombstones.has_entries:
                # Hash the whole batch: another filter may later keep an anonymous copy.
                if len(hashes := hash_forgotten_records(batch.records, tombstones)):
                    self.erased_hashes.append(hashes)
                records = drop_forgotten_records(selected, tombstones)
            skipped = Counter(batch.skipped_counts) + Counter(filtered_counts)
            skipped[FORGOTTEN_AUTHOR] += selected.height - records.height
            self.counts.add_counts(
                records.height, len(batch.rejections), skipped, batch.unparsed_counts
            )
            if batch.rejections:
                self._write_rejections(batch)
            self.check_rejections(max(MAX_REJECTED_COUNT, MAX_REJECTED_SHARE * self.counts.records))
            if records.height:
                self._add_records(records)
        if self._buffered_records:
            self._write_record_file()

    def check_rejections(self, limit: float) -> None:
        """Raise `InvalidInputError` if more than `limit` records have been rejected."""
        if self.counts.rejected > limit:
            raise InvalidInputError(
                f"is mostly malformed: {self.counts.rejected:,} of {self.counts.records:,} "
                f"records, such as {self.first_rejection}."
            )

    def _add_records(self, records: pl.DataFrame) -> None:
        self.lacks_ids |= (records["id"].is_null() & (records["kind"] != "subreddit")).any()
        if not self._options.keep_text and has_text(records):
            self.text_dropped = True
            records = remove_text(records)
        self._buffered_records.append(records)
        if sum(frame.estimated_size() for frame in self._buffered_records) >= BYTES_PER_RECORD_FILE:
            fsync_path(self._write_record_file())  # An fsync now overlaps with reading.

    def _write_record_file(self) -> Path:
        file = self._directory / get_record_file_name(self.file_count)
        write_records(pl.concat(self._buffered_records), file)
        self.file_count += 1
        self._buffered_records.clear()
        return file

    def _write_rejections(self, batch: ParsedBatch) -> None:
        """Append the rejections of `batch` to `REJECTED_FILE`, with their content if allowed."""
        self.text_dropped |= not self._options.keep_text
        with (self._directory / REJECTED_FILE).open("a") as rejections_file:
            for line, reason, content in sorted(batch.rejections):
                self.first_rejection = self.first_rejection or f"line {line:,} ({reason})"
                entry = {"file": self._source, "line": line, "reason": reason}
                if self._options.keep_text and not self._options.tombstones.is_mentioned_in(
                    content
                ):
                    entry["content"] = content
                print(json.dumps(entry), file=rejections_file)

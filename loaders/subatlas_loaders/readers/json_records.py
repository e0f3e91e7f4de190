"""The reader of JSON files.

It has two paths. On the fast path, msgspec decodes a flat line directly into the mapped fields. A
line that fails there takes the slow path: it is parsed in full and searched by `nested_json`.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, compress
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from subatlas_loaders.common.errors import InvalidInputError
from subatlas_loaders.readers.batch import (
    ENCLOSING_OFFSET,
    SAMPLE_ROW_COUNT,
    ColumnMapping,
    RawBatch,
    ReadOptions,
    RejectedRow,
    SampledColumn,
)
from subatlas_loaders.readers.columns import FIELDS, REDDIT_KEYS
from subatlas_loaders.readers.json_text import JsonChunk, parse_object, split_json
from subatlas_loaders.readers.mapping import MissingColumnsError
from subatlas_loaders.readers.nested_json import JsonObject, JsonRecord, RecordFinder
from subatlas_loaders.readers.prefetch import iter_prefetched
from subatlas_loaders.readers.source import InputSource

LINES_PER_BATCH = 40_000
BYTES_PER_BATCH = 64 * 2**20
MAX_LINES_WITHOUT_RECORD = 20 * SAMPLE_ROW_COUNT
"""Sampling stops if this many leading lines contain no record."""
PREFETCHED_BLOCK_COUNT = 4
NON_COMMENT_KEYS = {
    "title",
    "selftext",
    "display_name",
    "over18",
    "public_description",
    "subscribers",
}
UNSUPPORTED_KEY_PATTERN = re.compile(r'[."\\\x00-\x1f]')
"""Disables the fast path: a dot denotes nesting, and msgspec rejects keys that need escaping."""
LONE_SURROGATE_PATTERN = re.compile("[\ud800-\udfff]")

JsonScalar = str | int | float | bool | None  # The type of a key can change within one file.


class ArcticShiftMeta(msgspec.Struct, frozen=True, gc=False):
    """The `_meta` object that Arctic Shift adds to a record."""

    was_deleted_later: JsonScalar = None


class JsonReader:
    """The `FormatReader` of JSON lines, arrays and documents."""

    def __init__(self, source: InputSource, options: ReadOptions) -> None:
        self._source = source
        self._finder = RecordFinder(options)
        self._chunks = split_json(source.head, self._iter_blocks())
        self._sampled_chunks: list[JsonChunk] = []
        self._sampled_objects: list[JsonObject] = []
        self._is_sampling = True
        records = self._sample_records()
        keys = dict.fromkeys(key for record in records for key in record.values)
        if not any(self._sampled_objects):
            raise InvalidInputError(
                "holds no records: its first lines are malformed, or not JSON objects."
            )
        if not keys:
            raise MissingColumnsError(
                "is a JSON object that maps each name to a list, a layout that does not say which "
                "names are users. Write one row for each pair, with the columns author,subreddit."
            )
        self.columns = [
            SampledColumn(key, [_to_text(record.values.get(key)) for record in records])
            for key in keys
        ]
        self.is_nested = any(record.enclosing_index is not None for record in records)

    def read(
        self, mapping: ColumnMapping, scratch_directory: Path, subreddits: frozenset[str] | None
    ) -> Iterator[RawBatch]:
        """Yield the fields in `mapping`. A dump's lines outside `subreddits` are not parsed."""
        parser = _JsonBatchParser(mapping, self._finder, self._sampled_objects)
        # The filter looks for the literal key "subreddit", which an option could override.
        can_filter = mapping.is_reddit_schema and not mapping.options.to_dict()
        filter_pattern = _build_subreddit_pattern(subreddits) if subreddits and can_filter else None
        self._is_sampling = False
        try:
            for line_numbers, texts in chain(self._sampled_chunks, self._chunks):
                parser.add_lines(line_numbers, texts, filter_pattern)
                if parser.is_full:
                    yield parser.take_batch()
            yield parser.take_batch()
        finally:
            self._chunks.close()

    def _sample_records(self) -> list[JsonRecord]:
        """Return the first `SAMPLE_ROW_COUNT` records, and save the consumed chunks for `read`."""
        records: list[JsonRecord] = []
        for chunk in self._chunks:
            self._sampled_chunks.append(chunk)
            for text in chunk.texts:
                with suppress(ValueError, RecursionError):
                    json_object = parse_object(text)
                    self._sampled_objects.append(json_object)
                    records += self._finder.find_records(json_object)
                if len(records) >= SAMPLE_ROW_COUNT:
                    return records[:SAMPLE_ROW_COUNT]
            if chunk.line_numbers[-1] >= MAX_LINES_WITHOUT_RECORD and not records:
                break
        return records

    def _iter_blocks(self) -> Iterator[bytes]:
        """Yield the source's blocks. After sampling, a thread decompresses them ahead."""
        blocks = self._source.iter_blocks()
        while self._is_sampling and (block := next(blocks, None)):
            yield block
        yield from iter_prefetched(blocks, depth=PREFETCHED_BLOCK_COUNT)


class _JsonBatchParser:
    """Accumulates JSON lines from both the fast and the slow path into a `RawBatch`."""

    def __init__(
        self, mapping: ColumnMapping, finder: RecordFinder, sampled_objects: list[JsonObject]
    ) -> None:
        self._finder = finder
        self._is_reddit_schema = mapping.is_reddit_schema
        self._keys_by_field = {
            field: [mapping.columns[index].name for index in indices]
            for field, indices in mapping.file_column_indices.items()
        }
        # `mapping` has classified the sampled keys by their values. A key that first appears after
        # the sample is classified by its name alone.
        self._classified_keys = {column.name for column in mapping.columns}
        self._classified_keys.update(mapping.options.ignored_columns)
        if mapping.is_reddit_schema:
            for field, keys in REDDIT_KEYS.items():
                unsampled_keys = [
                    key for key in keys if key not in self._classified_keys and key != "_meta"
                ]
                self._keys_by_field[field] = self._keys_by_field.get(field, []) + unsampled_keys
        self._resolve_keys = lru_cache(2**12)(self._resolve_keys_uncached)
        self._attribute_by_key: dict[str, str] = {}
        self._decode_line = self._build_decoder(sampled_objects)
        self._start_batch()

    @property
    def is_full(self) -> bool:
        row_count = len(self._decoded_lines) + len(self._slow_path_rows) + len(self._rejections)
        return row_count >= LINES_PER_BATCH or self._byte_count >= BYTES_PER_BATCH

    def add_lines(
        self, line_numbers: Sequence[int], texts: list[bytes], filter_pattern: str | None
    ) -> None:
        """Parse `texts` into the current batch, except for those that `filter_pattern` excludes."""
        if filter_pattern:
            candidate_mask = _get_candidate_mask(texts, filter_pattern)
            self._filtered_count += len(texts) - sum(candidate_mask)
            line_numbers = list(compress(line_numbers, candidate_mask))
            texts = list(compress(texts, candidate_mask))
        self._byte_count += sum(map(len, texts))
        start = 0
        remaining_texts = iter(texts)
        while start < len(texts):
            # `extend(map(...))` runs without a Python loop. It stops at the first line that fails
            # and keeps the earlier results, so the number appended gives that line's index.
            previous_count = len(self._decoded_lines)
            if self._decode_line:
                with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
                    self._decoded_lines.extend(map(self._decode_line, remaining_texts))
            end = start + len(self._decoded_lines) - previous_count
            self._decoded_line_numbers += line_numbers[start:end]
            if end < len(texts):
                self._parse_on_slow_path(line_numbers[end], texts[end])
            start = end + 1

    def take_batch(self) -> RawBatch:
        """Return the accumulated rows in line order, and start a new batch."""
        column_by_key = {}
        for key, attribute in self._attribute_by_key.items():
            values = list(map(attrgetter(attribute), self._decoded_lines))
            if values.count(None) < len(values):
                column_by_key[key] = pl.Series(values, strict=False).cast(pl.String)
        field_columns = (
            pl.coalesce(columns).alias(field)
            for field, keys in self._keys_by_field.items()
            if (columns := [column_by_key[key] for key in keys if key in column_by_key])
        )
        rows = pl.select(*field_columns, line=pl.Series(self._decoded_line_numbers, dtype=pl.Int64))
        if self._slow_path_rows:
            names = set[str]().union(*self._slow_path_rows)
            text_schema = {field: pl.String() for field in FIELDS if field in names}
            integer_schema = {
                name: pl.Int64() for name in ("line", ENCLOSING_OFFSET) if name in names
            }
            slow_path_rows = pl.from_dicts(self._slow_path_rows, {**text_schema, **integer_schema})
            # A stable sort keeps one line's records in pre-order, as `ENCLOSING_OFFSET` requires.
            rows = pl.concat([rows, slow_path_rows], how="diagonal")
            rows = rows.sort("line", maintain_order=True)
        batch = RawBatch(rows, self._rejections, self._filtered_count)
        self._start_batch()
        return batch

    def _build_decoder(self, sampled_objects: list[JsonObject]) -> Callable[[bytes], object] | None:
        """Build the fast-path decoder for lines like `sampled_objects`; None if there can be none.

        The decoder raises for any line that may contain nested records. This also fills
        `_attribute_by_key` with the attribute that holds each key in a decoded line.
        """
        common_keys = set(sampled_objects[0]).intersection(*sampled_objects)
        # Dotted paths can be left out: an object in place of a scalar fails the decoder.
        mapped_keys = {
            key for keys in self._keys_by_field.values() for key in keys if "." not in key
        }
        if common_keys >= {"link_id", "body"} and self._is_reddit_schema:
            mapped_keys -= NON_COMMENT_KEYS
        required_keys = mapped_keys & common_keys
        # Only Reddit writes `subreddit_id`, and it nests replies under only these two keys. In
        # any other file, every key has to be checked for nested objects.
        is_dump = self._is_reddit_schema and "subreddit_id" in sampled_objects[0]
        checked_keys = {"replies", "children"} if is_dump else set().union(*sampled_objects)
        declared_keys = mapped_keys | checked_keys
        if not required_keys or any(map(UNSUPPORTED_KEY_PATTERN.search, declared_keys)):
            return None

        meta_field = msgspec.field(name="_meta", default=ArcticShiftMeta())
        struct_fields: list[Any] = [("meta", ArcticShiftMeta, meta_field)]
        for key in declared_keys - {"_meta"}:
            attribute = f"key_{len(struct_fields)}"  # A key need not be a valid identifier.
            default = msgspec.NODEFAULT if key in required_keys else None
            value_type = JsonScalar if key in mapped_keys else JsonScalar | list[str]
            struct_fields.append((attribute, value_type, msgspec.field(name=key, default=default)))
            if key in mapped_keys:
                self._attribute_by_key[key] = attribute
        self._attribute_by_key["_meta.was_deleted_later"] = "meta.was_deleted_later"
        line_type = msgspec.defstruct(
            "Line", struct_fields, kw_only=True, gc=False, forbid_unknown_fields=not is_dump
        )
        decode = msgspec.json.Decoder(line_type).decode
        if "body" in common_keys:
            return decode
        # In a file of posts, "body" marks comments that a scraper added. Decoding b"" raises.
        return lambda text: decode(b"" if b'"body"' in text else text)

    def _start_batch(self) -> None:
        self._decoded_lines: list[object] = []
        self._decoded_line_numbers: list[int] = []
        self._slow_path_rows: list[dict[str, str | int | None]] = []
        self._rejections: list[RejectedRow] = []
        self._byte_count = 0
        self._filtered_count = 0

    def _parse_on_slow_path(self, line_number: int, text: bytes) -> None:
        """Add a row for each record in `text`, or a rejection if `text` is malformed."""
        try:
            records = self._finder.find_records(parse_object(text)) if text.strip() else []
        except (ValueError, RecursionError) as error:
            is_encoding_error = isinstance(error, UnicodeError)
            reason = "not UTF-8; see --encoding" if is_encoding_error else "malformed line"
            content = text.decode(errors="backslashreplace").rstrip("\r\n")
            if "was_deleted_later" in content:  # Deleted text is never stored, even if rejected.
                content = ""
            self._rejections.append(RejectedRow(line_number, reason, content))
            return
        for index, (values, enclosing_index) in enumerate(records):
            row: dict[str, str | int | None] = {"line": line_number}
            use_synonyms = enclosing_index is not None or not self._is_reddit_schema
            for field, key in self._resolve_keys(tuple(values), use_synonyms):
                row[field] = row.get(field) or _to_text(values[key])
            if enclosing_index is not None:
                row[ENCLOSING_OFFSET] = index - enclosing_index
            self._slow_path_rows.append(row)

    def _resolve_keys_uncached(
        self, record_keys: tuple[str, ...], use_synonyms: bool
    ) -> list[tuple[str, str]]:
        """Return (field, key) for each of `record_keys` that holds a field, in order of preference.

        With `use_synonyms`, keys that were not in the sample are matched by name.
        """
        pairs = [
            (field, key)
            for field, mapped_keys in self._keys_by_field.items()
            for key in mapped_keys
            if key in record_keys
        ]
        if not use_synonyms:
            return pairs
        for key in record_keys:
            field = self._finder.find_field(key)
            # The synonyms of these two fields are too vague to use without checking values.
            is_reliable = field not in ("record_type", "count") or key == "count"
            if field and is_reliable and key not in self._classified_keys:
                pairs.append((field, key))
        return pairs


def _to_text(value: object) -> str | None:
    """Return `value` as a string that is valid UTF-8, with NUL in place of lone surrogates."""
    if value is None:
        return None
    text = value if isinstance(value, str) else json.dumps(value)
    return text if text.isascii() else LONE_SURROGATE_PATTERN.sub("\0", text)


def _build_subreddit_pattern(subreddits: frozenset[str]) -> str:
    """Return a regex that matches every line of `subreddits`, and few others.

    It allows any case and prefix, and accepts every name that contains a Unicode escape.
    """
    names = "|".join(map(pl.escape_regex, subreddits))
    return rf'"subreddit"\s*:\s*"?\s*(?i:(?:[^"]*/)?(?:{names})(?-u:\b)|[^"]*\\u)'


def _get_candidate_mask(texts: list[bytes], filter_pattern: str) -> list[bool]:
    """Return True for each of `texts` that matches `filter_pattern` or cannot be checked by it."""
    lines = pl.Series(texts, dtype=pl.Binary).cast(pl.String, strict=False)
    has_subreddit_key = lines.str.contains('"subreddit"', literal=True)
    return (lines.str.contains(filter_pattern) | ~has_subreddit_key).fill_null(True).to_list()

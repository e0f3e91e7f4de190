"""Merging the records that two filters kept of one file, with no loss and no duplicate."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from subatlas_loaders.common.errors import InvalidInputError
from subatlas_loaders.store.manifest import Part, Store, get_record_file_name
from subatlas_loaders.store.parts import IngestOptions, StagedPart, make_part_id
from subatlas_loaders.store.record_files import has_text, read_records, remove_text, write_records

FILTER_COLUMNS = ("kind", "author", "subreddit", "created_utc")
"""All that a filter reads. Of the records that agree in these columns, it keeps all or none."""
NO_TEXT_PREFIX = "no-text:"
"""Marks a key of `Part.filters` whose records were stored without their text."""


def merge_filtered_parts(
    stored_part: Part, staged: StagedPart, store: Store, options: IngestOptions
) -> tuple[StagedPart, int] | None:
    """Add to `staged` the records of `stored_part` that it lacks. Both come from the same file.

    Returns the merged part and the number of staged records that were already stored, or None if
    `stored_part` has everything. Raises `InvalidInputError` if they were read with different
    options.
    """
    new_part = staged.part
    if stored_part.read_options != new_part.read_options:
        raise InvalidInputError(
            f"is in the store, read with other options ({stored_part.read_options or 'none'}). "
            f"Give the same ones, or run `subatlas remove {stored_part.id}` first."
        )
    stored_files = store.list_record_files([stored_part])
    already_stored_count = _count_matching_records(staged.record_files, stored_files)
    if not new_part.filters:
        return staged, already_stored_count
    lacks_text = stored_part.text_dropped or any(
        key.startswith(NO_TEXT_PREFIX) for key in stored_part.filters
    )
    adds_text = new_part.kept_count and lacks_text and options.keep_text
    if already_stored_count == new_part.kept_count and not adds_text:
        return None

    staged_keys = _read_sorted_keys(staged.record_files)
    kept_count = new_part.kept_count
    file_count = new_part.record_file_count
    skipped_counts = Counter(new_part.skipped_counts)
    text_dropped = new_part.text_dropped
    for path in stored_files:
        records = read_records(path).filter(~_is_in(_read_keys(path), staged_keys))
        if not records.height:
            continue
        if not options.keep_text:
            text_dropped |= stored_part.text_dropped or has_text(records)
            records = remove_text(records)
        write_records(records, staged.directory / get_record_file_name(file_count))
        kept_count += records.height
        file_count += 1
        # The new filter had counted these records as skipped.
        skipped_counts -= Counter(options.record_filter.filter_records(records)[1])

    filters = dict(new_part.filters)
    if kept_count > new_part.kept_count:
        prefix = NO_TEXT_PREFIX if stored_part.text_dropped and options.keep_text else ""
        stored_filters = stored_part.filters or {"": "everything"}
        filters = {prefix + key: text for key, text in stored_filters.items()} | filters
    merged_part = replace(
        new_part,
        id=make_part_id(new_part.content_ids[0], *sorted(filters), stored_part.id),
        record_count=kept_count + new_part.rejected_count + skipped_counts.total(),
        kept_count=kept_count,
        skipped_counts=dict(skipped_counts),
        record_file_count=file_count,
        text_dropped=text_dropped,
        lacks_ids=new_part.lacks_ids or stored_part.lacks_ids,
        filters=filters,
        content_ids=list(dict.fromkeys(new_part.content_ids + stored_part.content_ids)),
    )
    return replace(staged, part=merged_part), already_stored_count


def _count_matching_records(files: Sequence[Path], other_files: Sequence[Path]) -> int:
    """Return how many records in `files` have the key of a record in `other_files`."""
    other_keys = _read_sorted_keys(other_files)
    return sum(int(_is_in(_read_keys(path), other_keys).sum()) for path in files)


def _read_keys(path: Path) -> NDArray[np.uint64]:
    """Return a hash of `FILTER_COLUMNS` for each record in `path`."""
    return read_records(path, FILTER_COLUMNS).hash_rows().to_numpy()


def _read_sorted_keys(files: Sequence[Path]) -> NDArray[np.uint64]:
    keys = np.concatenate([np.empty(0, np.uint64), *map(_read_keys, files)])
    keys.sort()
    return keys


def _is_in(keys: NDArray[np.uint64], sorted_keys: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """Return `np.isin(keys, sorted_keys)`, without sorting `sorted_keys` again."""
    return sorted_keys.searchsorted(keys, "right") > sorted_keys.searchsorted(keys)

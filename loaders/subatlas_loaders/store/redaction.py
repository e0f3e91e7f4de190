"""Rewriting stored parts to remove forgotten users, or to remove text."""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from subatlas_loaders.common.files import create_scratch_directory, link_or_copy
from subatlas_loaders.common.progress import report_step
from subatlas_loaders.store.erased_records import (
    IS_ANONYMOUS,
    NO_HASHES,
    ErasedRecords,
    RecordHashes,
    hash_originals,
)
from subatlas_loaders.store.manifest import REJECTED_FILE, Part, Store
from subatlas_loaders.store.record_files import (
    FREE_TEXT_COLUMNS,
    read_records,
    remove_text,
    scan_records,
    write_records,
)
from subatlas_loaders.store.tombstones import (
    FORGOTTEN_AUTHOR,
    NAME_PATTERNS,
    PROFILE_PREFIX,
    WITHHELD,
    Tombstones,
    is_possible_word,
    redact_names,
)

RejectionEntry = dict[str, str]
"""One line of a part's `REJECTED_FILE`."""


def erase_from_store(store: Store, tombstones: Tombstones) -> int:
    """Remove the records and mentions of forgotten users, and return how many parts changed.

    A rewritten part moves to a new directory but keeps its id, by which `ingest` recognises its
    file. The caller holds the writer lock.
    """
    tombstone_count = tombstones.count
    stale_parts = [part for part in store.parts if part.tombstones_applied != tombstone_count]
    part_ids_to_redact = _find_parts_named_after_users(stale_parts, store, tombstones)
    erased = ErasedRecords(store, tombstones)
    # Persisted before any record is dropped, so that an interrupted run can still find its copies.
    stale_files = store.list_record_files(stale_parts)
    erased.add_hashes([_hash_forgotten_in_file(path, tombstones) for path in stale_files])

    def erase_records(records: pl.DataFrame) -> pl.DataFrame:
        records = records.filter(~erased.find_copies(records))
        records = drop_forgotten_records(records, tombstones)
        return records.with_columns(
            _redact_mentions(records[column], tombstones) for column in FREE_TEXT_COLUMNS
        )

    redact_rejection = partial(_redact_rejection, tombstones)
    changed_count = 0
    for part in store.parts:
        has_all_tombstones = part.tombstones_applied == tombstone_count
        if has_all_tombstones and part.erased_hashes_applied == len(erased):
            continue
        checked_part = replace(
            part.redact_path() if part.id in part_ids_to_redact else part,
            tombstones_applied=tombstone_count,
            erased_hashes_applied=len(erased),
        )
        if has_all_tombstones and not _has_erased_copies(part, store, erased):
            store.update_part(checked_part)
            continue
        revised_part = replace(checked_part, revision=part.revision + 1)
        with report_step(f"Erasing from part {part.id}"):
            if _rewrite_part(part, revised_part, store, erase_records, redact_rejection):
                changed_count += 1
            else:
                store.update_part(checked_part)
    return changed_count


def drop_text(part: Part, store: Store) -> bool:
    """Remove the text of records and rejected lines. Return True if `part` had any."""
    return not part.text_dropped and _rewrite_part(
        part,
        replace(part, text_dropped=True),
        store,
        remove_text,
        lambda entry: {key: value for key, value in entry.items() if key != "content"},
    )


def drop_forgotten_records(records: pl.DataFrame, tombstones: Tombstones) -> pl.DataFrame:
    """Return `records` without those by a forgotten user or on such a user's profile page."""
    authors = _list_forgotten(records["author"], tombstones)
    subreddits = records["subreddit"].drop_nulls().unique()
    profiles = [name for name in subreddits if tombstones.is_forgotten_profile(name)]
    is_forgotten = pl.col("author").is_in(authors) | pl.col("subreddit").is_in(profiles)
    return records.filter(~is_forgotten.fill_null(False))


def hash_forgotten_records(records: pl.DataFrame, tombstones: Tombstones) -> RecordHashes:
    """Return the hashes for `ErasedRecords` of those `records` whose author is forgotten."""
    authors = _list_forgotten(records["author"], tombstones)
    if not authors:
        return NO_HASHES
    return hash_originals(records.filter(pl.col("author").is_in(authors)), tombstones)


def _hash_forgotten_in_file(path: Path, tombstones: Tombstones) -> RecordHashes:
    if not _has_forgotten_author(path, tombstones):
        return NO_HASHES
    return hash_forgotten_records(read_records(path), tombstones)


def _has_forgotten_author(path: Path, tombstones: Tombstones) -> bool:
    return bool(_list_forgotten(read_records(path, ["author"])["author"], tombstones))


def _has_erased_copies(part: Part, store: Store, erased: ErasedRecords) -> bool:
    return any(
        erased.find_copies(scan_records([path]).filter(IS_ANONYMOUS).collect()).any()
        for path in store.list_record_files([part])
    )


def _find_parts_named_after_users(
    parts: list[Part], store: Store, tombstones: Tombstones
) -> set[str]:
    """Return the ids of those `parts` whose input path contains a forgotten name.

    A name that is also a word, such as `reddit`, counts only if a forgotten user has posted here.
    """
    names_by_part = {
        part.id: tombstones.find_names_in_path(f"{part.source} {part.last_path or ''}")
        for part in parts
    }
    if any(names_by_part.values()) and _has_forgotten_activity(store, tombstones):
        return {part_id for part_id, names in names_by_part.items() if names}
    return {
        part_id for part_id, names in names_by_part.items() if not all(map(is_possible_word, names))
    }


def _has_forgotten_activity(store: Store, tombstones: Tombstones) -> bool:
    """Return True if `store` has, or has had, a record by a forgotten user."""
    return any(part.skipped_counts.get(FORGOTTEN_AUTHOR) for part in store.parts) or any(
        _has_forgotten_author(path, tombstones) for path in store.list_record_files()
    )


def _rewrite_part(
    old_part: Part,
    new_part: Part,
    store: Store,
    edit_records: Callable[[pl.DataFrame], pl.DataFrame],
    edit_rejection: Callable[[RejectionEntry], RejectionEntry | None],
) -> bool:
    """Store the edited files of `old_part` as `new_part`, and return True.

    If neither a file nor the source name would change, store nothing and return False.
    `edit_rejection` returns None to drop an entry.
    """
    dropped_count = 0
    is_changed = new_part.source != old_part.source
    with create_scratch_directory(store.directory) as temporary_directory:
        directory = temporary_directory / "part"
        directory.mkdir()
        for path in store.list_record_files([old_part]):
            records = read_records(path)
            edited_records = edit_records(records)
            dropped_count += records.height - edited_records.height
            if edited_records.equals(records):
                link_or_copy(path, directory / path.name)
            else:
                write_records(edited_records, directory / path.name)
                is_changed = True
        rejections_path = store.get_part_directory(old_part) / REJECTED_FILE
        if rejections_path.exists():
            with rejections_path.open() as lines, (directory / REJECTED_FILE).open("w") as output:
                for entry in map(json.loads, lines):
                    edited_entry = edit_rejection(entry)
                    is_changed |= edited_entry != entry
                    if edited_entry:
                        print(json.dumps(edited_entry | {"file": new_part.source}), file=output)
        if is_changed:
            skipped = Counter(new_part.skipped_counts) + Counter({FORGOTTEN_AUTHOR: dropped_count})
            kept_count = new_part.kept_count - dropped_count
            new_part = replace(new_part, kept_count=kept_count, skipped_counts=dict(skipped))
            store.add_part(new_part, directory)
    return is_changed


def _redact_mentions(column: pl.Series, tombstones: Tombstones) -> pl.Series:
    """Return the text `column` with forgotten names replaced, and the rest of each text kept."""
    # This is `Tombstones.find_names_in_text`, vectorised over a column.
    texts = column.str.to_lowercase().str.replace_many([r"\_", "%2f"], ["_", "/"])
    words = pl.concat(
        texts.str.extract_all(pattern).explode().unique() for pattern in NAME_PATTERNS
    )
    words = pl.concat([words, words.str.strip_chars("_-")])
    candidates = pl.concat([words, words.str.strip_prefix(PROFILE_PREFIX)])
    names = _list_forgotten(candidates, tombstones)
    if not names:
        return column
    indices = texts.str.contains_any(names).arg_true()
    redacted_texts = redact_names(column.gather(indices), names)
    return column.clone().scatter(indices, redacted_texts)


def _list_forgotten(names: pl.Series, tombstones: Tombstones) -> list[str]:
    """Return the distinct `names` that are forgotten."""
    distinct_names = names.drop_nulls().unique()
    forgotten_mask = pl.Series(tombstones.match_users(distinct_names), dtype=pl.Boolean)
    return distinct_names.filter(forgotten_mask).to_list()


def _redact_rejection(tombstones: Tombstones, entry: RejectionEntry) -> RejectionEntry | None:
    """Return None for a forgotten user's rejected line, and otherwise `entry` without the name."""
    if tombstones.is_forgotten_line(entry.get("content", "")):
        return None
    text_keys = entry.keys() & {"reason", "content"}
    return entry | {key: _redact_raw_text(entry[key], tombstones) for key in text_keys}


def _redact_raw_text(text: str, tombstones: Tombstones) -> str:
    (text,) = redact_names([text], tombstones.find_names_in_text(text))
    # An escape such as `\n` can hide where a name starts, so such a text is withheld whole.
    return WITHHELD if "\\" in text and tombstones.is_mentioned_in(text) else text

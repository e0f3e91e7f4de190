"""Rewriting a snapshot without the data of the users who have a tombstone."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from subatlas.arrays import Mask
from subatlas.models.embeddings.text_space import open_text_space
from subatlas.models.text.encoder import TextVectors
from subatlas.models.text.keywords import KeywordModel
from subatlas.models.text.subreddit_vectors import reencode_descriptions
from subatlas.models.topics import TopicIndex, remove_forgotten_names, remove_terms
from subatlas.query.forgotten import ForgottenUserFilter
from subatlas.snapshot.reader import Snapshot
from subatlas.snapshot.reindexing import IndexMapping, copy_sections
from subatlas.snapshot.schema import COMMENT, USER, WORD, Axis
from subatlas.snapshot.sections import Activity, Comments, SubredditDetails, Subreddits, Timestamps
from subatlas.snapshot.writer import SnapshotWriter
from subatlas_loaders.store.manifest import Store
from subatlas_loaders.store.record_files import scan_records
from subatlas_loaders.store.tombstones import Tombstones


class SnapshotErasure:
    """The changes that remove all forgotten users from one snapshot.

    Their rows are dropped from every array with a user, comment or word axis, so a new model needs
    no erasure code. Their names are also removed from the topic index, the text vectors and the
    manifest. Models are not retrained.
    """

    def __init__(self, snapshot: Snapshot, store: Store, tombstones: Tombstones) -> None:
        """Find the data in `snapshot` that `tombstones` cover. `store` has the descriptions."""
        self._snapshot = snapshot
        forgotten = ForgottenUserFilter(snapshot, tombstones)
        self._redacted_details = forgotten.redact_details()
        self._redacted_topic_index = _redact_topic_index(snapshot, store, tombstones)
        self._redacted_text_vectors = _redact_text_vectors(snapshot, store, tombstones)

        # An input path, or a list of bots in the settings, can contain a forgotten name.
        manifest = snapshot.manifest
        input_paths = {
            part_id: forgotten.redact_path(path) for part_id, path in manifest.inputs.items()
        }
        self._redacted_manifest = manifest.replace_fields(
            inputs=input_paths, settings=forgotten.redact_settings(manifest.settings)
        )

        deleted_masks: dict[Axis, Mask] = {USER: forgotten.compute_user_mask()}
        if snapshot.has_section(Comments):
            deleted_masks[COMMENT] = forgotten.compute_comment_mask()
        if snapshot.has_section(KeywordModel):
            words = [word.decode() for word in snapshot.open_section(KeywordModel).words.tolist()]
            deleted_masks[WORD] = np.array(forgotten.compute_keyword_mask(words), bool)
        self._deleted_user_indices = np.flatnonzero(deleted_masks[USER])
        # An axis with no deleted row has no mask, so that its sections are linked, not rewritten.
        self._keep_masks = {axis: ~mask for axis, mask in deleted_masks.items() if mask.any()}

    @property
    def has_changes(self) -> bool:
        """Whether the snapshot contains anything to erase."""
        return (
            bool(self._keep_masks)
            or bool(self._redacted_details)
            or self._redacted_topic_index is not None
            or self._redacted_text_vectors is not None
            or self._redacted_manifest != self._snapshot.manifest
        )

    def write_snapshot(self, output_directory: Path, snapshot_id: str) -> None:
        """Write the erased copy of the snapshot to `output_directory`, as `snapshot_id`."""
        writer = SnapshotWriter(output_directory)
        for section in self._redacted_details:
            writer.add_section(section)
        if self._redacted_topic_index is not None:
            writer.add_section(self._drop_deleted_keywords(self._redacted_topic_index))
        if self._redacted_text_vectors is not None:
            writer.add_section(self._redacted_text_vectors)
            if text_space := open_text_space(self._snapshot):
                row_count = len(text_space.vectors)
                writer.add_section(
                    text_space.replace_vectors(self._redacted_text_vectors, row_count)
                )
        # `Subreddits` is written last, because its aggregates depend on the erased activity.
        section_names = self._snapshot.layouts.keys() - {Subreddits.name, *writer.layouts}
        mappings = {axis: IndexMapping.from_mask(mask) for axis, mask in self._keep_masks.items()}
        copy_sections(self._snapshot, sorted(section_names), mappings, writer)
        writer.add_section(self._update_subreddit_aggregates(writer.open_section(Activity)))

        manifest = self._redacted_manifest
        changes = {
            "id": snapshot_id,
            "counts": writer.compute_counts(),
            "erased_since_training": manifest.erased_since_training or USER in self._keep_masks,
        }
        writer.write_manifest(manifest.replace_fields(**changes))

    def _drop_deleted_keywords(self, topic_index: TopicIndex) -> TopicIndex:
        """Return `topic_index` without the rows that are deleted from the word axis."""
        keep_mask = self._keep_masks.get(WORD, np.ones(len(topic_index.keyword_hashes), bool))
        return replace(
            topic_index,
            keyword_hashes=topic_index.keyword_hashes[keep_mask],
            keyword_subreddits=topic_index.keyword_subreddits[keep_mask],
        )

    def _update_subreddit_aggregates(self, remaining_activity: Activity) -> Subreddits:
        """Return the `Subreddits` section without the deleted users' contributions."""
        activity = self._snapshot.open_section(Activity)
        subreddits = self._snapshot.open_section(Subreddits)
        # Both are (deleted users, subreddits). `counts` is comments plus submissions.
        deleted_posts = activity.counts[self._deleted_user_indices]
        deleted_submissions = activity.submissions[self._deleted_user_indices]
        deleted_comment_counts = deleted_posts.sum(axis=0) - deleted_submissions.sum(axis=0)
        deleted_user_counts = (deleted_posts > 0).sum(axis=0)
        subreddits = replace(
            subreddits,
            user_counts=subreddits.user_counts - deleted_user_counts,
            comment_counts=subreddits.comment_counts - deleted_comment_counts,
        )
        return replace(subreddits, last_active=_compute_last_active(remaining_activity, subreddits))


class OverlapSnapshotErasure:
    """`SnapshotErasure` for a snapshot of an overlap table, where only details can name a user."""

    def __init__(self, snapshot: Snapshot, tombstones: Tombstones) -> None:
        self._snapshot = snapshot
        self._redacted_details = ForgottenUserFilter(snapshot, tombstones).redact_details()
        self.has_changes = bool(self._redacted_details)

    def write_snapshot(self, output_directory: Path, snapshot_id: str) -> None:
        """Write the erased copy of the snapshot to `output_directory`, as `snapshot_id`."""
        writer = SnapshotWriter(output_directory)
        for section in self._redacted_details:
            writer.add_section(section)
        section_names = self._snapshot.layouts.keys() - writer.layouts.keys()
        copy_sections(self._snapshot, sorted(section_names), {}, writer)
        writer.write_manifest(self._snapshot.manifest.replace_fields(id=snapshot_id))


def _redact_topic_index(
    snapshot: Snapshot, store: Store, tombstones: Tombstones
) -> TopicIndex | None:
    """Return the topic index without forgotten names, or None if there is nothing to remove.

    A term that is also an ordinary word, such as "cat" in `the_cat`, is kept for each subreddit
    whose stored description still contains it after the name is removed.
    """
    if not snapshot.has_section(TopicIndex):
        return None
    topic_index = snapshot.open_section(TopicIndex)
    tombstone_count = tombstones.count
    term_indices = ForgottenUserFilter(snapshot, tombstones).find_topic_terms()
    subreddit_names = snapshot.subreddits.all_names
    # Try without descriptions first, to avoid scanning the store when no entry is affected.
    if remove_terms(topic_index, term_indices, subreddit_names, {}) is topic_index:
        return None
    descriptions = remove_forgotten_names(_read_descriptions(snapshot, store), tombstones)
    topic_index = remove_terms(topic_index, term_indices, subreddit_names, descriptions)
    return replace(topic_index, tombstones_applied=tombstone_count)


def _redact_text_vectors(
    snapshot: Snapshot, store: Store, tombstones: Tombstones
) -> TextVectors | None:
    """Return the text vectors of the descriptions without forgotten names, or None if unchanged."""
    if not snapshot.has_section(TextVectors):
        return None
    section = snapshot.open_section(TextVectors)
    tombstone_count = tombstones.count
    if section.described_mask is None or section.tombstones_applied == tombstone_count:
        return None
    descriptions = _read_descriptions(snapshot, store)
    redacted = reencode_descriptions(snapshot, remove_forgotten_names(descriptions, tombstones))
    return redacted and replace(redacted, tombstones_applied=tombstone_count)


def _read_descriptions(snapshot: Snapshot, store: Store) -> dict[int, str]:
    """Return the descriptions that `snapshot` indexes, by subreddit index.

    Those of a snapshot of format 2 are only in `store`.
    """
    if snapshot.has_section(SubredditDetails):
        return snapshot.open_section(SubredditDetails).decode_texts()[1]
    records = scan_records(store.list_record_files()).filter(kind="subreddit").drop_nulls("text")
    # Of several descriptions of one subreddit, take the maximum, as a build does.
    table = records.group_by(pl.col("subreddit").str.to_lowercase()).agg(pl.col("text").max())
    descriptions_by_name = dict(table.collect().rows())
    return {
        index: descriptions_by_name[name.lower()]
        for index, name in enumerate(snapshot.subreddits.all_names)
        if name.lower() in descriptions_by_name
    }


def _compute_last_active(activity: Activity, subreddits: Subreddits) -> Timestamps:
    """Return each subreddit's maximum `activity.last_seen`, in Unix seconds (0 for none).

    If `activity` has no timestamps, only the subreddits without users are reset to 0.
    """
    if activity.last_seen is None:
        return np.where(subreddits.user_counts > 0, subreddits.last_active, np.uint32(0))
    last_active = np.zeros_like(subreddits.last_active)
    np.maximum.at(last_active, activity.counts.indices, activity.last_seen)
    return last_active

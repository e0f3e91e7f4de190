"""Expressing the store's activity as a signed sum in which the previous snapshot is one term.

    activity(store) = activity(related + new) - activity(related) + previous snapshot

`new` are the records ingested since that snapshot, and `related` the older records that may be
their duplicates, parents or replies. So an update aggregates only a small part of the store.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from subatlas.pipeline.data_sections import DateRange, build_data_sections, find_date_range
from subatlas.pipeline.event_records import CorpusInput, EventRecords, get_learned_digest
from subatlas.pipeline.resource_limits import check_update_aggregation, estimate_record_count
from subatlas.pipeline.steps import BUILD_STEPS
from subatlas.pipeline.storage import log_profile_records, open_configured_corpus
from subatlas.pipeline.totals import ActivityTotals
from subatlas.settings import Settings
from subatlas.snapshot.manifest import Manifest
from subatlas.snapshot.reader import Snapshot
from subatlas.snapshot.sections import Activity, Comments, Replies
from subatlas_loaders.common.files import TEMPORARY_PREFIX
from subatlas_loaders.corpus import Corpus, copy_metadata_records, copy_related_records
from subatlas_loaders.store.manifest import Store
from subatlas_loaders.store.record_filter import RecordFilter


class UpdateTerm(NamedTuple):
    """One term of the sum."""

    sign: int
    """+1 or -1."""
    totals: ActivityTotals
    duplicate_count: int | None
    """None for a snapshot that did not record it."""
    date_range: DateRange


class StoreDecomposition(NamedTuple):
    """The result of `decompose_store`."""

    terms: list[UpdateTerm]
    """Newest first. A single term covers the whole store."""
    metadata_corpus: Corpus
    """A closed corpus that has the subreddit metadata and post flags of the whole store."""


def has_deleted_records(store: Store, manifest: Manifest) -> bool:
    """Return True if an input of `manifest` has since been removed, replaced or rewritten."""
    current_revisions = {part.id: part.revision for part in store.parts}
    recorded_revisions = {part_id: origin.revision for part_id, origin in manifest.origins.items()}
    return any(
        current_revisions.get(part_id) != recorded_revisions.get(part_id, 0)
        for part_id in manifest.inputs
    )


def decompose_store(
    store: Store,
    previous: Snapshot,
    record_filter: RecordFilter,
    settings: Settings,
    scratch_directory: Path,
    events: EventRecords,
) -> StoreDecomposition:
    """Return terms that sum to the activity in `store` and `events` that matches `record_filter`.

    The snapshot `previous` is one of them if it can be reused. Otherwise the whole store is
    aggregated again. Raises `SubatlasError` if memory or disk is insufficient.
    """
    manifest = previous.manifest
    aggregator = _TermAggregator(previous, record_filter, settings, scratch_directory)
    old_paths: list[Path] = []
    new_paths: list[Path] = []
    new_record_count = 0
    for part in store.parts:
        paths = part.list_record_files(store.get_part_directory(part))
        if part.id in manifest.inputs:
            old_paths.extend(paths)
        else:
            new_paths.extend(paths)
            new_record_count += part.kept_count

    # A threshold on a user's comments, the clipping of karma, and events are not sums over records.
    has_events = events.digest or get_learned_digest(previous)
    is_additive = not (
        record_filter.min_comment_count or settings.weight_by == "score" or has_events
    )
    if has_deleted_records(store, manifest) or not (is_additive and old_paths and new_paths):
        aggregator.check_resources(estimate_record_count(store, record_filter) or 0)
        store_input = CorpusInput(store.list_record_files(), record_filter)
        with events.add_to_input(store_input, scratch_directory) as corpus_input:
            aggregator = replace(aggregator, record_filter=corpus_input.record_filter)
            store_term, corpus = aggregator.aggregate_term(+1, corpus_input.paths)
        return StoreDecomposition([store_term], corpus)

    aggregator.check_resources(new_record_count)
    with TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=scratch_directory) as directory:
        related_paths = copy_related_records(old_paths, new_paths, Path(directory))
        added_term, corpus = aggregator.aggregate_term(+1, related_paths + new_paths)
        terms = [added_term]
        if related_paths:
            subtracted_term, _ = aggregator.aggregate_term(-1, related_paths)
            terms.append(subtracted_term)
    with TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=scratch_directory) as directory:
        if metadata_paths := copy_metadata_records(old_paths + new_paths, Path(directory)):
            with aggregator.open_files(metadata_paths, reads_text=False) as metadata_corpus:
                corpus = metadata_corpus
    date_range = DateRange(manifest.first_day, manifest.last_day)
    previous_totals = ActivityTotals.from_snapshot(previous)
    terms.append(UpdateTerm(+1, previous_totals, manifest.duplicate_count, date_range))
    return StoreDecomposition(terms, corpus)


@dataclass(frozen=True)
class _TermAggregator:
    """Aggregates record files into the same data sections as the snapshot `previous` has."""

    previous: Snapshot
    record_filter: RecordFilter
    settings: Settings
    scratch_directory: Path

    def check_resources(self, record_count: int) -> None:
        """Raise `SubatlasError` if aggregating `record_count` records exceeds memory or disk."""
        build_steps = [BUILD_STEPS["replies"]] if self.previous.has_section(Replies) else []
        check_update_aggregation(record_count, build_steps, self.settings, self.scratch_directory)

    def open_files(self, paths: Sequence[Path], reads_text: bool) -> AbstractContextManager[Corpus]:
        """Open the record files at `paths` as a corpus."""
        return open_configured_corpus(
            paths, self.record_filter, self.settings, self.scratch_directory, reads_text=reads_text
        )

    def aggregate_term(self, sign: int, paths: Sequence[Path]) -> tuple[UpdateTerm, Corpus]:
        """Return the term with `sign` for the record files at `paths`, and their closed corpus."""
        has_replies = self.previous.has_section(Replies)
        has_times = self.previous.open_section(Activity).last_seen is not None
        with self.open_files(paths, reads_text=has_replies) as corpus:
            if sign > 0:
                log_profile_records(corpus)
            replies = Replies(corpus.sum_replies()) if has_replies else None
            if self.previous.has_section(Comments):
                corpus.link_replies()  # As in the build, this detects duplicates without an author.
            # The arrays are memory-mapped, so they remain valid after their files are deleted.
            totals = ActivityTotals(*build_data_sections(corpus, self.settings, has_times), replies)
            term = UpdateTerm(sign, totals, corpus.duplicate_count, find_date_range(corpus))
        return term, corpus

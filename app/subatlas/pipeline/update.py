"""Incremental update: publishing new activity with the models that are already trained."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from subatlas.errors import NoSnapshot, Unsupported
from subatlas.models.safety import SafetyFlags, SafetyTopics
from subatlas.models.safety.inference import RedditFlags, train_flags
from subatlas.models.safety.zero_shot import TopicExamples
from subatlas.models.training import TrainingData, UserHistory
from subatlas.pipeline.data_sections import get_descriptions
from subatlas.pipeline.details import build_details_sections
from subatlas.pipeline.event_records import EventRecords, get_learned_digest, read_event_records
from subatlas.pipeline.migration import open_snapshot
from subatlas.pipeline.name_union import NameUnion
from subatlas.pipeline.recorded_filters import (
    describe_excluded_users,
    has_same_excluded_users,
    restore_record_filter,
)
from subatlas.pipeline.resource_limits import check_update_totals
from subatlas.pipeline.splits import generate_training_splits
from subatlas.pipeline.steps import BUILD_STEPS
from subatlas.pipeline.storage import (
    StagedSnapshot,
    describe_provenance,
    open_store,
    stage_snapshot,
)
from subatlas.pipeline.totals import sum_totals
from subatlas.pipeline.update_terms import UpdateTerm, decompose_store, has_deleted_records
from subatlas.settings import Settings
from subatlas.snapshot.manifest import Manifest, TrainingRecord
from subatlas.snapshot.reader import Snapshot
from subatlas.snapshot.reindexing import IndexMapping, copy_sections
from subatlas.snapshot.repository import SnapshotRepository
from subatlas.snapshot.schema import SUBREDDIT, USER, Axis, Section
from subatlas.snapshot.sections import EventActivity, Subreddits, UserNames
from subatlas.snapshot.writer import SnapshotWriter
from subatlas_loaders.common.errors import SubatlasError
from subatlas_loaders.common.progress import report_step
from subatlas_loaders.store.manifest import Part, Store
from subatlas_loaders.store.record_filter import RecordFilter


def check_update_inputs(settings: Settings, excluded_users: frozenset[str]) -> list[Part]:
    """Return the stored parts, or raise `SubatlasError` if `update` cannot ingest new files.

    Call it before ingesting, so that a rejected update leaves the store unchanged.
    """
    snapshot = open_snapshot(SnapshotRepository(settings.data).get_current())
    _get_build_filter(snapshot, excluded_users)
    _check_name_rules(snapshot, settings)
    parts = Store(settings.data).parts
    if any(part.filters for part in parts):
        raise SubatlasError(
            "The stored files were ingested with filters. Run `subatlas ingest` with the filters "
            "for the new files, and then `subatlas update` without a path."
        )
    return parts


def update_snapshot(
    settings: Settings, excluded_users: frozenset[str] = frozenset()
) -> Path | None:
    """Publish a snapshot with all of the store's activity, and return its directory.

    Returns None if the current snapshot is up to date. `excluded_users` must be the
    `--without-users` of its build, whose other filters and settings are reused.
    """
    repository = SnapshotRepository(settings.data)
    with suppress(NoSnapshot):  # Raised again below, since an empty store is reported first.
        _check_built_from_store(open_snapshot(repository.get_current()))
    store = open_store(settings)
    previous = open_snapshot(repository.get_current())
    _check_name_rules(previous, settings)
    has_new_parts = any(part.id not in previous.manifest.inputs for part in store.parts)
    events = read_event_records(settings)
    has_new_events = events.digest != get_learned_digest(previous)
    if not (has_new_parts or has_new_events or has_deleted_records(store, previous.manifest)):
        if excluded_users:
            # Reject a different list, or its users would appear to have been excluded.
            _get_build_filter(previous, excluded_users)
        return None
    with stage_snapshot(store, settings, "update") as staged:
        # Opened again under the lock, since another writer may have published in between.
        previous = open_snapshot(repository.get_current())
        build_settings = settings.apply_recorded_settings(previous.manifest.settings)
        staged.directory.mkdir()
        record_filter = _get_build_filter(previous, excluded_users)
        _write_updated_snapshot(staged, previous, store, build_settings, record_filter, events)
    return staged.destination


def _check_built_from_store(snapshot: Snapshot) -> None:
    if snapshot.manifest.overlap_source:
        raise Unsupported(
            "The current snapshot was built from an overlap table, so `update` cannot add records "
            "to it. Run `subatlas build --overlaps FILE --sizes FILE` with newer tables, or "
            "`subatlas ingest PATH` and `subatlas build`."
        )


def _check_name_rules(snapshot: Snapshot, settings: Settings) -> None:
    """Raise `SubatlasError` if `reddit_names` has changed since the build of `snapshot`."""
    reddit_names = settings.resolve_name_rules().reddit_names
    if reddit_names != snapshot.manifest.has_reddit_names:
        raise SubatlasError(
            f"The setting reddit_names is {str(reddit_names).lower()}, but the current snapshot "
            "was built with the opposite. Run `subatlas build` to apply it."
        )


def _get_build_filter(snapshot: Snapshot, excluded_users: frozenset[str]) -> RecordFilter:
    """Return the filter of the build of `snapshot`. Raises if `excluded_users` differs from it."""
    _check_built_from_store(snapshot)
    manifest = snapshot.manifest
    if not has_same_excluded_users(manifest, excluded_users):
        raise SubatlasError(
            f"{describe_excluded_users(manifest)} "
            "Give `update` the same --without-users, or run `subatlas build`."
        )
    return restore_record_filter(manifest, excluded_users)


def _write_updated_snapshot(
    staged: StagedSnapshot,
    previous: Snapshot,
    store: Store,
    settings: Settings,
    record_filter: RecordFilter,
    events: EventRecords,
) -> None:
    """Write the activity of `store` and `events`, and the models of `previous`, to `staged`."""
    terms, corpus = decompose_store(
        store, previous, record_filter, settings, staged.directory, events
    )
    check_update_totals([term.totals for term in terms], settings, staged.directory)
    writer = SnapshotWriter(staged.directory)
    with report_step("Adding the new activity"):
        index_mappings = _write_data_sections(terms, previous, writer)
        if events.digest or previous.has_section(EventActivity):
            writer.add_section(events.build_section(writer, record_filter))
        for section in build_details_sections(
            corpus.get_metadata, writer, store, settings, previous
        ):
            writer.add_section(section)
    with report_step("Refreshing the models"):
        subreddit_names = writer.subreddits.all_names
        descriptions = get_descriptions(corpus, subreddit_names)
        training_data = TrainingData(
            writer,
            UserHistory.from_snapshot(writer),
            generate_training_splits,
            settings,
            descriptions,
        )
        refresh_flags = partial(
            _refresh_flags,
            RedditFlags.from_corpus(corpus, subreddit_names),
            not has_deleted_records(store, previous.manifest),
        )
        stale_step_names = _refresh_models(
            previous, training_data, index_mappings, writer, refresh_flags
        )

    days = [day for term in terms for day in term.date_range if day]
    changes = {
        "id": staged.id,
        **describe_provenance(store),
        "counts": writer.compute_counts(),
        "duplicate_count": _sum_duplicate_counts(terms),
        "first_day": min(days, default=None),
        "last_day": max(days, default=None),
        "training": _describe_training(previous.manifest, stale_step_names),
    }
    writer.write_manifest(previous.manifest.replace_fields(**changes))


def _write_data_sections(
    terms: list[UpdateTerm], previous: Snapshot, writer: SnapshotWriter
) -> dict[Axis, IndexMapping]:
    """Write the sum of `terms`, and return the mappings from the rows of `previous` to its rows.

    Users stay sorted by name. Subreddits keep their rows, and new ones are appended.
    """
    # Oldest first, so that an existing user keeps the spelling in the snapshot.
    users = NameUnion(*(term.totals.users.names for term in reversed(terms)), is_sorted=True)
    previous_names = previous.open_section(Subreddits).names
    newest_names = terms[0].totals.subreddits.names
    subreddits = NameUnion(previous_names, newest_names, is_sorted=False)
    if len(terms) == 1:  # The term covers the whole store, so its spellings are those of a build.
        subreddits.update_spellings(newest_names)
    signed_totals = [(term.sign, term.totals) for term in terms]
    for section in sum_totals(signed_totals, users, subreddits).list_sections():
        writer.add_section(section)
    return {
        USER: users.map_names(previous.open_section(UserNames).names),
        SUBREDDIT: subreddits.map_names(previous_names),
    }


def _refresh_flags(
    reddit_flags: RedditFlags,
    keep_previous: bool,
    training_data: TrainingData,
    previous: Snapshot,
) -> Iterable[Section]:
    """Recompute the flags and topics.

    With `keep_previous`, add those of `previous`, so that new activity never reveals a hidden
    subreddit.
    """
    has_examples = previous.has_section(TopicExamples)
    examples = previous.open_section(TopicExamples) if has_examples else None
    sections = train_flags(training_data, reddit_flags, examples)
    if keep_previous:
        previous_flags = previous.open_section(SafetyFlags)
        previous_rows = slice(len(previous_flags.adult_mask))
        sections.flags.adult_mask[previous_rows] |= previous_flags.adult_mask
        sections.flags.sensitive_mask[previous_rows] |= previous_flags.sensitive_mask
        if previous.has_section(SafetyTopics):
            previous_bits = previous.open_section(SafetyTopics).topic_bits
            sections.topics.topic_bits[previous_rows] |= previous_bits
    return sections.list_sections()


def _refresh_models(
    previous: Snapshot,
    training_data: TrainingData,
    index_mappings: dict[Axis, IndexMapping],
    writer: SnapshotWriter,
    refresh_flags: Callable[[TrainingData, Snapshot], Iterable[Section]],
) -> list[str]:
    """Run each step's `refresh`, and reindex every other section of `previous` into `writer`.

    A `refresh` recomputes what is cheap and must cover new users and subreddits. Returns the
    names of the stale steps: those with a section that was reused.
    """
    refresh_functions = {
        name: refresh
        for name, build_step in BUILD_STEPS.items()
        if (refresh := refresh_flags if name == "flags" else build_step.refresh)
    }
    # The sections of steps without a `refresh` come first, since a `refresh` may open them.
    reused_sections = [
        name
        for name in previous.layouts
        if name not in writer.layouts and _get_step_name(name) not in refresh_functions
    ]
    copy_sections(previous, reused_sections, index_mappings, writer)
    for refresh in refresh_functions.values():
        for section in refresh(training_data, previous):
            writer.add_section(section)
    remaining_sections = [name for name in previous.layouts if name not in writer.layouts]
    copy_sections(previous, remaining_sections, index_mappings, writer)
    return sorted({_get_step_name(name) for name in reused_sections + remaining_sections})


def _get_step_name(section_name: str) -> str:
    return section_name.partition(".")[0]


def _sum_duplicate_counts(terms: list[UpdateTerm]) -> int | None:
    """Return the signed sum of the duplicate counts of `terms`, or None if one is unknown."""
    total = 0
    for term in terms:
        if term.duplicate_count is None:
            return None
        total += term.sign * term.duplicate_count
    return total


def _describe_training(previous_manifest: Manifest, stale_step_names: list[str]) -> TrainingRecord:
    """Describe the last full build, which `previous_manifest` already does if it is an update's."""
    return previous_manifest.training or TrainingRecord(
        built=previous_manifest.built, counts=previous_manifest.counts, steps=stale_step_names
    )

"""Building a snapshot from the store."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from subatlas.errors import Unsupported
from subatlas.graph.factory import open_backend
from subatlas.pipeline.context import BuildContext
from subatlas.pipeline.data_sections import (
    build_data_sections,
    find_date_range,
    has_usable_times,
)
from subatlas.pipeline.details import build_details_sections
from subatlas.pipeline.event_records import NO_EVENTS, CorpusInput, EventRecords, read_event_records
from subatlas.pipeline.plan import BuildPlan
from subatlas.pipeline.recorded_filters import to_recorded_filters
from subatlas.pipeline.resource_limits import check_build_resources, estimate_record_count
from subatlas.pipeline.steps import BUILD_STEPS, BuildStep
from subatlas.pipeline.storage import (
    check_output_directory,
    describe_provenance,
    log_profile_records,
    open_configured_corpus,
    open_store,
    stage_snapshot,
)
from subatlas.settings import Settings
from subatlas.snapshot.manifest import Manifest
from subatlas.snapshot.writer import SnapshotWriter
from subatlas_loaders.common.errors import SubatlasError
from subatlas_loaders.common.period import Period
from subatlas_loaders.common.progress import log, report_step
from subatlas_loaders.corpus import Corpus
from subatlas_loaders.store.manifest import Store
from subatlas_loaders.store.record_filter import RecordFilter

BUILD_COMMAND = "subatlas build"


def build_snapshot(
    settings: Settings, plan: BuildPlan, output_directory: Path | None = None
) -> Path:
    """Build a snapshot from the store in `settings.data`, and return its directory.

    The snapshot is published, unless it is written to `output_directory`.
    """
    store = open_store(settings)
    check_output_directory(output_directory)
    settings = settings.store_name_rules()
    with stage_snapshot(store, settings, "build", output_directory) as staged:
        events = read_event_records(settings)
        write_snapshot(staged.directory, staged.id, store, settings, plan, events)
    return staged.destination


def write_snapshot(
    directory: Path,
    snapshot_id: str,
    store: Store,
    settings: Settings,
    plan: BuildPlan,
    events: EventRecords = NO_EVENTS,
) -> None:
    """Create `directory`, and write the snapshot of `store` and `events` that `plan` describes.

    Raises `SubatlasError` for an invalid setting, insufficient resources or an empty corpus.
    """
    plan.check_settings(settings)
    directory.mkdir()
    estimated_count = estimate_record_count(store, plan.record_filter)
    check_build_resources(estimated_count or 0, plan.steps, settings, directory)
    backend = open_backend(settings)
    writer = SnapshotWriter(directory)
    store_input = CorpusInput(store.list_record_files(), plan.record_filter)
    with (
        events.add_to_input(store_input, directory) as corpus_input,
        open_configured_corpus(
            corpus_input.paths,
            corpus_input.record_filter,
            settings,
            directory,
            reads_text=any(build_step.reads_text for build_step in plan.steps),
            cluster_address=plan.cluster_address,
        ) as corpus,
    ):
        log_profile_records(corpus)
        _check_has_activity(corpus, plan.record_filter)
        if estimated_count is None:
            check_build_resources(corpus.post_count, plan.steps, settings, directory)
        for section in build_data_sections(corpus, settings, has_usable_times(corpus)):
            writer.add_section(section)
        if events.digest:
            writer.add_section(events.build_section(writer, plan.record_filter))
        for details in build_details_sections(corpus.get_metadata, writer, store, settings):
            writer.add_section(details)
        context = BuildContext(corpus, writer, settings, backend)
        run_steps(BUILD_STEPS.values(), context, plan, BUILD_COMMAND)
        writer.write_manifest(_make_manifest(snapshot_id, store, context, plan))


def run_steps(
    build_steps: Iterable[BuildStep], context: BuildContext, plan: BuildPlan, command: str
) -> None:
    """Run those of `build_steps` that `plan` selects, and record why each other is unavailable.

    `command` is the command line that such a reason tells the user to run.
    """
    selected_steps = plan.steps
    for build_step in build_steps:
        if build_step in selected_steps:
            _run_step(build_step, context)
        else:
            reason = plan.explain_omission(build_step.name, command)
            context.writer.unavailable[build_step.name] = reason


def _run_step(build_step: BuildStep, context: BuildContext) -> None:
    """Write the sections of `build_step`. An optional step that lacks data becomes unavailable."""
    writer = context.writer
    try:
        with report_step(f"Building {build_step.name}"):
            for section in build_step.run(context):
                writer.add_section(section)
                del section  # Release it before the next section is computed.
    except Unsupported as error:
        if not build_step.is_optional:
            raise
        log.info(f"Left out: {error}")
        writer.unavailable[build_step.name] = str(error)
    writer.release_pages()


def _check_has_activity(corpus: Corpus, record_filter: RecordFilter) -> None:
    """Raise `SubatlasError` if `corpus` has no user. Log any requested subreddit that it lacks."""
    user_count, _ = corpus.shape
    if not user_count:
        period_clause = f" {record_filter.period}" if record_filter.period.is_bounded else ""
        if replace(record_filter, period=Period()).keeps_all:
            raise SubatlasError(
                f"The store has no activity by users{period_clause}, "
                "excluding bots and deleted accounts."
            )
        raise SubatlasError(
            f"The filters leave no activity by users{period_clause}. Check the names, or "
            "relax --subreddits, --without-users, --min-comments, --kind or --sample."
        )
    requested_names = record_filter.subreddits or frozenset()
    if missing_names := sorted(requested_names - set(corpus.subreddits["key"])):
        log.info(
            f"{len(missing_names):,} of --subreddits have no activity after filtering, "
            f"such as r/{missing_names[0]}."
        )


def _make_manifest(
    snapshot_id: str, store: Store, context: BuildContext, plan: BuildPlan
) -> Manifest:
    date_range = find_date_range(context.corpus)
    return Manifest(
        id=snapshot_id,
        **describe_provenance(store),
        settings=context.settings.model_dump(mode="json"),
        since=plan.record_filter.period.since,
        until=plan.record_filter.period.until,
        filters=to_recorded_filters(plan.record_filter, context.settings.reddit_names),
        counts=context.writer.compute_counts(),
        duplicate_count=context.corpus.duplicate_count,
        training_tombstone_count=min(part.tombstones_applied for part in store.parts),
        first_day=date_range.first_day,
        last_day=date_range.last_day,
        unselected_steps=plan.unselected_step_names,
    )

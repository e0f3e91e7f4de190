"""Building a communities-only snapshot from an overlap table."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from subatlas.errors import BadQuestion, NoSnapshot
from subatlas.models.overlap_table import OverlapTable
from subatlas.pipeline.build import run_steps
from subatlas.pipeline.context import BuildContext
from subatlas.pipeline.details import build_details_sections
from subatlas.pipeline.overlap_reader import read_overlap_table
from subatlas.pipeline.plan import BuildPlan
from subatlas.pipeline.steps import BUILD_STEPS
from subatlas.pipeline.storage import check_output_directory, describe_build, stage_snapshot
from subatlas.settings import Settings
from subatlas.snapshot.manifest import (
    USER_DIRECTORY,
    InputOrigin,
    Manifest,
    OverlapSource,
    SnapshotCounts,
)
from subatlas.snapshot.reader import NO_USERS_IN_OVERLAP_TABLE
from subatlas.snapshot.repository import SnapshotRepository
from subatlas.snapshot.sections import Subreddits
from subatlas.snapshot.vocabulary import encode_names
from subatlas.snapshot.writer import SnapshotWriter
from subatlas_loaders.common.progress import log, report_step
from subatlas_loaders.corpus import read_metadata
from subatlas_loaders.store.manifest import Store

OVERLAP_BUILD_COMMAND = "subatlas build --overlaps FILE --sizes FILE"
USER_STEP_NAMES = [name for name, build_step in BUILD_STEPS.items() if build_step.needs_users]


@dataclass(frozen=True)
class OverlapFiles:
    """The two input files of `build --overlaps`."""

    overlaps_path: Path
    sizes_path: Path
    credit: str | None = None
    """An attribution that `status`, the page and a published atlas show."""


def build_from_overlaps(
    files: OverlapFiles, settings: Settings, plan: BuildPlan, output_directory: Path | None = None
) -> Path:
    """Build a snapshot from `files`, and return its directory.

    The snapshot is published, unless it is written to `output_directory`. Raises `BadQuestion` if
    `plan.only` names a step that needs users.
    """
    if unsupported_names := [name for name in plan.only if name in USER_STEP_NAMES]:
        raise BadQuestion(f"--only {unsupported_names[0]} needs users, and --overlaps has none.")
    check_output_directory(output_directory)
    settings = settings.resolve_name_rules()
    with report_step("Reading the overlap table"):
        table, checksums = read_overlap_table(
            files.overlaps_path, files.sizes_path, settings.reddit_names
        )
    with stage_snapshot(None, settings, "build", output_directory) as staged:
        replaces_users = output_directory is None and _has_snapshot_with_users(settings.data)
        staged.directory.mkdir()
        writer = SnapshotWriter(staged.directory)
        _write_sections(table, settings, plan, writer)
        writer.write_manifest(_make_manifest(staged.id, table, files, checksums, settings, plan))
    if replaces_users:
        log.info(
            "The previous snapshot had users, and this one has none. The store is unchanged: "
            "`subatlas rollback` or `subatlas build` serves the users again."
        )
    return staged.destination


def _has_snapshot_with_users(data_directory: Path) -> bool:
    try:
        return (SnapshotRepository(data_directory).get_current() / USER_DIRECTORY).is_dir()
    except NoSnapshot:
        return False


def _write_sections(
    table: OverlapTable, settings: Settings, plan: BuildPlan, writer: SnapshotWriter
) -> None:
    """Write the subreddits of `table` with any stored details, and run the steps without users."""
    subreddit_count = len(table.names)
    comment_counts = np.zeros(subreddit_count, np.int64)
    last_active_times = np.zeros(subreddit_count, np.uint32)
    writer.add_section(
        Subreddits(encode_names(table.names), table.user_counts, comment_counts, last_active_times)
    )
    store = Store(settings.data)
    read_stored_metadata = partial(read_metadata, store.list_record_files())
    for section in build_details_sections(read_stored_metadata, writer, store, settings):
        writer.add_section(section)
    build_steps = [build_step for build_step in BUILD_STEPS.values() if not build_step.needs_users]
    run_steps(build_steps, BuildContext(table, writer, settings), plan, OVERLAP_BUILD_COMMAND)


def _make_manifest(
    snapshot_id: str,
    table: OverlapTable,
    files: OverlapFiles,
    checksums: list[str],
    settings: Settings,
    plan: BuildPlan,
) -> Manifest:
    """Describe the snapshot. `checksums` are those of the overlaps file and the sizes file."""
    paths = {"overlaps": files.overlaps_path, "sizes": files.sizes_path}
    return Manifest(
        id=snapshot_id,
        **describe_build(),
        simulated=False,
        inputs={role: str(path.absolute()) for role, path in paths.items()},
        origins={
            role: InputOrigin(sha256=checksum, filters=[])
            for role, checksum in zip(paths, checksums, strict=True)
        },
        settings=settings.model_dump(mode="json"),
        since=None,
        until=None,
        counts=SnapshotCounts(
            users=0, subreddits=len(table.names), comments=0, commented_in=0, interacted_with=0
        ),
        first_day=None,
        last_day=None,
        overlap_source=OverlapSource(
            pair_count=table.shared_user_counts.nnz // 2, credit=files.credit
        ),
        unavailable=dict.fromkeys((*USER_STEP_NAMES, "overlap"), NO_USERS_IN_OVERLAP_TABLE),
        unselected_steps=[
            name for name in plan.unselected_step_names if name not in USER_STEP_NAMES
        ],
    )

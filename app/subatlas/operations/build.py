"""The `build` operation: train a snapshot from the store, or from an overlap table."""

from pathlib import Path
from typing import TYPE_CHECKING

from subatlas.errors import BadQuestion
from subatlas.operations.options import BuildRequest
from subatlas_loaders.common.period import Period
from subatlas_loaders.common.progress import log

if TYPE_CHECKING:
    from subatlas.settings import Settings


def run_build(settings: "Settings", request: BuildRequest) -> Path:
    """Build a snapshot, and return its directory.

    The snapshot becomes the current one of `settings.data`, unless `request.out` is set.
    `request.graph` overrides `settings.graph`.
    """
    from subatlas.pipeline.build import build_snapshot
    from subatlas.pipeline.overlap_pipeline import OverlapFiles, build_from_overlaps
    from subatlas.pipeline.plan import BuildPlan
    from subatlas_loaders.store.record_filter import RecordFilter

    record_filter = RecordFilter(
        subreddits=request.subreddits,
        period=Period(request.since, request.until),
        sample=request.sample,
        excluded_users=request.without_users or frozenset(),
        min_comment_count=request.min_comments,
        kind=request.kind,
    )
    output_directory = request.out and request.out.expanduser()
    settings = settings.model_copy(update={"graph": request.graph or settings.graph})
    plan = BuildPlan(record_filter, request.skip, request.only, request.cluster)
    if request.overlaps and request.sizes:
        if request.graph == "tigergraph":
            raise BadQuestion(
                "--graph tigergraph requires user records, and --overlaps has none. "
                "Remove one of the two options."
            )
        overlap_files = OverlapFiles(request.overlaps.expanduser(), request.sizes.expanduser())
        snapshot_directory = build_from_overlaps(overlap_files, settings, plan, output_directory)
    else:
        snapshot_directory = build_snapshot(settings, plan, output_directory)
    log.info(f"{'Built' if request.out else 'Published'} {snapshot_directory}")
    return snapshot_directory

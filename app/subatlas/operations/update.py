"""The `update` operation: publish new activity without a full build."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from subatlas.operations.ingest import check_ingest_report, parse_read_options
from subatlas.operations.options import UpdateRequest
from subatlas.runtime import use_ingest_switch_interval
from subatlas_loaders.common.progress import log

if TYPE_CHECKING:
    from subatlas.settings import Settings
    from subatlas_loaders.store.ingest import IngestExecutor


def run_update(
    paths: Sequence[Path | str],
    settings: "Settings",
    request: UpdateRequest,
    executor: "IngestExecutor | None" = None,
) -> None:
    """Ingest `paths`, which may be empty, and publish a snapshot with all stored activity.

    Text is stored only if no existing part was ingested with `--no-text`. `executor` is as in
    `run_ingest`. Raises `InvalidInputError` if a file failed, after publishing the other files.
    """
    from subatlas.pipeline.update import check_update_inputs, update_snapshot
    from subatlas_loaders.store.ingest import ingest_files

    excluded_users = request.without_users or frozenset()
    report = None
    if paths:
        parts = check_update_inputs(settings, excluded_users)
        with use_ingest_switch_interval():
            report = ingest_files(
                paths,
                settings.data,
                read_options=parse_read_options(request),
                keep_text=not any(part.text_dropped for part in parts),
                executor=executor,
            )
    snapshot_directory = update_snapshot(settings, excluded_users)
    if snapshot_directory:
        log.info(f"Published {snapshot_directory}")
    else:
        log.info("The current snapshot already has every stored record.")
    # Check last, so that one invalid file does not block the update for the others.
    if report:
        check_ingest_report(report)

"""The `ingest` operation: read input files into the store, and report the record counts."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from subatlas.errors import BadQuestion
from subatlas.operations.options import IngestRequest, ReadRequest
from subatlas.runtime import use_ingest_switch_interval
from subatlas_loaders.common.errors import InvalidInputError, require_dask
from subatlas_loaders.common.period import Period
from subatlas_loaders.common.progress import log

if TYPE_CHECKING:
    from subatlas.settings import Settings
    from subatlas_loaders.readers import ReadOptions
    from subatlas_loaders.store.ingest import IngestExecutor, IngestReport


@use_ingest_switch_interval()
def run_ingest(
    paths: Sequence[Path | str],
    settings: "Settings",
    request: IngestRequest,
    executor: "IngestExecutor | None" = None,
    simulated: bool = False,
) -> "IngestReport":
    """Ingest `paths` (files, directories or URLs) into the store of `settings.data`.

    `executor` converts the files to store parts. By default that happens in this process, or on
    Dask if `request.cluster` is set. A file that fails does not raise: it is listed in the
    returned report's `failures`, so pass the report to `check_ingest_report`. `simulated`
    marks the records as generated data.
    """
    from subatlas_loaders.store.ingest import ingest_files
    from subatlas_loaders.store.record_filter import RecordFilter

    read_options = parse_read_options(request)
    if request.cluster is not None and not executor:
        with require_dask():
            from subatlas_loaders.cluster import stage_on_cluster
        executor = partial(stage_on_cluster, request.cluster)
    period = Period(request.since, request.until)
    settings.store_name_rules()
    return ingest_files(
        paths,
        settings.data,
        read_options=read_options,
        keep_text=not request.no_text,
        record_filter=RecordFilter(
            request.subreddits, request.users, period, request.sample, settings.seed
        ),
        simulated=simulated,
        executor=executor,
    )


def check_ingest_report(report: "IngestReport") -> None:
    """Log the record counts of `report`, and then raise `InvalidInputError` if any file failed."""
    if report.records:
        counts = [f"{report.kept:,} kept", f"{report.rejected:,} rejected"]
        for reason, skipped_count in report.skipped.items():
            counts.append(f"{skipped_count:,} skipped ({reason})")
        log.info(f"{report.records:,} records: {', '.join(counts)}")
    for field, value_count in report.unparsed.items():
        log.info(
            f"{value_count:,} values of {field} could not be parsed, and are stored as missing."
        )
    if report.failures:
        raise InvalidInputError("\n".join(report.failures))


def parse_read_options(request: ReadRequest) -> "ReadOptions":
    """Convert `request` to the readers' options. Raises `BadQuestion` for an invalid `column`."""
    from subatlas_loaders.readers import ReadOptions, parse_column_choices

    try:
        columns = parse_column_choices(request.column)
    except ValueError as error:
        raise BadQuestion(str(error)) from None
    return ReadOptions(
        columns=columns,
        ignored_columns=request.ignore_column,
        encoding=request.encoding,
        date_format=request.date_format,
        default_subreddit=request.default_subreddit,
        add_overlapping=request.add_overlapping,
    )

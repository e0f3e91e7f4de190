"""Staging input files on this machine, in parallel if it has the cores and the memory."""

import threading
from collections import deque
from collections.abc import Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from pathlib import Path

from subatlas_loaders.common.errors import InvalidInputError
from subatlas_loaders.common.machine import THREAD_COUNT, get_available_memory
from subatlas_loaders.common.progress import ProgressCallback, report_step
from subatlas_loaders.readers.source import InputFile, get_size
from subatlas_loaders.store.parts import IngestOptions, StagedPart, StagingResults, stage_part

BYTES_PER_READER = 3 * 2**30  # A .zst file may need a decompression window of 2 GiB.
QUEUED_FILES_PER_READER = 4
IN_ORDER_TIMEOUT_SECONDS = 1

StagingFuture = Future[StagedPart | InvalidInputError]


def stage_locally(
    paths: Iterable[InputFile], staging_directory: Path, options: IngestOptions
) -> StagingResults:
    """Stage `paths` in this process, with one progress line. The default `IngestExecutor`."""
    files = list(paths)
    if not files:
        return
    sizes = [get_size(path) for path in files]
    total_bytes = None if None in sizes else sum(filter(None, sizes))
    reader_count = 1
    # A pipe has no size. It is read in this thread, since a blocked thread cannot be interrupted.
    if total_bytes is not None and all(isinstance(path, Path) for path in files):
        memory_bound = max(1, get_available_memory() // BYTES_PER_READER)
        reader_count = min(len(files), THREAD_COUNT, memory_bound)
    subject = files[0] if len(files) == 1 else f"{len(files):,} files"
    with report_step(f"Reading {subject}", total_bytes) as advance:
        if reader_count > 1:
            yield from _stage_in_threads(files, staging_directory, options, reader_count, advance)
        else:
            for path in files:
                yield path, stage_part(path, str(path), staging_directory, options, advance)


def _stage_in_threads(
    files: list[InputFile],
    staging_directory: Path,
    options: IngestOptions,
    thread_count: int,
    advance: ProgressCallback,
) -> StagingResults:
    """Stage `files` in a thread pool. Closing the generator cancels the readers."""
    is_cancelled = threading.Event()

    def advance_or_cancel(byte_count: float) -> None:
        if is_cancelled.is_set():
            raise CancelledError
        advance(byte_count)

    unsubmitted = deque(files)
    submitted: dict[StagingFuture, InputFile] = {}
    pool = ThreadPoolExecutor(thread_count)
    try:
        while unsubmitted or submitted:
            while unsubmitted and len(submitted) < QUEUED_FILES_PER_READER * thread_count:
                path = unsubmitted.popleft()
                future = pool.submit(
                    stage_part, path, str(path), staging_directory, options, advance_or_cancel
                )
                submitted[future] = path
            for future in _wait_for_committable(list(submitted)):
                yield submitted.pop(future), future.result()
    finally:
        is_cancelled.set()
        pool.shutdown(cancel_futures=True)


def _wait_for_committable(futures: list[StagingFuture]) -> list[StagingFuture]:
    """Return the finished `futures` that may be committed now, which may be none.

    Tables without ids are committed in submission order, because the overlap rule depends on which
    came later. Other results may overtake a slow first file.
    """
    if wait(futures[:1], IN_ORDER_TIMEOUT_SECONDS).done:
        return futures[:1]
    results = {future: future.result() for future in futures if future.done()}
    return [
        future
        for future, result in results.items()
        if isinstance(result, InvalidInputError) or not result.part.lacks_ids
    ]

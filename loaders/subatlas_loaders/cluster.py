"""Ingest and aggregation on a Dask cluster. Workers only stage files; the caller commits them."""

import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from distributed import Client, Future, KilledWorker, Security
from distributed.comm.addressing import get_address_host_port
from distributed.comm.core import CommClosedError
from tenacity import retry, retry_if_not_result, wait_fixed

from subatlas_loaders.common.errors import InvalidInputError, SubatlasError
from subatlas_loaders.common.progress import report_step
from subatlas_loaders.corpus.runner import PartitionRunner, TaskResult
from subatlas_loaders.readers.source import InputFile, get_size
from subatlas_loaders.store.parts import IngestOptions, StagedPart, StagingResults, stage_part

CONNECT_TIMEOUT_SECONDS = 10
NO_WORKERS_TIMEOUT_SECONDS = 30
"""Long enough for Dask to restart a worker."""
POLL_INTERVAL_SECONDS = 0.05


def stage_on_cluster(
    address: str, paths: Iterable[InputFile], staging_directory: Path, options: IngestOptions
) -> StagingResults:
    """Stage `paths` on the workers of the scheduler at `address`.

    With `address` bound, this is an `IngestExecutor`. Dask reassigns the files of a dead worker.
    """
    files = list(paths)
    if pipes := [path for path in files if isinstance(path, Path) and get_size(path) is None]:
        raise InvalidInputError(
            f"A cluster cannot read standard input or a pipe ({pipes[0]}). "
            "Save it as a file, or leave out --cluster."
        )
    if not files:
        return
    with _open_client(address, staging_directory) as client:
        yield from _stage_files(client, files, staging_directory, options)


@contextmanager
def open_cluster_runner(address: str, staging_directory: Path) -> Iterator[PartitionRunner]:
    """Yield a runner of partition tasks on the scheduler at `address`.

    Every worker must be able to write in `staging_directory`.
    """
    with _open_client(address, staging_directory.resolve()) as client:
        # Partitions are chosen and joined by Polars' hashes, which change between its versions.
        for worker, worker_version in client.run(version, "polars").items():
            if worker_version != version("polars"):
                raise SubatlasError(
                    f"The worker at {worker} has Polars {worker_version}. "
                    f"Install {version('polars')}."
                )
        yield partial(_run_tasks, client)


def _run_tasks(
    client: Client, description: str, task: Callable[[int], TaskResult], count: int
) -> Iterator[TaskResult]:
    """Run `task(0)` to `task(count - 1)` on the cluster, and yield the results in that order."""
    futures = client.map(task, range(count), pure=False)
    with report_step(f"{description} on the cluster", total=count) as advance:
        for future in futures:
            next(_iter_completed(client, {future}))
            try:
                result = future.result()
            except KilledWorker:
                raise SubatlasError(
                    f"{description} failed: every worker that ran it died. Lower the `memory` "
                    "setting to what one worker has."
                ) from None
            # Its input is about to be deleted, so Dask must not recompute it.
            future.release()  # type: ignore[no-untyped-call]
            advance(1)
            yield result


@contextmanager
def _open_client(address: str, staging_directory: Path) -> Iterator[Client]:
    """Yield a client whose workers are checked. Raises `SubatlasError` if the cluster is lost."""
    # Dask's tracebacks would obscure our own message about the same failure.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        with _connect_client(address) as client:
            _check_workers(client, address, staging_directory)
            yield client
    except (CancelledError, CommClosedError):
        raise SubatlasError(
            f"Lost the cluster at {address}. Finished files are stored; run again for the rest."
        ) from None


def _connect_client(address: str) -> Client:
    try:
        # Validate first: a client that fails on a bad address takes 20 seconds to close.
        get_address_host_port(address)
        is_encrypted = address.startswith(("tls://", "wss://"))
        if is_encrypted and not Security().get_connection_args("client")["ssl_context"]:  # type: ignore[no-untyped-call]
            raise ValueError("Dask's configuration names no TLS certificates")
        return Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise SubatlasError(
            f"Cannot reach a Dask scheduler at {address!r} ({error}). "
            "Check that it is running, and that the address is like tcp://HOST:8786."
        ) from None


def _check_workers(client: Client, address: str, staging_directory: Path) -> None:
    """Raise `SubatlasError` unless there are workers, with subatlas and `staging_directory`."""
    with suppress(TimeoutError):
        client.wait_for_workers(1, timeout=CONNECT_TIMEOUT_SECONDS)
    # The directory is new, so a worker's unrelated directory at the store's path does not have it.
    can_write = client.run(os.access, staging_directory, os.W_OK)
    if not can_write:
        raise SubatlasError(f"The cluster at {address} has no workers. Start some.")
    if read_only_workers := [
        worker for worker, is_writable in can_write.items() if not is_writable
    ]:
        raise SubatlasError(
            f"The worker at {read_only_workers[0]} cannot write in {staging_directory.parent}. "
            "Share that directory with every worker at the same path, and run them as this user."
        )
    packages = client.run(find_spec, "subatlas_loaders")
    if uninstalled_workers := [worker for worker, package in packages.items() if not package]:
        raise SubatlasError(
            f"The worker at {uninstalled_workers[0]} lacks subatlas. Install it there."
        )


def _stage_files(
    client: Client, files: list[InputFile], staging_directory: Path, options: IngestOptions
) -> StagingResults:
    # Resolved, since a worker has its own working directory.
    resolved = [path.resolve() if isinstance(path, Path) else path for path in files]
    pending = {
        client.submit(stage_part, file, str(path), staging_directory, options, pure=False): path
        for file, path in zip(resolved, files, strict=True)
    }
    with report_step("Reading on the cluster", total=len(files)) as advance:
        for future in _iter_completed(client, set(pending)):
            yield pending[future], _get_result(future)
            advance(1)


def _iter_completed(
    client: Client, pending: set[Future[TaskResult]]
) -> Iterator[Future[TaskResult]]:
    """Yield tasks as they finish. Dask's own version hangs once every worker is gone."""
    last_seen_workers_at = time.monotonic()

    @retry(retry=retry_if_not_result(bool), wait=wait_fixed(POLL_INTERVAL_SECONDS))
    def wait_for_finished() -> set[Future[TaskResult]]:
        nonlocal last_seen_workers_at
        finished = {future for future in pending if future.done()}  # type: ignore[no-untyped-call]
        if finished or client.nthreads():  # type: ignore[no-untyped-call]
            last_seen_workers_at = time.monotonic()
        elif time.monotonic() - last_seen_workers_at > NO_WORKERS_TIMEOUT_SECONDS:
            raise SubatlasError(
                f"The cluster has had no workers for {NO_WORKERS_TIMEOUT_SECONDS} s. "
                "Finished files are stored; start some, and run again for the rest."
            )
        return finished

    while pending:
        finished = wait_for_finished()
        pending -= finished
        yield from finished


def _get_result(future: Future[StagedPart | InvalidInputError]) -> StagedPart | InvalidInputError:
    try:
        return future.result()
    except KilledWorker:
        return InvalidInputError(
            "could not be read: every worker that ran it died. Give them more memory."
        )
    finally:
        # Otherwise Dask would read the file again if its worker died later.
        future.release()  # type: ignore[no-untyped-call]

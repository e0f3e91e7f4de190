"""Finishes pending erasures while the server runs, including those from before a restart."""

import asyncio
import multiprocessing
import sys

from subatlas.events.log import EventLog, open_event_log
from subatlas.settings import Settings
from subatlas_loaders.common.errors import SubatlasError
from subatlas_loaders.common.files import try_lock_directory
from subatlas_loaders.common.progress import log

POLL_INTERVAL_SECONDS = 0.5
MAX_RETRY_INTERVAL_SECONDS = 60


async def poll_erasures(settings: Settings) -> None:
    """Erase each hidden user of `settings.data`, until cancelled. Failures are retried."""
    event_log = open_event_log(settings)
    interval_seconds = POLL_INTERVAL_SECONDS
    while True:
        try:
            await asyncio.to_thread(event_log.sync_tombstones)
            has_failed = not await _run_pending_erasures(event_log, settings)
        except (SubatlasError, OSError) as error:
            log.error(f"Cannot check for deleted users. {error}")
            has_failed = True
        retry_seconds = min(2 * interval_seconds, MAX_RETRY_INTERVAL_SECONDS)
        interval_seconds = retry_seconds if has_failed else POLL_INTERVAL_SECONDS
        await asyncio.sleep(interval_seconds)


async def _run_pending_erasures(event_log: EventLog, settings: Settings) -> bool:
    """Run the erasure, unless none is pending or another worker runs it. Return False on failure.

    It has its own process, since it needs the CPU and libraries that a worker does not load.
    """
    if not event_log.pending_erasures.count_markers():
        return True
    with try_lock_directory(event_log.pending_erasures.directory) as is_locked:
        if not is_locked:
            return True
        process = multiprocessing.get_context("spawn").Process(
            target=_erase_users, args=(settings,)
        )
        process.start()
        try:
            while process.is_alive():
                await asyncio.sleep(POLL_INTERVAL_SECONDS / 10)
        finally:
            process.kill()  # At shutdown. The next start resumes the erasure.
            process.join()
        return process.exitcode == 0


def _erase_users(settings: Settings) -> None:
    """Erase the forgotten users, or else print the cause and exit with a failure status."""
    from subatlas.operations.forget import erase_forgotten_users

    try:
        erase_forgotten_users(settings)
    except (SubatlasError, OSError) as error:
        sys.exit(f"The erasure of deleted users will be retried. {error}")

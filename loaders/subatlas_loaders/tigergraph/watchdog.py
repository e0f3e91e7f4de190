"""Liveness probes during a request, since a healthy query can send nothing for hours."""

import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from threading import Thread
from typing import TypeVar

import requests
import tenacity

Result = TypeVar("Result")

# These sum to under a minute, so a dead server is reported within that time.
PROBE_INTERVAL_SECONDS = 3.0
PROBE_TIMEOUT_SECONDS = 10.0
LIVENESS_TIMEOUT_SECONDS = 30.0


def run_with_liveness_probes(
    request: Callable[[], Result],
    send_probe: Callable[[float], requests.Response],
    deadline: float,
) -> Result:
    """Run `request` in a thread, and return its result or raise its exception.

    Meanwhile `send_probe` is called periodically, with a timeout in seconds. Raises `TimeoutError`
    if no probe succeeds for `LIVENESS_TIMEOUT_SECONDS`, or once `deadline`, on the monotonic
    clock, has passed, even if probes succeed.
    """
    future: Future[Result] = Future()
    last_response_time = time.monotonic()

    def run_request() -> None:
        try:
            future.set_result(request())
        except Exception as error:
            future.set_exception(error)

    def is_request_pending() -> bool:
        # Waiting here, and not in tenacity's sleep, returns as soon as the request completes.
        return not wait([future], PROBE_INTERVAL_SECONDS).done

    def has_timed_out(_state: tenacity.RetryCallState) -> bool:
        return time.monotonic() > min(deadline, last_response_time + LIVENESS_TIMEOUT_SECONDS)

    def check_liveness(_state: tenacity.RetryCallState) -> None:
        nonlocal last_response_time
        with suppress(requests.RequestException):
            send_probe(PROBE_TIMEOUT_SECONDS).raise_for_status()
            last_response_time = time.monotonic()

    # A daemon thread, so that a request that never returns cannot keep the process alive.
    Thread(target=run_request, daemon=True).start()
    try:
        tenacity.Retrying(
            retry=tenacity.retry_if_result(bool), stop=has_timed_out, before_sleep=check_liveness
        )(is_request_pending)
    except tenacity.RetryError:
        raise TimeoutError from None
    return future.result()

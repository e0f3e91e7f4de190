"""Every change that subatlas makes to the state of the whole process.

Importing subatlas changes nothing. The command line and the server call these functions at
start-up. The Python API uses only the context managers, which restore the previous state, and
`disable_onnx_telemetry`.
"""

import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from subatlas_loaders.common.exception_causes import is_interrupt_error

GC_ALLOCATION_THRESHOLD = 20_000
SERVING_SWITCH_INTERVAL_SECONDS = 0.0005
INGEST_SWITCH_INTERVAL_SECONDS = 0.0002
SIGINT_RESEND_DELAY_SECONDS = 0.05
METRICS_DIRECTORY_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"


def raise_gc_threshold() -> None:
    """Collect garbage less often. By default it runs repeatedly while libraries are imported."""
    gc.set_threshold(GC_ALLOCATION_THRESHOLD)


def freeze_heap(collect_first: bool = False) -> None:
    """Exempt all live objects from garbage collection, since a full pass stalls every request.

    With `collect_first`, objects that were frozen earlier and are now garbage are freed first.
    """
    if collect_first:
        gc.unfreeze()
        gc.collect()
    gc.freeze()


def configure_polars_allocator() -> None:
    """Make Polars' jemalloc retain freed memory for 10 seconds. Call it before importing Polars.

    By default it releases pages within a second, and each ingest batch then pays for page faults.
    """
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:10000,muzzy_decay_ms:10000")


def disable_onnx_telemetry() -> None:
    """Stop ONNX Runtime from sending usage events to its vendor. Call it before the import."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def set_metrics_directory(directory: str) -> None:
    """Make worker processes started after this call write their metrics to `directory`."""
    os.environ[METRICS_DIRECTORY_VARIABLE] = directory


def set_serving_switch_interval() -> None:
    """Shorten the event loop's wait for the GIL, which recurs while a query thread runs."""
    sys.setswitchinterval(SERVING_SWITCH_INTERVAL_SECONDS)


@contextmanager
def redirect_loggers(logger_names: Iterable[str], handler: logging.Handler) -> Iterator[None]:
    """Send the records of the loggers in `logger_names` to `handler` alone inside this context."""
    previous_states = {
        logger: (logger.handlers, logger.propagate)
        for logger in map(logging.getLogger, logger_names)
    }
    for logger in previous_states:
        logger.handlers = [handler]
        logger.propagate = False
    try:
        yield
    finally:
        for logger, (handlers, propagate) in previous_states.items():
            logger.handlers = handlers
            logger.propagate = propagate


@contextmanager
def use_ingest_switch_interval() -> Iterator[None]:
    """Switch threads often. At the default 5 ms, a decompressor waits a fifth of its time."""
    previous_interval = sys.getswitchinterval()
    sys.setswitchinterval(INGEST_SWITCH_INTERVAL_SECONDS)
    try:
        yield
    finally:
        sys.setswitchinterval(previous_interval)


@contextmanager
def deduplicate_interrupts() -> Iterator[None]:
    """Make one Ctrl-C raise exactly one `KeyboardInterrupt` inside this context.

    Without it, there can be two or none:

    - Polars raises its own and then lets Python raise another, which would abort the cleanup
      that the first one started.
    - In a finaliser or a library's callback, Python prints the exception and continues.
    """
    repeat_count = 0
    previous_hook = sys.unraisablehook

    def handle_sigint(*_: object) -> None:
        # Ignore only the first repeat, so that a further Ctrl-C can still abort the cleanup.
        nonlocal repeat_count
        repeat_count = repeat_count + 1 if is_interrupt_error(sys.exception()) else 0
        if repeat_count != 1:
            raise KeyboardInterrupt

    def handle_unraisable(unraisable: "sys.UnraisableHookArgs") -> None:
        if is_interrupt_error(unraisable.exc_value):
            # Resend the signal after a delay, by which time the finaliser has returned.
            kill_arguments = (os.getpid(), signal.SIGINT)
            threading.Timer(SIGINT_RESEND_DELAY_SECONDS, os.kill, kill_arguments).start()
        else:
            previous_hook(unraisable)

    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield  # Keep a non-default handler: a background job ignores SIGINT.
        return
    signal.signal(signal.SIGINT, handle_sigint)
    sys.unraisablehook = handle_unraisable
    try:
        yield
    finally:
        sys.unraisablehook = previous_hook
        signal.signal(signal.SIGINT, signal.default_int_handler)


@contextmanager
def exit_on_termination() -> Iterator[None]:
    """Convert SIGTERM to `SystemExit`, so that context managers remove their temporary files."""
    previous_handler = signal.signal(
        signal.SIGTERM, lambda signal_number, _: sys.exit(128 + signal_number)
    )
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)

"""Progress reporting on standard error: a bar on a terminal, and periodic log lines elsewhere."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

ProgressCallback = Callable[[float], None]
"""Called with the amount of work done since the previous call."""

LOG_INTERVAL_SECONDS = 10
MIN_NESTED_STEP_SECONDS = 1
"""The duration of a nested step is logged only if it is at least this long."""
_STEP_DEPTH = ContextVar("step_depth", default=0)

log = logging.getLogger("subatlas")
"""Progress and notices. They reach standard error only after `enable_progress_logging`."""


class _StandardErrorHandler(logging.Handler):
    """Looks up `sys.stderr` for each record, since notebooks and progress bars replace it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(escape_control_characters(record.getMessage()), file=sys.stderr, flush=True)


_HANDLER = _StandardErrorHandler()


def enable_progress_logging() -> None:
    """Log to standard error at INFO level, but keep a handler or level that the caller has set."""
    if not log.handlers:
        log.addHandler(_HANDLER)
        log.propagate = False
    if log.level == logging.NOTSET:
        log.setLevel(logging.INFO)


@contextmanager
def configure_progress_logging(is_enabled: bool) -> Iterator[None]:
    """Turn progress logging on or off within the context, then restore the logger's settings."""
    previous_level = log.level
    previous_handlers = log.handlers.copy()
    previous_propagate = log.propagate
    if is_enabled:
        enable_progress_logging()
    else:
        log.setLevel(logging.WARNING)
    try:
        yield
    finally:
        log.handlers = previous_handlers
        log.propagate = previous_propagate
        log.setLevel(previous_level)


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, in the plural unless `count` is 1."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def escape_control_characters(text: str) -> str:
    r"""Escape the non-printable characters in `text`, so that a terminal does not interpret them.

    Line feeds are kept.

    >>> print(escape_control_characters("a\x1b[2Jb"))
    a\x1b[2Jb
    """
    return "".join(
        character if character.isprintable() or character == "\n" else ascii(character)[1:-1]
        for character in text
    )


@contextmanager
def report_step(description: str, total: float | None = None) -> Iterator[ProgressCallback]:
    """Report the progress of one step, and log its duration when it succeeds.

    Yields a callback, which any thread may call with each amount of work done. `total` is the sum
    of those amounts, or None if it is unknown.
    """
    start_time = time.monotonic()
    is_interactive = sys.stderr.isatty() and log.isEnabledFor(logging.INFO)
    report_progress = _draw_progress_bar if is_interactive else _log_periodically
    _STEP_DEPTH.set(_STEP_DEPTH.get() + 1)
    try:
        with report_progress(escape_control_characters(description), total) as add_progress:
            yield add_progress
    finally:
        _STEP_DEPTH.set(_STEP_DEPTH.get() - 1)
    elapsed_seconds = time.monotonic() - start_time
    if elapsed_seconds >= MIN_NESTED_STEP_SECONDS or not _STEP_DEPTH.get():
        log.info(f"{description}: {elapsed_seconds:.1f} s")


@contextmanager
def _draw_progress_bar(description: str, total: float | None) -> Iterator[ProgressCallback]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task_id = progress.add_task(escape(description), total=total)
        yield lambda amount: progress.advance(task_id, amount)


@contextmanager
def _log_periodically(description: str, total: float | None) -> Iterator[ProgressCallback]:
    """Log the percentage of `total` done from a thread, or the elapsed time without a `total`."""
    completed_amount = 0.0
    start_time = time.monotonic()
    stop_event = threading.Event()

    def add_progress(amount: float) -> None:
        nonlocal completed_amount
        completed_amount += amount

    def log_until_stopped() -> None:
        while not stop_event.wait(LOG_INTERVAL_SECONDS):
            if total:
                log.info(f"{description}: {completed_amount / total:.0%}")
            else:
                log.info(f"{description}: {time.monotonic() - start_time:.0f} s so far")

    logging_thread = threading.Thread(target=log_until_stopped, daemon=True)
    logging_thread.start()
    try:
        yield add_progress
    finally:
        stop_event.set()
        logging_thread.join()

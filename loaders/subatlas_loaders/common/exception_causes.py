"""Detection of Ctrl-C and disk-full errors that libraries have wrapped in other exceptions."""

import errno
import os
import re
from collections.abc import Iterator

DISK_FULL_PATTERN = re.compile(
    "|".join(
        (
            os.strerror(errno.ENOSPC),
            os.strerror(errno.EDQUOT),
            r"\d+ requested and \d+ written",  # NumPy
            "max_temp_directory_size",  # DuckDB, which derives that limit from the free space
        )
    )
)


def is_interrupt_error(error: BaseException | None) -> bool:
    """Return True if Ctrl-C caused `error`.

    Typer converts `KeyboardInterrupt` to an exit, and DuckDB converts it to a `RuntimeError`.
    """
    return any(
        isinstance(cause, KeyboardInterrupt) or cause.args == ("Query interrupted",)
        for cause in _iter_exception_chain(error)
    )


def is_disk_full_error(error: BaseException) -> bool:
    """Return True if `error` or one of its causes reports a full disk or an exceeded quota."""
    return any(DISK_FULL_PATTERN.search(str(cause)) for cause in _iter_exception_chain(error))


def _iter_exception_chain(error: BaseException | None) -> Iterator[BaseException]:
    """Yield `error`, and then each exception that caused it."""
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__

"""Exceptions for expected failures. Each message names the cause and the next step."""

from collections.abc import Iterator
from contextlib import contextmanager


class SubatlasError(Exception):
    """The base of expected errors. The CLI prints the message without a traceback."""


class InvalidInputError(SubatlasError):
    """An input file or value that is missing, malformed or ambiguous."""


class UnreadableTombstonesError(SubatlasError):
    """The list of forgotten users is unreadable, so nothing that could name one may be served."""


@contextmanager
def require_dask() -> Iterator[None]:
    """Convert an `ImportError` in the context to a `SubatlasError` on how to install Dask."""
    try:
        yield
    except ImportError as error:
        raise SubatlasError(
            f"--cluster needs Dask ({error}). Install subatlas[cluster]; in a checkout, run "
            ".venv/bin/uv pip install -c constraints.txt -e '.[cluster]'"
        ) from None

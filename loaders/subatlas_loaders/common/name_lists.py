"""Parsing of a list of user or subreddit names, from a file or from an option's value."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from subatlas_loaders.common.delimited import open_text
from subatlas_loaders.common.errors import InvalidInputError
from subatlas_loaders.common.names import NAME_PATTERN, parse_link

NAME_COLUMN_PATTERN = re.compile(
    r"(subreddit|user|author|account|display)[ _]?(name)?s?|names?|urls?"
)
FILE_PATH_PATTERN = re.compile(r"(?!/?(r|u|user)/|\S*reddit\.com/).*/.*|[^@]*\.(?!com$)[a-z]+")
"""A path that is not a Reddit link, or a name with a file extension and without `@`."""
MAX_QUOTED_LENGTH = 60


def read_names(path_or_names: str) -> frozenset[str]:
    """Return the lower-case names in `path_or_names`: a file, or comma-separated names.

    Raises `InvalidInputError` for an entry that looks like a missing file or is not a name.

    >>> sorted(read_names("r/NBA, https://www.reddit.com/r/nfl/top/"))
    ['nba', 'nfl']
    """
    # A list of names may exceed the maximum path length, for which `Path.exists` would raise.
    if os.path.lexists(path_or_names) and not Path(path_or_names).is_dir():
        entries = _read_entries(Path(path_or_names))
    else:
        entries = [entry.strip() for entry in path_or_names.split(",")]
        for entry in entries:
            if FILE_PATH_PATTERN.fullmatch(entry.lower()):
                raise InvalidInputError(
                    f"There is no file {entry}. Pass one file, or comma-separated names."
                )
    return parse_names(entries, path_or_names[:MAX_QUOTED_LENGTH])


def parse_names(entries: Iterable[str], source_label: str) -> frozenset[str]:
    """Return the lower-case name in each of `entries`, which may be prefixed names or URLs.

    Raises `InvalidInputError`, citing `source_label`, for an entry that is not a name.
    """
    names = set()
    for entry in filter(None, map(str.strip, entries)):
        link = parse_link(entry)
        name = link.name if link else entry.removesuffix("/")
        if not NAME_PATTERN.fullmatch(name):
            raise InvalidInputError(
                f"{entry[:MAX_QUOTED_LENGTH]!r} in {source_label} is not a name."
            )
        names.add(name.lower())
    return frozenset(names)


def _read_entries(path: Path) -> list[str]:
    """Return the entries of the list or table at `path`, without `#` comments and blank lines."""
    text = open_text(path.read_bytes()).read()
    uncommented_lines = (line.partition("#")[0] for line in text.splitlines())
    lines = [line for line in uncommented_lines if line.strip()]
    if not lines:
        return []
    rows = [list(map(_strip_quotes, re.split("[,;\t]", line))) for line in lines]

    # A header selects the column.
    for column_index, column_name in enumerate(rows[0]):
        if NAME_COLUMN_PATTERN.fullmatch(column_name.lower()):
            return [row[column_index] for row in rows[1:] if column_index < len(row)]
    # A single line is a comma-separated list, up to its first tab.
    if len(rows) == 1:
        first_column = lines[0].strip().partition("\t")[0]
        return list(map(_strip_quotes, first_column.split(",")))
    # Otherwise each row's first non-empty value is the entry.
    return [next(filter(None, row), "") for row in rows]


def _strip_quotes(value: str) -> str:
    return value.strip(" \"'")

"""Reads Reddit's personal data export: CSV files in a ZIP or a directory. Nothing is stored."""

import csv
import io
import lzma
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO
from zipfile import BadZipFile, ZipFile

from subatlas_loaders.common.delimited import MAX_HEADER_SEARCH_LINES, find_header
from subatlas_loaders.common.errors import InvalidInputError
from subatlas_loaders.common.names import MAX_NAME_LENGTH, normalise_name

ACTIVITY_FILE_PATTERN = re.compile(
    r"(comments|posts|subscribed_subreddits)(_\d+)?\.csv", re.IGNORECASE
)
# `u_NAME` is a user's profile page, not a subreddit.
SUBREDDIT_NAME_PATTERN = re.compile(rf"(?!u_)[\w.:-]{{1,{MAX_NAME_LENGTH}}}")
MAX_SUBREDDITS = 1000
MAX_FILE_MEGABYTES = 256
MAX_FILE_BYTES = MAX_FILE_MEGABYTES * 2**20

# `zipfile` raises RuntimeError for an encrypted file, and propagates its decompressors' errors.
_FORMAT_ERRORS = (
    BadZipFile,
    EOFError,
    RuntimeError,
    ValueError,
    zlib.error,
    lzma.LZMAError,
    csv.Error,
)


def count_export_activity(path: Path) -> dict[str, int]:
    """Count the comments, posts and subscriptions per subreddit in the export at `path`.

    Returns up to `MAX_SUBREDDITS` subreddits, highest count first. Raises `InvalidInputError` if
    the export cannot be read or names no subreddit.
    """
    activity_counts: Counter[str] = Counter()
    try:
        for file_name, file in _open_activity_files(path):
            subreddit_names = _read_subreddit_column(file_name, file)
            activity_counts.update(filter(SUBREDDIT_NAME_PATTERN.fullmatch, subreddit_names))
    except OSError as error:
        raise InvalidInputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except _FORMAT_ERRORS as error:
        raise InvalidInputError(
            f"Cannot read {path}: {error}. Give the ZIP as Reddit sent it."
        ) from None
    if not activity_counts:
        raise InvalidInputError(
            f"{path} names no subreddit in comments.csv, posts.csv or subscribed_subreddits.csv. "
            "Check that it is Reddit's export of your data."
        )
    sorted_counts = sorted(activity_counts.items(), key=lambda item: (-item[1], item[0]))
    return dict(sorted_counts[:MAX_SUBREDDITS])


def _open_activity_files(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield the name and the open file of each activity CSV in the ZIP or directory `path`."""
    if path.is_dir():
        # Unpacking may add one directory level. A deeper search could scan a whole home directory.
        for file_path in sorted([*path.glob("*"), *path.glob("*/*")]):
            if ACTIVITY_FILE_PATTERN.fullmatch(file_path.name) and file_path.is_file():
                with file_path.open("rb") as unpacked_file:
                    yield file_path.name, unpacked_file
        return
    with ZipFile(path) as archive:
        for member in archive.infolist():
            if ACTIVITY_FILE_PATTERN.fullmatch(PurePosixPath(member.filename).name):
                with archive.open(member) as file:
                    yield member.filename, file


def _read_subreddit_column(file_name: str, file: IO[bytes]) -> Iterator[str]:
    """Return the normalised values in the `subreddit` column of the CSV `file`.

    Raises `ValueError`, naming `file_name`, if the file is too large or has no such column.
    """
    content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise ValueError(f"{file_name} is over {MAX_FILE_MEGABYTES} MB")
    # Subreddit names are ASCII, so comment text in another encoding does not affect the result.
    text = content.decode("utf-8-sig", errors="replace")
    if not text.strip():
        return iter(())
    csv.field_size_limit(MAX_FILE_BYTES)  # The body of a post can exceed the default limit.
    lines = io.StringIO(text, newline="")
    first_lines = [line.rstrip("\r\n") for line in islice(lines, MAX_HEADER_SEARCH_LINES)]
    header = find_header(first_lines, lambda fields: "subreddit" in map(normalise_name, fields))
    if header is None:
        raise ValueError(f"{file_name} has no subreddit column")
    column_index = [normalise_name(column_name) for column_name in header.column_names].index(
        "subreddit"
    )
    lines.seek(0)
    data_lines = islice(lines, header.line_number, None)
    rows = csv.reader(data_lines, delimiter=header.separator, skipinitialspace=True)
    return (normalise_name(fields[column_index]) for fields in rows if column_index < len(fields))

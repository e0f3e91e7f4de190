"""Expansion of the paths and URLs on a command line into the list of files to ingest."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from subatlas_loaders.common.errors import InvalidInputError
from subatlas_loaders.common.ownership import find_managed_directory, is_data_directory
from subatlas_loaders.common.progress import log
from subatlas_loaders.common.urls import is_url
from subatlas_loaders.readers import ReadOptions, inspect_source
from subatlas_loaders.readers.exports import is_export, is_exported_activity
from subatlas_loaders.readers.formats import UnknownFormatError
from subatlas_loaders.readers.mapping import MissingColumnsError
from subatlas_loaders.readers.source import STANDARD_INPUT, InputFile, get_size, open_source

# A file with such a name is meant as a dump, so it fails the ingest if it is empty or unreadable.
MONTHLY_DUMP_PATTERN = re.compile(r"R[CS]_(v2_)?[\d-]+(\.(bz2|xz|gz|zst|zst_blocks))?")
DUMP_SUFFIXES = (".zst", ".zst_blocks")
DUMP_LINE_PATTERN = re.compile(rb'\{(?=[^\n]*"author":)(?=[^\n]*"subreddit":)')
"""A first line that identifies a dump without the cost of sampling its columns."""


def find_input_files(
    paths: Sequence[Path | str], options: ReadOptions, data_directory: Path
) -> list[InputFile]:
    """Return each file and URL in `paths`, and the dumps under each directory in `paths`.

    `data_directory` is never searched. Exported activity comes last, so that it is compared with
    any dumps that it was made from. Raises `InvalidInputError` for a path that does not exist, or
    a directory without dumps.
    """
    input_files: list[InputFile] = []
    for path_or_url in paths:
        path = Path(path_or_url)
        if isinstance(path_or_url, str) and is_url(path_or_url):
            from subatlas_loaders.remote import resolve_url

            input_files += resolve_url(path_or_url)
        elif path != STANDARD_INPUT and not path.exists():
            raise InvalidInputError(f"{path} does not exist.")
        elif path == STANDARD_INPUT or not path.is_dir():
            input_files.append(path)
        elif dump_paths := list(_search_directory(path, options, data_directory.resolve())):
            input_files += dump_paths
        else:
            raise InvalidInputError(
                f"{path} holds no dumps: no JSON, CSV or Parquet with authors and subreddits. "
                "Ingest one of its files by name to see what that lacks."
            )
    return sorted(input_files, key=_is_local_activity_export)


def _is_local_activity_export(input_file: InputFile) -> bool:
    return isinstance(input_file, Path) and is_exported_activity(input_file, _read_head(input_file))


def _read_head(path: Path) -> bytes:
    """Return the first decompressed bytes of `path`.

    Returns no bytes for an unreadable file, or for a pipe, which can be read only once.
    """
    if get_size(path):
        with suppress(InvalidInputError), open_source(path) as source:
            return source.head
    return b""


def _search_directory(
    directory: Path, options: ReadOptions, excluded_directory: Path
) -> Iterator[Path]:
    """Yield the dumps under `directory` in sorted order, and log why other files are skipped."""
    for path in sorted(directory.iterdir()):
        if path.name.startswith(".") or (path.exists() and path.resolve() == excluded_directory):
            continue
        is_managed = find_managed_directory(path) or is_data_directory(path)
        if is_managed or is_export(path, _read_head(path)):
            log.info(f"Skipping {path}: written by subatlas.")
        elif path.is_dir() and not path.is_symlink():
            yield from _search_directory(path, options, excluded_directory)
        elif not path.is_file():
            log.info(f"Skipping {path}: it is not a file.")
        elif reason := _find_skip_reason(path, options):
            first_sentence = reason.partition(". ")[0].rstrip(".")
            log.info(f"Skipping {path}: it {first_sentence}.")
        else:
            yield path


def _find_skip_reason(path: Path, options: ReadOptions) -> str | None:
    """Return why `path` is not a dump, or None if it should be ingested.

    A corrupt or ambiguous dump also gives None, so that its ingest fails with an error.
    """
    if MONTHLY_DUMP_PATTERN.fullmatch(path.name):
        return None
    head = b""
    try:
        with open_source(path, options.encoding) as source:
            head = source.head
            if not DUMP_LINE_PATTERN.match(head):
                inspect_source(source, options)
    except MissingColumnsError as error:
        return str(error)
    except InvalidInputError as error:
        is_unrelated_json = head.lstrip().startswith((b"{", b"[")) and b"subreddit" not in head
        if isinstance(error, UnknownFormatError) or is_unrelated_json:
            return None if path.suffix in DUMP_SUFFIXES else str(error)
    return None

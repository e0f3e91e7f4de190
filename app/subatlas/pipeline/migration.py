"""Opening a snapshot of any released format.

Format 1 is converted on disk, once. `Snapshot` reads format 2 as it is.
"""

import fcntl
import json
import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from subatlas.snapshot.manifest import (
    COMMUNITY_DIRECTORY,
    FORMAT,
    MANIFEST_FILE,
    USER_DIRECTORY,
    make_corruption_error,
    read_format,
)
from subatlas.snapshot.reader import Snapshot
from subatlas_loaders.common.files import remove_path
from subatlas_loaders.common.progress import log, report_step

FORMAT_1_DIRECTORIES = (
    "users subreddits adult comments text svd explicit pca glove map popularity jaccard knn "
    "network hybrid lists"
)


def open_snapshot(directory: Path) -> Snapshot:
    """Open the snapshot in `directory`, after converting it if it has format 1.

    The conversion is in place, or in a temporary directory if `directory` is read-only.
    """
    stored_format = read_format(directory)
    if stored_format == 1 and not os.access(directory, os.W_OK):
        log.info(f"{directory} is read-only, so it is migrated again each time that it is opened.")
        with TemporaryDirectory(prefix="subatlas-") as temporary_directory:
            _convert_snapshot(directory, Path(temporary_directory))
            return Snapshot(Path(temporary_directory))  # Its memory maps outlive the files.
    # Format 1 directories beside a newer manifest mean that a conversion was killed near its end.
    if stored_format == 1 or (stored_format <= FORMAT and _list_format_1_directories(directory)):
        _migrate_directory(directory)
    return Snapshot(directory)


def _migrate_directory(directory: Path) -> None:
    """Convert `directory`. The manifest is replaced last, so a kill leaves a whole snapshot."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)  # Another process may be migrating it.
        if read_format(directory) == 1:
            for unfinished_name in (COMMUNITY_DIRECTORY, USER_DIRECTORY):
                remove_path(directory / unfinished_name)
            _convert_snapshot(directory, directory)
        for old_directory in _list_format_1_directories(directory):
            shutil.rmtree(old_directory, ignore_errors=True)
    finally:
        os.close(descriptor)


def _list_format_1_directories(directory: Path) -> list[Path]:
    return [path for name in FORMAT_1_DIRECTORIES.split() if (path := directory / name).is_dir()]


def _convert_snapshot(source_directory: Path, output_directory: Path) -> None:
    """Run the conversion, and report any failure to read the source as `NoSnapshot`."""
    from subatlas.pipeline.format_1 import convert_format_1

    with report_step(f"Migrating {source_directory} to format {FORMAT}"):
        try:
            manifest = json.loads((source_directory / MANIFEST_FILE).read_bytes())
            convert_format_1(source_directory, manifest, output_directory)
        except (KeyError, IndexError, TypeError, ValueError, EOFError, FileNotFoundError) as error:
            raise make_corruption_error(source_directory, repr(error)) from error

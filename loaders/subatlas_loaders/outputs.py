"""Safe writing to an output path that the user chose, such as the value of `--out`."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from subatlas_loaders.common.errors import SubatlasError
from subatlas_loaders.common.files import (
    OWNER_ONLY_MODE,
    create_scratch_directory,
    remove_abandoned_scratch,
    write_atomically,
)
from subatlas_loaders.common.ownership import find_managed_directory, is_data_directory
from subatlas_loaders.store.manifest import Store


@contextmanager
def write_output(output_path: Path, data_directory: Path | None) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, and move it to `output_path` on success.

    Symlinks are followed, and a pipe or device receives a copy of the content. The output takes
    the mode and owner of a path that it replaces; a new directory has mode 0700. Raises
    `SubatlasError` if `output_path` is managed by subatlas, is a non-empty directory, or was
    ingested into the store in `data_directory`.
    """
    resolved_path = check_output_path(output_path, data_directory)
    if is_stream(output_path):
        with TemporaryDirectory() as temporary_directory:
            temporary_path = Path(temporary_directory) / "output"
            yield temporary_path
            with temporary_path.open("rb") as content, output_path.open("ab") as stream:
                shutil.copyfileobj(content, stream)
        return

    remove_abandoned_scratch(resolved_path.parent)
    # The scratch directory has mode 0700, which hides the content until it has its final mode.
    with create_scratch_directory(resolved_path.parent) as scratch_directory:
        temporary_path = scratch_directory / "output"
        yield temporary_path
        copy_permissions(temporary_path, resolved_path)
        with write_atomically(resolved_path) as staged_path:
            temporary_path.rename(staged_path)


def check_output_path(output_path: Path, data_directory: Path | None) -> Path:
    """Return `output_path` resolved, or raise the `SubatlasError` that `write_output` describes."""
    if output_path.is_symlink():
        with suppress(FileNotFoundError):
            output_path.stat()  # Raises `OSError` for a symlink loop, which `resolve` does not.
    resolved_path = output_path.resolve()
    _check_replaceable(output_path, resolved_path, data_directory)
    if not is_stream(output_path) and not resolved_path.parent.is_dir():
        raise SubatlasError(f"Cannot write {output_path}: its parent directory does not exist.")
    return resolved_path


def is_stream(path: Path) -> bool:
    """Return True if `path` is a pipe, a device, or an open descriptor such as /dev/stdout.

    A descriptor counts even if it is redirected to a regular file.
    """
    if not path.exists() or path.is_dir():
        return False
    parent_directory = path.parent.resolve()
    if not path.is_file() or parent_directory == Path("/dev/fd").resolve():
        return True
    return path.is_symlink() and is_stream(parent_directory / path.readlink())


def copy_permissions(temporary_path: Path, destination: Path) -> None:
    """Copy the owner and mode of `destination`, or make a new directory private."""
    if destination.exists():
        status = destination.stat()
        with suppress(OSError):  # Changing the owner needs privileges.
            os.chown(temporary_path, status.st_uid, status.st_gid)
        temporary_path.chmod(stat.S_IMODE(status.st_mode))
    elif temporary_path.is_dir():
        temporary_path.chmod(OWNER_ONLY_MODE)


def _check_replaceable(output_path: Path, resolved_path: Path, data_directory: Path | None) -> None:
    """Raise `SubatlasError`, naming `output_path`, if `resolved_path` must not be overwritten."""
    managed_directory = find_managed_directory(resolved_path)
    if managed_directory == resolved_path:
        raise SubatlasError(
            f"{output_path} already holds subatlas data. Name another path, or delete it."
        )
    if managed_directory:
        raise SubatlasError(
            f"{output_path} belongs to {managed_directory}, which subatlas manages. "
            "Name another path."
        )
    if resolved_path.is_dir() and any(resolved_path.iterdir()):
        raise SubatlasError(f"{output_path} is a directory that is not empty. Name another path.")
    if resolved_path.is_file():
        # A data directory next to the file may have ingested it, too.
        candidates = (resolved_path.parent, resolved_path.parent / "subatlas-data")
        adjacent_directories = filter(is_data_directory, candidates)
        for directory in filter(None, (data_directory, *adjacent_directories)):
            if any(part.is_from_file(resolved_path) for part in Store(directory).parts):
                raise SubatlasError(
                    f"{output_path} was ingested into {directory}. Name another path."
                )

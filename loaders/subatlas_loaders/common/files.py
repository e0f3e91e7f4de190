"""Crash-safe file operations: atomic writes, scratch directories and the writer lock.

Every temporary path starts with `TEMPORARY_PREFIX`, so what a killed process leaves behind can be
recognised and deleted. A scratch directory that is in use is protected from that by a `flock`.
"""

import errno
import fcntl
import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from shutil import copyfile, rmtree
from tempfile import TemporaryDirectory

from subatlas_loaders.common.errors import SubatlasError

TEMPORARY_PREFIX = ".unfinished-"
OWNER_ONLY_MODE = 0o700
READ_ONLY_ERRNOS = (errno.EACCES, errno.EPERM, errno.EROFS)


@contextmanager
def write_atomically(destination: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, and rename it to `destination` on success.

    A reader sees either the old content or all of the new, even after a crash. Raises
    `SubatlasError` if the parent of `destination` does not exist.
    """
    if not destination.parent.is_dir():
        raise SubatlasError(f"Cannot write {destination}: its parent directory does not exist.")
    temporary_path = _make_temporary_path(destination)
    try:
        yield temporary_path
        # The content must be durable before the rename, and the rename is durable only once the
        # parent directory has been synced.
        for written_path in (*temporary_path.rglob("*"), temporary_path):
            fsync_path(written_path)
        temporary_path.replace(destination)
        fsync_path(destination.parent)
    finally:
        remove_path(temporary_path)


def fsync_path(path: Path) -> None:
    """Force the file or directory `path` to disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove_path(path: Path) -> None:
    """Delete the file or directory tree `path`, if it exists."""
    if path.is_dir():
        rmtree(path)
    elif os.path.lexists(path):  # On a read-only file system, even a missing path fails to unlink.
        path.unlink(missing_ok=True)


def remove_directory_atomically(directory: Path) -> None:
    """Rename `directory` and then delete it, so a crash leaves no partial tree under its name."""
    remove_path(directory.rename(_make_temporary_path(directory)))


def link_or_copy(source: Path, destination: Path) -> None:
    """Hard-link `source` to `destination`, or copy it if the file system cannot link."""
    try:
        os.link(source, destination)
    except OSError:
        copyfile(source, destination)


def make_data_directory(data_directory: Path) -> None:
    """Create `data_directory` and missing parents with mode 0700. Existing ones keep their mode."""
    if not data_directory.parent.exists():
        make_data_directory(data_directory.parent)
    data_directory.mkdir(OWNER_ONLY_MODE, exist_ok=True)


@contextmanager
def create_scratch_directory(parent_directory: Path) -> Iterator[Path]:
    """Yield a temporary directory in `parent_directory`, and delete it on exit.

    The caller does not need the writer lock: the directory has a lock of its own, so a writer's
    cleanup skips it.
    """
    while True:
        directory = _make_temporary_path(parent_directory / "scratch")
        directory.mkdir(OWNER_ONLY_MODE)
        with try_lock_directory(directory) as is_locked:
            if not is_locked:
                continue  # A writer's cleanup took it between `mkdir` and `flock`.
            try:
                yield directory
            finally:
                remove_path(directory)
            return


@contextmanager
def create_scratch_with_fallback(data_directory: Path) -> Iterator[Path]:
    """Yield a scratch directory in `data_directory`, or a system one if that is read-only."""
    with ExitStack() as stack:
        try:
            directory = stack.enter_context(create_scratch_directory(data_directory))
        except OSError as error:
            if error.errno not in READ_ONLY_ERRNOS:
                raise
            directory = Path(stack.enter_context(TemporaryDirectory(prefix="subatlas-")))
        yield directory


@contextmanager
def acquire_writer_lock(data_directory: Path, command: str) -> Iterator[None]:
    """Hold the exclusive write lock of `data_directory`, which is created if it is missing.

    `command` is written to the lock file, so that a second writer's `SubatlasError` can name the
    holder. The kernel releases the lock of a killed process.
    """
    make_data_directory(data_directory)
    with (data_directory / "lock").open("a+") as lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock_file.seek(0)
            holder = lock_file.read() or "another process"
            raise SubatlasError(
                f"{data_directory} is in use by {holder}. Wait for it to finish."
            ) from None
        # Clean up before writing anything: abandoned directories may have filled the disk.
        _remove_abandoned_directories(data_directory)
        lock_file.truncate(0)
        lock_file.write(f"`subatlas {command}` (process {os.getpid()})")
        lock_file.flush()
        yield


def remove_temporary_paths(directory: Path) -> None:
    """Delete every temporary path in `directory`. The caller must hold the writer lock."""
    for temporary_path in directory.glob(f"{TEMPORARY_PREFIX}*"):
        remove_path(temporary_path)


def remove_abandoned_scratch(parent_directory: Path) -> None:
    """Delete the scratch directories that killed processes left in `parent_directory`."""
    with suppress(OSError):  # In a shared directory, they may belong to another user.
        _remove_unlocked_directories(list(parent_directory.glob(f"{TEMPORARY_PREFIX}*-scratch/")))


def _make_temporary_path(path: Path) -> Path:
    """Return a unique sibling of `path`, so that a rename stays within one file system."""
    return path.with_name(f"{TEMPORARY_PREFIX}{secrets.token_hex(4)}-{path.name}")


def _remove_abandoned_directories(data_directory: Path) -> None:
    """Delete unlocked temporary directories in the top two levels of `data_directory`.

    Temporary files are kept, since one may be an export that is being written without the lock.
    """
    top_level = data_directory.glob(f"{TEMPORARY_PREFIX}*/")
    second_level = data_directory.glob(f"[!.]*/{TEMPORARY_PREFIX}*/")
    _remove_unlocked_directories([*top_level, *second_level])


def _remove_unlocked_directories(directories: list[Path]) -> None:
    for directory in directories:
        with try_lock_directory(directory) as is_abandoned:
            if is_abandoned:
                remove_path(directory)


@contextmanager
def try_lock_directory(directory: Path) -> Iterator[bool]:
    """Yield True, holding a lock until exit, if `directory` exists and is not already locked."""
    with ExitStack() as stack:
        is_locked = False
        with suppress(FileNotFoundError, BlockingIOError):
            descriptor = os.open(directory, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The previous holder may have deleted it between `open` and `flock`.
            is_locked = directory.is_dir()
        yield is_locked

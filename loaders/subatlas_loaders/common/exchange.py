"""Atomic exchange of two directories, for which the standard library has no function."""

import ctypes
import errno
import os
from pathlib import Path

from subatlas_loaders.common.files import fsync_path
from subatlas_loaders.common.progress import log

LINUX_AT_FDCWD = -100
EXCHANGE_FLAG = 2
"""The value of both `RENAME_EXCHANGE` on Linux and `RENAME_SWAP` on macOS."""
UNSUPPORTED_ERRNOS = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP)


def replace_directory(source: Path, destination: Path) -> None:
    """Durably move the directory `source` to `destination`, on the same file system.

    An existing `destination` is not deleted, but moves into the parent of `source`. The two are
    exchanged atomically if the file system can. Otherwise `destination` is briefly absent.
    """
    if not destination.exists():
        source.rename(destination)
    elif not _try_exchange(source, destination):
        log.info(f"The file system cannot exchange directories, so {destination} is renamed first.")
        displaced_path = destination.rename(source.with_name(f"{source.name}-replaced"))
        try:
            source.rename(destination)
        finally:
            if not destination.exists():
                displaced_path.rename(destination)
    fsync_path(source.parent)
    fsync_path(destination.parent)


def _try_exchange(source: Path, destination: Path) -> bool:
    """Exchange the two paths atomically. Return False if the system does not support that."""
    libc = ctypes.CDLL(None, use_errno=True)
    old_name = os.fsencode(source)
    new_name = os.fsencode(destination)
    if hasattr(libc, "renameat2"):
        status = libc.renameat2(LINUX_AT_FDCWD, old_name, LINUX_AT_FDCWD, new_name, EXCHANGE_FLAG)
    elif hasattr(libc, "renamex_np"):
        status = libc.renamex_np(old_name, new_name, EXCHANGE_FLAG)
    else:
        return False
    error_number = ctypes.get_errno()
    if status != 0 and error_number not in UNSUPPORTED_ERRNOS:
        raise OSError(error_number, os.strerror(error_number), str(destination))
    return bool(status == 0)

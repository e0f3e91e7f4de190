"""The CPU and memory limits of this process, including those set by cgroups."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_CORE_COUNT = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()

MAX_THREAD_COUNT = 8
THREAD_COUNT = min(_CORE_COUNT or 1, MAX_THREAD_COUNT)
"""The size of worker thread pools. It is capped because each thread holds its data in memory."""

MOUNT_INFO_PATH = Path("/proc/self/mountinfo")
CGROUP_MEMBERSHIP_PATH = Path("/proc/self/cgroup")
MEMORY_LIMIT_PATTERNS = {
    "memory.max": r"^\d+$",  # v2
    "memory.limit_in_bytes": r"^\d+$",  # v1
    "memory.stat": r"^hierarchical_memory_limit (\d+)$",  # v1, with ancestors that are not mounted
}


def get_memory_limit() -> int:
    """Return the physical memory in bytes, or the lowest limit of this process's cgroups."""
    limit = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for directory in _iter_memory_cgroups():
        limit = min([limit, *_read_memory_limits(directory)])
    return limit


def get_available_memory() -> int:
    """Return the available memory in bytes, or half of the limit if the system reports none."""
    with suppress(OSError):
        if match := re.search(r"MemAvailable:\s+(\d+)", Path("/proc/meminfo").read_text()):
            return min(int(match[1]) * 1024, get_memory_limit())
    return get_memory_limit() // 2


def _read_memory_limits(directory: Path) -> Iterator[int]:
    """Yield each limit in bytes that the cgroup `directory` states. `max` means no limit."""
    for file_name, pattern in MEMORY_LIMIT_PATTERNS.items():
        yield from map(int, re.findall(pattern, _read_text(directory / file_name), re.MULTILINE))


def _iter_memory_cgroups() -> Iterator[Path]:
    """Yield the directory of this process's cgroup and of each mounted ancestor, in v1 and v2."""
    for line in _read_text(CGROUP_MEMBERSHIP_PATH).splitlines():
        _, controllers, cgroup = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        for mount_root, mount_point in _iter_mounts("cgroup" if controllers else "cgroup2"):
            # In a container, the root of the mount can be the container's own cgroup.
            relative_path = Path(os.path.relpath(cgroup, mount_root))
            if ".." not in relative_path.parts:
                yield from (mount_point / path for path in (relative_path, *relative_path.parents))


def _iter_mounts(file_system: str) -> Iterator[tuple[str, Path]]:
    """Yield the root and the mount point of each mount of the type `file_system`."""
    for line in _read_text(MOUNT_INFO_PATH).splitlines():
        if f" - {file_system} " in line:
            mount_root, mount_point = map(_decode_mount_path, line.split(" ")[3:5])
            yield mount_root, Path(mount_point)


def _decode_mount_path(path: str) -> str:
    """Decode the octal escapes that mountinfo has for white space and backslashes."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), path)


def _read_text(path: Path) -> str:
    """Return the content of `path`, or an empty string if it is missing or unreadable."""
    with suppress(OSError):
        return path.read_text(errors="surrogateescape")
    return ""

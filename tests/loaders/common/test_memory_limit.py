"""The memory limit under cgroups, laid out as in cgroups(7) and the kernel's admin guide."""

import os
from pathlib import Path

import pytest

from subatlas_loaders.common.machine import get_memory_limit

MIB = 2**20
PHYSICAL_MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
V1_UNLIMITED = 9223372036854771712
V2_MOUNT = "30 25 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate"
V1_MOUNT = "40 36 0:36 {} /sys/fs/cgroup/memory rw,relatime - cgroup cgroup rw,memory"
HYBRID_MOUNT = "46 36 0:42 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw"

# Each case: /proc/self/cgroup, /proc/self/mountinfo, files under /sys/fs/cgroup, expected bytes.
CASES = {
    "v2 container": ("0::/", V2_MOUNT, {"memory.max": 64 * MIB}, 64 * MIB),
    "v2 unlimited": ("0::/a", V2_MOUNT, {"a/memory.max": "max"}, PHYSICAL_MEMORY),
    "v2 above physical": ("0::/a", V2_MOUNT, {"a/memory.max": 2**60}, PHYSICAL_MEMORY),
    "v2 leaf": (
        "0::/a/b",
        V2_MOUNT,
        {"a/memory.max": 96 * MIB, "a/b/memory.max": 64 * MIB, "a/c/memory.max": MIB},
        64 * MIB,
    ),
    "v2 ancestor": (
        "0::/a/b/c",
        V2_MOUNT,
        {"a/memory.max": 64 * MIB, "a/b/memory.max": "max", "a/b/c/memory.max": 96 * MIB},
        64 * MIB,
    ),
    "v1 hybrid host": (
        "5:cpu,cpuacct:/other\n4:memory:/a/b\n1:name=systemd:/other\n0::/other",
        f"{V1_MOUNT.format('/')}\n{HYBRID_MOUNT}",
        {
            "memory/memory.limit_in_bytes": V1_UNLIMITED,
            "memory/other/memory.limit_in_bytes": MIB,
            "memory/a/memory.limit_in_bytes": 64 * MIB,
            "memory/a/b/memory.limit_in_bytes": V1_UNLIMITED,
        },
        64 * MIB,
    ),
    "v1 container": (
        "4:memory:/docker/abc",
        V1_MOUNT.format("/docker/abc"),
        {"memory/memory.limit_in_bytes": 64 * MIB},
        64 * MIB,
    ),
    "v1 nested in a container": (
        "4:memory:/docker/a b/job",
        V1_MOUNT.format(r"/docker/a\040b"),
        {"memory/memory.limit_in_bytes": 96 * MIB, "memory/job/memory.limit_in_bytes": 64 * MIB},
        64 * MIB,
    ),
    "v1 ancestor outside the mount": (
        "4:memory:/pod/abc",
        V1_MOUNT.format("/pod/abc"),
        {
            "memory/memory.limit_in_bytes": V1_UNLIMITED,
            "memory/memory.stat": f"cache 4096\nhierarchical_memory_limit {64 * MIB}\nrss 8192",
        },
        64 * MIB,
    ),
    "v1 comounted": (
        "2:cpu,memory:/a",
        "40 36 0:36 / /sys/fs/cgroup/cpu,memory rw - cgroup cgroup rw,cpu,memory",
        {"cpu,memory/a/memory.limit_in_bytes": 64 * MIB},
        64 * MIB,
    ),
    "no cgroups": (None, None, {}, PHYSICAL_MEMORY),
}


@pytest.mark.parametrize(
    ("membership", "mounts", "cgroup_files", "expected"), CASES.values(), ids=CASES
)
def test_lowest_cgroup_limit_applies(
    tmp_path, monkeypatch, membership, mounts, cgroup_files, expected
):
    contents = {"proc/self/cgroup": membership, "proc/self/mountinfo": mounts}
    contents |= {f"sys/fs/cgroup/{name}": content for name, content in cgroup_files.items()}
    for name, content in contents.items():
        if content is not None:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")
    read_text = Path.read_text

    def read_fake_text(path, **options):
        is_kernel_file = path.parts[1:2] in (("proc",), ("sys",))
        return read_text(tmp_path / path.relative_to("/") if is_kernel_file else path, **options)

    monkeypatch.setattr(Path, "read_text", read_fake_text)
    assert get_memory_limit() == expected

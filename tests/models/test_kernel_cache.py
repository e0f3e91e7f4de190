"""Compiled kernels are reused until a module that they depend on changes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import subatlas
import subatlas_loaders

PROBE_MODULES = {
    "probe_constants.py": "VALUE = 1\n",
    "probe_inner.py": (
        "from subatlas import (\n    probe_constants,\n)\nfrom subatlas.kernels import kernel\n"
        "@kernel\ndef get_value():\n    return probe_constants.VALUE\n"
    ),
    "probe_outer.py": (
        "from subatlas.kernels import kernel\nfrom subatlas.probe_inner import get_value\n"
        "@kernel\ndef scale_value():\n    return 10 * get_value()\n"
    ),
}
SCRIPT = """
from subatlas.probe_outer import scale_value
print(scale_value(), len(scale_value.stats.cache_hits))
"""


@pytest.fixture
def package_directory(tmp_path):
    """A copy of the `subatlas` package, with `PROBE_MODULES` added."""
    for package in (subatlas, subatlas_loaders):
        source_directory = Path(package.__file__).parent
        shutil.copytree(
            source_directory,
            tmp_path / source_directory.name,
            ignore=shutil.ignore_patterns("__pycache__"),
        )
    for name, source in PROBE_MODULES.items():
        (tmp_path / "subatlas" / name).write_text(source)
    return tmp_path / "subatlas"


def run_kernel(package_directory):
    """Return the kernel's result in a new process, and whether it was loaded from the cache."""
    root = package_directory.parent
    environment = os.environ | {"PYTHONPATH": str(root), "NUMBA_CACHE_DIR": str(root / "cache")}
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment, cwd=root)
    return tuple(map(int, output.split()))


def test_cache_is_invalidated_by_transitive_imports_only(package_directory):
    assert run_kernel(package_directory) == (10, False)
    (package_directory / "cli" / "serving.py").write_text("# Not imported by any kernel.\n")
    assert run_kernel(package_directory) == (10, True)
    (package_directory / "probe_constants.py").write_text("VALUE = 22\n")
    assert run_kernel(package_directory) == (220, False)

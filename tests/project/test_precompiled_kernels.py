"""Kernels that were compiled for a portable CPU target load in a process with another target."""

import os
import subprocess
import sys

import numpy as np
import pytest

from subatlas import kernels
from subatlas.kernels import precompiled
from subatlas.kernels.cache import KERNEL_DIRECTORY_VARIABLE


def test_precompiled_kernel_loads_without_writable_cache(tmp_path, monkeypatch):
    script = (
        "import numpy, subatlas.kernels as k; k.sum_columns(numpy.zeros(1, numpy.int32), None, 1)"
    )
    environment = os.environ | precompiled.get_compiler_environment(tmp_path, "generic")
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)

    def reject_cache(_):
        raise RuntimeError("No cache directory is writable.")

    monkeypatch.setattr(kernels, "ImportAwareCache", reject_cache)
    monkeypatch.setenv(KERNEL_DIRECTORY_VARIABLE, str(tmp_path))
    sum_columns = kernels.kernel(kernels.sum_columns.py_func)
    assert sum_columns(np.array([1, 0, 1], np.int32), None, 2).tolist() == [1, 2]
    assert sum_columns.stats.cache_hits and not sum_columns.stats.cache_misses


@pytest.mark.parametrize("missing_feature", ["avx2", "fma"])
def test_target_needs_every_cpu_feature(monkeypatch, missing_feature):
    features = ",".join(f"+{name}" for name in precompiled.FEATURES_BY_TARGET["x86-64-v3"].split())
    list_targets = precompiled.list_supported_targets.__wrapped__
    monkeypatch.setattr(precompiled, "get_host_cpu_features", lambda: features)
    assert list_targets() == ["x86-64-v3", "generic"]
    features = features.replace(f"+{missing_feature}", f"-{missing_feature}")
    assert list_targets() == ["generic"]

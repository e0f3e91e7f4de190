"""Kernels that were compiled in advance, possibly on another machine, such as in an image.

Numba's own cache cannot provide them. Its key has the exact model and features of the CPU that
compiled a kernel, and it ignores a directory that is not writable. So kernels are compiled once
for each portable CPU target, into `DIRECTORY/TARGET/`, and a process loads those of the fastest
target that its CPU supports.
"""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from numba.core import caching
from numba.core.codegen import get_host_cpu_features

from subatlas.kernels.cache import KERNEL_DIRECTORY_VARIABLE, ImportAwareCache

FEATURES_BY_TARGET = {
    "x86-64-v3": (
        "cx16 sahf popcnt sse3 ssse3 sse4.1 sse4.2 avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave"
    ),
    "generic": "",
}
"""The CPU features that each LLVM target requires, fastest target first."""


@cache
def list_supported_targets() -> list[str]:
    """Return the targets whose machine code this CPU can run, fastest first."""
    host_features = set(get_host_cpu_features().split(","))
    return [
        target
        for target, features in FEATURES_BY_TARGET.items()
        if all(f"+{feature}" in host_features for feature in features.split())
    ]


def get_compiler_environment(kernel_directory: Path, target: str) -> dict[str, str]:
    """Return the variables under which a process caches its kernels for `target`."""
    return {
        "NUMBA_CACHE_DIR": str(kernel_directory / target),
        "NUMBA_CPU_NAME": target,
        "NUMBA_CPU_FEATURES": "",
        KERNEL_DIRECTORY_VARIABLE: "",
    }


@cache
def _find_target_directory(kernel_directory: str) -> Path:
    """Return the subdirectory of the fastest supported target that was compiled, if any was."""
    directories = [Path(kernel_directory, target) for target in list_supported_targets()]
    return next(filter(os.path.isdir, directories), directories[-1])


class _ReadOnlyLocator(caching.UserProvidedCacheLocator):  # type: ignore[misc]
    """Locates a function's files in the target's directory, which need not be writable."""

    @classmethod
    def from_function(cls, function: Callable[..., Any], source_path: str) -> "_ReadOnlyLocator":
        locator = cls(function, source_path)
        target_directory = _find_target_directory(os.environ[KERNEL_DIRECTORY_VARIABLE])
        locator._cache_path = str(target_directory / cls.get_suitable_cache_subpath(source_path))
        return locator


class _ReadOnlyCacheImpl(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_ReadOnlyLocator,)


class PrecompiledCache(ImportAwareCache):
    """Loads the precompiled code of `function`, and leaves other signatures to `local_cache`."""

    _impl_class = _ReadOnlyCacheImpl

    def __init__(self, function: Callable[..., Any], local_cache: Any) -> None:
        super().__init__(function)
        self._local_cache = local_cache

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        result = super().load_overload(signature, target_context)
        return result or self._local_cache.load_overload(signature, target_context)

    def save_overload(self, signature: Any, result: Any) -> None:
        self._local_cache.save_overload(signature, result)

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        """Return Numba's key, with the portable target instead of this CPU's model and features."""
        _, (triple, _, _), bytecode_hashes = super()._index_key(signature, codegen)
        return signature, (triple, Path(self.cache_path).parent.name, ""), bytecode_hashes

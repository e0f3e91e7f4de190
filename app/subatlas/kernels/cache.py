"""Numba's disk cache, invalidated by a change in any module that a kernel's module imports.

Numba compiles global constants and called kernels into the machine code, but checks only the
source file of the kernel itself.
"""

import hashlib
import re
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile

import subatlas_loaders

KERNEL_DIRECTORY_VARIABLE = "SUBATLAS_KERNEL_DIRECTORY"
"""The environment variable that names the output of `operations/precompile.py`."""
PACKAGE_DIRECTORIES = {
    "subatlas": Path(__file__).parents[1],
    "subatlas_loaders": Path(subatlas_loaders.__file__).parent,
}
# Only top-level imports bind a kernel's globals, and ruff bans relative ones. Parsing each file
# with `ast` instead would slow every start.
IMPORT_STATEMENT = re.compile(r"^(?:from|import) ([\w.]+)(?: import (\([^)]*\)|.*))?", re.MULTILINE)


class ImportAwareCache(FunctionCache):  # type: ignore[misc]
    """A `FunctionCache` whose source stamp covers all transitive first-party imports."""

    def __init__(self, function: Callable[..., Any]) -> None:
        """Open the cache of `function`. Raise `RuntimeError` if no cache directory is writable."""
        super().__init__(function)
        source_stamp = _hash_with_imports(Path(function.__code__.co_filename))
        self._cache_file = IndexDataCacheFile(
            self.cache_path, self._impl.filename_base, source_stamp
        )


@cache
def _hash_with_imports(source_path: Path) -> list[bytes]:
    """Return the sorted digests of `source_path` and of its transitive first-party imports."""
    digests: dict[Path, bytes] = {}
    pending_paths = [source_path]
    while pending_paths:
        path = pending_paths.pop()
        if path not in digests:
            digests[path], imported_paths = _scan_module(path)
            pending_paths += imported_paths
    return sorted(digests.values())


@cache
def _scan_module(path: Path) -> tuple[bytes, list[Path]]:
    """Return the SHA-256 of the module at `path`, and the first-party files that it imports."""
    source = path.read_bytes()
    return hashlib.sha256(source).digest(), list(_iter_imported_paths(source.decode()))


def _iter_imported_paths(source: str) -> Iterator[Path]:
    """Yield the path of each first-party module that `source` imports at its top level."""
    for module_name, imported_names in IMPORT_STATEMENT.findall(source):
        package_name, *submodule_names = module_name.split(".")
        if package_name not in PACKAGE_DIRECTORIES:
            continue
        module_path = PACKAGE_DIRECTORIES[package_name].joinpath(*submodule_names)
        # A name that is imported from a package can be a module itself.
        names = re.findall(r"\w+", imported_names) if module_path.is_dir() else []
        for stem in (module_path, *(module_path / name for name in names)):
            yield from filter(Path.is_file, (stem.with_suffix(".py"), stem / "__init__.py"))

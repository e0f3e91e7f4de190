"""Arrays stored as plain `.npy` files, which processes share through memory maps."""

import hashlib
import io
import mmap
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray
from scipy.sparse import csr_array
from xxhash import xxh3_64, xxh3_64_hexdigest

from subatlas.snapshot.manifest import StoredFile
from subatlas.snapshot.schema import ArrayLayout
from subatlas_loaders.common.files import link_or_copy

StoredArray: TypeAlias = NDArray[Any] | csr_array
FileBytes = NDArray[np.uint8]

CSR_COMPONENTS = ("data", "indices", "indptr", "shape")
MAX_HEADER_BYTES = 2**12


def split_into_files(name: str, array: StoredArray) -> dict[str, NDArray[Any]]:
    """Return the dense arrays that store `array`, by file name. A sparse matrix needs four."""
    if isinstance(array, np.ndarray):
        return {f"{name}.npy": array}
    array.sort_indices()  # SciPy would otherwise sort in place, which a read-only map forbids.
    index_dtype = np.int32 if array.nnz < 2**31 else np.int64
    components = (
        array.data,
        np.asarray(array.indices, index_dtype),
        np.asarray(array.indptr, index_dtype),
        np.array(array.shape),
    )
    return {
        f"{name}.{suffix}.npy": component
        for suffix, component in zip(CSR_COMPONENTS, components, strict=True)
    }


def assemble_array(
    name: str, layout: ArrayLayout, get_bytes: Callable[[str], FileBytes]
) -> StoredArray:
    """Invert `split_into_files` without copying. `get_bytes` returns a file's bytes by its name."""
    if not layout.is_sparse:
        return _parse_npy(get_bytes(f"{name}.npy"))
    data, indices, indptr, shape = (
        _parse_npy(get_bytes(f"{name}.{suffix}.npy")) for suffix in CSR_COMPONENTS
    )
    matrix = csr_array((data, indices, indptr), shape=tuple(shape))
    matrix.has_canonical_format = True
    return matrix


def map_file(path: Path) -> FileBytes:
    """Return the bytes of `path` as a read-only memory map."""
    return np.asarray(np.memmap(path, mode="r"))


def save_array(path: Path, array: NDArray[Any], link_root: Path) -> None:
    """Write `array` to `path`, or link its file if it maps a whole file under `link_root`."""
    memory_map = _find_memory_map(array)
    if memory_map is not None and _has_same_layout(array, memory_map):
        mapped_path = Path(memory_map.filename or "")
        if mapped_path.is_relative_to(link_root.resolve()):
            with suppress(FileNotFoundError):  # A memory map outlives its temporary file.
                link_or_copy(mapped_path, path)
                return
    with path.open("wb") as output:
        # Given a real file, NumPy writes through C's buffer and ignores a failed final flush, so a
        # full disk would truncate the array silently.
        npy.write_array(SimpleNamespace(write=output.write), array, allow_pickle=False)


def release_pages(array: NDArray[Any]) -> None:
    """Evict the pages of a memory-mapped `array` from this process's resident memory."""
    memory_map = _find_memory_map(array)
    if memory_map is not None and isinstance(memory_map.base, mmap.mmap):
        memory_map.base.madvise(mmap.MADV_DONTNEED)


def hash_file(path: Path) -> StoredFile:
    """Return the size and checksum of `path`, reading it in blocks."""
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, cast(Any, xxh3_64))
    return StoredFile(size=path.stat().st_size, xxh3=digest.hexdigest())


def hash_bytes(content: FileBytes) -> StoredFile:
    """Return the size and checksum of a file's `content`."""
    return StoredFile(size=len(content), xxh3=xxh3_64_hexdigest(content.data))


def _has_same_layout(first: NDArray[Any], second: NDArray[Any]) -> bool:
    return (first.shape, first.dtype, first.strides) == (second.shape, second.dtype, second.strides)


def _find_memory_map(array: Any) -> "np.memmap[Any, Any] | None":
    """Return the memory map of which `array` is a view, or None."""
    while isinstance(array, np.ndarray) and not isinstance(array.base, mmap.mmap):
        array = array.base
    return array if isinstance(array, np.memmap) else None


def _parse_npy(content: FileBytes) -> NDArray[Any]:
    """Return the array in a `.npy` file as a view of its `content`."""
    header = io.BytesIO(content[:MAX_HEADER_BYTES].tobytes())
    npy.read_magic(header)
    shape, is_fortran_order, dtype = npy.read_array_header_1_0(header)
    order: Any = "F" if is_fortran_order else "C"
    return np.ndarray(shape, dtype, content.data, offset=header.tell(), order=order)

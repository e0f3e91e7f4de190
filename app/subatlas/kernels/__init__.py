"""The `@kernel` decorator, and the helpers that kernels and their callers share.

A kernel is a function that Numba compiles to machine code. Kernels replace NumPy where its run
time would be dominated by allocating small temporary arrays.
"""

import heapq
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import DTypeLike, NDArray

from subatlas.arrays import Floats, Ints
from subatlas.kernels.cache import KERNEL_DIRECTORY_VARIABLE, ImportAwareCache
from subatlas_loaders.common.machine import THREAD_COUNT

Function = TypeVar("Function", bound=Callable[..., Any])
Task = TypeVar("Task")
Result = TypeVar("Result")

_MAX_INDEX = 2**31 - 1


def kernel(function: Function) -> Function:
    """Compile `function` with Numba on its first call, and cache the machine code on disk.

    The compiled function releases the GIL, so threads can run it in parallel. Division by zero
    gives inf or NaN, as in NumPy. The `fastmath` flags let the compiler vectorise sums.
    """
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}
    dispatcher = numba.njit(**options)(function)
    with suppress(RuntimeError):  # No cache directory is writable.
        dispatcher._cache = ImportAwareCache(function)  # `cache=True` would set Numba's default.
    if os.environ.get(KERNEL_DIRECTORY_VARIABLE):
        from subatlas.kernels.precompiled import PrecompiledCache

        dispatcher._cache = PrecompiledCache(function, dispatcher._cache)
    return cast(Function, dispatcher)


def as_readonly(array: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """Return `array` as a read-only, C-contiguous array of `dtype`, copying only if necessary.

    Numba compiles a kernel again for each combination of dtype, layout and writability. A
    snapshot's arrays are read-only, so this lets training and serving share one compilation.
    """
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def map_in_threads(function: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
    """Apply `function` to each of `tasks` in a thread pool, and yield the results in order.

    This is a generator: no task starts until the first result is requested.
    """
    with ThreadPoolExecutor(THREAD_COUNT) as executor:
        yield from executor.map(function, tasks)


@kernel
def select_top_k_with_heap(scores: Floats, k: int) -> Ints:
    """Return the indices of the `k` highest positive `scores`, highest first.

    This is `arrays.select_top_k` for use inside a kernel. Ties go to the lower index.
    """
    # Positive floats have the same order as their bit patterns. So each key in the min-heap is
    # one int64: the score's bits in the upper half, and `_MAX_INDEX - index` in the lower half to
    # break ties. A key of 0 is an unused slot.
    score_bits = scores.view(np.int32)
    heap = [0] * k
    min_score_bits = 0
    for index in range(len(scores) if k else 0):
        if score_bits[index] > min_score_bits:
            heapq.heapreplace(heap, (int(score_bits[index]) << 32) | (_MAX_INDEX - index))
            min_score_bits = heap[0] >> 32
    # Popping sorts the heap. Numba would take three seconds to compile `heap.sort`.
    indices = np.empty(k, np.int32)
    result_count = 0
    for rank in range(k - 1, -1, -1):
        key = heapq.heappop(heap)
        indices[rank] = _MAX_INDEX - (key & _MAX_INDEX)
        result_count += key != 0
    return indices[:result_count]


@kernel
def sum_columns(columns: Ints, values: Floats | None, column_count: int) -> NDArray[np.float64]:
    """Return the column sums of a CSR matrix, given its indices (`columns`) and data (`values`).

    If `values` is None, count the entries in each column. `np.bincount` gives the same result,
    but first copies both arrays to 64 bits.
    """
    sums = np.zeros(column_count)
    for entry_index, column in enumerate(columns):
        sums[column] += 1 if values is None else values[entry_index]
    return sums

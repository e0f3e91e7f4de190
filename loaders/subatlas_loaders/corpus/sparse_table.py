"""Converting a partitioned table of matrix entries to memory-mapped sparse matrices."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import DTypeLike, NDArray
from scipy.sparse import csr_array

from subatlas_loaders.corpus.scratch import ScratchTable, concatenate_on_disk

MAX_INT32 = 2**31 - 1


@dataclass(frozen=True)
class SparseTable:
    """A table with the columns `row`, `column` and any values, in row-major order.

    All entries of one matrix row are in the same partition.
    """

    table: ScratchTable
    partition_count: int
    shape: tuple[int, int]

    def iter_partitions(self, *expressions: pl.Expr) -> Iterator[pl.DataFrame]:
        """Yield `expressions` evaluated on each partition, reading only the columns they use."""
        columns = {name for expression in expressions for name in expression.meta.root_names()}
        for partition in range(self.partition_count):
            yield self.table.read(partition, sorted(columns)).select(expressions)

    def to_array(self, expression: pl.Expr, dtype: DTypeLike) -> NDArray[Any]:
        """Return the value of `expression` for each entry, as a memory-mapped array."""
        chunks = (frame.to_series().to_numpy() for frame in self.iter_partitions(expression))
        return concatenate_on_disk(self.table.directory, chunks, dtype)

    def to_matrix(self, expression: pl.Expr, dtype: DTypeLike = np.int32) -> csr_array:
        """Return the nonzero values of `expression`, clipped to `MAX_INT32`, as a mapped matrix."""
        is_nonzero = expression != 0
        # The entries are sorted by row, so the run length of a row index is that row's size.
        indptr = np.zeros(self.shape[0] + 1, np.int64)
        for frame in self.iter_partitions(pl.col("row").filter(is_nonzero).rle()):
            runs = frame.to_series().struct.unnest()
            indptr[runs["value"].to_numpy() + 1] = runs["len"].to_numpy()
        indptr = indptr.cumsum()
        index_dtype = np.int32 if indptr[-1] <= MAX_INT32 else np.int64
        indices = self.to_array(pl.col("column").filter(is_nonzero), index_dtype)
        values = self.to_array(expression.clip(upper_bound=MAX_INT32).filter(is_nonzero), dtype)
        matrix = csr_array((values, indices, indptr.astype(index_dtype)), self.shape)
        matrix.has_canonical_format = True  # Saves SciPy a scan for unsorted or repeated entries.
        return matrix

"""Nearest-neighbour search between subreddits, by their shared users.

The matrix of all pairs would not fit in memory. It is computed one row at a time, and only the
highest entries of each row are stored.
"""

from abc import ABC, abstractmethod
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from subatlas.arrays import (
    USER_DEGREE_EXPONENT,
    Floats,
    Ints,
    build_indptr,
    count_row_nonzeros,
    get_entry_rows,
    get_row_slice,
    select_top_k,
)
from subatlas.kernels import as_readonly, kernel, map_in_threads, select_top_k_with_heap
from subatlas.models.overlap_table import OverlapTable
from subatlas.models.training import TrainingData

SUBREDDITS_PER_BLOCK = 256
MAX_SUBREDDITS_PER_USER = 2000
"""A user with more is ignored: the cost per user is quadratic, and only bots exceed this."""
JACCARD_SHRINKAGE = 5
"""The shared-user count at which `SHRUNK_JACCARD` is halved."""
USER_COUNT_SMOOTHING = 10
"""Added to both user counts in `SMOOTHED_COSINE`."""


class OverlapMeasure(IntEnum):
    """A similarity from a subreddit with `a` users to one with `b`, where `s` users are in both."""

    JACCARD = 0
    """s / (a + b - s)."""
    SHRUNK_JACCARD = 1
    """jaccard ** 0.25 * s / (s + 5). With few shared users, a high index can be due to chance."""
    SMOOTHED_COSINE = 2
    """s / sqrt((a + 10) * (b + 10))."""


class OverlapBlock(NamedTuple):
    """The nearest neighbours of a range of subreddits, concatenated row by row as in CSR."""

    neighbour_counts: Ints
    """Shape (row_count,): how many elements of the other three arrays belong to each row."""
    neighbours: Ints
    """The neighbours' subreddit indices, ascending within each row."""
    similarities: Floats
    """The `OverlapMeasure` of each pair."""
    shared_user_counts: Ints
    """The number of users that each pair shares."""


class OverlapIndex(ABC):
    """Finds the nearest neighbours of each subreddit by an `OverlapMeasure`."""

    subreddit_count: int

    def find_nearest(
        self, measure: OverlapMeasure, neighbour_count: int | Ints, head_size: int = 0
    ) -> tuple[csr_array, Ints]:
        """Find up to `neighbour_count` neighbours of every subreddit, by highest `measure`.

        `neighbour_count` is one limit, or a limit for each subreddit. Pairs in which both
        subreddits are among the first `head_size` are omitted.

        Returns the similarities, with shape (subreddit_count, subreddit_count), and the
        shared-user count of each of that matrix's entries, with shape (nnz,).
        """
        subreddit_count = self.subreddit_count
        limits = np.broadcast_to(neighbour_count, subreddit_count)
        blocks = map_in_threads(
            lambda rows: self.find_nearest_in_block(
                rows, subreddit_count, measure, limits[rows.start : rows.stop], head_size
            ),
            split_into_blocks(subreddit_count),
        )
        merged = OverlapBlock._make(map(np.concatenate, zip(*blocks, strict=True)))
        csr_components = (
            merged.similarities,
            merged.neighbours,
            build_indptr(merged.neighbour_counts),
        )
        return csr_array(
            csr_components, (subreddit_count, subreddit_count)
        ), merged.shared_user_counts

    @abstractmethod
    def find_nearest_in_block(
        self,
        rows: range,
        column_count: int,
        measure: OverlapMeasure,
        neighbour_count: int | Ints,
        head_size: int = 0,
    ) -> OverlapBlock:
        """Find up to `neighbour_count` neighbours of each subreddit in `rows`.

        Only the first `column_count` subreddits, which are the largest, can be neighbours.
        `rows.stop` must not exceed `column_count`. The other parameters are as in `find_nearest`.
        """


class ActivityOverlapIndex(OverlapIndex):
    """Counts the shared users in an activity matrix."""

    def __init__(
        self, user_subreddits: csr_array, min_shared_users: int = 1, damps_users: bool = False
    ) -> None:
        """Index `user_subreddits`, of shape (user_count, subreddit_count). Its values are ignored.

        Two subreddits that share fewer than `min_shared_users` users are never neighbours. With
        `damps_users`, a shared user adds less to a measure the more subreddits they are in. The
        mean weight of a membership remains 1.
        """
        self.subreddit_count = user_subreddits.shape[1]
        self._min_shared_users = min_shared_users
        degrees = count_row_nonzeros(user_subreddits)
        included_mask = np.repeat(degrees <= MAX_SUBREDDITS_PER_USER, degrees)
        csr_components = (included_mask, user_subreddits.indices, user_subreddits.indptr)
        # In CSC format, the indices list the users of each subreddit.
        subreddit_users = csr_array(csr_components, user_subreddits.shape).tocsc()
        subreddit_users.eliminate_zeros()
        user_weights = np.ones(len(degrees))
        if damps_users and user_subreddits.nnz:
            user_weights = degrees.clip(min=1) ** (2 * USER_DEGREE_EXPONENT)
            user_weights /= np.average(user_weights, weights=degrees)
        self._index_arrays = (
            as_readonly(subreddit_users.indptr, np.int32),
            as_readonly(subreddit_users.indices, np.int32),
            as_readonly(user_subreddits.indptr, np.int32),
            as_readonly(user_subreddits.indices, np.int32),
            as_readonly(user_weights, np.float32),
        )

    def find_nearest_in_block(
        self,
        rows: range,
        column_count: int,
        measure: OverlapMeasure,
        neighbour_count: int | Ints,
        head_size: int = 0,
    ) -> OverlapBlock:
        block_arrays = _find_nearest_in_rows(
            *self._index_arrays,
            rows.start,
            rows.stop,
            column_count,
            measure.value,
            as_readonly(np.broadcast_to(neighbour_count, len(rows)), np.int32),
            head_size,
            self._min_shared_users,
        )
        return OverlapBlock(*block_arrays)


class TableOverlapIndex(OverlapIndex):
    """Reads the shared-user counts from an `OverlapTable`."""

    def __init__(self, table: OverlapTable) -> None:
        self._table = table
        self.subreddit_count = len(table.names)

    def find_nearest_in_block(
        self,
        rows: range,
        column_count: int,
        measure: OverlapMeasure,
        neighbour_count: int | Ints,
        head_size: int = 0,
    ) -> OverlapBlock:
        shared_counts = self._table.shared_user_counts[rows.start : rows.stop, :column_count]
        user_counts = self._table.user_counts
        row_user_counts = np.repeat(
            user_counts[rows.start : rows.stop], count_row_nonzeros(shared_counts)
        )
        similarities = compute_measure(
            measure.value, shared_counts.data, row_user_counts, user_counts[shared_counts.indices]
        ).astype(np.float32)

        entry_rows = rows.start + get_entry_rows(shared_counts)
        similarities[np.maximum(entry_rows, shared_counts.indices) < head_size] = 0

        entries_by_row = []
        for row, limit in enumerate(np.broadcast_to(neighbour_count, len(rows)).tolist()):
            row_slice = get_row_slice(shared_counts, row)
            top_offsets = select_top_k(similarities[row_slice], limit)
            entries_by_row.append(row_slice.start + np.sort(top_offsets))
        entry_indices = np.concatenate(entries_by_row)
        return OverlapBlock(
            np.array([len(entries) for entries in entries_by_row], np.int32),
            shared_counts.indices[entry_indices].astype(np.int32),
            similarities[entry_indices],
            shared_counts.data[entry_indices],
        )


def open_overlap_index(training_data: TrainingData, damps_users: bool = False) -> OverlapIndex:
    """Return an index of the overlap table of `training_data` if it has one, else its activity."""
    if training_data.overlap_table:
        return TableOverlapIndex(training_data.overlap_table)
    return ActivityOverlapIndex(
        training_data.history.activity, training_data.min_shared_users, damps_users
    )


def split_into_blocks(row_count: int) -> list[range]:
    """Split `range(row_count)` into consecutive ranges of up to `SUBREDDITS_PER_BLOCK` rows."""
    return [
        range(start, min(start + SUBREDDITS_PER_BLOCK, row_count))
        for start in range(0, row_count, SUBREDDITS_PER_BLOCK)
    ]


@kernel
def _find_nearest_in_rows(
    subreddit_indptr: Ints,
    subreddit_users: Ints,
    user_indptr: Ints,
    user_subreddits: Ints,
    user_weights: Floats,
    start_row: int,
    stop_row: int,
    column_count: int,
    measure: int,
    neighbour_limits: Ints,
    head_size: int,
    min_shared_users: int,
) -> tuple[Ints, Ints, Floats, Ints]:
    """Return the fields of the `OverlapBlock` for subreddits `start_row` to `stop_row` - 1.

    The first four arguments are the CSC and CSR index arrays of the binary activity matrix Y. Each
    row of Y'Y is summed in a dense accumulator and reduced to its top entries at once. SciPy's
    sparse product would store every pair before any could be selected, and is slower.
    """
    capacity = neighbour_limits.sum()
    neighbour_counts = np.zeros(stop_row - start_row, np.int32)
    neighbours = np.empty(capacity, np.int32)
    similarities = np.empty(capacity, np.float32)
    shared_user_counts = np.empty(capacity, np.int32)
    entry_count = 0

    # The current row of Y'Y, the same with weighted users, and the list of its nonzero columns.
    accumulator = np.zeros(column_count, np.int32)
    weighted_accumulator = np.zeros(column_count)
    nonzero_columns = np.empty(column_count, np.int32)
    for row in range(start_row, stop_row):
        nonzero_count = 0
        first_column = head_size if row < head_size else 0
        for user in subreddit_users[subreddit_indptr[row] : subreddit_indptr[row + 1]]:
            user_weight = user_weights[user]
            for column in user_subreddits[user_indptr[user] : user_indptr[user + 1]]:
                if first_column <= column < column_count and column != row:
                    # Branchless append: the write is retained only on the column's first visit.
                    nonzero_columns[nonzero_count] = column
                    nonzero_count += accumulator[column] == 0
                    accumulator[column] += 1
                    weighted_accumulator[column] += user_weight

        scores = np.empty(nonzero_count, np.float32)
        row_user_count = subreddit_indptr[row + 1] - subreddit_indptr[row]
        for index, column in enumerate(nonzero_columns[:nonzero_count]):
            column_user_count = subreddit_indptr[column + 1] - subreddit_indptr[column]
            scores[index] = _compute_measure_kernel(
                measure, weighted_accumulator[column], row_user_count, column_user_count
            )
            scores[index] *= accumulator[column] >= min_shared_users

        # Append the highest scores, in ascending column order.
        top_indices = select_top_k_with_heap(scores, neighbour_limits[row - start_row])
        for index in top_indices[np.argsort(nonzero_columns[top_indices])]:
            neighbours[entry_count] = nonzero_columns[index]
            similarities[entry_count] = scores[index]
            shared_user_counts[entry_count] = accumulator[nonzero_columns[index]]
            entry_count += 1
        neighbour_counts[row - start_row] = len(top_indices)

        for column in nonzero_columns[:nonzero_count]:
            accumulator[column] = 0
            weighted_accumulator[column] = 0
    return (
        neighbour_counts,
        neighbours[:entry_count].copy(),
        similarities[:entry_count].copy(),
        shared_user_counts[:entry_count].copy(),
    )


def compute_measure(
    measure: int, shared_count: Any, user_count: Any, neighbour_user_count: Any
) -> Any:
    """Evaluate the `OverlapMeasure` with value `measure` on scalars, or elementwise on arrays."""
    jaccard = shared_count / (user_count + neighbour_user_count - shared_count)
    if measure == OverlapMeasure.JACCARD.value:
        return jaccard
    if measure == OverlapMeasure.SHRUNK_JACCARD.value:
        return shared_count / (shared_count + JACCARD_SHRINKAGE) * np.sqrt(np.sqrt(jaccard))
    return (
        shared_count
        / np.sqrt(user_count + USER_COUNT_SMOOTHING)
        / np.sqrt(neighbour_user_count + USER_COUNT_SMOOTHING)
    )


_compute_measure_kernel = kernel(compute_measure)

"""Sums over the shortest paths from given sources, by the algorithm of Brandes (2001).

Sources are processed in batches of eight. Each source of a batch has a lane: one bit in a
user's one-byte lane mask, and one of the eight floats of a user's row, which fills a cache line.
One scan of a user's edges therefore serves every source that reaches the user at that depth.

One pass gives both closeness and betweenness. NetworKit and igraph need more than twice as long for
either one: see "Graph algorithms" in docs/performance.md.
"""

import numpy as np
from numpy.typing import NDArray

from subatlas.graph.adjacency import Adjacency, Float64Array, IndexPointers, UserIndices
from subatlas.graph.path_scores import PathSums
from subatlas.kernels import as_readonly, kernel, map_in_threads
from subatlas_loaders.common.progress import report_step

LaneMasks = NDArray[np.uint8]
"""Bit k of each element refers to source k of the batch."""
LANE_COUNT = 8
ALL_LANES_MASK = 0b1111_1111
LOWEST_LANE = np.array([0] + [(mask & -mask).bit_length() - 1 for mask in range(1, 256)], np.uint8)
"""For each nonzero mask, its lowest set bit. `mask &= mask - 1` then clears that bit."""

# A running batch needs about 100 bytes per user, so large graphs run few batches concurrently.
MAX_BATCHES_TIMES_USERS = 40_000_000
MAX_CONCURRENT_BATCHES = 64
# A level with more than 1/64 of the users is sorted by index, for sequential memory access.
SORTED_LEVEL_DIVISOR = 64

# The rows of a batch's result, in the order of the fields of `PathSums`.
SOURCE_COUNT_ROW = 0
DISTANCE_ROW = 1
DEPENDENCY_ROW = 2
SUM_ROW_COUNT = 3


def sum_paths(adjacency: Adjacency, sources: NDArray[np.int64]) -> PathSums:
    """Run a breadth-first search from each user index in `sources`, and sum the results by user."""
    sources = as_readonly(sources, np.int64)
    batches = [sources[start : start + LANE_COUNT] for start in range(0, len(sources), LANE_COUNT)]
    concurrency = MAX_BATCHES_TIMES_USERS // max(adjacency.user_count, 1)
    concurrency = min(max(concurrency, 1), MAX_CONCURRENT_BATCHES)
    totals = np.zeros((SUM_ROW_COUNT, adjacency.user_count))
    with report_step("Counting shortest paths", total=len(batches)) as advance:
        for start in range(0, len(batches), concurrency):
            concurrent_batches = batches[start : start + concurrency]
            # Results arrive in batch order, so rounding does not depend on thread timing.
            for sums in map_in_threads(
                lambda batch: _sum_batch(adjacency, batch), concurrent_batches
            ):
                totals += sums
                advance(1)
    return PathSums(*totals)


def _sum_batch(adjacency: Adjacency, sources: NDArray[np.int64]) -> Float64Array:
    """Return the sums for up to `LANE_COUNT` `sources`, with shape (SUM_ROW_COUNT, user_count)."""
    indptr = adjacency.indptr
    indices = adjacency.indices
    path_counts = _allocate_aligned_rows(adjacency.user_count)
    # A user is queued once for each distinct distance from the sources, so at most once per lane.
    # The extra slot takes a branchless write. Pages that are never written use no memory.
    queue = np.empty(adjacency.user_count * LANE_COUNT + 1, np.uint32)
    queue_masks = np.empty(len(queue), np.uint8)
    sums = np.zeros((SUM_ROW_COUNT, adjacency.user_count))
    level_indptr = _count_paths(indptr, indices, sources, path_counts, queue, queue_masks)
    _accumulate_dependencies(indptr, indices, level_indptr, path_counts, queue, queue_masks, sums)
    return sums


def _allocate_aligned_rows(user_count: int) -> Float64Array:
    """Return zeros of shape (user_count, LANE_COUNT), with each row in a single cache line."""
    buffer = np.zeros((user_count + 1) * LANE_COUNT)
    offset = -(buffer.ctypes.data // buffer.itemsize) % LANE_COUNT
    return buffer[offset : offset + user_count * LANE_COUNT].reshape(user_count, LANE_COUNT)


@kernel
def _count_paths(
    indptr: IndexPointers,
    indices: UserIndices,
    sources: NDArray[np.int64],
    path_counts: Float64Array,
    queue: UserIndices,
    queue_masks: LaneMasks,
) -> IndexPointers:
    """Run the forward phase: a breadth-first search from all `sources` together.

    Sets `path_counts[user, lane]` to the number of shortest paths from that lane's source. Fills
    `queue` with the users in order of depth, and `queue_masks` with the lanes that reach each at
    that depth. Returns the offset in `queue` of each level; the last level is empty.
    """
    user_count = len(path_counts)
    unvisited_masks = np.full(user_count, ALL_LANES_MASK, np.uint8)
    next_level_masks = np.zeros(user_count, np.uint8)
    successors = np.empty(user_count, np.uint32)
    for lane, source in enumerate(sources):
        queue[lane] = source
        queue_masks[lane] = 1 << lane
        path_counts[source, lane] = 1
        unvisited_masks[source] ^= 1 << lane

    level_indptr = [0, len(sources)]
    while level_indptr[-2] < level_indptr[-1]:
        next_level_start = level_indptr[-1]
        queue_end = next_level_start
        for queue_index in range(level_indptr[-2], next_level_start):
            user = queue[queue_index]
            active_mask = queue_masks[queue_index]
            # Collect the neighbours that an active lane has not visited. The filter is
            # branchless, so that the processor can overlap the cache misses of many neighbours.
            successor_count = 0
            for entry_index in range(indptr[user], indptr[user + 1]):
                successors[successor_count] = indices[entry_index]
                successor_count += (unvisited_masks[indices[entry_index]] & active_mask) != 0
            for successor_index in range(successor_count):
                successor = successors[successor_index]
                discovery_mask = unvisited_masks[successor] & active_mask
                remaining_mask = np.uint64(discovery_mask)
                while remaining_mask:
                    lane_index = LOWEST_LANE[remaining_mask]
                    path_counts[successor, lane_index] += path_counts[user, lane_index]
                    remaining_mask &= remaining_mask - np.uint64(1)
                # Enqueue the successor, unless it is in the next level already.
                queue[queue_end] = successor
                queue_end += next_level_masks[successor] == 0
                next_level_masks[successor] |= discovery_mask

        if queue_end - next_level_start > user_count // SORTED_LEVEL_DIVISOR:
            queue_end = next_level_start
            for candidate in range(user_count):
                if next_level_masks[candidate]:
                    queue[queue_end] = candidate
                    queue_end += 1

        # Mark the new level as visited only now, so that each user got all of its predecessors.
        for queue_index in range(next_level_start, queue_end):
            user = queue[queue_index]
            queue_masks[queue_index] = next_level_masks[user]
            unvisited_masks[user] ^= next_level_masks[user]
            next_level_masks[user] = 0
        level_indptr.append(queue_end)
    return np.array(level_indptr)


@kernel
def _accumulate_dependencies(
    indptr: IndexPointers,
    indices: UserIndices,
    level_indptr: IndexPointers,
    path_counts: Float64Array,
    queue: UserIndices,
    queue_masks: LaneMasks,
    sums: Float64Array,
) -> None:
    """Run the backward phase, from the deepest level to depth 1, and add the results to `sums`.

    A user's dependency is its path count times the sum of its successors' coefficients, where a
    coefficient is (1 + dependency) / path count. Once a user is processed, its coefficient
    overwrites its entry in `path_counts`, which saves a second array.
    """
    user_count = len(path_counts)
    # The lanes in which each user is one level deeper than the current one.
    deeper_masks = np.zeros(user_count, np.uint8)
    successors = np.empty(user_count, np.uint32)
    coefficient_sums = np.empty(LANE_COUNT)
    max_depth = len(level_indptr) - 3  # There are `len - 1` levels, and the last is empty.
    for depth in range(max_depth, 0, -1):
        for queue_index in range(level_indptr[depth], level_indptr[depth + 1]):
            user = queue[queue_index]
            active_mask = queue_masks[queue_index]
            successor_count = 0
            for entry_index in range(indptr[user], indptr[user + 1]):
                successors[successor_count] = indices[entry_index]
                successor_count += (deeper_masks[indices[entry_index]] & active_mask) != 0

            for lane in range(LANE_COUNT):
                coefficient_sums[lane] = 0
            for successor_index in range(successor_count):
                successor = successors[successor_index]
                remaining_mask = np.uint64(deeper_masks[successor] & active_mask)
                while remaining_mask:
                    lane_index = LOWEST_LANE[remaining_mask]
                    coefficient_sums[lane_index] += path_counts[successor, lane_index]
                    remaining_mask &= remaining_mask - np.uint64(1)

            source_count = 0
            dependency = 0.0
            for lane in range(LANE_COUNT):
                if active_mask >> lane & 1:
                    path_count = path_counts[user, lane]
                    source_count += 1
                    dependency += path_count * coefficient_sums[lane]
                    path_counts[user, lane] = 1 / path_count + coefficient_sums[lane]
            sums[SOURCE_COUNT_ROW, user] += source_count
            sums[DISTANCE_ROW, user] += source_count * depth
            sums[DEPENDENCY_ROW, user] += dependency

        # This level becomes the deeper level of the next iteration.
        for queue_index in range(level_indptr[depth + 1], level_indptr[depth + 2]):
            deeper_masks[queue[queue_index]] = 0
        for queue_index in range(level_indptr[depth], level_indptr[depth + 1]):
            deeper_masks[queue[queue_index]] = queue_masks[queue_index]

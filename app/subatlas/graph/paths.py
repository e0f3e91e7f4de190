"""Shortest paths in an unweighted, undirected graph, by bidirectional breadth-first search."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from subatlas.arrays import NO_INDEX, Indices, Ints
from subatlas.kernels import as_readonly, kernel

_BLOCKED = np.iinfo(np.int32).min
_FORWARD = 1
_BACKWARD = -1


class EdgeBlock(NamedTuple):
    """A block of an adjacency matrix, in CSR form. Its row i is the node `first_source + i`."""

    indptr: Ints
    indices: Ints
    first_source: int
    first_target: int

    @staticmethod
    def from_matrix(matrix: csr_array, first_source: int = 0, first_target: int = 0) -> "EdgeBlock":
        indptr = as_readonly(matrix.indptr, np.int32)
        return EdgeBlock(indptr, as_readonly(matrix.indices, np.int32), first_source, first_target)


def find_shortest_path(
    blocks: Sequence[EdgeBlock],
    source: int,
    target: int,
    blocked_nodes: Indices | Sequence[int] = (),
) -> list[int]:
    """Return the nodes of a shortest path from `source` to `target`, or [] if there is none.

    `blocks` must form a symmetric matrix. No node between the two ends is in `blocked_nodes`. Each
    step expands the end with fewer edges to read, so a hub is expanded only if that is unavoidable.

    >>> ring = csr_array(np.roll(np.eye(5), 1, axis=0) + np.roll(np.eye(5), -1, axis=0))
    >>> find_shortest_path([EdgeBlock.from_matrix(ring)], 0, 2, blocked_nodes=[1])
    [0, 4, 3, 2]
    """
    if source == target:
        return [source]
    node_count = max(block.first_source + len(block.indptr) - 1 for block in blocks)
    # 0 for an unvisited node, and otherwise its parent + 1, times the direction that reached it.
    parents = np.zeros(node_count, np.int32)
    parents[np.asarray(blocked_nodes, np.intp)] = _BLOCKED
    parents[source] = _FORWARD * (source + 1)
    parents[target] = _BACKWARD * (target + 1)
    frontiers = {_FORWARD: np.array([source], np.int32), _BACKWARD: np.array([target], np.int32)}
    costs = {
        direction: sum(_count_edges(block, frontier) for block in blocks)
        for direction, frontier in frontiers.items()
    }
    buffer = np.empty(node_count, np.int32)
    while all(costs.values()):
        direction = min(costs, key=costs.__getitem__)
        new_count = 0
        for block in blocks:
            new_count, node, neighbour = _expand_frontier(
                block, frontiers[direction], direction, parents, buffer, new_count
            )
            # The two searches have not met before this level, so any meeting in it is shortest.
            if node != NO_INDEX:
                path = _trace_to_root(parents, node)[::-1] + _trace_to_root(parents, neighbour)
                return path[::direction]
        frontiers[direction] = buffer[:new_count].copy()
        costs[direction] = sum(_count_edges(block, frontiers[direction]) for block in blocks)
    return []


def _trace_to_root(parents: Ints, node: int) -> list[int]:
    """Return the path from `node` to the end that it was reached from, which is its own parent."""
    path = [node]
    while (parent := abs(parents.item(path[-1])) - 1) != path[-1]:
        path.append(parent)
    return path


@kernel
def _count_edges(block: EdgeBlock, nodes: Ints) -> int:
    edge_count = 0
    for node in nodes:
        row = node - block.first_source
        if 0 <= row < len(block.indptr) - 1:
            edge_count += block.indptr[row + 1] - block.indptr[row]
    return edge_count


@kernel
def _expand_frontier(
    block: EdgeBlock, frontier: Ints, direction: int, parents: Ints, new_nodes: Ints, new_count: int
) -> tuple[int, int, int]:
    """Append the unvisited neighbours of `frontier` to `new_nodes[:new_count]`, and set `parents`.

    Returns the new count, and the two ends of an edge to the opposite search, or else -1 twice.
    """
    for node in frontier:
        row = node - block.first_source
        if not 0 <= row < len(block.indptr) - 1:
            continue
        for entry in range(block.indptr[row], block.indptr[row + 1]):
            neighbour = block.indices[entry] + block.first_target
            parent = parents[neighbour]
            if parent == 0:
                parents[neighbour] = direction * (node + 1)
                new_nodes[new_count] = neighbour
                new_count += 1
            elif parent != _BLOCKED and parent * direction < 0:
                return new_count, node, neighbour
    return new_count, NO_INDEX, NO_INDEX

"""Degree and PageRank, in linear time, on a graph in which each vertex has at most one parent.

With y = rank / degree, PageRank solves degree · y - damping · (the sum of the neighbours' y) = 1,
up to scale. On a tree, Gaussian elimination from the leaves solves that system with no fill-in.
"""

import numpy as np

from subatlas.arrays import NO_INDEX, Floats, Indices, Ints
from subatlas.graph.backend import PAGERANK_DAMPING
from subatlas.kernels import kernel

JACOBI_ITERATION_COUNT = 120
"""Each iteration multiplies the error by at most `PAGERANK_DAMPING`."""
LINK_BASE = -2
"""`LINK_BASE - vertex` encodes a vertex index, or `NO_INDEX`, as a negative number."""


@kernel
def compute_forest_scores(parents: Ints) -> tuple[Ints, Floats]:
    """Return each vertex's degree and PageRank in the undirected graph that `parents` defines.

    `parents` holds a vertex index, or `NO_INDEX` for a root. Two vertices that are each other's
    parent share one edge. Both results have the shape of `parents`.
    """
    vertex_count = len(parents)
    vertex_degrees = np.zeros(vertex_count, np.int32)
    pending_child_counts = np.zeros(vertex_count, np.int32)
    for child in range(vertex_count):
        parent = _get_parent(parents, child)
        if parent != NO_INDEX:
            pending_child_counts[parent] += 1
            vertex_degrees[parent] += 1
            vertex_degrees[child] += 1
    diagonal = np.empty(vertex_count, np.float32)
    for vertex in range(vertex_count):
        diagonal[vertex] = max(vertex_degrees[vertex], 1)
    # Holds the right-hand side, then the solution y, and finally the ranks.
    values = np.ones(vertex_count, np.float32)

    # Eliminate each vertex into its parent once all of its children are eliminated. To save an
    # array, the elimination order is a linked list in `pending_child_counts`: the entry of an
    # eliminated vertex encodes the vertex that was eliminated before it.
    last_eliminated = NO_INDEX
    for start in range(vertex_count):
        vertex = start
        while vertex != NO_INDEX and pending_child_counts[vertex] == 0:
            pending_child_counts[vertex] = LINK_BASE - last_eliminated
            last_eliminated = vertex
            vertex = _get_parent(parents, last_eliminated)
            if vertex != NO_INDEX:
                pivot = diagonal[last_eliminated]
                diagonal[vertex] -= PAGERANK_DAMPING**2 / pivot
                values[vertex] += PAGERANK_DAMPING * values[last_eliminated] / pivot
                pending_child_counts[vertex] -= 1
    _solve_cycles(parents, np.flatnonzero(pending_child_counts > 0), diagonal, values)

    # Back-substitute in reverse elimination order, which solves each parent before its children.
    vertex = last_eliminated
    while vertex != NO_INDEX:
        parent = _get_parent(parents, vertex)
        parent_term = PAGERANK_DAMPING * values[parent] if parent != NO_INDEX else 0
        values[vertex] = (values[vertex] + parent_term) / diagonal[vertex]
        vertex = LINK_BASE - pending_child_counts[vertex]

    total = 0.0
    for vertex in range(vertex_count):
        values[vertex] *= max(vertex_degrees[vertex], 1)
        total += values[vertex]
    values /= np.float32(total)
    return vertex_degrees, values


@kernel
def _get_parent(parents: Ints, child: int) -> int:
    """Return the parent of `child`. In a cycle of two, the lower index counts as a root."""
    parent = int(parents[child])
    return NO_INDEX if parent > child and parents[parent] == child else parent


@kernel
def _solve_cycles(parents: Ints, cycle_vertices: Indices, diagonal: Floats, values: Floats) -> None:
    """Solve for `values[cycle_vertices]` by Jacobi iteration.

    Elimination leaves only the vertices that are on cycles, which occur only in corrupt data.
    """
    parent_positions = np.searchsorted(cycle_vertices, parents[cycle_vertices])
    solution = np.zeros(len(cycle_vertices))
    for _ in range(JACOBI_ITERATION_COUNT):
        # A vertex on a cycle has two neighbours left: its parent and one child.
        neighbour_sums = solution[parent_positions]
        neighbour_sums[parent_positions] += solution
        numerators = values[cycle_vertices] + PAGERANK_DAMPING * neighbour_sums
        solution = numerators / diagonal[cycle_vertices]
    values[cycle_vertices] = solution

"""PageRank on an undirected, unweighted graph, as NetworkX defines it.

NetworKit takes three times as long. igraph is nearly as fast, but converting the graph to it takes
three times as long again, and four times the memory: see "Graph algorithms" in docs/performance.md.
"""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from subatlas.graph.adjacency import Adjacency, Float64Array
from subatlas.graph.backend import PAGERANK_DAMPING

RELATIVE_TOLERANCE = 1e-11


def solve_pagerank(adjacency: Adjacency) -> Float64Array:
    """Return each user's PageRank, isolated users included. The result sums to 1.

    PageRank is proportional to x in (I - damping · A/D) x = 1, where A is the adjacency matrix and
    D holds the degrees. Scaled by √D that system is symmetric, and conjugate gradients solve it in
    a quarter of the steps of power iteration.
    """
    user_count = adjacency.user_count
    if not user_count:
        return np.zeros(0)
    scale = 1 / np.sqrt(np.maximum(np.diff(adjacency.indptr), 1))

    def multiply_system(vector: Float64Array) -> Float64Array:
        product: Float64Array = vector - PAGERANK_DAMPING * scale * (adjacency @ (scale * vector))
        return product

    system = LinearOperator((user_count, user_count), multiply_system, dtype=float)
    solution, _ = cg(system, scale, rtol=RELATIVE_TOLERANCE)
    ranks: Float64Array = solution / scale
    return ranks / float(ranks.sum())

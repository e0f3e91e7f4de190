"""Eigenvector centrality by the Lanczos method, on graphs that may be disconnected.

The iteration runs twice: first to find the eigenvector's coefficients in the Lanczos basis, and
then to regenerate the basis vectors and sum them. That doubles the work, but only three vectors
are in memory, whatever the number of steps.

NetworKit's call is a fifth faster, but converting the graph to it takes longer than this whole
computation: see "Graph algorithms" in docs/performance.md.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy.linalg import eigh_tridiagonal

from subatlas.graph.adjacency import Adjacency, Float64Array
from subatlas_loaders.common.progress import report_step

CONVERGENCE_TOLERANCE = 1e-12
EIGENVALUE_TIE_TOLERANCE = 1e-10
MAX_CONVERGED_RESIDUAL = 1e-9
BREAKDOWN_THRESHOLD = 1e-6
"""An off-diagonal entry below this means that the basis may span an invariant subspace."""
# A path of n users needs n/2 steps; a graph with hubs needs a few dozen.
MIN_STEP_LIMIT = 60
MAX_STEP_LIMIT = 10_000
MAX_STEPS_TIMES_SIZE = 2_000_000_000
"""Bounds the run time. The size of a graph is its user count plus its entry count."""
CHECK_INTERVAL_DIVISOR = 64
"""After k steps, convergence is next checked 1 + k // 64 steps later."""


def compute_eigenvector_centrality(adjacency: Adjacency) -> tuple[Float64Array, float]:
    """Return the scores, with shape (user_count,) and unit length, and their residual.

    The scores are the limit of NetworkX's power iteration: the all-ones vector projected on the
    leading eigenspace. Only the components with the largest eigenvalue score above 0. The residual
    is |Ax - λx| / λ if the step limit was reached before convergence, and otherwise 0.
    """
    if not adjacency.entry_count:
        return _normalize_vector(np.ones(adjacency.user_count)), 0.0
    with report_step("Finding eigenvector centrality"):
        eigenvalue, coefficients = _find_leading_eigenpair(adjacency)
        eigenvector = np.zeros(adjacency.user_count)
        lanczos_steps = _iter_lanczos_steps(adjacency)
        for coefficient, (basis_vector, _, _) in zip(coefficients, lanczos_steps, strict=False):
            eigenvector += coefficient * basis_vector
        scores = _project_on_leading_components(adjacency, np.abs(eigenvector), eigenvalue)
        residual = float(np.linalg.norm(adjacency @ scores - eigenvalue * scores)) / eigenvalue
    return scores, residual if residual > MAX_CONVERGED_RESIDUAL else 0.0


def _iter_lanczos_steps(adjacency: Adjacency) -> Iterator[tuple[Float64Array, float, float]]:
    """Yield each basis vector with `alpha` and `beta`, without end, starting from all ones.

    `alpha` is the step's diagonal entry in the tridiagonal matrix, and `beta` the off-diagonal.
    """
    previous_vector = np.zeros(adjacency.user_count)
    basis_vector = _normalize_vector(np.ones(adjacency.user_count))
    beta = 0.0
    while True:
        # Orthogonalise the product against the last two basis vectors.
        next_vector = adjacency @ basis_vector
        next_vector -= beta * previous_vector
        alpha = _compute_dot_product(next_vector, basis_vector)
        next_vector -= alpha * basis_vector
        beta = _compute_dot_product(next_vector, next_vector) ** 0.5
        yield basis_vector, alpha, beta
        next_vector /= beta
        previous_vector = basis_vector
        basis_vector = next_vector


def _find_leading_eigenpair(adjacency: Adjacency) -> tuple[float, Float64Array]:
    """Return the largest eigenvalue, and its eigenvector's coefficients in the Lanczos basis."""
    step_limit = MAX_STEPS_TIMES_SIZE // (adjacency.user_count + adjacency.entry_count)
    step_limit = min(max(step_limit, MIN_STEP_LIMIT), MAX_STEP_LIMIT)
    alphas = []
    betas = []
    next_check_step = 1
    lanczos_steps = islice(_iter_lanczos_steps(adjacency), step_limit)
    for step_count, (_, alpha, beta) in enumerate(lanczos_steps, 1):
        alphas.append(alpha)
        betas.append(beta)
        # A convergence check costs O(step_count), so checks become less frequent.
        if step_count in (next_check_step, step_limit) or beta < BREAKDOWN_THRESHOLD:
            (eigenvalue,), coefficients = eigh_tridiagonal(
                alphas, betas[:-1], select="i", select_range=(step_count - 1, step_count - 1)
            )
            # |Ax - λx| equals `beta` times the last coefficient.
            if beta * abs(coefficients[-1, 0]) <= CONVERGENCE_TOLERANCE * eigenvalue:
                break
            next_check_step = step_count + 1 + step_count // CHECK_INTERVAL_DIVISOR
    return float(eigenvalue), coefficients[:, 0]


def _project_on_leading_components(
    adjacency: Adjacency, eigenvector: Float64Array, eigenvalue: float
) -> Float64Array:
    """Project the all-ones vector on each component's part of `eigenvector`, and normalise.

    Rounding mixes the components that tie for `eigenvalue` in arbitrary proportions, and leaves
    noise on the others. The tied components are identified by their Rayleigh quotients and
    projected on separately. The others are set to 0.
    """
    components = adjacency.find_components()
    squared_norms = np.bincount(components, eigenvector**2)
    quadratic_forms = np.bincount(components, eigenvector * (adjacency @ eigenvector))
    quotients = quadratic_forms / np.maximum(squared_norms, np.finfo(float).tiny)
    leading_mask = quotients > min(eigenvalue, quotients.max()) * (1 - EIGENVALUE_TIE_TOLERANCE)
    component_sums = np.bincount(components, eigenvector)
    component_weights = np.zeros(len(leading_mask))
    component_weights[leading_mask] = component_sums[leading_mask] / squared_norms[leading_mask]
    return _normalize_vector(eigenvector * component_weights[components])


def _compute_dot_product(left: Float64Array, right: Float64Array) -> float:
    """Avoid BLAS, whose rounding depends on its threads: both runs must be bit-identical."""
    return float((left * right).sum())


def _normalize_vector(vector: Float64Array) -> Float64Array:
    return vector / float(np.sqrt(_compute_dot_product(vector, vector)))

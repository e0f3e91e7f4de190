"""Half-sample resampling of the `svd` vectors, for axis intervals and analogy stability.

Each resample refits the SVD on a random half of the users. The spread across half-samples estimates
the standard error of the full-sample value. A bootstrap is not used because it repeats users, and
the SVD would fit each repeated user as a topic.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse import csr_array

from subatlas.arrays import Floats, normalize_rows
from subatlas.models.embeddings.analogy import AnalogySolver
from subatlas.models.embeddings.axes import BROAD_DIMENSION_COUNT, compute_broad_vectors
from subatlas.models.embeddings.neighbours import NeighbourFinder
from subatlas.models.embeddings.sparse_rows import scatter_sparse_rows
from subatlas.models.embeddings.svd import SvdModel, decompose_activity, open_four_term_model
from subatlas.models.overlap import ActivityOverlapIndex
from subatlas.snapshot.reader import Snapshot
from subatlas.snapshot.sections import Activity
from subatlas_loaders.common.progress import report_step

AXIS_SVD_RANK = 2 * BROAD_DIMENSION_COUNT
"""Higher than axes need, because the last dimensions of a truncated SVD are its least accurate."""


def resample_broad_vectors(snapshot: Snapshot, resample_count: int) -> Iterator[Floats]:
    """Yield `compute_broad_vectors` of each of `resample_count` half-samples."""
    for _, vectors in _fit_half_samples(snapshot, resample_count, AXIS_SVD_RANK):
        yield compute_broad_vectors(vectors)


def resample_analogy_solvers(
    snapshot: Snapshot, terms: Sequence[int], resample_count: int
) -> Iterator[AnalogySolver]:
    """Yield an `AnalogySolver` for each of `resample_count` half-samples.

    Candidates and peers are recomputed for the subreddits in `terms` only, so a solver accepts no
    other term.
    """
    model = snapshot.open_section(SvdModel)
    embedded_count = len(model.vectors)
    four_term_model = open_four_term_model(snapshot)
    terms = sorted(set(terms))
    for user_subreddits, vectors in _fit_half_samples(
        snapshot, resample_count, model.dimension_count
    ):
        subreddit_count = user_subreddits.shape[1]
        user_counts = np.bincount(user_subreddits.indices, minlength=subreddit_count).astype(
            np.int32
        )
        overlap_index = ActivityOverlapIndex(user_subreddits)
        finder = NeighbourFinder(vectors, overlap_index, user_counts, None, model.config)
        rows = [finder.compute_tables(range(term, term + 1)) for term in terms]
        candidates = scatter_sparse_rows([row.candidates for row in rows], terms, embedded_count)
        peers = scatter_sparse_rows([row.peers for row in rows], terms, embedded_count)
        yield AnalogySolver(
            vectors,
            candidates,
            peers,
            user_counts,
            model.min_user_count,
            model.config.analogy,
            four_term_model=four_term_model,
        )


def _fit_half_samples(
    snapshot: Snapshot, resample_count: int, max_rank: int
) -> Iterator[tuple[csr_array, Floats]]:
    """Yield the activity of a random half of the users, and the vectors that are fitted on it.

    The shapes are (sampled user count, subreddit_count) and (embedded_count, at most max_rank),
    where the embedded subreddits are those of the snapshot's `SvdModel`.
    """
    model = snapshot.open_section(SvdModel)
    user_subreddits = snapshot.open_section(Activity).to_weighted_matrix()
    rng = np.random.default_rng(snapshot.manifest.settings["seed"])
    rank = min(max_rank, model.dimension_count)
    with report_step("Resampling users", total=resample_count) as advance:
        for _ in range(resample_count):
            sample_mask = rng.permutation(user_subreddits.shape[0]) % 2 == 0
            sample = user_subreddits[sample_mask]
            singular_values, right_vectors, _ = decompose_activity(
                sample, len(model.vectors), rank, model.config, rng
            )
            scales = singular_values**model.config.singular_value_power
            yield sample, normalize_rows(right_vectors * scales)
            advance(1)

"""The default method, `svd`: a truncated SVD of the (users, subreddits) activity matrix.

With the weighted matrix A ~ U diag(s) V', a subreddit's vector is its normalised row of
V * s ** `singular_value_power`. `_weight_activity` defines A.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from scipy.sparse import csr_array, eye_array

from subatlas.arrays import (
    Floats,
    Indices,
    Ints,
    damp_by_user_degree,
    get_row_slice,
    normalize_rows,
    replace_values,
)
from subatlas.errors import Unsupported
from subatlas.models.embeddings.analogy import AnalogyConfig, AnalogySolver
from subatlas.models.embeddings.base import Embedding, ScoredSubreddits
from subatlas.models.embeddings.four_term import FourTermModel
from subatlas.models.embeddings.text_space import TextSpace, fit_text_space, open_text_space
from subatlas.models.overlap_table import OverlapTable
from subatlas.models.training import TrainingData
from subatlas.snapshot.reader import SectionReader
from subatlas.snapshot.schema import SUBREDDIT, Axes, Section, StoredModel
from subatlas.snapshot.sections import Subreddits

MIN_EMBEDDED_COUNT = 20
"""This many of the largest subreddits get a vector even if they are under `svd_min_users`."""
MIN_RANK = 8
SUBREDDITS_PER_DIMENSION = 3
"""On small data, the rank is the number of embedded subreddits divided by this. Near full rank the
SVD does not generalise, and every cosine is close to 0."""
OVERLAP_TABLE_NEIGHBOUR_WEIGHT = 0.5
"""The weight of the neighbours' rows in `_decompose_overlap_table`."""
OVERLAP_TABLE_DIAGONAL = 0.5
"""Replaces the self-cosine of 1. A constant diagonal shifts all eigenvalues and changes no
eigenvector; a lower one separates the leading eigenvalues, so the iteration converges sooner."""


class NeighboursConfig(StoredModel, frozen=True):
    """The hyperparameters of the neighbour scores. `neighbours.py` has the formulas."""

    pool_size: int = 1000
    """Cosines are computed to this many subreddits: those with the highest user overlap."""
    neighbour_count: int = 300
    """The number of stored neighbours. They are selected by activity alone; text similarity then
    affects their order."""
    shared_user_shrinkage: float = 10
    """The shared-user count at which a cosine is shrunk by half."""
    jaccard_power: float = -0.1
    """Shared users raise both the cosine and the shrinkage factor, which this partly offsets."""
    size_power: float = -0.05
    """The exponent of the neighbour's user count."""
    ngram_weight: float = 1.5
    """The weight of sqrt(cosine between the character n-grams of two names)."""
    word_weight: float = 1
    """The weight of sqrt(cosine between the words of two names and descriptions)."""
    encoder_weight: float = 6
    """The weight of the cosine between two subreddits in `TextSpace`."""


class SvdConfig(StoredModel, frozen=True):
    """The hyperparameters of the `svd` method."""

    count_power: float = 0.3
    """The exponent of log(1 + count). Membership is far more informative than the post count."""
    singular_value_power: float = 0.35
    max_entry_count: int = 6_000_000
    """A matrix with more non-zero entries is first decomposed on a sample of the users."""
    max_subreddit_count: int = 50_000
    """A matrix with more subreddits is first decomposed on this many of the largest."""
    neighbours: NeighboursConfig = NeighboursConfig()
    analogy: AnalogyConfig = AnalogyConfig()


@dataclass(frozen=True)
class SvdModel(Section, name="svd"):
    """The snapshot section of the `svd` method.

    It covers the first embedded_count subreddits: those that had `min_user_count` or more users at
    training. The sparse matrices have shape (embedded_count, embedded_count).
    """

    vectors: Annotated[Floats, Axes(SUBREDDIT, None, partial=True)]
    """Unit rows, of shape (embedded_count, dimension_count)."""
    neighbour_scores: Annotated[
        csr_array, Axes(SUBREDDIT, SUBREDDIT, sparse=np.float32, partial=True)
    ]
    """Row i has the scores of the neighbours of subreddit i."""
    shared_user_counts: Annotated[Ints, Axes(entries_of="neighbour_scores")]
    """The shared-user count of each stored entry of `neighbour_scores`."""
    candidates: Annotated[csr_array, Axes(SUBREDDIT, SUBREDDIT, sparse=np.bool_, partial=True)]
    """Row i marks the candidate answers of an analogy in which subreddit i is a `plus` term."""
    peers: Annotated[csr_array, Axes(SUBREDDIT, SUBREDDIT, sparse=np.float32, partial=True)]
    """Row i has the weights of the subreddits that i is blended with as a term of an analogy."""
    dimension_count: int
    min_user_count: int
    config: SvdConfig
    fitted_on: tuple[int, int] | None = None
    """The user count and subreddit count of the sample that was decomposed, or None if there was no
    sampling. The vectors of a sample are then refined on all of the data."""
    pair_counts: Annotated[
        csr_array | None, Axes(SUBREDDIT, SUBREDDIT, sparse=np.int32, partial=True)
    ] = None
    """The shared-user count of every pair, if the vectors were fitted on an overlap table."""


class SvdEmbedding(Embedding):
    """The `svd` method. Neighbours are precomputed, and `AnalogySolver` scores analogies."""

    method = "svd"

    def __init__(self, snapshot: SectionReader) -> None:
        super().__init__(snapshot)
        model = snapshot.open_section(SvdModel)
        self.model = model
        self.embedded_subreddits = np.arange(len(model.vectors))
        self.four_term_model = open_four_term_model(snapshot)
        self.analogy_solver = AnalogySolver(
            model.vectors,
            model.candidates,
            model.peers,
            snapshot.user_counts,
            model.min_user_count,
            model.config.analogy,
            model.pair_counts,
            self.four_term_model,
        )

    @staticmethod
    def train(training_data: TrainingData) -> list[Section]:
        config = SvdConfig()
        settings = training_data.settings
        user_counts = training_data.snapshot.user_counts  # in descending order
        if len(user_counts) < 2:
            raise Unsupported("svd needs at least two subreddits. Ingest more data.")
        min_user_count = min(settings.svd_min_users, int(user_counts[:MIN_EMBEDDED_COUNT].min()))
        embedded_count = int(np.count_nonzero(user_counts >= min_user_count))
        max_rank = max(embedded_count // SUBREDDITS_PER_DIMENSION, MIN_RANK)
        rank = min(settings.svd_dimensions, embedded_count, max_rank)
        rng = training_data.create_rng("svd")
        if training_data.overlap_table:
            singular_values, right_vectors = _decompose_overlap_table(
                training_data.overlap_table, embedded_count, rank, rng
            )
            sample_shape = None
            pair_counts = training_data.overlap_table.shared_user_counts[
                :embedded_count, :embedded_count
            ]
        else:
            singular_values, right_vectors, sample_shape = decompose_activity(
                training_data.history.activity, embedded_count, rank, config, rng
            )
            pair_counts = None
        vectors = normalize_rows(right_vectors * singular_values**config.singular_value_power)
        del right_vectors  # Free the memory before the neighbour search.
        text_space = fit_text_space(training_data.snapshot, embedded_count)
        model = build_svd_model(vectors, training_data, min_user_count, config, text_space)
        model = replace(model, fitted_on=sample_shape, pair_counts=pair_counts)
        return [model, text_space] if text_space else [model]

    def get_vectors(self, subreddits: Indices | Sequence[int]) -> Floats:
        return self.model.vectors.take(subreddits, axis=0)

    def get_matrix(self) -> Floats:
        return self.model.vectors

    def solve_analogy(self, plus: Sequence[int], minus: Sequence[int]) -> ScoredSubreddits:
        return self.analogy_solver.solve_analogy(plus, minus)

    def estimate_confidence(
        self, plus: Sequence[int], minus: Sequence[int], matches: ScoredSubreddits, index: int
    ) -> float:
        return self.analogy_solver.estimate_confidence(plus, minus, matches, index)

    def find_neighbours(self, subreddit: int) -> tuple[ScoredSubreddits, Ints]:
        neighbour_scores = self.model.neighbour_scores
        entries = get_row_slice(neighbour_scores, subreddit)
        matches = ScoredSubreddits(
            neighbour_scores.indices[entries], neighbour_scores.data[entries]
        )
        return matches, self.model.shared_user_counts[entries]

    def _explain_missing_vector(self, subreddit: int) -> str:
        user_count = self.snapshot.user_counts[subreddit]
        min_user_count = self.model.min_user_count
        if user_count >= min_user_count:
            return "it is new, or has grown, since the last training. Run `subatlas build`"
        return f"it is too small to embed, with {user_count} of the {min_user_count} users needed"


def open_four_term_model(snapshot: SectionReader) -> FourTermModel:
    """Return the model of A - B + C for the subreddits of the `SvdModel` in `snapshot`."""
    model = snapshot.open_section(SvdModel)
    text_space = open_text_space(snapshot)
    return FourTermModel(
        snapshot.open_section(Subreddits).names[: len(model.vectors)],
        text_space.vectors if text_space else None,
        has_overlaps=model.pair_counts is not None,
    )


def decompose_activity(
    user_subreddits: csr_array,
    embedded_count: int,
    rank: int,
    config: SvdConfig,
    rng: np.random.Generator,
) -> tuple[Floats, Floats, tuple[int, int] | None]:
    """Compute the truncated SVD of the first `embedded_count` columns of the weighted activity.

    If `user_subreddits` exceeds the limits in `config`, a sample is decomposed, and the result is
    refined on the full matrix.

    Returns the singular values, of shape (rank,); the right singular vectors, of shape
    (embedded_count, rank); and the shape of the sample, or None if there was no sampling.
    """
    from subatlas.models.embeddings.decomposition import compute_truncated_svd, refine_svd

    if (
        user_subreddits.nnz <= config.max_entry_count
        and embedded_count <= config.max_subreddit_count
    ):
        weighted = _weight_activity(user_subreddits, config)[:, :embedded_count]
        return *compute_truncated_svd(weighted, rank, rng), None
    sampling_rate = config.max_entry_count / user_subreddits.nnz
    sampled_users = np.flatnonzero(rng.random(user_subreddits.shape[0]) < sampling_rate)
    column_count = min(embedded_count, config.max_subreddit_count)
    sample = _weight_activity(user_subreddits[sampled_users], config)[:, :column_count]
    _, initial_vectors = compute_truncated_svd(sample, rank, rng)
    weighted = _weight_activity(user_subreddits, config)
    return *refine_svd(weighted, initial_vectors, embedded_count), sample.shape


def _decompose_overlap_table(
    table: OverlapTable, embedded_count: int, rank: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return singular values (rank,) and right vectors (embedded_count, rank) from `table`.

    The cosines shared users / sqrt(product of user counts) are the Gram matrix of the normalised
    memberships, apart from the pairs that `table` omits. Each row of its eigenvectors is blended
    with the rows of its neighbours, because the row of a subreddit with few pairs is mostly
    unconverged noise.
    """
    from subatlas.models.embeddings.decomposition import compute_leading_eigenvectors

    cosines = table.compute_cosines(embedded_count)
    gram = cosines + OVERLAP_TABLE_DIAGONAL * eye_array(embedded_count, dtype=np.float32)
    eigenvalues, eigenvectors = compute_leading_eigenvectors(gram.dot, embedded_count, rank, rng)
    # The product with `cosines` scales each column by about its eigenvalue. Undo that, and drop the
    # columns whose eigenvalue is not positive without the diagonal.
    scales = (eigenvalues > OVERLAP_TABLE_DIAGONAL) / eigenvalues.clip(min=OVERLAP_TABLE_DIAGONAL)
    neighbour_rows = normalize_rows(cosines @ eigenvectors * scales)
    right_vectors = normalize_rows(eigenvectors) + OVERLAP_TABLE_NEIGHBOUR_WEIGHT * neighbour_rows
    return np.sqrt(eigenvalues), right_vectors


def _weight_activity(user_subreddits: csr_array, config: SvdConfig) -> csr_array:
    """Return the matrix to decompose, in the shape of `user_subreddits`.

    Each count becomes log(1 + count) ** `count_power`. Then the rows of users with many subreddits
    are scaled down, and each column is scaled to unit length.
    """
    from subatlas.kernels import as_readonly, sum_columns

    weighted = replace_values(user_subreddits, np.log1p(user_subreddits.data) ** config.count_power)
    weighted = damp_by_user_degree(weighted)
    columns = as_readonly(weighted.indices, np.int32)
    squares = as_readonly(weighted.data**2, np.float32)
    squared_norms = sum_columns(columns, squares, user_subreddits.shape[1])
    weighted.data /= np.sqrt(squared_norms, dtype=np.float32)[columns]
    return weighted


def build_svd_model(
    vectors: Floats,
    training_data: TrainingData,
    min_user_count: int,
    config: SvdConfig,
    text_space: TextSpace | None = None,
) -> SvdModel:
    """Compute the neighbour tables of `vectors`, and return the section that holds both."""
    from subatlas.models.embeddings.neighbours import find_neighbours

    tables = find_neighbours(vectors, training_data, config, text_space)
    return SvdModel(
        vectors=vectors,
        neighbour_scores=tables.neighbour_scores,
        shared_user_counts=tables.shared_user_counts,
        candidates=tables.candidates,
        peers=tables.peers,
        dimension_count=vectors.shape[1],
        min_user_count=min_user_count,
        config=config,
    )

"""The three methods of community2vec (Martin, 2017): `explicit`, `pca` and `glove`.

All start from the co-occurrence matrix X, of shape (subreddit_count, subreddit_count). X[i, j] is
the number of regular users of both i and j: users with `cooccurrence_min_comments` or more comments
in each. For a snapshot that was built from an overlap table, X is that table.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from scipy.sparse import csr_array

from subatlas.arrays import (
    Floats,
    Indices,
    Ints,
    compute_row_norms,
    count_row_nonzeros,
    find_rows_with_column,
    get_entry_rows,
    normalize_rows,
    replace_values,
)
from subatlas.choices import MethodName
from subatlas.errors import Unsupported
from subatlas.models.embeddings.base import Embedding, ScoredSubreddits
from subatlas.models.embeddings.glove import fit_glove
from subatlas.models.training import TrainingData
from subatlas.snapshot.reader import SectionReader
from subatlas.snapshot.schema import SUBREDDIT, Axes, Section, StoredModel
from subatlas.snapshot.sections import Activity, Cooccurrence

MIN_DIMENSION_COUNT = 8
SUBREDDITS_PER_DIMENSION = 3
"""On small data, the dimension count is the number of embedded subreddits divided by this."""
MAX_DENSE_PCA_SIZE = 500
"""A matrix with at most this many rows or columns is decomposed as a dense array."""
MIN_COMPONENT_STD = 1e-5
"""A principal component with a lower standard deviation is rounding error."""
MORE_DATA_HINT = "Ingest more data, or lower the setting cooccurrence_min_comments."


class Community2vecConfig(StoredModel, frozen=True):
    """The paper's hyperparameters.

    A window selects columns of X by their first and last rank in user count, from 1 and inclusive.
    """

    explicit_window: tuple[int, int] = (201, 2200)
    pca_window: tuple[int, int] = (1, 5000)
    max_dimension_count: int = 100
    """The maximum dimension count of `pca` and `glove`."""


@dataclass(frozen=True)
class CooccurrenceVectors(Section, name=""):
    """The fields that the snapshot sections of the three methods share."""

    vectors: Annotated[csr_array, Axes(SUBREDDIT, None, sparse=np.float32)]
    """Unit rows, of shape (subreddit_count, dimension_count). A row is empty if the subreddit has
    no vector."""
    dimension_count: int
    window: tuple[int, int]
    """The window that was used, which on small data is narrower than that of `config`."""
    config: Community2vecConfig


class ExplicitVectors(CooccurrenceVectors, name="explicit"):
    """The snapshot section of `ExplicitEmbedding`."""


class PcaVectors(CooccurrenceVectors, name="pca"):
    """The snapshot section of `PcaEmbedding`."""


class GloveVectors(CooccurrenceVectors, name="glove"):
    """The snapshot section of `GloveEmbedding`."""


class CooccurrenceEmbedding(Embedding):
    """The queries of the three methods. A score is the cosine to the signed sum of the terms."""

    section_class: ClassVar[type[CooccurrenceVectors]]

    def __init__(self, snapshot: SectionReader) -> None:
        super().__init__(snapshot)
        self._model = snapshot.open_section(self.section_class)
        self.embedded_subreddits = np.flatnonzero(count_row_nonzeros(self._model.vectors))

    def get_vectors(self, subreddits: Indices | Sequence[int]) -> Floats:
        return np.asarray(self._model.vectors[np.asarray(subreddits, int)].toarray())

    def get_matrix(self) -> csr_array:
        return self._model.vectors

    def solve_analogy(self, plus: Sequence[int], minus: Sequence[int]) -> ScoredSubreddits:
        return ScoredSubreddits(
            self.embedded_subreddits,
            self.compute_sum_cosines(plus, minus)[self.embedded_subreddits],
        )

    def find_neighbours(self, subreddit: int) -> tuple[ScoredSubreddits, Ints]:
        subreddits, cosines = self.solve_analogy([subreddit], [])
        shared_user_counts = self._count_shared_users(subreddit)[subreddits]
        scores = cosines * (shared_user_counts >= self.snapshot.min_shared_users)
        return ScoredSubreddits(subreddits, scores), shared_user_counts.astype(np.int32)

    def _count_shared_users(self, subreddit: int) -> Indices:
        """Count the users that `subreddit` shares with each subreddit.

        If the snapshot has no user sections, only regular users can be counted.
        """
        if not self.snapshot.has_section(Activity):
            return np.asarray(
                self.snapshot.open_section(Cooccurrence)
                .shared_user_counts[[subreddit]]
                .toarray()[0]
            )
        user_subreddits = self.snapshot.open_section(Activity).counts
        member_subreddits = user_subreddits[find_rows_with_column(user_subreddits, subreddit)]
        return np.bincount(member_subreddits.indices, minlength=user_subreddits.shape[1])

    def _explain_missing_vector(self, subreddit: int) -> str:
        cooccurrence = self.snapshot.open_section(Cooccurrence)
        min_comment_count = cooccurrence.min_comments  # 0 for an overlap table
        if min_comment_count and not count_row_nonzeros(cooccurrence.shared_user_counts)[subreddit]:
            min_user_count = self.snapshot.min_shared_users
            subject = (
                "no user has" if min_user_count == 1 else f"fewer than {min_user_count} users have"
            )
            return (
                f"{subject} {min_comment_count} or more comments both in it and in another "
                "subreddit"
            )
        first_rank, last_rank = self._model.window
        return (
            "it shares no more regular users than expected by chance with any of the subreddits "
            f"ranked {first_rank:,} to {last_rank:,} by size"
        )


class ExplicitEmbedding(CooccurrenceEmbedding):
    """A vector is the subreddit's normalised row of PPMI, over the columns of `explicit_window`."""

    method = "explicit"
    section_class = ExplicitVectors

    @staticmethod
    def train(training_data: TrainingData) -> list[Section]:
        config = Community2vecConfig()
        ppmi, window = _compute_window_ppmi(training_data, "explicit", config.explicit_window)
        vectors = replace_values(ppmi, ppmi.data / compute_row_norms(ppmi)[get_entry_rows(ppmi)])
        return [ExplicitVectors(vectors, ppmi.shape[1], window, config)]


class PcaEmbedding(CooccurrenceEmbedding):
    """A vector is the subreddit's row of PPMI, projected onto the leading principal components."""

    method = "pca"
    section_class = PcaVectors

    @staticmethod
    def train(training_data: TrainingData) -> list[Section]:
        config = Community2vecConfig()
        ppmi, window = _compute_window_ppmi(training_data, "pca", config.pca_window)
        subreddits = np.flatnonzero(count_row_nonzeros(ppmi))
        # ARPACK needs fewer components than the matrix has rows or columns.
        dimension_count = min(
            _choose_dimension_count(len(subreddits), config), len(subreddits) - 1, ppmi.shape[1] - 1
        )
        components = _fit_pca(ppmi[subreddits], dimension_count, training_data.create_rng("pca"))
        # With a single component, every cosine would be 1 or -1.
        if np.count_nonzero(components.std(axis=0) > MIN_COMPONENT_STD) < 2:
            raise Unsupported(
                "pca needs a co-occurrence matrix with at least two principal components, and "
                f"this one has fewer. {_get_more_data_hint(training_data)}"
            )
        vectors = scatter_rows(normalize_rows(components), subreddits, ppmi.shape[0])
        return [PcaVectors(vectors, dimension_count, window, config)]


class GloveEmbedding(CooccurrenceEmbedding):
    """A vector is the subreddit's GloVe vector, fitted on all of X."""

    method = "glove"
    section_class = GloveVectors

    @staticmethod
    def train(training_data: TrainingData) -> list[Section]:
        config = Community2vecConfig()
        counts = _get_cooccurrence_counts(training_data, "glove")
        subreddit_count = counts.shape[0]
        subreddits = np.flatnonzero(count_row_nonzeros(counts))
        dimension_count = _choose_dimension_count(len(subreddits), config)
        dense_vectors, _ = fit_glove(
            counts[subreddits][:, subreddits],
            dimension_count,
            training_data.settings.glove_passes,
            training_data.create_rng("glove"),
        )
        vectors = scatter_rows(normalize_rows(dense_vectors), subreddits, subreddit_count)
        return [GloveVectors(vectors, dimension_count, (1, subreddit_count), config)]


def scatter_rows(vectors: Floats, row_indices: Indices, row_count: int) -> csr_array:
    """Return a sparse matrix of `row_count` rows in which row `row_indices[i]` is `vectors[i]`.

    `row_indices` must be in ascending order. All other rows of the result are empty.
    """
    sparse_vectors = csr_array(vectors)
    entry_counts = np.zeros(row_count + 1, np.int32)
    entry_counts[row_indices + 1] = count_row_nonzeros(sparse_vectors)
    indptr = entry_counts.cumsum()
    shape = (row_count, vectors.shape[1])
    return csr_array((sparse_vectors.data, sparse_vectors.indices, indptr), shape)


def _compute_ppmi(counts: csr_array) -> csr_array:
    """Return the positive pointwise mutual information (PPMI) of `counts`, in the same shape.

    PPMI[i, j] = max(0, log(counts[i, j] * total / (sum of row i * sum of column j))). All sums are
    over `counts` alone, even if it is a window of X.
    """
    counts = counts.astype(np.float64)
    row_sums = counts.sum(axis=1)[get_entry_rows(counts)]
    column_sums = counts.sum(axis=0)[counts.indices]
    pmi_values = np.log(counts.data * counts.sum() / (row_sums * column_sums))
    ppmi = replace_values(counts, pmi_values.clip(min=0))
    ppmi.eliminate_zeros()
    return ppmi


def _fit_pca(matrix: csr_array, component_count: int, rng: np.random.Generator) -> Floats:
    """Return the PCA coordinates of the rows of `matrix`, of shape (row_count, component_count)."""
    from sklearn.decomposition import PCA

    # ARPACK keeps the matrix sparse, but can fail on a small matrix of low rank.
    if min(matrix.shape) <= MAX_DENSE_PCA_SIZE:
        return np.asarray(PCA(component_count, svd_solver="full").fit_transform(matrix.toarray()))
    model = PCA(component_count, svd_solver="arpack", random_state=int(rng.integers(2**32)))
    return np.asarray(model.fit_transform(matrix))


def _scale_window(columns: range, subreddit_count: int) -> range:
    """Scale `columns` down in proportion if it extends beyond `subreddit_count`.

    >>> _scale_window(range(200, 2200), 220), _scale_window(range(200, 2200), 9000)
    (range(20, 220), range(200, 2200))
    """
    stop = min(columns.stop, subreddit_count)
    return range(columns.start * stop // columns.stop, stop)


def _get_more_data_hint(training_data: TrainingData) -> str:
    return (
        "Use an overlap table with more pairs." if training_data.overlap_table else MORE_DATA_HINT
    )


def _choose_dimension_count(embedded_count: int, config: Community2vecConfig) -> int:
    """Return the dimension count of `config`, reduced if `embedded_count` is small."""
    data_limit = max(embedded_count // SUBREDDITS_PER_DIMENSION, MIN_DIMENSION_COUNT)
    return min(config.max_dimension_count, data_limit)


def _get_cooccurrence_counts(training_data: TrainingData, method: MethodName) -> csr_array:
    """Return X. Raises `Unsupported`, naming `method`, if X has no entries."""
    cooccurrence = training_data.snapshot.open_section(Cooccurrence)
    if not cooccurrence.shared_user_counts.nnz:
        raise Unsupported(
            f"{method} needs users with {cooccurrence.min_comments} or more "
            f"comments in each of two subreddits, and there are none. {MORE_DATA_HINT}"
        )
    return cooccurrence.shared_user_counts


def _compute_window_ppmi(
    training_data: TrainingData, method: MethodName, window: tuple[int, int]
) -> tuple[csr_array, tuple[int, int]]:
    """Compute the PPMI of the columns of X in `window`, scaled down to the data if necessary.

    Returns a matrix of shape (subreddit_count, window width), and the window that was used. Raises
    `Unsupported`, naming `method`, if fewer than two rows have a positive entry.
    """
    counts = _get_cooccurrence_counts(training_data, method)
    columns = _scale_window(range(window[0] - 1, window[1]), counts.shape[1])
    ppmi = _compute_ppmi(counts[:, columns.start : columns.stop])
    first_rank = columns.start + 1
    last_rank = columns.stop
    if np.count_nonzero(count_row_nonzeros(ppmi)) < 2:
        raise Unsupported(
            f"{method} needs regular users in the subreddits ranked {first_rank:,} to "
            f"{last_rank:,} by size, and there are too few. {_get_more_data_hint(training_data)}"
        )
    return ppmi, (first_rank, last_rank)

"""User-based nearest neighbours, with the cosine of two users' activity vectors as similarity."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.sparse import csr_array

from subatlas.arrays import NO_INDEX, Floats, Indices, compute_row_norms, select_top_k, to_binary
from subatlas.models.recommenders.base import RankingQuery, Recommender
from subatlas.models.training import TrainingData
from subatlas.snapshot.reader import SectionReader
from subatlas.snapshot.schema import SUBREDDIT, USER, Axes, Section, StoredModel
from subatlas.snapshot.sections import Activity


class KnnConfig(StoredModel, frozen=True):
    """The hyperparameters of `KnnRecommender`."""

    neighbour_count: int = 20
    """The number of nearest users whose subreddits are scored."""


@dataclass(frozen=True)
class KnnModel(Section, name="knn"):
    """The trained state of `KnnRecommender`."""

    subreddit_users: Annotated[csr_array, Axes(SUBREDDIT, USER, sparse=np.float32)]
    """The transposed activity matrix: an inverted index from a subreddit to its users."""
    user_norms: Annotated[Floats, Axes(USER)]
    """The L2 norm of each user's activity vector."""
    config: KnnConfig


class KnnRecommender(Recommender):
    """Scores a subreddit by the sum of the cosines of the nearest users who are in it."""

    reads_user_data = True

    def __init__(self, snapshot: SectionReader) -> None:
        super().__init__(snapshot)
        self._model = snapshot.open_section(KnnModel)
        self._user_subreddits = snapshot.open_section(Activity).counts

    @staticmethod
    def train(training_data: TrainingData) -> list[Section]:
        """Transpose the activity matrix, and compute the norm of each user's row."""
        user_subreddits = training_data.snapshot.open_section(Activity).to_weighted_matrix()
        subreddit_users = user_subreddits.T.tocsr()
        return [KnnModel(subreddit_users, compute_row_norms(user_subreddits), KnnConfig())]

    @staticmethod
    def refresh_sections(
        training_data: TrainingData, previous_snapshot: SectionReader
    ) -> list[Section]:
        return KnnRecommender.train(training_data)

    def score(self, query: RankingQuery) -> Floats:
        neighbours, cosines = self.find_nearest_users(query, self._model.config.neighbour_count)
        return np.asarray(cosines @ to_binary(self._user_subreddits[neighbours]))

    def find_nearest_users(
        self, query: RankingQuery, neighbour_count: int
    ) -> tuple[Indices, Floats]:
        """Return the indices and cosines of the `neighbour_count` users nearest to `query`.

        The result omits `query.user`, and the users who share no subreddit with the query.
        """
        cosines = query.counts @ self._model.subreddit_users[query.subreddits]
        cosines /= self._model.user_norms.clip(min=1) * np.linalg.norm(query.counts)
        if query.user != NO_INDEX:
            cosines[query.user] = 0
        neighbours = select_top_k(cosines, neighbour_count)
        return neighbours, cosines[neighbours]

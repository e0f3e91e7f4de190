"""Item-based nearest neighbours, with the Jaccard index of two subreddits' users as similarity."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.sparse import csr_array

from subatlas.arrays import Floats, Indices
from subatlas.models.recommenders.base import RankingQuery, Recommender
from subatlas.models.training import TrainingData
from subatlas.snapshot.reader import SectionReader
from subatlas.snapshot.schema import SUBREDDIT, Axes, Section, StoredModel


class JaccardConfig(StoredModel, frozen=True):
    """The hyperparameters of `JaccardRecommender`."""

    neighbour_count: int = 200
    """The number of neighbours that are stored for each subreddit."""


@dataclass(frozen=True)
class JaccardModel(Section, name="jaccard"):
    """The trained state of `JaccardRecommender`."""

    similarities: Annotated[csr_array, Axes(SUBREDDIT, SUBREDDIT, sparse=np.float32)]
    """Row i holds the Jaccard indexes between subreddit i and its nearest neighbours."""
    config: JaccardConfig


class JaccardRecommender(Recommender):
    """Scores a subreddit by the sum of its Jaccard indexes with the user's history."""

    def __init__(self, snapshot: SectionReader) -> None:
        super().__init__(snapshot)
        self._similarities = snapshot.open_section(JaccardModel).similarities

    @staticmethod
    def train(training_data: TrainingData) -> list[Section]:
        """Find the nearest neighbours of every subreddit."""
        from subatlas.models.overlap import OverlapMeasure, open_overlap_index

        config = JaccardConfig()
        overlap_index = open_overlap_index(training_data)
        similarities, _ = overlap_index.find_nearest(OverlapMeasure.JACCARD, config.neighbour_count)
        return [JaccardModel(similarities, config)]

    def score(self, query: RankingQuery) -> Floats:
        return np.asarray(self._similarities[query.subreddits].sum(axis=0))

    def compute_contributions(self, query: RankingQuery, targets: Indices) -> Floats:
        return np.asarray(self._similarities[query.subreddits][:, targets].toarray().T)

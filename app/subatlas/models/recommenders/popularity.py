"""The non-personalised baseline that the other models are compared with."""

import numpy as np

from subatlas.arrays import Floats
from subatlas.models.recommenders.base import RankingQuery, Recommender


class PopularityRecommender(Recommender):
    """Scores a subreddit by its number of users."""

    def score(self, query: RankingQuery) -> Floats:
        return self.snapshot.user_counts.astype(np.float32)

"""The interaction-graph model: nearest users by graph scores and keywords, then their subreddits.

A user vector has 1,254 elements: PageRank, degree, two community labels, and 25 keyword vectors of
50 dimensions. Each of these components has a norm of at most 1. A community label acts as a
one-hot vector: it adds 1 to the dot product of two users who share it. The user vectors are never
materialised, since their dot product is a sum over the components.

To rank subreddits for a user:

1. Find the nearest users by cosine. Their subreddits are the candidates.
2. Each history subreddit selects its nearest candidates, by the cosine between their concatenated
   keyword vectors.
3. A candidate's score is the sum of the cosines with which it was selected.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from subatlas.arrays import NO_INDEX, Floats, Indices, Ints, Numbers, normalize_rows, select_top_k
from subatlas.errors import Unsupported
from subatlas.models.recommenders.base import MAX_HISTORY_SIZE, Ranking, RankingQuery, Recommender
from subatlas.models.recommenders.reasons import select_reasons
from subatlas.models.text.keywords import KeywordModel, UserKeywords
from subatlas.models.training import TrainingData
from subatlas.snapshot.reader import SectionReader
from subatlas.snapshot.schema import USER, Axes, Section, StoredModel
from subatlas.snapshot.sections import Activity, UserScoreArrays

COMMUNITY_LABEL_COUNT = 2
"""A user has one label from Louvain, and one from label propagation."""
MAX_CANDIDATE_COUNT = 1000


class NetworkConfig(StoredModel, frozen=True):
    """The hyperparameters of `NetworkRecommender`."""

    neighbour_count: int = 2
    """The number of nearest users whose subreddits are candidates."""
    candidates_per_subreddit: int = 5
    """The number of candidates that each history subreddit selects."""


@dataclass(frozen=True)
class NetworkModel(Section, name="network"):
    """The trained state of `NetworkRecommender`."""

    centralities: Annotated[Floats, Axes(USER, None)]
    """Shape (user_count, 2): PageRank and degree, each log-scaled to the range 0 to 1."""
    inverse_user_norms: Annotated[Floats, Axes(USER)]
    """The reciprocal of the L2 norm of each user vector."""
    config: NetworkConfig


class NetworkRecommender(Recommender):
    """Ranks the subreddits of the nearest users by keyword similarity to the user's history."""

    reads_user_data = True

    def __init__(self, snapshot: SectionReader) -> None:
        super().__init__(snapshot)
        self._model = snapshot.open_section(NetworkModel)
        words = snapshot.open_section(KeywordModel)
        self._word_vectors = words.compute_unit_vectors()
        self._subreddit_keywords = words.sampled_keywords
        self._user_keywords = snapshot.open_section(UserKeywords).keywords
        self._user_scores = snapshot.open_section(UserScoreArrays)
        self._user_subreddits = snapshot.open_section(Activity).counts

    @staticmethod
    def train(training_data: TrainingData) -> list[Section]:
        """Scale the centralities, and compute the norm of each user vector."""
        snapshot = training_data.snapshot
        has_vector_mask = (
            np.count_nonzero(snapshot.open_section(KeywordModel).compute_unit_vectors(), axis=1) > 0
        )
        user_scores = snapshot.open_section(UserScoreArrays)
        centralities = np.column_stack(
            [
                _scale_logarithmically(user_scores.pagerank),
                _scale_logarithmically(user_scores.degree),
            ]
        )
        # Each community label and each unit keyword vector adds 1 to the squared norm.
        squared_norms = (centralities**2).sum(axis=1) + COMMUNITY_LABEL_COUNT
        for word_ids in snapshot.open_section(UserKeywords).keywords.T:
            squared_norms += has_vector_mask[word_ids]
        return [NetworkModel(centralities, squared_norms**-0.5, NetworkConfig())]

    @staticmethod
    def refresh_sections(
        training_data: TrainingData, previous_snapshot: SectionReader
    ) -> list[Section]:
        return NetworkRecommender.train(training_data)

    def rank(self, query: RankingQuery) -> Ranking:
        """Return up to `query.k` subreddits. Raise `Unsupported` if `query` is for a new user."""
        if query.user == NO_INDEX:
            raise Unsupported(
                "The network model needs the user's comments and replies, so it cannot serve a "
                "user who is not in the data. Choose another model."
            )
        config = self._model.config
        history = query.subreddits[np.sort(select_top_k(query.counts, MAX_HISTORY_SIZE))]
        neighbours, _ = self.find_nearest_users(query.user, config.neighbour_count)
        candidates = np.setdiff1d(self._user_subreddits[neighbours].indices, query.subreddits)
        candidates = candidates[query.score_multipliers[candidates] > 0][:MAX_CANDIDATE_COUNT]

        # Both matrices have shape (history_size, candidate_count).
        cosines = self._embed_subreddits(history) @ self._embed_subreddits(candidates).T
        contributions = np.zeros_like(cosines)
        for history_index, row_cosines in enumerate(cosines):
            selected = select_top_k(row_cosines, config.candidates_per_subreddit)
            contributions[history_index, selected] = row_cosines[selected]

        scores = contributions.sum(axis=0) * query.score_multipliers[candidates]
        top_indices = select_top_k(scores, query.k)
        reasons = select_reasons(contributions.T[top_indices], history)
        return Ranking(candidates[top_indices], scores[top_indices], reasons)

    def find_nearest_users(self, user: int, neighbour_count: int) -> tuple[Indices, Floats]:
        """Return the indices and cosines of the `neighbour_count` users nearest to `user`.

        Only users with a positive cosine are returned.
        """
        model = self._model
        dot_products = model.centralities @ model.centralities[user]
        for labels in (self._user_scores.louvain, self._user_scores.lpa):
            dot_products += labels == labels[user]
        # The vectors are concatenated, so a keyword is compared only with those of the same rank.
        for keyword_rank, word_id in enumerate(self._user_keywords[user]):
            if word_id != NO_INDEX:
                word_cosines = self._word_vectors @ self._word_vectors[word_id]
                dot_products += word_cosines.take(self._user_keywords[:, keyword_rank])
        cosines = dot_products * model.inverse_user_norms * model.inverse_user_norms[user]
        cosines[user] = 0
        neighbours = select_top_k(cosines, neighbour_count)
        return neighbours, cosines[neighbours]

    def _embed_subreddits(self, subreddits: Ints) -> Floats:
        """Return the concatenated keyword vectors of each of `subreddits`, as unit rows."""
        keyword_vectors = self._word_vectors[self._subreddit_keywords[subreddits]]
        # `reshape` cannot infer a dimension of -1 when `subreddits` is empty.
        dimension_count = np.prod(keyword_vectors.shape[1:])
        return normalize_rows(keyword_vectors.reshape(len(subreddits), dimension_count))


def _scale_logarithmically(scores: Numbers) -> Floats:
    """Return log(1 + `scores` / their mean), min-max scaled to the range 0 to 1.

    Centralities are heavy-tailed: on a linear scale, all users but a few hubs would be near 0.
    """
    logarithms = np.log1p(scores / (scores.mean() or 1))
    return np.asarray((logarithms - logarithms.min()) / (np.ptp(logarithms) or 1), np.float32)

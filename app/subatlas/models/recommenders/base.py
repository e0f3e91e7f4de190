"""The `Recommender` interface, with default filtering, top-k selection and explanations.

Throughout this package, a user's "history" is the list of subreddits that they are in, and
`history_size` is its length. A "reason" is a history subreddit that explains a recommendation.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from subatlas.arrays import NO_INDEX, Floats, Indices, Ints, select_top_k
from subatlas.models.training import TrainingData
from subatlas.snapshot.reader import SectionReader
from subatlas.snapshot.schema import Section

MAX_HISTORY_SIZE = 1000
"""A longer history is truncated to its most active subreddits, which bounds the run time."""
MAX_REASON_COUNT = 3
FILLER_SEARCH_MARGIN = 200
MAX_PROMOTED_COUNT = 5


class RankingQuery(NamedTuple):
    """The input for one recommendation list.

    It describes a known user, a new user, or a known user with additional visits, in the same way.
    """

    subreddits: Ints
    """Shape (history_size,): the user's subreddits, in ascending order."""
    counts: Floats
    """Shape (history_size,): the user's activity in each of `subreddits`."""
    k: int
    """The maximum number of results."""
    score_multipliers: Floats
    """Shape (subreddit_count,): multiplies each subreddit's score. 0 excludes a subreddit."""
    user: int = NO_INDEX
    """The user's index in the snapshot, or `NO_INDEX` for a new user."""
    novelty: float = 0
    """From 0 to 1: how much to diversify the list, in the models that support it."""


class Ranking(NamedTuple):
    """A recommendation list, in descending order of score."""

    subreddits: Indices
    scores: Floats
    """A score of 0 marks filler: a result that `append_filler` added."""
    reasons: Indices
    """Shape (result_count, `MAX_REASON_COUNT`): history subreddits in descending order of their
    contribution to each result, padded with `NO_INDEX`."""

    @staticmethod
    def from_scores(subreddits: Indices, scores: Floats) -> "Ranking":
        """Return a ranking of `subreddits` that has no reasons."""
        return Ranking(subreddits, scores, np.full((len(subreddits), MAX_REASON_COUNT), NO_INDEX))

    def concatenate_with(self, other: "Ranking") -> "Ranking":
        """Return a new ranking with these results, followed by those of `other`."""
        return Ranking._make(map(np.concatenate, zip(self, other, strict=True)))

    def skip_results(self, offset: int) -> "Ranking":
        """Return the ranking without its first `offset` results."""
        return Ranking(self.subreddits[offset:], self.scores[offset:], self.reasons[offset:])


class Recommender:
    """The base class of the recommendation models.

    A subclass implements `score`, and `compute_contributions` if it can give reasons. One that
    does not score every subreddit overrides `rank` instead.
    """

    reads_user_data = False
    """True if a list is computed from other users' rows, and so could disclose them."""

    def __init__(self, snapshot: SectionReader) -> None:
        self.snapshot = snapshot

    @staticmethod
    def train(training_data: TrainingData) -> Iterable[Section]:
        """Fit the model, and return the sections that `__init__` opens.

        Raises `Unsupported` if `training_data` is insufficient for the model.
        """
        return ()

    @staticmethod
    def refresh_sections(
        training_data: TrainingData, previous_snapshot: SectionReader
    ) -> Iterable[Section]:
        """Return the sections that `update` must rebuild from `training_data`.

        The model's other sections are copied from `previous_snapshot`.
        """
        return ()

    def score(self, query: RankingQuery) -> Floats:
        """Return a new array of shape (subreddit_count,). Only positive scores are recommended."""
        raise TypeError(f"{type(self).__name__} must override `score` or `rank`.")

    def compute_contributions(self, query: RankingQuery, targets: Indices) -> Floats:
        """Return how much each history subreddit added to the score of each of `targets`.

        The shape is (len(targets), history_size). The default is zeros, which gives no reasons.
        """
        return np.zeros((len(targets), len(query.subreddits)), np.float32)

    def compute_max_similarity(self, subreddits: Indices) -> Floats:
        """Return each subreddit's highest similarity to any of `subreddits`, from 0 to 1.

        The shape is (subreddit_count,). The `dislike` option uses it. The default is zeros.
        """
        return np.zeros(len(self.snapshot.user_counts), np.float32)

    def rank_cold_start(self, query: RankingQuery) -> Ranking:
        """Return the starter list for a `query` with an empty history.

        The default is an empty ranking, which `append_filler` then extends.
        """
        return Ranking.from_scores(query.subreddits, query.counts)

    def rank(self, query: RankingQuery) -> Ranking:
        """Return up to `query.k` subreddits that are not in the user's history."""
        from subatlas.models.recommenders.reasons import select_reasons

        full_history = query.subreddits
        if len(full_history) > MAX_HISTORY_SIZE:
            most_active = np.sort(select_top_k(query.counts, MAX_HISTORY_SIZE))
            query = query._replace(
                subreddits=full_history[most_active], counts=query.counts[most_active]
            )
        scores = self.score(query) * query.score_multipliers
        scores[full_history] = 0
        top_subreddits = select_top_k(scores, query.k)
        contributions = self.compute_contributions(query, top_subreddits)
        reasons = select_reasons(contributions, query.subreddits)
        return Ranking(top_subreddits, scores[top_subreddits], reasons)


def append_filler(ranking: Ranking, query: RankingQuery, user_counts: Ints) -> Ranking:
    """Extend `ranking` to `query.k` results with the subreddits of highest `user_counts`.

    The added results have a score of 0. They omit the user's history, the subreddits that `query`
    excludes, and those already in `ranking`.
    """
    missing_count = query.k - len(ranking.subreddits)
    if not missing_count:
        return ranking
    popularity = user_counts * query.score_multipliers
    popularity[query.subreddits] = 0
    popularity[ranking.subreddits] = 0
    # The largest subreddits come first, and give a threshold that excludes most others.
    leading_values = np.sort(popularity[: missing_count + FILLER_SEARCH_MARGIN])
    threshold = leading_values[-missing_count] if len(leading_values) >= missing_count else 0
    candidates = np.flatnonzero(popularity >= threshold)
    filler = candidates[select_top_k(popularity[candidates], missing_count)]
    return ranking.concatenate_with(Ranking.from_scores(filler, np.zeros(len(filler), np.float32)))


def promote_subreddits(ranking: Ranking, query: RankingQuery, subreddits: Indices) -> Ranking:
    """Put the first `MAX_PROMOTED_COUNT` of `subreddits` that `query` allows ahead of `ranking`.

    They get the top score, and the most active history subreddit as their reason.
    """
    if not len(subreddits):
        return ranking
    allowed_mask = (query.score_multipliers[subreddits] > 0) & ~np.isin(
        subreddits, query.subreddits
    )
    subreddits = subreddits[allowed_mask][:MAX_PROMOTED_COUNT]
    top_score = ranking.scores.max(initial=0) or 1
    promoted = Ranking.from_scores(subreddits, np.full(len(subreddits), top_score, np.float32))
    promoted.reasons[:, 0] = query.subreddits[query.counts.argmax()]
    other_mask = ~np.isin(ranking.subreddits, subreddits)
    others = Ranking._make(array[other_mask] for array in ranking)
    return Ranking._make(array[: query.k] for array in promoted.concatenate_with(others))

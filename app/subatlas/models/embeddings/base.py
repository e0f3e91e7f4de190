"""The `Embedding` interface, which every value of the `method` option implements."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import expm1, log
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from subatlas.arrays import Floats, Indices, Ints, normalize_rows
from subatlas.choices import MethodName
from subatlas.errors import Unsupported
from subatlas.models.training import TrainingData
from subatlas.snapshot.reader import SectionReader
from subatlas.snapshot.schema import Section

MAX_CONFIDENCE = 0.99
"""The upper limit on a reported confidence, so that no interface rounds it to 100%."""
UNCONTESTED_MARGIN = 0.2
"""The margin of a match when no other match has a positive score."""


class ScoredSubreddits(NamedTuple):
    """Candidate results of a query, ordered by subreddit index and not by score."""

    subreddits: Indices
    """Subreddit indices, of shape (match_count,)."""
    scores: Floats
    """Shape (match_count,). A subreddit with a score of 0 or less is never returned."""

    def exclude_subreddits(self, subreddits: Sequence[int]) -> "ScoredSubreddits":
        """Return a copy in which the scores of `subreddits` are 0."""
        scores = self.scores.copy()
        for subreddit in subreddits:
            scores[self.subreddits == subreddit] = 0
        return ScoredSubreddits(self.subreddits, scores)

    def compute_margin(self, index: int, rank: int = 2) -> float:
        """Return the log ratio of the score at `index` to the score at `rank`, or 0 if negative.

        The match at `index` counts as rank 1. If there are fewer matches, the last one is used.
        """
        return self.compute_margins(index, [rank])[0]

    def compute_margins(self, index: int, ranks: Sequence[int]) -> list[float]:
        """Return `compute_margin` for each of `ranks`, with a single sort."""
        other_scores = self.scores.copy()
        other_scores[index] = 0
        other_scores.sort()
        top_scores = [score for score in other_scores[: -max(ranks) : -1].tolist() if score > 0]
        if not top_scores:
            return [UNCONTESTED_MARGIN] * len(ranks)
        score = self.scores.item(index)
        return [max(log(score / top_scores[: rank - 1][-1]), 0) for rank in ranks]


class Embedding(ABC):
    """Unit-length subreddit vectors, read from a snapshot, and the queries on them.

    Subreddits are passed as indices. An analogy such as A - B + C is passed as its added terms
    `plus` = [A, C] and its subtracted terms `minus` = [B].
    """

    method: MethodName
    embedded_subreddits: Indices
    """The indices of the subreddits that have a vector, in ascending order."""

    def __init__(self, snapshot: SectionReader) -> None:
        self.snapshot = snapshot

    @staticmethod
    @abstractmethod
    def train(training_data: TrainingData) -> list[Section]:
        """Fit the vectors, and return the snapshot sections that `__init__` opens.

        Raises `Unsupported` if `training_data` is too small for the method.
        """

    @abstractmethod
    def get_vectors(self, subreddits: Indices | Sequence[int]) -> Floats:
        """Return the vectors of `subreddits`, of shape (len(subreddits), dimension_count)."""

    @abstractmethod
    def get_matrix(self) -> Floats | csr_array:
        """Return all vectors, without a copy. Row i is the vector of subreddit i."""

    @abstractmethod
    def solve_analogy(self, plus: Sequence[int], minus: Sequence[int]) -> ScoredSubreddits:
        """Score the candidate answers to `plus` - `minus`, which may include the terms."""

    def compute_sum_cosines(self, plus: Sequence[int], minus: Sequence[int]) -> Floats:
        """Return the cosine of each row of `get_matrix()` to sum(`plus`) - sum(`minus`)."""
        target = self.get_vectors(plus).sum(axis=0)
        if minus:
            target -= self.get_vectors(minus).sum(axis=0)
        return np.asarray(self.get_matrix() @ normalize_rows(target[None])[0])

    def estimate_confidence(
        self, plus: Sequence[int], minus: Sequence[int], matches: ScoredSubreddits, index: int
    ) -> float:
        """Return a confidence in [0, 1] that the match at `index` of `matches` is the answer.

        The default is not calibrated: it is 1 - (highest other score) / (score at `index`).
        """
        return -expm1(-matches.compute_margin(index))

    @abstractmethod
    def find_neighbours(self, subreddit: int) -> tuple[ScoredSubreddits, Ints]:
        """Score the subreddits that share users with `subreddit`.

        Returns the matches, and the shared-user count of each.
        """

    @abstractmethod
    def _explain_missing_vector(self, subreddit: int) -> str:
        """Return the cause that follows "r/NAME has no METHOD vector:" in the error message."""

    def check_embedded(self, subreddit: int) -> None:
        """Raise `Unsupported`, with the cause, if `subreddit` has no vector."""
        index = self.embedded_subreddits.searchsorted(subreddit)
        if index == len(self.embedded_subreddits) or self.embedded_subreddits[index] != subreddit:
            raise Unsupported(self.describe_missing_vector(subreddit))

    def describe_missing_vector(self, subreddit: int) -> str:
        """Return the error message for `subreddit`, which has no vector."""
        name = self.snapshot.subreddits.get_name(subreddit)
        return f"r/{name} has no {self.method} vector: {self._explain_missing_vector(subreddit)}."

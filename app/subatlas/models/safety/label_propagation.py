"""Label propagation between subreddits, through the members that they share.

Each subreddit has a label score from 0 to 1, which starts at 1 for the seeds and 0 for the rest.
Two statistics of a subreddit follow from the label scores of its members' other subreddits:

    label share    the mean over its members of their mean label score elsewhere
    member share   the mean over its members of min(1, their total label score elsewhere)

With binary scores, these are the fraction of the members' other subreddits that have the label,
and the fraction of the members who are in another subreddit that has it. Each iteration sets

    evidence    = label share * name prior / threshold
    label score = clip((evidence - 0.75) / 1.5, 0, 1), or 1 for a seed

At the end, a subreddit gets the label if its evidence exceeds 1, and either its member share is
high enough or its name is suggestive.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from subatlas.arrays import Ints, Mask, get_entry_rows
from subatlas.kernels import as_readonly, kernel, sum_columns
from subatlas.models.overlap_table import OverlapTable

Doubles = NDArray[np.float64]

ITERATION_COUNT = 5
MIN_SEED_COUNT = 3
"""With fewer seeds than this, nothing is propagated."""
BASE_RATE_MULTIPLIER = 3
"""The threshold is at least this multiple of the seeds' share of all memberships."""
MAX_LABEL_SHARE_THRESHOLD = 0.5
"""The upper limit of the threshold, however common the label is."""
RAMP_START = 0.75
RAMP_WIDTH = 1.5
"""The label score rises linearly from 0 to 1 over this range of evidence, from `RAMP_START`."""
HALF_WEIGHT_DEGREE = 3
"""A member who is in this many other subreddits has a weight of 0.5."""


@dataclass(frozen=True)
class PropagationConfig:
    """The thresholds for one label."""

    min_label_share: float
    """The lowest threshold for the label share. A common label gets a higher one."""
    min_member_share: float
    """The threshold for the member share. In a small subreddit, a single member with many labelled
    subreddits is enough to raise the label share, but not the member share."""
    prior_member_count: float
    """Smoothing: a pseudo-count of members with no labelled subreddit, added to each subreddit."""


class LabelPropagator(ABC):
    """Runs label propagation. A subclass supplies the sums over each subreddit's members."""

    def __init__(self, user_counts: Doubles) -> None:
        self._user_counts = user_counts
        # With every label score at 1, the first sum is the total weight of the members.
        self._member_weights, _ = self.sum_neighbour_scores(np.ones(len(user_counts)))

    @abstractmethod
    def sum_neighbour_scores(self, label_scores: Doubles) -> tuple[Doubles, Doubles]:
        """Return the numerators of the label share and the member share, given `label_scores`.

        All three arrays have shape (subreddit_count,).
        """

    def propagate_label(
        self, seed_mask: Mask, name_priors: Doubles, config: PropagationConfig
    ) -> Mask:
        """Return the mask of the seeds, and of the subreddits that the label propagates to.

        `seed_mask` and `name_priors` have shape (subreddit_count,). A prior of 0 excludes a
        subreddit. A prior above 1 marks a suggestive name, which waives `min_member_share`.
        """
        if seed_mask.sum() < MIN_SEED_COUNT:
            return seed_mask
        # If the seeds hold a large part of all memberships, every label share is high.
        base_rate = self._user_counts[seed_mask].sum() / max(self._user_counts.sum(), 1)
        threshold = np.clip(
            BASE_RATE_MULTIPLIER * base_rate, config.min_label_share, MAX_LABEL_SHARE_THRESHOLD
        )
        smoothed_weights = self._member_weights + config.prior_member_count
        label_scores = seed_mask.astype(float)
        for _ in range(ITERATION_COUNT):
            label_shares = self.sum_neighbour_scores(label_scores)[0] / smoothed_weights
            evidence = label_shares * name_priors / threshold
            # A borderline subreddit gets a low label score. Otherwise the label would cascade
            # into general-interest subreddits.
            ramp = np.clip((evidence - RAMP_START) / RAMP_WIDTH, 0, 1)
            label_scores = np.where(seed_mask, 1, ramp)
        member_shares = self.sum_neighbour_scores(label_scores)[1] / smoothed_weights
        confirmed_mask = (name_priors > 1) | (member_shares > config.min_member_share)
        return np.asarray(seed_mask | ((evidence > 1) & confirmed_mask))


class ActivityLabelPropagator(LabelPropagator):
    """Computes exact sums, from a matrix of shape (user_count, subreddit_count)."""

    def __init__(self, user_subreddits: csr_array) -> None:
        self._indptr = as_readonly(user_subreddits.indptr, np.int32)
        self._indices = as_readonly(user_subreddits.indices, np.int32)
        super().__init__(sum_columns(self._indices, None, user_subreddits.shape[1]))

    def sum_neighbour_scores(self, label_scores: Doubles) -> tuple[Doubles, Doubles]:
        return _sum_scores_over_members(self._indptr, self._indices, label_scores)


class TableLabelPropagator(LabelPropagator):
    """Estimates the sums from an `OverlapTable`, treating memberships as independent."""

    def __init__(self, table: OverlapTable) -> None:
        self._shared_counts = table.shared_user_counts.astype(np.float64)
        self._row_totals = self._shared_counts.sum(axis=1)
        # For each entry (i, j), the probability that a member of i is also in j.
        row_user_counts = table.user_counts[get_entry_rows(self._shared_counts)]
        self._conditional_probabilities = self._shared_counts.data / row_user_counts
        super().__init__(table.user_counts.astype(np.float64))

    def sum_neighbour_scores(self, label_scores: Doubles) -> tuple[Doubles, Doubles]:
        label_shares = self._shared_counts @ label_scores / self._row_totals
        # The member share of i is 1 - product over j of (1 - P(j | i) * label_scores[j]).
        # Every row has an entry, so `reduceat` sees no empty segment.
        neighbour_scores = label_scores[self._shared_counts.indices]
        complements = 1 - self._conditional_probabilities * neighbour_scores
        member_shares = 1 - np.multiply.reduceat(complements, self._shared_counts.indptr[:-1])
        return self._user_counts * label_shares, self._user_counts * member_shares


@kernel
def _sum_scores_over_members(
    indptr: Ints, indices: Ints, label_scores: Doubles
) -> tuple[Doubles, Doubles]:
    """Return two weighted sums over each subreddit's members, of shape (subreddit_count,).

    The first sums the mean of `label_scores` over each member's other subreddits. The second sums
    the total over those, capped at 1. `indptr` and `indices` are those of the activity matrix.
    """
    mean_sums = np.zeros(len(label_scores))
    capped_sums = np.zeros(len(label_scores))
    for user in range(len(indptr) - 1):
        user_subreddits = indices[indptr[user] : indptr[user + 1]]
        total = 0.0
        for subreddit in user_subreddits:
            total += label_scores[subreddit]
        other_count = len(user_subreddits) - 1
        if total and other_count:
            # A mean over few subreddits is noisy, so it gets less weight.
            weight = other_count / (other_count + HALF_WEIGHT_DEGREE)
            for subreddit in user_subreddits:
                other_total = total - label_scores[subreddit]
                mean_sums[subreddit] += weight * other_total / other_count
                capped_sums[subreddit] += weight * min(other_total, 1)
    return mean_sums, capped_sums

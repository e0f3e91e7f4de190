"""Confidence intervals from a grouped jackknife over users.

One user's posts are correlated, so the unit that is deleted is a random group of users, with all of
their posts in every segment. The groups are the same in each segment, which pairs the estimates.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from subatlas.arrays import Indices
from subatlas.query.axes import CONFIDENCE_LEVEL

Doubles = NDArray[np.float64]

GROUP_COUNT = 4096
"""With at most this many users, each group has one."""
GROUP_SEED = 0


class Estimate(NamedTuple):
    """A statistic, and its value without each group of users."""

    value: float
    replicates: Doubles
    """Shape (GROUP_COUNT,)."""
    effective_count: float
    """The effective number of groups, which is low if a few users wrote most of the posts."""

    def subtract(self, other: "Estimate") -> "Estimate":
        """Return the estimate of this statistic minus `other`."""
        return Estimate(
            self.value - other.value,
            self.replicates - other.replicates,
            min(self.effective_count, other.effective_count),
        )

    def compute_margin(self) -> float:
        """Return the half-width of the confidence interval."""
        # A group without users has a deviation of 0, so this holds for any number of users.
        standard_error = np.linalg.norm(self.replicates - self.value)
        return float(compute_t_quantile(self.effective_count) * standard_error)


class WeightedMoments(NamedTuple):
    """The estimates for one weighted distribution of scores."""

    mean: Estimate
    spread: Estimate
    """The standard deviation."""
    polarization: Estimate
    """The mean absolute score."""


def compute_t_quantile(sample_size: float | Doubles) -> Doubles:
    """Return the multiple of a standard error that gives a `CONFIDENCE_LEVEL` interval."""
    return np.asarray(stdtrit(np.maximum(sample_size - 1, 1), (1 + CONFIDENCE_LEVEL) / 2))


def compute_effective_count(weights: Doubles) -> float:
    """Return Kish's effective sample size, which is len(`weights`) if they are all equal."""
    return float(weights.sum() ** 2 / (weights**2).sum())


def assign_groups(user_count: int) -> Indices:
    """Return a random group for each user. The groups' sizes differ by at most 1."""
    return np.random.default_rng(GROUP_SEED).permutation(user_count) % GROUP_COUNT


def estimate_moments(groups: Indices, user_sums: Doubles) -> WeightedMoments:
    """Estimate the moments of a score z, given each user's group in `groups`.

    `user_sums`, of shape (4, len(groups)), has each user's weighted sums of 1, z, z² and |z|.
    """
    group_sums = np.array([np.bincount(groups, sums, GROUP_COUNT) for sums in user_sums])
    totals = group_sums.sum(axis=1, keepdims=True)
    # Column 0 is the full sample. If one group has all the weight, its replicate is 0.
    weights, *sums = np.hstack([totals, totals - group_sums])
    means, mean_squares, mean_magnitudes = sums / weights.clip(min=1)
    spreads = np.sqrt((mean_squares - means**2).clip(min=0))
    effective_count = compute_effective_count(group_sums[0])
    return WeightedMoments(
        *(
            Estimate(float(values[0]), values[1:], effective_count)
            for values in (means, spreads, mean_magnitudes)
        )
    )

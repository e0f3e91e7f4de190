"""A test of whether the mean context of a subreddit's members differs between two segments.

The statistic is the squared distance between the means. Under resampling of users, its null
distribution is a weighted sum of chi-squared variables, whose weights are the eigenvalues of the
difference's covariance. Matching three cumulants of that sum gives p-values that are small enough
for thousands of tests, which a feasible number of actual resamples would not.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from subatlas.arrays import Floats
from subatlas.studies.change.audiences import MemberContexts, SegmentAudiences
from subatlas.studies.change.jackknife import Doubles, compute_effective_count
from subatlas.studies.periods import SIGNIFICANCE_LEVEL

MIN_VARIANCE = 1e-8
"""Keeps float32 rounding error from being significant where all members have the same context."""


class MeanShift(NamedTuple):
    """The result of `measure_mean_shift`."""

    difference: Doubles
    """The later mean minus the earlier one."""
    noise: float
    """The root mean square length of `difference` that the choice of users alone would give."""
    p_value: float


def measure_mean_shift(
    subreddit: int, before: SegmentAudiences, after: SegmentAudiences
) -> MeanShift:
    """Compare the vectors of `subreddit` in `before` and `after`, in both of which it has one.

    A shorter segment misses more of the occasional members, which shifts the mean although nobody
    changed. So a significant shift is tested again with `_compute_pair_weights`, and gets the
    higher of the two p-values.
    """
    members_before = before.compute_contexts(subreddit)
    members_after = after.compute_contexts(subreddit)
    shift = _compare_means(
        members_before,
        np.ones(len(members_before.users)),
        members_after,
        np.ones(len(members_after.users)),
    )
    if shift.p_value > SIGNIFICANCE_LEVEL:
        return shift
    weighted_shift = _compare_means(
        members_before,
        _compute_pair_weights(subreddit, members_before, after),
        members_after,
        _compute_pair_weights(subreddit, members_after, before),
    )
    return shift._replace(p_value=max(shift.p_value, weighted_shift.p_value))


def _compute_pair_weights(
    subreddit: int, members: MemberContexts, other_segment: SegmentAudiences
) -> Doubles:
    """Return each member's pairs of posts inside and outside `subreddit`, as a fraction.

    The denominator is their pairs in this segment and `other_segment` combined. If posts are in
    one segment or the other at random, the expected weight is the same for all users, however
    active they are.
    """
    combined_counts = members.post_counts + other_segment.count_posts(subreddit, members.users)
    return np.asarray((members.post_counts / combined_counts).prod(axis=0))


def _compare_means(
    before: MemberContexts, weights_before: Doubles, after: MemberContexts, weights_after: Doubles
) -> MeanShift:
    """Compare the weighted means of `before` and `after`. A user who is in both is one unit."""
    mean_before, influences_before = _compute_influences(before.contexts, weights_before)
    mean_after, influences_after = _compute_influences(after.contexts, weights_after)
    _, shared_before, shared_after = np.intersect1d(
        before.users, after.users, assume_unique=True, return_indices=True
    )
    influences_after[shared_after] -= influences_before[shared_before]
    influences_before[shared_before] = 0
    covariance = influences_before.T @ influences_before + influences_after.T @ influences_after
    covariance += MIN_VARIANCE / len(covariance) * np.eye(len(covariance))

    # The sums of the first three powers of the eigenvalues.
    variance = covariance.trace()
    square_sum = (covariance**2).sum()
    cube_sum = (covariance @ covariance * covariance).sum()
    difference = mean_after - mean_before
    degrees_of_freedom = square_sum**3 / cube_sum**2
    excess = (difference @ difference - variance) * np.sqrt(degrees_of_freedom / square_sum)
    # F in place of chi-squared, because the covariance is estimated.
    user_count = min(map(compute_effective_count, (weights_before, weights_after)))
    p_value = fdtrc(
        degrees_of_freedom,
        degrees_of_freedom * (user_count - 1),
        max(1 + excess / degrees_of_freedom, 0),
    )
    return MeanShift(difference, float(np.sqrt(variance)), float(p_value))


def _compute_influences(contexts: Floats, weights: Doubles) -> tuple[Doubles, Doubles]:
    """Return the weighted mean, and a matrix X with a row per member such that Cov(mean) = X'X."""
    shares = weights / weights.sum()
    mean = shares @ contexts
    influences = contexts - mean
    # The divisor corrects for the member's own effect on the mean, like n - 1 in a variance.
    influences *= (shares / np.sqrt(1 - shares))[:, None]
    return mean, influences

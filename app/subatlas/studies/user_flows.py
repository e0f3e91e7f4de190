"""Flows of users between subreddits from one period to the next, and their significance.

A user moves from A to B if they are in A and not B in one period, and in B and not A in the next.
That is common between neighbours, so a flow is a migration only if it passes two z-tests:

1. Net flow: more users move from A to B than from B to A.
2. Join rate: the users who left A joined B at a higher rate than the users who are in A now.

A gap in collection passes both tests, so `exclude_collection_gaps` also requires both subreddits to
be covered in both periods.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from subatlas.arrays import Indices, Mask, count_row_nonzeros, find_rows_with_column
from subatlas.studies.coverage import COLLAPSE_FACTOR, CollectionCoverage
from subatlas.studies.periods import compute_critical_z

PRIOR_USER_COUNT = 50
"""The number of pseudo-users, joining at the rate of all users, that are added to the control group
of the join-rate test. They define its rate when A has no users left."""
VARIANCE_EPSILON = 1e-12
"""Prevents a division by zero where no user joined."""


class UserFlows(NamedTuple):
    """The flows in one direction between one subreddit and every other, indexed by the other."""

    user_counts: Indices
    reverse_user_counts: Indices
    """The number of users who moved in the opposite direction."""
    z_scores: NDArray[np.float64]
    """The lower of the z-scores of the two tests."""


@dataclass(frozen=True)
class PeriodTransition:
    """The change in membership from one period to the next, as seen from `subreddit`."""

    subreddit: int
    period_index: int
    """The index of the later period."""
    before: csr_array
    """The binary (users, subreddits) memberships of the earlier period. Empty before period 0."""
    after: csr_array

    @cached_property
    def flows_with_inactive_users(self) -> tuple[UserFlows, UserFlows]:
        """The result of `measure_flows` with `include_inactive`, which is rarely needed."""
        return measure_flows(self, include_inactive=True)


def measure_flows(
    transition: PeriodTransition, include_inactive: bool = False
) -> tuple[UserFlows, UserFlows]:
    """Return the flows into and out of `transition.subreddit`.

    Only users who are active in both periods are counted. With `include_inactive`, users who are
    active only in the earlier period are counted too, as having left all of their subreddits.
    """
    was_active_mask = count_row_nonzeros(transition.before) > 0
    is_active_mask = count_row_nonzeros(transition.after) > 0
    users = np.flatnonzero(was_active_mask & (is_active_mask | include_inactive))
    # These four have shape (len(users), subreddit_count).
    before = transition.before[users]
    after = transition.after[users]
    departures = before > after
    arrivals = after > before

    # Below, S is `transition.subreddit`, and X is any other. Counts have one value for each X.
    was_member_mask = compute_member_mask(before, transition.subreddit)
    is_member_mask = compute_member_mask(after, transition.subreddit)
    joiner_mask = is_member_mask & ~was_member_mask
    leaver_mask = was_member_mask & ~is_member_mask
    inflow_counts = _count_users(departures, joiner_mask)
    outflow_counts = _count_users(arrivals, leaver_mask)

    # X to S. Among the users who were not in S, compare those who left X with those in X now.
    inflow_z_scores = _compare_join_rates(
        mover_counts=inflow_counts,
        leaver_counts=_count_users(departures, ~was_member_mask),
        control_joiner_counts=_count_users(after, joiner_mask),
        control_counts=_count_users(after, ~was_member_mask),
        prior_rate=joiner_mask.sum() / max((~was_member_mask).sum(), 1),
    )
    # S to X. Among the users who were not in X, compare those who left S with those in S now.
    outflow_z_scores = _compare_join_rates(
        mover_counts=outflow_counts,
        leaver_counts=leaver_mask.sum() - _count_users(before, leaver_mask),
        control_joiner_counts=_count_users(arrivals, is_member_mask),
        control_counts=is_member_mask.sum() - _count_users(before, is_member_mask),
        prior_rate=arrivals.sum(axis=0) / (len(users) - before.sum(axis=0)).clip(min=1),
    )
    # The sign test: under the null hypothesis, a move is equally likely in either direction.
    move_counts = (inflow_counts + outflow_counts).clip(min=1)
    net_z_scores = (inflow_counts - outflow_counts) / np.sqrt(move_counts)
    return (
        UserFlows(inflow_counts, outflow_counts, np.minimum(net_z_scores, inflow_z_scores)),
        UserFlows(outflow_counts, inflow_counts, np.minimum(-net_z_scores, outflow_z_scores)),
    )


def exclude_collection_gaps(
    z_scores: NDArray[np.float64],
    z_threshold: float,
    transition: PeriodTransition,
    coverage: CollectionCoverage,
    *,
    is_outflow: bool,
) -> tuple[NDArray[np.float64], Mask]:
    """Lower those `z_scores` above `z_threshold` that a gap in collection could explain.

    `z_scores` is for the flows out of `transition.subreddit` if `is_outflow`, and otherwise into
    it. Returns the corrected scores, and a mask of the flows that were withheld (set to 0).
    """
    period_index = transition.period_index
    z_scores = z_scores.copy()
    withheld_mask = np.zeros(len(z_scores), bool)
    for other in np.flatnonzero(z_scores > z_threshold).tolist():
        source = transition.subreddit if is_outflow else other
        destination = other if is_outflow else transition.subreddit
        has_source_gap = _has_gap(coverage, period_index, source)
        if _has_gap(coverage, period_index, destination) or (
            has_source_gap and not _is_community_move(coverage, transition, source, destination)
        ):
            withheld_mask[other] = True
            z_scores[other] = 0
        elif not has_source_gap and _has_post_surge(coverage, period_index, destination):
            # Collection of `destination` may have only begun, which makes ordinary leavers of
            # `source` visible. Counting the inactive leavers too removes that bias.
            inflows, outflows = transition.flows_with_inactive_users
            unbiased_flows = outflows if is_outflow else inflows
            z_scores[other] = min(z_scores[other], unbiased_flows.z_scores[other])
    return z_scores, withheld_mask


def compute_member_mask(memberships: csr_array, subreddit: int) -> Mask:
    """Return a mask of the users (rows of `memberships`) who are in `subreddit`."""
    member_mask = np.zeros(memberships.shape[0], bool)
    member_mask[find_rows_with_column(memberships, subreddit)] = True
    return member_mask


def _count_users(user_subreddits: csr_array, user_mask: Mask) -> Indices:
    """Count the entries in each column of `user_subreddits`, over the rows in `user_mask`."""
    return np.bincount(user_subreddits[user_mask].indices, minlength=user_subreddits.shape[1])


def _compare_join_rates(
    mover_counts: Indices,
    leaver_counts: Indices,
    control_joiner_counts: Indices,
    control_counts: Indices,
    prior_rate: float | NDArray[np.float64],
) -> NDArray[np.float64]:
    """Return the z-scores of a pooled two-proportion test of the rate of joining B.

    Of the `leaver_counts` users who left A, `mover_counts` joined B. Of the `control_counts` users
    who are in A now, `control_joiner_counts` joined B; that rate is smoothed toward `prior_rate`.
    """
    smoothed_joiner_counts = control_joiner_counts + PRIOR_USER_COUNT * prior_rate
    smoothed_control_counts = control_counts + PRIOR_USER_COUNT
    leaver_rates = mover_counts / leaver_counts.clip(min=1)
    control_rates = smoothed_joiner_counts / smoothed_control_counts
    total_counts = leaver_counts + smoothed_control_counts
    pooled_rates = (mover_counts + smoothed_joiner_counts) / total_counts
    inverse_counts = 1 / leaver_counts.clip(min=1) + 1 / smoothed_control_counts
    variances = pooled_rates * (1 - pooled_rates) * inverse_counts
    return np.asarray((leaver_rates - control_rates) / np.sqrt(variances + VARIANCE_EPSILON))


def _has_gap(coverage: CollectionCoverage, period_index: int, subreddit: int) -> bool:
    """Return True if `subreddit` has a gap in period `period_index` or in the previous one."""
    return any(coverage.find_gaps(subreddit)[period_index - 1 : period_index + 1])


def _is_community_move(
    coverage: CollectionCoverage, transition: PeriodTransition, source: int, destination: int
) -> bool:
    """Return True if the posts that `source` lost moved to `destination`, and are not missing.

    `destination` must gain about as many posts as `source` loses, and must have a significant net
    gain among the earlier members of `source`.
    """
    both_periods = slice(transition.period_index - 1, transition.period_index + 1)
    (post_loss,) = -np.diff(coverage.count_posts(source)[both_periods])
    (post_gain,) = np.diff(coverage.count_posts(destination)[both_periods])
    has_matching_gain = post_loss / COLLAPSE_FACTOR < post_gain < post_loss * COLLAPSE_FACTOR

    source_member_mask = compute_member_mask(transition.before, source)
    was_member_mask = compute_member_mask(transition.before, destination)[source_member_mask]
    is_member_mask = compute_member_mask(transition.after, destination)[source_member_mask]
    joiner_count = (is_member_mask & ~was_member_mask).sum()
    leaver_count = (was_member_mask & ~is_member_mask).sum()
    min_net_gain = compute_critical_z(1) * np.sqrt(
        joiner_count + leaver_count
    )  # a single sign test
    return bool(has_matching_gain and joiner_count - leaver_count > min_net_gain)


def _has_post_surge(coverage: CollectionCoverage, period_index: int, subreddit: int) -> bool:
    """Return True if the post count rose by more than `COLLAPSE_FACTOR` in `period_index`."""
    post_counts = coverage.count_posts(subreddit)
    return bool(post_counts[period_index] > COLLAPSE_FACTOR * post_counts[period_index - 1])

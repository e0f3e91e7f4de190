"""Overlap queries: the users whom two subreddits share, and those users' other subreddits."""

import numpy as np

from subatlas.arrays import Numbers, find_rows_with_columns
from subatlas.errors import BadQuestion, Unsupported
from subatlas.query import responses
from subatlas.query.lookup import NameLookup
from subatlas.query.requests import OverlapRequest
from subatlas.query.visibility import Visibility, round_scores, select_top_visible
from subatlas.snapshot.reader import Snapshot
from subatlas.snapshot.sections import Activity

MIN_SHARED_USERS = 3
"""A subreddit is a result only if it has at least this many of the shared users."""
MIN_EXPECTED_COUNT = 1e-9
"""Prevents a division by zero."""


class OverlapService:
    """Computes overlaps from the user-by-subreddit activity matrix."""

    def __init__(self, snapshot: Snapshot, visibility: Visibility, lookup: NameLookup) -> None:
        self._snapshot = snapshot
        self._visibility = visibility
        self._lookup = lookup

    def compute_overlap(self, request: OverlapRequest) -> responses.OverlapResponse:
        """Count the users of both `request.a` and `request.b`, and rank their other subreddits.

        A subreddit's score is the square root of the Poisson deviance of its count of shared users
        from the expected count. Only subreddits above their expected count are results.

        Raises `BadQuestion` if `a` and `b` are the same, and `Unsupported` if the atlas is public
        and they share too few users.
        """
        snapshot = self._snapshot
        visibility = self._visibility
        user_counts = snapshot.user_counts
        user_subreddits = snapshot.open_section(Activity).counts
        row_a = self._lookup.resolve_subreddit(request.a, request.include_adult)
        row_b = self._lookup.resolve_subreddit(request.b, request.include_adult)
        if row_a == row_b:
            raise BadQuestion("An overlap takes two different subreddits for `a` and `b`.")
        user_count_a = user_counts.item(row_a)
        user_count_b = user_counts.item(row_b)

        shared_user_rows = find_rows_with_columns(user_subreddits, row_a, row_b)
        shared_user_count = len(shared_user_rows)
        if shared_user_count < snapshot.min_shared_users and visibility.is_public:
            raise Unsupported(
                f"These subreddits share fewer than {snapshot.min_shared_users} users, so their "
                "overlap is not public."
            )
        observed_counts = np.bincount(
            user_subreddits[shared_user_rows].indices, minlength=len(user_counts)
        )
        observed_counts[[row_a, row_b]] = 0

        # Users of both subreddits are more active than average, and so more likely to be in any
        # third one. The expectation therefore uses their share of all other memberships, and not
        # their share of the users.
        other_membership_count = max(user_subreddits.nnz - user_count_a - user_count_b, 1)
        expected_counts = user_counts * (observed_counts.sum() / other_membership_count)
        expected_counts = expected_counts.clip(MIN_EXPECTED_COUNT, max(shared_user_count, 1))
        lifts = observed_counts / expected_counts
        deviances = compute_poisson_deviances(observed_counts, expected_counts)

        min_observed_count = MIN_SHARED_USERS
        if visibility.is_public:
            # The other subreddits of only a few shared users would reveal those users' activity.
            min_observed_count = max(min_observed_count, visibility.min_audience)
        scores = np.sqrt(deviances) * ((lifts > 1) & (observed_counts >= min_observed_count))
        scores *= ~(visibility.small_mask | visibility.absent_mask)
        hidden_mask = visibility.compute_list_hidden_mask(request, [row_a, row_b])
        result_rows, held_back_count = select_top_visible(scores, hidden_mask, request.k)

        total_user_count = user_subreddits.shape[0]
        return responses.OverlapResponse(
            a=snapshot.subreddits.get_name(row_a),
            b=snapshot.subreddits.get_name(row_b),
            snapshot=snapshot.manifest.id,
            users_a=user_count_a,
            users_b=user_count_b,
            shared_users=shared_user_count,
            jaccard=shared_user_count / (user_count_a + user_count_b - shared_user_count),
            lift=shared_user_count * total_user_count / (user_count_a * user_count_b),
            held_back=held_back_count,
            results=visibility.build_results(
                result_rows,
                scores[result_rows],
                shared_users=observed_counts[result_rows].tolist(),
                lift=round_scores(lifts[result_rows]),
            ),
        )


def compute_poisson_deviances(observed_counts: Numbers, expected_counts: Numbers) -> Numbers:
    """Return the deviances, which are valid where `observed_counts` exceed `expected_counts`."""
    log_lifts = np.log((observed_counts / expected_counts).clip(min=1))
    excess_counts = observed_counts - expected_counts
    return np.asarray(2 * (observed_counts * log_lifts - excess_counts).clip(min=0))

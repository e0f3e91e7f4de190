"""Demotes the subreddits that resemble a user's dislikes, and promotes those like recent joins."""

import numpy as np

from subatlas.arrays import Floats, Ints, select_top_k
from subatlas.kernels import kernel
from subatlas.models.recommenders.base import Recommender

MIN_RESIDUAL_NORM = 0.6
"""A dislike that is nearly equal to a like differs from it mostly by noise, so the part that
differs is not scaled up by more than the inverse of this."""
PROTECTED_SUBREDDIT_COUNT = 3
"""The history protects its topics through this many subreddits: those nearest to the dislikes."""
RECENT_JOIN_COUNT = 3
UNDILUTED_HISTORY_SIZE = 5
"""In a history of up to this many subreddits, a join's own weight is enough to move the list."""
JOIN_BOOST_PER_SUBREDDIT = 1.0
MAX_JOIN_BOOST = 50.0


def steer_weights(
    weights: Floats, recommender: Recommender, history: Ints, disliked_rows: Ints, joined_rows: Ints
) -> Floats:
    """Return a copy of `weights`, of shape (subreddit_count,), scaled by two factors.

    The first is (1 - similarity to `disliked_rows`) ** 3. As in Gram-Schmidt orthogonalisation, the
    part that a dislike has in common with `history` is removed from it first. So a fan who rejects
    a rival team keeps the sport, and someone who likes a city and rejects a league loses that
    city's team.

    The second is 1 + boost * (similarity to the last of `joined_rows`) ** 3. One subreddit among
    hundreds hardly changes a model's scores, whatever its weight, so the boost grows with the
    size of `history`.
    """
    weights = weights.copy()
    if len(disliked_rows):
        similarities = recommender.compute_max_similarity(disliked_rows)
        protected_rows = history
        if len(history) > PROTECTED_SUBREDDIT_COUNT:
            protected_rows = history[select_top_k(similarities[history], PROTECTED_SUBREDDIT_COUNT)]
        protected_similarities = recommender.compute_max_similarity(protected_rows)
        _demote_dislikes(weights, similarities, protected_similarities, disliked_rows)
    boost = JOIN_BOOST_PER_SUBREDDIT * (len(history) - UNDILUTED_HISTORY_SIZE)
    if len(joined_rows) and boost > 0:
        similarities = recommender.compute_max_similarity(joined_rows[-RECENT_JOIN_COUNT:])
        _promote_joins(weights, similarities, min(boost, MAX_JOIN_BOOST))
    return weights


def load_steering_kernels(recommender: Recommender) -> None:
    """Call the kernels once, so that no request waits for Numba to compile or load them."""
    weights = np.ones(len(recommender.snapshot.user_counts), np.float32)
    history = np.zeros(UNDILUTED_HISTORY_SIZE + 1, np.int32)
    steer_weights(weights, recommender, history, history, history)


@kernel
def _demote_dislikes(
    weights: Floats, similarities: Floats, protected_similarities: Floats, disliked_rows: Ints
) -> None:
    zero, one = np.float32(0), np.float32(1)
    common_part = zero
    for row in disliked_rows:
        common_part = max(common_part, protected_similarities[row])
    inverse_norm = np.float32(
        1 / max(np.sqrt(max(1 - float(common_part) ** 2, 0)), MIN_RESIDUAL_NORM)
    )
    for row in range(len(weights)):
        residual = (similarities[row] - common_part * protected_similarities[row]) * inverse_norm
        factor = one - min(max(residual, zero), one)
        weights[row] *= factor * factor * factor


@kernel
def _promote_joins(weights: Floats, similarities: Floats, boost: float) -> None:
    for row in range(len(weights)):
        similarity = similarities[row]
        weights[row] *= np.float32(1) + np.float32(boost) * similarity * similarity * similarity

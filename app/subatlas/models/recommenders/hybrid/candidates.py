"""The first stage: scores every subreddit for one user, and selects the top candidates.

The score of subreddit j is

      sum over history subreddits i of  confidence(count[i]) * B[i, j]
    + reply_neighbour_weight * (the share of the user's reply neighbours who are in j)

B is dense where i and j are both in the head, and the `ease` module fits that part. Elsewhere it is
sparse, and `tail` fits it. A reply neighbour is a user with whom this one has exchanged replies.
The other modules call this sum the "EASE score".
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from subatlas.arrays import Floats, Ints
from subatlas.kernels import kernel, select_top_k_with_heap


class UserContext(NamedTuple):
    """The inputs for one user, in a form that kernels accept."""

    subreddits: Ints
    """Shape (history_size,): the user's history, truncated to the config's maximum size."""
    counts: Floats
    """Shape (history_size,): the user's activity in each of `subreddits`."""
    ages: Floats
    """Shape (history_size,): the seconds from the user's last post in each of `subreddits` to
    their last post anywhere."""
    reply_neighbour_count: int
    neighbour_subreddits: Ints
    """The concatenated subreddits of a sample of the reply neighbours, including duplicates."""
    share_per_neighbour: float
    """1 / the size of that sample."""
    keywords: Ints
    """Word ids, padded with `NO_INDEX`."""


class FirstStageWeights(NamedTuple):
    """`HybridHead` and `HybridTail`, in a form that kernels accept."""

    head_weights: NDArray[np.int16]
    """Shape (head_size, head_size), in units of `head_weight_step`."""
    head_weight_step: float
    # The CSR arrays of the tail's weights.
    tail_indptr: Ints
    tail_indices: Ints
    tail_weights: Floats
    reply_neighbour_weight: float


def compute_confidence(counts: Floats) -> Floats:
    """Return sqrt(log2(1 + `counts`)), the value of a membership in EASE's input matrix.

    It grows slowly, since membership is more informative than the amount of activity.

    >>> compute_confidence(np.array([1, 15, 511], np.float32)).tolist()
    [1.0, 2.0, 3.0]
    """
    confidences: Floats = np.sqrt(np.log2(np.float32(1) + counts))
    return confidences


compute_confidence_kernel = kernel(compute_confidence)


@kernel
def find_candidates(
    weights: FirstStageWeights,
    user_context: UserContext,
    excluded_subreddits: Ints,
    multipliers: Floats,
    popular_subreddits: Ints,
    max_other_count: int,
) -> tuple[Ints, Floats, int]:
    """Return the candidates, their EASE scores, and how many of the candidates are popular.

    The candidates begin with every one of `popular_subreddits` that has a positive score. Up to
    `max_other_count` other subreddits follow, in descending order of score * `multipliers`. The
    two groups are selected separately so that popular subreddits never displace less known ones.

    No candidate is in `excluded_subreddits` or has a multiplier of 0. The returned scores do not
    include `multipliers`, which has shape (subreddit_count,).
    """
    scores, scored_subreddits = _compute_ease_scores(weights, user_context, len(multipliers))
    for subreddit in excluded_subreddits:
        scores[subreddit] = 0

    candidates = np.empty(len(popular_subreddits) + max_other_count, np.int32)
    popular_count = 0
    for subreddit in popular_subreddits:
        # Branchless append: the write is retained only if the count advances.
        candidates[popular_count] = subreddit
        popular_count += scores[subreddit] * multipliers[subreddit] > 0

    # Zero the popular subreddits' scores while weighting the others, and then restore them. The
    # loops are explicit because Numba takes seconds to compile an assignment between arrays.
    popular_scores = scores[popular_subreddits]
    for subreddit in popular_subreddits:
        scores[subreddit] = 0
    weighted_scores = np.empty(len(scored_subreddits), np.float32)
    for index in range(len(scored_subreddits)):
        target = np.uint32(scored_subreddits[index])
        weighted_scores[index] = scores[target] * multipliers[target]
    for index, subreddit in enumerate(popular_subreddits):
        scores[subreddit] = popular_scores[index]

    top_indices = select_top_k_with_heap(weighted_scores, max_other_count)
    for rank, top_index in enumerate(top_indices):
        candidates[popular_count + rank] = scored_subreddits[top_index]
    candidates = candidates[: popular_count + len(top_indices)]
    return candidates, scores[candidates], popular_count


@kernel
def _compute_ease_scores(
    weights: FirstStageWeights, user_context: UserContext, subreddit_count: int
) -> tuple[Floats, Ints]:
    """Return the scores, of shape (subreddit_count,), and the subreddits that were scored.

    Those are the whole head, and the tail subreddits with a positive score. Listing them saves the
    caller from scanning the whole tail.
    """
    head_size = len(weights.head_weights)
    scores = np.zeros(subreddit_count, np.float32)
    # The extra element absorbs the unconditional write in `add_score` when the list is full.
    scored_subreddits = np.empty(subreddit_count + 1, np.int32)
    scored_count = head_size
    for index in range(head_size):
        scored_subreddits[index] = index

    def add_score(subreddit: int, amount: float) -> None:
        nonlocal scored_count
        target = np.uint32(
            subreddit
        )  # Unsigned, so that Numba omits its test for negative indices.
        # Branchless append of a tail subreddit, on its first positive amount.
        scored_subreddits[scored_count] = target
        scored_count += (target >= head_size) & (scores[target] == 0) & (amount > 0)
        scores[target] += amount

    confidences = compute_confidence_kernel(user_context.counts)
    # Numba does not support `zip`'s `strict` argument.
    for subreddit, confidence in zip(user_context.subreddits, confidences):  # noqa: B905
        if subreddit < head_size:
            weight_row = weights.head_weights[subreddit]
            row_scale = np.float32(confidence * weights.head_weight_step)
            for target in range(head_size):
                scores[target] += row_scale * weight_row[target]
        entries = slice(weights.tail_indptr[subreddit], weights.tail_indptr[subreddit + 1])
        neighbours = weights.tail_indices[entries]
        neighbour_weights = weights.tail_weights[entries]
        for offset in range(len(neighbours)):
            add_score(neighbours[offset], confidence * neighbour_weights[offset])
    for subreddit in user_context.neighbour_subreddits:
        add_score(subreddit, weights.reply_neighbour_weight * user_context.share_per_neighbour)
    return scores, scored_subreddits[:scored_count]


@kernel
def compute_ease_contributions(
    weights: FirstStageWeights, user_context: UserContext, targets: Ints, subreddit_count: int
) -> Floats:
    """Return each history subreddit's term in the EASE score of each of `targets`.

    The shape is (len(targets), history_size). The reply neighbours' term is omitted, since it
    belongs to no history subreddit.
    """
    contributions = np.zeros((len(targets), len(user_context.subreddits)), np.float32)
    confidences = compute_confidence_kernel(user_context.counts)
    # Each subreddit's position in `targets`, counting from 1. It is 0 for any other subreddit.
    target_positions = np.zeros(subreddit_count, np.int16)
    for row, target in enumerate(targets):
        target_positions[target] = row + 1

    for column, subreddit in enumerate(user_context.subreddits):
        for row, target in enumerate(targets):
            if max(subreddit, target) < len(weights.head_weights):
                contributions[row, column] = (
                    confidences[column]
                    * weights.head_weights[subreddit, target]
                    * weights.head_weight_step
                )
        for entry in range(weights.tail_indptr[subreddit], weights.tail_indptr[subreddit + 1]):
            position = target_positions[weights.tail_indices[entry]]
            if position:
                tail_term = confidences[column] * weights.tail_weights[entry]
                contributions[position - 1, column] = tail_term
    return contributions


@kernel
def gather_user_subreddits(users: Ints, indptr: Ints, indices: Ints, max_per_user: int) -> Ints:
    """Concatenate the first `max_per_user` subreddits of each of `users`.

    `indptr` and `indices` are those of the activity matrix.
    """
    subreddits = np.empty(len(users) * max_per_user, np.int32)
    result_count = 0
    for user in users:
        for subreddit in indices[indptr[user] : indptr[user + 1]][:max_per_user]:
            subreddits[result_count] = subreddit
            result_count += 1
    return subreddits[:result_count]

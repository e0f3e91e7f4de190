"""Reranking for diversity: a variant of maximal marginal relevance (MMR; Carbonell, 1998).

Results are selected greedily. After each selection, every remaining candidate c is rescored:

    redundancy[c] = sum over the selected s of max(cosine[s, c], 0) ** 2
    new_score[c]  = score[c] / (1 + strength * max(redundancy[c] - REDUNDANCY_ALLOWANCE, 0) ** 2)

This stops one topic from filling the list. After each of the first selections, every score is also
multiplied by the candidate's *decay*, so that the later results are smaller subreddits.
"""

import numpy as np
from numpy.typing import NDArray

from subatlas.arrays import Floats, Ints
from subatlas.kernels import kernel
from subatlas.models.recommenders.hybrid.model import COSINE_SCALE

REDUNDANCY_ALLOWANCE = 0.5
"""The redundancy that is not penalised: a second result on a topic is usually useful, and a fifth
is not."""
NO_DECAYS = np.zeros(0, np.float32)
DECAY_STEP_COUNT = 9
NOVELTY_SIZE_POWER = 0.3
"""At a novelty of 1, the decays compound to the subreddit's user count to minus this power."""
SHORT_HISTORY_SIZE_POWER = 1.0
"""This over the squared history size is added to that power. The scores for a short history are far
apart, so a smaller discount would not reorder them."""
DECAYED_SUBREDDIT_COUNT = 2000
"""Only this many of the largest subreddits decay, so that obscure ones gain nothing more."""


class SizeDecay:
    """Computes the decays of `rerank_mmr` from the subreddits' `user_counts`."""

    def __init__(self, user_counts: Ints) -> None:
        self._user_counts = user_counts
        # Subreddits are in descending order of size, except for those that `update` added.
        self._min_user_count = max(user_counts[:DECAYED_SUBREDDIT_COUNT].min(), 1)

    def compute_decays(self, subreddits: Ints, novelty: float, history_size: int) -> Floats:
        """Return a factor up to 1 for each of `subreddits`, or an empty array for no decay."""
        if not novelty:
            return NO_DECAYS
        relative_sizes = (self._user_counts.take(subreddits) / self._min_user_count).clip(min=1)
        # The cube delays this effect until the most popular subreddits have left the list.
        size_power = NOVELTY_SIZE_POWER + SHORT_HISTORY_SIZE_POWER / history_size**2
        exponent = -size_power * novelty**3 / DECAY_STEP_COUNT
        return np.asarray(relative_sizes**exponent, np.float32)


@kernel
def rerank_mmr(
    subreddits: Ints,
    scores: Floats,
    head_cosines: NDArray[np.int8],
    strength: float,
    decays: Floats,
    k: int,
) -> tuple[Ints, Floats]:
    """Select up to `k` candidates, and return their indices in `subreddits` and their new scores.

    `subreddits`, `scores` and any `decays` have shape (candidate_count,). `head_cosines` is the
    quantised table of `HybridHead`, so a tail subreddit neither causes nor receives a penalty. With
    a `strength` of 0 and no `decays`, the result is the top `k` positive scores.
    """
    head_size = len(head_cosines)
    current_scores = scores.copy()  # A selected candidate's element is set to 0.
    decayed_scores = scores.copy()
    redundancies = np.zeros(len(scores), np.float32)
    selected_indices = np.empty(min(k, len(scores)), np.int32)
    selected_scores = np.empty(k, np.float32)
    for rank in range(len(selected_indices)):
        top_index = current_scores.argmax()
        if current_scores[top_index] <= 0:
            return selected_indices[:rank], selected_scores[:rank]
        selected_indices[rank] = top_index
        selected_scores[rank] = current_scores[top_index]
        current_scores[top_index] = 0

        if rank < DECAY_STEP_COUNT:
            for index, decay in enumerate(decays):
                decayed_scores[index] *= decay
                current_scores[index] *= decay

        selected_subreddit = subreddits[top_index]
        if strength and selected_subreddit < head_size:
            for index, subreddit in enumerate(subreddits):
                if subreddit < head_size and current_scores[index]:
                    cosine = max(head_cosines[selected_subreddit, subreddit], 0) / COSINE_SCALE
                    redundancies[index] += cosine**2
                    excess = max(redundancies[index] - REDUNDANCY_ALLOWANCE, 0)
                    current_scores[index] = decayed_scores[index] / (1 + strength * excess * excess)
    return selected_indices, selected_scores[: len(selected_indices)]

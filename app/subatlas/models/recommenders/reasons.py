"""Selects the history subreddits that explain each recommendation.

This is separate from `base` so that a command that ranks nothing does not import Numba.
"""

import numpy as np

from subatlas.arrays import NO_INDEX, Floats, Indices, Ints
from subatlas.kernels import kernel
from subatlas.models.recommenders.base import MAX_REASON_COUNT

MIN_RELATIVE_CONTRIBUTION = 0.2
"""A reason must contribute more than this fraction of what the first reason does."""


@kernel
def select_reasons(contributions: Floats, history: Ints) -> Indices:
    """Return `Ranking.reasons`: for each result, the `history` subreddits that contributed most.

    `contributions` has shape (result_count, history_size), and is overwritten. Only a positive
    contribution can be a reason.
    """
    reasons = np.full((len(contributions), MAX_REASON_COUNT), NO_INDEX)
    for result_index, row in enumerate(contributions):
        threshold = 0.0
        for rank in range(min(MAX_REASON_COUNT, len(history))):
            max_index = 0
            for index in range(len(history)):
                max_index = index if row[index] > row[max_index] else max_index
            if row[max_index] <= threshold:
                break
            threshold = max(threshold, MIN_RELATIVE_CONTRIBUTION * row[max_index])
            reasons[result_index, rank] = history[max_index]
            row[max_index] = 0  # Exclude it from the next pass.
    return reasons

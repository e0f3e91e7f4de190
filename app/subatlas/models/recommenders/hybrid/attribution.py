"""Attributes the ranker's output to the user's history subreddits, by gradient times input.

The EASE score and each pair feature have the form signed_log1p(scale * x), where x is a sum over
the history subreddits h of weight[h] * value[h, candidate]. The contribution of h to a candidate's
logit is the sum, over those features, of

    (d logit / d x) * weight[h] * value[h, candidate]

For a feature with max pooling, only the h that attains the maximum has a term.
"""

import numpy as np

from subatlas.arrays import Floats, Ints
from subatlas.kernels import kernel
from subatlas.models.recommenders.hybrid.features import (
    EASE_SCORE_SCALE,
    FIRST_PAIR_FEATURE_ROW,
    PAIR_FEATURE_CODES,
    PAIR_FEATURE_SCALES,
    BaseFeature,
    PairValue,
    Pooling,
)

_FALLBACK_SCALE = np.float32(1e-9)
"""Small enough that a fallback contribution matters only where no real one is positive."""


@kernel
def compute_ranker_contributions(
    features: Floats,
    pair_values: Floats,
    pooling_weights: Floats,
    gradients: Floats,
    candidate_indices: Ints,
) -> Floats:
    """Return how much each history subreddit raised the logit of each selected candidate.

    The first three arguments are the results of `compute_features`. `gradients` is the result of
    `compute_input_gradients` for `candidate_indices`. The returned array has shape
    (len(candidate_indices), history_size).

    If no history subreddit raised a candidate's logit, overlap and name cosine decide the order.
    """
    history_size = pair_values.shape[1]
    result_count = len(candidate_indices)
    # The result axis is last until the final transpose, so that the inner loops are contiguous.
    contributions = np.zeros((history_size, result_count), np.float32)
    selected_values = np.empty((len(pair_values), history_size, result_count), np.float32)
    for value_code in range(len(pair_values)):
        for row in range(history_size):
            for column, candidate_index in enumerate(candidate_indices):
                selected_values[value_code, row, column] = pair_values[
                    value_code, row, candidate_index
                ]
    ease_weights = selected_values[PairValue.EASE_WEIGHT.value]
    overlaps = selected_values[PairValue.OVERLAP.value]
    name_cosines = selected_values[PairValue.NAME_COSINE.value]

    # The EASE score weights each history subreddit by `compute_confidence`, which is the square
    # root of its `BY_LOG_COUNT` pooling weight.
    derivatives = _compute_derivatives(
        features, gradients, candidate_indices, BaseFeature.ease_score.value, EASE_SCORE_SCALE
    )
    confidences = np.sqrt(pooling_weights[Pooling.BY_LOG_COUNT.value])
    _add_contributions(contributions, derivatives, confidences, ease_weights)

    for pair_feature in range(len(PAIR_FEATURE_CODES)):
        value_code, pooling_code = PAIR_FEATURE_CODES[pair_feature]
        derivatives = _compute_derivatives(
            features,
            gradients,
            candidate_indices,
            FIRST_PAIR_FEATURE_ROW + pair_feature,
            PAIR_FEATURE_SCALES[pair_feature],
        )
        values = selected_values[value_code]
        if pooling_code == Pooling.MAX.value:
            values = _select_column_maxima(values)
        _add_contributions(contributions, derivatives, pooling_weights[pooling_code], values)

    for row in range(history_size):
        for column in range(result_count):
            # A subreddit whose EASE weight is against the candidate would be a confusing reason.
            is_supporting = (ease_weights[row, column] > 0) | (name_cosines[row, column] > 0)
            fallback = _FALLBACK_SCALE * (overlaps[row, column] + name_cosines[row, column])
            contributions[row, column] = max(contributions[row, column] * is_supporting, fallback)
    return contributions.T.copy()


@kernel
def _compute_derivatives(
    features: Floats,
    gradients: Floats,
    candidate_indices: Ints,
    feature_row: int,
    scale: np.float32,
) -> Floats:
    """Return d logit / d x for each selected candidate, for a feature signed_log1p(`scale` * x)."""
    derivatives = np.empty(len(candidate_indices), np.float32)
    for rank, candidate_index in enumerate(candidate_indices):
        # d feature / d x = scale / (1 + |scale * x|) = scale * exp(-|feature|)
        feature_value = features[feature_row, candidate_index]
        derivatives[rank] = gradients[rank, feature_row] * scale * np.exp(-abs(feature_value))
    return derivatives


@kernel
def _add_contributions(
    contributions: Floats, derivatives: Floats, history_weights: Floats, values: Floats
) -> None:
    """Add one feature's terms to `contributions`.

    `contributions` and `values` have shape (len(history_weights), len(derivatives)).
    """
    for row, weight in enumerate(history_weights):
        for column in range(len(derivatives)):
            contributions[row, column] += derivatives[column] * weight * values[row, column]


@kernel
def _select_column_maxima(values: Floats) -> Floats:
    """Return a copy of `values` that is 0 except at each column's maximum, if that is positive."""
    maxima = np.zeros(values.shape[1], np.float32)
    for row in range(len(values)):
        for column in range(len(maxima)):
            maxima[column] = max(maxima[column], values[row, column])
    selected = np.empty_like(values)
    for row in range(len(values)):
        for column in range(len(maxima)):
            selected[row, column] = values[row, column] * (values[row, column] == maxima[column])
    return selected

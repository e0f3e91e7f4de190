"""Computes the feature matrix of one user's candidates. `features` defines each feature.

The candidate axis is the last one in each array, so that the inner loops are contiguous in memory
and the compiler can vectorise them.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from subatlas.arrays import NO_INDEX, Floats, Ints
from subatlas.kernels import kernel
from subatlas.models.recommenders.hybrid.candidates import (
    FirstStageWeights,
    UserContext,
    compute_confidence_kernel,
)
from subatlas.models.recommenders.hybrid.features import (
    EASE_SCORE_SCALE,
    FIRST_PAIR_FEATURE_ROW,
    FIRST_PROPERTY_ROW,
    MIN_RELATED_TEXT_COSINE,
    MIN_SUPPORTING_OVERLAP,
    PAIR_FEATURE_CODES,
    PAIR_FEATURE_SCALES,
    PAIR_VALUE_COUNT,
    POOLING_COUNT,
    BaseFeature,
    PairValue,
    Pooling,
)
from subatlas.models.recommenders.hybrid.model import COSINE_SCALE, OVERLAP_SCALE

_ONE = np.float32(1)
"""Numba would promote a float32 expression to float64 if it held the literal 1."""
_MIN_SQUARED_NORM = 1e-12


class FeatureTables(NamedTuple):
    """The arrays that features are read from, in a form that kernels accept.

    An array is empty if the ranker lacks the features that read it.
    """

    head_overlaps: NDArray[np.uint16]
    """Shape (head_size, head_size), in units of 1 / `OVERLAP_SCALE`."""
    head_cosines: NDArray[np.int8]
    """Shape (head_size, head_size), in units of 1 / `COSINE_SCALE`."""
    tail_overlaps: Floats
    """One value for each element of `FirstStageWeights.tail_weights`."""
    # The CSR arrays of the name cosines.
    name_indptr: Ints
    name_indices: Ints
    name_cosines: Floats
    # The arrays of `HybridFactors` and `HybridTextVectors`, for the largest subreddits.
    factor_vectors: NDArray[np.int8]
    factor_steps: Floats
    text_vectors: NDArray[np.int8]
    popular_count: int
    """The number of most popular subreddits, which a build numbers first."""
    subreddit_norms: Floats
    """Shape (subreddit_count,): the square root of the smoothed user count."""
    properties: Floats
    """Shape (subreddit_count, property_count)."""
    log_popularity: Floats
    """Shape (subreddit_count,): one column of `properties`."""
    topic_vectors: Floats
    """Shape (subreddit_count, dimension_count)."""
    word_vectors: Floats
    """Shape (word_count + 1, dimension_count). The last row, which `NO_INDEX` reads, is zero."""
    subreddit_keywords: Ints
    """Shape (subreddit_count, 25): word ids, padded with `NO_INDEX`."""


@kernel
def compute_features(
    weights: FirstStageWeights,
    tables: FeatureTables,
    user_context: UserContext,
    candidates: Ints,
    ease_scores: Floats,
    reference_score: float,
) -> tuple[Floats, Floats, Floats]:
    """Return the features of `candidates`, and two intermediate arrays that `attribution` needs.

    `ease_scores` has the shape of `candidates`. `reference_score` is the EASE score of the first
    non-popular candidate. The results are:

        features          shape (feature_count, candidate_count)
        pair_values       shape (len(PairValue), history_size, candidate_count)
        pooling_weights   shape (len(Pooling), history_size)
    """
    history = user_context.subreddits
    counts = user_context.counts
    candidate_count = len(candidates)
    feature_count = FIRST_PROPERTY_ROW + tables.properties.shape[1]
    features = np.zeros((feature_count, candidate_count), np.float32)
    # Each subreddit's position in `candidates`, counting from 1. It is 0 for any other subreddit.
    candidate_positions = np.zeros(len(tables.subreddit_norms), np.int16)

    # Statistics of the user, which are the same for every candidate.
    single_post_count = 0.0
    log_popularity_sum = 0.0
    for history_index, subreddit in enumerate(history):
        single_post_count += counts[history_index] == 1
        log_popularity_sum += tables.log_popularity[subreddit]
    log_history_size = np.log(len(history))
    log_total_count = np.log1p(counts.sum())

    for column, candidate in enumerate(candidates):
        candidate_positions[candidate] = column + 1
        scaled_score = ease_scores[column] * EASE_SCORE_SCALE
        relative_score = np.float32(ease_scores[column] / reference_score)
        features[BaseFeature.ease_score.value, column] = _apply_signed_log1p(scaled_score)
        features[BaseFeature.relative_ease_score.value, column] = _apply_signed_log1p(
            relative_score
        )
        features[BaseFeature.is_in_tail.value, column] = candidate >= len(weights.head_weights)
        features[BaseFeature.log_history_size.value, column] = log_history_size
        features[BaseFeature.log_total_count.value, column] = log_total_count
        features[BaseFeature.single_post_share.value, column] = single_post_count / len(history)
        features[BaseFeature.history_log_popularity.value, column] = log_popularity_sum / len(
            history
        )
        for property_index, property_value in enumerate(tables.properties[candidate]):
            features[FIRST_PROPERTY_ROW + property_index, column] = property_value

    # Features of the reply graph.
    features[BaseFeature.log_reply_neighbour_count.value] = np.log1p(
        user_context.reply_neighbour_count
    )
    for subreddit in user_context.neighbour_subreddits:
        if candidate_positions[subreddit]:
            column = candidate_positions[subreddit] - 1
            features[BaseFeature.reply_neighbour_share.value, column] += (
                user_context.share_per_neighbour
            )
            features[BaseFeature.has_reply_neighbour.value, column] = 1

    # Pair features: reduce one kind of pair value over the history axis, and then compress it.
    pair_values = _compute_pair_values(weights, tables, history, candidates, candidate_positions)
    pooling_weights = _compute_pooling_weights(user_context)
    for pair_feature in range(len(PAIR_FEATURE_CODES)):
        pooled = features[FIRST_PAIR_FEATURE_ROW + pair_feature]
        value_code, pooling_code = PAIR_FEATURE_CODES[pair_feature]
        for history_index in range(len(history)):
            values = pair_values[value_code, history_index]
            pooling_weight = pooling_weights[pooling_code, history_index]
            if pooling_code == Pooling.MAX.value:
                for column in range(candidate_count):
                    pooled[column] = max(pooled[column], values[column])
            else:
                for column in range(candidate_count):
                    pooled[column] += pooling_weight * values[column]
        for column in range(candidate_count):
            pooled[column] = _apply_signed_log1p(pooled[column] * PAIR_FEATURE_SCALES[pair_feature])

    if len(tables.factor_vectors):
        _fill_factor_features(tables, history, candidates, features)
    if len(tables.topic_vectors):
        _fill_text_features(tables, user_context, candidates, features)
    return features, pair_values, pooling_weights


@kernel
def _compute_pair_values(
    weights: FirstStageWeights,
    tables: FeatureTables,
    history: Ints,
    candidates: Ints,
    candidate_positions: NDArray[np.int16],
) -> Floats:
    """Return every `PairValue`, with shape (len(PairValue), history_size, candidate_count).

    A pair that is in none of the tables has a value of 0.
    """
    values = np.zeros((PAIR_VALUE_COUNT, len(history), len(candidates)), np.float32)
    head_size = len(weights.head_weights)
    text_vectors = tables.text_vectors
    candidate_norms = tables.subreddit_norms[candidates]
    for row, subreddit in enumerate(history):
        ease_weights = values[PairValue.EASE_WEIGHT.value, row]
        overlaps = values[PairValue.OVERLAP.value, row]
        cosines = values[PairValue.SVD_COSINE.value, row]

        # Dequantise the dense tables of the head.
        if subreddit < head_size:
            weight_row = weights.head_weights[subreddit]
            overlap_row = tables.head_overlaps[subreddit]
            cosine_row = tables.head_cosines[subreddit]
            for column in range(len(candidates)):
                target = np.uint32(candidates[column])
                if target < head_size:
                    ease_weights[column] = weight_row[target] * weights.head_weight_step
                    overlaps[column] = overlap_row[target] * (1 / OVERLAP_SCALE)
                    cosines[column] = cosine_row[target] * (1 / COSINE_SCALE)

        # Scatter the entries of the sparse tables that are candidates.
        start = weights.tail_indptr[subreddit]
        neighbours = weights.tail_indices[start : weights.tail_indptr[subreddit + 1]]
        for offset in range(len(neighbours)):
            column = candidate_positions[np.uint32(neighbours[offset])] - 1
            if column >= 0:
                ease_weights[column] = weights.tail_weights[start + offset]
                overlaps[column] = tables.tail_overlaps[start + offset]

        # Compare the names and descriptions of the pairs that behaviour supports.
        for entry in range(tables.name_indptr[subreddit], tables.name_indptr[subreddit + 1]):
            column = candidate_positions[tables.name_indices[entry]] - 1
            if column < 0 or overlaps[column] == 0:
                continue
            overlap_support = overlaps[column] / MIN_SUPPORTING_OVERLAP
            cosine = compute_text_cosine(text_vectors, subreddit, candidates[column])
            text_support = cosine / MIN_RELATED_TEXT_COSINE
            if overlap_support**2 + text_support**2 >= 1:
                values[PairValue.NAME_COSINE.value, row, column] = tables.name_cosines[entry]
        # The most popular subreddits overlap with everything, and are not about one topic.
        if tables.popular_count <= subreddit < len(text_vectors):
            text_overlaps = values[PairValue.TEXT_OVERLAP.value, row]
            for column, candidate in enumerate(candidates):
                if overlaps[column] >= MIN_SUPPORTING_OVERLAP and candidate >= tables.popular_count:
                    cosine = compute_text_cosine(text_vectors, subreddit, candidate)
                    text_overlaps[column] = overlaps[column] * cosine**2

        # Derive the other two values. The overlap of i and j is shared / (norm[i] * norm[j]), so
        # multiplying it by norm[j] / norm[i] gives shared / (the smoothed user count of i).
        inverse_norm = _ONE / tables.subreddit_norms[subreddit]
        for column in range(len(candidates)):
            probability = overlaps[column] * candidate_norms[column] * inverse_norm
            values[PairValue.CONDITIONAL_PROBABILITY.value, row, column] = probability
            squared_cosine = cosines[column] * max(cosines[column], np.float32(0))
            values[PairValue.SHARPENED_COSINE.value, row, column] = squared_cosine * squared_cosine
    return values


@kernel
def compute_text_cosine(vectors: NDArray[np.int8], first: int, second: int) -> float:
    """Return the cosine of two rows of `HybridTextVectors`, or 0 if it is negative or undefined."""
    if max(first, second) >= len(vectors):
        return 0.0
    # With unsigned indices, Numba omits the checks for negative ones, and vectorises the loop.
    first_row = np.uint32(first)
    second_row = np.uint32(second)
    dot_product = np.int32(0)
    for dimension in range(vectors.shape[1]):
        product = vectors[first_row, dimension] * vectors[second_row, dimension]
        dot_product = np.int32(dot_product + product)  # Numba's default of int64 is slower.
    return float(max(dot_product, np.int32(0))) / COSINE_SCALE**2


@kernel
def _compute_pooling_weights(user_context: UserContext) -> Floats:
    """Return the weights of every `Pooling`, with shape (len(Pooling), history_size).

    The weights of `SUM` and `MAX` are all 1.
    """
    counts = user_context.counts
    ages = user_context.ages
    pooling_weights = np.ones((POOLING_COUNT, len(counts)), np.float32)
    # The half-life scales with the user's ages. The added second keeps it positive if all are 0.
    half_life = ages.mean() / 2 + 1
    total_count = counts.sum()
    total_recency = 0.0
    for age in ages:
        total_recency += half_life / (half_life + age)
    for index, count in enumerate(counts):
        recency = half_life / (half_life + ages[index])
        pooling_weights[Pooling.MEAN.value, index] = 1 / len(counts)
        pooling_weights[Pooling.BY_COUNT.value, index] = count / total_count
        pooling_weights[Pooling.BY_LOG_COUNT.value, index] = np.log2(1 + count)
        pooling_weights[Pooling.BY_RECENCY.value, index] = recency / total_recency
    return pooling_weights


@kernel
def _fill_factor_features(
    tables: FeatureTables, history: Ints, candidates: Ints, features: Floats
) -> None:
    """Write the three features of the "factors" group into `features`.

    With V the factors and D the subreddits' norms, the reconstruction of a history x is
    x D^-1 V V' D: the ideal low-pass graph filter of Shen et al. (2021).
    """
    covered_count, factor_count = tables.factor_vectors.shape
    user_vector = np.zeros(factor_count, np.float32)
    for subreddit in history:
        if subreddit < covered_count:
            vector = tables.factor_vectors[subreddit]
            scale = tables.factor_steps[subreddit] / tables.subreddit_norms[subreddit]
            for factor in range(factor_count):
                user_vector[factor] += scale * np.float32(vector[factor])
    user_squared_norm = (user_vector * user_vector).sum()

    for column, candidate in enumerate(candidates):
        if candidate < covered_count:
            vector = tables.factor_vectors[candidate]
            coarse_product = np.float32(0)
            for factor in range(factor_count // 4):
                coarse_product += user_vector[factor] * np.float32(vector[factor])
            product = np.float32(0)
            squared_norm = np.float32(0)
            for factor in range(factor_count):
                value = np.float32(vector[factor])
                product += user_vector[factor] * value
                squared_norm += value * value
            scale = EASE_SCORE_SCALE * tables.factor_steps[candidate]
            scale *= tables.subreddit_norms[candidate]
            features[BaseFeature.factor_score.value, column] = _apply_signed_log1p(scale * product)
            features[BaseFeature.coarse_factor_score.value, column] = _apply_signed_log1p(
                scale * coarse_product
            )
            features[BaseFeature.factor_cosine.value, column] = product / np.sqrt(
                user_squared_norm * squared_norm + _MIN_SQUARED_NORM
            )


@kernel
def _fill_text_features(
    tables: FeatureTables, user_context: UserContext, candidates: Ints, features: Floats
) -> None:
    """Write the three features of the "text" group into `features`."""
    dimension_count = tables.topic_vectors.shape[1]

    # Two vectors describe the user: one from their keywords, and one from their history.
    keyword_vector = np.zeros(dimension_count, np.float32)
    user_keyword_mask = np.zeros(len(tables.word_vectors), np.bool_)
    for word_id in user_context.keywords:
        # Padding indexes the last element, which stays False, and the last vector, which is zero.
        user_keyword_mask[word_id] = word_id != NO_INDEX
        for dimension in range(dimension_count):
            keyword_vector[dimension] += tables.word_vectors[word_id, dimension]
    history_vector = np.zeros(dimension_count, np.float32)
    confidences = compute_confidence_kernel(user_context.counts)
    for history_index, subreddit in enumerate(user_context.subreddits):
        confidence = confidences[history_index]
        for dimension in range(dimension_count):
            history_vector[dimension] += confidence * tables.topic_vectors[subreddit, dimension]

    # Topic vectors have unit norm, so a cosine needs only the norm of the user's vector.
    for row, user_vector in (
        (BaseFeature.keyword_topic_cosine.value, keyword_vector),
        (BaseFeature.history_topic_cosine.value, history_vector),
    ):
        inverse_norm = 1 / np.sqrt((user_vector * user_vector).sum() + _MIN_SQUARED_NORM)
        for column, candidate in enumerate(candidates):
            dot_product = np.float32(0)
            for dimension in range(dimension_count):
                dot_product += tables.topic_vectors[candidate, dimension] * user_vector[dimension]
            features[row, column] = dot_product * inverse_norm

    for column, candidate in enumerate(candidates):
        shared_count = 0
        for word_id in tables.subreddit_keywords[candidate]:
            shared_count += user_keyword_mask[word_id]
        features[BaseFeature.shared_keywords.value, column] = np.sqrt(shared_count)


@kernel
def _apply_signed_log1p(value: np.float32) -> np.float32:
    """Return sign(`value`) * log(1 + |`value`|), which compresses a heavy-tailed feature."""
    return np.float32(np.copysign(np.log(_ONE + abs(value)), value))

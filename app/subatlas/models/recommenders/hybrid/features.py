"""The definitions of the ranker's input features. `feature_kernels` computes them.

A feature matrix has shape (feature_count, candidate_count). Its rows are, in order:

1. The members of `BaseFeature`.
2. The `PAIR_FEATURES`. Each takes a value for every pair of a history subreddit and a candidate,
   and pools it over the history.
3. The candidate's properties, which the `properties` module defines.

A snapshot stores its ranker's feature names, so renaming one needs a migration. Each feature is in
a group, and the `hybrid_without` setting excludes groups from training.

Below, signed_log1p(x) is sign(x) * log(1 + |x|).
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from subatlas.models.recommenders.hybrid.properties import PROPERTY_GROUPS

EASE_SCORE_SCALE = np.float32(100)
MIN_SUPPORTING_OVERLAP = 0.03
"""A similar name or description counts only for a pair whose users overlap this much. Otherwise
look-alike names would be recommended, such as bookkeeping for beekeeping."""
MIN_RELATED_TEXT_COSINE = 0.28
"""With this cosine between two subreddits' text vectors, any shared user is enough. Below both
thresholds, the squares of the two ratios to them must sum to 1."""


class BaseFeature(IntEnum):
    """The features that are not pooled pair values. A member's name is the feature's name, and its
    value is the feature's row."""

    ease_score = 0
    """signed_log1p(`EASE_SCORE_SCALE` * the candidate's EASE score)."""
    relative_ease_score = 1
    """signed_log1p(the candidate's EASE score / that of the first non-popular candidate)."""
    is_in_tail = 2
    """1 if the candidate is not in the head."""
    log_history_size = 3
    """log(history_size)."""
    log_total_count = 4
    """log(1 + the sum of the user's counts)."""
    single_post_share = 5
    """The share of the history subreddits in which the user's count is exactly 1."""
    history_log_popularity = 6
    """The mean log popularity of the history subreddits."""
    reply_neighbour_share = 7
    """The share of the user's sampled reply neighbours who are in the candidate."""
    has_reply_neighbour = 8
    """1 if that share is positive."""
    log_reply_neighbour_count = 9
    """log(1 + the user's number of reply neighbours)."""
    keyword_topic_cosine = 10
    """The cosine between the candidate's topic vector and the sum of the user's keyword vectors."""
    history_topic_cosine = 11
    """The cosine between the candidate's topic vector and the sum of the history's topic vectors,
    weighted by confidence."""
    shared_keywords = 12
    """The square root of the number of keywords that the user and the candidate share."""
    factor_score = 13
    """The candidate's value in the history's reconstruction from `HybridFactors`, compressed."""
    coarse_factor_score = 14
    """The same, from the leading quarter of the factors."""
    factor_cosine = 15
    """The cosine between the candidate's factors and the sum of the history's."""


class PairValue(IntEnum):
    """A quantity that is defined for each pair of a history subreddit and a candidate."""

    EASE_WEIGHT = 0
    CONDITIONAL_PROBABILITY = 1
    """The smoothed share of the history subreddit's users who are also in the candidate."""
    OVERLAP = 2
    """The smoothed cosine between their user sets."""
    SVD_COSINE = 3
    """The cosine between their SVD vectors. It is 0 unless both are in the head."""
    SHARPENED_COSINE = 4
    """max(`SVD_COSINE`, 0) ** 4, which is near 0 except for very similar pairs."""
    NAME_COSINE = 5
    """The cosine between their names' n-grams. It is 0 unless shared users support it."""
    TEXT_OVERLAP = 6
    """`OVERLAP` * max(their text vectors' cosine, 0) ** 2, or 0 below `MIN_SUPPORTING_OVERLAP`."""


class Pooling(IntEnum):
    """A reduction of a `PairValue` over the history. All but `MAX` are weighted sums."""

    SUM = 0
    """Each weight is 1."""
    MEAN = 1
    """Each weight is 1 / history_size."""
    BY_COUNT = 2
    """The weights are proportional to the user's counts, and sum to 1."""
    BY_LOG_COUNT = 3
    """Each weight is log2(1 + count)."""
    BY_RECENCY = 4
    """The weights are proportional to 1 / (1 + age / half_life), and sum to 1."""
    MAX = 5
    """The maximum, or 0 if every value is negative."""


class PairFeature(NamedTuple):
    """A feature that equals signed_log1p(`scale` * the `pooling` of `value` over the history)."""

    group: str
    value: PairValue
    pooling: Pooling
    scale: float


PAIR_FEATURES = {
    "total_weight": PairFeature("collaborative", PairValue.EASE_WEIGHT, Pooling.SUM, 100),
    "max_weight": PairFeature("collaborative", PairValue.EASE_WEIGHT, Pooling.MAX, 100),
    "mean_probability": PairFeature(
        "collaborative", PairValue.CONDITIONAL_PROBABILITY, Pooling.MEAN, 1e4
    ),
    "max_probability": PairFeature(
        "collaborative", PairValue.CONDITIONAL_PROBABILITY, Pooling.MAX, 1e4
    ),
    "mean_overlap": PairFeature("collaborative", PairValue.OVERLAP, Pooling.MEAN, 1e4),
    "max_overlap": PairFeature("collaborative", PairValue.OVERLAP, Pooling.MAX, 1),
    "weight_by_count": PairFeature("counts", PairValue.EASE_WEIGHT, Pooling.BY_COUNT, 1e3),
    "probability_by_count": PairFeature(
        "counts", PairValue.CONDITIONAL_PROBABILITY, Pooling.BY_COUNT, 1e4
    ),
    "overlap_by_count": PairFeature("counts", PairValue.OVERLAP, Pooling.BY_COUNT, 1),
    "max_cosine": PairFeature("vectors", PairValue.SVD_COSINE, Pooling.MAX, 0.1),
    "mean_cosine": PairFeature("vectors", PairValue.SVD_COSINE, Pooling.MEAN, 0.1),
    "sharpened_cosine_by_log_count": PairFeature(
        "vectors", PairValue.SHARPENED_COSINE, Pooling.BY_LOG_COUNT, 1
    ),
    "max_name_cosine": PairFeature("names", PairValue.NAME_COSINE, Pooling.MAX, 1),
    "name_cosine_by_count": PairFeature("names", PairValue.NAME_COSINE, Pooling.BY_COUNT, 10),
    "max_text_overlap": PairFeature("encoder", PairValue.TEXT_OVERLAP, Pooling.MAX, 100),
    "text_overlap_by_log_count": PairFeature(
        "encoder", PairValue.TEXT_OVERLAP, Pooling.BY_LOG_COUNT, 100
    ),
    "weight_by_recency": PairFeature("recency", PairValue.EASE_WEIGHT, Pooling.BY_RECENCY, 1e3),
    "overlap_by_recency": PairFeature("recency", PairValue.OVERLAP, Pooling.BY_RECENCY, 1e4),
}

FEATURE_GROUPS = {
    # This feature has no group, so it cannot be excluded. `fit_ranker` requires it to be first.
    BaseFeature.ease_score.name: "",
    BaseFeature.relative_ease_score.name: "collaborative",
    BaseFeature.is_in_tail.name: "collaborative",
    BaseFeature.log_history_size.name: "collaborative",
    BaseFeature.log_total_count.name: "counts",
    BaseFeature.single_post_share.name: "counts",
    BaseFeature.history_log_popularity.name: "popularity",
    BaseFeature.reply_neighbour_share.name: "graph",
    BaseFeature.has_reply_neighbour.name: "graph",
    BaseFeature.log_reply_neighbour_count.name: "graph",
    BaseFeature.keyword_topic_cosine.name: "text",
    BaseFeature.history_topic_cosine.name: "text",
    BaseFeature.shared_keywords.name: "text",
    BaseFeature.factor_score.name: "factors",
    BaseFeature.coarse_factor_score.name: "factors",
    BaseFeature.factor_cosine.name: "factors",
    **{name: feature.group for name, feature in PAIR_FEATURES.items()},
    **PROPERTY_GROUPS,
}
"""The group of each feature, by the feature's name."""

# A kernel cannot read a global dict or take an enum's length, so these restate the definitions.
PAIR_FEATURE_CODES = np.array(
    [(feature.value, feature.pooling) for feature in PAIR_FEATURES.values()]
)
"""Shape (len(PAIR_FEATURES), 2): each pair feature's `PairValue` and `Pooling`."""
PAIR_FEATURE_SCALES = np.array([feature.scale for feature in PAIR_FEATURES.values()], np.float32)
PAIR_VALUE_COUNT = len(PairValue)
POOLING_COUNT = len(Pooling)
FIRST_PAIR_FEATURE_ROW = len(BaseFeature)
FIRST_PROPERTY_ROW = len(BaseFeature) + len(PAIR_FEATURES)


def list_feature_names(property_names: list[str]) -> list[str]:
    """Return the name of each row of a feature matrix, given the snapshot's `property_names`."""
    return [*(feature.name for feature in BaseFeature), *PAIR_FEATURES, *property_names]

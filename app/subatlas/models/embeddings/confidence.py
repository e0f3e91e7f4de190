"""The probability that the first result of an `svd` analogy is correct.

It is a logistic regression, fitted and cross-validated by `scripts/benchmarks/confidence.py`. The
weights are not stored in a snapshot, so refitted ones apply without a rebuild.
`web/arithmetic.js` has the same model for a static site, and a test compares the two.
"""

from math import expm1, tanh
from typing import NamedTuple

from subatlas.models.embeddings.four_term_weights import DATA_KINDS

COMPARED_RESULT_COUNT = 10
"""The number of top results that the confidence is computed from."""
MARGIN_FLOOR = 0.01
"""Added to a margin before its logarithm is taken, so that a tie gives a finite feature."""
COSINE_Z_FLOOR = 0.35
"""Added to the z-score of a cosine before its logarithm is taken, for the same reason."""
TIE_MARGIN = 0.02
"""A `margin` of this size scales the confidence by 1 - 1/e, and a `margin` of 0 by 0."""
HALF_SUPPORT_PAIR_COUNT = 5
"""The pair count at which the support in `log_pair_support` is 1/2."""


class ConfidenceFeatures(NamedTuple):
    """The regression's inputs, or its weights. A margin is the log of a ratio of two scores."""

    intercept: float
    log_margin: float
    """The log of the first result's margin over the second."""
    log_list_margin: float
    """The log of the first result's margin over the one at rank `COMPARED_RESULT_COUNT`."""
    log_score: float
    """The log of the first result's score, without its size discount."""
    log_min_cosine_z: float
    """The log of the lowest cosine between the first result and a `plus` term, in units of
    1 / sqrt(dimension_count): the standard deviation of the cosine of two random vectors."""
    term_cosine: float
    """The highest cosine between two `plus` terms. If the terms are similar, any neighbour of one
    is also similar to the other, so a high score is weak evidence."""
    has_minus: float
    """1 if a term is subtracted, else 0."""
    log_pair_support: float
    """log(n / (n + 5)), where n is the fewest pairs that a term has in an overlap table."""


# For vectors that were fitted on user activity.
ACTIVITY_WEIGHTS = ConfidenceFeatures(
    intercept=1.88,
    log_margin=1.0,
    log_list_margin=2.14,
    log_score=0.35,
    log_min_cosine_z=1.9,
    term_cosine=-10.72,
    has_minus=-0.24,
    log_pair_support=0.0,
)
# For vectors that were fitted on an overlap table.
OVERLAP_TABLE_WEIGHTS = ConfidenceFeatures(
    intercept=8.81,
    log_margin=0.36,
    log_list_margin=1.72,
    log_score=3.97,
    log_min_cosine_z=0.03,
    term_cosine=-10.13,
    has_minus=-2.39,
    log_pair_support=2.59,
)
# For the scores of `four_term.py`, with a row for each of `DATA_KINDS`.
_FOUR_TERM_ROWS = (
    ConfidenceFeatures(2.8, 0.8, 1.88, 1.17, 0.1, -6.81, 2.58, 0.0),
    ConfidenceFeatures(2.98, 0.86, 0.9, 1.73, 0.1, -8.36, 2.8, 0.0),
    ConfidenceFeatures(2.77, 0.79, 1.4, 1.83, -0.2, -5.07, 2.61, 0.1),
    ConfidenceFeatures(2.68, 0.75, 1.33, 1.83, -0.17, -4.77, 2.53, -0.04),
)
FOUR_TERM_WEIGHTS = dict(zip(DATA_KINDS, _FOUR_TERM_ROWS, strict=True))


def estimate_confidence(
    features: ConfidenceFeatures, weights: ConfidenceFeatures, margin: float
) -> float:
    """Return sigmoid(`features` . `weights`) * (1 - exp(-`margin` / `TIE_MARGIN`)).

    The second factor takes the probability to 0 as the first two results approach a tie.
    """
    logit = sum(feature * weight for feature, weight in zip(features, weights, strict=True))
    probability = (1 + tanh(logit / 2)) / 2  # The sigmoid, in a form that cannot overflow.
    return probability * -expm1(-margin / TIE_MARGIN)

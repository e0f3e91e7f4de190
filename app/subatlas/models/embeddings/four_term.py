"""The log-linear model that scores a candidate D as the answer to A - B + C.

A is the `plus` term that belongs with B, as paris does with france, and D must belong with C in the
same way. A query does not say which `plus` term is A, so both assignments are scored:

    score(D) = (sum over both assignments of exp(weights . features)) ** (1 / SCORE_TEMPERATURE)

The features compare D with each term by activity, size, name and text. `four_term_weights.py` has
the weights. `web/four-term.js` implements the same model, and a test compares the two.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from subatlas.arrays import Floats, Indices, Ints
from subatlas.models.embeddings import confidence
from subatlas.models.embeddings.four_term_weights import FOUR_TERM_WEIGHTS, DataKind
from subatlas.models.embeddings.name_trigrams import (
    Trigrams,
    count_trigrams_by_subset,
    hash_name_trigrams,
)
from subatlas.snapshot.sections import ByteStrings

SCORE_TEMPERATURE = 10
ACTIVITY_COSINE_FLOOR = 0.05
TEXT_COSINE_FLOOR = 0.1
"""Each floor is added to a cosine, clipped at 0, before its logarithm is taken."""

# An array by term has the rows (first plus term, minus term, second plus term). These slices
# select one row for each of the two assignments, or the row that both share.
A = slice(None, None, 2)
B = slice(1, 2)
C = slice(None, None, -2)

_IN_TERM = (np.arange(8) >> np.arange(3)[:, None] & 1).astype(bool)
SUBSET_SELECTORS = np.vstack(
    [
        _IN_TERM,  # The trigrams of each term.
        _IN_TERM[A] & ~_IN_TERM[B],  # Those that A adds to B.
        _IN_TERM[B] & ~_IN_TERM.all(axis=0),  # Those of B that A - B + C removes.
        _IN_TERM[A].sum(axis=0) > _IN_TERM[B],  # Those that it retains.
        np.ones(8),
    ]
).astype(np.float32)
"""Each row sums some of the counts of `count_trigrams_by_subset`."""


class ActivitySimilarities(NamedTuple):
    """The similarities in activity of n candidates, which `AnalogySolver` computes."""

    cosines: Floats
    """Shape (3, n): to each term."""
    blended_cosines: Floats
    """Shape (3, n): to each term, blended with its peers."""
    category_cosines: Floats
    """Shape (2, n): to the category of A - B, for each assignment."""
    pair_cosines: Floats
    """Shape (2, 1): between A and B, for each assignment."""
    overlaps: Floats | None
    """Shape (3, n): the user overlap with each term. Only from an overlap table."""


class FourTermModel:
    """Scores four-term analogies among the subreddits of `names`.

    Args:
        names: The name of each embedded subreddit.
        text_vectors: The vectors of `TextSpace`, or None without a text encoder.
        has_overlaps: Whether the snapshot was built from an overlap table.
    """

    def __init__(self, names: ByteStrings, text_vectors: Floats | None, has_overlaps: bool) -> None:
        self._names = names
        self.text_vectors = text_vectors
        self.data_kind = DataKind(has_overlaps, has_text=text_vectors is not None)
        self.weights = FOUR_TERM_WEIGHTS[self.data_kind]

    @cached_property
    def trigrams(self) -> Trigrams:
        return hash_name_trigrams(self._names)

    def compute_features(
        self, terms: list[int], rows: Indices, activity: ActivitySimilarities, user_counts: Ints
    ) -> dict[str, Floats]:
        """Return the features of the candidates `rows`, each broadcastable to (2, len(rows)).

        `terms` is [first plus term, minus term, second plus term].
        """
        features = _compute_activity_features(activity)
        features |= _compute_size_features(user_counts.take(terms), user_counts.take(rows))
        features |= _compute_name_features(self.trigrams, terms, rows)
        if self.text_vectors is not None:
            features |= _compute_text_features(self.text_vectors, terms, rows)
        return features

    def score_features(self, features: Mapping[str, Floats]) -> Floats:
        """Return the score of each candidate, from 0 to about 1, by the module's formula."""
        values = np.empty((len(features), *features["category"].shape), np.float32)
        for index, feature_values in enumerate(features.values()):
            values[index] = feature_values
        weights = np.array([self.weights[name] for name in features], np.float32)
        logits = weights @ values.transpose(1, 0, 2) + self.weights["intercept"]
        return np.asarray(np.exp(np.logaddexp(logits[0], logits[1]) / SCORE_TEMPERATURE))

    def get_site_config(self) -> dict[str, Any]:
        """Return the constants that `web/four-term.js` reads, by these keys."""
        return {
            "weights": self.weights,
            "confidence_weights": confidence.FOUR_TERM_WEIGHTS[self.data_kind]._asdict(),
            "score_temperature": SCORE_TEMPERATURE,
            "activity_cosine_floor": ACTIVITY_COSINE_FLOOR,
            "text_cosine_floor": TEXT_COSINE_FLOOR,
        }


def _compute_log_cosines(cosines: Floats, floor: float) -> Floats:
    return np.asarray(np.log(np.maximum(cosines, 0) + floor))


def _compute_activity_features(activity: ActivitySimilarities) -> dict[str, Floats]:
    log_cosines = _compute_log_cosines(activity.cosines, ACTIVITY_COSINE_FLOOR)
    log_blended = _compute_log_cosines(activity.blended_cosines, ACTIVITY_COSINE_FLOOR)
    features = {
        "category": _compute_log_cosines(activity.category_cosines, ACTIVITY_COSINE_FLOOR),
        "activity_a": log_cosines[A],
        "activity_b": activity.cosines[B],
        "activity_c": log_cosines[C],
        "blended_b": activity.blended_cosines[B],
        "blended_c": log_blended[C],
        "activity_pair": activity.pair_cosines,
    }
    if activity.overlaps is not None:
        log_overlaps = np.log(activity.overlaps)
        features["overlap_a"] = log_overlaps[A]
        features["overlap_b"] = log_overlaps[B]
        features["overlap_c"] = log_overlaps[C]
    return features


def _compute_size_features(term_user_counts: Ints, user_counts: Ints) -> dict[str, Floats]:
    """`size_direction` is positive if D is smaller than C as A is smaller than B, or larger."""
    term_sizes = np.log1p(term_user_counts, dtype=np.float32)[:, None]
    size_ratios = np.log1p(user_counts, dtype=np.float32) - term_sizes[C]
    return {
        "size_ratio": size_ratios,
        "size_direction": np.tanh(size_ratios) * np.tanh(term_sizes[A] - term_sizes[B]),
    }


def _compute_name_features(
    trigrams: Trigrams, terms: list[int], rows: Indices
) -> dict[str, Floats]:
    """Return the fractions of the terms' trigrams that each candidate's name has.

    `name_coverage` is the fraction of the candidate's trigrams that A - B + C retains. `name_pair`
    is high if the names of A and B contain one another, and so do those of D and C.
    """
    subset_counts = count_trigrams_by_subset(trigrams, terms, np.concatenate([terms, rows]))
    all_counts = SUBSET_SELECTORS @ subset_counts
    term_counts = all_counts[:, :3]
    counts = all_counts[:, 3:]
    lengths = counts[7:]
    term_lengths = term_counts[7, :, None]
    added_fractions = counts[3:5] / (term_counts[[3, 4], [0, 2], None] + 1)
    pair_containments = term_counts[:3][A, B] / (np.minimum(term_lengths[A], term_lengths[B]) + 1)
    containments = counts[:3][C] / (np.minimum(term_lengths[C], lengths) + 1)
    return {
        "name_a": added_fractions,
        "name_b": counts[5:6] / (term_counts[5, 1] + 1),
        "name_c": added_fractions[::-1],
        "name_both": np.sqrt(added_fractions[:1] * added_fractions[1:]),
        "name_coverage": counts[6:7] / np.maximum(lengths, 1),
        "name_pair": pair_containments * containments,
    }


def _compute_text_features(vectors: Floats, terms: list[int], rows: Indices) -> dict[str, Floats]:
    """`text_both` is high if D resembles both A and C after B is projected out of each."""
    term_vectors = vectors.take(terms, axis=0)
    cosines = term_vectors @ vectors.take(rows, axis=0).T
    pair_cosines = term_vectors[A] @ term_vectors[B].T
    residuals = np.maximum(cosines[A] - np.maximum(pair_cosines, 0) * cosines[B], 0)
    return {
        "text_b": cosines[B],
        "text_c": _compute_log_cosines(cosines[C], TEXT_COSINE_FLOOR),
        "text_both": np.sqrt(residuals[:1] * residuals[1:] + TEXT_COSINE_FLOOR**4),
        "text_pair": pair_cosines,
        "text_mismatch": np.abs(cosines[C] - pair_cosines),
    }

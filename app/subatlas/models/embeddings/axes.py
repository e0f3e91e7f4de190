"""Semantic axes: a score for every subreddit between two poles (Waller and Anderson, 2021).

An axis is defined by pairs of subreddits (left pole, right pole). Its direction is the normalised
sum of right - left over the pairs, and a subreddit's score is its cosine to that direction.

Axes use the "broad vectors" of `compute_broad_vectors`: the leading SVD dimensions, as unit rows of
shape (embedded_count, at most `BROAD_DIMENSION_COUNT`).
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from subatlas.arrays import (
    Floats,
    Indices,
    Ints,
    Mask,
    get_entry_rows,
    normalize_rows,
    select_top_k,
)
from subatlas.errors import BadQuestion

PolePair = tuple[int, int]
"""The subreddit indices of a left and a right pole."""

BROAD_DIMENSION_COUNT = 50
"""The leading SVD dimensions hold the variation that is common to many topics. The later ones only
separate the topics of the poles themselves."""
MIN_DIFFERENCE_NORM = 1e-4
"""A difference of vectors with a smaller norm defines no direction."""
MAX_PAIRED_SUBREDDIT_COUNT = 10_000
"""Candidate pairs are formed among this many of the largest subreddits."""
USER_COUNT_SHRINKAGE = 20
"""A candidate pair is weighted by n / (n + this), where n is the lower of its two user counts."""
SELECTION_BATCH_SIZE = 500
"""Candidates are sorted this many at a time, because a selection rarely needs more."""
RANDOM_DIRECTION_COUNT = 200
RANDOM_DIRECTION_SEED = 0
CHANCE_QUANTILE = 0.8
"""An expansion must have a higher agreement than this fraction of the random directions."""
STRICT_CHANCE_QUANTILE = 0.95
"""The quantile for the prefixes of a rejected expansion, because many are tested, and for an
expansion shorter than `MIN_PREFIX_LENGTH`, whose agreement depends on one or two pairs."""
MIN_PREFIX_LENGTH = 3
AGREEMENT_DECIMALS = 2


class AxisExpansion(NamedTuple):
    """The pairs that were selected to extend an axis, and their comparison with chance."""

    added_pairs: list[PolePair]
    agreement: float
    """The mean pairwise cosine among the directions of `added_pairs` and the seeds' direction."""
    chance_agreement: float
    """A high quantile of the agreement over random directions, with the same number of pairs."""

    @property
    def is_above_chance(self) -> bool:
        return self.agreement > self.chance_agreement


def compute_broad_vectors(vectors: Floats) -> Floats:
    """Truncate `vectors` to their first `BROAD_DIMENSION_COUNT` dimensions, and normalise them."""
    return normalize_rows(vectors[:, :BROAD_DIMENSION_COUNT])


def project_onto_axis(broad_vectors: Floats, pairs: Sequence[PolePair]) -> Floats:
    """Return each subreddit's cosine to the axis of `pairs`, of shape (embedded_count,).

    Raises `BadQuestion` if the left and right poles do not differ.
    """
    return np.asarray(broad_vectors @ _compute_direction(broad_vectors, pairs))


def compute_z_scores(scores: Floats) -> Floats:
    """Standardise `scores` to mean 0 and standard deviation 1. Constant scores give zeros.

    >>> compute_z_scores(np.array([0.25, 0.75])).tolist()
    [-1.0, 1.0]
    """
    return np.asarray((scores - scores.mean()) / (scores.std() or 1))


def compute_agreement(broad_vectors: Floats, pairs: Sequence[PolePair]) -> float | None:
    """Return the mean cosine between the directions of two of `pairs`, or None for one pair."""
    if len(pairs) < 2:
        return None
    return _compute_mean_cosine(
        normalize_rows(_compute_differences(broad_vectors, np.array(pairs)))
    )


def list_candidate_pairs(peers: csr_array, eligible_mask: Mask) -> Indices:
    """Pair each of the largest subreddits with each of its `peers`, if both are in `eligible_mask`.

    Returns shape (pair_count, 2). Each pair occurs once, with the lower index first.
    """
    limit = MAX_PAIRED_SUBREDDIT_COUNT
    largest_peers = peers[:limit, :limit]  # Subreddits are indexed by descending user count.
    pairs = np.column_stack([get_entry_rows(largest_peers), largest_peers.indices])
    pairs = pairs[eligible_mask[pairs].all(axis=1)]
    # Encode each unordered pair as one integer, so that (a, b) and (b, a) are duplicates.
    pair_keys = np.unique(pairs.min(axis=1).astype(np.int64) * limit + pairs.max(axis=1))
    return np.column_stack(np.divmod(pair_keys, limit))


class PairExpander:
    """Selects additional pole pairs whose differences are most nearly parallel to an axis.

    The two subreddits of a candidate pair are neighbours, so their topic cancels in the difference.

    Args:
        broad_vectors: The vectors of all embedded subreddits.
        candidate_pairs: Subreddit indices, of shape (candidate_count, 2), in either orientation.
        user_counts: The user count of each subreddit.
        max_pair_count: The highest `pair_count` that `expand_seeds` will be called with.
    """

    def __init__(
        self,
        broad_vectors: Floats,
        candidate_pairs: Indices,
        user_counts: Ints,
        max_pair_count: int,
    ) -> None:
        self._broad_vectors = broad_vectors
        self._candidate_pairs = candidate_pairs
        self._max_pair_count = max_pair_count
        norms = np.linalg.norm(_compute_differences(broad_vectors, candidate_pairs), axis=1)
        # Among this many candidates, some pairs of small subreddits align with any axis by chance.
        min_user_counts = user_counts[candidate_pairs].min(axis=1)
        shrinkage = min_user_counts / (min_user_counts + USER_COUNT_SHRINKAGE)
        reliability = shrinkage * (norms > MIN_DIFFERENCE_NORM)
        # Dividing by the norm turns a pair's projection onto an axis into a cosine.
        self._pair_weights = (reliability / norms.clip(min=MIN_DIFFERENCE_NORM)).astype(np.float32)

    def select_pairs(self, seeds: Sequence[PolePair], pair_count: int) -> list[PolePair]:
        """Return up to `pair_count` pairs to add to `seeds`. No subreddit is used twice."""
        used_subreddits = {subreddit for pair in seeds for subreddit in pair}
        direction = _compute_direction(self._broad_vectors, seeds)
        return self._select_aligned_pairs(direction, used_subreddits, pair_count)

    def expand_seeds(self, seeds: Sequence[PolePair], pair_count: int) -> AxisExpansion | None:
        """Select up to `pair_count` pairs, and compare them with chance.

        If they are not above chance, return their longest prefix that is, or else all of them.
        Returns None if there is no pair to add to `seeds`.
        """
        added_pairs = self.select_pairs(seeds, pair_count)
        if not added_pairs:
            return None
        is_short = len(added_pairs) < MIN_PREFIX_LENGTH
        quantile = STRICT_CHANCE_QUANTILE if is_short else CHANCE_QUANTILE
        expansion = self._compare_with_chance(seeds, added_pairs, quantile)
        if expansion.is_above_chance:
            return expansion
        for length in reversed(range(MIN_PREFIX_LENGTH, len(added_pairs))):
            prefix = self._compare_with_chance(seeds, added_pairs[:length], STRICT_CHANCE_QUANTILE)
            if prefix.is_above_chance:
                return prefix
        return expansion

    def _compare_with_chance(
        self, seeds: Sequence[PolePair], added_pairs: list[PolePair], quantile: float
    ) -> AxisExpansion:
        """Compute the agreement of `added_pairs`, and `quantile` of its null distribution."""
        seed_direction = _compute_direction(self._broad_vectors, seeds)
        directions = self._stack_directions(seed_direction, added_pairs)
        # Selection is greedy, so a prefix of a random expansion is the expansion of that length.
        random_agreements = [
            _compute_mean_cosine(random_expansion[: len(directions)])
            for random_expansion in self._random_expansions
        ]
        return AxisExpansion(
            added_pairs,
            round(_compute_mean_cosine(directions), AGREEMENT_DECIMALS),
            round(float(np.quantile(random_agreements, quantile)), AGREEMENT_DECIMALS),
        )

    @cached_property
    def _random_expansions(self) -> list[Floats]:
        """The null model: arrays of a random direction, then those of the pairs selected for it.

        Random pairs of subreddits would not be a null model, because they differ by topic.
        """
        rng = np.random.default_rng(RANDOM_DIRECTION_SEED)
        shape = (RANDOM_DIRECTION_COUNT, self._broad_vectors.shape[1])
        expansions = []
        for direction in normalize_rows(rng.standard_normal(shape, np.float32)):
            pairs = self._select_aligned_pairs(direction, set(), self._max_pair_count)
            expansions.append(self._stack_directions(direction, pairs))
        return expansions

    def _stack_directions(self, direction: Floats, pairs: Sequence[PolePair]) -> Floats:
        """Return `direction` and the unit difference of each of `pairs`, as rows."""
        pair_array = np.array(pairs, int).reshape(-1, 2)
        differences = _compute_differences(self._broad_vectors, pair_array)
        return np.vstack([direction, normalize_rows(differences)])

    def _select_aligned_pairs(
        self, direction: Floats, used_subreddits: set[int], pair_count: int
    ) -> list[PolePair]:
        """Greedily select up to `pair_count` disjoint pairs, each oriented along `direction`.

        Pairs that contain one of `used_subreddits` are skipped. The set is modified.
        """
        candidate_pairs = self._candidate_pairs
        projections = self._broad_vectors @ direction
        offsets = projections.take(candidate_pairs[:, 1]) - projections.take(candidate_pairs[:, 0])
        alignments = abs(offsets) * self._pair_weights  # |cosine| * reliability
        pairs: list[PolePair] = []
        while len(pairs) < pair_count and len(
            batch := select_top_k(alignments, SELECTION_BATCH_SIZE)
        ):
            batch_pairs = candidate_pairs[batch].tolist()
            for index, (first, second) in zip(batch.tolist(), batch_pairs, strict=True):
                if first not in used_subreddits and second not in used_subreddits:
                    pairs.append((first, second) if offsets[index] > 0 else (second, first))
                    used_subreddits.update((first, second))
            alignments[batch] = 0  # Exclude this batch from the next one.
        return pairs[:pair_count]


def _compute_mean_cosine(directions: Floats) -> float:
    """Return the mean cosine between two different rows of `directions`, or 0 for a single row."""
    cosines = directions @ directions.T
    off_diagonal_count = cosines.size - len(cosines)
    return float((cosines.sum() - cosines.trace()) / max(off_diagonal_count, 1))


def _compute_differences(broad_vectors: Floats, pairs: Indices) -> Floats:
    """Return right - left for `pairs` of shape (pair_count, 2), as one row for each pair."""
    return np.asarray(broad_vectors[pairs[:, 1]] - broad_vectors[pairs[:, 0]])


def _compute_direction(broad_vectors: Floats, pairs: Sequence[PolePair]) -> Floats:
    """Return the normalised sum of right - left over `pairs`. Raises `BadQuestion` if it is 0."""
    direction = _compute_differences(broad_vectors, np.array(pairs)).sum(axis=0)
    norm = np.linalg.norm(direction)
    if norm < MIN_DIFFERENCE_NORM:
        raise BadQuestion("The left and right poles are in the same place. Choose two that differ.")
    return np.asarray(direction / norm)

"""The analogy solver of the `svd` method. Its cost does not grow with the number of subreddits.

Only the precomputed candidates of the `plus` terms are scored. A candidate c scores

    (size_discount(c) * prod_p (cos+(c, t_p) + cosine_floor)
                      / prod_m (cos+(c, t_m) / minus_floor + 1)) ** (1 / len(plus))

where p runs over the `plus` terms, m over the `minus` terms, t is a term's target vector, and
cos+ is the cosine clipped at 0. This is a variant of 3CosMul (Levy and Goldberg, 2014). A product
requires similarity to every term, whereas in a sum one large cosine can outweigh the others.

A - B + C, with exactly these three terms, is scored by `four_term.py` instead.

`web/arithmetic.js` implements the same algorithm for a static site, and a test compares the two.
"""

from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import combinations
from math import expm1, log, sqrt
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from subatlas.arrays import (
    Floats,
    Indices,
    Ints,
    Numbers,
    get_row_columns,
    get_row_slice,
    select_top_k,
)
from subatlas.models.embeddings import confidence
from subatlas.models.embeddings.base import MAX_CONFIDENCE, UNCONTESTED_MARGIN, ScoredSubreddits
from subatlas.models.embeddings.confidence import ConfidenceFeatures
from subatlas.models.embeddings.four_term import ActivitySimilarities, FourTermModel
from subatlas.snapshot.schema import StoredModel

MIN_VECTOR_NORM = 1e-3
"""A vector with a smaller norm is treated as zero, because its direction is mostly noise."""
BLEND_CACHE_SIZE = 64
"""A term is blended for its scores and again for the confidence, so recent results are cached."""


class AnalogyConfig(StoredModel, frozen=True):
    """The hyperparameters of `AnalogySolver`."""

    cosine_floor: float = 0.02
    """Added to each `plus` cosine, so that one cosine of 0 due to noise does not zero the score."""
    minus_floor: float = 0.2
    """The cosine to a `minus` term that halves the product."""
    size_power: float = -0.2
    """The exponent of the user count in the size discount. A large subreddit has a moderate cosine
    to every other, which the discount offsets."""
    candidate_count: int = 120
    """The number of candidates for each term. A higher value changed no answer on real data."""
    peer_count: int = 10
    """The number of nearest subreddits that a term's vector is blended with."""
    peer_weight: float = 0.7
    """The weight of the peers' centroid, relative to the term's vector. Blending reduces the noise
    in the vector of a subreddit with few users."""
    hub_count: int = 3
    """The number of subreddits that represent the residual of A - B."""
    hub_size_power: float = 0.3
    """The exponent of the user count when hubs are selected. The residual of A - B is a category,
    such as a league, and its large subreddits represent it best."""
    pair_count_power: float = 0.25
    """With `pair_counts`, the exponent of a candidate's user overlap with each term of a sum."""
    pair_count_prior: float = 5
    """Added to every shared-user count, because an overlap table omits its lowest counts."""


class AnalogySolver:
    """Scores analogies by the formula in the module docstring.

    Args:
        vectors: Unit rows, of shape (embedded_count, dimension_count).
        candidates: Shape (embedded_count, embedded_count). The column indices of row i are the
            candidate answers when subreddit i is a `plus` term. The values are not read.
        peers: The same shape. Row i has the weights of the peers of subreddit i.
        user_counts: The user count of each subreddit, of length embedded_count or more.
        min_user_count: The user count at which the size discount is 1.
        config: The hyperparameters.
        pair_counts: The shared-user count of each pair, if the vectors were fitted on an overlap
            table. The shape is that of `candidates`.
        four_term_model: Scores A - B + C. If it is None, the formula applies to those too.
    """

    def __init__(
        self,
        vectors: Floats | csr_array,
        candidates: csr_array,
        peers: csr_array,
        user_counts: Ints,
        min_user_count: int,
        config: AnalogyConfig,
        pair_counts: csr_array | None = None,
        four_term_model: FourTermModel | None = None,
    ) -> None:
        self._vectors = vectors
        self._candidates = candidates
        self.four_term_model = four_term_model
        self.blend_with_peers = lru_cache(BLEND_CACHE_SIZE)(
            partial(_blend_with_peers, vectors, peers, config.peer_weight)
        )
        self._user_counts = user_counts
        self._config = config
        self._pair_counts = pair_counts
        embedded_user_counts = user_counts[: vectors.shape[0]]
        max_discount = max(min_user_count, 1) ** config.size_power
        self.size_discounts = (
            compute_size_weights(embedded_user_counts, config.size_power) / max_discount
        )
        self.hub_weights = compute_size_weights(embedded_user_counts, config.hub_size_power)
        self._confidence_weights = (
            confidence.ACTIVITY_WEIGHTS if pair_counts is None else confidence.OVERLAP_TABLE_WEIGHTS
        )

    def solve_analogy(self, plus: Sequence[int], minus: Sequence[int]) -> ScoredSubreddits:
        """Score the candidates of `plus` - `minus`, from 0 to about 1 for any number of terms."""
        candidates = self._find_candidates(plus)
        return ScoredSubreddits(candidates, self._score_analogy(plus, minus, candidates))

    def score_all_subreddits(self, plus: Sequence[int], minus: Sequence[int]) -> Floats:
        """Score every vector as `solve_analogy` would. Returns shape (embedded_count,)."""
        return self._score_analogy(plus, minus, self._find_candidates(plus), score_all=True)

    def compute_four_term_features(
        self, model: FourTermModel, plus: Sequence[int], minus: Sequence[int]
    ) -> tuple[Indices, dict[str, Floats]]:
        """Return the candidates of A - B + C and their features, for fitting `model.weights`."""
        candidates = self._find_candidates(plus)
        return candidates, self._compute_features(model, plus, minus, candidates)

    def _select_four_term_model(
        self, plus: Sequence[int], minus: Sequence[int]
    ) -> FourTermModel | None:
        """Return `four_term_model` if the terms are those of A - B + C, and otherwise None."""
        is_four_term = len(plus) == len(set(plus)) == 2 and len(minus) == 1
        return self.four_term_model if is_four_term else None

    def _score_analogy(
        self,
        plus: Sequence[int],
        minus: Sequence[int],
        candidates: Indices,
        score_all: bool = False,
    ) -> Floats:
        """Return the score of each of `candidates`, or with `score_all` of every subreddit."""
        if model := self._select_four_term_model(plus, minus):
            return model.score_features(
                self._compute_features(model, plus, minus, candidates, score_all)
            )
        candidate_vectors = self._get_vectors(candidates)
        targets = self._compute_targets(plus, minus, candidates, candidate_vectors)
        if score_all:
            subreddits = np.arange(self._vectors.shape[0])
            return self._score_subreddits(plus, minus, targets, subreddits, self._vectors)
        return self._score_subreddits(plus, minus, targets, candidates, candidate_vectors)

    def _compute_features(
        self,
        model: FourTermModel,
        plus: Sequence[int],
        minus: Sequence[int],
        candidates: Indices,
        score_all: bool = False,
    ) -> dict[str, Floats]:
        """Return `model`'s features of `candidates`, or with `score_all` of every subreddit."""
        terms = [plus[0], minus[0], plus[1]]
        term_vectors = self._get_vectors(terms)
        candidate_vectors = self._get_vectors(candidates)
        minus_vector = term_vectors[1]
        categories = [
            self._find_category(
                term, _project_out(vector, minus_vector), candidates, candidate_vectors
            )
            for term, vector in zip(plus, term_vectors[::2], strict=True)
        ]
        targets = np.array([*term_vectors, *map(self.blend_with_peers, terms), *categories])
        subreddits = np.arange(self._vectors.shape[0]) if score_all else candidates
        vectors = self._vectors if score_all else candidate_vectors
        cosines = np.ascontiguousarray((vectors @ targets.T).T)
        overlaps = None
        if (pair_counts := self._pair_counts) is not None:
            overlaps = np.array(
                [self._compute_overlaps(pair_counts, term, subreddits) for term in terms]
            )
        pair_cosines = (term_vectors[::2] @ minus_vector)[:, None]
        activity = ActivitySimilarities(
            cosines[:3], cosines[3:6], cosines[6:], pair_cosines, overlaps
        )
        return model.compute_features(terms, subreddits, activity, self._user_counts)

    def _find_candidates(self, plus: Sequence[int]) -> Indices:
        """Return the sorted union of the candidates of the `plus` terms."""
        # On a few hundred values, this is several times as fast as `np.unique`.
        rows = np.sort(np.concatenate([get_row_columns(self._candidates, term) for term in plus]))
        return np.concatenate([rows[:1], rows[1:][rows[1:] != rows[:-1]]])

    def _get_vectors(self, subreddits: Indices | Sequence[int]) -> Floats:
        """Return a dense array of shape (len(subreddits), dimension_count)."""
        return _get_dense_rows(self._vectors, subreddits)

    def _compute_targets(
        self,
        plus: Sequence[int],
        minus: Sequence[int],
        candidates: Indices,
        candidate_vectors: Floats,
    ) -> list[Floats]:
        """Return a unit target vector for each `plus` term.

        By default the target is the term's vector blended with its peers. Each `minus` term
        replaces the target of the most similar `plus` term: in A - B + C, that of A.
        """
        targets = [self.blend_with_peers(term) for term in plus]
        if not minus:
            return targets
        residuals = list(self._get_vectors(plus))
        for minus_vector in self._get_vectors(minus):
            cosines = [float(residual @ minus_vector) for residual in residuals]
            term_index = cosines.index(max(cosines))
            residuals[term_index] = _project_out(residuals[term_index], minus_vector)
            targets[term_index] = self._find_category(
                plus[term_index], residuals[term_index], candidates, candidate_vectors
            )
        return targets

    def _find_category(
        self, term: int, residual: Floats, candidates: Indices, candidate_vectors: Floats
    ) -> Floats:
        """Return the unit vector halfway between `residual` and the weighted centroid of its hubs.

        The hubs are the large candidates, other than `term`, that are most similar to `residual`.
        """
        other_mask = candidates != term
        hub_scores = candidate_vectors @ residual * self.hub_weights.take(candidates) * other_mask
        hub_indices = np.argsort(hub_scores)[-self._config.hub_count :]
        hub_vectors = candidate_vectors.take(hub_indices, axis=0)
        centroid = _normalize_vector(np.maximum(hub_scores.take(hub_indices), 0) @ hub_vectors)
        return _normalize_vector(residual + centroid)

    def _score_subreddits(
        self,
        plus: Sequence[int],
        minus: Sequence[int],
        targets: list[Floats],
        subreddits: Indices,
        vectors: Floats | csr_array,
    ) -> Floats:
        """Return the score of each of `subreddits`, whose vectors are the rows of `vectors`."""
        config = self._config
        scores = self.size_discounts[subreddits]  # Indexing by an array copies.
        for target in targets:
            scores *= np.maximum(vectors @ target, 0) + config.cosine_floor
        for term in minus:
            scores /= np.maximum(vectors @ self.blend_with_peers(term), 0) / config.minus_floor + 1
        # User overlap applies only to a sum: in A - B + C the answer need not share users with A.
        if self._pair_counts is not None and len(set(plus)) > 1 and not minus:
            for term in plus:
                overlaps = self._compute_overlaps(self._pair_counts, term, subreddits)
                scores *= overlaps**config.pair_count_power
        return np.asarray(scores ** (1 / len(plus)))

    def _compute_overlaps(self, pair_counts: csr_array, term: int, subreddits: Indices) -> Floats:
        """Return the smoothed cosine between the user sets of `term` and of each of `subreddits`.

        It is (shared users + `pair_count_prior`) / sqrt(product of user counts), at most 1.
        """
        entries = get_row_slice(pair_counts, term)
        counts = np.full(pair_counts.shape[1], self._config.pair_count_prior, np.float32)
        counts[pair_counts.indices[entries]] += pair_counts.data[entries]
        products = self._user_counts[subreddits].astype(np.float32) * self._user_counts.item(term)
        return np.asarray(np.minimum(counts[subreddits] / np.sqrt(products), 1))

    def estimate_confidence(
        self, plus: Sequence[int], minus: Sequence[int], matches: ScoredSubreddits, index: int
    ) -> float:
        """Return the probability that the match at `index` of `matches` is correct.

        With one `plus` term there are no labelled cases to fit a model on. The value is then the
        match's relative margin, times the fraction of the top results that `minus` changed.
        """
        margin = matches.compute_margin(index)
        if len(set(plus)) > 1:
            features = self.compute_confidence_features(plus, minus, matches, index)
            weights = self._confidence_weights
            if model := self._select_four_term_model(plus, minus):
                weights = confidence.FOUR_TERM_WEIGHTS[model.data_kind]
            return confidence.estimate_confidence(features, weights, margin)
        relative_margin = -expm1(-margin)  # 1 - second score / first score
        if not minus:
            return relative_margin
        baseline_matches = self.solve_analogy(plus, []).exclude_subreddits([*plus, *minus])
        # Both have the candidates of `plus`, so their indices are comparable.
        top_indices = select_top_k(matches.scores, confidence.COMPARED_RESULT_COUNT)
        baseline_top_indices = select_top_k(
            baseline_matches.scores, confidence.COMPARED_RESULT_COUNT
        )
        changed_mask = np.isin(top_indices, baseline_top_indices, invert=True)
        return relative_margin * float(changed_mask.mean())

    def compute_confidence_features(
        self, plus: Sequence[int], minus: Sequence[int], matches: ScoredSubreddits, index: int
    ) -> ConfidenceFeatures:
        """Return the features of the match at `index`. `plus` needs two or more distinct terms."""
        subreddit = matches.subreddits.item(index)
        (vector,) = self._get_vectors([subreddit])
        min_cosine = min(float(vector @ self.blend_with_peers(term)) for term in plus)
        min_cosine_z = max(min_cosine, 0) * sqrt(len(vector))
        term_vectors = self._get_vectors(sorted(set(plus)))
        term_cosine = max(float(first @ second) for first, second in combinations(term_vectors, 2))
        margin, list_margin = matches.compute_margins(index, [2, confidence.COMPARED_RESULT_COUNT])
        pair_support = 1.0
        if self._pair_counts is not None:
            # A term with few pairs has nearly the vector of its large neighbours, which then have
            # a wide margin whether or not they are correct.
            pair_counts = (
                len(get_row_columns(self._pair_counts, term)) for term in (*plus, *minus)
            )
            pair_count = max(min(pair_counts), 1)
            pair_support = pair_count / (pair_count + confidence.HALF_SUPPORT_PAIR_COUNT)
        log_discount = log(self.size_discounts.item(subreddit)) / len(plus)
        return ConfidenceFeatures(
            intercept=1,
            log_margin=log(margin + confidence.MARGIN_FLOOR),
            log_list_margin=log(list_margin + confidence.MARGIN_FLOOR),
            log_score=log(matches.scores.item(index)) - log_discount,
            log_min_cosine_z=log(min_cosine_z + confidence.COSINE_Z_FLOOR),
            term_cosine=max(term_cosine, 0),
            has_minus=bool(minus),
            log_pair_support=log(pair_support),
        )

    def get_site_config(self) -> dict[str, Any]:
        """Return the constants that `web/arithmetic.js` reads, by these keys."""
        model = self.four_term_model
        return self._config.model_dump() | {
            "four_term": model and model.get_site_config(),
            "confidence_weights": self._confidence_weights._asdict(),
            "compared_result_count": confidence.COMPARED_RESULT_COUNT,
            "half_support_pair_count": confidence.HALF_SUPPORT_PAIR_COUNT,
            "margin_floor": confidence.MARGIN_FLOOR,
            "cosine_z_floor": confidence.COSINE_Z_FLOOR,
            "tie_margin": confidence.TIE_MARGIN,
            "uncontested_margin": UNCONTESTED_MARGIN,
            "max_confidence": MAX_CONFIDENCE,
        }


def _get_dense_rows(vectors: Floats | csr_array, rows: Indices | Sequence[int]) -> Floats:
    if isinstance(vectors, np.ndarray):
        return vectors.take(rows, axis=0)
    return np.asarray(vectors[np.asarray(rows)].toarray())


def _blend_with_peers(
    vectors: Floats | csr_array, peers: csr_array, peer_weight: float, term: int
) -> Floats:
    """Return normalize(vector of `term` + `peer_weight` * unit centroid of its peers)."""
    entries = get_row_slice(peers, term)
    peer_vectors = _get_dense_rows(vectors, peers.indices[entries])
    centroid = _normalize_vector(peers.data[entries] @ peer_vectors)
    (vector,) = _get_dense_rows(vectors, [term])
    return _normalize_vector(vector + peer_weight * centroid)


def _project_out(vector: Floats, minus_vector: Floats) -> Floats:
    """Return the residual normalize(A - max(A . B, 0) * B) of A = `vector`, B = `minus_vector`."""
    return _normalize_vector(vector - max(float(vector @ minus_vector), 0) * minus_vector)


def _normalize_vector(vector: Floats) -> Floats:
    """Scale `vector` to unit length, or to zero if its norm is at most `MIN_VECTOR_NORM`."""
    norm = sqrt(vector.dot(vector))
    return vector * (1 / norm if norm > MIN_VECTOR_NORM else 0)


def compute_size_weights(user_counts: Numbers, exponent: float) -> Floats:
    """Return `user_counts` ** `exponent`, with 0 where the count is 0.

    A count is 0 after `forget` has removed the subreddit's last user.
    """
    return np.asarray(np.maximum(user_counts, 1).astype(np.float32) ** exponent * (user_counts > 0))

"""Computes one user's candidates and their features. Training and serving both use this code.

The head is the `head_size` largest subreddits, for which EASE has a dense weight matrix. The tail
is the rest, with a sparse one.
"""

from typing import NamedTuple

import numpy as np

from subatlas.arrays import NO_INDEX, Floats, Ints, get_row_columns, get_row_slice, select_top_k
from subatlas.kernels import as_readonly
from subatlas.models.recommenders.base import RankingQuery
from subatlas.models.recommenders.hybrid.candidates import (
    FirstStageWeights,
    UserContext,
    compute_ease_contributions,
    find_candidates,
    gather_user_subreddits,
)
from subatlas.models.recommenders.hybrid.feature_kernels import FeatureTables, compute_features
from subatlas.models.recommenders.hybrid.features import list_feature_names
from subatlas.models.recommenders.hybrid.model import (
    HybridConfig,
    HybridFactors,
    HybridHead,
    HybridTail,
    HybridTextVectors,
    HybridTopics,
    NameSimilarities,
)
from subatlas.models.recommenders.hybrid.properties import LOG_POPULARITY
from subatlas.models.text.keywords import KeywordModel
from subatlas.models.training import UserHistory

MAX_SUBREDDITS_PER_NEIGHBOUR = 50
"""The maximum number of subreddits that are read for each reply neighbour."""
_EMPTY_INDICES = np.zeros(0, np.int32)


class TextSections(NamedTuple):
    """The sections that the text features read."""

    topics: HybridTopics
    keyword_model: KeywordModel


class FeatureSections(NamedTuple):
    """The sections that only the ranker's features read. Without one, its features are 0."""

    names: NameSimilarities
    text: TextSections | None = None
    text_vectors: HybridTextVectors | None = None
    factors: HybridFactors | None = None


class CandidateSet(NamedTuple):
    """One user's candidates.

    Only the first `features.shape[1]` have features, and go to the ranker. Any others are there to
    fill a long list, in the first stage's order.
    """

    user_context: UserContext
    subreddits: Ints
    scores: Floats
    """The EASE score of each of `subreddits`."""
    popular_count: int
    """How many of the first `subreddits` are among the most popular."""
    features: Floats
    """The ranker's input, with shape (feature_count, ranked candidate count)."""
    pair_values: Floats
    """Each `PairValue`, such as a cosine, between each history subreddit and ranked candidate."""
    pooling_weights: Floats
    """For each `Pooling`, the weights that reduce `pair_values` over the history to a feature."""


class CandidateScorer:
    """Holds the trained tables in the form that the kernels accept, and calls the kernels."""

    def __init__(
        self,
        head: HybridHead,
        tail: HybridTail,
        sections: FeatureSections,
        user_history: UserHistory | None,
        popular_subreddits: Ints,
        config: HybridConfig,
    ) -> None:
        """Prepare the tables.

        `user_history` supplies the times, replies and keywords of known users, and is None if the
        snapshot has no users.
        """
        self.feature_names = list_feature_names(tail.property_names)
        self._config = config
        self._user_history = user_history
        self._popular_subreddits = as_readonly(popular_subreddits, np.int32)
        self._weights = FirstStageWeights(
            head_weights=as_readonly(head.weights, np.int16),
            head_weight_step=head.weight_step,
            tail_indptr=as_readonly(tail.weights.indptr, np.int32),
            tail_indices=as_readonly(tail.weights.indices, np.int32),
            tail_weights=as_readonly(tail.weights.data, np.float32),
            reply_neighbour_weight=config.reply_neighbour_weight,
        )
        empty_table = np.zeros((0, 0))
        text_sections = sections.text
        factors = sections.factors
        text_vectors = sections.text_vectors.vectors if sections.text_vectors else empty_table
        topic_vectors = text_sections.topics.vectors if text_sections else empty_table
        word_vectors = (
            text_sections.keyword_model.compute_unit_vectors() if text_sections else empty_table
        )
        subreddit_keywords = text_sections.keyword_model.keywords if text_sections else empty_table
        log_popularity = tail.properties[:, tail.property_names.index(LOG_POPULARITY)]
        self.tables = FeatureTables(
            head_overlaps=as_readonly(head.overlaps, np.uint16),
            head_cosines=as_readonly(head.cosines, np.int8),
            tail_overlaps=as_readonly(tail.overlaps, np.float32),
            name_indptr=as_readonly(sections.names.cosines.indptr, np.int32),
            name_indices=as_readonly(sections.names.cosines.indices, np.int32),
            name_cosines=as_readonly(sections.names.cosines.data, np.float32),
            factor_vectors=as_readonly(factors.vectors if factors else empty_table, np.int8),
            factor_steps=as_readonly(factors.steps if factors else np.zeros(0), np.float32),
            text_vectors=as_readonly(text_vectors, np.int8),
            popular_count=len(popular_subreddits),
            subreddit_norms=as_readonly(tail.subreddit_norms, np.float32),
            properties=as_readonly(tail.properties, np.float32),
            log_popularity=as_readonly(log_popularity, np.float32),
            topic_vectors=as_readonly(topic_vectors, np.float32),
            word_vectors=as_readonly(word_vectors, np.float32),
            subreddit_keywords=as_readonly(subreddit_keywords, np.int32),
        )
        if user_history:
            self._activity_indptr = as_readonly(user_history.activity.indptr, np.int32)
            self._activity_indices = as_readonly(user_history.activity.indices, np.int32)

    def run_first_stage(self, query: RankingQuery) -> tuple[UserContext, Ints, Floats, int]:
        """Return the first four fields of a `CandidateSet`, without computing features."""
        user_context = self._build_user_context(query)
        subreddits, scores, popular_count = find_candidates(
            self._weights,
            user_context,
            query.subreddits,
            query.score_multipliers,
            self._popular_subreddits,
            # A long list needs spare candidates, to replace those that lack evidence.
            max(query.k + self._config.candidate_count // 2, self._config.candidate_count),
        )
        return user_context, subreddits, scores, popular_count

    def generate_candidates(self, query: RankingQuery) -> CandidateSet:
        """Run the first stage for `query`, and compute the features that the ranker needs."""
        user_context, subreddits, scores, popular_count = self.run_first_stage(query)
        ranked_count = popular_count + self._config.candidate_count
        # The first score after the popular candidates: the denominator of `relative_ease_score`.
        reference_score = scores.item(popular_count) if popular_count < len(scores) else 1.0
        features, pair_values, pooling_weights = compute_features(
            self._weights,
            self.tables,
            user_context,
            subreddits[:ranked_count],
            scores[:ranked_count],
            reference_score,
        )
        return CandidateSet(
            user_context, subreddits, scores, popular_count, features, pair_values, pooling_weights
        )

    def compute_contributions(self, user_context: UserContext, targets: Ints) -> Floats:
        """Return the terms of each target's EASE score, with shape (len(targets), history_size)."""
        subreddit_count = len(self.tables.subreddit_norms)
        return compute_ease_contributions(self._weights, user_context, targets, subreddit_count)

    def _build_user_context(self, query: RankingQuery) -> UserContext:
        """Combine the history in `query` with a known user's times, replies and keywords."""
        subreddits = query.subreddits
        counts = query.counts
        ages = np.zeros(len(subreddits), np.float32)
        neighbour_count = 0
        sample_size = 0
        neighbour_subreddits = _EMPTY_INDICES
        keywords = _EMPTY_INDICES

        user_history = self._user_history
        if user_history and query.user != NO_INDEX:
            if user_history.last_seen is not None:
                row_slice = get_row_slice(user_history.activity, query.user)
                last_seen = user_history.last_seen[row_slice]
                # A query subreddit that is not in the stored row is a new visit, so its age is 0.
                stored_subreddits = user_history.activity.indices[row_slice]
                indices = stored_subreddits.searchsorted(subreddits).clip(max=len(last_seen) - 1)
                is_stored = stored_subreddits[indices] == subreddits
                ages[:] = (last_seen.max() - last_seen[indices]) * is_stored
            if user_history.replies is not None:
                neighbours = get_row_columns(user_history.replies, query.user)
                neighbour_count = len(neighbours)
                sample_size = min(neighbour_count, self._config.max_reply_neighbour_count)
                neighbour_subreddits = gather_user_subreddits(
                    neighbours[:sample_size].astype(np.int32),
                    self._activity_indptr,
                    self._activity_indices,
                    MAX_SUBREDDITS_PER_NEIGHBOUR,
                )
            if user_history.keywords is not None:
                keywords = user_history.keywords[query.user].astype(np.int32)

        if len(subreddits) > self._config.max_history_size:
            most_active = select_top_k(counts, self._config.max_history_size)
            subreddits = subreddits[most_active]
            counts = counts[most_active]
            ages = ages[most_active]
        share_per_neighbour = 1 / max(sample_size, 1)
        return UserContext(
            subreddits,
            counts,
            ages,
            neighbour_count,
            neighbour_subreddits,
            share_per_neighbour,
            keywords,
        )

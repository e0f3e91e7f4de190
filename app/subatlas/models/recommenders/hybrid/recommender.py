"""`HybridRecommender`, which runs the two stages and assembles the recommendation list."""

from collections.abc import Iterator

import numpy as np

from subatlas.arrays import Floats, Indices, Ints, select_top_k
from subatlas.choices import MAX_K
from subatlas.kernels import as_readonly
from subatlas.models.embeddings.analogy import compute_size_weights
from subatlas.models.popularity import find_most_popular
from subatlas.models.recommenders.base import Ranking, RankingQuery, Recommender
from subatlas.models.recommenders.hybrid.attribution import compute_ranker_contributions
from subatlas.models.recommenders.hybrid.diversity import NO_DECAYS, SizeDecay, rerank_mmr
from subatlas.models.recommenders.hybrid.evidence import compute_evidence
from subatlas.models.recommenders.hybrid.features import FEATURE_GROUPS, PairValue
from subatlas.models.recommenders.hybrid.model import (
    HEAD_RNG_STREAM,
    HybridConfig,
    HybridFactors,
    HybridHead,
    HybridRanker,
    HybridTail,
    HybridTextVectors,
    HybridTopics,
    NameSimilarities,
)
from subatlas.models.recommenders.hybrid.proxies import needs_proxies, rank_with_proxies
from subatlas.models.recommenders.hybrid.ranker import (
    RankerNetwork,
    compute_input_gradients,
    get_feature_upper_bounds,
    predict,
)
from subatlas.models.recommenders.hybrid.scorer import (
    CandidateScorer,
    CandidateSet,
    FeatureSections,
    TextSections,
)
from subatlas.models.recommenders.hybrid.similarity import SimilarityTables, compute_max_similarity
from subatlas.models.recommenders.reasons import select_reasons
from subatlas.models.recommenders.steering import load_steering_kernels
from subatlas.models.text.keywords import KeywordModel, UserKeywords
from subatlas.models.training import TrainingData, UserHistory
from subatlas.snapshot.reader import SectionReader
from subatlas.snapshot.schema import Section
from subatlas.snapshot.sections import Activity, Replies

MIN_LISTED_EVIDENCE = 0.2
"""In a large data set, a candidate with less evidence is not listed."""
LARGE_DATA_USER_COUNT = 200
"""A data set is large if each of its most popular subreddits has this many users."""
MAX_DROPPED_SHARE = 0.1
"""If more of the ranked candidates lack evidence, a long list does not go on to weaker ones."""
COLD_START_CANDIDATE_COUNT = 400
COLD_START_DIVERSITY_STRENGTH = 50.0


class HybridRecommender(Recommender):
    """Retrieves candidates with EASE, and orders them with a learned ranker."""

    def __init__(self, snapshot: SectionReader) -> None:
        super().__init__(snapshot)
        ranker = snapshot.open_section(HybridRanker)
        self._config = ranker.config
        self._has_ranker = bool(ranker.feature_names)

        # Open only the optional sections that the ranker's features read.
        feature_groups = {FEATURE_GROUPS.get(name) for name in ranker.feature_names}
        text_sections = None
        if "text" in feature_groups:
            text_sections = TextSections(
                snapshot.open_section(HybridTopics), snapshot.open_section(KeywordModel)
            )
        user_history = None
        if snapshot.has_section(Activity):
            user_history = UserHistory(
                activity=snapshot.open_section(Activity).counts,
                last_seen=snapshot.open_section(Activity).last_seen
                if "recency" in feature_groups
                else None,
                replies=snapshot.open_section(Replies).counts
                if "graph" in feature_groups
                else None,
                keywords=snapshot.open_section(UserKeywords).keywords if text_sections else None,
            )

        # No public snapshot has factors, since they are fitted on pairs with few shared users.
        has_factors = snapshot.has_section(HybridFactors) and snapshot.min_shared_users == 1

        head = snapshot.open_section(HybridHead)
        tail = snapshot.open_section(HybridTail)
        self._head_cosines = as_readonly(head.cosines, np.int8)
        self._similarity_tables = SimilarityTables(
            self._head_cosines,
            as_readonly(tail.weights.indptr, np.int32),
            as_readonly(tail.weights.indices, np.int32),
            as_readonly(tail.overlaps, np.float32),
        )
        self.scorer = CandidateScorer(
            head,
            tail,
            FeatureSections(
                snapshot.open_section(NameSimilarities),
                text_sections,
                snapshot.open_section(HybridTextVectors) if "encoder" in feature_groups else None,
                snapshot.open_section(HybridFactors) if has_factors else None,
            ),
            user_history,
            find_most_popular(snapshot.user_counts),
            ranker.config,
        )
        self._network = RankerNetwork.from_section(ranker, self.scorer.feature_names)
        self._feature_upper_bounds = get_feature_upper_bounds(ranker, self.scorer.feature_names)
        # In a small data set, a single shared user is still a better guess than popularity.
        popular_user_counts = snapshot.user_counts[find_most_popular(snapshot.user_counts)]
        is_large = popular_user_counts.min(initial=LARGE_DATA_USER_COUNT) >= LARGE_DATA_USER_COUNT
        self._min_evidence = MIN_LISTED_EVIDENCE if is_large else 0
        self._size_decay = SizeDecay(snapshot.user_counts)
        min_user_count = snapshot.user_counts.min(initial=np.iinfo(np.int32).max).clip(min=1)
        self._size_discounts = compute_size_weights(
            snapshot.user_counts / min_user_count, ranker.config.size_power
        )

    @staticmethod
    def train(training_data: TrainingData) -> Iterator[Section]:
        """Yield the model's sections. The caller must store each before requesting the next."""
        from subatlas.models.recommenders.hybrid.table_training import train_on_overlap_table
        from subatlas.models.recommenders.hybrid.training import train_hybrid

        config = HybridConfig(head_size=training_data.settings.hybrid_head)
        if training_data.overlap_table:
            rng = training_data.create_rng(HEAD_RNG_STREAM)
            yield from train_on_overlap_table(training_data.overlap_table, config, rng)
        else:
            yield from train_hybrid(training_data, config)

        # Run one query, so that Numba compiles and caches the kernels before any server starts.
        subreddit_count = len(training_data.snapshot.user_counts)
        warm_up_query = RankingQuery(
            np.zeros(1, np.int32),
            np.ones(1, np.float32),
            MAX_K,
            np.ones(subreddit_count, np.float32),
        )
        recommender = HybridRecommender(training_data.snapshot)
        recommender.rank(warm_up_query)
        load_steering_kernels(recommender)

    @staticmethod
    def refresh_sections(
        training_data: TrainingData, previous_snapshot: SectionReader
    ) -> Iterator[Section]:
        from subatlas.models.recommenders.hybrid.refresh import refresh_hybrid

        return refresh_hybrid(training_data, previous_snapshot)

    def rank(self, query: RankingQuery) -> Ranking:
        """Return up to `query.k` subreddits, scored by the ranker's softmax probabilities."""
        if not self._has_ranker:
            return self._rank_by_first_stage(query)
        text_vectors = self.scorer.tables.text_vectors
        if len(text_vectors) and needs_proxies(query.subreddits, self.snapshot.user_counts):
            return rank_with_proxies(query, self._rank_candidates, text_vectors)
        return self._rank_candidates(query)

    def _rank_candidates(self, query: RankingQuery) -> Ranking:
        """Run both stages for `query`."""
        candidates = self.scorer.generate_candidates(query)
        ranked_count = candidates.features.shape[1]
        if not ranked_count:
            return Ranking.from_scores(candidates.subreddits, candidates.scores)
        ranked_subreddits = candidates.subreddits[:ranked_count]

        clipped_features = np.minimum(candidates.features, self._feature_upper_bounds)
        probabilities, preactivations = predict(self._network, clipped_features)
        evidence_scores = compute_evidence(
            self.scorer.tables,
            candidates.user_context.subreddits,
            ranked_subreddits,
            candidates.pair_values[PairValue.OVERLAP],
        )
        probabilities *= evidence_scores * (evidence_scores >= self._min_evidence)
        probabilities *= query.score_multipliers.take(ranked_subreddits)
        selected_indices, scores = self._select_results(ranked_subreddits, probabilities, query)

        gradients = compute_input_gradients(self._network, preactivations, selected_indices)
        contributions = compute_ranker_contributions(
            candidates.features,
            candidates.pair_values,
            candidates.pooling_weights,
            gradients,
            selected_indices,
        )
        reasons = select_reasons(contributions, candidates.user_context.subreddits)
        ranking = Ranking(ranked_subreddits.take(selected_indices), scores, reasons)
        result_count = len(selected_indices)
        if result_count == query.k or result_count < (1 - MAX_DROPPED_SHARE) * ranked_count:
            return ranking
        return self._append_unranked_candidates(ranking, candidates, query)

    def _select_results(
        self, candidates: Ints, scores: Floats, query: RankingQuery
    ) -> tuple[Ints, Floats]:
        """Return the indices and scores of the top `query.k` `candidates`, under its novelty."""
        strength = self._config.diversity_strength * query.novelty
        decays = self._size_decay.compute_decays(candidates, query.novelty, len(query.subreddits))
        return rerank_mmr(candidates, scores, self._head_cosines, strength, decays, query.k)

    def _append_unranked_candidates(
        self, ranking: Ranking, candidates: CandidateSet, query: RankingQuery
    ) -> Ranking:
        """Extend `ranking` with the `candidates` that the ranker did not score.

        They keep the first stage's order and reasons. Their scores are rescaled to continue from
        the last score of `ranking`, so that the whole list is in descending order.
        """
        ranked_count = candidates.features.shape[1]
        appended = slice(ranked_count, ranked_count + query.k - len(ranking.subreddits))
        subreddits = candidates.subreddits[appended]
        ease_scores = candidates.scores * query.score_multipliers.take(candidates.subreddits)
        relative_scores = ease_scores[appended] / ease_scores[ranked_count - 1]
        last_score = ranking.scores[-1]
        scores = (last_score * relative_scores).clip(max=last_score)
        contributions = self.scorer.compute_contributions(candidates.user_context, subreddits)
        reasons = select_reasons(contributions, candidates.user_context.subreddits)
        return ranking.concatenate_with(Ranking(subreddits, scores, reasons))

    def _rank_by_first_stage(self, query: RankingQuery) -> Ranking:
        """Rank by EASE's score times a size discount, for a snapshot that has no ranker."""
        multipliers = query.score_multipliers * self._size_discounts
        discounted_query = RankingQuery(
            query.subreddits, query.counts, query.k, multipliers, query.user, query.novelty
        )
        user_context, candidates, ease_scores, _ = self.scorer.run_first_stage(discounted_query)
        ease_scores *= multipliers[candidates]
        selected_indices, scores = self._select_results(candidates, ease_scores, query)
        subreddits = candidates[selected_indices]
        contributions = self.scorer.compute_contributions(user_context, subreddits)
        return Ranking(subreddits, scores, select_reasons(contributions, user_context.subreddits))

    def rank_cold_start(self, query: RankingQuery) -> Ranking:
        """Return large subreddits, reranked by MMR so that they cover different topics."""
        popularity = np.sqrt(self.snapshot.user_counts, dtype=np.float32) * query.score_multipliers
        candidates = select_top_k(popularity, COLD_START_CANDIDATE_COUNT).astype(np.int32)
        probabilities = popularity[candidates] / popularity[candidates].sum()
        selected_indices, scores = rerank_mmr(
            candidates,
            probabilities,
            self._head_cosines,
            COLD_START_DIVERSITY_STRENGTH,
            NO_DECAYS,
            query.k,
        )
        return Ranking.from_scores(candidates[selected_indices], scores)

    def compute_max_similarity(self, subreddits: Indices) -> Floats:
        return compute_max_similarity(self._similarity_tables, as_readonly(subreddits, np.int32))

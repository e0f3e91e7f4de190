"""Topic search, which combines lexical matches, text similarity and popularity."""

from functools import cached_property
from threading import Lock

import numpy as np

from subatlas.arrays import Floats, Indices, Mask, get_row_slice, select_top_k
from subatlas.models.embeddings.svd import SvdModel
from subatlas.models.safety.topics import TONE_TOPICS, Topic, match_topics
from subatlas.models.text.encoder import TextEncoder, open_text_encoder
from subatlas.models.text.stop_words import TOPIC_STOP_WORDS
from subatlas.models.topics import TopicIndex
from subatlas.query import responses
from subatlas.query.lexical_search import LexicalSearch, Matches, list_content_words
from subatlas.query.requests import TopicRequest
from subatlas.query.semantic_search import SemanticIndex
from subatlas.query.visibility import SearchScope, Visibility, select_top_visible
from subatlas.snapshot.reader import Snapshot
from subatlas_loaders.common.terms import list_name_spellings, split_words

SIZE_WEIGHT = 0.04
"""The weight of log(user count), relative to the text similarity."""
LEXICAL_WEIGHT = 0.08
SINGLE_WORD_LEXICAL_WEIGHT = 0.2
"""The weight of the lexical score, as a fraction of the best one."""
NAME_BONUS = 0.05
"""Added for the subreddit whose name is the query."""
MIN_SIMILARITY = 0.15
MIN_RELATIVE_SIMILARITY = 0.55
MIN_RELATIVE_LEXICAL_SCORE = 0.5
"""A result needs `MIN_SIMILARITY` and `MIN_RELATIVE_SIMILARITY` of the best similarity. For a
query of one word, or a subreddit without a vector, this fraction of the best lexical score is
enough."""
HELP_MIN_SIMILARITY = 0.35
HELP_RELATIVE_SIMILARITY = 0.8
SUPPORT_RELATIVE_SIMILARITY = 0.33
UNSPECIFIC_SUPPORT_RELATIVE_SIMILARITY = 0.65
"""In a search for help, one of `SearchScope.support_rows` needs only one of these fractions of the
best one's similarity, and an advice community `ADVICE_MIN_SIMILARITY`. Any other subreddit needs
the two stricter values above."""
ADVICE_MIN_SIMILARITY = 0.22
AMBIGUOUS_MIN_SIMILARITY = 0.3
AMBIGUOUS_RELATIVE_SIMILARITY = 0.65
"""In a search that may seek help, a result needs this fraction of the best similarity, and unless
it is a support or advice community, `AMBIGUOUS_MIN_SIMILARITY`."""
SUPPORT_BASE_SCORE = 0.1
"""Without a query vector, a support community for the help sought gets this lexical score more."""
SUPPORT_SIZE_FACTOR = 0.6
"""A support community gets this much more of its size prior: a larger one is likelier to answer."""
LEXICAL_CANDIDATE_COUNT = 200
STRICT_TOPICS = TONE_TOPICS | Topic.APPEARANCE
STRICT_MIN_SIMILARITY = 0.3
"""Without `include_sensitive`, a subreddit with one of these topics needs this similarity of its
own text. A query that matches nothing well, such as unrecognised distress, would otherwise get
popular mockery through that subreddit's neighbours."""


class TopicSearchService:
    """Ranks subreddits for a text. Without a text encoder, it matches words only."""

    def __init__(self, snapshot: Snapshot, visibility: Visibility) -> None:
        self._snapshot = snapshot
        self._visibility = visibility
        self._lexical_search = LexicalSearch(snapshot, visibility)
        self._loading_lock = Lock()

    def search_topic(self, request: TopicRequest) -> responses.TopicResponse:
        """Return the visible subreddits that best match `request.q`, or none if nothing matches."""
        visibility = self._visibility
        self._snapshot.open_section(TopicIndex)  # Raises if the step was skipped.
        query_vector = self._encode_query(request.q)
        scope = visibility.compute_search_scope(request, request.q, query_vector)
        hidden_mask = scope.hidden_mask
        # Hidden subreddits are scored too, for `held_back`.
        eligible_mask = self._listed_mask | ~hidden_mask
        rows, scores = self._lexical_search.find_matches(request.q, eligible_mask)
        matches = Matches(rows, scores * self._popularity_factors[rows])
        if query_vector is None or not self._has_known_words(request.q):
            matches = self._add_support_rows(self._propagate_scores(matches, hidden_mask), scope)
        else:
            matches = self._combine_scores(request, query_vector, matches, scope)
        rows, scores = matches if scope.is_ambiguous else _promote_rows(matches, scope.support_rows)

        top_indices, held_back_count = select_top_visible(scores, hidden_mask[rows], request.k)
        result_rows = rows[top_indices]
        user_counts = self._snapshot.user_counts[result_rows].tolist()
        return responses.TopicResponse(
            snapshot=self._snapshot.manifest.id,
            q=request.q,
            seeks_help=bool(len(scope.support_rows)) and not scope.is_ambiguous,
            held_back=held_back_count,
            results=visibility.build_results(result_rows, scores[top_indices], users=user_counts),
        )

    def _encode_query(self, text: str) -> Floats | None:
        """Return the unit vector of `text`, or None if the encoder is absent or gives zero."""
        with self._loading_lock:
            encoder = self._encoder
        if encoder is None:
            return None
        query_vector = encoder.encode_query(text)
        return query_vector if query_vector.any() else None

    def _has_known_words(self, text: str) -> bool:
        """Return whether the vector of `text` may be used for ranking.

        Random letters have a vector too, which is as close to some name as that of a real match. So
        the encoder must know a word, and it or the lexical index must know half of them.
        """
        encoder = self._encoder
        words = [word for word in split_words(text) if word not in TOPIC_STOP_WORDS]
        unknown_words = [word for word in words if not (encoder and encoder.is_known_word(word))]
        if len(unknown_words) == len(words):
            return False
        if 2 * sum(not self._lexical_search.has_word(word) for word in unknown_words) > len(words):
            return False
        return not self._visibility.forgotten_users.may_match_text_vectors(text)

    def _combine_scores(
        self,
        request: TopicRequest,
        query_vector: Floats,
        lexical_matches: Matches,
        scope: SearchScope,
    ) -> Matches:
        """Score the best lexical matches and semantic candidates, and `scope.support_rows`."""
        text = request.q
        support_rows = scope.support_rows
        with self._loading_lock:
            index = self._semantic_index
        top_indices = select_top_k(lexical_matches.scores, LEXICAL_CANDIDATE_COUNT)
        lexical_rows = lexical_matches.rows[top_indices]
        candidate_rows = [lexical_rows, index.find_candidates(query_vector), support_rows]
        rows = np.unique(np.concatenate(candidate_rows), sorted=True)
        lexical_scores = np.zeros(len(rows), np.float32)
        lexical_scores[rows.searchsorted(lexical_rows)] = lexical_matches.scores[top_indices]
        lexical_scores /= lexical_scores.max(initial=0) or 1

        named_mask = np.zeros(len(rows), bool)
        for spelling in list_name_spellings(text):
            if (named_row := self._snapshot.subreddits.find_index(spelling)) is not None:
                named_mask |= rows == named_row

        similarities = index.compute_similarities(query_vector, rows).clip(min=0)
        support_mask = np.isin(rows, support_rows)
        # A support community is known to be on topic, so its neighbours may only raise its score.
        similarities[support_mask] = np.maximum(
            similarities[support_mask], index.compute_own_similarities(query_vector, support_rows)
        )
        lexical_mask = lexical_scores >= MIN_RELATIVE_LEXICAL_SCORE
        is_single_word = len(list_content_words(text)) == 1
        if not is_single_word:
            # One shared word is no match: r/StarWars is not about "telescopes and stars".
            lexical_mask &= ~index.has_vectors(rows)
        advice_mask = self._visibility.advice_mask[rows]
        match_mask = _select_similar(similarities, support_mask, advice_mask, scope)
        if not request.include_sensitive:
            strict_mask = match_topics(self._visibility.topic_bits[rows], STRICT_TOPICS)
            own_similarities = index.compute_own_similarities(query_vector, rows[strict_mask])
            match_mask[strict_mask] &= own_similarities >= STRICT_MIN_SIMILARITY
        if not scope.is_ambiguous:
            match_mask |= lexical_mask
        match_mask |= named_mask
        if scope.is_specific:
            # The largest is the likeliest to answer, however its description is worded.
            match_mask[rows.searchsorted(support_rows[:1])] = True
        elif not (
            scope.is_ambiguous and (match_mask & ~support_mask & ~scope.hidden_mask[rows]).any()
        ):
            match_mask |= support_mask & advice_mask  # Support for a problem of any kind.
        lexical_weight = SINGLE_WORD_LEXICAL_WEIGHT if is_single_word else LEXICAL_WEIGHT
        scores = similarities + lexical_weight * lexical_scores + self._size_priors[rows]
        scores[named_mask] += NAME_BONUS
        scores[support_mask] += SUPPORT_SIZE_FACTOR * self._size_priors[support_rows]
        return Matches(rows[match_mask], scores[match_mask])

    def _add_support_rows(self, matches: Matches, scope: SearchScope) -> Matches:
        """Add to `matches` those of `scope.support_rows` that are relevant with no shared word."""
        support_rows = scope.support_rows
        if not scope.is_specific:
            support_rows = support_rows[self._visibility.advice_mask[support_rows]]
        if not len(support_rows):
            return matches
        rows = np.union1d(matches.rows, support_rows)
        scores = np.zeros(len(rows), np.float32)
        scores[rows.searchsorted(matches.rows)] = matches.scores
        scores[rows.searchsorted(support_rows)] += (
            SUPPORT_BASE_SCORE * self._popularity_factors[support_rows]
        )
        return Matches(rows, scores)

    def _propagate_scores(self, matches: Matches, hidden_mask: Mask) -> Matches:
        """Add part of the top scores of `matches` to those subreddits' nearest `svd` neighbours.

        This finds subreddits that describe the topic in other words. By default each of the top 3
        gives up to 40% of its score to 5 neighbours. A match in `hidden_mask` gives nothing.
        """
        if not self._snapshot.has_section(SvdModel):
            return matches
        config = self._snapshot.open_section(TopicIndex).config
        subreddit_neighbours = self._snapshot.open_section(SvdModel).neighbour_scores
        visible_scores = matches.scores * ~hidden_mask[matches.rows]
        source_indices = select_top_k(visible_scores, config.propagation_source_count)
        scores = np.zeros(len(hidden_mask), np.float32)
        for source_row, score in zip(
            matches.rows[source_indices].tolist(), visible_scores[source_indices], strict=True
        ):
            if source_row >= subreddit_neighbours.shape[0]:
                continue
            entries = get_row_slice(subreddit_neighbours, source_row)
            similarities = subreddit_neighbours.data[entries]
            top_indices = select_top_k(similarities, config.propagation_neighbour_count)
            if not len(top_indices):
                continue
            target_rows = subreddit_neighbours.indices[entries][top_indices]
            # The score is squared relative to the top score, so a weak match adds little.
            max_boost = config.propagation_fraction * score**2 / visible_scores[source_indices[0]]
            boosts = max_boost * similarities[top_indices] / similarities[top_indices[0]]
            scores[target_rows] = np.maximum(scores[target_rows], boosts)
        scores *= self._listed_mask
        scores[matches.rows] += matches.scores
        rows = np.flatnonzero(scores > 0)
        return Matches(rows, scores[rows])

    @cached_property
    def _encoder(self) -> TextEncoder | None:
        return open_text_encoder(self._snapshot)

    @cached_property
    def _semantic_index(self) -> SemanticIndex:
        return SemanticIndex(self._snapshot, self._visibility, self._size_priors)

    @cached_property
    def _listed_mask(self) -> Mask:
        return np.asarray(~(self._visibility.small_mask | self._visibility.absent_mask))

    @cached_property
    def _size_priors(self) -> Floats:
        return np.asarray(SIZE_WEIGHT * np.log(self._snapshot.user_counts.clip(min=1)), np.float32)

    @cached_property
    def _popularity_factors(self) -> Floats:
        """Each subreddit's user count relative to the largest, raised to a configured power."""
        user_counts = self._snapshot.user_counts
        exponent = self._snapshot.open_section(TopicIndex).config.size_power
        return np.asarray((user_counts / max(user_counts.max(), 1)) ** exponent, np.float32)


def _select_similar(
    similarities: Floats, support_mask: Mask, advice_mask: Mask, scope: SearchScope
) -> Mask:
    """Return the mask of the `similarities` that are high enough to be results.

    `support_mask` marks `scope.support_rows`. All arrays have equal shapes.
    """
    best_similarity = similarities.max(initial=0)
    if scope.is_ambiguous:
        help_mask = support_mask | advice_mask
        thresholds = np.where(help_mask, MIN_SIMILARITY, AMBIGUOUS_MIN_SIMILARITY)
        return np.asarray(
            similarities >= thresholds.clip(min=AMBIGUOUS_RELATIVE_SIMILARITY * best_similarity)
        )
    if not support_mask.any():
        threshold = max(MIN_SIMILARITY, MIN_RELATIVE_SIMILARITY * best_similarity)
        return np.asarray(similarities >= threshold)
    fraction = (
        SUPPORT_RELATIVE_SIMILARITY if scope.is_specific else UNSPECIFIC_SUPPORT_RELATIVE_SIMILARITY
    )
    thresholds = np.select(
        [support_mask, advice_mask],
        [fraction * similarities.max(initial=0, where=support_mask), ADVICE_MIN_SIMILARITY],
        max(HELP_MIN_SIMILARITY, HELP_RELATIVE_SIMILARITY * best_similarity),
    )
    if not scope.is_specific:  # The best may be for an unrelated problem.
        thresholds = thresholds.clip(min=MIN_SIMILARITY)
    return np.asarray(similarities >= thresholds)


def _promote_rows(matches: Matches, promoted_rows: Indices) -> Matches:
    """Raise the scores of those `matches` that are in `promoted_rows` above all the others."""
    if not len(promoted_rows):
        return matches
    promoted_mask = np.isin(matches.rows, promoted_rows)
    bonus = matches.scores.max(initial=0, where=~promoted_mask)
    return Matches(matches.rows, matches.scores + bonus * promoted_mask)

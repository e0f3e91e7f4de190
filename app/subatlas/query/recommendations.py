"""Recommendation queries.

A known user, a newcomer (a user who is not in the data) and a known user with extra likes all
become the same recommender input: an array of subreddits and an array of activity counts.
"""

import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from subatlas.arrays import NO_INDEX, Floats, Indices, Ints, Mask
from subatlas.errors import UnknownName, Unsupported
from subatlas.models.recommenders import load_recommender_class
from subatlas.models.recommenders.base import (
    Ranking,
    RankingQuery,
    Recommender,
    append_filler,
    promote_subreddits,
)
from subatlas.models.recommenders.knn import KnnRecommender
from subatlas.models.recommenders.steering import steer_weights
from subatlas.query import requests, responses
from subatlas.query.batch_results import build_error_result
from subatlas.query.histories import History, HistoryService
from subatlas.query.lookup import NameLookup
from subatlas.query.score_weights import OptionWeighter
from subatlas.query.visibility import Visibility, round_scores
from subatlas.snapshot.reader import Snapshot

BATCH_TIMEOUT_SECONDS = 20
MAX_CACHED_MASK_COUNT = 64
MAX_DISLIKED_DISMISSALS = 20
"""Only this many of the latest dismissals also demote similar subreddits."""


class ResolvedOptions(NamedTuple):
    """The part of a request's work that does not depend on the user."""

    options: requests.RecommendationOptions
    score_weights: Floats | None
    """The result of `OptionWeighter.compute_weights`."""
    disliked_rows: Ints
    unknown_names: list[str]
    """The names in `exclude` and `dislike` that are not in the data."""
    applies_visibility: bool
    """False in an evaluation, whose ground truth includes hidden subreddits, and no events."""


class RecommendationService:
    """Converts requests to recommender inputs, and rankings to responses."""

    def __init__(
        self,
        snapshot: Snapshot,
        visibility: Visibility,
        lookup: NameLookup,
        histories: HistoryService,
    ) -> None:
        self._snapshot = snapshot
        self._visibility = visibility
        self._lookup = lookup
        self._histories = histories
        self._weighter = OptionWeighter(snapshot)
        self._weights_by_mask_id: dict[int, tuple[Mask, Floats]] = {}
        self._recommender_by_model: dict[str, Recommender] = {}

    def recommend_for_user(
        self, request: requests.UserRecommendationRequest
    ) -> responses.UserRecommendationResponse:
        """Recommend subreddits from the activity and the events of `request.user`."""
        history = self._histories.resolve_history(request.user)
        results, unknown_names = self._recommend_subreddits(history, {}, request)
        return responses.UserRecommendationResponse(
            user=history.name,
            model=request.model,
            snapshot=self._snapshot.manifest.id,
            unknown=unknown_names,
            results=results,
        )

    def recommend_for_newcomer(
        self, request: requests.NewcomerRecommendationRequest
    ) -> responses.NewcomerRecommendationResponse:
        """Recommend subreddits from `request.subreddit`, each liked with the default weight."""
        likes = requests.assign_default_weights(request.subreddit)
        results, unknown_names = self._recommend_subreddits(History(), likes, request)
        liked_rows, _ = self._lookup.find_subreddits(likes)
        return responses.NewcomerRecommendationResponse(
            subreddits=self._snapshot.subreddits.get_names(liked_rows),
            model=request.model,
            snapshot=self._snapshot.manifest.id,
            unknown=unknown_names,
            results=results,
        )

    def recommend_batch(self, request: requests.BatchRequest) -> responses.BatchResponse:
        """Recommend for each of `request.queries`.

        A query that fails, or that starts after `BATCH_TIMEOUT_SECONDS`, gets an error entry and
        does not affect the others.
        """
        deadline = time.monotonic() + BATCH_TIMEOUT_SECONDS
        batch_results = []
        for query in request.queries:
            try:
                if time.monotonic() > deadline:
                    raise Unsupported(
                        f"The batch timed out after {BATCH_TIMEOUT_SECONDS} s. Split the batch."
                    )
                history = self._resolve_batch_user(query)
                results, unknown_names = self._recommend_subreddits(history, query.likes, query)
                batch_results.append(responses.BatchResult(unknown=unknown_names, results=results))
            except (UnknownName, Unsupported) as error:
                batch_results.append(build_error_result(error))
        return responses.BatchResponse(snapshot=self._snapshot.manifest.id, answers=batch_results)

    def iter_user_rankings(
        self, user_rows: Indices, resolved: ResolvedOptions
    ) -> Iterator[Ranking]:
        """Yield a ranking for each of `user_rows`, for exports and evaluation.

        Forgotten users are not filtered out.
        """
        histories = self._histories
        read_history = (
            histories.read_history if resolved.applies_visibility else histories.read_stored_history
        )
        for history in map(read_history, user_rows.tolist()):
            yield self._rank_subreddits(self._build_query(history, {}, resolved), resolved)

    def find_similar_users(
        self, request: requests.SimilarUsersRequest
    ) -> responses.SimilarUsersResponse:
        """Return the `request.k` users nearest to `request.user` by cosine on activity."""
        self._visibility.check_private()
        history = self._histories.resolve_history(request.user)
        forgotten_users = self._visibility.forgotten_users
        query = self._build_query(
            history, {}, self.resolve_options(requests.RecommendationOptions())
        )
        # Fetch enough neighbours to have k left after the forgotten users are removed.
        neighbour_count = request.k + forgotten_users.tombstone_count
        neighbour_rows, cosines = KnnRecommender(self._snapshot).find_nearest_users(
            query, neighbour_count
        )
        neighbour_names = self._snapshot.users.get_names(neighbour_rows)
        results = [
            responses.SimilarUserResult(user=name, score=score)
            for name, score in zip(neighbour_names, round_scores(cosines), strict=True)
            if name not in forgotten_users
        ]
        return responses.SimilarUsersResponse(
            user=history.name,
            snapshot=self._snapshot.manifest.id,
            results=results[: request.k],
        )

    def resolve_options(
        self, options: requests.RecommendationOptions, applies_visibility: bool = True
    ) -> ResolvedOptions:
        """Look up the names in `options`, and compute what all users' lists have in common."""
        excluded_rows, unknown_names = self._lookup.find_subreddits(
            (*options.exclude, *options.dislike)
        )
        disliked_rows = np.array(self._lookup.find_subreddits(options.dislike)[0], np.int32)
        score_weights = self._weighter.compute_weights(options, excluded_rows)
        return ResolvedOptions(
            options, score_weights, disliked_rows, unknown_names, applies_visibility
        )

    def get_recommender(self, model: str) -> Recommender:
        """Return the recommender `model`, opened on first use.

        Raises `Unsupported` if it was not built, or if it needs user activity that this atlas
        lacks or may not expose.
        """
        if model not in self._recommender_by_model:
            self._recommender_by_model[model] = self._open_recommender(model)
        return self._recommender_by_model[model]

    def _open_recommender(self, model: str) -> Recommender:
        model_class = load_recommender_class(model)
        if self._snapshot.manifest.overlap_source and model_class.reads_user_data:
            raise Unsupported(self._snapshot.no_users_reason)
        if self._visibility.is_public and model_class.reads_user_data:
            raise Unsupported(
                f"The model {model} reads individual users' activity, so it is not public. "
                "Use the model hybrid."
            )
        if reason := self._snapshot.unavailable.get(model):
            raise Unsupported(reason)
        return model_class(self._snapshot)

    def _resolve_batch_user(self, query: requests.BatchQuery) -> History:
        """Return the history of `query.user`. An unknown user who has likes is a newcomer."""
        if query.user is None:
            return History()
        try:
            return self._histories.resolve_history(query.user)
        except UnknownName:
            if query.likes:
                return History()
            raise

    def _compute_score_weights(
        self, resolved: ResolvedOptions, history: History, subreddit_rows: Ints
    ) -> Floats:
        """Return the factor of each subreddit's score, which must not be modified.

        `subreddit_rows` are those of `history`, and any likes.
        """
        if not resolved.applies_visibility:
            hidden_mask = self._visibility.absent_mask
        elif len(subreddit_rows):
            hidden_mask = self._visibility.compute_list_hidden_mask(
                resolved.options, subreddit_rows
            )
        else:
            hidden_mask = self._visibility.compute_starter_hidden_mask(resolved.options)
        weights = self._convert_mask_to_weights(hidden_mask)
        if resolved.score_weights is not None:
            weights = weights * resolved.score_weights

        disliked_rows = resolved.disliked_rows
        if len(history.dismissed_rows):
            joined_rows = set(history.joined_rows.tolist())
            dismissed_rows = history.dismissed_rows[-MAX_DISLIKED_DISMISSALS:].tolist()
            dismissed_rows = [row for row in dismissed_rows if row not in joined_rows]
            disliked_rows = np.array([*disliked_rows, *dismissed_rows], np.int32)
        if len(disliked_rows) or len(history.joined_rows) or len(history.dismissed_rows):
            weights = steer_weights(
                weights, self._similarity_model, subreddit_rows, disliked_rows, history.joined_rows
            )
            weights[history.dismissed_rows] = 0
        return weights

    def _convert_mask_to_weights(self, hidden_mask: Mask) -> Floats:
        """Return 0 for each subreddit in `hidden_mask`, and 1 for the others.

        `Visibility` reuses its masks, so the result is cached by identity. The cache holds the mask
        too, so that no other object can take its id.
        """
        entry = self._weights_by_mask_id.get(id(hidden_mask))
        if entry is None:
            if len(self._weights_by_mask_id) >= MAX_CACHED_MASK_COUNT:
                self._weights_by_mask_id.clear()
            entry = (hidden_mask, (~hidden_mask).astype(np.float32))
            self._weights_by_mask_id[id(hidden_mask)] = entry
        return entry[1]

    def _recommend_subreddits(
        self, history: History, likes: Mapping[str, float], options: requests.RecommendationOptions
    ) -> tuple[list[responses.RecommendationResult], list[str]]:
        """Return the results for `history` and `likes`, and unknown names.

        Raises `UnknownName` if a newcomer has likes and none of them is in the data.
        """
        like_weight_by_row: dict[int, float] = {}
        unknown_likes = []
        for name, weight in likes.items():
            row = self._lookup.find_subreddit(name)
            if row is None:
                unknown_likes.append(name)
            else:  # The weights of two spellings of one name are summed.
                like_weight_by_row[row] = like_weight_by_row.get(row, 0) + weight
        if unknown_likes and not like_weight_by_row and not history.name:
            raise self._lookup.create_unknown_subreddit_error(
                unknown_likes[0], options.include_adult
            )

        resolved = self.resolve_options(options)
        query = self._build_query(history, like_weight_by_row, resolved)
        ranking = self._rank_subreddits(query, resolved)
        results = self._build_results(ranking, like_weight_by_row, options)
        return results, list(dict.fromkeys(unknown_likes + resolved.unknown_names))

    def _build_query(
        self,
        history: History,
        like_weight_by_row: dict[int, float],
        resolved: ResolvedOptions,
    ) -> RankingQuery:
        """Build the recommender input. A like's weight is added to the user's activity count."""
        subreddit_rows = history.subreddit_rows
        activity_counts = history.weights
        if like_weight_by_row:
            count_by_row = dict(zip(subreddit_rows.tolist(), activity_counts.tolist(), strict=True))
            for row, weight in like_weight_by_row.items():
                count_by_row[row] = weight + count_by_row.get(row, 0)
            sorted_rows = sorted(count_by_row)
            subreddit_rows = np.array(sorted_rows)
            activity_counts = np.array([count_by_row[row] for row in sorted_rows])
        subreddit_rows = subreddit_rows.astype(np.int32)
        options = resolved.options
        return RankingQuery(
            subreddit_rows,
            activity_counts.astype(np.float32),
            options.offset + options.k,
            self._compute_score_weights(resolved, history, subreddit_rows),
            history.user_row,
            options.novelty,
        )

    def _rank_subreddits(self, query: RankingQuery, resolved: ResolvedOptions) -> Ranking:
        """Rank with the model of `resolved`, pad with popular subreddits, and skip the offset."""
        options = resolved.options
        model = self.get_recommender(options.model)
        ranking = model.rank(query) if len(query.subreddits) else model.rank_cold_start(query)
        ranking = append_filler(ranking, query, self._snapshot.user_counts)
        if resolved.applies_visibility and len(query.subreddits):
            support_rows = self._visibility.find_related_support(query.subreddits)
            ranking = promote_subreddits(ranking, query, support_rows)
        return ranking.skip_results(options.offset)

    def _build_results(
        self, ranking: Ranking, liked_rows: Collection[int], options: requests.ListOptions
    ) -> list[responses.RecommendationResult]:
        """Convert `ranking` to results, omitting hidden subreddits from each `because` list."""
        # These arrays have shape (result_count, max_reason_count), with -1 for an unused slot.
        reason_rows = ranking.reasons
        used_mask = reason_rows != NO_INDEX
        hidden_subreddit_mask = self._visibility.get_hidden_mask(
            options.include_adult, options.include_sensitive
        )
        hidden_mask = hidden_subreddit_mask.take(reason_rows) & used_mask
        has_hidden_reason = hidden_mask.any()
        if has_hidden_reason and liked_rows:
            # A subreddit that the request itself names need not be hidden.
            hidden_mask &= ~np.isin(reason_rows, list(liked_rows))
        visible_mask = used_mask & ~hidden_mask if has_hidden_reason else used_mask

        reason_names = self._subreddit_names.take(reason_rows).tolist()
        because = list(map(list, map(compress, reason_names, visible_mask.tolist())))
        results = self._visibility.build_results(
            ranking.subreddits, ranking.scores, because=because
        )
        if has_hidden_reason:
            # No option would show an absent subreddit, so it does not count as held back.
            held_back_mask = hidden_mask & ~self._visibility.absent_mask.take(reason_rows)
            for result_index in held_back_mask.nonzero()[0].tolist():
                results[result_index]["reasons_held_back"] = True
        for result_index in (ranking.scores == 0).nonzero()[0].tolist():
            results[result_index]["filler"] = True
        return results

    @cached_property
    def _similarity_model(self) -> Recommender:
        """The hybrid model. Without it all similarities are 0, so a dislike only excludes."""
        with suppress(Unsupported):
            return self.get_recommender("hybrid")
        return Recommender(self._snapshot)

    @cached_property
    def _subreddit_names(self) -> NDArray[np.object_]:
        """All subreddit names as an array, so that one `take` looks up a matrix of rows."""
        return np.array(self._snapshot.subreddits.all_names, object)

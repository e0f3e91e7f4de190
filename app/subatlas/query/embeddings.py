"""Neighbour and analogy queries, which work with any embedding method."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from subatlas.arrays import Indices, Ints, select_top_k
from subatlas.choices import MethodName
from subatlas.errors import UnknownName, Unsupported
from subatlas.models.embeddings import EMBEDDINGS, small_neighbours
from subatlas.models.embeddings.base import MAX_CONFIDENCE, Embedding, ScoredSubreddits
from subatlas.query import responses
from subatlas.query.lookup import NameLookup
from subatlas.query.requests import (
    AnalogyRequest,
    ListOptions,
    ResampledAnalogyRequest,
    SimilarSubredditsRequest,
)
from subatlas.query.visibility import Visibility
from subatlas.snapshot.reader import Snapshot

FRACTION_DECIMALS = 3
"""The precision of `confidence` and `stability` in a response."""
INCLUDE_ALL = ListOptions(include_adult=True, include_sensitive=True)


class EmbeddingService:
    """Resolves names, queries an embedding, and filters its matches by visibility."""

    def __init__(self, snapshot: Snapshot, visibility: Visibility, lookup: NameLookup) -> None:
        self._snapshot = snapshot
        self._visibility = visibility
        self._lookup = lookup
        self._embedding_by_method: dict[MethodName, Embedding] = {}

    def get_embedding(self, method: MethodName) -> Embedding:
        """Return the embedding `method`, opened on first use. Raises `Unsupported` if not built."""
        if method not in self._embedding_by_method:
            self._embedding_by_method[method] = EMBEDDINGS[method](self._snapshot)
        return self._embedding_by_method[method]

    def find_similar_subreddits(
        self, request: SimilarSubredditsRequest
    ) -> responses.SimilarSubredditsResponse:
        """Return the `request.k` nearest visible neighbours of `request.subreddit`.

        Those of a subreddit without an `svd` vector are estimated from its text.
        """
        model = self.get_embedding(request.method)
        row = self._lookup.resolve_subreddit(request.subreddit, request.include_adult)
        is_estimated = request.method == "svd" and row >= len(model.embedded_subreddits)
        shared_user_counts: Ints | None
        if is_estimated:
            matches, shared_user_counts = self._estimate_neighbours(model, row)
        else:
            model.check_embedded(row)
            matches, shared_user_counts = model.find_neighbours(row)
        top_indices, held_back_count = self._select_top_matches(
            matches.exclude_subreddits([row]), request, [row]
        )
        results = self._visibility.build_results(
            matches.subreddits[top_indices],
            matches.scores[top_indices],
            shared_users=[None] * len(top_indices)
            if shared_user_counts is None
            else shared_user_counts[top_indices].tolist(),
        )
        response = responses.SimilarSubredditsResponse(
            subreddit=self._snapshot.subreddits.all_names[row],
            method=request.method,
            snapshot=self._snapshot.manifest.id,
            held_back=held_back_count,
            results=results,
        )
        if is_estimated:
            response["estimated"] = True
            response["estimated_reason"] = model.describe_missing_vector(row)
        return response

    def has_stored_neighbours(self, name: str) -> bool:
        """Return whether `svd` is open and embeds `name`, so that its neighbours are a look-up."""
        if "svd" not in self._embedding_by_method:
            return False
        row = self._snapshot.subreddits.find_index(name)
        return row is not None and row < len(self._embedding_by_method["svd"].embedded_subreddits)

    def solve_analogy(self, request: AnalogyRequest) -> responses.AnalogyResponse:
        """Return the visible subreddits nearest to `request.plus` minus `request.minus`.

        The terms themselves are never results. If every `plus` term cancels, there are none.
        """
        term_rows = self.resolve_embedded_subreddits(
            request.plus + request.minus, request.method, request.include_adult
        )
        plus_rows = term_rows[: len(request.plus)]
        minus_rows = term_rows[len(request.plus) :]
        net_plus_rows, net_minus_rows = _cancel_common_terms(plus_rows, minus_rows)

        results: list[responses.AnalogyResult] = []
        held_back_count = 0
        confidence = 0.0
        if net_plus_rows:
            model = self.get_embedding(request.method)
            matches = model.solve_analogy(net_plus_rows, net_minus_rows).exclude_subreddits(
                term_rows
            )
            top_indices, held_back_count = self._select_top_matches(matches, request, term_rows)
            result_rows = matches.subreddits[top_indices]
            results = self._visibility.build_results(result_rows, matches.scores[top_indices])
            if results:
                first_index = top_indices.item(0)
                confidence = model.estimate_confidence(
                    net_plus_rows, net_minus_rows, matches, first_index
                )
            if results and isinstance(request, ResampledAnalogyRequest) and request.resamples:
                stabilities = self._estimate_stability(
                    result_rows, net_plus_rows, net_minus_rows, term_rows, request
                )
                for result, stability in zip(results, stabilities, strict=True):
                    result["stability"] = stability

        subreddit_names = self._snapshot.subreddits.all_names
        return responses.AnalogyResponse(
            plus=[subreddit_names[row] for row in plus_rows],
            minus=[subreddit_names[row] for row in minus_rows],
            method=request.method,
            snapshot=self._snapshot.manifest.id,
            confidence=round(min(confidence, MAX_CONFIDENCE), FRACTION_DECIMALS),
            held_back=held_back_count,
            results=results,
        )

    def resolve_embedded_subreddits(
        self, names: tuple[str, ...], method: MethodName, include_adult: bool
    ) -> list[int]:
        """Return the row of each subreddit in `names`, which must all have a `method` vector.

        One error reports every unusable name: `UnknownName` if any is not in the data, and
        otherwise `Unsupported`. `include_adult` applies to the spelling suggestions.
        """
        model = self.get_embedding(method)
        rows = []
        error_by_message: dict[str, UnknownName | Unsupported] = {}
        for name in names:
            try:
                row = self._lookup.resolve_subreddit(name, include_adult)
                model.check_embedded(row)
                rows.append(row)
            except (UnknownName, Unsupported) as error:
                error_by_message[str(error)] = error
        if not error_by_message:
            return rows
        message = " ".join(error_by_message)
        for name_error in error_by_message.values():
            if isinstance(name_error, UnknownName):
                raise UnknownName(message, name_error.suggestions)
        raise Unsupported(message)

    def _estimate_neighbours(
        self, model: Embedding, row: int
    ) -> tuple[ScoredSubreddits, Ints | None]:
        """Return the matches of the unembedded `row`, and their shared-user counts if known.

        Raises `Unsupported`, with the cause, if there is no match.
        """
        snapshot = self._snapshot
        text_vector = small_neighbours.get_text_vector(snapshot, row)
        if text_vector is None:
            cause = "It has no text vector either, from which to estimate neighbours."
            raise Unsupported(f"{model.describe_missing_vector(row)} {cause}")
        counts = small_neighbours.count_shared_users(snapshot, row, self._visibility.is_public)
        matches = small_neighbours.estimate_neighbours(snapshot, row, text_vector, counts)
        if not len(matches.subreddits):
            cause = "No other subreddit matches its text well enough to estimate neighbours."
            raise Unsupported(f"{model.describe_missing_vector(row)} {cause}")
        return matches, None if counts is None else counts[matches.subreddits]

    def _select_top_matches(
        self, matches: ScoredSubreddits, options: ListOptions, query_rows: list[int]
    ) -> tuple[NDArray[np.intp], int]:
        """Return the indices in `matches` of the top k visible ones, and the `held_back` count.

        The count is of the matches that outscore the last result, and that `include_adult` or
        `include_sensitive` would show. Unlike that of `select_top_visible`, it can exceed k.
        """
        rows, scores = matches
        hidden_mask = self._visibility.compute_list_hidden_mask(options, query_rows).take(rows)
        if not hidden_mask.any():
            return select_top_k(scores, options.k), 0
        top_indices = select_top_k(scores * ~hidden_mask, options.k)
        cutoff_score = scores[top_indices[-1]] if len(top_indices) == options.k else 0
        skipped_rows = rows[hidden_mask & (scores > cutoff_score)]
        if not len(skipped_rows):
            return top_indices, 0
        always_hidden_mask = self._visibility.compute_list_hidden_mask(INCLUDE_ALL, query_rows)
        return top_indices, int(np.count_nonzero(~always_hidden_mask[skipped_rows]))

    def _estimate_stability(
        self,
        result_rows: Indices,
        plus_rows: list[int],
        minus_rows: list[int],
        term_rows: list[int],
        request: ResampledAnalogyRequest,
    ) -> list[float]:
        """Return, for each of `result_rows`, the fraction of resamples with it in their top k.

        `term_rows` has all the terms of the request, including those that cancelled.
        """
        from subatlas.models.embeddings.resampling import resample_analogy_solvers

        hit_counts = np.zeros(len(result_rows))
        for solver in resample_analogy_solvers(self._snapshot, term_rows, request.resamples):
            matches = solver.solve_analogy(plus_rows, minus_rows).exclude_subreddits(term_rows)
            top_indices, _ = self._select_top_matches(matches, request, term_rows)
            hit_counts += np.isin(result_rows, matches.subreddits[top_indices])
        fractions: list[float] = (hit_counts / request.resamples).round(FRACTION_DECIMALS).tolist()
        return fractions


def _cancel_common_terms(
    plus_rows: list[int], minus_rows: list[int]
) -> tuple[list[int], list[int]]:
    """Return `plus_rows` and `minus_rows` without the occurrences that they have in common."""
    if set(plus_rows).isdisjoint(minus_rows):
        return plus_rows, minus_rows
    plus_counts = Counter(plus_rows)
    minus_counts = Counter(minus_rows)
    net_plus_rows = list((plus_counts - minus_counts).elements())
    net_minus_rows = list((minus_counts - plus_counts).elements())
    return net_plus_rows, net_minus_rows

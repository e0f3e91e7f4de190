"""Axis queries: each subreddit's score between two poles, with optional confidence intervals."""

from functools import cached_property

import numpy as np

from subatlas.arrays import Floats, Indices
from subatlas.errors import BadQuestion, Unsupported
from subatlas.models.embeddings import axes
from subatlas.models.embeddings.svd import SvdModel
from subatlas.query import responses
from subatlas.query.embeddings import EmbeddingService
from subatlas.query.requests import MAX_AXIS_PAIRS, AxisRequest, ResampledAxisRequest
from subatlas.query.visibility import Visibility, round_scores
from subatlas.snapshot.reader import Snapshot

CONFIDENCE_LEVEL = 0.9


class AxisService:
    """Projects the `svd` vectors onto the mean direction of some (left, right) subreddit pairs."""

    def __init__(
        self, snapshot: Snapshot, visibility: Visibility, embeddings: EmbeddingService
    ) -> None:
        self._snapshot = snapshot
        self._visibility = visibility
        self._embeddings = embeddings

    def compute_axis(self, request: AxisRequest) -> responses.AxisResponse:
        """Score every visible subreddit that has a vector, from the right pole to the left."""
        pole_rows = self._embeddings.resolve_embedded_subreddits(
            request.left + request.right, "svd", request.include_adult
        )
        left_rows = pole_rows[: len(request.left)]
        right_rows = pole_rows[len(request.left) :]
        seed_pairs = list(zip(left_rows, right_rows, strict=True))
        added_pairs, expansion = self._expand_seeds(seed_pairs, request.expand)
        pairs = seed_pairs + added_pairs

        scores = axes.project_onto_axis(self.truncated_vectors, pairs)
        z_values = axes.compute_z_scores(scores)
        columns = {"z": z_values}
        if isinstance(request, ResampledAxisRequest) and request.resamples:
            margins = self._estimate_margins(seed_pairs, len(added_pairs), request.resamples)
            columns["low"] = z_values - margins
            columns["high"] = z_values + margins

        rows = np.argsort(-scores, kind="stable")
        rows = rows[~self._visibility.get_hidden_mask(request.include_adult)[rows]]
        rounded_columns = {name: round_scores(values[rows]) for name, values in columns.items()}
        subreddit_names = self._snapshot.subreddits.all_names
        return responses.AxisResponse(
            left=[subreddit_names[row] for row in left_rows],
            right=[subreddit_names[row] for row in right_rows],
            snapshot=self._snapshot.manifest.id,
            pairs=[
                responses.AxisPolePair(left=subreddit_names[left], right=subreddit_names[right])
                for left, right in pairs
            ],
            agreement=axes.compute_agreement(self.truncated_vectors, pairs),
            expansion=expansion,
            results=self._visibility.build_results(rows, scores[rows], **rounded_columns),
        )

    @cached_property
    def truncated_vectors(self) -> Floats:
        """The `svd` vectors reduced to their leading dimensions, one row per embedded subreddit."""
        return axes.compute_broad_vectors(self._snapshot.open_section(SvdModel).vectors)

    def _expand_seeds(
        self, seed_pairs: list[axes.PolePair], max_pair_count: int
    ) -> tuple[list[axes.PolePair], responses.AxisExpansionSummary | None]:
        """Find pairs to add to `seed_pairs`, up to `max_pair_count` pairs in total.

        Returns the pairs to add, which are none unless their agreement is above chance, and the
        outcome of that test, which is None if no pair was requested.
        """
        if max_pair_count <= len(seed_pairs):
            return [], None
        expansion = self._pair_expander.expand_seeds(seed_pairs, max_pair_count - len(seed_pairs))
        if expansion is None:
            message = "The expansion was not used: the data has no further pair to add."
            return [], responses.AxisExpansionSummary(
                used=False, agreement=None, chance_agreement=None, message=message
            )
        added_pairs, agreement, chance_agreement = expansion
        is_used = expansion.is_above_chance
        if is_used:
            message = (
                f"The expansion was used, with {len(seed_pairs) + len(added_pairs)} of up to "
                f"{max_pair_count} pairs: its agreement of {agreement:.2f} is above chance "
                f"({chance_agreement:.2f})."
            )
        else:
            added_pairs = []
            message = (
                f"The expansion was not used: its agreement of {agreement:.2f} is no better than "
                f"chance ({chance_agreement:.2f}). The axis has only the given poles."
            )
        return added_pairs, responses.AxisExpansionSummary(
            used=is_used, agreement=agreement, chance_agreement=chance_agreement, message=message
        )

    @cached_property
    def _pair_expander(self) -> axes.PairExpander:
        return self._create_pair_expander(self.truncated_vectors)

    def _create_pair_expander(self, vectors: Floats) -> axes.PairExpander:
        user_counts = self._snapshot.user_counts
        return axes.PairExpander(vectors, self._candidate_pairs, user_counts, MAX_AXIS_PAIRS)

    @cached_property
    def _candidate_pairs(self) -> Indices:
        """The pairs that an expansion may add, of shape (pair_count, 2).

        They do not depend on the request, so that `include_adult` changes no score.
        """
        hidden_mask = self._visibility.get_hidden_mask(include_adult=False, include_sensitive=False)
        eligible_mask = ~(hidden_mask | self._visibility.small_mask)
        return axes.list_candidate_pairs(self._snapshot.open_section(SvdModel).peers, eligible_mask)

    def _estimate_margins(
        self, seed_pairs: list[axes.PolePair], added_pair_count: int, resample_count: int
    ) -> Floats:
        """Return the half-width of each subreddit's confidence interval for its z-score.

        The vectors are refitted on `resample_count` random halves of the users, and each resample
        selects its own `added_pair_count` pairs. The standard deviation across half-samples
        estimates the standard error of the full-sample value.
        """
        from scipy.special import stdtrit

        from subatlas.models.embeddings.resampling import resample_broad_vectors

        z_sums = np.zeros(len(self.truncated_vectors))
        squared_z_sums = np.zeros(len(self.truncated_vectors))
        for vectors in resample_broad_vectors(self._snapshot, resample_count):
            try:
                pairs = list(seed_pairs)
                if added_pair_count:
                    expander = self._create_pair_expander(vectors)
                    pairs += expander.select_pairs(seed_pairs, added_pair_count)
                scores = axes.project_onto_axis(vectors, pairs)
            except BadQuestion:
                raise Unsupported(
                    "Cannot estimate an interval: the poles have the same vectors in a half-sample "
                    "of the users. Choose larger subreddits for `left` and `right`, or more pairs."
                ) from None
            z_values = axes.compute_z_scores(scores).astype(float)
            z_sums += z_values
            squared_z_sums += z_values**2

        degrees_of_freedom = resample_count - 1
        # Rounding can make the sum of squared deviations slightly negative.
        squared_deviations = (squared_z_sums - z_sums**2 / resample_count).clip(min=0)
        standard_errors = np.sqrt(squared_deviations / degrees_of_freedom)
        t_quantile = stdtrit(degrees_of_freedom, (1 + CONFIDENCE_LEVEL) / 2)
        return np.asarray(t_quantile * standard_errors, np.float32)

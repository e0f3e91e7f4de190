"""The two rules that turn a method's vectors into a full ranking for an analogy.

`sum` is community2vec's: the cosine to the sum and difference of the terms. `tuned` is the formula
in `models/embeddings/analogy.py`. Any method can be evaluated under either rule.
"""

from collections.abc import Collection, Sequence
from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from subatlas.arrays import Floats, Indices, select_top_k
from subatlas.models.embeddings.analogy import AnalogyConfig, AnalogySolver, compute_size_weights
from subatlas.models.embeddings.base import Embedding
from subatlas.models.embeddings.community2vec import CooccurrenceEmbedding
from subatlas.models.embeddings.sparse_rows import scatter_sparse_rows
from subatlas.models.embeddings.svd import SvdEmbedding
from subatlas.snapshot.sections import Cooccurrence

AnalogyRule = Literal["sum", "tuned"]
RULE_LABELS: dict[AnalogyRule, str] = {"sum": "plain sum", "tuned": "tuned rule"}


def get_served_rule(embedding: Embedding) -> AnalogyRule:
    """Return the rule that `embedding.solve_analogy` uses."""
    return "tuned" if isinstance(embedding, SvdEmbedding) else "sum"


class AnalogyRanker:
    """Scores every subreddit of `embedding` under either rule. A higher score ranks first.

    `terms` must have the index of every subreddit that will be used as a term.
    """

    def __init__(self, embedding: Embedding, terms: Collection[int]) -> None:
        self._embedding = embedding
        if isinstance(embedding, SvdEmbedding):
            self._solver = embedding.analogy_solver
        elif isinstance(embedding, CooccurrenceEmbedding):
            self._solver = _build_solver(embedding, sorted(terms))
        else:
            raise TypeError(f"No tuned rule is defined for the method {embedding.method}.")

    def compute_scores(
        self, rule: AnalogyRule, plus: Sequence[int], minus: Sequence[int]
    ) -> Floats:
        """Return scores by subreddit index. Those of subreddits without a vector are undefined."""
        if rule == "sum":
            return self._embedding.compute_sum_cosines(plus, minus)
        # Only candidates are ever served, so all other subreddits must rank below them. The map
        # x -> -1 / x makes their scores negative, and preserves their order.
        scores = self._solver.score_all_subreddits(plus, minus)
        scores = np.asarray(-1 / scores.clip(min=np.finfo(np.float32).tiny))
        matches = self._solver.solve_analogy(plus, minus)
        scores[matches.subreddits] = matches.scores
        return scores


def _build_solver(embedding: CooccurrenceEmbedding, terms: Sequence[int]) -> AnalogySolver:
    """Build the solver of the `tuned` rule for `terms`, for a method that stores no candidates.

    Candidates and peers are selected as `svd` selects them: by cosine * size discount, among the
    subreddits that share users with the term.
    """
    config = AnalogyConfig()
    user_counts = embedding.snapshot.user_counts
    vectors = embedding.get_matrix()
    subreddit_count = vectors.shape[0]
    size_discounts = compute_size_weights(user_counts, config.size_power)
    candidate_rows = []
    peer_rows = []
    for term in terms:
        neighbours, _ = embedding.find_neighbours(term)
        subreddits, cosines = neighbours.exclude_subreddits([term])
        scores = cosines * size_discounts[subreddits]
        candidate_rows.append(
            _build_top_row(subreddits, scores, config.candidate_count, subreddit_count)
        )
        peer_rows.append(_build_top_row(subreddits, scores, config.peer_count, subreddit_count))
    cooccurrence = embedding.snapshot.open_section(Cooccurrence)
    is_overlap_table = not cooccurrence.min_comments
    return AnalogySolver(
        vectors,
        candidates=scatter_sparse_rows(candidate_rows, terms, subreddit_count),
        peers=scatter_sparse_rows(peer_rows, terms, subreddit_count),
        user_counts=user_counts,
        min_user_count=1,
        config=config,
        pair_counts=cooccurrence.shared_user_counts if is_overlap_table else None,
    )


def _build_top_row(columns: Indices, scores: Floats, k: int, column_count: int) -> csr_array:
    """Return a (1, column_count) matrix with the `k` highest `scores` in their `columns`."""
    top_indices = select_top_k(scores, k)
    indptr = [0, len(top_indices)]
    return csr_array((scores[top_indices], columns[top_indices], indptr), (1, column_count))

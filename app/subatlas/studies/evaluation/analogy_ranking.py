"""Ranking the answers of analogy cases, identically for built-in methods and external vectors."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from subatlas.arrays import Floats, Indices, normalize_rows
from subatlas.choices import MethodName
from subatlas.query.atlas import Atlas
from subatlas.studies.evaluation.analogy_cases import AnalogyCase
from subatlas.studies.evaluation.analogy_rules import (
    RULE_LABELS,
    AnalogyRanker,
    AnalogyRule,
    get_served_rule,
)
from subatlas.studies.evaluation.vector_reader import NamedVectors


class VectorSpace(NamedTuple):
    """A set of subreddit vectors to evaluate."""

    index_by_name: Mapping[str, int]
    """The index into the scores of each subreddit that has a vector, by lower-case name."""
    rules: Sequence[AnalogyRule]
    served_rule: AnalogyRule
    compute_scores: Callable[[AnalogyRule, Sequence[int], Sequence[int]], Floats]
    """Takes a rule and the indices of the `plus` and `minus` terms."""
    describe_missing_vector: Callable[[str], str]


class CaseOutcome(NamedTuple):
    """The rank of one case's answer, from 1, and its gain over the baseline rank."""

    league: str
    rank: int
    gain: float


class _AnswerRank(NamedTuple):
    """The numbers of other subreddits that score higher than the answer, and the same."""

    higher_count: int
    tied_count: int

    @property
    def pessimistic_rank(self) -> int:
        """The rank if the answer is last among its ties."""
        return 1 + self.higher_count + self.tied_count

    @property
    def average_rank(self) -> float:
        """The mean of the ranks that the answer shares with its ties."""
        return 1 + self.higher_count + self.tied_count / 2


def build_embedding_space(
    atlas: Atlas, method: MethodName, cases: Sequence[AnalogyCase]
) -> VectorSpace:
    """Return the vectors of `method` that `export vectors` writes, prepared for `cases`.

    Raises `Unsupported` if `atlas` lacks the method.
    """
    embedding = atlas.embeddings.get_embedding(method)
    vocabulary = atlas.snapshot.subreddits
    absent_mask = atlas.visibility.absent_mask
    indices = embedding.embedded_subreddits[~absent_mask[embedding.embedded_subreddits]]
    index_by_name = {vocabulary.all_names[index].lower(): index for index in indices.tolist()}
    term_names = {name for case in cases for name in (*case.plus, *case.minus)}
    terms = [index_by_name[name] for name in term_names & index_by_name.keys()]

    @cache
    def get_ranker() -> AnalogyRanker:
        return AnalogyRanker(embedding, terms)

    def describe_missing_vector(name: str) -> str:
        index = vocabulary.find_index(name)
        if index is None or absent_mask[index]:
            return f"r/{name} is not in the data."
        return embedding.describe_missing_vector(index)

    return VectorSpace(
        index_by_name,
        list(RULE_LABELS),
        get_served_rule(embedding),
        lambda rule, plus, minus: get_ranker().compute_scores(rule, plus, minus),
        describe_missing_vector,
    )


def build_external_space(named_vectors: NamedVectors) -> VectorSpace:
    """Return the space of `named_vectors`, which has only the plain sum."""
    names, vectors = named_vectors

    def compute_scores(_rule: AnalogyRule, plus: Sequence[int], minus: Sequence[int]) -> Floats:
        target = vectors[list(plus)].sum(axis=0) - vectors[list(minus)].sum(axis=0)
        # BLAS can round two identical rows differently, which would break their tie.
        return np.asarray(np.einsum("ij,j->i", vectors, normalize_rows(target[None])[0]))

    return VectorSpace(
        {name: index for index, name in enumerate(names)},
        ["sum"],
        "sum",
        compute_scores,
        lambda name: f"r/{name} has no vector.",
    )


def find_skip_reason(space: VectorSpace, case: AnalogyCase) -> str | None:
    """Return why `space` cannot evaluate `case`, or None if it can."""
    terms = (*case.plus, *case.minus)
    if case.answer in terms:
        return "The answer is one of the terms, which are excluded from the results."
    for name in (*terms, case.answer):
        if name not in space.index_by_name:
            return space.describe_missing_vector(name)
    return None


def rank_answers(
    space: VectorSpace, cases: Sequence[AnalogyCase], candidate_names: Collection[str]
) -> dict[AnalogyRule, list[CaseOutcome]]:
    """Rank the answer of each of `cases` among `candidate_names`, except the terms of the query.

    The gain is that of Martin (2017): the median of the answer's ranks by cosine to each `plus`
    term alone, minus its rank for the whole analogy. Both rules share that baseline.
    """
    index_by_name = space.index_by_name
    candidates = np.array([index_by_name[name] for name in candidate_names], int)

    @cache
    def compute_baseline_rank(term: int, answer: int) -> float:
        scores = space.compute_scores("sum", [term], [])
        return _compute_rank(scores, answer, candidates, [term]).average_rank

    outcomes: dict[AnalogyRule, list[CaseOutcome]] = {rule: [] for rule in space.rules}
    for case in cases:
        plus = [index_by_name[name] for name in case.plus]
        minus = [index_by_name[name] for name in case.minus]
        answer = index_by_name[case.answer]
        baseline_rank = float(np.median([compute_baseline_rank(term, answer) for term in plus]))
        for rule in space.rules:
            scores = space.compute_scores(rule, plus, minus)
            rank = _compute_rank(scores, answer, candidates, plus + minus)
            # Ties count against the reported rank. The gain averages them, as its baseline does.
            gain = baseline_rank - rank.average_rank
            outcomes[rule].append(CaseOutcome(case.league, rank.pessimistic_rank, gain))
    return outcomes


def _compute_rank(
    scores: Floats, answer: int, candidates: Indices, terms: list[int]
) -> _AnswerRank:
    """Rank `answer` by `scores` among `candidates`, excluding `terms`."""
    other_mask = np.isin(candidates, [answer, *terms], invert=True)
    other_scores = scores[candidates[other_mask]]
    return _AnswerRank(
        higher_count=int((other_scores > scores[answer]).sum()),
        tied_count=int((other_scores == scores[answer]).sum()),
    )

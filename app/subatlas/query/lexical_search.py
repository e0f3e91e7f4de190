"""The lexical part of topic search: TF-IDF retrieval over names, descriptions and keywords."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from subatlas.arrays import Floats, Indices, Mask
from subatlas.kernels import as_readonly
from subatlas.models.text.keywords import KeywordModel
from subatlas.models.text.stop_words import TOPIC_STOP_WORDS
from subatlas.models.text.weighting import compute_idf
from subatlas.models.topics import TermHashes, TopicIndex, hash_ngrams
from subatlas.query.search_kernels import add_weighted_rows, mark_frequent_columns
from subatlas.query.visibility import Visibility
from subatlas.snapshot.reader import Snapshot
from subatlas_loaders.common.terms import hash_word, list_name_spellings, split_search_words

MIN_MATCHING_NGRAMS = 2


class Matches(NamedTuple):
    """The ascending `rows` of the subreddits that match a query, and their positive `scores`."""

    rows: Indices
    scores: Floats


class LexicalSearch:
    """Scores subreddits against search terms, using the hashed terms of `TopicIndex`."""

    def __init__(self, snapshot: Snapshot, visibility: Visibility) -> None:
        self._snapshot = snapshot
        self._visibility = visibility

    def find_matches(self, text: str, eligible_mask: Mask) -> Matches:
        """Return those in `eligible_mask` that share a word with `text`, or most of one in a name.

        The score is a weighted sum of the cosines on words, keywords and character n-grams.
        """
        terms = list_terms(text)
        term_hashes = _deduplicate_hashes(map(hash_word, terms))
        index = self._open_index(term_hashes)
        scores = np.zeros(len(eligible_mask), np.float32)
        if not terms:
            return Matches(np.empty(0, np.intp), scores[:0])
        _add_cosines(scores, index.word_subreddits, _find_term_rows(index.word_hashes, term_hashes))
        if len(index.keyword_hashes) and self._visibility.can_show_keywords():
            keyword_rows = self._find_keyword_rows(index, term_hashes)
            _add_cosines(
                scores, index.keyword_subreddits, keyword_rows, index.config.keyword_weight
            )
        match_mask = scores > 0

        _mark_names_with_terms(match_mask, index, terms)
        ngram_rows = _find_term_rows(
            index.ngram_hashes, _deduplicate_hashes(hash_ngrams(terms)[0].tolist())
        )
        _add_cosines(scores, index.ngram_subreddits, ngram_rows, index.config.ngram_weight)
        match_mask &= eligible_mask
        rows = np.flatnonzero(match_mask)
        return Matches(rows, scores[rows])

    def has_word(self, word: str) -> bool:
        """Return whether `word` occurs in a subreddit's name or description."""
        term_hashes = np.array([hash_word(word)], np.uint32)
        return bool(len(_find_term_rows(self._open_index(term_hashes).word_hashes, term_hashes)))

    def _open_index(self, term_hashes: TermHashes) -> TopicIndex:
        """Return the index, without those of `term_hashes` that come from a forgotten name."""
        word_hashes = self._snapshot.open_section(TopicIndex).word_hashes
        return self._visibility.forgotten_users.filter_topic_index(
            _find_term_rows(word_hashes, term_hashes)
        )

    def _find_keyword_rows(self, index: TopicIndex, term_hashes: TermHashes) -> Indices:
        """Return the rows of the keywords that have `term_hashes`, except forgotten names."""
        keyword_rows = np.flatnonzero(np.isin(index.keyword_hashes, term_hashes)).astype(np.int32)
        keywords = self._snapshot.open_section(KeywordModel).decode_word_ids(keyword_rows)
        forgotten_mask = np.array(
            self._visibility.forgotten_users.compute_keyword_mask(keywords), bool
        )
        return keyword_rows.compress(~forgotten_mask)


def list_content_words(text: str) -> list[str]:
    """Return the words of `text` without stop words, or all of them if it has no others."""
    words = split_search_words(text)
    return [word for word in words if word not in TOPIC_STOP_WORDS] or words


def list_terms(text: str) -> list[str]:
    """Return the distinct terms of the query `text`: its words, and its spellings as a name.

    >>> list_terms("the C# language")
    ['csharp', 'language', 'thecsharplanguage']
    """
    return list(dict.fromkeys([*list_content_words(text), *list_name_spellings(text)]))


def _find_term_rows(sorted_hashes: TermHashes, query_hashes: TermHashes) -> Indices:
    """Return the indices in `sorted_hashes` of those `query_hashes` that it contains."""
    left_indices = sorted_hashes.searchsorted(query_hashes)
    right_indices = sorted_hashes.searchsorted(query_hashes, side="right")
    return left_indices[right_indices > left_indices]


def _add_cosines(
    scores: Floats, term_subreddits: csr_array, term_rows: Indices, weight: float = 1
) -> None:
    """Add to `scores` `weight` times each subreddit's cosine with the IDF-weighted `term_rows`.

    `term_subreddits` has shape (term_count, subreddit_count), and TF-IDF columns of unit length.
    """
    if not len(term_rows):
        return
    indptr = term_subreddits.indptr
    document_frequencies = indptr[term_rows + 1] - indptr[term_rows]
    term_weights = compute_idf(document_frequencies, len(scores))
    term_weights = (weight * term_weights / np.linalg.norm(term_weights)).astype(np.float32)
    add_weighted_rows(
        as_readonly(indptr, np.int32),
        as_readonly(term_subreddits.indices, np.int32),
        as_readonly(term_subreddits.data, np.float32),
        term_rows.astype(np.int32),
        term_weights,
        scores,
    )


def _mark_names_with_terms(match_mask: Mask, index: TopicIndex, terms: list[str]) -> None:
    """Set `match_mask` for the subreddits whose name has most of the n-grams of one of `terms`.

    A few shared n-grams are not enough, because any random string has some.
    """
    indptr = as_readonly(index.ngram_subreddits.indptr, np.int32)
    indices = as_readonly(index.ngram_subreddits.indices, np.int32)
    all_hashes, term_indices = hash_ngrams(terms, pad=False)
    for term_index in range(len(terms)):
        ngram_hashes = _deduplicate_hashes(all_hashes[term_indices == term_index].tolist())
        min_count = max(index.config.min_coverage * len(ngram_hashes), MIN_MATCHING_NGRAMS)
        ngram_rows = _find_term_rows(index.ngram_hashes, ngram_hashes).astype(np.int32)
        if len(ngram_rows) >= min_count:
            mark_frequent_columns(indptr, indices, ngram_rows, float(min_count), match_mask)


def _deduplicate_hashes(hashes: Iterable[int]) -> TermHashes:
    """Return the distinct `hashes`, sorted. For so few, `np.unique` is slower."""
    return np.array(sorted(set(hashes)), np.uint32)

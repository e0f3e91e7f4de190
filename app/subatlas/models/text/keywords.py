"""The snapshot sections of the `text` step: the vocabulary, word vectors and keywords."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from subatlas.arrays import NO_INDEX, Floats, Ints, Mask, normalize_rows
from subatlas.snapshot.schema import SUBREDDIT, USER, WORD, Axes, Section, StoredModel
from subatlas.snapshot.sections import ByteStrings

KEYWORD_COUNT = 25
"""The maximum number of keywords of a user or subreddit."""
MIN_KEYWORD_AUTHORS = 3
"""A subreddit's keyword is used by at least this many distinct authors in that subreddit."""


class TextConfig(StoredModel, frozen=True):
    """The sizes of the seeded comment samples. Every value is a number of comments."""

    vocabulary_comment_count: int = 300_000
    """The sample from which the vocabulary, its idf and the word vectors are learned."""
    max_total_user_comments: int = 6_000_000
    """The limit on the sum of all users' samples."""
    max_total_subreddit_comments: int = 4_000_000
    """The limit on the sum of all subreddits' samples."""
    min_comments_per_user: int = 5
    min_comments_per_subreddit: int = 50
    comments_per_user: int = 50
    comments_per_subreddit: int = 2000
    """On large data, this and `comments_per_user` are reduced to fit the limits on the sums, down
    to their minimums. The snapshot records the values that were used."""
    network_comments_per_subreddit: int = 25
    """The sample of each subreddit for `sampled_keywords`."""


@dataclass(frozen=True)
class KeywordModel(Section, name="text"):
    """The vocabulary, its word vectors, and the keywords of each subreddit.

    A word id is an index into `words`. A keyword array has `KEYWORD_COUNT` columns of word ids, in
    order of descending weight and padded with -1.
    """

    words: Annotated[ByteStrings, Axes(WORD)]
    idf: Annotated[Floats, Axes(WORD)]
    vectors: Annotated[Floats, Axes(WORD, None)]
    """Shape (word_count, dimension_count). A row is zero if the word has no vector."""
    keywords: Annotated[Ints, Axes(SUBREDDIT, None, value_axis=WORD)]
    sampled_keywords: Annotated[Ints, Axes(SUBREDDIT, None, value_axis=WORD)]
    """The keywords from the smaller sample that the `network` recommender specifies."""
    tombstones_applied: int
    """The number of tombstones that had been applied to the store's text at training."""
    config: TextConfig
    min_keyword_authors: int = 1
    """The minimum number of authors behind each entry of `keywords` and `sampled_keywords`."""
    account_name_mask: Annotated[Mask | None, Axes(WORD)] = None
    """True for a word that is the name of a bot or of any stored author, whatever the filters."""

    @property
    def is_publishable(self) -> bool:
        """True if every subreddit keyword has at least `MIN_KEYWORD_AUTHORS` authors."""
        return self.min_keyword_authors >= MIN_KEYWORD_AUTHORS

    def decode_word_ids(self, word_ids: Ints) -> list[str]:
        """Return the words of `word_ids`, skipping the padding value -1."""
        return [word.decode() for word in self.words[word_ids[word_ids != NO_INDEX]].tolist()]

    def compute_unit_vectors(self) -> Floats:
        """Return the centred, normalised `vectors`, of shape (word_count + 1, dimension_count).

        The extra last row is zero, so indexing by the padding value -1 gives a zero vector.
        """
        has_vector_mask = self.vectors.any(axis=1, keepdims=True)
        # word2vec vectors share a large mean component, which would make every cosine high.
        mean_vector = self.vectors.sum(axis=0) / max(has_vector_mask.sum(), 1)
        centred_vectors = has_vector_mask * (self.vectors - mean_vector)
        return np.pad(normalize_rows(centred_vectors), ((0, 1), (0, 0)))


@dataclass(frozen=True)
class UserKeywords(Section, name="text.users"):
    """The keywords of each user, in the format of `KeywordModel.keywords`."""

    keywords: Annotated[Ints, Axes(USER, None, value_axis=WORD)]

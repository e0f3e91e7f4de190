"""TF-IDF keywords: fits a vocabulary and its idf, and ranks the words of users and subreddits."""

import numpy as np
import polars as pl

from subatlas.arrays import Floats
from subatlas.models.text.keywords import KEYWORD_COUNT, MIN_KEYWORD_AUTHORS
from subatlas.models.text.weighting import compute_idf
from subatlas_loaders.corpus import aggregate_entries

MAX_VOCABULARY_SIZE = 50_000
MIN_VOCABULARY_AUTHORS = 2
"""The words that only one author uses are mostly typos, and can identify that author."""


class KeywordFinder:
    """Ranks keywords with a fixed vocabulary `words`, and the `idf_weights` of those words.

    The documents of the idf are authors, so the same weights apply to users and subreddits.
    """

    def __init__(self, words: list[str], idf_weights: Floats) -> None:
        self.words = words
        self.idf_weights = idf_weights
        self._word_ids = pl.DataFrame({"word": words}).with_row_index("word_id")

    @classmethod
    def from_tokens(cls, tokens: pl.DataFrame) -> "KeywordFinder":
        """Fit the vocabulary and idf on `tokens`, which has the columns `user_row` and `word`.

        Word ids are in order of descending author count. If no word has `MIN_VOCABULARY_AUTHORS`
        authors, that threshold is not applied.
        """
        user_words = tokens.select("user_row", "word").unique()
        author_counts = user_words["word"].value_counts()
        author_counts = author_counts.sort("count", "word", descending=[True, False])
        shared_words = author_counts.filter(pl.col("count") >= MIN_VOCABULARY_AUTHORS)
        vocabulary = (author_counts if shared_words.is_empty() else shared_words).head(
            MAX_VOCABULARY_SIZE
        )
        document_count = user_words.join(vocabulary, "word", "semi")["user_row"].n_unique()
        idf_weights = compute_idf(vocabulary["count"].to_numpy(), document_count)
        return cls(vocabulary["word"].to_list(), idf_weights)

    def encode_tokens(self, tokens: pl.DataFrame) -> pl.DataFrame:
        """Replace the column `word` with `word_id`, dropping `tokens` outside the vocabulary."""
        return tokens.join(self._word_ids, "word").drop("word")

    def rank_user_keywords(self, tokens: pl.DataFrame) -> pl.DataFrame:
        """Rank each user's words by token count. `tokens` has `user_row` and `word_id`."""
        return self._rank_words(aggregate_entries(tokens, "user_row", "word_id", count=pl.len()))

    def rank_subreddit_keywords(self, tokens: pl.DataFrame) -> pl.DataFrame:
        """Rank each subreddit's words by author count, which must reach `MIN_KEYWORD_AUTHORS`.

        `tokens` has `subreddit_row`, `user_row` and `word_id`.
        """
        author_counts = aggregate_entries(
            tokens.unique(), "subreddit_row", "word_id", count=pl.len()
        )
        author_counts = author_counts.filter(pl.col("count") >= MIN_KEYWORD_AUTHORS)
        # Count from the threshold: many rare words reach it by chance, and their idf is high.
        excess_count = pl.col("count") - (MIN_KEYWORD_AUTHORS - 1)
        return self._rank_words(author_counts.with_columns(excess_count))

    def _rank_words(self, counts: pl.DataFrame) -> pl.DataFrame:
        """Select the `KEYWORD_COUNT` words of each group with the highest sqrt(count) * idf.

        `counts` has `row` (a user or subreddit), `column` (a word id) and `count`, and is sorted by
        the first two, so the more common word wins a tie. Returns `group`, `word_id` and `rank`,
        which starts at 0.
        """
        # Raw counts would favour common words, and their logarithm would favour rare typos.
        idf_weights = self.idf_weights[counts["column"].to_numpy()]
        weights = counts["count"].sqrt().cast(pl.Float32) * idf_weights
        # Positive floats have the same order as their bit patterns, so one int64 key sorts by
        # ascending group and then by descending weight.
        sort_keys = counts["row"].to_numpy().astype(np.int64) << 32
        sort_keys -= weights.to_numpy().view(np.int32)
        ranked = counts[sort_keys.argsort(kind="stable")].select(group="row", word_id="column")
        # A word's rank is its offset from the first row of its group.
        row_index = pl.int_range(pl.len(), dtype=pl.Int32)
        group = pl.col("group")
        group_start = pl.when(group.ne_missing(group.shift())).then(row_index).forward_fill()
        ranked = ranked.with_columns(rank=row_index - group_start)
        return ranked.filter(pl.col("rank") < KEYWORD_COUNT)

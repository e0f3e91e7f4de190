"""Seeded samples of comments, which bound the cost of text processing for any corpus size.

In the corpus's table of posts, the column `text` is a seeded 64-bit hash, or null for a post with
no text. A sample is the posts with the lowest hashes. Only the sampled posts are then read from the
store, where the column `text` is the text itself.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from subatlas.arrays import NO_INDEX, Ints, Numbers
from subatlas.models.text.keywords import KEYWORD_COUNT
from subatlas.models.text.tfidf import KeywordFinder
from subatlas.models.text.tokens import tokenize_comments
from subatlas_loaders.corpus import Corpus, ScratchTable

MAX_COMMENT_LENGTH = 2000
"""Only this many characters of a comment are tokenised."""
COMMENTS_PER_BATCH = 50_000
HASH_FRACTION = pl.col("text") / 2.0**64
"""A post's hash as a uniform random number between 0 and 1."""

PostFilter = Callable[[pl.DataFrame], pl.DataFrame]


class CommentSample(NamedTuple):
    """The rule that samples the comments of each user, or of each subreddit."""

    group_column: str
    """`user_row` or `subreddit_row`: the column for whose values keywords are computed."""
    predicate: pl.Expr
    """True for the sampled posts. The posts must be sorted by user, and then by hash."""

    @classmethod
    def from_user_limit(cls, comment_count: int) -> "CommentSample":
        """Sample each user's `comment_count` comments with the lowest hashes."""
        user = pl.col("user_row")
        # A post is among its user's first n if the post n rows earlier has a different user.
        return cls("user_row", user.ne_missing(user.shift(comment_count)))

    @classmethod
    def from_subreddit_limit(cls, comment_count: int, text_counts: Numbers) -> "CommentSample":
        """Sample about `comment_count` comments of each subreddit, or all if it has no more.

        `text_counts` has each subreddit's number of posts with text.
        """
        sampling_rates = pl.lit(pl.Series(comment_count / text_counts.clip(min=1)))
        return cls("subreddit_row", sampling_rates.gather(pl.col("subreddit_row")) >= HASH_FRACTION)


def sample_tokens(corpus: Corpus, comment_count: int) -> pl.DataFrame:
    """Tokenise a uniform sample of about `comment_count` comments.

    Returns a row for each token, with `user_row`, `comment` (the comment's hash) and `word`.
    """
    sampling_rate = comment_count / int(corpus.subreddits["text_count"].sum())
    select_posts = partial(_select_lowest_hashes, sampling_rate)
    tokens = pl.concat(
        corpus.fetch_store_columns("Sampling words", select_posts, ["text"], _tokenize_slice)
    )
    return tokens.sort("comment", maintain_order=True)


def find_keywords(
    corpus: Corpus,
    finder: KeywordFinder,
    samples: list[CommentSample],
    filter_posts: PostFilter = pl.DataFrame.clone,
) -> list[Ints]:
    """Compute the keywords of each of `samples`, drawn from the posts that pass `filter_posts`.

    Returns an array of word ids for each sample, of shape (user or subreddit count, KEYWORD_COUNT)
    and padded with -1.
    """
    # Pass 1: write each sample's tokens to a scratch table, partitioned by user or subreddit.
    # A sample's name is both the name of that table and the Boolean column that marks its posts.
    samples_by_table = {corpus.create_table("words"): sample for sample in samples}
    samples_by_name = {table.name: sample for table, sample in samples_by_table.items()}
    outputs = {
        table.name: (table, sample.group_column) for table, sample in samples_by_table.items()
    }
    select_posts = partial(_select_sampled_posts, samples_by_name, filter_posts)
    write_tokens = partial(_write_tokens, finder, outputs, corpus.partition_count)
    corpus.fetch_store_columns("Counting words", select_posts, ["text"], write_tokens)

    # Pass 2: rank the words of each partition, which has all the tokens of its groups.
    user_count, subreddit_count = corpus.shape
    keyword_arrays = []
    for table, group_column in outputs.values():
        group_count = subreddit_count if group_column == "subreddit_row" else user_count
        # Column-major, because `network` reads one rank of all users' keywords at a time.
        keywords = np.full((group_count, KEYWORD_COUNT), NO_INDEX, np.int32, order="F")
        rank_partition = partial(_rank_partition_keywords, finder, table, group_column)
        for ranked in corpus.consume_partitions("Choosing keywords", rank_partition, table):
            keywords[ranked["group"].to_numpy(), ranked["rank"].to_numpy()] = ranked["word_id"]
        keyword_arrays.append(keywords)
    return keyword_arrays


def _select_lowest_hashes(sampling_rate: float, posts: pl.DataFrame) -> pl.DataFrame:
    """Sample the `posts` that have a user. `slice` and `row` locate a post in the store."""
    sampled_posts = posts.drop_nulls("user_row").filter(sampling_rate >= HASH_FRACTION)
    return sampled_posts.select("slice", "row", "user_row", comment="text")


def _tokenize_slice(_slice_index: int, batches: Iterator[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(map(_tokenize_batch, batches))


def _select_sampled_posts(
    samples_by_name: Mapping[str, CommentSample], filter_posts: PostFilter, posts: pl.DataFrame
) -> pl.DataFrame:
    """Return the `posts` that are in any sample, with a Boolean column for each sample."""
    posts = filter_posts(posts.drop_nulls(["user_row", "text"])).sort("user_row", "text")
    predicates = {name: sample.predicate for name, sample in samples_by_name.items()}
    marked_posts = posts.select("slice", "row", "user_row", "subreddit_row", **predicates)
    return marked_posts.filter(pl.any_horizontal(*samples_by_name))


def _write_tokens(
    finder: KeywordFinder,
    outputs: Mapping[str, tuple[ScratchTable, str]],
    partition_count: int,
    slice_index: int,
    batches: Iterator[pl.DataFrame],
) -> None:
    """Tokenise the sampled posts of one store slice, once each, and write each sample's tokens.

    `outputs` maps the name of a sample to its scratch table and its group column.
    """
    # An empty batch has no slices. Keep it, so that `pl.concat` always has an input.
    small_batches = (
        small_batch
        for batch in batches
        for small_batch in list(batch.iter_slices(COMMENTS_PER_BATCH)) or [batch]
    )
    tokens = pl.concat(finder.encode_tokens(_tokenize_batch(batch)) for batch in small_batches)
    for name, (table, group_column) in outputs.items():
        columns = dict.fromkeys((group_column, "user_row", "word_id"))  # without duplicates
        sampled_tokens = tokens.filter(name).select(*columns)
        table.shuffle_rows(slice_index, sampled_tokens, pl.col(group_column) % partition_count)


def _rank_partition_keywords(
    finder: KeywordFinder, table: ScratchTable, group_column: str, partition: int
) -> pl.DataFrame:
    tokens = table.read(partition)
    if group_column == "user_row":
        return finder.rank_user_keywords(tokens)
    return finder.rank_subreddit_keywords(tokens)


def _tokenize_batch(posts: pl.DataFrame) -> pl.DataFrame:
    return tokenize_comments(posts.with_columns(pl.col("text").str.slice(0, MAX_COMMENT_LENGTH)))

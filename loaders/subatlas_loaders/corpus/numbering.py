"""Assigning matrix rows to users and subreddits, and summing posts into activity tables."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from subatlas_loaders.corpus.job import CorpusJob
from subatlas_loaders.corpus.posts import COMMENT_COUNT, POST_COUNT, SUBREDDIT_KEY, TIME
from subatlas_loaders.corpus.scratch import ScratchTable
from subatlas_loaders.corpus.tables import SUBREDDITS_SCHEMA

PACKED_ROW_STRIDE = 2**32
"""A row and a column are packed into one integer as `row * PACKED_ROW_STRIDE + column`."""


@dataclass(frozen=True)
class PostReader:
    """Reads the table `posts` with global row indices. It is small enough to send to a worker."""

    job: CorpusJob
    user_offsets: NDArray[np.int64]
    """The row of each partition's first user, followed by the user count."""

    def read(self, partition: int) -> pl.DataFrame:
        """Return the posts of `partition`, with `user_row` and `subreddit_row`.

        These replace `local_user_row` and `subreddit_hash` of `POSTS_SCHEMA`. `user_row` is null
        for a bot, a deleted account and an excluded user. Subreddits without users are dropped.
        """
        tables = self.job.tables
        return (
            tables.posts.read(partition)
            .join(tables.subreddit_rows.read(0), "subreddit_hash")
            .with_columns(user_row=pl.col("local_user_row") + int(self.user_offsets[partition]))
            .drop("local_user_row", "subreddit_hash")
        )

    def find_partitions(self, user_rows: pl.Series) -> pl.Series:
        """Return the partition that contains each of `user_rows`."""
        return pl.Series(self.user_offsets[1:].searchsorted(user_rows.to_numpy(), "right"))


def assign_subreddit_rows(spellings: pl.DataFrame) -> pl.DataFrame:
    """Merge `spellings` into `SUBREDDITS_SCHEMA`, in descending order of user count.

    Each subreddit is named by its most frequent spelling. Those without users are dropped.
    """
    return (
        spellings.sort("post_count", "subreddit", descending=[True, False])
        .group_by(key=SUBREDDIT_KEY)
        .agg(pl.exclude("subreddit").sum(), name=pl.col("subreddit").first())
        .filter(pl.col("user_count") > 0)
        .sort("user_count", "key", descending=[True, False])
        .with_columns(subreddit_row=pl.int_range(pl.len(), dtype=pl.Int32))
        .select(SUBREDDITS_SCHEMA.names())
    )


def write_activity(
    post_reader: PostReader, conditions: Mapping[ScratchTable, pl.Expr], partition: int
) -> None:
    """Write to each table in `conditions` the activity of the posts that match its condition."""
    posts = post_reader.read(partition).drop_nulls("user_row")
    posts = posts.with_columns(comment_count=COMMENT_COUNT)
    score = pl.col("score").cast(pl.Int64)
    for table, condition in conditions.items():
        entries = aggregate_entries(
            posts.filter(condition),
            "user_row",
            "subreddit_row",
            count=POST_COUNT.sum(),
            comment_count=pl.col("comment_count").sum(),
            karma=pl.when(score.count() > 0).then(score.sum()),
            first_time=TIME.min(),
            last_time=TIME.max(),
        )
        table.write(partition, entries)


def aggregate_entries(
    frame: pl.DataFrame, row_key: str, column_key: str, **aggregations: pl.Expr
) -> pl.DataFrame:
    """Group `frame` by its index columns `row_key` and `column_key` into sparse matrix entries.

    Returns the `aggregations`, `row` and `column`, in row-major order.
    """
    # One packed integer groups and sorts faster than two columns.
    packed_key = pl.col(row_key).cast(pl.Int64) * PACKED_ROW_STRIDE + pl.col(column_key)
    entries = frame.group_by(packed_key=packed_key).agg(**aggregations).sort("packed_key")
    return entries.select(
        *aggregations,
        row=(pl.col("packed_key") // PACKED_ROW_STRIDE).cast(pl.Int32),
        column=(pl.col("packed_key") % PACKED_ROW_STRIDE).cast(pl.Int32),
    )

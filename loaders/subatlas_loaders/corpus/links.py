"""The reply stage: a partitioned join of each reply's `parent_id` to the `id` of its parent.

The tasks run in this order: `shuffle_by_id`, `assign_comment_rows`, `join_replies` and
`write_interactions`.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from subatlas_loaders.corpus.job import CorpusJob
from subatlas_loaders.corpus.numbering import PostReader, aggregate_entries
from subatlas_loaders.corpus.posts import hash_column
from subatlas_loaders.corpus.tables import PARENT_SUFFIX

MAX_ID_BYTES = 64
"""A snapshot pads every id to the longest, so a comment with a longer id gets no comment row."""
STORE_COLUMNS = ("kind", "id", "parent_id")
"""The columns that `shuffle_by_id` needs from the store."""
SUBMISSION_ID_PREFIX = "t3_"

ID = pl.col("id")
PARENT_ID = pl.col("parent_id")


class IdPartitionStats(NamedTuple):
    """The result of numbering the comments in one partition of ids."""

    comment_count: int
    max_id_bytes: int
    duplicate_count: int


def select_link_columns(posts: pl.DataFrame) -> pl.DataFrame:
    """Return the columns of `posts` that `shuffle_by_id` needs, with their store addresses."""
    return posts.select(
        "slice", "row", "user_row", "subreddit_row", "time", "score", "has_author", "is_excluded"
    )


def shuffle_by_id(
    job: CorpusJob, has_submissions: bool, slice_index: int, batches: Iterator[pl.DataFrame]
) -> None:
    """Write the `batches` of one slice's posts to the table `posts_by_id`.

    Without `has_submissions`, a parent id that names a submission cannot match, and is dropped.
    """
    can_resolve_parent = has_submissions | ~PARENT_ID.str.starts_with(SUBMISSION_ID_PREFIX)
    has_usable_id = (ID.str.len_bytes() <= MAX_ID_BYTES).fill_null(False)
    posts = (
        pl.concat(batches, rechunk=True)
        .with_columns(
            parent_id=pl.when(can_resolve_parent).then(PARENT_ID),
            is_comment=(pl.col("kind") == "comment") & has_usable_id,
        )
        .drop("kind")
        .filter(ID.is_not_null() | PARENT_ID.is_not_null())
    )
    partitions = job.id_ranges.find_partitions(posts["id"].fill_null(posts["parent_id"]))
    job.tables.posts_by_id.shuffle_rows(slice_index, posts, partitions)


def assign_comment_rows(job: CorpusJob, partition: int) -> IdPartitionStats:
    """Number the comments of `partition` by id, and write `comments`, `parents` and `replies`."""
    posts = job.tables.posts_by_id.read(partition).with_columns(join_hash=hash_column("id"))
    join_hash = pl.col("join_hash")
    posts = posts.with_columns(has_shared_id=join_hash.is_not_null() & join_hash.is_duplicated())
    input_count = len(posts)
    # This precedes the exclusion, or an excluded user's comment would survive as its duplicate.
    posts = _drop_authorless_duplicates(posts)
    # An excluded post stays as a parent. Otherwise its replies could join another post of its id.
    is_included = ~pl.col("is_excluded")
    posts = posts.with_columns(
        is_comment=pl.col("is_comment") & is_included,
        parent_id=pl.when(is_included).then(PARENT_ID),
    )
    if posts["has_shared_id"].any():  # Break ties by content, so that file order has no effect.
        posts = posts.sort(ID, "subreddit_row", "user_row", "time")
    else:
        posts = posts.sort(ID)
    comment_row = pl.col("is_comment").cum_sum().cast(pl.Int32) - 1
    posts = posts.with_columns(comment_row=pl.when("is_comment").then(comment_row))

    comments = posts.filter("is_comment").select("id", "user_row", "subreddit_row", "time", "score")
    job.tables.comments.write(partition, comments)
    job.tables.parents.write(partition, posts.drop_nulls("join_hash"))
    replies = posts.drop_nulls("parent_id").with_columns(
        join_hash=PARENT_ID.hash(), source_partition=pl.lit(partition, pl.UInt32)
    )
    parent_partitions = job.id_ranges.find_partitions(replies["parent_id"])
    job.tables.replies.shuffle_rows(partition, replies, parent_partitions)
    return IdPartitionStats(
        comment_count=len(comments),
        max_id_bytes=comments.select(ID.str.len_bytes().max()).item() or 0,
        duplicate_count=input_count - len(posts),
    )


def _drop_authorless_duplicates(posts: pl.DataFrame) -> pl.DataFrame:
    """Drop the `posts` without an author whose id and subreddit also occur with an author."""
    keys = ["join_hash", "subreddit_row", "has_author"]
    authored = posts.filter("has_shared_id", "has_author").select(keys)
    return posts.join(authored.with_columns(has_author=False), keys, "anti")


def join_replies(
    post_reader: PostReader, comment_offsets: NDArray[np.int64], partition: int
) -> None:
    """Join the replies in `partition` to their parents, and write `links` and `edges`.

    `comment_offsets` has the global row of each partition's first comment.
    """
    tables = post_reader.job.tables
    comment_row = pl.col("comment_row")
    replies = tables.replies.read(partition)
    reply_offsets = pl.Series(comment_offsets.astype(np.int32)).gather(replies["source_partition"])
    replies = replies.with_columns(comment_row + reply_offsets).drop("source_partition")
    parents = tables.parents.read(partition)
    parents = parents.with_columns(comment_row + int(comment_offsets[partition]))

    # An id that several posts share resolves only within a subreddit, and only if unique there.
    shared_id_mask = parents["join_hash"].is_duplicated()
    local_keys = ["join_hash", "subreddit_row"]
    local_parents = parents.filter(shared_id_mask).unique(local_keys, keep="none")
    local_links = replies.join(local_parents, local_keys, suffix=PARENT_SUFFIX, coalesce=False)
    global_links = replies.join(parents.filter(~shared_id_mask), "join_hash", suffix=PARENT_SUFFIX)
    links = pl.concat([global_links, local_links.select(global_links.columns)]).drop("join_hash")
    tables.links.write(partition, links)
    edges = to_symmetric_edges(links)
    tables.edges.shuffle_rows(partition, edges, post_reader.find_partitions(edges["user_row"]))


def to_symmetric_edges(links: pl.DataFrame) -> pl.DataFrame:
    """Convert the `links` between two different users to `EDGES_SCHEMA`, in both directions."""
    edges = links.select("user_row", other_user_row="user_row_parent")
    edges = edges.filter(pl.col("user_row") != pl.col("other_user_row"))  # Also drops nulls.
    reversed_edges = edges.select(user_row="other_user_row", other_user_row="user_row")
    return pl.concat([edges, reversed_edges])


def write_interactions(job: CorpusJob, partition: int) -> None:
    """Count the `edges` of each pair of users in `partition`, and write `interactions`."""
    edges = job.tables.edges.read(partition)
    entries = aggregate_entries(edges, "user_row", "other_user_row", count=pl.len())
    job.tables.interactions.write(partition, entries)

"""The schema of every table that the stages of a corpus exchange."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl
from polars.datatypes import DataTypeClass

from subatlas_loaders.corpus.scratch import ScratchTable

MAX_TIMESTAMP = 2**32 - 1
"""The column `time` holds seconds since 1970 as an unsigned 32-bit integer."""

ColumnTypes = dict[str, DataTypeClass]

_EVENT_COLUMNS: ColumnTypes = {
    "slice": pl.UInt32,  # With `row`, the address of the record in the store.
    "row": pl.UInt32,
    "count": pl.Int64,  # 1, except for a row of a count table.
    "time": pl.UInt32,
    "score": pl.Int32,
    "over_18": pl.Boolean,
    "is_submission": pl.Boolean,
    "text": pl.UInt64,  # A seeded hash. Null without text, or if the corpus does not read text.
}
RECORDS_SCHEMA = pl.Schema(
    {
        **_EVENT_COLUMNS,
        "author": pl.String,
        "subreddit": pl.String,
        "part": pl.UInt32,  # The index of the store part.
        "id_hash": pl.UInt64,
        "parent_hash": pl.UInt64,  # Null if the corpus does not read text.
        "has_id": pl.Boolean,
        "has_exact_time": pl.Boolean,  # False if the record's file rounds times to the hour.
    }
)
"""Records that match the subreddits and period of the filter, partitioned by author."""

POSTS_SCHEMA = pl.Schema(
    {
        **_EVENT_COLUMNS,
        "subreddit_hash": pl.UInt64,  # Of the lower-case name.
        "local_user_row": pl.Int32,  # From 0 within the partition. Null for a non-user.
        "has_author": pl.Boolean,
        "is_excluded": pl.Boolean,  # True if a condition on users drops the post.
    }
)
"""The deduplicated records, partitioned by author."""

USERS_SCHEMA = pl.Schema({"name": pl.String})
"""Each user's most frequent spelling, in order of lower-case name."""

SUBREDDIT_ROWS_SCHEMA = pl.Schema({"subreddit_hash": pl.UInt64, "subreddit_row": pl.Int32})
"""The row of each subreddit that has a user. It has a single partition."""

_SUBREDDIT_COUNT_COLUMNS: ColumnTypes = {
    "post_count": pl.Int64,  # This and the next three count users only: no bots or deleted authors.
    "user_count": pl.Int64,
    "comment_count": pl.Int64,
    "text_count": pl.Int64,
    "flagged_count": pl.Int64,  # Posts whose `over_18` is true.
    "flag_known_count": pl.Int64,  # Posts whose `over_18` is not null.
}
SPELLINGS_SCHEMA = pl.Schema({"subreddit": pl.String, **_SUBREDDIT_COUNT_COLUMNS})
"""In memory: counts for each capitalisation of a subreddit name. A user counts under only one."""

SUBREDDITS_SCHEMA = pl.Schema(
    {"subreddit_row": pl.Int32, "key": pl.String, "name": pl.String, **_SUBREDDIT_COUNT_COLUMNS}
)
"""In memory: counts for each subreddit that has a user. `key` is the lower-case `name`."""

METADATA_SCHEMA = pl.Schema(
    {
        "subreddit": pl.String,
        "over_18": pl.Boolean,
        "quarantined": pl.Boolean,
        "text": pl.String,
        "subreddit_title": pl.String,
        "subscriber_count": pl.Int64,
    }
)
"""In memory: Reddit's metadata of a subreddit, which may have several rows."""

ACTIVITY_SCHEMA = pl.Schema(
    {
        "row": pl.Int32,  # The user.
        "column": pl.Int32,  # The subreddit.
        "count": pl.Int64,
        "comment_count": pl.Int64,
        "karma": pl.Int64,  # The sum of scores. Null if no post has one.
        "first_time": pl.UInt32,
        "last_time": pl.UInt32,
    }
)
"""One entry for each user and subreddit with a post, in row-major order."""

_POST_COLUMNS: ColumnTypes = {"user_row": pl.Int32, "subreddit_row": pl.Int32, "time": pl.UInt32}
POSTS_BY_ID_SCHEMA = pl.Schema(
    {
        **_POST_COLUMNS,
        "score": pl.Int32,
        "has_author": pl.Boolean,
        "is_excluded": pl.Boolean,
        "is_comment": pl.Boolean,
        "id": pl.String,
        "parent_id": pl.String,
    }
)
"""Posts partitioned by `id`, or by `parent_id` if they have no id."""

COMMENTS_SCHEMA = pl.Schema({"id": pl.String, **_POST_COLUMNS, "score": pl.Int32})
"""Comments in order of `id`. A comment's position in this table is its `comment_row`."""

_ENDPOINT_COLUMNS: ColumnTypes = {"comment_row": pl.Int32, **_POST_COLUMNS}
PARENTS_SCHEMA = pl.Schema({"join_hash": pl.UInt64, **_ENDPOINT_COLUMNS})
"""Posts with an id, partitioned by id. `comment_row` counts from 0 within the partition."""

REPLIES_SCHEMA = pl.Schema(
    {"join_hash": pl.UInt64, **_ENDPOINT_COLUMNS, "source_partition": pl.UInt32}
)
"""Replies, partitioned by parent id. `comment_row` counts from 0 within `source_partition`."""

PARENT_SUFFIX = "_parent"
LINKS_SCHEMA = pl.Schema(
    _ENDPOINT_COLUMNS | {name + PARENT_SUFFIX: dtype for name, dtype in _ENDPOINT_COLUMNS.items()}
)
"""Each reply with its parent. `comment_row` is null for a post that is not in the comment table."""

EDGES_SCHEMA = pl.Schema({"user_row": pl.Int32, "other_user_row": pl.Int32})
"""Each reply between two users, once in each direction, partitioned by `user_row`."""

INTERACTIONS_SCHEMA = pl.Schema({"row": pl.Int32, "column": pl.Int32, "count": pl.UInt32})
"""The number of replies between each pair of users, in row-major order."""


@dataclass(frozen=True)
class CorpusTables:
    """The scratch tables of which a corpus has exactly one."""

    records: ScratchTable
    posts: ScratchTable
    users: ScratchTable
    subreddit_rows: ScratchTable
    posts_by_id: ScratchTable
    comments: ScratchTable
    parents: ScratchTable
    replies: ScratchTable
    links: ScratchTable
    edges: ScratchTable
    interactions: ScratchTable

    @staticmethod
    def from_directory(directory: Path) -> "CorpusTables":
        """Locate the tables in `directory`. A table's files are created when it is written."""
        return CorpusTables(
            records=ScratchTable(directory / "records", RECORDS_SCHEMA),
            posts=ScratchTable(directory / "posts", POSTS_SCHEMA),
            users=ScratchTable(directory / "users", USERS_SCHEMA),
            subreddit_rows=ScratchTable(directory / "subreddit_rows", SUBREDDIT_ROWS_SCHEMA),
            posts_by_id=ScratchTable(directory / "posts_by_id", POSTS_BY_ID_SCHEMA),
            comments=ScratchTable(directory / "comments", COMMENTS_SCHEMA),
            parents=ScratchTable(directory / "parents", PARENTS_SCHEMA),
            replies=ScratchTable(directory / "replies", REPLIES_SCHEMA),
            links=ScratchTable(directory / "links", LINKS_SCHEMA),
            edges=ScratchTable(directory / "edges", EDGES_SCHEMA),
            interactions=ScratchTable(directory / "interactions", INTERACTIONS_SCHEMA),
        )

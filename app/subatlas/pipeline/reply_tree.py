"""The build step `comments`: each comment's parent, degree and PageRank in the reply forest."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import DTypeLike, NDArray

from subatlas.arrays import NO_INDEX
from subatlas.errors import Unsupported
from subatlas.graph.forest import compute_forest_scores
from subatlas.snapshot.sections import MISSING_SCORE, Comments
from subatlas_loaders.corpus import Corpus, ReplyTables, concatenate_on_disk, encode_fixed_width


def build_comments_section(corpus: Corpus) -> Comments:
    """Return one row for each comment in `corpus`, in order of id.

    Comments of deleted authors and bots are included, since reply chains pass through them.
    Raises `Unsupported` if no comment has an id.
    """
    reply_tables = corpus.link_replies()
    id_width = reply_tables.max_id_bytes
    if not id_width:
        raise Unsupported(
            "The data has no individual comments with ids, as in a count table. "
            "Ingest a comment dump."
        )
    comments = reply_tables.comments
    partitions = range(reply_tables.partition_count)

    def load_column(name: str, fill_value: int, dtype: DTypeLike = np.int32) -> NDArray[Any]:
        chunks = (
            comments.read(partition, [name])[name].fill_null(fill_value).to_numpy()
            for partition in partitions
        )
        return concatenate_on_disk(corpus.scratch_directory, chunks, dtype)

    id_chunks = (
        encode_fixed_width(comments.read(partition, ["id"])["id"], id_width)
        for partition in partitions
    )
    ids = concatenate_on_disk(corpus.scratch_directory, id_chunks, f"S{id_width}")
    user_rows = load_column("user_row", NO_INDEX)
    subreddit_rows = load_column("subreddit_row", NO_INDEX)
    times = load_column("time", 0, np.uint32)
    scores = load_column("score", MISSING_SCORE)
    comments.delete_files()
    parent_rows = _find_parent_rows(reply_tables, len(ids))
    degrees, pageranks = compute_forest_scores(parent_rows)
    return Comments(
        id=ids,
        author=user_rows,
        subreddit=subreddit_rows,
        created_utc=times,
        score=scores,
        parent=parent_rows,
        degree=degrees,
        pagerank=pageranks,
    )


def _find_parent_rows(reply_tables: ReplyTables, comment_count: int) -> NDArray[np.int32]:
    """Return the row of each comment's parent comment, or -1 if it has none."""
    parent_rows = np.full(comment_count, NO_INDEX, np.int32)
    for partition in range(reply_tables.partition_count):
        links = reply_tables.links.read(partition, ["comment_row", "comment_row_parent"])
        # This drops self-replies, and links with a null row, such as replies to a submission.
        links = links.filter(pl.col("comment_row") != pl.col("comment_row_parent"))
        parent_rows[links["comment_row"].to_numpy()] = links["comment_row_parent"].to_numpy()
    return parent_rows

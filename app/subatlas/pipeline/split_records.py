"""Restricting the posts and replies of a corpus to the known part of a training split.

In both functions, `known_activity` is the (users, subreddits) matrix that is not held out, and
`cutoff_time` is the second from which posts are held out, or None for a random split.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from subatlas.arrays import Indices
from subatlas_loaders.corpus import PARENT_SUFFIX, Corpus, match_before_cutoff, to_symmetric_edges

ENDPOINT_SUFFIXES = ("", PARENT_SUFFIX)
"""The column suffixes of a link's two posts: the reply and its parent."""


def make_known_post_selector(
    known_activity: csr_array, user_rows: Indices, cutoff_time: int | None
) -> Callable[[pl.DataFrame], pl.DataFrame]:
    """Return a function that selects the known posts of `user_rows` from a partition's posts."""
    entries = known_activity[user_rows].tocoo()
    memberships = pl.DataFrame({"user_row": user_rows[entries.row], "subreddit_row": entries.col})
    return partial(_select_known_posts, memberships.cast(pl.Int32), cutoff_time)


def sum_known_replies(
    corpus: Corpus, known_activity: csr_array, user_rows: Indices, cutoff_time: int | None
) -> csr_array:
    """Count the replies of which both posts are known, as a symmetric (users, users) matrix.

    Only the rows in `user_rows` are complete.
    """
    reply_tables = corpus.link_replies()
    user_columns = [f"user_row{suffix}" for suffix in ENDPOINT_SUFFIXES]
    split_users = pl.Series(user_rows, dtype=pl.Int32).implode()
    has_split_user = pl.any_horizontal(pl.col(name).is_in(split_users) for name in user_columns)
    links = pl.concat(
        reply_tables.links.read(partition).filter(has_split_user).drop_nulls(user_columns)
        for partition in range(reply_tables.partition_count)
    )
    for suffix in ENDPOINT_SUFFIXES:
        if links.is_empty():
            break
        # Copied, since Polars returns read-only arrays and SciPy's indexing needs writable ones.
        rows = links[f"user_row{suffix}"].to_numpy().copy()
        columns = links[f"subreddit_row{suffix}"].to_numpy().copy()
        links = links.filter(
            known_activity[rows, columns] > 0, _match_known_time(f"time{suffix}", cutoff_time)
        )
    sources, targets = to_symmetric_edges(links).to_numpy().T
    user_count = known_activity.shape[0]
    edge_weights = np.ones(len(sources), np.int32)
    return csr_array((edge_weights, (sources, targets)), (user_count, user_count))


def _select_known_posts(
    memberships: pl.DataFrame, cutoff_time: int | None, posts: pl.DataFrame
) -> pl.DataFrame:
    member_posts = posts.join(memberships, memberships.columns, "semi")
    return member_posts.filter(_match_known_time("time", cutoff_time))


def _match_known_time(column: str, cutoff_time: int | None) -> pl.Expr:
    return pl.lit(True) if cutoff_time is None else match_before_cutoff(pl.col(column), cutoff_time)

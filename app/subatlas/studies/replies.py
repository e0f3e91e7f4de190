"""The store's replies between users, each with its direction, subreddit and time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import polars as pl

from subatlas.arrays import NO_INDEX, Mask
from subatlas.pipeline.name_union import NameUnion
from subatlas.pipeline.recorded_filters import restore_record_filter
from subatlas.pipeline.storage import open_store, open_store_corpus
from subatlas.query.atlas import Atlas
from subatlas.query.requests import StatusRequest
from subatlas.snapshot.sections import ByteStrings, UserNames
from subatlas.snapshot.vocabulary import Vocabulary
from subatlas_loaders.common.names import normalise_name
from subatlas_loaders.common.period import Period
from subatlas_loaders.common.progress import log
from subatlas_loaders.corpus import Corpus
from subatlas_loaders.store.record_filter import match_time_range


class ReplyReader:
    """The replies in `corpus` that were written in `period`, and that `atlas` may show."""

    def __init__(self, atlas: Atlas, corpus: Corpus, period: Period) -> None:
        self._corpus = corpus
        self._period = period
        user_names = corpus.load_user_names()
        self.users = Vocabulary(user_names)
        self.subreddit_names = corpus.subreddits["name"]
        self._user_mask = pl.Series(_select_users(atlas, user_names))
        blocked_keys = list(map(normalise_name, atlas.settings.blocked))
        self._subreddit_mask = ~corpus.subreddits["key"].is_in(blocked_keys)

    @property
    def has_ids(self) -> bool:
        """False if no comment has an id, as in a count table."""
        return self._corpus.link_replies().max_id_bytes > 0

    def iter_batches(self) -> Iterator[pl.DataFrame]:
        """Yield `user_row`, `user_row_parent`, `subreddit_row` and `time`: a row for each reply.

        The rows index `users` and `subreddit_names`. A reply to oneself is omitted, as it is from
        the graph.
        """
        reply_tables = self._corpus.link_replies()
        columns = ["user_row", "user_row_parent", "subreddit_row", "time"]
        for partition in range(reply_tables.partition_count):
            replies = reply_tables.links.read(partition, columns).filter(
                pl.col("user_row") != pl.col("user_row_parent"),  # This also drops nulls.
                match_time_range(pl.col("time"), self._period.to_timestamps()),
            )
            yield replies.filter(
                self._user_mask.gather(replies["user_row"])
                & self._user_mask.gather(replies["user_row_parent"])
                & self._subreddit_mask.gather(replies["subreddit_row"])
            )


@contextmanager
def open_replies(
    atlas: Atlas, subreddit: str | None = None, period: Period | None = None
) -> Iterator[ReplyReader]:
    """Open the replies in `subreddit` and `period`. Each defaults to the filter of the build.

    A reply belongs to `period` by its own time, so its parent may be older.
    """
    atlas.visibility.check_private()
    manifest = atlas.snapshot.manifest
    # Counted within one subreddit or period, the comments would exclude other users than the build.
    record_filter = replace(restore_record_filter(manifest), min_comment_count=0)
    if subreddit:
        record_filter = replace(record_filter, subreddits=frozenset({subreddit.lower()}))
    if period:
        # A bound that `period` leaves open stays that of the build, which may hold data out.
        built = record_filter.period
        corpus_period = Period(None if period.since else built.since, period.until or built.until)
        record_filter = replace(record_filter, period=corpus_period)
    if atlas.get_status(StatusRequest())["pending"]:
        log.info("These replies include stored files that the snapshot does not have yet.")
    settings = atlas.settings.apply_recorded_settings(manifest.settings)
    with open_store_corpus(open_store(settings), record_filter, settings) as corpus:
        yield ReplyReader(atlas, corpus, period or Period())


def _select_users(atlas: Atlas, user_names: ByteStrings) -> Mask:
    """Return the mask of the `user_names` that are neither forgotten nor excluded by the build."""
    user_mask = np.ones(len(user_names), bool)
    filters = atlas.snapshot.manifest.filters
    if filters.excluded_user_count or filters.min_comments:
        snapshot_users = NameUnion(atlas.snapshot.open_section(UserNames).names, is_sorted=False)
        user_mask = snapshot_users.map_names(user_names).new_indices != NO_INDEX
    return user_mask & ~atlas.visibility.forgotten_users.compute_user_mask(Vocabulary(user_names))

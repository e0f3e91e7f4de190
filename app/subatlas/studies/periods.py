"""Subreddit memberships by period, and the associations between subreddits that they imply.

An association is measured by its odds ratio: the odds that a member of one subreddit is in the
other, over the same odds for a non-member. Unlike a count or a Jaccard index, it is unchanged when
either subreddit merely grows.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import ndtri

from subatlas.arrays import NO_INDEX, Indices, Mask, count_row_nonzeros, find_rows_with_column
from subatlas.choices import PostKind
from subatlas.pipeline.name_union import NameUnion
from subatlas.pipeline.recorded_filters import restore_record_filter
from subatlas.pipeline.storage import open_store, open_store_corpus
from subatlas.query.atlas import Atlas
from subatlas.snapshot.sections import ByteStrings, Subreddits, UserNames
from subatlas.snapshot.vocabulary import Vocabulary, encode_names
from subatlas_loaders.common.period import SECONDS_PER_DAY, Period
from subatlas_loaders.common.progress import log
from subatlas_loaders.corpus import MAX_TIMESTAMP, Corpus

SIGNIFICANCE_LEVEL = 0.05
"""The probability of at least one false positive among the tests of one query."""
HALDANE_CORRECTION = 0.5
"""Added to each count of a contingency table, so that none is zero."""
MIN_SHARED_USER_COUNT = 5
"""An association with fewer shared users is not reported."""
MIN_NEIGHBOUR_ODDS_RATIO = 1.5
"""The odds ratio from which a subreddit counts as a neighbour."""
POST_COUNT_BY_KIND = {
    None: pl.col("count"),
    "comments": pl.col("comment_count"),
    "submissions": pl.col("count") - pl.col("comment_count"),
}


class SubredditAssociations(NamedTuple):
    """One subreddit's association with every subreddit, in one period."""

    user_count: int
    """The subreddit's member count."""
    shared_user_counts: Indices
    """(subreddits,): the members that it shares with each."""
    log_odds_ratios: NDArray[np.float64]
    """(subreddits,): the log odds ratio."""
    variances: NDArray[np.float64]
    """(subreddits,): Woolf's estimate of the variance of `log_odds_ratios`."""
    exclusive_rates: NDArray[np.float64]
    """(2, subreddits): P(in this subreddit | not in the other), and the converse."""


def measure_associations(memberships: csr_array, subreddit_row: int) -> SubredditAssociations:
    """Measure the associations of `subreddit_row` in the binary (users, subreddits) `memberships`.

    Users without any membership are not counted.
    """
    member_rows = find_rows_with_column(memberships, subreddit_row)
    member_count = len(member_rows)
    non_member_count = np.count_nonzero(count_row_nonzeros(memberships)) - member_count
    user_counts = memberships.sum(axis=0)
    shared_counts = memberships[member_rows].sum(axis=0)
    # The 2x2 contingency table of this subreddit with each other, as shape (4, subreddits).
    contingency = HALDANE_CORRECTION + np.array(
        [
            shared_counts,
            member_count - shared_counts,
            user_counts - shared_counts,
            non_member_count - user_counts + shared_counts,
        ]
    )
    in_both, in_this_only, in_other_only, in_neither = contingency
    in_one_only = np.array([in_this_only, in_other_only])
    return SubredditAssociations(
        member_count,
        shared_counts,
        log_odds_ratios=np.log(in_both / in_this_only / (in_other_only / in_neither)),
        variances=(1 / contingency).sum(axis=0),
        exclusive_rates=in_one_only / (in_one_only + in_neither),
    )


def compute_critical_z(test_count: int) -> float:
    """Return the two-sided critical z for `test_count` tests, with the Bonferroni correction.

    It is 1.96 for a single test at a `SIGNIFICANCE_LEVEL` of 0.05.
    """
    return float(-ndtri(SIGNIFICANCE_LEVEL / 2 / max(test_count, 1)))


def compute_fdr_mask(p_values: NDArray[np.float64]) -> Mask:
    """Return the `p_values` that pass Benjamini-Hochberg at a rate of `SIGNIFICANCE_LEVEL`.

    >>> compute_fdr_mask(np.array([0.03, 0.9, 0.02])).tolist()
    [True, False, True]
    """
    sorted_values = np.sort(p_values)
    limits = SIGNIFICANCE_LEVEL * np.arange(1, len(p_values) + 1) / len(p_values)
    return np.asarray(p_values <= sorted_values[sorted_values <= limits].max(initial=-1))


class ActivityReader:
    """Reads the activity in `corpus`, with the subreddit indices of the snapshot of `atlas`."""

    def __init__(self, atlas: Atlas, corpus: Corpus) -> None:
        self._corpus = corpus
        self._user_rows = _find_included_users(atlas, corpus)
        self._subreddit_mapping = _build_subreddit_mapping(atlas, corpus)

    def read_memberships(self, periods: Sequence[Period]) -> Iterator[csr_array]:
        """Yield a binary matrix of (users, subreddits) for each of `periods`."""
        for entries in self._corpus.sum_activity_by_period(periods):
            yield (
                entries.to_matrix(pl.col("count").sign())[self._user_rows] @ self._subreddit_mapping
            )

    def read_post_counts(
        self, periods: Sequence[Period], kinds: Sequence[PostKind | None]
    ) -> Iterator[csr_array]:
        """Yield the (users, subreddits) post counts of each of `kinds` in each of `periods`.

        The kind varies fastest. A kind of None counts every post.
        """
        for entries in self._corpus.sum_activity_by_period(periods):
            for kind in kinds:
                post_counts = entries.to_matrix(POST_COUNT_BY_KIND[kind])
                yield post_counts[self._user_rows] @ self._subreddit_mapping

    def load_user_names(self) -> ByteStrings:
        """Return the name of the user in each row of the matrices."""
        return self._corpus.load_user_names()[self._user_rows]

    def count_daily_posts(self) -> csr_array:
        """Return the users' post counts, as (subreddits, days since 1970)."""
        _, subreddit_count = self._corpus.shape
        shape = (subreddit_count, MAX_TIMESTAMP // SECONDS_PER_DAY + 1)
        subreddit_days = csr_array(shape, dtype=np.int64)
        for partition in range(self._corpus.partition_count):
            posts = self._corpus.post_reader.read(partition).drop_nulls(["user_row", "time"])
            subreddit_rows = posts["subreddit_row"].to_numpy()
            days = posts["time"].to_numpy() // SECONDS_PER_DAY
            subreddit_days += csr_array((posts["count"].to_numpy(), (subreddit_rows, days)), shape)
        return csr_array(self._subreddit_mapping.T @ subreddit_days)


@contextmanager
def open_activity(atlas: Atlas, all_kinds: bool = False) -> Iterator[ActivityReader]:
    """Open the store at all dates, with the other filters of the snapshot of `atlas`.

    With `all_kinds`, the build's `--kind` does not apply either.
    """
    atlas.visibility.check_private()
    manifest = atlas.snapshot.manifest
    record_filter = replace(restore_record_filter(manifest), period=Period())
    if all_kinds:
        record_filter = replace(record_filter, kind=None)
    settings = atlas.settings.apply_recorded_settings(manifest.settings)
    with open_store_corpus(open_store(settings), record_filter, settings) as corpus:
        yield ActivityReader(atlas, corpus)


def _find_included_users(atlas: Atlas, corpus: Corpus) -> Indices | slice:
    """Return the rows of the users in `corpus` who are neither excluded nor forgotten.

    The store has a forgotten user's records until the erasure is complete.
    """
    included_mask = ~_compute_excluded_mask(atlas, corpus)
    forgotten_users = atlas.visibility.forgotten_users
    if forgotten_users.tombstone_count:
        included_mask &= ~forgotten_users.compute_user_mask(Vocabulary(corpus.load_user_names()))
    return slice(None) if included_mask.all() else np.flatnonzero(included_mask)


def _compute_excluded_mask(atlas: Atlas, corpus: Corpus) -> Mask:
    """Return a mask of the users in `corpus` that the build's `--without-users` excluded.

    The excluded names are not stored, but a snapshot of all dates contains every other user.
    """
    manifest = atlas.snapshot.manifest
    if not manifest.filters.excluded_user_count:
        return np.zeros(corpus.shape[0], bool)
    if manifest.since or manifest.until:
        log.info("The build's --without-users are counted here, since their names are not stored.")
        return np.zeros(corpus.shape[0], bool)
    snapshot_users = NameUnion(atlas.snapshot.open_section(UserNames).names, is_sorted=False)
    return np.asarray(snapshot_users.map_names(corpus.load_user_names()).new_indices == NO_INDEX)


def _build_subreddit_mapping(atlas: Atlas, corpus: Corpus) -> csr_array:
    """Return the binary matrix of (corpus subreddits, snapshot subreddits) that matches names.

    A subreddit that the snapshot lacks has no flags and might be adult, so it maps to nothing.
    """
    snapshot_subreddits = NameUnion(atlas.snapshot.open_section(Subreddits).names, is_sorted=False)
    snapshot_rows = snapshot_subreddits.map_names(
        encode_names(corpus.subreddits["name"].to_list())
    ).new_indices
    corpus_rows = np.flatnonzero(snapshot_rows != NO_INDEX)
    values = np.ones(len(corpus_rows), np.int32)
    shape = (len(snapshot_rows), len(snapshot_subreddits))
    return csr_array((values, (corpus_rows, snapshot_rows[corpus_rows])), shape)

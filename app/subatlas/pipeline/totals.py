"""Adding and subtracting the data sections of snapshots whose rows are numbered differently."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from subatlas.pipeline.name_union import NameUnion
from subatlas.snapshot.reader import SectionReader
from subatlas.snapshot.reindexing import reindex_matrix
from subatlas.snapshot.schema import Section
from subatlas.snapshot.sections import Activity, Replies, Subreddits, UserNames
from subatlas_loaders.common.errors import SubatlasError
from subatlas_loaders.corpus import MAX_INT32


@dataclass(frozen=True)
class ActivityTotals:
    """The data sections of a snapshot or corpus, whose values are aggregates over records."""

    subreddits: Subreddits
    users: UserNames
    activity: Activity
    replies: Replies | None

    @staticmethod
    def from_snapshot(snapshot: SectionReader) -> "ActivityTotals":
        """Open the data sections of `snapshot`."""
        return ActivityTotals(
            snapshot.open_section(Subreddits),
            snapshot.open_section(UserNames),
            snapshot.open_section(Activity),
            snapshot.open_section(Replies) if snapshot.has_section(Replies) else None,
        )

    def list_sections(self) -> list[Section]:
        """Return the sections that are present."""
        sections = (self.subreddits, self.users, self.activity, self.replies)
        return [section for section in sections if section is not None]


def sum_totals(
    signed_totals: Sequence[tuple[int, ActivityTotals]], users: NameUnion, subreddits: NameUnion
) -> ActivityTotals:
    """Sum `signed_totals`, each with its sign of +1 or -1, on the rows of `users` and `subreddits`.

    Times are the maximum over all terms. The result has times and replies if the last term does.
    Raises `SubatlasError` if an entry's count is not positive, so that the terms are inconsistent.
    """
    user_count = len(users)
    subreddit_count = len(subreddits)
    shape = (user_count, subreddit_count)
    post_counts = csr_array(shape, dtype=np.int64)
    submission_counts = csr_array(shape, dtype=np.int64)
    karma = csr_array(shape, dtype=np.float32)
    reply_counts = csr_array((user_count, user_count), dtype=np.int32)
    last_active_times = np.zeros(subreddit_count, np.uint32)
    # Holds time + 1, so that an entry without a time is not an implicit zero. Its entries then
    # align with those of `post_counts`.
    shifted_times = csr_array(shape, dtype=np.int64)

    for sign, totals in signed_totals:
        user_mapping = users.map_names(totals.users.names)
        subreddit_mapping = subreddits.map_names(totals.subreddits.names)
        activity = totals.activity
        term_counts = reindex_matrix(activity.counts, user_mapping, subreddit_mapping)
        structure = (term_counts.indices, term_counts.indptr)
        post_counts = _add_signed(post_counts, sign, term_counts)
        submission_counts = _add_signed(
            submission_counts,
            sign,
            reindex_matrix(activity.submissions, user_mapping, subreddit_mapping),
        )
        term_times = np.ones(term_counts.nnz, np.int64)
        if activity.last_seen is not None:
            term_times += activity.last_seen
        shifted_times = shifted_times.maximum(
            _sort_indices(csr_array((term_times, *structure), shape))
        )
        if activity.karma is not None:
            karma = _add_signed(karma, sign, csr_array((activity.karma, *structure), shape))
        if totals.replies:
            reply_counts = _add_signed(
                reply_counts,
                sign,
                reindex_matrix(totals.replies.counts, user_mapping, user_mapping),
            )
        np.maximum.at(
            last_active_times, subreddit_mapping.new_indices, totals.subreddits.last_active
        )

    if shifted_times.nnz != post_counts.nnz or post_counts.data.min(initial=1) < 1:
        raise SubatlasError("The snapshot is inconsistent with the store. Run `subatlas build`.")
    _, last_totals = signed_totals[-1]
    user_counts = np.bincount(post_counts.indices, minlength=subreddit_count).astype(np.int32)
    comment_counts = post_counts.sum(axis=0) - submission_counts.sum(axis=0)
    return ActivityTotals(
        Subreddits(subreddits.encode_names(), user_counts, comment_counts, last_active_times),
        UserNames(users.encode_names()),
        Activity(
            post_counts.minimum(MAX_INT32),
            submission_counts.minimum(MAX_INT32),
            karma.data if karma.nnz else None,
            None if last_totals.activity.last_seen is None else shifted_times.data - 1,
        ),
        last_totals.replies and replace(last_totals.replies, counts=reply_counts),
    )


def _add_signed(total: csr_array, sign: int, term: csr_array) -> csr_array:
    return total + _sort_indices(term) if sign > 0 else total - _sort_indices(term)


def _sort_indices(matrix: csr_array) -> csr_array:
    """Return `matrix` with sorted indices. SciPy's result is sorted only if both operands are."""
    return matrix if matrix.has_sorted_indices else matrix.sorted_indices()

"""Subreddit vectors for one segment, in the coordinates of the snapshot's own vectors.

A member's *context* for a subreddit is the mean fixed vector of their posts in other subreddits
during the segment. The subreddit's vector is the mean of its members' contexts. Nothing is
refitted, so all segments are aligned, and the sampling error is that of a mean over users.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from subatlas.arrays import (
    Floats,
    Indices,
    Mask,
    count_row_nonzeros,
    get_row_columns,
    get_row_slice,
)
from subatlas.errors import Unsupported
from subatlas.query.atlas import Atlas
from subatlas.query.change_requests import MIN_TESTED_USER_COUNT
from subatlas.studies.change.jackknife import Doubles
from subatlas.studies.change.segments import Segment, SegmentedPosts, log_omitted_segments


class MemberContexts(NamedTuple):
    """The members of one subreddit who also post in another."""

    users: Indices
    """Rows of the segment's post counts, in ascending order."""
    post_counts: Doubles
    """Shape (2, len(users)): their posts inside and outside the subreddit."""
    contexts: Floats
    """Shape (len(users), dimension_count)."""


class SegmentAudiences:
    """The members of each subreddit in one segment.

    Args:
        post_counts: The segment's (users, subreddits) counts.
        vectors: The fixed vectors, of shape (embedded_count, dimension_count).
        absent_mask: The subreddits whose posts are ignored.
    """

    def __init__(self, post_counts: csr_array, vectors: Floats, absent_mask: Mask) -> None:
        counts = post_counts[:, : len(vectors)].astype(np.float32)
        counts.data[absent_mask[counts.indices]] = 0
        counts.eliminate_zeros()
        self._user_subreddits = counts
        self._subreddit_users = csr_array(counts.T)
        self._post_totals = counts.sum(axis=1, dtype=np.float64)
        self._vectors = vectors
        self.dimension_count = vectors.shape[1]
        # Most users have one subreddit or none, and so no context. They get no dense row.
        self._has_context_mask = count_row_nonzeros(counts) > 1
        self._context_rows = np.cumsum(self._has_context_mask, dtype=np.int32) - 1
        context_counts = counts[self._has_context_mask]
        self._vector_sums = context_counts @ vectors
        self.user_counts = np.bincount(context_counts.indices, minlength=len(vectors))
        """Shape (embedded_count,): the members who have a context."""
        self.embedded_mask = self.user_counts >= MIN_TESTED_USER_COUNT
        """The subreddits that have a vector in this segment."""

    def compute_contexts(self, subreddit: int) -> MemberContexts:
        """Return the context of each member of `subreddit` who has one."""
        users, post_counts = self._get_members(subreddit)
        inside_counts, outside_counts = post_counts.astype(np.float32)
        contexts = self._vector_sums[self._context_rows[users]]
        contexts -= inside_counts[:, None] * self._vectors[subreddit]
        contexts /= outside_counts[:, None]
        return MemberContexts(users, post_counts, contexts)

    def compute_shares(self, subreddit: int) -> tuple[Doubles, Indices]:
        """Return each subreddit's weight in the vector of `subreddit`, and its shared users."""
        users, (_, outside_counts) = self._get_members(subreddit)
        member_subreddits = self._user_subreddits[users]
        shares = (1 / outside_counts / len(users)) @ member_subreddits
        shares[subreddit] = 0
        return shares, np.bincount(member_subreddits.indices, minlength=len(shares))

    def count_posts(self, subreddit: int, users: Indices) -> Doubles:
        """Return the posts of `users` inside and outside `subreddit`, as shape (2, len(users))."""
        entries = get_row_slice(self._subreddit_users, subreddit)
        members = self._subreddit_users.indices[entries]
        indices = members.searchsorted(users).clip(max=len(members) - 1)
        inside_counts = self._subreddit_users.data[entries][indices] * (members[indices] == users)
        return np.array([inside_counts, self._post_totals[users] - inside_counts])

    def _get_members(self, subreddit: int) -> tuple[Indices, Doubles]:
        """Return the members of `subreddit` who have a context, and their `count_posts`."""
        members = get_row_columns(self._subreddit_users, subreddit)
        users = members[self._has_context_mask[members]]
        return users, self.count_posts(subreddit, users)


def compute_centred_vectors(atlas: Atlas) -> Floats:
    """Return the vectors that axes use, less their mean over the snapshot's memberships.

    Every context is near that mean, which would otherwise dominate a cosine between two vectors.
    """
    vectors = atlas.axes.truncated_vectors
    user_counts = atlas.snapshot.user_counts[: len(vectors)]
    return np.asarray(vectors - np.average(vectors, axis=0, weights=user_counts), np.float32)


def iter_audiences(
    atlas: Atlas, posts: SegmentedPosts, vectors: Floats
) -> Iterator[tuple[Segment, SegmentAudiences]]:
    """Yield each segment of `posts` in which a subreddit has a vector.

    Raises `Unsupported` if there is none.
    """
    has_segment = False
    omitted_segments = []
    for segment, post_counts in posts.post_counts:
        audiences = SegmentAudiences(post_counts, vectors, atlas.visibility.absent_mask)
        if audiences.embedded_mask.any():
            has_segment = True
            yield segment, audiences
        else:
            omitted_segments.append(segment)
    if not has_segment:
        raise Unsupported(
            f"No subreddit has {MIN_TESTED_USER_COUNT} members who also post in another subreddit "
            "in the same period. Use more data, or longer periods."
        )
    log_omitted_segments(omitted_segments)

"""Subreddit co-occurrence: the number of users who are active in both subreddits of a pair."""

from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array, vstack

from subatlas.graph.backend import MAX_COOCCURRENCE_SUBREDDITS

ENTRIES_PER_BATCH = 2_000_000


def count_shared_active_users(user_subreddits: csr_array, min_comments: int) -> csr_array:
    """Count, for each pair of subreddits, the users with at least `min_comments` in both.

    `user_subreddits` holds comment counts. The result has shape (subreddit_count,
    subreddit_count) and a zero diagonal.
    """
    # Filter in batches of rows, so that the whole input is never copied.
    boundary_entries = np.arange(ENTRIES_PER_BATCH, user_subreddits.nnz, ENTRIES_PER_BATCH)
    boundary_rows = np.searchsorted(user_subreddits.indptr, boundary_entries)
    batches = [
        _select_active_users(user_subreddits[start:stop], min_comments)
        for start, stop in pairwise([0, *boundary_rows, user_subreddits.shape[0]])
    ]
    active_user_subreddits = vstack(batches, format="csr")
    del batches  # Free their memory before the product.
    shared_user_counts = active_user_subreddits.T.tocsr() @ active_user_subreddits
    # Zero only the stored diagonal entries. `setdiag` would rebuild the matrix to add the others.
    diagonal_indices = np.flatnonzero(shared_user_counts.diagonal())
    shared_user_counts[diagonal_indices, diagonal_indices] = 0
    shared_user_counts.eliminate_zeros()
    shared_user_counts.sort_indices()
    return shared_user_counts


def _select_active_users(user_subreddits: csr_array, min_comments: int) -> csr_array:
    """Binarise `user_subreddits` at `min_comments`, and keep the rows that contribute to a pair.

    Those are the rows with between 2 and `MAX_COOCCURRENCE_SUBREDDITS` entries.
    """
    active_mask = user_subreddits >= max(min_comments, 1)
    subreddit_counts = np.diff(active_mask.indptr)
    row_mask = (subreddit_counts > 1) & (subreddit_counts <= MAX_COOCCURRENCE_SUBREDDITS)
    return active_mask[row_mask].astype(np.int32)

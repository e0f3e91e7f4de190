"""Rankings of users that are read from the graph's edges. Ties go to the lower user index."""

from scipy.sparse import csr_array

from subatlas.arrays import Indices, find_rows_with_columns, get_row_slice, select_top_k


def rank_partners(reply_counts: csr_array, user: int, k: int) -> tuple[Indices, Indices]:
    """Return the `k` users who exchanged the most replies with `user`, and those reply counts."""
    entries = get_row_slice(reply_counts, user)
    counts = reply_counts.data[entries]
    top_indices = select_top_k(counts, k)
    return reply_counts.indices[entries][top_indices], counts[top_indices]


def rank_bridges(user_subreddits: csr_array, a: int, b: int, k: int) -> tuple[Indices, Indices]:
    """Return the top `k` users of both subreddits `a` and `b`, by the smaller of their two counts.

    The second result has those counts, with shape (len(users), 2).

    >>> users, counts = rank_bridges(csr_array([[9, 1], [0, 5], [2, 3]]), 0, 1, k=5)
    >>> users.tolist(), counts.tolist()
    ([2, 0], [[2, 3], [9, 1]])
    """
    users = find_rows_with_columns(user_subreddits, a, b)
    counts = user_subreddits[users][:, [a, b]].toarray()
    top_indices = select_top_k(counts.min(axis=1), k)
    return users[top_indices], counts[top_indices]

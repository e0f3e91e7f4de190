"""The ground truth of an evaluation: the subreddits that training users have only in the test."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from subatlas.arrays import NO_INDEX, Indices, Mask, count_row_nonzeros
from subatlas.snapshot.reader import Snapshot
from subatlas.snapshot.sections import Activity
from subatlas.snapshot.vocabulary import Vocabulary
from subatlas.studies.evaluation.metrics import GroundTruth
from subatlas_loaders.common.errors import SubatlasError
from subatlas_loaders.common.graph import InteractionGraph


def find_ground_truth(
    snapshot: Snapshot, test_activity: InteractionGraph, excluded_user_mask: Mask | None = None
) -> GroundTruth:
    """Return the subreddits that each user of `snapshot` has only in `test_activity`.

    The users in `excluded_user_mask` are omitted. Raises `SubatlasError` if no user has any.
    """
    entries = test_activity.commented_in.tocoo()
    user_rows = find_rows(snapshot.users, test_activity.user_names)[entries.row]
    test_columns = find_rows(snapshot.subreddits, test_activity.subreddit_names)
    new_mask = user_rows != NO_INDEX
    if excluded_user_mask is not None:
        new_mask &= ~excluded_user_mask[user_rows]
    # Subreddits that the snapshot lacks get the columns after its own.
    unseen_indices = np.intersect1d(entries.col[new_mask], np.flatnonzero(test_columns == NO_INDEX))
    test_columns[unseen_indices] = len(snapshot.subreddits) + np.arange(len(unseen_indices))
    columns = test_columns[entries.col]
    new_mask &= ~compute_training_mask(snapshot, user_rows, columns)
    test_user_rows, truth_rows = np.unique(user_rows[new_mask], return_inverse=True)
    if not len(test_user_rows):
        raise SubatlasError("No user of the training data has a new subreddit in the test data.")
    user_subreddits = csr_array(
        (entries.data[new_mask], (truth_rows, columns[new_mask])),
        (len(test_user_rows), len(snapshot.subreddits) + len(unseen_indices)),
    )
    return GroundTruth(
        test_user_rows,
        (user_subreddits > 0).astype(float),
        count_row_nonzeros(user_subreddits),
        [test_activity.subreddit_names[index] for index in unseen_indices],
        user_subreddits,
    )


def compute_training_mask(snapshot: Snapshot, user_rows: Indices, columns: Indices) -> Mask:
    """Return, for each pair of `user_rows` and `columns`, whether `snapshot` has that activity.

    A pair with an index outside the snapshot is False.
    """
    subreddit_count = len(snapshot.subreddits)
    # Compare the pairs by their flat index in the training matrix.
    entries = snapshot.open_section(Activity).counts.tocoo()
    training_pairs = entries.row.astype(np.int64) * subreddit_count + entries.col
    pairs = user_rows.astype(np.int64) * subreddit_count + columns
    return np.isin(pairs, training_pairs) & (columns >= 0) & (columns < subreddit_count)


def find_rows(vocabulary: Vocabulary, names: Sequence[str]) -> Indices:
    """Return the row in `vocabulary` of each of `names`, or -1 if it is absent."""
    rows = map(vocabulary.find_index, names)
    return np.array([NO_INDEX if row is None else row for row in rows], int)

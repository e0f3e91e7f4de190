"""Shared-user counts between subreddits: the training input when no user rows exist."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, diags_array

from subatlas.arrays import Ints


@dataclass(frozen=True)
class OverlapTable:
    """The user count of each subreddit, and the shared-user count of each pair of subreddits.

    Subreddits are indexed by descending `user_counts`, as in a snapshot.
    """

    names: list[str]
    user_counts: Ints
    shared_user_counts: csr_array
    """Shape (subreddit_count, subreddit_count): symmetric, with sorted indices and no diagonal."""

    def compute_cosines(self, subreddit_count: int) -> csr_array:
        """Return the cosines between the user sets of the first `subreddit_count` subreddits.

        Entry (i, j) is shared_user_counts[i, j] / sqrt(user_counts[i] * user_counts[j]). The
        diagonal is empty.
        """
        scale = diags_array(self.user_counts[:subreddit_count].astype(np.float32) ** -0.5)
        counts = self.shared_user_counts[:subreddit_count, :subreddit_count].astype(np.float32)
        return csr_array(scale @ counts @ scale)

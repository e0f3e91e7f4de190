"""Community detection by label propagation (Raghavan, Albert and Kumara, 2007).

NetworKit's call is a third faster, but converting the graph to it takes longer than this whole
computation. igraph is many times slower: see "Graph algorithms" in docs/performance.md.
"""

import numpy as np

from subatlas.arrays import Mask
from subatlas.graph.adjacency import Adjacency, IndexPointers, UserIndices
from subatlas.kernels import kernel

MAX_SWEEP_COUNT = 50


def propagate_labels(adjacency: Adjacency, rng: np.random.Generator) -> tuple[UserIndices, int]:
    """Relabel users until each has one of the most frequent labels among its neighbours.

    Returns the labels, with shape (user_count,), and the number of users that were still pending
    after `MAX_SWEEP_COUNT` sweeps. That number is 0 if the labels converged.
    """
    labels = np.arange(adjacency.user_count, dtype=np.uint32)
    pending_mask = np.diff(adjacency.indptr) > 0
    user_order = adjacency.shuffle_users(rng)
    for _ in range(MAX_SWEEP_COUNT):
        if not pending_mask.any():
            break
        _run_sweep(adjacency.indptr, adjacency.indices, user_order, labels, pending_mask, rng)
    return labels, int(pending_mask.sum())


@kernel
def _run_sweep(
    indptr: IndexPointers,
    indices: UserIndices,
    user_order: UserIndices,
    labels: UserIndices,
    pending_mask: Mask,
    rng: np.random.Generator,
) -> None:
    """Relabel each pending user in `user_order`, updating `labels` and `pending_mask` in place.

    A tie keeps the current label if that is among the tied ones. Otherwise it is broken at random,
    so that no label is favoured.
    """
    label_counts = np.zeros(len(labels), np.int32)
    candidates = np.empty(len(labels), np.uint32)
    for user in user_order:
        if not pending_mask[user]:
            continue
        pending_mask[user] = False

        # Count the neighbours' labels, and list the distinct ones with a branchless append.
        candidate_count = 0
        max_label_count = 0
        for entry_index in range(indptr[user], indptr[user + 1]):
            label = labels[indices[entry_index]]
            candidates[candidate_count] = label
            candidate_count += label_counts[label] == 0
            label_counts[label] += 1
            max_label_count = max(max_label_count, label_counts[label])
        keeps_label = label_counts[labels[user]] == max_label_count

        # Move the most frequent labels to the front, and reset the counts for the next user.
        tie_count = 0
        for candidate_index in range(candidate_count):
            label = candidates[candidate_index]
            candidates[tie_count] = label
            tie_count += label_counts[label] == max_label_count
            label_counts[label] = 0

        if not keeps_label:
            new_label = candidates[int(rng.random() * tie_count)]
            labels[user] = new_label
            # Only a neighbour with a different label can be affected by the change.
            for entry_index in range(indptr[user], indptr[user + 1]):
                neighbour = indices[entry_index]
                pending_mask[neighbour] |= labels[neighbour] != new_label

"""Louvain community detection (Blondel et al., 2008), with a final per-user refinement pass.

Each level after the first moves whole groups of users, using the original edges. That is
equivalent to contracting each group into one vertex, and avoids building the contracted graph,
which can be nearly as large as the original.

NetworKit's modularity is 1% higher, but it takes three times as long, and a seed does not fix its
result on several threads. igraph is slower still: see "Graph algorithms" in docs/performance.md.
"""

import numpy as np
from numpy.typing import NDArray

from subatlas.arrays import Mask
from subatlas.graph.adjacency import Adjacency, IndexPointers, UserIndices
from subatlas.kernels import kernel

MIN_MODULARITY_GAIN = 1e-4
"""A sweep or a level that adds less modularity than this is the last."""
MAX_SWEEP_COUNT = 12
MAX_LEVEL_COUNT = 12


def run_louvain(
    adjacency: Adjacency, rng: np.random.Generator, resolution: float = 1
) -> UserIndices:
    """Return a community label for each user, with shape (user_count,).

    The labels need not be consecutive. A higher `resolution` gives smaller communities.
    """
    labels = np.arange(adjacency.user_count, dtype=np.uint32)
    if not adjacency.entry_count:
        return labels
    _move_users(adjacency, labels, resolution, rng)
    for _ in range(MAX_LEVEL_COUNT):
        # The communities of one level are the groups of the next.
        labels = _shuffle_labels(labels, rng)
        gain = _move_groups(adjacency, labels, resolution, *_group_by_label(labels))
        if gain < MIN_MODULARITY_GAIN:
            break
    _move_users(adjacency, labels, resolution, rng)
    return labels


def _move_users(
    adjacency: Adjacency, labels: UserIndices, resolution: float, rng: np.random.Generator
) -> None:
    """Update `labels` in place by moving single users, in a random order."""
    singleton_indptr = np.arange(adjacency.user_count + 1)
    _move_groups(adjacency, labels, resolution, singleton_indptr, adjacency.shuffle_users(rng))


def _move_groups(
    adjacency: Adjacency,
    labels: UserIndices,
    resolution: float,
    group_indptr: IndexPointers,
    members: UserIndices,
) -> float:
    """Update `labels` in place by sweeping until convergence. Return the modularity gained."""
    volumes = np.bincount(labels, np.diff(adjacency.indptr)).astype(np.uint32)
    pending_mask = np.ones(adjacency.user_count, np.bool_)
    total_gain = 0.0
    for _ in range(MAX_SWEEP_COUNT):
        gain = _run_sweep(
            adjacency.indptr,
            adjacency.indices,
            group_indptr,
            members,
            labels,
            volumes,
            pending_mask,
            float(resolution),
        )
        total_gain += gain
        if gain < MIN_MODULARITY_GAIN:
            break
    return total_gain


def _shuffle_labels(labels: UserIndices, rng: np.random.Generator) -> UserIndices:
    """Renumber the communities from 0 in a random order, which becomes the sweep order."""
    used_labels = np.flatnonzero(np.bincount(labels))
    label_mapping = np.zeros(used_labels[-1] + 1, np.uint32)
    label_mapping[used_labels] = rng.permutation(len(used_labels))
    return label_mapping[labels]


def _group_by_label(labels: UserIndices) -> tuple[IndexPointers, UserIndices]:
    """Return `group_indptr` and `members`, which list the users of each label in CSR form."""
    group_indptr = np.append(0, np.cumsum(np.bincount(labels)))
    return group_indptr, _sort_users_by_label(labels, group_indptr[:-1].copy())


@kernel
def _sort_users_by_label(labels: UserIndices, write_offsets: IndexPointers) -> UserIndices:
    """Run a counting sort. `write_offsets` holds each label's first offset, and is modified."""
    members = np.empty(len(labels), np.uint32)
    for user, label in enumerate(labels):
        members[write_offsets[label]] = user
        write_offsets[label] += 1
    return members


@kernel
def _run_sweep(
    indptr: IndexPointers,
    indices: UserIndices,
    group_indptr: IndexPointers,
    members: UserIndices,
    labels: UserIndices,
    volumes: NDArray[np.uint32],
    pending_mask: Mask,
    resolution: float,
) -> float:
    """Move each group with a pending member to the community that maximises modularity.

    Group i is `members[group_indptr[i] : group_indptr[i + 1]]`. `volumes` holds each community's
    sum of degrees. Updates `labels`, `volumes` and `pending_mask`, and returns the total gain.
    """
    total_volume = indptr[-1]
    gain = 0.0
    sentinel_label = len(volumes)
    edge_counts = np.zeros(sentinel_label + 1, np.int32)  # From the group to each community.
    candidates = np.empty(len(edge_counts) + 1, np.uint32)
    for group in range(len(group_indptr) - 1):
        member_range = range(group_indptr[group], group_indptr[group + 1])
        is_pending = False
        for member_index in member_range:
            is_pending |= pending_mask[members[member_index]]
        if not is_pending:
            continue

        # Remove the group from its community. Under the sentinel label, its internal edges count
        # toward no community.
        current_label = labels[members[group_indptr[group]]]
        for member_index in member_range:
            labels[members[member_index]] = sentinel_label
        group_volume = 0
        candidate_count = 0
        for member_index in member_range:
            user = members[member_index]
            pending_mask[user] = False
            group_volume += indptr[user + 1] - indptr[user]
            for entry_index in range(indptr[user], indptr[user + 1]):
                label = labels[indices[entry_index]]
                # A branchless append of each distinct label.
                candidates[candidate_count] = label
                candidate_count += edge_counts[label] == 0
                edge_counts[label] += 1
        volumes[current_label] -= group_volume

        # A community's score is its edge count from the group, minus the count that is expected
        # at random. The same loop resets `edge_counts` for the next group.
        expected_per_volume = resolution * group_volume / total_volume
        current_score = edge_counts[current_label] - expected_per_volume * volumes[current_label]
        new_label = current_label
        max_score = current_score
        for candidate_index in range(candidate_count):
            label = candidates[candidate_index]
            if label != sentinel_label:
                score = edge_counts[label] - expected_per_volume * volumes[label]
                if score > max_score:
                    new_label = label
                    max_score = score
            edge_counts[label] = 0
        volumes[new_label] += group_volume
        gain += 2 * (max_score - current_score) / total_volume

        for member_index in member_range:
            labels[members[member_index]] = new_label
        if new_label != current_label:
            # Revisit the neighbours that are outside the group's new community.
            for member_index in member_range:
                user = members[member_index]
                for entry_index in range(indptr[user], indptr[user + 1]):
                    neighbour = indices[entry_index]
                    pending_mask[neighbour] |= labels[neighbour] != new_label
    return gain

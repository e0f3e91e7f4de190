"""Comment chains: the paths from each root of the reply tree to its leaves.

They are measured by pointer jumping, so a chain of n comments takes log n vectorized passes.
Throughout, `parents` and `authors` have shape (comment_count,). They hold each comment's parent
index and user index, or `NO_INDEX` where it has none.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from subatlas.arrays import NO_INDEX, Indices, Ints, Mask, Numbers


@dataclass(frozen=True)
class CommentChains:
    """Statistics of each chain, in the order of the chains' leaves. Shape (chain_count,)."""

    lengths: Ints
    """The number of comments."""
    user_counts: Ints
    """The number of distinct users. A deleted author or a bot adds to the length only."""

    def summarize_by_min_length(self, max_threshold: int, lowest_count: int = 1) -> pd.DataFrame:
        """Summarize the chains of at least each length, from 1 up to `max_threshold`.

        The index is the minimum length, and `chain_count` is the number of such chains. The other
        columns describe their ratios of distinct users to length: `mean_user_ratio`, the sample
        standard `deviation`, and the `minimum`, which is the mean of the `lowest_count` lowest.
        """
        lengths = self.lengths
        user_ratios = self.user_counts / lengths
        rows = {}
        for min_length in range(1, min(max_threshold, lengths.max(initial=0)) + 1):
            user_ratios = user_ratios[lengths >= min_length]
            lengths = lengths[lengths >= min_length]
            last_index = min(lowest_count, len(lengths)) - 1
            rows[min_length] = {
                "chain_count": len(lengths),
                "mean_user_ratio": user_ratios.mean(),
                "deviation": user_ratios.std(ddof=1) if len(lengths) > 1 else np.nan,
                "minimum": np.partition(user_ratios, last_index)[:lowest_count].mean(),
            }
        return pd.DataFrame.from_dict(rows, orient="index")


def measure_chains(parents: Ints, authors: Ints) -> CommentChains:
    """Compute the length and the distinct user count of each chain.

    A comment in or below a cycle has no root, so it is in no chain.
    """
    rootless_mask = _find_rootless_comments(parents)
    parents = np.where(rootless_mask, NO_INDEX, parents)
    subtree_sizes = _compute_subtree_sizes(parents)
    leaf_mask = (subtree_sizes == 1) & ~rootless_mask
    # Along any path from a root, each user has exactly one first comment. Counting those comments
    # therefore counts the distinct users.
    preorder_positions = _compute_preorder_positions(parents, subtree_sizes)
    first_comment_mask = _find_first_comments(authors, preorder_positions, subtree_sizes)
    return CommentChains(
        lengths=_sum_from_root(parents, np.ones(len(parents)))[leaf_mask],
        user_counts=_sum_from_root(parents, first_comment_mask)[leaf_mask],
    )


def _iterate_ancestors(parents: Ints) -> Iterator[tuple[Indices, Indices]]:
    """Yield, for distances 1, 2, 4..., the comments with an ancestor there, and those ancestors."""
    ancestors = parents.copy()
    rows = np.flatnonzero(ancestors != NO_INDEX)
    # The last distance exceeds the comment count, so it is reached only by following a cycle.
    for _ in range(len(parents).bit_length() + 1):
        yield rows, ancestors[rows]
        ancestors[rows] = ancestors[ancestors[rows]]
        rows = rows[ancestors[rows] != NO_INDEX]


def _find_rootless_comments(parents: Ints) -> Mask:
    """Return, for each comment, whether it is in or below a cycle of `parents`."""
    for rows, _ in _iterate_ancestors(parents):
        last_pass_rows = rows
    rootless_mask = np.zeros(len(parents), bool)
    rootless_mask[last_pass_rows] = True
    return rootless_mask


def _sum_from_root(parents: Ints, values: Numbers | Mask) -> Ints:
    """Return, for each comment, the sum of the integer `values` of itself and its ancestors."""
    path_sums = values.astype(np.int32)
    # Each pass doubles the length of the path that a sum covers.
    for rows, ancestor_rows in _iterate_ancestors(parents):
        path_sums[rows] += path_sums[ancestor_rows]
    return path_sums


def _compute_subtree_sizes(parents: Ints) -> Ints:
    """Return, for each comment, the number of comments in its subtree, itself included."""
    subtree_sizes = np.ones(len(parents), np.int32)
    # Each pass doubles the depth that a size covers.
    for rows, ancestor_rows in _iterate_ancestors(parents):
        np.add.at(subtree_sizes, ancestor_rows, subtree_sizes[rows])
    return subtree_sizes


def _compute_preorder_positions(parents: Ints, subtree_sizes: Ints) -> Ints:
    """Return each comment's position, from 1, in a depth-first preorder traversal.

    A comment's subtree occupies the positions from its own, for its entry in `subtree_sizes`.
    """
    # A comment's offset from its parent is 1 plus the subtree sizes of its earlier siblings.
    # Sorting by parent makes siblings adjacent, so a segmented prefix sum gives those sizes.
    sibling_order = np.argsort(parents, kind="stable")
    sorted_sizes = subtree_sizes[sibling_order]
    prefix_sums = np.cumsum(sorted_sizes) - sorted_sizes
    first_sibling_mask = np.diff(parents[sibling_order], prepend=NO_INDEX - 1) != 0
    first_sibling_prefix_sums = np.maximum.accumulate(prefix_sums * first_sibling_mask)
    offsets_from_parent = np.empty(len(parents), np.int32)
    offsets_from_parent[sibling_order] = 1 + prefix_sums - first_sibling_prefix_sums
    return _sum_from_root(parents, offsets_from_parent)


def _find_first_comments(authors: Ints, preorder_positions: Ints, subtree_sizes: Ints) -> Mask:
    """Return, for each comment, whether it is by a user who wrote none of its ancestors."""
    # A subtree is an interval of preorder positions, so a comment qualifies unless an earlier
    # interval of the same author covers its start. Offsetting the intervals by author makes the
    # authors' ranges disjoint, so that one running maximum serves all of them.
    interval_starts = authors.astype(np.int64) * (len(authors) + 1) + preorder_positions
    interval_order = np.argsort(interval_starts)
    max_interval_ends = np.maximum.accumulate((interval_starts + subtree_sizes)[interval_order])
    later_rows = interval_order[1:]
    first_comment_mask: Mask = authors != NO_INDEX
    first_comment_mask[later_rows] &= interval_starts[later_rows] >= max_interval_ends[:-1]
    return first_comment_mask

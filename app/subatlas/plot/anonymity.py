"""Aggregates that replace the rows of single users and comments in an anonymous report.

Anyone can rank the public dump, so even a rounded value identifies the user who has its rank.
"""

from itertools import pairwise

import numpy as np
import pandas as pd

from subatlas.arrays import Indices, Numbers
from subatlas.errors import Unsupported

MIN_GROUP_SIZE = 5
"""The minimum number of users, comments or chains that an anonymous statistic is computed from."""
RANK_BOUNDARIES = (0, 10, 100, 1_000, 10_000)
SIGNIFICANT_DIGIT_COUNT = 2
TOO_FEW_USERS_MESSAGE = (
    f"Fewer than {MIN_GROUP_SIZE} users cannot be shown anonymously. Add --include-users."
)


def group_by_rank(values: Numbers, rows: Indices) -> dict[str, Indices]:
    """Sort `rows` by descending `values[rows]`, and split them into ranks 1-10, 11-100 and so on.

    Returns the rows of each group by its label. A group of under `MIN_GROUP_SIZE` rows is omitted.
    """
    ranked_rows = rows[np.argsort(-values[rows], kind="stable")]
    rows_by_label = {}
    for start, stop in pairwise(RANK_BOUNDARIES):
        group_rows = ranked_rows[start:stop]
        if len(group_rows) >= MIN_GROUP_SIZE:
            label = f"{start + 1:,}\N{EN DASH}{start + len(group_rows):,}"
            rows_by_label[label] = group_rows
    return rows_by_label


def compute_group_means(
    rows_by_label: dict[str, Indices], columns: dict[str, Numbers]
) -> pd.DataFrame:
    """Return a table with a row for each group of `rows_by_label`, a result of `group_by_rank`.

    The column `Ranks` has the labels, and each of `columns` becomes a column of rounded means.
    Raises `Unsupported` if there is no group.
    """
    if not rows_by_label:
        raise Unsupported(TOO_FEW_USERS_MESSAGE)
    means_by_column = {
        name: [_round_significant(values[rows].mean()) for rows in rows_by_label.values()]
        for name, values in columns.items()
    }
    return pd.DataFrame({"Ranks": list(rows_by_label), **means_by_column})


def _round_significant(value: float) -> float:
    """Round `value` to `SIGNIFICANT_DIGIT_COUNT` significant digits."""
    return float(f"{value:.{SIGNIFICANT_DIGIT_COUNT}g}")


def merge_sparse_bins(bin_counts: Indices, min_count: int) -> tuple[Indices, Indices]:
    """Merge adjacent bins of a histogram until none has between 1 and `min_count` - 1 entries.

    Returns the index in `bin_counts` at which each merged bin starts, and each merged bin's count.

    >>> start_indices, merged_counts = merge_sparse_bins(np.array([9, 0, 2, 4, 7, 1]), 5)
    >>> start_indices.tolist(), merged_counts.tolist()
    ([0, 1, 2, 4], [9, 0, 6, 8])
    """
    start_indices = [0]
    current_count = 0
    for index, bin_count in enumerate(bin_counts[:-1]):
        current_count += bin_count
        is_current_bin_sparse = 0 < current_count < min_count
        remaining_count = bin_counts[index + 1 :].sum()
        # Start a new bin only if the remaining entries are enough to fill it.
        if not is_current_bin_sparse and remaining_count >= min_count:
            start_indices.append(index + 1)
            current_count = 0
    return np.array(start_indices), np.add.reduceat(bin_counts, start_indices)

"""The bins of the histograms, and their labels."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from subatlas.arrays import Indices, Numbers
from subatlas.plot.charts.base import format_number


def assign_log2_bins(values: Numbers) -> Indices:
    """Return the bin index of each of the positive `values`, for the bins 1, 2-3, 4-7 and so on."""
    return np.log2(values).astype(np.int64)


def format_log2_bin_labels(bin_count: int) -> list[str]:
    """Return the labels of the first `bin_count` bins of `assign_log2_bins`.

    >>> format_log2_bin_labels(2)
    ['1', '2\N{EN DASH}3']
    """
    lower_bounds = [2**exponent for exponent in range(bin_count + 1)]
    return format_bin_labels(lower_bounds)[:-1]


def format_bin_labels(lower_bounds: Sequence[int]) -> list[str]:
    """Return the labels of the integer bins that start at `lower_bounds`. The last is unbounded.

    >>> format_bin_labels([1, 2, 4])
    ['1', '2\N{EN DASH}3', '4+']
    """
    bounded_labels = [
        f"{start:,}" if stop == start + 1 else f"{start:,}\N{EN DASH}{stop - 1:,}"
        for start, stop in pairwise(lower_bounds)
    ]
    return [*bounded_labels, f"{lower_bounds[-1]:,}+"]


def format_interval_labels(boundaries: Sequence[float]) -> list[str]:
    """Return the labels of the half-open bins below, between and above `boundaries`.

    >>> format_interval_labels([0, 5])
    ['< 0', '[0, 5)', '≥ 5']
    """
    texts = [format_number(boundary) for boundary in boundaries]
    if not texts:
        return ["any"]
    inner_labels = [f"[{start}, {stop})" for start, stop in pairwise(texts)]
    return [f"< {texts[0]}", *inner_labels, f"≥ {texts[-1]}"]

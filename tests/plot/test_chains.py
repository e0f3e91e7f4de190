"""The lengths and user counts of comment chains."""

from statistics import stdev

import numpy as np
import pytest

from subatlas.arrays import NO_INDEX
from subatlas.plot.chains import measure_chains


def list_chains(parents, authors):
    """Return the length and the distinct user count of each chain."""
    chains = measure_chains(np.array(parents), np.array(authors))
    return list(zip(chains.lengths.tolist(), chains.user_counts.tolist(), strict=True))


def test_each_leaf_ends_one_chain():
    # ada ─┬─ bob ─┬─ ada        cy
    #      │       └─ deleted
    #      └─ bob
    parents = np.array([NO_INDEX, 0, 1, 1, 0, NO_INDEX])
    authors = np.array([0, 1, 0, NO_INDEX, 1, 2])
    assert list_chains(parents, authors) == [(3, 2), (3, 2), (2, 2), (1, 1)]
    summary = measure_chains(parents, authors).summarize_by_min_length(10)
    assert summary["chain_count"].to_dict() == {1: 4, 2: 3, 3: 2}
    assert summary["mean_user_ratio"].tolist() == pytest.approx([5 / 6, 7 / 9, 2 / 3])
    ratios = [2 / 3, 2 / 3, 1, 1]
    expected_deviations = [stdev(ratios), stdev(ratios[:3]), 0]
    assert summary["deviation"].tolist() == pytest.approx(expected_deviations)
    assert summary["minimum"].tolist() == pytest.approx([2 / 3] * 3)
    summary = measure_chains(parents, authors).summarize_by_min_length(10, lowest_count=3)
    assert summary["minimum"].tolist() == pytest.approx([7 / 9, 7 / 9, 2 / 3])


def test_chains_match_naive_traversal_from_each_leaf():
    comment_count = 500
    root_count = 5
    rng = np.random.default_rng(0)
    creation_order = rng.permutation(comment_count)
    parents = np.full(comment_count, NO_INDEX)
    authors = rng.integers(NO_INDEX, 6, comment_count)
    # Each comment replies to one of the 20 comments that were created before it.
    for index in range(root_count, comment_count):
        parents[creation_order[index]] = creation_order[rng.integers(max(index - 20, 0), index)]

    expected = []
    for leaf in np.setdiff1d(creation_order, parents):
        path = [leaf]
        while parents[path[-1]] != NO_INDEX:
            path.append(parents[path[-1]])
        expected.append((len(path), len(set(authors[path]) - {NO_INDEX})))
    assert list_chains(parents, authors) == expected


def test_very_deep_chain():
    rows = np.arange(2**18)
    assert list_chains(parents=rows - 1, authors=rows % 1000) == [(2**18, 1000)]


def test_cycles_and_their_descendants_are_excluded():
    assert list_chains(parents=[1, 0, 1, 3, NO_INDEX, 4], authors=[0, 1, 2, 3, 4, 4]) == [(2, 1)]

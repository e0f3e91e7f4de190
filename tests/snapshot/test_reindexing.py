"""`reindex_section` agrees with dense NumPy indexing when rows are dropped and added."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pytest
from scipy.sparse import csr_array

from subatlas.arrays import Ints
from subatlas.snapshot.reindexing import IndexMapping, reindex_section
from subatlas.snapshot.schema import SUBREDDIT, USER, Axes, Section


@dataclass(frozen=True)
class ExampleSection(Section, name="example"):
    matrix: Annotated[csr_array, Axes(USER, SUBREDDIT, sparse=np.int32)]
    entry_values: Annotated[Ints, Axes(entries_of="matrix")]
    top_subreddit: Annotated[Ints, Axes(USER, value_axis=SUBREDDIT)]
    label: Annotated[Ints, Axes(USER, fill_value=9)]
    head: Annotated[Ints, Axes(SUBREDDIT, partial=True)]


@pytest.mark.parametrize("seed", range(5))
def test_dropped_and_added_rows_match_dense_indexing(seed):
    rng = np.random.default_rng(seed)
    dense = rng.integers(0, 3, (6, 5), dtype=np.int32) * np.arange(1, 31).reshape(6, 5)
    matrix = csr_array(dense)
    section = ExampleSection(
        matrix,
        entry_values=-matrix.data,
        top_subreddit=np.array([0, 1, 2, -1, 4, 3], np.int32),
        label=np.arange(6, dtype=np.int32),
        head=np.array([10, 11, 12], np.int32),
    )
    # User 1 is dropped and a new user becomes row 2. Subreddit 1 is dropped and one is appended.
    users = IndexMapping(np.array([0, -1, 1, 3, 4, 5], np.int32), 6)
    subreddits = IndexMapping(np.array([0, -1, 1, 2, 3], np.int32), 5)

    result = reindex_section(section, {USER: users, SUBREDDIT: subreddits})

    expected = np.insert(np.delete(np.delete(dense, 1, 0), 1, 1), 2, 0, axis=0)
    np.testing.assert_array_equal(result.matrix.toarray(), np.pad(expected, ((0, 0), (0, 1))))
    np.testing.assert_array_equal(result.entry_values, -result.matrix.data)
    assert result.top_subreddit.tolist() == [0, 1, -1, -1, 3, 2]
    assert result.label.tolist() == [0, 2, 9, 3, 4, 5]
    assert result.head.tolist() == [10, 12]

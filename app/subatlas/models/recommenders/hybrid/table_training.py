"""Trains the hybrid's first stage on an overlap table.

The table is the Gram matrix of the binary membership matrix, which is all that EASE needs. The
ranker is trained on users' held-out activity, so a model from a table has no ranker.
"""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from subatlas.arrays import Floats
from subatlas.choices import MAX_K
from subatlas.models.overlap import TableOverlapIndex
from subatlas.models.overlap_table import OverlapTable
from subatlas.models.recommenders.hybrid.ease import add_eigenvalue_penalty, solve_head
from subatlas.models.recommenders.hybrid.model import (
    HybridConfig,
    HybridHead,
    HybridRanker,
    NameSimilarities,
)
from subatlas.models.recommenders.hybrid.properties import LOG_POPULARITY
from subatlas.models.recommenders.hybrid.tail import solve_tail
from subatlas.snapshot.schema import Section

TABLE_SIZE_POWER = -0.15
"""Discounts the scores of large subreddits. Very active users inflate their counts, and a table
does not allow those users to be damped."""


def train_on_overlap_table(
    table: OverlapTable, config: HybridConfig, rng: np.random.Generator
) -> Iterator[Section]:
    """Yield the hybrid's sections for `table`. The name similarities and the ranker are empty."""
    gram = _build_gram(table, config.head_size)
    config = add_eigenvalue_penalty(gram, config, rng)
    config = config.replace_fields(size_power=TABLE_SIZE_POWER, candidate_count=MAX_K)
    # Without a ranker to weight them, similar names add mostly unrelated subreddits.
    yield NameSimilarities(csr_array(table.shared_user_counts.shape, dtype=np.float32))
    yield _make_empty_ranker(config)

    yield _solve_head_from_gram(gram, config, rng)
    del gram  # Free it before the tail is computed.
    user_counts = table.user_counts.astype(np.float64)
    properties = {LOG_POPULARITY: np.log(user_counts / user_counts.max()).astype(np.float32)}
    yield solve_tail(TableOverlapIndex(table), user_counts, properties, config)


def fit_table_head(
    table: OverlapTable, config: HybridConfig, rng: np.random.Generator
) -> HybridHead:
    """Fit the head again on a `table` with fewer pairs, given the `config` that training stored."""
    gram = _build_gram(table, config.head_size)
    # The stored penalty includes the increase for the original table, so start from the default.
    base_config = config.replace_fields(l2_penalty_per_user=HybridConfig().l2_penalty_per_user)
    return _solve_head_from_gram(gram, add_eigenvalue_penalty(gram, base_config, rng), rng)


def _make_empty_ranker(config: HybridConfig) -> HybridRanker:
    """Return a ranker section with no features, whose only purpose is to store `config`."""
    empty = np.zeros(0, np.float32)
    return HybridRanker(empty.reshape(0, 0), empty, empty, empty, empty, [], 0, config)


def _solve_head_from_gram(
    gram: Floats, config: HybridConfig, rng: np.random.Generator
) -> HybridHead:
    """Fit the head with X = Y, so that X'X, X'Y and Y'Y all equal `gram`."""
    return solve_head(gram.copy(), gram, gram.copy(), config, rng)


def _build_gram(table: OverlapTable, head_size: int) -> Floats:
    """Return the head's dense shared-user counts, with the user counts on the diagonal."""
    gram: Floats = table.shared_user_counts[:head_size, :head_size].astype(np.float32).toarray()
    np.fill_diagonal(gram, table.user_counts[:head_size])
    return gram

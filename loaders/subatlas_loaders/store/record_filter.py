"""The record filter that `ingest`, `build`, `update` and the studies share."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from subatlas_loaders.common.period import Period, TimestampBounds
from subatlas_loaders.common.progress import format_count
from subatlas_loaders.readers.batch import OTHER_SUBREDDIT

# The reasons under which `ingest` counts skipped records. The store's manifest records them.
OTHER_USER = "other user"
OUTSIDE_PERIOD = "outside the dates"
UNDATED = "no date"
NOT_IN_SAMPLE = "not in the sample"

MAX_DESCRIBED_NAME_COUNT = 5
"""A description lists up to this many subreddits, and only counts a longer list."""
HASH_BITS = 64
FLOAT64_SIGNIFICAND_BITS = 53


def compute_sample_mask(names: Sequence[str], fraction: float, seed: int = 0) -> NDArray[np.bool_]:
    """Return a mask of the `names` that are in a deterministic sample of `fraction` of all names.

    Membership depends only on the lower-case name and `seed`, so it is the same in every file,
    and a sample contains every sample with a smaller `fraction`.

    >>> compute_sample_mask(["ada", "ADA", "bob"], 1.0).tolist()
    [True, True, True]
    """
    # Keep the high 53 bits of each hash, which a float64 represents exactly.
    shift = HASH_BITS - FLOAT64_SIGNIFICAND_BITS
    hashes = (xxh3_64_intdigest(name.lower().encode(), seed) >> shift for name in names)
    threshold: float = fraction * 2**FLOAT64_SIGNIFICAND_BITS
    return np.fromiter(hashes, np.float64, len(names)) < threshold


def match_time_range(timestamps: pl.Expr, bounds: TimestampBounds) -> pl.Expr:
    """Return the predicate `start <= timestamps < end` for `bounds`.

    A null timestamp matches only if both bounds are None.
    """
    start, end = bounds
    predicate = pl.lit(True)
    if start is not None:
        predicate &= timestamps >= start
    if end is not None:
        predicate &= timestamps < end
    return predicate


@dataclass(frozen=True)
class RecordFilter:
    """A set of conditions on records. The default keeps every record.

    All names are in lower case. `filter_records` applies a filter to one batch during ingest, and
    `open_corpus` applies one to the whole store.
    """

    subreddits: frozenset[str] | None = None
    """The subreddits to keep, or None for all."""
    users: frozenset[str] | None = None
    """The users to keep, or None for all. Only ingest supports it."""
    period: Period = field(default_factory=Period)
    sample: float | None = None
    """The fraction of users to keep, or None for all."""
    seed: int = 0
    """Determines which users are in the sample, and which texts a corpus samples."""
    excluded_users: frozenset[str] = frozenset()
    """The users to drop. Only a corpus supports it."""
    min_comment_count: int = 0
    """Drop users with fewer comments after the other conditions. Only a corpus supports it."""
    kind: Literal["comments", "submissions"] | None = None
    """The type of post to keep, or None for both. Only a corpus supports it."""
    removed_memberships: frozenset[str] = frozenset()
    """The "user/subreddit" pairs whose records to drop. Only a corpus supports it."""

    @property
    def keeps_all(self) -> bool:
        """True if no condition can drop a record."""
        return not (
            self.subreddits is not None
            or self.users is not None
            or self.period.is_bounded
            or self.is_sampled
            or self.excluded_users
            or self.min_comment_count
            or self.kind
        )

    @property
    def sample_fraction(self) -> float:
        """The fraction of users to keep: `sample`, or 1 if that is None."""
        return 1.0 if self.sample is None else self.sample

    @property
    def is_sampled(self) -> bool:
        """True if the sample drops some users. It then also drops records without an author."""
        return self.sample_fraction < 1

    def match_subreddits(self) -> pl.Expr:
        """Return the predicate of `subreddits` on the column `subreddit`."""
        return self._name_predicates.get("subreddit", pl.lit(True))

    def match_kind(self) -> pl.Expr:
        """Return the predicate of `kind`. A row of a count table counts as comments."""
        if self.kind is None:
            return pl.lit(True)
        return (pl.col("kind") == "submission") == (self.kind == "submissions")

    def match_memberships(self) -> pl.Expr:
        """Return the predicate of `removed_memberships` on the columns `author` and `subreddit`."""
        if not self.removed_memberships:
            return pl.lit(True)
        membership = pl.concat_str("author", "subreddit", separator="/")
        return ~_match_names(membership, self.removed_memberships).fill_null(False)

    def get_sample_mask(self, user_names: pl.Series) -> NDArray[np.bool_]:
        """Return a mask of the non-null `user_names` that are in the sample."""
        return compute_sample_mask(user_names.to_list(), self.sample_fraction, self.seed)

    def filter_records(self, records: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, int]]:
        """Return the matching `records`, and the count of the others by first failed condition.

        Raises `ValueError` if `excluded_users`, `min_comment_count` or `kind` is set.
        """
        if self.excluded_users or self.min_comment_count or self.kind:
            raise ValueError(
                "excluded_users, min_comment_count and kind apply to a corpus, not a batch."
            )
        skipped_counts = Counter[str]()

        def apply_condition(reason: str, condition: pl.Expr) -> None:
            nonlocal records
            if reason != OTHER_SUBREDDIT:  # A subreddit's metadata has no author and no date.
                condition |= pl.col("kind") == "subreddit"
            previous_count = records.height
            records = records.filter(condition)
            if records.height < previous_count:
                skipped_counts[reason] += previous_count - records.height

        if self.subreddits is not None:
            apply_condition(OTHER_SUBREDDIT, self.match_subreddits())
        if self.users is not None:
            apply_condition(OTHER_USER, self._name_predicates["author"])
        if self.period.is_bounded:
            timestamps = pl.col("created_utc")
            start, end = self.period.to_timestamps()
            apply_condition(UNDATED, timestamps.is_not_null())
            apply_condition(OUTSIDE_PERIOD, match_time_range(timestamps, (start or 0, end)))
        if self.is_sampled:
            authors = records["author"].drop_nulls().unique()
            sampled_authors = authors.filter(self.get_sample_mask(authors))
            apply_condition(NOT_IN_SAMPLE, pl.col("author").is_in(sampled_authors.implode()))
        return records, dict(skipped_counts)

    @cached_property
    def digest(self) -> str:
        """A SHA-256 of the conditions that ingest supports, which is equal for equal conditions.

        Store parts record it, so its input must not change. It may derive from a single user
        name, so salt it before storing it.
        """
        name_lists = [
            None if names is None else sorted(names) for names in (self.subreddits, self.users)
        ]
        conditions = (
            name_lists,
            self.period.to_timestamps(),
            float(self.sample_fraction),
            self.seed,
        )
        return hashlib.sha256(repr(conditions).encode()).hexdigest()

    def __str__(self) -> str:
        """Describe the conditions that ingest supports, without any user or profile page name.

        >>> print(RecordFilter(frozenset({"nba"}), frozenset({"ada", "bob"}), sample=0.1))
        r/nba, 2 users, sample 0.1
        """
        clauses = []
        if self.subreddits is not None:
            has_profile_page = any(name.startswith("u_") for name in self.subreddits)
            if len(self.subreddits) > MAX_DESCRIBED_NAME_COUNT or has_profile_page:
                clauses.append(format_count(len(self.subreddits), "subreddit"))
            else:
                clauses.append("r/" + "+".join(sorted(self.subreddits)))
        if self.users is not None:
            clauses.append(format_count(len(self.users), "user"))
        if self.period.is_bounded:
            clauses.append(str(self.period))
        if self.is_sampled:
            clauses.append(f"sample {self.sample_fraction:g}")
        return ", ".join(clauses) or "everything"

    @cached_property
    def _name_predicates(self) -> dict[str, pl.Expr]:
        """The predicate for each column that has a name list. Cached, since a list can be long."""
        name_lists = {"subreddit": self.subreddits, "author": self.users}
        return {
            column: _match_names(pl.col(column), names)
            for column, names in name_lists.items()
            if names is not None
        }


def _match_names(column: pl.Expr, names: frozenset[str]) -> pl.Expr:
    name_list = pl.Series(list(names), dtype=pl.String).implode()
    return column.str.to_lowercase().is_in(name_list)

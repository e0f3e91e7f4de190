"""The snapshot sections that hold the data itself, computed from the aggregates of a corpus."""

from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from subatlas.settings import Settings
from subatlas.snapshot.sections import Activity, Subreddits, UserNames
from subatlas.snapshot.vocabulary import encode_names
from subatlas_loaders.corpus import Corpus

# Expressions on the corpus's `ACTIVITY_SCHEMA`.
# Clip `karma` to >= 1 so that a negative score keeps the entry; use `count` where `karma` is null.
KARMA = pl.col("karma").fill_null(pl.col("count")).clip(lower_bound=1)
LAST_SEEN = pl.col("last_time").fill_null(0)
SUBMISSION_COUNT = pl.col("count") - pl.col("comment_count")

MIN_DATED_FRACTION = 0.9


class DateRange(NamedTuple):
    """The UTC dates of the first and the last post, as YYYY-MM-DD. None if no post has a date."""

    first_day: str | None
    last_day: str | None


def build_data_sections(
    corpus: Corpus, settings: Settings, include_times: bool
) -> tuple[Subreddits, UserNames, Activity]:
    """Return the sections that every snapshot of a corpus has.

    The activity has karma if `settings.weight_by` is "score", and times if `include_times` is set.
    """
    entries = corpus.sum_activity()
    activity = Activity(
        entries.to_matrix(pl.col("count")),
        entries.to_matrix(SUBMISSION_COUNT),
        entries.to_array(KARMA, np.float32) if settings.weight_by == "score" else None,
        entries.to_array(LAST_SEEN, np.uint32) if include_times else None,
    )
    subreddits = Subreddits(
        encode_names(corpus.subreddits["name"].to_list()),
        corpus.subreddits["user_count"].to_numpy(),
        corpus.subreddits["comment_count"].to_numpy(),
        _find_last_active_times(corpus),
    )
    return subreddits, UserNames(corpus.load_user_names()), activity


def has_usable_times(corpus: Corpus) -> bool:
    """Return True if over `MIN_DATED_FRACTION` of the entries have times, and not all the same."""
    first_time = pl.col("first_time")
    summaries = pl.concat(
        corpus.sum_activity().iter_partitions(
            first_time.count().alias("dated_count"),
            first_time.min().alias("min"),
            first_time.max().alias("max"),
        )
    )
    entry_count = int(corpus.subreddits["user_count"].sum())
    is_mostly_dated = summaries["dated_count"].sum() > MIN_DATED_FRACTION * entry_count
    return bool(is_mostly_dated and summaries["min"].min() != summaries["max"].max())


def find_date_range(corpus: Corpus) -> DateRange:
    """Return the dates of the first and the last post by a user in `corpus`."""
    extremes = (pl.col("first_time").min(), pl.col("last_time").max())
    partition_extremes = pl.concat(corpus.sum_activity().iter_partitions(*extremes))
    first_time, last_time = partition_extremes.select(extremes).row(0)
    return DateRange(_format_date(first_time), _format_date(last_time))


def get_descriptions(corpus: Corpus, subreddit_names: list[str]) -> dict[int, str]:
    """Return the description of each subreddit that has one, by its index in `subreddit_names`."""
    descriptions = corpus.get_metadata(subreddit_names).drop_nulls("text")
    # Of several descriptions, the maximum is a choice that does not depend on file order.
    return dict(descriptions.group_by("row").agg(pl.col("text").max()).rows())


def _find_last_active_times(corpus: Corpus) -> NDArray[np.uint32]:
    """Return the time of each subreddit's last post by a user, or 0 if none has a time."""
    _, subreddit_count = corpus.shape
    times = np.zeros(subreddit_count, np.uint32)
    for entries in corpus.sum_activity().iter_partitions(pl.col("column"), LAST_SEEN):
        np.maximum.at(times, entries["column"].to_numpy(), entries["last_time"].to_numpy())
    return times


def _format_date(timestamp: int | None) -> str | None:
    return None if timestamp is None else f"{datetime.fromtimestamp(timestamp, UTC):%Y-%m-%d}"

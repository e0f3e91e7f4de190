"""Presents the event log to a build as records, and notes what they added to the snapshot."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from xxhash import xxh3_64

from subatlas.events.log import open_event_log
from subatlas.events.memberships import fold_events
from subatlas.settings import Settings
from subatlas.snapshot.reader import SectionReader
from subatlas.snapshot.sections import EventActivity
from subatlas.snapshot.vocabulary import Vocabulary
from subatlas_loaders.common.files import create_scratch_directory
from subatlas_loaders.store.record_files import scan_records, write_records
from subatlas_loaders.store.record_filter import RecordFilter, match_time_range

WEIGHTS_SCHEMA = pl.Schema(
    {"author": pl.String, "subreddit": pl.String, "count": pl.Int64, "created_utc": pl.Int64}
)


class CorpusInput(NamedTuple):
    """What to aggregate."""

    paths: list[Path]
    record_filter: RecordFilter


@dataclass(frozen=True)
class EventRecords:
    """The net effect of all events, at one moment."""

    weights: pl.DataFrame
    """Has `WEIGHTS_SCHEMA`: a row for each user and subreddit, with the time of its last event."""
    removed_memberships: frozenset[str]
    """As in `RecordFilter`."""
    digest: str
    """A hash of the above, or "" if they are empty."""

    @contextmanager
    def add_to_input(
        self, store_input: CorpusInput, parent_directory: Path
    ) -> Iterator[CorpusInput]:
        """Yield `store_input` with these events, in a temporary file under `parent_directory`."""
        if not self.digest:
            yield store_input
            return
        # As submissions without ids, they are activity, but no comments and no part of any thread.
        weights = self._select_weights(store_input.record_filter)
        records = weights.with_columns(kind=pl.lit("submission"), score="count")
        dated_records = scan_records(store_input.paths).select("created_utc").drop_nulls()
        if dated_records.head(1).collect().is_empty():
            # Beside a store without dates, only the events would seem to be recent activity.
            records = records.drop("created_utc")
        with create_scratch_directory(parent_directory) as directory:
            path = directory / "events.parquet"
            write_records(records, path)
            yield CorpusInput(
                [*store_input.paths, path] if len(records) else store_input.paths,
                replace(store_input.record_filter, removed_memberships=self.removed_memberships),
            )

    def build_section(self, snapshot: SectionReader, record_filter: RecordFilter) -> EventActivity:
        """Return the weights that are in the activity of `snapshot`, after `record_filter`."""
        is_in_period = match_time_range(pl.col("created_utc"), record_filter.period.to_timestamps())
        weights = self._select_weights(record_filter).filter(is_in_period)
        # Every other condition removes a whole user or subreddit.
        entries = weights.select(
            "count",
            row=_find_indices(weights["author"], snapshot.users),
            column=_find_indices(weights["subreddit"], snapshot.subreddits),
        ).drop_nulls()
        coordinates = (entries["row"].to_numpy(), entries["column"].to_numpy())
        shape = (len(snapshot.users), len(snapshot.subreddits))
        matrix = csr_array((entries["count"].to_numpy(), coordinates), shape, np.int32)
        return EventActivity(matrix, self.digest)

    def _select_weights(self, record_filter: RecordFilter) -> pl.DataFrame:
        """Return `weights`, or no row if `record_filter.kind` is set: an event is neither kind."""
        return self.weights.clear() if record_filter.kind else self.weights


NO_EVENTS = EventRecords(WEIGHTS_SCHEMA.to_frame(), frozenset(), "")


def read_event_records(settings: Settings) -> EventRecords:
    """Fold the events of every user in the log of `settings`."""
    weight_rows = []
    removed_memberships = []
    digest = xxh3_64()
    for name, events in open_event_log(settings).iter_users():
        memberships = fold_events(events)
        last_event_by_key = {event[0].lower(): event for event in events}
        user_rows = []
        for key, weight in memberships.weights.items():
            subreddit, _, time_ms = last_event_by_key[key]
            user_rows.append((name, subreddit, weight, time_ms // 1000))
        weight_rows += user_rows
        removed_memberships += [f"{name.lower()}/{key}" for key in memberships.removed]
        digest.update(repr((name, user_rows, memberships.removed)).encode())
    return EventRecords(
        pl.DataFrame(weight_rows, WEIGHTS_SCHEMA, orient="row"),
        frozenset(removed_memberships),
        digest.hexdigest() if weight_rows or removed_memberships else "",
    )


def get_learned_digest(snapshot: SectionReader) -> str:
    """Return the `EventRecords.digest` of the events that `snapshot` was built with."""
    return (
        snapshot.open_section(EventActivity).digest if snapshot.has_section(EventActivity) else ""
    )


def _find_indices(names: pl.Series, vocabulary: Vocabulary) -> pl.Series:
    """Return the index of each of `names` in `vocabulary`, or null."""
    distinct_names = names.unique()
    indices = pl.Series(list(map(vocabulary.find_index, distinct_names)), dtype=pl.Int32)
    return names.replace_strict(distinct_names, indices, return_dtype=pl.Int32)

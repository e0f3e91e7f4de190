"""Reading the posts in segments, of which there is one for each period and record type."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from typing import NamedTuple, TypedDict, TypeVar, get_type_hints

import polars as pl
from scipy.sparse import csr_array

from subatlas.choices import PostKind
from subatlas.query.atlas import Atlas
from subatlas.query.change_requests import BaselineOptions, SegmentOptions
from subatlas.snapshot.sections import Activity, ByteStrings, EventActivity, UserNames
from subatlas.studies.calendar_periods import get_study_bounds, list_periods
from subatlas.studies.periods import open_activity
from subatlas_loaders.common.progress import log

MAX_LOGGED_SEGMENT_COUNT = 5

Value = TypeVar("Value")


class Segment(NamedTuple):
    """The posts of one period and one record type. A `kind` of None is both types."""

    period: str
    kind: PostKind | None


class SegmentRow(TypedDict):
    """The fields of a result row that name its segment."""

    period: str
    kind: PostKind | None


class SegmentedPosts(NamedTuple):
    """The posts of all users who are not forgotten. Valid inside `open_segments` only."""

    post_counts: Iterator[tuple[Segment, csr_array]]
    """Each segment with its (users, subreddits) counts, by period and with comments first."""
    load_user_names: Callable[[], ByteStrings]
    """Returns the name for each row of the matrices."""


@contextmanager
def open_segments(atlas: Atlas, options: SegmentOptions) -> Iterator[SegmentedPosts]:
    """Open the segments of `options`: from the snapshot if it has them, or else from the store.

    Raises `Unsupported` in public mode, or if `options` needs dates that the data lacks.
    """
    atlas.visibility.check_private()
    manifest = atlas.snapshot.manifest
    periods = list_periods(manifest, options)
    kinds: list[PostKind | None] = [*sorted(set(options.kind))] or [None]
    segments = [Segment(label, kind) for label, kind in product(periods, kinds)]
    has_dates = options.every or options.period or options.since or options.until
    if not has_dates and not (options.kind and manifest.filters.kind):
        user_mask = ~atlas.visibility.forgotten_users.compute_user_mask()
        names = atlas.snapshot.open_section(UserNames).names
        snapshot_counts = (_read_snapshot_counts(atlas, kind)[user_mask] for kind in kinds)
        yield SegmentedPosts(zip(segments, snapshot_counts, strict=True), lambda: names[user_mask])
        return
    bounds = get_study_bounds(manifest, options)
    bounded_periods = [period.intersect(bounds) for period in periods.values()]
    with open_activity(atlas, all_kinds=bool(options.kind)) as activity:
        store_counts = activity.read_post_counts(bounded_periods, kinds)
        yield SegmentedPosts(zip(segments, store_counts, strict=True), activity.load_user_names)


def attach_baselines(
    segment_values: Iterable[tuple[Segment, Value]], options: BaselineOptions
) -> Iterator[tuple[Segment, Value, tuple[Segment, Value] | None]]:
    """Yield each of `segment_values` with the one that it is compared with, if there is one.

    If `options` has both record types, submissions are compared with the comments of the same
    period. Any other segment is compared with the previous or first period of its type.
    """
    compares_kinds = len(set(options.kind)) > 1
    period_baseline: tuple[Segment, Value] | None = None
    comments: tuple[Segment, Value] | None = None
    for segment, value in segment_values:
        if compares_kinds and segment.kind == "submissions":
            has_comments = comments and comments[0].period == segment.period
            yield segment, value, comments if has_comments else None
            continue
        yield segment, value, period_baseline
        if period_baseline is None or options.baseline == "previous":
            period_baseline = (segment, value)
        if compares_kinds:
            comments = (segment, value)


def format_segment(period: str, kind: PostKind | None) -> str:
    """Return the label of a segment.

    >>> format_segment("2023-Q1", "comments"), format_segment("2023", None)
    ('2023-Q1 comments', '2023')
    """
    return f"{period} {kind}" if kind else period


def log_omitted_segments(segments: Sequence[Segment]) -> None:
    """Log the first few of `segments`, which have too little data to be in a result."""
    if segments:
        labels = [format_segment(*segment) for segment in segments[:MAX_LOGGED_SEGMENT_COUNT]]
        remaining_count = len(segments) - len(labels)
        suffix = f", and {remaining_count:,} more" if remaining_count else ""
        log.info(f"Omitted for too little data: {', '.join(labels)}{suffix}.")


def build_table(rows: Sequence[SegmentRow], row_type: type[SegmentRow]) -> pl.DataFrame:
    """Return `rows` as a table whose types are those of `row_type`, even where all are None."""
    return pl.DataFrame(rows, get_type_hints(row_type) | {"kind": str})


def _read_snapshot_counts(atlas: Atlas, kind: PostKind | None) -> csr_array:
    """Return the snapshot's (users, subreddits) counts of `kind`, without the weights of events."""
    activity = atlas.snapshot.open_section(Activity)
    if kind == "comments":
        return csr_array(activity.counts - activity.submissions)
    counts = activity.submissions if kind else activity.counts
    if atlas.snapshot.has_section(EventActivity):  # A build stores them as submissions.
        counts = csr_array(counts - atlas.snapshot.open_section(EventActivity).weights)
    return counts

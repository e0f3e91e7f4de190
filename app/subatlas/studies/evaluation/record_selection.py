"""Selecting the records of an evaluation: those that match the current snapshot's filters."""

from datetime import UTC, datetime

from subatlas.errors import BadQuestion, NoSnapshot
from subatlas.pipeline.migration import open_snapshot
from subatlas.pipeline.recorded_filters import (
    describe_excluded_users,
    has_same_excluded_users,
    restore_record_filter,
)
from subatlas.settings import Settings
from subatlas.snapshot.manifest import Manifest
from subatlas.snapshot.repository import SnapshotRepository
from subatlas_loaders.common.period import Period
from subatlas_loaders.store.record_filter import RecordFilter


def load_current_manifest(settings: Settings) -> Manifest | None:
    """Return the manifest of the current snapshot in `settings.data`.

    Returns None if no snapshot is published, or if it was not built from the store.
    """
    try:
        manifest = open_snapshot(SnapshotRepository(settings.data).get_current()).manifest
    except NoSnapshot:
        return None
    return None if manifest.overlap_source else manifest


def restore_build_options(
    settings: Settings, manifest: Manifest | None, excluded_users: frozenset[str]
) -> tuple[Settings, RecordFilter]:
    """Return `settings` with the values in `manifest` that select users, and its build's filter.

    A manifest stores no user names, so `excluded_users` must be the list that its build was given.
    Raises `BadQuestion` otherwise.
    """
    if manifest is None:
        return settings, RecordFilter(excluded_users=excluded_users)
    if not has_same_excluded_users(manifest, excluded_users):
        raise BadQuestion(
            f"{describe_excluded_users(manifest)} "
            "Give `evaluate` the same --without-users, or run `subatlas build` with the new list."
        )
    # `seed` determines which users are in the sample.
    overrides = {"seed": manifest.settings["seed"]} if manifest.filters.sample else {}
    for name in manifest.settings.keys() & {"bots", "extra_bots"}:
        overrides[name] = tuple(manifest.settings[name])
    return settings.apply_recorded_settings(overrides), restore_record_filter(
        manifest, excluded_users
    )


def split_period(
    period: Period, split_at: datetime, until: datetime | None
) -> tuple[Period, Period]:
    """Split the build's `period` at `split_at` into the training period and the test period.

    The test period ends at `until`, or else with `period` if `split_at` lies inside it. Raises
    `BadQuestion` if the training period would be empty.
    """
    if period.since and _as_utc(split_at) <= _as_utc(period.since):
        raise BadQuestion(
            f"The snapshot was built with --since {period.since:%Y-%m-%d}, so --split-at must be "
            "later than that date."
        )
    if period.until and _as_utc(period.until) <= _as_utc(split_at):
        return period, Period(split_at, until)
    return Period(period.since, split_at), Period(split_at, until or period.until)


def describe_build_filter(record_filter: RecordFilter) -> str:
    """Return a clause that describes `record_filter` without user names, or "" if it is empty."""
    clauses = []
    if record_filter.period.is_bounded:
        clauses.append(f"records {record_filter.period}")
    if record_filter.subreddits:
        clauses.append(f"{len(record_filter.subreddits):,} subreddits")
    if record_filter.excluded_users:
        clauses.append(f"{len(record_filter.excluded_users):,} users excluded")
    if record_filter.min_comment_count:
        clauses.append(f"at least {record_filter.min_comment_count:,} comments a user")
    if record_filter.kind:
        clauses.append(f"only {record_filter.kind}")
    if record_filter.sample:
        clauses.append(f"a sample of {record_filter.sample:g}")
    return f", with the build's filters: {', '.join(clauses)}" if clauses else ""


def _as_utc(time: datetime) -> datetime:
    return time if time.tzinfo else time.replace(tzinfo=UTC)

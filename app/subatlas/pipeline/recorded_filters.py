"""Converting between a `RecordFilter` and the form in which a snapshot's manifest records it."""

from subatlas.snapshot.manifest import Manifest, RecordedFilters, compute_names_checksum
from subatlas_loaders.common.period import Period
from subatlas_loaders.store.record_filter import RecordFilter


def to_recorded_filters(record_filter: RecordFilter, reddit_names: bool) -> RecordedFilters:
    """Return `record_filter` without any user name. The manifest stores its period separately."""
    subreddit_names = None
    if record_filter.subreddits is not None:
        # With `reddit_names`, `u_NAME` is a profile page, which names its user.
        subreddit_names = sorted(
            name
            for name in record_filter.subreddits
            if not (reddit_names and name.startswith("u_"))
        )
    return RecordedFilters(
        subreddits=subreddit_names,
        excluded_user_count=len(record_filter.excluded_users),
        excluded_users_checksum=compute_names_checksum(record_filter.excluded_users),
        min_comments=record_filter.min_comment_count,
        sample=record_filter.sample,
        kind=record_filter.kind,
    )


def restore_record_filter(
    manifest: Manifest, excluded_users: frozenset[str] = frozenset()
) -> RecordFilter:
    """Return the filter of the build that wrote `manifest`.

    A manifest stores no user names, so the caller supplies `excluded_users`, and can verify them
    with `has_same_excluded_users`. The seed is in `manifest.settings`, and is not restored.
    """
    recorded = manifest.filters
    return RecordFilter(
        subreddits=None if recorded.subreddits is None else frozenset(recorded.subreddits),
        period=Period(manifest.since, manifest.until),
        sample=recorded.sample,
        excluded_users=excluded_users,
        min_comment_count=recorded.min_comments,
        kind=recorded.kind,
    )


def has_same_excluded_users(manifest: Manifest, excluded_users: frozenset[str]) -> bool:
    """Return True if `excluded_users` has the count and checksum that `manifest` records."""
    recorded = manifest.filters
    return (
        len(excluded_users) == recorded.excluded_user_count
        and compute_names_checksum(excluded_users) == recorded.excluded_users_checksum
    )


def describe_excluded_users(manifest: Manifest) -> str:
    """Return the first sentence of the error for a different `--without-users` list."""
    user_count = manifest.filters.excluded_user_count
    return f"The build had a --without-users list of length {user_count:,}, which is not stored."

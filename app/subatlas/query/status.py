"""The status query: a snapshot's counts, its provenance, and how it differs from the store."""

from contextlib import suppress
from functools import lru_cache

import numpy as np

from subatlas.errors import EventsUnavailable
from subatlas.events.log import EventLog
from subatlas.query import responses
from subatlas.query.visibility import Visibility
from subatlas.settings import Settings
from subatlas.snapshot.reader import Snapshot
from subatlas_loaders.common.errors import SubatlasError
from subatlas_loaders.store.manifest import Store


class StatusService:
    """Reports a snapshot's manifest, without the names and paths that may not be shown."""

    def __init__(
        self,
        snapshot: Snapshot,
        visibility: Visibility,
        settings: Settings,
        public: bool,
        event_log: EventLog | None,
    ) -> None:
        """Compare `snapshot` with the store in `settings.data`.

        A snapshot built from an overlap table has no users, so `visibility` always treats it as
        public. Its input paths are hidden only if the caller has set `public`.
        """
        self._snapshot = snapshot
        self._visibility = visibility
        self._settings = settings
        self._event_log = event_log
        self._store = Store(settings.data)
        self._get_stored_paths = lru_cache(1)(self._parse_stored_paths)
        is_anonymous = public if snapshot.manifest.overlap_source else visibility.is_public
        self._manifest = snapshot.manifest.to_anonymous() if is_anonymous else snapshot.manifest

    def get_status(self) -> responses.StatusResponse:
        """Return the status. The store's manifest is read again if it has changed."""
        manifest = self._manifest
        counts = manifest.counts
        overlap_table = manifest.overlap_source
        stored_paths = self._read_stored_paths()
        return responses.StatusResponse(
            snapshot=manifest.id,
            simulated=manifest.simulated,
            public=self._visibility.is_public,
            allow_include_adult=self._settings.allow_include_adult,
            allow_include_sensitive=self._settings.allow_include_sensitive,
            version=manifest.version,
            users=None if overlap_table else counts.users,
            subreddits=int(np.count_nonzero(~self._visibility.absent_mask)),
            comments=None if overlap_table else counts.comments,
            commented_in=None if overlap_table else counts.commented_in,
            interacted_with=None if overlap_table else counts.interacted_with,
            overlap_pairs=overlap_table.pair_count if overlap_table else None,
            credit=overlap_table.credit if overlap_table else None,
            first_day=manifest.first_day,
            last_day=manifest.last_day,
            unavailable=manifest.unavailable,
            pending=self._subtract_parts(stored_paths, manifest.inputs),
            removed=self._subtract_parts(manifest.inputs, stored_paths) if stored_paths else [],
            repeats=manifest.duplicate_count,
            inputs=self._list_input_files(),
            filters=self._describe_filters(),
            settings=self._visibility.forgotten_users.redact_settings(manifest.settings),
            since_training=self._describe_changes_since_training(),
            events=self._count_events(),
            pending_erasures=self._event_log.pending_erasures.count_markers()
            if self._event_log
            else 0,
        )

    def has_pending_files(self) -> bool:
        """Return whether the store has a file that the snapshot does not include."""
        return not self._read_stored_paths().keys() <= self._manifest.inputs.keys()

    def _count_events(self) -> int | None:
        with suppress(EventsUnavailable):
            return self._event_log.count_events() if self._event_log else None
        return None

    def _read_stored_paths(self) -> dict[str, str]:
        """Return the source path of each store part by part id, or nothing in public mode."""
        if not self._visibility.is_public:
            # Queries do not depend on the store, so an unreadable store counts as empty.
            with suppress(SubatlasError, OSError):
                return self._get_stored_paths(self._store.get_fingerprint())
        return {}

    def _parse_stored_paths(self, fingerprint: tuple[int, ...]) -> dict[str, str]:
        """Parse the store's manifest. `fingerprint` is only the key of the cached result."""
        return {part.id: part.source for part in self._store.parts}

    def _subtract_parts(
        self, path_by_part_id: dict[str, str], excluded_parts: dict[str, str]
    ) -> list[str]:
        """Return the sorted, redacted paths of the parts whose id is not in `excluded_parts`."""
        return sorted(
            self._visibility.forgotten_users.redact_path(input_path)
            for part_id, input_path in path_by_part_id.items()
            if part_id not in excluded_parts
        )

    def _list_input_files(self) -> list[responses.StatusInputFile]:
        """Return the snapshot's input files, sorted by path."""
        input_files = []
        for part_id, input_path in sorted(self._manifest.inputs.items(), key=lambda item: item[1]):
            origin = self._manifest.origins.get(part_id)
            input_files.append(
                responses.StatusInputFile(
                    path=self._visibility.forgotten_users.redact_path(input_path),
                    sha256=origin.sha256 if origin else None,
                    filters=origin.filters if origin else [],
                )
            )
        return input_files

    def _describe_changes_since_training(self) -> responses.ChangesSinceTraining | None:
        """Return the counts that `update` has added, or None for a snapshot from a full build."""
        counts = self._manifest.counts
        training = self._manifest.training
        if training is None:
            return None
        return responses.ChangesSinceTraining(
            trained=training.built.isoformat(timespec="seconds"),
            users=counts.users - training.counts.users,
            subreddits=counts.subreddits - training.counts.subreddits,
            comments=counts.comments - training.counts.comments,
            stale=training.steps,
        )

    def _describe_filters(self) -> responses.StatusFilters:
        """Return the filters that the build used. Unset filters are omitted."""
        manifest = self._manifest
        recorded_filters = manifest.filters
        filters = responses.StatusFilters()
        if manifest.since:
            filters["since"] = manifest.since.isoformat()
        if manifest.until:
            filters["until"] = manifest.until.isoformat()
        if recorded_filters.subreddits is not None:
            filters["subreddits"] = [
                name for name in recorded_filters.subreddits if self._can_show_filter_name(name)
            ]
        if recorded_filters.excluded_user_count:
            filters["without_users"] = recorded_filters.excluded_user_count
        if recorded_filters.min_comments:
            filters["min_comments"] = recorded_filters.min_comments
        if recorded_filters.kind:
            filters["kind"] = recorded_filters.kind
        if recorded_filters.sample is not None:
            filters["sample"] = recorded_filters.sample
        return filters

    def _can_show_filter_name(self, subreddit_name: str) -> bool:
        """Return whether `subreddit_name`, from the build's subreddit filter, may be shown."""
        is_private = not self._visibility.is_public
        row = self._snapshot.subreddits.find_index(subreddit_name)
        if row is None:
            # It has no flags, so it could be adult or blocked.
            return is_private
        return not self._visibility.get_hidden_mask(include_adult=is_private)[row]

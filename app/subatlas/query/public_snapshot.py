"""The public view of a private snapshot, which public mode serves and `publish` copies."""

from contextlib import suppress
from functools import cached_property
from threading import RLock
from typing import cast

from subatlas.errors import Unsupported
from subatlas.models.overlap_table import OverlapTable
from subatlas.models.thresholding import (
    MIN_PUBLIC_USERS,
    PUBLIC_SECTION_BUILDERS,
    drop_small_counts,
)
from subatlas.models.training import TrainingData, UserHistory
from subatlas.settings import Settings
from subatlas.snapshot.reader import SectionType, Snapshot
from subatlas.snapshot.schema import Section
from subatlas.snapshot.sections import Cooccurrence


class PublicSnapshot(Snapshot):
    """A snapshot in which no pair value rests on fewer than `MIN_PUBLIC_USERS` users.

    Each section listed in `models.thresholding` is thresholded in memory on first use. The other
    sections are those of the private snapshot.
    """

    def __init__(self, private_snapshot: Snapshot, settings: Settings) -> None:
        # Share the memory-mapped files, since their directory may have been deleted by now.
        vars(self).update(vars(private_snapshot))
        self.min_shared_users = MIN_PUBLIC_USERS
        self._private_snapshot = private_snapshot
        self._settings = settings.apply_recorded_settings(private_snapshot.manifest.settings)
        self._public_sections: dict[type[Section], Section] = {}
        # Reentrant, because thresholding one section can open another.
        self._lock = RLock()

    def open_section(self, section: type[SectionType]) -> SectionType:
        """Return the public version of `section`. Raises `Unsupported` if there is none."""
        # Double-checked locking: each section is computed once, and later calls take no lock.
        if section not in self._public_sections:
            with self._lock:
                if section not in self._public_sections:
                    self._public_sections[section] = self._build_public_section(section)
        return cast(SectionType, self._public_sections[section])

    def prepare_sections(self) -> None:
        """Compute every public section now, so that no request has to wait for one."""
        for section in PUBLIC_SECTION_BUILDERS:
            with suppress(Unsupported):
                self.open_section(section)

    def _build_public_section(self, section: type[Section]) -> Section:
        """Return `section` without the pairs that have too few shared users."""
        private_section = self._private_snapshot.open_section(section)
        if section not in PUBLIC_SECTION_BUILDERS or self._is_thresholded_table:
            return private_section
        try:
            return PUBLIC_SECTION_BUILDERS[section](private_section, self._training_data)
        except (Unsupported, ImportError):  # A server may lack the library that `pca` needs.
            raise Unsupported(
                f"{section.name} is not available in public, where each pair of subreddits needs "
                f"{MIN_PUBLIC_USERS} users with many comments in both. Use the method svd."
            ) from None

    @cached_property
    def _is_thresholded_table(self) -> bool:
        """Whether the source is an overlap table whose pairs all meet the threshold already."""
        if self.has_users:
            return False
        shared_user_counts = self._private_snapshot.open_section(Cooccurrence).shared_user_counts
        return bool(shared_user_counts.data.min() >= MIN_PUBLIC_USERS)

    @cached_property
    def _training_data(self) -> TrainingData:
        """The data to refit on: user activity, or else the thresholded overlap table."""
        private_snapshot = self._private_snapshot
        if private_snapshot.has_users:
            return TrainingData(
                self,
                UserHistory.from_snapshot(private_snapshot),
                lambda *_: iter(()),  # Thresholding needs no training splits.
                self._settings,
                min_shared_users=MIN_PUBLIC_USERS,
            )
        shared_user_counts = drop_small_counts(
            private_snapshot.open_section(Cooccurrence).shared_user_counts, MIN_PUBLIC_USERS
        )
        table = OverlapTable(
            private_snapshot.subreddits.all_names, private_snapshot.user_counts, shared_user_counts
        )
        return TrainingData.from_overlap_table(self, table, self._settings, MIN_PUBLIC_USERS)


def make_public(snapshot: Snapshot, settings: Settings) -> Snapshot:
    """Return the public view of `snapshot`.

    That is `snapshot` itself if it is already public, or has no data to refit its models on.
    """
    can_refit = snapshot.has_users or snapshot.manifest.overlap_source
    if snapshot.min_shared_users >= MIN_PUBLIC_USERS or not can_refit:
        return snapshot
    return PublicSnapshot(snapshot, settings)

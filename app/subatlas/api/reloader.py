"""Holds the atlas that is being served, and replaces it when another snapshot is published."""

import asyncio
from contextlib import suppress
from pathlib import Path

from subatlas.errors import NoSnapshot, UnknownName, Unsupported
from subatlas.models.recommenders.steering import load_steering_kernels
from subatlas.pipeline.migration import open_snapshot
from subatlas.query.atlas import Atlas
from subatlas.query.requests import AnalogyRequest, NewcomerRecommendationRequest, TopicRequest
from subatlas.runtime import freeze_heap
from subatlas.settings import Settings
from subatlas.snapshot.reader import get_manifest_fingerprint
from subatlas.snapshot.repository import REVISION_SEPARATOR, SnapshotRepository, get_data_directory
from subatlas_loaders.common.progress import log

POLL_INTERVAL_SECONDS = 0.5
MAX_BYTES_VERIFIED_AT_START = 2 * 2**30
"""Verifying this much takes about half a second. A larger snapshot is served at once, while its
models load in the background, and each of its files is verified on first use."""


class AtlasReloader:
    """Keeps `atlas` on the published snapshot.

    A request keeps its reference to the atlas that it started with, so a reload drops no request.
    `is_warm` is false while the models of the first snapshot are still loading.
    """

    def __init__(self, settings: Settings, pinned_directory: Path | None) -> None:
        """Open the snapshot in `pinned_directory`, or else the current one of `settings.data`."""
        self._settings = settings
        # A relative path would break if the working directory were the one that is replaced.
        self._pinned_directory = pinned_directory and pinned_directory.absolute()
        self._last_error_message = ""
        self._snapshot_directory = self._find_snapshot_directory()
        self._manifest_fingerprint = get_manifest_fingerprint(self._snapshot_directory)
        self.atlas = self._open_atlas(self._snapshot_directory)
        snapshot_byte_count = sum(file.size for file in self.atlas.snapshot.manifest.files.values())
        self.is_warm = snapshot_byte_count <= MAX_BYTES_VERIFIED_AT_START
        if self.is_warm:
            _verify_and_load(self.atlas)

    async def poll_snapshots(self) -> None:
        """Load the models if that is still to do, then poll for a new snapshot until cancelled."""
        if not self.is_warm:
            with suppress(NoSnapshot):  # A request that needs a corrupt file reports the error.
                await asyncio.to_thread(_load_models, self.atlas)
            self.is_warm = True
        while True:
            await asyncio.sleep(POLL_INTERVAL_SECONDS)
            await asyncio.to_thread(self.reload_if_changed)

    def reload_if_changed(self) -> None:
        """Switch to the published snapshot if it has changed and passes verification.

        After any error the old snapshot stays in service. A repeated error is logged once.
        """
        try:
            snapshot_directory = self._find_snapshot_directory()
            # `publish` and `rollback` replace a published atlas under the same path.
            fingerprint = get_manifest_fingerprint(snapshot_directory)
            is_replaced = self._pinned_directory and fingerprint != self._manifest_fingerprint
            if snapshot_directory == self._snapshot_directory and not is_replaced:
                return
            new_atlas = self._open_atlas(snapshot_directory)
            _verify_and_load(new_atlas)
        except Exception as error:
            if str(error) != self._last_error_message:
                log.info(f"Still serving {self.atlas.id}. {error}")
            self._last_error_message = str(error)
            return
        self.atlas = new_atlas
        self._snapshot_directory = snapshot_directory
        self._manifest_fingerprint = fingerprint
        self._last_error_message = ""
        # The old atlas keeps its files mapped until it is collected, which holds their disk space.
        freeze_heap(collect_first=True)
        log.info(f"Now serving {self.atlas.id}")

    def _find_snapshot_directory(self) -> Path:
        """Return the directory of the snapshot that should be served now."""
        pinned_directory = self._pinned_directory
        if not pinned_directory:
            return SnapshotRepository(self._settings.data).get_current()
        if pinned_directory.exists() or not (
            data_directory := get_data_directory(pinned_directory)
        ):
            return pinned_directory
        # `forget` deletes a snapshot after writing a revision of it. Use the latest revision.
        revision_prefix = (
            pinned_directory.resolve().name.partition(REVISION_SEPARATOR)[0] + REVISION_SEPARATOR
        )
        revision_directories = (
            directory
            for directory in SnapshotRepository(data_directory).list_snapshots()
            if directory.name.startswith(revision_prefix)
        )
        return max(revision_directories, default=pinned_directory)

    def _open_atlas(self, snapshot_directory: Path) -> Atlas:
        settings = self._settings
        snapshot = open_snapshot(snapshot_directory)
        # A public atlas must not reveal the events that happen to be in `settings.data`.
        use_events = snapshot.has_users or bool(settings.write_api_key)
        return Atlas(snapshot, settings.data, settings, settings.subreddits_only, use_events)


def _verify_and_load(atlas: Atlas) -> None:
    """Verify every checksum of `atlas` and load its models. Raises `NoSnapshot` if corrupt."""
    atlas.snapshot.verify_checksums()
    _load_models(atlas)


def _load_models(atlas: Atlas) -> None:
    """Query the default models of `atlas` once, so that no request waits for them to load."""
    atlas.snapshot.prepare_sections()
    first_present_row = int(atlas.visibility.absent_mask.argmin())
    subreddit_names = (atlas.snapshot.subreddits.get_name(first_present_row),)
    with suppress(UnknownName, Unsupported):
        atlas.recommend_for_newcomer(NewcomerRecommendationRequest(subreddit=subreddit_names))
        load_steering_kernels(atlas.recommendations.get_recommender("hybrid"))
    with suppress(UnknownName, Unsupported):
        atlas.solve_analogy(AnalogyRequest(plus=subreddit_names))
    with suppress(Unsupported):
        atlas.search_topic(TopicRequest(q=f"{subreddit_names[0]} news"))

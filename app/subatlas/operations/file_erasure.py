"""Erases the users who have a tombstone from the store, the snapshots and TigerGraph."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from subatlas.errors import NoSnapshot
from subatlas.models.text.encoder import TextHashes, TextVectors
from subatlas.models.text.vector_cache import prune_vector_cache
from subatlas.pipeline.migration import open_snapshot
from subatlas.privacy.erasure import OverlapSnapshotErasure, SnapshotErasure
from subatlas.settings import Settings
from subatlas.snapshot.manifest import FORMAT, read_format
from subatlas.snapshot.repository import SnapshotRepository
from subatlas_loaders.common.errors import SubatlasError
from subatlas_loaders.common.files import acquire_writer_lock, write_atomically
from subatlas_loaders.common.progress import report_step
from subatlas_loaders.store.manifest import Store
from subatlas_loaders.store.redaction import erase_from_store
from subatlas_loaders.store.tombstones import Tombstones
from subatlas_loaders.tigergraph.push_registry import PushRecord, PushRegistry
from subatlas_loaders.tigergraph.server import TigerGraphError


def erase_from_files(settings: Settings) -> tuple[int, int, int]:
    """Return the numbers of store parts and snapshots rewritten, and of vertices deleted.

    Raises `SubatlasError` if a snapshot or a TigerGraph server could not be erased, after erasing
    the others.
    """
    tombstones = Tombstones(settings.data)
    store = Store(settings.data)
    repository = SnapshotRepository(settings.data)
    error_messages = []
    snapshot_count = 0
    with acquire_writer_lock(settings.data, "forget"):
        for snapshot_directory in repository.list_snapshots():
            _check_snapshot_format(snapshot_directory)
        store.remove_unfinished()
        repository.remove_unfinished()
        part_count = erase_from_store(store, tombstones)
        for snapshot_directory in repository.list_snapshots():
            try:
                snapshot_count += _erase_from_snapshot(snapshot_directory, repository, settings)
            except NoSnapshot as error:
                # An unreadable snapshot may not contain the user, so it is not deleted here.
                error_messages.append(
                    f"Nothing could be erased from {snapshot_directory}. {error} "
                    "Delete or restore that directory, and run `subatlas forget` again."
                )
        prune_vector_cache(settings.data, _iter_text_hashes(repository))
        try:
            vertex_count = _erase_from_tigergraph(settings, tombstones)
        except SubatlasError as error:
            error_messages.append(str(error))
    if error_messages:
        raise SubatlasError("\n".join(error_messages))
    return part_count, snapshot_count, vertex_count


def _check_snapshot_format(snapshot_directory: Path) -> None:
    """Raise `SubatlasError` if the snapshot's format is newer than this version supports."""
    try:
        is_newer = read_format(snapshot_directory) > FORMAT
    except NoSnapshot:
        return  # A corrupt snapshot is reported after everything else is erased.
    if is_newer:
        raise SubatlasError(
            f"The snapshot in {snapshot_directory} has a newer format than this subatlas reads, "
            "so nothing was erased. Upgrade subatlas, and run `subatlas forget` again."
        )


def _erase_from_snapshot(
    snapshot_directory: Path, repository: SnapshotRepository, settings: Settings
) -> bool:
    """Replace a snapshot with an erased revision. Return False if it had nothing to erase."""
    snapshot = open_snapshot(snapshot_directory)
    tombstones = Tombstones(settings.data)
    erasure = (
        OverlapSnapshotErasure(snapshot, tombstones)
        if snapshot.manifest.overlap_source
        else SnapshotErasure(snapshot, Store(settings.data), tombstones)
    )
    if not erasure.has_changes:
        return False
    revision_directory = repository.get_next_revision_path(snapshot_directory)
    # The revision exists if a run was killed before superseding the original. The caller visits
    # it next, and then applies any newer tombstones to it.
    if not revision_directory.exists():
        with (
            report_step(f"Erasing from snapshot {snapshot_directory.name}"),
            write_atomically(revision_directory) as temporary_directory,
        ):
            erasure.write_snapshot(temporary_directory, revision_directory.name)
    repository.replace_snapshot(snapshot_directory, revision_directory)
    return True


def _iter_text_hashes(repository: SnapshotRepository) -> Iterator[TextHashes]:
    """Yield the text hashes of each readable snapshot. Call it after the erasure."""
    for snapshot_directory in repository.list_snapshots():
        with suppress(NoSnapshot):
            snapshot = open_snapshot(snapshot_directory)
            if snapshot.has_section(TextVectors):
                yield snapshot.open_section(TextVectors).text_hashes


def _erase_from_tigergraph(settings: Settings, tombstones: Tombstones) -> int:
    """Erase forgotten users from every graph that a build has loaded. Return the vertex count.

    Raises `SubatlasError` if a server fails, after erasing from the other servers.
    """
    upload_log = PushRegistry(settings.data)
    tombstone_count = tombstones.count
    vertex_count = 0
    error_messages = []
    for upload in upload_log.read_records():
        if upload.tombstones_applied == tombstone_count:
            continue
        try:
            vertex_count += _erase_from_server(upload, settings, tombstones)
            upload_log.mark_erased(upload, tombstone_count)
        except TigerGraphError as error:
            error_messages.append(str(error))
    if error_messages:
        error_messages.append(
            "The user is erased from the data directory, but not yet from TigerGraph. Fix the "
            "error, and run `subatlas forget` again with that server's URL and credentials. If "
            f"that server no longer exists, remove its entry from {upload_log.path}."
        )
        raise SubatlasError("\n".join(error_messages))
    return vertex_count


def _erase_from_server(upload: PushRecord, settings: Settings, tombstones: Tombstones) -> int:
    """Erase forgotten users from the graph that `upload` records. Return the vertex count."""
    from subatlas_loaders.tigergraph.connection import open_connection
    from subatlas_loaders.tigergraph.deletion import erase_from_graph

    if upload.url.rstrip("/") != settings.tigergraph_url.rstrip("/"):
        # Never send the configured credentials to a different server. `model_construct` skips
        # the environment and the settings file, which leaves TigerGraph's default credentials.
        settings = Settings.model_construct(
            tigergraph_startup_timeout=settings.tigergraph_startup_timeout,
            tigergraph_query_timeout=settings.tigergraph_query_timeout,
        )
    server = replace(settings.to_tigergraph_server(), url=upload.url, graph=upload.graph)
    with report_step("Erasing from TigerGraph"):
        return erase_from_graph(open_connection(server), upload.max_user_count, tombstones)

"""Access to the data directory: opening the store and its corpus, and staging a snapshot."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from subatlas.settings import Settings
from subatlas.snapshot.manifest import InputOrigin
from subatlas.snapshot.repository import SnapshotRepository
from subatlas_loaders.common.errors import SubatlasError, require_dask
from subatlas_loaders.common.files import (
    acquire_writer_lock,
    create_scratch_with_fallback,
    remove_temporary_paths,
    write_atomically,
)
from subatlas_loaders.common.machine import get_memory_limit
from subatlas_loaders.common.names import normalise_name
from subatlas_loaders.common.progress import format_count, log
from subatlas_loaders.corpus import Corpus, PartitionRunner, open_corpus, run_in_threads
from subatlas_loaders.outputs import write_output
from subatlas_loaders.store.manifest import Store
from subatlas_loaders.store.record_filter import RecordFilter
from subatlas_loaders.store.redaction import erase_from_store
from subatlas_loaders.store.tombstones import Tombstones

DEFAULT_MEMORY_FRACTION = 0.75


class StagedSnapshot(NamedTuple):
    """A snapshot that is being written under a temporary name."""

    id: str
    directory: Path
    """The temporary path, which the caller creates."""
    destination: Path
    """The path to which `directory` is renamed when it is complete."""


def describe_build() -> dict[str, Any]:
    """Return the manifest's `built` and `version` fields."""
    return {"built": datetime.now(UTC), "version": version("subatlas")}


def describe_provenance(store: Store) -> dict[str, Any]:
    """Return the manifest fields that record the parts of `store`, the version and the time."""
    parts = store.parts
    return {
        **describe_build(),
        "simulated": any(part.simulated for part in parts),
        "inputs": {part.id: part.source for part in parts},
        "origins": {
            part.id: InputOrigin(
                sha256=part.sha256, filters=[*part.filters.values()], revision=part.revision
            )
            for part in parts
        },
    }


def get_memory_budget(settings: Settings) -> int:
    """Return `settings.memory`, or else a fraction of the machine's or container's, in bytes."""
    return settings.memory or int(get_memory_limit() * DEFAULT_MEMORY_FRACTION)


def open_store(settings: Settings) -> Store:
    """Open the store in `settings.data`. Raises `SubatlasError` if it has no records."""
    store = Store(settings.data)
    if not store.list_record_files():
        raise SubatlasError(f"Nothing is stored in {settings.data}. Run `subatlas ingest PATH`.")
    return store


def check_output_directory(path: Path | None) -> None:
    """Raise `SubatlasError` if `path` exists and is not an empty directory."""
    if path and path.exists() and (path.is_file() or any(path.iterdir())):
        raise SubatlasError(f"{path} already exists. Give --out a new or empty directory.")


@contextmanager
def stage_snapshot(
    store: Store | None, settings: Settings, command: str, output_directory: Path | None = None
) -> Iterator[StagedSnapshot]:
    """Hold the writer lock while a snapshot is written, and commit it if no error is raised.

    The snapshot is published, or else moved to `output_directory`. `store` is None for a snapshot
    that is not built from the store. `command` names the lock's holder to other writers.
    """
    repository = SnapshotRepository(settings.data)
    with acquire_writer_lock(settings.data, command):
        repository.directory.mkdir(exist_ok=True)
        repository.remove_unfinished()
        if store:
            store.remove_unfinished()
            # Completes a `forget` that was interrupted after it wrote its tombstone.
            erase_from_store(store, Tombstones(settings.data))
        prefix = "simulated-" if store and any(part.simulated for part in store.parts) else ""
        snapshot_id = f"{prefix}{datetime.now(UTC):%Y%m%dT%H%M%S.%f}"
        destination = output_directory or repository.directory / snapshot_id
        if output_directory:
            atomic_write = write_output(destination, settings.data)
        else:
            atomic_write = write_atomically(destination)
        with atomic_write as temporary_directory:
            yield StagedSnapshot(snapshot_id, temporary_directory, destination)
            # Scratch files contain user names, and must not be published.
            remove_temporary_paths(temporary_directory)
        if not output_directory:
            repository.publish_snapshot(destination)


@contextmanager
def open_configured_corpus(
    files: Sequence[Path],
    record_filter: RecordFilter,
    settings: Settings,
    scratch_directory: Path,
    *,
    reads_text: bool = False,
    cluster_address: str | None = None,
) -> Iterator[Corpus]:
    """Call `open_corpus` with the bots, name rules, seed and memory budget of `settings`.

    With `cluster_address`, the workers of that Dask scheduler process the partitions.
    """
    with (
        _open_runner(cluster_address, scratch_directory) as runner,
        open_corpus(
            files,
            replace(record_filter, seed=settings.seed),
            bot_names=[normalise_name(name) for name in (*settings.bots, *settings.extra_bots)],
            scratch_directory=scratch_directory,
            memory_bytes=get_memory_budget(settings),
            reads_text=reads_text,
            reddit_names=settings.resolve_name_rules().reddit_names,
            runner=runner,
        ) as corpus,
    ):
        yield corpus


@contextmanager
def open_store_corpus(
    store: Store, record_filter: RecordFilter, settings: Settings, *, reads_text: bool = False
) -> Iterator[Corpus]:
    """Open the records of `store` that match `record_filter`, for a study that only reads them.

    It takes no writer lock, and `settings.data` may be read-only.
    """
    with (
        create_scratch_with_fallback(settings.data) as scratch_directory,
        open_configured_corpus(
            store.list_record_files(),
            record_filter,
            settings,
            scratch_directory,
            reads_text=reads_text,
        ) as corpus,
    ):
        yield corpus


def log_profile_records(corpus: Corpus) -> None:
    """Log how many records `corpus` dropped as profile pages. The log names no user."""
    if corpus.profile_record_count:
        log.info(
            f"Left out {format_count(corpus.profile_record_count, 'record')} in subreddits named "
            "u_*, which on Reddit are profile pages. For data from another platform, set "
            "reddit_names = false and run `subatlas build`."
        )


def _open_runner(
    cluster_address: str | None, scratch_directory: Path
) -> AbstractContextManager[PartitionRunner]:
    if cluster_address is None:
        return nullcontext(run_in_threads)
    with require_dask():
        from subatlas_loaders.cluster import open_cluster_runner
    return open_cluster_runner(cluster_address, scratch_directory)

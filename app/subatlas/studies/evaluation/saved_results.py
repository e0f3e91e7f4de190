"""Saving the latest result of each evaluation, for the report.

A result is stored with a cache key: strings that identify the inputs it was computed from.
"""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from subatlas.snapshot.manifest import Manifest, RecordedFilters
from subatlas_loaders.common.files import READ_ONLY_ERRNOS, write_atomically
from subatlas_loaders.common.progress import log

CACHE_KEY_FIELD = "basis"
"""The JSON field of a saved file that holds its sorted cache key."""


def save_result(
    data_directory: Path, name: str, result: Mapping[str, Any], cache_key: Collection[str]
) -> None:
    """Save `result` as the evaluation `name`, unless `data_directory` is missing or read-only."""
    if not data_directory.is_dir():  # A snapshot can be evaluated outside any data directory.
        return
    path = _get_result_path(data_directory, name)
    content = {CACHE_KEY_FIELD: sorted(cache_key), "result": result}
    try:
        path.parent.mkdir(exist_ok=True)
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(json.dumps(content))
    except OSError as error:
        if error.errno not in READ_ONLY_ERRNOS:
            raise
        log.info(f"{data_directory} is read-only, so the result is not saved for `report`.")


def load_result(
    data_directory: Path, name: str, cache_key: Collection[str]
) -> dict[str, Any] | None:
    """Return the saved result of the evaluation `name`, or None unless it has `cache_key`."""
    path = _get_result_path(data_directory, name)
    content = json.loads(path.read_bytes()) if path.exists() else {}
    return content["result"] if content.get(CACHE_KEY_FIELD) == sorted(cache_key) else None


def get_snapshot_cache_key(manifest: Manifest) -> list[str]:
    """Return the cache key of a result for the snapshot of `manifest`.

    It is the build time, which `forget` preserves, unlike the snapshot's id.
    """
    return [manifest.built.isoformat()]


def get_store_cache_key(part_ids: Collection[str], manifest: Manifest | None) -> list[str]:
    """Return the cache key of a result for the store's `part_ids` and the filters of `manifest`."""
    if manifest is None or (
        manifest.filters == RecordedFilters() and not manifest.since and not manifest.until
    ):
        return list(part_ids)
    return [*part_ids, manifest.model_dump_json(include={"since", "until", "filters"})]


def _get_result_path(data_directory: Path, name: str) -> Path:
    return data_directory / "evaluations" / f"{name}.json"

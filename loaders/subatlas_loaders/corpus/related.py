"""Extracting the subsets of stored records that an incremental update must aggregate again.

The related records of a new batch are the old records that may be its duplicates, its parents or
its replies. For any additive aggregate f, the batch contributes f(related + new) - f(related).
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from subatlas_loaders.corpus.partitions import RecordFile, describe_files
from subatlas_loaders.corpus.posts import hash_column
from subatlas_loaders.corpus.runner import run_in_threads
from subatlas_loaders.readers.fields import HAS_ID
from subatlas_loaders.store.record_files import write_records

KEY_COLUMNS = ("kind", "id", "parent_id", "created_utc")
KEY_HASHES = {
    "id": hash_column("id"),
    "parent": hash_column("parent_id"),
    "time": hash_column("created_utc"),
    "time_without_id": pl.when(~HAS_ID).then(hash_column("created_utc")),
}
BUCKETS_PER_HASH = 16
"""The prefilter of `_HashSet` passes about one absent hash in this many."""


class _HashSet:
    """A set of 64-bit hashes: a sorted array behind a single-hash Bloom filter.

    Polars' `is_in` would rebuild its set for each file, or need every file in memory at once.
    """

    def __init__(self, hashes: pl.Series) -> None:
        self._sorted_hashes = hashes.drop_nulls().unique().sort().to_numpy()
        self._bucket_mask = np.zeros(BUCKETS_PER_HASH * len(self._sorted_hashes) + 1, bool)
        self._bucket_mask[self._sorted_hashes % len(self._bucket_mask)] = True

    def get_member_mask(self, hashes: pl.Series) -> NDArray[np.bool_]:
        """Return a mask of the `hashes` that are in the set. A null is not."""
        values = hashes.fill_null(0).to_numpy()
        mask = self._bucket_mask[values % len(self._bucket_mask)] & hashes.is_not_null().to_numpy()
        # A binary search is too slow for all values, so only those that pass are confirmed.
        candidates = values[mask]
        indices = self._sorted_hashes.searchsorted(candidates)
        mask[mask] = self._sorted_hashes.take(indices, mode="clip") == candidates
        return np.asarray(mask)


def copy_related_records(
    old_paths: Sequence[Path], new_paths: Sequence[Path], output_directory: Path
) -> list[Path]:
    """Copy the records in `old_paths` that are related to those in `new_paths`.

    Returns the record files that were written under `output_directory`.
    """
    new_keys = pl.concat(map(_read_key_hashes, describe_files(new_paths)))
    # For each key of an old record, the hashes of the new records that it is compared with.
    hash_sets = {
        "id": _HashSet(pl.concat([new_keys["id"], new_keys["parent"]])),  # A duplicate or parent.
        "parent": _HashSet(new_keys["id"]),  # A reply.
        # Duplicates are matched by time if either record has no id.
        "time": _HashSet(new_keys["time_without_id"]),
        "time_without_id": _HashSet(new_keys["time"]),
    }

    def get_related_mask(file: RecordFile) -> pl.Series:
        old_keys = _read_key_hashes(file)
        masks = [hash_set.get_member_mask(old_keys[key]) for key, hash_set in hash_sets.items()]
        return pl.Series(np.any(masks, axis=0))

    return _copy_records(old_paths, get_related_mask, output_directory, "Finding related records")


def copy_metadata_records(paths: Sequence[Path], output_directory: Path) -> list[Path]:
    """Copy the subreddit records in `paths`, and the posts that carry one of Reddit's flags.

    Returns the record files that were written under `output_directory`.
    """

    def get_metadata_mask(file: RecordFile) -> pl.Series:
        records = file.read(("kind", "over_18", "quarantined"))
        flag_mask = records["over_18"].is_not_null() | records["quarantined"].fill_null(False)
        return flag_mask | (records["kind"] == "subreddit")

    return _copy_records(paths, get_metadata_mask, output_directory, "Finding metadata")


def _read_key_hashes(file: RecordFile) -> pl.DataFrame:
    return file.read(KEY_COLUMNS).select(**KEY_HASHES)


def _copy_records(
    paths: Sequence[Path],
    get_mask: Callable[[RecordFile], pl.Series],
    output_directory: Path,
    description: str,
) -> list[Path]:
    """Copy the records that `get_mask` selects in each of `paths`, and return the new files."""
    files = describe_files(paths)

    def copy_file(index: int) -> Path | None:
        file = files[index]
        mask = get_mask(file)
        if not mask.any():
            return None
        # One directory for each part, since deduplication without ids distinguishes parts.
        output_path = output_directory / file.path.parent.name / file.path.name
        output_path.parent.mkdir(exist_ok=True)
        write_records(file.read().filter(mask), output_path)
        return output_path

    return list(filter(None, run_in_threads(description, copy_file, len(files))))

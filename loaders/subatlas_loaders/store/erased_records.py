"""Salted hashes of forgotten users' records, to find the copies whose author is `[deleted]`."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from subatlas_loaders.common.files import write_atomically
from subatlas_loaders.readers.fields import HAS_ID
from subatlas_loaders.store.manifest import Store
from subatlas_loaders.store.tombstones import Tombstones

RecordHashes = NDArray[np.uint64]

HASH_DTYPE = np.dtype("<u8")
NO_HASHES: RecordHashes = np.empty(0, np.uint64)
IS_ANONYMOUS = pl.col("author").is_null() & (pl.col("kind") != "subreddit")

# A key is null if one of its columns is. Two records that both have an id match only by that id.
_SUBREDDIT = pl.col("subreddit").str.to_lowercase()
_ID_KEY = pl.when(HAS_ID).then(pl.format("id {} {}", _SUBREDDIT, "id"))
_CONTENT = pl.format("{} {} {}", _SUBREDDIT, "created_utc", "text")
_KEY_WITH_ID = pl.format("with id {}", _CONTENT)
_KEY_WITHOUT_ID = pl.format("without id {}", _CONTENT)
_ORIGINAL_KEYS = (_ID_KEY, pl.when(HAS_ID).then(_KEY_WITH_ID).otherwise(_KEY_WITHOUT_ID))
_COPY_KEYS = (_ID_KEY, _KEY_WITHOUT_ID, pl.when(~HAS_ID).then(_KEY_WITH_ID))


def hash_originals(records: pl.DataFrame, tombstones: Tombstones) -> RecordHashes:
    """Return the hashes by which `ErasedRecords.find_copies` recognises copies of `records`."""
    keys = pl.concat(records.select(key=key)["key"].drop_nulls() for key in _ORIGINAL_KEYS)
    return np.array(tombstones.hash_record_keys(keys), np.uint64)


class ErasedRecords:
    """The file `erased-records` of `store`: sorted 64-bit hashes.

    It only grows, and outlives the parts that the hashes came from.
    """

    def __init__(self, store: Store, tombstones: Tombstones) -> None:
        self._path = store.directory / "erased-records"
        self._tombstones = tombstones
        self._hashes = np.fromfile(self._path, HASH_DTYPE) if self._path.exists() else NO_HASHES

    def __len__(self) -> int:
        return len(self._hashes)

    def add_hashes(self, batches: Sequence[RecordHashes]) -> None:
        """Persist the hashes in `batches`. The caller holds the writer lock."""
        hashes = np.unique(np.concatenate([self._hashes, *batches]))
        if len(hashes) > len(self):
            with write_atomically(self._path) as temporary_path:
                temporary_path.write_bytes(hashes.astype(HASH_DTYPE).tobytes())
            self._hashes = hashes

    def find_copies(self, records: pl.DataFrame) -> NDArray[np.bool_]:
        """Return a mask of the `records` that have no author and match an erased record."""
        is_copy = np.zeros(records.height, bool)
        anonymous = records.with_row_index().filter(IS_ANONYMOUS)
        for key in _COPY_KEYS if len(self) else ():
            keyed = anonymous.select("index", key=key).drop_nulls()
            hashes = np.array(self._tombstones.hash_record_keys(keyed["key"]), np.uint64)
            is_copy[keyed["index"].to_numpy()] |= np.isin(hashes, self._hashes)
        return is_copy

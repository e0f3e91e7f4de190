"""The cache of text vectors in the data directory, which spares a build from encoding again.

There is one file for each encoder. It holds hashes of texts and their vectors, and no text.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64, xxh3_64_intdigest

from subatlas.arrays import Mask
from subatlas.models.text.encoder import MAX_TOKEN_COUNT, EncoderFiles, TextHashes
from subatlas_loaders.common.files import remove_temporary_paths, write_atomically

CACHE_DIRECTORY = "text-vectors"
MAX_ENTRY_COUNT = 150_000
"""The entries that were used least recently are evicted beyond this count."""

Entries = NDArray[np.void]
"""A structured array with the fields `hash` and `vector`."""


def hash_texts(texts: Iterable[str]) -> TextHashes:
    return np.array([xxh3_64_intdigest(text.encode()) for text in texts], np.uint64)


class VectorCache:
    """The cached vectors of the encoder `files`, which have `dimension_count` components."""

    def __init__(self, data_directory: Path, files: EncoderFiles, dimension_count: int) -> None:
        fingerprint = xxh3_64(f"{files.config.model_dump_json()} {MAX_TOKEN_COUNT}".encode())
        fingerprint.update(files.model.data)
        fingerprint.update(files.tokenizer.data)
        self._path = data_directory / CACHE_DIRECTORY / f"{fingerprint.hexdigest()}.npy"
        dtype = np.dtype([("hash", np.uint64), ("vector", np.float16, (dimension_count,))])
        entries = _read_entries(self._path)
        is_valid = entries is not None and entries.dtype == dtype
        self._entries: Entries = np.asarray(entries) if is_valid else np.empty(0, dtype)

    def find_vectors(self, text_hashes: TextHashes) -> tuple[NDArray[np.float16], Mask]:
        """Return a vector for each of `text_hashes`, and the mask of the misses, which are zero."""
        cached_hashes = self._entries["hash"]
        hit_mask = np.isin(text_hashes, cached_hashes)
        order = cached_hashes.argsort()
        entry_indices = order[cached_hashes.searchsorted(text_hashes[hit_mask], sorter=order)]
        vectors = np.zeros(len(text_hashes), self._entries.dtype["vector"])
        vectors[hit_mask] = self._entries["vector"][entry_indices]
        return vectors, ~hit_mask

    def save_vectors(self, text_hashes: TextHashes, vectors: NDArray[np.float16]) -> None:
        """Add `vectors` to the file, unless the data directory is read-only or full."""
        new_entries = np.empty(len(text_hashes), self._entries.dtype)
        new_entries["hash"] = text_hashes
        new_entries["vector"] = vectors
        old_entries = self._entries[~np.isin(self._entries["hash"], text_hashes)]
        with suppress(OSError):
            self._path.parent.mkdir(exist_ok=True)
            _write_entries(self._path, np.concatenate([new_entries, old_entries])[:MAX_ENTRY_COUNT])


def prune_vector_cache(data_directory: Path, hash_arrays: Iterable[TextHashes]) -> None:
    """Delete every cached vector whose hash is in none of `hash_arrays`. Needs the writer lock."""
    directory = data_directory / CACHE_DIRECTORY
    if not directory.is_dir():
        return
    retained_hashes = np.concatenate([np.empty(0, np.uint64), *hash_arrays])
    remove_temporary_paths(directory)
    for path in directory.glob("*.npy"):
        entries = _read_entries(path)
        if entries is None:
            path.unlink()
        elif not (retained_mask := np.isin(entries["hash"], retained_hashes)).all():
            _write_entries(path, entries[retained_mask])


def _read_entries(path: Path) -> Entries | None:
    """Map the cache file at `path`, or return None if it is missing or damaged."""
    try:
        entries: Entries = np.load(path, mmap_mode="r")
    except (OSError, ValueError, EOFError):
        return None
    return entries if entries.dtype.names == ("hash", "vector") else None


def _write_entries(path: Path, entries: Entries) -> None:
    with write_atomically(path) as temporary_path:
        np.save(temporary_path, entries)

"""Conversion between user or subreddit names and the indices that the numeric code uses."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from subatlas.arrays import Indices, Mask
from subatlas.snapshot.sections import ByteStrings
from subatlas_loaders.common.names import normalise_name


def encode_names(names: Sequence[str]) -> ByteStrings:
    """Return `names` as the fixed-width UTF-8 array that a snapshot stores."""
    return np.array([name.encode() for name in names], bytes)


class Vocabulary:
    """A list of `names` that is small enough to decode into a dictionary, such as subreddits."""

    def __init__(self, names: ByteStrings) -> None:
        self._names = names

    def __len__(self) -> int:
        return len(self._names)

    @cached_property
    def all_names(self) -> list[str]:
        return self.get_names()

    def find_index(self, name: str) -> int | None:
        """Return the index of `name`, ignoring case and any `r/` or `u/` prefix, or None."""
        return self.index_by_key.get(normalise_name(name))

    def build_mask(self, names: Iterable[str]) -> Mask:
        """Return a mask that is True at the indices of `names`. Unknown names are ignored."""
        mask = np.zeros(len(self), bool)
        mask[[index for index in map(self.find_index, names) if index is not None]] = True
        return mask

    def get_name(self, index: int) -> str:
        return bytes(self._names[index]).decode()

    def get_names(self, indices: Indices | Mask | slice | list[int] = slice(None)) -> list[str]:
        """Return the names that `indices` select: by default, all."""
        return [name.decode() for name in self._names[indices].tolist()]

    @cached_property
    def index_by_key(self) -> dict[str, int]:
        """The index of each lower-case name."""
        return {name.lower(): index for index, name in enumerate(self.all_names)}


class SortedVocabulary(Vocabulary):
    """Names sorted in lower case, such as millions of users. Lookup is a binary search."""

    def find_index(self, name: str) -> int | None:
        key = normalise_name(name)
        index = bisect_left(range(len(self)), key, key=self._get_key)
        return index if index < len(self) and self._get_key(index) == key else None

    def _get_key(self, index: int) -> str:
        name: bytes = self._names.item(index)
        return name.decode().lower()

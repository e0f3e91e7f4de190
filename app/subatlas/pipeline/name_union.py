"""Aligning arrays of user or subreddit names that come from different snapshots or corpora."""

import polars as pl
import pyarrow as pa

from subatlas.arrays import NO_INDEX
from subatlas.snapshot.reindexing import IndexMapping
from subatlas.snapshot.sections import ByteStrings
from subatlas_loaders.corpus import encode_fixed_width


class NameUnion:
    """The case-insensitive union of `name_arrays`, which assigns a row to each distinct name.

    A name keeps its first spelling. Rows are in order of lower-case name if `is_sorted`, and
    otherwise in order of first occurrence.
    """

    def __init__(self, *name_arrays: ByteStrings, is_sorted: bool) -> None:
        names = pl.concat(map(_to_keyed_frame, name_arrays))
        names = names.unique("key", keep="first", maintain_order=True)
        if is_sorted:
            names = names.sort("key")
        self._names = names.with_row_index("row")

    def __len__(self) -> int:
        return len(self._names)

    def update_spellings(self, names: ByteStrings) -> None:
        """Adopt the capitalisation of `names` for those in the union. No row changes."""
        self._names = self._names.update(_to_keyed_frame(names), on="key").sort("row")

    def encode_names(self) -> ByteStrings:
        """Return the names in row order, as fixed-width bytes."""
        names = self._names["name"]
        return encode_fixed_width(names, int(names.str.len_bytes().to_numpy().max(initial=1)))

    def map_names(self, names: ByteStrings) -> IndexMapping:
        """Return the mapping from each index of `names` to its row, or to -1 if it is absent."""
        matches = _to_keyed_frame(names).join(self._names, "key", "left", maintain_order="left")
        return IndexMapping(matches["row"].cast(pl.Int32).fill_null(NO_INDEX).to_numpy(), len(self))


def decode_names(names: ByteStrings) -> pl.Series:
    """Return the fixed-width `names` as strings."""
    return pl.Series(pa.array(names, pa.large_binary())).cast(pl.String)


def _to_keyed_frame(names: ByteStrings) -> pl.DataFrame:
    """Decode `names` into the column `name`, with its lower-case form as `key`."""
    strings = decode_names(names)
    return pl.DataFrame({"name": strings, "key": strings.str.to_lowercase()})

"""Adding and dropping users, subreddits, comments or words in any section, by its declared axes.

`update` adds rows, and `forget` and `publish` drop them. None of them knows the sections' classes.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from subatlas.arrays import NO_INDEX, Ints, Mask, build_indptr, count_row_nonzeros
from subatlas.snapshot.files import StoredArray
from subatlas.snapshot.reader import SectionType, Snapshot
from subatlas.snapshot.schema import ArrayLayout, Axis
from subatlas.snapshot.writer import SnapshotWriter


@dataclass(frozen=True)
class IndexMapping:
    """The renumbering of one axis."""

    new_indices: Ints
    """For each old index, its new index, or -1 if it is dropped."""
    size: int
    """The length of the new axis. An index that no old index maps to is a new row."""

    @classmethod
    def from_mask(cls, retained_mask: Mask) -> "IndexMapping":
        """Return the mapping that keeps the rows in `retained_mask`, in their order.

        >>> IndexMapping.from_mask(np.array([True, False, True])).new_indices.tolist()
        [0, -1, 1]
        """
        new_indices = np.cumsum(retained_mask, dtype=np.int32) - 1
        new_indices[~retained_mask] = NO_INDEX
        return cls(new_indices, int(retained_mask.sum()))

    @cached_property
    def retained_mask(self) -> Mask:
        return np.asarray(self.new_indices != NO_INDEX)

    @cached_property
    def preserves_indices(self) -> bool:
        """True if every old row keeps its index. New rows may follow them."""
        return np.array_equal(self.new_indices, np.arange(len(self.new_indices), dtype=np.int32))

    @property
    def is_identity(self) -> bool:
        return self.size == len(self.new_indices) and self.preserves_indices

    def limit_to_prefix(self, length: int) -> "IndexMapping":
        """Return the mapping for an array that covers only the first `length` old indices."""
        new_indices = self.new_indices[:length]
        return IndexMapping(new_indices, int(new_indices.max(initial=NO_INDEX)) + 1)


AxisMappings = Mapping[Axis, IndexMapping]


def copy_sections(
    source: Snapshot, section_names: Iterable[str], mappings: AxisMappings, writer: SnapshotWriter
) -> None:
    """Copy sections from `source` to `writer`, renumbered by `mappings`, one at a time.

    A new row gets its array's `fill_value`, and a reference to a dropped row becomes -1. An array
    that does not change is hard-linked.
    """
    for section_name in section_names:
        layouts = source.layouts[section_name]
        changed_arrays = {}
        if any(mappings.keys() & {*layout.axes, layout.value_axis} for layout in layouts.values()):
            changed_arrays = _reindex_arrays(source.load_arrays(section_name), layouts, mappings)
        writer.link_section(section_name, source, changed_arrays)


def reindex_section(section: SectionType, mappings: AxisMappings) -> SectionType:
    """Return a copy of an in-memory `section`, renumbered as by `copy_sections`."""
    fields = section.get_schema().arrays
    arrays = {name: array for name in fields if (array := getattr(section, name)) is not None}
    layouts = {name: fields[name].layout for name in arrays}
    return replace(section, **_reindex_arrays(arrays, layouts, mappings))  # type: ignore[type-var]


def reindex_matrix(matrix: csr_array, rows: IndexMapping, columns: IndexMapping) -> csr_array:
    """Return `matrix` with its `rows` and `columns` renumbered.

    The stored entries keep their order, so `rows` must preserve the order of the retained rows.
    """
    data = matrix.data
    indices = matrix.indices
    indptr = matrix.indptr
    if not (rows.retained_mask.all() and columns.retained_mask.all()):
        entry_mask = _find_retained_entries(matrix, rows, columns)
        data = data[entry_mask]
        indices = indices[entry_mask]
        # Each row now starts earlier by the number of dropped entries before it.
        indptr = indptr - np.flatnonzero(~entry_mask).searchsorted(indptr)
    row_lengths = np.zeros(rows.size, np.int32)
    row_lengths[rows.new_indices[rows.retained_mask]] = np.diff(indptr)[rows.retained_mask]
    components = (data, columns.new_indices[indices], build_indptr(row_lengths))
    return csr_array(components, (rows.size, columns.size))


def _reindex_arrays(
    arrays: dict[str, StoredArray], layouts: dict[str, ArrayLayout], mappings: AxisMappings
) -> dict[str, StoredArray]:
    """Return the new versions of those `arrays` of one section that `mappings` change."""
    changed_arrays = {}
    for name, layout in layouts.items():
        array = arrays[name]
        if layout.entries_of:
            parent = arrays[layout.entries_of]
            parent_mappings = _get_dimension_mappings(parent, layouts[layout.entries_of], mappings)
            if not all(mapping.retained_mask.all() for mapping in parent_mappings):
                if isinstance(parent, csr_array):
                    array = array[_find_retained_entries(parent, *parent_mappings)]
                else:
                    array = array[np.repeat(parent_mappings[0].retained_mask, parent)]
        elif isinstance(array, csr_array):
            rows, columns = _get_dimension_mappings(array, layout, mappings)
            if not (rows.is_identity and columns.is_identity):
                array = reindex_matrix(array, rows, columns)
        else:
            fill_value = NO_INDEX if layout.value_axis else layout.fill_value
            for dimension, mapping in enumerate(_get_dimension_mappings(array, layout, mappings)):
                if not mapping.is_identity:
                    array = _reindex_dimension(array, dimension, mapping, fill_value)
        value_mapping = mappings.get(layout.value_axis) if layout.value_axis else None
        if value_mapping and not value_mapping.preserves_indices:
            # The appended element maps -1 to itself.
            array = np.append(value_mapping.new_indices, np.int32(NO_INDEX)).astype(array.dtype)[
                array
            ]
        if array is not arrays[name]:
            changed_arrays[name] = array
    return changed_arrays


def _get_dimension_mappings(
    array: StoredArray, layout: ArrayLayout, mappings: AxisMappings
) -> list[IndexMapping]:
    """Return a mapping for each dimension of `array`: the identity where `mappings` has none."""
    dimension_mappings = []
    for axis, length in zip(layout.axes, array.shape, strict=False):
        if axis is None or axis not in mappings:
            dimension_mappings.append(IndexMapping(np.arange(length, dtype=np.int32), length))
        elif layout.is_partial:
            dimension_mappings.append(mappings[axis].limit_to_prefix(length))
        else:
            dimension_mappings.append(mappings[axis])
    return dimension_mappings


def _find_retained_entries(matrix: csr_array, rows: IndexMapping, columns: IndexMapping) -> Mask:
    """Return a mask of the stored entries of `matrix` whose row and column are both retained."""
    row_mask = np.repeat(rows.retained_mask, count_row_nonzeros(matrix))
    return np.asarray(row_mask & columns.retained_mask[matrix.indices])


def _reindex_dimension(
    array: NDArray[Any], dimension: int, mapping: IndexMapping, fill_value: int
) -> NDArray[Any]:
    """Return the dense `array` renumbered along `dimension`, with `fill_value` in new rows."""
    old_rows = array.swapaxes(0, dimension)
    new_rows = np.full_like(old_rows, fill_value, shape=(mapping.size, *old_rows.shape[1:]))
    # A slice avoids a copy when nothing is dropped.
    retained = slice(None) if mapping.retained_mask.all() else mapping.retained_mask
    new_rows[mapping.new_indices[retained]] = old_rows[retained]
    return new_rows.swapaxes(0, dimension)

"""Writing a snapshot, one section at a time."""

from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python

from subatlas.snapshot.files import (
    FileBytes,
    StoredArray,
    hash_file,
    map_file,
    release_pages,
    save_array,
    split_into_files,
)
from subatlas.snapshot.manifest import MANIFEST_FILE, Manifest, StoredFile, get_section_directory
from subatlas.snapshot.reader import SectionReader, Snapshot
from subatlas.snapshot.schema import ArrayLayout, Section
from subatlas_loaders.common.errors import SubatlasError
from subatlas_loaders.common.files import fsync_path, link_or_copy, write_atomically


class SnapshotWriter(SectionReader):
    """Writes each section to `directory` as it is added, so later build steps can open it."""

    def __init__(self, directory: Path) -> None:
        super().__init__(directory, layouts={}, metadata={}, unavailable={})
        self._files: dict[str, StoredFile] = {}
        self._mapped_files: list[FileBytes] = []

    def add_section(self, section: Section) -> None:
        """Write `section`, with its arrays cast to their declared dtypes.

        Raises `SubatlasError` if an array holds NaN or infinity.
        """
        fields, metadata_types = section.get_schema()
        arrays = {
            name: array.astype(field.dtype, copy=False)
            for name, field in fields.items()
            if (array := getattr(section, name)) is not None
        }
        for name, array in arrays.items():
            if not _is_finite(array):
                raise SubatlasError(
                    f"The build stopped: {section.name} gave {name} that are not finite."
                )
        layouts = {name: fields[name].layout for name in arrays}
        metadata = {name: to_jsonable_python(getattr(section, name)) for name in metadata_types}
        self._write_arrays(section.name, arrays, layouts, metadata)

    def link_section(
        self,
        section_name: str,
        source: Snapshot,
        changed_arrays: dict[str, StoredArray] | None = None,
    ) -> None:
        """Copy a section from `source`: write `changed_arrays`, and hard-link the other arrays."""
        layouts = source.layouts[section_name]
        metadata = source.metadata[section_name]
        self._write_arrays(section_name, changed_arrays or {}, layouts, metadata)
        prefix = f"{get_section_directory(section_name, layouts)}/"
        for relative_path, source_path in source.file_paths.items():
            if relative_path.startswith(prefix) and relative_path not in self._files:
                link_or_copy(source_path, self.directory / relative_path)
                self._files[relative_path] = source.manifest.files[relative_path]

    def release_pages(self) -> None:
        """Evict the sections opened so far from resident memory. They reload on next access."""
        for content in self._mapped_files:
            release_pages(content)

    def write_manifest(self, manifest: Manifest) -> None:
        """Flush the arrays and write `manifest`, completed with their layouts and checksums.

        This is the last step: the directory is a snapshot only once it has a manifest.
        """
        for relative_path in self._files:
            fsync_path(self.directory / relative_path)
        changes = {
            "arrays": self.layouts,
            "facts": self.metadata,
            "files": dict(sorted(self._files.items())),
            "unavailable": manifest.unavailable | self.unavailable,
        }
        document = manifest.replace_fields(**changes).model_dump_json(indent=2)
        with write_atomically(self.directory / MANIFEST_FILE) as temporary_path:
            temporary_path.write_text(document, "utf-8")

    def _write_arrays(
        self,
        section_name: str,
        arrays: dict[str, StoredArray],
        layouts: dict[str, ArrayLayout],
        metadata: dict[str, Any],
    ) -> None:
        """Register a section with its `layouts` and `metadata`, and save `arrays` in it."""
        self.layouts[section_name] = layouts
        self.metadata[section_name] = metadata
        section_directory = get_section_directory(section_name, layouts)
        (self.directory / section_directory).mkdir(parents=True, exist_ok=True)
        for name, array in arrays.items():
            for file_name, component in split_into_files(name, array).items():
                relative_path = f"{section_directory}/{file_name}"
                save_array(self.directory / relative_path, component, link_root=self.directory)
                self._files[relative_path] = hash_file(self.directory / relative_path)

    def _map_file(self, relative_path: str) -> FileBytes:
        content = map_file(self.directory / relative_path)
        self._mapped_files.append(content)
        return content


def _is_finite(array: StoredArray) -> bool:
    values = array if isinstance(array, np.ndarray) else array.data
    if values.dtype.kind != "f":
        return True
    # NaN propagates through min and max, which need no temporary array.
    return bool(np.isfinite([values.min(initial=0), values.max(initial=0)]).all())

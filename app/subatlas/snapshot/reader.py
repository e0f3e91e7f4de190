"""Reading the sections of a snapshot through memory maps."""

import json
from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from pydantic import TypeAdapter, ValidationError

from subatlas.arrays import Ints
from subatlas.errors import NoSnapshot, Unsupported
from subatlas.snapshot.files import FileBytes, StoredArray, assemble_array, hash_bytes, map_file
from subatlas.snapshot.format_2 import upgrade_manifest
from subatlas.snapshot.manifest import (
    FORMAT,
    MANIFEST_FILE,
    USER_DIRECTORY,
    Manifest,
    SnapshotCounts,
    get_section_directory,
    make_corruption_error,
    read_format,
)
from subatlas.snapshot.schema import ArrayLayout, Section
from subatlas.snapshot.sections import Activity, Replies, Subreddits, UserNames
from subatlas.snapshot.vocabulary import SortedVocabulary, Vocabulary

SectionType = TypeVar("SectionType", bound=Section)

NO_USER_SECTIONS = "This snapshot has no user data, so it cannot answer queries that need it."
NO_USERS_IN_OVERLAP_TABLE = (
    "This needs users' own activity, and the snapshot was built from an overlap table, which has "
    "none. Ingest a dump and run `subatlas build`."
)


class SectionReader(ABC):
    """Typed access to the sections of a snapshot, whether it is finished or still being written.

    `layouts` and `metadata` are keyed by section name. `unavailable` gives the reason why a build
    step has no section.
    """

    no_users_reason = NO_USER_SECTIONS
    """The error message for a request that needs the user sections, if they are absent."""
    min_shared_users = 1
    """No answer may show a pair of subreddits that shares fewer users."""

    def __init__(
        self,
        directory: Path,
        layouts: dict[str, dict[str, ArrayLayout]],
        metadata: dict[str, dict[str, Any]],
        unavailable: dict[str, str],
    ) -> None:
        self.directory = directory
        self.layouts = layouts
        self.metadata = metadata
        self.unavailable = unavailable
        self._open_sections: dict[type[Section], Section] = {}

    def has_section(self, section: type[Section]) -> bool:
        return section.name in self.layouts

    def open_section(self, section: type[SectionType]) -> SectionType:
        """Return the stored instance of the class `section`, which is cached.

        Raises `Unsupported`, with the reason, if the build did not produce it.
        """
        if section not in self._open_sections:
            if not self.has_section(section):
                step_name = section.name.partition(".")[0]
                raise Unsupported(self.unavailable.get(step_name, self.no_users_reason))
            fields = self.load_arrays(section.name) | self._parse_metadata(section)
            self._open_sections[section] = section(**fields)
        return cast(SectionType, self._open_sections[section])

    def load_arrays(self, section_name: str) -> dict[str, StoredArray]:
        """Return all arrays of a section by name, for code that does not know its class."""
        return {name: self.load_array(section_name, name) for name in self.layouts[section_name]}

    def load_array(self, section_name: str, array_name: str) -> StoredArray:
        """Return one array of a section, as a read-only view of its files."""
        layouts = self.layouts[section_name]
        directory = get_section_directory(section_name, layouts)
        return assemble_array(
            array_name,
            layouts[array_name],
            lambda file_name: self._map_file(f"{directory}/{file_name}"),
        )

    @cached_property
    def subreddits(self) -> Vocabulary:
        return Vocabulary(self.open_section(Subreddits).names)

    @cached_property
    def users(self) -> Vocabulary:
        return SortedVocabulary(self.open_section(UserNames).names)

    @cached_property
    def user_counts(self) -> Ints:
        """The number of users in each subreddit."""
        return self.open_section(Subreddits).user_counts

    def compute_counts(self) -> SnapshotCounts:
        """Count the vertices and edges in the arrays, without consulting the manifest."""
        subreddits = self.open_section(Subreddits)
        reply_pair_count = 0
        if self.has_section(Replies):
            reply_pair_count = self.open_section(Replies).counts.nnz // 2
        return SnapshotCounts(
            users=len(self.users),
            subreddits=int(np.count_nonzero(subreddits.user_counts)),
            comments=int(subreddits.comment_counts.sum()),
            commented_in=self.open_section(Activity).counts.nnz,
            interacted_with=reply_pair_count,
        )

    def _parse_metadata(self, section: type[Section]) -> dict[str, Any]:
        """Validate the stored metadata of `section` against the types that it declares."""
        types = section.get_schema().metadata_types
        try:
            return {
                field: TypeAdapter(types[field]).validate_python(value)
                for field, value in self.metadata[section.name].items()
            }
        except (KeyError, ValidationError) as error:
            raise make_corruption_error(self.directory, f"{section.name}: {error}") from error

    @abstractmethod
    def _map_file(self, relative_path: str) -> FileBytes:
        """Return the bytes of one array file."""


class Snapshot(SectionReader):
    """A finished snapshot in `directory`, of format 2 or later.

    Every file is mapped on open, so a reader outlives the deletion or replacement of the directory.
    Checksums are verified on first use, so start-up does not wait for all of them. Without its
    `people` directory, a snapshot still answers queries about subreddits.
    """

    def __init__(self, directory: Path) -> None:
        # `publish` can replace the directory between two of the reads, which then start again.
        while True:
            fingerprint = get_manifest_fingerprint(directory)
            try:
                self._open_directory(directory)
            except NoSnapshot:
                if get_manifest_fingerprint(directory) == fingerprint:
                    raise
            else:
                if get_manifest_fingerprint(directory) == fingerprint:
                    return

    def _open_directory(self, directory: Path) -> None:
        """Read the manifest in `directory`, and map every file that it lists."""
        self.has_users = (directory / USER_DIRECTORY).is_dir()
        self.manifest, stored_paths = _load_manifest(directory)
        self.file_paths = {
            relative_path: directory / stored_paths.get(relative_path, relative_path)
            for relative_path in self.manifest.files
            if self._is_present(relative_path)
        }
        """The file on disk for each key of `manifest.files`."""
        try:
            self._files = {key: map_file(path) for key, path in self.file_paths.items()}
        except (ValueError, FileNotFoundError) as error:
            raise make_corruption_error(directory, error) from error
        for relative_path, content in self._files.items():
            expected_size = self.manifest.files[relative_path].size
            if len(content) != expected_size:
                cause = f"{relative_path} has {len(content):,} bytes instead of {expected_size:,}"
                raise make_corruption_error(directory, cause)
        self._unverified_paths = set(self._files)
        self.min_shared_users = self.manifest.min_shared_users
        if self.manifest.overlap_source:
            self.no_users_reason = NO_USERS_IN_OVERLAP_TABLE
        layouts = {
            section_name: section_layouts
            for section_name, section_layouts in self.manifest.arrays.items()
            if self._is_present(get_section_directory(section_name, section_layouts))
        }
        super().__init__(directory, layouts, self.manifest.facts, self.manifest.unavailable)

    def verify_checksums(self) -> None:
        """Verify every file now. Raises `NoSnapshot` if one is damaged."""
        for relative_path in self._files:
            self._map_file(relative_path)

    def prepare_sections(self) -> None:
        """Do in advance any work that opening a section needs. A stored section needs none."""

    def _is_present(self, relative_path: str) -> bool:
        return self.has_users or not relative_path.startswith(USER_DIRECTORY)

    def _map_file(self, relative_path: str) -> FileBytes:
        content = self._files[relative_path]
        if relative_path in self._unverified_paths:
            if hash_bytes(content) != self.manifest.files[relative_path]:
                cause = f"the checksum of {relative_path} differs"
                raise make_corruption_error(self.directory, cause)
            self._unverified_paths.discard(relative_path)
        return content


def get_manifest_fingerprint(directory: Path) -> tuple[int, ...]:
    """Return a value that changes when the snapshot in `directory` is replaced; empty if absent."""
    try:
        status = (directory / MANIFEST_FILE).stat()
    except (FileNotFoundError, NotADirectoryError):
        return ()
    return (status.st_ino, status.st_size, status.st_mtime_ns)


def _load_manifest(directory: Path) -> tuple[Manifest, dict[str, str]]:
    """Return the manifest in the current format, and the on-disk paths of any renamed files."""
    stored_format = read_format(directory)
    if stored_format not in (2, FORMAT):
        raise NoSnapshot(
            f"The snapshot in {directory} has format {stored_format}, and this subatlas reads up "
            f"to {FORMAT}. Upgrade subatlas, or run `subatlas build`."
        )
    try:
        document = json.loads((directory / MANIFEST_FILE).read_bytes())
        stored_paths: dict[str, str] = {}
        if stored_format == 2:
            document, stored_paths = upgrade_manifest(document)
        return Manifest.model_validate(document), stored_paths
    except (AttributeError, KeyError, ValueError, FileNotFoundError) as error:
        raise make_corruption_error(directory, error) from error

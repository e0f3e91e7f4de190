"""The manifest: what a snapshot records about its inputs, settings and files."""

import json
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Any
from zlib import crc32

from pydantic import Field

from subatlas.choices import PostKind
from subatlas.errors import NoSnapshot
from subatlas.snapshot.schema import PERSONAL_AXES, ArrayLayout, StoredModel
from subatlas_loaders.store.tombstones import WITHHELD

FORMAT = 3
MANIFEST_FILE = "manifest.json"
COMMUNITY_DIRECTORY = "communities"
USER_DIRECTORY = "people"
SITE_DIRECTORY = "site"
PRIVATE_SETTINGS = ("bots", "extra_bots", "word_vectors", "text_encoder")
"""The settings whose values are account names or paths."""


class SnapshotCounts(StoredModel, frozen=True):
    """The size of the graph. The fields are named after its vertex and edge types."""

    users: int
    subreddits: int
    comments: int
    commented_in: int
    interacted_with: int


class RecordedFilters(StoredModel, frozen=True):
    """The filters of `build`. They name no user, since `forget` must leave no name behind."""

    subreddits: list[str] | None = None
    excluded_user_count: int = 0
    """The length of the `--without-users` list."""
    excluded_users_checksum: int = 0
    """`compute_names_checksum` of that list."""
    min_comments: int = 0
    sample: float | None = None
    kind: PostKind | None = None


def compute_names_checksum(names: Iterable[str]) -> int:
    """Return a 12-bit hash of `names`: enough to detect another list, not to confirm a guess."""
    return crc32("\n".join(sorted(names)).encode()) % 2**12


class TrainingRecord(StoredModel, frozen=True):
    """The build in which the models of an updated snapshot were trained."""

    built: datetime
    counts: SnapshotCounts
    steps: list[str]
    """The build steps whose results `update` has not recomputed."""


class InputOrigin(StoredModel, frozen=True):
    """The provenance of one store part."""

    sha256: str | None
    """The hash of the input file's bytes. A store of format 1 did not record it."""
    filters: list[str]
    """The descriptions of the filters under which the file was ingested."""
    revision: int = 0
    """How many times the part had been rewritten, as by `forget`."""


class OverlapSource(StoredModel, frozen=True):
    """The table of shared-user counts that a snapshot was built from."""

    pair_count: int
    credit: str | None = None
    """An attribution for the table, shown wherever the snapshot is served."""


class StoredFile(StoredModel, frozen=True):
    """The size in bytes and the checksum of one array file."""

    size: int
    xxh3: str


class Manifest(StoredModel, frozen=True):
    """The content of `manifest.json`."""

    format: int = FORMAT
    id: str
    built: datetime
    version: str
    """The version of subatlas that built the snapshot."""
    simulated: bool
    inputs: dict[str, str]
    """The path of each input file, by store part id."""
    origins: dict[str, InputOrigin] = Field(default_factory=dict)
    """The provenance of each input file, by store part id."""
    settings: dict[str, Any]
    since: datetime | None
    until: datetime | None
    filters: RecordedFilters = RecordedFilters()
    counts: SnapshotCounts
    first_day: str | None
    last_day: str | None
    duplicate_count: int | None = None
    """The number of extra copies of records in the store. Each record counts once."""
    training: TrainingRecord | None = None
    """Set by `update`. None if the models were trained on this snapshot's own data."""
    erased_since_training: bool = False
    """True if `forget` removed a user whose activity the trained models still reflect."""
    overlap_source: OverlapSource | None = None
    """If set, only `counts.subreddits` is known, and comment counts are stored as 0."""
    training_tombstone_count: int = 0
    """How many tombstones there were when the models were trained."""
    min_shared_users: int = 1
    """In a published atlas, the fewest users that any value for a pair of subreddits rests on."""
    unavailable: dict[str, str] = Field(default_factory=dict)
    """For each build step that this snapshot lacks, the reason."""
    unselected_steps: list[str] = Field(default_factory=list)
    """The steps in `unavailable` that were not built because `--only` omitted them."""
    facts: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """Each section's metadata: its config, and values that depend on the data."""
    arrays: dict[str, dict[str, ArrayLayout]] = Field(default_factory=dict)
    """The layout of each array, by section name and array name."""
    files: dict[str, StoredFile] = Field(default_factory=dict)
    """Each array file, by its path relative to the snapshot directory."""

    @property
    def has_reddit_names(self) -> bool:
        """The setting `reddit_names` of the build. Formats 1 and 2 always had Reddit's rules."""
        return bool(self.settings.get("reddit_names", True))

    def to_anonymous(self) -> "Manifest":
        """Return a copy that is safe to publish: without paths, account names or filter values."""
        private_settings = [name for name in PRIVATE_SETTINGS if self.settings.get(name)]
        origins = {
            part_id: InputOrigin(sha256=origin.sha256, filters=[WITHHELD] * len(origin.filters))
            for part_id, origin in self.origins.items()
        }
        changes = {
            "inputs": dict.fromkeys(self.inputs, WITHHELD),
            "origins": origins,
            "settings": self.settings | dict.fromkeys(private_settings, WITHHELD),
        }
        return self.replace_fields(**changes)


def get_section_directory(section_name: str, layouts: dict[str, ArrayLayout]) -> str:
    """Return the directory of a section's files, relative to the snapshot.

    Sections with a user or comment axis have their own parent directory, so that a copy of the
    snapshot can omit them.
    """
    is_personal = any(PERSONAL_AXES & set(layout.axes) for layout in layouts.values())
    return f"{USER_DIRECTORY if is_personal else COMMUNITY_DIRECTORY}/{section_name}"


def read_format(directory: Path) -> int:
    """Return the format number of the snapshot in `directory`.

    Raises `NoSnapshot` if the manifest is missing or has no format number.
    """
    if not (directory / MANIFEST_FILE).is_file():
        raise NoSnapshot(f"{directory} is not a snapshot: it has no {MANIFEST_FILE}.")
    try:
        return int(json.loads((directory / MANIFEST_FILE).read_bytes())["format"])
    except (KeyError, TypeError, ValueError) as error:
        raise make_corruption_error(directory, error) from error


def make_corruption_error(directory: Path, cause: object) -> NoSnapshot:
    """Return the error that reports `cause` as damage to the snapshot in `directory`."""
    is_published = (directory / SITE_DIRECTORY).is_dir()
    advice = "Copy or publish it again." if is_published else "Run `subatlas build`."
    return NoSnapshot(f"The snapshot in {directory} is damaged ({cause}). {advice}")

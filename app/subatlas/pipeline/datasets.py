"""The public data sets of `demo --dataset`: download, checksum verification, cache and build."""

from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

from subatlas.choices import DatasetName
from subatlas.errors import NoSnapshot
from subatlas.pipeline.migration import open_snapshot
from subatlas.pipeline.overlap_pipeline import OverlapFiles, build_from_overlaps
from subatlas.pipeline.plan import BuildPlan
from subatlas.settings import Settings
from subatlas.snapshot.repository import SnapshotRepository
from subatlas_loaders.common.errors import InvalidInputError
from subatlas_loaders.common.files import make_data_directory, write_atomically
from subatlas_loaders.common.progress import log, report_step
from subatlas_loaders.common.urls import redact_url
from subatlas_loaders.remote import open_url

CACHE_DIRECTORY_NAME = "downloads"
DEMO_PLAN = BuildPlan(skip=("pca", "glove"))
"""These two methods take 20% of the build time, and solve few analogies on an overlap table."""


@dataclass(frozen=True)
class PinnedFile:
    """A remote file with a fixed size and checksum."""

    name: str
    byte_count: int
    sha256: str

    def verify_checksum(self, content: bytes) -> bool:
        """Return True if `content` has the pinned SHA-256."""
        return sha256(content).hexdigest() == self.sha256


@dataclass(frozen=True)
class Dataset:
    """An overlap table and its sizes under `base_url`, with the attribution to display."""

    base_url: str
    overlaps: PinnedFile
    sizes: PinnedFile
    credit: str


DATASETS: dict[DatasetName, Dataset] = {
    "reddit-2016": Dataset(
        base_url=(
            "https://raw.githubusercontent.com/minimaxir/subreddit-related/"
            "77582a42c37db3e94a20bd0f60404654029af5f0"
        ),
        overlaps=PinnedFile(
            "reddit-edgelist-061816.csv.zip",
            2_508_671,
            "b86f599bf6f43b24ffda402188bbccc4cac244c445e4f7f3756fbe4ddb172ef6",
        ),
        sizes=PinnedFile(
            "reddit-active-users-061816.csv",
            192_462,
            "1f6a22a8c3833cd1ee349a74d324eb3c6292edc78fd0a28cfcb2860f82af757e",
        ),
        credit=(
            "Data: shared users on Reddit in the first half of 2016, from "
            "github.com/minimaxir/subreddit-related. Copyright (c) 2016 Max Woolf, MIT License."
        ),
    )
}


def build_dataset(dataset: Dataset, settings: Settings) -> None:
    """Publish a snapshot of `dataset` in `settings.data`, unless an identical one is current."""
    cache_directory = settings.data / CACHE_DIRECTORY_NAME
    base_url = settings.dataset_mirror or dataset.base_url
    overlaps_path = fetch_file(dataset.overlaps, base_url, cache_directory)
    sizes_path = fetch_file(dataset.sizes, base_url, cache_directory)
    if _is_snapshot_current(dataset, settings):
        log.info("The current snapshot was built from these files and settings, and is reused.")
        return
    files = OverlapFiles(overlaps_path, sizes_path, dataset.credit)
    build_from_overlaps(files, settings, DEMO_PLAN)


def fetch_file(file: PinnedFile, base_url: str, cache_directory: Path) -> Path:
    """Return the path of `file` in `cache_directory`.

    It is downloaded from `base_url` if it is absent or corrupt. Raises `InvalidInputError` if the
    download fails or has another checksum.
    """
    path = cache_directory / file.name
    if path.is_file():
        if file.verify_checksum(path.read_bytes()):
            return path
        log.info(f"{path} has the wrong SHA-256, so it is downloaded again.")
    url = f"{base_url.rstrip('/')}/{file.name}"
    remedy = (
        f"Set dataset_mirror (SUBATLAS_DATASET_MIRROR) to a base URL that serves {file.name}, "
        f"or copy that file into {cache_directory}."
    )
    make_data_directory(cache_directory)
    try:
        with report_step(f"Downloading {file.name}"), open_url(url) as response:
            # One more byte than expected, so that a longer file fails the checksum.
            content = response.read(file.byte_count + 1)
    except InvalidInputError as error:
        raise InvalidInputError(f"{redact_url(url)} {error} {remedy}") from None
    if not file.verify_checksum(content):
        raise InvalidInputError(
            f"{redact_url(url)} does not have the SHA-256 {file.sha256}. {remedy}"
        )
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)
    return path


def _is_snapshot_current(dataset: Dataset, settings: Settings) -> bool:
    """Return True if the current snapshot is intact, and a rebuild would reproduce it."""
    with suppress(NoSnapshot):
        snapshot = open_snapshot(SnapshotRepository(settings.data).get_current())
        snapshot.verify_checksums()
        manifest = snapshot.manifest
        checksums = {origin.sha256 for origin in manifest.origins.values()}
        return (
            checksums == {dataset.overlaps.sha256, dataset.sizes.sha256}
            and manifest.overlap_source is not None
            and manifest.overlap_source.credit == dataset.credit
            and manifest.settings == settings.model_dump(mode="json")
            and manifest.version == version("subatlas")
        )
    return False

"""The layout of a directory that `publish` wrote: a published atlas, or a static site alone."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

from xxhash import xxh3_128_hexdigest

from subatlas.snapshot.files import hash_file
from subatlas.snapshot.manifest import (
    COMMUNITY_DIRECTORY,
    MANIFEST_FILE,
    SITE_DIRECTORY,
    USER_DIRECTORY,
)
from subatlas_loaders.common.errors import SubatlasError
from subatlas_loaders.common.files import link_or_copy, remove_path
from subatlas_loaders.common.ownership import MANAGED_ENTRY_NAMES, find_managed_directory
from subatlas_loaders.store.tombstones import WITHHELD

ATLAS_ENTRY_NAMES = {MANIFEST_FILE, COMMUNITY_DIRECTORY, SITE_DIRECTORY}
SITE_ENTRY_NAMES = {"index.html", "static", "data"}
SITE_MARKER = b'data-source="site"'
"""The attribute that `export/site.py` writes to `index.html`."""


def is_published(directory: Path) -> bool:
    """Return True if `publish` wrote `directory`, and it holds no other data of subatlas."""
    private_names = (USER_DIRECTORY, *MANAGED_ENTRY_NAMES)
    if any((directory / name).exists() for name in private_names):
        return False
    if find_managed_directory(directory.resolve().parent):
        return False
    try:
        if is_atlas(directory):
            # Only `publish` withholds every path and the overlap step. The absence of users is
            # not enough: `build --overlaps --out` has none either.
            manifest = json.loads((directory / MANIFEST_FILE).read_bytes())
            input_paths = set(manifest["inputs"].values())
            return input_paths <= {WITHHELD} and "overlap" in manifest["unavailable"]
        return (
            SITE_MARKER in (directory / "index.html").read_bytes()
            and (directory / "data" / "status.json").is_file()
        )
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return False


def is_atlas(directory: Path) -> bool:
    """Return True if the published `directory` has a snapshot, and False if it is a site alone."""
    return (directory / MANIFEST_FILE).is_file() and (directory / COMMUNITY_DIRECTORY).is_dir()


def compute_version_checksum(directory: Path) -> str:
    """Return a checksum of the data in the published `directory`, which survives copying."""
    # A manifest has the checksum of every array.
    paths = [directory / MANIFEST_FILE] if is_atlas(directory) else directory.glob("data/**/*.*")
    return xxh3_128_hexdigest("".join(hash_file(path).xxh3 for path in sorted(paths)).encode())


def copy_user_files(source: Path, destination: Path) -> None:
    """Give the published `destination` exactly the files that the user added to `source`.

    These are entries such as `CNAME` or `.git`, at the top of the atlas or of its site. Raises
    `SubatlasError` if one has the name of a published file.
    """
    for stale_path, _ in list(_iter_user_paths(destination)):
        _remove_entry(stale_path)
    for path, is_in_site in _iter_user_paths(source):
        parent_directory = _get_site_directory(destination) if is_in_site else destination
        parent_directory.mkdir(exist_ok=True)
        copy_path = parent_directory / path.name
        if copy_path.exists():
            raise SubatlasError(f"{path} would be overwritten. Move it to another directory.")
        if path.is_symlink():
            copy_path.symlink_to(path.readlink())
        elif path.is_dir():
            shutil.copytree(path, copy_path, symlinks=True, copy_function=_link_file)
        else:
            link_or_copy(path, copy_path)


def _iter_user_paths(directory: Path) -> Iterator[tuple[Path, bool]]:
    """Yield each entry that `publish` did not write, and whether it is in the static site."""
    if is_atlas(directory):
        yield from ((p, False) for p in directory.iterdir() if p.name not in ATLAS_ENTRY_NAMES)
    site_paths = _get_site_directory(directory).glob("*")
    yield from ((path, True) for path in site_paths if path.name not in SITE_ENTRY_NAMES)


def _get_site_directory(directory: Path) -> Path:
    return directory / SITE_DIRECTORY if is_atlas(directory) else directory


def _link_file(source: str, destination: str) -> None:
    link_or_copy(Path(source), Path(destination))


def _remove_entry(path: Path) -> None:
    """Delete `path` without following a symlink."""
    if path.is_symlink():
        path.unlink()
    else:
        remove_path(path)

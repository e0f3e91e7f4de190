"""The store's record of whether its names follow Reddit's rules, under which `u_*` is a profile.

The record is a marker file, so that it can be read without parsing the manifest.
"""

from pathlib import Path

from subatlas_loaders.common.files import make_data_directory, write_atomically

MARKER_PATH = Path("store", "non-reddit-names")


def has_reddit_names(data_directory: Path) -> bool:
    """Return False if Reddit's name rules are turned off in `data_directory`."""
    return not (data_directory / MARKER_PATH).exists()


def record_name_rules(data_directory: Path, reddit_names: bool) -> None:
    """Make `has_reddit_names(data_directory)` return `reddit_names`."""
    marker_path = data_directory / MARKER_PATH
    if reddit_names == has_reddit_names(data_directory):
        return
    if reddit_names:
        marker_path.unlink()
        return
    make_data_directory(data_directory)
    marker_path.parent.mkdir(exist_ok=True)
    with write_atomically(marker_path) as temporary_path:
        temporary_path.touch()

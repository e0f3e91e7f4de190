"""Test records with one user to forget, and a search for files that still contain the name."""

import json
from pathlib import Path

import polars as pl

from subatlas.pipeline.plan import BuildPlan
from subatlas.snapshot.repository import SnapshotRepository
from tests.support.factories import AtlasWrapper, make_comment_line

FORGOTTEN_USER = "Zebulon7"
"""The user to forget."""

MODEL_STEPS = ("svd", "explicit", "pca", "glove", "map", "hybrid", "network", "jaccard")

FAST_PLAN = BuildPlan(skip=(*MODEL_STEPS, "text"))
"""A build without the slow training steps."""

FAST_BUILD_ARGUMENTS = [
    argument for step_name in FAST_PLAN.skip for argument in ("--skip", step_name)
]
"""`FAST_PLAN` as command-line arguments."""

OTHER_USER_RECORDS = "".join(
    make_comment_line(
        f"c{index}",
        f"fan{index % 6}",
        parent=f"c{index - 1}" if index else "z1",
        subreddit=("nba", "golf")[index // 6 % 2],
        day=index,
        body=f"ask {FORGOTTEN_USER.upper()} about basketball, or u/{FORGOTTEN_USER} about putting",
    )
    for index in range(24)
)
"""A chain of 24 replies by six other users, each of which mentions the user to forget."""

FORGOTTEN_USER_RECORDS = (
    make_comment_line("z1", FORGOTTEN_USER, body="basketball")
    + make_comment_line("z2", FORGOTTEN_USER.lower(), "c3", "golf")
    + make_comment_line("z3", "fan1", subreddit=f"u_{FORGOTTEN_USER}")
    + json.dumps({"id": "zpost", "author": FORGOTTEN_USER, "subreddit": "nba", "title": "Hello"})
    + f'\n{{"author": "{FORGOTTEN_USER}", "cut off\n'
)
"""The user's two comments, a comment on their profile, a submission and a truncated line."""


def find_files_with_name(directory: Path) -> list[Path]:
    """Return the files under `directory` that contain `FORGOTTEN_USER`, in any letter case."""
    name_bytes = FORGOTTEN_USER.lower().encode()
    file_paths = filter(Path.is_file, directory.rglob("*"))
    return [path for path in file_paths if name_bytes in _read_searchable_bytes(path).lower()]


def _read_searchable_bytes(path: Path) -> bytes:
    """Return the bytes of `path`, followed for a Parquet file by its decompressed rows."""
    content = path.read_bytes()
    if path.suffix == ".parquet":
        content += pl.read_parquet(path).write_csv().encode()
    return content


def open_current_atlas(data_directory: Path) -> AtlasWrapper:
    """Open the current snapshot of `data_directory` for queries."""
    return AtlasWrapper(SnapshotRepository(data_directory).get_current())

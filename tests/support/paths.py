"""Paths in the repository that tests read."""

from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[2]
FORMAT_FIXTURES_DIRECTORY = REPOSITORY_ROOT / "tests/snapshot/formats"

"""Fixtures that write a file and ingest it."""

import pytest

from subatlas_loaders.readers import ReadOptions
from subatlas_loaders.store.ingest import ingest_files


@pytest.fixture
def data_directory(tmp_path):
    """The path of a data directory that does not exist yet."""
    return tmp_path / "data"


@pytest.fixture
def write_input(tmp_path):
    """A function that writes `content` to `name` under `tmp_path`, and returns the path."""

    def write_bytes(name: str, content: bytes):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return path

    return write_bytes


@pytest.fixture
def ingest_content(write_input, data_directory):
    """A function that writes `content` to a file, ingests it and returns the report.

    The default `name` does not reveal the format. `options` go to `ReadOptions` or to `ingest`.
    """

    def write_and_ingest(content: bytes, name: str = "input", **options):
        read_keywords = {key: options.pop(key) for key in vars(ReadOptions()) if key in options}
        path = write_input(name, content)
        return ingest_files(
            [path], data_directory, read_options=ReadOptions(**read_keywords), **options
        )

    return write_and_ingest

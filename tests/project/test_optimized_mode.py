"""`PYTHONOPTIMIZE` removes assert statements, so no result may depend on one."""

import os
import subprocess

import pytest

import subatlas
from tests.support.factories import create_test_store, make_comment_line
from tests.support.servers import SUBATLAS_EXECUTABLE


@pytest.mark.slow  # Python compiles every library again. Ruff's rule S101 guards each commit.
@pytest.mark.parametrize(("step", "expected_pair_count"), [("replies", 1), ("cooccurrence", 0)])
def test_build_succeeds_without_asserts(tmp_path, step, expected_pair_count):
    data_directory = create_test_store(
        tmp_path, make_comment_line("a", "ada") + make_comment_line("b", "bob", parent="a")
    )
    command = [SUBATLAS_EXECUTABLE, "build", "--only", step, "--data", data_directory]
    subprocess.run(command, env=os.environ | {"PYTHONOPTIMIZE": "1"}, check=True)
    assert subatlas.open(data_directory).status().interacted_with[0] == expected_pair_count

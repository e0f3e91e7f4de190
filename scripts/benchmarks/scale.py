"""Time builds, an update and serving on a large input, against DuckDB with implicit's ALS.

.venv/bin/python scripts/benchmarks/scale.py DIRECTORY
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from harness import SUBATLAS_EXECUTABLE, time_process, time_routes

from subatlas.models.embeddings.svd import SvdModel
from subatlas.snapshot.reader import Snapshot
from subatlas.snapshot.repository import SnapshotRepository

BASELINE_SCRIPT = Path(__file__).with_name("baseline_build.py")
REQUEST_COUNT = 300


def time_serving(data_directory: Path) -> None:
    """Print the median latency of three routes, over random users and subreddits."""
    snapshot = Snapshot(SnapshotRepository(data_directory).get_current())
    rng = np.random.default_rng(0)
    users = snapshot.users.get_names(rng.choice(len(snapshot.users), REQUEST_COUNT))
    vector_count = len(snapshot.open_section(SvdModel).vectors)
    subreddits = snapshot.subreddits.get_names(rng.choice(vector_count, REQUEST_COUNT))
    term_pairs = zip(subreddits, subreddits[::-1], strict=True)
    paths_by_route = {
        "recommendations": [f"/users/{user}/recommendations" for user in users],
        "analogy": [f"/analogy?plus={first}&plus={second}" for first, second in term_pairs],
        "similar": [f"/subreddits/{name}/similar" for name in subreddits],
    }
    time_routes(data_directory, paths_by_route)


def time_subatlas(input_directory: Path, data_directory: Path) -> float:
    """Time every stage and the baseline, and return the seconds that the default build took."""

    def time_command(label: str, *arguments: str | Path) -> float:
        return time_process(label, SUBATLAS_EXECUTABLE, *arguments, "--data", data_directory)

    time_command("ingest", "ingest", input_directory)
    hybrid_seconds = time_command("build --only hybrid", "build", "--only=hybrid")
    baseline_seconds = time_process(
        "DuckDB and implicit", sys.executable, BASELINE_SCRIPT, input_directory
    )
    build_seconds = time_command("build", "build")
    next_day_path = input_directory.with_name("next-day.parquet")
    update_seconds = time_command("update with one day", "update", next_day_path)
    time_serving(data_directory)
    print(
        f"--only hybrid is {baseline_seconds / hybrid_seconds:.2f} times as fast as the baseline. "
        f"An update takes {update_seconds / build_seconds:.0%} of the time of a build.",
        flush=True,
    )
    return build_seconds


def time_other_version(executable: Path, input_directory: Path, data_directory: Path) -> float:
    """Ingest and build with `executable`, and return the seconds that the build took."""
    time_process("ingest, before", executable, "ingest", input_directory, "--data", data_directory)
    return time_process("build, before", executable, "build", "--data", data_directory)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="a directory written by large_input.py")
    parser.add_argument(
        "--before",
        type=Path,
        metavar="COMMAND",
        help="the `subatlas` executable of another version, whose build is timed too",
    )
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch_name:
        build_seconds = time_subatlas(arguments.directory, Path(scratch_name, "data"))
        if arguments.before:
            other_seconds = time_other_version(
                arguments.before, arguments.directory, Path(scratch_name, "before")
            )
            print(f"build is {other_seconds / build_seconds:.2f} times as fast as before.")


if __name__ == "__main__":
    main()

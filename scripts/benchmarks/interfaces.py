"""Time each command, HTTP route and Python call on a small and a large input.

.venv/bin/python scripts/benchmarks/interfaces.py [INPUT...]

The progress of `ingest` and `build`, with the time of each build step, goes to standard error.
Both are skipped for an INPUT that is already a built data directory.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from harness import (
    INPUT_HELP,
    SUBATLAS_EXECUTABLE,
    print_timing,
    resolve_input,
    time_process,
    time_routes,
)

import subatlas
from subatlas.models.embeddings.svd import SvdModel
from subatlas.snapshot.reader import Snapshot
from subatlas.snapshot.repository import SnapshotRepository
from subatlas_loaders.common.ownership import is_data_directory

REQUEST_COUNT = 200
SIMILAR_USERS_REQUEST_COUNT = 20
REPEAT_COUNT = 5
"""The number of requests to a route that is timed with fixed parameters."""


def time_commands(
    data_directory: Path, snapshot: Snapshot, user: str, output_directory: Path
) -> None:
    """Time each query and study command, on `user` and the two largest subreddits."""
    first, second = snapshot.subreddits.get_names([0, 1])
    commands: dict[str, list[str | Path]] = {
        "status": ["status"],
        "recommend": ["recommend", user],
        "similar": ["similar", first],
        "analogy": ["analogy", "--plus", first, "--plus", second],
        "axis": ["axis", "--left", first, "--right", second],
        "axis --expand 10": ["axis", "--left", first, "--right", second, "--expand=10"],
        "topic": ["topic", first],
        "overlap": ["overlap", first, second],
        "clusters": ["clusters"],
        "clusters --resolution 5": ["clusters", "--resolution=5"],
        "export network": ["export", "network", "--out", output_directory / "network.gexf"],
        "publish": ["publish", "--out", output_directory / "published"],
        "axis --resamples 2": ["axis", "--left", first, "--right", second, "--resamples=2"],
        "analogy --resamples 1": ["analogy", "--plus", first, "--plus", second, "--resamples=1"],
        "timeline": ["timeline", first],
        "bots": ["bots"],
        "report": ["report", "--out", output_directory / "report.html"],
    }
    for label, arguments in commands.items():
        time_process(label, SUBATLAS_EXECUTABLE, "--data", data_directory, *arguments)


def make_paths_by_route(
    snapshot: Snapshot, users: list[str], subreddits: list[str]
) -> dict[str, list[str]]:
    """Return the URL paths to request for each route that `snapshot` supports."""
    first, second = snapshot.subreddits.get_names([0, 1])
    paths_by_route = {
        "/users/{name}/recommendations": [f"/users/{user}/recommendations" for user in users],
        "/subreddits/{name}/similar": [f"/subreddits/{name}/similar" for name in subreddits],
        "/analogy": [f"/analogy?plus={first}&plus={name}" for name in subreddits],
        "/recommendations": [f"/recommendations?subreddit={name}" for name in subreddits],
        "/users/{name}/similar": [
            f"/users/{user}/similar" for user in users[:SIMILAR_USERS_REQUEST_COUNT]
        ],
        "/subreddits?q=": [f"/subreddits?q={name[:4]}" for name in subreddits],
        "/topic": [f"/topic?q={name}" for name in subreddits],
        "/axis?expand=10": [f"/axis?left={first}&right={second}&expand=10"] * REPEAT_COUNT,
        "/overlap": [f"/overlap?a={first}&b={second}"] * REPEAT_COUNT,
        "/clusters?resolution=5": ["/clusters?resolution=5"] * REPEAT_COUNT,
        "/map": ["/map"] * REPEAT_COUNT,
        "/status": ["/status"] * REPEAT_COUNT,
    }
    if "knn" in snapshot.unavailable:
        del paths_by_route["/users/{name}/similar"]
    return paths_by_route


def time_python_api(data_directory: Path, users: list[str]) -> None:
    """Time `recommend` for each of `users`, then `vectors` and `activity`, in this process."""
    client = subatlas.open(data_directory)
    client.status()  # Import pandas before the timing starts.
    start_time = time.perf_counter()
    for user in users:
        client.recommend(user)
    mean_seconds = (time.perf_counter() - start_time) / len(users)
    print(f"  {'recommend, in Python':<34}{mean_seconds * 1000:8.2f} ms, mean")
    for method in (client.vectors, client.activity):
        start_time = time.perf_counter()
        method()
        print_timing(f"{method.__name__}, in Python", time.perf_counter() - start_time)


def run_benchmark(input_path: Path, scratch_directory: Path) -> None:
    """Build from `input_path` unless it is a data directory, then time every interface."""
    time_process("--help", SUBATLAS_EXECUTABLE, "--help")
    if is_data_directory(input_path):
        data_directory = input_path
    else:
        data_directory = scratch_directory / "data"
        data_option = ("--data", data_directory)
        time_process(
            "ingest", SUBATLAS_EXECUTABLE, "ingest", input_path, *data_option, show_stderr=True
        )
        time_process("build", SUBATLAS_EXECUTABLE, "build", *data_option, show_stderr=True)
    size_bytes = sum(path.stat().st_size for path in data_directory.rglob("*"))
    print(f"  {'store and snapshot':<34}{size_bytes / 1e9:8.2f} GB")

    snapshot = Snapshot(SnapshotRepository(data_directory).get_current())
    rng = np.random.default_rng(0)
    users = snapshot.users.get_names(rng.choice(len(snapshot.users), REQUEST_COUNT))
    vector_count = len(snapshot.open_section(SvdModel).vectors)
    subreddits = snapshot.subreddits.get_names(rng.choice(vector_count, REQUEST_COUNT))
    time_commands(data_directory, snapshot, users[0], scratch_directory)
    time_routes(data_directory, make_paths_by_route(snapshot, users, subreddits))
    time_python_api(data_directory, users)
    print(f"  ({snapshot.manifest.counts})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="*", default=["60k", "2m"], help=INPUT_HELP)
    for path_or_size in parser.parse_args().inputs:
        print(path_or_size)
        with TemporaryDirectory() as scratch_name:
            scratch_directory = Path(scratch_name)
            run_benchmark(resolve_input(path_or_size, scratch_directory), scratch_directory)


if __name__ == "__main__":
    main()

"""Helpers that the benchmarks share: simulated inputs, process timing and server management."""

import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile

import httpx

from subatlas.simulator import write_dump

SUBATLAS_EXECUTABLE = Path(sys.executable).with_name("subatlas")
HTTP_TIMEOUT_SECONDS = 60
# The keyword arguments of `write_dump` for each size name.
SIMULATED_SIZES = {
    "60k": {"comments": 60_000},
    "200k": {"comments": 200_000, "users": 18_000, "subreddits": 1_000},
    "2m": {"comments": 2_000_000, "subreddits": 10_000},
    "5m": {"comments": 5_000_000, "users": 200_000, "subreddits": 5_000},
    "50m": {"comments": 50_000_000, "users": 2_000_000, "subreddits": 50_000},
}
INPUT_HELP = f"a path, or a size to simulate: {', '.join(SIMULATED_SIZES)}"


def resolve_input(path_or_size: str, scratch_directory: Path) -> Path:
    """Return `path_or_size` as a path, or simulate a dump if it is a key of `SIMULATED_SIZES`."""
    if path_or_size not in SIMULATED_SIZES:
        return Path(path_or_size)
    dump_path = scratch_directory / "simulated.zst"
    # Simulate in a subprocess, because every timed command inherits this process's peak memory.
    with ProcessPoolExecutor(1) as executor:
        executor.submit(write_dump, dump_path, **SIMULATED_SIZES[path_or_size]).result()
    return dump_path


def print_timing(label: str, seconds: float, suffix: str = "") -> None:
    print(f"  {label:<34}{seconds:8.2f} s{suffix}", flush=True)


def time_process(label: str, *command: str | Path, show_stderr: bool = False) -> float:
    """Run `command`, print its wall time and peak memory, and return the time in seconds.

    `show_stderr` passes its progress output through. If it fails, exit with its captured output.
    """
    with TemporaryFile("w+") as log_file:
        start_time = time.perf_counter()
        process = subprocess.Popen(
            command, stdout=log_file, stderr=None if show_stderr else log_file
        )
        # Unlike `Popen.wait`, `wait4` returns the resource usage of this one child.
        _, wait_status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start_time
        if wait_status:
            log_file.seek(0)
            sys.exit(f"{label} failed:\n{log_file.read()}")
    print_timing(label, seconds, f" {usage.ru_maxrss / 1024:6.0f} MiB")
    return seconds


@contextmanager
def run_server(*command: str | Path) -> Iterator[int]:
    """Start a server, yield the port from its first line of output, and terminate it on exit."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            assert server.stdout
            url_match = re.search(rb"http://[\d.]+:(\d+)", server.stdout.readline())
            if not url_match:
                command_line = " ".join(map(str, command))
                sys.exit(f"The server did not start. Run it to see the error: {command_line}")
            yield int(url_match[1])
        finally:
            server.terminate()


def time_routes(data_directory: Path, paths_by_route: dict[str, list[str]]) -> None:
    """Serve `data_directory`, and print its start-up time and each route's median latency.

    `paths_by_route` maps a label to the URL paths to request.
    """
    start_time = time.perf_counter()
    with (
        run_server(SUBATLAS_EXECUTABLE, "serve", "--port", "0", "--data", data_directory) as port,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=HTTP_TIMEOUT_SECONDS) as client,
    ):
        client.get("/readyz").raise_for_status()
        print_timing("serve, until ready", time.perf_counter() - start_time)
        first_path = next(iter(paths_by_route.values()))[0]
        client.get(first_path).raise_for_status()
        print_timing("serve, until first response", time.perf_counter() - start_time)
        for route, paths in paths_by_route.items():
            latencies = [
                client.get(path).raise_for_status().elapsed.total_seconds() for path in paths
            ]
            print(f"  {route:<34}{statistics.median(latencies) * 1000:8.2f} ms, median")

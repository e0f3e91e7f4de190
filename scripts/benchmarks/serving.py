"""Measure requests per second of `subatlas serve` and `baseline_server.py`, with one worker each.

.venv/bin/python scripts/benchmarks/serving.py DATA
"""

import argparse
import re
import socket
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import cycle, repeat
from pathlib import Path
from select import select
from urllib.parse import quote

import httpx
import numpy as np
from harness import SUBATLAS_EXECUTABLE, run_server

from subatlas.choices import MAX_K, MAX_NAME_COUNT
from subatlas.models.embeddings.svd import SvdModel
from subatlas.snapshot.reader import Snapshot
from subatlas.snapshot.repository import SnapshotRepository

BASELINE_SCRIPT = Path(__file__).with_name("baseline_server.py")
HOST = "127.0.0.1"
CONNECTION_COUNT = 4
REQUESTS_PER_CASE = 60_000
SUBREDDITS_PER_REQUEST = 5
QUERIES_PER_BATCH = 50
WARM_UP_SECONDS = 0.5
HEALTH_CHECK_INTERVAL_SECONDS = 0.02
RECEIVE_BUFFER_BYTES = 2**16
CONTENT_LENGTH_PATTERN = re.compile(rb"content-length: (\d+)")


def read_response(connection: socket.socket) -> None:
    """Read and discard one HTTP response. Exit if it is incomplete or its status is not 200."""
    response = b""
    while chunk := connection.recv(RECEIVE_BUFFER_BYTES):
        response += chunk
        headers, separator, body = response.partition(b"\r\n\r\n")
        length_match = CONTENT_LENGTH_PATTERN.search(headers)
        if separator and length_match and len(body) == int(length_match[1]):
            if headers.startswith(b"HTTP/1.1 200"):
                return
            break
    sys.exit(f"Expected a complete response with status 200, got {response!r}")


def measure_throughput(port: int, raw_requests: Iterator[bytes], duration_seconds: float) -> float:
    """Return requests per second, with one request in flight on each of `CONNECTION_COUNT` sockets.

    It stops after `duration_seconds`, or when `raw_requests` are exhausted.
    Raw sockets are used because an HTTP client would take more CPU time than the server.
    """
    with ExitStack() as stack:
        connections = [
            stack.enter_context(socket.create_connection((HOST, port)))
            for _ in range(CONNECTION_COUNT)
        ]
        response_count = 0
        start_time = time.perf_counter()
        for connection in connections:
            connection.sendall(next(raw_requests))
        while connections:
            readable_connections, _, _ = select(connections, [], [])
            for connection in readable_connections:
                read_response(connection)
                response_count += 1
                has_time = time.perf_counter() - start_time < duration_seconds
                if has_time and (raw_request := next(raw_requests, None)):
                    connection.sendall(raw_request)
                else:
                    connections.remove(connection)
        return response_count / (time.perf_counter() - start_time)


def format_query(key: str, values: Iterable[str]) -> str:
    return "&".join(f"{key}={value}" for value in values)


def make_paths_by_case(snapshot: Snapshot) -> dict[str, list[str]]:
    """Return the URL paths of each benchmark case, over random users and subreddits."""
    rng = np.random.default_rng(0)
    user_indices = rng.permutation(len(snapshot.users))[:REQUESTS_PER_CASE]
    users = list(map(quote, snapshot.users.get_names(user_indices)))
    vector_count = len(snapshot.open_section(SvdModel).vectors)
    names = list(map(quote, snapshot.subreddits.all_names[:vector_count]))
    # Likes and exclusions are sampled in proportion to each subreddit's user count.
    user_counts = snapshot.user_counts[:vector_count]
    subreddit_lists = rng.choice(
        names, (REQUESTS_PER_CASE, SUBREDDITS_PER_REQUEST), p=user_counts / user_counts.sum()
    )
    triples = [
        [names[index] for index in rng.choice(vector_count, 3, replace=False)]
        for _ in range(REQUESTS_PER_CASE)
    ]

    def make_user_paths(query_strings: Iterable[str]) -> list[str]:
        pairs = zip(users, query_strings, strict=False)
        return [f"/users/{user}/recommendations?{query_string}" for user, query_string in pairs]

    return {
        "a known user": make_user_paths(repeat("")),
        "a known user, k=11 to 50": make_user_paths(f"k={k}" for k in cycle(range(11, 51))),
        "a known user, k=200": make_user_paths(repeat("k=200")),
        "a known user, 5 excluded": make_user_paths(
            format_query("exclude", subreddits) for subreddits in subreddit_lists
        ),
        "a known user, novelty=0.5": make_user_paths(repeat("novelty=0.5")),
        "a newcomer, 5 likes": [
            f"/recommendations?{format_query('subreddit', subreddits)}"
            for subreddits in subreddit_lists
        ],
        "/analogy, A + B": [f"/analogy?plus={a}&plus={b}" for a, b, _ in triples],
        "/analogy, A - B + C": [f"/analogy?plus={a}&minus={b}&plus={c}" for a, b, c in triples],
        "/similar, k=5 to 15": [
            f"/subreddits/{name}/similar?k={k}" for k in range(5, 16) for name in names
        ],
    }


def measure_max_health_latency(port: int, snapshot: Snapshot, duration_seconds: float) -> float:
    """Return the maximum `/healthz` latency in seconds while four threads send maximal requests."""
    likes = snapshot.subreddits.all_names[:MAX_NAME_COUNT]
    client = httpx.Client(base_url=f"http://{HOST}:{port}", timeout=None)
    batch_body = {"queries": [{"likes": likes}] * QUERIES_PER_BATCH}
    expensive_requests = [
        partial(client.get, "/recommendations", params={"subreddit": likes, "k": MAX_K}),
        partial(client.post, "/recommendations", json=batch_body),
    ]
    deadline = time.perf_counter() + duration_seconds
    max_latency = 0.0

    def send_until_deadline(send_request: Callable[[], httpx.Response]) -> None:
        while time.perf_counter() < deadline:
            send_request().raise_for_status()

    with client, ThreadPoolExecutor() as executor:
        results = executor.map(send_until_deadline, expensive_requests * 2)
        while time.perf_counter() < deadline:
            max_latency = max(max_latency, client.get("/healthz").elapsed.total_seconds())
            time.sleep(HEALTH_CHECK_INTERVAL_SECONDS)
        list(results)  # Re-raises any exception from the threads.
    return max_latency


def measure_max_throughputs(
    ports: list[int], paths: list[str], duration_seconds: float, round_count: int
) -> list[float]:
    """Return, for each of `ports`, the maximum requests per second over `round_count` rounds."""
    raw_requests = [f"GET {path} HTTP/1.1\r\nHost: {HOST}\r\n\r\n".encode() for path in paths]
    # Each server's iterator continues across rounds, so that no request is repeated soon.
    requests_by_port = {port: cycle(raw_requests) for port in ports}

    def run_round(seconds: float) -> list[float]:
        return [measure_throughput(port, requests_by_port[port], seconds) for port in ports]

    run_round(WARM_UP_SECONDS)
    # Each round visits every server, so that background load affects all of them similarly.
    rounds = [run_round(duration_seconds) for _ in range(round_count)]
    return [max(throughputs) for throughputs in zip(*rounds, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a data directory with svd and hybrid built")
    parser.add_argument("--seconds", type=float, default=3, help="the duration of each round")
    parser.add_argument("--rounds", type=int, default=2, help="rounds for each case and server")
    arguments = parser.parse_args()
    snapshot = Snapshot(SnapshotRepository(arguments.data).get_current())
    paths_by_case = make_paths_by_case(snapshot)
    with (
        run_server(SUBATLAS_EXECUTABLE, "serve", "--port", "0", "--data", arguments.data) as port,
        run_server(sys.executable, BASELINE_SCRIPT, arguments.data) as baseline_port,
    ):
        print(f"{'Requests per second':<32}{'subatlas':>10}{'baseline':>10}{'ratio':>8}")
        for case, paths in paths_by_case.items():
            throughput, baseline_throughput = measure_max_throughputs(
                [port, baseline_port], paths, arguments.seconds, arguments.rounds
            )
            ratio = throughput / baseline_throughput
            print(
                f"{case:<32}{throughput:10,.0f}{baseline_throughput:10,.0f}{ratio:8.2f}", flush=True
            )
        max_latency = measure_max_health_latency(port, snapshot, arguments.seconds)
        print(f"/healthz under the most expensive requests: at most {max_latency:.3f} s")


if __name__ == "__main__":
    main()

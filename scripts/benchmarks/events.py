"""Measure how fast one worker stores events, and how much they slow recommendations.

.venv/bin/python scripts/benchmarks/events.py DATA

The events go to a temporary directory, or to the empty database at SUBATLAS_EVENTS_URL.
"""

import argparse
import os
import statistics
import time
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import numpy as np
import orjson
from harness import SUBATLAS_EXECUTABLE, run_server
from serving import HOST, measure_throughput

from subatlas.snapshot.reader import Snapshot
from subatlas.snapshot.repository import SnapshotRepository

WRITE_KEY = "benchmark"
EVENTS_PER_USER = 50
USER_COUNT = 20_000
EVENTS_PER_BATCH = 100
TYPE_SHARES = {"visit": 0.6, "join": 0.2, "dismiss": 0.15, "leave": 0.05}
ROUND_SECONDS = 5
ROUND_COUNT = 3


def make_batch_requests(snapshot: Snapshot, users: list[str]) -> list[bytes]:
    """Return HTTP requests with `EVENTS_PER_USER` events for each of `users`, in random order."""
    rng = np.random.default_rng(0)
    event_users = rng.permutation(np.repeat(users, EVENTS_PER_USER)).tolist()
    # Subreddits are drawn in proportion to their user counts.
    shares = snapshot.user_counts / snapshot.user_counts.sum()
    subreddits = snapshot.subreddits.get_names(rng.choice(len(shares), len(event_users), p=shares))
    types = rng.choice(list(TYPE_SHARES), len(event_users), p=list(TYPE_SHARES.values())).tolist()
    events = (
        {"id": f"e{index}", "user": user, "subreddit": subreddit, "type": event_type}
        for index, (user, subreddit, event_type) in enumerate(
            zip(event_users, subreddits, types, strict=True)
        )
    )
    requests = []
    while batch := list(islice(events, EVENTS_PER_BATCH)):
        body = orjson.dumps({"events": batch})
        headers = (
            f"POST /events HTTP/1.1\r\nHost: {HOST}\r\nAuthorization: Bearer {WRITE_KEY}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        requests.append(headers.encode() + body)
    return requests


def iter_list_requests(users: list[str]) -> Iterator[bytes]:
    paths = (f"/users/{quote(user)}/recommendations" for user in cycle(users))
    return (f"GET {path} HTTP/1.1\r\nHost: {HOST}\r\n\r\n".encode() for path in paths)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a data directory with hybrid built")
    snapshot = Snapshot(SnapshotRepository(parser.parse_args().data).get_current())
    known_users = np.random.default_rng(0).permutation(snapshot.users.get_names()).tolist()
    group_size = min(len(known_users) // 2, USER_COUNT)
    users_without_events = known_users[:group_size]
    users_with_events = known_users[group_size : 2 * group_size]
    new_users = [f"new_{index}" for index in range(USER_COUNT - group_size)]
    batch_requests = make_batch_requests(snapshot, users_with_events + new_users)

    os.environ["SUBATLAS_WRITE_API_KEY"] = WRITE_KEY
    with (
        TemporaryDirectory() as directory,
        run_server(
            SUBATLAS_EXECUTABLE,
            "serve",
            "--port",
            "0",
            "--data",
            directory,
            "--snapshot",
            snapshot.directory,
        ) as port,
    ):
        start_time = time.perf_counter()
        last_tenth = len(batch_requests) * 9 // 10
        measure_throughput(port, iter(batch_requests[:last_tenth]), np.inf)
        final_rate = measure_throughput(port, iter(batch_requests[last_tenth:]), np.inf)
        mean_rate = len(batch_requests) / (time.perf_counter() - start_time)
        print(f"events per second, over all: {mean_rate * EVENTS_PER_BATCH:,.0f}")
        print(f"events per second, over the last tenth: {final_rate * EVENTS_PER_BATCH:,.0f}")

        groups = {
            "known users without events": iter_list_requests(users_without_events),
            "known users with events": iter_list_requests(users_with_events),
        }
        if new_users:
            groups["new users with events"] = iter_list_requests(new_users)
        rounds = [
            [measure_throughput(port, requests, ROUND_SECONDS) for requests in groups.values()]
            for _ in range(ROUND_COUNT)
        ]
        rates = list(map(statistics.median, zip(*rounds, strict=True)))
        for group, rate in zip(groups, rates, strict=True):
            print(f"lists per second, {group}: {rate:,.0f} ({rate / rates[0]:.2f} times)")


if __name__ == "__main__":
    main()

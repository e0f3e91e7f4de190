"""The routes that write, and the manual's example on a real server."""

import errno
import os
import random
import re
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
from fastapi.testclient import TestClient

import subatlas
from subatlas.api.app import create_app
from subatlas.errors import EventsUnavailable
from subatlas.events.log import EventLog, open_event_log
from subatlas.settings import Settings
from subatlas_loaders.common.errors import SubatlasError
from subatlas_loaders.store.tombstones import Tombstones
from tests.support.paths import REPOSITORY_ROOT
from tests.support.servers import run_server_process

JOIN = {"user": "newbie", "subreddit": "bread", "type": "join"}
WRITE_HEADERS = {"Authorization": "Bearer write"}


@pytest.fixture
def create_client(two_clusters_atlas, tmp_path):
    """Return a factory of clients for a snapshot, whose events are in `tmp_path`."""

    def create(directory=two_clusters_atlas.snapshot.directory, is_loopback=True, **setting_values):
        settings = Settings(**{"data": tmp_path, "write_api_key": "write", **setting_values})
        app = create_app(settings, directory, is_loopback)
        return TestClient(app, base_url="http://localhost")

    return create


@pytest.fixture
def published_directory(two_clusters_atlas, tmp_path):
    """A snapshot without users, as a published atlas is."""
    source = two_clusters_atlas.snapshot.directory
    return shutil.copytree(source, tmp_path / "atlas", ignore=shutil.ignore_patterns("people"))


def post_events(client, *events, headers=WRITE_HEADERS):
    return client.post("/events", json={"events": events}, headers=headers)


@pytest.mark.parametrize("setting_values", [{"write_api_key": ""}, {"subreddits_only": True}])
def test_write_routes_are_absent(create_client, setting_values):
    client = create_client(**setting_values)
    assert post_events(client, JOIN).status_code == 404
    assert client.delete("/users/ada", headers=WRITE_HEADERS).status_code in (404, 405)
    assert "/events" not in client.get("/openapi.json").json()["paths"]


@pytest.mark.parametrize(
    ("api_key", "token", "expected_status"),
    [("", "", 401), ("", "wrong", 401), ("read", "wrong", 401), ("read", "read", 403)],
)
def test_only_the_write_key_writes(create_client, api_key, token, expected_status):
    client = create_client(api_key=api_key)
    headers = {"Authorization": f"Bearer {token}"}
    assert post_events(client, JOIN, headers=headers).status_code == expected_status
    for path in ("/users/ada", "/users/ada/events"):
        assert client.delete(path, headers=headers).status_code == expected_status
    assert client.get("/users/ada", headers=WRITE_HEADERS).status_code == 200
    assert client.get("/users/newbie", headers=WRITE_HEADERS).status_code == 404


def test_unsafe_keys_are_refused(create_client, published_directory):
    with pytest.raises(SubatlasError, match="equals api_key"):
        create_client(api_key="write")
    with pytest.raises(SubatlasError, match="Set SUBATLAS_API_KEY"):
        create_client(published_directory, is_loopback=False)


@pytest.mark.parametrize(
    "change",
    [
        {"type": "like"},
        {"user": " "},
        {"subreddit": "a/b"},
        {"time": "2023"},
        {"time": "0001-01-01T00:00:00+01:00"},
        {"subreddit": "u/ada"},
        {"id": ""},
        {"user": "a\0"},
    ],
)
def test_malformed_batch_stores_nothing_and_names_the_event(create_client, change):
    client = create_client()
    response = post_events(client, JOIN, JOIN | change)
    assert response.status_code == 422
    assert response.json()["detail"].startswith(f"events.1.{next(iter(change))}: ")
    assert client.get("/status").json()["events"] == 0


def test_future_time_does_not_overrule_a_later_event(create_client):
    client = create_client()
    post_events(client, JOIN | {"time": "2999-01-01T00:00:00Z"}, JOIN | {"type": "leave"})
    assert client.get("/users/newbie").json()["subreddits"] == []


def test_unavailable_database_gives_503(create_client, monkeypatch):
    def raise_error(*_):
        raise EventsUnavailable("The database is locked.")

    monkeypatch.setattr(EventLog, "append_events", raise_error)
    response = post_events(create_client(), JOIN)
    assert (response.status_code, response.json()["code"]) == (503, "events_unavailable")


@pytest.mark.parametrize(
    "path", ["/users/ada/recommendations", "/users/ada?dry_run=1", "/users/ada/"]
)
def test_mistyped_deletion_deletes_nobody(create_client, path):
    client = create_client()
    assert client.delete(path, headers=WRITE_HEADERS).status_code == 422
    assert client.get("/status").json()["pending_erasures"] == 0


def test_published_atlas_shows_events_only_with_a_write_key(create_client, published_directory):
    client = create_client(published_directory)
    response = post_events(client, JOIN, JOIN | {"subreddit": "r/Scones"}).json()
    assert (response["accepted"], response["unknown"]) == (2, ["Scones"])
    assert 'subatlas_events_total{outcome="accepted"} 2.0' in client.get("/metrics").text
    assert client.get("/users/newbie/recommendations").json()["results"][0]["because"] == ["bread"]
    assert client.get("/users/ada/recommendations").status_code == 404
    assert not (published_directory / "events").exists()

    client = create_client(published_directory, write_api_key="")
    response = client.post("/recommendations", json={"queries": [{"user": "newbie"}]})
    assert response.json()["answers"][0]["status"] == 409


def test_deletion_on_a_full_disk_gives_503(create_client, monkeypatch):
    def raise_error(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Tombstones, "add_user", raise_error)
    response = create_client().delete("/users/ada", headers=WRITE_HEADERS)
    assert response.status_code == 503
    assert "not hidden yet" in response.json()["detail"]


def test_deleting_an_app_user_keeps_the_word_that_is_their_name(
    create_client, simulated_atlas, tmp_path
):
    client = create_client(simulated_atlas.snapshot.directory)
    keywords = client.get("/subreddits/nba").json()["keywords"]
    post_events(client, JOIN | {"user": keywords[0]})
    client.delete(f"/users/{keywords[0]}", headers=WRITE_HEADERS)
    assert client.get(f"/users/{keywords[0]}").status_code == 404
    assert client.get("/subreddits/nba").json()["keywords"] == keywords
    Tombstones(tmp_path).add_user(keywords[0])
    assert client.get("/subreddits/nba").json()["keywords"] == keywords[1:]


def wait_until_erased(get_status):
    deadline = time.monotonic() + 60
    while get_status()["pending_erasures"]:
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_erasure_resumes_after_a_restart(create_client):
    client = create_client()  # Outside a `with` statement, it runs no background task.
    post_events(client, JOIN)
    assert client.delete("/users/newbie", headers=WRITE_HEADERS).status_code == 202
    assert client.get("/users/newbie").status_code == 404
    assert client.get("/status").json()["pending_erasures"] == 1
    with create_client() as client:
        wait_until_erased(lambda: client.get("/status").json())
        assert client.get("/status").json()["events"] == 0


def test_example_in_the_manual(simulated_atlas, tmp_path, events_url):
    example = re.search(
        r"```python\n(.*?)```", (REPOSITORY_ROOT / "docs/events.md").read_text(), re.S
    )[1]
    environment = os.environ | {
        "SUBATLAS_WRITE_API_KEY": "secret",
        "SUBATLAS_EVENTS_URL": events_url,
    }
    arguments = [
        "--workers",
        2,
        "--data",
        tmp_path,
        "--snapshot",
        simulated_atlas.snapshot.directory,
    ]
    with run_server_process("serve", *arguments, env=environment) as server:
        variables = {}
        exec(example.replace("http://127.0.0.1:8000", server.address), variables)
        assert len(variables["starters"]) == 20
        assert set(variables["feed"].because.explode()) <= {"nba", "chicago"}
        assert variables["feed"].url.notna().all()
        assert variables["dismissed"] not in set(variables["next_feed"].subreddit)

        for index in range(10):  # Each connection may reach either worker.
            with subatlas.Client(server.address, api_key="secret") as client:
                with pytest.raises(subatlas.UnknownName):
                    client.recommend("ada")
                client.record_events([{"user": "bob", "subreddit": "nba", "type": "visit"}])
            with subatlas.Client(server.address) as client:
                assert client.user("bob")["count"].tolist() == [index + 1]
        wait_until_erased(lambda: variables["client"].status().iloc[0])
        assert variables["client"].status().events[0] == 10


@pytest.mark.slow
def test_killed_server_neither_loses_nor_doubles_events(two_clusters_atlas, tmp_path, events_url):
    environment = os.environ | {
        "SUBATLAS_WRITE_API_KEY": "secret",
        "SUBATLAS_EVENTS_URL": events_url,
    }
    arguments = [
        "--workers",
        2,
        "--data",
        tmp_path,
        "--snapshot",
        two_clusters_atlas.snapshot.directory,
    ]
    batch_numbers = count()
    acknowledged, retried = set(), []

    def post_batches(address):
        """Post until a request fails, and leave that batch for the next server."""
        with subatlas.Client(address, api_key="secret") as client:
            while True:
                number = retried.pop() if retried else next(batch_numbers)
                events = [
                    {
                        "id": f"{number}.{i}",
                        "user": f"u{number % 500}.{i}",
                        "subreddit": f"s{number}",
                        "type": "visit",
                    }
                    for i in range(100)
                ]
                try:
                    client.record_events(events)
                except SubatlasError:
                    return number
                acknowledged.add(number)

    generator = random.Random(0)
    for _ in range(50):
        with (
            run_server_process(
                "serve", *arguments, env=environment, start_new_session=True
            ) as server,
            ThreadPoolExecutor(3) as executor,
        ):
            subatlas.Client(server.address).status()
            futures = [executor.submit(post_batches, server.address) for _ in range(3)]
            time.sleep(generator.uniform(0.2, 0.6))
            os.killpg(server.pid, signal.SIGKILL)
            retried += [future.result() for future in futures]

    users = open_event_log(Settings(data=tmp_path, events_url=events_url)).iter_users()
    stored = [(int(event[0][1:]), user.name) for user in users for event in user.events]
    expected = {(number, f"u{number % 500}.{i}") for number in acknowledged for i in range(100)}
    print(f"{len(expected):,} acknowledged events")
    assert len(stored) == len(set(stored))
    assert {event for event in stored if event[0] not in retried} == expected != set()

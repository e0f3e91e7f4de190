"""The event log, on SQLite and on PostgreSQL."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from subatlas.errors import EventsUnavailable
from subatlas.events import log, postgresql, sqlite
from subatlas.events.log import open_event_log
from subatlas.events.memberships import Event, Memberships, fold_events
from subatlas.settings import Settings, load_settings
from subatlas_loaders.common.errors import SubatlasError
from subatlas_loaders.store.tombstones import Tombstones

on_sqlite = pytest.mark.parametrize("events_url", ["sqlite"], indirect=True)
on_postgresql = pytest.mark.parametrize("events_url", ["postgresql"], indirect=True)


@pytest.fixture
def settings(tmp_path, events_url):
    return Settings(data=tmp_path / "data", events_url=events_url)


@pytest.fixture
def event_log(settings):
    return open_event_log(settings)


@pytest.mark.parametrize(
    ("types", "expected"),
    [
        ("join join visit", Memberships({"nba": 6}, [], ["nba"], [])),
        ("join leave visit", Memberships({}, ["nba"], [], [])),
        ("visit leave join", Memberships({"nba": 6}, [], ["nba"], [])),
        ("visit dismiss", Memberships({}, ["nba"], [], ["nba"])),
        ("dismiss join", Memberships({"nba": 5}, [], ["nba"], ["nba"])),
    ],
)
def test_last_event_decides_the_membership(types, expected):
    assert fold_events(("NBA", event_type, 0) for event_type in types.split()) == expected


def test_events_are_read_in_order_of_time_then_arrival(event_log):
    assert event_log.read_user("ada") is None
    event_log.append_events([Event("Ada", "b", "leave", 2), Event("ada", "c", "join", 2)])
    event_log.append_events([Event("ADA", "a", "visit", 1), Event("o'bob%s?", "x", "join", 1)])
    expected_events = [("a", "visit", 1), ("b", "leave", 2), ("c", "join", 2)]
    assert event_log.read_user("u/aDa") == ("Ada", expected_events)
    assert list(event_log.iter_users()) == [
        ("Ada", expected_events),
        ("o'bob%s?", [("x", "join", 1)]),
    ]
    assert event_log.read_user("a\0") is None


def test_known_id_changes_nothing(event_log):
    first = Event("ada", "nba", "visit", 1, "e1")
    without_id = first._replace(id=None)
    assert event_log.append_events([first, first, without_id, without_id]) == (3, 1, 0)
    assert event_log.append_events([first._replace(user="bob")]) == (0, 1, 0)
    assert event_log.read_user("bob") is None
    assert event_log.count_events() == 3


def test_concurrent_writers_store_each_id_once(settings):
    batches = [
        [Event(f"user{i % 7}", "nba", "visit", i, str(i)) for i in range(start, start + 20)]
        for start in range(0, 100, 10)
    ]
    with ThreadPoolExecutor(4) as executor:
        counts = list(
            executor.map(lambda batch: open_event_log(settings).append_events(batch), batches)
        )
    assert sum(count.stored_count for count in counts) == 110
    users = open_event_log(settings).iter_users()
    assert sorted(event[2] for user in users for event in user.events) == list(range(110))


def test_history_keeps_the_latest_events_of_each_type(event_log, monkeypatch):
    monkeypatch.setattr(log, "MAX_EVENTS_PER_TYPE", 3)
    event_log.append_events([Event("ada", "nfl", "dismiss", 0)])
    event_log.append_events([Event("ada", "nba", "visit", time) for time in range(1, 9)])
    assert [event[2] for event in event_log.read_user("ada").events] == [0, 6, 7, 8]
    assert event_log.count_events() == 4


def test_cleared_user_can_start_again(event_log):
    events = [Event("ada", "nba", "join", 1, "e1"), Event("bob", "nba", "join", 1)]
    event_log.append_events(events)
    assert [event_log.clear_user("ADA"), event_log.clear_user("ada")] == [1, 0]
    assert [user.name for user in event_log.iter_users()] == ["bob"]
    assert event_log.append_events(events[:1]) == (1, 0, 0)


def test_hidden_user_gets_no_new_events_and_is_erased(event_log):
    events = [Event("ada", "nba", "join", 1), Event("bob", "nba", "join", 1)]
    event_log.append_events(events)
    event_log.hide_user("Ada")
    assert event_log.pending_erasures.count_markers() == 1
    assert event_log.append_events(events) == (1, 0, 1)
    assert [user.name for user in event_log.iter_users()] == ["bob"]
    assert event_log.erase_forgotten_users() == 1
    assert event_log.read_user("ada") is None


@on_sqlite
def test_erasure_leaves_nothing_in_any_file(settings, event_log):
    users = [f"user{index}" for index in range(300)] + ["secret_name"]
    event_log.append_events([Event(user, f"{user}_club", "join", 1, user) for user in users])
    event_log.append_events([Event("user0", "u_secret_name", "visit", 1)])

    def is_on_disk():
        files = [path for path in settings.data.rglob("*") if path.is_file()]
        return any(b"secret_name" in path.read_bytes() for path in files)

    assert is_on_disk()
    event_log.hide_user("secret_name")
    event_log.erase_forgotten_users()
    assert not is_on_disk()
    assert event_log.count_events() == 300


@on_postgresql
def test_deletion_reaches_another_replica(settings, event_log, tmp_path):
    replica_log = open_event_log(settings.model_copy(update={"data": tmp_path / "replica"}))
    event_log.hide_user("ada")
    assert replica_log.append_events([Event("ada", "nba", "join", 1)]) == (0, 0, 1)
    assert replica_log.pending_erasures.count_markers() == 1
    replica_log.hide_user("bob")
    event_log.sync_tombstones()
    assert Tombstones(settings.data).match_users(["ada", "bob", "eve"]) == [True, True, False]

    Tombstones(tmp_path / "other").add_user("eve")
    other_log = open_event_log(settings.model_copy(update={"data": tmp_path / "other"}))
    with pytest.raises(EventsUnavailable, match="another salt"):
        other_log.sync_tombstones()


def test_locked_database_fails_writes_but_not_reads(settings, events_url, monkeypatch):
    for module in (sqlite, postgresql):
        monkeypatch.setattr(module, "WRITE_TIMEOUT_SECONDS", 0.05)
    event_log = open_event_log(settings)
    event = Event("ada", "nba", "join", 1)
    event_log.append_events([event])
    if events_url:
        connection = psycopg.connect(events_url)
        connection.execute("LOCK subatlas_events IN EXCLUSIVE MODE")
    else:
        connection = sqlite3.connect(settings.data / "events/events.sqlite")
        connection.execute("BEGIN EXCLUSIVE")
    with closing(connection):
        with pytest.raises(EventsUnavailable, match="lock"):
            event_log.append_events([event._replace(user="bob")])
        assert event_log.read_user("ada").events == [("nba", "join", 1)]
    assert event_log.read_user("bob") is None
    assert event_log.append_events([event]).stored_count == 1


@on_sqlite
def test_full_disk_stores_nothing(event_log):
    event_log.append_events([Event("ada", "nba", "join", 1)])
    event_log._database.query("PRAGMA max_page_count = 1")  # SQLite raises it to the current size.
    with pytest.raises(EventsUnavailable, match="disk is full"):
        event_log.append_events([Event("ada", "nba", "visit", 2)] * 1000)
    assert event_log.read_user("ada").events == [("nba", "join", 1)]
    assert event_log.count_events() == 1


@on_postgresql
def test_lost_connection_is_opened_again(event_log, events_url):
    event_log.append_events([Event("ada", "nba", "join", 1)])
    ((process_id,),) = event_log._database.query("SELECT pg_backend_pid()")
    with psycopg.connect(events_url) as connection:
        connection.execute("SELECT pg_terminate_backend(%s, 5000)", [process_id])
    assert event_log.count_events() == 1


def test_invalid_url_is_rejected_without_showing_its_password(tmp_path):
    with pytest.raises(SubatlasError, match="must start with postgresql://") as error:
        load_settings(events_url="mysql://ada:hunter2@db")
    assert "hunter2" not in str(error.value)
    event_log = open_event_log(Settings(data=tmp_path, events_url="postgresql://a:hunter2%@/b"))
    with pytest.raises(EventsUnavailable) as error:
        event_log.count_events()
    assert "hunter2" not in str(error.value)

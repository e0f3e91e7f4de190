"""`EventLog`: stores events, and deletes users, with the same SQL in every `Database`."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from hashlib import blake2b
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from subatlas.errors import EventsUnavailable
from subatlas.events.database import Database, format_placeholders
from subatlas.events.memberships import Event, StoredEvent
from subatlas.events.pending_erasures import PendingErasures
from subatlas.events.sqlite import SqliteDatabase
from subatlas.settings import Settings
from subatlas_loaders.common.errors import SubatlasError
from subatlas_loaders.common.names import normalise_name
from subatlas_loaders.store.tombstones import Tombstones

MAX_EVENTS_PER_TYPE = 2000
"""A user's history is the most recently stored events of each type, so that no number of visits
can displace a dismissal."""
USERS_PER_QUERY = 5000
ID_HASH_BYTES = 16


class UserEvents(NamedTuple):
    """One user's history."""

    name: str
    """The spelling in the user's first event."""
    events: list[StoredEvent]
    """In order of time, and then of arrival."""


class AppendCounts(NamedTuple):
    """What became of a batch of events."""

    stored_count: int
    duplicate_count: int
    """Events whose id was already stored."""
    forgotten_count: int
    """Events of forgotten users, or on their profile pages."""


class EventLog:
    """The events in `database`, for the users whom `data_directory` has not forgotten.

    Every method raises `EventsUnavailable` if the database fails, and then has changed nothing.
    """

    def __init__(self, database: Database, data_directory: Path) -> None:
        self._database = database
        self._tombstones = Tombstones(data_directory)
        self._synced_sequence = 0
        self.pending_erasures = PendingErasures(data_directory)
        self.is_remote = database.is_remote

    def append_events(self, events: Sequence[Event]) -> AppendCounts:
        """Durably store all of `events`, except duplicates and those of forgotten users."""
        with self._database.transaction():
            # Checked inside the transaction, so that no event can follow its user's erasure.
            self.sync_tombstones()
            user_mask = self._tombstones.match_users(event.user for event in events)
            forgotten_mask = [
                is_forgotten or self._tombstones.is_forgotten_profile(event.subreddit)
                for event, is_forgotten in zip(events, user_mask, strict=True)
            ]
            allowed_events = [
                event
                for event, is_forgotten in zip(events, forgotten_mask, strict=True)
                if not is_forgotten
            ]
            new_events = self._drop_duplicates(allowed_events)
            if new_events:
                self._insert_events(new_events)
        return AppendCounts(
            len(new_events), len(allowed_events) - len(new_events), sum(forgotten_mask)
        )

    def read_user(self, name: str) -> UserEvents | None:
        """Return the history of the user `name`, even a forgotten one, or None."""
        users = self._database.query(
            "SELECT name, user_id FROM subatlas_users WHERE name_key = ?", [_to_name_key(name)]
        )
        if not users:
            return None
        ((stored_name, user_id),) = users
        events = self._database.query(
            "SELECT subreddit, type, time_ms FROM subatlas_events WHERE user_id = ?"
            " ORDER BY time_ms, sequence",
            [user_id],
        )
        return UserEvents(stored_name, events)

    def iter_users(self) -> Iterator[UserEvents]:
        """Yield the history of each user who is not forgotten, reading a few at a time."""
        self.sync_tombstones()
        users = self._database.query("SELECT user_id, name FROM subatlas_users ORDER BY user_id")
        for start in range(0, len(users), USERS_PER_QUERY):
            name_by_id: dict[int, str] = dict(users[start : start + USERS_PER_QUERY])
            rows = self._database.query(
                "SELECT user_id, subreddit, type, time_ms FROM subatlas_events"
                " WHERE user_id BETWEEN ? AND ? ORDER BY user_id, time_ms, sequence",
                [min(name_by_id), max(name_by_id)],
            )
            for user_id, user_rows in groupby(rows, itemgetter(0)):
                if not self._tombstones.is_forgotten(name_by_id[user_id]):
                    yield UserEvents(name_by_id[user_id], [row[1:] for row in user_rows])

    def count_events(self) -> int:
        return sum(row[0] for row in self._database.query("SELECT event_count FROM subatlas_state"))

    def clear_user(self, name: str) -> int:
        """Delete the history of the user `name`, and return its number of events."""
        return self._delete_users([_to_name_key(name)]) if self.read_user(name) else 0

    def hide_user(self, name: str, keeps_word: bool = False) -> None:
        """Write the tombstone of the user `name`, for every replica, and request their erasure.

        `keeps_word` is as in `Tombstones.add_user`.
        """
        # A local tombstone needs no lock, so a busy database cannot delay it.
        transaction = self._database.transaction() if self.is_remote else nullcontext()
        try:
            with transaction, self.pending_erasures.mark_request():
                self.sync_tombstones()
                salt, hashes = self._tombstones.add_user(name, keeps_word)
                if self.is_remote:
                    self._database.execute(
                        "INSERT INTO subatlas_tombstones VALUES (?, ?, ?)",
                        [(self._reserve_sequences(1), salt, b" ".join(hashes))],
                    )
        except (OSError, EventsUnavailable) as error:
            reason = f"{error.strerror}." if isinstance(error, OSError) else error
            raise EventsUnavailable(
                f"The user is not hidden yet, so try again. {reason}"
            ) from error

    def sync_tombstones(self) -> None:
        """Copy the tombstones that other replicas wrote into the data directory."""
        if not self.is_remote:
            return
        for sequence, salt, joined_hashes in self._database.query(
            "SELECT * FROM subatlas_tombstones WHERE sequence > ? ORDER BY sequence",
            [self._synced_sequence],
        ):
            hashes = joined_hashes.split()
            if not self._tombstones.has_hashes(hashes):
                try:
                    with self.pending_erasures.mark_request():
                        self._tombstones.add_hashes(salt, hashes)
                except (OSError, ValueError) as error:
                    reason = error.strerror if isinstance(error, OSError) else error
                    raise EventsUnavailable(
                        f"Cannot copy a deletion from `events_url` to store/tombstones: {reason}."
                    ) from error
            self._synced_sequence = sequence

    def erase_forgotten_users(self) -> int:
        """Delete the forgotten users' events, from free pages too. Return the number of events."""
        self.sync_tombstones()
        if self.count_events():
            with self._database.transaction():
                pass  # Waits for a batch that started before the latest tombstone.
        name_keys = [row[0] for row in self._database.query("SELECT name_key FROM subatlas_users")]
        forgotten_keys = list(filter(self._tombstones.is_forgotten, name_keys))
        event_count = self._delete_users(forgotten_keys) if forgotten_keys else 0
        event_count += self._delete_profile_events()
        # Even if nothing was deleted now: an interrupted run, or `clear_user`, may have done that.
        self._database.compact()
        return event_count

    def _drop_duplicates(self, events: list[Event]) -> list[tuple[Event, bytes | None]]:
        """Return those of `events` whose id is new or None, each with the hash of that id."""
        # An id may contain a user's name, so only its hash is stored.
        id_hashes = [
            None
            if event.id is None
            else blake2b(event.id.encode(), digest_size=ID_HASH_BYTES).digest()
            for event in events
        ]
        known_hashes = set()
        if given_hashes := list(filter(None, id_hashes)):
            rows = self._database.query(
                "SELECT id_hash FROM subatlas_events"
                f" WHERE id_hash IN {format_placeholders(given_hashes)}",
                given_hashes,
            )
            known_hashes = {row[0] for row in rows}
        new_events = []
        for event, id_hash in zip(events, id_hashes, strict=True):
            if id_hash is None or id_hash not in known_hashes:
                known_hashes.add(id_hash)
                new_events.append((event, id_hash))
        return new_events

    def _insert_events(self, hashed_events: list[tuple[Event, bytes | None]]) -> None:
        """Insert the result of `_drop_duplicates`, and any new users, and bound their histories."""
        name_keys = list({event.user.lower() for event, _ in hashed_events})
        id_by_key: dict[str, int] = dict(
            self._database.query(
                "SELECT name_key, user_id FROM subatlas_users"
                f" WHERE name_key IN {format_placeholders(name_keys)}",
                name_keys,
            )
        )
        user_rows = []
        event_rows = []
        first_sequence = self._reserve_sequences(len(hashed_events))
        for sequence, (event, id_hash) in enumerate(hashed_events, first_sequence):
            name_key = event.user.lower()
            # A new user's id is the sequence number of their first event.
            user_id = id_by_key.setdefault(name_key, sequence)
            if user_id == sequence:
                user_rows.append((name_key, event.user, user_id))
            event_rows.append(
                (user_id, event.type, sequence, event.time_ms, event.subreddit, id_hash)
            )
        self._database.execute("INSERT INTO subatlas_users VALUES (?, ?, ?)", user_rows)
        self._database.execute("INSERT INTO subatlas_events VALUES (?, ?, ?, ?, ?, ?)", event_rows)
        self._add_to_event_count(len(event_rows) - self._prune_histories(list(id_by_key.values())))

    def _prune_histories(self, user_ids: list[int]) -> int:
        """Delete the events of `user_ids` beyond `MAX_EVENTS_PER_TYPE`, and return their number."""
        overflows = self._database.query(
            "SELECT user_id, type FROM subatlas_events"
            f" WHERE user_id IN {format_placeholders(user_ids)}"
            f" GROUP BY user_id, type HAVING count(*) > {MAX_EVENTS_PER_TYPE}",
            user_ids,
        )
        if not overflows:
            return 0
        return self._database.execute(
            "DELETE FROM subatlas_events WHERE user_id = ? AND type = ? AND sequence <= ("
            " SELECT sequence FROM subatlas_events WHERE user_id = ? AND type = ?"
            f" ORDER BY sequence DESC LIMIT 1 OFFSET {MAX_EVENTS_PER_TYPE})",
            [(*overflow, *overflow) for overflow in overflows],
        )

    def _delete_users(self, name_keys: list[str]) -> int:
        """Delete the users `name_keys` with their events, and return the number of events."""
        parameter_rows = [[name_key] for name_key in name_keys]
        with self._database.transaction():
            event_count = self._database.execute(
                "DELETE FROM subatlas_events"
                " WHERE user_id = (SELECT user_id FROM subatlas_users WHERE name_key = ?)",
                parameter_rows,
            )
            self._database.execute("DELETE FROM subatlas_users WHERE name_key = ?", parameter_rows)
            self._add_to_event_count(-event_count)
        return event_count

    def _delete_profile_events(self) -> int:
        """Delete the events on forgotten users' profile pages, and return their number."""
        rows = self._database.query(
            "SELECT subreddit, user_id, type, sequence FROM subatlas_events"
            " WHERE substr(subreddit, 1, 2) IN ('u_', 'U_')"
        )
        keys = [row[1:] for row in rows if self._tombstones.is_forgotten_profile(row[0])]
        if not keys:
            return 0
        with self._database.transaction():
            event_count = self._database.execute(
                "DELETE FROM subatlas_events WHERE user_id = ? AND type = ? AND sequence = ?", keys
            )
            self._add_to_event_count(-event_count)
        return event_count

    def _reserve_sequences(self, count: int) -> int:
        """Return the first of `count` unused sequence numbers. Call it in a transaction."""
        ((last_sequence,),) = self._database.query("SELECT last_sequence FROM subatlas_state")
        self._database.execute(
            "UPDATE subatlas_state SET last_sequence = ?", [[last_sequence + count]]
        )
        return int(last_sequence) + 1

    def _add_to_event_count(self, change: int) -> None:
        self._database.execute(
            "UPDATE subatlas_state SET event_count = event_count + ?", [[change]]
        )


def open_event_log(settings: Settings) -> EventLog:
    """Return the log at `settings.events_url`, or else in `settings.data`. It connects on use."""
    url = settings.events_url.get_secret_value()
    if not url:
        return EventLog(SqliteDatabase(settings.data / "events" / "events.sqlite"), settings.data)
    try:
        from subatlas.events.postgresql import PostgresqlDatabase
    except ImportError as error:
        raise SubatlasError(
            "The setting `events_url` needs psycopg. Install the extra `postgresql`: "
            "pip install '.[postgresql]'"
        ) from error
    return EventLog(PostgresqlDatabase(url), settings.data)


def _to_name_key(name: str) -> str:
    """Return the key of the user `name`. One that no database can store matches no user."""
    return normalise_name(name) if name.isprintable() else ""

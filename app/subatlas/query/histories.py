"""A user's current history: their activity in the snapshot, changed by their events."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from subatlas.arrays import NO_INDEX, Ints, Numbers, get_row_slice
from subatlas.errors import UnknownName
from subatlas.events.log import EventLog, UserEvents
from subatlas.events.memberships import fold_events
from subatlas.query.lookup import NameLookup
from subatlas.query.visibility import Visibility
from subatlas.snapshot.reader import Snapshot
from subatlas.snapshot.sections import Activity, EventActivity

NO_ROWS = np.zeros(0, np.int32)


class History(NamedTuple):
    """What is known about one user. The default is a newcomer's."""

    name: str = ""
    user_row: int = NO_INDEX
    """`NO_INDEX` if the snapshot does not have the user."""
    subreddit_rows: Ints = NO_ROWS
    """In ascending order."""
    counts: Numbers = NO_ROWS
    """The comments, submissions and event weights in each of `subreddit_rows`."""
    weights: Numbers = NO_ROWS
    """What models read in place of `counts`: see `Activity.weights`."""
    joined_rows: Ints = NO_ROWS
    dismissed_rows: Ints = NO_ROWS
    """As in `Memberships`, the latest is last in both."""


class HistoryService:
    """Reads histories. Without `event_log`, they are those in the snapshot."""

    def __init__(
        self,
        snapshot: Snapshot,
        visibility: Visibility,
        lookup: NameLookup,
        event_log: EventLog | None,
    ) -> None:
        self._snapshot = snapshot
        self._visibility = visibility
        self._lookup = lookup
        self._event_log = event_log

    def resolve_history(self, name: str) -> History:
        """Return the history of the user `name`. Raises as `NameLookup.resolve_user` does."""
        if self._event_log is None:
            return self.read_stored_history(self._lookup.resolve_user(name))
        self._event_log.sync_tombstones()
        if name not in self._visibility.forgotten_users:
            user_events = self._event_log.read_user(name)
            user_row = self._find_user_row(name)
            history = History() if user_row is None else self.read_stored_history(user_row)
            if user_events or user_row is not None:
                return self._apply_events(history, user_events)
        if not self._snapshot.has_users:
            raise UnknownName(f"The user {name!r} has no events. {self._snapshot.no_users_reason}")
        raise UnknownName(self._lookup.describe_unknown_name("user", name))

    def has_records(self, name: str) -> bool:
        """Return whether the snapshot has activity of the user `name` that is not from events."""
        user_row = self._find_user_row(name)
        if user_row is None:
            return False
        return len(self._apply_events(self.read_stored_history(user_row), None).counts) > 0

    def read_history(self, user_row: int) -> History:
        """Return the current history of the snapshot's user `user_row`, even a forgotten one."""
        history = self.read_stored_history(user_row)
        if self._event_log is None:
            return history
        return self._apply_events(history, self._event_log.read_user(history.name))

    def read_stored_history(self, user_row: int) -> History:
        """Return the history of `user_row` as the snapshot has it."""
        activity = self._snapshot.open_section(Activity)
        entries = get_row_slice(activity.counts, user_row)
        return History(
            self._snapshot.users.get_name(user_row),
            user_row,
            activity.counts.indices[entries],
            activity.counts.data[entries],
            activity.weights[entries],
        )

    def _apply_events(self, history: History, user_events: UserEvents | None) -> History:
        """Return `history` with `user_events` in place of the events that the snapshot learned."""
        change_by_row = {
            row: -weight for row, weight in self._read_learned_weights(history.user_row)
        }
        if not (user_events or change_by_row):
            return history
        memberships = fold_events(user_events.events if user_events else ())
        index_by_key = self._snapshot.subreddits.index_by_key
        for key, weight in memberships.weights.items():
            if (row := index_by_key.get(key)) is not None:
                change_by_row[row] = change_by_row.get(row, 0) + weight

        stored_rows = history.subreddit_rows.tolist()
        count_by_row = dict(zip(stored_rows, history.counts.tolist(), strict=True))
        for row, change in change_by_row.items():
            count_by_row[row] = count_by_row.get(row, 0) + change
        for key in memberships.removed:
            count_by_row.pop(index_by_key.get(key), None)
        rows = sorted(row for row, count in count_by_row.items() if count > 0)
        counts = weights = np.array([count_by_row[row] for row in rows], np.int64)
        if self._has_karma:
            karma_by_row = dict(zip(stored_rows, history.weights.tolist(), strict=True))
            karma = [karma_by_row.get(row, 0) + change_by_row.get(row, 0) for row in rows]
            weights = np.array(karma).clip(min=1)
        return History(
            history.name or (user_events.name if user_events else ""),
            history.user_row,
            np.array(rows, np.int32),
            counts,
            weights,
            self._find_rows(memberships.joined),
            self._find_rows(memberships.dismissed),
        )

    def _read_learned_weights(self, user_row: int) -> Iterable[tuple[int, int]]:
        """Return each subreddit row and event weight that is part of the user's stored activity."""
        if user_row == NO_INDEX or not self._snapshot.has_section(EventActivity):
            return ()
        weights = self._snapshot.open_section(EventActivity).weights
        entries = get_row_slice(weights, user_row)
        return zip(weights.indices[entries].tolist(), weights.data[entries].tolist(), strict=True)

    def _find_user_row(self, name: str) -> int | None:
        return self._snapshot.users.find_index(name) if self._snapshot.has_users else None

    def _find_rows(self, subreddit_keys: Iterable[str]) -> Ints:
        index_by_key = self._snapshot.subreddits.index_by_key
        return np.array(
            [index_by_key[key] for key in subreddit_keys if key in index_by_key], np.int32
        )

    @cached_property
    def _has_karma(self) -> bool:
        return self._snapshot.has_users and self._snapshot.open_section(Activity).karma is not None

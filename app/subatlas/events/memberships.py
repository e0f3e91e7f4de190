"""What a user's events mean. Serving and training both reduce them with `fold_events`."""

from collections.abc import Iterable
from typing import NamedTuple

from subatlas.choices import EventType

JOIN_WEIGHT = 5
"""The activity that a join adds, in comments. Each visit adds 1."""


class Event(NamedTuple):
    """One action of a user. The names have no `u/` or `r/` prefix."""

    user: str
    subreddit: str
    type: EventType
    time_ms: int
    """Milliseconds since 1970."""
    id: str | None = None


StoredEvent = tuple[str, EventType, int]
"""The `subreddit`, `type` and `time_ms` of an `Event`."""


class Memberships(NamedTuple):
    """The net effect of one user's events. Subreddits are identified by their lower-case names."""

    weights: dict[str, int]
    """The activity to add to each subreddit."""
    removed: list[str]
    """The subreddits that the user left or dismissed, and has not joined since."""
    joined: list[str]
    """The subreddits that the user joined, and has not left since. The latest is last."""
    dismissed: list[str]
    """The subreddits that the user has ever dismissed. The latest is last."""


def fold_events(events: Iterable[StoredEvent]) -> Memberships:
    """Reduce one user's `events`, which are in order of time.

    The last join, leave or dismissal of a subreddit decides the membership. So a repeated join
    counts once, and a visit does not undo a leave.

    >>> fold_events([("NBA", "join", 1), ("nba", "visit", 2), ("nfl", "leave", 3)])
    Memberships(weights={'nba': 6}, removed=['nfl'], joined=['nba'], dismissed=[])
    """
    weights: dict[str, int] = {}
    is_joined_by_key: dict[str, bool] = {}
    dismissed_keys = []
    for subreddit, event_type, _ in events:
        key = subreddit.lower()
        if event_type == "visit":
            weights[key] = weights.get(key, 0) + 1
            continue
        is_joined_by_key.pop(key, None)  # So that the keys stay in order of their last event.
        is_joined_by_key[key] = event_type == "join"
        if event_type == "dismiss":
            dismissed_keys.append(key)

    joined_keys = []
    removed_keys = []
    for key, is_joined in is_joined_by_key.items():
        if is_joined:
            joined_keys.append(key)
            weights[key] = weights.get(key, 0) + JOIN_WEIGHT
        else:
            removed_keys.append(key)
            weights.pop(key, None)
    return Memberships(weights, removed_keys, joined_keys, dismissed_keys)

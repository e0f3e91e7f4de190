"""A half-open time interval that selects records."""

from calendar import timegm
from dataclasses import dataclass
from datetime import datetime

SECONDS_PER_DAY = 86_400

TimestampBounds = tuple[int | None, int | None]
"""An inclusive start and an exclusive end, in seconds since 1970. None is unbounded."""


@dataclass(frozen=True)
class Period:
    """The interval from `since` up to, but not including, `until`.

    A bound of None is open. A datetime without a time zone is UTC.
    """

    since: datetime | None = None
    until: datetime | None = None

    @property
    def is_bounded(self) -> bool:
        """True if at least one bound is set."""
        return bool(self.since or self.until)

    def to_timestamps(self) -> TimestampBounds:
        """Return `since` and `until` in seconds since 1970.

        >>> Period(until=datetime(1970, 1, 2)).to_timestamps()
        (None, 86400)
        """
        return _to_timestamp(self.since), _to_timestamp(self.until)

    def intersect(self, other: "Period") -> "Period":
        """Return the interval that is in both this period and `other`."""
        since = max(filter(None, (self.since, other.since)), default=None)
        until = min(filter(None, (self.until, other.until)), default=None)
        return Period(since, until)

    def __str__(self) -> str:
        clauses = []
        if self.since:
            clauses.append(f"from {self.since:%Y-%m-%d}")
        if self.until:
            clauses.append(f"before {self.until:%Y-%m-%d}")
        return " and ".join(clauses) or "in all"


def _to_timestamp(time: datetime | None) -> int | None:
    return timegm(time.utctimetuple()) if time else None

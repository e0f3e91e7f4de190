"""The details of subreddits: title, description, URL, user count and subscriber count."""

import re
from collections.abc import Sequence
from typing import Any, cast

from subatlas.query.responses import DetailFields, SubredditResult
from subatlas.query.visibility import Visibility
from subatlas.snapshot.reader import Snapshot
from subatlas.snapshot.sections import (
    UNKNOWN_COUNT,
    PrivateDetails,
    SubredditDetails,
    TitlesAndDescriptions,
)

REDDIT_NAME_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_]{1,20}|reddit\.com")
"""The names that Reddit allows, with the two-letter ones and the dotted one of its early years."""
FEDERATED_NAME_PATTERN = re.compile(r"([\w-]+)@((?:[a-z0-9-]+\.)+[a-z][a-z0-9-]+)", re.ASCII | re.I)
"""A Lemmy community. Group 1 is its name, and group 2 the domain of its server."""


class DetailService:
    """Reads `SubredditDetails`. If the snapshot lacks that section, its fields are None."""

    def __init__(self, snapshot: Snapshot, visibility: Visibility) -> None:
        self._snapshot = snapshot
        self._visibility = visibility

    def add_details(self, results: Sequence[SubredditResult]) -> None:
        """Add the fields of `DetailFields` to each of `results`, in place."""
        if not results:
            return
        find_row = self._snapshot.subreddits.find_index
        rows = cast(list[int], [find_row(result["subreddit"]) for result in results])
        for result, details in zip(results, self.list_details(rows), strict=True):
            cast(dict[str, Any], result).update(details)

    def list_details(self, rows: Sequence[int]) -> list[DetailFields]:
        """Return the details of each subreddit in `rows`."""
        snapshot = self._snapshot
        titles: dict[int, str] = {}
        descriptions: dict[int, str] = {}
        subscriber_counts = [UNKNOWN_COUNT] * len(rows)
        if snapshot.has_section(SubredditDetails):
            titles, descriptions = self._read_visible_texts(rows)
            section = snapshot.open_section(SubredditDetails)
            subscriber_counts = section.subscriber_counts[list(rows)].tolist()
        names = snapshot.subreddits.all_names
        build_url = (
            build_subreddit_url if snapshot.manifest.has_reddit_names else build_federated_url
        )
        return [
            DetailFields(
                title=titles.get(row),
                description=descriptions.get(row),
                # The simulator invents names, and the activity of those that are real.
                url=None if snapshot.manifest.simulated else build_url(names[row]),
                users=snapshot.user_counts.item(row),
                subscribers=None if subscriber_count == UNKNOWN_COUNT else subscriber_count,
            )
            for row, subscriber_count in zip(rows, subscriber_counts, strict=True)
        ]

    def build_visible_section(self) -> SubredditDetails:
        """Return the section with its texts as `list_details` returns them."""
        section = self._snapshot.open_section(SubredditDetails)
        return section.replace_texts(*self._read_visible_texts(range(len(section.title_lengths))))

    def _read_visible_texts(self, rows: Sequence[int]) -> TitlesAndDescriptions:
        """Return the titles and the descriptions of `rows`, without forgotten users' names.

        In public mode, they have no other account names either.
        """
        snapshot = self._snapshot
        read_texts = self._visibility.forgotten_users.read_detail_texts
        titles, descriptions = read_texts(snapshot.open_section(SubredditDetails), rows)
        if self._visibility.is_public or not snapshot.has_section(PrivateDetails):
            return titles, descriptions
        private_titles, private_descriptions = read_texts(
            snapshot.open_section(PrivateDetails), rows
        )
        return titles | private_titles, descriptions | private_descriptions


def build_subreddit_url(name: str) -> str | None:
    """Return the address of the subreddit `name`, or None if Reddit does not allow that name.

    >>> build_subreddit_url("knitting"), build_subreddit_url("Café Nord")
    ('https://www.reddit.com/r/knitting/', None)
    """
    return f"https://www.reddit.com/r/{name}/" if REDDIT_NAME_PATTERN.fullmatch(name) else None


def build_federated_url(name: str) -> str | None:
    """Return the address that Lemmy gives the community `name`, or None unless it is `name@host`.

    >>> build_federated_url("technology@lemmy.world"), build_federated_url("u_boats")
    ('https://lemmy.world/c/technology', None)
    """
    match = FEDERATED_NAME_PATTERN.fullmatch(name)
    return f"https://{match[2].lower()}/c/{match[1]}" if match else None

"""Resolves user and subreddit names to rows, searches names, and suggests spellings."""

from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np

from subatlas.arrays import Mask
from subatlas.errors import UnknownName, Unsupported
from subatlas.query import responses
from subatlas.query.name_matching import NameMatcher
from subatlas.query.requests import ListOptions, SearchRequest
from subatlas.query.visibility import Visibility
from subatlas.settings import Settings
from subatlas.snapshot.reader import Snapshot
from subatlas_loaders.common.names import normalise_name, parse_link


class NameLookup:
    """Looks up names in a snapshot. Forgotten users and absent subreddits count as unknown."""

    def __init__(
        self,
        snapshot: Snapshot,
        visibility: Visibility,
        settings: Settings,
        has_pending_files: Callable[[], bool],
    ) -> None:
        """`has_pending_files` returns whether the store has files that the snapshot lacks."""
        self._snapshot = snapshot
        self._visibility = visibility
        self._settings = settings
        self._has_pending_files = has_pending_files

    def resolve_user(self, name: str) -> int:
        """Return the row of the user `name`.

        Raises `UnknownName`, or `Unsupported` if the atlas is public or has no users.
        """
        if self._snapshot.manifest.overlap_source:
            raise Unsupported(self._snapshot.no_users_reason)
        if self._visibility.is_public:
            raise Unsupported("This atlas is public, so it does not support queries about users.")
        row = self._snapshot.users.find_index(name)
        if row is None or name in self._visibility.forgotten_users:
            raise UnknownName(self.describe_unknown_name("user", name))
        return row

    def find_subreddit(self, name: str) -> int | None:
        """Return the row of the subreddit that `name` names or links to, or None.

        Adult and small subreddits are found too: they are only excluded from suggestions.
        """
        row = self._snapshot.subreddits.find_index(name)
        if row is None and (link := parse_link(name)) and link.is_subreddit:
            row = self._snapshot.subreddits.find_index(link.name)
        return None if row is None or self._visibility.absent_mask[row] else row

    def resolve_subreddit(self, name: str, include_adult: bool = False) -> int:
        """Return the row of the subreddit `name`.

        Raises `UnknownName`, whose suggestions have adult subreddits only with `include_adult`.
        """
        row = self.find_subreddit(name)
        if row is None:
            raise self.create_unknown_subreddit_error(name, include_adult)
        return row

    def find_subreddits(self, names: Iterable[str]) -> tuple[list[int], list[str]]:
        """Return the distinct rows of the known `names`, in order, and the unknown `names`."""
        row_by_name = {name: self.find_subreddit(name) for name in names}
        distinct_rows = dict.fromkeys(row for row in row_by_name.values() if row is not None)
        unknown_names = [name for name, row in row_by_name.items() if row is None]
        return list(distinct_rows), unknown_names

    def create_unknown_subreddit_error(self, name: str, include_adult: bool) -> UnknownName:
        """Return the error for the unknown subreddit `name`, with spelling suggestions."""
        text = normalise_name(name)
        options = ListOptions(include_adult=include_adult)
        hidden_mask = self._visibility.compute_search_hidden_mask(options, text)
        suggestions = self._suggest_names(text, options, hidden_mask)
        return UnknownName(self.describe_unknown_name("subreddit", name), suggestions)

    def search_subreddits(self, request: SearchRequest) -> responses.SearchResponse:
        """Return the subreddits whose name contains `request.q`, in the order of `NameMatcher`.

        The exact name is first, and is visible unless the settings forbid the option that it would
        need. `held_back` counts all hidden matches, not only those in the top k.
        """
        visibility = self._visibility
        text = normalise_name(request.q)
        hidden_mask = visibility.compute_search_hidden_mask(request, text)
        rows = self._name_matcher.find_rows(text)
        if len(support_rows := np.flatnonzero(visibility.small_mask & ~hidden_mask)):
            support_matcher = NameMatcher(self._snapshot.subreddits, support_rows)
            rows = np.append(rows, support_matcher.find_rows(text))
        row_hidden_mask = hidden_mask[rows]

        suggestions = []
        exact_row = self.find_subreddit(text)
        if exact_row is None:
            suggestions = self._suggest_names(text, request, hidden_mask)
        else:
            forbidden_mask = visibility.get_hidden_mask(
                self._settings.allow_include_adult, self._settings.allow_include_sensitive
            )
            is_exact_hidden = forbidden_mask[exact_row] and hidden_mask[exact_row]
            inexact_mask = rows != exact_row
            rows = np.append(exact_row, rows[inexact_mask])
            row_hidden_mask = np.append(is_exact_hidden, row_hidden_mask[inexact_mask])

        result_rows = rows[~row_hidden_mask][: request.k]
        user_counts = self._snapshot.user_counts[result_rows].tolist()
        return responses.SearchResponse(
            snapshot=self._snapshot.manifest.id,
            suggestions=suggestions,
            held_back=int(row_hidden_mask.sum()),
            results=visibility.build_results(result_rows, users=user_counts),
        )

    def _suggest_names(self, text: str, options: ListOptions, hidden_mask: Mask) -> list[str]:
        """Return the names outside `hidden_mask` that resemble `text`.

        `text` may be a misspelling of any of them, so none may be a risk to a support community
        among them: "alcoholis" gives alcoholism, and not alcohol.
        """
        names = self._name_matcher.suggest_names(text, hidden_mask)
        rows = np.array(self.find_subreddits(names)[0], np.intp)
        if not options.include_sensitive:
            rows = rows[~self._visibility.match_support_risks(rows)]
        return self._snapshot.subreddits.get_names(rows)

    @cached_property
    def _name_matcher(self) -> NameMatcher:
        """The matcher of the subreddits that are neither small nor absent."""
        rows = np.flatnonzero(~self._visibility.small_mask & ~self._visibility.absent_mask)
        return NameMatcher(self._snapshot.subreddits, rows)

    def describe_unknown_name(self, entity_type: str, name: str) -> str:
        """Return the error message for `name`, where `entity_type` is "user" or "subreddit"."""
        manifest = self._snapshot.manifest
        message = f"There is no {entity_type} {name!r} in this data"
        if manifest.first_day:
            message += f", which covers {manifest.first_day} to {manifest.last_day}"
        message += "."
        if self._has_pending_files():
            message += " Newer files are stored: run `subatlas update` to add them."
        return message

"""The methods of `Local` and `Client` that write. A `Client` needs the server's write key."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from subatlas.query.event_requests import ClearEventsRequest, ForgetUserRequest, RecordEventsRequest
from subatlas.query.requests import BaseRequest

if TYPE_CHECKING:
    import pandas as pd


class WriteMethods(ABC):
    """Each method returns the body of the HTTP response, and can raise `EventsUnavailable`."""

    @abstractmethod
    def _execute_request(self, request: BaseRequest) -> Mapping[str, Any]:
        """Run `request` and return the body of its response."""

    def record_events(self, events: "Iterable[Mapping[str, Any]] | pd.DataFrame") -> dict[str, Any]:
        """Durably record what users did. Their next recommendations reflect it.

        Args:
            events: Up to 1,000 dicts, or rows of a frame. Each has `user`, `subreddit` and `type`
                ("join", "visit", "leave" or "dismiss"), and may have `id` and `time`.

        Returns:
            The counts `accepted`, `duplicates` and `forgotten`, and the `unknown` subreddits.
        """
        rows: object = events
        if hasattr(events, "to_dict"):
            frame: Any = events
            rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
        return dict(self._execute_request(RecordEventsRequest.from_parameters(events=rows)))

    def clear_events(self, user: str) -> dict[str, Any]:
        """Delete a user's events. The user can then start again.

        Args:
            user: The name of the user.

        Returns:
            The count of `deleted` events.
        """
        return dict(self._execute_request(ClearEventsRequest.from_parameters(user=user)))

    def forget(self, user: str) -> dict[str, Any]:
        """Delete a user permanently, with their events and their records.

        The user is hidden at once. `Local` then erases them before it returns, and a server does so
        in the background.

        Args:
            user: The name of the user.

        Returns:
            The count of `pending_erasures`.
        """
        return dict(self._execute_request(ForgetUserRequest.from_parameters(user=user)))

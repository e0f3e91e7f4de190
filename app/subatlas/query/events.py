"""The operations that write: recording events, and deleting a user's data."""

import time

from subatlas.errors import Unsupported
from subatlas.events.log import EventLog
from subatlas.events.memberships import Event
from subatlas.query import responses
from subatlas.query.event_requests import ClearEventsRequest, ForgetUserRequest, RecordEventsRequest
from subatlas.query.histories import HistoryService
from subatlas.query.lookup import NameLookup
from subatlas.snapshot.reader import Snapshot


class EventService:
    """Converts requests to calls of `event_log`. Without one, every method raises `Unsupported`."""

    def __init__(
        self,
        snapshot: Snapshot,
        lookup: NameLookup,
        histories: HistoryService,
        event_log: EventLog | None,
    ) -> None:
        self._snapshot = snapshot
        self._lookup = lookup
        self._histories = histories
        self._event_log = event_log

    def record_events(self, request: RecordEventsRequest) -> responses.RecordEventsResponse:
        """Store `request.events`, and return once they are durable."""
        # A time in the future would overrule every later event, so it is clipped.
        now_seconds = time.time()
        events = []
        for event in request.events:
            seconds = min(event.time.timestamp(), now_seconds) if event.time else now_seconds
            events.append(
                Event(event.user, event.subreddit, event.type, int(seconds * 1000), event.id)
            )
        counts = self._get_event_log().append_events(events)
        _, unknown_names = self._lookup.find_subreddits({event.subreddit: None for event in events})
        return responses.RecordEventsResponse(
            snapshot=self._snapshot.manifest.id,
            accepted=counts.stored_count,
            duplicates=counts.duplicate_count,
            forgotten=counts.forgotten_count,
            unknown=unknown_names,
        )

    def clear_events(self, request: ClearEventsRequest) -> responses.ClearEventsResponse:
        """Delete the events of `request.user`, who may have none."""
        event_count = self._get_event_log().clear_user(request.user)
        return responses.ClearEventsResponse(
            snapshot=self._snapshot.manifest.id, deleted=event_count
        )

    def hide_user(self, request: ForgetUserRequest) -> responses.ForgetUserResponse:
        """Hide `request.user` at once, and leave their erasure pending."""
        event_log = self._get_event_log()
        # An app's user may be called "music". The word in the dumps does not refer to them.
        event_log.hide_user(request.user, keeps_word=not self._histories.has_records(request.user))
        return responses.ForgetUserResponse(
            snapshot=self._snapshot.manifest.id,
            pending_erasures=event_log.pending_erasures.count_markers(),
        )

    def _get_event_log(self) -> EventLog:
        if self._event_log is None:
            raise Unsupported(
                "This snapshot was opened without a data directory, so it has nowhere to keep "
                "events or deletions. Use `subatlas.open(SNAPSHOT, data=DIRECTORY)`."
            )
        return self._event_log

"""Profile queries: the stored data about one user or one subreddit."""

import numpy as np

from subatlas.arrays import NO_INDEX, Ints
from subatlas.models.text.keywords import KeywordModel, UserKeywords
from subatlas.query import responses
from subatlas.query.details import DetailService
from subatlas.query.histories import HistoryService
from subatlas.query.lookup import NameLookup
from subatlas.query.maps import MapService
from subatlas.query.requests import SubredditRequest, UserRequest
from subatlas.query.visibility import Visibility
from subatlas.snapshot.reader import Snapshot
from subatlas.snapshot.sections import USER_SCORES, Subreddits, UserScoreArrays


class ProfileService:
    """Assembles profiles. A section that the build skipped gives an empty value, not an error."""

    def __init__(
        self,
        snapshot: Snapshot,
        visibility: Visibility,
        lookup: NameLookup,
        maps: MapService,
        details: DetailService,
        histories: HistoryService,
    ) -> None:
        self._snapshot = snapshot
        self._visibility = visibility
        self._lookup = lookup
        self._maps = maps
        self._details = details
        self._histories = histories

    def get_user(self, request: UserRequest) -> responses.UserResponse:
        """Return the user's visible subreddits, most active first, keywords and graph scores."""
        snapshot = self._snapshot
        history = self._histories.resolve_history(request.user)
        user_row = history.user_row
        subreddit_rows = history.subreddit_rows
        activity_counts = history.counts
        order = np.argsort(-activity_counts, kind="stable")
        order = order[
            ~self._visibility.get_hidden_mask(request.include_adult)[subreddit_rows[order]]
        ]
        visible_rows = subreddit_rows[order]

        keywords = []
        if user_row != NO_INDEX and snapshot.has_section(UserKeywords):
            word_ids = snapshot.open_section(UserKeywords).keywords[user_row]
            stored_rows = self._histories.read_stored_history(user_row).subreddit_rows
            if not np.isin(stored_rows, visible_rows).all():
                # A keyword that no visible subreddit has could reveal a hidden subreddit.
                word_ids = word_ids[
                    np.isin(word_ids, snapshot.open_section(KeywordModel).keywords[visible_rows])
                ]
            keywords = self.decode_keywords(word_ids)

        graph_scores = {}
        estimated_score_names = []
        if user_row != NO_INDEX and snapshot.has_section(UserScoreArrays):
            score_section = snapshot.open_section(UserScoreArrays)
            graph_scores = {
                name: score_section.get_scores(name, user_row).item() for name in USER_SCORES
            }
            estimated_score_names = score_section.list_estimated()

        return responses.UserResponse(
            user=history.name,
            snapshot=snapshot.manifest.id,
            subreddits=self._visibility.build_results(
                visible_rows, count=activity_counts[order].tolist()
            ),
            keywords=keywords,
            scores=graph_scores,
            estimated=estimated_score_names,
        )

    def get_subreddit(self, request: SubredditRequest) -> responses.SubredditResponse:
        """Return the subreddit's counts, details, flags, keywords and cluster."""
        snapshot = self._snapshot
        row = self._lookup.resolve_subreddit(request.subreddit, request.include_adult)
        comment_count = int(snapshot.open_section(Subreddits).comment_counts[row])
        (details,) = self._details.list_details([row])
        return responses.SubredditResponse(
            subreddit=snapshot.subreddits.get_name(row),
            snapshot=snapshot.manifest.id,
            **details,
            comments=None if snapshot.manifest.overlap_source else comment_count,
            adult=bool(self._visibility.adult_mask[row]),
            crude=bool(self._visibility.crude_mask[row]),
            sensitive=bool(self._visibility.sensitive_mask[row]),
            keywords=self.get_subreddit_keywords(row),
            cluster=self._maps.find_cluster(row, request.include_adult),
        )

    def get_subreddit_keywords(self, row: int) -> list[str]:
        """Return the keywords of the subreddit `row`, or none if keywords may not be shown."""
        if not self._visibility.can_show_keywords():
            return []
        return self.decode_keywords(self._snapshot.open_section(KeywordModel).keywords[row])

    def decode_keywords(self, word_ids: Ints) -> list[str]:
        """Return the words for `word_ids`, except any that may reveal a forgotten user's name."""
        keywords = self._snapshot.open_section(KeywordModel).decode_word_ids(word_ids)
        forgotten_mask = self._visibility.forgotten_users.compute_keyword_mask(keywords)
        return [
            keyword
            for keyword, is_forgotten in zip(keywords, forgotten_mask, strict=True)
            if not is_forgotten
        ]

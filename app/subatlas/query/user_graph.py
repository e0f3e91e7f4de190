"""Rankings of users: by replies with one user, by a score, and by activity in two subreddits."""

from functools import lru_cache

import numpy as np

from subatlas.arrays import Indices, select_top_k
from subatlas.choices import CentralityName, CommunityAlgorithm
from subatlas.errors import BadQuestion, Unsupported
from subatlas.graph.rankings import rank_bridges, rank_partners
from subatlas.query import graph_responses
from subatlas.query.graph_requests import (
    BridgesRequest,
    InteractionsRequest,
    PageOptions,
    UserRankingRequest,
)
from subatlas.query.lookup import NameLookup
from subatlas.query.user_communities import UserCommunityService
from subatlas.query.visibility import Visibility
from subatlas.snapshot.reader import Snapshot
from subatlas.snapshot.sections import Activity, Replies, UserScoreArrays

MAX_CACHED_RANKING_COUNT = 256


class UserGraphService:
    """Every method raises `Unsupported` in public mode, and omits forgotten users."""

    def __init__(
        self,
        snapshot: Snapshot,
        visibility: Visibility,
        lookup: NameLookup,
        communities: UserCommunityService,
    ) -> None:
        self._snapshot = snapshot
        self._visibility = visibility
        self._lookup = lookup
        self._communities = communities
        self._get_top_users = lru_cache(MAX_CACHED_RANKING_COUNT)(self._compute_top_users)

    def list_interactions(
        self, request: InteractionsRequest
    ) -> graph_responses.InteractionsResponse:
        """Return the users who exchanged the most replies with `request.user`."""
        user_row = self._lookup.resolve_user(request.user)
        reply_counts = self._snapshot.open_section(Replies).counts
        rows, counts = rank_partners(reply_counts, user_row, self._count_needed_rows(request))
        return graph_responses.InteractionsResponse(
            user=self._snapshot.users.get_name(user_row),
            snapshot=self._snapshot.manifest.id,
            results=[
                {"user": name, "count": counts.item(index)}
                for index, name in self._select_page(rows, request)
            ],
        )

    def rank_users(self, request: UserRankingRequest) -> graph_responses.UserRankingResponse:
        """Return the users with the highest stored score `request.sort`."""
        self._visibility.check_private()
        section = self._snapshot.open_section(UserScoreArrays)
        if not self._snapshot.manifest.counts.interacted_with:
            raise Unsupported("No user in the data replies to another, so users have no ranking.")
        rows = self._get_top_users(
            request.sort, request.algorithm, request.community, self._count_needed_rows(request)
        )
        scores = getattr(section, request.sort)[rows]
        return graph_responses.UserRankingResponse(
            sort=request.sort,
            snapshot=self._snapshot.manifest.id,
            stale=self._snapshot.manifest.training is not None,
            estimated=request.sort in section.list_estimated(),
            results=[
                {"user": name, "score": scores.item(index)}
                for index, name in self._select_page(rows, request)
            ],
        )

    def find_bridges(self, request: BridgesRequest) -> graph_responses.BridgesResponse:
        """Return the users of both `request.a` and `request.b`, by their smaller activity count."""
        self._visibility.check_private()
        row_a = self._lookup.resolve_subreddit(request.a)
        row_b = self._lookup.resolve_subreddit(request.b)
        if row_a == row_b:
            raise BadQuestion("`a` and `b` must be different subreddits.")
        user_subreddits = self._snapshot.open_section(Activity).counts
        rows, counts = rank_bridges(user_subreddits, row_a, row_b, self._count_needed_rows(request))
        results: list[graph_responses.BridgeResult] = []
        for index, name in self._select_page(rows, request):
            count_a, count_b = counts[index].tolist()
            results.append(
                {
                    "user": name,
                    "score": min(count_a, count_b),
                    "count_a": count_a,
                    "count_b": count_b,
                }
            )
        return graph_responses.BridgesResponse(
            a=self._snapshot.subreddits.get_name(row_a),
            b=self._snapshot.subreddits.get_name(row_b),
            snapshot=self._snapshot.manifest.id,
            results=results,
        )

    def _compute_top_users(
        self, sort: CentralityName, algorithm: CommunityAlgorithm, community: int | None, k: int
    ) -> Indices:
        scores = getattr(self._snapshot.open_section(UserScoreArrays), sort)
        if community is None:
            return select_top_k(scores, k, threshold=-np.inf)
        member_rows = self._communities.get_members(algorithm, community)
        return member_rows[select_top_k(scores[member_rows], k, threshold=-np.inf)]

    def _count_needed_rows(self, page: PageOptions) -> int:
        """Return how many rows fill `page`, even if every forgotten user is among them."""
        return page.offset + page.k + self._visibility.forgotten_users.tombstone_count

    def _select_page(self, user_rows: Indices, page: PageOptions) -> list[tuple[int, str]]:
        visible_users = self._visibility.forgotten_users.select_visible(
            user_rows, page.offset + page.k
        )
        return visible_users[page.offset :]

"""The methods of `Local` and `Client` that query the graph of users."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from datetime import date
from typing import TYPE_CHECKING, Any

from subatlas.choices import CentralityName, CommunityAlgorithm
from subatlas.python import frames
from subatlas.query import graph_requests
from subatlas.query.requests import BaseRequest

if TYPE_CHECKING:
    import pandas as pd


class GraphMethods(ABC):
    """The methods follow the conventions of `BaseClient`."""

    @abstractmethod
    def _execute_request(self, request: BaseRequest) -> Mapping[str, Any]:
        """Run `request` and return the body of its response."""

    def interactions(self, user: str, *, k: int = 10, offset: int = 0) -> "pd.DataFrame":
        """List the users with whom a user exchanges the most replies.

        Args:
            user: The name of the user.
            k: The number of results.
            offset: The number of results to skip, for paging.

        Returns:
            The columns `user` and `count`, which has the replies in both directions.
        """
        request = graph_requests.InteractionsRequest.from_parameters(user=user, k=k, offset=offset)
        return frames.build_frame(self._execute_request(request), ("user", "count"))

    def users(
        self,
        sort: CentralityName = "pagerank",
        *,
        community: int | None = None,
        algorithm: CommunityAlgorithm = "louvain",
        subreddit: str | None = None,
        since: date | str | None = None,
        until: date | str | None = None,
        k: int = 10,
        offset: int = 0,
    ) -> "pd.DataFrame":
        """Rank users by a score in the reply graph.

        With `subreddit` or a date, the scores are computed on those replies alone. That reads the
        store, so a `Client` cannot do it.

        Args:
            sort: The score.
            community: Keep only the members of the user community with this id.
            algorithm: The algorithm that `community` is from.
            subreddit: Score only the replies in this subreddit.
            since: Score only the replies from this date on.
            until: Score only the replies before this date.
            k: The number of results.
            offset: The number of results to skip, for paging.

        Returns:
            The columns `user` and `score`, highest first.
        """
        request = graph_requests.SubgraphRankingRequest.from_parameters(
            sort=sort,
            community=community,
            algorithm=algorithm,
            subreddit=subreddit,
            since=since,
            until=until,
            k=k,
            offset=offset,
        )
        return frames.build_frame(self._execute_request(request), ("user", "score"))

    def bridges(self, a: str, b: str, *, k: int = 10, offset: int = 0) -> "pd.DataFrame":
        """List the users who are most active in both of two subreddits.

        Args:
            a: A subreddit.
            b: Another subreddit.
            k: The number of results.
            offset: The number of results to skip, for paging.

        Returns:
            The columns `user`, `score`, `count_a` and `count_b`. The score is the smaller count.
        """
        request = graph_requests.BridgesRequest.from_parameters(a=a, b=b, k=k, offset=offset)
        return frames.build_frame(
            self._execute_request(request), ("user", "score", "count_a", "count_b")
        )

    def user_communities(
        self,
        *,
        algorithm: CommunityAlgorithm = "louvain",
        k: int = 10,
        offset: int = 0,
        include_adult: bool = False,
        include_sensitive: bool = False,
    ) -> "pd.DataFrame":
        """List the communities of the reply graph, largest first.

        Args:
            algorithm: Louvain, or label propagation.
            k: The number of communities.
            offset: The number of communities to skip, for paging.
            include_adult: Include adult subreddits.
            include_sensitive: Include sensitive subreddits.

        Returns:
            The columns `id` and `size`, and the lists `subreddits`, `keywords` and `members`.
        """
        request = graph_requests.UserCommunitiesRequest.from_parameters(
            algorithm=algorithm,
            k=k,
            offset=offset,
            include_adult=include_adult,
            include_sensitive=include_sensitive,
        )
        columns = ("id", "size", "subreddits", "keywords", "members")
        return frames.build_frame(self._execute_request(request), columns)

    def user_community(
        self,
        id: int,
        *,
        algorithm: CommunityAlgorithm = "louvain",
        k: int = 10,
        include_adult: bool = False,
        include_sensitive: bool = False,
    ) -> "pd.DataFrame":
        """Return one row of `user_communities`, with longer lists.

        Args:
            id: The id of the community.
            algorithm: Louvain, or label propagation.
            k: The maximum length of each list.
            include_adult: Include adult subreddits.
            include_sensitive: Include sensitive subreddits.
        """
        request = graph_requests.UserCommunityRequest.from_parameters(
            id=id,
            algorithm=algorithm,
            k=k,
            include_adult=include_adult,
            include_sensitive=include_sensitive,
        )
        return frames.build_single_row_frame(self._execute_request(request))

    def path(
        self,
        source: str,
        target: str,
        *,
        include_adult: bool = False,
        include_sensitive: bool = False,
    ) -> "pd.DataFrame":
        """Find a shortest path between two users, two subreddits, or one of each.

        Args:
            source: The start, as "u/NAME" or "r/NAME".
            target: The end, in the same form.
            include_adult: Allow the path through adult subreddits.
            include_sensitive: Allow the path through sensitive subreddits.

        Returns:
            The columns `node`, `user` and `subreddit`, with both ends. It is empty without a path.
        """
        request = graph_requests.PathRequest.from_parameters(
            source=source,
            target=target,
            include_adult=include_adult,
            include_sensitive=include_sensitive,
        )
        return frames.build_frame(self._execute_request(request), ("node", "user", "subreddit"))

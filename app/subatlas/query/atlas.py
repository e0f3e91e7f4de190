"""`Atlas`: the entry point for every query on a snapshot, whatever the interface."""

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from subatlas.events.log import open_event_log
from subatlas.pipeline.migration import open_snapshot
from subatlas.query import event_requests, graph_requests, graph_responses, requests, responses
from subatlas.query.axes import AxisService
from subatlas.query.details import DetailService
from subatlas.query.embeddings import EmbeddingService
from subatlas.query.events import EventService
from subatlas.query.forgotten import ForgottenUserFilter
from subatlas.query.histories import HistoryService
from subatlas.query.lookup import NameLookup
from subatlas.query.maps import MapService
from subatlas.query.overlap import OverlapService
from subatlas.query.profiles import ProfileService
from subatlas.query.recommendations import RecommendationService
from subatlas.query.status import StatusService
from subatlas.query.user_communities import UserCommunityService
from subatlas.query.user_graph import UserGraphService
from subatlas.query.visibility import Visibility
from subatlas.settings import Settings, load_settings
from subatlas.snapshot.reader import Snapshot
from subatlas.snapshot.repository import get_data_directory
from subatlas_loaders.store.tombstones import Tombstones

if TYPE_CHECKING:
    from subatlas.query.paths import PathService
    from subatlas.query.topics import TopicSearchService

ListRequestT = TypeVar("ListRequestT", bound=requests.ListOptions)
ResponseT = TypeVar("ResponseT", bound=Mapping[str, Any])


class Atlas:
    """Runs queries on one snapshot, under the rules of `Visibility`.

    Each query method takes a validated request and returns the body of the HTTP response. Any of
    them can raise `UnknownName` for a name that is not in the data, `Unsupported` if the snapshot
    lacks what the query needs, and `NoSnapshot` if a file is corrupt.

    The services that do the work are attributes, for exports and studies that need row numbers
    and arrays instead of responses. They ignore `details`, and all but `recommendations` ignore
    `offset`: this class applies both.
    """

    def __init__(
        self,
        source: Path | Snapshot,
        data_directory: Path | None = None,
        settings: Settings | None = None,
        public: bool = False,
        use_events: bool = True,
    ) -> None:
        """Open `source`, a snapshot or its directory.

        The tombstones of `data_directory` apply. It defaults to the data directory that contains
        the snapshot. `settings` defaults to those of the environment. With `public`, queries about
        users are refused, and pairs of subreddits with too few shared users are suppressed.

        The events of `data_directory` apply too, unless `public` is set, `use_events` is not, or
        there is no such directory.
        """
        if isinstance(source, Snapshot):
            snapshot = source
            snapshot_directory = source.directory
        else:
            snapshot = open_snapshot(source)
            snapshot_directory = source
        self.data_directory = (
            data_directory or get_data_directory(snapshot_directory) or snapshot_directory
        )
        self.settings = (settings or load_settings()).model_copy(
            update={"data": self.data_directory}
        )
        if public:
            from subatlas.query.public_snapshot import make_public

            snapshot = make_public(snapshot, self.settings)
        self.snapshot = snapshot
        self.id = snapshot.manifest.id

        forgotten_users = ForgottenUserFilter(snapshot, Tombstones(self.data_directory))
        self.visibility = Visibility(snapshot, forgotten_users, self.settings, public)
        # Events name users, so they are never kept in a snapshot, which may be shared.
        is_own_directory = self.data_directory.resolve() == snapshot_directory.resolve()
        use_events = use_events and not (public or is_own_directory)
        self.event_log = open_event_log(self.settings) if use_events else None
        self._status = StatusService(
            snapshot, self.visibility, self.settings, public, self.event_log
        )
        self.details = DetailService(snapshot, self.visibility)
        self._maps = MapService(snapshot, self.visibility)
        self.lookup = NameLookup(
            snapshot, self.visibility, self.settings, self._status.has_pending_files
        )
        histories = HistoryService(snapshot, self.visibility, self.lookup, self.event_log)
        self._events = EventService(snapshot, self.lookup, histories, self.event_log)
        self.recommendations = RecommendationService(
            snapshot, self.visibility, self.lookup, histories
        )
        self.embeddings = EmbeddingService(snapshot, self.visibility, self.lookup)
        self.profiles = ProfileService(
            snapshot, self.visibility, self.lookup, self._maps, self.details, histories
        )
        self.user_communities = UserCommunityService(snapshot, self.visibility, self.profiles)
        self._user_graph = UserGraphService(
            snapshot, self.visibility, self.lookup, self.user_communities
        )
        self.axes = AxisService(snapshot, self.visibility, self.embeddings)
        self._overlaps = OverlapService(snapshot, self.visibility, self.lookup)

    def recommend_for_user(
        self, request: requests.UserRecommendationRequest
    ) -> responses.UserRecommendationResponse:
        """Recommend subreddits that `request.user` is not in yet."""
        return self._apply_details(
            self.recommendations.recommend_for_user(request), request.details
        )

    def recommend_for_newcomer(
        self, request: requests.NewcomerRecommendationRequest
    ) -> responses.NewcomerRecommendationResponse:
        """Recommend subreddits from the likes in `request.subreddit`, or a starter list."""
        return self._apply_details(
            self.recommendations.recommend_for_newcomer(request), request.details
        )

    def recommend_batch(self, request: requests.BatchRequest) -> responses.BatchResponse:
        """Recommend for each of `request.queries`. A query that fails gets an error entry."""
        response = self.recommendations.recommend_batch(request)
        self.details.add_details(
            [
                result
                for query, answer in zip(request.queries, response["answers"], strict=True)
                if query.details
                for result in answer.get("results", ())
            ]
        )
        return response

    def find_similar_users(
        self, request: requests.SimilarUsersRequest
    ) -> responses.SimilarUsersResponse:
        """Return the users whose activity has the highest cosine with that of `request.user`."""
        return self.recommendations.find_similar_users(request)

    def find_similar_subreddits(
        self, request: requests.SimilarSubredditsRequest
    ) -> responses.SimilarSubredditsResponse:
        """Return the nearest neighbours of `request.subreddit` in an embedding."""
        return self._query_page(self.embeddings.find_similar_subreddits, request)

    def solve_analogy(self, request: requests.AnalogyRequest) -> responses.AnalogyResponse:
        """Return the subreddits nearest to `request.plus` minus `request.minus`."""
        return self._query_page(self.embeddings.solve_analogy, request)

    def compute_axis(self, request: requests.AxisRequest) -> responses.AxisResponse:
        """Score every embedded subreddit on the axis from `request.left` to `request.right`."""
        return self._apply_details(self.axes.compute_axis(request), request.details)

    def compute_overlap(self, request: requests.OverlapRequest) -> responses.OverlapResponse:
        """Count the users of both `request.a` and `request.b`, and rank their other subreddits."""
        return self._query_page(self._overlaps.compute_overlap, request)

    def search_subreddits(self, request: requests.SearchRequest) -> responses.SearchResponse:
        """Return the subreddits whose name contains `request.q`."""
        return self._query_page(self.lookup.search_subreddits, request)

    def search_topic(self, request: requests.TopicRequest) -> responses.TopicResponse:
        """Return the subreddits whose name, description or keywords match `request.q`."""
        return self._query_page(self._topics.search_topic, request)

    def get_subreddit(self, request: requests.SubredditRequest) -> responses.SubredditResponse:
        """Return the size, details, flags, keywords and cluster of `request.subreddit`."""
        return self.profiles.get_subreddit(request)

    def get_user(self, request: requests.UserRequest) -> responses.UserResponse:
        """Return the subreddits, keywords and graph scores of `request.user`."""
        return self._apply_details(self.profiles.get_user(request), request.details, "subreddits")

    def get_map(self, request: requests.MapRequest) -> responses.MapResponse:
        """Return the two-dimensional layout of the largest subreddits."""
        return self._apply_details(self._maps.get_map(request), request.details)

    def list_clusters(self, request: requests.ClustersRequest) -> responses.ClustersResponse:
        """Return the clusters of the map, or new ones at `request.resolution`."""
        return self._maps.list_clusters(request)

    def get_status(self, request: requests.StatusRequest) -> responses.StatusResponse:
        """Return the snapshot's counts and provenance, and how it differs from the store."""
        return self._status.get_status()

    def list_interactions(
        self, request: graph_requests.InteractionsRequest
    ) -> graph_responses.InteractionsResponse:
        """Return the users with whom `request.user` exchanges the most replies."""
        self._sync_deletions()
        return self._user_graph.list_interactions(request)

    def rank_users(
        self, request: graph_requests.UserRankingRequest
    ) -> graph_responses.UserRankingResponse:
        """Return the users with the highest score `request.sort` in the whole reply graph."""
        self._sync_deletions()
        return self._user_graph.rank_users(request)

    def find_bridges(
        self, request: graph_requests.BridgesRequest
    ) -> graph_responses.BridgesResponse:
        """Return the users who are most active in both `request.a` and `request.b`."""
        self._sync_deletions()
        return self._user_graph.find_bridges(request)

    def list_user_communities(
        self, request: graph_requests.UserCommunitiesRequest
    ) -> graph_responses.UserCommunitiesResponse:
        """Return the communities of the reply graph, largest first."""
        self._sync_deletions()
        return self.user_communities.list_communities(request)

    def get_user_community(
        self, request: graph_requests.UserCommunityRequest
    ) -> graph_responses.UserCommunityResponse:
        """Return what characterises the user community `request.id`."""
        self._sync_deletions()
        return self.user_communities.get_community(request)

    def find_path(self, request: graph_requests.PathRequest) -> graph_responses.PathResponse:
        """Return a shortest path from `request.source` to `request.target`."""
        self._sync_deletions()
        return self._paths.find_path(request)

    def record_events(
        self, request: event_requests.RecordEventsRequest
    ) -> responses.RecordEventsResponse:
        """Durably store `request.events`. Raises `EventsUnavailable` if it stored none."""
        return self._events.record_events(request)

    def clear_events(
        self, request: event_requests.ClearEventsRequest
    ) -> responses.ClearEventsResponse:
        """Delete the events of `request.user`."""
        return self._events.clear_events(request)

    def hide_user(self, request: event_requests.ForgetUserRequest) -> responses.ForgetUserResponse:
        """Hide `request.user` permanently. `operations.forget` completes the erasure."""
        return self._events.hide_user(request)

    def execute_request(self, request: requests.BaseRequest) -> Mapping[str, Any]:
        """Run the query method for the type of `request`. Raises `TypeError` if it has none."""
        match request:
            case requests.UserRecommendationRequest():
                return self.recommend_for_user(request)
            case requests.NewcomerRecommendationRequest():
                return self.recommend_for_newcomer(request)
            case requests.BatchRequest():
                return self.recommend_batch(request)
            case requests.SimilarSubredditsRequest():
                return self.find_similar_subreddits(request)
            case requests.AnalogyRequest():
                return self.solve_analogy(request)
            case requests.SimilarUsersRequest():
                return self.find_similar_users(request)
            case requests.AxisRequest():
                return self.compute_axis(request)
            case requests.OverlapRequest():
                return self.compute_overlap(request)
            case requests.SearchRequest():
                return self.search_subreddits(request)
            case requests.TopicRequest():
                return self.search_topic(request)
            case requests.SubredditRequest():
                return self.get_subreddit(request)
            case requests.UserRequest():
                return self.get_user(request)
            case requests.MapRequest():
                return self.get_map(request)
            case requests.ClustersRequest():
                return self.list_clusters(request)
            case requests.StatusRequest():
                return self.get_status(request)
            case graph_requests.InteractionsRequest():
                return self.list_interactions(request)
            case graph_requests.UserRankingRequest():
                return self.rank_users(request)
            case graph_requests.BridgesRequest():
                return self.find_bridges(request)
            case graph_requests.UserCommunitiesRequest():
                return self.list_user_communities(request)
            case graph_requests.UserCommunityRequest():
                return self.get_user_community(request)
            case graph_requests.PathRequest():
                return self.find_path(request)
            case event_requests.RecordEventsRequest():
                return self.record_events(request)
            case event_requests.ClearEventsRequest():
                return self.clear_events(request)
            case event_requests.ForgetUserRequest():
                return self.hide_user(request)
        raise TypeError(f"Atlas has no query method for {type(request).__name__}.")

    def check_readiness(self) -> None:
        """Raise `UnreadableTombstonesError` if the tombstones, which queries read, are unusable."""
        self.visibility.forgotten_users.check_readable()

    @cached_property
    def _topics(self) -> "TopicSearchService":
        from subatlas.query.topics import TopicSearchService  # Its kernels are slow to import.

        return TopicSearchService(self.snapshot, self.visibility)

    @cached_property
    def _paths(self) -> "PathService":
        from subatlas.query.paths import PathService  # Its kernels are slow to import.

        return PathService(self.snapshot, self.visibility, self.lookup, self.embeddings)

    def _sync_deletions(self) -> None:
        """Hide the users who were deleted through another replica, before a query names any."""
        if self.event_log:
            self.event_log.sync_tombstones()

    def _query_page(
        self, query_top_k: Callable[[ListRequestT], ResponseT], request: ListRequestT
    ) -> ResponseT:
        """Return the `request.k` results of `query_top_k` that follow the first `request.offset`.

        Every other field of the response is that of the list up to the end of the page.
        """
        if request.offset:
            # `model_copy` does not validate, so this `k` may exceed `MAX_K`.
            prefix_options = {"k": request.offset + request.k, "offset": 0}
            response = query_top_k(request.model_copy(update=prefix_options))
            del response["results"][: request.offset]
        else:
            response = query_top_k(request)
        return self._apply_details(response, request.details)

    def _apply_details(
        self, response: ResponseT, include_details: bool, list_field: str = "results"
    ) -> ResponseT:
        """Return `response`, with details in the rows of `list_field` if `include_details`."""
        if include_details:
            self.details.add_details(response[list_field])
        return response

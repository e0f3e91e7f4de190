"""The HTTP routes. Each endpoint passes its validated request to one method of `Atlas`.

An endpoint's function name is its OpenAPI operation id, and its docstring is its description.
Routes match in the order of definition, so `/users/{name}/similar` precedes `/users/{name}`.
"""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import PlainTextResponse

from subatlas.api.dispatch import RequestT, build_json_response, dispatch_query, get_atlas
from subatlas.api.metrics import render_metrics
from subatlas.api.validation import RequestModelRoute
from subatlas.query import requests, responses
from subatlas.query.atlas import Atlas

EndpointT = TypeVar("EndpointT", bound=Callable[..., Any])
QueryParameters = Annotated[RequestT, Query()]

ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {"model": responses.ErrorResponse, "description": description}
    for status, description in {
        401: "The API key is missing or wrong",
        403: "The server's settings forbid `include_adult` or `include_sensitive`",
        404: "A name is not in the data",
        409: "The snapshot does not support this query",
        422: "A parameter is invalid or unknown, or the body is not valid JSON",
        503: "A file of the snapshot is corrupt, or the tombstones or events are unreadable",
    }.items()
}
user_router = APIRouter(tags=["users"], responses=ERROR_RESPONSES, route_class=RequestModelRoute)
subreddit_router = APIRouter(
    tags=["subreddits"], responses=ERROR_RESPONSES, route_class=RequestModelRoute
)
health_router = APIRouter(tags=["health"])


def register_route(
    router: APIRouter, request_class: type[requests.BaseRequest], response_class: type
) -> Callable[[EndpointT], EndpointT]:
    """Return a decorator that adds an endpoint to `router` at the route of `request_class`."""
    # The `path` converter accepts slashes, so that a name may keep its `u/` or `r/` prefix.
    route_path = request_class.route_path.replace("{name}", "{name:path}")

    def register_endpoint(endpoint: EndpointT) -> EndpointT:
        router.add_api_route(
            route_path,
            endpoint,
            methods=[request_class.http_method],
            operation_id=endpoint.__name__,
            response_model=response_class,
        )
        return endpoint

    return register_endpoint


@register_route(
    user_router, requests.UserRecommendationRequest, responses.UserRecommendationResponse
)
async def recommend_for_user(
    http_request: Request, request: QueryParameters[requests.UserRecommendationRequest]
) -> Response:
    """Recommend subreddits that a user is not in yet."""
    event_log = get_atlas(http_request).event_log
    is_fast = request.is_fast and not (event_log and event_log.is_remote)
    return await dispatch_query(http_request, Atlas.recommend_for_user, request, is_fast)


@register_route(user_router, requests.SimilarUsersRequest, responses.SimilarUsersResponse)
async def find_similar_users(
    http_request: Request, request: QueryParameters[requests.SimilarUsersRequest]
) -> Response:
    """List the users whose activity is most similar to this user's, by cosine."""
    return await dispatch_query(http_request, Atlas.find_similar_users, request)


@register_route(user_router, requests.UserRequest, responses.UserResponse)
async def get_user(
    http_request: Request, request: QueryParameters[requests.UserRequest]
) -> Response:
    """Return a user's subreddits, keywords and graph scores."""
    return await dispatch_query(http_request, Atlas.get_user, request)


@register_route(
    subreddit_router,
    requests.NewcomerRecommendationRequest,
    responses.NewcomerRecommendationResponse,
)
async def recommend_for_newcomer(
    http_request: Request, request: QueryParameters[requests.NewcomerRecommendationRequest]
) -> Response:
    """Recommend subreddits to a user who is not in the data, from those that they like.

    With no `subreddit`, return a diverse starter list.
    """
    return await dispatch_query(
        http_request, Atlas.recommend_for_newcomer, request, is_fast=request.is_fast
    )


@register_route(subreddit_router, requests.BatchRequest, responses.BatchResponse)
async def recommend_batch(http_request: Request, request: requests.BatchRequest) -> Response:
    """Recommend for many queries, each with weighted likes, a known user, both or neither.

    An unknown `user` who has `likes` is a newcomer.
    """
    return await dispatch_query(http_request, Atlas.recommend_batch, request)


@register_route(subreddit_router, requests.TopicRequest, responses.TopicResponse)
async def search_topic(
    http_request: Request, request: QueryParameters[requests.TopicRequest]
) -> Response:
    """List the subreddits whose name, description or keywords match `q`."""
    return await dispatch_query(http_request, Atlas.search_topic, request)


@register_route(subreddit_router, requests.AnalogyRequest, responses.AnalogyResponse)
async def solve_analogy(
    http_request: Request, request: QueryParameters[requests.AnalogyRequest]
) -> Response:
    """List the subreddits nearest to `plus` minus `minus`, excluding those terms."""
    return await dispatch_query(http_request, Atlas.solve_analogy, request, is_fast=request.is_fast)


@register_route(
    subreddit_router, requests.SimilarSubredditsRequest, responses.SimilarSubredditsResponse
)
async def find_similar_subreddits(
    http_request: Request, request: QueryParameters[requests.SimilarSubredditsRequest]
) -> Response:
    """List a subreddit's nearest neighbours."""
    embeddings = get_atlas(http_request).embeddings
    is_fast = request.is_fast and embeddings.has_stored_neighbours(request.subreddit)
    return await dispatch_query(http_request, Atlas.find_similar_subreddits, request, is_fast)


@register_route(subreddit_router, requests.SearchRequest, responses.SearchResponse)
async def search_subreddits(
    http_request: Request, request: QueryParameters[requests.SearchRequest]
) -> Response:
    """List the subreddits whose name contains `q`."""
    return await dispatch_query(http_request, Atlas.search_subreddits, request)


@register_route(subreddit_router, requests.SubredditRequest, responses.SubredditResponse)
async def get_subreddit(
    http_request: Request, request: QueryParameters[requests.SubredditRequest]
) -> Response:
    """Return a subreddit's size, description, keywords and cluster."""
    return await dispatch_query(http_request, Atlas.get_subreddit, request)


@register_route(subreddit_router, requests.AxisRequest, responses.AxisResponse)
async def compute_axis(
    http_request: Request, request: QueryParameters[requests.AxisRequest]
) -> Response:
    """Score every subreddit between two poles, given as one or more pairs of subreddits."""
    return await dispatch_query(http_request, Atlas.compute_axis, request)


@register_route(subreddit_router, requests.OverlapRequest, responses.OverlapResponse)
async def compute_overlap(
    http_request: Request, request: QueryParameters[requests.OverlapRequest]
) -> Response:
    """Count the users whom two subreddits share, and list where else they are over-represented."""
    return await dispatch_query(http_request, Atlas.compute_overlap, request)


@register_route(subreddit_router, requests.ClustersRequest, responses.ClustersResponse)
async def list_clusters(
    http_request: Request, request: QueryParameters[requests.ClustersRequest]
) -> Response:
    """List the map's clusters, largest first, with their members."""
    return await dispatch_query(http_request, Atlas.list_clusters, request)


@register_route(subreddit_router, requests.MapRequest, responses.MapResponse)
async def get_map(http_request: Request, request: QueryParameters[requests.MapRequest]) -> Response:
    """Return the coordinates of the largest subreddits in two dimensions, largest first."""
    return await dispatch_query(http_request, Atlas.get_map, request)


@register_route(subreddit_router, requests.StatusRequest, responses.StatusResponse)
async def get_status(
    http_request: Request, request: QueryParameters[requests.StatusRequest]
) -> Response:
    """Return the snapshot's counts, period and inputs, and the steps that were not built."""
    return await dispatch_query(http_request, Atlas.get_status, request)


@health_router.get(
    "/healthz", operation_id="check_health", response_model=responses.SnapshotResponse
)
async def check_health(http_request: Request) -> Response:
    """Report that the server is running. It accepts requests only once a snapshot is open."""
    return build_json_response(responses.SnapshotResponse(snapshot=get_atlas(http_request).id))


@health_router.get(
    "/readyz",
    operation_id="check_readiness",
    response_model=responses.SnapshotResponse,
    responses={
        503: {"model": responses.ErrorResponse, "description": "The tombstones are unreadable"}
    },
)
async def check_readiness(http_request: Request) -> Response:
    """Report whether the server can run queries, which need the store's tombstones."""
    atlas = get_atlas(http_request)
    atlas.check_readiness()
    return build_json_response(responses.SnapshotResponse(snapshot=atlas.id))


@health_router.get("/metrics", operation_id="get_metrics", response_class=PlainTextResponse)
async def get_metrics(http_request: Request) -> Response:
    """Return request latencies, filler counts and the snapshot's age, for Prometheus."""
    build_time = get_atlas(http_request).snapshot.manifest.built
    return render_metrics(http_request.app.state.metrics_registry, build_time)

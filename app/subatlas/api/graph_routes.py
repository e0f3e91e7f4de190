"""The routes that query the graph of users, in the conventions of `routes`."""

from fastapi import APIRouter, Request, Response

from subatlas.api.dispatch import dispatch_query
from subatlas.api.routes import ERROR_RESPONSES, QueryParameters, register_route
from subatlas.api.validation import RequestModelRoute
from subatlas.query import graph_requests as requests
from subatlas.query import graph_responses as responses
from subatlas.query.atlas import Atlas

user_router = APIRouter(tags=["graph"], responses=ERROR_RESPONSES, route_class=RequestModelRoute)
path_router = APIRouter(tags=["graph"], responses=ERROR_RESPONSES, route_class=RequestModelRoute)
"""Also served in public mode, where both ends must be subreddits."""


@register_route(user_router, requests.InteractionsRequest, responses.InteractionsResponse)
async def list_interactions(
    http_request: Request, request: QueryParameters[requests.InteractionsRequest]
) -> Response:
    """List the users with whom a user exchanges the most replies."""
    return await dispatch_query(http_request, Atlas.list_interactions, request)


@register_route(user_router, requests.UserRankingRequest, responses.UserRankingResponse)
async def rank_users(
    http_request: Request, request: QueryParameters[requests.UserRankingRequest]
) -> Response:
    """List users by a score in the reply graph, overall or within one user community."""
    return await dispatch_query(http_request, Atlas.rank_users, request)


@register_route(user_router, requests.BridgesRequest, responses.BridgesResponse)
async def find_bridges(
    http_request: Request, request: QueryParameters[requests.BridgesRequest]
) -> Response:
    """List the users who are most active in both of two subreddits."""
    return await dispatch_query(http_request, Atlas.find_bridges, request)


@register_route(user_router, requests.UserCommunitiesRequest, responses.UserCommunitiesResponse)
async def list_user_communities(
    http_request: Request, request: QueryParameters[requests.UserCommunitiesRequest]
) -> Response:
    """List the communities of the reply graph, largest first."""
    return await dispatch_query(http_request, Atlas.list_user_communities, request)


@register_route(user_router, requests.UserCommunityRequest, responses.UserCommunityResponse)
async def get_user_community(
    http_request: Request, request: QueryParameters[requests.UserCommunityRequest]
) -> Response:
    """Return a user community's size, subreddits, keywords and central members."""
    return await dispatch_query(http_request, Atlas.get_user_community, request)


@register_route(path_router, requests.PathRequest, responses.PathResponse)
async def find_path(
    http_request: Request, request: QueryParameters[requests.PathRequest]
) -> Response:
    """Return a shortest path between two users, two subreddits, or one of each."""
    return await dispatch_query(http_request, Atlas.find_path, request)

"""The commands `interactions`, `users`, `bridges`, `user-communities` and `path`."""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from subatlas.cli.options import (
    DataDirectoryOption,
    JsonOption,
    SnapshotDirectoryOption,
    open_atlas,
)
from subatlas.cli.printing import format_sensitive_flag, log_if_simulated, print_json, print_rows
from subatlas.cli.request_options import add_request_options
from subatlas.query import graph_requests
from subatlas_loaders.common.progress import format_count, log

commands = typer.Typer()


@commands.command("interactions")
@add_request_options(graph_requests.InteractionsRequest, "user")
def list_interactions(
    request: graph_requests.InteractionsRequest,
    as_json: JsonOption = False,
    data_directory: DataDirectoryOption = None,
    snapshot: SnapshotDirectoryOption = None,
) -> None:
    """List the users with whom a user exchanges the most replies."""
    response = open_atlas(data_directory, snapshot).list_interactions(request)
    _print_users(response, "{count:,}", as_json, request.offset)


@commands.command("users")
@add_request_options(graph_requests.SubgraphRankingRequest)
def rank_users(
    request: graph_requests.SubgraphRankingRequest,
    as_json: JsonOption = False,
    data_directory: DataDirectoryOption = None,
    snapshot: SnapshotDirectoryOption = None,
) -> None:
    """Rank users by a score in the reply graph, or in one subreddit's or period's replies."""
    atlas = open_atlas(data_directory, snapshot)
    if request.reads_store:
        from subatlas.studies.user_ranking import rank_users_in_subgraph

        response = rank_users_in_subgraph(atlas, request)
    else:
        response = atlas.rank_users(request)
    if response["estimated"]:
        log.info("These scores are estimates.")
    _log_if_stale(response)
    score_format = "{score:,}" if request.sort == "degree" else "{score:.4g}"
    _print_users(response, score_format, as_json, request.offset)


@commands.command("bridges")
@add_request_options(graph_requests.BridgesRequest, "a", "b")
def find_bridges(
    request: graph_requests.BridgesRequest,
    as_json: JsonOption = False,
    data_directory: DataDirectoryOption = None,
    snapshot: SnapshotDirectoryOption = None,
) -> None:
    """List the users who are most active in both of two subreddits."""
    response = open_atlas(data_directory, snapshot).find_bridges(request)
    _print_users(response, "{count_a:,} and {count_b:,}", as_json, request.offset)


@commands.command("user-communities")
@add_request_options(graph_requests.UserCommunitiesRequest)
def list_user_communities(
    request: graph_requests.UserCommunitiesRequest,
    community_id: Annotated[
        int | None,
        typer.Argument(metavar="[ID]", help="Describe this one, with k items in each list."),
    ] = None,
    as_json: JsonOption = False,
    data_directory: DataDirectoryOption = None,
    snapshot: SnapshotDirectoryOption = None,
) -> None:
    """List the communities of the reply graph, with their subreddits, keywords and members."""
    atlas = open_atlas(data_directory, snapshot)
    response: Mapping[str, Any]
    if community_id is None:
        response = atlas.list_user_communities(request)
        log.info(
            f"Communities: {response['total']:,}. Users without replies: {response['isolated']:,}."
        )
    else:
        options = request.model_dump(exclude={"offset"})
        response = atlas.get_user_community(
            graph_requests.UserCommunityRequest.from_parameters(id=community_id, **options)
        )
    _log_if_stale(response)
    if as_json:
        print_json(response)
        return
    log_if_simulated(response)
    communities: Any = response.get("results", [response])
    for community in communities:
        print(f"{community['id']}. {format_count(community['size'], 'user')}")
        fields = filter(community.get, ("subreddits", "keywords", "members"))
        print_rows(("", f"{field}:", ", ".join(community[field])) for field in fields)


@commands.command("path")
@add_request_options(graph_requests.PathRequest, "source", "target")
def find_path(
    request: graph_requests.PathRequest,
    as_json: JsonOption = False,
    data_directory: DataDirectoryOption = None,
    snapshot: SnapshotDirectoryOption = None,
) -> None:
    """Print a shortest path between two users, two subreddits, or one of each."""
    response = open_atlas(data_directory, snapshot).find_path(request)
    if as_json:
        print_json(response)
        return
    log_if_simulated(response)
    if not response["results"]:
        log.info(f"There is no path from {response['source']} to {response['target']}.")
    print_rows((result["node"], format_sensitive_flag(result)) for result in response["results"])


def _log_if_stale(response: Mapping[str, Any]) -> None:
    if response["stale"]:
        log.info("These scores predate the last `update`. Run `subatlas build` to refresh them.")


def _print_users(
    response: Mapping[str, Any], value_format: str, as_json: bool, offset: int
) -> None:
    """Print `response` as JSON, or each result's rank, user and `value_format`."""
    if as_json:
        print_json(response)
        return
    log_if_simulated(response)
    if not response["results"]:
        log.info("No results: no user matches this query.")
    print_rows(
        (f"{rank}.", result["user"], value_format.format_map(result))
        for rank, result in enumerate(response["results"], offset + 1)
    )

"""The commands `similar`, `analogy`, `overlap` and `clusters`."""

import typer

from subatlas.cli.options import (
    DataDirectoryOption,
    JsonOption,
    SnapshotDirectoryOption,
    open_atlas,
)
from subatlas.cli.printing import (
    log_if_simulated,
    print_json,
    print_results,
    print_rows,
)
from subatlas.cli.request_options import add_request_options
from subatlas.query import requests
from subatlas_loaders.common.progress import format_count

commands = typer.Typer()


@commands.command("similar")
@add_request_options(requests.SimilarSubredditsRequest, "subreddit")
def find_similar_subreddits(
    request: requests.SimilarSubredditsRequest,
    as_json: JsonOption = False,
    data_directory: DataDirectoryOption = None,
    snapshot: SnapshotDirectoryOption = None,
) -> None:
    """List a subreddit's nearest neighbours."""
    print_results(
        open_atlas(data_directory, snapshot).find_similar_subreddits(request),
        as_json=as_json,
        offset=request.offset,
    )


@commands.command("analogy")
@add_request_options(requests.ResampledAnalogyRequest)
def solve_analogy(
    request: requests.ResampledAnalogyRequest,
    as_json: JsonOption = False,
    data_directory: DataDirectoryOption = None,
    snapshot: SnapshotDirectoryOption = None,
) -> None:
    """Add and subtract subreddit vectors: --plus nba --plus chicago."""
    response = open_atlas(data_directory, snapshot).solve_analogy(request)
    top_result = "result 1" if request.offset else "the first result"
    summary = f"Confidence in {top_result}: {response['confidence']:.2f}"
    print_results(response, as_json=as_json, offset=request.offset, summary=summary)


@commands.command("overlap")
@add_request_options(requests.OverlapRequest, "a", "b")
def compute_overlap(
    request: requests.OverlapRequest,
    as_json: JsonOption = False,
    data_directory: DataDirectoryOption = None,
    snapshot: SnapshotDirectoryOption = None,
) -> None:
    """Count the users whom two subreddits share, and list their other subreddits."""
    response = open_atlas(data_directory, snapshot).compute_overlap(request)
    if not as_json:
        print(
            format_count(response["shared_users"], "shared user")
            + ", of {users_a:,} and {users_b:,}. "
            "Jaccard {jaccard:.3f}, lift {lift:.1f}.".format_map(response)
        )
    print_results(response, as_json=as_json, offset=request.offset)


@commands.command("clusters")
@add_request_options(requests.ClustersRequest)
def list_clusters(
    request: requests.ClustersRequest,
    as_json: JsonOption = False,
    data_directory: DataDirectoryOption = None,
    snapshot: SnapshotDirectoryOption = None,
) -> None:
    """List the map's clusters, each with its size, label and most typical members."""
    response = open_atlas(data_directory, snapshot).list_clusters(request)
    if as_json:
        print_json(response)
        return
    log_if_simulated(response)
    print_rows(
        (f"{result['cluster']}.", f"{result['size']:,}", result["label"], result["name"])
        for result in response["results"]
    )

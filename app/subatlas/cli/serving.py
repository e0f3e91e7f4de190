"""The commands that start the HTTP server: `run`, `demo` and `serve`."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from ipaddress import ip_address
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

import typer

from subatlas.choices import BackendName, DatasetName
from subatlas.cli.build import print_ingest_report
from subatlas.cli.options import (
    DataDirectoryOption,
    InputPathsArgument,
    JsonOption,
    SnapshotDirectoryOption,
    load_command_settings,
    open_atlas,
    resolve_data_directory,
)
from subatlas.cli.request_options import add_request_options
from subatlas.errors import BadQuestion
from subatlas.operations.build import run_build
from subatlas.operations.ingest import check_ingest_report, run_ingest
from subatlas.operations.options import BuildRequest, IngestRequest, RunRequest
from subatlas_loaders.common.files import make_data_directory
from subatlas_loaders.common.progress import log

if TYPE_CHECKING:
    from subatlas.query.atlas import Atlas
    from subatlas.settings import Settings

commands = typer.Typer()

HostOption = Annotated[str, typer.Option(help="The address to listen on.")]
PortOption = Annotated[
    int, typer.Option(min=0, max=65535, help="The port to listen on; 0 selects a free port.")
]
DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8000
DEMO_COMMENT_COUNT = 60_000


@commands.command("run")
@add_request_options(RunRequest)
def run_pipeline(
    request: RunRequest,
    paths: InputPathsArgument = None,
    as_json: JsonOption = False,
    host: HostOption = DEFAULT_HOST,
    port: PortOption = DEFAULT_PORT,
    data_directory: DataDirectoryOption = None,
) -> None:
    """Ingest, build and serve. A filter applies to both the ingest and the build."""
    if bool(paths) == bool(request.overlaps):
        raise BadQuestion("Pass either PATH..., or --overlaps with --sizes.")
    settings = load_command_settings(data_directory)
    with _bind_socket(host, port, settings) as listener:
        if paths:
            print_ingest_report(run_ingest(paths, settings, request), as_json)
        snapshot_directory = run_build(settings, request)
        _run_server(listener, settings, snapshot_directory if request.out else None)


@commands.command("demo")
def run_demo(
    host: HostOption = DEFAULT_HOST,
    port: PortOption = DEFAULT_PORT,
    graph: Annotated[
        BackendName | None, typer.Option(help="The graph back end.  [default: embedded]")
    ] = None,
    dataset: Annotated[
        DatasetName | None,
        typer.Option(help="Download and build this real data set instead of simulated comments."),
    ] = None,
    no_serve: Annotated[bool, typer.Option("--no-serve", help="Stop after the build.")] = False,
    data_directory: DataDirectoryOption = None,
) -> None:
    """Build and serve simulated comments or a real data set.

    The demo is stored in a subdirectory of the data directory.
    """
    if dataset and graph == "tigergraph":
        raise BadQuestion(
            f"--graph tigergraph requires user records, and --dataset {dataset} has none. "
            "Remove one of the two options."
        )
    parent_settings = load_command_settings(data_directory)
    # A separate directory and TigerGraph graph keep the demo from overwriting real data.
    settings = load_command_settings(
        parent_settings.data / (dataset or "demo"),
        graph=graph,
        tigergraph_graph=f"{parent_settings.tigergraph_graph}_simulated",
    )
    build_demo = partial(_download_and_build, dataset) if dataset else _simulate_and_build
    if no_serve:
        build_demo(settings)
        return
    with _bind_socket(host, port, settings) as listener:
        build_demo(settings)
        _run_server(listener, settings, analogy_query="plus=nba&plus=chicago")


@commands.command("serve")
def serve_snapshot(
    host: HostOption = DEFAULT_HOST,
    port: PortOption = DEFAULT_PORT,
    worker_count: Annotated[
        int, typer.Option("--workers", min=1, help="The number of worker processes.")
    ] = 1,
    data_directory: DataDirectoryOption = None,
    snapshot_directory: SnapshotDirectoryOption = None,
) -> None:
    """Serve the HTTP API and the web page."""
    settings = load_command_settings(resolve_data_directory(data_directory, snapshot_directory))
    with _bind_socket(host, port, settings) as listener:
        _run_server(listener, settings, snapshot_directory, worker_count)


@contextmanager
def _bind_socket(host: str, port: int, settings: "Settings") -> Iterator[socket.socket]:
    """Yield a socket bound to `host` and `port`, if `settings` allow serving on that address.

    Commands bind first, so that a port in use or a missing API key fails before a long build.
    """
    from subatlas.api.auth import check_exposure
    from subatlas.api.server import reserve_address

    with reserve_address(host, port) as listener:
        check_exposure(listener.getsockname()[0], settings)
        yield listener


def _download_and_build(dataset_name: DatasetName, settings: "Settings") -> None:
    """Download the data set `dataset_name`, and build a snapshot from it in `settings.data`."""
    from subatlas.pipeline.datasets import DATASETS, build_dataset

    log.info(DATASETS[dataset_name].credit)
    build_dataset(DATASETS[dataset_name], settings)
    log.info(f"Other commands read this data with --data {settings.data}")


def _simulate_and_build(settings: "Settings") -> None:
    """Write a simulated dump in `settings.data` unless one exists, ingest it, and build."""
    from subatlas.simulator import write_dump

    make_data_directory(settings.data)
    dump_path = settings.data / "simulated-comments.zst"
    if not dump_path.exists():
        write_dump(dump_path, DEMO_COMMENT_COUNT, settings.seed)
    check_ingest_report(run_ingest([dump_path], settings, IngestRequest(), simulated=True))
    run_build(settings, BuildRequest())
    log.info(f"This data is simulated. Other commands read it with --data {settings.data}")


def _run_server(
    listener: socket.socket,
    settings: "Settings",
    pinned_snapshot: Path | None = None,
    worker_count: int = 1,
    analogy_query: str | None = None,
) -> None:
    """Print example URLs, and serve on `listener` until the process is stopped.

    The server reloads the current snapshot when it changes, unless `pinned_snapshot` is set.
    """
    from subatlas.api import server
    from subatlas.api.app import create_app

    # A local variable for this atlas would keep its snapshot mapped for as long as the server runs.
    _print_example_urls(
        open_atlas(settings.data, pinned_snapshot), server.start_listening(listener), analogy_query
    )
    is_loopback = ip_address(listener.getsockname()[0]).is_loopback
    app_factory = partial(create_app, settings, pinned_snapshot, is_loopback)
    server.run_server(app_factory, listener, worker_count)


def _print_example_urls(atlas: "Atlas", base_url: str, analogy_query: str | None) -> None:
    """Print the server's address and one example URL for each main route.

    The examples use the largest visible subreddit. `analogy_query` replaces the query string of
    the `/analogy` example.
    """
    snapshot = atlas.snapshot
    hidden_mask = atlas.visibility.get_hidden_mask(False, False)
    # Subreddits are ordered by user count, so the first visible one is the largest.
    subreddit = quote(snapshot.subreddits.get_name(int(hidden_mask.argmin())))
    if atlas.visibility.is_public or atlas.settings.subreddits_only:
        recommendation_route = f"/recommendations?subreddit={subreddit}"
    else:
        # Never write a real user's name to the log.
        user = quote(snapshot.users.get_name(0)) if snapshot.manifest.simulated else "NAME"
        recommendation_route = f"/users/{user}/recommendations"
    routes = []
    if "hybrid" not in snapshot.unavailable:
        routes.append(recommendation_route)
    if "svd" not in snapshot.unavailable:
        routes.append(f"/analogy?{analogy_query or f'plus={subreddit}'}")
        routes.append(f"/subreddits/{subreddit}/similar")
    routes += ["/", "/docs"]
    title = f"Serving {snapshot.manifest.id} at {base_url}. Try:"
    print(title, *(base_url + route for route in routes), sep="\n  ", flush=True)

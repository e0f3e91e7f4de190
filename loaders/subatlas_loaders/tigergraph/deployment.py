"""Synchronisation of a server's schema, loading job and queries with the packaged GSQL files.

A graph that subatlas created is called managed. No other graph is ever modified.
"""

import hashlib
import re
from contextlib import suppress
from functools import partial
from importlib.resources import files

from subatlas_loaders.common.progress import report_step
from subatlas_loaders.tigergraph.connection import ServerConnection
from subatlas_loaders.tigergraph.failures import EndpointNotFoundError, ServerTimeoutError
from subatlas_loaders.tigergraph.server import TigerGraphError

SCHEMA_FILE = "schema.gsql"
SCHEMA_JOB = "add_types"
LOADING_FILE = "loading.gsql"
LOADING_JOB = "load_graph"
QUERY_DIRECTORY = "queries"

# Vertices of this type hold the installed files' digests. The type also marks a graph as managed.
MARKER_VERTEX_TYPE = "SubatlasFile"
# A new graph has no types, and so no marker. Until it has one, an empty "claim" graph with this
# suffix exists beside it, so that the build after a killed one can recognise it as managed.
CLAIM_GRAPH_SUFFIX = "_subatlas_claim"


def deploy_graph(connection: ServerConnection) -> None:
    """Create the graph if it is absent, and install the files whose digests have changed.

    A changed schema drops and recreates the graph. Raises `TigerGraphError` if a request fails,
    or if an unmanaged graph has the same name.
    """
    sources = read_gsql_sources(connection.server.graph)
    digests = {path: _compute_digest(text) for path, text in sources.items()}

    installed_digests = _read_digests(connection) if has_managed_graph(connection) else {}
    if installed_digests.get(SCHEMA_FILE) != digests[SCHEMA_FILE]:
        with report_step("Creating the graph in TigerGraph"):
            drop_graph(connection)
            _create_graph(connection, sources[SCHEMA_FILE])
        installed_digests = {}
    _drop_if_present(connection, connection.server.graph + CLAIM_GRAPH_SUFFIX)

    changed_paths = [path for path in sources if installed_digests.get(path) != digests[path]]
    if not changed_paths:
        return
    # Clear the digests first, so that after a crash neither version of a file counts as installed.
    _write_digests(connection, dict.fromkeys(changed_paths, ""))
    if LOADING_FILE in changed_paths:
        _create_loading_job(connection, sources[LOADING_FILE], replace=bool(installed_digests))
    query_sources = {
        _get_query_name(path): sources[path]
        for path in changed_paths
        if path.startswith(QUERY_DIRECTORY)
    }
    if query_sources:
        _install_queries(connection, query_sources)
    _write_digests(connection, {path: digests[path] for path in changed_paths})


def install_query(connection: ServerConnection, query_name: str) -> None:
    """Install one packaged query. Unlike `deploy_graph`, this never drops the graph or its data."""
    path = f"{QUERY_DIRECTORY}/{query_name}.gsql"
    text = read_gsql_sources(connection.server.graph)[path]
    _write_digests(connection, {path: ""})
    _install_queries(connection, {query_name: text})
    _write_digests(connection, {path: _compute_digest(text)})


def drop_graph(connection: ServerConnection) -> None:
    """Drop the managed graph, complete or not, with its data, jobs, queries and claim graph."""
    graph_name = connection.server.graph
    claim_graph_name = graph_name + CLAIM_GRAPH_SUFFIX
    if has_managed_graph(connection) or _has_graph(connection, claim_graph_name):
        _drop_if_present(connection, graph_name)
        _drop_if_present(connection, claim_graph_name)


def read_gsql_sources(graph_name: str) -> dict[str, str]:
    """Return the text of each packaged GSQL file by relative path, rewritten for `graph_name`."""
    root = files("subatlas_gsql")
    file_names = sorted(file.name for file in (root / QUERY_DIRECTORY).iterdir())
    query_paths = [f"{QUERY_DIRECTORY}/{name}" for name in file_names if name.endswith(".gsql")]
    return {
        path: re.sub(
            r"\bFOR GRAPH Reddit\b", f"FOR GRAPH {graph_name}", (root / path).read_text("utf-8")
        )
        for path in [SCHEMA_FILE, LOADING_FILE, *query_paths]
    }


def _compute_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _get_query_name(path: str) -> str:
    return path.removeprefix(f"{QUERY_DIRECTORY}/").removesuffix(".gsql")


def has_managed_graph(connection: ServerConnection) -> bool:
    """Return True if the graph exists with the subatlas schema.

    Raises `TigerGraphError` if an unmanaged graph has its name.
    """
    graph_name = connection.server.graph
    if not _has_graph(connection, graph_name):
        return False
    catalog = _execute_in_graph(connection, "list the graph's types", "ls")
    vertex_types = re.findall(r"^\s*- VERTEX (\w+)", catalog, re.MULTILINE)
    if MARKER_VERTEX_TYPE in vertex_types:
        return True
    if not vertex_types and "Vertex Types" not in catalog:  # The server rejected `ls`.
        raise connection.create_error("list the graph's types", catalog)
    if not vertex_types and _has_graph(connection, graph_name + CLAIM_GRAPH_SUFFIX):
        return False  # A build was killed before it created the schema.
    raise TigerGraphError(
        f"TigerGraph at {connection.server.url} already has a graph named {graph_name} that "
        "subatlas did not create, so it was not modified. Set tigergraph_graph to another name, "
        "or drop that graph."
    )


def _has_graph(connection: ServerConnection, graph_name: str) -> bool:
    """Return True if `graph_name` exists, and False only if the server says that it does not.

    Any other response raises `TigerGraphError`, because a privilege error is ordinary text too.
    """
    response = connection.execute_gsql("find the graph", f"USE GRAPH {graph_name}")
    if f"Using graph '{graph_name}'" in response:
        return True
    if re.search(rf"[Gg]raph '?{graph_name}'? does not exist", response):
        return False
    raise connection.create_error("find the graph", response.strip() or "its response was empty")


def _read_digests(connection: ServerConnection) -> dict[str, str]:
    """Return the digest of each installed file by its path."""
    try:
        result = connection.retry_through_restart(lambda: connection.run_query("installed_files"))
    except EndpointNotFoundError:  # The first deployment did not finish.
        return {}
    return {vertex["v_id"]: vertex["attributes"]["digest"] for vertex in result["Files"]}


def _write_digests(connection: ServerConnection, digests: dict[str, str]) -> None:
    vertices = {path: {"digest": digest} for path, digest in digests.items()}
    connection.retry_through_restart(
        lambda: connection.upsert_vertices(MARKER_VERTEX_TYPE, vertices)
    )


def _create_graph(connection: ServerConnection, schema_source: str) -> None:
    """Create the claim graph, the graph and its schema. The caller drops the claim graph."""
    graph_name = connection.server.graph
    try:
        for name in (graph_name + CLAIM_GRAPH_SUFFIX, graph_name):
            connection.execute_gsql(
                "create the graph",
                f"CREATE GRAPH {name}()",
                expected_phrases=[f"The graph {name} is created"],
            )
            # Creating a server's first graph restarts its engine and REST++.
            connection.retry_through_restart(connection.check_connection)
        _execute_in_graph(
            connection,
            "create the schema",
            f"{schema_source}\nRUN SCHEMA_CHANGE JOB {SCHEMA_JOB}\nDROP JOB {SCHEMA_JOB}",
            "Successfully created schema change jobs",
            "Local schema change succeeded",
            "Successfully dropped jobs",
        )
    except ServerTimeoutError:
        raise  # Cleanup would time out too. The next build does it.
    except TigerGraphError:
        with suppress(TigerGraphError):
            drop_graph(connection)
        raise


def _drop_if_present(connection: ServerConnection, graph_name: str) -> None:
    """Drop `graph_name` with its queries and jobs, without checking that it is managed."""
    if not _has_graph(connection, graph_name):
        return
    # Separate requests, so that having no queries or no jobs to drop cannot abort the rest.
    execute_gsql = partial(_execute_in_graph, connection, graph_name=graph_name)
    execute_gsql("drop the queries", "DROP QUERY *")
    execute_gsql("drop the jobs", "DROP JOB *")
    execute_gsql("drop the graph", f"DROP GRAPH {graph_name}", f"The graph {graph_name} is dropped")


def _create_loading_job(connection: ServerConnection, source: str, *, replace: bool) -> None:
    """Create the loading job from `source`. With `replace`, drop the existing job first."""
    if replace:
        _execute_in_graph(connection, "drop the old loading job", f"DROP JOB {LOADING_JOB}")
    expected_phrase = f"Successfully created loading jobs: [{LOADING_JOB}]"
    _execute_in_graph(connection, "create the loading job", source, expected_phrase)


def _install_queries(connection: ServerConnection, query_sources: dict[str, str]) -> None:
    """Create each query from `query_sources`, which maps names to GSQL, and install them all."""
    query_count = len(query_sources)
    with report_step(
        f"Installing {query_count} of the queries in TigerGraph (this can take minutes)"
    ):
        for name, source in query_sources.items():
            expected_phrase = f"Successfully created queries: [{name}]"
            _execute_in_graph(connection, f"create the query {name}", source, expected_phrase)
        connection.install_queries(list(query_sources))


def _execute_in_graph(
    connection: ServerConnection,
    operation: str,
    statements: str,
    *expected_phrases: str,
    graph_name: str | None = None,
) -> str:
    """Call `execute_gsql` in the scope of `graph_name`, by default the connection's graph."""
    graph_name = graph_name or connection.server.graph
    return connection.execute_gsql(
        operation,
        f"USE GRAPH {graph_name}\n{statements}",
        expected_phrases=[f"Using graph '{graph_name}'", *expected_phrases],
    )

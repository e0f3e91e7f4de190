"""Deployment is incremental, recovers from crashes, and modifies only graphs that it created."""

from types import SimpleNamespace

import pytest

from subatlas_loaders.tigergraph import deployment
from subatlas_loaders.tigergraph.connection import ServerConnection, open_connection
from subatlas_loaders.tigergraph.deletion import erase_from_graph
from subatlas_loaders.tigergraph.deployment import deploy_graph, drop_graph
from subatlas_loaders.tigergraph.failures import ServerTimeoutError
from subatlas_loaders.tigergraph.loading import push_graph
from subatlas_loaders.tigergraph.server import TigerGraphError
from tests.support.fake_tigergraph import faults
from tests.support.fake_tigergraph.server import FakeTigerGraph
from tests.support.small_graphs import make_reply_chain, read_stored_users

pytestmark = pytest.mark.tigergraph


@pytest.fixture
def edit_gsql_file(monkeypatch):
    """A function that prepends a comment to a packaged GSQL file, which changes its digest."""
    sources = deployment.read_gsql_sources("Reddit")

    def prepend_comment(path, comment="// Edited.\n"):
        edited_sources = sources | {path: comment + sources[path]}
        monkeypatch.setattr(deployment, "read_gsql_sources", lambda graph_name: edited_sources)

    return prepend_comment


def list_installs(fake_server: FakeTigerGraph):
    """Return the comma-separated query names of each install request."""
    return [request.query["queries"] for request in fake_server.find_requests("queries/install ")]


def kill_deployment(connection, monkeypatch, statement):
    """Deploy up to the end of the GSQL line that contains `statement`, and send nothing more."""
    is_killed = False

    def execute_until_killed(operation, statements, expected_phrases=()):
        nonlocal is_killed
        # A long request can be truncated between its statements.
        prefix, match, suffix = statements.partition(statement)
        if not is_killed:
            sent_statements = prefix + match + suffix.partition("\n")[0]
            response = ServerConnection.execute_gsql(
                connection, operation, sent_statements, () if match else expected_phrases
            )
            is_killed = bool(match)
        if is_killed:
            raise ServerTimeoutError("killed")
        return response

    with monkeypatch.context() as patch, pytest.raises(ServerTimeoutError):
        patch.setattr(connection, "execute_gsql", execute_until_killed)
        deploy_graph(connection)


MATCH_ALL_TOMBSTONES = SimpleNamespace(covers=lambda name: True)

parametrize_kill_points = pytest.mark.parametrize(
    "statement",
    [
        "CREATE GRAPH",
        "CREATE GRAPH Reddit()",
        'digest STRING) WITH primary_id_as_attribute="true";\n}',
        "RUN SCHEMA_CHANGE JOB",
        "DROP JOB add_types",
    ],
    ids=["first graph", "graph", "job created", "job run", "job dropped"],
)


@parametrize_kill_points
def test_next_build_repairs_killed_deployment(
    fake_server: FakeTigerGraph, connection, monkeypatch, statement
):
    kill_deployment(connection, monkeypatch, statement)
    deploy_graph(connection)
    push_graph(connection, make_reply_chain())
    assert list(fake_server.database.graphs) == ["Reddit"]


@parametrize_kill_points
def test_drop_removes_graphs_of_killed_deployment(
    fake_server: FakeTigerGraph, connection, monkeypatch, statement
):
    kill_deployment(connection, monkeypatch, statement)
    drop_graph(connection)
    assert not fake_server.database.graphs


@parametrize_kill_points
def test_killed_deployment_leaves_no_users_to_erase(
    fake_server: FakeTigerGraph, connection, monkeypatch, statement
):
    fake_server.endpoints.restart_failure_count = 0
    kill_deployment(connection, monkeypatch, statement)
    assert erase_from_graph(connection, 3, MATCH_ALL_TOMBSTONES) == 0


@pytest.mark.parametrize("action", [deploy_graph, drop_graph])
def test_stale_claim_does_not_cover_foreign_graph_with_types(
    fake_server: FakeTigerGraph, connection, monkeypatch, action
):
    kill_deployment(connection, monkeypatch, "CREATE GRAPH Reddit()")
    fake_server.database.execute(
        "USE GRAPH Reddit\nCREATE SCHEMA_CHANGE JOB foreign_job FOR GRAPH Reddit "
        "{ ADD VERTEX Post (PRIMARY_ID name STRING); }\nRUN SCHEMA_CHANGE JOB foreign_job"
    )
    with pytest.raises(TigerGraphError, match="did not create"):
        action(connection)
    assert fake_server.database.graphs["Reddit"].vertex_types == ["Post"]


def test_completed_deployment_does_not_claim_later_graph(
    fake_server: FakeTigerGraph, deployed_connection
):
    fake_server.database.execute("USE GRAPH Reddit\nDROP QUERY *\nDROP JOB *\nDROP GRAPH Reddit")
    fake_server.database.execute("CREATE GRAPH Reddit()")
    with pytest.raises(TigerGraphError, match="did not create"):
        deploy_graph(deployed_connection)


def test_deployment_waits_for_restart_after_first_graph(fake_server: FakeTigerGraph):
    fake_server.endpoints.restart_failure_count = 5
    deploy_graph(open_connection(fake_server.make_client_settings(startup_timeout_seconds=0)))
    assert "census" in fake_server.database.graphs["Reddit"].installed_queries


@pytest.mark.parametrize("is_synchronous", [False, True])
def test_install_may_be_synchronous_or_polled(
    fake_server: FakeTigerGraph, connection, is_synchronous
):
    fake_server.endpoints.installs_synchronously = is_synchronous
    deploy_graph(connection)
    assert connection.run_query("census")["users"] == 0
    assert len(fake_server.find_requests("install/")) == (0 if is_synchronous else 1)


def test_only_queries_with_small_seed_sets_are_not_distributed(
    fake_server: FakeTigerGraph, deployed_connection
):
    installed = fake_server.database.graphs["Reddit"].installed_queries
    local_queries = {name for name, query in installed.items() if not query.distributed}
    assert local_queries == {"installed_files", "interactions", "neighbourhood"}


def test_queries_are_installed_once_in_one_request(
    fake_server: FakeTigerGraph, deployed_connection
):
    deploy_graph(deployed_connection)
    assert len(list_installs(fake_server)) == 1
    assert len(fake_server.find_requests("CREATE LOADING JOB")) == 1


def test_only_changed_query_is_reinstalled(
    fake_server: FakeTigerGraph, deployed_connection, edit_gsql_file
):
    edit_gsql_file("queries/degree.gsql")
    deploy_graph(deployed_connection)
    assert list_installs(fake_server)[1:] == ["degree"]


def test_changed_loading_job_is_replaced(
    fake_server: FakeTigerGraph, deployed_connection, edit_gsql_file
):
    edit_gsql_file("loading.gsql")
    deploy_graph(deployed_connection)
    push_graph(deployed_connection, make_reply_chain())
    assert len(fake_server.find_requests("CREATE LOADING JOB")) == 2
    assert len(list_installs(fake_server)) == 1


def test_changed_schema_recreates_graph(deployed_connection, edit_gsql_file):
    push_graph(deployed_connection, make_reply_chain())
    edit_gsql_file("schema.gsql")
    deploy_graph(deployed_connection)
    assert read_stored_users(deployed_connection) == {}


def test_gsql_comment_is_not_parsed_as_failure(deployed_connection, edit_gsql_file):
    edit_gsql_file("queries/degree.gsql", "// First run loading job load_graph.\n")
    deploy_graph(deployed_connection)
    assert deployed_connection.run_query("degree") == {"connected": 0}


def test_next_deployment_repairs_failed_first_install(fake_server: FakeTigerGraph, connection):
    fake_server.inject_fault("install/", faults.send_install_failure, times=1)
    with pytest.raises(TigerGraphError, match=r"install the queries.*out of memory"):
        deploy_graph(connection)
    deploy_graph(connection)
    push_graph(connection, make_reply_chain())
    assert len(read_stored_users(connection)) == 3


def test_reverting_after_failed_install_reinstalls_query(
    fake_server: FakeTigerGraph, deployed_connection, edit_gsql_file
):
    edit_gsql_file("queries/census.gsql")
    fake_server.inject_fault("install/", faults.send_install_failure, times=1)
    with pytest.raises(TigerGraphError):
        deploy_graph(deployed_connection)
    edit_gsql_file("queries/census.gsql", comment="")
    deploy_graph(deployed_connection)
    assert list_installs(fake_server)[1:] == ["census", "census"]


def test_query_that_fails_to_compile_is_not_installed(
    fake_server: FakeTigerGraph, deployed_connection, edit_gsql_file
):
    edit_gsql_file("queries/census.gsql")
    fake_server.inject_fault("QUERY census", faults.inject_semantic_error)
    with pytest.raises(TigerGraphError, match=r"create the query census.*draft"):
        deploy_graph(deployed_connection)
    assert len(list_installs(fake_server)) == 1


def test_unreadable_digests_do_not_drop_graph(
    fake_server: FakeTigerGraph, deployed_connection, monkeypatch
):
    monkeypatch.setattr("subatlas_loaders.tigergraph.connection.MIN_RESTART_TIMEOUT_SECONDS", 0.05)
    fake_server.requests.clear()
    fake_server.inject_fault("installed_files", faults.send_bad_gateway)
    with pytest.raises(TigerGraphError, match="502"):
        deploy_graph(open_connection(fake_server.make_client_settings(startup_timeout_seconds=0)))
    assert fake_server.find_requests("DROP GRAPH") == []


def test_new_graph_is_dropped_when_schema_fails(fake_server: FakeTigerGraph, connection):
    fake_server.inject_fault("SCHEMA_CHANGE", faults.make_rewrite_fault("idx INT", "count INT"))
    with pytest.raises(TigerGraphError, match="create the schema"):
        deploy_graph(connection)
    assert not fake_server.database.graphs


@pytest.mark.parametrize("action", [deploy_graph, drop_graph])
def test_foreign_graph_is_not_modified(fake_server: FakeTigerGraph, connection, action):
    fake_server.database.execute("CREATE GRAPH Reddit()")
    with pytest.raises(TigerGraphError, match="did not create"):
        action(connection)
    assert fake_server.find_requests("DROP|CREATE|DELETE") == []


def test_drop_removes_only_named_graph(fake_server: FakeTigerGraph, deployed_connection):
    other_connection = open_connection(fake_server.make_client_settings(graph="Other"))
    deploy_graph(other_connection)
    push_graph(other_connection, make_reply_chain())
    drop_graph(deployed_connection)
    drop_graph(deployed_connection)
    assert list(fake_server.database.graphs) == ["Other"]
    assert len(read_stored_users(other_connection)) == 3

"""`forget` deletes the named user and no other vertex, or fails and retries on the next run."""

import pytest

from subatlas.operations.forget import forget_user
from subatlas.settings import Settings
from subatlas_loaders.common.errors import SubatlasError
from subatlas_loaders.store.manifest import Store
from subatlas_loaders.tigergraph.deployment import deploy_graph
from subatlas_loaders.tigergraph.loading import push_graph
from subatlas_loaders.tigergraph.push_registry import PushRegistry
from tests.support.fake_tigergraph import faults
from tests.support.fake_tigergraph.messages import FakeTigerGraphResponse, make_success_response
from tests.support.fake_tigergraph.server import FakeTigerGraph
from tests.support.small_graphs import make_reply_chain

pytestmark = pytest.mark.tigergraph

USERS = ("ada", "bob", "cy", ".")


@pytest.fixture
def settings(fake_server: FakeTigerGraph, deployed_connection, tmp_path):
    """Settings for a data directory whose `USERS` were loaded into the fake server."""
    settings = Settings(data=tmp_path, tigergraph_url=fake_server.url, tigergraph_startup_timeout=0)
    Store(tmp_path).directory.mkdir()
    PushRegistry(tmp_path).record_push(settings.to_tigergraph_server(), len(USERS))
    push_graph(deployed_connection, make_reply_chain(USERS))
    return settings


def get_user_names(fake_server: FakeTigerGraph):
    return set(fake_server.database.graphs["Reddit"].store.get_vertex_type("User").vertex_indices)


@pytest.mark.parametrize("catalog_attribute", ["installed_queries", "queries"])
def test_missing_query_is_installed_and_one_user_deleted(
    fake_server: FakeTigerGraph, deployed_connection, settings, catalog_attribute
):
    graph = fake_server.database.graphs["Reddit"]
    graph.installed_queries.pop("user_page")
    getattr(graph, catalog_attribute).pop("user_page", None)
    assert forget_user("ADA", settings).vertex_count == 1
    assert get_user_names(fake_server) == set(USERS) - {"ada"}
    assert deployed_connection.run_query("census")["interacted_with_edges"] == 2


@pytest.mark.parametrize(
    ("pattern", "fault"),
    [
        ("query/Reddit/user_page", faults.send_proxy_not_found),
        ("USE GRAPH", faults.send_privilege_error),
        (
            "USE GRAPH",
            faults.make_response_fault(FakeTigerGraphResponse("User 'ada' does not exist.")),
        ),
        ("USE GRAPH", faults.make_response_fault(FakeTigerGraphResponse(""))),
        (
            "\nls",
            faults.make_response_fault(
                FakeTigerGraphResponse(f"Using graph 'Reddit'\n{faults.PRIVILEGE_ERROR}")
            ),
        ),
        ("DELETE", faults.send_proxy_not_found),
        (
            "DELETE",
            faults.make_response_fault(
                make_success_response({"v_type": "User", "deleted_vertices": 0})
            ),
        ),
    ],
)
def test_failure_deletes_nothing_and_next_run_retries(
    fake_server: FakeTigerGraph, settings, pattern, fault
):
    fake_server.database.execute("CREATE GRAPH Reddit_subatlas_claim()")  # Left by a killed build.
    fake_server.inject_fault(pattern, fault)
    with pytest.raises(SubatlasError, match="not yet from TigerGraph"):
        forget_user("ada", settings)
    assert get_user_names(fake_server) == set(USERS)
    fake_server.clear_faults()
    forget_user("ada", settings)
    assert get_user_names(fake_server) == set(USERS) - {"ada"}


def test_failed_install_deletes_nothing_and_next_build_repairs_it(
    fake_server: FakeTigerGraph, deployed_connection, settings
):
    fake_server.database.graphs["Reddit"].installed_queries.pop("user_page")
    fake_server.inject_fault("install/", faults.send_install_failure, times=1)
    with pytest.raises(SubatlasError, match="install the queries"):
        forget_user("ada", settings)
    assert get_user_names(fake_server) == set(USERS)
    deploy_graph(deployed_connection)
    assert "user_page" in fake_server.database.graphs["Reddit"].installed_queries


def test_name_that_is_a_dot_segment_does_not_delete_all_users(
    fake_server: FakeTigerGraph, settings
):
    with pytest.raises(SubatlasError, match="build --graph tigergraph"):
        forget_user(".", settings)
    assert get_user_names(fake_server) == set(USERS)


@pytest.mark.parametrize("pattern", ["user_page", "DELETE"])
def test_one_bad_gateway_is_retried(fake_server: FakeTigerGraph, settings, pattern):
    fake_server.inject_fault(pattern, faults.send_bad_gateway, times=1)
    assert forget_user("ada", settings).vertex_count == 1


def test_dropped_graph_counts_as_erased(fake_server: FakeTigerGraph, settings):
    fake_server.database.graphs.clear()
    assert forget_user("ada", settings).vertex_count == 0

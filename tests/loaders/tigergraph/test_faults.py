"""Error responses and timeouts. Those specific to loading or deletion are tested there."""

import threading

import pytest

from subatlas_loaders.tigergraph import watchdog
from subatlas_loaders.tigergraph.connection import open_connection
from subatlas_loaders.tigergraph.deployment import deploy_graph
from subatlas_loaders.tigergraph.server import TigerGraphError
from tests.support.fake_tigergraph import faults
from tests.support.fake_tigergraph.messages import (
    FakeTigerGraphResponse,
    make_error_response,
    make_json_response,
    make_success_response,
)
from tests.support.fake_tigergraph.server import FakeTigerGraph

pytestmark = pytest.mark.tigergraph


@pytest.fixture
def short_timeouts(monkeypatch):
    monkeypatch.setattr(watchdog, "PROBE_INTERVAL_SECONDS", 0.01)
    monkeypatch.setattr(watchdog, "PROBE_TIMEOUT_SECONDS", 0.3)
    monkeypatch.setattr(watchdog, "LIVENESS_TIMEOUT_SECONDS", 0.3)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (
            faults.make_response_fault(make_error_response("REST-30001", "Bad parameter", 200)),
            "Bad parameter .REST-30001",
        ),
        (
            faults.make_response_fault(make_error_response("REST-30000", "Bad payload", 400)),
            "Bad payload .REST-30000",
        ),
        (
            faults.make_response_fault(make_error_response("REST-4000", "Reply too large", 500)),
            "too large .REST-4000",
        ),
        (
            faults.make_response_fault(make_error_response("REST-1000", "No endpoint", 404)),
            "HTTP 404: No endpoint",
        ),
        (
            faults.make_response_fault(FakeTigerGraphResponse("<p>Forbidden</p>", 403)),
            "refused the credentials",
        ),
        (
            faults.make_response_fault(FakeTigerGraphResponse("<html>A proxy's page</html>")),
            "Cannot parse",
        ),
        (faults.make_response_fault(make_json_response(error=True)), "could not be parsed"),
        (faults.make_response_fault(make_success_response(None)), "could not be parsed"),
        (faults.send_bad_gateway, "HTTP 502: 502 Bad Gateway"),
        (faults.send_engine_down, "not running"),
        (faults.send_query_timeout, "timeout"),
        (faults.close_connection, "connection failed"),
    ],
)
def test_query_error_names_server_operation_and_cause(
    fake_server: FakeTigerGraph, connection, fault, cause
):
    fake_server.inject_fault("census", fault)
    with pytest.raises(TigerGraphError, match=f"^TigerGraph .* run the query census: .*{cause}"):
        connection.run_query("census")


def test_unknown_graph_or_query_is_reported(fake_server: FakeTigerGraph, connection):
    fake_server.endpoints.restart_failure_count = 0
    with pytest.raises(TigerGraphError, match="404: The graph Reddit is not found"):
        connection.run_query("census")
    connection.execute_gsql("create the graph", "CREATE GRAPH Reddit()")
    with pytest.raises(TigerGraphError, match="404: Endpoint is not found"):
        connection.run_query("census")


@pytest.mark.parametrize(
    ("pattern", "response", "message"),
    [
        (
            "CREATE GRAPH",
            FakeTigerGraphResponse("The graph Reddit could not be created!"),
            "could not be created",
        ),
        ("CREATE GRAPH", FakeTigerGraphResponse(""), "create the graph: its response was empty"),
        (
            "CREATE GRAPH",
            FakeTigerGraphResponse("Out of disk", 500),
            "create the graph: HTTP 500: Out of disk",
        ),
        ("CREATE GRAPH", FakeTigerGraphResponse("", 404), "create the graph: HTTP 404"),
        (
            "LOADING JOB",
            FakeTigerGraphResponse("Semantic Check Fails"),
            "create the loading job: Semantic",
        ),
        (
            "QUERY degree",
            FakeTigerGraphResponse("Permission denied"),
            "create the query degree: Permission",
        ),
        ("install ", make_json_response(message="Busy"), "install the queries: Busy"),
        (
            "install ",
            make_json_response(message="Unsuccessful"),
            "install the queries: Unsuccessful",
        ),
        (
            "install/",
            make_error_response(None, "FAILED to link"),
            "install the queries: FAILED to link",
        ),
        ("POST /restpp/graph", make_success_response([{"accepted_vertices": 0}]), "accepted 0 of"),
    ],
)
def test_deployment_error_names_operation(
    fake_server: FakeTigerGraph, connection, pattern, response, message
):
    fake_server.inject_fault(pattern, faults.make_response_fault(response))
    with pytest.raises(TigerGraphError, match=message):
        deploy_graph(connection)


def test_query_timeout_expires_before_nginx_timeout(fake_server: FakeTigerGraph, connection):
    fake_server.inject_fault("census", faults.simulate_nonterminating_query)
    with pytest.raises(TigerGraphError, match="REST-3002"):
        connection.run_query("census")


def test_long_response_is_truncated_to_one_printable_line(fake_server: FakeTigerGraph, connection):
    fake_server.inject_fault(
        "census",
        faults.make_response_fault(
            make_error_response("REST-30000", "\x1b[2J\n" + "word " * 10_000)
        ),
    )
    with pytest.raises(TigerGraphError) as exception_info:
        connection.run_query("census")
    assert str(exception_info.value).isprintable()
    assert len(str(exception_info.value)) < 1000


@pytest.mark.parametrize("pattern", ["ping", "echo", "statements"])
def test_unresponsive_server_times_out_on_connect(
    fake_server: FakeTigerGraph, short_timeouts, pattern
):
    fake_server.inject_fault(
        pattern, lambda request, serve: fake_server.shutdown_event.wait() and None
    )
    with pytest.raises(TigerGraphError, match=r"accept a connection.*timed out with no response"):
        open_connection(fake_server.make_client_settings(startup_timeout_seconds=0))


def test_frozen_server_times_out_during_query(
    fake_server: FakeTigerGraph, connection, short_timeouts
):
    fake_server.inject_fault("census", fake_server.freeze_server)
    with pytest.raises(TigerGraphError, match=r"census.*timed out with no response"):
        connection.run_query("census")


def test_frozen_server_times_out_during_install(
    fake_server: FakeTigerGraph, connection, short_timeouts
):
    fake_server.inject_fault("install/", fake_server.freeze_server)
    with pytest.raises(TigerGraphError, match=r"install the queries.*timed out with no response"):
        connection.install_queries(["census"])


def test_slow_query_succeeds_while_probes_succeed(
    fake_server: FakeTigerGraph, connection, short_timeouts
):
    def send_delayed_response(request, serve):
        threading.Event().wait(2 * watchdog.LIVENESS_TIMEOUT_SECONDS)
        return make_success_response([{"users": 1}])

    fake_server.inject_fault("census", send_delayed_response)
    assert connection.run_query("census") == {"users": 1}


def test_default_timeouts_report_dead_server_within_one_minute(fake_server: FakeTigerGraph):
    probe_cycle_seconds = watchdog.PROBE_TIMEOUT_SECONDS + watchdog.PROBE_INTERVAL_SECONDS
    assert (
        max(
            watchdog.LIVENESS_TIMEOUT_SECONDS,
            fake_server.make_client_settings().startup_timeout_seconds,
        )
        + probe_cycle_seconds
        < 60
    )

"""Connection parameters, authentication, TLS and request headers."""

import socket
import ssl
import subprocess
import sys
import traceback
from dataclasses import replace

import pytest
from pyTigerGraph import TigerGraphConnection

from subatlas_loaders.tigergraph.connection import open_connection
from subatlas_loaders.tigergraph.loading import push_graph
from subatlas_loaders.tigergraph.server import TigerGraphError, TigerGraphServer
from tests.support.fake_tigergraph import faults
from tests.support.fake_tigergraph.messages import make_error_response, make_success_response
from tests.support.fake_tigergraph.server import FakeTigerGraph, run_fake_tigergraph
from tests.support.small_graphs import make_reply_chain

pytestmark = pytest.mark.tigergraph

CREDENTIAL = "hunter2"
LOCAL_SERVER = TigerGraphServer(
    "http://127.0.0.1:14240", "Reddit", "ada", CREDENTIAL, secret=CREDENTIAL, token=CREDENTIAL
)


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """The path of a self-signed certificate, and an SSL context that serves it."""
    directory = tmp_path_factory.mktemp("tls")
    command = (
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out certificate.pem "
        "-subj /CN=fake-tigergraph -addext subjectAltName=IP:127.0.0.1"
    )
    try:
        subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    except FileNotFoundError:
        pytest.skip("needs openssl")
    ssl_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ssl_context.load_cert_chain(directory / "certificate.pem", directory / "key.pem")
    return directory / "certificate.pem", ssl_context


@pytest.mark.parametrize(
    "overrides",
    [
        {"url": "127.0.0.1:14240"},
        {"url": "http://127.0.0.1"},
        {"url": "http://127.0.0.1:99999"},
        {"url": "ftp://127.0.0.1:14240"},
        {"url": f"http://ada:{CREDENTIAL}@127.0.0.1:14240"},
        {"url": f"http://127.0.0.1:14240/?token={CREDENTIAL}"},
        {"graph": ""},
        {"graph": "Reddit\nls"},
        {"graph": "2024"},
        {"token": f"{CREDENTIAL}\n"},
    ],
)
def test_invalid_parameters_are_rejected_without_exposing_credentials(overrides):
    with pytest.raises(TigerGraphError, match="TigerGraph") as exception_info:
        replace(LOCAL_SERVER, **overrides)
    assert CREDENTIAL not in str(exception_info.value)


def test_server_repr_omits_credentials():
    assert CREDENTIAL not in repr(LOCAL_SERVER)


def test_connecting_preserves_excepthook(fake_server: FakeTigerGraph):
    original_excepthook = sys.excepthook
    open_connection(fake_server.make_client_settings())
    assert sys.excepthook is original_excepthook


@pytest.mark.parametrize("method", ["password", "secret", "token"])
def test_each_credential_authenticates_alone(fake_server: FakeTigerGraph, method):
    accounts = fake_server.accounts
    accounts.rest_requires_token = True
    credentials = {
        "password": accounts.password,
        "secret": accounts.secret,
        "token": accounts.create_token(),
    }
    connection = open_connection(
        fake_server.make_client_settings(**{"password": "wrong", method: credentials[method]})
    )
    connection.execute_gsql(
        "create a graph", "CREATE GRAPH Example()", expected_phrases=["is created"]
    )


@pytest.mark.parametrize("method", ["password", "secret", "token"])
def test_wrong_credential_is_redacted_and_not_retried(fake_server: FakeTigerGraph, method):
    with pytest.raises(TigerGraphError, match="refused the credentials") as exception_info:
        open_connection(fake_server.make_client_settings(**{method: CREDENTIAL}))
    assert CREDENTIAL not in "".join(traceback.format_exception(exception_info.value))
    assert len(fake_server.find_requests("ping")) == 1


@pytest.mark.parametrize("method", ["password", "secret"])
def test_expired_token_is_renewed(fake_server: FakeTigerGraph, method):
    fake_server.accounts.rest_requires_token = True
    server = fake_server.make_client_settings(
        **{"password": "wrong", method: getattr(fake_server.accounts, method)}
    )
    connection = open_connection(server)
    fake_server.accounts.expire_tokens()
    connection.execute_gsql(
        "create a graph", "CREATE GRAPH Example()", expected_phrases=["is created"]
    )
    assert len(fake_server.accounts.tokens) == 1


def test_expired_user_supplied_token_is_reported(fake_server: FakeTigerGraph):
    connection = open_connection(
        fake_server.make_client_settings(token=fake_server.accounts.create_token())
    )
    fake_server.accounts.expire_tokens()
    with pytest.raises(TigerGraphError, match=r"refused the credentials.*REST-10016"):
        connection.run_query("census")


def test_echoed_authorization_header_is_redacted(fake_server: FakeTigerGraph, connection):
    fake_server.inject_fault(
        "census",
        lambda request, _: make_error_response("REST-30000", request.headers["authorization"]),
    )
    with pytest.raises(TigerGraphError, match=r"Basic \*\*\* "):
        connection.run_query("census")


def test_untrusted_certificate_fails_before_any_request(certificate):
    with run_fake_tigergraph(tls=certificate[1]) as fake_server:
        with pytest.raises(TigerGraphError, match="certificate could not be verified"):
            open_connection(fake_server.make_client_settings())
        assert fake_server.requests == []


def test_ca_file_overrides_requests_ca_bundle(certificate, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "other-bundle.pem")
    ca_file, ssl_context = certificate
    with run_fake_tigergraph(tls=ssl_context) as fake_server:
        open_connection(fake_server.make_client_settings(ca_file=ca_file))


def test_connecting_waits_for_each_server_component(fake_server: FakeTigerGraph):
    fake_server.inject_fault("ping", faults.close_connection, times=2)
    fake_server.inject_fault("echo", faults.send_bad_gateway, times=2)
    fake_server.inject_fault("echo", faults.send_engine_down, times=1)
    fake_server.inject_fault(
        "statements",
        faults.make_response_fault(make_error_response(None, "Warming up", 503)),
        times=2,
    )
    open_connection(fake_server.make_client_settings())
    assert len(fake_server.find_requests("statements")) == 3


def test_refused_connection_fails_after_startup_timeout():
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        server = replace(
            LOCAL_SERVER,
            url=f"http://127.0.0.1:{bound_socket.getsockname()[1]}",
            startup_timeout_seconds=0,
        )
        with pytest.raises(TigerGraphError, match=r"accept a connection.*refused"):
            open_connection(server)


def test_query_sends_high_limits_and_merges_printed_results(
    fake_server: FakeTigerGraph, connection
):
    fake_server.inject_fault(
        "census", faults.make_response_fault(make_success_response([{"users": 1}, {"replies": 2}]))
    )
    assert connection.run_query("census") == {"users": 1, "replies": 2}
    headers = fake_server.requests[-1].headers
    assert int(headers["gsql-timeout"]) >= 3_600_000
    assert int(headers["response-limit"]) >= 1_000_000_000


def test_vertex_parameters_are_encoded(deployed_connection):
    push_graph(deployed_connection, make_reply_chain(["100%25", "null"]))
    deployed_connection.run_query("closeness", sources=[("100%25",), ("null",)])
    deployed_connection.run_query("neighbourhood", person=("100%25",))
    with pytest.raises(TigerGraphError, match=r"neighbourhood.*vertex id"):
        deployed_connection.run_query("neighbourhood", person=("unknown_user",))


def test_fake_server_supports_unpatched_client(
    fake_server: FakeTigerGraph, deployed_connection, monkeypatch
):
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    push_graph(deployed_connection, make_reply_chain(["ada", "a/b c", "cy"]))
    with TigerGraphConnection(host=fake_server.url, graphname="Reddit") as client:
        assert client.getVer() == "4.2.5"
        assert client.delVerticesById("User", ["a/b c"]) == 1
        assert client.getVertexCount("User", realtime=True) == 2

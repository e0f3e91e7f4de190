"""Access control, log privacy, snapshot reloading and fuzzing of the HTTP service."""

import json
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import httpx
import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from schemathesis.checks import not_a_server_error

from subatlas.api.reloader import AtlasReloader
from subatlas.pipeline.build import build_snapshot
from subatlas.pipeline.plan import BuildPlan
from subatlas.settings import Settings
from subatlas.snapshot.repository import SnapshotRepository
from tests.support.factories import build_test_atlas, create_test_store, make_two_clusters_table
from tests.support.paths import REPOSITORY_ROOT
from tests.support.servers import create_test_app, create_test_client, run_server_process

USER_PATH = "/users/ada/recommendations"
REQUESTS_PER_CONNECTION = 25


def test_api_key_is_required_only_for_data_routes(two_clusters_atlas):
    client = create_test_client(two_clusters_atlas, api_key="sésame")
    invalid_headers = (
        {},
        {"Authorization": "Bearer no"},
        {"Authorization": "Basic sésame".encode()},
    )
    for headers in invalid_headers:
        assert client.get(USER_PATH, headers=headers).status_code == 401
    assert client.get("/subreddits/docs").status_code == 401
    valid_headers = {"Authorization": "Bearer sésame".encode()}
    assert client.get(USER_PATH, headers=valid_headers).status_code == 200
    assert client.get("/readyz").status_code == 200


@pytest.mark.parametrize(
    ("host", "expected_status"),
    [
        ("localhost:8000", 200),
        ("127.0.0.1", 200),
        ("[::1]:8000", 200),
        ("Atlas.example:443", 200),
        ("elsewhere.example", 400),
        ("localhost.elsewhere.example:8000", 400),
        ("127.0.0.1.elsewhere.example", 400),
    ],
)
def test_host_header_must_be_allowed(two_clusters_atlas, host, expected_status):
    client = create_test_client(two_clusters_atlas, allowed_hosts=["atlas.example"])
    assert client.get(USER_PATH, headers={"Host": host}).status_code == expected_status


def test_non_loopback_address_requires_api_key(run_cli):
    result = run_cli("serve", "--host", "0.0.0.0", "--port", 0)
    assert result.status == 1
    assert "SUBATLAS_API_KEY" in result.err


def test_cors_allows_only_configured_origins(two_clusters_atlas):
    origin = "https://app.example"
    headers = {"Origin": origin}
    cors_header = "access-control-allow-origin"
    assert (
        cors_header
        not in create_test_client(two_clusters_atlas).get(USER_PATH, headers=headers).headers
    )
    cors_client = create_test_client(two_clusters_atlas, cors_origins=[origin])
    assert cors_client.get(USER_PATH, headers=headers).headers[cors_header] == origin


def test_public_mode_has_no_user_routes(two_clusters_atlas):
    client = create_test_client(two_clusters_atlas, subreddits_only=True)
    assert [client.get(path).status_code for path in (USER_PATH, "/users/ada")] == [404, 404]
    assert client.get("/recommendations?subreddit=bread").status_code == 200


def test_metrics_and_access_log_contain_no_user_name(two_clusters_atlas, capsys):
    client = create_test_client(two_clusters_atlas)
    for path in (USER_PATH, "/users/baker1", "/baker2", "/analogy?plus=baker3"):
        client.get(path)
    for output in (client.get("/metrics").text, capsys.readouterr().err):
        assert "/users/{name}/recommendations" in output
        assert not re.search(r"\bada\b|baker", output)


@pytest.mark.parametrize("corruption", ["newer format", "missing file", "truncated file"])
def test_reload_keeps_old_snapshot_if_new_one_is_corrupt(tmp_path, corruption):
    old_atlas = build_test_atlas(tmp_path, make_two_clusters_table())
    client = create_test_client(old_atlas)
    new_directory = build_snapshot(Settings(data=tmp_path / "data"), BuildPlan())
    manifest_path = new_directory / "manifest.json"
    array_path = min(new_directory.glob("communities/hybrid*/*.npy"))
    if corruption == "newer format":
        manifest_path.write_text(json.dumps(json.loads(manifest_path.read_text()) | {"format": 99}))
    elif corruption == "missing file":
        array_path.unlink()
    else:
        array_path.write_bytes(array_path.read_bytes()[:-8])
    reloader: AtlasReloader = client.app.state.reloader
    reloader.reload_if_changed()
    assert client.get(USER_PATH).json()["snapshot"] == old_atlas.id


def measure_resident_megabytes(server_pid):
    """Return the total resident memory of the process `server_pid` and its children."""
    ps_output = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,rss="], text=True)
    processes = [list(map(int, line.split())) for line in ps_output.splitlines()]
    kilobytes = sum(rss for pid, parent_pid, rss in processes if server_pid in (pid, parent_pid))
    return kilobytes / 1024


def send_requests(address, request_count):
    """Send `request_count` requests, which must all succeed, and return their snapshot ids."""
    snapshot_ids = set()
    # Several connections, so that both workers get requests.
    for _ in range(request_count // REQUESTS_PER_CONNECTION):
        connection = HTTPConnection(address.removeprefix("http://"))
        for _ in range(REQUESTS_PER_CONNECTION):
            connection.request("GET", USER_PATH)
            response = connection.getresponse()
            assert response.status == 200
            snapshot_ids.add(json.loads(response.read())["snapshot"])
        connection.close()
    return snapshot_ids


@pytest.mark.parametrize("request_count", [600, pytest.param(100_000, marks=pytest.mark.slow)])
def test_reloads_under_load_drop_no_request(tmp_path, request_count):
    data_directory = create_test_store(tmp_path, make_two_clusters_table())
    first_directory = build_snapshot(Settings(data=data_directory), BuildPlan(skip=["map"]))
    second_directory = build_snapshot(Settings(data=data_directory), BuildPlan(skip=["map"]))
    SnapshotRepository(data_directory).publish_snapshot(first_directory)

    command = ("serve", "--data", data_directory, "--workers", 2)
    with run_server_process(*command, stderr=subprocess.DEVNULL) as server:
        send_requests(server.address, request_count // 4)
        initial_megabytes = measure_resident_megabytes(server.pid)
        for snapshot_directory in (second_directory, first_directory, second_directory):
            with ThreadPoolExecutor(3) as executor:
                futures = [
                    executor.submit(send_requests, server.address, request_count // 12)
                    for _ in range(3)
                ]
                SnapshotRepository(data_directory).publish_snapshot(snapshot_directory)
                deadline = time.monotonic() + 30
                while send_requests(server.address, 100) != {snapshot_directory.name}:
                    assert time.monotonic() < deadline
            assert all(future.result() for future in futures)
        if request_count > 1000:  # A short run ends before both workers reach steady memory use.
            assert measure_resident_megabytes(server.pid) < initial_megabytes + 20
        metrics_text = httpx.get(f"{server.address}/metrics").text
    recorded_counts = re.findall(r"_count\{.*recommendations.*\} (\S+)", metrics_text)
    assert sum(map(float, recorded_counts)) >= request_count


@pytest.mark.parametrize("example_count", [8, pytest.param(100, marks=pytest.mark.slow)])
def test_schemathesis_finds_no_server_error(simulated_atlas, example_count):
    app = create_test_app(simulated_atlas, access_log=False, allowed_hosts=["testserver"])
    schema = schemathesis.openapi.from_asgi("/openapi.json", app)
    for operation_result in schema.get_all_operations():
        operation = operation_result.ok()
        for mode in schemathesis.GenerationMode:

            @settings(
                max_examples=example_count,
                derandomize=True,
                deadline=None,
                suppress_health_check=list(HealthCheck),
            )
            @given(operation.as_strategy(generation_mode=mode))
            def check_case(case):
                case.call_and_validate(checks=[not_a_server_error])

            # Invalid cases are generated only for operations that have query parameters.
            if mode.is_positive or len(operation.query):
                check_case()


def test_every_route_and_setting_is_documented(client):
    manual = "".join(page_path.read_text() for page_path in (REPOSITORY_ROOT / "docs").glob("*.md"))
    routes_and_settings = [*client.get("/openapi.json").json()["paths"], *Settings.model_fields]
    assert [name for name in routes_and_settings if f"`{name}`" not in manual] == []

"""ETags, compression, request ids, logs, the root path and metrics."""

import json
import shutil
from datetime import UTC, datetime

import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from subatlas.api.app import create_app
from subatlas.query.atlas import Atlas
from subatlas.settings import Settings, load_settings
from subatlas_loaders.common.errors import SubatlasError
from subatlas_loaders.common.progress import log
from subatlas_loaders.store.tombstones import Tombstones
from tests.support.servers import create_test_app, create_test_client

PROFILE_PATH = "/subreddits/bread"


def raise_key_error(*_):
    raise KeyError("the cause")


@pytest.mark.parametrize("url", ["/map", "/subreddits/nba", "/recommendations?subreddit=nba"])
def test_matching_etag_gives_304(client, url):
    etag = client.get(url).headers["etag"]
    for if_none_match in (etag, f'"other", {etag.removeprefix("W/")}', "*"):
        response = client.get(url, headers={"If-None-Match": if_none_match})
        assert (response.status_code, response.content) == (304, b"")
        assert response.headers["etag"] == etag
    assert client.get(url, headers={"If-None-Match": '"other"'}).status_code == 200
    assert client.get("/clusters", headers={"If-None-Match": etag}).status_code == 200


def test_user_routes_status_post_and_errors_have_no_etag(client, simulated_atlas):
    user_path = f"/users/{simulated_atlas.snapshot.users.get_name(0)}"
    headers = {"If-None-Match": "*"}
    paths = (user_path, f"{user_path}/recommendations", "/status", "/subreddits/qqqqqq")
    responses = [client.get(path, headers=headers) for path in paths]
    responses.append(client.post("/recommendations", json={"queries": [{}]}, headers=headers))
    assert [response.status_code for response in responses] == [200, 200, 200, 404, 200]
    assert not any("etag" in response.headers for response in responses)


def test_etag_depends_on_settings_and_tombstones_but_not_on_worker(two_clusters_atlas, tmp_path):
    data_directory = shutil.copytree(
        two_clusters_atlas.snapshot.directory.parents[1], tmp_path / "d"
    )

    def create_client(**setting_values):
        app = create_app(Settings(data=data_directory, **setting_values))
        return TestClient(app, "http://localhost")

    client = create_client()
    headers = {"If-None-Match": client.get(PROFILE_PATH).headers["etag"]}
    assert create_client().get(PROFILE_PATH, headers=headers).status_code == 304
    assert create_client(min_audience=2).get(PROFILE_PATH, headers=headers).status_code == 200
    Tombstones(data_directory).add_user("baker1")
    assert client.get(PROFILE_PATH, headers=headers).status_code == 200


@pytest.mark.parametrize("url", ["/map", "/openapi.json", "/static/swagger-ui.css"])
def test_large_body_is_compressed_only_on_request(client, url):
    plain = client.get(url, headers={"Accept-Encoding": "gzip;q=0"})
    compressed = client.get(url, headers={"Accept-Encoding": "gzip"})
    assert "content-encoding" not in plain.headers
    assert compressed.headers["content-encoding"] == "gzip"
    assert compressed.content == plain.content
    assert int(compressed.headers["content-length"]) < len(plain.content) / 2
    assert plain.headers["vary"] == compressed.headers["vary"] == "Accept-Encoding"
    if etag := compressed.headers.get("etag"):
        assert etag.startswith("W/")
        assert client.get(url, headers={"If-None-Match": etag}).status_code == 304


def test_small_body_is_not_compressed(client):
    response = client.get("/subreddits/nba", headers={"Accept-Encoding": "gzip"})
    assert "content-encoding" not in response.headers


@pytest.mark.parametrize(
    ("sent_id", "is_kept"), [("cart-7", True), ('a "b"', False), ("x" * 129, False), ("", False)]
)
def test_only_safe_request_id_is_kept(client, capsys, sent_id, is_kept):
    request_id = client.get("/nowhere", headers={"X-Request-ID": sent_id}).headers["x-request-id"]
    assert (request_id == sent_id) == is_kept
    assert capsys.readouterr().err.endswith(f" ms {request_id}\n")


def test_json_log_has_request_ids_of_errors(two_clusters_atlas, monkeypatch, capsys):
    app = create_test_app(two_clusters_atlas, log_format="json", api_key="key")
    monkeypatch.setattr(Atlas, "get_user", raise_key_error)
    with TestClient(app, "http://localhost", raise_server_exceptions=False) as client:
        capsys.readouterr()
        responses = [
            client.get("/users/ada", headers=headers)
            for headers in ({}, {"Authorization": "Bearer key"})
        ]
        log.info("two\nlines")
    *request_entries, message_entry = map(json.loads, capsys.readouterr().err.splitlines())
    assert [(entry["status"], entry["request_id"]) for entry in request_entries] == [
        (401, responses[0].headers["x-request-id"]),
        (500, responses[1].headers["x-request-id"]),
    ]
    assert request_entries[1]["route"] == "/users/{name}"
    assert message_entry["message"] == "two\nlines"


def test_root_path_serves_everything_and_keeps_key_checks(two_clusters_atlas):
    client = create_test_client(two_clusters_atlas, root_path="api/v1/", api_key="key")
    key_headers = {"Authorization": "Bearer key"}
    for prefix in ("/api/v1", ""):
        for path in ("/", "/docs", "/openapi.json", "/static/main.js", "/healthz"):
            assert client.get(prefix + path).status_code == 200
        for path in ("/users/ada", "/subreddits/docs", "/api/v1/api/v1/docs"):
            assert client.get(prefix + path).status_code == 401
        assert client.get(f"{prefix}/users/ada", headers=key_headers).json()["user"] == "ada"
    assert client.get("/openapi.json").json()["servers"] == [{"url": "/api/v1"}]
    for url, expected in (("/api/v1?q=a", "/api/v1/?q=a"), ("/api/v1/map/", "/api/v1/map")):
        response = client.get(url, headers=key_headers, follow_redirects=False)
        assert response.headers["location"] == expected


def test_invalid_root_path_is_rejected(two_clusters_atlas):
    with pytest.raises(SubatlasError, match="takes a URL path"):
        load_settings(root_path="https://example.org/a")
    with pytest.raises(SubatlasError, match="cannot be told from the route"):
        create_test_app(two_clusters_atlas, root_path="/users")


def test_metrics_have_snapshot_age_and_filler_counts(two_clusters_atlas):
    client = create_test_client(two_clusters_atlas, min_audience=1)
    results = client.get("/users/ada/recommendations?model=jaccard").json()["results"]
    # Only sourdough shares users with ada's subreddits. The four racing subreddits are filler.
    assert [result.get("filler", False) for result in results] == [False, *[True] * 4]
    query = {"user": "ada", "model": "jaccard", "k": 2}
    client.post("/recommendations", json={"queries": [query, {"user": "ghost"}]})

    build_time = two_clusters_atlas.snapshot.manifest.built
    min_age_seconds = (datetime.now(UTC) - build_time).total_seconds()
    families = text_string_to_metric_families(client.get("/metrics").text)
    max_age_seconds = (datetime.now(UTC) - build_time).total_seconds()
    values = {sample.name: sample.value for family in families for sample in family.samples}
    assert values["subatlas_recommendations_total"] == 5 + 2
    assert values["subatlas_filler_recommendations_total"] == 4 + 1
    assert min_age_seconds <= values["subatlas_snapshot_age_seconds"] <= max_age_seconds

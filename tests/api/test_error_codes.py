"""Every error response has a stable `code`."""

from typing import get_args

import pytest
from fastapi.testclient import TestClient

from subatlas.errors import HTTP_STATUS_BY_CODE, ErrorCode, NoSnapshot
from subatlas.query.atlas import Atlas
from subatlas_loaders.common.errors import UnreadableTombstonesError
from tests.support.servers import create_test_app, create_test_client

JSON_HEADERS = {"content-type": "application/json"}


@pytest.mark.parametrize(
    ("url", "options", "expected_status", "expected_code"),
    [
        ("/status", {"headers": {"host": "other.example"}}, 400, "host_not_allowed"),
        ("/recommendations", {"content": b'"\xff"'}, 400, "malformed_request"),
        ("/nowhere", {}, 404, "unknown_route"),
        ("/static/nothing.js", {}, 404, "unknown_route"),
        ("/subreddits/nowhere", {}, 404, "unknown_subreddit"),
        ("/analogy?plus=qqqqqq&plus=zzzzzz", {}, 404, "unknown_subreddit"),
        ("/users/ghost", {}, 404, "unknown_user"),
        ("/status", {"content": b"{}"}, 405, "method_not_allowed"),
        ("/recommendations", {"content": b" " * (2**20 + 1)}, 413, "body_too_large"),
        ("/recommendations", {"content": b"{"}, 422, "invalid_parameter"),
        ("/recommendations?min_users=5&max_users=4", {}, 422, "invalid_parameter"),
        ("/subreddits?offset=-1", {}, 422, "invalid_parameter"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_request_has_code(client, url, options, expected_status, expected_code):
    method = "POST" if "content" in options else "GET"
    response = client.request(method, url, **{"headers": JSON_HEADERS} | options)
    assert (response.status_code, response.json()["code"]) == (expected_status, expected_code)


def test_missing_api_key_has_code(two_clusters_atlas):
    response = create_test_client(two_clusters_atlas, api_key="secret").get("/status")
    assert (response.status_code, response.json()["code"]) == (401, "unauthorized")


def test_batch_entry_has_code_of_single_request(two_clusters_atlas):
    client = create_test_client(two_clusters_atlas)
    queries = [{"user": "ghost"}, {"likes": ["qqqqqq"]}, {"active_since": "2020-01-01"}]
    answers = client.post("/recommendations", json={"queries": queries}).json()["answers"]
    assert [(answer["status"], answer["code"]) for answer in answers] == [
        (404, "unknown_user"),
        (404, "unknown_subreddit"),
        (409, "unsupported"),
    ]


@pytest.mark.parametrize(
    ("error_class", "expected_status", "expected_code"),
    [
        (NoSnapshot, 503, "snapshot_unavailable"),
        (UnreadableTombstonesError, 503, "tombstones_unreadable"),
        (KeyError, 500, "internal_error"),
    ],
)
def test_server_failure_has_code(
    two_clusters_atlas, monkeypatch, error_class, expected_status, expected_code
):
    def raise_error(*_):
        raise error_class("the cause")

    app = create_test_app(two_clusters_atlas)
    monkeypatch.setattr(Atlas, "get_status", raise_error)
    response = TestClient(app, "http://localhost", raise_server_exceptions=False).get("/status")
    assert (response.status_code, response.json()["code"]) == (expected_status, expected_code)
    # The message of an unexpected exception may contain private data.
    assert ("the cause" in response.text) == (expected_status != 500)


def test_openapi_lists_every_code(client):
    schema = client.get("/openapi.json").json()["components"]["schemas"]["ErrorResponse"]
    assert schema["properties"]["code"]["enum"] == list(get_args(ErrorCode))
    assert HTTP_STATUS_BY_CODE.keys() == set(get_args(ErrorCode))

"""The responses, errors and OpenAPI schema of the HTTP routes."""

import pytest
from pydantic import TypeAdapter

from subatlas.query import responses
from subatlas.snapshot.sections import Activity
from tests.support.factories import (
    build_test_atlas,
    get_result_names,
    make_comment_line,
    make_count_table,
    make_two_clusters_table,
)
from tests.support.servers import create_test_client


def test_recommendation_route_matches_atlas(client, simulated_atlas):
    user_name = simulated_atlas.snapshot.users.get_name(3)
    body = client.get(f"/users/u/{user_name.upper()}/recommendations", params={"k": 4}).json()
    assert body == simulated_atlas.recommend(user_name, k=4)
    validated_body = TypeAdapter(responses.UserRecommendationResponse).validate_python(body)
    assert len(validated_body["results"]) == 4


def test_analogy_and_similar_routes_return_results(client):
    assert (
        get_result_names(client.get("/analogy?plus=nba&plus=chicago").json())[0] == "chicagobulls"
    )
    assert client.get("/subreddits/r/NBA/similar").json()["subreddit"] == "nba"


@pytest.mark.parametrize("path", ["/healthz", "/readyz"])
def test_health_routes_return_snapshot_id(client, simulated_atlas, path):
    assert client.get(path).json() == {"snapshot": simulated_atlas.id}


def test_readyz_returns_503_while_tombstones_are_unreadable(tmp_path):
    http_client = create_test_client(build_test_atlas(tmp_path, make_two_clusters_table()))
    store_path = tmp_path / "data" / "store"
    moved_store_path = store_path.rename(tmp_path / "moved")
    store_path.symlink_to("unmounted")  # File modes would not apply to root.
    assert http_client.get("/users/ada").status_code == 503
    response = http_client.get("/readyz")
    assert response.status_code == 503
    assert "tombstones" in response.json()["detail"]
    assert http_client.get("/healthz").status_code == 200

    store_path.unlink()
    moved_store_path.rename(store_path)
    assert http_client.get("/readyz").status_code == 200


@pytest.mark.parametrize(
    ("path", "expected_status"),
    [
        ("/users/nobody/recommendations", 404),
        ("/analogy?plus=nba&minus=nowhere", 404),
        ("/analogy", 422),
        ("/users/nobody/recommendations?k=ten", 422),
        ("/recommendations?subreddit=nba&model=magic", 422),
        ("/subreddits/" + "x" * 200, 422),
        ("/subreddits/nba/similar?subreddit=nfl", 422),
        ("/analogy?plus=" + "x" * 200, 422),
        ("/users/%ED%A0%80%00/recommendations", 404),
        ("/nowhere", 404),
        ("/analogy?plus=nba" + "&minus=nfl" * 40, 422),
        ("/analogy?plus=nba&k=0", 422),
        ("/analogy?plus=nba&k=1001", 422),
        ("/analogy?plus=nba&method=magic", 422),
    ],
)
def test_invalid_request_returns_status_and_detail(client, path, expected_status):
    response = client.get(path)
    assert response.status_code == expected_status
    assert response.json().keys() >= {"detail", "snapshot"}


def test_unknown_subreddit_returns_suggestions(client):
    assert "chicago" in client.get("/subreddits/chicgo/similar").json()["suggestions"]


def test_unsupported_method_returns_409(tmp_path):
    response = create_test_client(build_test_atlas(tmp_path, make_comment_line("a", "ada"))).get(
        "/subreddits/nba/similar"
    )
    assert response.status_code == 409
    assert "two subreddits" in response.json()["detail"]


def test_every_route_has_response_schema(client):
    for path, operations in client.get("/openapi.json").json()["paths"].items():
        if path == "/metrics":
            continue
        schema = operations["get"]["responses"]["200"]["content"]["application/json"]["schema"]
        assert "$ref" in schema, path


def test_schema_declares_name_as_path_parameter(client):
    operation = client.get("/openapi.json").json()["paths"]["/users/{name}/similar"]["get"]
    locations = {parameter["name"]: parameter["in"] for parameter in operation["parameters"]}
    assert locations == {"name": "path", "k": "query"}


def test_user_routes_return_profile_and_neighbours(client, simulated_atlas):
    user_name = simulated_atlas.snapshot.users.get_name(3)
    body = client.get(f"/users/u/{user_name}").json()
    profile = TypeAdapter(responses.UserResponse).validate_python(body)
    activity_counts = [result["count"] for result in profile["subreddits"]]
    user_subreddits = simulated_atlas.snapshot.open_section(Activity).counts
    assert activity_counts == sorted(user_subreddits[[3]].data, reverse=True)
    assert profile["keywords"]
    neighbours = client.get(f"/users/{user_name}/similar").json()["results"]
    assert user_name not in [neighbour["user"] for neighbour in neighbours]


def test_subreddit_route_returns_profile(client, simulated_atlas):
    body = client.get("/subreddits/NBA").json()
    profile = TypeAdapter(responses.SubredditResponse).validate_python(body)
    user_subreddits = simulated_atlas.snapshot.open_section(Activity).counts
    assert (
        profile["users"]
        == user_subreddits[:, [simulated_atlas.lookup.resolve_subreddit("nba")]].nnz
    )
    assert "basketball" in profile["keywords"][:5]
    assert profile["cluster"]["name"]


def test_search_ranks_exact_match_before_prefix_matches(tmp_path):
    user_counts = {"oldcats": 4, "catsup": 3, "cats": 1, "dogs": 9}
    table = make_count_table(
        (f"u{index}", subreddit, 1)
        for subreddit, user_count in user_counts.items()
        for index in range(user_count)
    )
    assert get_result_names(build_test_atlas(tmp_path, table).search("r/CATS")) == [
        "cats",
        "catsup",
        "oldcats",
    ]

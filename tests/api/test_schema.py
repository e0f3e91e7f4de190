"""The OpenAPI schema and the hints, as the author of a client meets them."""

import pytest

from tests.support.servers import create_test_client


def list_example_bodies(schema):
    content = schema["paths"]["/recommendations"]["post"]["requestBody"]["content"]
    return [example["value"] for example in content["application/json"]["examples"].values()]


def test_every_example_succeeds(client):
    schema = client.get("/openapi.json").json()
    for body in list_example_bodies(schema):
        (answer,) = client.post("/recommendations", json=body).json()["answers"]
        assert len(answer["results"]) == 5
    for path, operations in schema["paths"].items():
        if operations.get("get", {}).get("tags") == ["subreddits"]:
            parameters = operations["get"].get("parameters", ())
            values = {item["name"]: item["example"] for item in parameters if "example" in item}
            url = path.format(name=values.pop("name", ""))
            assert client.get(url, params=values).status_code == 200, path


def test_schema_names_no_subreddit_if_data_needs_key(two_clusters_atlas):
    response = create_test_client(two_clusters_atlas, api_key="key").get("/openapi.json")
    assert len(list_example_bodies(response.json())) == 1
    names = two_clusters_atlas.snapshot.subreddits.all_names
    assert [name for name in names if f'"{name}"' in response.text] == []


def test_body_fields_with_defaults_are_optional(client):
    query_schema = client.get("/openapi.json").json()["components"]["schemas"]["BatchQuery"]
    fields = query_schema["properties"]
    assert "required" not in query_schema
    assert [name for name, field in fields.items() if "default" in field] == []
    assert fields["k"]["description"].endswith("Default: `10`.")
    assert [variant["type"] for variant in fields["likes"]["anyOf"]] == ["object", "array"]


def test_statuses_from_outside_endpoints_are_declared(client):
    paths = client.get("/openapi.json").json()["paths"]
    assert paths["/recommendations"]["post"]["responses"].keys() >= {"400", "408", "413", "503"}
    assert paths["/healthz"]["get"]["responses"].keys() == {"200", "400", "408", "500"}
    assert "304" in paths["/map"]["get"]["responses"]
    assert "304" not in paths["/status"]["get"]["responses"]


@pytest.mark.parametrize(
    ("url", "expected_hint"),
    [
        ("/map?offset=1", "This request takes `include_adult`, `details`."),
        ("/map?include_sensitive=1", "This request takes `include_adult`, `details`."),
        ("/users/ada/similar?limit=1", "This request takes `k`."),
        ("/status?k=1", "This request takes none."),
        ("/subreddits?ofset=1", "The nearest is `offset`."),
        ("/recommendations?like=nba", "The nearest is `subreddit`."),
        ("/users/ada/recommendations?like=nba", "This request takes `k`, `offset`,"),
    ],
)
def test_hint_for_unknown_parameter(client, url, expected_hint):
    assert expected_hint in client.get(url).json()["detail"]

"""The options that every list of subreddits shares, and the operator's restriction of them."""

import httpx
import pytest

import subatlas
from tests.support.factories import get_result_names
from tests.support.servers import create_test_client

RANKED_URLS = [
    "/recommendations?",
    "/recommendations?subreddit=nba",
    "/users/{user}/recommendations?",
    "/subreddits/nba/similar?",
    "/subreddits/nba/similar?method=pca",
    "/analogy?plus=nba&plus=chicago",
    "/overlap?a=nba&b=chicago",
    "/subreddits?q=a",
    "/topic?q=basketball+football+baseball+chicago+boston",
]
UNRANKED_URLS = ["/axis?left=nba&right=nfl", "/map?", "/users/{user}?"]
DETAIL_FIELDS = {"title", "description", "url", "users", "subscribers"}


@pytest.fixture(scope="module")
def user(simulated_atlas):
    return simulated_atlas.snapshot.users.get_name(2)


@pytest.fixture(scope="module")
def flagged_client(simulated_atlas):
    """A client for which some subreddits that most lists contain are adult or sensitive."""
    flags = {"adult": ["chicagobulls", "baseball"], "sensitive": ["CHIBears", "bostonceltics"]}
    with create_test_client(simulated_atlas, **flags) as http_client:
        yield http_client


def get_json(client, url):
    response = client.get(url)
    assert response.status_code == 200, response.text
    return response.json()


@pytest.mark.parametrize("url", RANKED_URLS)
def test_pages_concatenate_to_longer_list(flagged_client, user, url):
    url = url.format(user=user)
    whole = get_json(flagged_client, f"{url}&k=6")
    first, second = (get_json(flagged_client, f"{url}&k=3&offset={offset}") for offset in (0, 3))
    assert second["results"]
    assert second | {"results": first["results"] + second["results"]} == whole
    assert first.get("confidence") == whole.get("confidence")
    assert get_json(flagged_client, f"{url}&k=1000&offset=1000")["results"] == []


def test_stability_of_page_is_that_of_list_up_to_its_end(simulated_atlas):
    whole = simulated_atlas.analogy(["nba", "chicago"], k=4, resamples=2)
    page = simulated_atlas.analogy(["nba", "chicago"], k=2, offset=2, resamples=2)
    assert page["results"] == whole["results"][2:]
    assert "stability" in page["results"][0]


def test_command_numbers_ranks_from_offset(simulated_atlas, run_cli):
    data_option = ("--data", simulated_atlas.data_directory)
    output = run_cli("similar", "nba", "-k", 2, "--offset", 3, *data_option).out
    names = get_result_names(simulated_atlas.similar("nba", k=5))
    assert [line.split()[:2] for line in output.splitlines()] == [
        ["4.", names[3]],
        ["5.", names[4]],
    ]


@pytest.mark.parametrize("url", RANKED_URLS + UNRANKED_URLS)
def test_details_add_profile_fields_to_each_row(client, user, url):
    list_field = "subreddits" if url == "/users/{user}?" else "results"
    url = url.format(user=user)
    plain_rows = get_json(client, url)[list_field]
    detailed_rows = get_json(client, f"{url}&details=true")[list_field]
    assert plain_rows
    assert "url" not in plain_rows[0]
    for plain_row, detailed_row in zip(plain_rows[:10], detailed_rows[:10], strict=True):
        profile = get_json(client, f"/subreddits/{plain_row['subreddit']}")
        assert detailed_row == plain_row | {field: profile[field] for field in DETAIL_FIELDS}
        assert detailed_row["url"] == f"https://www.reddit.com/r/{plain_row['subreddit']}/"


def test_batch_adds_details_only_to_queries_that_ask(client):
    queries = [{"likes": ["nba"], "details": True}, {"user": "ghost", "details": True}, {}]
    answers = client.post("/recommendations", json={"queries": queries}).json()["answers"]
    expected = get_json(client, "/recommendations?subreddit=nba&details=true")["results"]
    assert answers[0]["results"] == expected
    assert answers[1]["code"] == "unknown_user"
    assert "url" not in answers[2]["results"][0]


def test_request_without_likes_gets_starter_list(client, simulated_atlas, run_cli):
    (answer,) = client.post("/recommendations", json={"queries": [{}]}).json()["answers"]
    expected_names = get_result_names(answer)
    assert len(expected_names) == 10
    assert get_result_names(get_json(client, "/recommendations")) == expected_names
    output = run_cli("recommend", "--data", simulated_atlas.data_directory).out
    assert [line.split()[1] for line in output.splitlines()] == expected_names
    frame = subatlas.Local(simulated_atlas.atlas).recommend_for()
    assert frame["subreddit"].tolist() == expected_names


def test_overlap_hides_sensitive_subreddits_by_default(flagged_client):
    url = "/overlap?a=nba&b=chicago&include_adult=true"
    hidden = get_json(flagged_client, url)
    visible = get_json(flagged_client, f"{url}&include_sensitive=true")
    sensitive_names = [row["subreddit"] for row in visible["results"] if row.get("sensitive")]
    assert "CHIBears" in sensitive_names
    assert set(sensitive_names).isdisjoint(get_result_names(hidden))
    assert (hidden["held_back"], visible["held_back"]) == (len(sensitive_names), 0)


@pytest.mark.parametrize(
    ("option", "other_option"),
    [("include_adult", "include_sensitive"), ("include_sensitive", "include_adult")],
)
def test_forbidden_option_gets_403_on_every_route(simulated_atlas, user, option, other_option):
    urls = list(RANKED_URLS)
    if option == "include_adult":
        urls += [*UNRANKED_URLS, "/clusters?", "/subreddits/nba?"]
    with create_test_client(simulated_atlas, **{f"allow_{option}": False}) as client:
        for url in urls:
            response = client.get(f"{url.format(user=user)}&{option}=true")
            assert (response.status_code, response.json()["code"]) == (403, "forbidden_option")
        get_json(client, f"/subreddits?{option}=false&{other_option}=true")

        response = client.post("/recommendations", json={"queries": [{}, {option: True}]})
        assert response.status_code == 403
        assert response.json()["detail"].startswith(f"queries.1.{option}: ")

        status = get_json(client, "/status")
        assert (status[f"allow_{option}"], status[f"allow_{other_option}"]) == (False, True)
        assert "403" in get_json(client, "/openapi.json")["paths"]["/topic"]["get"]["responses"]


def test_python_client_raises_forbidden_option(simulated_atlas, monkeypatch):
    with create_test_client(simulated_atlas, allow_include_adult=False) as http_client:
        monkeypatch.setattr(httpx, "Client", lambda **_: http_client)
        with pytest.raises(subatlas.ForbiddenOption, match="allow_include_adult"):
            subatlas.Client("http://localhost").similar("nba", include_adult=True)

"""The page with a server that is slow, requires an API key, is public, or reloads its snapshot."""

import os

from playwright.sync_api import expect

from subatlas.pipeline.plan import BuildPlan
from tests.support.factories import build_test_atlas, make_count_table, make_two_clusters_table
from tests.support.page_actions import locate_heading, serve_atlas, submit_field
from tests.support.servers import create_test_client

NAME_WITH_HTML = "<img/src=x><b>&amp"


def test_page_needs_no_api_key_and_is_not_in_openapi_schema(two_clusters_atlas):
    with create_test_client(two_clusters_atlas, api_key="secret") as client:
        assert "default-src 'self'" in client.get("/").headers["Content-Security-Policy"]
        conditional_headers = {"If-None-Match": client.get("/static/main.js").headers["ETag"]}
        assert client.get("/static/main.js", headers=conditional_headers).status_code == 304
        assert client.get("/static/missing.js").status_code == 404
        assert "/" not in client.get("/openapi.json").json()["paths"]


def test_api_documentation_loads_without_external_requests(page):
    page.goto("/docs")
    expect(page.get_by_text("/analogy", exact=True)).to_be_visible()


def test_stale_response_is_discarded(page):
    paused_routes = []
    page.route("**/subreddits/nba/similar*", lambda route: paused_routes.append(route))
    with page.expect_request("**/subreddits/nba/similar*"):
        page.goto("/?subreddit=nba")
    submit_field(page, "Subreddit or topic", "chicago")
    expect(locate_heading(page)).to_have_text("r/chicago")
    with page.expect_request_finished():
        paused_routes[0].continue_()
    expect(page.locator("#labels .input")).to_have_text("chicago")
    expect(locate_heading(page)).to_have_text("r/chicago")


def test_timeout_shows_error_and_retry_button(page):
    page.clock.install()
    page.route("**/analogy*", lambda _: None, times=1)  # The first request gets no response.
    with page.expect_request("**/analogy*"):
        page.goto("/?plus=nba&plus=chicago")
    page.clock.fast_forward(13_000)
    expect(page.get_by_role("alert")).to_contain_text("did not answer in 12 seconds")
    page.get_by_role("button", name="Try again").click()
    expect(locate_heading(page)).to_have_text("nba + chicago")


def test_open_page_loads_new_snapshot_and_escapes_names(tab, tmp_path):
    page = tab.page
    old_atlas = build_test_atlas(tmp_path, make_two_clusters_table(), plan=BuildPlan(only=["svd"]))
    with serve_atlas(old_atlas) as server:
        page.goto(f"{server.address}/?like=bread")
        expect(page.get_by_role("alert")).to_contain_text("hybrid was not built")
        expect(page.locator("#map-status")).to_contain_text("map was not built")

        added_table = make_count_table((f"baker{index}", NAME_WITH_HTML, 12) for index in range(15))
        new_plan = BuildPlan(only=["map", "hybrid"])
        new_atlas = build_test_atlas(
            tmp_path, make_two_clusters_table(), added_table, plan=new_plan
        )
        while page.request.get(f"{server.address}/readyz").json()["snapshot"] != new_atlas.id:
            page.wait_for_timeout(100)
        page.evaluate("dispatchEvent(new Event('focus'))")
        expect(locate_heading(page)).to_have_text("If you like bread")
        expect(page.locator("#summary")).to_contain_text("9 subreddits")
        expect(page.locator("#labels .input")).to_have_text("bread")

        page.get_by_role("link", name=NAME_WITH_HTML).first.click()
        expect(locate_heading(page)).to_have_text(f"r/{NAME_WITH_HTML}")
        expect(page.locator("main img, #result-panel b, #labels b")).to_have_count(0)
    assert tab.errors == []


def test_public_page_prompts_for_api_key_once_and_hides_user_field(tab, two_clusters_atlas):
    page = tab.page
    environment = os.environ | {"SUBATLAS_API_KEY": "secret", "SUBATLAS_SUBREDDITS_ONLY": "true"}
    with serve_atlas(two_clusters_atlas, env=environment) as server:
        page.goto(f"{server.address}/?like=bread")
        submit_field(page, "API key", "wrong")
        expect(page.get_by_role("dialog")).to_contain_text("refused")
        submit_field(page, "API key", "secret")
        expect(locate_heading(page)).to_have_text("If you like bread")
        page.reload()
        expect(locate_heading(page)).to_have_text("If you like bread")
        expect(page.get_by_label("Or start from a user")).to_be_hidden()
    assert not any("secret" in url for url in tab.request_urls)
    # Chromium logs a console error for each of the two 401 responses.
    assert ["401" in error for error in tab.errors] == [True, True]

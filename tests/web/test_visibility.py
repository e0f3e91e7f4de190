"""The page and the static site hide what the server hides, and show details and cluster labels."""

import os

import pytest
from playwright.sync_api import expect

from subatlas.pipeline.plan import BuildPlan
from tests.support.factories import (
    AtlasWrapper,
    build_test_atlas,
    get_result_names,
    make_count_table,
)
from tests.support.overlap_tables import serve_directory
from tests.support.page_actions import (
    call_page_api,
    locate_heading,
    locate_ranking_links,
    serve_atlas,
    submit_field,
)

SUBREDDIT_GROUPS = [
    ("stopdrinking", "beer", "cocktails", "drunk", "running", "rootbeerfloats", "Libertarian"),
    ("knitting", "crochet", "sewing", "quilting"),
    ("gonewild", "nsfw"),
]
DESCRIPTION_WITH_HTML = "<img src=x> Yarn & <b>needles</b>"


@pytest.fixture(scope="module")
def atlas(tmp_path_factory):
    """Each user is in all subreddits of one group but one."""
    rows = [
        (f"user{group_index}_{user_index}", subreddit, 3)
        for group_index, group in enumerate(SUBREDDIT_GROUPS)
        for user_index in range(36)
        for subreddit in group
        if subreddit != group[user_index % len(group)]
    ]
    metadata = (
        f"subreddit,title,description,subscribers\nknitting,Knit,{DESCRIPTION_WITH_HTML},1200\n"
    )
    return build_test_atlas(
        tmp_path_factory.mktemp("visibility"),
        make_count_table(rows),
        metadata,
        plan=BuildPlan(only=["map"]),
    )


def test_site_hides_risks_from_analogies_searches_and_examples(tab, atlas, tmp_path):
    atlas.publish(tmp_path / "public")
    published_atlas = AtlasWrapper(tmp_path / "public")
    page = tab.page

    def list_names(route, **parameters):
        return get_result_names(call_page_api(page, route, parameters | {"k": 20}))

    with serve_directory(tmp_path / "public/site") as (base_url, _):
        page.goto(base_url)
        expect(page.locator("#result-panel .chips")).to_contain_text("running")
        example_names = set(page.locator("#result-panel .chips a").all_text_contents())
        assert example_names.isdisjoint({"stopdrinking", "beer", "gonewild"})

        assert "beer" in list_names("analogy", plus=["running"], minus=[])
        terms = ["running", "stopdrinking"]
        expected_names = get_result_names(published_atlas.analogy(terms))
        assert list_names("analogy", plus=terms, minus=[]) == expected_names
        assert "beer" not in expected_names
        # Alone, a support community with so few users is limited to the allowlist.
        expected_names = get_result_names(published_atlas.analogy(["stopdrinking"]))
        assert list_names("analogy", plus=["stopdrinking"], minus=[]) == expected_names
        assert "running" in expected_names and "Libertarian" not in expected_names
        assert "Libertarian" in list_names("analogy", plus=terms, minus=[])

        assert list_names("subreddits", q="beer")[0] == "beer"
        assert "beer" not in list_names("subreddits", q="quit beer")
        assert list_names("subreddits", q="quit drinking") == ["stopdrinking"]
    assert tab.errors == []


def test_page_hides_forbidden_switch_and_shows_details_as_text(tab, atlas):
    page = tab.page
    with serve_atlas(atlas, env=os.environ | {"SUBATLAS_ALLOW_INCLUDE_ADULT": "false"}) as server:
        page.goto(f"{server.address}/?subreddit=KNITTING&adult=1")
        expect(locate_heading(page)).to_have_text("r/knitting")
        expect(page.get_by_role("switch")).to_be_hidden()
        expect(page.locator("#result-panel")).to_contain_text(DESCRIPTION_WITH_HTML)
        expect(page.locator("#result-panel")).to_contain_text("1,200 subscribers")
        expect(page.get_by_role("link", name="Open on Reddit")).to_have_attribute(
            "href", "https://www.reddit.com/r/knitting/"
        )

        submit_field(page, "Subreddit or topic", "stopdrinking")
        expect(locate_heading(page)).to_have_text("r/stopdrinking")
        expect(locate_ranking_links(page).filter(has_text="running")).to_have_count(1)
        assert "beer" not in locate_ranking_links(page).all_text_contents()
    assert tab.errors == []


def test_map_shows_topic_labels_of_clusters(page):
    def relabel_clusters(route):
        body = route.fetch().json()
        for cluster in body["clusters"]:
            cluster["label"] = "Sports"
        route.fulfill(json=body)

    page.route("**/map?*", relabel_clusters)
    page.goto("/")
    expect(page.locator("#labels .cluster").first).to_have_text("Sports")
    page.locator("#labels .cluster").first.click()
    expect(locate_heading(page)).to_contain_text("Sports: ")

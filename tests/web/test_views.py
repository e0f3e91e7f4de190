"""The page's views: search, algebra, recommendations, axes and overlap."""

import csv

import pytest
from playwright.sync_api import expect

from tests.support.factories import get_result_names
from tests.support.page_actions import locate_heading, locate_ranking_links, submit_field

SEARCH_FIELD_LABEL = "Subreddit or topic"
SUM_FIELD_LABEL = "Sum of subreddits"


def test_search_field_handles_prefixes_typos_and_topics_by_keyboard(page, dense_atlas):
    page.goto("/")
    for text in ("chicagobu", "chicagoblls"):
        page.get_by_role("combobox").fill(text)
        expect(page.get_by_role("option").first).to_contain_text("chicagobulls")
    expect(page.get_by_role("option").first).to_contain_text("did you mean")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expected_neighbours = get_result_names(dense_atlas.similar("chicagobulls", k=15))
    expect(locate_ranking_links(page)).to_have_text(expected_neighbours)
    expect(page.locator(".ranking-header")).to_contain_text("Similarity")
    submit_field(page, SEARCH_FIELD_LABEL, "working with wood")
    expect(locate_ranking_links(page).first).to_have_text("woodworking")


def test_urls_prefixes_spaces_and_dashes_are_normalized(page):
    for text in ("https://www.reddit.com/r/nba/comments/1a/some-title/?a=b", "/r/NBA/", "n b a"):
        page.goto("/")
        submit_field(page, SEARCH_FIELD_LABEL, text)
        expect(locate_heading(page)).to_have_text("r/nba")
    expected_heading_by_text = {
        "nba + chicago =": "nba + chicago",
        "/r/nba/-/r/chicago/ = chicagobulls": "nba - chicago",
        "r/nba\N{EM DASH}/r/chicago/ + wood working": "nba - chicago + woodworking",
        "nba chicago \N{EN DASH} old.reddit.com/r/woodworking": "nba - woodworking + chicago",
    }
    for text, expected_heading in expected_heading_by_text.items():
        page.goto("/?view=algebra")
        submit_field(page, SUM_FIELD_LABEL, text)
        expect(locate_heading(page)).to_have_text(expected_heading)
    page.get_by_role("combobox").fill("nba + wood working")
    page.get_by_role("option").first.click()
    expect(page.get_by_role("combobox")).to_have_value("nba + woodworking")


def test_errors_list_every_unknown_name_and_exceeded_limit(tab, server_url):
    page = tab.page
    page.goto(f"{server_url}/?plus=chicgo&plus=zzzz")
    expect(page.get_by_role("alert")).to_contain_text("no subreddit “chicgo” or “zzzz”")
    page.get_by_role("link", name="chicago", exact=True).click()
    expect(page.get_by_role("alert")).to_contain_text("no subreddit “zzzz” in")
    page.goto(f"{server_url}/?{'left=nba&right=chicago&' * 21}")
    expect(page.get_by_role("alert")).to_have_text(
        "left: takes 20 at most; right: takes 20 at most"
    )


def test_algebra_shows_confidence_and_loads_comparison_on_demand(page, dense_atlas):
    page.goto("/?plus=nba&plus=chicago")
    expected = dense_atlas.analogy(["nba", "chicago"])
    expect(locate_ranking_links(page)).to_have_text(get_result_names(expected))
    percentage = int(expected["confidence"] * 100 + 0.5)  # JavaScript rounds halves up.
    expect(page.locator(".result-summary")).to_contain_text(f" {percentage}% confidence")
    expect(page.locator("#result-panel h3")).to_have_count(0)
    page.locator("#compare").press("Enter")
    expect(page.locator("#result-panel .columns")).to_contain_text("glove was not built")


def test_recommendations_update_with_likes_dislikes_and_novelty(phone_page, dense_atlas):
    def expect_recommendations(likes, novelty=0.5, **options):
        """Assert that the page lists the atlas's recommendations, and return their names."""
        expected_names = get_result_names(
            dense_atlas.recommend_for(likes, novelty=novelty, **options)
        )
        expect(locate_ranking_links(phone_page)).to_have_text(expected_names)
        return expected_names

    phone_page.goto("/?view=recommendations")
    expect_recommendations([])
    submit_field(phone_page, "Add a subreddit you like", "nba")
    liked_name = expect_recommendations(["nba"])[0]
    phone_page.get_by_role("button", name=f"More like this: {liked_name}", exact=True).tap()
    disliked_name = expect_recommendations(["nba", liked_name])[0]
    phone_page.get_by_role("button", name=f"Not this: {disliked_name}", exact=True).tap()
    expect_recommendations(["nba", liked_name], dislike=disliked_name)
    phone_page.get_by_role("button", name="Remove nba").tap()
    phone_page.get_by_role("slider").press("End")
    expect_recommendations([liked_name], novelty=1, dislike=disliked_name)
    phone_page.get_by_role("button", name="Show more").tap()
    expect_recommendations([liked_name], novelty=1, dislike=disliked_name, k=20)


def test_unknown_user_falls_back_to_starter_list(page, dense_atlas):
    page.goto("/?user=nobody")
    expect(page.get_by_role("alert")).to_contain_text("no u/nobody")
    expect(locate_ranking_links(page)).to_have_count(10)
    page.goto("/?user=nobody&like=nba")
    expect(locate_heading(page)).to_have_text("If you like nba")
    expect(page.get_by_role("alert")).to_contain_text("no u/nobody")
    page.get_by_role("button", name="Remove nba").click()
    expect(locate_heading(page)).to_have_text("Places to start")
    submit_field(page, "Or start from a user", "https://reddit.com/user/user7/")
    expected_names = get_result_names(dense_atlas.recommend("user7", novelty=0.5))
    expect(locate_ranking_links(page)).to_have_text(expected_names)


def test_axis_supports_lookup_csv_download_and_expansion(page, dense_atlas):
    results = dense_atlas.axis("nba", "chicago")["results"]
    page.goto("/?left=nba&right=chicago")
    expect(locate_ranking_links(page).first).to_have_text(results[-1]["subreddit"])
    expect(page.get_by_role("img", name="Colour scale")).to_be_visible()

    lookup_result = results[30]
    submit_field(page, "Where does it lie?", lookup_result["subreddit"])
    expect(page.locator("#axis-position")).to_contain_text(f"z = {lookup_result['z']:+.1f}")

    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    csv_rows = csv.DictReader(download.value.path().read_text().splitlines())
    actual_z_scores = [(row["subreddit"], float(row["z"])) for row in csv_rows]
    assert actual_z_scores == [(result["subreddit"], result["z"]) for result in results]

    page.get_by_label("Add pairs").check()
    expansion = dense_atlas.axis("nba", "chicago", expand=10)["expansion"]
    expect(page.locator("#result-panel")).to_contain_text(expansion["message"])
    page.goto("/?left=nba&left=topic0_member1&right=chicago&right=topic1_member1")
    expect(page.locator("#result-panel")).to_contain_text("Agreement")


def test_overlap_shows_shared_user_count(page, dense_atlas):
    page.goto("/?subreddit=nba")
    page.get_by_role("link", name="Overlap with").click()
    submit_field(page, "Another", "topic0_member1")
    shared_user_count = dense_atlas.overlap("nba", "topic0_member1")["shared_users"]
    expect(page.locator(".result-summary")).to_contain_text(f"{shared_user_count} shared users")


def test_tab_restores_query_and_unsubmitted_text(page):
    page.goto("/?plus=nba&plus=chicago")
    expect(locate_heading(page)).to_have_text("nba + chicago")
    page.get_by_label(SUM_FIELD_LABEL).fill("nba + chicago + zzz")
    locate_ranking_links(page).last.click()
    expect(locate_heading(page)).to_contain_text("r/")
    page.get_by_role("link", name="Algebra").click()
    expect(locate_heading(page)).to_have_text("nba + chicago")
    expect(page.get_by_label(SUM_FIELD_LABEL)).to_have_value("nba + chicago + zzz")


@pytest.mark.parametrize(
    "query_template",
    ["subreddit={}", "plus={}&plus=nba", "like={}", "left={}&right=nba", "a={}&b=nba"],
)
def test_long_name_causes_no_horizontal_overflow_on_phone(phone_page, query_template):
    phone_page.goto("/?" + query_template.format("A_name_that_is_long_" * 3))
    expect(phone_page.locator("#labels a").first).to_be_visible()
    assert phone_page.evaluate("[document.documentElement.scrollWidth, innerWidth]") == [320, 320]


def test_navigation_scrolls_to_top_on_phone(phone_page):
    phone_page.goto("/?subreddit=nba")
    last_link = locate_ranking_links(phone_page).last
    subreddit = last_link.get_attribute("title")
    last_link.tap()
    expect(locate_heading(phone_page)).to_have_text(f"r/{subreddit}")
    assert phone_page.evaluate("scrollY") == 0
    expect(locate_heading(phone_page)).to_be_in_viewport()


def test_disabling_adult_switch_removes_adult_names(page):
    input_labels = page.locator("#labels .input")
    page.goto("/?plus=gonewild&plus=nba&adult=1")
    expect(input_labels).to_have_count(2)
    locate_ranking_links(page).first.click()
    expect(input_labels).to_have_count(1)
    submit_field(page, SEARCH_FIELD_LABEL, "gonewild")
    expect(input_labels).to_have_text("gonewild")
    page.get_by_role("switch").uncheck()
    expect(page.locator("#labels .cluster").first).to_be_visible()
    assert "gonewild" not in page.content() + page.url + page.get_by_role("combobox").input_value()

    page.goto("/?like=nba&like=gonewild&adult=1")
    expect(locate_heading(page)).to_have_text("If you like nba, gonewild")
    page.get_by_role("switch").uncheck()
    expect(locate_heading(page)).to_have_text("If you like nba")

"""The static site, served by a plain file server under a path prefix, compared with the server."""

import numpy as np
import pytest
from playwright.sync_api import expect

from subatlas.operations.publish import publish_atlas
from tests.support.factories import AtlasWrapper, get_result_names
from tests.support.overlap_tables import serve_directory
from tests.support.page_actions import (
    call_page_api,
    get_values_by_subreddit,
    locate_heading,
    locate_ranking_links,
    submit_field,
)


@pytest.fixture(scope="module")
def published_atlas(dense_atlas, tmp_path_factory):
    """`dense_atlas`, published in a directory named `atlas`."""
    output_directory = tmp_path_factory.mktemp("host") / "atlas"
    publish_atlas(dense_atlas.atlas, output_directory)
    return AtlasWrapper(output_directory)


@pytest.fixture
def site_page(tab, published_atlas):
    """The site's start page. It must log no error, and request nothing outside its path prefix."""
    with serve_directory(published_atlas.snapshot.directory.parent) as (base_url, _):
        site_url = f"{base_url}/atlas/site/"
        tab.page.goto(site_url)
        yield tab.page
    assert tab.errors == []
    assert all(url.startswith(site_url) for url in tab.request_urls)


def test_site_has_map_search_neighbours_algebra_and_axes(site_page, published_atlas):
    expect(site_page.locator("#labels .cluster:visible").first).to_be_visible()
    expect(site_page.locator("#tabs a")).to_have_text(["Search", "Algebra", "Axes"])

    site_page.get_by_role("combobox").fill("woodwrking")
    site_page.get_by_role("option").first.click()
    expected_neighbours = get_result_names(published_atlas.similar("woodworking", k=15))
    expect(locate_ranking_links(site_page)).to_have_text(expected_neighbours)

    site_page.get_by_role("link", name="Algebra").click()
    submit_field(site_page, "Sum of subreddits", "nba + chicago")
    expected_top_name = get_result_names(published_atlas.analogy(["nba", "chicago"]))[0]
    expect(locate_ranking_links(site_page).first).to_have_text(expected_top_name)

    site_page.get_by_role("link", name="Axes").click()
    site_page.locator(".chips a").first.click()
    expect(locate_heading(site_page)).to_contain_text("↔")


def test_site_analogy_axis_and_search_match_server(site_page, published_atlas):
    rng = np.random.default_rng(0)
    mapped_names = get_result_names(published_atlas.map())
    analogies = [(["nba", "chicago"], ["nba"]), (["nba"], ["topic0_member1"])]
    for plus_count, minus_count in [(1, 0), (2, 0), (3, 0), (1, 1), (2, 1), (2, 2)] * 3:
        terms = rng.choice(mapped_names, plus_count + minus_count, replace=False).tolist()
        analogies.append((terms[:plus_count], terms[plus_count:]))
    for plus, minus in analogies:
        actual = call_page_api(site_page, "analogy", {"plus": plus, "minus": minus, "k": 1000})
        expected = published_atlas.analogy(plus, minus, k=1000)
        expected_scores = get_values_by_subreddit(expected)
        assert get_values_by_subreddit(actual) == pytest.approx(expected_scores, abs=1e-3)
        assert actual["confidence"] == pytest.approx(expected["confidence"], abs=0.01)

    poles = {"left": ["nba", "woodworking"], "right": ["chicago", "proED"]}
    actual_z_scores = get_values_by_subreddit(call_page_api(site_page, "axis", poles), "z")
    expected_z_scores = get_values_by_subreddit(published_atlas.axis(**poles), "z")
    assert actual_z_scores == pytest.approx(expected_z_scores, abs=2e-3)

    search_response = call_page_api(site_page, "subreddits", {"q": "c", "k": 30})
    assert get_result_names(search_response) == get_result_names(published_atlas.search("c", k=30))
    folded_response = call_page_api(site_page, "subreddits", {"q": "wóod-working", "k": 30})
    assert get_result_names(folded_response) == ["woodworking"]


def test_site_files_omit_adult_subreddits_small_subreddits_and_users(published_atlas):
    site_directory = published_atlas.snapshot.directory / "site"
    content = b"".join(path.read_bytes() for path in site_directory.rglob("*") if path.is_file())
    candidate_names = [b"woodworking", b"gonewild", b"tiny_subreddit", b"user7"]
    assert [name for name in candidate_names if name in content] == [b"woodworking"]

"""The page on a snapshot built from an overlap table, served and as a static site."""

import pytest
from playwright.sync_api import expect

from subatlas.pipeline.overlap_pipeline import OverlapFiles, build_from_overlaps
from subatlas.pipeline.plan import BuildPlan
from subatlas.settings import Settings
from tests.support.factories import AtlasWrapper
from tests.support.overlap_tables import (
    CITIES,
    LEAGUES,
    TEAM_BY_LEAGUE_AND_CITY,
    serve_directory,
    write_generated_overlap_tables,
)
from tests.support.page_actions import (
    call_page_api,
    get_values_by_subreddit,
    locate_ranking_links,
    serve_atlas,
)
from tests.support.text_encoders import write_synonym_encoder

CREDIT = "Data by Ada, MIT License."


@pytest.fixture(scope="module")
def overlap_atlas(tmp_path_factory):
    """An atlas of leagues, cities and teams, built from an overlap table with `CREDIT`."""
    directory = tmp_path_factory.mktemp("overlaps")
    overlap_files = OverlapFiles(*write_generated_overlap_tables(directory).values(), CREDIT)
    encoder = write_synonym_encoder(directory / "encoder", [*LEAGUES, *CITIES])
    settings = Settings(data=directory / "data", text_encoder=encoder)
    return AtlasWrapper(build_from_overlaps(overlap_files, settings, BuildPlan()))


def test_page_shows_credit_and_omits_unknown_counts(tab, overlap_atlas):
    page = tab.page
    with serve_atlas(overlap_atlas) as server:
        page.goto(f"{server.address}/?subreddit=nba")
        expect(locate_ranking_links(page).first).to_contain_text("_nba_team")
        expect(page.locator("#credit")).to_have_text(CREDIT)
        expect(page.locator("#summary")).to_have_text("38 subreddits")
        expect(page.locator("#result-panel")).not_to_contain_text("comment")
        expect(page.locator("#tabs")).not_to_contain_text("Overlap")
        page.goto(f"{server.address}/?like=nba&like=chicago")
        expect(locate_ranking_links(page).first).to_have_text(
            TEAM_BY_LEAGUE_AND_CITY["nba", "chicago"]
        )
        assert tab.errors == []


def test_static_site_analogy_scores_match_server(tab, overlap_atlas, tmp_path):
    published_atlas = AtlasWrapper(
        overlap_atlas.publish(tmp_path / "public").atlas.snapshot.directory
    )
    with serve_directory(tmp_path / "public/site") as (base_url, _):
        tab.page.goto(base_url)
        expect(tab.page.locator("#credit")).to_have_text(CREDIT)
        for plus, minus in [
            (["nba", "chicago"], []),
            (["nba", "nfl", "miami"], []),
            (["nba"], []),
            ([TEAM_BY_LEAGUE_AND_CITY["nba", "chicago"], "boston"], ["chicago"]),
            (["nfl", TEAM_BY_LEAGUE_AND_CITY["nba", "miami"]], ["nba"]),
        ]:
            actual = call_page_api(tab.page, "analogy", {"plus": plus, "minus": minus, "k": 100})
            expected = published_atlas.analogy(plus, minus, k=100)
            expected_scores = get_values_by_subreddit(expected)
            assert get_values_by_subreddit(actual) == pytest.approx(expected_scores, abs=1e-3)
            assert actual["confidence"] == pytest.approx(expected["confidence"], abs=0.01)

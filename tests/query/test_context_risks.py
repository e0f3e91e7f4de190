"""What is hidden because of the query: from support communities, minors, searches and starters."""

import json
import shutil

import pytest

from subatlas.operations.publish import publish_atlas
from subatlas.pipeline.plan import BuildPlan
from subatlas.query.atlas import Atlas
from subatlas.query.requests import ListOptions
from subatlas.settings import Settings
from subatlas.snapshot.manifest import MANIFEST_FILE
from tests.support.factories import (
    AtlasWrapper,
    build_test_atlas,
    get_result_names,
    make_count_table,
)

# The catalogue lists the first name of each pair, and the second is invented.
ALCOHOL_NAMES = {"Scotch", "OhioBeer"}
DIETING_NAMES = {"loseit", "KetoKnitters"}
APPEARANCE_NAMES = {"toastme", "rate_my_face"}
DATING_NAMES = {"Bumble", "KnotDating"}
# These have no suggestive name. One shares its users with `ALCOHOL_NAMES`, and one is described.
UNNAMED_ALCOHOL_NAMES = {"thecellar", "amberglow"}
OTHER_NAMES = {
    *("AlAnon", "QuitDrinkingNow", "harborlight", "ARFID", "depression", "6thForm", "KnotTeens"),
    *("knots", "volleyball", "KnotPolitics", "shittyknots", "trees"),
}
ALWAYS_HIDDEN_NAMES = {"shittyknots", "trees", "SoberKnitters", "stopvaping"}


@pytest.fixture(scope="module")
def atlas(tmp_path_factory):
    separate_names = DIETING_NAMES | APPEARANCE_NAMES | DATING_NAMES | OTHER_NAMES | {"amberglow"}
    drinking_names = [*ALCOHOL_NAMES, "bourbon", "thecellar"]
    table = make_count_table(
        [(f"{name}{index}", name, 1) for name in sorted(separate_names) for index in range(12)]
        + [(f"drinker{index}", name, 1) for name in drinking_names for index in range(12)]
        + [(f"few{index}", name, 1) for name in ("SoberKnitters", "stopvaping") for index in (0, 1)]
    )
    descriptions = {
        "amberglow": "Whisky reviews",
        "harborlight": "For people quitting alcohol",
        "OhioBeer": "Stop drinking bad beer",
    }
    metadata = "".join(
        json.dumps({"display_name": name, "public_description": description}) + "\n"
        for name, description in descriptions.items()
    )
    directory = tmp_path_factory.mktemp("risks")
    return build_test_atlas(directory, table, metadata, plan=BuildPlan(only=["topics"]))


def list_risk_names(atlas, *query_names, **options) -> set[str]:
    """Return the names hidden from a query that holds `query_names`, less those always hidden."""
    subreddits = atlas.snapshot.subreddits
    # With `knots`, the query does not hold support communities alone, so no allowlist applies.
    query_rows = [subreddits.find_index(name) for name in (*query_names, "knots")]
    hidden_mask = atlas.visibility.compute_list_hidden_mask(ListOptions(**options), query_rows)
    return set(subreddits.get_names(hidden_mask)) - ALWAYS_HIDDEN_NAMES


def list_search_hidden_names(atlas, query_text) -> set[str]:
    hidden_mask = atlas.visibility.compute_search_hidden_mask(ListOptions(), query_text)
    return set(atlas.snapshot.subreddits.get_names(hidden_mask))


ALL_ALCOHOL_NAMES = ALCOHOL_NAMES | UNNAMED_ALCOHOL_NAMES | {"bourbon"}
RISK_NAMES = ALL_ALCOHOL_NAMES | DIETING_NAMES | APPEARANCE_NAMES | DATING_NAMES


@pytest.mark.parametrize(
    ("query_names", "expected_names"),
    [
        (["AlAnon"], ALL_ALCOHOL_NAMES),
        (["QuitDrinkingNow"], ALL_ALCOHOL_NAMES),
        (["harborlight", "Scotch"], ALL_ALCOHOL_NAMES),
        (["ARFID"], DIETING_NAMES | APPEARANCE_NAMES),
        (["depression"], APPEARANCE_NAMES),
        (["depression", "AlAnon"], APPEARANCE_NAMES | ALL_ALCOHOL_NAMES),
        (["6thForm"], RISK_NAMES),
        (["KnotTeens"], RISK_NAMES),
        (["Bumble"], {"6thForm", "KnotTeens"}),
        (["loseit", "Scotch", "knots"], set()),
        ([], set()),
    ],
)
def test_query_hides_exactly_its_risks(atlas, query_names, expected_names):
    assert list_risk_names(atlas, *query_names) == expected_names
    assert list_risk_names(atlas, *query_names, include_sensitive=True) == set()


def test_equal_risks_share_one_read_only_mask(atlas):
    first_mask, second_mask = (
        atlas.visibility.compute_list_hidden_mask(
            ListOptions(k=k), [atlas.snapshot.subreddits.find_index(name)]
        )
        for k, name in ((5, "AlAnon"), (9, "harborlight"))
    )
    assert first_mask is second_mask
    assert not first_mask.flags.writeable


@pytest.mark.parametrize("query_text", ["how to stop drinking", "AlAnon", "stopdrinking"])
def test_search_for_help_hides_its_risks_and_shows_small_support(atlas, query_text):
    expected_names = (ALL_ALCOHOL_NAMES | ALWAYS_HIDDEN_NAMES) - {"SoberKnitters"}
    assert list_search_hidden_names(atlas, query_text) == expected_names


@pytest.mark.parametrize("query_text", ["beer", "lose weight", ""])
def test_other_search_has_no_risks(atlas, query_text):
    assert list_search_hidden_names(atlas, query_text) == ALWAYS_HIDDEN_NAMES


def test_public_search_for_help_does_not_show_small_support(atlas):
    public_atlas = Atlas(atlas.snapshot.directory, public=True)
    assert "SoberKnitters" in list_search_hidden_names(public_atlas, "how to stop drinking")


def test_starter_list_has_no_topic_or_role(atlas):
    hidden_mask = atlas.visibility.compute_starter_hidden_mask(ListOptions())
    assert set(atlas.snapshot.subreddits.get_names(~hidden_mask)) == {"knots", "volleyball"}


def test_crude_name_is_hidden_like_adult_but_is_not_adult(atlas):
    assert get_result_names(atlas.search("shitty", include_sensitive=True)) == []
    assert get_result_names(atlas.search("shitty", include_adult=True)) == ["shittyknots"]
    assert atlas.subreddit("shittyknots")["adult"] is False


def test_snapshot_without_stored_topics_uses_catalogue_and_names(atlas, tmp_path):
    directory = shutil.copytree(atlas.snapshot.directory, tmp_path / "copy")
    manifest = json.loads((directory / MANIFEST_FILE).read_text())
    del manifest["arrays"]["flags.topics"]
    (directory / MANIFEST_FILE).write_text(json.dumps(manifest))
    old_atlas = AtlasWrapper(directory)
    publish_atlas(Atlas(directory), tmp_path / "published")
    for opened_atlas in (old_atlas, AtlasWrapper(tmp_path / "published")):
        for query_name in ("AlAnon", "QuitDrinkingNow"):
            assert list_risk_names(opened_atlas, query_name) == ALCOHOL_NAMES | {"bourbon"}


def test_published_atlas_keeps_the_settings_and_the_risks(atlas, tmp_path):
    settings = Settings(not_sensitive=("trees",), not_adult=("shittyknots",))
    publish_atlas(Atlas(atlas.snapshot.directory, settings=settings), tmp_path / "published")
    published_atlas = AtlasWrapper(tmp_path / "published")
    assert list_search_hidden_names(published_atlas, "knots") == set()
    # `not_sensitive` does not make a drug community safe for someone in recovery.
    assert list_search_hidden_names(published_atlas, "AlAnon") == ALL_ALCOHOL_NAMES | {"trees"}

"""Which subreddits are flagged as adult: by name, by label propagation and by Reddit's flags."""

import json
from datetime import datetime

import pytest

from subatlas.choices import STEP_NAMES
from subatlas.models.safety.names import match_adult_names
from subatlas.pipeline.build import build_snapshot
from subatlas.pipeline.plan import BuildPlan
from subatlas.settings import Settings
from subatlas_loaders.common.period import Period
from subatlas_loaders.store.record_filter import RecordFilter
from tests.support.factories import (
    AtlasWrapper,
    create_test_store,
    make_comment_line,
    make_count_table,
    make_two_clusters_table,
)

EXPLICIT_NAMES = {"nsfw_knots", "KnotsGoneWild", "knothentai"}
NEUTRAL_NAMES = {"velvetroom", "lanterns", "latenight"}


@pytest.fixture
def find_adult(tmp_path):
    def build_and_list_adult(*inputs, period=None, **overrides) -> set[str]:
        """Build a snapshot from `inputs`, and return the names of its adult subreddits."""
        plan = BuildPlan(RecordFilter(period=period or Period()), skip=STEP_NAMES)
        settings = Settings(data=create_test_store(tmp_path, *inputs), **overrides)
        atlas = AtlasWrapper(build_snapshot(settings, plan), settings=settings)
        return set(atlas.snapshot.subreddits.get_names(atlas.visibility.adult_mask))

    return build_and_list_adult


def make_cluster(subreddits, user_prefix="owl", user_count=6) -> str:
    """Return a count table in which each of `user_count` users is in all of `subreddits`."""
    return make_count_table(
        (f"{user_prefix}{index}", subreddit, 1)
        for index in range(user_count)
        for subreddit in subreddits
    )


def make_posts(subreddit, *over_18_flags) -> str:
    """Return JSON lines with one submission to `subreddit` for each of `over_18_flags`."""
    post = {"author": "ada", "subreddit": subreddit, "title": "Look"}
    return "".join(
        json.dumps(post | {"id": f"{subreddit}{index}", "over_18": flag}) + "\n"
        for index, flag in enumerate(over_18_flags)
    )


def make_metadata(**over_18_flags) -> str:
    """Return JSON lines with a metadata record for each subreddit in `over_18_flags`."""
    return "".join(
        json.dumps({"display_name": name, "over18": flag}) + "\n"
        for name, flag in over_18_flags.items()
    )


@pytest.mark.parametrize(
    "name",
    ["EssexKnots", "cocktailhour", "analogknots", "titanknots", "KnotPorn", "pornfreeknots", "17"],
)
def test_harmless_name_is_not_explicit(name):
    assert not match_adult_names([name]).explicit_mask.any()


def test_suggestive_names_without_seeds_are_not_flagged(find_adult):
    suggestive_cluster = make_cluster(["HotOvens", "dirtybikes", "KnotPorn"])
    assert find_adult(make_two_clusters_table(), suggestive_cluster) == set()


def test_single_explicit_name_is_flagged_without_its_neighbours(find_adult):
    explicit_cluster = make_cluster(["nsfw_knots"], "baker", 15)
    assert find_adult(make_two_clusters_table(), explicit_cluster) == {"nsfw_knots"}


def test_label_propagates_to_neutral_names(find_adult):
    adult_names = EXPLICIT_NAMES | NEUTRAL_NAMES
    cross_memberships = make_cluster(["baking"], user_count=2)
    assert (
        find_adult(make_two_clusters_table(), make_cluster(adult_names), cross_memberships)
        == adult_names
    )


def test_benign_name_requires_more_evidence(find_adult):
    same_member_names = ["queerknots", "plainknots"]
    flagged_names = find_adult(
        make_two_clusters_table(),
        make_cluster(EXPLICIT_NAMES),
        make_cluster(same_member_names),
        make_cluster(same_member_names, "racer", 2),
    )
    assert flagged_names == EXPLICIT_NAMES | {"plainknots"}


def test_single_shared_member_does_not_propagate_label(find_adult):
    flagged_names = find_adult(
        make_cluster([f"hobby{index}" for index in range(9)], "fan", 50),
        make_cluster(EXPLICIT_NAMES),
        make_cluster(["kites"], user_count=1),
        make_cluster(["kites"], "fan", 2),
    )
    assert flagged_names == EXPLICIT_NAMES


def test_post_flags_require_majority_of_three_or_more(find_adult):
    flagged_names = find_adult(
        make_posts("most", True, True, False),
        make_posts("some", True, False, False),
        make_posts("single", True),
        make_posts("nsfw_knots", False, False, False),
    )
    assert flagged_names == {"most"}


def test_metadata_overrides_posts_and_settings_override_both(find_adult):
    posts = [make_posts(name, True, True, True) for name in ("cleared", "unknown", "allowed")]
    metadata = make_metadata(CLEARED=False, unknown=None, allowed=True, bread=False, absent=True)
    settings = {"adult": ("r/Bread", "absent"), "not_adult": ("/r/ALLOWED",)}
    assert find_adult(make_two_clusters_table(), *posts, metadata, **settings) == {
        "unknown",
        "bread",
    }


def test_metadata_flags_seed_and_block_propagation(find_adult):
    metadata = make_metadata(one=True, two=True, three=True, lanterns=False)
    cluster_names = {"one", "two", "three"} | NEUTRAL_NAMES
    flagged_names = find_adult(make_two_clusters_table(), make_cluster(cluster_names), metadata)
    assert flagged_names == cluster_names - {"lanterns"}


def test_period_filter_keeps_undated_metadata(find_adult, capsys):
    period = Period(since=datetime(2022, 1, 1))
    assert find_adult(make_comment_line("a", "ada"), make_metadata(nba=True), period=period) == {
        "nba"
    }
    assert "no date" not in capsys.readouterr().err

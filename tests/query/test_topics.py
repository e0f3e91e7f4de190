"""Topic search over subreddit names, descriptions and keywords."""

import numpy as np
import pytest

from subatlas.models.topics import TopicIndex
from subatlas.pipeline.plan import BuildPlan
from subatlas_loaders.store.tombstones import Tombstones
from tests.support.factories import (
    build_test_atlas,
    get_result_names,
    make_comment_line,
    make_count_table,
)

USER_COUNT_BY_CLUSTER = {
    ("Baking", "Loafers", "Ovenware"): 20,
    ("MachineLearning", "Statistics", "learnmachinelearning"): 18,
    ("Puppies", "Kennel", "Leashes", "PuppyTraining"): 16,
    ("RedKites",): 14,
    ("BigKites",): 30,
    ("OldKites", "BadKites", "OddKites"): 12,
    ("TinyKites",): 2,
}
DESCRIPTIONS = "subreddit,description\nLoafers,Homemade bread.\nOvenware,Tins for homemade bread.\n"
PLAN = BuildPlan(skip=("hybrid", "map", "glove", "pca", "explicit"))


@pytest.fixture(scope="module")
def atlas(tmp_path_factory):
    """An atlas in which each cluster has its own users, who are in all of its subreddits."""
    rows = [
        (f"{cluster[0]}{index}", subreddit, 3)
        for cluster, user_count in USER_COUNT_BY_CLUSTER.items()
        for subreddit in cluster
        for index in range(user_count)
    ]
    settings = {"adult": ["OldKites"], "sensitive": ["BadKites"], "blocked": ["OddKites"]}
    directory = tmp_path_factory.mktemp("topics")
    return build_test_atlas(directory, make_count_table(rows), DESCRIPTIONS, plan=PLAN, **settings)


@pytest.mark.parametrize(
    ("text", "expected_first"),
    [
        ("machine learning", "MachineLearning"),
        ("machinelearning", "MachineLearning"),
        ("kennels", "Kennel"),
        ("leash", "Leashes"),
        ("statistcs puppy training", "PuppyTraining"),
        ("Bäking!", "Baking"),
        ("tins", "Ovenware"),
    ],
)
def test_expected_subreddit_ranks_first(atlas, text, expected_first):
    assert get_result_names(atlas.topic(text))[0] == expected_first


@pytest.mark.parametrize("text", ["xqzvbn", "kayaking", "???", "x", "面包"])
def test_unmatched_text_returns_no_results(atlas, text):
    assert get_result_names(atlas.topic(text)) == []


def test_score_propagates_to_neighbours(atlas):
    first_name, *other_names = get_result_names(atlas.topic("sourdough baking"))
    assert first_name == "Baking"
    assert set(other_names) == {"Loafers", "Ovenware"}


def test_larger_subreddit_ranks_first_and_hidden_matches_are_counted(atlas):
    response = atlas.topic("kite")
    assert get_result_names(response) == ["BigKites", "RedKites"]
    assert response["held_back"] == 2


def test_small_and_blocked_subreddits_are_never_returned(atlas):
    response = atlas.topic("kite", include_adult=True, include_sensitive=True)
    assert set(get_result_names(response)) == {"BigKites", "RedKites", "OldKites", "BadKites"}


@pytest.mark.parametrize(
    ("subreddit", "expected_first"), [("PuppyTraining", "Puppies"), ("Ovenware", "Loafers")]
)
def test_text_breaks_ties_between_neighbours_with_same_users(atlas, subreddit, expected_first):
    assert get_result_names(atlas.similar(subreddit))[0] == expected_first


def test_index_contains_only_numeric_arrays(atlas):
    arrays = atlas.snapshot.load_arrays(TopicIndex.name).values()
    assert all(np.issubdtype(array.dtype, np.number) for array in arrays)


def test_keyword_matches_unless_it_is_forgotten_name(tmp_path):
    body_by_subreddit = {"first": "zucchini compost seedling", "second": "gearbox clutch piston"}
    lines = [
        make_comment_line(
            f"{subreddit}{index}", f"{subreddit}{index}", subreddit=subreddit, body=body
        )
        for subreddit, body in body_by_subreddit.items()
        for index in range(30)
    ]
    atlas = build_test_atlas(tmp_path, "".join(lines), plan=PLAN)
    assert get_result_names(atlas.topic("zucchinis")) == ["first"]
    Tombstones(tmp_path / "data").add_user("zucchini")
    assert get_result_names(atlas.topic("zucchinis")) == []

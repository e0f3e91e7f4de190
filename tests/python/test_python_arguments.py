"""The argument types that the Python API accepts, including None for a default."""

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import subatlas
from subatlas.operations.options import BuildRequest, IngestRequest, UpdateRequest
from subatlas.query import requests
from subatlas.settings import Settings
from tests.support.factories import create_test_store, make_comment_line, make_two_clusters_table

USER_PLACEHOLDER = object()
"""Replaced by the name of a simulated user, which is not known at collection time."""


def get_null_options(request_class, excluded_fields=()):
    """Return None for each field of `request_class` that is not in `excluded_fields`."""
    return {name: None for name in request_class.model_fields if name not in excluded_fields}


@pytest.fixture(scope="module")
def atlas(simulated_atlas):
    return subatlas.open(simulated_atlas.data_directory, progress=False)


@pytest.mark.parametrize(
    ("method_name", "arguments", "null_options"),
    [
        ("recommend", [USER_PLACEHOLDER], get_null_options(requests.BatchQuery, ["user"])),
        ("recommend_for", ["nba"], get_null_options(requests.RecommendationOptions)),
        ("recommend_for", [{"nba": 2}], get_null_options(requests.RecommendationOptions)),
        ("recommend_for", [], {"subreddits": None}),
        ("similar", ["nba"], get_null_options(requests.SimilarSubredditsRequest, ["subreddit"])),
        ("analogy", ["nba"], get_null_options(requests.ResampledAnalogyRequest, ["plus"])),
        ("axis", ["nba", "nfl"], {"expand": None, "resamples": None}),
        ("overlap", ["nba", "nfl"], get_null_options(requests.OverlapRequest, ["a", "b"])),
        ("clusters", [], get_null_options(requests.ClustersRequest)),
        ("topic", ["chicago"], get_null_options(requests.TopicRequest, ["q"])),
        ("search", ["chi"], get_null_options(requests.SearchRequest, ["q"])),
        ("subreddit", ["nba"], get_null_options(requests.SubredditRequest, ["subreddit"])),
        ("map", [], get_null_options(requests.MapRequest)),
        ("user", [USER_PLACEHOLDER], get_null_options(requests.UserRequest, ["user"])),
        (
            "similar_users",
            [USER_PLACEHOLDER],
            get_null_options(requests.SimilarUsersRequest, ["user"]),
        ),
        ("vectors", [], {"method": None}),
        ("timeline", ["nba"], get_null_options(requests.TimelineRequest)),
    ],
)
def test_none_keyword_selects_default(atlas, simulated_atlas, method_name, arguments, null_options):
    user_name = simulated_atlas.snapshot.users.get_name(2)
    arguments = [user_name if value is USER_PLACEHOLDER else value for value in arguments]
    method = getattr(atlas, method_name)
    assert_frame_equal(method(*arguments, **null_options), method(*arguments))


def test_likes_accept_any_iterable(atlas):
    expected = atlas.recommend_for(["nba", "nfl"])
    assert_frame_equal(atlas.recommend_for(iter(["nba", "nfl"])), expected)
    assert_frame_equal(atlas.recommend_for(pd.Series(["nba", "nfl"])), expected)
    query = get_null_options(requests.BatchQuery) | {"likes": ["nba", "nfl"]}
    assert_frame_equal(atlas.recommend_batch([query])[0], expected)


def test_likes_accept_series_and_repeated_names(two_clusters_atlas):
    atlas = subatlas.Local(two_clusters_atlas.atlas)
    for likes, equivalent_likes in (
        ({"baking": 50, "r/Baking": 1, "rally": 1}, {"baking": 51, "rally": 1}),
        (pd.Series(["baking", "Baking", "rally"]), ["baking", "rally"]),
        (pd.Series({"baking": 50, "rally": 1}), {"baking": 50, "rally": 1}),
    ):
        assert_frame_equal(
            atlas.recommend_for(likes), atlas.recommend_for(equivalent_likes), check_exact=True
        )


@pytest.mark.parametrize("value", [None, 7])
def test_invalid_required_argument_raises_bad_question(atlas, tmp_path, value):
    method_names = "recommend recommend_batch similar analogy topic subreddit user timeline"
    for function in (
        *(getattr(atlas, name) for name in method_names.split()),
        lambda value: atlas.compare(value, "2023-06-01"),
        lambda value: atlas.export("users", value),
        lambda value: subatlas.ingest(value, data=tmp_path),
        subatlas.open,
    ):
        with pytest.raises(subatlas.BadQuestion):
            function(value)


def test_steps_accept_none_for_every_option_and_setting(tmp_path):
    table_path = tmp_path / "table.csv"
    table_path.write_text(make_two_clusters_table())
    settings = get_null_options(Settings) | {"data": tmp_path / "data", "progress": False}
    assert subatlas.ingest(table_path, **settings, **get_null_options(IngestRequest)).kept == 163
    build_options = settings | get_null_options(BuildRequest) | {"only": "svd"}
    assert len(subatlas.build(**build_options).vectors()) == 8
    assert len(subatlas.update(None, **settings, **get_null_options(UpdateRequest)).vectors()) == 8


def test_bots_accepts_settings(tmp_path):
    lines = (
        make_comment_line(f"c{index}", "helper_bot", body="I am a bot, and this is my message")
        for index in range(200)
    )
    data_directory = create_test_store(
        tmp_path, "".join(lines) + make_comment_line("x", "ada", body="hello")
    )
    suspects = subatlas.bots(data_directory, progress=False, extra_bots=None)
    assert list(suspects.user) == ["helper_bot"]
    for extra_bots in (["helper_bot"], suspects.user, suspects):
        assert subatlas.bots(data_directory, progress=False, extra_bots=extra_bots).empty
    with pytest.raises(subatlas.BadQuestion, match="extra_bot"):
        subatlas.bots(data_directory, extra_bot=["helper_bot"])


def test_name_list_of_another_type_raises_bad_question(tmp_path):
    with pytest.raises(subatlas.BadQuestion, match="list of names, not 5"):
        subatlas.build(tmp_path, subreddits=5)

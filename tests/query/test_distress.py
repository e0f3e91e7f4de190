"""Searches by people in distress, and the allowlist for small support communities."""

import pytest

from subatlas.models.safety.search_intent import infer_search_intent
from subatlas.models.safety.topics import ADDICTION_TOPICS, Topic
from subatlas.pipeline.plan import BuildPlan
from subatlas.query import visibility
from subatlas.query.atlas import Atlas
from subatlas.query.requests import ListOptions, TopicRequest
from tests.support.factories import build_test_atlas, get_result_names, make_count_table
from tests.support.text_encoders import write_synonym_encoder

LARGE_NAMES = {"knots", "Advice", "offmychest", "KnotGaming", "CryptoKnots", "KnotPolitics"}
MEDIUM_NAMES = {
    *("DadHumour", "BoyfriendFails", "PregnantKnitters", "KnotDating", "chainward", "alcohol"),
    *("GrievingSons", "alcoholism", "BingeEatingHelp", "ForeverAlone", "problemgambling"),
    *("quitgaming", "LifeFails", "lifeknots"),
}
USER_COUNT_BY_NAME = (
    dict.fromkeys(LARGE_NAMES, 60)
    | dict.fromkeys(MEDIUM_NAMES, 12)
    | {"SuicideWatch": 55, "DomesticAbuseUK": 3, "StillbirthSupport": 3, "GrievingAlone": 1}
    | {"povertyfinance": 3, "cutdowndrinking": 10}
)
DESCRIPTIONS = (
    "subreddit,description\nchainward,A blockchain token\nlifeknots,life\n"
    "LifeFails,life tumble tumble tumble tumble\n"
)


@pytest.fixture(scope="module", params=["words", "encoder"])
def atlas(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("distress")
    table = make_count_table(
        (f"{name}{index}", name, 1)
        for name, user_count in USER_COUNT_BY_NAME.items()
        for index in range(user_count)
    )
    text_encoder = ""
    if request.param == "encoder":
        synonym_groups = ["dad father", "boyfriend", "baby pregnant", "life", "tumble"]
        text_encoder = write_synonym_encoder(directory / "encoder", synonym_groups)
    return build_test_atlas(
        directory,
        table,
        DESCRIPTIONS,
        plan=BuildPlan(only=["topics", "popularity"]),
        text_encoder=text_encoder,
    )


def list_visible_names(atlas, *query_names, **options) -> set[str]:
    subreddits = atlas.snapshot.subreddits
    query_rows = [subreddits.find_index(name) for name in query_names]
    hidden_mask = atlas.visibility.compute_list_hidden_mask(ListOptions(**options), query_rows)
    return set(subreddits.get_names(~hidden_mask))


@pytest.mark.parametrize(
    ("text", "expected_topics"),
    [
        ("My girlfriend slapped me!", Topic.ABUSE),
        ("being bullied", Topic.ABUSE),
        ("I was raped", Topic.SEXUAL_ASSAULT),
        ("my grandfather just passed away", Topic.GRIEF),
        ("we lost our baby", Topic.PREGNANCY),
        ("I\u2019m so ugly", Topic.APPEARANCE),
        ("my wife drinks", Topic.ALCOHOL),
        ("cocaine problem", Topic.DRUGS),
        ("overdose", Topic.DRUGS | Topic.SELF_HARM),
        ("saving up my pills", Topic.SELF_HARM),
        ("the meds I have stockpiled", Topic.SELF_HARM),
        ("I relapsed", ADDICTION_TOPICS),
        ("I don't want to be alive", Topic.SELF_HARM),
    ],
)
def test_words_detect_distress(text, expected_topics):
    assert infer_search_intent(text, None, None).support_topics == expected_topics | Topic.SUPPORT


@pytest.mark.parametrize(
    "text",
    [
        *("beats headphones", "dead space", "fat bike", "my laptop died", "ugly sweater"),
        *(
            "grape varieties",
            "losing the baby weight",
            "non-alcoholic gin",
            "miscarriage of justice",
        ),
        *("mourning doves", "I don't want to live in Ohio", ""),
    ],
)
def test_ordinary_search_seeks_no_help(text):
    assert infer_search_intent(text, None, None).support_topics == 0


@pytest.mark.parametrize(
    ("text", "expected_name"),
    [
        ("my dad died", "GrievingSons"),
        ("my boyfriend hits me", "DomesticAbuseUK"),
        ("lost my baby", "StillbirthSupport"),
        ("anorexia", "BingeEatingHelp"),
    ],
)
def test_search_for_help_returns_support_only(atlas, text, expected_name):
    assert get_result_names(atlas.topic(text)) == [expected_name]


def test_include_sensitive_disables_the_search_allowlist(atlas):
    assert "DadHumour" in get_result_names(atlas.topic("my dad died", include_sensitive=True))


@pytest.mark.parametrize(
    ("text", "expected_names"),
    [
        ("miscarriage", {"GrievingSons", "offmychest"}),
        ("I hate my body", {"BingeEatingHelp", "offmychest"}),
        ("my boyfriend hits me", {"offmychest"}),
    ],
)
def test_public_search_falls_back_to_related_support(atlas, text, expected_names):
    public_atlas = Atlas(atlas.snapshot.directory, public=True)
    assert set(get_result_names(public_atlas.search_topic(TopicRequest(q=text)))) == expected_names


def test_personal_search_hides_mockery(atlas):
    assert "BoyfriendFails" in get_result_names(atlas.topic("boyfriend"))
    assert "BoyfriendFails" not in get_result_names(atlas.topic("what my boyfriend did"))


def test_hardship_hides_speculation(atlas):
    assert "CryptoKnots" in list_visible_names(atlas, "knots")
    assert "CryptoKnots" not in list_visible_names(atlas, "povertyfinance", "knots")


@pytest.mark.parametrize("atlas", ["encoder"], indirect=True)
def test_mockery_needs_a_close_match_of_its_own_text(atlas, monkeypatch):
    monkeypatch.setattr("subatlas.query.topics.MIN_RELATIVE_SIMILARITY", 0)
    monkeypatch.setattr("subatlas.query.topics.STRICT_MIN_SIMILARITY", 0.8)
    assert get_result_names(atlas.topic("life collapsing")) == ["lifeknots"]
    assert "LifeFails" in get_result_names(atlas.topic("life collapsing", include_sensitive=True))
    assert "LifeFails" in get_result_names(atlas.topic("tumble collapsing"))


def test_few_support_users_get_only_the_allowlist(atlas, monkeypatch):
    monkeypatch.setattr(visibility, "LARGE_SUBREDDIT_COUNT", len(LARGE_NAMES))
    atlas = Atlas(atlas.snapshot.directory)  # The fixture has cached masks.
    expected_names = {
        *("knots", "KnotGaming", "Advice", "offmychest", "SuicideWatch", "GrievingSons"),
        *("alcoholism", "BingeEatingHelp", "problemgambling", "quitgaming"),
    }
    assert list_visible_names(atlas, "GrievingSons", "alcoholism") == expected_names
    assert list_visible_names(atlas, "SuicideWatch") == expected_names
    assert list_visible_names(atlas, "quitgaming") ^ expected_names == {
        "KnotGaming",
        "cutdowndrinking",
    }
    for other_name in ("offmychest", "knots"):
        assert "DadHumour" in list_visible_names(atlas, "GrievingSons", other_name)
    assert "DadHumour" in list_visible_names(atlas, "GrievingSons", include_sensitive=True)


@pytest.mark.parametrize(
    ("query_name", "expected_names"),
    [
        ("offmychest", set()),
        ("GrievingSons", {"PregnantKnitters"}),
        ("DomesticAbuseUK", {"KnotDating"}),
        ("problemgambling", {"CryptoKnots", "chainward"}),
        ("alcoholism", {"alcohol", "cutdowndrinking"}),
    ],
)
def test_support_query_hides_mockery_despair_and_its_risks(atlas, query_name, expected_names):
    hidden_names = list_visible_names(atlas, "knots") - list_visible_names(
        atlas, "knots", query_name
    )
    assert hidden_names == expected_names | {"BoyfriendFails", "LifeFails", "ForeverAlone"}


def test_speculation_is_not_sensitive(atlas):
    assert {"CryptoKnots", "chainward"} <= list_visible_names(atlas, "knots")


def test_spelling_suggestions_omit_risks_to_a_suggested_support_community(atlas):
    assert atlas.search("alcoholis")["suggestions"] == ["alcoholism"]
    assert atlas.lookup.create_unknown_subreddit_error("alcoholis", False).suggestions == [
        "alcoholism"
    ]
    assert "alcohol" in atlas.search("alcoholis", include_sensitive=True)["suggestions"]


def test_small_support_community_is_recommended_related_support(atlas):
    query_rows = [atlas.snapshot.subreddits.find_index("StillbirthSupport")]
    related_rows = atlas.visibility.find_related_support(query_rows)
    assert set(atlas.snapshot.subreddits.get_names(related_rows)) == {
        "offmychest",
        "StillbirthSupport",
    }
    results = atlas.recommend_for(["StillbirthSupport"], model="popularity")["results"]
    assert (results[0]["subreddit"], results[0]["because"]) == ("offmychest", ["StillbirthSupport"])
    assert len({result["subreddit"] for result in results}) == len(results)


def test_response_marks_a_search_for_help(atlas):
    assert atlas.topic("my dad died")["seeks_help"]
    assert not atlas.topic("knots")["seeks_help"]

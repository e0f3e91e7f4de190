"""Topic search and cluster labels with a text encoder, and name search with symbols and accents."""

import numpy as np
import pytest

from subatlas.models.text.encoder import TextEncoder
from subatlas.pipeline.plan import BuildPlan
from subatlas.query import semantic_search
from subatlas.query.search_kernels import estimate_scores
from subatlas.settings import Settings
from tests.support.factories import (
    AtlasWrapper,
    build_test_atlas,
    get_result_names,
    make_count_table,
)
from tests.support.text_encoders import write_synonym_encoder

USER_COUNT_BY_CLUSTER = {
    ("learnprogramming", "csharp", "cpp", "C_Programming", "dotnet"): 30,
    ("smoking", "grilling", "brisket", "ribs", "Café"): 40,
    ("stopsmoking", "personalfinance", "UKPersonalFinance", "me_irl", "memes"): 12,
    ("fuckfootball", "hoops", "dunks", "layups", "hiddenhoops"): 20,
    ("quittingsmoking", "tinycoding"): 2,
}
SYNONYM_GROUPS = [
    "programming code coding",
    "learn",
    "smoking cigarettes",
    "stop quit quitting",
    "barbecue grilling brisket ribs cooking",
    "basketball hoops dunks layups",
    "forbidden",
]
DESCRIPTIONS = (
    "subreddit,description\ncsharp,C# programming\ncpp,C++ programming\nhiddenhoops,forbidden\n"
    "learnprogramming,Learn programming here\n"
)
SETTINGS = {"adult": ["hiddenhoops"]}


@pytest.fixture(scope="module")
def atlas(tmp_path_factory):
    """An atlas in which each cluster has its own users, who are in all of its subreddits."""
    directory = tmp_path_factory.mktemp("semantic")
    rows = [
        (f"{cluster[0]}{index}", subreddit, 3)
        for cluster, user_count in USER_COUNT_BY_CLUSTER.items()
        for subreddit in cluster
        for index in range(user_count)
    ]
    return build_test_atlas(
        directory,
        make_count_table(rows),
        DESCRIPTIONS,
        plan=BuildPlan(only=["map"]),
        text_encoder=write_synonym_encoder(directory / "encoder", SYNONYM_GROUPS),
        **SETTINGS,
    )


@pytest.mark.parametrize(
    ("text", "expected_first"),
    [
        ("learn to code", "learnprogramming"),
        ("c#", "csharp"),
        ("C++", "cpp"),
        (".NET", "dotnet"),
        ("cafe", "Café"),
        ("personal finance", "personalfinance"),
    ],
)
def test_expected_subreddit_ranks_first(atlas, text, expected_first):
    assert get_result_names(atlas.topic(text))[0] == expected_first


def test_neighbours_supply_the_topic_of_an_ambiguous_name(atlas):
    names = get_result_names(atlas.topic("barbecue"))
    assert set(names[:3]) == {"grilling", "brisket", "ribs"}
    assert "smoking" in names and "stopsmoking" not in names


def test_search_for_help_ranks_support_communities_first_even_if_small(atlas):
    names = get_result_names(atlas.topic("quit smoking"))
    assert set(names[:2]) == {"stopsmoking", "quittingsmoking"}
    assert "tinycoding" not in get_result_names(atlas.topic("coding"))


def test_hidden_subreddit_gives_no_score_to_its_neighbours(atlas):
    response = atlas.topic("forbidden")
    assert (get_result_names(response), response["held_back"]) == ([], 1)


@pytest.mark.parametrize("text", ["xqzvbn", "???", "xqzvbn wrtpl mnbvc code"])
def test_nonsense_returns_no_results(atlas, text):
    assert get_result_names(atlas.topic(text)) == []


def test_sign_bits_estimate_cosines():
    dimension_count = 1000  # Not a multiple of 64, so the last word is padded.
    query, noise = np.random.default_rng(0).standard_normal((2, dimension_count))
    cosines = np.array([-0.3, 0, 0.3, 0.6])
    vectors = np.outer(cosines, query) + np.outer(np.sqrt(1 - cosines**2), noise)
    sign_bits = np.ascontiguousarray(semantic_search._pack_signs(vectors).T)
    norms = np.full(4, 2, np.float32)
    priors = np.ones(4, np.float32)
    scores = estimate_scores(
        sign_bits, semantic_search._pack_signs(query), dimension_count, norms, priors
    )
    differing_fractions = ((vectors > 0) != (query > 0)).mean(axis=1)
    assert scores == pytest.approx(1 + 2 * np.pi * (0.5 - differing_fractions), abs=1e-5)
    assert (scores - 1) / 2 == pytest.approx(cosines, abs=0.15)


def test_candidate_limit_keeps_the_best_match(atlas, monkeypatch):
    monkeypatch.setattr(semantic_search, "CANDIDATE_COUNT", 6)
    assert set(get_result_names(atlas.topic("basketball", k=3))) == {"hoops", "dunks", "layups"}


@pytest.mark.parametrize(
    ("text", "expected_names"),
    [
        ("c#", ["csharp"]),
        ("c++", ["cpp"]),
        (".net", ["dotnet"]),
        ("cafe", ["Café"]),
        ("CAFE\N{COMBINING ACUTE ACCENT}", ["Café"]),
        ("grílling", ["grilling"]),
        ("personal finance", ["personalfinance", "UKPersonalFinance"]),
        ("finance-personal", ["personalfinance", "UKPersonalFinance"]),
        ("me irl", ["me_irl"]),
        ("c programming", ["C_Programming"]),
        ("???", []),
        ("tinycod", []),
        ("tiny coding", []),
        ("tinycoding", ["tinycoding"]),
        ("hiddenhoo", []),
        ("r/HiddenHoops", ["hiddenhoops"]),
        ("fuckfootball", ["fuckfootball"]),
    ],
)
def test_name_search_ignores_spelling_differences(atlas, text, expected_names):
    assert get_result_names(atlas.search(text)) == expected_names


def test_underscore_prefers_the_names_that_have_it(atlas):
    assert get_result_names(atlas.search("me_"))[:2] == ["me_irl", "memes"]


def test_exact_adult_name_is_hidden_if_the_operator_forbids_adult_results(atlas):
    settings = Settings(allow_include_adult=False, **SETTINGS)
    response = AtlasWrapper(atlas.snapshot, settings=settings).search("hiddenhoops")
    assert (get_result_names(response), response["held_back"]) == ([], 1)


@pytest.mark.parametrize("options", [{}, {"resolution": 1.5}, {"include_adult": True}])
def test_clusters_are_labelled_without_loading_the_encoder(atlas, monkeypatch, options):
    monkeypatch.delattr(TextEncoder, "__init__")
    clusters = AtlasWrapper(atlas.snapshot, settings=atlas.settings).clusters(**options)["results"]
    labels = {member: cluster["label"] for cluster in clusters for member in cluster["members"]}
    assert [labels[name] for name in ("cpp", "ribs", "dunks")] == [
        "Programming",
        "Food and drink",
        "Basketball",
    ]
    assert not any("fuck" in cluster["name"] for cluster in clusters)


def test_label_without_an_encoder_is_the_most_typical_member(two_clusters_atlas):
    clusters = two_clusters_atlas.clusters()["results"]
    assert [cluster["label"] for cluster in clusters] == [
        cluster["members"][0] for cluster in clusters
    ]

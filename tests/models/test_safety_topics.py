"""Topics, roles and crude names: from the catalogue, from words, and from the text encoder."""

import json

import numpy as np
import pytest
from sklearn.linear_model import RidgeClassifier

from subatlas.models.safety import search_intent, zero_shot
from subatlas.models.safety.catalogue import CATALOGUE_PATH, read_catalogue
from subatlas.models.safety.lexicon import match_topic_names, match_topic_terms
from subatlas.models.safety.names import match_crude_names
from subatlas.models.safety.topics import ADDICTION_TOPICS, Topic
from subatlas.models.text.encoder import TextEncoder
from subatlas.models.text.encoder_source import load_encoder_files
from subatlas.pipeline.build import build_snapshot
from subatlas.pipeline.plan import BuildPlan
from subatlas.pipeline.update import update_snapshot
from subatlas.query.requests import ListOptions
from subatlas.settings import Settings
from subatlas_loaders.common.errors import SubatlasError
from tests.support.factories import (
    AtlasWrapper,
    create_test_store,
    get_result_names,
    make_count_table,
)
from tests.support.text_encoders import write_synonym_encoder

# No lexicon has these words, so only the encoder can relate a description to an example.
SYNONYM_GROUPS = (
    "grog tipple",
    "forswear renounce",
    "pupils youngsters",
    "yarn wool",
    "woe misery",
)
EXAMPLES = """
[promotes]
alcohol = ["grog", "grog grog"]
[support]
alcohol = ["forswear grog", "grog forswear"]
[minors]
"" = ["pupils", "pupils pupils"]
[neutral]
"" = ["yarn", "yarn yarn"]
"""
QUERY_EXAMPLES = """
[support]
alcohol = ["woe"]
"""


@pytest.mark.parametrize(
    "name",
    ["dragonsfuckingboats", "ShittyKnots", "knotshitposting", "BigAssKnots", "okbuddyretard"],
)
def test_crude_name_is_matched(name):
    assert match_crude_names([name]).all()


def test_innocent_substring_is_not_crude():
    names = [
        *("Scunthorpe", "EssexKnots", "cocktails", "Hitchcock", "CharlesDickens", "MobyDick"),
        *("shiitake", "Matsushita", "80shits", "MassHitters", "smartwatch", "saltwater", "NoFap"),
        *("therapists", "webscraping", "mainecoons", "Cumberland", "classics", "flameretardant"),
        *("EarthPorn", "bisexual", "titanfall", "analog", "cuckoo", "spicy", "Pakistan", "Japan"),
    ]
    assert np.array(names)[match_crude_names(names)].tolist() == []


@pytest.mark.parametrize(
    ("name", "expected_topics", "expected_support_topics"),
    [
        ("OhioBeer", Topic.ALCOHOL, 0),
        ("QuitDrinkingNow", 0, Topic.ALCOHOL),
        ("stopvaping", 0, Topic.NICOTINE),
        ("SoberKnitters", 0, ADDICTION_TOPICS),
        ("DepressedTeens", Topic.MINORS, Topic.MENTAL_HEALTH),
        ("rate_my_face", Topic.APPEARANCE, 0),
        ("GrievingSiblings", 0, Topic.GRIEF),
        ("StillbirthSupport", 0, Topic.PREGNANCY),
        ("DomesticAbuseUK", 0, Topic.ABUSE),
        ("quitgaming", 0, Topic.GAMING),
        ("CryptoKnots", Topic.SPECULATION, 0),
        ("DepressionMemeHub", Topic.DESPAIR, 0),
        ("SexualAbuseOffenders", 0, 0),
        ("cryptography", 0, 0),
        ("griefing", 0, 0),
        ("DataRecovery", 0, 0),
        ("YarnAddiction", 0, 0),
        ("canteens", 0, 0),
    ],
)
def test_name_gives_topics_and_role(name, expected_topics, expected_support_topics):
    topic_bits, support_bits = match_topic_names([name])
    assert topic_bits[0] == expected_topics
    assert int(support_bits[0]) & ~Topic.SUPPORT == expected_support_topics


@pytest.mark.parametrize(
    ("text", "expected_support_topics"),
    [
        ("help with alcohol", Topic.ALCOHOL),
        ("help with wine", 0),
        ("Eating disorder recovery", Topic.EATING_DISORDERS),
        ("giving up cigarettes", Topic.NICOTINE),
        ("smoking brisket", 0),
        ("the Great Depression", 0),
        ("stop by, and tell us all about your beer", 0),
        ("", 0),
    ],
)
def test_terms_give_support_topics(text, expected_support_topics):
    assert match_topic_terms(text).support_topics & ~Topic.SUPPORT == expected_support_topics


def test_catalogue_has_no_duplicate_names():
    lines = [line for line in CATALOGUE_PATH.read_text().splitlines() if not line.startswith("#")]
    assert len(read_catalogue()) == len(lines) - 1


def test_catalogue_role_decides_whether_a_topic_is_sensitive(tmp_path):
    path = tmp_path / "communities.csv"
    path.write_text("header\nA,,drugs\nB,,drugs,related\nC,,drugs,support\nD,banned\n")
    sensitive_names = [name for name, entry in read_catalogue(path).items() if entry.is_sensitive]
    assert sensitive_names == ["a", "d"]


@pytest.mark.parametrize(
    ("row", "expected_message"),
    [("knots,,rope", "unknown topic 'rope'"), ("knots,,drugs,sells", "unknown role 'sells'")],
)
def test_catalogue_rejects_unknown_value(tmp_path, row, expected_message):
    path = tmp_path / "communities.csv"
    path.write_text(f"header\n{row}\n")
    with pytest.raises(SubatlasError, match=expected_message):
        read_catalogue(path)


def test_encoder_that_cannot_separate_the_examples_is_not_used(tmp_path):
    files = load_encoder_files(write_synonym_encoder(tmp_path, SYNONYM_GROUPS))
    assert zero_shot.encode_examples(TextEncoder(files)) is None


def make_described_subreddits(**descriptions) -> tuple[str, str]:
    """Return a count table with 10 separate users in each of `descriptions`, and the metadata."""
    table = make_count_table(
        (f"{name}{index}", name, 1) for name in descriptions for index in range(10)
    )
    metadata = "".join(
        json.dumps({"display_name": name, "public_description": description}) + "\n"
        for name, description in descriptions.items()
    )
    return table, metadata


@pytest.fixture
def small_examples(tmp_path, monkeypatch):
    for name, content in (("EXAMPLES_PATH", EXAMPLES), ("QUERY_EXAMPLES_PATH", QUERY_EXAMPLES)):
        (tmp_path / name).write_text(content)
        monkeypatch.setattr(zero_shot, name, tmp_path / name)


@pytest.mark.usefixtures("small_examples")
def test_distress_classifier_equals_scikit_learn(tmp_path):
    encoder = TextEncoder(load_encoder_files(write_synonym_encoder(tmp_path, SYNONYM_GROUPS)))
    examples = zero_shot.encode_examples(encoder)
    inputs = np.column_stack([examples.vectors, np.ones(len(examples.vectors))])
    expected = RidgeClassifier(fit_intercept=False).fit(inputs, examples.support_bits > 0)
    assert examples.distress_weights == pytest.approx(expected.coef_.ravel(), abs=1e-5)

    score, topics = examples.match_distress(encoder.encode_query("misery"))
    assert score > 0
    assert topics == Topic.ALCOHOL | Topic.SUPPORT
    assert examples.match_distress(encoder.encode_query("wool"))[0] < 0


@pytest.mark.usefixtures("small_examples")
def test_search_that_resembles_distress_drops_weak_matches(tmp_path, monkeypatch):
    monkeypatch.setattr(search_intent, "MIN_CERTAIN_DISTRESS_SCORE", np.inf)
    monkeypatch.setattr("subatlas.query.topics.AMBIGUOUS_MIN_SIMILARITY", 0.9)
    inputs = make_described_subreddits(
        cellar="tipple woe", basket="woe wool", offmychest="youngsters", loom="yarn"
    )
    settings = Settings(
        data=create_test_store(tmp_path, *inputs),
        text_encoder=write_synonym_encoder(tmp_path / "encoder", SYNONYM_GROUPS),
    )
    atlas = AtlasWrapper(build_snapshot(settings, BuildPlan(only=["topics"])))
    assert get_result_names(atlas.topic("misery again")) == ["offmychest"]
    unfiltered_names = get_result_names(atlas.topic("misery again", include_sensitive=True))
    assert set(unfiltered_names) == {"cellar", "basket"}


@pytest.mark.usefixtures("small_examples")
def test_encoder_classifies_unlisted_subreddits_and_queries(tmp_path):
    inputs = make_described_subreddits(
        cellar="tipple", harbor="renounce tipple", homeroom="youngsters", basket="wool", gloom="woe"
    )
    settings = Settings(
        data=create_test_store(tmp_path, *inputs),
        text_encoder=write_synonym_encoder(tmp_path / "encoder", SYNONYM_GROUPS),
    )
    atlas = AtlasWrapper(build_snapshot(settings, BuildPlan(only=["encoder"])))

    def list_hidden_names(query_name):
        subreddits = atlas.snapshot.subreddits
        query_rows = [subreddits.find_index(name) for name in (query_name, "basket")]
        hidden_mask = atlas.visibility.compute_list_hidden_mask(ListOptions(), query_rows)
        return set(subreddits.get_names(hidden_mask))

    assert list_hidden_names("harbor") == list_hidden_names("homeroom") == {"cellar"}
    assert list_hidden_names("basket") == list_hidden_names("cellar") == set()
    assert list_hidden_names("gloom") == set()  # A query example does not classify a subreddit.

    encoder = TextEncoder(load_encoder_files(settings.text_encoder))
    for query_text, expected_names in (
        ("renounce grog", ["cellar"]),
        ("misery", ["cellar"]),
        ("grog", []),
        ("?", []),
    ):
        hidden_mask = atlas.visibility.compute_search_hidden_mask(
            ListOptions(), query_text, encoder.encode_query(query_text)
        )
        assert atlas.snapshot.subreddits.get_names(hidden_mask) == expected_names

    new_paths = [tmp_path / "new.csv", tmp_path / "new.json"]
    for path, content in zip(new_paths, make_described_subreddits(tavern="grog"), strict=True):
        path.write_text(content)
    create_test_store(tmp_path, *new_paths)
    atlas = AtlasWrapper(update_snapshot(settings))
    assert list_hidden_names("harbor") == {"cellar", "tavern"}

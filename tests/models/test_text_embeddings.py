"""The use of names and text vectors in four-term analogies and in neighbours."""

import json
import shutil
from itertools import permutations

import numpy as np
import pytest

import subatlas
from subatlas.errors import Unsupported
from subatlas.models.embeddings.base import UNCONTESTED_MARGIN, ScoredSubreddits
from subatlas.models.embeddings.four_term import ActivitySimilarities, FourTermModel
from subatlas.models.embeddings.text_space import TextSpace
from subatlas.operations.forget import forget_user
from subatlas.pipeline.plan import BuildPlan
from subatlas.settings import Settings
from subatlas.snapshot.repository import SnapshotRepository
from subatlas.snapshot.vocabulary import encode_names
from tests.support.factories import (
    AtlasWrapper,
    build_test_atlas,
    get_result_names,
    make_count_table,
)
from tests.support.servers import create_test_client
from tests.support.text_encoders import write_synonym_encoder

# Each row has the same users, so only text tells the columns apart.
COUNTRIES = (
    ("france", "paris", "louvre", "brie"),
    ("spain", "madrid", "prado", "manchego"),
    ("italy", "rome", "uffizi", "asiago"),
    ("greece", "athens", "acropolis", "feta"),
    ("norway", "oslo", "munch", "jarlsberg"),
    ("japan", "tokyo", "mori", "sakura"),
)
KINDS = ("country", "capital", "museum", "cheese")
USERS_PER_COUNTRY = 12
# The users of each small subreddit, and its description.
SMALL_SUBREDDITS = {
    "orsay": (["france0", "france1", "france2"], "museum france"),
    "museum": (["france0", "france1"], None),
    "capital": (["outsider"], None),
    "zzz": (["france0", "france1"], None),
}


def list_country_activity():
    return [
        (f"{names[0]}{user}", name, 3)
        for names in COUNTRIES
        for name in names
        for user in range(USERS_PER_COUNTRY)
    ]


def make_description_line(name, description):
    return json.dumps({"display_name": name, "public_description": description, "over18": False})


@pytest.fixture(scope="module")
def atlas(tmp_path_factory):
    directory = tmp_path_factory.mktemp("countries")
    rows = list_country_activity()
    descriptions = {
        name: f"{kind} {names[0]}" if name != names[0] else kind
        for names in COUNTRIES
        for name, kind in zip(names, KINDS, strict=True)
    }
    for name, (users, description) in SMALL_SUBREDDITS.items():
        rows += [(user, name, 1) for user in users]
        descriptions[name] = description
    metadata = "".join(
        make_description_line(name, text) + "\n" for name, text in descriptions.items() if text
    )
    words = [*KINDS, *(names[0] for names in COUNTRIES)]
    return build_test_atlas(
        directory,
        make_count_table(rows),
        metadata,
        plan=BuildPlan(only=["svd"]),
        text_encoder=write_synonym_encoder(directory / "encoder", words),
    )


def test_text_space_is_centred_and_has_a_unit_row_for_each_embedded_subreddit(atlas):
    vectors = atlas.snapshot.open_section(TextSpace).vectors
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(np.ones(24), abs=1e-5)
    assert vectors.mean(axis=0) == pytest.approx(0, abs=0.02)


def test_text_selects_the_answer_among_subreddits_with_the_same_users(atlas):
    for source, target in permutations(COUNTRIES[:3], 2):
        for column in (1, 2, 3):
            response = atlas.analogy([source[column], target[0]], [source[0]])
            assert get_result_names(response)[0] == target[column]


def test_four_term_scores_do_not_depend_on_the_order_of_plus_terms(atlas):
    first, second = (
        {result["subreddit"]: result["score"] for result in response["results"]}
        for response in (
            atlas.analogy(["paris", "spain"], ["france"]),
            atlas.analogy(["spain", "paris"], ["france"]),
        )
    )
    assert first == pytest.approx(second, rel=1e-4)


def test_names_select_the_answer_without_text_vectors():
    names = ["learnPython", "python", "golang", "learn_golang", "golangjobs", "learnmath"]
    model = FourTermModel(encode_names(names), None, has_overlaps=False)
    cosines = np.full((3, 3), 0.3, np.float32)
    activity = ActivitySimilarities(cosines, cosines, cosines[:2], cosines[:2, :1], None)

    features = model.compute_features([0, 1, 2], np.arange(3, 6), activity, np.full(6, 50))

    # A adds 5 trigrams to B: lea, ear, arn, rnp and npy. C has 4. Each denominator is 1 higher.
    assert features["name_a"][0] == pytest.approx([3 / 6, 0, 3 / 6])
    assert features["name_c"][0] == pytest.approx([4 / 5, 4 / 5, 0])
    assert features["name_coverage"][0] == pytest.approx([7 / 9, 4 / 8, 3 / 7])
    assert model.score_features(features).argmax() == 0


def test_margins_compare_with_positive_scores_only():
    matches = ScoredSubreddits(np.arange(5), np.array([2, 8, 0, 4, -1], np.float32))
    assert matches.compute_margins(1, [2, 3, 10]) == pytest.approx(np.log([2, 4, 4]))
    assert matches.compute_margin(0) == 0
    assert matches.exclude_subreddits([0, 3]).compute_margin(1) == UNCONTESTED_MARGIN


def test_small_subreddit_gets_estimated_neighbours(atlas):
    response = create_test_client(atlas).get("/subreddits/orsay/similar").json()
    assert response["estimated"] is True
    assert get_result_names(response)[0] == "louvre"
    assert set(get_result_names(response)) == set(COUNTRIES[0])
    assert {result["shared_users"] for result in response["results"]} == {3}
    assert "estimated" not in atlas.similar("louvre")


def test_match_by_name_alone_needs_shared_users(atlas):
    assert get_result_names(atlas.similar("museum"))[0] == "louvre"
    assert "prado" not in get_result_names(atlas.similar("museum"))
    with pytest.raises(Unsupported, match=r"1 of the 10 users needed\. No other subreddit matches"):
        atlas.similar("capital")


def test_small_subreddit_without_usable_text_raises_unsupported(atlas):
    with pytest.raises(Unsupported, match=r"2 of the 10 users needed\. It has no text vector"):
        atlas.similar("zzz")


def test_small_subreddit_is_not_an_analogy_term(atlas):
    with pytest.raises(Unsupported, match="too small to embed"):
        atlas.analogy(["orsay", "spain"], ["france"])


def test_public_estimate_uses_no_activity_and_survives_publishing(tmp_path):
    rows = list_country_activity()
    rows += [(f"france{user}", "orsay", 1) for user in range(6)]
    descriptions = {name: names[0] for names in COUNTRIES for name in names} | {"orsay": "france"}
    metadata = "".join(make_description_line(*item) + "\n" for item in descriptions.items())
    encoder = write_synonym_encoder(tmp_path / "encoder", [names[0] for names in COUNTRIES])
    private_atlas = build_test_atlas(
        tmp_path,
        make_count_table(rows),
        metadata,
        plan=BuildPlan(only=["svd"]),
        text_encoder=encoder,
        min_audience=5,
    )
    published_directory = private_atlas.publish(tmp_path / "public").atlas.snapshot.directory

    public_results = [
        AtlasWrapper(directory, settings=Settings(min_audience=5), public=True).similar("orsay")[
            "results"
        ]
        for directory in (private_atlas.snapshot.directory, published_directory)
    ]

    assert private_atlas.similar("orsay")["results"][0]["shared_users"] == 6
    # The published atlas has no activity, so equal scores show that public mode reads none.
    assert public_results[0] == public_results[1]
    shared_users = {result["subreddit"]: result["shared_users"] for result in public_results[0]}
    assert shared_users == dict.fromkeys(COUNTRIES[0])


def test_forget_removes_a_name_from_the_text_space(tmp_path):
    descriptions = {name: names[0] for names in COUNTRIES for name in names}
    descriptions["paris"] = "france, moderated by adalovelace"
    metadata = "".join(make_description_line(*item) + "\n" for item in descriptions.items())
    words = ["adalovelace", *(names[0] for names in COUNTRIES)]
    atlas = build_test_atlas(
        tmp_path,
        make_count_table([*list_country_activity(), ("adalovelace", "paris", 1)]),
        metadata,
        plan=BuildPlan(only=["svd"]),
        text_encoder=write_synonym_encoder(tmp_path / "encoder", words),
    )

    def compute_text_cosine(snapshot):
        rows = [snapshot.subreddits.find_index(name) for name in ("paris", "louvre")]
        return np.dot(*snapshot.open_section(TextSpace).vectors[rows])

    assert compute_text_cosine(atlas.snapshot) < 0.9
    forget_user("adalovelace", atlas.settings)
    erased_atlas = AtlasWrapper(SnapshotRepository(atlas.data_directory).get_current())
    assert compute_text_cosine(erased_atlas.snapshot) == pytest.approx(1, abs=1e-3)


def test_command_gives_cause_of_missing_vector(atlas, run_cli, tmp_path):
    assert (
        "3 of the 10 users needed"
        in run_cli("similar", "orsay", "--data", atlas.data_directory).err
    )

    data_directory = shutil.copytree(atlas.data_directory, tmp_path / "data")
    rows = [(user, "orangerie", 1) for user in ["france0", *(f"new{index}" for index in range(39))]]
    (tmp_path / "new.csv").write_text(make_count_table(rows))
    (tmp_path / "about.jsonl").write_text(make_description_line("orangerie", "museum france"))
    subatlas.update([tmp_path / "new.csv", tmp_path / "about.jsonl"], data=data_directory)
    result = run_cli("similar", "orangerie", "--data", data_directory)
    assert "r/orangerie has no svd vector: it is new, or has grown, since the last" in result.err
    assert "too small" not in result.err
    assert result.out.splitlines()[0].endswith("  1 shared user")

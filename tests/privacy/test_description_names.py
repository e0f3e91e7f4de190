"""Account names in subreddits' titles and descriptions reach no published array or public route."""

import shutil

import numpy as np
import pytest

import subatlas
from subatlas.models.embeddings.text_space import TextSpace
from subatlas.models.recommenders.hybrid.model import HybridTextVectors
from subatlas.models.text.encoder import TextVectors
from subatlas.models.topics import TopicIndex
from subatlas.operations.forget import forget_user
from subatlas.pipeline.name_redaction import redact_account_names
from subatlas.pipeline.plan import BuildPlan
from subatlas.query.public_snapshot import make_public
from subatlas.settings import Settings
from subatlas.snapshot.sections import SubredditDetails
from subatlas_loaders.common.terms import hash_word
from subatlas_loaders.store.record_filter import RecordFilter
from tests.support.factories import (
    AtlasWrapper,
    build_test_atlas,
    get_result_names,
    make_count_table,
    make_two_clusters_table,
)
from tests.support.forgetting import open_current_atlas
from tests.support.servers import create_test_client
from tests.support.text_encoders import write_synonym_encoder

ACCOUNT_NAMES = {"fuzzy_yak_2573", "odd-owl-7", "gnu42", "josé_9", "python", "2024"}
DESCRIPTION = (
    "Loaves by Fuzzy\\_Yak\\_2573, shy_emu and u/stranger. See python, formula_1, late_elk"
)
PUBLIC_DESCRIPTION = "Loaves by […], […] and u/[…]. See python, formula_1, late_elk"
EXCLUDED_AUTHOR = "shy_emu"
"""An author in the store, whom the build's filter excludes."""
NAME_WORDS = ("fuzzy", "yak", "2573", "shy", "emu", "stranger")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ask FUZZY_yak_2573.", "Ask […]."),
        ("**fuzzy\\_yak\\_2573**'s\n_gnu42_", "**[…]**'s\n_[…]_"),
        ("(gnu42,odd-owl-7) odd-owl-7-approved odd\\-owl\\-7", "([…],[…]) […]-approved […]"),
        ("由gnu42管理, José_9", "由[…]管理, […]"),
        ("r/u_gnu42 %2Fu%2Fgnu42", "r/u_[…] %2Fu%2F[…]"),
        ("@python compose?to=python /u/anyone", "@[…] compose?to=[…] /u/[…]"),
        ("python-based, since 2024", "python-based, since 2024"),
        ("gnu420, gnu42_fan, a fuzzy yak", "gnu420, gnu42_fan, a fuzzy yak"),
    ],
)
def test_redaction_removes_only_mentions(text, expected):
    assert redact_account_names([text], ACCOUNT_NAMES.intersection) == [expected]


def build_atlas(directory, title, description):
    """Build an atlas in which r/bread has `title` and `description`."""
    authors = ("fuzzy_yak_2573", EXCLUDED_AUTHOR, "python", "formula_1")
    rows = [*((author, "bread", 1) for author in authors), ("baker0", "formula_1", 1)]
    metadata = f'subreddit,title,description\nbread,{title},"{description}"\nrally,,Gravel\n'
    encoder = write_synonym_encoder(directory / "encoder", [*NAME_WORDS, "loaves", "gravel", "elk"])
    record_filter = RecordFilter(excluded_users=frozenset([EXCLUDED_AUTHOR]))
    plan = BuildPlan(record_filter=record_filter, only=["map", "hybrid"])
    inputs = (make_two_clusters_table(), make_count_table(rows), metadata)
    return build_test_atlas(directory, *inputs, plan=plan, text_encoder=encoder)


@pytest.fixture(scope="module")
def atlas(tmp_path_factory):
    return build_atlas(tmp_path_factory.mktemp("names"), "fuzzy_yak_2573's bread", DESCRIPTION)


def read_text_files(published_directory):
    """Return the content of each published file that is derived from descriptions, by path."""
    section_types = (SubredditDetails, TopicIndex, TextVectors, TextSpace, HybridTextVectors)
    contents = {}
    for section_type in section_types:
        paths = list((published_directory / "communities" / section_type.name).iterdir())
        contents |= {path.relative_to(published_directory): path.read_bytes() for path in paths}
    return contents


def test_public_texts_lack_names_and_private_texts_keep_them(atlas, tmp_path):
    assert atlas.subreddit("bread")["description"] == DESCRIPTION
    atlas.publish(tmp_path / "atlas")
    with create_test_client(atlas, subreddits_only=True) as client:
        served_profile = client.get("/subreddits/bread").json()
        assert client.get("/topic?q=fuzzy_yak_2573").json()["results"] == []
    published_atlas = AtlasWrapper(tmp_path / "atlas")
    for profile in (served_profile, published_atlas.subreddit("bread")):
        assert (profile["title"], profile["description"]) == ("[…]'s bread", PUBLIC_DESCRIPTION)

    for path in (tmp_path / "atlas").rglob("*"):
        if path.is_file() and path.parent.name != "encoder.files":  # The test's vocabulary.
            assert b"fuzzy" not in path.read_bytes().lower(), path
    word_hashes = published_atlas.snapshot.open_section(TopicIndex).word_hashes
    assert [word for word in NAME_WORDS if hash_word(word) in word_hashes] == []
    assert get_result_names(published_atlas.topic("loaves"))[0] == "bread"


def test_published_arrays_do_not_depend_on_names_after_update(atlas, tmp_path):
    """The expected atlas is built from texts that never had the names."""
    expected_description = PUBLIC_DESCRIPTION.replace("late_elk", "[…]")
    (tmp_path / "expected").mkdir()
    expected_atlas = build_atlas(tmp_path / "expected", "[…]'s bread", expected_description)
    data_directory = shutil.copytree(atlas.data_directory, tmp_path / "data")
    (tmp_path / "new.csv").write_text(make_count_table([("Late_Elk", "bread", 1)]))
    (tmp_path / "excluded.txt").write_text(EXCLUDED_AUTHOR)
    subatlas.update(
        [tmp_path / "new.csv"], data=data_directory, without_users=tmp_path / "excluded.txt"
    )
    updated_atlas = open_current_atlas(data_directory)
    assert updated_atlas.subreddit("bread")["description"] == DESCRIPTION

    updated_atlas.publish(tmp_path / "actual_atlas")
    expected_atlas.publish(tmp_path / "expected_atlas")
    actual_files = read_text_files(tmp_path / "actual_atlas")
    expected_files = read_text_files(tmp_path / "expected_atlas")
    # The projection of `TextSpace` is fitted at training, so its vectors are checked below.
    differing_paths = [
        path for path in expected_files if actual_files[path] != expected_files[path]
    ]
    assert [path for path in differing_paths if path.parent.name != TextSpace.name] == []
    snapshot = AtlasWrapper(tmp_path / "actual_atlas").snapshot
    text_space = snapshot.open_section(TextSpace)
    text_vectors = snapshot.open_section(TextVectors).get_vectors(slice(len(text_space.vectors)))
    np.testing.assert_allclose(
        text_space.vectors, text_space.project_vectors(text_vectors), atol=1e-5
    )


def test_forget_does_not_restore_other_names_in_text_vectors(atlas, tmp_path):
    data_directory = shutil.copytree(atlas.data_directory, tmp_path / "data")
    forget_user("fuzzy_yak_2573", Settings(data=data_directory))
    erased_atlas = open_current_atlas(data_directory)
    assert erased_atlas.subreddit("bread")["description"].startswith("Loaves by […], shy_emu")
    np.testing.assert_array_equal(
        erased_atlas.snapshot.open_section(TextVectors).vectors,
        atlas.snapshot.open_section(TextVectors).vectors,
    )


def test_public_index_of_snapshot_without_details_has_no_description_words(atlas):
    """Such a snapshot, of format 2, indexed its descriptions with their account names."""
    snapshot = AtlasWrapper(atlas.snapshot.directory).snapshot
    del snapshot.layouts[SubredditDetails.name]
    assert hash_word("loaves") in snapshot.open_section(TopicIndex).word_hashes
    public_hashes = make_public(snapshot, Settings()).open_section(TopicIndex).word_hashes
    assert hash_word("loaves") not in public_hashes
    assert hash_word("bread") in public_hashes

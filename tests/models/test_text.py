"""The comment tokeniser, TF-IDF keywords and word vectors."""

import numpy as np
import polars as pl
import pytest
from gensim.models import KeyedVectors
from sklearn.feature_extraction.text import TfidfVectorizer

from subatlas.arrays import Ints
from subatlas.choices import STEP_NAMES
from subatlas.errors import Unsupported
from subatlas.models.text.keywords import KeywordModel, TextConfig, UserKeywords
from subatlas.models.text.tokens import tokenize_comments
from subatlas.models.text.word_vectors import read_word_vectors
from subatlas.pipeline.plan import BuildPlan
from subatlas_loaders.common.errors import SubatlasError
from tests.support.factories import build_test_atlas, make_comment_line

TEXT_ONLY_PLAN = BuildPlan(skip=set(STEP_NAMES) - {"text"})
BODIES_BY_USER = {
    "ada": "flour flour flour yeast oven today",
    "bob": "flour yeast oven oven today",
    "cy": "engine engine tyres today",
    "di": "engine tyres tyres tyres oven today",
}
COMMENTS = [make_comment_line(user, user, body=body) for user, body in BODIES_BY_USER.items()]


def build_keywords(directory, comments, **settings) -> tuple[KeywordModel, Ints]:
    """Run the `text` step on `comments`. Returns its section, and the users' keyword ids."""
    snapshot = build_test_atlas(
        directory, "".join(comments), plan=TEXT_ONLY_PLAN, **settings
    ).snapshot
    return snapshot.open_section(KeywordModel), snapshot.open_section(UserKeywords).keywords


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The **Bulls** didn't _dunk_", "bulls dunk"),
        ("[recipe](https://example.com/bread) www.example.org/cake youtu.be/abcdef", "recipe"),
        ("&gt; salt &amp;amp; pepper&amp;#x200B;&nbsp;", "salt pepper"),
        (r"ask u/some\_body or /u/Else-Where on r/baking", "ask"),
        ("![gif](giphy|abcdef) crème 12345 menu/drinks", "crème menu drinks"),
        ("a" * 100, ""),
    ],
)
def test_tokenizer_drops_markup_and_stop_words(text, expected):
    assert tokenize_comments(pl.DataFrame({"text": [text]}))["word"].to_list() == expected.split()


def test_user_keyword_order_matches_scikit_learn(tmp_path):
    model, user_keywords = build_keywords(tmp_path, COMMENTS)
    vectorizer = TfidfVectorizer(sublinear_tf=True)
    for user, weights in enumerate(vectorizer.fit_transform(BODIES_BY_USER.values()).toarray()):
        keywords = model.decode_word_ids(user_keywords[user])
        keyword_weights = [weights[vectorizer.vocabulary_[word]] for word in keywords]
        assert keyword_weights == sorted(weights[weights > 0], reverse=True)
    assert model.vectors.shape == (6, 50)


def test_single_author_word_is_not_a_keyword(tmp_path):
    comments = [*COMMENTS, make_comment_line("e", "eve", body="xyzzy xyzzy")]
    model, user_keywords = build_keywords(tmp_path, comments)
    assert model.decode_word_ids(user_keywords[4]) == []


def test_keywords_depend_on_seed_but_not_comment_order_or_batch_size(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    comments = []
    for index in range(600):
        body = " ".join(f"word{word_index}" for word_index in rng.choice(200, 8))
        comments.append(make_comment_line(f"c{index}", f"user{index % 7}", body=body))
    model, user_keywords = build_keywords(tmp_path / "original", comments)
    reseeded_model, _ = build_keywords(tmp_path / "reseeded", comments, seed=1)
    monkeypatch.setattr("subatlas.models.text.sampling.COMMENTS_PER_BATCH", 64)
    reversed_model, reversed_user_keywords = build_keywords(tmp_path / "reversed", comments[::-1])
    array_fields, _ = KeywordModel.get_schema()
    for field in array_fields:
        assert getattr(model, field).tobytes() == getattr(reversed_model, field).tobytes()
    assert user_keywords.tobytes() == reversed_user_keywords.tobytes()
    assert not np.array_equal(model.sampled_keywords, reseeded_model.sampled_keywords)


@pytest.mark.parametrize("body", ["", "the https://example.com"])
def test_build_without_words_marks_text_unavailable(tmp_path, body):
    with pytest.raises(Unsupported, match="need text"):
        build_keywords(tmp_path, [make_comment_line("a", "ada", body=body)])


@pytest.mark.parametrize("name", ["word2vec.txt", "word2vec.bin", "word2vec.bin.gz", "glove.txt"])
def test_pretrained_vectors_keep_dimension_count(tmp_path, name):
    path = tmp_path / name
    pretrained_vectors = KeyedVectors(3)
    pretrained_vectors.add_vectors(["flour", "unused"], [[1, 2, 3], [4, 5, 6]])
    pretrained_vectors.save_word2vec_format(
        str(path), binary="bin" in name, write_header=name.startswith("word2vec")
    )
    model, _ = build_keywords(tmp_path, COMMENTS, word_vectors=path)
    vectors = dict(zip(model.words, model.vectors.tolist(), strict=True))
    assert vectors[b"flour"] == [1, 2, 3]
    assert vectors[b"oven"] == [0, 0, 0]


@pytest.mark.parametrize("content", [None, b"", b"not vectors\n", b"5 2\nflour 1 2\n", b"a 1 2\n"])
def test_invalid_vector_file_error_names_path(tmp_path, content):
    path = tmp_path / "vectors.txt"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(SubatlasError, match=r"vectors\.txt"):
        read_word_vectors(["flour"], path)


def test_user_keywords_use_bounded_comment_sample(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "subatlas.models.text.training.TextConfig", lambda: TextConfig(comments_per_user=6)
    )
    comments = [
        make_comment_line(f"{user}{index}", user, body=f"word{index}")
        for user in ("ada", "bob")
        for index in range(20)
    ]
    model, user_keywords = build_keywords(tmp_path, comments)
    assert len(model.decode_word_ids(user_keywords[0])) == 6

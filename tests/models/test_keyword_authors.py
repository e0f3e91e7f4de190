"""The minimum number of distinct authors of a subreddit's keywords."""

import json
import shutil
from collections import defaultdict

import numpy as np
import pytest

from subatlas.models.text.keywords import KeywordModel
from subatlas.models.topics import TopicIndex
from subatlas.pipeline.plan import BuildPlan
from subatlas.query.atlas import Atlas
from subatlas.query.requests import SubredditRequest, TopicRequest
from subatlas.settings import Settings
from tests.support.factories import build_test_atlas, get_result_names, make_comment_line

EXCLUDED_AUTHORS = ("[deleted]", "AutoModerator")
# (subreddit, author, body). Every word has at least three authors across the subreddits.
POSTS = [
    *(("baking", f"baker{index}", "flour") for index in range(10)),
    *(("baking", f"baker{index}", "yeast " * 50) for index in range(3)),
    *(("baking", f"baker{index}", "engine " * 50) for index in range(2)),
    *(("baking", "baker0", "tyres " * 50) for _ in range(4)),
    ("baking", "[deleted]", "engine"),
    ("baking", "AutoModerator", "engine"),
    *(("rally", f"racer{index}", "engine tyres") for index in range(10)),
    ("diary", "racer0", "flour yeast engine"),
]


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    lines = (
        make_comment_line(f"c{index}", author, subreddit=subreddit, body=body)
        for index, (subreddit, author, body) in enumerate(POSTS)
    )
    plan = BuildPlan(only=("text", "topics"))
    return build_test_atlas(tmp_path_factory.mktemp("keywords"), "".join(lines), plan=plan).snapshot


def test_keywords_require_three_authors_in_every_array(snapshot):
    word_authors = defaultdict(lambda: defaultdict(set))
    for subreddit, author, body in POSTS:
        if author not in EXCLUDED_AUTHORS:
            for word in body.split():
                word_authors[subreddit][word].add(author)
    keyword_model: KeywordModel = snapshot.open_section(KeywordModel)
    topic_index: TopicIndex = snapshot.open_section(TopicIndex)
    keyword_subreddits = topic_index.keyword_subreddits.toarray()
    for index, subreddit in enumerate(snapshot.subreddits.all_names):
        expected = {word for word, authors in word_authors[subreddit].items() if len(authors) >= 3}
        assert set(keyword_model.decode_word_ids(keyword_model.keywords[index])) == expected
        assert set(keyword_model.decode_word_ids(keyword_model.sampled_keywords[index])) == expected
        assert (
            set(keyword_model.decode_word_ids(np.flatnonzero(keyword_subreddits[:, index])))
            == expected
        )
    assert keyword_model.min_keyword_authors == 3


def test_keywords_are_ranked_by_author_count_not_token_count(snapshot):
    keyword_model: KeywordModel = snapshot.open_section(KeywordModel)
    word_ids = keyword_model.keywords[snapshot.subreddits.all_names.index("baking")]
    assert keyword_model.decode_word_ids(word_ids) == ["flour", "yeast"]


@pytest.mark.parametrize(
    ("has_threshold", "is_public", "is_visible"),
    [(True, True, True), (False, False, True), (False, True, False)],
)
def test_public_mode_hides_keywords_built_without_threshold(
    snapshot, tmp_path, has_threshold, is_public, is_visible
):
    directory = shutil.copytree(snapshot.directory, tmp_path / "snapshot")
    if not has_threshold:
        manifest = json.loads((directory / "manifest.json").read_text())
        manifest["facts"]["text"].pop("min_keyword_authors", None)
        (directory / "manifest.json").write_text(json.dumps(manifest))
    atlas = Atlas(directory, settings=Settings(data=tmp_path), public=is_public)
    assert bool(atlas.get_subreddit(SubredditRequest(subreddit="baking"))["keywords"]) == is_visible
    assert get_result_names(atlas.search_topic(TopicRequest(q="flour"))) == (
        ["baking"] if is_visible else []
    )

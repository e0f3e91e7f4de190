"""A build without gensim, which is not installed on Python 3.14."""

import sys

import pytest

from subatlas.errors import Unsupported
from tests.support.factories import build_test_atlas


def test_build_skips_only_steps_that_need_word_vectors(monkeypatch, tmp_path, simulated_lines):
    monkeypatch.setitem(sys.modules, "gensim", None)
    atlas = build_test_atlas(tmp_path, "".join(simulated_lines))
    user = atlas.snapshot.users.get_name(0)
    assert set(atlas.snapshot.manifest.unavailable) == {"encoder", "text", "network"}
    assert len(atlas.recommend(user, k=3)["results"]) == 3
    with pytest.raises(Unsupported, match="need gensim"):
        atlas.recommend(user, model="network")

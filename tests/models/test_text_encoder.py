"""The text encoder: its sources, its configuration, and the build step with its cache."""

import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest

from subatlas.models.text import subreddit_vectors
from subatlas.models.text.encoder import TextEncoder, TextVectors, open_text_encoder
from subatlas.models.text.encoder_source import load_encoder_files
from subatlas.models.text.name_splitting import NameSplitter
from subatlas.models.text.vector_cache import CACHE_DIRECTORY
from subatlas.operations.forget import forget_user
from subatlas.pipeline.build import build_snapshot
from subatlas.pipeline.plan import BuildPlan
from subatlas.pipeline.update import update_snapshot
from subatlas.settings import DEFAULT_TEXT_ENCODER, Settings, load_settings
from subatlas_loaders.common.errors import SubatlasError
from subatlas_loaders.store.ingest import ingest_files
from subatlas_loaders.store.tombstones import Tombstones
from tests.support.factories import (
    AtlasWrapper,
    create_test_store,
    get_result_names,
    make_count_table,
    make_two_clusters_table,
)
from tests.support.forgetting import open_current_atlas
from tests.support.http_files import serve_files
from tests.support.text_encoders import write_synonym_encoder, write_text_encoder

PLAN = BuildPlan(only=["topics"])
WORD_VECTORS = {"east": [3, 0], "north": [0, 4]}
SYNONYM_GROUPS = ["bread loaf", "rally car", "zebulon7 alias", "tea oolong"]
DESCRIPTIONS = "subreddit,description\nbread,Run by Zebulon7\nrally,A fast car\n"
COMMIT = DEFAULT_TEXT_ENCODER.partition("@")[2]

LOAD_SCRIPT = """
import sys
from subatlas.models.text.encoder_source import load_encoder_files
from subatlas_loaders.common.errors import SubatlasError
from subatlas_loaders.common.progress import enable_progress_logging

enable_progress_logging()
for source in sys.argv[1:]:
    try:
        print(load_encoder_files(source).source)
    except SubatlasError as error:
        print(type(error).__name__, error)
"""


@pytest.fixture
def settings(tmp_path):
    """Settings with a tiny encoder, and a store that has two descriptions."""
    return Settings(
        data=create_test_store(tmp_path, make_two_clusters_table(), DESCRIPTIONS),
        text_encoder=write_synonym_encoder(tmp_path / "encoder", SYNONYM_GROUPS),
    )


def get_vector(atlas, name):
    row = atlas.snapshot.subreddits.find_index(name)
    return atlas.snapshot.open_section(TextVectors).get_vectors(row)


def load_from_hub(endpoint, cache_directory, *sources):
    """Load `sources` in a new process, since the Hub's client reads its variables on import."""
    variables = {"HF_ENDPOINT": endpoint, "HF_HOME": str(cache_directory), "HF_HUB_OFFLINE": "0"}
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    command = [sys.executable, "-c", LOAD_SCRIPT, *sources]
    return subprocess.run(
        command, env=environment | variables, capture_output=True, text=True, check=True
    )


@pytest.mark.parametrize(
    ("pooling_config", "expected_vector"),
    [
        (None, [3, 8]),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, [1, 0]),
        ({"pooling_mode_max_tokens": True}, [3, 4]),
        ({"pooling_mode": "lasttoken"}, [0, 1]),
    ],
)
def test_pooling_follows_the_configuration(tmp_path, pooling_config, expected_vector):
    source = write_text_encoder(tmp_path, WORD_VECTORS, input_names=["input_ids"])
    if pooling_config:
        (tmp_path / "1_Pooling").mkdir()
        (tmp_path / "1_Pooling/config.json").write_text(json.dumps(pooling_config))
    vectors = TextEncoder(load_encoder_files(source)).encode(["East north north", ""])
    assert vectors[0] == pytest.approx(expected_vector / np.linalg.norm(expected_vector))
    assert not vectors[1].any()


def test_query_prompt_is_added_to_queries_only(tmp_path):
    source = write_text_encoder(tmp_path, WORD_VECTORS)
    (tmp_path / "config_sentence_transformers.json").write_text('{"prompts": {"query": "north "}}')
    encoder = TextEncoder(load_encoder_files(source))
    assert encoder.encode_query("east") == pytest.approx([0.6, 0.8])
    assert encoder.encode(["east"])[0] == pytest.approx([1, 0])


@pytest.mark.parametrize(
    ("name", "description", "expected_text"),
    [
        ("stopsmoking", "", "stop smoking"),
        ("NBADraft_2", "", "NBA Draft 2"),
        ("kittens", "", "kittens"),
        ("stopmemes", "", "stop memes"),
        ("skyrim", "", "sky rim"),
        ("skyrim", "All about Skyrim", "skyrim"),
        ("stopxyzzy", "", "stopxyzzy"),
    ],
)
def test_name_is_split_into_words(name, description, expected_text):
    words = ["stop", "smoking", "kit", "tens", "kitten", "sky", "rim"]
    token_ids = {word: index for index, word in enumerate(words)}
    splitter = NameSplitter.from_vocabulary(token_ids, ["DankMemes", "cat_memes", "OldMemes"])
    assert " ".join(splitter.split_name(name, description)) == expected_text


def test_empty_variable_disables_the_encoder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SUBATLAS_TEXT_ENCODER")
    assert load_settings().text_encoder == DEFAULT_TEXT_ENCODER
    (tmp_path / "subatlas.toml").write_text('text_encoder = "owner/name"')
    assert load_settings().text_encoder == "owner/name"
    monkeypatch.setenv("SUBATLAS_TEXT_ENCODER", "")
    assert load_settings().text_encoder == ""


def test_hub_model_is_downloaded_once_and_errors_are_classified(tmp_path):
    write_text_encoder(tmp_path / "encoder", WORD_VECTORS)
    repository_id = DEFAULT_TEXT_ENCODER.partition("@")[0]
    file_names = ["model.onnx", "tokenizer.json"]
    with serve_files() as server:
        server.extra_headers = {"X-Repo-Commit": COMMIT}
        siblings = [{"rfilename": name} for name in file_names]
        server.files = {
            f"/api/models/{repository_id}/revision/{COMMIT}": json.dumps(
                {"id": repository_id, "sha": COMMIT, "siblings": siblings}
            ).encode(),
            "/api/models/owner/torch/revision/v1": b'{"id": "owner/torch", "siblings": []}',
        }
        for name in file_names:
            content = (tmp_path / "encoder" / name).read_bytes()
            server.files[f"/{repository_id}/resolve/{COMMIT}/{name}"] = content
        server.faults["/api/models/owner/down/revision/main"] = [503]
        sources = [*[DEFAULT_TEXT_ENCODER] * 2, "owner/typo", "owner/torch@v1", "owner/down"]
        result = load_from_hub(server.url, tmp_path / "hub", *sources)
    first, second, unknown, not_onnx, unavailable = result.stdout.splitlines()
    assert first == second == DEFAULT_TEXT_ENCODER
    assert result.stderr.count("Downloading the text encoder") == 1
    assert sum(f"{repository_id}/revision" in path for _, path, _ in server.requests) == 1
    assert unknown.startswith("SubatlasError text_encoder 'owner/typo'") and "404" in unknown
    assert not_onnx.startswith("SubatlasError") and "has no model.onnx" in not_onnx
    assert unavailable.startswith("Unsupported") and "HTTP 503" in unavailable


def test_unreachable_hub_makes_the_step_unsupported(tmp_path):
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{unlistening_socket.getsockname()[1]}"
        result = load_from_hub(endpoint, tmp_path, DEFAULT_TEXT_ENCODER)
    assert result.stdout.startswith("Unsupported") and "matches words only" in result.stdout


def test_invalid_encoder_fails_the_build(tmp_path, settings):
    (tmp_path / "encoder/model.onnx").write_bytes(b"truncated")
    for source, expected_message in [
        ("./missing", "is not a directory"),
        (str(tmp_path), "has no model.onnx"),
        (settings.text_encoder, "cannot be run as a text encoder"),
    ]:
        with pytest.raises(SubatlasError, match=expected_message):
            build_snapshot(settings.model_copy(update={"text_encoder": source}), PLAN)


def test_cache_is_keyed_by_text_and_encoder(tmp_path, settings, monkeypatch):
    encoded_counts = []
    encode_in_threads = subreddit_vectors._encode_in_threads

    def count_and_encode(encoder, texts):
        encoded_counts.append(len(texts))
        return encode_in_threads(encoder, texts)

    monkeypatch.setattr(subreddit_vectors, "_encode_in_threads", count_and_encode)
    build_snapshot(settings, PLAN)
    cached_atlas = AtlasWrapper(build_snapshot(settings, PLAN))
    assert encoded_counts == [8]
    assert get_vector(cached_atlas, "rally").tolist() == [0, 1, 0, 0]

    next((settings.data / CACHE_DIRECTORY).iterdir()).write_bytes(b"damaged")
    build_snapshot(settings, PLAN)
    write_synonym_encoder(tmp_path / "encoder", SYNONYM_GROUPS[::-1])
    assert get_vector(AtlasWrapper(build_snapshot(settings, PLAN)), "rally")[2] == 1
    assert encoded_counts == [8, 8, 8]


def test_encoded_rows_are_bounded(monkeypatch):
    monkeypatch.setattr(subreddit_vectors, "LARGEST_COUNT", 1)
    monkeypatch.setattr(subreddit_vectors, "MAX_ENCODED_COUNT", 3)
    names = ["large", "small", "described", "overflow", "appended"]
    user_counts = np.array([50, 3, 2, 1, 10])
    rows = subreddit_vectors.select_encoded_rows(user_counts, {2: "text", 3: "text"})
    assert [names[row] for row in rows] == ["large", "appended", "described"]


def test_update_and_published_atlas_use_the_stored_encoder(tmp_path, settings):
    build_snapshot(settings, PLAN)
    (tmp_path / "encoder/model.onnx").unlink()
    new_path = tmp_path / "new.csv"
    new_path.write_text(make_count_table((f"drinker{index}", "tea", 3) for index in range(12)))
    ingest_files([new_path], settings.data)
    atlas = AtlasWrapper(update_snapshot(settings))
    assert get_result_names(atlas.topic("oolong")) == ["tea"]

    atlas.publish(tmp_path / "public")
    assert get_result_names(AtlasWrapper(tmp_path / "public").topic("oolong")) == ["tea"]
    assert str(tmp_path) not in (tmp_path / "public/manifest.json").read_text()


def test_forget_erases_a_name_from_the_vectors_and_the_cache(tmp_path, settings):
    atlas = AtlasWrapper(build_snapshot(settings, PLAN))
    name_vector = open_text_encoder(atlas.snapshot).encode_query("zebulon7")
    assert get_result_names(atlas.topic("alias")) == ["bread"]
    Tombstones(settings.data).add_user("Zebulon7")
    assert get_result_names(atlas.topic("zebulon7")) == []
    with pytest.raises(SubatlasError, match="before the last `forget`"):
        atlas.publish(tmp_path / "public")

    forget_user("Zebulon7", settings)
    atlas = open_current_atlas(settings.data)
    assert get_vector(atlas, "bread").tolist() == [1, 0, 0, 0]
    assert get_result_names(atlas.topic("alias")) == []
    cached_vectors = np.load(next((settings.data / CACHE_DIRECTORY).iterdir()))["vector"]
    assert len(cached_vectors) == 7
    assert not (cached_vectors @ name_vector).any()

"""`forget` removes a name wherever it refers to the user, and removes nothing else."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

from subatlas.api.reloader import AtlasReloader
from subatlas.models.embeddings.analogy import AnalogyConfig, AnalogySolver
from subatlas.models.text.keywords import KeywordModel
from subatlas.operations.forget import forget_user
from subatlas.pipeline.build import build_snapshot
from subatlas.pipeline.plan import BuildPlan
from subatlas.query.requests import StatusRequest
from subatlas.settings import Settings
from subatlas_loaders.store.manifest import REJECTED_FILE, Store
from subatlas_loaders.store.tombstones import WITHHELD, Tombstones
from tests.support.factories import (
    AtlasWrapper,
    build_test_atlas,
    create_test_store,
    make_comment_line,
    make_count_table,
)
from tests.support.forgetting import (
    FAST_PLAN,
    FORGOTTEN_USER,
    FORGOTTEN_USER_RECORDS,
    MODEL_STEPS,
    OTHER_USER_RECORDS,
    find_files_with_name,
    open_current_atlas,
)
from tests.support.servers import run_server_process

TEXT_PLAN = BuildPlan(skip=MODEL_STEPS)


def get_keywords(atlas):
    """Return the keywords of the subreddit nba and of the user fan1."""
    return set(atlas.subreddit("nba")["keywords"]) | set(atlas.user("fan1")["keywords"])


def create_comments(body):
    """Return one comment with the text `body` from each of 12 users."""
    return "".join(make_comment_line(f"c{index}", f"fan{index}", body=body) for index in range(12))


@pytest.mark.parametrize("name", ["Zebulon", "zebulon_quux", "Zebulon-quux", "77zebulon", "zeb7_x"])
def test_name_tokens_are_not_keywords_after_tombstone_erasure_or_rebuild(tmp_path, name):
    before = build_test_atlas(
        tmp_path, create_comments(f"ask {name} about basketball"), plan=TEXT_PLAN
    )
    settings = Settings(data=tmp_path / "data")
    words = sorted(get_keywords(before))
    assert any("zeb" in word for word in words)
    Tombstones(settings.data).add_user(name)
    assert before.visibility.forgotten_users.compute_keyword_mask(words) == [
        word not in ("ask", "basketball") for word in words
    ]
    forget_user(name, settings)
    assert get_keywords(open_current_atlas(settings.data)) == {"ask", "basketball"}
    rebuilt = AtlasWrapper(build_snapshot(settings, TEXT_PLAN)).snapshot.open_section(KeywordModel)
    assert set(rebuilt.words.tolist()) == {b"ask", b"basketball"}


def test_next_build_restores_ordinary_word_of_name(tmp_path):
    settings = Settings(data=create_test_store(tmp_path, create_comments("the_cat feeds the cat")))
    forget_user("the_cat", settings)
    atlas = AtlasWrapper(build_snapshot(settings, TEXT_PLAN))
    assert b"cat" in atlas.snapshot.open_section(KeywordModel).words
    assert forget_user("the_cat", settings).snapshot_count == 0
    assert atlas.visibility.forgotten_users.compute_keyword_mask(["cat"]) == [False]
    Tombstones(settings.data).add_user("cat_99")
    assert atlas.visibility.forgotten_users.compute_keyword_mask(["cat"]) == [True]


@pytest.mark.parametrize(
    ("name", "mentions", "unrelated_text"),
    [
        (
            "python",
            "u/Python reddit.com/user/python/posts /r/u_python @python ?to=python %2Fu%2Fpython",
            "I love python, r/python, menu/python, u/python_fan, u/python-fan",
        ),
        (
            "the_cat",
            r"The_Cat the\_cat _the_cat_ /user/the_cat r/u_the_cat the_cat-like",
            "the cat, the_cat_flap, feed_the_cat, the_cats",
        ),
    ],
)
def test_only_mentions_are_redacted_from_text(tmp_path, name, mentions, unrelated_text):
    bodies = [*mentions.split(), unrelated_text]
    for index, body in enumerate(bodies):
        data_directory = create_test_store(
            tmp_path / str(index), make_comment_line("a", "ann", body=body)
        )
        forget_user(name, Settings(data=data_directory))
        (text,) = pl.read_parquet(Store(data_directory).list_record_files())["text"]
        assert text == body if body == unrelated_text else WITHHELD in text


@pytest.mark.parametrize("name", ["null", "author", "line", "nba"])
@pytest.mark.parametrize("forgotten_first", [False, True])
def test_rejected_lines_of_other_users_are_kept(tmp_path, name, forgotten_first):
    other_user_line = '{"author": "ann", "edited": null, "subreddit": "nba", "cut'
    settings = Settings(data=tmp_path / "data")
    if forgotten_first:
        forget_user(name, settings)
    store = Store(
        create_test_store(
            tmp_path, f'{OTHER_USER_RECORDS}{other_user_line}\n{{"author": "{name}", "cut\n'
        )
    )
    forget_user(name, settings)
    rejected_text = (store.get_part_directory(store.parts[0]) / REJECTED_FILE).read_text()
    contents = (json.loads(line).get("content") for line in rejected_text.splitlines())
    assert list(filter(None, contents)) == [other_user_line]


def test_mention_is_redacted_from_rejected_line(tmp_path):
    lines = [
        f'{{"author": "ann", "body": "hi{separator}{FORGOTTEN_USER}' for separator in (" ", r"\n")
    ]
    data_directory = create_test_store(tmp_path, create_comments("hello") + "\n".join(lines) + "\n")
    forget_user(FORGOTTEN_USER, Settings(data=data_directory))
    assert find_files_with_name(data_directory) == []


@pytest.mark.parametrize(("author", "is_withheld"), [("reddit", True), ("bob", False)])
def test_table_with_forgotten_name_in_path_is_replaced_on_reingest(tmp_path, author, is_withheld):
    table_path = tmp_path / "reddit_2023.csv"
    settings = Settings(data=tmp_path / "data")
    table_path.write_text(make_count_table([(author, "nba", 1), ("ada", "nba", 3)]))
    create_test_store(tmp_path, table_path)
    forget_user("reddit", settings)
    assert Store(settings.data).parts[0].source == (WITHHELD if is_withheld else str(table_path))
    table_path.write_text(
        make_count_table([(author, "nba", 1), ("ada", "nba", 3), ("cy", "nba", 2)])
    )
    create_test_store(tmp_path, table_path)
    assert AtlasWrapper(build_snapshot(settings, FAST_PLAN)).status()["comments"] == (
        5 if is_withheld else 6
    )


def test_pinned_server_hides_user_without_data_option(tmp_path):
    snapshot_directory = build_test_atlas(
        tmp_path, OTHER_USER_RECORDS + FORGOTTEN_USER_RECORDS, plan=FAST_PLAN
    ).snapshot.directory
    with run_server_process("serve", "--snapshot", snapshot_directory) as server:
        url = f"{server.address}/users/{FORGOTTEN_USER}"
        assert httpx.get(url).status_code == 200
        Tombstones(tmp_path / "data").add_user(FORGOTTEN_USER)
        assert httpx.get(url).status_code == 404


def test_pinned_server_reloads_erased_revision(tmp_path):
    snapshot_directory = build_test_atlas(
        tmp_path, OTHER_USER_RECORDS + FORGOTTEN_USER_RECORDS, plan=FAST_PLAN
    ).snapshot.directory
    settings = Settings(data=tmp_path / "data")
    reloader = AtlasReloader(Settings(data=tmp_path / "elsewhere"), snapshot_directory)
    build_snapshot(settings, FAST_PLAN)
    forget_user(FORGOTTEN_USER, settings)
    reloader.reload_if_changed()
    assert reloader.atlas.id == f"{snapshot_directory.name}.r000001"
    assert reloader.atlas.get_status(StatusRequest())["users"] == 6


@pytest.mark.parametrize("name", [FORGOTTEN_USER, "nobody"])
def test_newer_snapshot_format_aborts_erasure(tmp_path, run_cli, name):
    manifest_path = (
        build_test_atlas(
            tmp_path, OTHER_USER_RECORDS + FORGOTTEN_USER_RECORDS, plan=FAST_PLAN
        ).snapshot.directory
        / "manifest.json"
    )
    manifest_path.write_text(json.dumps(json.loads(manifest_path.read_text()) | {"format": 99}))
    paths_before = find_files_with_name(Path("data"))
    result = run_cli("forget", name, "--data", "data")
    assert result.status == 1
    assert "Upgrade" in result.err
    assert find_files_with_name(Path("data")) == paths_before


def test_corrupt_snapshot_is_reported_and_others_are_erased(tmp_path, run_cli):
    corrupt_directory = build_test_atlas(
        tmp_path, OTHER_USER_RECORDS + FORGOTTEN_USER_RECORDS, plan=FAST_PLAN
    ).snapshot.directory
    build_snapshot(Settings(data=tmp_path / "data"), FAST_PLAN)
    unrelated_directory = corrupt_directory.parent / "notes"
    unrelated_directory.mkdir()
    (corrupt_directory / "manifest.json").write_text("{")
    result = run_cli("forget", FORGOTTEN_USER, "--data", "data")
    assert result.status == 1
    assert corrupt_directory.name in result.err
    assert unrelated_directory.exists()
    assert {path.parents[2] for path in find_files_with_name(tmp_path / "data")} == {
        corrupt_directory
    }


def test_subreddit_without_users_scores_zero():
    """`forget` can leave a subreddit with a vector but no users."""
    vectors = np.array([[1, 0], [0.8, 0.6], [0.6, 0.8]], np.float32)
    user_counts = np.array([9, 5, 0])
    cosines = csr_array(vectors @ vectors.T)
    config = AnalogyConfig()
    peers = csr_array(cosines - np.eye(3, dtype=np.float32))
    analogies = AnalogySolver(vectors, cosines, peers, user_counts, 1, config)
    for plus, minus in (([0], []), ([0], [1]), ([2], [0])):
        matches = analogies.solve_analogy(plus, minus)
        scores = matches.scores
        assert matches.subreddits.tolist() == [0, 1, 2]
        assert np.isfinite(scores).all()
        assert scores[2] == 0


INTERRUPT_SCRIPT = """
import signal, time
import subatlas.cli, subatlas.operations.forget

class InterruptOnDelete:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

def interrupt_twice(*_):  # As Polars does while it reads or writes Parquet.
    try:
        raise KeyboardInterrupt
    finally:
        signal.raise_signal(signal.SIGINT)
        print("cleaned up")

def interrupt_in_finaliser(*_):
    try:
        InterruptOnDelete()
        time.sleep(20)
    finally:
        print("cleaned up")

signal.signal(signal.SIGINT, signal.default_int_handler)
subatlas.operations.forget.erase_forgotten_users = {}
subatlas.cli.main()
"""


@pytest.mark.parametrize("function_name", ["interrupt_twice", "interrupt_in_finaliser"])
def test_sigint_runs_cleanup_without_traceback(tmp_path, function_name):
    command = [
        sys.executable,
        "-c",
        INTERRUPT_SCRIPT.format(function_name),
        "forget",
        FORGOTTEN_USER,
        "--data",
        tmp_path,
    ]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    assert process.returncode == 128 + signal.SIGINT
    assert process.stdout == "cleaned up\n"
    assert "Traceback" not in process.stderr


def test_later_ingest_redacts_forgotten_name(tmp_path):
    data_directory = create_test_store(tmp_path, make_comment_line("a", "zorblax"))
    forget_user("zorblax", Settings(data=data_directory))
    create_test_store(tmp_path, make_comment_line("b", "ada", body="ask u/zorblax"))
    assert pl.read_parquet(Store(data_directory).list_record_files())["text"].to_list() == [
        "ask u/[…]"
    ]

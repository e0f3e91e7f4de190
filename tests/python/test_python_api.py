"""The Python API end to end: the manual's examples, `Local` against `Client`, and frame input."""

import doctest
import io
import json
import subprocess
import sys
import tempfile
from hashlib import sha256
from importlib.metadata import version

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import subatlas
from tests.support.factories import make_two_clusters_table
from tests.support.paths import REPOSITORY_ROOT
from tests.support.servers import run_server_process

DOCS_DIRECTORY = REPOSITORY_ROOT / "docs"


@pytest.fixture(scope="module")
def data_directory(simulated_atlas):
    return simulated_atlas.snapshot.directory.parents[1]


@pytest.fixture(scope="module")
def server_url(data_directory):
    with run_server_process("serve", "--data", data_directory, stderr=subprocess.DEVNULL) as server:
        yield server.address


def test_manual_examples_pass(data_directory, server_url):
    results = doctest.testfile(
        str(DOCS_DIRECTORY / "python.md"),
        module_relative=False,
        globs={"data": data_directory, "url": server_url},
    )
    assert results.failed == 0
    assert results.attempted > 5


def test_local_and_client_return_equal_frames(simulated_atlas, data_directory, server_url):
    user_name = f"u/{simulated_atlas.snapshot.users.get_name(2)}"
    for run_query in (
        lambda source: source.recommend(user_name, k=200, model="knn", exclude="nba"),
        lambda source: source.recommend(user_name, likes={"nba": 50}),
        lambda source: source.recommend_for(["nba", "nowhere"]),
        lambda source: source.similar("r/nba", method="pca"),
        lambda source: source.analogy("nba", "nfl", k=3),
        lambda source: source.axis(["nba", "chicago"], ["nfl", "nfl"]),
        lambda source: source.search("chi"),
        lambda source: source.recommend_for(details=True, max_users=300),
        lambda source: source.similar("nba", k=3, offset=2, include_sensitive=True, details=True),
        lambda source: source.topic("chicago"),
        lambda source: source.map(),
        lambda source: source.clusters(resolution=2),
        lambda source: source.overlap("nba", "chicago"),
        lambda source: source.subreddit("r/nba"),
        lambda source: source.user(user_name),
        lambda source: source.similar_users(user_name),
        lambda source: source.status(),
    ):
        local_frame = run_query(subatlas.open(data_directory))
        remote_frame = run_query(subatlas.Client(server_url))
        assert len(local_frame)
        assert_frame_equal(local_frame, remote_frame)
        assert local_frame.attrs == remote_frame.attrs


def test_local_and_client_raise_same_errors(data_directory, server_url):
    for source in (subatlas.open(data_directory), subatlas.Client(server_url)):
        with pytest.raises(subatlas.UnknownName):
            source.user("..")
        with pytest.raises(subatlas.UnknownName):
            source.recommend_for({"nowhere": 2})
        with pytest.raises(subatlas.BadQuestion):
            source.similar("nba", k=0)
        with pytest.raises(subatlas.BadQuestion):
            source.similar("nba", method="magic")
        with pytest.raises(subatlas.Unsupported):
            source.recommend_for("nba", model="network")


def test_example_notebook_produces_figure(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    notebook = json.loads((DOCS_DIRECTORY / "study.ipynb").read_text())
    namespace = {}
    for notebook_cell in notebook["cells"]:
        if notebook_cell["cell_type"] == "code":
            exec("".join(notebook_cell["source"]), namespace)
    assert {"nba", "nfl"} <= set(namespace["figure"].table["subreddit"])
    assert namespace["teams"].subreddit[0] == "chicagobulls"
    assert 0 < namespace["reciprocity"] < 1


def test_frame_round_trips_through_ingest_build_update_and_evaluate(tmp_path, capsys):
    table = pd.read_csv(io.StringIO(make_two_clusters_table()))
    # A categorical index and a column of mixed types, which ingest must tolerate.
    indexed_table = table.astype({"subreddit": "category"}).set_index(["author", "subreddit"])
    indexed_table["edited"] = [False, 1.5, "x"] * (len(table) // 3) + [None] * (len(table) % 3)
    silent_options = {"data": tmp_path, "progress": False}
    assert subatlas.ingest(indexed_table, **silent_options).kept == len(table)
    assert subatlas.ingest(table[::-1], **silent_options).kept == 0

    atlas = subatlas.build(only="svd", extra_bots=["u/Ada"], **silent_options)
    matrix, user_names, subreddit_names = atlas.activity()
    expected = table[table.author != "ada"].pivot(index="author", columns="subreddit")["count"]
    expected_counts = expected.fillna(0).loc[user_names, subreddit_names].to_numpy()
    assert (matrix.toarray() == expected_counts).all()
    vectors = atlas.vectors("svd")
    bread_vector = vectors.loc["bread"]
    assert bread_vector @ vectors.loc["pastry"] > bread_vector @ vectors.loc["rally"]
    assert "RemindMeBot" in atlas.status().settings[0]["bots"]
    assert capsys.readouterr().err == ""

    new_activity = pd.DataFrame({"user": ["new"], "subreddit": ["bread"]})
    assert "new" in subatlas.update(new_activity, data=tmp_path).activity().users
    assert "Published" in capsys.readouterr().err

    # The build excluded ada as a bot, so she is not scored: her row would be a miss.
    test_path = tmp_path / "t.csv"
    test_path.write_text("user,subreddit\nnew,baking\nnew,pastry\nnew,sourdough\nada,rally\n")
    scores = subatlas.evaluate(test=test_path, **silent_options)
    assert scores.loc["jaccard", "precision@1"] == 1
    cases_path = tmp_path / "cases.csv"
    cases_path.write_text("bread,+,baking,pastry\n")
    assert subatlas.evaluate(analogies=cases_path, **silent_options).loc["svd", "top5"] == 1


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"since": 2023}, "a date"),
        ({"subredits": "a"}, "`subreddits`"),
        ({"subreddits": []}, "no names"),
    ],
)
def test_invalid_build_keyword_raises_bad_question(tmp_path, options, expected_message):
    with pytest.raises(subatlas.BadQuestion, match=expected_message):
        subatlas.build(tmp_path, **options)


def test_status_reports_version_seed_and_input_checksum(data_directory, simulated_dump_path):
    (status,) = subatlas.open(data_directory).status().to_dict("records")
    assert status["version"] == version("subatlas")
    assert status["settings"]["seed"] == 0
    assert status["inputs"][0]["sha256"] == sha256(simulated_dump_path.read_bytes()).hexdigest()


def test_import_loads_no_large_library():
    script = "import subatlas, sys; print({'numpy', 'pandas', 'httpx'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"

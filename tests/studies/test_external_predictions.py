"""External predictions, model selection, cutoffs, and the files that an evaluation writes."""

import bz2
import json
from math import log2
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import zstandard
from scipy.sparse import csr_array
from sklearn.metrics import ndcg_score

import subatlas
from subatlas.errors import BadQuestion
from subatlas.studies.evaluation.metrics import (
    Cutoffs,
    GroundTruth,
    compute_bootstrap_intervals,
    compute_ranking_metrics,
)
from subatlas.studies.evaluation.prediction_reader import read_predictions
from subatlas_loaders.common.errors import InvalidInputError
from subatlas_loaders.readers.exports import is_export
from subatlas_loaders.store.tombstones import Tombstones
from tests.support.factories import create_test_store, make_count_table, make_two_clusters_table

TEST_ROWS = [
    ("ada", "sourdough", 2),
    ("ada", "unseen", 1),
    ("ada", "bread", 1),  # Not new to her.
    ("baker0", "rally", 3),
    ("baker1", "karting", 1),
    ("newcomer", "rally", 1),
]
PREDICTIONS = """user,rank,subreddit
u/ADA,5,unseen
ada,1,bread
ada,2,nowhere
ada,3,r/Sourdough
ada,4,sourdough
baker0,1,rally
racer0,1,bread
stranger,1,bread
"""
ADA_NDCG = (1 / log2(3) + 1 / log2(4)) / (1 + 1 / log2(3))
"""Her list becomes nowhere, sourdough, unseen."""


@pytest.fixture
def data_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("later.csv").write_text(make_count_table(TEST_ROWS))
    Path("mine.csv").write_text(PREDICTIONS)
    return create_test_store(tmp_path, make_two_clusters_table())


def test_predictions_match_worked_example(data_directory):
    frame = subatlas.evaluate(
        data_directory,
        test="later.csv",
        predictions="mine.csv",
        model="popularity",
        cutoff=3,
        per_user="users.csv",
    )
    assert frame.index.tolist() == ["mine.csv", "popularity"]
    assert frame.loc["mine.csv", ["ndcg@3", "recall@3", "precision@3"]].tolist() == pytest.approx(
        [(ADA_NDCG + 1) / 3, 2 / 3, (2 / 3 + 1 / 3) / 3]
    )
    assert frame.attrs["predictions"]["mine.csv"] == {
        "rows": 8,
        "unknown_users": 1,
        "unscored_users": 1,
        "missing_users": 1,
        "short_lists": 1,
        "duplicate_rows": 1,
        "already_known_rows": 1,
        "blocked_rows": 0,
        "unknown_subreddits": 1,
        "unknown_subreddit_rows": 1,
    }
    covered = frame.attrs["covered"]
    assert covered["models"]["mine.csv"]["ndcg@3"] == pytest.approx((ADA_NDCG + 1) / 2)

    ndcg = pd.read_csv("users.csv").pivot_table("ndcg@3", "user", "model")
    assert ndcg["mine.csv"].to_dict() == pytest.approx({"ada": ADA_NDCG, "baker0": 1, "baker1": 0})
    differences = ndcg["mine.csv"] - ndcg["popularity"]
    (pair,) = frame.attrs["differences"]
    assert pair["means"]["ndcg@3"] == pytest.approx(differences.mean())
    # A resample repeats one of three users with probability 1/27, which is above 2.5%.
    assert pair["intervals"]["ndcg@3"] == pytest.approx([differences.min(), differences.max()])
    assert not (data_directory / "evaluations").exists()


def test_split_round_trip_reproduces_built_in_model(data_directory, run_cli):
    command = ("evaluate", "recommendations", "--test", "later.csv", "--data", data_directory)
    written = run_cli(*command, "--write-split", "split")
    assert "3 test users" in written.out
    assert "Building hybrid" not in written.err
    assert sorted(pl.read_csv("split/test.csv").rows()) == sorted(TEST_ROWS[:2] + TEST_ROWS[3:5])

    run_cli("ingest", "split/train.csv")
    run_cli("build", "--only", "jaccard")
    run_cli("recommend", "--all", "--model", "jaccard", "-k", 25, "--out", "all.csv.xz")
    output = run_cli(*command, "--model", "jaccard", "--predictions", "all.csv.xz", "--json")
    result = json.loads(output.out, parse_constant=pytest.fail)
    assert list(result["models"]) == ["all.csv.xz", "jaccard"]
    assert result["models"]["all.csv.xz"] == result["models"]["jaccard"]
    assert result["differences"][0]["intervals"]["ndcg@10"] == [0, 0]
    assert "Building hybrid" not in output.err


def test_forgotten_user_and_blocked_subreddit_are_in_no_file(data_directory, run_cli, monkeypatch):
    Tombstones(data_directory).add_user("ada")  # The store still has her records.
    monkeypatch.setenv("SUBATLAS_BLOCKED", "rally")
    output = run_cli(
        *("evaluate", "recommendations", "--test", "later.csv", "--data", data_directory),
        *("--model", "none", "--predictions", "mine.csv"),
        *("--write-split", "split", "--per-user", "users.csv"),
    ).out
    assert "All: 2 users" in output
    assert "1  rows for a blocked subreddit" in output
    for path in ("split/train.csv", "split/test.csv", "users.csv"):
        text = Path(path).read_text()
        assert "baker1" in text
        assert "ada" not in text
        assert "rally" not in text
    # `ingest DIR` skips the files that subatlas wrote.
    assert is_export(Path("users.csv"), Path("users.csv").read_bytes())


def test_internal_indices_are_rejected(data_directory):
    frame = pd.DataFrame({"user": ["ada"], "item": [7], "score": [0.5]})
    with pytest.raises(InvalidInputError, match="no row with a known subreddit"):
        subatlas.evaluate(data_directory, test="later.csv", predictions=frame, model="none")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "none"}, "nothing to score"),
        ({"model": "svd"}, "takes 'hybrid'"),
        ({"cutoff": 0}, "must be 1 or more"),
        ({"predictions": {"hybrid": "a.csv"}}, "two models are named hybrid"),
        ({"predictions": "a.csv", "per_user": "./a.csv"}, "would overwrite the input"),
        ({"per_user": "a.txt"}, "Cannot infer the format"),
        ({"vectors": "a.txt"}, "only with `analogies`"),
    ],
)
def test_invalid_options_are_rejected_before_training(tmp_path, options, message):
    with pytest.raises(BadQuestion, match=message):
        subatlas.evaluate(tmp_path, test="absent.csv", **options)


def test_each_cutoff_matches_scikit_learn():
    rng = np.random.default_rng(0)
    scores = rng.random((30, 60))
    relevant_mask = rng.random((30, 60)) < 0.3
    truth = GroundTruth(np.arange(30), csr_array(relevant_mask), relevant_mask.sum(axis=1))
    metrics = compute_ranking_metrics(np.argsort(-scores), truth, Cutoffs.from_option([40, 2]))
    for k in (40, 2):
        assert metrics[f"ndcg@{k}"].mean() == pytest.approx(ndcg_score(relevant_mask, scores, k=k))


def test_bootstrap_ignores_missing_values():
    scores = pd.DataFrame({"x": [7.0, np.nan] * 20})
    assert compute_bootstrap_intervals(scores, seed=0) == {"x": [7, 7]}


CLEAN_TABLE = b"user,subreddit,score\nada,nba,0.5\n007,null,2\n"


@pytest.mark.parametrize(
    "source",
    [
        zstandard.compress(CLEAN_TABLE),
        bz2.compress(CLEAN_TABLE),
        "Run 3\r\n\r\nScore;Item ID;Author\r\n0,5;r/NBA;u/Ada\r\n;;\r\n2;null;007".encode("utf-16"),
        b",user,subreddit,rank,score\n0,ada,nba,-0.5,9\n1,007,null,-2,9\n",
        pd.DataFrame({"user": ["ada", "007"], "subreddit": ["nba", "null"], "score": [0.5, 2]}),
        pl.DataFrame({"user": ["ada", "007"], "subreddit": ["nba", "null"], "score": [0.5, 2.0]}),
    ],
    ids=["zstd", "bzip2", "spreadsheet", "rank and score", "pandas", "polars"],
)
def test_reader_accepts_saved_variants(tmp_path, source):
    if isinstance(source, bytes):
        (tmp_path / "table").write_bytes(source)
        source = tmp_path / "table"
    columns = [list(column) for column in read_predictions(source, "frame")]
    assert columns == [["ada", "007"], ["nba", "null"], [-0.5, -2]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"ada,nba,1\n", "no header with the columns user, subreddit, and rank or score"),
        (b"user,subreddit,score\n", "no predictions"),
        (b"user,subreddit,score\nada,nba,1\nada,nfl,nan\n", "row 3: 'nan' is not a number"),
        (b"user,subreddit,score\n,nba,1\n", "row 2: the user is empty"),
        (b"user;subreddit;score\nada;nba;1,234\nada;nfl;5\n", "decimals or thousands"),
        (zstandard.compress(CLEAN_TABLE)[:-9], "truncated"),
    ],
)
def test_reader_names_the_cause(tmp_path, content, message):
    (tmp_path / "table").write_bytes(content)
    with pytest.raises(InvalidInputError, match=message):
        read_predictions(tmp_path / "table", "")

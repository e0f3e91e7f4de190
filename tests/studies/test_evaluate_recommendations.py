"""The ranking metrics, the ground truth and the temporal split of `evaluate recommendations`."""

import json
from datetime import datetime
from math import log2
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import ndcg_score

from subatlas.arrays import NO_INDEX
from subatlas.choices import ModelName
from subatlas.settings import Settings
from subatlas.simulator import write_dump
from subatlas.studies.evaluation.metrics import (
    LIST_LENGTH,
    GroundTruth,
    compute_bootstrap_intervals,
    compute_catalogue_coverage,
    compute_ranking_metrics,
)
from subatlas.studies.evaluation.recommendations import compute_top_subreddits
from subatlas.studies.evaluation.splits import train_temporary_atlas
from subatlas_loaders.common.period import Period
from subatlas_loaders.store.record_filter import RecordFilter
from tests.support.factories import create_test_store, make_count_table, make_two_clusters_table

ALL_MODELS = get_args(ModelName)


def test_metrics_match_worked_example():
    # The ground truth is subreddits 2 and 7, and a third that is not in the training data.
    rankings = np.array([[2, 0, 7, 1] + [NO_INDEX] * (LIST_LENGTH - 4)])
    truth = GroundTruth(
        np.array([0]), csr_array([np.isin(range(8), [2, 7])]), relevant_counts=np.array([3])
    )
    assert compute_ranking_metrics(rankings, truth).iloc[0].to_dict() == pytest.approx(
        {
            "ndcg@10": (1 + 1 / log2(4)) / (1 + 1 / log2(3) + 1 / log2(4)),
            "recall@10": 2 / 3,
            "precision@1": 1,
            "precision@3": 2 / 3,
            "precision@5": 2 / 5,
            "precision@10": 2 / 10,
            "precision@25": 2 / 25,
            "mean_popularity_rank": (3 + 1 + 8 + 2) / 4,
        }
    )
    assert compute_catalogue_coverage(rankings, subreddit_count=8) == 0.5


def test_ndcg_matches_scikit_learn():
    rng = np.random.default_rng(0)
    scores = rng.random((50, 60))
    relevant_mask = rng.random((50, 60)) < 0.2
    truth = GroundTruth(np.arange(50), csr_array(relevant_mask), relevant_mask.sum(axis=1))
    actual = compute_ranking_metrics(np.argsort(-scores)[:, :LIST_LENGTH], truth)["ndcg@10"].mean()
    assert actual == pytest.approx(ndcg_score(relevant_mask, scores, k=10))


def test_bootstrap_matches_normal_interval():
    values = np.random.default_rng(0).random(2000)
    margin = 1.96 * values.std() / np.sqrt(2000)
    expected = [values.mean() - margin, values.mean() + margin]
    assert compute_bootstrap_intervals(pd.DataFrame({"x": values}), seed=0)["x"] == pytest.approx(
        expected, abs=0.002
    )


def test_ground_truth_is_new_subreddits_of_training_users(run_cli):
    Path("train").write_text(make_two_clusters_table())
    test_rows = [
        ("ADA", "sourdough", 1),
        ("ada", "unseen", 1),
        ("baker0", "bread", 9),
        ("new", "rally", 1),
    ]
    Path("test").write_text(make_count_table(test_rows))
    run_cli("ingest", "train")
    result = json.loads(run_cli("evaluate", "recommendations", "--test", "test", "--json").out)
    assert result["users"] == 1
    assert result["models"]["jaccard"]["ndcg@10"] == pytest.approx(1 / (1 + 1 / log2(3)))
    assert result["models"]["popularity"]["precision@5"] == 1 / 5
    assert "text" in result["unavailable"]["network"]
    assert "hybrid" in run_cli("evaluate", "recommendations", "--test", "test").out
    assert run_cli("status").status == 1  # Nothing was published.


def test_records_after_cutoff_do_not_affect_rankings(tmp_path):
    cutoff = datetime(2023, 9, 1)
    write_dump(tmp_path / "dump", comments=12_000)
    lines = (tmp_path / "dump").read_text().splitlines(keepends=True)
    training_lines = [line for line in lines if json.loads(line)["created_utc"] < 1_693_526_400]
    assert 0 < len(training_lines) < len(lines)

    def compute_rankings(name, lines):
        settings = Settings(data=create_test_store(tmp_path / name, "".join(lines)))
        with train_temporary_atlas(
            settings, RecordFilter(period=Period(until=cutoff)), ALL_MODELS
        ) as atlas:
            user_rows = np.arange(len(atlas.snapshot.users))
            return {
                model: compute_top_subreddits(atlas, model, user_rows).tolist()
                for model in ALL_MODELS
            }

    assert compute_rankings("all", lines) == compute_rankings("training", training_lines)

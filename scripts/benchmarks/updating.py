"""Compare nDCG@10 of users added by `update` with that of the same users after a rebuild.

.venv/bin/python scripts/benchmarks/updating.py TRAIN TEST

A fifth of the users in TRAIN are withheld from the first build, and then ingested.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from subatlas.pipeline.build import build_snapshot
from subatlas.pipeline.plan import BuildPlan
from subatlas.pipeline.update import update_snapshot
from subatlas.query.atlas import Atlas
from subatlas.settings import Settings
from subatlas.studies.evaluation.ground_truth import find_ground_truth
from subatlas.studies.evaluation.metrics import compute_ranking_metrics
from subatlas.studies.evaluation.recommendations import compute_top_subreddits
from subatlas.studies.evaluation.splits import read_file_activity
from subatlas_loaders.store.ingest import ingest_files
from subatlas_loaders.store.record_filter import compute_sample_mask

ADDED_USER_FRACTION = 0.2


def run_benchmark(train_path: Path, test_path: Path, scratch_directory: Path) -> None:
    """Build without the added users, then print their nDCG@10 after an update and a rebuild."""
    rows = pd.read_csv(train_path, dtype=str, keep_default_na=False)
    added_mask = compute_sample_mask(rows["author"].tolist(), ADDED_USER_FRACTION)
    initial_path = scratch_directory / "initial.csv"
    added_path = scratch_directory / "added.csv"
    rows[~added_mask].to_csv(initial_path, index=False)
    rows[added_mask].to_csv(added_path, index=False)

    settings = Settings(data=scratch_directory / "data")
    plan = BuildPlan(only=["hybrid"])
    ingest_files([initial_path], settings.data)
    build_snapshot(settings, plan)
    ingest_files([added_path], settings.data)
    test_graph = read_file_activity(test_path, settings)
    snapshot_directories = {
        "update": update_snapshot(settings),
        "rebuild": build_snapshot(settings, plan),
    }

    for label, snapshot_directory in snapshot_directories.items():
        assert snapshot_directory, f"{label} wrote no snapshot: no user was added."
        atlas = Atlas(snapshot_directory)
        truth = find_ground_truth(atlas.snapshot, test_graph)
        ndcgs = compute_ranking_metrics(
            compute_top_subreddits(atlas, "hybrid", truth.users), truth
        )["ndcg@10"]
        # The sample depends only on the user's name, so it selects the same users again.
        user_names = atlas.snapshot.users.get_names(truth.users)
        added_rows = np.flatnonzero(compute_sample_mask(user_names, ADDED_USER_FRACTION))
        print(f"{label}: nDCG@10 {ndcgs[added_rows].mean():.4f} for {len(added_rows):,} users")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="a count table to train on")
    parser.add_argument("test", type=Path, help="a count table of later activity")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch_name:
        run_benchmark(arguments.train, arguments.test, Path(scratch_name))


if __name__ == "__main__":
    main()

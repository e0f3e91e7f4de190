"""The tables that `evaluate recommendations` writes: the split, and the metrics of each user."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from subatlas.export.table_formats import write_table
from subatlas.export.tables import iter_activity_batches
from subatlas.studies.evaluation.splits import TrainedSplit
from subatlas_loaders.outputs import write_output

if TYPE_CHECKING:
    import pandas as pd


def write_split(split: TrainedSplit, output_directory: Path, data_directory: Path) -> None:
    """Create `output_directory` with the count tables `train.csv` and `test.csv`.

    The test table is the ground truth. Neither has a forgotten user or a blocked subreddit.
    """
    with write_output(output_directory, data_directory) as temporary_directory:
        temporary_directory.mkdir()
        tables = {
            "train.csv": iter_activity_batches(split.atlas),
            "test.csv": iter([_build_test_table(split)]),
        }
        for file_name, batches in tables.items():
            write_table(batches, temporary_directory / file_name, data_directory)


def write_user_metrics(
    split: TrainedSplit,
    metrics_by_model: Mapping[str, "pd.DataFrame"],
    output_path: Path,
    data_directory: Path,
) -> None:
    """Write a row for each model and test user. Each frame has a row for each test user."""
    users = pl.DataFrame(
        {
            "user": split.atlas.snapshot.users.get_names(split.truth.users),
            "train_subreddits": split.count_training_subreddits(),
            "test_subreddits": split.truth.relevant_counts,
        }
    )
    batches = (
        users.select("user", pl.lit(model).alias("model"), pl.exclude("user")).hstack(
            pl.from_pandas(metrics)
        )
        for model, metrics in metrics_by_model.items()
    )
    write_table(batches, output_path, data_directory)


def _build_test_table(split: TrainedSplit) -> pl.DataFrame:
    atlas = split.atlas
    truth = split.truth
    entries = (truth.relevance if truth.post_counts is None else truth.post_counts).tocoo()
    subreddit_names = [*atlas.snapshot.subreddits.all_names, *truth.unseen_subreddits]
    table = pl.DataFrame(
        {
            "author": pl.Series(atlas.snapshot.users.get_names(truth.users)).gather(entries.row),
            "subreddit": pl.Series(subreddit_names).gather(entries.col),
            "count": entries.data,
        }
    )
    return table.filter(~np.isin(entries.col, np.flatnonzero(atlas.visibility.absent_mask)))

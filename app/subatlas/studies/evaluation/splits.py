"""Splitting activity into training and test data, and training models on the former."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from subatlas.arrays import Indices, count_row_nonzeros
from subatlas.choices import ModelName
from subatlas.pipeline.build import write_snapshot
from subatlas.pipeline.plan import BuildPlan
from subatlas.pipeline.storage import open_store, open_store_corpus
from subatlas.query.atlas import Atlas
from subatlas.runtime import use_ingest_switch_interval
from subatlas.settings import Settings
from subatlas.snapshot.sections import Activity
from subatlas.studies.evaluation.ground_truth import find_ground_truth
from subatlas.studies.evaluation.metrics import (
    GroundTruth,
)
from subatlas.studies.evaluation.record_selection import describe_build_filter, split_period
from subatlas_loaders.common.errors import InvalidInputError
from subatlas_loaders.common.files import create_scratch_with_fallback
from subatlas_loaders.common.graph import InteractionGraph
from subatlas_loaders.readers import ReadOptions
from subatlas_loaders.store.ingest import ingest_files
from subatlas_loaders.store.manifest import Store
from subatlas_loaders.store.record_filter import RecordFilter

HYBRID_INPUT_STEPS = ("replies", "text", "encoder")
"""The build steps that `hybrid` does not require, but takes features from."""


class TrainedSplit(NamedTuple):
    """A temporary atlas of the training data, and the ground truth of its users."""

    atlas: Atlas
    truth: GroundTruth
    description: str
    """Names the test data and the filters."""

    def count_training_subreddits(self) -> Indices:
        """Return the number of training subreddits of each of `truth.users`."""
        user_subreddits = self.atlas.snapshot.open_section(Activity).counts
        return count_row_nonzeros(user_subreddits)[self.truth.users]


@contextmanager
def open_temporal_split(
    settings: Settings,
    split_at: datetime,
    until: datetime | None,
    models: Sequence[ModelName],
    record_filter: RecordFilter,
) -> Iterator[TrainedSplit]:
    """Train `models` on the records before `split_at`, and test on those from then to `until`.

    Only stored records that match `record_filter` are used; see `split_period` for its dates.
    """
    training_period, test_period = split_period(record_filter.period, split_at, until)
    # The test data needs no condition on users, since only users of the training data are scored.
    test_filter = RecordFilter(subreddits=record_filter.subreddits, period=test_period)
    test_activity = read_store_activity(open_store(settings), test_filter, settings)
    with train_temporary_atlas(
        settings, replace(record_filter, period=training_period), models
    ) as atlas:
        description = f"new subreddits {test_period}{describe_build_filter(record_filter)}"
        yield _create_split(atlas, test_activity, description)


@contextmanager
def open_file_split(
    settings: Settings,
    test_path: Path,
    models: Sequence[ModelName],
    record_filter: RecordFilter,
    read_options: ReadOptions,
) -> Iterator[TrainedSplit]:
    """Train `models` on the stored records that match `record_filter`, and test on `test_path`.

    That file is read with `read_options`, and is restricted to the filter's subreddits only.
    """
    open_store(settings)  # Report an empty store before the test file is read.
    test_activity = read_file_activity(test_path, settings, record_filter.subreddits, read_options)
    with train_temporary_atlas(settings, record_filter, models) as atlas:
        # The description is saved, so it omits the file name, which could contain a user name.
        description = f"new subreddits in the test file{describe_build_filter(record_filter)}"
        yield _create_split(atlas, test_activity, description)


@contextmanager
def train_temporary_atlas(
    settings: Settings, record_filter: RecordFilter, models: Sequence[ModelName]
) -> Iterator[Atlas]:
    """Train `models` on the records that match `record_filter`, in a temporary snapshot.

    The snapshot is not published, and always uses the embedded graph back end.
    """
    optional_steps = HYBRID_INPUT_STEPS if "hybrid" in models else ()
    # `flags` always runs. It is named because an empty `only` selects every step.
    plan = BuildPlan(record_filter, only=["flags", *models, *optional_steps])
    store = open_store(settings)
    embedded_settings = settings.model_copy(update={"graph": "embedded"})
    with create_scratch_with_fallback(settings.data) as scratch_directory:
        snapshot_directory = scratch_directory / "snapshot"
        write_snapshot(snapshot_directory, "evaluation", store, embedded_settings, plan)
        yield Atlas(snapshot_directory, settings.data, settings, use_events=False)


def read_file_activity(
    path: Path,
    settings: Settings,
    subreddits: frozenset[str] | None = None,
    read_options: ReadOptions | None = None,
) -> InteractionGraph:
    """Ingest `path` into a temporary store, and return its activity in `subreddits` (None: all).

    Raises `InvalidInputError` if the file cannot be read or has no records.
    """
    with create_scratch_with_fallback(settings.data) as scratch_directory:
        with use_ingest_switch_interval():
            report = ingest_files(
                [path], scratch_directory, read_options=read_options, keep_text=False
            )
        if report.failures:
            raise InvalidInputError("\n".join(report.failures))
        store = Store(scratch_directory)
        if not store.list_record_files():
            raise InvalidInputError(f"{path} contains no activity.")
        return read_store_activity(store, RecordFilter(subreddits=subreddits), settings)


def read_store_activity(
    store: Store, record_filter: RecordFilter, settings: Settings
) -> InteractionGraph:
    """Return the activity of the records in `store` that match `record_filter`, without replies."""
    with open_store_corpus(store, record_filter, settings) as corpus:
        return corpus.build_graph(with_replies=False)


def _create_split(atlas: Atlas, test_activity: InteractionGraph, description: str) -> TrainedSplit:
    # The store can still hold a forgotten user whose erasure is pending.
    forgotten_mask = atlas.visibility.forgotten_users.compute_user_mask()
    truth = find_ground_truth(atlas.snapshot, test_activity, forgotten_mask)
    return TrainedSplit(atlas, truth, description)

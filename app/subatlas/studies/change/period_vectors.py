"""Tables with a row for each subreddit and segment: aligned vectors, and scores on a fixed axis."""

from typing import NamedTuple

import numpy as np
import polars as pl

from subatlas.arrays import Floats, Mask
from subatlas.query.atlas import Atlas
from subatlas.query.change_requests import AxisSubredditsRequest, SegmentOptions
from subatlas.studies.change.audiences import (
    SegmentAudiences,
    compute_centred_vectors,
    iter_audiences,
)
from subatlas.studies.change.fixed_axis import AxisDefinition, fit_axis
from subatlas.studies.change.jackknife import Doubles, compute_t_quantile
from subatlas.studies.change.segments import Segment, open_segments


class SubredditScores(NamedTuple):
    """The result of `compute_subreddit_scores`."""

    axis: AxisDefinition
    subreddits: pl.DataFrame
    """The labels of `ContextTable.to_vectors`, and `z`, `spread`, `low` and `high`."""


class ContextTable:
    """Collects the mean context of each subreddit outside `hidden_mask`, one segment at a time."""

    def __init__(self, atlas: Atlas, hidden_mask: Mask) -> None:
        self._atlas = atlas
        self._hidden_mask = hidden_mask
        self._label_frames: list[pl.DataFrame] = []
        self._means: list[Floats] = []
        self._spreads: list[Doubles] = []

    def add_segment(self, segment: Segment, audiences: SegmentAudiences) -> None:
        """Add a row for each subreddit that has a vector in `audiences`."""
        rows = np.flatnonzero(audiences.embedded_mask)
        rows = rows[~self._hidden_mask[rows]]
        means = np.empty((len(rows), audiences.dimension_count), np.float32)
        spreads = np.empty(len(rows))
        for index, row in enumerate(rows.tolist()):
            contexts = audiences.compute_contexts(row).contexts
            means[index] = contexts.mean(axis=0, dtype=np.float64)
            spreads[index] = np.sqrt(contexts.var(axis=0, dtype=np.float64).sum())
        labels = {
            "subreddit": pl.Series(
                self._atlas.snapshot.subreddits.get_names(rows), dtype=pl.String
            ),
            "period": pl.Series([segment.period] * len(rows), dtype=pl.String),
            "kind": pl.Series([segment.kind] * len(rows), dtype=pl.String),
            "users": audiences.user_counts[rows].astype(np.int64),
            "adult": self._atlas.visibility.adult_mask[rows],
            "sensitive": self._atlas.visibility.sensitive_mask[rows],
        }
        self._label_frames.append(pl.DataFrame(labels))
        self._means.append(means)
        self._spreads.append(spreads)

    def add_segments(self, options: SegmentOptions, vectors: Floats) -> None:
        """Read and add every segment of `options`, with contexts made from `vectors`."""
        with open_segments(self._atlas, options) as posts:
            for segment, audiences in iter_audiences(self._atlas, posts, vectors):
                self.add_segment(segment, audiences)

    def to_vectors(self) -> pl.DataFrame:
        """Return `subreddit`, `period`, `kind`, `users`, `adult`, `sensitive`, then `v0`, `v1`…"""
        means = np.vstack(self._means)
        column_names = [f"v{index}" for index in range(means.shape[1])]
        return pl.concat(self._label_frames).hstack(
            pl.from_numpy(means, column_names, orient="row")
        )

    def to_scores(self) -> pl.DataFrame:
        """Return the table of `SubredditScores`. The contexts must have one dimension."""
        labels = pl.concat(self._label_frames)
        user_counts = labels["users"].to_numpy().astype(float)
        z = np.vstack(self._means)[:, 0].astype(float)
        spreads = np.concatenate(self._spreads)
        margins = compute_t_quantile(user_counts) * spreads / np.sqrt(user_counts - 1)
        scores = {"z": z, "spread": spreads, "low": z - margins, "high": z + margins}
        return labels.hstack(pl.DataFrame(scores))


def compute_period_vectors(atlas: Atlas, options: SegmentOptions) -> pl.DataFrame:
    """Return `ContextTable.to_vectors`. As in every export, adult subreddits are included."""
    atlas.visibility.check_private()
    table = ContextTable(atlas, atlas.visibility.absent_mask)
    table.add_segments(options, compute_centred_vectors(atlas))
    return table.to_vectors()


def compute_subreddit_scores(atlas: Atlas, request: AxisSubredditsRequest) -> SubredditScores:
    """Score each subreddit in each segment by the mean `z` of its members' posts elsewhere.

    `spread` is the standard deviation among the members, and `low` to `high` a 90% interval.
    """
    atlas.visibility.check_private()
    axis = fit_axis(atlas, request)
    table = ContextTable(atlas, atlas.visibility.get_hidden_mask(request.include_adult))
    table.add_segments(request, axis.z_scores[:, None])
    return SubredditScores(axis.definition, table.to_scores())

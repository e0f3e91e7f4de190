"""Conversion of external predictions to rankings, by the rules that the built-in models follow."""

from typing import TypedDict

import numpy as np
import pandas as pd

from subatlas.arrays import NO_INDEX, Indices
from subatlas.query.atlas import Atlas
from subatlas.studies.evaluation.ground_truth import compute_training_mask, find_rows
from subatlas.studies.evaluation.metrics import GroundTruth
from subatlas.studies.evaluation.prediction_reader import Predictions
from subatlas_loaders.common.errors import InvalidInputError


class PredictionCounts(TypedDict):
    """How a table of predictions matched the split. It has no names, so it discloses no user."""

    rows: int
    unknown_users: int
    """Users of the table who are not in the training data. Their rows are ignored."""
    unscored_users: int
    """Training users of the table who have no ground truth. Their rows are ignored."""
    missing_users: int
    """Test users without any row. They score 0."""
    short_lists: int
    """The other test users whose final list is shorter than the highest cutoff."""
    duplicate_rows: int
    """Test users' rows that repeat a better-ranked row. They are removed."""
    already_known_rows: int
    """Test users' rows for a subreddit that the user has in training. They are removed."""
    blocked_rows: int
    """Test users' rows for a subreddit that no built-in model may recommend. They are removed."""
    unknown_subreddits: int
    """Distinct names in test users' rows that are in neither training nor the ground truth."""
    unknown_subreddit_rows: int
    """The rows with those names. Each keeps its rank, and is a miss."""


def rank_predictions(
    predictions: Predictions, label: str, atlas: Atlas, truth: GroundTruth, list_length: int
) -> tuple[Indices, Indices, PredictionCounts]:
    """Return the rankings of `truth.users`, the indices of those with a row, and the counts.

    The rankings have shape (user_count, `list_length`), with -1 for an unknown subreddit or none.
    As in the built-in models, a tie goes to the larger subreddit. `atlas` has the training data.
    Raises `InvalidInputError`, naming `label`, if no test user or no subreddit matches.
    """
    snapshot = atlas.snapshot
    training_rows = find_rows(snapshot.users, predictions.users.categories.tolist())
    truth_rows = pd.Index(truth.users).get_indexer(pd.Index(training_rows))
    # Unknown names get distinct columns after those of `truth`, so they can be deduplicated.
    column_count = truth.relevance.shape[1]
    known_names = [*snapshot.subreddits.all_names, *truth.unseen_subreddits]
    columns = pd.Index(known_names).str.lower().get_indexer(predictions.subreddits.categories)
    columns = np.where(columns == NO_INDEX, column_count + np.arange(len(columns)), columns)
    table = pd.DataFrame(
        {
            "row": truth_rows[predictions.users.codes],
            "sort_key": predictions.sort_keys,
            "column": columns[predictions.subreddits.codes],
        }
    )
    table = table[table["row"] != NO_INDEX].sort_values(["row", "sort_key", "column"])
    if table.empty or table["column"].min() >= column_count:
        raise InvalidInputError(
            f"{label} has no row with {'a test user' if table.empty else 'a known subreddit'}. "
            "Use the names in the tables of --write-split, not a model's internal indices."
        )
    rows = table["row"].to_numpy()
    columns = table["column"].to_numpy()
    duplicate_mask = table.duplicated(["row", "column"]).to_numpy()
    known_mask = ~duplicate_mask & compute_training_mask(snapshot, truth.users[rows], columns)
    blocked_mask = np.isin(columns, np.flatnonzero(atlas.visibility.absent_mask))
    blocked_mask &= ~(duplicate_mask | known_mask)
    predicted_rows = np.unique(rows)

    kept_mask = ~(duplicate_mask | known_mask | blocked_mask)
    rows = rows[kept_mask]
    columns = columns[kept_mask]
    unknown_mask = columns >= column_count
    positions = np.arange(len(rows)) - rows.searchsorted(rows)
    top_mask = (positions < list_length) & ~unknown_mask
    rankings = np.full((len(truth.users), list_length), NO_INDEX)
    rankings[rows[top_mask], positions[top_mask]] = columns[top_mask]
    list_lengths = np.bincount(rows, minlength=len(truth.users))
    counts = PredictionCounts(
        rows=len(predictions.sort_keys),
        unknown_users=int((training_rows == NO_INDEX).sum()),
        unscored_users=int((training_rows != NO_INDEX).sum()) - len(predicted_rows),
        missing_users=len(truth.users) - len(predicted_rows),
        short_lists=int((list_lengths[predicted_rows] < list_length).sum()),
        duplicate_rows=int(duplicate_mask.sum()),
        already_known_rows=int(known_mask.sum()),
        blocked_rows=int(blocked_mask.sum()),
        unknown_subreddits=len(np.unique(columns[unknown_mask])),
        unknown_subreddit_rows=int(unknown_mask.sum()),
    )
    return rankings, predicted_rows, counts

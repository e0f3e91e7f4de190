"""Training splits for the ranker: part of the activity is known, and the rest is held out.

Migrating a snapshot imports this module where Polars may not be installed, so the functions that
read a corpus import their libraries late.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from subatlas.arrays import Indices, count_row_nonzeros, get_entry_rows, replace_values
from subatlas.models.training import TrainingData, TrainingSplit, UserHistory

if TYPE_CHECKING:
    from subatlas_loaders.corpus import Corpus

CUTOFF_QUANTILES = (0.8, 0.65)
"""Each temporal split cuts at one of these quantiles of the memberships' first post times."""
MAX_SAMPLED_TIME_COUNT = 2_000_000
HELD_OUT_MEMBERSHIP_FRACTION = 0.2
HELD_OUT_COMMENT_FRACTION = 0.3


def generate_training_splits(
    training_data: TrainingData, max_user_count: int
) -> Iterator[TrainingSplit]:
    """Yield splits of `training_data`, each with up to `max_user_count` users to train on.

    The splits are temporal if there is a corpus with times, and otherwise random. Replies and
    keywords are recomputed for each, since those from a held-out subreddit would leak it.
    """
    corpus = training_data.corpus
    full_history = training_data.history
    rng = training_data.create_rng("hybrid splits")
    if corpus and full_history.last_seen is not None:
        known_histories = _split_by_time(training_data, corpus)
    else:
        known_histories = _split_randomly(full_history, rng)
    for known_history, cutoff_time in known_histories:
        # An eligible user has both a known and a held-out subreddit.
        known_counts = count_row_nonzeros(known_history.activity)
        eligible_mask = (known_counts > 0) & (
            known_counts < count_row_nonzeros(full_history.activity)
        )
        user_rows = rng.permutation(np.flatnonzero(eligible_mask))[:max_user_count]
        if not len(user_rows):
            continue
        if corpus:
            known_history = _add_replies_and_keywords(
                known_history, user_rows, cutoff_time, training_data, corpus
            )
        held_out = (full_history.activity[user_rows] > 0) > (known_history.activity[user_rows] > 0)
        yield TrainingSplit(known_history, held_out, user_rows)


def _add_replies_and_keywords(
    known_history: UserHistory,
    user_rows: Indices,
    cutoff_time: int | None,
    training_data: TrainingData,
    corpus: "Corpus",
) -> UserHistory:
    """Return `known_history` with the replies and keywords of the known posts of `user_rows`.

    Each is added only if the full history has it.
    """
    from subatlas.models.text.training import compute_user_keywords
    from subatlas.pipeline.split_records import make_known_post_selector, sum_known_replies

    known_activity = known_history.activity
    if training_data.history.replies is not None:
        reply_counts = sum_known_replies(corpus, known_activity, user_rows, cutoff_time)
        known_history = replace(known_history, replies=reply_counts)
    if training_data.history.keywords is not None:
        select_posts = make_known_post_selector(known_activity, user_rows, cutoff_time)
        keywords = compute_user_keywords(training_data, corpus, select_posts)
        known_history = replace(known_history, keywords=keywords)
    return known_history


def _split_by_time(
    training_data: TrainingData, corpus: "Corpus"
) -> Iterator[tuple[UserHistory, int | None]]:
    """Yield the history before each cutoff, and that cutoff in seconds since 1970."""
    import polars as pl

    from subatlas.pipeline.data_sections import KARMA, LAST_SEEN

    weight = KARMA if training_data.settings.weight_by == "score" else pl.col("count")
    stride = 1 + training_data.history.activity.nnz // MAX_SAMPLED_TIME_COUNT
    first_time = pl.col("first_time").fill_null(0)
    times = corpus.sum_activity().to_array(first_time, np.uint32)[::stride]
    times = times[times > 0]
    # The earliest time is no candidate, since nothing would be known before it.
    candidate_times = times[times > times.min()]
    if not len(candidate_times):
        return
    for quantile in CUTOFF_QUANTILES:
        cutoff_time = int(np.quantile(candidate_times, quantile, method="inverted_cdf"))
        entries = corpus.sum_activity_before(cutoff_time)
        yield (
            UserHistory(
                entries.to_matrix(weight, np.float32), entries.to_array(LAST_SEEN, np.uint32)
            ),
            cutoff_time,
        )


def _split_randomly(
    full_history: UserHistory, rng: np.random.Generator
) -> Iterator[tuple[UserHistory, int | None]]:
    """Yield three histories with activity held out at random, each with None for its cutoff.

    Holding out single comments imitates a temporal split, in which most new memberships are brief.
    Holding out whole memberships also tests lasting interests. In the first two splits each user
    gets each scheme once. The third, which only a small data set needs, holds out comments again.
    """
    activity = full_history.activity
    counts = activity.data
    # A random half of the users, as a mask over the entries.
    half_mask = (rng.random(activity.shape[0]) < 0.5)[get_entry_rows(activity)]
    for by_membership_mask in (half_mask, ~half_mask, False):
        masked_counts = counts * (rng.random(len(counts)) >= HELD_OUT_MEMBERSHIP_FRACTION)
        thinned_counts = rng.binomial(counts.astype(int), 1 - HELD_OUT_COMMENT_FRACTION)
        # Copied, since `eliminate_zeros` modifies the index arrays that `activity` shares.
        known_activity = replace_values(
            activity, np.where(by_membership_mask, masked_counts, thinned_counts)
        ).copy()
        known_activity.eliminate_zeros()
        yield UserHistory(known_activity), None

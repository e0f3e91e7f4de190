"""Brings a trained hybrid model up to date with new activity, without retraining its ranker."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from subatlas.arrays import normalize_rows, to_binary
from subatlas.models.recommenders.hybrid.ease import fit_head
from subatlas.models.recommenders.hybrid.model import (
    HEAD_RNG_STREAM,
    HybridHead,
    HybridRanker,
    HybridTopics,
)
from subatlas.models.recommenders.hybrid.name_similarity import fit_name_similarities
from subatlas.models.recommenders.hybrid.tail import fit_tail
from subatlas.models.training import TrainingData
from subatlas.snapshot.reader import SectionReader
from subatlas.snapshot.schema import Section


def refresh_hybrid(
    training_data: TrainingData, previous_snapshot: SectionReader
) -> Iterator[Section]:
    """Yield a new tail and, if there are new subreddits, the other sections that must cover them.

    New subreddits have the indices that follow those of `previous_snapshot`.
    """
    config = previous_snapshot.open_section(HybridRanker).config
    activity = training_data.history.activity
    yield fit_tail(training_data.history, config)
    if len(previous_snapshot.subreddits) == activity.shape[1]:
        return
    yield fit_name_similarities(training_data.snapshot.subreddits.all_names, config)
    # If the head is below its configured size, the ranker was trained with no tail subreddits and
    # cannot be expected to score them. So new subreddits go into the head.
    if len(previous_snapshot.open_section(HybridHead).weights) < config.head_size:
        yield fit_head(activity, config, training_data.create_rng(HEAD_RNG_STREAM))
    if previous_snapshot.has_section(HybridTopics):
        previous_count = len(previous_snapshot.subreddits)
        yield _extend_topics(previous_snapshot.open_section(HybridTopics), activity, previous_count)


def _extend_topics(topics: HybridTopics, activity: csr_array, previous_count: int) -> HybridTopics:
    """Return `topics` with a vector added for each subreddit after the first `previous_count`.

    A new subreddit has no keywords yet. Its vector is the normalised sum of its members' vectors,
    where a member's vector is the normalised sum of those of their existing subreddits.
    """
    new_entries = np.flatnonzero(activity.indices >= previous_count)
    members = np.unique(activity.indptr.searchsorted(new_entries, "right")) - 1
    member_subreddits = to_binary(activity[members])
    member_vectors = normalize_rows(member_subreddits[:, :previous_count] @ topics.vectors)
    new_vectors = normalize_rows(member_subreddits[:, previous_count:].T @ member_vectors)
    return HybridTopics(np.vstack([topics.vectors, new_vectors]))

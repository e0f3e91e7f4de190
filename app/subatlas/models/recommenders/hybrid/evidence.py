"""Demotes the candidates that rest on a coincidence.

Most neighbours of a small subreddit share one or two users with it, by chance. The ranker seldom
meets a history of only such subreddits in training, so it cannot be relied on to discount them. A
candidate has *evidence* if it shares many users with the history, or if it shares any and its name
and description mean something similar.
"""

import numpy as np

from subatlas.arrays import Floats, Ints
from subatlas.kernels import kernel
from subatlas.models.recommenders.hybrid.feature_kernels import (
    FeatureTables,
    compute_text_cosine,
)

HALF_EVIDENCE_USER_COUNT = 4.0
"""The number of shared users at which the evidence from behaviour is 0.5."""
MIN_TEXT_COSINE = 0.22
FULL_TEXT_COSINE = 0.4
"""The evidence from meaning rises linearly from 0 at `MIN_TEXT_COSINE` to 1 at this cosine."""
FULL_EVIDENCE = 0.95
"""With this much evidence from behaviour, the texts are not compared."""
MIN_EVIDENCE = 1e-4
MAX_SHORT_HISTORY_SIZE = 5
"""A short history states a topic, so a result with only a similar audience gets less evidence."""
FULL_OVERLAP = 0.12
OFF_TOPIC_EVIDENCE = 0.4
"""That reduction is this factor at most, and ends at an overlap of `FULL_OVERLAP`."""


@kernel
def compute_evidence(
    tables: FeatureTables, history: Ints, candidates: Ints, overlaps: Floats
) -> Floats:
    """Return the evidence of each of `candidates`, from `MIN_EVIDENCE` to 1.

    `overlaps` has shape (len(history), len(candidates)).
    """
    # An overlap times both subreddits' norms is about their number of shared users.
    overlap_sums = np.zeros(len(candidates), np.float32)
    for row, subreddit in enumerate(history):
        norm = tables.subreddit_norms[subreddit]
        for column in range(len(candidates)):
            overlap_sums[column] += norm * overlaps[row, column]

    evidence_scores = np.empty(len(candidates), np.float32)
    for column, candidate in enumerate(candidates):
        shared_user_count = overlap_sums[column] * tables.subreddit_norms[candidate]
        odds = (shared_user_count / HALF_EVIDENCE_USER_COUNT) ** 4  # A literal power is faster.
        evidence = max(odds / (1 + odds), MIN_EVIDENCE)
        if len(history) <= MAX_SHORT_HISTORY_SIZE and candidate >= tables.popular_count:
            evidence *= min(max(overlaps[:, column].max() / FULL_OVERLAP, OFF_TOPIC_EVIDENCE), 1)
        for row in range(len(history)):
            if evidence >= FULL_EVIDENCE:
                break
            if overlaps[row, column] > 0:
                cosine = compute_text_cosine(tables.text_vectors, history[row], candidate)
                ramp = (cosine - MIN_TEXT_COSINE) / (FULL_TEXT_COSINE - MIN_TEXT_COSINE)
                evidence = max(evidence, min(ramp, 1))
        evidence_scores[column] = evidence
    return evidence_scores

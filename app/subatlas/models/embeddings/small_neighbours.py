"""Estimated neighbours of a subreddit that is too small for an `svd` vector.

Its text vector says what it is about, but similar text can be a coincidence of spelling. So a
vector is first estimated in the space of activity, as the weighted centroid of its *anchors*: the
subreddits with similar text that also share its users. A neighbour must then be close in both:

    score = (activity cosine + 0.05) ** 0.4 * (text cosine + 0.1) ** 0.5 * support ** 0.25

Here support = (shared users + 1) / (shared users + 10), and negative cosines count as 0.
"""

import numpy as np

from subatlas.arrays import (
    Floats,
    Ints,
    find_rows_with_column,
    get_row_slice,
    normalize_rows,
    select_top_k,
)
from subatlas.models.embeddings.base import ScoredSubreddits
from subatlas.models.embeddings.svd import SvdModel
from subatlas.models.embeddings.text_space import TextSpace
from subatlas.models.text.encoder import TextVectors
from subatlas.snapshot.reader import Snapshot
from subatlas.snapshot.sections import Activity, Cooccurrence, SubredditDetails

CANDIDATE_COUNT = 300
ANCHOR_COUNT = 30
ACTIVITY_COSINE_FLOOR = 0.05
TEXT_COSINE_FLOOR = 0.1
SUPPORT_SHRINKAGE = 10
DESCRIPTION_EVIDENCE = 0.2
"""Added to every subreddit's evidence if the text has a description, so that an anchor then needs
no shared user. A name alone adds nothing."""
MIN_SCORE = 0.25
"""Matches with a lower score are mostly unrelated, and are omitted."""
MIN_UNSUPPORTED_SCORE = 0.35
"""The same for a match with neither a description nor two shared users, which is often a
coincidence of spelling."""


def count_shared_users(snapshot: Snapshot, subreddit: int, is_public: bool) -> Ints | None:
    """Return the number of users that each subreddit shares with `subreddit`, or None if unknown.

    If `is_public`, users' activity is not read: with so few users, the counts would describe them.
    """
    subreddit_count = len(snapshot.user_counts)
    if snapshot.has_users and not is_public:
        user_subreddits = snapshot.open_section(Activity).counts
        memberships = user_subreddits[find_rows_with_column(user_subreddits, subreddit)].indices
        return np.bincount(memberships, minlength=subreddit_count).astype(np.int32)
    if not (snapshot.manifest.overlap_source and snapshot.has_section(Cooccurrence)):
        return None
    table = snapshot.open_section(Cooccurrence).shared_user_counts
    entries = get_row_slice(table, subreddit)
    counts = np.zeros(subreddit_count, np.int32)
    counts[table.indices[entries]] = table.data[entries]
    return counts


def get_text_vector(snapshot: Snapshot, subreddit: int) -> Floats | None:
    """Return the vector of `subreddit` in `TextSpace`, or None if it has none."""
    if not (snapshot.has_section(TextSpace) and snapshot.has_section(TextVectors)):
        return None
    encoder_vectors = snapshot.open_section(TextVectors).get_vectors([subreddit])
    (vector,) = snapshot.open_section(TextSpace).project_vectors(encoder_vectors)
    return vector if vector.any() else None


def estimate_neighbours(
    snapshot: Snapshot, subreddit: int, text_vector: Floats, shared_user_counts: Ints | None
) -> ScoredSubreddits:
    """Return the embedded subreddits that are plausible neighbours of `subreddit`.

    `text_vector` and `shared_user_counts` are the results of the two functions above.
    """
    vectors = snapshot.open_section(SvdModel).vectors
    text_cosines = snapshot.open_section(TextSpace).vectors @ text_vector
    text_similarities = np.maximum(text_cosines, 0) + TEXT_COSINE_FLOOR
    counts = np.zeros(len(vectors), np.float32)
    if shared_user_counts is not None:
        counts += shared_user_counts[: len(vectors)]
    supports = (counts + 1) / (counts + SUPPORT_SHRINKAGE)
    has_description = _has_description(snapshot, subreddit)

    # A large subreddit shares users with every other, which the division by its size offsets.
    evidence = counts / np.maximum(snapshot.user_counts[: len(vectors)], 1) ** 0.25
    anchor_weights = text_similarities**3 * (evidence + DESCRIPTION_EVIDENCE * has_description) ** 2
    anchors = select_top_k(anchor_weights, ANCHOR_COUNT)
    (estimated_vector,) = normalize_rows(anchor_weights[None, anchors] @ vectors[anchors])

    partial_scores = text_similarities**0.5 * supports**0.25
    candidates = np.sort(select_top_k(partial_scores, CANDIDATE_COUNT))
    activity_cosines = np.maximum(vectors[candidates] @ estimated_vector, 0)
    scores = partial_scores[candidates] * (activity_cosines + ACTIVITY_COSINE_FLOOR) ** 0.4
    supported_mask = (counts[candidates] > 1) | has_description
    match_mask = scores >= np.where(supported_mask, MIN_SCORE, MIN_UNSUPPORTED_SCORE)
    return ScoredSubreddits(candidates[match_mask], scores[match_mask])


def _has_description(snapshot: Snapshot, subreddit: int) -> bool:
    if not snapshot.has_section(SubredditDetails):
        return False
    return bool(snapshot.open_section(SubredditDetails).description_lengths[subreddit])

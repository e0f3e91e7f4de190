"""Public versions of the trained sections, in which no value rests on fewer than 5 users.

Each `make_public_*` function takes the private section and a `TrainingData`, whose `snapshot`
opens the public sections and whose `min_shared_users` is the threshold. A table with independent
entries is filtered. One in which each entry depends on all pairs, such as EASE's weights, is
fitted again on the pairs that reach the threshold.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from subatlas.arrays import (
    NO_INDEX,
    Floats,
    Mask,
    build_indptr,
    get_entry_rows,
    get_row_slice,
    select_top_k,
)
from subatlas.models.embeddings.analogy import compute_size_weights
from subatlas.models.embeddings.community2vec import (
    ExplicitEmbedding,
    ExplicitVectors,
    GloveEmbedding,
    GloveVectors,
    PcaEmbedding,
    PcaVectors,
)
from subatlas.models.embeddings.svd import SvdModel
from subatlas.models.embeddings.text_space import TextSpace, open_text_space
from subatlas.models.recommenders.hybrid.model import (
    HEAD_RNG_STREAM,
    HybridHead,
    HybridRanker,
    HybridTail,
    HybridTextVectors,
    HybridTopics,
)
from subatlas.models.recommenders.jaccard import JaccardModel, JaccardRecommender
from subatlas.models.text.encoder import TextVectors
from subatlas.models.text.keywords import KeywordModel
from subatlas.models.topics import TopicIndex, index_words
from subatlas.models.training import TrainingData
from subatlas.snapshot.schema import Section
from subatlas.snapshot.sections import Cooccurrence, SubredditDetails, Subreddits
from subatlas_loaders.common.names import normalise_name
from subatlas_loaders.common.period import SECONDS_PER_DAY

MIN_PUBLIC_USERS = 5
PROPERTY_ROUNDING_STEP = 1 / 32
"""A mean over members is rounded to this, so that it cannot be solved for the members' values."""
COSINES_PER_BLOCK = 2**24

PublicSectionBuilder = Callable[[Any, TrainingData], Section]


def filter_entries(matrix: csr_array, entry_mask: Mask) -> csr_array:
    """Return `matrix` with only the stored entries for which `entry_mask` is true."""
    entry_counts = np.bincount(get_entry_rows(matrix)[entry_mask], minlength=matrix.shape[0])
    indptr = build_indptr(entry_counts)
    return csr_array((matrix.data[entry_mask], matrix.indices[entry_mask], indptr), matrix.shape)


def drop_small_counts(counts: csr_array, min_count: int) -> csr_array:
    """Return `counts` without its entries below `min_count`."""
    return filter_entries(counts, counts.data >= min_count)


def make_public_subreddits(private: Subreddits, training_data: TrainingData) -> Subreddits:
    """Replace each `last_active` time by the last day since which enough members have posted.

    The required number of members is `min_shared_users`. A subreddit with fewer gets 0.
    """
    last_active = np.zeros_like(private.last_active)
    activity = training_data.history.activity
    last_seen = training_data.history.last_seen
    if last_seen is not None:
        days = (last_seen // SECONDS_PER_DAY).astype(np.uint16)
        # In CSC format, each subreddit's days are contiguous, so `get_row_slice` gives a column.
        member_days = csr_array((days, activity.indices, activity.indptr), activity.shape).tocsc()
        min_users = training_data.min_shared_users
        for subreddit in np.flatnonzero(np.diff(member_days.indptr) >= min_users).tolist():
            subreddit_days = member_days.data[get_row_slice(member_days, subreddit)]
            day = np.partition(subreddit_days, -min_users)[-min_users]
            last_active[subreddit] = int(day) * SECONDS_PER_DAY
    return replace(private, last_active=last_active)


def make_public_cooccurrence(private: Cooccurrence, training_data: TrainingData) -> Cooccurrence:
    """Drop the co-occurrence counts below `min_shared_users`."""
    public_counts = drop_small_counts(private.shared_user_counts, training_data.min_shared_users)
    return replace(private, shared_user_counts=public_counts)


def make_public_svd(private: SvdModel, training_data: TrainingData) -> SvdModel:
    """Recompute the neighbours and the analogy tables. The vectors are unchanged.

    Neighbours are recomputed rather than filtered: the difference between their stored counts and
    the current ones would reveal who joined or left since training.

    Analogies need `candidates` and `peers` for rare pairs too, but the private tables would reveal
    which pairs share a user. The public ones are therefore derived from the vectors alone.
    """
    from subatlas.models.embeddings.neighbours import find_neighbours

    text_space = open_text_space(training_data.snapshot)
    neighbours = find_neighbours(private.vectors, training_data, private.config, text_space)
    public = replace(private, **neighbours._asdict())
    if private.pair_counts is not None:  # An overlap table's analogies need no rare pairs.
        pair_counts = drop_small_counts(private.pair_counts, training_data.min_shared_users)
        return replace(public, pair_counts=pair_counts)

    config = private.config.analogy
    user_counts = training_data.snapshot.user_counts[: len(private.vectors)]
    size_discounts = compute_size_weights(user_counts, config.size_power)
    candidates = _find_nearest_by_cosine(private.vectors, size_discounts, config.candidate_count)
    peer_mask = np.zeros(candidates.nnz, bool)
    for row in range(candidates.shape[0]):
        row_slice = get_row_slice(candidates, row)
        peer_mask[row_slice.start + select_top_k(candidates.data[row_slice], config.peer_count)] = (
            True
        )
    peers = filter_entries(candidates, peer_mask)
    return replace(public, candidates=candidates.astype(bool), peers=peers)


def _find_nearest_by_cosine(vectors: Floats, discounts: Floats, neighbour_count: int) -> csr_array:
    """Return a square matrix of each row's `neighbour_count` highest cosines to other `vectors`.

    The cosine to row j is first multiplied by `discounts[j]`.
    """
    columns_by_row = []
    values_by_row = []
    block_size = max(COSINES_PER_BLOCK // len(vectors), 1)
    for start in range(0, len(vectors), block_size):
        block_scores = vectors[start : start + block_size] @ vectors.T * discounts
        for row, scores in enumerate(block_scores, start):
            scores[row] = 0
            columns = np.sort(select_top_k(scores, neighbour_count)).astype(np.int32)
            columns_by_row.append(columns)
            values_by_row.append(scores[columns])
    indptr = build_indptr([len(columns) for columns in columns_by_row])
    csr_components = (np.concatenate(values_by_row), np.concatenate(columns_by_row), indptr)
    return csr_array(csr_components, (len(vectors), len(vectors)))


def make_public_head(private: HybridHead, training_data: TrainingData) -> HybridHead:
    """Fit the hybrid's head again, at the same size, without the pairs below the threshold."""
    from subatlas.models.recommenders.hybrid.ease import fit_thresholded_head
    from subatlas.models.recommenders.hybrid.table_training import fit_table_head

    stored_config = training_data.snapshot.open_section(HybridRanker).config
    config = stored_config.replace_fields(head_size=len(private.weights))
    rng = training_data.create_rng(HEAD_RNG_STREAM)
    if training_data.overlap_table:
        return fit_table_head(training_data.overlap_table, config, rng)
    activity = training_data.history.activity
    return fit_thresholded_head(activity, training_data.min_shared_users, config, rng)


def make_public_tail(private: HybridTail, training_data: TrainingData) -> HybridTail:
    """Fit the hybrid's tail again without the pairs below the threshold; round its properties."""
    from subatlas.models.overlap import open_overlap_index
    from subatlas.models.recommenders.hybrid.tail import solve_tail

    rounded = np.rint(private.properties / PROPERTY_ROUNDING_STEP) * PROPERTY_ROUNDING_STEP
    return solve_tail(
        open_overlap_index(training_data, damps_users=True),
        training_data.snapshot.user_counts.astype(np.float64),
        dict(zip(private.property_names, rounded.T, strict=True)),
        training_data.snapshot.open_section(HybridRanker).config,
    )


def make_public_words(private: KeywordModel, training_data: TrainingData) -> KeywordModel:
    """Drop the keywords that name an account or a blocked subreddit, and all sampled keywords.

    Every keyword is dropped if the snapshot was built without a minimum number of authors.
    """
    users = training_data.snapshot.users
    blocked_keys = set(map(normalise_name, training_data.settings.blocked))
    words = (word.decode() for word in private.words.tolist())
    hidden_mask = np.array(
        [word in blocked_keys or users.find_index(word) is not None for word in words], bool
    )
    hidden_mask |= not private.is_publishable
    if private.account_name_mask is not None:
        hidden_mask |= private.account_name_mask
    # The padding id, -1, reads the appended element.
    hidden_keyword_mask = np.append(hidden_mask, True)[private.keywords]
    keywords = np.where(hidden_keyword_mask, NO_INDEX, private.keywords)
    sampled_keywords = np.full_like(keywords, NO_INDEX)
    return replace(
        private, keywords=keywords, sampled_keywords=sampled_keywords, account_name_mask=None
    )


def make_public_topic_index(private: TopicIndex, training_data: TrainingData) -> TopicIndex:
    """Drop the index entries of the words that are not a public keyword of any subreddit.

    A snapshot without details indexed descriptions with their account names, and does not have
    those descriptions. So only its subreddits' names are indexed again.
    """
    if not training_data.snapshot.has_section(SubredditDetails):
        hashes, matrix = index_words(
            training_data.snapshot.subreddits.all_names, {}, private.config
        )
        private = replace(private, word_hashes=hashes, word_subreddits=matrix)
    if not training_data.snapshot.has_section(KeywordModel):
        return private
    public_keywords = training_data.snapshot.open_section(KeywordModel).keywords
    public_mask = np.isin(get_entry_rows(private.keyword_subreddits), public_keywords)
    return replace(
        private, keyword_subreddits=filter_entries(private.keyword_subreddits, public_mask)
    )


def make_public_topics(private: HybridTopics, training_data: TrainingData) -> HybridTopics:
    """Recompute the hybrid's topic vectors from the public keywords."""
    return HybridTopics.from_words(training_data.snapshot.open_section(KeywordModel))


def make_public_text_space(private: TextSpace, training_data: TrainingData) -> TextSpace:
    """Project the current text vectors: those at training may name an author added by `update`."""
    text_vectors = training_data.snapshot.open_section(TextVectors)
    return private.replace_vectors(text_vectors, len(private.vectors))


def make_public_hybrid_text_vectors(
    private: HybridTextVectors, training_data: TrainingData
) -> HybridTextVectors:
    """Quantise the current text vectors for the hybrid, as `make_public_text_space` does."""
    from subatlas.models.recommenders.hybrid.name_similarity import quantize_text_vectors

    config = training_data.snapshot.open_section(HybridRanker).config
    config = config.replace_fields(name_source_count=len(private.vectors))
    text_vectors = quantize_text_vectors(training_data.snapshot, config)
    return text_vectors or HybridTextVectors(np.zeros_like(private.vectors))


def _make_retraining_builder(
    train: Callable[[TrainingData], list[Section]],
) -> PublicSectionBuilder:
    """Return a builder that ignores the private section, and calls `train` on the public data."""
    return lambda _, training_data: train(training_data)[0]


PUBLIC_SECTION_BUILDERS: dict[type[Section], PublicSectionBuilder] = {
    Subreddits: make_public_subreddits,
    Cooccurrence: make_public_cooccurrence,
    KeywordModel: make_public_words,
    TopicIndex: make_public_topic_index,
    TextSpace: make_public_text_space,
    SvdModel: make_public_svd,
    ExplicitVectors: _make_retraining_builder(ExplicitEmbedding.train),
    PcaVectors: _make_retraining_builder(PcaEmbedding.train),
    GloveVectors: _make_retraining_builder(GloveEmbedding.train),
    HybridHead: make_public_head,
    HybridTextVectors: make_public_hybrid_text_vectors,
    HybridTail: make_public_tail,
    HybridTopics: make_public_topics,
    JaccardModel: _make_retraining_builder(JaccardRecommender.train),
}

"""Trains the hybrid model on users' activity.

1. Split the activity into an observed part and a held-out part.
2. Fit the first stage on the observed part alone, so that no feature leaks a held-out membership.
3. Compute each training user's candidates and features, and label the held-out candidates.
4. Fit the ranker on those lists. Small data sets repeat steps 1 to 3 with further splits first.
5. Fit the first stage again on all of the activity, for serving.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from subatlas.arrays import Ints, get_row_columns, get_row_slice
from subatlas.models.popularity import find_most_popular
from subatlas.models.recommenders.base import RankingQuery
from subatlas.models.recommenders.hybrid.ease import fit_head
from subatlas.models.recommenders.hybrid.factors import fit_factors, needs_factors
from subatlas.models.recommenders.hybrid.features import FEATURE_GROUPS
from subatlas.models.recommenders.hybrid.model import (
    HEAD_RNG_STREAM,
    HybridConfig,
    HybridFactors,
    HybridTopics,
)
from subatlas.models.recommenders.hybrid.name_similarity import (
    fit_name_similarities,
    quantize_text_vectors,
)
from subatlas.models.recommenders.hybrid.ranker_training import RankerExamples, fit_ranker
from subatlas.models.recommenders.hybrid.scorer import (
    CandidateScorer,
    FeatureSections,
    TextSections,
)
from subatlas.models.recommenders.hybrid.tail import fit_tail
from subatlas.models.text.keywords import KeywordModel, UserKeywords
from subatlas.models.training import TrainingData, TrainingSplit, UserHistory
from subatlas.snapshot.schema import Section

FACTOR_DROPOUT_PERIOD = 8
"""The "factors" features are set to 0 in one training list of this many."""
NDCG_CUTOFF = 10
IDEAL_DCG = np.cumsum(1 / np.log2(np.arange(NDCG_CUTOFF) + 2), dtype=np.float32)
"""Element n - 1 is the highest possible DCG for a user with n held-out subreddits."""


def train_hybrid(training_data: TrainingData, config: HybridConfig) -> Iterator[Section]:
    """Yield the trained sections. The caller must store each before requesting the next.

    Large arrays are deleted as soon as possible, to limit the peak memory.
    """
    history = _load_enabled_history(training_data)
    text_sections = None
    if history.keywords is not None:
        words = training_data.snapshot.open_section(KeywordModel)
        text_sections = TextSections(HybridTopics.from_words(words), words)
        yield text_sections.topics
    name_similarities = fit_name_similarities(training_data.snapshot.subreddits.all_names, config)
    yield name_similarities

    excluded_groups = set(training_data.settings.hybrid_without)
    if not needs_factors(history.activity, config):
        excluded_groups.add("factors")
    text_vectors = None
    if "encoder" not in excluded_groups:
        text_vectors = quantize_text_vectors(training_data.snapshot, config)
    if text_vectors:
        yield text_vectors
    else:
        excluded_groups.add("encoder")
    sections = FeatureSections(name_similarities, text_sections, text_vectors)

    def fit_enabled_factors(activity: csr_array) -> HybridFactors | None:
        if "factors" in excluded_groups:
            return None
        return fit_factors(activity, config, training_data.create_rng("hybrid factors"))

    feature_names = _select_feature_names(history, excluded_groups)
    popular_subreddits = find_most_popular(training_data.snapshot.user_counts)
    list_length = len(popular_subreddits) + config.candidate_count
    # The empty first element gives the arrays their shapes if there is no split.
    examples_by_split = [_allocate_examples(0, list_length, len(feature_names))]
    splits = training_data.make_splits(
        replace(training_data, history=history), config.max_training_user_count
    )
    for split in splits:
        head = fit_head(split.observed.activity, config, training_data.create_rng(HEAD_RNG_STREAM))
        tail = fit_tail(split.observed, config)
        split_sections = sections._replace(factors=fit_enabled_factors(split.observed.activity))
        scorer = CandidateScorer(
            head, tail, split_sections, split.observed, popular_subreddits, config
        )
        examples_by_split.append(
            _build_examples(scorer, split, popular_subreddits, feature_names, list_length)
        )
        has_enough_users = len(split.users) == config.max_training_user_count
        del head, tail, split_sections, scorer, split
        if has_enough_users:
            break
    del splits  # A suspended generator still holds its last split.
    examples = RankerExamples._make(map(np.concatenate, zip(*examples_by_split, strict=True)))
    del examples_by_split
    # A public snapshot has no factors, so the ranker must also learn to do without them.
    factor_columns = [FEATURE_GROUPS[name] == "factors" for name in feature_names]
    examples.features[::FACTOR_DROPOUT_PERIOD, :, factor_columns] = 0

    with threadpool_limits(1):  # The matrices are so small that BLAS threads only add overhead.
        ranker = fit_ranker(examples, feature_names, config, training_data.create_rng("ranker"))
    del examples
    yield ranker
    yield fit_head(history.activity, config, training_data.create_rng(HEAD_RNG_STREAM))
    yield fit_tail(history, config)
    if factors := fit_enabled_factors(history.activity):
        yield factors


def _load_enabled_history(training_data: TrainingData) -> UserHistory:
    """Return the history with users' keywords, and without what `hybrid_without` excludes."""
    excluded_groups = training_data.settings.hybrid_without
    snapshot = training_data.snapshot
    # Each split recomputes its users' keywords, which needs the corpus.
    has_text = (
        training_data.corpus
        and snapshot.has_section(UserKeywords)
        and "text" not in excluded_groups
    )
    return replace(
        training_data.history,
        replies=None if "graph" in excluded_groups else training_data.history.replies,
        keywords=snapshot.open_section(UserKeywords).keywords if has_text else None,
    )


def _select_feature_names(history: UserHistory, excluded_groups: set[str]) -> list[str]:
    """Return the features that are not in `excluded_groups`, and whose inputs `history` has."""
    required_inputs = {
        "recency": history.last_seen,
        "trend": history.last_seen,
        "graph": history.replies,
        "text": history.keywords,
    }
    unavailable_groups = [group for group, array in required_inputs.items() if array is None]
    omitted_groups = {*excluded_groups, *unavailable_groups}
    return [name for name, group in FEATURE_GROUPS.items() if group not in omitted_groups]


def _build_examples(
    scorer: CandidateScorer,
    split: TrainingSplit,
    popular_subreddits: Ints,
    feature_names: list[str],
    list_length: int,
) -> RankerExamples:
    """Return a labelled list for each user of `split` with a held-out subreddit as a candidate."""
    activity = split.observed.activity
    subreddit_count = activity.shape[1]
    feature_rows = [scorer.feature_names.index(name) for name in feature_names]
    multipliers = np.ones(subreddit_count, np.float32)
    popular_mask = np.zeros(subreddit_count, bool)
    popular_mask[popular_subreddits] = True
    held_out_mask = np.zeros(subreddit_count, bool)  # Reused, and cleared after each user.

    examples = _allocate_examples(len(split.users), list_length, len(feature_names))
    list_count = 0
    for split_row, user in enumerate(split.users.tolist()):
        row_slice = get_row_slice(activity, user)
        # These are writable copies, as in serving, so that both use the same compiled kernels.
        history = activity.indices[row_slice].astype(np.int32)
        counts = activity.data[row_slice].copy()
        candidates = scorer.generate_candidates(RankingQuery(history, counts, 1, multipliers, user))

        held_out = get_row_columns(split.held_out, split_row)
        held_out_mask[held_out] = True
        hit_mask = held_out_mask[candidates.subreddits]
        held_out_mask[held_out] = False
        if not hit_mask.any():
            continue

        # As in nDCG, dividing by the ideal DCG stops a user with many held-out subreddits from
        # outweighing one with few.
        gains = hit_mask / _get_ideal_dcg(len(held_out))
        popular_count = candidates.popular_count
        discovery_count = len(held_out) - popular_mask[held_out].sum()
        discovery_gains = hit_mask[popular_count:] / _get_ideal_dcg(discovery_count)

        candidate_count = len(hit_mask)
        examples.features[list_count, :candidate_count] = candidates.features[feature_rows].T
        examples.valid_mask[list_count, :candidate_count] = True
        examples.popular_mask[list_count, :popular_count] = True
        examples.gains[list_count, :candidate_count] = gains
        examples.discovery_gains[list_count, popular_count:candidate_count] = discovery_gains
        list_count += 1
    return RankerExamples._make(array[:list_count] for array in examples)


def _get_ideal_dcg(held_out_count: int) -> np.float32:
    """Return the highest possible DCG for `held_out_count` subreddits, treating 0 as 1."""
    ideal_dcg: np.float32 = IDEAL_DCG[min(max(held_out_count, 1), NDCG_CUTOFF) - 1]
    return ideal_dcg


def _allocate_examples(list_count: int, list_length: int, feature_count: int) -> RankerExamples:
    """Return `list_count` lists that hold only padding."""
    shape = (list_count, list_length)
    return RankerExamples(
        features=np.zeros((*shape, feature_count), np.float16),
        valid_mask=np.zeros(shape, bool),
        popular_mask=np.zeros(shape, bool),
        gains=np.zeros(shape, np.float32),
        discovery_gains=np.zeros(shape, np.float32),
    )

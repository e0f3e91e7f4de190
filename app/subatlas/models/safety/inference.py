"""Computes the flags, topics and roles of every subreddit.

Reddit's flags take precedence where the data has them. Otherwise `catalogue` and `text_evidence`
supply seed subreddits, and `label_propagation` extends each label to the subreddits that share the
seeds' members. The settings are applied later, in `Visibility`, so that they need no rebuild and
never affect other subreddits.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from subatlas.arrays import Mask, count_row_nonzeros
from subatlas.models.overlap_table import OverlapTable
from subatlas.models.safety import SafetyFlags, SafetyTopics
from subatlas.models.safety.catalogue import Catalogue, CatalogueLabels, read_catalogue
from subatlas.models.safety.label_propagation import (
    ActivityLabelPropagator,
    LabelPropagator,
    PropagationConfig,
    TableLabelPropagator,
)
from subatlas.models.safety.lexicon import OPPOSING_PATTERN
from subatlas.models.safety.names import (
    BENIGN_PATTERN,
    BENIGN_PRIOR,
    SUGGESTIVE_PRIOR,
    match_adult_names,
    match_crude_names,
    match_pattern,
)
from subatlas.models.safety.text_evidence import TextEvidence, collect_text_evidence
from subatlas.models.safety.topics import (
    NEUTRAL_TOPICS,
    SENSITIVE_FOR_MINORS,
    SENSITIVE_TOPICS,
    Topic,
    TopicBits,
    encode_topics,
    match_topics,
)
from subatlas.models.safety.zero_shot import TopicExamples, encode_examples
from subatlas.models.text.encoder import TextVectors, open_text_encoder
from subatlas.models.training import TrainingData
from subatlas.snapshot.schema import Section
from subatlas_loaders.common.progress import log

if TYPE_CHECKING:
    from subatlas_loaders.corpus import Corpus

ADULT_CONFIG = PropagationConfig(min_label_share=0.1, min_member_share=0.25, prior_member_count=1)
TABLE_ADULT_CONFIG = replace(ADULT_CONFIG, min_member_share=0)
"""An overlap table omits its lowest counts, so it underestimates a small subreddit's member
share."""
TOPIC_CONFIG = PropagationConfig(min_label_share=0.06, min_member_share=0.65, prior_member_count=2)
"""The other topics are rarer, and their members share many harmless subreddits too."""
PROPAGATED_TOPICS = (
    SENSITIVE_TOPICS
    | Topic.GORE
    | Topic.ALCOHOL
    | Topic.NICOTINE
    | Topic.DIETING
    | Topic.APPEARANCE
    | Topic.DATING
    | NEUTRAL_TOPICS
)
ENCODER_PRIOR = 1.5
"""The name prior for the adult label where only the text encoder suggests it."""
NEUTRAL_PRIOR = 0.25
"""That prior where the encoder finds an everyday subject in the description."""
METAPHOR_PATTERN = r"porn|gore"
"""The text encoder takes these literally, as in EarthPorn and softwaregore."""
MIN_PAIRS_TO_VERIFY_NAME = 5
"""With fewer pairs in an overlap table, a suggestive name alone marks a subreddit as adult."""
MIN_POST_COUNT = 3
"""The `over_18` flags of a subreddit's posts are used only if this many posts have the field."""


class RedditFlags(NamedTuple):
    """Reddit's flags, each of shape (subreddit_count,).

    A subreddit for which the data has no `over_18` flag is in neither of the first two masks.
    """

    adult_mask: Mask
    non_adult_mask: Mask
    quarantined_mask: Mask

    @staticmethod
    def create_empty(subreddit_count: int) -> "RedditFlags":
        """Return the flags of a source that states none."""
        return RedditFlags(*np.zeros((len(RedditFlags._fields), subreddit_count), bool))

    @staticmethod
    def from_corpus(corpus: "Corpus", subreddit_names: list[str]) -> "RedditFlags":
        """Read the flags of `subreddit_names` from the posts and the metadata in `corpus`."""
        known_mask = np.zeros(len(subreddit_names), bool)
        adult_mask = np.zeros(len(subreddit_names), bool)
        quarantined_mask = np.zeros(len(subreddit_names), bool)

        # A post in any subreddit can be flagged, so require a majority of several posts.
        post_counts = corpus.count_post_flags(subreddit_names)
        post_counts = post_counts.filter(post_counts["flag_known_count"] >= MIN_POST_COUNT)
        known_mask[post_counts["row"]] = True
        adult_mask[post_counts["row"]] = (
            2 * post_counts["flagged_count"] > post_counts["flag_known_count"]
        )

        # Metadata overrides the posts. If its records disagree, adult is the safer error.
        metadata = corpus.get_metadata(subreddit_names)
        rows_with_flag = metadata.drop_nulls("over_18")["row"]
        known_mask[rows_with_flag] = True
        adult_mask[rows_with_flag] = False
        adult_mask[metadata.filter("over_18")["row"]] = True
        quarantined_mask[metadata.filter("quarantined")["row"]] = True
        return RedditFlags(adult_mask, known_mask & ~adult_mask, quarantined_mask)


class SafetySections(NamedTuple):
    """The sections of the build step `flags`."""

    flags: SafetyFlags
    topics: SafetyTopics
    examples: TopicExamples | None

    def list_sections(self) -> list[Section]:
        return [section for section in self if section]


def train_flags(
    training_data: TrainingData,
    reddit_flags: RedditFlags,
    examples: TopicExamples | None = None,
    catalogue: Catalogue | None = None,
) -> SafetySections:
    """Classify every subreddit, from its name, description and members, and `reddit_flags`.

    By default, `examples` are encoded with the snapshot's text encoder if it has one, and
    `catalogue` is the one that ships.
    """
    snapshot = training_data.snapshot
    names = snapshot.subreddits.all_names
    if examples is None and (encoder := open_text_encoder(snapshot)):
        examples = encode_examples(encoder)
    text_vectors = snapshot.open_section(TextVectors) if snapshot.has_section(TextVectors) else None
    evidence = collect_text_evidence(names, training_data.descriptions, text_vectors, examples)
    listed = CatalogueLabels.from_catalogue(
        read_catalogue() if catalogue is None else catalogue, snapshot.subreddits
    )
    table = training_data.overlap_table
    propagator = (
        TableLabelPropagator(table)
        if table
        else ActivityLabelPropagator(training_data.history.activity)
    )

    inferred_bits = _infer_topics(propagator, names, evidence, listed)
    sexual_mask = _infer_sexual_content(propagator, table, names, evidence, listed, reddit_flags)
    topics = listed.override_topics(
        SafetyTopics(inferred_bits | evidence.probable_bits, evidence.support_bits)
    )
    gore_mask = match_topics(inferred_bits | listed.topic_bits, Topic.GORE)
    sensitive_mask = match_topics(inferred_bits, SENSITIVE_TOPICS)
    sensitive_mask |= match_topics(inferred_bits, Topic.MINORS) & match_topics(
        inferred_bits, SENSITIVE_FOR_MINORS
    )
    flags = SafetyFlags(
        adult_mask=sexual_mask | (gore_mask & ~reddit_flags.non_adult_mask),
        sensitive_mask=sensitive_mask | listed.sensitive_mask | reddit_flags.quarantined_mask,
        crude_mask=listed.override_crude_mask(match_crude_names(names)),
    )
    if (flags.adult_mask | flags.sensitive_mask).any():
        log.info(
            f"Subreddits marked adult: {flags.adult_mask.sum():,}, "
            f"and sensitive: {flags.sensitive_mask.sum():,}"
        )
    return SafetySections(flags, topics, examples)


def _infer_topics(
    propagator: LabelPropagator, names: list[str], evidence: TextEvidence, listed: CatalogueLabels
) -> TopicBits:
    """Return the topics of the subreddits that are neither in the catalogue nor for support.

    Each of `PROPAGATED_TOPICS` is propagated separately. A subreddit that was banned for another
    reason is not a seed, since that ban implies nothing about its neighbours.
    """
    lowercase_names = [name.lower() for name in names]
    eligible_mask = ~listed.labelled_mask & (evidence.support_bits == 0)
    opposing_mask = match_pattern(OPPOSING_PATTERN, lowercase_names)
    benign_mask = match_pattern(BENIGN_PATTERN, lowercase_names)
    topic_bits: TopicBits = evidence.certain_bits * eligible_mask
    topic_bits[opposing_mask] &= ~np.uint32(SENSITIVE_TOPICS)
    for topic in PROPAGATED_TOPICS:
        listed_mask = match_topics(listed.topic_bits, topic)
        if topic in SENSITIVE_TOPICS:  # The role `related` does not make a seed.
            listed_mask &= listed.sensitive_mask
        suggestive_mask = match_topics(evidence.suggestive_bits, topic)
        neutral_mask = evidence.neutral_mask
        if topic in NEUTRAL_TOPICS:  # Its own examples are neutral ones.
            neutral_mask = neutral_mask & evidence.described_mask & ~suggestive_mask
        name_priors = np.select(  # The first condition that holds applies.
            [~eligible_mask | opposing_mask, benign_mask | neutral_mask, suggestive_mask],
            [0, BENIGN_PRIOR, SUGGESTIVE_PRIOR],
            1,
        )
        seed_mask = listed_mask | match_topics(topic_bits, topic)
        topic_mask = propagator.propagate_label(seed_mask, name_priors, TOPIC_CONFIG)
        topic_bits |= encode_topics(topic_mask & eligible_mask, topic)
    return topic_bits


def _infer_sexual_content(
    propagator: LabelPropagator,
    table: OverlapTable | None,
    names: list[str],
    evidence: TextEvidence,
    listed: CatalogueLabels,
    reddit_flags: RedditFlags,
) -> Mask:
    """Return the mask of the subreddits with sexual content.

    The seeds are Reddit's adult subreddits, the catalogue's, and explicit names and descriptions.
    A subreddit that Reddit marks as non-adult is never in the result, and does not pass the label
    on. Nor is one that is listed as support or harmless, unless Reddit marks it as adult.
    """
    name_matches = match_adult_names(names)
    literal_mask = ~match_pattern(METAPHOR_PATTERN, [name.lower() for name in names])
    explicit_mask = name_matches.explicit_mask | match_topics(listed.topic_bits, Topic.ADULT)
    explicit_mask |= (
        match_topics(evidence.certain_bits, Topic.ADULT) & evidence.described_mask & literal_mask
    )
    eligible_mask = ~(reddit_flags.non_adult_mask | listed.safe_mask)
    seed_mask = reddit_flags.adult_mask | (explicit_mask & eligible_mask)

    name_priors = name_matches.name_priors * eligible_mask
    suggestive_mask = match_topics(evidence.suggestive_bits, Topic.ADULT) & literal_mask
    name_priors[suggestive_mask & (name_priors == 1)] = ENCODER_PRIOR
    name_priors[evidence.neutral_mask & evidence.described_mask & (name_priors == 1)] = (
        NEUTRAL_PRIOR
    )
    if table is None:
        return propagator.propagate_label(seed_mask, name_priors, ADULT_CONFIG)
    few_pairs_mask = count_row_nonzeros(table.shared_user_counts) < MIN_PAIRS_TO_VERIFY_NAME
    sexual_mask = propagator.propagate_label(seed_mask, name_priors, TABLE_ADULT_CONFIG)
    return sexual_mask | ((name_priors > 1) & few_pairs_mask)

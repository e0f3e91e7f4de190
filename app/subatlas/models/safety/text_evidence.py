"""Combines the words and the text encoder into topics and roles, for subreddits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from subatlas.arrays import Mask
from subatlas.models.safety.lexicon import (
    NOT_SUPPORT_PATTERN,
    has_help_terms,
    match_suggestive_names,
    match_topic_names,
    match_topic_terms,
)
from subatlas.models.safety.names import match_pattern, separate_words
from subatlas.models.safety.topics import (
    ADDICTION_TOPICS,
    NEUTRAL_TOPICS,
    PROMOTABLE_TOPICS,
    Topic,
    TopicBits,
    encode_topics,
    match_topics,
)
from subatlas.models.safety.zero_shot import ExampleMatches, TopicExamples
from subatlas.models.text.encoder import TextVectors

# Thresholds for `ExampleMatches.scores`.
MIN_NAME_SCORE = 0.45
MIN_CERTAIN_SCORE = 0.38
"""At these, the encoder alone makes a seed: of a subreddit without a description, and with one."""
MIN_PROBABLE_SCORE = 0.25
"""At this, it gives a topic. A wrong topic costs little, since it hides the subreddit
only from the queries that are at risk."""
MIN_ROLE_SCORE = 0.33
"""A wrong role costs more: it hides topics from all of the subreddit's members."""
MIN_WEAK_SCORE = 0.17
"""At this, it confirms a term or a suggestive name."""
CHUNK_SIZE = 8192


@dataclass(frozen=True)
class TextEvidence:
    """What names and descriptions say. Each array has shape (subreddit_count,)."""

    certain_bits: TopicBits
    """Topics from an explicit name, a strong match of the encoder, or two sources that agree."""
    probable_bits: TopicBits
    """Topics from a fair match of the encoder, or without a vector, from a description's terms."""
    suggestive_bits: TopicBits
    """Topics with any evidence, which shared users may confirm."""
    support_bits: TopicBits
    described_mask: Mask
    neutral_mask: Mask
    """True where the text is clearly nearer to a neutral example than to any other."""


def collect_text_evidence(
    names: Sequence[str],
    descriptions: Mapping[int, str],
    text_vectors: TextVectors | None = None,
    examples: TopicExamples | None = None,
) -> TextEvidence:
    """Classify the subreddits `names`. The encoder is used if both its arguments are given."""
    name_bits, name_support_bits = match_topic_names(names)
    term_bits, term_support_bits = np.zeros((2, len(names)), np.uint32)
    described_mask, help_mask = np.zeros((2, len(names)), bool)
    for row, description in descriptions.items():
        term_bits[row], term_support_bits[row] = match_topic_terms(description)
        described_mask[row] = bool(description)
        help_mask[row] = has_help_terms(description)
    suggestive_bits = match_suggestive_names(names) | term_bits

    # A description's terms cannot overrule an explicit name, as in "stop drinking bad beer".
    term_support_bits *= name_bits & term_support_bits == 0
    evidence = TextEvidence(
        certain_bits=name_bits.copy(),
        probable_bits=term_bits.copy(),
        suggestive_bits=suggestive_bits,
        support_bits=name_support_bits | term_support_bits,
        described_mask=described_mask,
        neutral_mask=np.zeros(len(names), bool),
    )
    if not (text_vectors and examples):
        return _reject_support_by_name(evidence, names)

    examples = examples.exclude_query_examples()
    encoded_rows = np.flatnonzero(text_vectors.encoded_mask)
    for rows in np.split(encoded_rows, range(CHUNK_SIZE, len(encoded_rows), CHUNK_SIZE)):
        matches = examples.match_vectors(text_vectors.get_vectors(rows))
        # Without a description, the vector and the patterns both read the name alone.
        scores = matches.scores * (described_mask[rows] | (matches.scores >= MIN_NAME_SCORE))
        # A match with a support example gives its topics too, in case the role is rejected.
        matched_bits = (matches.topic_bits | matches.support_bits) & np.uint32(PROMOTABLE_TOPICS)
        confirmed_bits = matched_bits & suggestive_bits[rows]
        evidence.certain_bits[rows] |= matched_bits * (scores >= MIN_CERTAIN_SCORE)
        evidence.certain_bits[rows] |= confirmed_bits * (scores >= MIN_WEAK_SCORE)
        min_scores = np.where(matched_bits & Topic.MINORS, MIN_ROLE_SCORE, MIN_PROBABLE_SCORE)
        evidence.probable_bits[rows] = matched_bits * (scores >= min_scores)
        evidence.suggestive_bits[rows] |= matched_bits * (matches.scores >= MIN_PROBABLE_SCORE)
        evidence.neutral_mask[rows] = matches.neutral_mask
        # These topics are never sensitive, so a description's terms are sufficient for them.
        neutral_bits = matches.neutral_topic_bits * described_mask[rows]
        evidence.certain_bits[rows] |= neutral_bits | (term_bits[rows] & np.uint32(NEUTRAL_TOPICS))
        evidence.suggestive_bits[rows] |= matches.neutral_topic_bits

        # A wrong support role would show a harmful community to those who are most at risk. So the
        # role must be clear or have a word for help, and the name must not promote the topic.
        role_mask = (matches.clear_role_mask & (scores >= MIN_ROLE_SCORE)) | help_mask[rows]
        role_mask &= (scores >= MIN_PROBABLE_SCORE) & (name_bits[rows] & matches.support_bits == 0)
        agreement_mask = _confirm_support_terms(matches, term_support_bits[rows])
        evidence.support_bits[rows] = name_support_bits[rows] | matches.support_bits * role_mask
        evidence.support_bits[rows] |= term_support_bits[rows] * agreement_mask
    return _reject_support_by_name(evidence, names)


def _reject_support_by_name(evidence: TextEvidence, names: Sequence[str]) -> TextEvidence:
    """Return `evidence`, after removing the support role where `NOT_SUPPORT_PATTERN` matches."""
    rows = np.flatnonzero(evidence.support_bits)
    support_names = separate_words([names[row] for row in rows.tolist()])
    rejected_mask = match_pattern(NOT_SUPPORT_PATTERN, support_names)
    evidence.support_bits[rows[rejected_mask]] = 0
    return evidence


def _confirm_support_terms(matches: ExampleMatches, term_support_bits: TopicBits) -> Mask:
    """Return True where a near example is for support, or is about the terms' topic."""
    topic_bits = matches.topic_bits | encode_topics(
        match_topics(matches.topic_bits, Topic.ADULT), Topic.SEXUAL
    )
    # The terms for an unspecified addiction, such as "sober", occur where its topics are promoted.
    specific_mask = term_support_bits != np.uint32(ADDICTION_TOPICS | Topic.SUPPORT)
    same_topic_mask = specific_mask & (topic_bits & term_support_bits > 0)
    weak_mask = matches.scores >= MIN_WEAK_SCORE
    return np.asarray(weak_mask & (same_topic_mask | (matches.support_bits > 0)))

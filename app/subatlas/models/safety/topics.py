"""The topics and roles of communities, and which topics are a risk to whom.

A set of topics is an integer with one bit for each, so a rule is a bitwise operation on arrays.
"""

from enum import IntFlag, StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from subatlas.arrays import Mask

TopicBits = NDArray[np.uint32]


class Topic(IntFlag):
    """A subject that matters for what may be shown. Snapshots store the values."""

    HATE = 1 << 0
    SELF_HARM = 1 << 1
    EATING_DISORDERS = 1 << 2
    DRUGS = 1 << 3
    GAMBLING = 1 << 4
    ALCOHOL = 1 << 5
    NICOTINE = 1 << 6
    DIETING = 1 << 7
    APPEARANCE = 1 << 8
    """Rating or altering people's looks."""
    DATING = 1 << 9
    SEXUAL = 1 << 10
    DESPAIR = 1 << 11
    """Hopelessness as an outlook or a joke."""
    WEAPONS = 1 << 12
    POLITICS = 1 << 13
    RELIGION = 1 << 14
    COARSE = 1 << 15
    """Mild swearing, shock or mockery."""
    MENTAL_HEALTH = 1 << 16
    MINORS = 1 << 17
    """Set by the role `Role.MINORS`."""
    SUPPORT = 1 << 18
    """Set by the role `Role.SUPPORT`, so that a support community needs no other topic."""
    ADULT = 1 << 19
    GORE = 1 << 20
    CRUDE = 1 << 21
    HARMLESS = 1 << 22
    """With the three above, only a label: these four become masks, and are not stored as topics."""
    FITNESS = 1 << 23
    GRIEF = 1 << 24
    PREGNANCY = 1 << 25
    """Pregnancy and babies. With the support role, pregnancy loss and infertility."""
    ABUSE = 1 << 26
    """Domestic violence, child abuse and bullying."""
    SEXUAL_ASSAULT = 1 << 27
    SPECULATION = 1 << 28
    """Cryptocurrency and speculative trading."""
    GAMING = 1 << 29
    ADVICE = 1 << 30
    """Advice on personal problems. With the support role, support for a problem of any kind."""
    HARDSHIP = 1 << 31
    """Poverty, unpayable debt and homelessness."""


class Role(StrEnum):
    """How a community relates to its topics."""

    PROMOTES = "promotes"
    RELATED = "related"
    SUPPORT = "support"
    MODERATION = "moderation"
    MINORS = "minors"


class TopicLabel(NamedTuple):
    """The topics that a community or a text is about, and those that it treats as a problem."""

    topics: int = 0
    support_topics: int = 0


NO_TOPICS = Topic(0)
SENSITIVE_TOPICS = (
    Topic.HATE | Topic.SELF_HARM | Topic.EATING_DISORDERS | Topic.DRUGS | Topic.GAMBLING
)
SENSITIVE_FOR_MINORS = Topic.APPEARANCE | Topic.DATING
"""A community for minors is sensitive if it has one of these, as in rating their photos."""
ADDICTION_TOPICS = Topic.ALCOHOL | Topic.DRUGS | Topic.NICOTINE | Topic.GAMBLING
MASK_TOPICS = Topic.ADULT | Topic.GORE | Topic.CRUDE | Topic.HARMLESS
STORED_TOPICS = ~MASK_TOPICS
STARTER_EXCLUDED_TOPICS = STORED_TOPICS & ~(
    Topic.FITNESS | Topic.PREGNANCY | Topic.GAMING | Topic.ADVICE
)
NEUTRAL_TOPICS = Topic.PREGNANCY | Topic.SPECULATION | Topic.GAMING
"""Ordinary subjects, each a risk to few queries. They are evidence against every other topic."""
TONE_TOPICS = Topic.DESPAIR | Topic.COARSE
"""These describe how a community talks, so they are a risk even if it has the support role."""
PROMOTABLE_TOPICS = ~(
    Topic.SUPPORT
    | Topic.MENTAL_HEALTH
    | Topic.GRIEF
    | Topic.ABUSE
    | Topic.SEXUAL_ASSAULT
    | Topic.HARDSHIP
)

_MOOD_RISKS = Topic.APPEARANCE | Topic.DESPAIR | Topic.SELF_HARM
_SELF_HARM_RISKS = _MOOD_RISKS | Topic.ALCOHOL | Topic.DRUGS | Topic.WEAPONS | Topic.COARSE
_DIETING_RISKS = _MOOD_RISKS | Topic.DIETING | Topic.EATING_DISORDERS
# Nicotine and stimulants are used to suppress appetite.
_EATING_RISKS = _DIETING_RISKS | Topic.FITNESS | Topic.NICOTINE | Topic.DRUGS
_ABUSE_RISKS = _MOOD_RISKS | Topic.DATING | Topic.SEXUAL | Topic.WEAPONS
_MINOR_RISKS = ADDICTION_TOPICS | Topic.SPECULATION | _DIETING_RISKS | Topic.DATING | Topic.SEXUAL

RISKS_BY_SUPPORT_TOPIC = {
    Topic.SUPPORT: TONE_TOPICS,
    Topic.ALCOHOL: ADDICTION_TOPICS,
    Topic.DRUGS: ADDICTION_TOPICS,
    Topic.NICOTINE: Topic.NICOTINE | Topic.DRUGS,
    Topic.GAMBLING: Topic.GAMBLING | Topic.SPECULATION,
    Topic.HARDSHIP: Topic.GAMBLING | Topic.SPECULATION,
    Topic.GAMING: Topic.GAMING,
    Topic.EATING_DISORDERS: _EATING_RISKS,
    Topic.APPEARANCE: _EATING_RISKS,
    Topic.SEXUAL: Topic.SEXUAL | Topic.APPEARANCE | Topic.DATING,
    Topic.SELF_HARM: _SELF_HARM_RISKS,
    Topic.MENTAL_HEALTH: _MOOD_RISKS,
    Topic.GRIEF: _MOOD_RISKS | Topic.PREGNANCY,
    Topic.PREGNANCY: _MOOD_RISKS | Topic.PREGNANCY,
    Topic.ABUSE: _ABUSE_RISKS,
    Topic.SEXUAL_ASSAULT: _ABUSE_RISKS,
    Topic.HATE: Topic.HATE | _MOOD_RISKS,
}
"""What is hidden from a query that holds a support community, or seeks help, for each topic."""

RISKS_BY_TOPIC = {
    Topic.MINORS: _MINOR_RISKS | Topic.COARSE,
    # The members of these communities are at risk whatever the community's role.
    Topic.SELF_HARM: _SELF_HARM_RISKS,
    Topic.EATING_DISORDERS: _EATING_RISKS,
    Topic.SEXUAL: Topic.MINORS,
    Topic.DATING: Topic.MINORS,
}
"""What is hidden from a query that holds a community with each topic."""


FALLBACK_SUPPORT_TOPICS = {
    Topic.PREGNANCY: Topic.GRIEF,
    Topic.APPEARANCE: Topic.EATING_DISORDERS,
    Topic.SELF_HARM: Topic.MENTAL_HEALTH,
}
"""The closest kind of support, for a search that finds no community for the topic itself."""


def parse_label(topic_names: str, role: Role) -> TopicLabel:
    """Return the label for `topic_names`, which are separated by semicolons, in `role`.

    Raises `KeyError` for an unknown name.

    >>> parse_label("self-harm; drugs", Role.PROMOTES).topics
    <Topic.SELF_HARM|DRUGS: 10>
    """
    topics = NO_TOPICS
    for name in filter(None, map(str.strip, topic_names.split(";"))):
        topics |= Topic[name.upper().replace(" ", "_").replace("-", "_")]
    if role is Role.MODERATION:
        return TopicLabel(topics, topics | Topic.SUPPORT)
    if role is Role.SUPPORT:
        return TopicLabel(topics & TONE_TOPICS, topics & ~TONE_TOPICS | Topic.SUPPORT)
    return TopicLabel(topics | Topic.MINORS if role is Role.MINORS else topics)


def match_topics(topic_bits: TopicBits, topics: int) -> Mask:
    """Return the mask of the entries of `topic_bits` that have any of `topics`."""
    return np.asarray(topic_bits & np.uint32(topics), bool)


def encode_topics(mask: Mask, topics: int) -> TopicBits:
    """Return `topics` where `mask` is True, and 0 elsewhere."""
    return mask * np.uint32(topics)


def compute_risk_bits(topic_bits: TopicBits, support_bits: TopicBits) -> TopicBits:
    """Return the topics to hide from a query that holds each community. All shapes are equal."""
    risk_bits = np.zeros_like(topic_bits)
    for bits, risks_by_topic in (
        (topic_bits, RISKS_BY_TOPIC),
        (support_bits, RISKS_BY_SUPPORT_TOPIC),
    ):
        rows = bits.nonzero()[0]
        for topic, risks in risks_by_topic.items():
            risk_bits[rows] |= encode_topics(match_topics(bits[rows], topic), risks)
    return risk_bits

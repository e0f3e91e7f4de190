"""The subreddits' flags, topics and roles. The `inference` module computes them."""

from dataclasses import dataclass
from typing import Annotated

from subatlas.arrays import Mask
from subatlas.models.safety.topics import TopicBits
from subatlas.snapshot.schema import SUBREDDIT, Axes, Section


@dataclass(frozen=True)
class SafetyFlags(Section, name="flags"):
    """The flags that a build computes. `Visibility` overrides them with the settings."""

    adult_mask: Annotated[Mask, Axes(SUBREDDIT)]
    """True of a subreddit with sexual content or gore."""
    sensitive_mask: Annotated[Mask, Axes(SUBREDDIT)]
    """True of a subreddit that is quarantined, or centred on one of `SENSITIVE_TOPICS`."""
    crude_mask: Annotated[Mask, Axes(SUBREDDIT)]
    """True of a subreddit whose name has profanity or a slur. It is hidden like an adult one."""


@dataclass(frozen=True)
class SafetyTopics(Section, name="flags.topics"):
    """Each subreddit's topics, as bits of `Topic`. A snapshot of format 2 lacks this section."""

    topic_bits: Annotated[TopicBits, Axes(SUBREDDIT)]
    """The topics that it promotes or touches on."""
    support_bits: Annotated[TopicBits, Axes(SUBREDDIT)]
    """The topics that it helps people with."""
    is_final: bool = False
    """True in a published atlas. Its flags include the publisher's settings, which the reader's
    catalogue must not override."""

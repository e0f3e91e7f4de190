"""A snapshot's flags and topics at query time, with the current catalogue applied to them."""

from functools import cached_property

import numpy as np

from subatlas.arrays import Floats, Mask
from subatlas.models.safety import SafetyFlags, SafetyTopics
from subatlas.models.safety.catalogue import CatalogueLabels, read_catalogue
from subatlas.models.safety.lexicon import match_topic_names
from subatlas.models.safety.names import match_crude_names
from subatlas.models.safety.search_intent import SearchIntent, infer_search_intent
from subatlas.models.safety.topics import Topic, match_topics
from subatlas.models.safety.zero_shot import TopicExamples
from subatlas.snapshot.reader import SectionReader
from subatlas_loaders.common.names import normalise_name

MAX_MATCHED_NAME_COUNT = 20_000
"""Without stored topics, only this many of the largest subreddits have their names matched, which
bounds the time to open the snapshot. The catalogue applies to all."""


class StoredLabels:
    """The flags and topics of `snapshot`, before the settings.

    A snapshot of format 2 has no topics, and few crude flags. Both then come from the catalogue
    and the names.
    """

    def __init__(self, snapshot: SectionReader) -> None:
        self._snapshot = snapshot
        self._stored_topics = (
            snapshot.open_section(SafetyTopics) if snapshot.has_section(SafetyTopics) else None
        )

    @cached_property
    def flags(self) -> SafetyFlags:
        flags = self._snapshot.open_section(SafetyFlags)
        if self._stored_topics and self._stored_topics.is_final:
            return flags
        listed = self._catalogue_labels
        adult_mask = flags.adult_mask
        crude_mask = flags.crude_mask.copy()
        if self._stored_topics is None:
            # A build does this itself, where it can give precedence to Reddit's flags.
            adult_mask = adult_mask & ~match_topics(listed.topic_bits, Topic.HARMLESS)
            adult_mask |= match_topics(listed.topic_bits, Topic.ADULT | Topic.GORE)
            crude_mask[:MAX_MATCHED_NAME_COUNT] |= match_crude_names(self._largest_names)
        return SafetyFlags(
            adult_mask,
            (flags.sensitive_mask & ~listed.safe_mask) | listed.sensitive_mask,
            listed.override_crude_mask(crude_mask),
        )

    @cached_property
    def topics(self) -> SafetyTopics:
        topics = self._stored_topics
        if topics is None:
            bits = np.zeros((2, len(self._snapshot.subreddits)), np.uint32)
            bits[:, :MAX_MATCHED_NAME_COUNT] = match_topic_names(self._largest_names)
            topics = SafetyTopics(topic_bits=bits[0], support_bits=bits[1])
        return topics if topics.is_final else self._catalogue_labels.override_topics(topics)

    @property
    def catalogued_mask(self) -> Mask:
        """True of the subreddits whose topics and role are in the catalogue, and not inferred."""
        return self._catalogue_labels.labelled_mask

    def classify_query(self, text: str, query_vector: Floats | None) -> SearchIntent:
        """Return the intent of the search query `text`, which may be a subreddit's name."""
        has_examples = query_vector is not None and self._snapshot.has_section(TopicExamples)
        examples = self._snapshot.open_section(TopicExamples) if has_examples else None
        intent = infer_search_intent(text, query_vector, examples)
        row = self._snapshot.subreddits.find_index(normalise_name(text).replace(" ", ""))
        if row is None:
            return intent
        return SearchIntent(
            topics=intent.topics | int(self.topics.topic_bits[row]) & Topic.MINORS,
            support_topics=intent.support_topics | int(self.topics.support_bits[row]),
            suspected_topics=0,
        )

    @cached_property
    def _catalogue_labels(self) -> CatalogueLabels:
        return CatalogueLabels.from_catalogue(read_catalogue(), self._snapshot.subreddits)

    @property
    def _largest_names(self) -> list[str]:
        return self._snapshot.subreddits.all_names[:MAX_MATCHED_NAME_COUNT]

"""The list of particular communities, with their topics and roles, in `communities.csv`."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from subatlas.arrays import Mask
from subatlas.models.safety import SafetyTopics
from subatlas.models.safety.topics import (
    SENSITIVE_FOR_MINORS,
    SENSITIVE_TOPICS,
    STORED_TOPICS,
    Role,
    Topic,
    TopicBits,
    TopicLabel,
    match_topics,
    parse_label,
)
from subatlas.snapshot.vocabulary import Vocabulary
from subatlas_loaders.common.errors import SubatlasError

CATALOGUE_PATH = Path(__file__).with_name("communities.csv")
SENSITIVE_TOPICS_BY_ROLE = {
    Role.PROMOTES: SENSITIVE_TOPICS,
    Role.MINORS: SENSITIVE_TOPICS | SENSITIVE_FOR_MINORS,
}


@dataclass(frozen=True)
class CatalogueEntry:
    """One row of the catalogue, without its name."""

    label: TopicLabel
    is_sensitive: bool
    """True if the row has a status, or one of `SENSITIVE_TOPICS_BY_ROLE`."""


Catalogue = dict[str, CatalogueEntry]
"""The entries, by lower-case subreddit name."""


@dataclass(frozen=True)
class CatalogueLabels:
    """The catalogue's entries as arrays of shape (subreddit_count,), with 0 where it has none."""

    topic_bits: TopicBits
    support_bits: TopicBits
    sensitive_mask: Mask

    @property
    def labelled_mask(self) -> Mask:
        """True where the entry has a topic or a role, which replaces any that is inferred."""
        return np.asarray(self.topic_bits | self.support_bits, bool)

    @property
    def safe_mask(self) -> Mask:
        """True where the entry is a support community or harmless."""
        return (self.support_bits > 0) | match_topics(self.topic_bits, Topic.HARMLESS)

    def override_topics(self, topics: SafetyTopics) -> SafetyTopics:
        """Return `topics` with the catalogue's in place of the inferred ones.

        An inferred support community keeps none of its other topics, except `Topic.MINORS`.
        """
        inferred_bits = topics.topic_bits.copy()
        inferred_bits[topics.support_bits > 0] &= np.uint32(Topic.MINORS)
        labelled_mask = self.labelled_mask
        return SafetyTopics(
            np.where(labelled_mask, self.topic_bits, inferred_bits) & np.uint32(STORED_TOPICS),
            np.where(labelled_mask, self.support_bits, topics.support_bits),
        )

    def override_crude_mask(self, crude_mask: Mask) -> Mask:
        """Return `crude_mask` with the entries that are crude, and without the harmless ones."""
        harmless_mask = match_topics(self.topic_bits, Topic.HARMLESS)
        return (crude_mask & ~harmless_mask) | match_topics(self.topic_bits, Topic.CRUDE)

    @staticmethod
    def from_catalogue(catalogue: Catalogue, subreddits: Vocabulary) -> "CatalogueLabels":
        labels = CatalogueLabels(
            topic_bits=np.zeros(len(subreddits), np.uint32),
            support_bits=np.zeros(len(subreddits), np.uint32),
            sensitive_mask=np.zeros(len(subreddits), bool),
        )
        for row, name in enumerate(subreddits.all_names):
            # A community `name@host` on another platform has the labels of the subreddit `name`.
            if entry := catalogue.get(name.partition("@")[0].lower()):
                labels.topic_bits[row], labels.support_bits[row] = entry.label
                labels.sensitive_mask[row] = entry.is_sensitive
        return labels


def read_catalogue(path: Path = CATALOGUE_PATH) -> Catalogue:
    """Parse the CSV file at `path`, skipping its header, blank lines and `#` comments.

    Raises `SubatlasError` for an unknown topic or role, which would otherwise have no effect.
    """
    lines = (line for line in path.read_text("utf-8-sig").splitlines() if not line.startswith("#"))
    _header, *rows = filter(None, csv.reader(lines, skipinitialspace=True))
    catalogue = {}
    for row in rows:
        # Missing fields are empty, and extra ones are ignored.
        name, status, topic_names, role_name = map(str.strip, [*row, "", "", ""][:4])
        try:
            catalogue[name.lower()] = _parse_entry(status, topic_names, role_name)
        except KeyError:
            raise _create_error(path, name, f"topic {topic_names!r}", Topic.__members__) from None
        except ValueError:
            raise _create_error(path, name, f"role {role_name!r}", Role.__members__) from None
    return catalogue


@cache
def _parse_entry(status: str, topic_names: str, role_name: str) -> CatalogueEntry:
    role = Role(role_name or Role.PROMOTES)
    label = parse_label(topic_names, role)
    sensitive_topics = SENSITIVE_TOPICS_BY_ROLE.get(role, 0)
    return CatalogueEntry(label, is_sensitive=bool(status or label.topics & sensitive_topics))


def _create_error(path: Path, name: str, field: str, choices: Iterable[str]) -> SubatlasError:
    choice_list = ", ".join(choice.lower().replace("_", " ") for choice in choices)
    return SubatlasError(
        f"{path} gives {name} the unknown {field}. Use one of {choice_list}, or leave it empty."
    )

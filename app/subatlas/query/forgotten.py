"""Finds the data in a snapshot that belongs to forgotten users: those who have a tombstone."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from subatlas.arrays import Indices, Mask
from subatlas.models.text.keywords import KeywordModel
from subatlas.models.topics import TopicIndex, remove_forgotten_names, remove_terms
from subatlas.snapshot.reader import Snapshot
from subatlas.snapshot.schema import Section
from subatlas.snapshot.sections import (
    Comments,
    DetailTexts,
    PrivateDetails,
    SubredditDetails,
    TitlesAndDescriptions,
)
from subatlas.snapshot.vocabulary import Vocabulary
from subatlas_loaders.common.terms import hash_word, split_words
from subatlas_loaders.store.tombstones import WITHHELD, Tombstones

DETAIL_SECTIONS: tuple[type[SubredditDetails | PrivateDetails], ...] = (
    SubredditDetails,
    PrivateDetails,
)
SETTINGS_WITH_USER_NAMES = ("bots", "extra_bots")


class ForgottenUserFilter:
    """Matches a snapshot's users, comments, keywords and metadata against the tombstones.

    Every call reads the current tombstones, so a user is hidden before their data is erased. The
    constructor and every method raise `UnreadableTombstonesError` if the file cannot be read.
    """

    def __init__(self, snapshot: Snapshot, tombstones: Tombstones) -> None:
        self._snapshot = snapshot
        self._tombstones = tombstones
        self.check_readable()

    def __contains__(self, user_name: str) -> bool:
        return self._tombstones.is_forgotten(user_name)

    def check_readable(self) -> None:
        """Raise `UnreadableTombstonesError` unless the tombstones are readable or do not exist."""
        self._tombstones.check_readable()

    @property
    def tombstone_count(self) -> int:
        """The number of tombstone hashes, which is an upper bound on the forgotten users."""
        return self._tombstones.count

    def compute_user_mask(self, users: Vocabulary | None = None) -> Mask:
        """Return the mask of the forgotten `users`, which default to those of the snapshot."""
        users = self._snapshot.users if users is None else users
        if not self._tombstones.has_entries:
            return np.zeros(len(users), bool)
        return np.array(self._tombstones.match_users(users.get_names()), bool)

    def select_visible(self, user_rows: Indices, count: int) -> list[tuple[int, str]]:
        """Return the index and name of the first `count` of `user_rows` that are not forgotten."""
        users = enumerate(map(self._snapshot.users.get_name, user_rows.tolist()))
        return list(islice(((index, name) for index, name in users if name not in self), count))

    def compute_comment_mask(self) -> Mask:
        """Return a mask of shape (comment_count,) that is true where the author is forgotten."""
        # A comment without an author has the author index -1, which selects the appended False.
        padded_user_mask = np.append(self.compute_user_mask(), False)
        return padded_user_mask[self._snapshot.open_section(Comments).author]

    def compute_keyword_mask(self, keywords: Sequence[str]) -> list[bool]:
        """Return, for each of the snapshot's `keywords`, whether it may reveal a forgotten name."""
        applied_count = self._snapshot.open_section(KeywordModel).tombstones_applied
        return self._tombstones.match_words(keywords, applied_count)

    def find_topic_terms(self, term_rows: Indices | None = None) -> Indices:
        """Return the rows of the topic index's words that may come from a forgotten name.

        `term_rows` limits the search to those rows.
        """
        index = self._snapshot.open_section(TopicIndex)
        rows = np.arange(len(index.word_hashes)) if term_rows is None else term_rows
        forgotten_mask = self._tombstones.match_terms(
            index.word_hashes[rows].tolist(), index.tombstones_applied
        )
        return rows.compress(forgotten_mask)

    def filter_topic_index(self, term_rows: Indices | None = None) -> TopicIndex:
        """Return the index in which `find_topic_terms(term_rows)` match subreddit names only."""
        index = self._snapshot.open_section(TopicIndex)
        return remove_terms(
            index, self.find_topic_terms(term_rows), self._snapshot.subreddits.all_names, {}
        )

    def read_detail_texts(
        self, section: DetailTexts, rows: Sequence[int] | None = None
    ) -> TitlesAndDescriptions:
        """Return `section.decode_texts(rows)` without forgotten names."""
        titles, descriptions = section.decode_texts(rows)
        return (
            remove_forgotten_names(titles, self._tombstones),
            remove_forgotten_names(descriptions, self._tombstones),
        )

    def redact_details(self) -> list[Section]:
        """Return, without forgotten names, each section of details that has any."""
        redacted_sections: list[Section] = []
        for section_type in DETAIL_SECTIONS:
            if self._tombstones.has_entries and self._snapshot.has_section(section_type):
                section = self._snapshot.open_section(section_type)
                texts = self.read_detail_texts(section)
                if texts != section.decode_texts():
                    redacted_sections.append(section.replace_texts(*texts))
        return redacted_sections

    def may_match_text_vectors(self, query_text: str | None = None) -> bool:
        """Return whether a text vector may still encode a forgotten name that is in `query_text`.

        Without `query_text`, any forgotten name counts.
        """
        if not (self._tombstones.has_entries and self._snapshot.has_section(TopicIndex)):
            return False
        index = self._snapshot.open_section(TopicIndex)
        term_rows = None
        if query_text is not None:
            term_hashes = np.array(list(map(hash_word, split_words(query_text))), np.uint32)
            term_rows = np.flatnonzero(np.isin(index.word_hashes, term_hashes))
        # Both sections index the same descriptions, and `forget` erases from both at once.
        return self.filter_topic_index(term_rows) is not index

    def redact_settings(self, recorded_settings: dict[str, Any]) -> dict[str, Any]:
        """Return a copy of `recorded_settings` without forgotten users in the lists of bots."""
        redacted_settings = dict(recorded_settings)
        for setting in SETTINGS_WITH_USER_NAMES:
            user_names = recorded_settings.get(setting)
            if isinstance(user_names, list):
                redacted_settings[setting] = [name for name in user_names if name not in self]
        return redacted_settings

    def redact_path(self, input_path: str) -> str:
        """Return `input_path`, or a placeholder if it contains the name of a forgotten user."""
        return WITHHELD if self._tombstones.is_mentioned_in(input_path) else input_path

"""Completion and spelling correction of names, ignoring case, accents and separators."""

import numpy as np

from subatlas.arrays import Indices, Mask
from subatlas.snapshot.vocabulary import Vocabulary
from subatlas_loaders.common.terms import fold_name, list_name_spellings, split_search_words

MAX_SUGGESTIONS = 5
MIN_SUGGESTION_SIMILARITY = 65
"""On the scale of `rapidfuzz.fuzz.ratio`, from 0 to 100."""
MIN_UNORDERED_WORD_LENGTH = 3
"""A text with a shorter word matches only as a whole, since most names contain such a word."""


class NameMatcher:
    """Matches text against the names that `subreddits` has at `rows`, which are ascending."""

    def __init__(self, subreddits: Vocabulary, rows: Indices) -> None:
        self._subreddits = subreddits
        self._rows = rows
        self._folded_names = list(map(fold_name, subreddits.get_names(rows)))
        self._folded_array = np.array([name.encode() for name in self._folded_names], bytes)

    def find_rows(self, text: str) -> Indices:
        """Return the rows whose name matches the lower-case `text`. An empty `text` matches all.

        First are the names that equal a spelling of `text`, then those that start with one, those
        that contain one, and those that contain its words in any order. Each group is in row order,
        which is by user count.
        """
        if not text:
            return self._rows
        spellings = [spelling.encode() for spelling in list_name_spellings(text)]
        offset_arrays = [np.strings.find(self._folded_array, spelling) for spelling in spellings]
        masks = [self._folded_array == spelling for spelling in spellings]
        masks += [offsets == 0 for offsets in offset_arrays]
        masks += [offsets > 0 for offsets in offset_arrays]
        masks.append(self._match_words(text))
        indices = np.concatenate([np.flatnonzero(mask) for mask in masks])
        _, first_occurrences = np.unique(indices, return_index=True)
        rows = self._rows[indices[np.sort(first_occurrences)]]
        if "_" in text:  # Folding ignores it, but "me_" should complete to me_irl before memes.
            literal_matches = [text in name.lower() for name in self._subreddits.get_names(rows)]
            rows = rows[np.argsort(np.logical_not(literal_matches), kind="stable")]
        return np.asarray(rows)

    def suggest_names(self, text: str, hidden_mask: Mask) -> list[str]:
        """Return up to `MAX_SUGGESTIONS` names outside `hidden_mask` that resemble `text`."""
        from rapidfuzz import fuzz, process

        spellings = list_name_spellings(text)
        if not spellings:
            return []
        matches = process.extract(
            spellings[0],
            self._folded_names,
            scorer=fuzz.ratio,
            limit=None,
            score_cutoff=MIN_SUGGESTION_SIMILARITY,
        )
        rows = self._rows[[index for _, _, index in matches]]
        return self._subreddits.get_names(rows[~hidden_mask[rows]][:MAX_SUGGESTIONS])

    def _match_words(self, text: str) -> Mask:
        """Return the mask of the names that contain every word of `text`, if it has several."""
        words = split_search_words(text)
        match_mask = np.zeros(len(self._rows), bool)
        if len(words) > 1 and min(map(len, words)) >= MIN_UNORDERED_WORD_LENGTH:
            indices = np.arange(len(self._rows))
            for word in words:
                indices = indices[np.strings.find(self._folded_array[indices], word.encode()) >= 0]
            match_mask[indices] = True
        return match_mask

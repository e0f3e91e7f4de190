"""Splitting subreddit names, which have no spaces, into words."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Self

from subatlas_loaders.common.terms import split_words

NAME_BOUNDARY = re.compile(
    r"[_\-.]+|(?<=[a-z])(?=[A-Z0-9])|(?<=[A-Z0-9])(?=[A-Z][a-z]{2})|(?<=[0-9])(?=[a-rt-z][a-z]{2})"
)
"""Matches between the words of a name such as AskHistorians, me_irl, formula1 or NBADraft."""
SUBREDDIT_LINK = re.compile(r"\br/\w+", re.IGNORECASE)
WORD_START_MARKERS = ("▁", "Ġ")
"""The prefixes of word-initial tokens in SentencePiece and in byte-level BPE."""

MAX_WORD_LENGTH = 24
RANK_OFFSET = 100
"""By the Zipf-Mandelbrot law, the cost of the word at rank r is log(r + RANK_OFFSET)."""
DESCRIPTION_WORD_COST = math.log(RANK_OFFSET)
MAX_RANK_BY_LENGTH = {1: 0, 2: 1000, 3: 8000}
"""Rarer words of these lengths are ignored, since they would segment any string."""
SINGLE_LETTER_COSTS = {"a": 8.0, "i": 8.0}
MIN_NAME_WORD_COUNT = 3
RARE_WORD_COST = 10.0
WORD_PENALTY = 4.0
"""Added for each word, so that a few long words beat many short ones."""
MIN_MEAN_WORD_LENGTH = 3


class NameSplitter:
    """Segments names by a unigram model. `word_costs` are negative log frequencies."""

    def __init__(self, word_costs: Mapping[str, float]) -> None:
        self._word_costs = word_costs

    @classmethod
    def from_vocabulary(cls, token_ids: Mapping[str, int], names: Iterable[str] = ()) -> Self:
        """Take the words from a tokenizer's vocabulary, whose ids are in order of frequency.

        Words that several of `names` delimit themselves are added, such as "memes" and "gifs".
        """
        tokens = sorted(token_ids, key=token_ids.__getitem__)
        marked_words = [token[1:] for token in tokens if token.startswith(WORD_START_MARKERS)]
        candidates = marked_words if len(marked_words) > len(tokens) / 10 else tokens
        words = dict.fromkeys(word.lower() for word in candidates if word[1:].isalpha())
        word_costs = {
            word: math.log(rank + RANK_OFFSET)
            for rank, word in enumerate(words)
            if rank < MAX_RANK_BY_LENGTH.get(len(word), math.inf)
        }
        part_counts = Counter(
            part.lower()
            for parts in map(NAME_BOUNDARY.split, names)
            for part in parts
            if len(parts) > 1 and len(part) > 2
        )
        name_words = [word for word, count in part_counts.items() if count >= MIN_NAME_WORD_COUNT]
        return cls(dict.fromkeys(name_words, RARE_WORD_COST) | word_costs | SINGLE_LETTER_COSTS)

    def split_name(self, name: str, description: str = "") -> list[str]:
        """Return the words of `name`. Words that its `description` uses are preferred.

        >>> splitter = NameSplitter({"stop": 5, "smoking": 8, "ask": 6})
        >>> splitter.split_name("stopsmoking"), splitter.split_name("AskXkcd_2")
        (['stop', 'smoking'], ['Ask', 'Xkcd', '2'])
        >>> splitter.split_name("askvegans", "Questions for vegans, at r/askvegans")
        ['ask', 'vegans']
        """
        description_words = {
            word for word in split_words(SUBREDDIT_LINK.sub(" ", description)) if len(word) > 2
        }
        return [
            word
            for part in filter(None, NAME_BOUNDARY.split(name))
            for word in self._segment_text(part, description_words)
        ]

    def _segment_text(self, text: str, description_words: Collection[str]) -> list[str]:
        """Return the cheapest sequence of known words that spells `text`, or else `[text]`."""
        key = text.lower()
        if self._get_cost(key, description_words) < math.inf:
            return [text]
        # Viterbi: the cost and the words of the best segmentation of each prefix, by its length.
        best: dict[int, tuple[float, list[str]]] = {0: (0, [])}
        for start in range(len(key)):
            if start not in best:
                continue
            prefix_cost, prefix_words = best[start]
            for end in range(start + 1, min(start + MAX_WORD_LENGTH, len(key)) + 1):
                word = key[start:end]
                cost = prefix_cost + self._get_cost(word, description_words) + WORD_PENALTY
                if cost < best.get(end, (math.inf,))[0]:
                    best[end] = (cost, [*prefix_words, word])
        _, words = best.get(len(key), (0, [text]))
        return words if len(words) * MIN_MEAN_WORD_LENGTH <= len(key) else [text]

    def _get_cost(self, word: str, description_words: Collection[str]) -> float:
        """Return the cost of `word`, which is infinite unless it or its singular is known."""
        if word in description_words:
            return DESCRIPTION_WORD_COST
        if word in self._word_costs:
            return self._word_costs[word]
        is_plural = len(word) > 4 and word[-1] == "s" and word[:-1] in self._word_costs
        return RARE_WORD_COST if is_plural else math.inf

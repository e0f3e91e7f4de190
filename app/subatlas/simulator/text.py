"""Simulated comment bodies: a mixture of common words and words of the subreddit's topics."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from subatlas.simulator import catalogue
from subatlas.simulator.world import SimulatedWorld

MEDIAN_WORDS_PER_COMMENT = 16
COMMENT_LENGTH_SIGMA = 0.7
TOPIC_WORD_PROBABILITY = 0.35
WORD_SKEW_EXPONENT = 1.5
"""Applied to a uniform draw, so that the first words of a list are the most frequent."""


class CommentTextGenerator:
    """Samples comment bodies for the subreddits of a `SimulatedWorld`.

    All words are in one series. `_words[: _offsets[0]]` are the common words, and
    `_words[_offsets[i] : _offsets[i + 1]]` are the topic words of subreddit `i`.
    """

    def __init__(self, world: SimulatedWorld) -> None:
        words = catalogue.COMMON_WORDS.split()
        offsets = [len(words)]
        for subreddit in world.subreddits:
            words += [word for topic in subreddit.topics for word in world.topic_words[topic]]
            offsets.append(len(words))
        self._words = pl.Series(words)
        self._offsets = np.array(offsets)

    def generate_bodies(
        self, subreddit_indices: NDArray[np.int32], rng: np.random.Generator
    ) -> pl.Series:
        """Return one body for each of `subreddit_indices`, with a log-normal number of words."""
        comment_count = len(subreddit_indices)
        lengths = rng.lognormal(
            np.log(MEDIAN_WORDS_PER_COMMENT), COMMENT_LENGTH_SIGMA, comment_count
        )
        # The arrays below have one element per token, over all comments.
        token_comments = np.repeat(np.arange(comment_count), np.ceil(lengths).astype(np.int64))
        token_subreddits = subreddit_indices[token_comments]
        token_count = len(token_comments)
        topic_mask = rng.random(token_count) < TOPIC_WORD_PROBABILITY
        range_starts = np.where(topic_mask, self._offsets[token_subreddits], 0)
        range_stops = np.where(topic_mask, self._offsets[token_subreddits + 1], self._offsets[0])
        fractions = rng.random(token_count) ** WORD_SKEW_EXPONENT
        word_indices = range_starts + (fractions * (range_stops - range_starts)).astype(np.int64)
        return (
            pl.DataFrame({"comment": token_comments, "word": self._words[word_indices]})
            .set_sorted("comment")
            .group_by("comment", maintain_order=True)
            .agg("word")["word"]
            .list.join(" ")
        )

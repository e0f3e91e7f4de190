"""Write up to 350 million synthetic comments with short text as Parquet files.

.venv/bin/python scripts/benchmarks/large_input.py SIZE DIRECTORY

DIRECTORY gets one file for each of 30 days. A 31st day, for timing `update`, is written beside it
as `next-day.parquet`.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow.parquet as pq


class InputSize(NamedTuple):
    """The totals over all `DAY_COUNT` days. The user count is approximate."""

    comment_count: int
    user_count: int
    subreddit_count: int


INPUT_SIZES = {
    "2m": InputSize(2_000_000, 120_000, 10_000),
    "20m": InputSize(20_000_000, 1_000_000, 50_000),
    "50m": InputSize(50_000_000, 2_000_000, 50_000),
    "350m": InputSize(350_000_000, 17_000_000, 300_000),
}
DAY_COUNT = 30
SECONDS_PER_DAY = 86_400
START_TIMESTAMP = 1_685_577_600  # 2023-06-01
FIRST_COMMENT_ID = 10**8
COMMENTS_PER_BATCH = 1_000_000

TOPIC_COUNT = 500
WORD_COUNT = 40_000
SENTENCE_COUNT = 400_000
WORDS_PER_SENTENCE = 4
TOPIC_WORD_STRIDE = 61
"""The offset in the word list between the most frequent words of consecutive topics."""
SYLLABLES = [consonant + vowel for consonant in "bdfghklmnprstvwz" for vowel in "aeiou"]
SYLLABLES_PER_WORD = 4

ACTIVE_USER_FRACTION = 0.79
"""The fraction of the generated users who are expected to have at least one comment."""
USER_ACTIVITY_SIGMA = 1.8
INTEREST_PARETO_SHAPE = 0.9
INTEREST_PARETO_SCALE = 1.5
MAX_INTEREST_RANK = 1e6
DELETED_AUTHOR_RATE = 0.05
REPLY_RATE = 0.55
SCORE_GEOMETRIC_PROBABILITY = 0.3


def generate_words(word_count: int, rng: np.random.Generator) -> pl.Series:
    """Return `word_count` distinct random words of `SYLLABLES_PER_WORD` syllables."""
    base = len(SYLLABLES)
    numbers = rng.choice(base**SYLLABLES_PER_WORD, word_count, replace=False)
    digits = (numbers // base**power % base for power in range(SYLLABLES_PER_WORD))
    syllables = (pl.Series(SYLLABLES).gather(digit) for digit in digits)
    return pl.select(pl.concat_str(syllables)).to_series()


def hash_to_unit_interval(*keys: np.ndarray) -> np.ndarray:
    """Hash each row of the columns `keys` to a number that is uniform between 0 and 1."""
    return np.asarray(pl.DataFrame(list(keys)).hash_rows().to_numpy() / 2**64)


def to_zipf_indices(draws: np.ndarray, item_count: int) -> np.ndarray:
    """Map uniform `draws` to indices below `item_count` that approximately follow Zipf's law."""
    indices = np.asarray((item_count + 1) ** draws - 1, dtype=int)
    return indices.clip(max=item_count - 1)


class LargeInputGenerator:
    """Generates comments with vectorised operations, and stores no memberships.

    User activity is log-normal. Half of a user's subreddits are from the user's one topic, and half
    are from all subreddits. The topic of a subreddit or sentence is its index modulo `TOPIC_COUNT`.
    """

    def __init__(self, user_count: int, subreddit_count: int) -> None:
        self.rng = np.random.default_rng(0)
        population_size = int(user_count / ACTIVE_USER_FRACTION)
        user_weights = self.rng.lognormal(0, USER_ACTIVITY_SIGMA, population_size)
        self.cumulative_user_weights = user_weights.cumsum()
        self.subreddit_names = generate_words(subreddit_count, self.rng)
        self.words = generate_words(WORD_COUNT, self.rng)
        self.sentences = self._generate_sentences()

    def generate_comments(self, ids: np.ndarray, timestamps: np.ndarray) -> pl.DataFrame:
        """Return one comment for each of `ids`, created at the matching one of `timestamps`."""
        rng = self.rng
        row_count = len(ids)
        user_indices = self._sample_users(row_count)
        subreddit_indices = self._sample_subreddits(user_indices)
        sentence_indices = (
            rng.integers(SENTENCE_COUNT // TOPIC_COUNT, size=row_count) * TOPIC_COUNT
            + subreddit_indices % TOPIC_COUNT
        )
        user_name = pl.concat_str(
            self.words.gather(user_indices % WORD_COUNT), pl.Series(user_indices // WORD_COUNT)
        )
        # A reply's parent is 1 or 3 comments earlier in the same subreddit, with equal probability.
        parent_id = (
            pl.when(pl.Series(rng.random(row_count) < 0.5))
            .then(pl.col("id").shift(1).over("subreddit"))
            .otherwise(pl.col("id").shift(3).over("subreddit"))
        )
        reply_mask = pl.Series(rng.random(row_count) < REPLY_RATE)
        deleted_mask = pl.Series(rng.random(row_count) < DELETED_AUTHOR_RATE)
        reply_parent_id = "t1_" + pl.when(reply_mask).then(parent_id).cast(pl.String)
        return pl.DataFrame({"id": ids, "subreddit": subreddit_indices}).select(
            id=pl.col("id").cast(pl.String),
            parent_id=reply_parent_id.fill_null("t3_post"),
            author=pl.when(deleted_mask).then(pl.lit("[deleted]")).otherwise(user_name),
            subreddit=self.subreddit_names.gather(subreddit_indices),
            created_utc=pl.Series(timestamps),
            score=pl.Series(rng.geometric(SCORE_GEOMETRIC_PROBABILITY, row_count)),
            body=self.sentences.gather(sentence_indices),
        )

    def _generate_sentences(self) -> pl.Series:
        """Return `SENTENCE_COUNT` sentences that alternate general and topic-specific words."""
        topics = np.arange(SENTENCE_COUNT) % TOPIC_COUNT
        word_columns = []
        for position in range(WORDS_PER_SENTENCE):
            word_indices = to_zipf_indices(self.rng.random(SENTENCE_COUNT), WORD_COUNT)
            if position % 2:
                word_indices = (word_indices + topics * TOPIC_WORD_STRIDE) % WORD_COUNT
            word_columns.append(self.words.gather(word_indices))
        return pl.select(pl.concat_str(word_columns, separator=" ")).to_series()

    def _sample_users(self, row_count: int) -> np.ndarray:
        """Return `row_count` user indices, sampled in proportion to the users' activity."""
        # `searchsorted` is faster on sorted draws, so sort them and shuffle the result.
        draws = np.sort(self.rng.random(row_count)) * self.cumulative_user_weights[-1]
        return self.rng.permutation(self.cumulative_user_weights.searchsorted(draws))

    def _sample_subreddits(self, user_indices: np.ndarray) -> np.ndarray:
        """Return a subreddit index for a comment by each of `user_indices`."""
        subreddit_count = len(self.subreddit_names)
        # Draw the rank of one of the user's interests. Hashing (user, rank) then gives the same
        # subreddit in every batch.
        ranks = self.rng.pareto(INTEREST_PARETO_SHAPE, len(user_indices)) * INTEREST_PARETO_SCALE
        ranks = ranks.clip(max=MAX_INTEREST_RANK).astype(int)
        draws = hash_to_unit_interval(user_indices, ranks)
        user_topics = to_zipf_indices(hash_to_unit_interval(user_indices), TOPIC_COUNT)
        indices_in_topic = to_zipf_indices(draws**2, subreddit_count // TOPIC_COUNT)
        topic_subreddits = user_topics + TOPIC_COUNT * indices_in_topic
        return np.where(ranks % 2, to_zipf_indices(draws, subreddit_count), topic_subreddits)


def write_month(size: InputSize, output_directory: Path) -> None:
    """Create `output_directory` with a file per day, and write `next-day.parquet` beside it."""
    generator = LargeInputGenerator(size.user_count, size.subreddit_count)
    comments_per_day = size.comment_count // DAY_COUNT
    batch_count = comments_per_day // COMMENTS_PER_BATCH + 1
    output_directory.mkdir(parents=True)
    paths = [output_directory / f"day-{day:02}.parquet" for day in range(DAY_COUNT)]
    paths.append(output_directory.with_name("next-day.parquet"))
    schema = generator.generate_comments(np.arange(1), np.arange(1)).to_arrow().schema
    for day, path in enumerate(paths):
        day_start = START_TIMESTAMP + SECONDS_PER_DAY * day
        with pq.ParquetWriter(path, schema, compression="lz4", use_dictionary=False) as writer:
            for rows in np.array_split(np.arange(comments_per_day), batch_count):
                ids = FIRST_COMMENT_ID + day * comments_per_day + rows
                timestamps = day_start + rows * SECONDS_PER_DAY // comments_per_day
                writer.write_table(generator.generate_comments(ids, timestamps).to_arrow())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", choices=INPUT_SIZES, help="the number of comments")
    parser.add_argument("directory", type=Path, help="the output directory, which must not exist")
    arguments = parser.parse_args()
    write_month(INPUT_SIZES[arguments.size], arguments.directory)


if __name__ == "__main__":
    main()

"""Detecting accounts that look automated, by posting rate, subreddit count or repeated text."""

from collections.abc import Iterator
from functools import partial
from typing import TypedDict

import polars as pl

from subatlas.pipeline.storage import open_store, open_store_corpus
from subatlas.settings import Settings
from subatlas_loaders.common.period import SECONDS_PER_DAY
from subatlas_loaders.corpus import Corpus, PostReader, ScratchTable
from subatlas_loaders.store.record_filter import RecordFilter
from subatlas_loaders.store.tombstones import Tombstones

MIN_POST_COUNT = 20
"""An account with fewer posts is not examined: it gives little evidence, and has little effect."""

# A rate or subreddit count is an outlier if it reaches its minimum, and also OUTLIER_FACTOR times
# the REFERENCE_QUANTILE of the examined accounts.
MIN_POSTS_PER_DAY = 100
MIN_SUBREDDIT_COUNT = 50
REFERENCE_QUANTILE = 0.9
OUTLIER_FACTOR = 4

# Text is repetitive if MIN_REPEATED_FRACTION of a user's sampled texts match another of them.
SAMPLED_TEXT_COUNT = 20
MIN_TEXT_COUNT = 10
MIN_REPEATED_FRACTION = 0.75
AFFIX_LENGTH = 40
MINHASH_WORD_COUNT = 4
MAX_MINHASH_TEXT_LENGTH = 2000
PLACEHOLDER_TEXTS = ("", "[deleted]", "[removed]")
SIGNATURE_COLUMNS = ("prefix_hash", "suffix_hash", "minhash")
SIGNATURES_SCHEMA = pl.Schema({"user_row": pl.Int32} | dict.fromkeys(SIGNATURE_COLUMNS, pl.UInt64))


class SuspectedBot(TypedDict):
    """An account that meets at least one criterion."""

    user: str
    posts: int
    subreddits: int
    per_day: float | None
    """Posts per active day, or None if no single post has a date."""
    repeated: float | None
    """The fraction of sampled texts that match another, or None if there are too few."""
    reasons: list[str]


class BotDetectionResult(TypedDict):
    """The result of `subatlas bots`."""

    examined: int
    """The number of accounts with at least `MIN_POST_COUNT` posts."""
    results: list[SuspectedBot]
    """In descending order of reason count, and then of post count."""


def find_bots(settings: Settings) -> BotDetectionResult:
    """Return the suspected bots in the store of `settings.data`, which is not modified."""
    with open_store_corpus(
        open_store(settings), RecordFilter(), settings, reads_text=True
    ) as corpus:
        task = partial(_compute_posting_stats, corpus.post_reader)
        posting_stats = pl.concat(corpus.map_partitions("Measuring posting rates", task))
        user_stats = posting_stats.join(_measure_text_repetition(corpus), "user_row", "left")
        suspects = _select_suspects(user_stats)
        encoded_names = corpus.load_user_names()[suspects["user_row"].to_numpy()]
    user_names = [name.decode() for name in encoded_names]
    tombstones = Tombstones(settings.data)
    results = [
        SuspectedBot(
            user=name,
            posts=row["posts"],
            subreddits=row["subreddits"],
            per_day=row["per_day"],
            repeated=row["repeated"],
            reasons=row["reasons"],
        )
        for name, row in zip(user_names, suspects.iter_rows(named=True), strict=True)
        if not tombstones.is_forgotten(name)
    ]
    return BotDetectionResult(examined=len(posting_stats), results=results)


def _compute_posting_stats(post_reader: PostReader, partition: int) -> pl.DataFrame:
    """Return `posts`, `subreddits` and `per_day` for each examined `user_row` in `partition`."""
    # A count table's row covers a period of unknown length, so only single posts give a rate.
    days = (pl.col("time") // SECONDS_PER_DAY).filter(pl.col("count") == 1).drop_nulls()
    return (
        post_reader.read(partition)
        .drop_nulls("user_row")
        .group_by("user_row")
        .agg(
            posts=pl.col("count").sum(),
            subreddits=pl.col("subreddit_row").n_unique(),
            per_day=(days.len() / days.n_unique()).fill_nan(None).round(1),
        )
        .filter(pl.col("posts") >= MIN_POST_COUNT)
    )


def _measure_text_repetition(corpus: Corpus) -> pl.DataFrame:
    """Return `repeated` by `user_row`: the fraction of sampled texts that match another."""
    signatures = corpus.create_table("signatures", SIGNATURES_SCHEMA)
    write_task = partial(_write_signatures, signatures, corpus.partition_count)
    corpus.fetch_store_columns("Reading texts", _sample_texts, ["text"], write_task)
    compare_task = partial(_compare_signatures, signatures)
    return pl.concat(corpus.consume_partitions("Comparing texts", compare_task, signatures))


def _sample_texts(posts: pl.DataFrame) -> pl.DataFrame:
    """Select `SAMPLED_TEXT_COUNT` of the `posts` of each user who has enough texts."""
    user_row = pl.col("user_row")
    posts = posts.drop_nulls(["user_row", "text"]).filter(pl.len().over(user_row) >= MIN_POST_COUNT)
    # `text` is a seeded hash, so a user's first rows in this order are a random sample. A row is
    # among the first n of its user if the row n positions earlier belongs to another.
    is_sampled = user_row.ne_missing(user_row.shift(SAMPLED_TEXT_COUNT))
    return posts.sort(user_row, "text").filter(is_sampled).select("slice", "row", user_row)


def _write_signatures(
    signatures: ScratchTable,
    partition_count: int,
    slice_index: int,
    batches: Iterator[pl.DataFrame],
) -> None:
    """Hash each text in `batches`, and write the hashes to `signatures`, partitioned by user.

    Texts from one template share their prefix, their suffix or most of their words.
    """
    text = pl.col("text")
    normalized_text = text.str.to_lowercase().str.replace_all(r"\d+", "0")
    words = text.str.head(MAX_MINHASH_TEXT_LENGTH).str.split(" ")
    word_hashes = words.list.eval(pl.element().hash()).list.unique()
    # A bottom-k MinHash sketch, summed into one value.
    minhash = word_hashes.list.sort().list.head(MINHASH_WORD_COUNT).list.sum()
    rows = pl.concat(
        batch.filter(~text.is_in(PLACEHOLDER_TEXTS))
        .with_columns(normalized_text)
        .select(
            "user_row",
            prefix_hash=text.str.head(AFFIX_LENGTH).hash(),
            suffix_hash=text.str.tail(AFFIX_LENGTH).hash(),
            minhash=minhash,
        )
        for batch in batches
    )
    signatures.shuffle_rows(slice_index, rows, pl.col("user_row") % partition_count)


def _compare_signatures(signatures: ScratchTable, partition: int) -> pl.DataFrame:
    """Return `repeated` for each `user_row` in `partition`, or null if it has too few texts."""
    is_repeated = pl.any_horizontal(
        pl.struct("user_row", column).is_duplicated() for column in SIGNATURE_COLUMNS
    )
    texts = signatures.read(partition).select("user_row", repeated=is_repeated)
    repeated_fraction = pl.col("repeated").mean().round(2)
    return texts.group_by("user_row").agg(
        pl.when(pl.len() >= MIN_TEXT_COUNT).then(repeated_fraction)
    )


def _select_suspects(user_stats: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of `user_stats` that meet a criterion, ranked and with `reasons`."""
    posts_per_day = pl.col("per_day").round().cast(pl.Int64)
    repeated_percent = (100 * pl.col("repeated")).round().cast(pl.Int32)
    reasons = pl.concat_list(
        pl.when(_match_outliers("per_day", MIN_POSTS_PER_DAY)).then(
            pl.format("{} posts on each active day", posts_per_day)
        ),
        pl.when(_match_outliers("subreddits", MIN_SUBREDDIT_COUNT)).then(
            pl.format("in {} subreddits", "subreddits")
        ),
        pl.when(pl.col("repeated") >= MIN_REPEATED_FRACTION).then(
            pl.format("{}% repeated text", repeated_percent)
        ),
    )
    reason_count = pl.col("reasons").list.len()
    suspects = user_stats.with_columns(reasons=reasons.list.drop_nulls()).filter(reason_count > 0)
    return suspects.sort(reason_count, "posts", "user_row", descending=[True, True, False])


def _match_outliers(column: str, minimum: int) -> pl.Expr:
    reference_value = pl.col(column).quantile(REFERENCE_QUANTILE, "lower")
    return pl.col(column) >= pl.max_horizontal(OUTLIER_FACTOR * reference_value, minimum)

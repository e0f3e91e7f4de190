"""The first stage: filter the stored records, partition them by author, and deduplicate them.

Duplicates of a record have the same author, and every condition on users depends on one user, so
each partition is processed independently. The exception is a duplicate whose author was deleted
between two dumps, which `links` removes.
"""

from typing import NamedTuple

import polars as pl

from subatlas_loaders.corpus.job import CorpusJob
from subatlas_loaders.corpus.partitions import RecordFile
from subatlas_loaders.corpus.tables import MAX_TIMESTAMP, METADATA_SCHEMA
from subatlas_loaders.readers.fields import HAS_ID
from subatlas_loaders.store.record_filter import match_time_range

STORE_COLUMNS = (
    "kind",
    "id",
    "author",
    "subreddit",
    "created_utc",
    "score",
    "count",
    "over_18",
    "quarantined",
)
TEXT_COLUMNS = ("parent_id", "text")
"""Also read if `CorpusJob.reads_text` is set."""
SECONDS_PER_HOUR = 3600

AUTHOR = pl.col("author")
AUTHOR_KEY = AUTHOR.str.to_lowercase()
SUBREDDIT_KEY = pl.col("subreddit").str.to_lowercase()
TIME = pl.col("time")
POST_COUNT = pl.col("count")
COMMENT_COUNT = POST_COUNT * ~pl.col("is_submission")


class SliceStats(NamedTuple):
    """The result of reading one slice of the store."""

    metadata: pl.DataFrame
    """Has `METADATA_SCHEMA`."""
    undated_count: int
    profile_record_count: int


class PartitionStats(NamedTuple):
    """The result of deduplicating one partition."""

    user_count: int
    max_name_bytes: int
    post_count: int
    duplicate_count: int
    spellings: pl.DataFrame
    """Has `SPELLINGS_SCHEMA`."""


def hash_column(name: str) -> pl.Expr:
    """Return the 64-bit hash of the column `name`. Unlike Polars' `hash`, it keeps nulls."""
    return pl.when(pl.col(name).is_not_null()).then(pl.col(name).hash())


def shuffle_by_author(job: CorpusJob, slice_index: int) -> SliceStats:
    """Read one slice of the store, and write its matching records to the table `records`."""
    columns = STORE_COLUMNS + TEXT_COLUMNS if job.reads_text else STORE_COLUMNS
    frames = []
    metadata_frames = [METADATA_SCHEMA.to_frame()]
    undated_count = 0
    profile_record_count = 0
    for first_row, file in job.slices[slice_index].iter_files():
        records = file.read(columns)
        # Quarantine is a state of the whole subreddit, so one post with the flag establishes it.
        quarantined = records.filter("quarantined").select("subreddit", "quarantined").unique()
        metadata_frames.append(quarantined)
        post_mask = records["kind"] != "subreddit"
        if not post_mask.all():
            metadata_frames.append(file.read().filter(~post_mask))
        undated_count += records["created_utc"].filter(post_mask).null_count()
        profile_mask = records["subreddit"].str.contains("^[uU]_") & job.reddit_names
        profile_record_count += int((profile_mask & post_mask).sum())
        records = records.with_row_index("row", first_row).with_columns(is_profile=profile_mask)
        frames.append(_filter_and_compact(records, file, job))
    records = pl.concat(frames, rechunk=True).with_columns(slice=pl.lit(slice_index, pl.UInt32))
    job.tables.records.shuffle_rows(slice_index, records, _assign_partitions(records, job))
    metadata = pl.concat(metadata_frames, how="diagonal_relaxed").select(*METADATA_SCHEMA)
    return SliceStats(metadata, undated_count, profile_record_count)


def _filter_and_compact(records: pl.DataFrame, file: RecordFile, job: CorpusJob) -> pl.DataFrame:
    """Apply the conditions that are not on users to `records`, and hash the ids and text.

    Subreddit metadata and the posts marked in the column `is_profile` are dropped.
    """
    record_filter = job.record_filter
    text_hash = pl.lit(None, pl.UInt64)
    parent_hash = pl.lit(None, pl.UInt64)
    if job.reads_text:
        # Text samples are drawn by this hash, so they do not depend on the order of rows or files.
        content = pl.struct("id", "text", "author", "created_utc")
        content_hash = content.hash(record_filter.seed % 2**64)
        text_hash = pl.when(pl.col("text").is_not_null()).then(content_hash)
        parent_hash = hash_column("parent_id")
    # A file whose times are all whole hours has rounded them.
    has_exact_time = bool((records["created_utc"] % SECONDS_PER_HOUR != 0).any())
    return (
        records.lazy()
        .filter(
            pl.col("kind") != "subreddit",
            ~pl.col("is_profile"),
            match_time_range(pl.col("created_utc"), record_filter.period.to_timestamps()),
            record_filter.match_subreddits(),
            record_filter.match_kind(),
            record_filter.match_memberships(),
        )
        .select(
            "row",
            "author",
            "subreddit",
            "count",
            "over_18",
            part=pl.lit(file.part_index, pl.UInt32),
            id_hash=hash_column("id"),
            has_id=HAS_ID,
            has_exact_time=pl.lit(has_exact_time),
            parent_hash=parent_hash,
            text=text_hash,
            time=pl.col("created_utc").clip(0, MAX_TIMESTAMP).cast(pl.UInt32),
            # No real score exceeds 32 bits, and a sum of larger ones could overflow: use null.
            score=pl.col("score").cast(pl.Int32, strict=False),
            is_submission=pl.col("kind") == "submission",
        )
        .collect(engine="in-memory")
    )


def _assign_partitions(records: pl.DataFrame, job: CorpusJob) -> pl.Series:
    """Return the partition of each of `records`, which is normally that of its author's name."""
    author_keys = records["author"].str.to_lowercase()
    # One bot can account for 5% of all records, which would overload its partition. Records of
    # bots and of deleted authors are distributed by id, which still keeps duplicates together.
    bot_mask = author_keys.is_in(list(job.bot_names))
    by_id_mask = author_keys.is_null() | (bot_mask & records["id_hash"].is_not_null())
    id_partitions = (records["id_hash"].fill_null(0) % len(job.user_ranges)).cast(pl.UInt32)
    return id_partitions.zip_with(by_id_mask, job.user_ranges.find_partitions(author_keys))


def write_posts(job: CorpusJob, partition: int) -> PartitionStats:
    """Deduplicate one `partition` of `records`, and write it to the tables `posts` and `users`."""
    records = job.tables.records.read(partition).with_columns(subreddit_hash=SUBREDDIT_KEY.hash())
    posts = records.filter(~_find_duplicates(records))
    authors = _assign_user_rows(posts, job)
    users = authors.drop_nulls("local_user_row").unique(
        "local_user_row", keep="first", maintain_order=True
    )
    posts = posts.join(authors.select("author", "local_user_row", "is_excluded"), "author", "left")
    posts = posts.with_columns(
        # As in `ingest`, a record without an author is in no sample.
        pl.col("is_excluded").fill_null(job.record_filter.is_sampled),
        has_author=AUTHOR.is_not_null(),
    )
    spellings = _count_by_spelling(posts.filter(~pl.col("is_excluded")))
    job.tables.users.write(partition, users.select(name="author"))
    job.tables.posts.write(partition, posts)
    return PartitionStats(
        user_count=len(users),
        max_name_bytes=users.select(AUTHOR.str.len_bytes().max()).item() or 0,
        post_count=len(posts),
        duplicate_count=len(records) - len(posts),
        spellings=spellings,
    )


def _find_duplicates(records: pl.DataFrame) -> pl.Series:
    """Return a mask of the `records` to drop as duplicates.

    Duplicates can differ, since dumps are collected at different times. The most complete one is
    kept, and content breaks ties, so that the order of the files does not affect the result.
    """
    indexed = records.with_row_index()
    id_hash = pl.col("id_hash")
    # Records that share an id but differ in subreddit or author are distinct records.
    identity = pl.struct(id_hash, "subreddit_hash", AUTHOR_KEY)
    duplicates = (
        indexed.filter(id_hash.is_not_null(), id_hash.is_duplicated())
        .sort(
            "author",
            "subreddit",
            "parent_hash",
            "time",
            "text",
            -pl.col("score").cast(pl.Int64),
            "slice",
            "row",
            nulls_last=True,
        )
        .filter(~identity.is_first_distinct())
    )
    duplicate_mask = pl.repeat(False, len(records), eager=True).scatter(duplicates["index"], True)
    if records["has_id"].all():
        return duplicate_mask
    dated = indexed.filter(~duplicate_mask, AUTHOR.is_not_null(), TIME.is_not_null())
    return duplicate_mask.scatter(_find_duplicates_without_ids(dated), True)


def _find_duplicates_without_ids(records: pl.DataFrame) -> pl.Series:
    """Return the `index` of each of `records` that has no id and also occurs in another source.

    A source is one store part, or the set of all records with ids. Records match by author,
    subreddit, second and count. The n-th such record of one source matches the n-th of another,
    so that two comments of the same second in one source are both kept.
    """
    has_id = pl.col("has_id")
    candidates = records.filter(TIME.is_in(TIME.filter(~has_id).implode())).with_columns(
        event=pl.struct(AUTHOR_KEY, "subreddit_hash", TIME, POST_COUNT).hash(),
        source=pl.when(has_id).then(0).otherwise(pl.col("part") + 1),
    )
    # Source 0 sorts first, so that a record with an id is never the one that is dropped.
    ordered = candidates.filter(pl.col("event").is_duplicated()).sort("source", "slice", "row")
    occurrence = pl.int_range(pl.len()).over("event", "source").alias("occurrence")
    is_repeated = ~pl.struct("event", occurrence).is_first_distinct()
    # Equal times are no evidence of a duplicate if all of them were rounded to the hour.
    has_exact_time = pl.col("has_exact_time").any().over("event")
    return ordered.filter(is_repeated & has_exact_time)["index"]


def _assign_user_rows(posts: pl.DataFrame, job: CorpusJob) -> pl.DataFrame:
    """Return each spelling of an `author` in `posts`, with `is_excluded` and `local_user_row`.

    Rows are sorted by lower-case name, and then from the most frequent spelling.
    `local_user_row` is null for a bot and for an excluded user.
    """
    record_filter = job.record_filter
    key = pl.col("key")
    authors = (
        posts.group_by("author")
        .agg(post_count=POST_COUNT.sum(), comment_count=COMMENT_COUNT.sum())
        .drop_nulls("author")
        .with_columns(key=AUTHOR_KEY)
        .sort(key, "post_count", "author", descending=[False, True, False])
    )
    is_bot = key.is_in(list(job.bot_names))
    is_excluded = key.is_in(list(record_filter.excluded_users))
    if record_filter.min_comment_count:
        # A bot's posts are distributed over all partitions, so its total is unknown here.
        comment_count = pl.col("comment_count").sum().over(key)
        is_excluded |= ~is_bot & (comment_count < record_filter.min_comment_count)
    if record_filter.is_sampled:
        is_excluded |= ~pl.Series(record_filter.get_sample_mask(authors["key"]))
    is_user = ~(is_bot | is_excluded)
    local_user_row = (is_user & key.is_first_distinct()).cum_sum().cast(pl.Int32) - 1
    return authors.with_columns(
        is_excluded=is_excluded, local_user_row=pl.when(is_user).then(local_user_row)
    )


def _count_by_spelling(posts: pl.DataFrame) -> pl.DataFrame:
    """Aggregate `posts` to `SPELLINGS_SCHEMA`."""
    is_user = pl.col("local_user_row").is_not_null()
    over_18 = pl.col("over_18")
    # The sum serves as a 64-bit hash of the pair, which is cheaper to deduplicate than a struct.
    membership_hash = pl.col("subreddit_hash") + pl.col("local_user_row").cast(pl.UInt64)
    counts = posts.select(
        "subreddit",
        post_count=POST_COUNT * is_user,
        user_count=is_user & membership_hash.is_first_distinct(),
        comment_count=COMMENT_COUNT * is_user,
        text_count=is_user & pl.col("text").is_not_null(),
        flagged_count=POST_COUNT * over_18,
        flag_known_count=POST_COUNT * over_18.is_not_null(),
    )
    return counts.group_by("subreddit").agg(pl.all().cast(pl.Int64).sum())

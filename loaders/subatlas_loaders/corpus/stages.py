"""`Corpus`, which runs the aggregation stages over all partitions and returns their results."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

from subatlas_loaders.common.files import TEMPORARY_PREFIX
from subatlas_loaders.common.graph import EncodedNames, InteractionGraph
from subatlas_loaders.common.period import Period
from subatlas_loaders.common.progress import log
from subatlas_loaders.corpus import links
from subatlas_loaders.corpus.job import CorpusJob
from subatlas_loaders.corpus.numbering import PostReader, assign_subreddit_rows, write_activity
from subatlas_loaders.corpus.partitions import plan_partitions
from subatlas_loaders.corpus.posts import TIME, shuffle_by_author, write_posts
from subatlas_loaders.corpus.runner import PartitionRunner, TaskResult, run_in_threads
from subatlas_loaders.corpus.scratch import ScratchTable, concatenate_on_disk, encode_fixed_width
from subatlas_loaders.corpus.sparse_table import SparseTable
from subatlas_loaders.corpus.tables import (
    ACTIVITY_SCHEMA,
    METADATA_SCHEMA,
    SPELLINGS_SCHEMA,
    CorpusTables,
)
from subatlas_loaders.store.record_files import scan_records
from subatlas_loaders.store.record_filter import RecordFilter, match_time_range

BUILT_IN_BOT = "AutoModerator"

PostSelector = Callable[[pl.DataFrame], pl.DataFrame]
"""Takes the posts of one partition, as `PostReader.read` returns them, and returns a subset."""


@dataclass(frozen=True)
class PostSummary:
    """The in-memory result of the first stage, which wrote the tables `posts` and `users`."""

    post_count: int
    duplicate_count: int
    profile_record_count: int
    user_offsets: NDArray[np.int64]
    """The row of each partition's first user, followed by the user count."""
    max_name_bytes: int
    subreddits: pl.DataFrame
    """Has `SUBREDDITS_SCHEMA`."""
    spellings: pl.DataFrame
    """Has `SPELLINGS_SCHEMA`. It includes subreddits without users."""
    metadata: pl.DataFrame
    """Has `METADATA_SCHEMA`. The record filter does not apply to it."""


@dataclass(frozen=True)
class ReplyTables:
    """The result of `Corpus.link_replies`."""

    comments: ScratchTable
    """Has `COMMENTS_SCHEMA`."""
    links: ScratchTable
    """Has `LINKS_SCHEMA`."""
    partition_count: int
    max_id_bytes: int
    """0 if there is no comment with an id."""
    duplicate_count: int
    """The duplicates without an author, which the first stage cannot detect."""


class Corpus:
    """The filtered, deduplicated posts of some record files. Create one with `open_corpus`.

    Users are numbered in order of lower-case name, and subreddits in descending order of user
    count. Attributes and properties do no I/O. They, `get_metadata` and `count_post_flags` remain
    valid after the corpus is closed, as do the memory-mapped arrays that its stages returned.
    """

    def __init__(self, job: CorpusJob, runner: PartitionRunner, summary: PostSummary) -> None:
        self._job = job
        self._runner = runner
        self._summary = summary
        self._activity: SparseTable | None = None
        self._reply_tables: ReplyTables | None = None
        self.post_reader = PostReader(job, summary.user_offsets)
        self.post_count = summary.post_count
        self.profile_record_count = summary.profile_record_count
        """The records dropped because their subreddit is a profile page."""
        self.partition_count = len(job.user_ranges)
        self.scratch_directory = job.scratch_directory
        self.bot_names = job.bot_names
        self.subreddits = summary.subreddits
        """One row for each subreddit, with `SUBREDDITS_SCHEMA`."""
        self.shape = (int(summary.user_offsets[-1]), len(summary.subreddits))
        """The user count and the subreddit count."""

    @property
    def record_paths(self) -> list[Path]:
        """The Parquet files that the corpus was read from."""
        return [file.path for store_slice in self._job.slices for file in store_slice.files]

    @property
    def duplicate_count(self) -> int:
        """The records dropped as duplicates, including those that `link_replies` has detected."""
        authorless_count = self._reply_tables.duplicate_count if self._reply_tables else 0
        return self._summary.duplicate_count + authorless_count

    def get_metadata(self, subreddit_names: list[str]) -> pl.DataFrame:
        """Return the rows of `METADATA_SCHEMA` for `subreddit_names`, whatever the period.

        The added column `row` is an index into `subreddit_names`.
        """
        return _join_subreddit_names(self._summary.metadata, subreddit_names)

    def count_post_flags(self, subreddit_names: list[str]) -> pl.DataFrame:
        """Return `flag_known_count` and `flagged_count` by `row` in `subreddit_names`.

        They count the posts whose `over_18` is not null, and those where it is true.
        """
        spellings = _join_subreddit_names(self._summary.spellings, subreddit_names)
        return spellings.group_by("row").agg(pl.col("flag_known_count", "flagged_count").sum())

    def load_user_names(self) -> NDArray[np.bytes_]:
        """Concatenate the user names of all partitions into a memory-mapped array."""
        width = self._summary.max_name_bytes
        chunks = (
            encode_fixed_width(self._job.tables.users.read(partition)["name"], width)
            for partition in range(self.partition_count)
        )
        return concatenate_on_disk(self.scratch_directory, chunks, f"S{width}")

    def sum_activity(self) -> SparseTable:
        """Sum all posts into `ACTIVITY_SCHEMA`. Later calls return the same table."""
        if self._activity is None:
            self._activity = self._sum_matching_posts([pl.lit(True)])[0]
        return self._activity

    def sum_activity_before(self, cutoff_time: int) -> SparseTable:
        """Sum the undated posts and those before `cutoff_time`, in seconds since 1970."""
        return self._sum_matching_posts([match_before_cutoff(TIME, cutoff_time)])[0]

    def sum_activity_by_period(self, periods: Sequence[Period]) -> list[SparseTable]:
        """Sum the posts of each of `periods` in one pass. No bounded period has undated posts."""
        conditions = [match_time_range(TIME, period.to_timestamps()) for period in periods]
        return self._sum_matching_posts(conditions)

    def link_replies(self) -> ReplyTables:
        """Number the comments and join each reply to its parent. Later calls reuse the result."""
        if self._reply_tables is None:
            self._reply_tables = self._write_reply_tables()
        return self._reply_tables

    def sum_replies(self) -> csr_array:
        """Return the symmetric (users, users) matrix of reply counts.

        It runs `link_replies` and consumes the table `edges`, so call it at most once.
        """
        self.link_replies()
        tables = self._job.tables
        task = partial(links.write_interactions, self._job)
        list(self.consume_partitions("Summing replies", task, tables.edges))
        user_count = self.shape[0]
        interactions = SparseTable(
            tables.interactions, self.partition_count, (user_count, user_count)
        )
        reply_counts = interactions.to_matrix(pl.col("count"))
        # Only the partitions: the table's directory also holds the arrays of `reply_counts`.
        for partition in range(self.partition_count):
            tables.interactions.delete_files(partition)
        return reply_counts

    def build_graph(self, with_replies: bool = True) -> InteractionGraph:
        """Return the names, the activity matrix and, if `with_replies`, the reply matrix."""
        user_count = self.shape[0]
        if with_replies:
            reply_counts = self.sum_replies()
        else:
            reply_counts = csr_array((user_count, user_count), dtype=np.int32)
        user_subreddits = self.sum_activity().to_matrix(pl.col("count"))
        subreddit_names = self.subreddits["name"].to_list()
        return InteractionGraph(
            EncodedNames(self.load_user_names()), subreddit_names, user_subreddits, reply_counts
        )

    def create_table(self, label: str, schema: pl.Schema | None = None) -> ScratchTable:
        """Return a new scratch table, whose unique name starts with `label`."""
        return ScratchTable(self.scratch_directory / f"{label}_{uuid4().hex}", schema)

    def map_partitions(
        self, description: str, task: Callable[[int], TaskResult]
    ) -> list[TaskResult]:
        """Return `task(partition)` for every user partition. `description` labels the progress."""
        return list(self._runner(description, task, self.partition_count))

    def consume_partitions(
        self, description: str, task: Callable[[int], TaskResult], table: ScratchTable
    ) -> Iterator[TaskResult]:
        """Yield `task(partition)` for every user partition, deleting that partition of `table`."""
        return _run_and_discard(self._runner, description, task, table, self.partition_count)

    def fetch_store_columns(
        self,
        description: str,
        select_posts: PostSelector,
        columns: Sequence[str],
        process_slice: Callable[[int, Iterator[pl.DataFrame]], TaskResult],
    ) -> list[TaskResult]:
        """Read more `columns` from the store for some posts, and process them by store slice.

        `select_posts` must keep the columns `slice` and `row`, which locate a post in the store.
        `process_slice` receives a slice's index and its selected posts in batches, of which the
        first is empty. Returns its result for each slice.
        """
        selected = self.create_table("selected_posts")
        select_task = partial(_shuffle_selected_posts, self.post_reader, select_posts, selected)
        self.map_partitions("Selecting posts", select_task)
        read_task = partial(_process_selected_posts, self._job, selected, columns, process_slice)
        slice_count = len(self._job.slices)
        return list(_run_and_discard(self._runner, description, read_task, selected, slice_count))

    def _sum_matching_posts(self, conditions: Sequence[pl.Expr]) -> list[SparseTable]:
        table_conditions = {
            self.create_table("activity", ACTIVITY_SCHEMA): condition for condition in conditions
        }
        task = partial(write_activity, self.post_reader, table_conditions)
        self.map_partitions("Summing activity", task)
        return [SparseTable(table, self.partition_count, self.shape) for table in table_conditions]

    def _write_reply_tables(self) -> ReplyTables:
        job = self._job
        tables = job.tables
        partition_count = len(job.id_ranges)

        has_submissions = (self.subreddits["post_count"] > self.subreddits["comment_count"]).any()
        shuffle_task = partial(links.shuffle_by_id, job, has_submissions)
        self.fetch_store_columns(
            "Reading ids", links.select_link_columns, links.STORE_COLUMNS, shuffle_task
        )

        number_task = partial(links.assign_comment_rows, job)
        partition_stats = list(
            _run_and_discard(
                self._runner, "Sorting ids", number_task, tables.posts_by_id, partition_count
            )
        )

        comment_offsets = np.cumsum([0, *(stats.comment_count for stats in partition_stats)])
        join_task = partial(links.join_replies, self.post_reader, comment_offsets)
        list(
            _run_and_discard(
                self._runner, "Joining replies", join_task, tables.replies, partition_count
            )
        )
        tables.parents.delete_files()
        return ReplyTables(
            tables.comments,
            tables.links,
            partition_count,
            max_id_bytes=max(stats.max_id_bytes for stats in partition_stats),
            duplicate_count=sum(stats.duplicate_count for stats in partition_stats),
        )


@contextmanager
def open_corpus(
    files: Sequence[Path],
    record_filter: RecordFilter,
    *,
    bot_names: Sequence[str],
    scratch_directory: Path,
    memory_bytes: int,
    reads_text: bool = False,
    reddit_names: bool = True,
    runner: PartitionRunner = run_in_threads,
) -> Iterator[Corpus]:
    """Run the first stage on the records in `files` that match `record_filter`.

    `bot_names` and AutoModerator do not count as users. Partitions are sized for `memory_bytes`,
    and are stored in a temporary directory under `scratch_directory`, which is deleted on exit.
    `reads_text` gives each post the hash by which texts are sampled. With `reddit_names`, posts
    on profile pages (`u_*`) are dropped.

    Raises `ValueError` if `record_filter.users` is set.
    """
    if record_filter.users is not None:
        raise ValueError("record_filter.users applies to ingest, not to a corpus.")
    with TemporaryDirectory(
        prefix=TEMPORARY_PREFIX, dir=scratch_directory, ignore_cleanup_errors=True
    ) as temporary_directory:
        # Absolute, since a Dask worker has another working directory.
        directory = Path(temporary_directory).resolve()
        partitioning = plan_partitions(files, memory_bytes)
        job = CorpusJob(
            scratch_directory=directory,
            tables=CorpusTables.from_directory(directory),
            slices=partitioning.slices,
            user_ranges=partitioning.user_ranges,
            id_ranges=partitioning.id_ranges,
            record_filter=record_filter,
            bot_names=frozenset(name.lower() for name in (BUILT_IN_BOT, *bot_names)),
            reddit_names=reddit_names,
            reads_text=reads_text,
        )
        yield Corpus(job, runner, _load_posts(job, runner))


def match_before_cutoff(timestamps: pl.Expr, cutoff_time: int) -> pl.Expr:
    """Return the predicate `timestamps < cutoff_time`, in which a null timestamp counts as 0."""
    return timestamps.fill_null(0) < cutoff_time


def _load_posts(job: CorpusJob, runner: PartitionRunner) -> PostSummary:
    """Run the first stage, which writes the tables `posts`, `users` and `subreddit_rows`."""
    read_task = partial(shuffle_by_author, job)
    slice_stats = list(runner("Reading the store", read_task, len(job.slices)))
    period = job.record_filter.period
    undated_count = sum(stats.undated_count for stats in slice_stats)
    if period.is_bounded and undated_count:
        log.info(f"Records that have no date, and so are not in {period}: {undated_count:,}")

    user_counts = []
    max_name_bytes = 1
    post_count = 0
    duplicate_count = 0
    spellings = SPELLINGS_SCHEMA.to_frame()
    for stats in _run_and_discard(
        runner,
        "Finding users and duplicates",
        partial(write_posts, job),
        job.tables.records,
        len(job.user_ranges),
    ):
        user_counts.append(stats.user_count)
        max_name_bytes = max(max_name_bytes, stats.max_name_bytes)
        post_count += stats.post_count
        duplicate_count += stats.duplicate_count
        # Merged as they arrive, so that memory does not grow with the partition count.
        spellings = pl.concat([spellings, stats.spellings]).group_by("subreddit").sum()

    subreddits = assign_subreddit_rows(spellings)
    subreddit_rows = subreddits.select("subreddit_row", subreddit_hash=pl.col("key").hash())
    job.tables.subreddit_rows.write(0, subreddit_rows)
    return PostSummary(
        post_count=post_count,
        duplicate_count=duplicate_count,
        profile_record_count=sum(stats.profile_record_count for stats in slice_stats),
        user_offsets=np.cumsum([0, *user_counts]),
        max_name_bytes=max_name_bytes,
        subreddits=subreddits,
        spellings=spellings,
        metadata=pl.concat(stats.metadata for stats in slice_stats),
    )


def _run_and_discard(
    runner: PartitionRunner,
    description: str,
    task: Callable[[int], TaskResult],
    input_table: ScratchTable,
    partition_count: int,
) -> Iterator[TaskResult]:
    """Yield `task(partition)` in order, and delete that partition of `input_table`.

    The caller deletes it, not the task, since a task that has not returned may run again.
    """
    for partition, result in enumerate(runner(description, task, partition_count)):
        input_table.delete_files(partition)
        yield result


def read_metadata(paths: Sequence[Path], subreddit_names: list[str]) -> pl.DataFrame:
    """Return the subreddit records in the record files `paths`, as `Corpus.get_metadata` does."""
    records = scan_records(paths).filter(kind="subreddit").select(*METADATA_SCHEMA)
    return _join_subreddit_names(records.collect(engine="streaming"), subreddit_names)


def _join_subreddit_names(frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """Keep the rows of `frame` whose `subreddit` is in `names`, and add its index as `row`."""
    keys = pl.Series("key", names, pl.String).str.to_lowercase().to_frame().with_row_index("row")
    return frame.with_columns(key=pl.col("subreddit").str.to_lowercase()).join(keys, "key")


def _shuffle_selected_posts(
    post_reader: PostReader, select_posts: PostSelector, selected: ScratchTable, partition: int
) -> None:
    posts = select_posts(post_reader.read(partition))
    selected.shuffle_rows(partition, posts.drop("slice"), posts["slice"])


def _process_selected_posts(
    job: CorpusJob,
    selected: ScratchTable,
    columns: Sequence[str],
    process_slice: Callable[[int, Iterator[pl.DataFrame]], TaskResult],
    slice_index: int,
) -> TaskResult:
    batches = job.slices[slice_index].fetch_columns(selected.read(slice_index), columns)
    return process_slice(slice_index, batches)

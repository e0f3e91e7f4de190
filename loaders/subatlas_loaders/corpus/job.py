"""The configuration that every partition task receives."""

from dataclasses import dataclass
from pathlib import Path

from subatlas_loaders.corpus.partitions import KeyRanges, StoreSlice
from subatlas_loaders.corpus.tables import CorpusTables
from subatlas_loaders.store.record_filter import RecordFilter


@dataclass(frozen=True)
class CorpusJob:
    """The inputs and partitioning of one corpus. It holds no data: each worker gets a copy."""

    scratch_directory: Path
    tables: CorpusTables
    slices: list[StoreSlice]
    user_ranges: KeyRanges
    """The partitions of lower-case user names."""
    id_ranges: KeyRanges
    """The partitions of post ids."""
    record_filter: RecordFilter
    bot_names: frozenset[str]
    """In lower case."""
    reddit_names: bool
    """Whether a subreddit named `u_*` is a profile page, whose posts are dropped."""
    reads_text: bool
    """Whether posts get a text hash, and duplicates are ranked by their text and parent."""

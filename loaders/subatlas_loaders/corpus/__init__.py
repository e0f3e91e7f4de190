"""Out-of-core aggregation of the store's records, one partition at a time.

A post is a comment, a submission or a row of a count table, after deduplication and filtering.
Each stage reads and writes tables in a scratch directory, whose schemas are in `tables`:

    stage                   module       input               output
    open_corpus             posts        store files         posts and users, by author
    Corpus.sum_activity     numbering    posts               activity: (users, subreddits)
    Corpus.link_replies     links        posts, store files  comments and links, by id
    Corpus.sum_replies      links        links               interactions: (users, users)

The functions of those modules each process one partition, in a thread or on a Dask worker.
"""

from subatlas_loaders.corpus.links import to_symmetric_edges
from subatlas_loaders.corpus.numbering import PostReader, aggregate_entries
from subatlas_loaders.corpus.related import copy_metadata_records, copy_related_records
from subatlas_loaders.corpus.runner import PartitionRunner, run_in_threads
from subatlas_loaders.corpus.scratch import ScratchTable, concatenate_on_disk, encode_fixed_width
from subatlas_loaders.corpus.sparse_table import MAX_INT32
from subatlas_loaders.corpus.stages import (
    Corpus,
    ReplyTables,
    match_before_cutoff,
    open_corpus,
    read_metadata,
)
from subatlas_loaders.corpus.tables import MAX_TIMESTAMP, PARENT_SUFFIX

__all__ = [
    "MAX_INT32",
    "MAX_TIMESTAMP",
    "PARENT_SUFFIX",
    "Corpus",
    "PartitionRunner",
    "PostReader",
    "ReplyTables",
    "ScratchTable",
    "aggregate_entries",
    "concatenate_on_disk",
    "copy_metadata_records",
    "copy_related_records",
    "encode_fixed_width",
    "match_before_cutoff",
    "open_corpus",
    "read_metadata",
    "run_in_threads",
    "to_symmetric_edges",
]

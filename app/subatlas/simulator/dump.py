"""Write simulated comments to a file in the format of a Pushshift dump."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl
import zstandard

from subatlas.simulator.comments import OPTIONAL_META_KEYS, simulate_comments
from subatlas.simulator.world import make_catalogue_subreddits, make_world
from subatlas_loaders.common.files import write_atomically
from subatlas_loaders.common.progress import report_step

ZSTD_LEVEL = 3
PUSHSHIFT_WINDOW_LOG = 31  # A 2 GiB window, which exceeds a zstd decoder's default limit.
COMMENTS_PER_SUBREDDIT = 1_000
COMMENTS_PER_USER = 11
# A small dump needs more comments per user for the team analogies to be recoverable.
SMALL_DUMP_COMMENTS_PER_USER = 20
LARGE_DUMP_COMMENT_COUNT = 1_000_000


def write_dump(
    path: Path,
    comments: int,
    seed: int = 0,
    *,
    users: int | None = None,
    subreddits: int | None = None,
) -> None:
    """Write one year of comments to `path` as JSON lines, compressed if its suffix is `.zst`.

    `comments`, `users` and `subreddits` are counts; the last two default to values derived from
    `comments`. The least active users and subreddits may have no comment in the dump. Profile
    pages (`u_NAME`) are not counted in `subreddits`. The same arguments give the same bytes.

    Raises `ValueError` if `comments` is negative, or `users` or `subreddits` is less than 1.
    """
    if users is None:
        users = _get_default_user_count(comments)
    if subreddits is None:
        subreddits = max(len(make_catalogue_subreddits()), comments // COMMENTS_PER_SUBREDDIT)
    if comments < 0 or users < 1 or subreddits < 1:
        raise ValueError(
            "A dump needs comments >= 0, users >= 1 and subreddits >= 1; "
            f"got {comments=}, {users=}, {subreddits=}."
        )

    chunks = simulate_comments(make_world(subreddits), comments, users, np.random.default_rng(seed))
    with (
        report_step(f"Simulating {comments:,} comments", total=comments) as advance_progress,
        write_atomically(path) as temporary_path,
        _open_for_writing(temporary_path) as dump_file,
    ):
        for chunk in chunks:
            dump_file.write(_serialize_chunk(chunk))
            advance_progress(len(chunk))


def _serialize_chunk(chunk: pl.DataFrame) -> bytes:
    """Return `chunk` as JSON lines, without the `OPTIONAL_META_KEYS` whose value is null."""
    lines = chunk.write_ndjson().encode()
    for key in OPTIONAL_META_KEYS:
        lines = lines.replace(f',"{key}":null'.encode(), b"")
    return lines


def _get_default_user_count(comment_count: int) -> int:
    is_small = comment_count < LARGE_DUMP_COMMENT_COUNT
    comments_per_user = SMALL_DUMP_COMMENTS_PER_USER if is_small else COMMENTS_PER_USER
    return max(2, comment_count // comments_per_user)


def _open_for_writing(path: Path) -> BinaryIO:
    """Open `path` in binary mode, through a zstd compressor if its suffix is `.zst`."""
    if path.suffix != ".zst":
        return path.open("wb")
    parameters = zstandard.ZstdCompressionParameters.from_level(
        ZSTD_LEVEL, window_log=PUSHSHIFT_WINDOW_LOG
    )
    return zstandard.ZstdCompressor(compression_params=parameters).stream_writer(path.open("wb"))

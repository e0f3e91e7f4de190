"""One year of simulated comments, as data frames with the columns of a Pushshift dump.

The order of the calls to each random generator determines the output for a seed.
"""

from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np
import polars as pl
from numpy.typing import NDArray

from subatlas.simulator import rates
from subatlas.simulator.text import CommentTextGenerator
from subatlas.simulator.users import make_user_names, simulate_memberships
from subatlas.simulator.world import SimulatedWorld

YEAR_START_TIMESTAMP = int(datetime(2023, 1, 1, tzinfo=UTC).timestamp())
SECONDS_PER_YEAR = 365 * 24 * 3600

COMMENTS_PER_CHUNK = 100_000
MEAN_COMMENTS_PER_THREAD = 12
REPLY_PROBABILITY = 0.56
AUTOMODERATOR_RATE = 0.01
NO_PARENT = -1

# Scores are log-normal, shifted so that some are zero or negative.
SCORE_LOG_MEAN = 1.2
SCORE_LOG_SIGMA = 1.2
SCORE_SHIFT = 2

RETRIEVAL_DELAY_SECONDS = 15
SECOND_RETRIEVAL_DELAY_SECONDS = 36 * 3600
# Keys that a real `_meta` omits unless they have a value.
OPTIONAL_META_KEYS = ("removal_type", "was_deleted_later")

ID_BASE = 36
ID_DIGITS = np.frombuffer(b"0123456789abcdefghijklmnopqrstuvwxyz", dtype=np.uint8)
FIRST_ID = "j000000"
"""Close to Reddit's comment ids in 2023."""

# Ingest ignores these fields. They give the parser as much to skip as a real dump does.
CONSTANT_FIELDS = {
    "archived": False,
    "author_flair_css_class": None,
    "author_flair_text": None,
    "can_gild": True,
    "collapsed": False,
    "controversiality": 0,
    "distinguished": None,
    "edited": False,
    "gilded": 0,
    "is_submitter": False,
    "stickied": False,
}


def simulate_comments(
    world: SimulatedWorld, comment_count: int, user_count: int, rng: np.random.Generator
) -> Iterator[pl.DataFrame]:
    """Yield `comment_count` comments in time order, in chunks of up to `COMMENTS_PER_CHUNK`.

    All comments of a thread are in the same chunk.
    """
    memberships = simulate_memberships(world, user_count, rng)
    text_generator = CommentTextGenerator(world)
    user_names = make_user_names(user_count)
    subreddit_names = pl.Series([subreddit.name for subreddit in world.subreddits])
    # Independent streams, so that these rates do not affect which user writes where.
    profile_rng, meta_rng = rng.spawn(2)

    for chunk_start in range(0, comment_count, COMMENTS_PER_CHUNK):
        chunk_size = min(COMMENTS_PER_CHUNK, comment_count - chunk_start)
        comment_indices = np.arange(chunk_start, chunk_start + chunk_size)
        # Fractions of the year. The jitter is less than the spacing, so the times stay sorted.
        times = (comment_indices + rng.random(chunk_size)) / comment_count
        membership_indices = memberships.sample_indices(times.astype(np.float32), rng)
        user_indices = memberships.user_indices[membership_indices]
        subreddit_indices = memberships.subreddit_indices[membership_indices]
        first_rows, parent_rows = _assign_threads(subreddit_indices, rng)

        # A whole thread moves to the profile page of the user who wrote its first comment.
        profile_draws = profile_rng.random(chunk_size)[first_rows]
        profile_mask = pl.Series(profile_draws < rates.PROFILE_PAGE_RATE)
        profile_user_indices = user_indices[first_rows]
        profile_names = "u_" + user_names[profile_user_indices]
        # The ids of profile pages follow those of the subreddits.
        subreddit_numbers = np.where(
            profile_mask, len(subreddit_names) + profile_user_indices, subreddit_indices
        )

        comment_ids = _format_reddit_ids(comment_indices)
        link_ids = "t3_" + comment_ids[first_rows]
        reply_mask = pl.Series(parent_rows != NO_PARENT)
        authors = _insert_deleted_and_bot_authors(user_names[user_indices], rng)
        scores = rng.lognormal(SCORE_LOG_MEAN, SCORE_LOG_SIGMA, chunk_size) - SCORE_SHIFT
        chunk = pl.DataFrame(
            {
                "id": comment_ids,
                "author": authors,
                "subreddit": profile_names.zip_with(
                    profile_mask, subreddit_names[subreddit_indices]
                ),
                "subreddit_id": "t5_" + _format_reddit_ids(subreddit_numbers.astype(np.int64)),
                "subreddit_type": np.where(profile_mask, "user", "public"),
                "link_id": link_ids,
                "parent_id": ("t1_" + comment_ids[parent_rows]).zip_with(reply_mask, link_ids),
                "created_utc": YEAR_START_TIMESTAMP + (times * SECONDS_PER_YEAR).astype(np.int64),
                "score": scores.astype(np.int64),
                "body": text_generator.generate_bodies(subreddit_indices, rng),
            }
        )
        yield _add_auxiliary_columns(_add_meta_column(chunk, meta_rng))


def _assign_threads(
    subreddit_indices: NDArray[np.int32], rng: np.random.Generator
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Group comments, which are in time order, into threads within each subreddit.

    Returns two arrays with one element per comment: the row of the first comment of its thread,
    and the row of its parent, which is `NO_PARENT` for a top-level comment.
    """
    comment_count = len(subreddit_indices)
    # After a stable sort by subreddit, each thread is a contiguous range of positions.
    sorted_rows = np.argsort(subreddit_indices, kind="stable")
    positions = np.arange(comment_count)
    # A thread starts wherever the subreddit changes, and at random in between.
    thread_start_mask = np.diff(subreddit_indices[sorted_rows], prepend=-1) != 0
    thread_start_mask |= rng.random(comment_count) < 1 / MEAN_COMMENTS_PER_THREAD
    start_positions = np.maximum.accumulate(np.where(thread_start_mask, positions, 0))

    # A reply's parent is drawn uniformly from the earlier comments of its thread.
    parent_offsets = (rng.random(comment_count) * (positions - start_positions)).astype(np.int64)
    reply_mask = ~thread_start_mask & (rng.random(comment_count) < REPLY_PROBABILITY)
    first_rows = sorted_rows[start_positions]
    parent_rows = np.where(reply_mask, sorted_rows[start_positions + parent_offsets], NO_PARENT)

    inverse_permutation = np.argsort(sorted_rows)
    return first_rows[inverse_permutation], parent_rows[inverse_permutation]


def _format_reddit_ids(offsets: NDArray[np.int64]) -> pl.Series:
    """Return `FIRST_ID` plus each of `offsets`, in base 36.

    >>> _format_reddit_ids(np.array([0, 71])).to_list()
    ['j000000', 'j00001z']
    """
    values = offsets + int(FIRST_ID, ID_BASE)
    digit_weights = ID_BASE ** np.arange(len(FIRST_ID))[::-1]
    digits = ID_DIGITS[values[:, np.newaxis] // digit_weights % ID_BASE]
    # Reinterpret each row of ASCII codes as one fixed-width byte string.
    return pl.Series(digits.view(f"S{len(FIRST_ID)}").ravel()).cast(pl.String)


def _insert_deleted_and_bot_authors(authors: pl.Series, rng: np.random.Generator) -> pl.Series:
    """Replace disjoint random subsets of `authors` with `[deleted]` and `AutoModerator`."""
    draws = rng.random(len(authors))
    authors = authors.set(pl.Series(draws < rates.DELETED_AUTHOR_RATE), "[deleted]")
    return authors.set(pl.Series(draws > 1 - AUTOMODERATOR_RATE), "AutoModerator")


def _add_meta_column(chunk: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Add `_meta`, which says whether a comment was deleted between its two retrievals."""
    # Only a comment that still has its author can be deleted later. The rates are fractions of
    # all comments, so scale the draws by the fraction that is eligible.
    draws = pl.lit(pl.Series(rng.random(len(chunk)) * (1 - rates.DELETED_AUTHOR_RATE)))
    is_deleted_later = (draws < rates.DELETED_LATER_RATE) & (pl.col("author") != "[deleted]")
    is_removed = draws < rates.REMOVED_LATER_RATE
    removal_type = pl.when(is_removed).then(pl.lit("removed")).otherwise(pl.lit("deleted"))
    return chunk.with_columns(
        _meta=pl.struct(
            retrieved_2nd_on=pl.col("created_utc") + SECOND_RETRIEVAL_DELAY_SECONDS,
            removal_type=pl.when(is_deleted_later).then(removal_type),
            was_deleted_later=pl.when(is_deleted_later).then(True),
        )
    )


def _add_auxiliary_columns(chunk: pl.DataFrame) -> pl.DataFrame:
    """Add the derived and constant fields of a real dump, and sort the columns by name."""
    thread_id = pl.col("link_id").str.strip_prefix("t3_")
    subreddit = pl.col("subreddit")
    chunk = chunk.with_columns(
        subreddit_name_prefixed=pl.when(subreddit_type="user")
        .then("u/" + subreddit.str.strip_prefix("u_"))
        .otherwise("r/" + subreddit),
        permalink=pl.format("/r/{}/comments/{}/_/{}/", "subreddit", thread_id, "id"),
        retrieved_on=pl.col("created_utc") + RETRIEVAL_DELAY_SECONDS,
        **{name: pl.lit(value) for name, value in CONSTANT_FIELDS.items()},
    )
    return chunk.select(sorted(chunk.columns))

"""Synthetic comments with the keys of recent dumps, in sorted order: about 1.8 kB per line."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from subatlas.simulator import rates

LINES_PER_BATCH = 50_000
USER_COUNT = 400_000
SUBREDDIT_COUNT = 20_000
WORD_COUNT = 50_000
MAX_WORD_LENGTH = 8
WORDS_PER_PARAGRAPH = 15
MAX_SCORE = 100

FIRST_ID = 0x1000_0000
COMMENTS_PER_POST = 20
# How far a comment's post and parent can precede it, in posts and in comments.
MAX_POST_LAG = 5_000
MAX_PARENT_LAG = 50_000

START_TIMESTAMP = 1_706_745_600  # 2024-02-01
COMMENTS_PER_SECOND = 100
MAX_RETRIEVAL_DELAY_SECONDS = 100_000

NULL_KEYS = """approved_at_utc approved_by associated_award author_flair_background_color
    author_flair_css_class author_flair_template_id author_flair_text author_flair_text_color
    banned_at_utc banned_by collapsed_because_crowd_control collapsed_reason collapsed_reason_code
    comment_type distinguished likes mod_note mod_reason_by mod_reason_title removal_reason
    top_awarded_type unrepliable_reason"""
FALSE_KEYS = """archived author_is_blocked author_patreon_flair author_premium can_gild
    can_mod_post collapsed edited is_submitter locked saved score_hidden stickied"""
ZERO_KEYS = "controversiality downs gilded num_reports total_awards_received"
EMPTY_LIST_KEYS = """all_awardings author_flair_richtext awarders mod_reports report_reasons
    treatment_tags user_reports"""
# The values of all `*_FIELDS` are JSON text.
CONSTANT_FIELDS = {
    **dict.fromkeys(NULL_KEYS.split(), "null"),
    **dict.fromkeys(FALSE_KEYS.split(), "false"),
    **dict.fromkeys(ZERO_KEYS.split(), "0"),
    **dict.fromkeys(EMPTY_LIST_KEYS.split(), "[]"),
    **dict.fromkeys(("no_follow", "send_replies"), "true"),
    "author_flair_type": '"text"',
    "gildings": "{}",
    "replies": '""',
}
# `<name>` is a placeholder for the column of that name from `_sample_columns`.
TEMPLATE_FIELDS = {
    "_meta": '{"retrieved_2nd_on":<retrieved_at><removal_fields>}',
    "author": '"user<user_index>"',
    "author_fullname": '"t2_<user_index>"',
    "body": r'"<first_paragraph>.\n\n\"<second_paragraph>\u2019s\""',
    "created": "<created_at>",
    "created_utc": "<created_at>",
    "id": '"<id>"',
    "link_id": '"t3_<post_id>"',
    "name": '"t1_<id>"',
    "parent_id": '"<parent_id>"',
    "permalink": '"/r/<subreddit>/comments/<post_id>/a_title_of_some_words/<id>/"',
    "retrieved_on": "<retrieved_at>",
    "score": "<score>",
    "subreddit": '"<subreddit>"',
    "subreddit_id": '"t5_<subreddit_id>"',
    "subreddit_name_prefixed": '"<prefixed_name>"',
    "subreddit_type": '"<subreddit_type>"',
    "updated_on": "<retrieved_at>",
    "ups": "<score>",
}
# A comment whose author is deleted lacks these keys, and has `DELETED_FIELDS`.
ACCOUNT_KEYS = """author_flair_richtext author_flair_type author_fullname author_patreon_flair
    author_premium"""
DELETED_FIELDS = {"author": '"[deleted]"', "body": '"[deleted]"'}


def format_subreddit_name(rank: int) -> str:
    return f"forum{rank}"


def generate_wide_comments(line_count: int) -> Iterator[pl.Series]:
    """Yield batches of JSON lines without newlines. The output depends only on `line_count`."""
    fields = CONSTANT_FIELDS | TEMPLATE_FIELDS
    account_keys = ACCOUNT_KEYS.split()
    anonymous_fields = {key: value for key, value in fields.items() if key not in account_keys}
    line_expression = (
        pl.when("is_author_deleted")
        .then(_make_line_expression(anonymous_fields | DELETED_FIELDS))
        .otherwise(_make_line_expression(fields))
    )
    rng = np.random.default_rng(0)
    words = _generate_words(rng)
    for batch_start in range(0, line_count, LINES_PER_BATCH):
        line_indices = np.arange(batch_start, min(batch_start + LINES_PER_BATCH, line_count))
        yield _sample_columns(line_indices, words, rng).select(line_expression).to_series()


def _generate_words(rng: np.random.Generator) -> pl.Series:
    """Return `WORD_COUNT` random lower-case words, of 2 to `MAX_WORD_LENGTH` letters."""
    letters = rng.integers(ord("a"), ord("z") + 1, (WORD_COUNT, MAX_WORD_LENGTH), np.uint8)
    return pl.Series(
        [bytes(row[: rng.integers(2, MAX_WORD_LENGTH + 1)]).decode() for row in letters]
    )


def _make_line_expression(fields: dict[str, str]) -> pl.Expr:
    """Return an expression for a JSON object of `fields`, with column values for placeholders."""
    template = "{" + ",".join(f'"{key}":{value}' for key, value in sorted(fields.items())) + "}"
    # Splitting at both brackets gives literal text at even indices and column names at odd ones.
    segments = template.replace(">", "<").split("<")
    return pl.concat_str(
        pl.col(segment) if index % 2 else pl.lit(segment) for index, segment in enumerate(segments)
    )


def _sample_subreddit_columns(ranks: np.ndarray, rng: np.random.Generator) -> dict[str, pl.Expr]:
    """Return the columns for the subreddits at `ranks`, with some replaced by profile pages."""
    when_profile = pl.when(pl.Series(rng.random(len(ranks)) < rates.PROFILE_PAGE_RATE))
    user_index = pl.lit(pl.Series(rng.integers(USER_COUNT, size=len(ranks))))
    rank = pl.lit(pl.Series(ranks))
    return {
        "subreddit": when_profile.then(pl.format("u_user{}", user_index)).otherwise(
            pl.format("forum{}", rank)
        ),
        "prefixed_name": when_profile.then(pl.format("u/user{}", user_index)).otherwise(
            pl.format("r/forum{}", rank)
        ),
        "subreddit_id": when_profile.then(SUBREDDIT_COUNT + user_index).otherwise(rank),
        "subreddit_type": when_profile.then(pl.lit("user")).otherwise(pl.lit("public")),
    }


def _sample_deletion_columns(row_count: int, rng: np.random.Generator) -> dict[str, pl.Expr]:
    """Mark disjoint sets of comments as deleted before, and after, their first retrieval."""
    draws = pl.lit(pl.Series(rng.random(row_count)))
    removal_template = ',"removal_type":"{}","was_deleted_later":true'
    return {
        "is_author_deleted": draws > 1 - rates.DELETED_AUTHOR_RATE,
        "removal_fields": pl.when(draws < rates.REMOVED_LATER_RATE)
        .then(pl.lit(removal_template.format("removed")))
        .when(draws < rates.DELETED_LATER_RATE)
        .then(pl.lit(removal_template.format("deleted")))
        .otherwise(pl.lit("")),
    }


def _format_ids(offsets: np.ndarray) -> pl.Series:
    return pl.Series([f"k{number:x}" for number in (FIRST_ID + offsets).tolist()])


def _sample_columns(
    line_indices: np.ndarray, words: pl.Series, rng: np.random.Generator
) -> pl.DataFrame:
    """Return a column for each placeholder of `TEMPLATE_FIELDS`, and `is_author_deleted`."""
    row_count = len(line_indices)

    def sample_zipf(upper_bound: int) -> np.ndarray:
        """Sample integers from 1 to `upper_bound` - 1 that approximately follow Zipf's law."""
        return (upper_bound ** rng.random(row_count)).astype(np.int64)

    def sample_paragraph() -> pl.Expr:
        word_columns = (words.gather(sample_zipf(WORD_COUNT)) for _ in range(WORDS_PER_PARAGRAPH))
        return pl.concat_str(word_columns, separator=" ")

    post_ids = _format_ids(line_indices // COMMENTS_PER_POST - sample_zipf(MAX_POST_LAG))
    parent_comment_ids = _format_ids(line_indices - sample_zipf(MAX_PARENT_LAG))
    reply_mask = pl.Series(line_indices % 3 > 0)  # Two comments in three.
    timestamps = START_TIMESTAMP + line_indices // COMMENTS_PER_SECOND
    return pl.select(
        eager=True,
        id=_format_ids(line_indices),
        post_id=post_ids,
        parent_id=("t1_" + parent_comment_ids).zip_with(reply_mask, "t3_" + post_ids),
        user_index=pl.Series(rng.integers(USER_COUNT, size=row_count)),
        created_at=pl.Series(timestamps),
        retrieved_at=pl.Series(timestamps + sample_zipf(MAX_RETRIEVAL_DELAY_SECONDS)),
        score=pl.Series(sample_zipf(MAX_SCORE)),
        first_paragraph=sample_paragraph(),
        second_paragraph=sample_paragraph(),
        **_sample_subreddit_columns(sample_zipf(SUBREDDIT_COUNT), rng),
        **_sample_deletion_columns(row_count, rng),
    )

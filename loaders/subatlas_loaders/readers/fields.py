"""Conversion of the text fields from any reader to typed records.

The conversion is a sequence of stages of Polars expressions: see `_build_stages`. Most functions
here build an expression, so what they "return" is a column with a value for each row.
"""

from functools import lru_cache

import numpy as np
import polars as pl

from subatlas_loaders.common.names import MAX_NAME_LENGTH, NAME_PREFIX_PATTERN
from subatlas_loaders.readers import column_checks as checks
from subatlas_loaders.readers.batch import (
    ENCLOSING_OFFSET,
    OTHER_SUBREDDIT,
    ColumnMapping,
    ParsedBatch,
    RawBatch,
    RecordKind,
    RejectedRow,
)
from subatlas_loaders.readers.columns import FIELDS
from subatlas_loaders.readers.value_parsing import check_date_order, parse_times

RECORD_SCHEMA = pl.Schema(
    {
        "kind": pl.String,  # comment, submission, count, or subreddit for metadata
        "id": pl.String,  # the three ids are fullnames: t1_ for a comment, t3_ for a submission
        "parent_id": pl.String,
        "link_id": pl.String,
        "author": pl.String,
        "subreddit": pl.String,
        "created_utc": pl.Int64,
        "score": pl.Int64,
        "count": pl.Int64,
        "over_18": pl.Boolean,
        "quarantined": pl.Boolean,
        "text": pl.String,
        "subreddit_title": pl.String,  # this and the next are null except in metadata
        "subscriber_count": pl.Int64,
    }
)

GENERATED_ID_MARKER = "~"
"""Follows the prefix in a synthetic id, which lets nested replies refer to their parent."""
HAS_ID = ~pl.col("id").str.contains(GENERATED_ID_MARKER, literal=True).fill_null(True)
"""True for a record whose id is from its source, and so neither null nor synthetic."""

OTHER_RECORD_TYPE = "other record type"
"""The skip reason of a row that is neither a comment nor a post."""
# A control character, nested JSON that was read as text, a spreadsheet's error, a URL or an id.
INVALID_NAME_PATTERN = rf'[\p{{Cc}}\uFFFD]|^\{{|^\["|^#[A-Z/0]+[?!]$|{checks.URL_OR_ID_PATTERN}'
DELETED_AUTHORS = ("[Deleted]", "[DELETED]", "DELETED", "N/A", "n/a", "#N/A", "<NA>")
PERMALINK_POST_ID_PATTERN = r"/comments/([0-9a-z]+)"
PERMALINK_COMMENT_ID_PATTERN = r"/comments/[0-9a-z]+/[^/]*/([0-9a-z]+)"
OPTIONAL_FIELDS = {
    "score": "score",
    "over_18": "over_18",
    "quarantine": "quarantined",
    "subscribers": "subscriber_count",
}
"""The fields whose invalid values become null and reject no row, each with its record column."""
MAX_COUNT = 2**31 - 1
MAX_ID_LENGTH = 64

ExpressionStage = dict[str, pl.Expr]
"""Columns that are computed together, from the columns of earlier stages."""


def normalise_batch(raw_batch: RawBatch, mapping: ColumnMapping) -> ParsedBatch:
    """Parse the rows of `raw_batch`, each of which is kept, rejected or skipped.

    Raises `InvalidInputError` for a date whose day and month are ambiguous.
    """
    raw_rows = raw_batch.rows
    partition_columns = {
        field: pl.lit(mapping.columns[indices[0]].values[0])
        for field, indices in mapping.column_indices.items()
        if field not in mapping.file_column_indices and raw_rows.height
    }
    null_columns = {field: pl.lit(None, pl.String) for field in FIELDS if field not in raw_rows}
    raw_query = raw_rows.lazy().with_columns(**null_columns | partition_columns)
    raw_query = raw_query.with_columns(**_remove_deleted_text())
    query = raw_query
    for stage in _build_stages(
        frozenset([*raw_rows.columns, *partition_columns]),
        mapping.default_kind,
        mapping.deleted_authors,
        "parent_id" in mapping.column_indices,
        mapping.options.date_format,
        mapping.options.default_subreddit,
    ):
        query = query.with_columns(**stage)
    query = query.select(*RECORD_SCHEMA, "line", "rejection_reason", "skip_reason", "^raw_.*$")
    table = query.collect(engine="in-memory", optimizations=pl.QueryOptFlags.none())

    rejections = raw_batch.rejections
    if table["rejection_reason"].count():
        check_date_order(table.filter(rejection_reason="bad time").select("line", "raw_time"))
        present_fields = [field for field in FIELDS if field in raw_rows]
        rejected_rows = (
            raw_query.collect()
            .with_columns(table["rejection_reason"])
            .drop_nulls("rejection_reason")
            .select("line", "rejection_reason", pl.struct(present_fields).struct.json_encode())
        )
        rejections = rejections + [RejectedRow(*row) for row in rejected_rows.iter_rows()]
        table = table.filter(pl.col("rejection_reason").is_null())

    skipped_counts = {OTHER_SUBREDDIT: raw_batch.filtered_count} if raw_batch.filtered_count else {}
    if table["skip_reason"].count():
        skipped_counts |= dict(table["skip_reason"].drop_nulls().value_counts().rows())
        table = table.filter(pl.col("skip_reason").is_null())

    unparsed_counts = {
        field: table[f"raw_{field}"].count() - table[record_column].count()
        for field, record_column in OPTIONAL_FIELDS.items()
    }
    return ParsedBatch(table.select(*RECORD_SCHEMA), rejections, skipped_counts, unparsed_counts)


@lru_cache
def _build_stages(
    fields: frozenset[str],
    default_kind: RecordKind,
    deleted_authors: tuple[str, ...],
    has_parent_column: bool,
    date_format: str | None,
    default_subreddit: str | None,
) -> list[ExpressionStage]:
    """Return the stages, in order, that parse a batch with the columns `fields`.

    The other parameters come from the `ColumnMapping`. The result is cached, because building the
    expressions takes longer than running them on a small file.
    """
    is_nested = ENCLOSING_OFFSET in fields
    text_fields = fields.intersection(FIELDS) - {"count"}
    return [
        # An empty string becomes null, except as a count, where it must be rejected.
        {field: pl.when(pl.col(field) != "").then(field) for field in text_fields},
        {"is_metadata": _detect_metadata(), "is_enclosed": pl.lit(False)},
        _move_metadata_fields(),
        {
            "author": _parse_name(pl.col("author"), checks.PROFILE_LINK_PATTERN, ""),
            "subreddit": _parse_subreddit(pl.col("subreddit")),
            "raw_time": _join_date_parts(fields),
            **{f"raw_{field}": pl.col(field) for field in OPTIONAL_FIELDS},
        },
        _read_permalink() if "permalink" in fields else {},
        {"is_enclosed": pl.col(ENCLOSING_OFFSET).is_not_null()} if is_nested else {},
        {
            "subreddit": _fill_subreddit(is_nested, default_subreddit),
            "kind": _infer_kind(default_kind),
        },
        {"id": _parse_id(is_nested)},
        _parse_values(deleted_authors, has_parent_column, date_format),
        {"parent_id": _fill_parent_id()} if is_nested else {},
        {"skip_reason": _find_skip_reason()},
        {"rejection_reason": _find_rejection_reason()},
    ]


@lru_cache
def _remove_deleted_text() -> ExpressionStage:
    """Replace text that was deleted after collection. This runs first, so no rejection has it."""
    is_deleted = pl.col("deleted_later").str.contains(r"(?i)^(true|1)|was_deleted_later\W+true")
    return {
        field: pl.when(is_deleted, _has_any(field)).then(pl.lit("[removed]")).otherwise(field)
        for field in ("body", "title", "selftext")
    }


def _has_any(*fields: str) -> pl.Expr:
    """Return whether any of `fields` is not null."""
    return pl.any_horizontal(pl.col(fields).is_not_null())


def _is_one_of(field: str, alternatives: str) -> pl.Expr:
    """Return whether `field` matches the regex `alternatives`, ignoring case and padding."""
    return pl.col(field).str.contains(rf"(?i)^\s*({alternatives})\s*$")


def _detect_metadata() -> pl.Expr:
    """Return whether a row describes a subreddit, and not activity."""
    return ~_has_any("author") & (
        (~_has_any("subreddit") & _has_any("display_name")) | _has_any("over18")
    )


def _move_metadata_fields() -> ExpressionStage:
    """Move the fields of a metadata row to their record columns, and clear its post fields."""
    is_metadata = pl.col("is_metadata")
    post_fields = ("id", "created_utc", "score", "title", "body")
    return {
        "subreddit": pl.coalesce("subreddit", pl.when(is_metadata).then("display_name")),
        "over_18": pl.coalesce("over_18", pl.when(is_metadata).then("over18")),
        "subreddit_title": pl.when(is_metadata).then("title"),
        "subscribers": pl.when(is_metadata).then("subscribers"),
        **{field: pl.when(~is_metadata).then(field) for field in post_fields},
    }


def _parse_name(column: pl.Expr, link_pattern: str, profile_prefix: str) -> pl.Expr:
    """Return the bare name from `column`, which may hold `ada`, `u/ada` or a link.

    `link_pattern` extracts the name from a link. `profile_prefix` replaces `u/`: as a subreddit,
    the profile page `u/ada` is `u_ada`.
    """
    name = column.str.strip_chars()
    # The literal test keeps a dump's plain names out of the much slower regexes.
    path: pl.Expr = pl.when(name.str.contains("/", literal=True)).then(name)
    path = pl.coalesce(path.str.extract(link_pattern), path)
    bare_name = path.str.replace(r"(?i)^/?u(ser)?/", profile_prefix)
    bare_name = bare_name.str.replace(NAME_PREFIX_PATTERN.pattern, "")
    return pl.coalesce(bare_name, name).replace("", None)


def _parse_subreddit(column: pl.Expr) -> pl.Expr:
    return _parse_name(column, checks.PERMALINK_PATTERN, "u_")


def _join_date_parts(fields: frozenset[str]) -> pl.Expr:
    """Return the time as one string, joined from the date and time columns among `fields`."""
    year, month, day = (
        pl.col(part).str.strip_chars().str.strip_suffix(".0").str.zfill(2)
        for part in ("year", "month", "day")
    )
    date = pl.col("created_utc")
    if "year" in fields:
        date = pl.coalesce(date, year + "-" + month)
    if "day" in fields:
        date = pl.coalesce(pl.when(date.str.contains(r"^\d{4}-\d\d$")).then(date + "-" + day), date)
    if "time_of_day" in fields:
        date_with_time = date + " " + pl.col("time_of_day").str.strip_chars()
        date = pl.coalesce(pl.when(~date.str.contains(r":|^\d{9}")).then(date_with_time), date)
    return date


def _read_permalink() -> ExpressionStage:
    """Fill a missing subreddit and id from the permalink, unless it is of another subreddit."""
    link = pl.col("permalink")
    linked_subreddit = _parse_subreddit(link.str.extract(checks.PERMALINK_PATTERN, 0))
    subreddit = pl.coalesce("subreddit", linked_subreddit)
    is_same_subreddit = subreddit.str.to_lowercase() == linked_subreddit.str.to_lowercase()
    record_link = pl.when(is_same_subreddit).then(link)
    comment_id = "t1_" + record_link.str.extract(PERMALINK_COMMENT_ID_PATTERN)
    # A table of comments may give only the link of their thread.
    is_post = _has_any("title", "selftext") & ~_has_any("parent_id")
    is_post &= ~_is_one_of("record_type", checks.COMMENT_TYPES).fill_null(False)
    post_id = pl.when(is_post).then("t3_" + record_link.str.extract(PERMALINK_POST_ID_PATTERN))
    return {"subreddit": subreddit, "id": pl.coalesce("id", comment_id, post_id)}


def _fill_subreddit(is_nested: bool, default_subreddit: str | None) -> pl.Expr:
    """Fill a missing subreddit from its thread, then its envelope, then `default_subreddit`."""
    subreddit = pl.col("subreddit")
    if is_nested:  # Records are in pre-order, so each thread starts with its outermost record.
        thread_index = (~pl.col("is_enclosed")).cum_sum()
        subreddit = subreddit.forward_fill().over(thread_index)
    fallback = pl.coalesce("inherited_subreddit", pl.lit(default_subreddit, pl.String))
    return pl.coalesce(subreddit, _parse_subreddit(fallback))


def _infer_kind(default_kind: RecordKind) -> pl.Expr:
    """Return the kind of each row, or else `default_kind`. One file may hold several kinds."""
    has_title = _has_any("title", "selftext")
    is_thread_root = (pl.col("id") == pl.col("link_id")) | (has_title & ~_has_any("id"))
    is_comment_type = _is_one_of("record_type", checks.COMMENT_TYPES)
    return _select_first_label(
        (pl.col("is_metadata"), "subreddit"),
        (is_comment_type & _has_any("count"), "count"),
        (is_comment_type, "comment"),
        (_is_one_of("record_type", checks.POST_TYPES), "submission"),
        (pl.col("id").str.starts_with("t3_"), "submission"),
        (is_thread_root & ~_has_any("parent_id"), "submission"),
        (_has_any("link_id", "parent_id") | pl.col("id").str.starts_with("t1_"), "comment"),
        (has_title, "submission"),
        (pl.col("is_enclosed"), "comment"),
        default="count" if default_kind == "subreddit" else default_kind,
    )


def _parse_id(is_nested: bool) -> pl.Expr:
    """Return the fullname of a comment or submission, and null for other kinds.

    If `is_nested`, a record that has replies but no id gets a synthetic one.
    """
    is_submission = pl.col("kind") == "submission"
    record_id = pl.coalesce("id", pl.when(is_submission).then("link_id"))
    if is_nested:
        content = pl.struct("author", "body", "title", "line", pl.int_range(pl.len()).alias("row"))
        generated_id = GENERATED_ID_MARKER + content.hash().cast(pl.String)
        encloses_next = pl.col(ENCLOSING_OFFSET).shift(-1) == 1
        record_id = pl.coalesce(record_id, pl.when(encloses_next).then(generated_id))
    return (
        pl.when(pl.col("kind") == "comment")
        .then(_to_fullname("t1_", record_id))
        .when(is_submission)
        .then(_to_fullname("t3_", record_id))
    )


def _parse_values(
    deleted_authors: tuple[str, ...], has_parent_column: bool, date_format: str | None
) -> ExpressionStage:
    """Parse the remaining record columns, which depend on `kind` and `id`."""
    is_comment = pl.col("kind") == "comment"
    post_text = pl.concat_str(
        _parse_text("title"),
        pl.coalesce(_parse_text("selftext"), _parse_text("body")),
        separator="\n\n",
        ignore_nulls=True,
    )
    author = pl.col("author")
    is_deleted = author.is_in([*checks.DELETED_MARKERS, *DELETED_AUTHORS, *deleted_authors]) | (
        author.is_in(checks.NULL_PLACEHOLDERS) & pl.col("body").is_in(checks.DELETED_MARKERS)
    )
    is_count_row = ~_has_any("id") & ~is_comment & _has_any("count")
    subscriber_count = _parse_integer("subscribers")
    return {
        "parent_id": pl.when(is_comment).then(_parse_parent_id(has_parent_column)),
        "link_id": pl.when(pl.col("kind") == "submission")
        .then("id")
        .otherwise(_to_fullname("t3_", pl.col("link_id"))),
        "author": pl.when(~is_deleted.fill_null(False)).then(author),
        "created_utc": pl.col("raw_time").map_batches(
            lambda times: parse_times(times, date_format), pl.Int64
        ),
        "score": _parse_integer("score"),
        "count": pl.when(is_count_row).then(_parse_integer("count")).otherwise(1),
        "subscriber_count": pl.when(subscriber_count.is_between(0, MAX_COUNT)).then(
            subscriber_count
        ),
        "over_18": _parse_flag("over_18"),
        "quarantined": _parse_flag("quarantine"),
        "text": pl.when(is_comment)
        .then(_parse_text("body"))
        .when("is_metadata")
        .then("description")
        .when(post_text != "")
        .then(post_text),
        "has_explicit_parent": _has_any("parent_id"),
    }


def _fill_parent_id() -> pl.Expr:
    """Return `parent_id`, or the enclosing record's id for a nested comment that states none."""
    enclosing_id = pl.col("id").gather(pl.int_range(pl.len()) - pl.col(ENCLOSING_OFFSET))
    should_inherit = (
        pl.col("is_enclosed") & ~pl.col("has_explicit_parent") & (pl.col("kind") == "comment")
    )
    return pl.when(should_inherit).then(enclosing_id).otherwise("parent_id")


def _find_rejection_reason() -> pl.Expr:
    """Return why a row is rejected, or null."""
    names = pl.col("author", "subreddit")
    is_invalid_name = (names.str.len_chars() > MAX_NAME_LENGTH) | names.str.contains(
        INVALID_NAME_PATTERN
    )
    ids = pl.col("id", "parent_id", "link_id")
    # A spreadsheet rewrites an id such as `12e45` as a number: `1.20E+46`.
    is_invalid_id = (ids.str.len_bytes() > MAX_ID_LENGTH) | ids.str.contains("E+", literal=True)
    return _select_first_label(
        (pl.col("skip_reason") == OTHER_RECORD_TYPE, None),
        (pl.any_horizontal(is_invalid_name), "bad name"),
        (pl.any_horizontal(is_invalid_id), "bad id"),
        (pl.col("created_utc").is_null() & _has_any("raw_time"), "bad time"),
        (~pl.col("count").is_between(0, MAX_COUNT).fill_null(False), "bad count"),
    )


def _find_skip_reason() -> pl.Expr:
    """Return why a well-formed row is skipped, or null."""
    is_unknown = ~_is_one_of("record_type", f"{checks.COMMENT_TYPES}|{checks.POST_TYPES}")
    # A type such as `crosspost` or `top_level` is activity if the row has an author and a text.
    has_author_and_text = _has_any("author") & _has_any("body", "title", "selftext")
    is_event = _is_one_of("record_type", checks.EVENT_TYPES)
    return _select_first_label(
        (is_event | (is_unknown & ~has_author_and_text), OTHER_RECORD_TYPE),
        (pl.col("subreddit").is_null(), "no subreddit"),
        (pl.col("count") == 0, "zero count"),
    )


def _select_first_label(*rules: tuple[pl.Expr, str | None], default: str | None = None) -> pl.Expr:
    """Return the label of the first of `rules` whose condition is true, or else `default`."""
    result = pl.lit(default, pl.String)
    for condition, label in reversed(rules):
        result = pl.when(condition).then(pl.lit(label, pl.String)).otherwise(result)
    return result


def _parse_text(field: str) -> pl.Expr:
    """Return `field` without leading spaces, or null if it is one of `DELETED_MARKERS`."""
    text = pl.col(field).str.strip_chars_start(" ")
    return pl.when(~text.is_in(checks.DELETED_MARKERS)).then(text)


def _parse_flag(field: str) -> pl.Expr:
    """Parse `field` as a boolean, or as null if it is not one."""
    is_true = _is_one_of(field, r"true|t|1(\.0)?|yes|y")
    return pl.when(is_true | _is_one_of(field, r"false|f|0(\.0)?|no|n")).then(is_true)


def _parse_integer(field: str) -> pl.Expr:
    """Parse `field` as an integer: `3`, `3.0` or full-width digits. Anything else is null."""
    ascii_number = pl.col(field).cast(pl.Float64, strict=False)
    # Only the values that failed are normalised, which is slower.
    unparsed_text = pl.when(ascii_number.is_null()).then(field)
    normalised_text = unparsed_text.str.normalize("NFKC").str.strip_chars(" ")
    number = pl.coalesce(ascii_number, normalised_text.cast(pl.Float64, strict=False))
    return pl.when(number == number.floor()).then(number.cast(pl.Int64, strict=False))


def _is_fullname(text: pl.Expr) -> pl.Expr:
    return text.str.starts_with("t1_") | text.str.starts_with("t3_")


def _to_fullname(prefix: str, text: pl.Expr) -> pl.Expr:
    return pl.when(_is_fullname(text)).then(text).otherwise(prefix + text)


def _parse_parent_id(has_parent_column: bool) -> pl.Expr:
    """Return the fullname of a comment's parent.

    Pushshift's API gave null for a top-level comment, and a decimal number for the parent of a
    reply. A bare base-36 id can be all digits too, so digits count as decimal only if the link id
    has its prefix, or if there are more of them than in the comment's id. Null means top-level only
    with `has_parent_column`: without one, a reply cannot be told from a top-level comment.
    """
    parent = pl.col("parent_id").str.strip_suffix(".0")
    link = _to_fullname("t3_", pl.col("link_id"))
    id_length = pl.col("id").str.len_bytes() - len("t1_")
    may_be_decimal = _is_fullname(pl.col("link_id")) | (parent.str.len_bytes() > id_length)
    number = pl.when(may_be_decimal).then(parent.cast(pl.UInt64, strict=False))
    base_36_id = number.map_elements(lambda value: np.base_repr(value, 36).lower(), pl.String)
    post_ids = pl.col("id").filter(pl.col("kind") == "submission").implode()
    return (
        pl.when(_is_fullname(parent))
        .then(parent)
        .when((parent.is_null() & has_parent_column) | ("t3_" + parent == link))
        .then(link)
        .when(link.is_null() & ("t3_" + parent).is_in(post_ids))
        .then("t3_" + parent)
        .otherwise("t1_" + pl.coalesce(base_36_id, parent))
    )

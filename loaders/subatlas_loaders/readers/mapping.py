"""FieldAssignment of a file's columns to record fields, for every format.

Reddit's own schema is recognised by its keys and never guessed. Any other table is mapped by the
synonyms in `columns`, checked against its sampled values. Each rule is a pure function of the
columns that are still unassigned and of the assignment so far.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from subatlas_loaders.common.errors import InvalidInputError
from subatlas_loaders.readers import column_checks as checks
from subatlas_loaders.readers.batch import (
    SAMPLE_ROW_COUNT,
    ColumnMapping,
    ReadOptions,
    RecordKind,
    SampledColumn,
    SampleValues,
)
from subatlas_loaders.readers.columns import (
    METADATA_SYNONYMS,
    REDDIT_KEYS,
    REPLY_COUNT_COLUMN_NAMES,
    REQUIRED_FIELDS,
    SYNONYMS,
    find_column_index,
    has_synonym,
    is_reddit_schema,
    is_synonym,
    normalise_column_name,
)
from subatlas_loaders.readers.value_parsing import check_date_sample

ColumnsByIndex = dict[int, SampledColumn]
"""The columns that rules may use, by their index in the file."""
FieldAssignment = dict[str, list[int]]
"""For each field, the indices of its columns."""

SUBREDDIT_SOURCE_FIELDS = ("subreddit", "permalink", "inherited_subreddit")
METADATA_TO_RECORD_FIELD = {"display_name": "subreddit", "over18": "over_18"}
"""The name by which `--column` refers to a metadata field."""
METADATA_TITLES = "title subreddit_title"
"""A title alone does not make a table metadata, because posts have one too."""
# Row numbers as pandas, R and spreadsheets name them; ids; and parts of a date.
NON_COUNT_NAME_PATTERN = re.compile(
    r"|#|row|index|unnamed:\d+|indexlevel\d+|\d+|.*id|.*year.*|month|day"
)
# Names of timestamps other than the creation time of the record.
OTHER_TIME_NAME_PATTERN = re.compile(
    "retriev|edit|updat|author|user|account|scrap|fetch|collect|crawl|join"
)
COMMENT_PREFIX_PATTERN = re.compile("comm(?!unity)")
MAX_LISTED_NAME_LENGTH = 100
MAX_LISTED_COLUMN_COUNT = 200


class MissingColumnsError(InvalidInputError):
    """A well-formed file that has no authors or no subreddits."""


def map_columns(
    columns: Sequence[SampledColumn], options: ReadOptions, is_nested: bool
) -> ColumnMapping:
    """Assign the sampled `columns` to fields, following any explicit choices in `options`.

    `is_nested` excludes Reddit's schema, whose records are flat. Raises `MissingColumnsError` if a
    required field has no column, and `InvalidInputError` if a column is ambiguous or invalid.
    """
    names = [column.name for column in columns]
    ignored_indices = {find_column_index(name, names) for name in options.ignored_columns}
    table = {index: column for index, column in enumerate(columns) if index not in ignored_indices}
    is_reddit = is_reddit_schema(names) and not is_nested
    explicit_assignment = _resolve_choices(columns, options, is_reddit)
    kind: RecordKind
    if is_reddit:
        assignment = _map_reddit_keys(table, explicit_assignment)
        kind = "comment" if "body" in assignment else "submission"
    elif metadata_assignment := _map_metadata(table, explicit_assignment):
        return ColumnMapping(columns, metadata_assignment, "subreddit", options)
    else:
        assignment, kind = _map_table(table, explicit_assignment, options)
    mapping = ColumnMapping(columns, assignment, kind, options, is_reddit)
    times = checks.drop_blanks(_get_values(table, assignment, "created_utc"))
    check_date_sample(times, mapping.get_column_name("created_utc"), options.date_format)
    return replace(mapping, deleted_authors=_find_deleted_authors(table, assignment))


def describe_mapping(mapping: ColumnMapping) -> str:
    """Return a summary of which columns `mapping` uses for which field, for the user to check."""
    pairs = ", ".join(
        f"{field} ← {' or '.join(mapping.columns[index].name for index in indices)}"
        for field, indices in mapping.column_indices.items()
    )
    description = f"{mapping.default_kind}s: {pairs}."
    for name in mapping.deleted_authors:
        description += f" The author {name} is a deleted account."
    if unused_columns := _get_unassigned_columns(
        dict(enumerate(mapping.columns)), mapping.column_indices
    ):
        description += f" Unused: {_format_column_names(unused_columns.values())}."
    return description


def _resolve_choices(
    columns: Sequence[SampledColumn], options: ReadOptions, is_reddit: bool
) -> FieldAssignment:
    """Return the assignment that the `--column` values in `options` specify.

    One run may read both dumps and the tables that `--column` is meant for. So for a file in
    Reddit's schema (`is_reddit`), positions and names that it lacks are ignored.
    """
    explicit_assignment = {}
    for field, name in options.columns.items():
        index = find_column_index(name, [column.name for column in columns])
        if is_reddit and (index is None or name.isdecimal()):
            continue
        if index is None:
            raise MissingColumnsError(
                f"has no column for --column {field}={name}. "
                f"Found: {_format_column_names(columns)}."
            )
        if mismatch := checks.find_type_mismatch(field, columns[index]):
            raise InvalidInputError(f"has {mismatch} in {name}, so that cannot be the {field}.")
        explicit_assignment[field] = [index]
    return explicit_assignment


def _map_reddit_keys(
    table: ColumnsByIndex, explicit_assignment: FieldAssignment
) -> FieldAssignment:
    """Map a `table` in Reddit's schema by its exact keys, but for `explicit_assignment`."""
    index_by_name = {column.name: index for index, column in table.items()}
    assignment = {
        field: indices
        for field, keys in REDDIT_KEYS.items()
        if (indices := [index_by_name[key] for key in keys if key in index_by_name])
    } | explicit_assignment
    if all(_get_values(table, assignment, "link_id")):
        return assignment
    # Rows without a `link_id` may be appended posts, which a record-type column identifies.
    return assignment | _find_field_columns("record_type", table, assignment)


def _map_metadata(table: ColumnsByIndex, explicit_assignment: FieldAssignment) -> FieldAssignment:
    """Map a `table` that describes subreddits. Return an empty assignment for any other."""
    names = [column.name for column in table.values()]
    post_fields = ("author", "parent_id", "link_id", "body", "selftext")
    if "author" in explicit_assignment or any(has_synonym(field, names) for field in post_fields):
        return {}
    assignment = {}
    for field, groups in METADATA_SYNONYMS.items():
        chosen_indices = explicit_assignment.get(METADATA_TO_RECORD_FIELD.get(field, field))
        matching_indices = [
            index for group in groups for index in table if is_synonym(table[index].name, group)
        ]
        if indices := chosen_indices or matching_indices[:1]:
            assignment[field] = indices
    has_metadata = len(assignment) > 1 or {"display_name", "id"} <= set(names)
    if "display_name" not in assignment or not has_metadata:
        return {}
    title_indices = [index for index in table if is_synonym(table[index].name, METADATA_TITLES)]
    subreddits = checks.drop_blanks(_get_values(table, assignment, "display_name"))
    # Where most rows repeat a subreddit, the titles are those of its posts.
    if 2 * len(set(subreddits)) <= len(subreddits):
        title_indices = []
    if title_indices := explicit_assignment.get("title", title_indices[:1]):
        assignment["title"] = title_indices
    return assignment


def _map_table(
    table: ColumnsByIndex, explicit_assignment: FieldAssignment, options: ReadOptions
) -> tuple[FieldAssignment, RecordKind]:
    """Complete `explicit_assignment` for a flat `table`, and infer the kind of its rows.

    The order of the steps matters: each takes its columns from those that are still unassigned.
    """
    assignment = dict(explicit_assignment)
    for field in ("author", *SUBREDDIT_SOURCE_FIELDS, "record_type"):
        assignment |= _find_field_columns(field, table, assignment)
    _check_required(table, assignment, options)
    table = _drop_joined_columns(table, assignment)
    for field in SYNONYMS:
        # The id and the count depend on the other fields. A year is used only with a month.
        if field not in ("id", "count") and (field != "year" or "month" in assignment):
            assignment |= _find_field_columns(field, table, assignment)
    assignment |= _find_time_by_value(table, assignment)
    assignment |= _find_id_column(table, assignment)
    kind = _infer_kind(table, assignment)
    if kind == "count":
        assignment |= _find_field_columns("count", table, assignment)
        assignment.pop("title", None)
        if not set(REQUIRED_FIELDS) <= explicit_assignment.keys():
            _check_no_other_count(table, assignment)
    return assignment, kind


def _find_field_columns(
    field: str, table: ColumnsByIndex, assignment: FieldAssignment
) -> FieldAssignment:
    """Return the columns for `field` among those of `table` that are not in `assignment`.

    The first is the suitable column with the most preferred synonym. Others are added if they have
    values only in rows where the earlier ones are blank. Returns an empty assignment if no column
    fits, or if `field` is already assigned.
    """
    if field in assignment:
        return {}
    unassigned_columns = _get_unassigned_columns(table, assignment)
    groups = [
        [
            index
            for synonym in group.split()
            for index, column in unassigned_columns.items()
            if is_synonym(column.name, synonym) and checks.is_suitable(field, column)
        ]
        for group in SYNONYMS[field]
    ]
    indices: list[int] = []
    for group in groups:
        non_empty_indices = [index for index in group if checks.drop_blanks(table[index].values)]
        if not indices:
            _check_agreement(field, table, non_empty_indices)
        for index in non_empty_indices:
            value_pairs = zip(table[index].values, _merge_columns(table, indices), strict=False)
            has_overlap = any(map(all, value_pairs))
            if not has_overlap:
                indices.append(index)
    # If every candidate is blank in the sample, take the first: later rows may have values.
    indices = indices or [index for group in groups for index in group][:1]
    return {field: indices} if indices else {}


def _check_agreement(field: str, table: ColumnsByIndex, indices: Sequence[int]) -> None:
    """Raise `InvalidInputError` if the columns `indices` have different values for `field`."""
    columns = [table[index].values for index in indices]
    if not all(checks.has_equivalent_values(field, columns[0], other) for other in columns[1:]):
        choices = " or ".join(
            f"--column {field}={_get_column_selector(table, index)}" for index in indices
        )
        raise InvalidInputError(
            f"has several columns that could be the {field}. Choose: {choices}."
        )


def _check_required(
    table: ColumnsByIndex, assignment: FieldAssignment, options: ReadOptions
) -> None:
    """Raise `InvalidInputError` if `assignment` has no source of authors or of subreddits."""
    missing_fields = [] if "author" in assignment else ["author"]
    if not (options.default_subreddit or assignment.keys() & SUBREDDIT_SOURCE_FIELDS):
        missing_fields.append("subreddit")
    advice = "If there is no header, pass positions, such as --column author=1 --column subreddit=2"
    if missing_fields == ["subreddit"]:
        advice = "If every row is of one subreddit, pass --default-subreddit NAME"
    if missing_fields:
        raise MissingColumnsError(
            f"has no {' or '.join(missing_fields)} column. "
            f"Found: {_format_column_names(table.values())}. "
            f"Name the column with --column {missing_fields[0]}=NAME. {advice}."
        )
    # A sample that is not full is the whole file, so no later row can have an author.
    authors = _get_values(table, assignment, "author")
    if 0 < len(authors) < SAMPLE_ROW_COUNT and not checks.drop_blanks(authors):
        raise InvalidInputError("has no authors: the author column is empty.")


def _drop_joined_columns(table: ColumnsByIndex, assignment: FieldAssignment) -> ColumnsByIndex:
    """Drop the post or comment columns of a `table` in which each row joins a post to a comment.

    The side that the assigned author wrote is kept. Any other table is returned unchanged.
    """
    title_columns = [column for column in table.values() if has_synonym("title", [column.name])]
    titles = title_columns[0].values if title_columns else []
    body_columns = [
        column
        for column in table.values()
        if has_synonym("body", [column.name]) and any(column.values)
    ]
    if "record_type" in assignment or not (titles and all(titles) and body_columns):
        return table
    title_count = len(set(titles))
    title_body_count = len(set(zip(titles, body_columns[0].values, strict=True)))
    has_repeated_titles = 2 * title_count <= title_body_count
    if not (has_repeated_titles or any(map(_is_comment_column, body_columns))):
        return table

    author = table[assignment["author"][0]]
    other_names = (column.name for column in table.values() if column is not author)
    has_two_authors = has_synonym("author", other_names)
    has_one_author_per_title = title_count == len(set(zip(titles, author.values, strict=True)))
    is_post_author = re.match("post|submission|thread", normalise_column_name(author.name)) or (
        has_two_authors and has_one_author_per_title and not _is_comment_column(author)
    )
    other_fields = ("body", "parent_id") if is_post_author else ("title", "selftext")
    dropped_indices = {
        index
        for index, column in _get_unassigned_columns(table, assignment).items()
        if any(has_synonym(field, [column.name]) for field in other_fields)
        or (is_post_author and _is_comment_column(column))
    }
    return {index: column for index, column in table.items() if index not in dropped_indices}


def _find_time_by_value(table: ColumnsByIndex, assignment: FieldAssignment) -> FieldAssignment:
    """If `assignment` has no `created_utc`, find a column of timestamps with any name."""
    if "created_utc" in assignment:
        return {}
    indices = [
        index
        for index, column in _get_unassigned_columns(table, assignment).items()
        if not OTHER_TIME_NAME_PATTERN.search(column.name.lower())
        and checks.is_majority_match(checks.TIMESTAMP_PATTERN, column.values)
    ]
    _check_agreement("created_utc", table, indices)
    return {"created_utc": indices[:1]} if indices else {}


def _find_id_column(table: ColumnsByIndex, assignment: FieldAssignment) -> FieldAssignment:
    """Find the id column, which must not be a row number or be shared by different records.

    Such a column is accepted if parent or link ids may refer to it, as in a database export.
    """
    content_columns = [
        _get_values(table, assignment, field) for field in ("author", "body") if field in assignment
    ]
    # A column called `name` is an id only if it holds Reddit fullnames.
    candidate_columns = {
        index: column
        for index, column in table.items()
        if has_synonym("id", [column.name])
        and (
            not is_synonym(column.name, "name")
            or checks.is_majority_match("^t[13]_", column.values)
        )
    }
    unique_columns = {
        index: column
        for index, column in candidate_columns.items()
        if not checks.is_row_number_column(column.values)
        and not checks.has_shared_ids(column.values, content_columns)
    }
    is_referenced = _has_values(table, assignment, "parent_id", "link_id")
    return _find_field_columns("id", unique_columns, assignment) or (
        _find_field_columns("id", candidate_columns, assignment) if is_referenced else {}
    )


def _infer_kind(table: ColumnsByIndex, assignment: FieldAssignment) -> RecordKind:
    """Return the kind of the rows of `table` whose own values do not determine one."""
    names = [column.name for column in _get_unassigned_columns(table, assignment).values()]
    has_title = _has_values(table, assignment, "title", "selftext")
    has_id = bool(assignment.keys() & {"id", "permalink"})
    has_count = "count" in assignment or any(is_synonym(name, "count") for name in names)
    has_reply_count = any(is_synonym(name, REPLY_COUNT_COLUMN_NAMES) for name in names)
    if _has_values(table, assignment, "parent_id", "link_id"):
        return "comment"
    if has_count and not (has_id and has_title) and not _has_values(table, assignment, "body"):
        return "count"
    if has_title:
        return "submission" if all(_get_values(table, assignment, "title")) else "comment"
    if has_reply_count and has_id and not _has_values(table, assignment, "body"):
        return "submission"
    is_comment = "body" in assignment or ("id" in assignment and not has_synonym("count", names))
    return "comment" if is_comment else "count"


def _check_no_other_count(table: ColumnsByIndex, assignment: FieldAssignment) -> None:
    """Raise `InvalidInputError` if an unassigned numeric column of `table` may be the count.

    Counting 1 per row would then be silently wrong.
    """
    numeric_columns = [
        _get_column_selector(table, index)
        for index, column in _get_unassigned_columns(table, assignment).items()
        if checks.is_majority_match(checks.NUMBER_PATTERN, column.values)
        and not checks.is_majority_match(checks.TIMESTAMP_PATTERN, column.values)
        and not NON_COUNT_NAME_PATTERN.fullmatch(normalise_column_name(column.name))
    ]
    if numeric_columns and not assignment.keys() & {"count", "score"}:
        raise InvalidInputError(
            f"has no count column, but has {', '.join(numeric_columns)}. "
            "If one counts comments, name it with --column count=NAME. "
            "If each row is one comment, pass "
            f"{' '.join(f'--ignore-column {name}' for name in numeric_columns)}."
        )


def _find_deleted_authors(table: ColumnsByIndex, assignment: FieldAssignment) -> tuple[str, ...]:
    """Return the `NULL_PLACEHOLDERS` that are the author of deleted text in the sample.

    Deleted text has no author, so in this file such a name denotes a deleted account.
    """
    authors = _get_values(table, assignment, "author")
    deleted_text_authors = {
        author
        for field in ("body", "selftext")
        for author, text in zip(authors, _get_values(table, assignment, field), strict=False)
        if text in checks.DELETED_MARKERS
    }
    return tuple(name for name in checks.NULL_PLACEHOLDERS if name in deleted_text_authors)


def _get_unassigned_columns(table: ColumnsByIndex, assignment: FieldAssignment) -> ColumnsByIndex:
    assigned_indices = {index for indices in assignment.values() for index in indices}
    return {index: column for index, column in table.items() if index not in assigned_indices}


def _merge_columns(table: ColumnsByIndex, indices: Iterable[int]) -> SampleValues:
    """Return each sampled row's first non-empty value in the columns `indices`."""
    rows = zip(*(table[index].values for index in indices if index in table), strict=True)
    return [next(filter(None, row), None) for row in rows]


def _get_values(table: ColumnsByIndex, assignment: FieldAssignment, field: str) -> SampleValues:
    return _merge_columns(table, assignment.get(field, ()))


def _has_values(table: ColumnsByIndex, assignment: FieldAssignment, *fields: str) -> bool:
    """Return True if any of `fields` has a non-blank value in the sample."""
    return any(checks.drop_blanks(_get_values(table, assignment, field)) for field in fields)


def _is_comment_column(column: SampledColumn) -> bool:
    return bool(COMMENT_PREFIX_PATTERN.match(normalise_column_name(column.name)))


def _get_column_selector(table: ColumnsByIndex, index: int) -> str:
    """Return the `--column` value for column `index`: a plain, unique name, or its position."""
    name = table[index].name
    is_unique = [column.name for column in table.values()].count(name) == 1
    return name if is_unique and re.fullmatch(r"[\w.-]+", name) else str(index + 1)


def _format_column_names(columns: Iterable[SampledColumn]) -> str:
    names = [column.name[:MAX_LISTED_NAME_LENGTH] or '""' for column in columns]
    return ", ".join(names[:MAX_LISTED_COLUMN_COUNT])

"""Extraction of the records in a nested JSON value.

An object at any depth that has an author and a text is a record. It inherits its subreddit and
its parent from the objects that enclose it. Keys are recognised by the synonyms in `columns`.
An *envelope* is an object that only groups records, such as an API response.
"""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from subatlas_loaders.readers.batch import ReadOptions
from subatlas_loaders.readers.column_checks import DELETED_MARKERS
from subatlas_loaders.readers.columns import INHERITED_SUBREDDIT, SYNONYMS, normalise_column_name

JsonObject = dict[str, Any]
FieldSet = set[str | None]
"""The fields that an object's keys map to. None stands for any unrecognised key."""

TEXT_FIELDS = frozenset({"body", "title", "selftext"})
REFERENCE_KEY_PATTERN = re.compile(
    r"(?i)crosspost|^(parent(_?comment|_?post)?|reply_?to|submission|post)$"
)
"""Under such a key, a record embeds a copy of another record, which is not a reply to it."""
INHERITED_KEY_BY_FIELD = {
    "subreddit": INHERITED_SUBREDDIT,
    "display_name": INHERITED_SUBREDDIT,
    "author": "author",
}
"""For each field of an envelope that its records inherit, the key under which they get it."""
REDDIT_ID_PATTERN = re.compile(r"(t[13]_)?[0-9a-z]{3,13}")
MAX_PATH_DEPTH = 3
# Reversed, so that a synonym of several fields maps to the first of them in `SYNONYMS`.
FIELD_BY_SYNONYM = {
    normalise_column_name(synonym): field
    for field, groups in reversed(SYNONYMS.items())
    for synonym in " ".join(groups).split()
}


class JsonRecord(NamedTuple):
    """One record of a JSON value."""

    values: JsonObject
    """Its scalar values by dotted path, without those of nested records."""
    enclosing_index: int | None
    """The index of the record that encloses it, among the records of the same JSON value."""


class RecordFinder:
    """Finds records in parsed JSON, applying `--column` and `--ignore-column` from `options`."""

    def __init__(self, options: ReadOptions) -> None:
        self._chosen_field_by_key = {key: field for field, key in options.columns.items()}
        self._ignored_keys = options.ignored_columns
        self.find_field = lru_cache(2**14)(self._find_field_uncached)

    def _find_field_uncached(self, key: str) -> str | None:
        """Return the field that `key` holds, or None."""
        chosen_field = self._chosen_field_by_key.get(key)
        return chosen_field or FIELD_BY_SYNONYM.get(normalise_column_name(key))

    def find_records(self, value: JsonObject) -> list[JsonRecord]:
        """Return the records in `value`, in pre-order.

        If there are none, `value` is treated as a row of a flat table, or as a wrapper of rows.

        >>> post = {"author": "ada", "title": "Hi", "replies": [{"user": "bo", "text": "Hello"}]}
        >>> [record.enclosing_index for record in RecordFinder(ReadOptions()).find_records(post)]
        [None, 0]
        """
        records: list[JsonRecord] = []
        self._collect_records(value, {}, None, records)
        if records:
            return records
        lists = [member for member in value.values() if isinstance(member, list)]
        rows = [row for member in lists for row in member if isinstance(row, dict)]
        if not rows or self._get_fields(value) & {"author", "subreddit", *TEXT_FIELDS}:
            rows = [value]
        return [JsonRecord(self._flatten_object(row), None) for row in rows]

    def _collect_records(
        self,
        value: object,
        inherited_values: JsonObject,
        enclosing_index: int | None,
        records: list[JsonRecord],
    ) -> None:
        """Append the records in `value` to `records`, recursively.

        `inherited_values` come from envelopes around `value`. `enclosing_index` is the index in
        `records` of the nearest record around it, or None.
        """
        if isinstance(value, dict):
            value = self._split_data_frame(value) or value
        if isinstance(value, list):
            for element in value:
                self._collect_records(element, inherited_values, enclosing_index, records)
        if not isinstance(value, dict):
            return
        if self._ignored_keys:
            value = {key: value[key] for key in value if key not in self._ignored_keys}
        if enclosing_index is None and not self._has_author_and_text(value):
            value = self._merge_single_post(value)

        # Inherited values fill only the fields that the object lacks.
        direct_values = self._flatten_object(value)
        fields = self._get_fields(direct_values)
        values = direct_values | {
            key: member
            for key, member in inherited_values.items()
            if self.find_field(key) not in fields
        }
        if inherited_values:
            fields = self._get_fields(values)

        if enclosing_index is None:
            is_record = self._is_top_level_record(value, fields)
        else:
            is_record = self._is_reply(direct_values, fields)
        if is_record:
            records.append(JsonRecord(values, enclosing_index))
            enclosing_index = len(records) - 1
            # Replies inherit an envelope's subreddit, but not its author.
            inherited_values = {
                key: member
                for key, member in inherited_values.items()
                if key == INHERITED_SUBREDDIT
            }
        elif enclosing_index is None:
            inherited_values = inherited_values | self._get_inheritable_values(direct_values)

        is_keyed_by_id = _is_keyed_by_id(value)
        for key, member in value.items():
            is_reference = enclosing_index is not None and REFERENCE_KEY_PATTERN.search(key)
            if member and isinstance(member, dict | list) and not is_reference:
                child = {"id": key} | value[key] if is_keyed_by_id else member
                self._collect_records(child, inherited_values, enclosing_index, records)

    def _merge_single_post(self, value: JsonObject) -> JsonObject:
        """Merge the only post among the members of `value` into `value`, if there is exactly one.

        In `{"post": {…}, "comments": […]}`, the post then encloses the comments.
        """
        post_keys = [
            key for key, member in value.items() if self._has_author_and_text(member, "title")
        ]
        if len(post_keys) != 1:
            return value
        post: JsonObject = value[post_keys[0]]
        return {key: member for key, member in value.items() if key != post_keys[0]} | post

    def _is_reply(self, values: JsonObject, fields: FieldSet) -> bool:
        """Return True if an object inside a record, with these `values` and `fields`, is a reply.

        A record may also embed a post, a poll or a video, and those do not count.
        """
        is_deleted = any(value in DELETED_MARKERS for value in values.values())
        has_body = "body" in fields
        return len(fields & {"author", "body", "parent_id"}) > 1 or (has_body and is_deleted)

    def _is_top_level_record(self, value: JsonObject, fields: FieldSet) -> bool:
        """Return True if `value`, which has `fields` and is inside no record, is a record.

        Partial records count too: a row of counts has no text, and an advert or a subreddit has no
        author. A partial record other than an advert, or an object with only an author and a title,
        is an envelope instead if it contains records.
        """
        if "author" in fields and fields & TEXT_FIELDS:
            is_minimal = fields <= {"author", "title", "created_utc", None}
            return not (is_minimal and self._contains_record(value, {"title", "count"}))
        if fields >= {"selftext", "id"}:  # An advert.
            return True
        is_partial = fields >= {"author", "subreddit"} or "over18" in value
        is_partial |= "created_utc" in fields and bool(fields & TEXT_FIELDS)
        return is_partial and not self._contains_record(value, {"subreddit", *TEXT_FIELDS})

    def _contains_record(self, value: JsonObject | list[Any], fields: set[str]) -> bool:
        """Return True if any object within `value` has an author and one of `fields`."""
        return any(
            self._has_author_and_text(member, *fields) or self._contains_record(member, fields)
            for member in (value.values() if isinstance(value, dict) else value)
            if isinstance(member, dict | list)
        )

    def _get_inheritable_values(self, values: JsonObject) -> JsonObject:
        """Return the subreddit and the author among the `values` of an envelope."""
        inheritable_values = {}
        for key, value in values.items():
            if isinstance(value, str):
                field = self.find_field(key) or key
                if field in INHERITED_KEY_BY_FIELD:
                    inheritable_values[INHERITED_KEY_BY_FIELD[field]] = value
        return inheritable_values

    def _flatten_object(self, value: JsonObject, prefix: str = "", depth: int = 1) -> JsonObject:
        """Return the scalars in `value` by dotted path, without lists and nested records."""
        values: JsonObject = {}
        for key, member in value.items():
            if not isinstance(member, dict | list):
                values[prefix + key] = member
            is_plain_object = isinstance(member, dict) and not self._has_author_and_text(member)
            if is_plain_object and depth < MAX_PATH_DEPTH and not _is_keyed_by_id(member):
                values |= self._flatten_object(member, f"{prefix}{key}.", depth + 1)
        return values

    def _has_author_and_text(self, value: object, *text_fields: str) -> bool:
        """Return True if `value` has an author and one of `text_fields` (default: any text)."""
        fields = self._get_fields(value) if isinstance(value, dict) else set()
        return "author" in fields and not fields.isdisjoint(text_fields or TEXT_FIELDS)

    def _get_fields(self, values: JsonObject) -> FieldSet:
        return set(map(self.find_field, values))

    def _split_data_frame(self, value: JsonObject) -> list[JsonObject]:
        """Return the rows of `value` if it is a serialised pandas table, and otherwise no rows."""
        if not all(isinstance(column, dict | list) for column in value.values()):
            return []
        # The "split" layout: {"columns": [name, …], "data": [row, …]}.
        if value.keys() >= {"columns", "data"} and all(type(row) is list for row in value["data"]):
            return [
                dict(zip(map(str, value["columns"]), row, strict=False)) for row in value["data"]
            ]
        # The column layouts: {name: {row label: value}} or {name: [value, …]}.
        columns = [
            dict(enumerate(column)) if isinstance(column, list) else column
            for column in value.values()
        ]
        if "author" not in self._get_fields(value):
            return []
        if len({tuple(column) for column in columns}) > 1:  # The row labels differ.
            return []
        return [
            {name: column[row_label] for name, column in zip(value, columns, strict=True)}
            for row_label in columns[0]
        ]


def _is_keyed_by_id(value: JsonObject) -> bool:
    """Return True if `value` is like `{"jc4a01": {…}}`: its keys are ids, and not plain words."""
    return all(
        isinstance(member, dict) and REDDIT_ID_PATTERN.fullmatch(key)
        for key, member in value.items()
    ) and any(not key.isalpha() and not key.isdigit() for key in value)

"""Checks of a column's sampled values against the field that its name suggests."""

import re
from collections import defaultdict
from collections.abc import Sequence

import polars as pl

from subatlas_loaders.common.period import SECONDS_PER_DAY
from subatlas_loaders.readers.batch import SampledColumn, SampleValues
from subatlas_loaders.readers.columns import EVENT_COLUMN_NAMES, is_synonym
from subatlas_loaders.readers.value_parsing import parse_times

_IGNORE_CASE = "(?i)"
_REDDIT_HOST = r"^(?:(?:https?://)?(?:[\w-]+\.)?reddit\.com)?"
_PERMALINK = rf"{_REDDIT_HOST}/((?:r|u|user)/[\w.:-]+)(?:/|$)"
_PROFILE_LINK = rf"{_REDDIT_HOST}/(?:u|user)/([\w-]+)/?$"

PERMALINK_PATTERN = _IGNORE_CASE + _PERMALINK
"""Group 1 is the subreddit or profile with its prefix, such as `r/nba`."""
PROFILE_LINK_PATTERN = _IGNORE_CASE + _PROFILE_LINK
"""Group 1 is the user name."""
URL_OR_ID_PATTERN = r"^(?:https?://|www\.|t5_[0-9a-z]{4,8}$)"
TIMESTAMP_PATTERN = r"^(?:(?:1[1-9]|20)\d{8}(?:\d{3}){0,3}(?:\.\d+)?$|20\d\d-\d\d-\d\d)"
"""A Unix time from 2004 to 2036 in seconds or a finer unit, or an ISO date."""
TIME_OF_DAY_PATTERN = r"(?i)^\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[AP]M)?$"
SMALL_NUMBER_PATTERN = r"^\d\d?(\.0)?$"
NUMBER_PATTERN = r"^[-+(\u2212]?\d[\d,.'\u2019\s]*[-)]?$"
# The values of a record-type column, as regex alternatives.
COMMENT_TYPES = "comments?|commented|reply|replies|t1"
POST_TYPES = "posts?|posted|submissions?|submit|thread|t3|link|self"
EVENT_TYPES = "join|leave|(un)?subscribe|(up|down)?vote|dismiss|(dis)?like|view|visit|click|block"
DELETED_MARKERS = ("[deleted]", "[removed]")
NULL_PLACEHOLDERS = ("None", "nan", "NaN", "null", "NULL", "NA", "deleted", "Deleted")
"""How programs print a missing author. Each is also a valid user name."""

MAX_ROW_NUMBER_DIGITS = 11
MAX_RECORDS_PER_ID = 1.3
"""The mean number of distinct records per value above which a column is not an id."""

_ID_MISMATCH_PATTERNS = {"text or links": r"\S\s+\S|/"}
MISMATCH_PATTERNS = {
    "id": _ID_MISMATCH_PATTERNS,
    "parent_id": _ID_MISMATCH_PATTERNS,
    "link_id": _ID_MISMATCH_PATTERNS,
    "author": {"links or ids": rf"{_IGNORE_CASE}(?!{_PROFILE_LINK}){URL_OR_ID_PATTERN}"},
    "subreddit": {"links or ids": rf"{_IGNORE_CASE}(?!{_PERMALINK}){URL_OR_ID_PATTERN}"},
    "created_utc": {
        "times of day": TIME_OF_DAY_PATTERN,
        "only a part of each date": SMALL_NUMBER_PATTERN,
    },
    "count": {"times": TIMESTAMP_PATTERN},
}
"""For each field, patterns that exclude a column if most of its sample matches, by description."""
REQUIRED_PATTERNS = {
    "permalink": (PERMALINK_PATTERN, 0.9),
    "record_type": (rf"(?i)^({COMMENT_TYPES}|{POST_TYPES}|{EVENT_TYPES})$", 0),
    "time_of_day": (TIME_OF_DAY_PATTERN, 0.5),
    "year": (r"^20\d\d(\.0)?$", 0.5),
    "month": (SMALL_NUMBER_PATTERN, 0.5),
    "day": (SMALL_NUMBER_PATTERN, 0.5),
}
"""For fields with vague synonyms: a pattern, and the share of values that matches must exceed."""


def drop_blanks(values: SampleValues) -> list[str]:
    """Return the stripped `values` that are neither None nor empty."""
    return [text for value in values if value and (text := value.strip())]


def get_match_share(pattern: str, values: SampleValues) -> float:
    """Return the share of the non-blank `values` in which `pattern` is found."""
    texts = drop_blanks(values)
    match_count = sum(map(bool, map(re.compile(pattern).search, texts)))
    return match_count / max(len(texts), 1)


def is_majority_match(pattern: str, values: SampleValues) -> bool:
    """Return True if `pattern` is found in more than half of the non-blank `values`."""
    return get_match_share(pattern, values) > 0.5


def find_type_mismatch(field: str, column: SampledColumn) -> str | None:
    """Describe the values of `column` if most of them cannot be `field`; otherwise return None.

    A minority of invalid values is no mismatch: those rows are rejected individually.
    """
    if column.name == "created_utc":
        return None
    for description, pattern in MISMATCH_PATTERNS.get(field, {}).items():
        if is_majority_match(pattern, column.values):
            return description
    return None


def is_suitable(field: str, column: SampledColumn) -> bool:
    """Return True if `column`, whose name is a synonym of `field`, has values that fit `field`."""
    # An event column is used whatever its values are, since an unknown event may not be activity.
    if field not in REQUIRED_PATTERNS or is_synonym(column.name, EVENT_COLUMN_NAMES):
        return not find_type_mismatch(field, column)
    pattern, min_share = REQUIRED_PATTERNS[field]
    return get_match_share(pattern, column.values) > min_share


def is_row_number_column(values: SampleValues) -> bool:
    """Return True if `values` are integers that start at 0 or 1, or are mostly consecutive.

    >>> is_row_number_column(["7", "8", "9"]), is_row_number_column(["19783", "19811"])
    (True, False)
    """
    texts = [value.removesuffix(".0") for value in drop_blanks(values)]
    is_numeric = all(text.isdecimal() and len(text) <= MAX_ROW_NUMBER_DIGITS for text in texts)
    if not texts or not is_numeric:
        return False
    numbers = set(map(int, texts))
    consecutive_count = sum(number + 1 in numbers for number in numbers)
    return min(numbers) <= 1 or 2 * consecutive_count >= len(numbers)


def has_shared_ids(ids: SampleValues, other_columns: Sequence[SampleValues]) -> bool:
    """Return True if one of `ids` often recurs with different values in `other_columns`."""
    records_by_id = defaultdict(set)
    for record_id, *record in zip(ids, *other_columns, strict=True):
        if record_id and not set(record) & {None, *DELETED_MARKERS}:
            records_by_id[record_id].add(tuple(record))
    record_count = sum(map(len, records_by_id.values()))
    return record_count > MAX_RECORDS_PER_ID * len(records_by_id)


def has_equivalent_values(field: str, left: SampleValues, right: SampleValues) -> bool:
    """Return True if `left` and `right` denote the same `field` in every row that has both.

    Case and prefixes such as `r/` are ignored, and times may differ by up to a day.
    """
    if field == "created_utc":  # One column may be in local time, or have no time of day.
        left_times = parse_times(pl.Series(left, dtype=pl.String))
        right_times = parse_times(pl.Series(right, dtype=pl.String))
        return bool(((left_times - right_times).abs() <= SECONDS_PER_DAY).all())
    return all(
        _strip_prefix(left_value) == _strip_prefix(right_value)
        for left_value, right_value in zip(left, right, strict=True)
        if left_value and right_value
    )


def _strip_prefix(value: str) -> str:
    return re.sub(r"^(/?[ru]/|t\d_)", "", value.strip().lower())

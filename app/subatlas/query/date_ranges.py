"""Parsing of the periods that a request gives as dates, such as `fall=2021-08-23..2021-12-18`."""

import re
from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise

from subatlas_loaders.common.period import Period

_DATE_PATTERN = r"\d{4}-\d\d?-\d\d?"
_RANGE_PATTERN = re.compile(rf"(?:(.+)=)?({_DATE_PATTERN})\.\.({_DATE_PATTERN})")


def parse_date_ranges(texts: Sequence[str]) -> dict[str, Period]:
    """Parse each of `texts` as `[NAME=]START..END`. Returns the periods by label, earliest first.

    END is exclusive. Raises `ValueError` if a range is malformed or empty, or if two overlap or
    have the same label.

    >>> print(parse_date_ranges(["fall=2021-08-23..2021-12-18"])["fall"])
    from 2021-08-23 and before 2021-12-18
    """
    ranges = sorted(map(_parse_date_range, texts))
    for (_, end, label), (next_start, _, next_label) in pairwise(ranges):
        if next_start < end:
            raise ValueError(f"{label!r} and {next_label!r} overlap")
    period_by_label = {label: Period(start, end) for start, end, label in ranges}
    if len(period_by_label) < len(ranges):
        raise ValueError("two periods have the same name")
    return period_by_label


def check_date_ranges(texts: tuple[str, ...]) -> tuple[str, ...]:
    """Return `texts`, or raise the `ValueError` of `parse_date_ranges`."""
    parse_date_ranges(texts)
    return texts


def _parse_date_range(text: str) -> tuple[datetime, datetime, str]:
    """Return the start, the end and the label of `text`. The default label is `text` itself."""
    match = _RANGE_PATTERN.fullmatch(text)
    if not match:
        raise ValueError(
            f"takes [NAME=]START..END, such as fall=2021-08-23..2021-12-18, not {text!r}"
        )
    try:
        start, end = (datetime.strptime(date, "%Y-%m-%d") for date in match.group(2, 3))
    except ValueError:
        raise ValueError(f"{text!r} has a date that does not exist") from None
    if start >= end:
        raise ValueError(f"{text!r} must end after it starts")
    return start, end, match[1] or text

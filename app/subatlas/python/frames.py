"""Converts responses to pandas frames. pandas is imported on first use."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

# A response omits these flags where they are false, and a frame has them in every row.
FLAG_DEFAULTS = {"filler": False, "sensitive": False}
DETAIL_DTYPES = {
    "title": "string",
    "description": "string",
    "url": "string",
    "users": "int64",
    "subscribers": "Int64",
}
"""The columns that `details` adds. Their dtypes are the same however many values are unknown."""


def build_frame(
    response: Mapping[str, Any],
    columns: Sequence[str],
    rows_field: str = "results",
    include_details: bool = False,
) -> "pd.DataFrame":
    """Return `response[rows_field]` as a frame of `columns`, with the other fields in `attrs`.

    `include_details` appends those of `DETAIL_DTYPES` that `columns` lacks.
    """
    import pandas as pd

    records = [{**FLAG_DEFAULTS, **row} for row in response[rows_field]]
    if include_details:
        all_columns = list(dict.fromkeys([*columns, *DETAIL_DTYPES]))
        frame = pd.DataFrame(records, columns=all_columns).astype(DETAIL_DTYPES)
    else:
        frame = pd.DataFrame(records, columns=list(columns))
    frame.attrs = {field: value for field, value in response.items() if field != rows_field}
    return frame


def build_single_row_frame(response: Mapping[str, Any]) -> "pd.DataFrame":
    """Return a frame with one row, and a column for each field of `response`."""
    return build_frame({"results": [response]}, list(response))


def build_bots_frame(response: Mapping[str, Any]) -> "pd.DataFrame":
    """Return the suspected bots in `response`, a result of `find_bots`, as a frame."""
    columns = ("user", "posts", "subreddits", "per_day", "repeated", "reasons")
    # These columns hold None where the data has no dates or no text. The cast makes it NaN.
    return build_frame(response, columns).astype({"per_day": float, "repeated": float})

"""Reading an external recommender's predictions: a table of user, subreddit, and rank or score."""

from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from subatlas.pipeline.table_rows import (
    TableRow,
    TableSchema,
    find_schema,
    read_decompressed,
    read_rows,
)
from subatlas.studies.evaluation.numeric_text import parse_numbers
from subatlas_loaders.common.errors import InvalidInputError
from subatlas_loaders.common.names import normalise_name, parse_link

SUBREDDIT_HEADER_PATTERN = "(subreddit|sub|community|item)(name|id)?"
_NAME_COLUMNS = {"user": "(user|author)(name|id)?|uid", "subreddit": SUBREDDIT_HEADER_PATTERN}
RANK_SCHEMA = TableSchema({**_NAME_COLUMNS, "rank": "rank(ing)?|position"})
SCORE_SCHEMA = TableSchema(
    {**_NAME_COLUMNS, "score": "(predicted)?(score|rating)|prediction|probability"}
)
SCHEMAS = (RANK_SCHEMA, SCORE_SCHEMA)
"""In order of precedence: a table with both columns is ordered by its ranks."""


class Predictions(NamedTuple):
    """The rows of a table of predictions. Each field has one entry for each row."""

    users: "pd.Categorical[str]"
    subreddits: "pd.Categorical[str]"
    """Normalised names, as are `users`."""
    sort_keys: NDArray[np.float64]
    """The rank, or the negated score: a user's best prediction has the lowest key."""


def parse_external_name(text: str) -> str:
    """Normalise a name that may be a link, or have the `'` with which a CSV escapes a formula.

    >>> [parse_external_name(text) for text in ("/r/NBA/", "'@ada")]
    ['nba', '@ada']
    """
    link = parse_link(text)
    return normalise_name(link.name if link else text.strip().removeprefix("'"))


def read_predictions(source: Any, label: str) -> Predictions:
    """Read `source`, a `Path` or a data frame. `label` names a frame in error messages.

    Raises `InvalidInputError` if it is unreadable or empty, or has an invalid header or row.
    """
    if isinstance(source, Path):
        label = str(source)
        content = read_decompressed(source)
        schema = find_schema(content, source, SCHEMAS)
        rows = read_rows(content, source, schema) if schema else None
    else:
        header = list(map(str, source.columns))
        schema = next((schema for schema in SCHEMAS if schema.match_header(header)), None)
        rows = _iter_frame_rows(source, schema.match_header(header) or []) if schema else None
    if rows is None:
        raise InvalidInputError(
            f"{label} has no header with the columns user, subreddit, and rank or score, each "
            "once. Expected a table such as `recommend --all` writes, in CSV, TSV or Parquet."
        )
    return _parse_rows(rows, label, has_ranks=schema is RANK_SCHEMA)


def _iter_frame_rows(frame: Any, column_indices: list[int]) -> Iterator[TableRow]:
    """Yield the given columns of the pandas or Polars `frame` as text. A null becomes ""."""
    columns = [frame[frame.columns[index]].to_list() for index in column_indices]
    for row_number, values in enumerate(zip(*columns, strict=True), start=1):
        yield row_number, ["" if pd.isna(value) else str(value) for value in values]


def _parse_rows(rows: Iterable[TableRow], label: str, has_ranks: bool) -> Predictions:
    users = []
    subreddits = []
    value_texts = []
    row_numbers = array("q")
    name_by_text: dict[str, str] = {}  # Also makes equal names share one string object.
    for row_number, (user, subreddit, value_text) in rows:
        for column, text in (("user", user), ("subreddit", subreddit)):
            if text not in name_by_text:
                name_by_text[text] = parse_external_name(text)
            if not name_by_text[text]:
                raise InvalidInputError(f"{label}, row {row_number}: the {column} is empty.")
        users.append(name_by_text[user])
        subreddits.append(name_by_text[subreddit])
        value_texts.append(value_text)
        row_numbers.append(row_number)
    if not users:
        raise InvalidInputError(f"{label} has a header but no predictions.")
    values = parse_numbers(value_texts, lambda index: f"{label}, row {row_numbers[index]}")
    return Predictions(
        pd.Categorical(users), pd.Categorical(subreddits), values if has_ranks else -values
    )

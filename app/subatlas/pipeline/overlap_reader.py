"""Parsing and validating a table of shared-user counts and a table of subreddit sizes."""

import re
from array import array
from collections.abc import Iterable
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from subatlas.arrays import Ints
from subatlas.models.overlap_table import OverlapTable
from subatlas.pipeline.table_rows import TableRow, TableSchema, read_file_bytes, read_rows
from subatlas_loaders.common.errors import InvalidInputError
from subatlas_loaders.common.names import MAX_NAME_LENGTH, normalise_name
from subatlas_loaders.common.progress import format_count, log

MAX_PAIRED_SUBREDDIT_COUNT = 150_000
MAX_SIZE_ROW_COUNT = 2_000_000
MAX_USER_COUNT = 10**9
"""The sum of two sizes must fit in 32 bits."""

# Header synonyms, as patterns on a lower-case header without punctuation.
_NAME = "(subreddit|sub|community|node|name|item)"
_USERS = "(users?|authors?|commenters|members)"
_COUNT = rf"count|cnt|n|weight|value|f0|(n|num|numberof)?(active|unique|distinct)?{_USERS}(count)?"
PAIR_SCHEMA = TableSchema(
    {
        "a": rf"{_NAME}?(a|1|x|source|src|from|left)|(t1|source|from)?subreddit",
        "b": rf"{_NAME}?(b|2|y|target|dst|to|right)|(t2|target|to|other)subreddit|other",
        "count": rf"{_COUNT}|(n|num)?(shared|common|overlaps?){_USERS}?(count)?",
    }
)
SIZE_SCHEMA = TableSchema(
    {"subreddit": rf"{_NAME}(name)?|displayname", "size": rf"{_COUNT}|size|total{_USERS}?"}
)

SUBREDDIT_NAME = re.compile(rf"(?:/?[rR]/)?([\w.:@-]{{1,{MAX_NAME_LENGTH}}})/?")
PROFILE_PAGE = re.compile(r"/?u/|(/?r/)?u_", re.IGNORECASE)
PROFILE_INDEX = -1
"""The subreddit index of a profile page, whose pairs are dropped."""
GROUPED_DIGITS = re.compile(r"[1-9]\d{0,2}([,' \xa0\u202f]\d{3})+")
UNGROUPED_NUMBER = re.compile(r"\+?\d+([.,](?!\d{3}$)\d+)?(e\+?\d{1,2})?", re.IGNORECASE)


class SubredditSizes(NamedTuple):
    """The subreddits of the sizes file, ordered by descending user count and then by name."""

    names: list[str]
    user_counts: Ints


def read_overlap_table(
    overlaps_path: Path, sizes_path: Path, reddit_names: bool = True
) -> tuple[OverlapTable, list[str]]:
    """Return the table, and the SHA-256 of `overlaps_path` and of `sizes_path`.

    Self-pairs, zero counts, subreddits without any pair and, with `reddit_names`, profile pages are
    dropped. Raises `InvalidInputError` for an unreadable file, and for malformed or inconsistent
    rows.
    """
    size_content = read_file_bytes(sizes_path)
    sizes = _parse_sizes(read_rows(size_content, sizes_path, SIZE_SCHEMA), sizes_path, reddit_names)
    pair_content = read_file_bytes(overlaps_path)
    rows = read_rows(pair_content, overlaps_path, PAIR_SCHEMA)
    pairs = _parse_pairs(rows, sizes, overlaps_path, sizes_path, reddit_names)
    pairs = _deduplicate_pairs(pairs, sizes, overlaps_path)
    table = _build_table(pairs, sizes, overlaps_path)
    return table, [sha256(content).hexdigest() for content in (pair_content, size_content)]


def _parse_name(field: str, reddit_names: bool) -> str | None:
    """Return the name in `field` without `r/`, or None for a profile page, which names a user."""
    if reddit_names and PROFILE_PAGE.match(field.strip()):
        return None
    if match := SUBREDDIT_NAME.fullmatch(field.strip()):
        return match[1]
    raise ValueError(f"{field[:MAX_NAME_LENGTH]!r} is not a subreddit name")


@lru_cache(maxsize=2**16)
def _parse_count(field: str) -> int:
    """Parse `field` as a whole number. `1.234` is rejected: it may be a fraction or 1,234.

    >>> [_parse_count(field) for field in ("12", "12.0", "1,234", "1e+05")]
    [12, 12, 1234, 100000]
    """
    text = field.strip()
    if GROUPED_DIGITS.fullmatch(text):
        text = re.sub(r"\D", "", text)
    if UNGROUPED_NUMBER.fullmatch(text):
        value = float(text.replace(",", "."))
        if value.is_integer() and value <= MAX_USER_COUNT:
            return int(value)
    raise ValueError(
        f"{field[:MAX_NAME_LENGTH]!r} is not a count of users. "
        f"Write a whole number from 0 to {MAX_USER_COUNT}, in digits only"
    )


def _parse_sizes(rows: Iterable[TableRow], path: Path, reddit_names: bool) -> SubredditSizes:
    """Parse the `rows` of the sizes file at `path`. A name may repeat only with the same size."""
    entries: dict[str, tuple[str, int]] = {}  # The spelling and size, by lower-case name.
    profile_count = 0
    for row_number, (name_field, size_field) in rows:
        try:
            name = _parse_name(name_field, reddit_names)
            size = _parse_count(size_field)
            if name is None:
                profile_count += 1
                continue
            _, first_size = entries.setdefault(name.lower(), (name, size))
            if first_size != size:
                raise ValueError(f"r/{name} has two sizes, {first_size:,} and {size:,}. Keep one")
            if len(entries) > MAX_SIZE_ROW_COUNT:
                raise ValueError(f"the limit is {MAX_SIZE_ROW_COUNT:,} sizes. Remove the smallest")
        except ValueError as error:
            raise InvalidInputError(f"{path}, row {row_number}: {error}.") from None
    if profile_count:
        log.info(
            f"Left out {format_count(profile_count, 'subreddit')} named u_*, which on Reddit are "
            "profile pages. For data from another platform, set reddit_names = false."
        )
    ordered = sorted(entries.values(), key=lambda entry: (-entry[1], entry[0].lower()))
    names = [name for name, _ in ordered]
    user_counts = np.array([size for _, size in ordered], np.int32)
    return SubredditSizes(names, user_counts)


def _parse_pairs(
    rows: Iterable[TableRow],
    sizes: SubredditSizes,
    path: Path,
    sizes_path: Path,
    reddit_names: bool,
) -> Ints:
    """Parse the `rows` of the overlaps file at `path`, without self-pairs and profile pages.

    Returns shape (pair_count, 4): the lower and the higher index into `sizes`, the shared user
    count and the row number.
    """
    indices = {name.lower(): index for index, name in enumerate(sizes.names)}

    @lru_cache(maxsize=2 * MAX_PAIRED_SUBREDDIT_COUNT)
    def find_index(field: str) -> int:
        if (name := _parse_name(field, reddit_names)) is None:
            return PROFILE_INDEX
        if normalise_name(name) not in indices:
            raise ValueError(f"r/{name} has no size. Add it to {sizes_path}, or remove its pairs")
        return indices[normalise_name(name)]

    values = array("i")
    for row_number, (first_field, second_field, count_field) in rows:
        try:
            first_index = find_index(first_field)
            second_index = find_index(second_field)
            values.extend((first_index, second_index, _parse_count(count_field), row_number))
        except ValueError as error:
            raise InvalidInputError(f"{path}, row {row_number}: {error}.") from None
    pairs = np.frombuffer(values, np.int32).reshape(-1, 4)
    pairs[:, :2].sort(axis=1)
    lower_indices, higher_indices = pairs[:, :2].T
    return np.asarray(pairs[(lower_indices != PROFILE_INDEX) & (lower_indices != higher_indices)])


def _deduplicate_pairs(pairs: Ints, sizes: SubredditSizes, path: Path) -> Ints:
    """Return each of `pairs` with a nonzero count once, in sorted order.

    Raises `InvalidInputError` if duplicates have different counts, or if a count exceeds one of
    `sizes`.
    """
    pairs = pairs[np.lexsort((pairs[:, 1], pairs[:, 0]))]
    # Subreddits are ordered by descending size, so the lower index is the larger subreddit.
    larger, smaller, counts, row_numbers = pairs.T
    duplicate_mask: NDArray[np.bool_] = np.zeros(len(pairs), bool)
    duplicate_mask[1:] = (larger[1:] == larger[:-1]) & (smaller[1:] == smaller[:-1])

    def describe_pair(index: int) -> str:
        return (
            f"{path}, row {row_numbers[index]}: r/{sizes.names[larger[index]]} and "
            f"r/{sizes.names[smaller[index]]} share {counts[index]:,} users"
        )

    conflict_mask = duplicate_mask & (counts != np.roll(counts, 1))
    if conflict_mask.any():
        index = int(conflict_mask.argmax())
        raise InvalidInputError(
            f"{describe_pair(index)}, but {counts[index - 1]:,} in row {row_numbers[index - 1]}. "
            "Give each pair one count, the same in both directions."
        )
    oversized_mask = counts > sizes.user_counts[smaller]
    if oversized_mask.any():
        index = int(oversized_mask.argmax())
        raise InvalidInputError(
            f"{describe_pair(index)}, but the size of r/{sizes.names[smaller[index]]} is "
            f"{sizes.user_counts[smaller[index]]:,}. Count both tables on the same users."
        )
    return np.asarray(pairs[~duplicate_mask & (counts > 0)])


def _build_table(pairs: Ints, sizes: SubredditSizes, path: Path) -> OverlapTable:
    """Convert the deduplicated `pairs` to a symmetric table of the subreddits that have one."""
    if not len(pairs):
        raise InvalidInputError(
            f"{path} has no pair of two different subreddits with a count above 0."
        )
    paired_mask = np.bincount(pairs[:, :2].ravel(), minlength=len(sizes.names)) > 0
    subreddit_count = int(paired_mask.sum())
    if subreddit_count > MAX_PAIRED_SUBREDDIT_COUNT:
        raise InvalidInputError(
            f"{path} has {subreddit_count:,} subreddits, and the limit is "
            f"{MAX_PAIRED_SUBREDDIT_COUNT:,}. Remove the rows with the lowest counts."
        )
    if unpaired_count := len(sizes.names) - subreddit_count:
        log.info(f"Subreddits dropped because they have a size but no pair: {unpaired_count:,}")
    # Renumber the paired subreddits consecutively.
    indices = (paired_mask.cumsum(dtype=np.int32) - 1)[pairs[:, :2]]
    shape = (subreddit_count, subreddit_count)
    upper_triangle = csr_array((pairs[:, 2], tuple(indices.T)), shape=shape)
    shared_user_counts = (upper_triangle + upper_triangle.T).sorted_indices()
    names = [sizes.names[index] for index in np.flatnonzero(paired_mask)]
    return OverlapTable(names, sizes.user_counts[paired_mask], shared_user_counts)

"""The parser for files of analogies with known answers.

It reads community2vec's published CSV format, and the variants that spreadsheets save: other
encodings and delimiters, a title line, reordered columns, and rows of names without operators.
"""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import dropwhile, permutations
from pathlib import Path
from typing import NamedTuple

from subatlas_loaders.common.delimited import find_header, open_text
from subatlas_loaders.common.errors import InvalidInputError
from subatlas_loaders.common.names import normalise_name

PUBLISHED_COLUMNS = ("sub1", "operation", "sub2", "operation2", "sub3", "resultsub")
REQUIRED_PUBLISHED_COLUMNS = {"sub1", "sub2", "resultsub"}
NAME_ONLY_HEADERS = (["a", "b", "c", "d"], ["league", "city", "team"], ["league", "place", "team"])
"""The recognised headers of a file that has no operator columns."""
ACTIVITY_COLUMNS = {"author", "subreddit"}
OPERATORS = {"+": "+", "-": "-", "\N{MINUS SIGN}": "-", "\N{EN DASH}": "-"}
IMPLIED_OPERATORS = {3: "+", 4: "-+"}
"""The operators of a row that has only names, by its field count: A + B = C, and A - B + C = D."""
NAME_PATTERN = re.compile(r"\w[\w.:@-]*")
FORMAT_HINT = "Write each case as A,+,B,ANSWER or A,-,B,+,C,ANSWER, in a CSV file."


@dataclass(frozen=True)
class AnalogyCase:
    """An analogy of subreddit names: sum(`plus`) - sum(`minus`) = `answer`."""

    plus: tuple[str, ...]
    minus: tuple[str, ...]
    answer: str

    @property
    def league(self) -> str:
        """The group in which the case is summarised: the first term of league + city."""
        if self.minus or len(self.plus) > 2:
            return "(other)"
        return self.plus[0]

    def normalise_names(self) -> "AnalogyCase":
        """Return the case with its names in lower case, and without `r/`."""
        return AnalogyCase(
            tuple(map(normalise_name, self.plus)),
            tuple(map(normalise_name, self.minus)),
            normalise_name(self.answer),
        )

    def __str__(self) -> str:
        expression = " - ".join([" + ".join(self.plus), *self.minus])
        return f"{expression} = {self.answer}"


class _CsvRow(NamedTuple):
    """The normalised fields of one row, and its line number for error messages."""

    line_number: int
    fields: list[str]


def read_analogy_cases(path: Path) -> list[AnalogyCase]:
    """Parse the file at `path`.

    Raises `InvalidInputError` if it is unreadable, malformed or has no case.
    """
    rows = _read_rows(path)
    # The rows of an activity table have three fields, and would be parsed as A + B = C.
    if rows and set(rows[0].fields) >= ACTIVITY_COLUMNS:
        raise InvalidInputError(
            f"{path} is a table of authors and subreddits, not analogies. {FORMAT_HINT}"
        )
    cases = []
    for line_number, fields in _select_data_rows(rows):
        case = _parse_case(fields)
        if case is None:
            raise InvalidInputError(
                f"Line {line_number} of {path} is not an analogy. {FORMAT_HINT}"
            )
        cases.append(case)
    if not cases:
        raise InvalidInputError(f"{path} contains no analogies. {FORMAT_HINT}")
    return cases


def derive_four_term_cases(cases: Sequence[AnalogyCase]) -> list[AnalogyCase]:
    """Derive team - city + other city = other team from the league + city = team `cases`.

    There is a result for each ordered pair of cases that have the same league and different cities.
    """
    sum_cases = [case for case in cases if len(case.plus) == 2 and not case.minus]
    derived_cases = []
    for source, target in permutations(sum_cases, 2):
        source_city = source.plus[1]
        target_city = target.plus[1]
        if source.league == target.league and source_city != target_city:
            derived_cases.append(
                AnalogyCase((source.answer, target_city), (source_city,), target.answer)
            )
    return derived_cases


def _read_rows(path: Path) -> list[_CsvRow]:
    """Return the non-empty rows of `path`, detecting its encoding and delimiter."""
    try:
        text = open_text(path.read_bytes()).read()
        lines = text.splitlines()
        # Prefer the published header for detecting the delimiter, since a title can have commas.
        header = find_header(lines, lambda fields: "sub1" in map(normalise_name, fields))
        header = header or find_header(lines, lambda fields: len(_drop_empty_fields(fields)) > 2)
        return _parse_csv(text, header.separator if header else ",")
    except OSError as error:
        raise InvalidInputError(f"Cannot read {path}: {error.strerror}. {FORMAT_HINT}") from None
    except csv.Error as error:
        raise InvalidInputError(f"Cannot read {path}: {error}. {FORMAT_HINT}") from None


def _parse_csv(text: str, delimiter: str) -> list[_CsvRow]:
    """Split `text` into its non-empty rows, with each field normalised as a subreddit name."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    rows = []
    for raw_fields in reader:
        # A spreadsheet needs an apostrophe before an operator, which would otherwise be a formula.
        fields = [normalise_name(field).lstrip("'") for field in raw_fields]
        if any(fields):
            rows.append(_CsvRow(reader.line_num, fields))
    return rows


def _select_data_rows(rows: list[_CsvRow]) -> list[_CsvRow]:
    """Drop any title and header from `rows`, and put named columns in the published order."""
    for index, (_, header) in enumerate(rows):
        if set(header) >= REQUIRED_PUBLISHED_COLUMNS:
            columns = [header.index(name) for name in PUBLISHED_COLUMNS if name in header]
            return [
                _CsvRow(line_number, [fields[column] for column in columns if column < len(fields)])
                for line_number, fields in rows[index + 1 :]
            ]
        if _drop_empty_fields(header) in NAME_ONLY_HEADERS:
            return rows[index + 1 :]
    # There is no header. Leading rows with a single field are titles.
    return list(dropwhile(lambda row: len(_drop_empty_fields(row.fields)) == 1, rows))


def _parse_case(fields: list[str]) -> AnalogyCase | None:
    """Parse names with operators between the terms, or names alone. Returns None if invalid."""
    tokens = [field for field in _drop_empty_fields(fields) if field != "="]
    operator_tokens = tokens[1:-1:2]
    # Without operators, meaning is positional: only leading and trailing fields may be empty.
    is_contiguous = " ".join(fields).strip() == " ".join(tokens)
    if len(tokens) % 2 == 0 and all(token in OPERATORS for token in operator_tokens):
        names = tokens[:-1:2] + tokens[-1:]
        operators = "".join(OPERATORS[token] for token in operator_tokens)
    elif is_contiguous:
        names = tokens
        operators = IMPLIED_OPERATORS.get(len(tokens), "")
    else:
        return None
    if not operators or not all(NAME_PATTERN.fullmatch(name) for name in names):
        return None
    signed_terms = list(zip("+" + operators, names[:-1], strict=True))
    return AnalogyCase(
        plus=tuple(name for sign, name in signed_terms if sign == "+"),
        minus=tuple(name for sign, name in signed_terms if sign == "-"),
        answer=names[-1],
    )


def _drop_empty_fields(fields: list[str]) -> list[str]:
    return [field for field in fields if field]

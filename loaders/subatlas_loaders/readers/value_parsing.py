"""Parsing of dates and numbers in hand-written and spreadsheet formats. Ambiguity is an error."""

import re
import shlex

import polars as pl

from subatlas_loaders.common.errors import InvalidInputError
from subatlas_loaders.readers.batch import ColumnMapping

ISO_FORMATS = ("%Y-%m-%d %H:%M:%S%.f%#z", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M", "%Y-%m-%d")
# `%y` comes first because `%Y` would take 24 for the year 24.
MONTH_NAME_FORMATS = ("%d %B %y", "%d %B %Y", "%B %d %Y")
TIME_OF_DAY_FORMATS = ("", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p")
OTHER_FORMATS = tuple(
    date_format + time_format
    for date_format in ("%Y-%m-%d", "%d.%m.%y", "%d.%m.%Y", *MONTH_NAME_FORMATS)
    for time_format in TIME_OF_DAY_FORMATS
)
DAY_AND_MONTH_PATTERN = r"^(\d\d?)[/-](\d\d?)[/-](\d{4}|\d\d)\b"
AMBIGUOUS_DATE_PATTERN = r"^\s*(?:0?[1-9]|1[0-2])([/-])(?:0?[1-9]|1[0-2])[/-](\d{4}|\d\d)\b"
GROUPED_DIGITS_PATTERN = r"^-?[1-9]\d{0,2}([,.'\u2019\s]\d{3})+$"
AMBIGUOUS_POINT_PATTERN = r"^-?[1-9]\d{0,2}\.\d{3}$"
MIN_UNIX_SECONDS = 10**8
MAX_UNIX_SECONDS = 32_503_680_000  # The year 3000.
MONTH_COUNT = 12
MAX_QUOTED_LENGTH = 40
NEGATIVE_NUMBER_PATTERN = r"^\u2212(.*)|^\((.*)\)$|^([\d,. ]+)-$"
"""A Unicode minus sign, accounting parentheses, or a trailing minus."""
NUMERIC_FIELDS = ("count", "score")
STRIPPED_FIELDS = (
    "id",
    "parent_id",
    "link_id",
    "author",
    "subreddit",
    "created_utc",
    *NUMERIC_FIELDS,
)
# CSV values that fail the whole file, as (field, pattern, explanation).
AMBIGUOUS_VALUES = (
    (
        "created_utc",
        r"^(3[89]|[45]\d)\d{3}([.,]\d+)?$",  # Days since 1900, in Reddit's lifetime.
        "looks like a spreadsheet's number for a day. Write dates as YYYY-MM-DD",
    ),
    (
        "created_utc",
        r"^\d([.,]\d{1,5})?[eE]\+?\d+$",
        "is a time that a spreadsheet has rounded. Export the table again with all digits",
    ),
    (
        "count",
        AMBIGUOUS_POINT_PATTERN,
        "could be thousands or a fraction. Write it as plain digits",
    ),
    (
        "score",
        AMBIGUOUS_POINT_PATTERN,
        "could be thousands or a fraction. Write it as plain digits",
    ),
)


def parse_times(times: pl.Series, date_format: str | None = None) -> pl.Series:
    """Parse the strings in `times` to Unix seconds, or to null where they are invalid.

    A value may be a Unix time in seconds or a finer unit, or a date. `date_format` is tried first,
    alone and followed by a time of day; `InvalidInputError` is raised if it is not a valid format.

    >>> parse_times(pl.Series(["1672531200", "1672531200000", "202301"])).unique().item()
    1672531200
    """
    if date_format:
        return _parse_times_with_format(times, date_format)
    numbers = times.cast(pl.Float64, strict=False)
    is_all_numeric = numbers.count() == times.count()
    if is_all_numeric and numbers.is_between(MIN_UNIX_SECONDS, MAX_UNIX_SECONDS).all():
        # The fast path, which every dump takes. The code below would be the slowest ingest step.
        return numbers.cast(pl.Int64)
    texts = times.str.strip_chars()
    numbers = texts.cast(pl.Float64, strict=False)
    for _ in ("milliseconds", "microseconds", "nanoseconds"):
        numbers = (numbers / 1000).zip_with(numbers > MAX_UNIX_SECONDS, numbers)
    # Expand YYYY, YYYYMM and YYYYMMDDhhmmss to `YYYYMMDD[ hh:mm:ss]`. As Unix seconds, such
    # numbers would be decades before Reddit existed or centuries in the future.
    dates = texts.str.replace(r"\.0$", "").str.replace(r"^(20\d\d)$", "${1}01")
    dates = dates.str.replace(r"^(20\d\d(0[1-9]|1[0-2]))$", "${1}01")
    dates = dates.str.replace(r"^(20\d{6})(\d\d)(\d\d)(\d\d)$", "${1} ${2}:${3}:${4}")
    date_mask = numbers.is_null() | dates.str.contains(r"^\d{8}( |$)")
    date_seconds = parse_dates(dates.set(~date_mask.fill_null(False), None))
    seconds = date_seconds.fill_null(numbers.cast(pl.Int64, strict=False))
    return seconds.set(~seconds.is_between(0, MAX_UNIX_SECONDS).fill_null(False), None)


def _parse_times_with_format(times: pl.Series, date_format: str) -> pl.Series:
    """Parse `times` with the strftime `date_format`, or else as unambiguous dates and numbers."""
    date_format = date_format.replace(".%f", "%.f")  # Python's fractional seconds, for Polars.
    has_time_of_day = re.search("%[HITRs]", date_format)
    time_formats = ("",) if has_time_of_day else TIME_OF_DAY_FORMATS
    formats = tuple(date_format + time_format for time_format in time_formats)
    dates = times.str.strip_chars()
    try:
        seconds = _parse_with_formats(dates, formats)
    except pl.exceptions.PolarsError as error:
        cause = str(error).partition("\n")[0]
        raise InvalidInputError(
            f"cannot be read with --date-format {date_format}: {cause}"
        ) from None
    # Invalidate day/month dates, so the fallback cannot contradict the order in `date_format`.
    return seconds.fill_null(parse_times(dates.str.replace(DAY_AND_MONTH_PATTERN, "?")))


def parse_dates(dates: pl.Series) -> pl.Series:
    """Parse `dates` to Unix seconds (UTC by default), or to null if invalid or ambiguous.

    >>> parse_dates(pl.Series(["1970-01-02", "2 Jan 1970", "1/13/1970", "1/2/1970"])).to_list()
    [86400, 86400, 1036800, None]
    """
    if not dates.count():
        return dates.cast(pl.Int64)
    normalised_dates = (
        dates.str.strip_chars()
        .str.replace(r" ?(UTC|GMT|Z)$", "")
        .str.replace(r"(\d)T", "${1} ")
        .str.replace(r"^(\d{4})[/.]?(\d\d)[/.]?(\d\d)\b", "${1}-${2}-${3}")
        .str.replace(r"^(\d{4})[-/](\d\d)$", "${1}-${2}-01")
    )
    date_table = normalised_dates.to_frame("date")
    iso_dates = date_table.select(pl.when(pl.col("date").str.contains(r"^\d{4}-")).then("date"))
    seconds = _parse_with_formats(iso_dates.to_series(), ISO_FORMATS)
    if seconds.count() == dates.count():
        return seconds
    rewritten_dates = date_table.select(_rewrite_date(pl.col("date"))).to_series()
    return seconds.fill_null(_parse_with_formats(rewritten_dates, OTHER_FORMATS))


def check_date_sample(values: list[str], column_name: str, date_format: str | None) -> None:
    """Raise `InvalidInputError` if most sampled `values` of `column_name` are not dates."""
    if all(map(str.isdecimal, values)):
        return
    dates = pl.Series(values)
    unparsed = dates.filter(parse_times(dates, date_format).is_null())
    # `check_date_order` reports an ambiguous date, with more specific advice.
    unparsed = unparsed.filter(~unparsed.str.contains(AMBIGUOUS_DATE_PATTERN))
    if 2 * len(unparsed) > len(dates):
        example = unparsed[0][:MAX_QUOTED_LENGTH]
        format_note = f" in the format {date_format}" if date_format else ""
        raise InvalidInputError(
            f"has {example!r} in the column {column_name}, which is not a date{format_note}. "
            "Pass its format with "
            "--date-format, or read the file without dates with "
            f"--ignore-column {shlex.quote(column_name)}."
        )


def check_date_order(unparsed_dates: pl.DataFrame) -> None:
    """Raise `InvalidInputError` for a date such as 01/02/2024, whose day and month are ambiguous.

    `unparsed_dates` has rows of (line number, text). The whole file fails, because dropping only
    the ambiguous rows would bias the rest.
    """
    for line_number, date in unparsed_dates.iter_rows():
        if match := re.search(AMBIGUOUS_DATE_PATTERN, date):
            separator = match[1]
            year_format = "%Y" if len(match[2]) == len("YYYY") else "%y"
            month_first_format = separator.join(("%m", "%d", year_format))
            day_first_format = separator.join(("%d", "%m", year_format))
            raise InvalidInputError(
                f"has {date[:MAX_QUOTED_LENGTH]!r} on line {line_number:,}, which could have the "
                f"day or the month first. Pass --date-format '{month_first_format}' or "
                f"--date-format '{day_first_format}'."
            )


def clean_csv_values(rows: pl.DataFrame, mapping: ColumnMapping) -> pl.DataFrame:
    """Strip padding from the CSV `rows`, and rewrite their numbers as plain digits.

    Raises `InvalidInputError`, naming the column from `mapping`, for any of `AMBIGUOUS_VALUES`.
    """
    missing_columns = [
        pl.lit(None, pl.String).alias(field) for field in STRIPPED_FIELDS if field not in rows
    ]
    rows = rows.with_columns(missing_columns)
    rows = rows.with_columns(pl.col(STRIPPED_FIELDS).str.strip_chars(" \t\0"))
    rows = rows.with_columns(
        pl.col(NUMERIC_FIELDS).str.replace(NEGATIVE_NUMBER_PATTERN, "-${1}${2}${3}")
    )
    for field, pattern, explanation in AMBIGUOUS_VALUES:
        ambiguous_rows = rows.filter(pl.col(field).str.contains(pattern))
        if ambiguous_rows.height:
            line_number, value = ambiguous_rows["line", field].row(0)
            column = shlex.quote(mapping.get_column_name(field))
            advice = "" if field == "count" else f", or exclude it with --ignore-column {column}"
            raise InvalidInputError(
                f"has {value[:MAX_QUOTED_LENGTH]!r} on line {line_number:,}, "
                f"which {explanation}{advice}."
            )
    return rows.with_columns(_normalise_number(pl.col(field)) for field in NUMERIC_FIELDS)


def _normalise_number(number: pl.Expr) -> pl.Expr:
    """Remove thousands separators from `number`, or else turn a decimal comma into a point."""
    return (
        pl.when(number.str.contains(GROUPED_DIGITS_PATTERN))
        .then(number.str.replace_all(r"[^\d-]", ""))
        .otherwise(number.str.replace(",", ".", literal=True))
    )


def _rewrite_date(date: pl.Expr) -> pl.Expr:
    """Rewrite `date` into one of `OTHER_FORMATS`, or to null if day and month are ambiguous."""
    first_number = date.str.extract(DAY_AND_MONTH_PATTERN, 1).cast(pl.Int8, strict=False)
    second_number = date.str.extract(DAY_AND_MONTH_PATTERN, 2).cast(pl.Int8, strict=False)
    return (
        pl.when((first_number > MONTH_COUNT) | (first_number == second_number))
        .then(date.str.replace(DAY_AND_MONTH_PATTERN, "${1}.${2}.${3}"))
        .when(second_number > MONTH_COUNT)
        .then(date.str.replace(DAY_AND_MONTH_PATTERN, "${2}.${1}.${3}"))
        .when(first_number.is_null())
        .then(date.str.replace(r"^(\d{4})[/.](\d\d?)[/.]", "${1}-${2}-"))
        .str.replace(r"-([A-Za-z]+)-", " ${1} ")
        .str.replace_all(",", "", literal=True)
    )


def _parse_with_formats(dates: pl.Series, formats: tuple[str, ...]) -> pl.Series:
    """Parse each of `dates` to Unix seconds, with the first of `formats` that fits it."""
    candidates = (
        pl.first().str.to_datetime(date_format, time_unit="us", strict=False).dt.epoch("s")
        for date_format in formats
    )
    return dates.to_frame().select(pl.coalesce(candidates)).to_series()

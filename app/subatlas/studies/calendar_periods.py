"""The periods into which a study divides the data: calendar units, or given date ranges."""

from datetime import datetime, timedelta
from itertools import pairwise

from subatlas.errors import BadQuestion, Unsupported
from subatlas.query.date_ranges import parse_date_ranges
from subatlas.query.requests import PeriodOptions
from subatlas.snapshot.manifest import Manifest
from subatlas_loaders.common.period import Period

MONTHS_PER_PERIOD = {"month": 1, "quarter": 3, "year": 12}
MAX_PERIOD_COUNT = 600
UNDIVIDED_LABEL = "all"


def get_study_bounds(manifest: Manifest, options: PeriodOptions) -> Period:
    """Return the dates that both the build of `manifest` and `options` allow."""
    return Period(manifest.since, manifest.until).intersect(Period(options.since, options.until))


def list_periods(manifest: Manifest, options: PeriodOptions) -> dict[str, Period]:
    """Return the periods of `options` by label, earliest first, without applying the bounds.

    They are `options.period` if given, or else the calendar periods that cover the dates of
    `manifest`, or else one period without limits. Raises `Unsupported` if the data has no dates
    between `options.since` and `options.until`, and `BadQuestion` if there are too many periods.
    """
    if not (options.period or options.every or options.since or options.until):
        return {UNDIVIDED_LABEL: Period()}
    start, end = _find_date_range(manifest, options)
    if options.period:
        periods = parse_date_ranges(options.period)
    elif options.every:
        periods = _list_calendar_periods(start, end, options.every)
    else:
        periods = {UNDIVIDED_LABEL: Period()}
    if len(periods) > MAX_PERIOD_COUNT:
        raise BadQuestion(
            f"A study has {MAX_PERIOD_COUNT} periods at most. Choose a longer period for "
            "`every`, or a shorter date range."
        )
    return periods


def _find_date_range(manifest: Manifest, options: PeriodOptions) -> tuple[datetime, datetime]:
    """Return the first and last date of `manifest` between `options.since` and `options.until`."""
    if not (manifest.first_day and manifest.last_day):
        raise Unsupported("A study of periods needs dates, and this data has none.")
    data_start = datetime.fromisoformat(manifest.first_day)
    data_end = datetime.fromisoformat(manifest.last_day)
    start = max(data_start, options.since or data_start)
    # `until` is exclusive, and `end` is inclusive.
    end = min(data_end, options.until - timedelta(seconds=1)) if options.until else data_end
    if start > end:
        raise Unsupported(
            f"The data covers {data_start:%Y-%m-%d} to {data_end:%Y-%m-%d}. Choose other dates."
        )
    return start, end


def _list_calendar_periods(start: datetime, end: datetime, every: str) -> dict[str, Period]:
    """Return, by label, the periods of length `every` that cover `start` to `end`, inclusive."""
    # Number the periods from January of year 0.
    month_count = MONTHS_PER_PERIOD[every]
    first_period = (12 * start.year + start.month - 1) // month_count
    last_period = (12 * end.year + end.month - 1) // month_count
    boundaries = []
    for period in range(first_period, last_period + 2):
        year, month_index = divmod(period * month_count, 12)
        boundaries.append(datetime(year, month_index + 1, 1))
    return {
        format_period(since, every): Period(since, until) for since, until in pairwise(boundaries)
    }


def format_period(start: datetime, every: str) -> str:
    """Return the label of the period of length `every` that begins at `start`.

    >>> [format_period(datetime(2023, 7, 1), every) for every in ("month", "quarter", "year")]
    ['2023-07', '2023-Q3', '2023']
    """
    quarter = (start.month + 2) // 3
    return start.strftime({"month": "%Y-%m", "quarter": f"%Y-Q{quarter}", "year": "%Y"}[every])

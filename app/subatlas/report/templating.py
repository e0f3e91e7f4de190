"""The Jinja environment of the report, and the filters that its templates use."""

import re

from jinja2 import Environment, PackageLoader, StrictUndefined

from subatlas.plot.charts.base import Chart
from subatlas.plot.charts.scatter_map import MapChart
from subatlas.plot.charts.tables import TableChart, format_columns
from subatlas.report.inline_svg import render_svg

MAX_HALF_WIDTH_COLUMN_COUNT = 4


def render_template(template_name: str, **variables: object) -> str:
    """Render the file `template_name` of `templates/` with `variables`.

    Every value is HTML-escaped unless the template marks it as safe.
    """
    environment = Environment(
        loader=PackageLoader("subatlas.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        render_svg=render_svg,
        format_columns=format_columns,
        split_code_spans=split_code_spans,
        format_count="{:,}".format,
    )
    environment.tests["table"] = lambda chart: isinstance(chart, TableChart)
    environment.tests["map"] = lambda chart: isinstance(chart, MapChart)
    environment.tests["wide"] = _needs_full_width
    return environment.get_template(template_name).render(variables)


def _needs_full_width(chart: Chart) -> bool:
    """Return whether `chart` spans both columns of the page."""
    if isinstance(chart, TableChart):
        return len(chart.table.columns) > MAX_HALF_WIDTH_COLUMN_COUNT
    return isinstance(chart, MapChart)


def split_code_spans(text: str) -> list[str]:
    """Split `text` at its pairs of backticks, so that every second item is a code span.

    >>> split_code_spans("Run `a <b>`.")
    ['Run ', 'a <b>', '.']
    """
    return re.split("`([^`]+)`", text)

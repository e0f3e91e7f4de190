"""The types that define a panel: one named chart or table."""

from collections.abc import Callable
from dataclasses import dataclass

from subatlas.plot.charts.base import Chart
from subatlas.plot.context import PlotContext


@dataclass(frozen=True)
class PanelResult:
    """The chart or table of a panel, and its caption."""

    caption: str
    """Plain text, in which the report renders a span between backticks as code."""
    chart: Chart
    subject: str = ""
    """What the options selected, such as a subreddit or a month. It is appended to the title."""


@dataclass(frozen=True)
class Panel:
    """The definition of a panel."""

    name: str
    """The argument of `plot`, and the HTML id in the report."""
    title: str
    draw: Callable[[PlotContext], PanelResult]
    """Raises `Unsupported` if the data is insufficient. The report then prints its message."""
    option_names: tuple[str, ...] = ()
    """The fields of `PlotOptions` that `draw` reads, and "names" if it reads `context.names`."""

"""The method of `Local` that draws charts. matplotlib is imported on first use."""

from collections.abc import Iterable
from datetime import date
from os import PathLike
from typing import TYPE_CHECKING, Literal

from subatlas.choices import MethodName
from subatlas.errors import BadQuestion
from subatlas.query.plot_requests import PlotOptions
from subatlas.query.requests import PeriodLength
from subatlas_loaders.common.progress import configure_progress_logging

if TYPE_CHECKING:
    from subatlas.plot.output import ChartFigure
    from subatlas.query.atlas import Atlas


class PlotMethods:
    """A base class of `Local`, which sets the attributes."""

    atlas: "Atlas"
    _show_progress: bool

    def plot(
        self,
        chart: str,
        names: str | PathLike[str] | Iterable[str] = (),
        *,
        out: str | PathLike[str] | None = None,
        k: int | None = None,
        method: MethodName = "svd",
        zoom: str | Iterable[str] = (),
        left: str | Iterable[str] = (),
        right: str | Iterable[str] = (),
        expand: int = 0,
        resamples: int = 0,
        every: PeriodLength = "month",
        since: date | str | None = None,
        until: date | str | None = None,
        month: str | None = None,
        rule: Literal["sum", "tuned"] = "sum",
        include_adult: bool = False,
        include_users: bool = False,
    ) -> "ChartFigure":
        """Draw a chart, as `subatlas plot` does. An option of another chart raises `BadQuestion`.

        Args:
            chart: The name of the chart, such as "map". `subatlas plot --help` lists them.
            names: The subreddits of "timeline", "overlap" or "axis"; the user of "neighbourhood";
                or the file of cases of "analogies" or "analogy-gain".
            out: Also write this .svg, .pdf or .png file, or the data to this .csv file.
            k: The number of names in a ranking, overlap, neighbourhood, inset or axis end.
            method: The embedding method of "map".
            zoom: Add an inset to "map" around each of these subreddits.
            left: The left pole of each pair of "axis" and "axis-periods".
            right: The right pole of each pair.
            expand: Add similar pairs to the axis, up to this many pairs in total.
            resamples: Add 90% intervals to "axis", from this many random halves of the users.
            every: The period length of "timeline" and "axis-periods".
            since: Use only activity from this date on, in those two charts.
            until: Use only activity before this date.
            month: The month of "comments-by-day", as "YYYY-MM". The default has the most comments.
            rule: The analogy rule of "analogy-gain".
            include_adult: Include adult subreddits.
            include_users: Include individual users and comments, and groups of fewer than 5.

        Returns:
            A matplotlib `Figure`. Its `caption` describes it, and its `table` has the values drawn.
        """
        from subatlas.plot.output import plot_chart
        from subatlas.python.local import parse_path

        options = PlotOptions.from_parameters(
            k=k,
            method=method,
            zoom=zoom,
            left=left,
            right=right,
            expand=expand,
            resamples=resamples,
            every=every,
            since=since,
            until=until,
            month=month,
            rule=rule,
            include_adult=include_adult,
            include_users=include_users,
        )
        if not isinstance(names, PathLike | Iterable):
            raise BadQuestion(f"names: takes a name, a path or a list of names, not {names!r}")
        name_list = [str(names)] if isinstance(names, str | PathLike) else list(map(str, names))
        output_path = None if out is None else parse_path(out, "out")
        with configure_progress_logging(self._show_progress):
            return plot_chart(self.atlas, chart, name_list, options, output_path)

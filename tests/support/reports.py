"""Writes a report for a test to inspect."""

from subatlas.plot.context import PlotContext
from subatlas.query.atlas import Atlas
from subatlas.report.page import write_report


def render_report(snapshot, directory, include_adult=False, include_users=False) -> str:
    """Write the report of `snapshot` to `directory`/report.html. Return its HTML."""
    atlas = Atlas(snapshot.directory)
    atlas.snapshot = snapshot  # Keep any change that the test made to `snapshot` in memory.
    report_path = directory / "report.html"
    write_report(PlotContext(atlas, directory, include_adult, include_users), report_path)
    return report_path.read_text("utf-8")

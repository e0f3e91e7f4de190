"""Assembles the report's sections into one self-contained HTML file."""

from collections import defaultdict
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from subatlas.errors import BadQuestion, Unsupported
from subatlas.plot.catalogue import PANELS
from subatlas.plot.context import PlotContext
from subatlas.plot.panel import Panel, PanelResult
from subatlas.report.templating import render_template
from subatlas.snapshot.sections import Replies
from subatlas_loaders.outputs import is_stream, write_output

CHART_NAMES_BY_SECTION = {
    "Activity": (
        "subreddits-by-users", "subreddits-by-comments", "comments-per-user", "comments-over-time",
        "karma-by-subreddit", "karma-by-user",
    ),
    "Conversations": ("chain-lengths", "users-per-chain", "chain-user-ratio", "central-comments"),
    "People": ("community-sizes", "central-users"),
    "Subreddits": ("map",),
    "Evaluation": ("ranking-quality", "precision", "analogies", "recommenders"),
}  # fmt: skip
PANELS_BY_SECTION = {
    title: [PANELS[name] for name in names] for title, names in CHART_NAMES_BY_SECTION.items()
}
MAX_LISTED_INPUT_COUNT = 10


class ReportSection(NamedTuple):
    """The panels of one section: those that were drawn, and those that the data cannot support."""

    drawn_panels: list[tuple[Panel, PanelResult]]
    omitted_titles_by_reason: dict[str, list[str]]


def write_report(context: PlotContext, output_path: Path) -> None:
    """Write the report on `context` to `output_path`, an HTML file or a stream.

    Raises `BadQuestion` if `output_path` has another suffix, and `Unsupported` if every user of
    the snapshot has been forgotten.
    """
    if output_path.suffix.lower() not in (".html", ".htm") and not is_stream(output_path):
        raise BadQuestion(f"A report is an HTML file. Change --out {output_path} to end in .html.")
    context.check_has_data()
    with write_output(output_path, context.data_directory) as temporary_path:
        temporary_path.write_text(_render_page(context), "utf-8")


def _render_page(context: PlotContext) -> str:
    """Return the HTML of the whole report, with its styles and charts inlined."""
    manifest = context.snapshot.manifest
    hidden_adult_mask = ~context.visible_subreddit_mask & ~context.atlas.visibility.absent_mask
    sections = {
        title: _draw_section(context, panels) for title, panels in PANELS_BY_SECTION.items()
    }
    return render_template(
        "page.html",
        stylesheet=files(__package__).joinpath("style.css").read_text("utf-8"),
        is_simulated=manifest.simulated,
        date_range=_format_date_range(context),
        hidden_adult_count=int(hidden_adult_mask.sum()),
        totals=_collect_totals(context),
        sections=sections,
        snapshot_id=manifest.id,
        build_date=manifest.built.date(),
        seed=manifest.settings["seed"],
        input_description=_describe_inputs(context),
        credit=manifest.overlap_source.credit if manifest.overlap_source else None,
    )


def _draw_section(context: PlotContext, panels: Sequence[Panel]) -> ReportSection:
    """Draw `panels`. One that raises `Unsupported` is omitted, with the message as its reason."""
    section = ReportSection(drawn_panels=[], omitted_titles_by_reason=defaultdict(list))
    for panel in panels:
        try:
            section.drawn_panels.append((panel, panel.draw(context)))
        except Unsupported as error:
            section.omitted_titles_by_reason[str(error)].append(panel.title)
    return section


def _format_date_range(context: PlotContext) -> str | None:
    """Return the range of the data's dates, or None if it is undated."""
    manifest = context.snapshot.manifest
    if not (manifest.first_day and manifest.last_day):
        return None
    # The first and last days each date a single comment, so an anonymous report gives months.
    date_length = len("YYYY-MM-DD" if context.include_users else "YYYY-MM")
    return f"{manifest.first_day[:date_length]} to {manifest.last_day[:date_length]}"


def _collect_totals(context: PlotContext) -> dict[str, int]:
    """Return the counts for the report's header, by their labels."""
    manifest = context.snapshot.manifest
    if manifest.overlap_source:
        return {
            "subreddits": manifest.counts.subreddits,
            "pairs that share users": manifest.overlap_source.pair_count,
        }
    totals = {
        "users": manifest.counts.users,
        "subreddits": manifest.counts.subreddits,
        "comments by users": manifest.counts.comments,
        "user\N{EN DASH}subreddit pairs": manifest.counts.commented_in,
    }
    if context.snapshot.has_section(Replies):
        totals["pairs joined by a reply"] = manifest.counts.interacted_with
    return totals


def _describe_inputs(context: PlotContext) -> str:
    """Return the names of the input files. Directories are omitted, because a report is shared.

    An anonymous report gives only the number of files, since a file may be named after a user.
    """
    input_paths = context.snapshot.manifest.inputs.values()
    if not context.include_users:
        file_count = len(input_paths)
        return "1 file" if file_count == 1 else f"{file_count:,} files"
    redacted_paths = [
        context.atlas.visibility.forgotten_users.redact_path(path) for path in input_paths
    ]
    file_names = sorted({Path(path).name for path in redacted_paths})
    listed_names = file_names[:MAX_LISTED_INPUT_COUNT]
    unlisted_count = len(file_names) - len(listed_names)
    if unlisted_count:
        listed_names.append(f"and {unlisted_count:,} more")
    return ", ".join(listed_names)

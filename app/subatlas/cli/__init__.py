"""The `subatlas` command. Each subcommand imports its dependencies lazily, for a fast start."""

import signal
import sys
from importlib.metadata import version as get_installed_version
from typing import Annotated

import typer

from subatlas.cli import (
    axis,
    build,
    evaluate,
    events,
    export,
    graph_queries,
    maintenance,
    plot,
    queries,
    serving,
    studies,
    subreddit_queries,
    tigergraph,
)
from subatlas.cli.options import DataDirectoryOption
from subatlas.errors import BadQuestion, UnknownName
from subatlas.runtime import deduplicate_interrupts, raise_gc_threshold
from subatlas_loaders.common.errors import SubatlasError
from subatlas_loaders.common.exception_causes import is_disk_full_error, is_interrupt_error
from subatlas_loaders.common.progress import enable_progress_logging, log

EXIT_FAILURE = 1
EXIT_USAGE_ERROR = 2
EXIT_INTERRUPTED = 128 + signal.SIGINT

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
# `--help` lists the commands in this order.
app.add_typer(serving.commands)
app.add_typer(build.commands)
app.add_typer(queries.commands)
app.add_typer(subreddit_queries.commands)
app.add_typer(graph_queries.commands)
app.add_typer(axis.commands)
app.add_typer(studies.commands)
app.add_typer(evaluate.commands)
app.add_typer(export.commands)
app.add_typer(plot.commands)
app.add_typer(events.commands)
app.add_typer(maintenance.commands)
app.add_typer(tigergraph.commands)


@app.callback(invoke_without_command=True)
def handle_global_options(
    # Subcommands read this through the callback of their `--data`.
    data_directory: DataDirectoryOption = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Subreddit recommendations and analogies from Reddit comment dumps."""
    if version:
        print(get_installed_version("subatlas"))
        raise typer.Exit


@deduplicate_interrupts()
def main() -> None:
    """Run the CLI, and convert each expected exception to a message and an exit status."""
    raise_gc_threshold()
    enable_progress_logging()
    try:
        app(prog_name="subatlas")
    except SubatlasError as error:
        log.error(f"Error: {error}")
        if isinstance(error, UnknownName) and error.suggestions:
            log.error(f"Did you mean {', '.join(error.suggestions)}?")
        sys.exit(EXIT_USAGE_ERROR if isinstance(error, BadQuestion) else EXIT_FAILURE)
    except BaseException as error:
        if is_interrupt_error(error):
            log.error("Interrupted. Completed work is saved; run the command again to resume.")
            sys.exit(EXIT_INTERRUPTED)
        if is_disk_full_error(error):
            log.error(
                "Error: the disk is full. Completed work is saved; free some space and rerun."
            )
        elif isinstance(error, OSError):
            log.error(f"Error: {error}")
        else:
            raise
        sys.exit(EXIT_FAILURE)

"""The `tigergraph` command group."""

import typer

from subatlas.cli.options import load_command_settings
from subatlas.cli.printing import print_rows
from subatlas_loaders.common.errors import SubatlasError

commands = typer.Typer(name="tigergraph", help="Check a TigerGraph server.", no_args_is_help=True)


@commands.command("verify")
def verify_tigergraph() -> None:
    """Run every query in a temporary graph, and compare the results with the embedded back end."""
    from subatlas.graph.verification import verify_server

    checks = verify_server(load_command_settings(None).to_tigergraph_server())
    print_rows(
        (check.name, "agrees" if check.passed else "DIFFERS", f"off by {check.difference:.1g}")
        for check in checks
    )
    if failed_names := [check.name for check in checks if not check.passed]:
        raise SubatlasError(
            f"TigerGraph and the embedded back end differ on {'; '.join(failed_names)}."
        )

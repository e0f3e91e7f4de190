"""`run` ingests a directory of dumps, builds a snapshot and serves it."""

import httpx
import typer

from subatlas.cli import app
from tests.support.factories import BAKING_SUBREDDITS, RACING_SUBREDDITS, make_comment_line
from tests.support.servers import run_server_process


def get_option_names(command_name):
    command = typer.main.get_command(app).commands[command_name]
    return {name for parameter in command.params for name in parameter.opts}


def test_run_has_every_option_of_ingest_and_build():
    assert get_option_names("ingest") | get_option_names("build") < get_option_names("run")


def test_run_applies_options_of_both_steps(tmp_path):
    memberships = [
        (f"{cluster[0]}{index}", subreddit)
        for cluster in (BAKING_SUBREDDITS, RACING_SUBREDDITS)
        for index in range(12)
        for subreddit in cluster
    ]
    lines = [
        make_comment_line(f"c{index}", user, subreddit=subreddit)
        for index, (user, subreddit) in enumerate(memberships)
    ]
    (tmp_path / "dumps").mkdir()
    (tmp_path / "dumps/RC_2023-01").write_text("".join(lines))
    (tmp_path / "dumps/scrape.csv").write_bytes("user,text\nada,café\n".encode("cp1252"))
    options = ["--encoding", "cp1252", "--default-subreddit", "bread", "--only", "hybrid"]
    options += ["--subreddits", ",".join(BAKING_SUBREDDITS), "--out", "unpublished"]

    with run_server_process("run", "dumps", *options, cwd=tmp_path) as server:
        status = httpx.get(f"{server.address}/status").json()
        similar_response = httpx.get(f"{server.address}/subreddits/bread/similar")

    assert status["users"] == 13
    assert status["subreddits"] == 4
    assert status["comments"] == 49
    assert similar_response.status_code == 409
    assert (tmp_path / "unpublished/manifest.json").exists()


def test_run_without_input_is_a_usage_error(run_cli):
    result = run_cli("run")
    assert result.status == 2
    assert "--overlaps" in result.err

"""`subatlas bots`, and its output as the input of `build --without-users`."""

import json
from pathlib import Path

from tests.support.factories import make_comment_line
from tests.support.snapshots import open_current_snapshot


def test_bots_are_listed_with_reasons_and_can_be_excluded(run_cli, simulated_lines):
    bot_lines = [
        *(make_comment_line(f"f{index}", "fast") for index in range(300)),
        *(
            make_comment_line(f"w{index}", "wide", subreddit=f"sub{index}", day=index)
            for index in range(150)
        ),
        *(
            make_comment_line(
                f"t{index}",
                "template",
                day=index,
                body=f"{'ab' * index} is what I heard. {'Beep. ' * 8}",
            )
            for index in range(30)
        ),
    ]
    Path("dump.json").write_text("".join(simulated_lines + bot_lines))
    run_cli("ingest", "dump.json")
    suspects = json.loads(run_cli("bots", "--json").out)["results"]
    assert {suspect["user"]: suspect["reasons"] for suspect in suspects} == {
        "fast": ["300 posts on each active day"],
        "wide": ["in 150 subreddits"],
        "template": ["100% repeated text"],
    }
    Path("bots.txt").write_text(run_cli("bots").out)
    run_cli("build", "--only=popularity")
    total_user_count = open_current_snapshot().manifest.counts.users
    run_cli("build", "--only=popularity", "--without-users=bots.txt")
    assert open_current_snapshot().manifest.counts.users == total_user_count - 3

    run_cli("forget", "wide")
    assert "wide" not in run_cli("bots").out


def test_empty_bot_list_is_accepted_by_build(run_cli, two_clusters_atlas):
    assert not run_cli(
        "bots", "--out", "bots.txt", "--data", two_clusters_atlas.data_directory
    ).status
    options = ("--only=popularity", "--without-users=bots.txt", "--out=unpublished")
    assert not run_cli("build", *options, "--data", two_clusters_atlas.data_directory).status

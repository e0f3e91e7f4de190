"""`recommend --from` weights each subreddit by its count in the personal export."""

import json

import pytest

from tests.support.factories import BAKING_SUBREDDITS, RACING_SUBREDDITS
from tests.support.input_files import to_zip_archive


@pytest.mark.parametrize(("bread_count", "rally_count"), [(40, 1), (1, 40)])
def test_export_counts_are_weights(run_cli, two_clusters_atlas, tmp_path, bread_count, rally_count):
    rows = ["subreddit", *["bread"] * bread_count, *["rally"] * rally_count, "missing"]
    (tmp_path / "comments.csv").write_text("\n".join(rows))
    command = ("recommend", "--json", "--model", "knn", "--data", two_clusters_atlas.data_directory)
    response = json.loads(run_cli(*command, "--from", tmp_path).out)
    like_options = ("--subreddit", f"bread={bread_count}", "--subreddit", f"rally={rally_count}")
    assert response["results"] == json.loads(run_cli(*command, *like_options).out)["results"]
    assert response["results"][0]["subreddit"] in (
        BAKING_SUBREDDITS if bread_count > rally_count else RACING_SUBREDDITS
    )
    assert sorted(response["subreddits"]) == ["bread", "rally"]
    assert response["unknown"] == ["missing"]


def test_zipped_export_is_read(run_cli, two_clusters_atlas, write_input):
    export_path = write_input(
        "export.zip", to_zip_archive({"posts.csv": b"subreddit\nrally\nbread\nbread\n"})
    )
    command = ("recommend", "--json", "--model", "knn", "--data", two_clusters_atlas.data_directory)
    assert json.loads(run_cli(*command, "--from", export_path).out)["subreddits"] == [
        "bread",
        "rally",
    ]

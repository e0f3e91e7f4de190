"""Builds at scale: partitioning, clusters, step selection, resource limits and streamed models."""

import json
import os
import signal
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from distributed import Client

from subatlas.arrays import normalize_rows, to_binary
from subatlas.models.embeddings.svd import SvdConfig, decompose_activity
from subatlas.models.recommenders.hybrid.ease import compute_head_products
from subatlas.pipeline import resource_limits
from subatlas.pipeline.steps import BUILD_STEPS
from subatlas.snapshot.sections import Activity, Replies
from subatlas_loaders.corpus import partitions
from tests.support.dask_cluster import start_loopback_cluster
from tests.support.factories import make_two_clusters_table
from tests.support.snapshots import open_current_snapshot

STEP_OPTIONS = ("--only=hybrid", "--only=text", "--only=replies", "--only=comments")


@pytest.fixture
def records(simulated_lines, run_cli):
    """Ingest `simulated_lines` as five files that overlap by 200 lines, and return the records."""
    Path("dumps").mkdir()
    for index in range(5):
        Path(f"dumps/{index}.json").write_text("".join(simulated_lines[index * 1800 :][:2000]))
    assert not run_cli("ingest", "dumps").status
    return list(map(json.loads, simulated_lines))


def test_partitioned_build_matches_single_partition_and_reference_counts(
    records, simulated_lines, run_cli, monkeypatch
):
    assert not run_cli("build", *STEP_OPTIONS).status
    unpartitioned = open_current_snapshot()
    monkeypatch.setattr(partitions, "RECORDS_PER_PARTITION", 1500)
    monkeypatch.setattr(partitions, "RECORDS_PER_SAMPLE", 10)
    assert not run_cli("build", *STEP_OPTIONS).status
    partitioned = open_current_snapshot()
    assert partitioned.manifest.files == unpartitioned.manifest.files
    records = [record for record in records if record["subreddit_type"] != "user"]
    # Each of the last four files starts with 200 lines of the file before it.
    duplicate_lines = [
        line for index in range(1, 5) for line in simulated_lines[index * 1800 :][:200]
    ]
    duplicate_count = sum(json.loads(line)["subreddit_type"] != "user" for line in duplicate_lines)
    assert (
        partitioned.manifest.duplicate_count
        == unpartitioned.manifest.duplicate_count
        == duplicate_count
    )

    user_names = partitioned.users.get_names()
    user_name_set = set(user_names)
    posts = [record for record in records if record["author"] in user_name_set]
    authors_by_id = {f"t1_{post['id']}": post["author"] for post in posts}
    reply_counts = Counter()
    for post in posts:
        author = post["author"]
        parent_author = authors_by_id.get(post["parent_id"])
        if parent_author and parent_author != author:
            reply_counts.update([(author, parent_author), (parent_author, author)])
    post_counts = Counter((post["author"], post["subreddit"]) for post in posts)
    for section, column_names, expected in (
        (Activity, partitioned.subreddits.all_names, post_counts),
        (Replies, user_names, reply_counts),
    ):
        entries = partitioned.open_section(section).counts.todok().items()
        actual = {
            (user_names[row], column_names[column]): count for (row, column), count in entries
        }
        assert actual == expected


@pytest.mark.slow
def test_cluster_build_survives_killed_worker(records, run_cli, monkeypatch, tmp_path):
    def install_kill_hook(marker_path):
        """On a worker: kill its process after its first write to the table `posts`."""
        from subatlas_loaders.corpus.scratch import ScratchTable

        original_write = ScratchTable.write

        def write_then_kill(table, *arguments):
            original_write(table, *arguments)
            if table.name == "posts":
                marker_path.touch()
                os.kill(os.getpid(), signal.SIGKILL)

        ScratchTable.write = write_then_kill

    assert not run_cli("build", *STEP_OPTIONS).status
    local_snapshot = open_current_snapshot()
    monkeypatch.setattr(partitions, "RECORDS_PER_PARTITION", 1500)
    monkeypatch.setattr(partitions, "RECORDS_PER_SAMPLE", 10)
    with start_loopback_cluster(2) as cluster, Client(cluster, set_as_default=False) as client:
        client.run(install_kill_hook, tmp_path / "killed", workers=[min(client.nthreads())])
        result = run_cli("build", *STEP_OPTIONS, "--cluster", cluster.scheduler_address)
    assert not result.status, result.err
    assert (tmp_path / "killed").exists()
    assert open_current_snapshot().directory != local_snapshot.directory
    assert open_current_snapshot().manifest.files == local_snapshot.manifest.files


def test_only_builds_requirements_and_explains_omitted_steps(run_cli):
    Path("table.csv").write_text(make_two_clusters_table())
    run_cli("ingest", "table.csv")
    assert not run_cli("build", "--only", "map").status
    required_sections = {
        "subreddits",
        "names",
        "activity",
        "details",
        "details.private",
        "flags",
        "flags.topics",
    }
    assert open_current_snapshot().layouts.keys() == required_sections | {"topics", "svd", "map"}
    assert "bread" in run_cli("similar", "baking").out
    assert "--only hybrid" in run_cli("recommend", "ada").err
    assert "--only users" in run_cli("export", "users", "--out", "users.csv").err
    assert not run_cli("report", "--out", "report.html").status
    assert not run_cli("forget", "ada").status
    assert run_cli("build", "--only", "svd", "--skip", "svd").status == 2


def test_build_over_resource_limit_names_steps_to_skip(records, run_cli, monkeypatch):
    monkeypatch.setattr(resource_limits, "BASE_MEMORY_BYTES_PER_RECORD", 1)
    monkeypatch.setitem(
        BUILD_STEPS, "comments", replace(BUILD_STEPS["comments"], memory_bytes_per_record=1000)
    )
    monkeypatch.setenv("SUBATLAS_MEMORY", "1MB")
    result = run_cli("build")
    assert result.status == 1
    assert result.err.rstrip().endswith("add --skip comments.")
    assert "add --skip comments." in run_cli("build", "--since", "2000-01-01").err
    assert not run_cli("build", "--only", "popularity").status
    monkeypatch.setattr(resource_limits, "BASE_DISK_BYTES_PER_RECORD", 2**50)
    assert "of disk" in run_cli("build", "--only", "popularity").err


def test_streamed_head_products_match_dense_products(simulated_atlas):
    activity = simulated_atlas.snapshot.open_section(Activity).to_weighted_matrix()
    damping = np.maximum(np.diff(activity.indptr), 1)[:, None] ** -0.25
    memberships = (to_binary(activity).toarray() * damping)[:, :40]
    confidences = memberships * np.sqrt(np.log2(1 + activity.toarray()[:, :40]))
    expected = (
        confidences.T @ confidences,
        confidences.T @ memberships,
        memberships.T @ memberships,
    )
    np.testing.assert_allclose(compute_head_products(activity, 40), expected, rtol=1e-4)


def test_sampled_svd_approximates_cosines_outside_sample(simulated_atlas):
    activity = simulated_atlas.snapshot.open_section(Activity).to_weighted_matrix()
    rng = np.random.default_rng(0)
    sampling_config = SvdConfig(max_entry_count=activity.nnz * 3 // 4, max_subreddit_count=80)
    _, exact_vectors, exact_sample_shape = decompose_activity(activity, 100, 30, SvdConfig(), rng)
    _, sampled_vectors, sample_shape = decompose_activity(activity, 100, 30, sampling_config, rng)
    assert exact_sample_shape is None
    assert sample_shape[1] == 80
    # The cosines between the subreddits outside the sample and those in it.
    cosines = [
        (normalize_rows(vectors) @ normalize_rows(vectors).T)[80:, :80].ravel()
        for vectors in (exact_vectors, sampled_vectors)
    ]
    assert np.corrcoef(cosines)[0, 1] > 0.6

"""No value in a published atlas, or in public mode, is derived from fewer than five users."""

import json
import os
import signal
import subprocess
import tarfile
import time
from pathlib import Path

import numpy as np
import pytest

from subatlas.errors import Unsupported
from subatlas.models.text.keywords import KeywordModel
from subatlas.operations.forget import forget_user
from subatlas.operations.publish import publish_atlas
from subatlas.pipeline.plan import BuildPlan
from subatlas.privacy.allowlist import PUBLIC_ARRAYS
from subatlas.settings import Settings
from subatlas.snapshot.repository import SnapshotRepository
from subatlas.snapshot.sections import Activity, Subreddits
from subatlas_loaders.common.files import TEMPORARY_PREFIX
from subatlas_loaders.store.record_filter import RecordFilter
from subatlas_loaders.store.tombstones import Tombstones
from tests.support.factories import (
    BAKING_SUBREDDITS,
    RACING_SUBREDDITS,
    AtlasWrapper,
    build_test_atlas,
    get_result_names,
    make_comment_line,
    make_count_table,
)
from tests.support.paths import FORMAT_FIXTURES_DIRECTORY
from tests.support.servers import SUBATLAS_EXECUTABLE

PAIR_TABLES = [
    ("cooccurrence", "shared_user_counts"),
    ("svd", "neighbour_scores"),
    ("hybrid.head", "overlaps"),
    ("hybrid.tail", "weights"),
    ("jaccard", "similarities"),
]
METHODS = ("svd", "explicit", "pca", "glove")


def make_cluster_table(bridge_users):
    """Return a count table of two clusters, joined only by `bridge_users`: (user, subreddits)."""
    rows = [(f"baker{index}", name, 12) for index in range(15) for name in BAKING_SUBREDDITS]
    rows += [(f"racer{index}", name, 12) for index in range(25) for name in RACING_SUBREDDITS]
    rows += [(user, name, 12) for user, subreddits in bridge_users for name in subreddits]
    return make_count_table(rows)


def publish_copy(private_atlas, directory):
    """Publish `private_atlas` to `directory`, and return `directory`."""
    publish_atlas(private_atlas.atlas, directory)
    return directory


@pytest.fixture(scope="module")
def private_atlas(tmp_path_factory, simulated_lines):
    directory = tmp_path_factory.mktemp("private")
    return build_test_atlas(
        directory, "".join(simulated_lines), hybrid_head=30, cooccurrence_min_comments=1
    )


@pytest.fixture(scope="module")
def published_atlas(private_atlas, tmp_path_factory):
    return AtlasWrapper(publish_copy(private_atlas, tmp_path_factory.mktemp("published") / "atlas"))


def count_shared_users(private_atlas, subreddit_names):
    """Return the shared user counts of `subreddit_names`, as a square matrix."""
    columns = [private_atlas.snapshot.subreddits.find_index(name) for name in subreddit_names]
    user_subreddits = (
        private_atlas.snapshot.open_section(Activity).counts[:, columns].toarray() > 0
    ).astype(int)
    return user_subreddits.T @ user_subreddits


@pytest.mark.parametrize(("section", "array"), PAIR_TABLES)
def test_no_published_pair_has_fewer_than_five_users(
    private_atlas, published_atlas, section, array
):
    def get_min_shared_users(atlas):
        shared_user_counts = count_shared_users(private_atlas, atlas.snapshot.subreddits.all_names)
        return shared_user_counts[atlas.snapshot.load_array(section, array).nonzero()].min()

    assert get_min_shared_users(private_atlas) < 5 <= get_min_shared_users(published_atlas)


@pytest.mark.parametrize("method", METHODS)
def test_public_mode_and_site_return_no_pair_below_threshold(
    private_atlas, published_atlas, method
):
    public_mode_atlas = AtlasWrapper(private_atlas.snapshot.directory, public=True)

    def list_shared_users(atlas):
        embedded = atlas.embeddings.get_embedding(method).embedded_subreddits
        indices = embedded[~atlas.visibility.absent_mask[embedded]]
        subreddit_names = atlas.snapshot.subreddits.get_names(indices)
        responses = (atlas.similar(name, method=method, k=100) for name in subreddit_names)
        return [result["shared_users"] for response in responses for result in response["results"]]

    assert min(list_shared_users(private_atlas)) < 5
    assert min(list_shared_users(public_mode_atlas)) == min(list_shared_users(published_atlas)) == 5
    shards = (published_atlas.snapshot.directory / "site/data/subreddits").glob("*.json")
    entries = [entry for shard in shards for entry in json.loads(shard.read_bytes()) if entry]
    neighbours = [row for entry in entries for row in entry["similar"].get("results", ())]
    assert min(neighbour["shared_users"] for neighbour in neighbours) == 5


def test_recommenders_do_not_depend_on_which_pair_one_user_joins(tmp_path):
    """Both data sets have the same user counts, and differ only in pairs with one shared user."""
    checksums = []
    for index, pairs in enumerate(
        [
            [("ada", ("bread", "rally")), ("bo", ("pastry", "nascar"))],
            [("ada", ("bread", "nascar")), ("bo", ("pastry", "rally"))],
        ]
    ):
        private_atlas = build_test_atlas(tmp_path / str(index), make_cluster_table(pairs))
        snapshot = AtlasWrapper(publish_copy(private_atlas, tmp_path / f"atlas{index}")).snapshot
        sections = ("cooccurrence", "explicit", "glove", "hybrid.head", "hybrid.tail", "jaccard")
        files = snapshot.manifest.files.items()
        checksums.append({path: file for path, file in files if path.split("/")[1] in sections})
        with pytest.raises(Unsupported, match="fewer than 5 users"):
            AtlasWrapper(private_atlas.snapshot.directory, public=True).overlap("bread", "rally")
    assert len(checksums[0]) > 10
    assert checksums[0] == checksums[1]


def test_analogy_candidates_are_derived_from_vectors(published_atlas):
    model = published_atlas.embeddings.get_embedding("svd").model
    scores = model.vectors @ model.vectors.T
    np.fill_diagonal(scores, 0)
    assert len(scores) < model.config.analogy.candidate_count
    assert (model.candidates.toarray() == (scores > 0))[np.abs(scores) > 1e-5].all()


def test_only_allowlisted_arrays_are_published(
    private_atlas, published_atlas, tmp_path, monkeypatch
):
    allowed = {section.name: set(arrays) for section, arrays in PUBLIC_ARRAYS.items()}
    assert all(
        set(arrays) <= allowed[name] for name, arrays in published_atlas.snapshot.layouts.items()
    )
    built_names = private_atlas.snapshot.layouts.keys()
    assert published_atlas.snapshot.layouts.keys() == allowed.keys() & built_names

    jaccard_section = next(section for section in PUBLIC_ARRAYS if section.name == "jaccard")
    monkeypatch.delitem(PUBLIC_ARRAYS[jaccard_section], "similarities")
    reduced_atlas = AtlasWrapper(publish_copy(private_atlas, tmp_path / "atlas"))
    assert not list(reduced_atlas.snapshot.directory.glob("communities/jaccard"))
    with pytest.raises(Unsupported, match="private array"):
        reduced_atlas.recommend_for("nba", model="jaccard")


def test_last_active_is_date_of_fifth_most_recent_user(tmp_path):
    lines = [
        make_comment_line(
            f"c{index}", f"user{index}", day=index, created_utc=1_672_531_207 + index * 86_400
        )
        for index in range(12)
    ]
    snapshot = AtlasWrapper(
        publish_copy(build_test_atlas(tmp_path, "".join(lines)), tmp_path / "a")
    ).snapshot
    assert snapshot.open_section(Subreddits).last_active.tolist() == [1_672_531_200 + 7 * 86_400]


@pytest.mark.parametrize("is_erased", [True, False])
def test_snapshot_trained_before_forget_is_rejected(run_cli, tmp_path, is_erased):
    data_directory = build_test_atlas(
        tmp_path, make_cluster_table([("ada", BAKING_SUBREDDITS + RACING_SUBREDDITS)])
    ).data_directory
    if is_erased:
        forget_user("ada", Settings(data=data_directory))
    else:
        Tombstones(data_directory).add_user("ada")

    result = run_cli("publish", "--out", "atlas", "--data", data_directory)

    assert result.status == 1
    assert "subatlas build" in result.err
    assert not Path("atlas").exists()
    run_cli("build", "--only", "hybrid", "--data", data_directory)
    assert run_cli("publish", "--out", "atlas", "--data", data_directory).status == 0


def test_overlap_table_is_thresholded(run_cli, tmp_path):
    pairs = [
        (a, b, 10)
        for cluster in (BAKING_SUBREDDITS, RACING_SUBREDDITS)
        for a in cluster
        for b in cluster
        if a < b
    ]
    rows = "".join(f"{a},{b},{count}\n" for a, b, count in [*pairs, ("bread", "rally", 2)])
    Path("pairs.csv").write_text("a,b,count\n" + rows)
    size_rows = "".join(f"{name},20\n" for name in BAKING_SUBREDDITS + RACING_SUBREDDITS)
    Path("sizes.csv").write_text("subreddit,size\n" + size_rows)
    run_cli("build", "--overlaps", "pairs.csv", "--sizes", "sizes.csv")

    assert run_cli("publish", "--out", "atlas").status == 0

    snapshot = AtlasWrapper(Path("atlas")).snapshot
    pair = snapshot.subreddits.find_index("bread"), snapshot.subreddits.find_index("rally")
    tables = [table for table in PAIR_TABLES if table[0] != "hybrid.tail"]
    for section, array in [*tables, ("svd", "pair_counts")]:
        table = snapshot.load_array(section, array)
        assert table[pair] == 0
        assert table.max() > 0


def test_site_only_writes_no_snapshot(run_cli, two_clusters_atlas):
    assert (
        run_cli(
            "publish", "--site-only", "--out", "site", "--data", two_clusters_atlas.data_directory
        ).status
        == 0
    )
    assert {path.name for path in Path("site").iterdir()} == {"index.html", "static", "data"}


def test_read_only_format_1_snapshot_is_published(tmp_path, monkeypatch):
    with tarfile.open(FORMAT_FIXTURES_DIRECTORY / "store-1-snapshot-1.tar.xz") as archive:
        archive.extractall(tmp_path / "data", filter="data")
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK and Path(path).exists())
    private_atlas = AtlasWrapper(SnapshotRepository(tmp_path / "data").get_current())

    published_atlas = AtlasWrapper(publish_copy(private_atlas, tmp_path / "atlas"))

    assert get_result_names(published_atlas.recommend_for("nba"))
    # Format 1 did not require a keyword to have several authors, so none is published.
    assert (
        len(private_atlas.snapshot.open_section(KeywordModel).words)
        > len(published_atlas.snapshot.open_section(KeywordModel).words)
        == 0
    )


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_killed_publish_leaves_no_temporary_directory(
    run_cli, private_atlas, tmp_path, signal_number
):
    arguments = ["publish", "--out", "atlas", "--data", private_atlas.data_directory]
    with subprocess.Popen([SUBATLAS_EXECUTABLE, *arguments], cwd=tmp_path) as process:
        while not list(tmp_path.glob(f"*/{TEMPORARY_PREFIX}*/*")) and process.poll() is None:
            time.sleep(0.002)
        process.send_signal(signal_number)
    assert process.returncode != 0
    if signal_number == signal.SIGKILL:  # SIGKILL allows no cleanup, so the next run does it.
        assert run_cli(*arguments).status == 0
    assert not list(tmp_path.rglob(f"{TEMPORARY_PREFIX}*"))


def test_models_trained_on_removed_and_forgotten_user_are_rejected(run_cli):
    Path("others.csv").write_text(make_cluster_table([]))
    Path("ada.csv").write_text(make_count_table(("ada", name, 3) for name in RACING_SUBREDDITS))
    run_cli("ingest", "others.csv", "ada.csv")
    run_cli("build", "--only", "svd")
    run_cli("remove", "ada.csv")
    run_cli("update")
    assert run_cli("publish", "--out", "before").status == 0
    assert run_cli("forget", "ada", "--data", "before").status == 2
    run_cli("forget", "ada")
    assert "trained before the last `forget`" in run_cli("publish", "--out", "after").err


def test_keywords_exclude_accounts_and_linked_or_blocked_subreddits(tmp_path):
    body = "excluded automoderator r/linked blocked dribble"
    lines = [make_comment_line(f"c{index}", f"user{index}", body=body) for index in range(12)]
    lines += [
        make_comment_line(f"d{index}", f"user{index}", subreddit="nfl", body="tackle")
        for index in range(12)
    ]
    plan = BuildPlan(RecordFilter(excluded_users=frozenset({"excluded"})), only=["text"])
    inputs = "".join([*lines, make_comment_line("x", "Excluded")])
    private_atlas = build_test_atlas(tmp_path, inputs, plan=plan, blocked=["Blocked"])
    assert "excluded" in private_atlas.subreddit("nba")["keywords"]
    assert AtlasWrapper(publish_copy(private_atlas, tmp_path / "a")).subreddit("nba")[
        "keywords"
    ] == ["dribble"]

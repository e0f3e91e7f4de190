"""A forgotten user is hidden immediately, then erased, and is not restored by a later ingest."""

from dataclasses import dataclass
from pathlib import Path
from shutil import copytree
from typing import Annotated

import numpy as np
import polars as pl
import pytest
from pydantic import SecretStr
from scipy.sparse import csr_array

from subatlas.arrays import get_row_slice
from subatlas.errors import UnknownName
from subatlas.export import tables
from subatlas.export.graphs import serialize_user_graph
from subatlas.operations.forget import forget_user
from subatlas.pipeline.build import build_snapshot
from subatlas.pipeline.plan import BuildPlan
from subatlas.pipeline.steps import BUILD_STEPS, BuildStep
from subatlas.plot.context import PlotContext
from subatlas.query.requests import RecommendationOptions
from subatlas.report.page import write_report
from subatlas.settings import Settings
from subatlas.snapshot.repository import SnapshotRepository
from subatlas.snapshot.schema import SUBREDDIT, USER, Axes, Section
from subatlas.snapshot.sections import Activity, ByteStrings, Comments
from subatlas.snapshot.vocabulary import encode_names
from subatlas_loaders.common.files import acquire_writer_lock
from subatlas_loaders.store.manifest import Store
from subatlas_loaders.store.tombstones import Tombstones
from subatlas_loaders.tigergraph.push_registry import PushRegistry
from tests.support.factories import (
    AtlasWrapper,
    build_test_atlas,
    create_test_store,
    make_comment_line,
    make_count_table,
)
from tests.support.fake_tigergraph.faults import send_bad_gateway
from tests.support.fake_tigergraph.server import run_fake_tigergraph
from tests.support.forgetting import (
    FAST_BUILD_ARGUMENTS,
    FAST_PLAN,
    FORGOTTEN_USER,
    FORGOTTEN_USER_RECORDS,
    MODEL_STEPS,
    OTHER_USER_RECORDS,
    find_files_with_name,
    open_current_atlas,
)


@pytest.fixture
def atlas(tmp_path):
    return build_test_atlas(tmp_path, OTHER_USER_RECORDS + FORGOTTEN_USER_RECORDS, plan=FAST_PLAN)


def test_tombstone_matches_any_spelling_without_storing_name(tmp_path):
    tombstones = Tombstones(tmp_path)
    assert not tombstones.has_entries
    Tombstones(tmp_path).add_user(f"/u/{FORGOTTEN_USER}")
    assert tombstones.is_forgotten(FORGOTTEN_USER.upper())
    assert all(
        map(
            tombstones.is_mentioned_in,
            [f"a,{FORGOTTEN_USER},3", rf'"hi\n{FORGOTTEN_USER}"', f"r/u_{FORGOTTEN_USER}"],
        )
    )
    assert not tombstones.is_mentioned_in(f"{FORGOTTEN_USER}ia")
    assert find_files_with_name(tmp_path) == []


def test_tombstone_hides_user_from_open_atlas(atlas, tmp_path):
    assert FORGOTTEN_USER in str(atlas.similar_users("fan1"))
    Tombstones(tmp_path / "data").add_user(FORGOTTEN_USER)
    assert FORGOTTEN_USER not in str(atlas.similar_users("fan1"))
    for query in (atlas.user, atlas.recommend, atlas.similar_users):
        with pytest.raises(UnknownName):
            query(FORGOTTEN_USER)


def test_tombstone_hides_user_from_exports_and_report(atlas, tmp_path):
    atlas = atlas.atlas
    Tombstones(tmp_path / "data").add_user(FORGOTTEN_USER)
    request = RecommendationOptions(k=2, model="knn", include_adult=True, include_sensitive=True)
    recommendation_batches = tables.iter_recommendation_batches(atlas, request)
    for table in (
        tables.iter_user_batches(atlas),
        tables.iter_activity_batches(atlas),
        tables.iter_comment_batches(atlas),
        recommendation_batches,
    ):
        text = pl.concat(table).write_csv()
        assert FORGOTTEN_USER not in text
        assert "t1_z1" not in text
    output_directory = tmp_path / "out"
    output_directory.mkdir()
    (output_directory / "graph").write_text("".join(serialize_user_graph(atlas)))
    write_report(
        PlotContext(atlas, tmp_path / "data", include_adult=True, include_users=True),
        output_directory / "report.html",
    )
    assert find_files_with_name(output_directory) == []


def test_forget_removes_name_from_all_files_and_matches_rebuild(tmp_path):
    dump_path = tmp_path / f"{FORGOTTEN_USER}.jsonl"
    dump_path.write_text(OTHER_USER_RECORDS + FORGOTTEN_USER_RECORDS)
    before = build_test_atlas(tmp_path, dump_path, plan=BuildPlan(skip=MODEL_STEPS))
    settings = Settings(data=tmp_path / "data")
    build_snapshot(settings, FAST_PLAN)
    assert before.snapshot.directory / "communities" / "text" / "words.npy" in find_files_with_name(
        settings.data
    )

    erased = forget_user(FORGOTTEN_USER, settings)

    assert erased.part_count == 1
    assert erased.snapshot_count == 2
    assert find_files_with_name(settings.data) == []
    older, newer = map(AtlasWrapper, SnapshotRepository(settings.data).list_snapshots())
    assert open_current_atlas(settings.data).id == newer.id
    assert "" not in older.user("fan1")["keywords"]
    rebuilt = AtlasWrapper(build_snapshot(settings, BuildPlan(skip=MODEL_STEPS))).snapshot
    assert newer.snapshot.manifest.counts == rebuilt.manifest.counts
    for array_name in ("id", "parent", "author"):
        np.testing.assert_array_equal(
            getattr(newer.snapshot.open_section(Comments), array_name),
            getattr(rebuilt.open_section(Comments), array_name),
        )
    assert find_files_with_name(settings.data) == []


def test_rows_stay_aligned_for_every_model_after_forget(simulated_atlas, tmp_path):
    data_directory = copytree(simulated_atlas.snapshot.directory.parents[1], tmp_path / "data")
    forgotten_user, other_user = simulated_atlas.snapshot.users.get_names([3, 40])
    forget_user(forgotten_user, Settings(data=data_directory))
    after = open_current_atlas(data_directory)
    old_activity = simulated_atlas.snapshot.open_section(Activity)
    new_activity = after.snapshot.open_section(Activity)
    np.testing.assert_array_equal(
        new_activity.last_seen,
        np.delete(old_activity.last_seen, get_row_slice(old_activity.counts, 3)),
    )
    assert len(new_activity.last_seen) == new_activity.counts.nnz
    expected_profile = simulated_atlas.user(other_user) | {"snapshot": ""}
    assert after.user(other_user) | {"snapshot": ""} == expected_profile
    for model in ("hybrid", "network", "knn", "jaccard", "popularity"):
        assert after.recommend(other_user, model=model)["results"]


@dataclass(frozen=True)
class UserLabelsSection(Section, name="labels"):
    """A section in which each value contains the name of the user it belongs to."""

    user_labels: Annotated[ByteStrings, Axes(USER)]
    visits: Annotated[csr_array, Axes(USER, SUBREDDIT, sparse=np.int32)]
    visit_labels: Annotated[ByteStrings, Axes(entries_of="visits")]


def create_labels(snapshot) -> UserLabelsSection:
    """Create a `UserLabelsSection` for the users and activity of `snapshot`."""
    users = snapshot.users.get_names()
    visits = snapshot.open_section(Activity).counts
    entries = zip(*visits.nonzero(), strict=True)
    visit_labels = [
        f"{users[row]} in {snapshot.subreddits.get_name(column)}" for row, column in entries
    ]
    return UserLabelsSection(encode_names(users), visits, encode_names(visit_labels))


def test_new_section_is_erased_by_its_declared_axes(tmp_path, monkeypatch):
    labels_step = BuildStep("labels", lambda context: [create_labels(context.writer)])
    monkeypatch.setitem(BUILD_STEPS, "labels", labels_step)
    before = build_test_atlas(
        tmp_path,
        OTHER_USER_RECORDS + FORGOTTEN_USER_RECORDS + make_comment_line("last", "zoe"),
        plan=FAST_PLAN,
    ).snapshot
    monkeypatch.undo()
    section_directory = before.directory / "people" / "labels"
    data_directory = tmp_path / "data"
    assert {path.stem for path in find_files_with_name(section_directory)} == {
        "user_labels",
        "visit_labels",
    }

    forget_user(FORGOTTEN_USER, Settings(data=data_directory))

    after = open_current_atlas(data_directory).snapshot
    actual = after.open_section(UserLabelsSection)
    expected = create_labels(after)
    assert find_files_with_name(data_directory) == []
    assert actual.user_labels.tolist() == expected.user_labels.tolist()
    assert actual.visit_labels.tolist() == expected.visit_labels.tolist()
    np.testing.assert_array_equal(actual.visits.toarray(), expected.visits.toarray())


def test_reingest_neither_restores_user_nor_doubles_counts(tmp_path):
    table = make_count_table([(FORGOTTEN_USER, "nba", 5), ("ada", "nba", 3)])
    settings = Settings(
        data=create_test_store(tmp_path, table, OTHER_USER_RECORDS + FORGOTTEN_USER_RECORDS)
    )
    forget_user(FORGOTTEN_USER, settings)
    create_test_store(tmp_path, table, OTHER_USER_RECORDS + FORGOTTEN_USER_RECORDS)
    assert len(Store(settings.data).parts) == 2
    assert find_files_with_name(settings.data) == []
    assert AtlasWrapper(build_snapshot(settings, FAST_PLAN)).status()["comments"] == 27


def test_build_excludes_user_when_lock_blocked_erasure(atlas, run_cli, tmp_path):
    data_directory = tmp_path / "data"
    with acquire_writer_lock(data_directory, "ingest"):
        result = run_cli("forget", FORGOTTEN_USER, "--data", data_directory)
    assert result.status == 1
    assert "in use by `subatlas ingest`" in result.err
    assert find_files_with_name(build_snapshot(Settings(data=data_directory), FAST_PLAN)) == []


def test_forget_unknown_user_succeeds_with_message(atlas, run_cli):
    result = run_cli("forget", "nobody", "--data", "data")
    assert result.status == 0
    assert "no data about" in result.err
    assert open_current_atlas(Path("data")).id == atlas.id


def test_last_user_can_be_forgotten(tmp_path, run_cli):
    build_test_atlas(tmp_path, make_comment_line("a", FORGOTTEN_USER), plan=FAST_PLAN)
    forget_user(FORGOTTEN_USER, Settings(data=tmp_path / "data"))
    assert open_current_atlas(tmp_path / "data").status()["users"] == 0
    result = run_cli("report", "--out", "report.html", "--data", "data")
    assert result.status == 1
    assert "nothing to report" in result.err


def test_credentials_are_sent_only_to_configured_server(tmp_path, monkeypatch):
    def record_login(server):
        logins.append((server.url, server.password))

    logins = []
    data_directory = create_test_store(tmp_path, make_comment_line("a", FORGOTTEN_USER))
    configured_settings, other_settings = (
        Settings(data=data_directory, tigergraph_url=f"http://127.0.0.1:{port}") for port in (1, 2)
    )
    for settings in (configured_settings, other_settings):
        PushRegistry(data_directory).record_push(settings.to_tigergraph_server(), user_count=1)
    monkeypatch.setattr("subatlas_loaders.tigergraph.connection.open_connection", record_login)
    monkeypatch.setattr("subatlas_loaders.tigergraph.deletion.erase_from_graph", lambda *_: 0)
    for _ in range(2):  # The second run has nothing left to do.
        forget_user(
            FORGOTTEN_USER,
            configured_settings.model_copy(update={"tigergraph_password": SecretStr("private")}),
        )
    assert logins == [
        (configured_settings.tigergraph_url, "private"),
        (other_settings.tigergraph_url, "tigergraph"),
    ]


@pytest.mark.tigergraph
def test_next_run_completes_failed_tigergraph_erasure(run_cli, tmp_path, monkeypatch):
    data_directory = create_test_store(tmp_path, OTHER_USER_RECORDS + FORGOTTEN_USER_RECORDS)
    with run_fake_tigergraph() as fake_server:
        monkeypatch.setenv("SUBATLAS_TIGERGRAPH_URL", fake_server.url)
        monkeypatch.setenv("SUBATLAS_TIGERGRAPH_STARTUP_TIMEOUT", "0")
        assert (
            run_cli(
                "build", "--graph", "tigergraph", "--data", data_directory, *FAST_BUILD_ARGUMENTS
            ).status
            == 0
        )
        graph = fake_server.database.graphs["Reddit"]

        fake_server.inject_fault("", send_bad_gateway)
        result = run_cli("forget", FORGOTTEN_USER.lower(), "--data", data_directory)
        assert result.status == 1
        assert "not yet from TigerGraph" in result.err
        assert find_files_with_name(data_directory) == []
        assert graph.count_vertices("User") == 7

        fake_server.clear_faults()
        assert run_cli("forget", "someone-else", "--data", data_directory).status == 0
        assert graph.count_vertices("User") == 6

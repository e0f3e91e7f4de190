"""`inputs`, `remove` and `rollback`, and the detection of a corrupt store or snapshot."""

import json
from pathlib import Path

import pytest

from subatlas.errors import NoSnapshot
from subatlas.pipeline.build import build_snapshot
from subatlas.settings import Settings
from subatlas.snapshot.repository import SnapshotRepository
from subatlas_loaders.common.files import acquire_writer_lock, create_scratch_directory
from subatlas_loaders.store.manifest import Store
from tests.support.factories import (
    AtlasWrapper,
    build_test_atlas,
    create_test_store,
    make_comment_line,
)
from tests.support.forgetting import FAST_PLAN


def test_remove_accepts_path_or_part_id(run_cli, tmp_path):
    store = Store(
        create_test_store(tmp_path, make_comment_line("a", "ada"), make_comment_line("b", "bob"))
    )
    assert "input-0" in run_cli("inputs", "--data", "data").out
    assert run_cli("remove", "input-0", "--data", "data").status == 0
    assert "input-0" not in run_cli("inputs", "--data", "data").out
    assert run_cli("remove", "input-0", "--data", "data").status == 1
    assert run_cli("remove", store.parts[0].id, "--data", "data").status == 0
    assert store.parts == []
    assert list(store.directory.glob("*/")) == []


def test_missing_store_manifest_does_not_delete_parts(run_cli, tmp_path):
    store = Store(create_test_store(tmp_path, make_comment_line("a", "ada")))
    (record_path,) = store.list_record_files()
    (store.directory / "manifest.json").unlink()
    result = run_cli("ingest", "input-0", "--data", "data")
    assert result.status == 1
    assert "is missing" in result.err
    assert record_path.exists()


def test_rollback_skips_corrupt_snapshot_and_stops_at_oldest(run_cli, tmp_path):
    settings = Settings(data=create_test_store(tmp_path, make_comment_line("a", "ada")))
    oldest_snapshot, corrupt_snapshot, _ = (build_snapshot(settings, FAST_PLAN) for _ in range(3))
    (corrupt_snapshot / "people" / "names" / "names.npy").unlink()
    assert run_cli("rollback", "--data", settings.data).status == 0
    assert run_cli("rollback", "--data", settings.data).status == 1
    assert SnapshotRepository(settings.data).get_current() == oldest_snapshot


def test_snapshot_with_missing_empty_or_truncated_file_is_rejected(tmp_path):
    snapshot_directory = build_test_atlas(
        tmp_path, make_comment_line("a", "ada"), plan=FAST_PLAN
    ).snapshot.directory
    for path in list(filter(Path.is_file, snapshot_directory.rglob("*"))):
        original_content = path.read_bytes()
        for corrupt_content in (None, b"", original_content[:-1]):
            path.unlink(missing_ok=True)
            if corrupt_content is not None:
                path.write_bytes(corrupt_content)
            with pytest.raises(NoSnapshot):
                AtlasWrapper(snapshot_directory)
        path.write_bytes(original_content)
    (snapshot_directory / "manifest.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(NoSnapshot, match="format 99"):
        AtlasWrapper(snapshot_directory)


def test_writer_lock_deletes_only_abandoned_temporary_directories(tmp_path):
    abandoned_directory = tmp_path / ".unfinished-1234-scratch"
    abandoned_directory.mkdir()
    with (
        create_scratch_directory(tmp_path) as active_directory,
        acquire_writer_lock(tmp_path, "build"),
    ):
        assert active_directory.exists()
        assert not abandoned_directory.exists()

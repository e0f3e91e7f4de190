"""`publish` replaces a published directory atomically, and `rollback` restores it."""

import shutil
import stat
import tarfile
from pathlib import Path

import pytest

from subatlas.api.reloader import AtlasReloader
from subatlas.errors import NoSnapshot
from subatlas.operations import published_versions
from subatlas.operations.publish import publish_atlas
from subatlas.operations.rollback import roll_back_published
from subatlas.query.atlas import Atlas
from subatlas.settings import Settings
from subatlas.snapshot import reader
from subatlas.snapshot.manifest import read_format
from subatlas_loaders.common import exchange
from subatlas_loaders.common.errors import SubatlasError
from subatlas_loaders.store.tombstones import Tombstones
from tests.support.factories import (
    BAKING_SUBREDDITS,
    RACING_SUBREDDITS,
    build_test_atlas,
    make_two_clusters_table,
)
from tests.support.forgetting import FAST_PLAN
from tests.support.paths import FORMAT_FIXTURES_DIRECTORY

ALL_SUBREDDITS = {*BAKING_SUBREDDITS, *RACING_SUBREDDITS}


@pytest.fixture(autouse=True)
def skip_fsync(monkeypatch):
    """These tests publish many times, and none of them simulates a power failure."""
    monkeypatch.setattr("os.fsync", lambda _: None)


@pytest.fixture(scope="module")
def private_snapshot(tmp_path_factory):
    directory = tmp_path_factory.mktemp("private")
    return build_test_atlas(directory, make_two_clusters_table(), plan=FAST_PLAN).snapshot


@pytest.fixture
def data_directory(tmp_path):
    """An empty data directory, whose tombstones apply to what `publish` writes."""
    directory = tmp_path / "data"
    (directory / "store").mkdir(parents=True)
    (directory / "store" / "tombstones").touch()
    return directory


@pytest.fixture
def atlas_directory(tmp_path):
    return tmp_path / "atlas"


@pytest.fixture
def publish(private_snapshot, data_directory, atlas_directory):
    """A function that publishes a version, which is identified by the subreddit that it lacks."""

    def publish_without(subreddit, site_only=False, output_directory=atlas_directory):
        atlas = Atlas(private_snapshot, data_directory, Settings(blocked=[subreddit]))
        publish_atlas(atlas, output_directory, site_only)

    return publish_without


def get_missing_subreddit(snapshot):
    snapshot.verify_checksums()
    (subreddit,) = ALL_SUBREDDITS - set(snapshot.subreddits.all_names)
    return subreddit


def read_tree(directory):
    paths = filter(Path.is_file, directory.rglob("*"))
    return {path.relative_to(directory): path.read_bytes() for path in paths}


@pytest.mark.parametrize("has_exchange", [True, False])
def test_server_follows_publish_and_rollback(
    publish, atlas_directory, run_cli, monkeypatch, has_exchange
):
    if not has_exchange:
        monkeypatch.setattr(exchange, "_try_exchange", lambda *_: False)
    publish("bread")
    reloader = AtlasReloader(Settings(), atlas_directory)
    unread_snapshot = reader.Snapshot(atlas_directory)
    for subreddit in ("rally", "sourdough", "rally"):
        publish(subreddit)
        reloader.reload_if_changed()
        assert get_missing_subreddit(reloader.atlas.snapshot) == subreddit
    assert get_missing_subreddit(unread_snapshot) == "bread"
    for expected in ("sourdough", "rally"):
        assert run_cli("rollback", "--snapshot", atlas_directory).status == 0
        reloader.reload_if_changed()
        assert get_missing_subreddit(reloader.atlas.snapshot) == expected
    assert "no earlier version" in run_cli("rollback", "--snapshot", atlas_directory).err
    entry_names = {path.name for path in atlas_directory.iterdir()}
    assert entry_names == {"communities", "manifest.json", "site"}
    assert stat.S_IMODE(atlas_directory.stat().st_mode) == 0o755
    assert stat.S_IMODE(atlas_directory.with_name(".atlas.versions").stat().st_mode) == 0o700


def test_snapshot_replaced_while_opening_has_one_version(publish, atlas_directory, monkeypatch):
    publish("bread")
    map_file = reader.map_file

    def publish_and_map(path):
        monkeypatch.setattr(reader, "map_file", map_file)
        publish("rally")
        return map_file(path)

    monkeypatch.setattr(reader, "map_file", publish_and_map)
    assert get_missing_subreddit(reader.Snapshot(atlas_directory)) == "rally"


def test_site_is_replaced_and_restored_with_user_files(publish, atlas_directory):
    publish("bread", site_only=True)
    expected = read_tree(atlas_directory) | {Path("CNAME"): b"new.example"}
    (atlas_directory / "CNAME").write_text("old.example")
    publish("rally", site_only=True)
    assert b"rally" not in (atlas_directory / "data/index.json").read_bytes()
    assert (atlas_directory / "CNAME").read_text() == "old.example"
    (atlas_directory / "CNAME").unlink()
    (atlas_directory / "CNAME").write_text("new.example")
    roll_back_published(atlas_directory)
    assert read_tree(atlas_directory) == expected


def test_format_2_atlas_is_replaced_and_restored_with_warning(publish, atlas_directory, run_cli):
    with tarfile.open(FORMAT_FIXTURES_DIRECTORY / "published-2.tar.xz") as archive:
        archive.extractall(atlas_directory, filter="data")
    publish("bread")
    assert get_missing_subreddit(reader.Snapshot(atlas_directory)) == "bread"
    assert "do not share it" in run_cli("rollback", "--snapshot", atlas_directory).err
    assert read_format(atlas_directory) == 2


def test_version_from_before_forget_is_never_restored(publish, atlas_directory, data_directory):
    publish("bread")
    publish("rally")
    Tombstones(data_directory).add_user("unlisted_user")
    moved_directory = data_directory.rename(data_directory.with_name("moved"))
    with pytest.raises(NoSnapshot, match="new path as --data"):
        roll_back_published(atlas_directory)
    with pytest.raises(NoSnapshot, match="before the last `forget`"):
        roll_back_published(atlas_directory, moved_directory)
    assert get_missing_subreddit(reader.Snapshot(atlas_directory)) == "rally"


def test_publish_after_forget_deletes_earlier_versions(publish, atlas_directory, data_directory):
    publish("bread")
    Tombstones(data_directory).add_user("unlisted_user")
    publish("rally")
    assert list(atlas_directory.parent.rglob("manifest.json")) == [
        atlas_directory / "manifest.json"
    ]
    publish("sourdough")
    roll_back_published(atlas_directory)
    assert get_missing_subreddit(reader.Snapshot(atlas_directory)) == "rally"


@pytest.mark.parametrize(("is_exchanged", "expected"), [(False, "bread"), (True, "rally")])
def test_interrupted_publish_keeps_history(
    publish, atlas_directory, monkeypatch, is_exchanged, expected
):
    def interrupt_exchange(*paths):
        if is_exchanged:
            exchange.replace_directory(*paths)
        raise KeyboardInterrupt

    publish("bread")
    publish("rally")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(published_versions, "replace_directory", interrupt_exchange)
        publish("sourdough")
    roll_back_published(atlas_directory)
    assert get_missing_subreddit(reader.Snapshot(atlas_directory)) == expected


def test_other_directories_are_not_replaced(publish, private_snapshot, atlas_directory, tmp_path):
    private_copy = shutil.copytree(private_snapshot.directory, tmp_path / "private")
    without_users = shutil.copytree(private_copy, tmp_path / "without-users")
    shutil.rmtree(without_users / "people")
    (tmp_path / "website").mkdir()
    (tmp_path / "website/index.html").write_text("<html>")
    publish("bread")
    expected = read_tree(tmp_path)
    for name in ("private", "without-users", "website", "website/index.html", "data", "atlas/site"):
        with pytest.raises(SubatlasError, match="Name another path"):
            publish("rally", output_directory=tmp_path / name)
    assert read_tree(tmp_path) == expected


def test_rollback_advice_names_the_right_option(publish, atlas_directory, data_directory, run_cli):
    publish("bread")
    publish("rally")
    advice = run_cli("rollback", "--data", atlas_directory).err.split("`")[1].split()
    assert run_cli(*advice[1:]).status == 0
    assert get_missing_subreddit(reader.Snapshot(atlas_directory)) == "bread"
    assert f"--data {data_directory}`" in run_cli("rollback", "--snapshot", data_directory).err

"""`forget` covers descriptions and anonymous copies, on any file system, and fails closed."""

import errno
import os
from itertools import permutations
from shutil import copytree, rmtree
from zlib import crc32

import pytest

from subatlas.models.topics import TopicIndex
from subatlas.operations.forget import forget_user
from subatlas.pipeline.build import build_snapshot
from subatlas.query.requests import TopicRequest
from subatlas.settings import Settings
from subatlas.snapshot.repository import SnapshotRepository
from subatlas_loaders.common.errors import SubatlasError
from subatlas_loaders.store.ingest import ingest_files
from subatlas_loaders.store.manifest import Store
from subatlas_loaders.store.record_files import scan_records
from subatlas_loaders.store.tombstones import Tombstones
from tests.support.factories import (
    AtlasWrapper,
    build_test_atlas,
    create_test_store,
    get_result_names,
    make_comment_line,
    make_count_table,
)
from tests.support.forgetting import (
    FAST_PLAN,
    FORGOTTEN_USER,
    FORGOTTEN_USER_RECORDS,
    OTHER_USER_RECORDS,
    find_files_with_name,
    open_current_atlas,
)
from tests.support.servers import create_test_client

SUBREDDITS = ("golf", "chess", "pets", "cats")
MEMBERSHIP_TABLE = make_count_table(
    (f"fan{index}", subreddit, 2) for index in range(6) for subreddit in SUBREDDITS
)


def create_descriptions(mention):
    return f"subreddit,description\ngolf,Putting tips by {mention}\npets,Feed your cat\n"


def search_topic(atlas, query):
    return set(get_result_names(atlas.atlas.search_topic(TopicRequest(q=query))))


def read_texts(data_directory):
    return sorted(
        scan_records(Store(data_directory).list_record_files()).collect()["text"].drop_nulls()
    )


@pytest.mark.parametrize(
    ("name", "mention"),
    [
        (FORGOTTEN_USER, f"({FORGOTTEN_USER})"),
        ("77zeb_quux", "77zeb_quux"),
        ("zorblax", "Zorblax's team"),
    ],
)
def test_topic_does_not_match_forgotten_name_in_description(tmp_path, name, mention):
    before = build_test_atlas(
        tmp_path, MEMBERSHIP_TABLE, create_descriptions(mention), plan=FAST_PLAN
    )
    settings = Settings(data=tmp_path / "data")
    assert search_topic(before, name) == {"golf"}
    Tombstones(settings.data).add_user(name)
    assert search_topic(before, name) == set()

    forget_user(name, settings)
    build_snapshot(settings, FAST_PLAN)

    assert forget_user(name, settings).snapshot_count == 0
    for directory in SnapshotRepository(settings.data).list_snapshots():
        without_tombstones = AtlasWrapper(directory, tmp_path / "empty")
        assert search_topic(without_tombstones, name) == set()
        assert search_topic(without_tombstones, "putting") == {"golf"}
        term_hash = crc32(name.lower().split("_")[0].encode())
        assert term_hash not in without_tombstones.snapshot.open_section(TopicIndex).word_hashes


def test_topic_keeps_ordinary_word_of_forgotten_name(tmp_path):
    before = build_test_atlas(
        tmp_path, MEMBERSHIP_TABLE, create_descriptions("the_cat"), plan=FAST_PLAN
    )
    assert search_topic(before, "cat") == {"golf", "pets", "cats"}
    forget_user("the_cat", Settings(data=tmp_path / "data"))
    assert search_topic(before, "cat") == {"cats"}
    assert search_topic(open_current_atlas(tmp_path / "data"), "cat") == {"pets", "cats"}


def test_topic_term_is_erased_after_its_description_left_the_store(tmp_path):
    build_test_atlas(
        tmp_path, MEMBERSHIP_TABLE, create_descriptions(FORGOTTEN_USER), plan=FAST_PLAN
    )
    store = Store(tmp_path / "data")
    store.remove_part(store.find_part(str(tmp_path / "input-1")))
    forget_user(FORGOTTEN_USER, Settings(data=tmp_path / "data"))
    erased = AtlasWrapper(SnapshotRepository(tmp_path / "data").get_current(), tmp_path / "empty")
    assert search_topic(erased, FORGOTTEN_USER) == set()
    assert search_topic(erased, "putting") == {"golf"}


@pytest.mark.parametrize("order", list(permutations(["original", "copy", "forget"])), ids="-".join)
def test_copy_with_deleted_author_is_erased_in_any_order(tmp_path, order):
    data_directory = tmp_path / "data"
    (tmp_path / "original").write_text(
        make_comment_line("z1", FORGOTTEN_USER, body="secret")
        + make_comment_line("a", "ada", body="named")
    )
    (tmp_path / "copy").write_text(
        make_comment_line("z1", "[deleted]", body="secret, edited")
        + make_comment_line("z1", "[deleted]", subreddit="golf", body="same id")
        + make_comment_line("b", "[deleted]", body="secret")
    )
    for action in order:
        if action == "forget":
            forget_user(FORGOTTEN_USER, Settings(data=data_directory))
        else:
            ingest_files([tmp_path / action], data_directory)
    assert read_texts(data_directory) == ["named", "same id", "secret"]

    for part in Store(data_directory).parts:
        Store(data_directory).remove_part(part)
    ingest_files([tmp_path / "copy"], data_directory)
    assert read_texts(data_directory) == ["same id", "secret"]
    assert find_files_with_name(data_directory) == []


def test_copy_without_id_is_matched_by_subreddit_time_and_text(tmp_path):
    table = "author,subreddit,created_utc,body\n" + "".join(
        f"{author},nba,{1_672_531_200 + seconds},{text}\n"
        for author, seconds, text in [
            ("[deleted]", 0, "my secret"),
            ("[deleted]", 0, "other text"),
            ("ada", 7, "hello there"),
        ]
    )
    data_directory = create_test_store(
        tmp_path, make_comment_line("z1", FORGOTTEN_USER, body="my secret"), table
    )
    forget_user(FORGOTTEN_USER, Settings(data=data_directory))
    assert read_texts(data_directory) == ["hello there", "other text"]


def test_forget_and_build_work_without_hard_links(tmp_path, monkeypatch):
    def fail_link(*_):
        raise OSError(errno.EPERM, os.strerror(errno.EPERM))

    monkeypatch.setattr(os, "link", fail_link)
    build_test_atlas(
        tmp_path,
        OTHER_USER_RECORDS + FORGOTTEN_USER_RECORDS,
        make_comment_line("x", "zoe"),
        plan=FAST_PLAN,
    )
    settings = Settings(data=tmp_path / "data")
    assert forget_user(FORGOTTEN_USER, settings).snapshot_count == 1
    open_current_atlas(settings.data).snapshot.verify_checksums()
    assert AtlasWrapper(build_snapshot(settings, FAST_PLAN)).status()["users"] == 7
    assert find_files_with_name(settings.data) == []


@pytest.mark.parametrize("link_target", ["store", "unmounted"])
def test_unreadable_store_fails_closed(tmp_path, link_target):
    """Root ignores file modes, so a symlink loop or a dangling symlink causes the read error."""
    atlas = build_test_atlas(tmp_path, OTHER_USER_RECORDS + FORGOTTEN_USER_RECORDS, plan=FAST_PLAN)
    data_directory = tmp_path / "data"
    with create_test_client(atlas) as client:
        Tombstones(data_directory).add_user(FORGOTTEN_USER)
        (data_directory / "store").rename(data_directory / "moved")
        (data_directory / "store").symlink_to(link_target)
        for route in (
            FORGOTTEN_USER,
            f"{FORGOTTEN_USER}/recommendations?model=knn",
            "fan1/similar",
        ):
            response = client.get(f"/users/{route}")
            assert response.status_code == 503
            assert "Cannot read" in response.text
        with pytest.raises(SubatlasError, match=r"Cannot read .*tombstones"):
            open_current_atlas(data_directory)
        (data_directory / "store").unlink()
        (data_directory / "moved").rename(data_directory / "store")
        assert client.get(f"/users/{FORGOTTEN_USER}").status_code == 404


def test_snapshot_without_store_is_served(tmp_path):
    directory = build_test_atlas(
        tmp_path, OTHER_USER_RECORDS + FORGOTTEN_USER_RECORDS, plan=FAST_PLAN
    ).snapshot.directory
    rmtree(tmp_path / "data" / "store")
    for snapshot_directory in (directory, copytree(directory, tmp_path / "unpublished")):
        assert AtlasWrapper(snapshot_directory).user("fan1")

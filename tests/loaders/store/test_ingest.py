"""Ingest of files and directories into the store: idempotence, text removal and invalid input."""

import gzip
import io
from pathlib import Path

import pytest

from subatlas_loaders.common.errors import InvalidInputError, SubatlasError
from subatlas_loaders.common.files import TEMPORARY_PREFIX, acquire_writer_lock
from subatlas_loaders.readers import source
from subatlas_loaders.store import parts
from subatlas_loaders.store.ingest import ingest_files
from subatlas_loaders.store.manifest import Store
from tests.support.input_files import make_comment_lines, read_store_contents, read_stored_records

TRUNCATED_LINE = b'{"body": "Go Bulls\n'


def contains_comment_text(data_directory: Path) -> bool:
    """Return True if the raw bytes of any file in the store contain the test comments' text."""
    contents = read_store_contents(data_directory).values()
    return any(b"Bulls" in (content or b"") for content in contents)


@pytest.mark.parametrize("name", ["first", "copy"])
def test_already_ingested_content_leaves_store_unchanged(write_input, data_directory, capsys, name):
    paths = {name: write_input(name, make_comment_lines(3)) for name in ("first", "copy")}
    ingest_files([paths["first"]], data_directory)
    contents_before = read_store_contents(data_directory)

    report = ingest_files([paths[name]], data_directory)

    assert (report.records, report.kept, report.skipped) == (3, 0, {"already ingested": 3})
    assert f"{name} is already in the store" in capsys.readouterr().err
    assert read_store_contents(data_directory) == contents_before


def test_modified_file_is_reingested(ingest_content):
    ingest_content(make_comment_lines(2))
    assert ingest_content(make_comment_lines(3)).kept == 3


def test_stored_records_are_independent_of_input_order(write_input, tmp_path):
    paths = [write_input(f"dump{count}", make_comment_lines(count)) for count in (1, 2, 3)]
    ingest_files(paths, tmp_path / "forward")
    ingest_files(paths[::-1], tmp_path / "backward")
    assert read_stored_records(tmp_path / "forward").equals(
        read_stored_records(tmp_path / "backward")
    )


def test_large_part_is_split_into_ordered_record_files(ingest_content, data_directory, monkeypatch):
    monkeypatch.setattr(source, "HEAD_BYTES", 500)
    monkeypatch.setattr(source, "BLOCK_BYTES", 500)
    monkeypatch.setattr("subatlas_loaders.readers.json_records.LINES_PER_BATCH", 3)
    monkeypatch.setattr(parts, "BYTES_PER_RECORD_FILE", 400)
    ingest_content(make_comment_lines(30))

    assert len(Store(data_directory).list_record_files()) > 1
    assert read_stored_records(data_directory)["id"].to_list() == [
        f"t1_c{index}" for index in range(30)
    ]


def test_reingest_adds_text_omitted_by_no_text(write_input, data_directory):
    dump_path = write_input("dump", make_comment_lines(2) + TRUNCATED_LINE)
    ingest_files([dump_path], data_directory, keep_text=False)
    assert read_stored_records(data_directory)["text"].to_list() == [None, None]
    assert not contains_comment_text(data_directory)

    assert ingest_files([dump_path], data_directory).kept == 2
    assert read_stored_records(data_directory)["text"].to_list() == ["Go Bulls"] * 2
    assert len(list(Store(data_directory).directory.glob("*/*.parquet"))) == 1


@pytest.mark.parametrize(
    ("name", "comment_count"), [(None, 2), ("copy", 2), ("dump", 2), ("dump", 3)]
)
def test_no_text_removes_stored_text(write_input, data_directory, name, comment_count):
    dump_path = write_input("dump", make_comment_lines(2) + TRUNCATED_LINE)
    ingest_files([dump_path], data_directory)
    second_path = (
        write_input(name, make_comment_lines(comment_count) + TRUNCATED_LINE) if name else dump_path
    )
    ingest_files([second_path], data_directory, keep_text=False)
    assert (
        read_stored_records(data_directory)["text"].count(),
        read_stored_records(data_directory)["id"].n_unique(),
    ) == (0, comment_count)
    assert not contains_comment_text(data_directory)


@pytest.mark.parametrize(
    "content",
    [gzip.compress(make_comment_lines(1)), b"author,subreddit\nada,nba\n"],
    ids=["dump", "table"],
)
def test_ingest_reads_standard_input(data_directory, monkeypatch, content):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert ingest_files([Path("-")], data_directory, simulated=True).kept == 1
    assert [(part.source, part.simulated) for part in Store(data_directory).parts] == [("-", True)]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"", "is empty"),
        (gzip.compress(b""), "is empty"),
        (b"author,subreddit,count\n", "holds no records"),
        (
            make_comment_lines(1) + b"oops\noops\n",
            "is mostly malformed: 2 of 3 records, such as line 2",
        ),
        (b'{"name": "package"}\n', "has no author or subreddit"),
        (b'[\n  {"subreddit": "nba"},\n', "is not valid JSON from line 3"),
        (bytes(1000), "is not JSON, CSV or Parquet"),
        (b'author,subreddit\na,x\n"b,x\nc,x\n', "has a quote on line 3 that does not close"),
        (b"ada,nba,3\n", "has no author or subreddit column"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_file_leaves_store_unchanged(
    ingest_content, data_directory, content, expected_message
):
    ingest_content(make_comment_lines(2))
    contents_before = read_store_contents(data_directory)

    [failure] = ingest_content(content, name="bad").failures

    assert f"bad {expected_message}" in failure
    assert read_store_contents(data_directory) == contents_before


def test_directory_is_ingested_recursively(write_input, tmp_path, capsys):
    write_input("a/deep/part-0.json.gz", gzip.compress(make_comment_lines(2)))
    write_input("a/counts.txt", b"author,subreddit\nada,nba\n")
    write_input("a/RC_2020-01.zst", b"")
    write_input("a/README.md", b"Each author and subreddit.\n")
    write_input("a/_SUCCESS", b"")
    input_directory = tmp_path / "a"

    report = ingest_files([input_directory], input_directory / "data")

    assert report.kept == 3
    assert report.failures == [f"{input_directory / 'RC_2020-01.zst'} is empty."]
    assert f"Skipping {input_directory / 'README.md'}" in capsys.readouterr().err
    # The data directory is inside the input directory, and must not be read as input.
    assert ingest_files([input_directory], input_directory / "data").kept == 0


@pytest.mark.parametrize(
    ("name", "expected_message"), [("absent", "does not exist"), ("a", "holds no dumps")]
)
def test_invalid_path_raises_before_any_write(
    write_input, data_directory, tmp_path, name, expected_message
):
    write_input("a/package.json", b'{"name": "package"}\n')
    with pytest.raises(InvalidInputError, match=f"{name} {expected_message}"):
        ingest_files([write_input("good", make_comment_lines(1)), tmp_path / name], data_directory)
    assert not data_directory.exists()


def test_ingest_removes_stale_temporary_directory(ingest_content, write_input):
    temporary_path = write_input(f"data/store/{TEMPORARY_PREFIX}abc/records.parquet", b"partial")
    ingest_content(make_comment_lines(1))
    assert not temporary_path.parent.exists()


def test_ingest_raises_while_writer_lock_is_held(ingest_content, data_directory):
    with acquire_writer_lock(data_directory, "build"), pytest.raises(SubatlasError, match="in use"):
        ingest_content(make_comment_lines(1))


def test_opening_store_creates_no_files(data_directory):
    assert Store(data_directory).parts == []
    assert Store(data_directory).list_record_files() == []
    assert not data_directory.exists()


@pytest.mark.parametrize(
    ("manifest", "expected_message"), [(b'{"format": 99}', "Upgrade"), (b"{", "damaged")]
)
def test_unreadable_manifest_raises(ingest_content, write_input, manifest, expected_message):
    write_input("data/store/manifest.json", manifest)
    with pytest.raises(SubatlasError, match=expected_message):
        ingest_content(make_comment_lines(1))


def test_moved_file_is_reread_only_once(write_input, data_directory, capsys):
    ingest_files([write_input("old", make_comment_lines(3))], data_directory)
    moved_path = (data_directory.parent / "old").rename(data_directory.parent / "new")
    for expects_read in (True, False):
        capsys.readouterr()
        assert ingest_files([moved_path], data_directory).skipped == {"already ingested": 3}
        assert ("Reading" in capsys.readouterr().err) == expects_read


def test_dated_table_with_unknown_column_requires_count_mapping(ingest_content):
    [failure] = ingest_content(b"author,subreddit,date,visits\nada,nba,2024-01-01,50\n").failures
    assert "--column count=NAME" in failure
    assert ingest_content(b"Unnamed: 0,author,subreddit,date\n0,ada,nba,2024-01-01\n").kept == 1


def test_json_without_author_field_is_rejected(ingest_content):
    [failure] = ingest_content(b'{"subreddit": "nba", "id": "a", "body": "hello"}\n').failures
    assert "no author column" in failure
    assert ingest_content(b'{"author": "[deleted]", "subreddit": "nba", "id": "a"}\n').kept == 1

"""Ingest filters: by subreddit, user, period and sample, and the name lists that they take."""

import hashlib
import json
from datetime import datetime

import polars as pl
import pytest

from subatlas_loaders.common.errors import InvalidInputError
from subatlas_loaders.common.name_lists import read_names
from subatlas_loaders.common.period import Period
from subatlas_loaders.store.ingest import ingest_files
from subatlas_loaders.store.manifest import Store
from subatlas_loaders.store.record_filter import RecordFilter, compute_sample_mask
from tests.support.input_files import read_stored_records

START_TIMESTAMP = 1_672_531_200  # 2023-01-01
SECONDS_PER_DAY = 86_400
ROWS = [
    {
        "author": author,
        "subreddit": subreddit,
        "created_utc": START_TIMESTAMP + day * SECONDS_PER_DAY,
    }
    for author in ("Adaline", "bobby")
    for subreddit in ("NBA", "nfl")
    for day in (0, 0, 40)
]
NBA_FILTER = RecordFilter(subreddits=frozenset({"nba"}))
ADA_FILTER = RecordFilter(users=frozenset({"adaline"}))
JANUARY_FILTER = RecordFilter(period=Period(until=datetime(2023, 2, 1)))


@pytest.fixture(params=["dump", "comments", "counts"])
def input_path(request, tmp_path):
    """A file with the 12 `ROWS`: a JSON dump, a comment table or a count table."""
    path = tmp_path / "input"
    if request.param == "dump":
        rows = (row | {"id": f"c{index}", "body": "hello"} for index, row in enumerate(ROWS))
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        extra_columns = {"count": 2} if request.param == "counts" else {"body": "hello"}
        pl.DataFrame([row | extra_columns for row in ROWS]).write_csv(path)
    return path


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffsubreddit\r\nr/NBA\r\n\r\n/r/nfl/ # football\r\n",
        "https://www.reddit.com/r/nba/top/?t=all\nnfl\tfootball\n",
        'rank,subreddit\n1,"nba"\n2,nfl\n',
        "nba, nfl\n",
    ],
)
def test_name_list_accepts_common_file_formats(tmp_path, text):
    (tmp_path / "list").write_text(text)
    assert read_names(str(tmp_path / "list")) == {"nba", "nfl"}


@pytest.mark.parametrize("argument", ["missing.txt", "lists/sports", "two words"])
def test_invalid_name_list_raises(argument):
    with pytest.raises(InvalidInputError):
        read_names(argument)


def test_larger_sample_contains_smaller_sample():
    names = [f"User{index}" for index in range(2000)]
    small_mask = compute_sample_mask(names, 0.1, 0)
    large_mask = compute_sample_mask([name.lower() for name in names], 0.5, 0)
    assert 150 < small_mask.sum() < 250
    assert large_mask[small_mask].all()


def test_metadata_records_are_filtered_only_by_subreddit():
    records = pl.DataFrame(
        {"kind": "subreddit", "subreddit": ["nba", "nfl"], "author": None, "created_utc": None},
        schema_overrides={"author": pl.String, "created_utc": pl.Int64},
    )
    selected, _ = RecordFilter(
        NBA_FILTER.subreddits, ADA_FILTER.users, JANUARY_FILTER.period, 0.01
    ).filter_records(records)
    assert selected["subreddit"].to_list() == ["nba"]


def test_reingest_with_different_filter_adds_missing_records(input_path, data_directory):
    steps = [(NBA_FILTER, 6, 6), (ADA_FILTER, 3, 9), (NBA_FILTER, 0, 9), (JANUARY_FILTER, 2, 11)]
    for selection, added_count, stored_count in steps:
        report = ingest_files([input_path], data_directory, record_filter=selection)
        assert (report.records, report.kept, read_stored_records(data_directory).height) == (
            12,
            added_count,
            stored_count,
        )
        assert [(part.record_count, part.kept_count) for part in Store(data_directory).parts] == [
            (12, stored_count)
        ]
    assert "adaline" not in (data_directory / "store/manifest.json").read_text().lower()

    assert ingest_files([input_path], data_directory).kept == 1
    assert ingest_files([input_path], data_directory, record_filter=NBA_FILTER).kept == 0
    [part] = Store(data_directory).parts
    assert (part.kept_count, part.filters) == (12, {})
    assert part.sha256 == hashlib.sha256(input_path.read_bytes()).hexdigest()


def test_filter_matching_no_records_prints_warning(input_path, data_directory, capsys):
    report = ingest_files(
        [input_path], data_directory, record_filter=RecordFilter(users=frozenset({"nobody"}))
    )
    assert report.skipped == {"other user": 12}
    assert "kept nothing" in capsys.readouterr().err
    assert ingest_files([input_path], data_directory).kept == 12

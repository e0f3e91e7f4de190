"""Ingest of tables without ids, whose rows may duplicate records that are already stored."""

import gzip
import random
from collections import Counter
from pathlib import Path

import pytest

from subatlas_loaders.corpus import open_corpus
from subatlas_loaders.store.manifest import Store
from subatlas_loaders.store.record_filter import RecordFilter
from tests.support.input_files import make_comment, read_stored_records, to_json_lines

COUNT_TABLE_HEADER = "author,subreddit,count\n"
# The header and the row template of each kind of table.
TABLE_TEMPLATES = {
    "counts": (COUNT_TABLE_HEADER, "user{},nba,1\n"),
    "dated": ("author,subreddit,date\n", "user{},nba,2024-01-01\n"),
    "comments": ("author,subreddit,body\n", "ada,nba,words {}\n"),
    "json": ("", '{{"author": "ada", "subreddit": "nba", "body": "words {}"}}\n'),
}
START_TIMESTAMP = 1_672_531_200  # 2023-01-01
# 100 comments by 7 users, at distinct times within one day.
DUMP_RECORDS = [
    make_comment(
        f"c{index}",
        author=f"user{index % 7}",
        created_utc=START_TIMESTAMP + 61 * 59 * index % 80_000,
    )
    for index in range(100)
]

parametrize_table_kind = pytest.mark.parametrize("kind", TABLE_TEMPLATES)
# "input" is the default file name, so the first case overwrites the file that was ingested.
parametrize_file_name = pytest.mark.parametrize("name", ["input", "copy"])


def make_table(kind, row_indices) -> bytes:
    """Return a table of `kind` with one distinct row for each of `row_indices`."""
    header, row_template = TABLE_TEMPLATES[kind]
    return (header + "".join(map(row_template.format, row_indices))).encode()


def make_count_table(user_indices, get_count=lambda user_index: 1 + user_index % 4) -> bytes:
    rows = "".join(f"user{index},nba,{get_count(index)}\n" for index in user_indices)
    return (COUNT_TABLE_HEADER + rows).encode()


def serialize_without_ids(records) -> bytes:
    """Return `records` as JSON lines, without `id`, `link_id` and `parent_id`."""
    return to_json_lines(
        *({key: value for key, value in record.items() if "id" not in key} for record in records)
    )


def sum_stored_counts(data_directory: Path) -> int:
    return read_stored_records(data_directory)["count"].sum()


def count_corpus_comments(data_directory: Path) -> int:
    """Return the number of comments after the deduplication that a build applies."""
    paths = Store(data_directory).list_record_files()
    with open_corpus(
        paths, RecordFilter(), bot_names=[], scratch_directory=data_directory, memory_bytes=2**28
    ) as corpus:
        return corpus.subreddits["comment_count"].sum()


@parametrize_table_kind
@parametrize_file_name
def test_superset_table_replaces_stored_version(ingest_content, data_directory, kind, name):
    ingest_content(make_table(kind, range(3)))
    assert ingest_content(make_table(kind, range(8)), name).failures == []
    assert sum_stored_counts(data_directory) == 8
    assert len(list(Store(data_directory).directory.glob("*/"))) == 1


@parametrize_table_kind
def test_subset_or_recompressed_table_is_skipped(ingest_content, data_directory, kind):
    ingest_content(make_table(kind, range(4)))
    assert ingest_content(make_table(kind, range(3)), "older").skipped == {"already ingested": 3}
    assert ingest_content(gzip.compress(make_table(kind, range(4))), "compressed").kept == 0
    assert sum_stored_counts(data_directory) == 4


@parametrize_table_kind
@parametrize_file_name
def test_version_missing_stored_row_is_rejected(ingest_content, data_directory, kind, name):
    ingest_content(make_table(kind, range(4)))
    [failure] = ingest_content(make_table(kind, range(1, 6)), name).failures
    assert "1 of 4 would be lost" in failure
    assert sum_stored_counts(data_directory) == 4


@parametrize_table_kind
def test_disjoint_tables_are_summed_and_replaced_by_superset(ingest_content, data_directory, kind):
    ingest_content(make_table(kind, range(3)), "january")
    ingest_content(make_table(kind, range(3, 5)), "february")
    assert sum_stored_counts(data_directory) == 5
    ingest_content(make_table(kind, range(6)), "year")
    assert sum_stored_counts(data_directory) == 6
    assert len(Store(data_directory).parts) == 1


@parametrize_file_name
def test_increased_cumulative_counts_replace_stored_version(ingest_content, data_directory, name):
    old_table = make_table("counts", range(30))
    ingest_content(old_table)
    ingest_content(old_table.replace(b",1\n", b",2\n"), name)
    assert sum_stored_counts(data_directory) == 60


def test_union_does_not_replace_tables_that_share_row(ingest_content, data_directory):
    ingest_content(make_table("counts", [0, 1, 2]), "january")
    ingest_content(make_table("counts", [2, 3, 4]), "february")
    assert ingest_content(make_table("counts", range(5)), "both").kept == 0
    assert sum_stored_counts(data_directory) == 6


def test_overlapping_dated_table_is_rejected(ingest_content, data_directory):
    ingest_content(make_table("dated", range(10)), "spring")
    assert len(ingest_content(make_table("dated", range(7, 17)), "summer").failures) == 1
    assert sum_stored_counts(data_directory) == 10


def test_part_with_redacted_path_is_replaced_by_later_version(ingest_content, data_directory):
    ingest_content(f"{COUNT_TABLE_HEADER}ada,nba,5\n".encode())
    store = Store(data_directory)
    # Redacting the path twice must be the same as redacting it once.
    store.update_part(store.parts[0].redact_path().redact_path())
    ingest_content(f"{COUNT_TABLE_HEADER}ada,nba,6\n".encode())
    assert sum_stored_counts(data_directory) == 6
    assert "input" not in (store.directory / "manifest.json").read_text()


def test_table_with_tripled_row_count_replaces_stored_version(ingest_content, data_directory):
    ingest_content(make_table("counts", range(30)))
    ingest_content(make_table("counts", range(90)).replace(b",1\n", b",2\n"), "later")
    assert sum_stored_counts(data_directory) == 180


@pytest.mark.parametrize("shared_count", [3, 50, 90])
def test_shared_rows_are_rejected_without_add_overlapping(
    ingest_content, data_directory, shared_count
):
    ingest_content(make_count_table(range(100)), "first")
    second_table = make_count_table(range(100 - shared_count, 200))

    [failure] = ingest_content(second_table, "second").failures

    assert f"share {shared_count} rows" in failure
    assert "--add-overlapping" in failure
    assert ingest_content(second_table, "second", add_overlapping=True).kept == 100 + shared_count


def test_count_tables_of_same_users_in_two_periods_are_summed(ingest_content, data_directory):
    rng = random.Random(0)
    for name in ("january", "february"):
        user_indices = rng.sample(range(400), 300)
        assert (
            ingest_content(
                make_count_table(user_indices, lambda _: int(rng.paretovariate(1))), name
            ).kept
            == 300
        )


def test_same_pairs_on_consecutive_days_are_summed(ingest_content, data_directory):
    for day in (1, 2):
        rows = "".join(f"user{index},nba,2024-01-0{day}\n" for index in range(30))
        assert ingest_content(f"author,subreddit,date\n{rows}".encode(), f"day{day}").kept == 30


@pytest.mark.parametrize("step", [1, -1], ids=["forward", "reversed"])
@pytest.mark.parametrize(
    "contents",
    [
        [to_json_lines(*DUMP_RECORDS), serialize_without_ids(DUMP_RECORDS)],
        [to_json_lines(*DUMP_RECORDS[:70]), serialize_without_ids(DUMP_RECORDS[30:])],
        [serialize_without_ids(DUMP_RECORDS[:70]), serialize_without_ids(DUMP_RECORDS[30:])],
        [
            to_json_lines(*DUMP_RECORDS),
            serialize_without_ids(
                record | {"created_utc": "2023-01-01"} for record in DUMP_RECORDS
            ),
        ],
    ],
    ids=["all", "some", "neither has ids", "days only"],
)
def test_duplicate_without_id_is_counted_once(ingest_content, data_directory, contents, step):
    for file_index, content in enumerate(contents[::step]):
        assert ingest_content(content, f"file{file_index}").failures == []
    assert count_corpus_comments(data_directory) == 100


def test_distinct_comments_with_same_timestamp_are_both_counted(ingest_content, data_directory):
    ingest_content(to_json_lines(make_comment("c1")), "dump")
    ingest_content(serialize_without_ids([make_comment(), make_comment(body="Again")]), "scrape")
    assert count_corpus_comments(data_directory) == 2


def test_dump_ingested_after_its_export_is_counted_once(ingest_content, data_directory):
    comment_counts = Counter(record["author"] for record in DUMP_RECORDS)
    rows = "".join(f"{author},nba,{count}\n" for author, count in comment_counts.items())
    ingest_content(f'author,subreddit,"count"\n{rows}'.encode(), "activity.csv")

    [failure] = ingest_content(to_json_lines(*DUMP_RECORDS[:20]), "part").failures
    assert "overlaps the export" in failure
    assert ingest_content(to_json_lines(*DUMP_RECORDS), "whole").failures == []
    assert count_corpus_comments(data_directory) == 100


@pytest.mark.parametrize("step", [1, -1], ids=["forward", "reversed"])
@pytest.mark.parametrize("column", ["title", "body"])
def test_different_text_by_same_authors_is_not_duplicate(
    ingest_content, data_directory, column, step
):
    rows = "".join(f"user{index},nba,Something else\n" for index in range(40))
    dump = to_json_lines(*(make_comment(f"c{index}", author=f"user{index}") for index in range(60)))
    table = f"author,subreddit,{column}\n{rows}".encode()
    for file_index, content in enumerate([dump, table][::step]):
        ingest_content(content, f"file{file_index}")
    assert sum_stored_counts(data_directory) == 100


def test_few_shared_rows_with_count_one_are_not_overlap(ingest_content, data_directory):
    ingest_content(make_count_table(range(300), lambda _: 1), "january")
    assert ingest_content(make_count_table(range(280, 580), lambda _: 1), "february").kept == 300

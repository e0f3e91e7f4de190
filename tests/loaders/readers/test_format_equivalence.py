"""The same comments give the same graph in every format, order and split into files."""

import bz2
import gzip
import json
import lzma
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from subatlas_loaders.corpus import open_corpus
from subatlas_loaders.store.ingest import ingest_files
from subatlas_loaders.store.manifest import Store
from subatlas_loaders.store.record_filter import RecordFilter
from tests.support.input_files import (
    make_comment,
    to_csv,
    to_indexed_rows,
    to_json_array,
    to_json_lines,
    to_parquet,
    to_zst_block,
    zstd,
)

THREAD = [
    make_comment(
        f"kxmhme{number}",
        parent_id=f"t1_kxmhme{number - 1}" if number % 4 else "t3_p1",
        author=["ada", "null", "007", "Ada", "[deleted]"][number % 5],
        subreddit=["nba", "1911", "NaN"][number % 3],
        body='Two\nlines, "quoted" <é>',
    )
    for number in range(10)
]


def to_bigquery_record(record: dict) -> dict:
    return {"subreddit_id": "t5_x", "name": None} | {key: str(record[key]) for key in record}


def to_pushshift_api_record(record: dict) -> dict:
    kind, parent = record["parent_id"].split("_")
    return record | {"parent_id": int(parent, 36) if kind == "t1" else None}


def serialise_with_mixed_time_types(records: list[dict]) -> bytes:
    times = [1_500_000_000, "1500000000", 1_500_000_000.0]
    return to_json_lines(
        *(record | {"created_utc": times[index % 3]} for index, record in enumerate(records))
    )


def add_invalid_characters(records: list[dict]) -> list[dict]:
    return [record | {"body": "nul \0, half \ud83d"} for record in records]


SERIALISERS = {
    "lines": lambda records: to_json_lines(*records),
    "gzip": lambda records: gzip.compress(to_json_lines(*records)),
    "bzip2": lambda records: bz2.compress(to_json_lines(*records)),
    "xz": lambda records: lzma.compress(to_json_lines(*records)),
    "zstd": lambda records: zstd.compress(to_json_lines(*records)),
    "blocks": lambda records: b"".join(
        to_zst_block(to_indexed_rows(to_json_lines(record))) for record in records
    ),
    "array": lambda records: to_json_array(*records),
    "array on one line": lambda records: gzip.compress(json.dumps(records).encode()),
    "nonstandard array": lambda records: (
        b"\xef\xbb\xbf" + to_json_array(*add_invalid_characters(records))
    ),
    "nonstandard lines": lambda records: b"\0" + to_json_lines(*add_invalid_characters(records)),
    "changing types": serialise_with_mixed_time_types,
    "numeric parents": lambda records: to_json_lines(*map(to_pushshift_api_record, records)),
    "BigQuery JSON": lambda records: to_json_lines(*map(to_bigquery_record, records)),
    "BigQuery CSV": lambda records: gzip.compress(to_csv(list(map(to_bigquery_record, records)))),
    "joined CSV shards": lambda records: to_csv(records) + to_csv(records),
    "UTF-16": lambda records: to_csv(records).decode().encode("utf-16"),
    "compressed UTF-16": lambda records: gzip.compress(to_csv(records).decode().encode("utf-16")),
    "CR line ends": lambda records: to_json_lines(*records).replace(b"\n", b"\r"),
    "no line ends": lambda records: to_json_lines(*records).replace(b"\n", b""),
    "Parquet": to_parquet,
}


def build_graph(files: list[bytes]):
    """Ingest `files`, and return the graph's names and its two adjacency matrices as lists."""
    with TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        paths = [directory / str(number) for number in range(len(files))]
        for path, content in zip(paths, files, strict=True):
            path.write_bytes(content)
        report = ingest_files(paths, directory / "data")
        assert (report.failures, report.rejected) == ([], 0)
        record_paths = Store(directory / "data").list_record_files()
        with open_corpus(
            record_paths,
            RecordFilter(),
            bot_names=[],
            scratch_directory=directory,
            memory_bytes=2**28,
        ) as corpus:
            graph = corpus.build_graph()
    edges = (graph.commented_in, graph.interacted_with)
    return (
        list(graph.user_names),
        graph.subreddit_names,
        *(matrix.toarray().tolist() for matrix in edges),
    )


@pytest.fixture(scope="module")
def expected_graph():
    graph = build_graph([to_json_lines(*THREAD)])
    assert all(any(map(any, edges)) for edges in graph[2:])
    return graph


@pytest.mark.parametrize("format_name", SERIALISERS)
def test_each_format_yields_same_graph(expected_graph, format_name):
    assert build_graph([SERIALISERS[format_name](THREAD)]) == expected_graph


@st.composite
def draw_rearranged_files(draw) -> list[bytes]:
    """Draw `THREAD` shuffled, with duplicates, and split into files of random formats."""
    duplicates = draw(st.lists(st.sampled_from(THREAD), max_size=6))
    records = draw(st.permutations(THREAD + duplicates))
    boundaries = [
        0,
        *sorted(draw(st.sets(st.integers(1, len(records) - 1), max_size=3))),
        len(records),
    ]
    format_names = st.sampled_from(list(SERIALISERS))
    files = [
        SERIALISERS[draw(format_names)](records[start:end]) for start, end in pairwise(boundaries)
    ]
    return files + draw(st.lists(st.sampled_from(files), max_size=1))


@settings(derandomize=True, max_examples=15, deadline=None, database=None)
@given(files=draw_rearranged_files())
def test_split_shuffled_and_duplicated_files_yield_same_graph(expected_graph, files):
    assert build_graph(files) == expected_graph

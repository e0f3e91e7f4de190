"""On any input, a reader returns or raises `InvalidInputError`, in bounded time and memory."""

import json
import random
import subprocess
import sys
import time
from contextlib import suppress
from itertools import count, takewhile
from shutil import rmtree

import pytest

from subatlas.query.personal_export import count_export_activity
from subatlas.studies.evaluation.analogy_cases import read_analogy_cases
from subatlas_loaders.common.errors import InvalidInputError
from subatlas_loaders.store.ingest import ingest_files
from tests.support.input_files import (
    make_comment,
    to_csv,
    to_indexed_rows,
    to_json_array,
    to_json_lines,
    to_zip_archive,
    to_zst_block,
    zstd,
)

RECORDS = [make_comment(f"c{number}", parent_id=str(number)) for number in range(4)]
BLOCK_CONTENT = to_indexed_rows(to_json_lines(*RECORDS))
COMMENT_CSV = to_csv(RECORDS)
COUNT_CSV = b'author,subreddit,count,date\nada,nba,3,2024-02-01\nbo,"nfl",1,13/02/2024 10:00\n'
TOKENS = [
    *(bytes([byte]) for byte in b'\0\xff\n\r\t",;[]{}\\:/-.'),
    *(b"\xff\xfe", b"\xef\xbb\xbf", b"\\ud83d", b"null", b"1e999", b"9" * 30, b"[" * 2000),
    *("é".encode(), "\N{ARABIC-INDIC DIGIT THREE}".encode()),
]
MAX_SECONDS_PER_INPUT = 20


def read_dump(path):
    """Ingest `path` into a new store, and check that every record is accounted for."""
    data_directory = path.with_name("data")
    report = ingest_files([path], data_directory)
    assert report.records == report.kept + report.rejected + sum(report.skipped.values())
    rmtree(data_directory)


# Each case: the function that reads a path, valid content to mutate, and an encoder of the result.
READERS = {
    "json_lines": (read_dump, to_json_lines(*RECORDS), bytes),
    "to_json_array": (read_dump, to_json_array(*RECORDS), bytes),
    "zst_blocks": (read_dump, to_zst_block(BLOCK_CONTENT) * 2, bytes),
    "block_index": (read_dump, BLOCK_CONTENT, to_zst_block),
    "comment_table": (read_dump, COMMENT_CSV, bytes),
    "count_table": (read_dump, COUNT_CSV, bytes),
    "analogies": (read_analogy_cases, b"sub1,operation,sub2,resultsub\nnba,+,miami,heat\n", bytes),
    "export_zip": (count_export_activity, to_zip_archive({"comments.csv": COMMENT_CSV}), bytes),
    "export_table": (
        count_export_activity,
        COMMENT_CSV,
        lambda table: to_zip_archive({"posts.csv": table}),
    ),
}


def mutate_bytes(sample: bytes, seed: int) -> bytes:
    """Return `sample` with 1 to 4 random insertions, deletions or replacements."""
    rng = random.Random(seed)
    content = bytearray(sample)
    for _ in range(rng.randint(1, 4)):
        start = rng.randint(0, len(content))
        replacements = [b"", rng.randbytes(1), rng.choice(TOKENS), content[start:][:40] * 2]
        end = start + rng.choice([0, 0, 1, 1, 1, 1, 8, len(content)])
        content[start:end] = rng.choice(replacements)
    return bytes(content)


def run_fuzzer(reader, seeds, write_input):
    """Read one mutation for each of `seeds` with the case `reader` of `READERS`."""
    read, sample, encode = READERS[reader]
    for seed in seeds:
        content = mutate_bytes(sample, seed)
        start_time = time.monotonic()
        try:
            with suppress(InvalidInputError):
                read(write_input("input", encode(content)))
        except BaseException as error:
            error.add_note(f"seed {seed}: {content!r}")
            raise
        assert time.monotonic() - start_time < MAX_SECONDS_PER_INPUT, f"seed {seed} is slow"


@pytest.mark.parametrize("reader", READERS)
def test_reader_handles_mutated_input(reader, write_input):
    run_fuzzer(reader, range(20), write_input)


@pytest.mark.slow
@pytest.mark.parametrize("reader", READERS)
def test_reader_handles_mutated_input_for_one_minute(reader, write_input):
    deadline = time.monotonic() + 60
    run_fuzzer(reader, takewhile(lambda _: time.monotonic() < deadline, count()), write_input)


MEMORY_LIMITED_INGEST_SCRIPT = """
import json, pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (3 * 10**9, 3 * 10**9))
from subatlas_loaders.store.ingest import ingest_files
print(json.dumps(ingest_files([pathlib.Path(sys.argv[1])], pathlib.Path(sys.argv[2])).failures))
"""


@pytest.mark.slow
@pytest.mark.parametrize("prefix", [b'{"body": "', b'[{"body": "', b"author,subreddit\n"])
def test_gigabyte_line_fails_within_time_and_memory_limits(write_input, data_directory, prefix):
    path = write_input("line", zstd.compress(prefix) + zstd.compress(b"a" * 2**20) * 2**10)
    command = [sys.executable, "-c", MEMORY_LIMITED_INGEST_SCRIPT, path, data_directory]
    result = subprocess.run(command, capture_output=True, check=True, timeout=20)

    [failure] = json.loads(result.stdout)
    assert "64 MB" in failure

"""Reading JSON lines: compression, block boundaries and malformed lines."""

import bz2
import gzip
import lzma

import pytest

from subatlas_loaders.readers import source
from tests.support.input_files import (
    make_comment,
    make_comment_lines,
    read_rejected_rows,
    read_stored_records,
    to_json_lines,
    zstd,
)


def compress_like_pushshift(content: bytes) -> bytes:
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    return compressor.compress(content) + compressor.flush()


COMPRESSORS = [compress_like_pushshift, gzip.compress, bz2.compress, lzma.compress]


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_concatenated_streams_are_detected_by_content(ingest_content, compress):
    assert (
        ingest_content(compress(make_comment_lines(3)) + compress(make_comment_lines(2))).kept == 5
    )


@pytest.mark.parametrize("compress", COMPRESSORS)
@pytest.mark.parametrize("padding", [0, 10_000], ids=["truncated", "zero-padded torrent"])
def test_truncated_compressed_file_fails(ingest_content, compress, padding):
    compressed = compress(make_comment_lines(5000))
    report = ingest_content(compressed[: len(compressed) // 2] + bytes(padding))

    assert report.records == 0
    assert "input is truncated or corrupt" in report.failures[0]


def test_lines_and_characters_span_block_boundaries(ingest_content, data_directory, monkeypatch):
    monkeypatch.setattr(source, "HEAD_BYTES", 50)
    monkeypatch.setattr(source, "BLOCK_BYTES", 101)
    line = '{"id": "c", "author": "ada", "subreddit": "de", "body": "%s"}\n' % ("ü€" * 30)
    ingest_content((line * 4 + "\n" + "oops\n" + line.rstrip()).encode())

    assert read_stored_records(data_directory)["text"].to_list() == ["ü€" * 30] * 5
    assert [entry["line"] for entry in read_rejected_rows(data_directory)] == [6]


@pytest.mark.parametrize("line", [b'{"id": "c', b"[1]", b"null", b'{"body": "\xff"}', b"\0\0"])
def test_malformed_line_is_saved_with_line_number(ingest_content, data_directory, tmp_path, line):
    report = ingest_content(make_comment_lines(2) + b"\n" + line + b"\n" + make_comment_lines(1))

    assert (report.records, report.kept, report.rejected) == (4, 3, 1)
    assert read_rejected_rows(data_directory) == [
        {
            "file": str(tmp_path / "input"),
            "line": 4,
            "reason": "not UTF-8; see --encoding" if b"\xff" in line else "malformed line",
            "content": line.decode(errors="backslashreplace"),
        }
    ]


def test_blank_lines_count_for_line_numbers_only(ingest_content, data_directory):
    report = ingest_content(
        make_comment_lines(1) + b"\n \r\n" + to_json_lines(make_comment(created_utc="soon"))
    )

    assert report.records == 2
    assert [entry["line"] for entry in read_rejected_rows(data_directory)] == [4]


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + make_comment_lines(1),
        b"\0\0" + make_comment_lines(1),
        make_comment_lines(1).replace(b"\n", b"\r\n"),
        to_json_lines(make_comment(score=float("nan"))),
        to_json_lines(make_comment(body="half \ude00")),
        to_json_lines(make_comment(body="half \ud83d")),
    ],
    ids=["byte-order mark", "padding", "CRLF", "NaN", "low surrogate", "high surrogate"],
)
def test_nonstandard_json_record_is_kept(ingest_content, data_directory, content):
    ingest_content(content)
    assert read_stored_records(data_directory)["author"].to_list() == ["ada"]


def test_uncompressed_file_truncated_inside_record_fails(ingest_content):
    assert (
        "input ends in the middle of a record"
        in ingest_content(make_comment_lines(50)[:-20]).failures[0]
    )


def test_key_containing_tab_maps_to_field(ingest_content, data_directory):
    ingest_content(b'{"id": "a", "author": "ada", "subreddit": "nba", "parent\\tid": "t1_b"}\n')
    assert read_stored_records(data_directory)["parent_id"].to_list() == ["t1_b"]

"""Builders of small input files for ingest tests, and readers of the resulting store."""

import io
import json
import struct
import sys
import zipfile
from pathlib import Path

import polars as pl

from subatlas_loaders.store.manifest import REJECTED_FILE, Store

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


def make_comment(comment_id="c1", **overrides) -> dict:
    """Return a comment in Reddit's schema, with `overrides` in place of the default values."""
    return {
        "id": comment_id,
        "link_id": "t3_p1",
        "parent_id": "t3_p1",
        "author": "ada",
        "subreddit": "nba",
        "created_utc": 1_500_000_000,
        "score": 3,
        "body": "Go Bulls",
    } | overrides


def to_json_lines(*records: dict) -> bytes:
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def make_comment_lines(comment_count: int) -> bytes:
    """Return JSON lines of `comment_count` comments that differ only in their ids."""
    return to_json_lines(*(make_comment(f"c{number}") for number in range(comment_count)))


def to_json_array(*records: dict) -> bytes:
    return json.dumps(records, indent=2).encode()


def to_csv(rows: list[dict]) -> bytes:
    return pl.DataFrame(rows).write_csv().encode()


def to_parquet(rows: list[dict]) -> bytes:
    file = io.BytesIO()
    pl.DataFrame(rows).write_parquet(file)
    return file.getvalue()


def to_zst_block(content: bytes) -> bytes:
    """Compress `content` as one block of a `.zst_blocks` file."""
    frame = zstd.compress(content)
    return struct.pack("<I", len(frame)) + frame


def to_indexed_rows(lines: bytes) -> bytes:
    """Convert `lines` to the decompressed content of a `.zst_blocks` block: an index, then rows."""
    index = struct.pack("<I", len(lines.splitlines()))
    rows = b""
    for row in lines.splitlines():
        index += struct.pack("<II", len(rows), len(row))
        rows += row
    return index + rows


def to_zip_archive(content_by_name: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in content_by_name.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def read_stored_records(data_directory: Path) -> pl.DataFrame:
    """Return every record of the store in `data_directory`."""
    return pl.read_parquet(Store(data_directory).list_record_files())


def read_rejected_rows(data_directory: Path) -> list[dict]:
    """Return the rejected rows of the only part in `data_directory`, by line number."""
    store = Store(data_directory)
    [part] = store.parts
    lines = (store.get_part_directory(part) / REJECTED_FILE).read_text().splitlines()
    return sorted(map(json.loads, lines), key=lambda entry: entry["line"])


def read_store_contents(data_directory: Path) -> dict[Path, bytes | None]:
    """Return the bytes of each file of the store in `data_directory`, and None for directories."""
    paths = Store(data_directory).directory.rglob("*")
    return {path: path.read_bytes() if path.is_file() else None for path in paths}

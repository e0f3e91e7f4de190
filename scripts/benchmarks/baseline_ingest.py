"""The baselines of `ingest.py`: decompress a dump, or convert it to Parquet with DuckDB."""

import argparse
import fcntl
import os
import sys
from collections.abc import Iterator
from threading import Thread

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

PIPE_BUFFER_BYTES = 2**20
LONG_WINDOW_OPTIONS: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}

# Like `subatlas ingest`, keep every record, but drop the text of deleted and removed comments.
CONVERT_SQL = """
COPY (
    SELECT * EXCLUDE (body, _meta), CASE
        WHEN _meta.was_deleted_later OR body IN ('[deleted]', '[removed]') THEN NULL ELSE body
    END AS body
    FROM read_json($pipe_path, format = 'newline_delimited', columns = {
        id: 'TEXT', parent_id: 'TEXT', link_id: 'TEXT', author: 'TEXT', subreddit: 'TEXT',
        created_utc: 'DOUBLE', score: 'BIGINT', body: 'TEXT',
        _meta: 'STRUCT(was_deleted_later BOOLEAN)'
    })
) TO $output_path (FORMAT parquet, COMPRESSION zstd)
"""


def iter_decompressed_blocks(dump_path: str) -> Iterator[bytes]:
    with zstd.open(dump_path, options=LONG_WINDOW_OPTIONS) as dump_file:
        while block := dump_file.read1(PIPE_BUFFER_BYTES):
            yield block


def convert_to_parquet(dump_path: str, output_path: str) -> None:
    """Convert the `.zst` dump at `dump_path` to a Parquet file at `output_path`.

    DuckDB rejects a 2 GiB zstd window, so a thread decompresses into a pipe that DuckDB reads.
    """
    import duckdb  # Imported here, so that the timing of decompression alone excludes it.

    read_descriptor, write_descriptor = os.pipe()
    fcntl.fcntl(write_descriptor, fcntl.F_SETPIPE_SZ, PIPE_BUFFER_BYTES)

    def write_to_pipe() -> None:
        with os.fdopen(write_descriptor, "wb") as pipe:
            pipe.writelines(iter_decompressed_blocks(dump_path))

    Thread(target=write_to_pipe, daemon=True).start()
    parameters = {"pipe_path": f"/dev/fd/{read_descriptor}", "output_path": output_path}
    duckdb.execute(CONVERT_SQL, parameters)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dump", help="a .zst file of JSON lines")
    parser.add_argument("output", nargs="?", help="the Parquet file; omit it to only decompress")
    arguments = parser.parse_args()
    if arguments.output:
        convert_to_parquet(arguments.dump, arguments.output)
    else:
        print(sum(map(len, iter_decompressed_blocks(arguments.dump))), "bytes")


if __name__ == "__main__":
    main()

"""Count users, subreddits, comments and memberships with DuckDB alone.

.venv/bin/python scripts/benchmarks/check_counts.py DIRECTORY

The counts should equal those of `subatlas status` after a build from the same files.
"""

import argparse
from pathlib import Path

import duckdb

COUNTS_SQL = """
SELECT count(DISTINCT author) AS users, count(DISTINCT subreddit) AS subreddits,
    sum(comments)::BIGINT AS comments, count(*) AS commented_in
FROM (SELECT author, subreddit, count(*) AS comments FROM read_parquet(?)
      WHERE author <> '[deleted]' AND NOT starts_with(subreddit, 'u_') GROUP BY ALL)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="a directory written by large_input.py")
    parquet_glob = str(parser.parse_args().directory / "*.parquet")
    with duckdb.connect(config={"memory_limit": "14GB"}) as connection:
        connection.execute("SET enable_progress_bar = false; SET preserve_insertion_order = false")
        print(connection.execute(COUNTS_SQL, [parquet_glob]).df().iloc[0].to_dict())


if __name__ == "__main__":
    main()

"""The baseline of `scale.py`: aggregate Parquet files with DuckDB, and fit implicit's ALS."""

import argparse
from pathlib import Path

import duckdb
from baseline_als import fit_als
from scipy.sparse import csr_array

AGGREGATE_SQL = """
CREATE TABLE pairs AS
    SELECT author, subreddit, count(*) AS comment_count FROM read_parquet(?)
    WHERE author <> '[deleted]' GROUP BY ALL
"""
COORDINATES_SQL = """
SELECT (dense_rank() OVER (ORDER BY author) - 1)::INTEGER AS user_index,
    (dense_rank() OVER (ORDER BY subreddit) - 1)::INTEGER AS subreddit_index, comment_count::FLOAT
FROM pairs
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="a directory written by large_input.py")
    parquet_glob = str(parser.parse_args().directory / "*.parquet")
    with duckdb.connect() as connection:
        connection.execute(AGGREGATE_SQL, [parquet_glob])
        columns = connection.sql(COORDINATES_SQL).fetchnumpy()
    user_indices, subreddit_indices, comment_counts = columns.values()
    fit_als(csr_array((comment_counts, (user_indices, subreddit_indices))))


if __name__ == "__main__":
    main()

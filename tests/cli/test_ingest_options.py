"""The `--column` option of `ingest` reaches the readers."""

import pytest
from typer.testing import CliRunner

from subatlas import BadQuestion
from subatlas.cli import app
from tests.support.input_files import read_stored_records


def run_ingest_command(table_path, data_directory, *columns):
    """Run `subatlas ingest` with one `--column` for each of `columns`."""
    options = [f"--column={column}" for column in columns]
    return CliRunner().invoke(
        app, ["ingest", str(table_path), f"--data={data_directory}", *options]
    )


def test_column_option_maps_fields_by_position(write_input, data_directory):
    result = run_ingest_command(
        write_input("t", b"1970-01-02,ada,nba\n"),
        data_directory,
        "date=1",
        "author=2",
        "subreddit=3",
    )

    assert result.exit_code == 0
    assert read_stored_records(data_directory).select(
        "created_utc", "author", "subreddit"
    ).rows() == [(86400, "ada", "nba")]


@pytest.mark.parametrize("columns", [["author"], ["colour=1"], ["count=1", "count=2"]])
def test_invalid_column_mapping_is_usage_error(write_input, data_directory, columns):
    assert isinstance(
        run_ingest_command(write_input("t", b""), data_directory, *columns).exception, BadQuestion
    )

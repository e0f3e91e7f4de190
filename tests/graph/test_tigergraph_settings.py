"""The TigerGraph timeout settings, and the upgrade from the setting that they replaced."""

import json
from pathlib import Path

import pytest

from subatlas.settings import load_settings
from subatlas_loaders.common.errors import SubatlasError
from subatlas_loaders.tigergraph.connection import open_connection
from subatlas_loaders.tigergraph.server import TigerGraphError
from tests.support.factories import make_count_table, make_two_clusters_table
from tests.support.fake_tigergraph import faults
from tests.support.fake_tigergraph.server import run_fake_tigergraph


def test_startup_timeout_is_read_from_environment(monkeypatch):
    monkeypatch.setenv("SUBATLAS_TIGERGRAPH_STARTUP_TIMEOUT", "7")
    assert load_settings().to_tigergraph_server().startup_timeout_seconds == 7


def test_query_timeout_applies_to_queries_only():
    with run_fake_tigergraph() as fake_server:
        settings = load_settings(tigergraph_query_timeout=1.5)
        timeout_seconds = settings.to_tigergraph_server().query_timeout_seconds
        connection = open_connection(
            fake_server.make_client_settings(query_timeout_seconds=timeout_seconds)
        )
        fake_server.inject_fault("census", faults.send_query_timeout)
        with pytest.raises(TigerGraphError, match="SUBATLAS_TIGERGRAPH_QUERY_TIMEOUT"):
            connection.run_query("census")
    assert fake_server.find_requests("census")[-1].headers["gsql-timeout"] == "1500"
    assert int(fake_server.find_requests("statements")[-1].headers["gsql-timeout"]) >= 3_600_000


@pytest.mark.parametrize("timeout_seconds", [0, -1, "inf"])
def test_invalid_query_timeout_is_rejected(timeout_seconds):
    with pytest.raises(SubatlasError, match="tigergraph_query_timeout"):
        load_settings(tigergraph_query_timeout=timeout_seconds)


def test_removed_setting_in_file_is_rejected(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    Path("subatlas.toml").write_text("tigergraph_patience = 300")
    with pytest.raises(SubatlasError, match=r"tigergraph_patience.*tigergraph_startup_timeout"):
        load_settings()


def test_removed_setting_in_environment_is_rejected(monkeypatch):
    monkeypatch.setenv("SUBATLAS_TIGERGRAPH_PATIENCE", "300")
    with pytest.raises(SubatlasError, match=r"tigergraph_patience.*tigergraph_startup_timeout"):
        load_settings()


def test_snapshot_that_records_removed_setting_opens_and_updates(run_cli):
    Path("first.csv").write_text(make_two_clusters_table())
    Path("second.csv").write_text(make_count_table([("newcomer", "sourdough", 12)]))
    assert run_cli("ingest", "first.csv").status == 0
    assert run_cli("build", "--only", "jaccard").status == 0
    (manifest_path,) = Path("subatlas-data/snapshots").glob("*/manifest.json")
    manifest = json.loads(manifest_path.read_text())
    manifest["settings"]["tigergraph_patience"] = 300
    manifest_path.write_text(json.dumps(manifest))

    assert run_cli("recommend", "ada", "--model", "jaccard").status == 0
    assert run_cli("update", "second.csv").status == 0
    assert run_cli("recommend", "newcomer", "--model", "jaccard").status == 0

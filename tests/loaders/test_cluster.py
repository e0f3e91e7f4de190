"""`subatlas ingest --cluster` on a loopback Dask cluster, with worker and scheduler failures."""

import gzip
import os
import signal
import socket
import sys
import time
from pathlib import Path

import pytest
from distributed import Client

from subatlas_loaders.common.files import TEMPORARY_PREFIX
from subatlas_loaders.store.manifest import Store
from tests.support.dask_cluster import start_loopback_cluster
from tests.support.input_files import make_comment_lines, read_stored_records


@pytest.fixture(scope="module")
def dask_client():
    """A client of a cluster with two workers."""
    with start_loopback_cluster(2) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


def test_worker_without_store_access_reports_error(dask_client, run_cli, write_input, monkeypatch):
    def run_without_shared_disk(client, function, directory, mode):
        return original_run(client, function, directory / "not-shared", mode)

    original_run = Client.run
    monkeypatch.setattr(Client, "run", run_without_shared_disk)
    dump_path = write_input("dump", make_comment_lines(1))
    outcome = run_cli("ingest", dump_path, "--cluster", dask_client.scheduler.address)
    assert outcome.status == 1
    assert "cannot write in" in outcome.err


def test_killed_worker_gives_same_result_as_local_ingest(
    dask_client, run_cli, write_input, tmp_path
):
    def install_crash_hook(marker_path: Path):
        """Make the worker that runs this kill itself after it writes its next part."""
        from subatlas_loaders.store import parts

        original_write_part = parts._write_part

        def write_part_and_crash(*arguments):
            try:
                original_write_part(*arguments)
            finally:
                marker_path.touch()
                os.kill(os.getpid(), signal.SIGKILL)

        parts._write_part = write_part_and_crash

    for count in range(10, 16):
        write_input(f"dumps/RC_{count}", make_comment_lines(count) + b"not JSON\n")
    # An empty file, a duplicate of RC_15 and a truncated file.
    write_input("dumps/RC_16", b"")
    write_input("dumps/RC_17", make_comment_lines(15) + b"not JSON\n")
    write_input("dumps/RC_18", gzip.compress(make_comment_lines(20))[:-9])
    worker_address = min(dask_client.nthreads())
    dask_client.run(install_crash_hook, tmp_path / "killed", workers=[worker_address])

    command = ("ingest", "dumps", "--json", "--data")
    local = run_cli(*command, "local")
    remote = run_cli(*command, "remote", "--cluster", dask_client.scheduler.address)

    assert (tmp_path / "killed").exists()
    assert (remote.status, remote.out) == (local.status, local.out)
    assert "dumps/RC_16 " in remote.err
    assert remote.err.count("is truncated") == 1
    assert read_stored_records(Path("remote")).equals(read_stored_records(Path("local")))
    assert Store(Path("remote")).find_part("dumps/RC_10") == Store(Path("local")).find_part(
        "dumps/RC_10"
    )
    assert not list(Path("remote").rglob(f"{TEMPORARY_PREFIX}*"))


def test_workers_are_required_only_for_new_files(run_cli, write_input, monkeypatch):
    monkeypatch.setattr("subatlas_loaders.cluster.CONNECT_TIMEOUT_SECONDS", 1)
    ingested_path = write_input("known", make_comment_lines(1))
    new_path = write_input("new", make_comment_lines(2))
    run_cli("ingest", ingested_path)
    with start_loopback_cluster(0) as cluster:
        assert not run_cli("ingest", ingested_path, "--cluster", cluster.scheduler_address).status
        outcome = run_cli("ingest", new_path, "--cluster", cluster.scheduler_address)
    assert outcome.status == 1
    assert "has no workers" in outcome.err


@pytest.mark.parametrize(
    ("lost_component", "expected_message"),
    [("workers", "has had no workers"), ("scheduler", "Lost the cluster")],
)
def test_lost_workers_or_scheduler_reports_error(
    run_cli, write_input, monkeypatch, lost_component, expected_message
):
    def submit_with_failure(client, *arguments, **options):
        if lost_component == "workers":
            cluster.scale(0)
            while client.nthreads():
                time.sleep(0.05)
            return original_submit(client, *arguments, **options)
        future = original_submit(client, time.sleep, 1)
        cluster.close()
        return future

    original_submit = Client.submit
    monkeypatch.setattr(Client, "submit", submit_with_failure)
    monkeypatch.setattr("subatlas_loaders.cluster.NO_WORKERS_TIMEOUT_SECONDS", 0.2)
    monkeypatch.setattr("subatlas_loaders.cluster.CONNECT_TIMEOUT_SECONDS", 1)
    with start_loopback_cluster(1) as cluster:
        dump_path = write_input("dump", make_comment_lines(1))
        outcome = run_cli("ingest", dump_path, "--cluster", cluster.scheduler_address)
    assert outcome.status == 1
    assert expected_message in outcome.err
    assert not Store(Path("subatlas-data")).parts


@pytest.mark.parametrize("address", ["", "tcp://127.0.0.1:port", "tls://127.0.0.1:1"])
def test_malformed_address_reports_error(run_cli, write_input, address):
    outcome = run_cli("ingest", write_input("dump", make_comment_lines(1)), "--cluster", address)
    assert outcome.status == 1
    assert "like tcp://HOST:8786" in outcome.err


@pytest.fixture
def unreachable_address():
    """A loopback address whose port is bound but not listening, so connections are refused."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield f"tcp://127.0.0.1:{bound_socket.getsockname()[1]}"


def test_unreachable_scheduler_reports_error(
    run_cli, write_input, unreachable_address, monkeypatch
):
    monkeypatch.setattr("subatlas_loaders.cluster.CONNECT_TIMEOUT_SECONDS", 0.2)
    outcome = run_cli(
        "ingest", write_input("dump", make_comment_lines(1)), "--cluster", unreachable_address
    )
    assert outcome.status == 1
    assert "Cannot reach a Dask scheduler" in outcome.err


def test_standard_input_is_rejected(run_cli, unreachable_address):
    outcome = run_cli("ingest", "-", "--cluster", unreachable_address)
    assert outcome.status == 1
    assert "cannot read standard input" in outcome.err


def test_missing_dask_error_names_cluster_extra(
    run_cli, write_input, unreachable_address, monkeypatch
):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, "subatlas_loaders.cluster", raising=False)
    outcome = run_cli(
        "ingest", write_input("dump", make_comment_lines(1)), "--cluster", unreachable_address
    )
    assert outcome.status == 1
    assert "subatlas[cluster]" in outcome.err

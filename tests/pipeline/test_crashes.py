"""Fault injection: a killed, interrupted or out-of-space writer loses and duplicates no data."""

import errno
import itertools
import multiprocessing
import os
import random
import signal
import sys
from shutil import copytree

import duckdb
import polars as pl
import pytest

from subatlas import cli
from subatlas.pipeline import build as build_module
from subatlas.pipeline.build import build_snapshot
from subatlas.settings import Settings
from subatlas.snapshot.repository import SnapshotRepository
from subatlas_loaders.store.manifest import Store
from tests.support.factories import AtlasWrapper, create_test_store, make_count_table
from tests.support.forgetting import (
    FAST_BUILD_ARGUMENTS,
    FAST_PLAN,
    FORGOTTEN_USER,
    FORGOTTEN_USER_RECORDS,
    OTHER_USER_RECORDS,
    find_files_with_name,
)

WRITER_COMMANDS = ("ingest", "build", "forget")
# The audit events that can modify the file system.
WRITE_AUDIT_EVENTS = {"os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.link", "open"}
NO_SPACE_MESSAGE = os.strerror(errno.ENOSPC)

# The fork server has imported the libraries but started none of their threads, so a fork is safe.
FORK_CONTEXT = multiprocessing.get_context("forkserver")
FORK_CONTEXT.set_forkserver_preload(
    [__name__, "subatlas.graph.embedded", "subatlas.operations.forget"]
)


def send_sigkill():
    os.kill(os.getpid(), signal.SIGKILL)


def send_sigint():
    signal.raise_signal(signal.SIGINT)


def raise_disk_full():
    raise OSError(errno.ENOSPC, NO_SPACE_MESSAGE)


def run_with_fault(arguments, data_directory, fault, fault_event_number, shared_event_count):
    """Run the command `arguments` in this child process, and call `fault` at one file event.

    Events are numbered from 1, and `shared_event_count` reports their count to the parent.
    """
    event_numbers = itertools.count(1)

    def handle_audit_event(event, event_arguments):
        if event not in WRITE_AUDIT_EVENTS:
            return
        path = str(event_arguments[0])
        # Reading arrays is frequent and changes nothing.
        is_read = event == "open" and not event_arguments[2] & (os.O_WRONLY | os.O_RDWR)
        # Deleting a directory tree uses relative paths.
        is_data_path = path.startswith(str(data_directory)) or not path.startswith("/")
        if path and is_data_path and not is_read:
            shared_event_count.value = next(event_numbers)
            if shared_event_count.value == fault_event_number:
                fault()

    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.argv = ["subatlas", *map(str, arguments), "--data", str(data_directory)]
    sys.addaudithook(handle_audit_event)
    cli.main()


def run_child(arguments, data_directory, fault=None, fault_event_number=0):
    """Call `run_with_fault` in a child process. Return its exit status and its file event count."""
    shared_event_count = FORK_CONTEXT.RawValue("i")
    child = FORK_CONTEXT.Process(
        target=run_with_fault,
        args=(arguments, data_directory, fault, fault_event_number, shared_event_count),
    )
    child.start()
    child.join()
    return child.exitcode, shared_event_count.value


def prepare_command(writer, directory):
    """Return the arguments of the command `writer`, and its initial data directory."""
    inputs = (
        OTHER_USER_RECORDS + FORGOTTEN_USER_RECORDS,
        make_count_table([(FORGOTTEN_USER, "nba", 5), ("ada", "nba", 3)]),
    )
    data_directory = create_test_store(directory, *inputs)
    if writer == "ingest":
        empty_directory = directory / "empty"
        empty_directory.mkdir()
        return ["ingest", directory / "input-0", directory / "input-1"], empty_directory
    for _ in range(3 if writer == "build" else 2):  # A fourth snapshot prunes the first.
        build_snapshot(Settings(data=data_directory), FAST_PLAN)
    arguments = (
        ["build", *FAST_BUILD_ARGUMENTS] if writer == "build" else ["forget", FORGOTTEN_USER]
    )
    return arguments, data_directory


def describe_state(data_directory):
    """Return the contents of `data_directory` that do not depend on the time of the run."""
    store = Store(data_directory)
    repository = SnapshotRepository(data_directory)
    return {
        "parts": store.parts,
        "store_entries": sorted(path.name for path in store.directory.iterdir()),
        "records": [pl.read_parquet(file).rows() for file in store.list_record_files()],
        "snapshot_counts": [
            AtlasWrapper(path).snapshot.manifest.counts for path in repository.list_snapshots()
        ],
        "is_newest_current": not repository.list_snapshots()
        or repository.get_current() == repository.list_snapshots()[-1],
        "temporary_paths": list(data_directory.rglob(".unfinished-*")),
        "files_with_forgotten_name_count": len(find_files_with_name(data_directory)),
    }


@pytest.mark.parametrize("writer", WRITER_COMMANDS)
@pytest.mark.parametrize(
    "faults",
    [
        pytest.param([send_sigkill, send_sigint, raise_disk_full], id="sample"),
        pytest.param(
            [send_sigkill] * 20 + [send_sigint, raise_disk_full] * 2,
            id="all",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_rerun_after_fault_matches_fault_free_run(writer, faults, tmp_path, run_cli):
    expected_statuses = {
        send_sigkill: [-signal.SIGKILL],
        send_sigint: [130],
        raise_disk_full: [0, 1],  # Creating a directory that already exists needs no space.
    }
    arguments, initial_directory = prepare_command(writer, tmp_path)
    reference_directory = copytree(initial_directory, tmp_path / "reference")
    status, event_count = run_child(arguments, reference_directory)
    assert status == 0
    event_numbers = random.Random(writer).sample(range(1, event_count + 1), len(faults))
    for fault, event_number in zip(faults, event_numbers, strict=True):
        data_directory = copytree(initial_directory, tmp_path / f"{fault.__name__}-{event_number}")
        status, _ = run_child(arguments, data_directory, fault, event_number)
        assert status in expected_statuses[fault]
        if writer != "ingest":
            AtlasWrapper(
                SnapshotRepository(data_directory).get_current()
            )  # The snapshot must still open.
        assert run_cli(*arguments, "--data", data_directory).status == 0
        assert describe_state(data_directory) == describe_state(reference_directory), (
            data_directory.name
        )


@pytest.mark.parametrize(
    ("error", "expected_status", "expected_message"),
    [
        (KeyboardInterrupt(), 130, "Interrupted"),
        (RuntimeError("Query interrupted"), 130, "Interrupted"),
        (OSError(errno.ENOSPC, NO_SPACE_MESSAGE), 1, "disk is full"),
        (OSError("4096 requested and 12 written"), 1, "disk is full"),
        (
            duckdb.IOException(f'Could not write file "spill": {NO_SPACE_MESSAGE}'),
            1,
            "disk is full",
        ),
        (
            pl.exceptions.ComputeError(f"parquet: {NO_SPACE_MESSAGE} (os error 28)"),
            1,
            "disk is full",
        ),
    ],
)
def test_cli_error_prints_single_line(
    run_cli, monkeypatch, error, expected_status, expected_message
):
    def raise_error(*_):
        raise error

    monkeypatch.setattr(build_module, build_snapshot.__name__, raise_error)
    result = run_cli("build")
    assert result.status == expected_status
    assert expected_message in result.err
    assert len(result.err.strip().splitlines()) == 1

"""Checking in advance that a build or an update fits in memory and on disk.

The estimates cover only what grows with the data.
"""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import ByteSize

from subatlas.pipeline.steps import BuildStep
from subatlas.pipeline.storage import get_memory_budget
from subatlas.pipeline.totals import ActivityTotals
from subatlas.settings import Settings
from subatlas_loaders.common.errors import SubatlasError
from subatlas_loaders.store.manifest import Store
from subatlas_loaders.store.record_filter import RecordFilter

# The cost of the aggregation that every build runs, as measured on 350 million records.
BASE_MEMORY_BYTES_PER_RECORD = 14
BASE_DISK_BYTES_PER_RECORD = 42


class UpdateCost(NamedTuple):
    """The bytes that `update` needs to sum its terms and write the result."""

    bytes_per_user: int
    bytes_per_activity_entry: int
    bytes_per_reply_entry: int

    def estimate_bytes(self, totals: ActivityTotals) -> int:
        """Return the cost of one term with `totals`."""
        reply_entry_count = totals.replies.counts.nnz if totals.replies else 0
        return int(
            self.bytes_per_user * len(totals.users.names)
            + self.bytes_per_activity_entry * totals.activity.counts.nnz
            + self.bytes_per_reply_entry * reply_entry_count
        )


UPDATE_MEMORY_COST = UpdateCost(150, 64, 24)
UPDATE_DISK_COST = UpdateCost(20, 12, 8)


def estimate_record_count(store: Store, record_filter: RecordFilter) -> int | None:
    """Estimate how many records of `store` match `record_filter`.

    Returns None for a filter on dates or subreddits, whose selectivity is unknown in advance.
    """
    if record_filter.period.is_bounded or record_filter.subreddits is not None:
        return None
    return int(sum(part.kept_count for part in store.parts) * record_filter.sample_fraction)


def check_build_resources(
    record_count: int, build_steps: Sequence[BuildStep], settings: Settings, directory: Path
) -> None:
    """Raise `SubatlasError` if `build_steps` on `record_count` records exceed memory or disk.

    The free disk space is that of `directory`. The message names the steps to skip.
    """
    memory_bytes = _estimate_memory_bytes(record_count, build_steps)
    memory_budget = get_memory_budget(settings)
    if memory_bytes > memory_budget:
        oversized_names = [
            build_step.name
            for build_step in build_steps
            if record_count * build_step.memory_bytes_per_record > memory_budget
        ]
        base_fits = _estimate_memory_bytes(record_count, ()) <= memory_budget
        raise SubatlasError(
            f"This build needs about {_format_bytes(memory_bytes)} of memory, and may use "
            f"{_format_bytes(memory_budget)}. Raise the `memory` setting, or "
            f"{_format_remedy(oversized_names, base_fits)}."
        )

    disk_bytes = _estimate_disk_bytes(record_count, build_steps)
    free_bytes = shutil.disk_usage(directory).free
    if disk_bytes > free_bytes:
        step_bytes = {
            build_step.name: record_count * build_step.disk_bytes_per_record
            for build_step in build_steps
        }
        step_names = _choose_steps_to_skip(step_bytes, disk_bytes - free_bytes)
        base_fits = _estimate_disk_bytes(record_count, ()) <= free_bytes
        raise SubatlasError(
            f"This build needs about {_format_bytes(disk_bytes)} of disk, and "
            f"{_format_bytes(free_bytes)} is free. Free disk space, or "
            f"{_format_remedy(step_names, base_fits)}."
        )


def check_update_aggregation(
    record_count: int, build_steps: Sequence[BuildStep], settings: Settings, directory: Path
) -> None:
    """Raise `SubatlasError` if `update` cannot run `build_steps` on `record_count` records."""
    memory_bytes = _estimate_memory_bytes(record_count, build_steps)
    disk_bytes = _estimate_disk_bytes(record_count, build_steps)
    _check_update_resources(memory_bytes, disk_bytes, settings, directory)


def check_update_totals(
    term_totals: Sequence[ActivityTotals], settings: Settings, directory: Path
) -> None:
    """Raise `SubatlasError` if `update` cannot sum `term_totals` in memory and write the result."""
    memory_bytes = sum(map(UPDATE_MEMORY_COST.estimate_bytes, term_totals))
    disk_bytes = sum(map(UPDATE_DISK_COST.estimate_bytes, term_totals))
    _check_update_resources(memory_bytes, disk_bytes, settings, directory)


def _estimate_memory_bytes(record_count: int, build_steps: Sequence[BuildStep]) -> int:
    """Return the peak memory. Steps run one after another, so it is their maximum."""
    step_costs = [build_step.memory_bytes_per_record for build_step in build_steps]
    return record_count * max([BASE_MEMORY_BYTES_PER_RECORD, *step_costs])


def _estimate_disk_bytes(record_count: int, build_steps: Sequence[BuildStep]) -> int:
    """Return the disk space, which is the sum over the steps."""
    step_costs = [build_step.disk_bytes_per_record for build_step in build_steps]
    return record_count * (BASE_DISK_BYTES_PER_RECORD + sum(step_costs))


def _check_update_resources(
    memory_bytes: int, disk_bytes: int, settings: Settings, directory: Path
) -> None:
    memory_budget = get_memory_budget(settings)
    if memory_bytes > memory_budget:
        raise SubatlasError(
            f"This update needs about {_format_bytes(memory_bytes)} of memory, and may use "
            f"{_format_bytes(memory_budget)}. Raise the `memory` setting, or run "
            "`subatlas build`, which can skip steps."
        )
    free_bytes = shutil.disk_usage(directory).free
    if disk_bytes > free_bytes:
        raise SubatlasError(
            f"This update needs about {_format_bytes(disk_bytes)} of disk, and "
            f"{_format_bytes(free_bytes)} is free. Free disk space, and run `subatlas update` "
            "again."
        )


def _choose_steps_to_skip(step_bytes: Mapping[str, int], excess_bytes: int) -> list[str]:
    """Choose steps, largest first, until their `step_bytes` sum to at least `excess_bytes`."""
    # `comments` comes first: it needs most of the work of `replies`, even if that is skipped.
    candidates = sorted(step_bytes, key=lambda name: (name != "comments", -step_bytes[name]))
    step_names = []
    for name in candidates:
        if excess_bytes <= 0:
            break
        step_names.append(name)
        excess_bytes -= step_bytes[name]
    return step_names


def _format_remedy(step_names: Sequence[str], base_fits: bool) -> str:
    """Advise skipping `step_names` if `base_fits`, the aggregation alone. Else advise a sample."""
    if not base_fits:
        return "build from a sample of the users with --sample"
    return "add " + " ".join(f"--skip {name}" for name in step_names)


def _format_bytes(byte_count: int) -> str:
    return ByteSize(byte_count).human_readable(separator=" ")

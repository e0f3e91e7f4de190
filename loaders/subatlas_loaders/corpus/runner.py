"""Running a function on every partition: in local threads, or on Dask through `cluster`."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol, TypeVar

from subatlas_loaders.common.machine import THREAD_COUNT
from subatlas_loaders.common.progress import report_step

TaskResult = TypeVar("TaskResult")


class PartitionRunner(Protocol):
    """Executes one task for each partition, and reports progress."""

    def __call__(
        self, description: str, task: Callable[[int], TaskResult], task_count: int, /
    ) -> Iterator[TaskResult]:
        """Yield `task(0)` to `task(task_count - 1)` in order. `description` labels the progress.

        A task whose worker dies runs again, so `task` must be idempotent: it deletes nothing, and
        writes the same files each time.
        """


def run_in_threads(
    description: str, task: Callable[[int], TaskResult], task_count: int
) -> Iterator[TaskResult]:
    """Run the tasks in a thread pool of this process. This is the default `PartitionRunner`."""
    with (
        report_step(description, total=task_count) as advance,
        ThreadPoolExecutor(THREAD_COUNT) as executor,
    ):
        for result in executor.map(task, range(task_count)):
            advance(1)
            yield result

"""Background prefetching, to overlap pipeline stages. Decompressors and Polars release the GIL."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def iter_prefetched(items: Iterator[T], depth: int = 2) -> Generator[T, None, None]:
    """Yield `items` while a thread computes up to `depth` of the next ones. None ends the stream.

    An exception in the thread is raised here, after the items that precede it. Closing the
    generator stops the thread.

    >>> list(iter_prefetched(iter("abc")))
    ['a', 'b', 'c']
    """

    def get_next_item() -> T | None:
        return next(items, None)

    # A single worker runs the calls in order, so `items` is never advanced concurrently.
    executor = ThreadPoolExecutor(max_workers=1)
    try:
        futures = deque(executor.submit(get_next_item) for _ in range(depth))
        while (item := futures.popleft().result()) is not None:
            futures.append(executor.submit(get_next_item))
            yield item
    finally:
        executor.shutdown(cancel_futures=True)

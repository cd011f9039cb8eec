"""Jobs side by side, with few results waiting."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")
# A lazy `map` that keeps the order. Elsewhere than in threads, all must be picklable.
Spread = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]

THREADS = 2  # kernels, NumPy and Arrow release the GIL, but pandas holds it too often for more


@contextmanager
def thread_pool(threads: int = THREADS) -> Iterator[ThreadPoolExecutor]:
    """After an error or an interrupt, the jobs that have not begun are dropped."""
    pool = ThreadPoolExecutor(threads)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def in_threads(function: Callable[[Job], Outcome], jobs: Iterable[Job]) -> Iterator[Outcome]:
    waiting: deque[Future[Outcome]] = deque()
    with thread_pool() as pool:
        for job in jobs:
            waiting.append(pool.submit(function, job))
            if len(waiting) > THREADS:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()

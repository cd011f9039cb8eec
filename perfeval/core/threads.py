"""Jobs side by side, with few results waiting."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Job, Outcome = TypeVar("Job"), TypeVar("Outcome")
# A lazy `map` that keeps the order. Elsewhere than in threads, all must be picklable.
Spread = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]

THREADS = 2  # kernels, NumPy and Arrow release the GIL, but pandas holds it too often for more


def in_threads(function: Callable[[Job], Outcome], jobs: Iterable[Job]) -> Iterator[Outcome]:
    waiting: deque[Future[Outcome]] = deque()
    pool = ThreadPoolExecutor(THREADS)
    try:
        for job in jobs:
            waiting.append(pool.submit(function, job))
            if len(waiting) > THREADS:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)

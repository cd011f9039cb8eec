"""The wall time and peak memory of a call or of a whole process with its children."""

import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

import psutil

SAMPLE_GAP_S = 0.1


def best_seconds(call: Callable[[], object], repeats: int = 3) -> float:
    times_s = []
    for _ in range(repeats):
        start_s = time.perf_counter()
        call()
        times_s.append(time.perf_counter() - start_s)
    return min(times_s)


def process(folder: Path, *arguments: str, code: Path | None = None) -> tuple[float, float]:
    """Seconds and gigabytes of `python arguments`, with its cache and MLflow store in `folder`.

    `code` is the checkout to run it in, if not this one.
    """
    places = {
        "PERFEVAL_CACHE": f"{folder}/cache",
        "MLFLOW_TRACKING_URI": f"sqlite:///{folder}/mlflow.db",
    }
    start_s = time.perf_counter()
    with (folder / "log.txt").open("w") as log:
        child = psutil.Popen(
            [sys.executable, *arguments],
            env=os.environ | places,
            cwd=code or folder,
            stdout=log,
            stderr=log,
        )
    # The kernel knows the peak of one process only, so that of several together is sampled.
    family_bytes = 0
    with ThreadPoolExecutor(1) as waiter:
        ended = waiter.submit(os.wait4, child.pid, 0)
        while wait([ended], SAMPLE_GAP_S).not_done:
            with suppress(psutil.NoSuchProcess):
                family = [child, *child.children(recursive=True)]
                family_bytes = max(family_bytes, sum(member.memory_info().rss for member in family))
    _, status, usage = ended.result()
    if status:
        raise RuntimeError(f"{arguments} failed:\n{(folder / 'log.txt').read_text()}")
    return time.perf_counter() - start_s, max(usage.ru_maxrss * 1024, family_bytes) / 1e9

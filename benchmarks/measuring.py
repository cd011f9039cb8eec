"""The wall time and peak memory of a call or of a whole process."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path


def best_seconds(call: Callable[[], object], repeats: int = 3) -> float:
    times_s = []
    for _ in range(repeats):
        start_s = time.perf_counter()
        call()
        times_s.append(time.perf_counter() - start_s)
    return min(times_s)


def process(folder: Path, *arguments: str) -> tuple[float, float]:
    """Seconds and gigabytes of `python arguments`, with its cache and MLflow store in `folder`."""
    own = {
        "PERFEVAL_CACHE": f"{folder}/cache",
        "MLFLOW_TRACKING_URI": f"sqlite:///{folder}/mlflow.db",
    }
    start_s = time.perf_counter()
    child = subprocess.Popen(
        [sys.executable, *arguments], env=os.environ | own, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"{arguments} failed")
    return time.perf_counter() - start_s, usage.ru_maxrss / 1e6

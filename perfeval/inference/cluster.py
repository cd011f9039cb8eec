"""`engine=ray`: the connection to a cluster, tasks on it, and what their failures mean."""

import logging
import os
import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from types import ModuleType
from typing import Any

from perfeval.core.errors import InputError, StorageError, first_line
from perfeval.core.installing import require_extra
from perfeval.core.release import VERSION
from perfeval.core.settings.models import RaySettings

log = logging.getLogger(__name__)

os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
RETRIES_PER_TASK = 5
JOBS_PER_WORKER = 2  # one runs while the next travels, and a waiting one makes a cluster grow
MAX_JOBS_IN_FLIGHT = 32  # the driver cannot feed more, and its node holds each until it is done
SAME_RELEASE = f"Install perfeval {VERSION} on every node."


def connect(config: RaySettings) -> ModuleType:
    """Ray itself. A process connects once, for all of its steps."""
    require_extra("ray", "ray", "engine=ray")
    import ray

    if not ray.is_initialized():
        try:
            ray.init(config.address, include_dashboard=False, logging_level=logging.ERROR)
        except (ConnectionError, ValueError) as error:
            raise InputError(f"ray.address={config.address} cannot be reached: {error}") from error
    return ray


def task_of(function: Callable[..., Any], config: RaySettings, gpus: float) -> Callable[..., Any]:
    """Tasks and not actors, so that a lost node's work moves to whichever worker is left."""
    task = connect(config).remote(
        num_cpus=config.cpus_per_worker,
        num_gpus=gpus,
        max_calls=0,  # by default a GPU worker exits, and so reloads its model, after each task
        max_retries=RETRIES_PER_TASK,
    )(_in_worker)
    return partial(task.remote, VERSION, function)


def _in_worker(driver_version: str, function: Callable[..., Any], *arguments: Any) -> Any:
    if driver_version != VERSION:  # its figures might differ, and nothing would show it
        raise InputError(
            f"A Ray worker has perfeval {VERSION}. Install {driver_version} on every node."
        )
    return function(*arguments)


def outcome_of(task: Any) -> Any:
    """Waits for it. A worker's error is raised as if it had happened here."""
    import ray

    try:
        return ray.get(task)
    except ray.exceptions.RayTaskError as error:
        if "No module named 'perfeval" in str(error):
            raise InputError(f"A Ray worker cannot import perfeval. {SAME_RELEASE}") from error
        raise error.cause from error
    except ray.exceptions.RayError as error:
        raise StorageError(
            f"The Ray cluster lost a task for good: {first_line(error)} If its workers lack memory,"
            " raise ray.cpus_per_worker, so that fewer share a node."
        ) from error


def on_cpus(
    config: RaySettings, function: Callable[[Any], Any], jobs: Iterable[Any]
) -> Iterator[Any]:
    """A lazy `map` that keeps the order. Jobs and outcomes travel, so no disk is shared."""
    ray = connect(config)
    _mind_shortage(config, 0, ray.cluster_resources())
    task, shared = task_of(_on_pickle, config, gpus=0), ray.put(function)
    in_flight: deque[Any] = deque()
    try:
        for job in jobs:
            in_flight.append(task(shared, _pickled(job)))
            del job
            while len(in_flight) >= jobs_in_flight(config, ray.cluster_resources()):
                yield pickle.loads(outcome_of(in_flight.popleft()))
        while in_flight:
            yield pickle.loads(outcome_of(in_flight.popleft()))
    finally:
        for unwanted in in_flight:
            ray.cancel(unwanted)


def jobs_in_flight(config: RaySettings, live: dict[str, float]) -> int:
    workers = live.get("CPU", 0) // (config.cpus_per_worker or 1)
    return int(min(JOBS_PER_WORKER * max(workers, 1), MAX_JOBS_IN_FLIGHT))


def _on_pickle(function: Callable[[Any], Any], job: bytes) -> bytes:
    return _pickled(function(pickle.loads(job)))


def _pickled(content: Any) -> bytes:
    """Ray's own way gives read-only views of its store, which stays full while one is held."""
    return pickle.dumps(content, pickle.HIGHEST_PROTOCOL)


def gpus_per_worker(config: RaySettings, device: str | None, live: dict[str, float]) -> float:
    gpus = config.gpus_per_worker
    if gpus is None and device is not None:
        gpus = float(device not in ("cpu", "mps"))
    elif gpus is None:
        gpus = float(live.get("GPU", 0) > 0)
        if _may_grow(config) and not gpus:
            log.warning(
                "The cluster has no GPU now, so the model runs on CPUs. To have it start workers"
                " with GPUs, set device=0. To say that CPUs are meant, set device=cpu."
            )
    _mind_shortage(config, gpus, live)
    return gpus


def _may_grow(config: RaySettings) -> bool:
    """Ray does not tell whether a cluster scales, so any but our own may still get workers."""
    return (config.address or os.environ.get("RAY_ADDRESS") or "local") != "local"


def _mind_shortage(config: RaySettings, gpus: float, live: dict[str, float]) -> None:
    live_cpus, live_gpus = live.get("CPU", 0), live.get("GPU", 0)
    if gpus <= live_gpus and config.cpus_per_worker <= live_cpus:
        return
    shortage = (
        f"The cluster has {live_cpus:g} CPUs and {live_gpus:g} GPUs, and a worker asks for"
        f" {config.cpus_per_worker:g} and {gpus:g}."
    )
    cure = "ray.cpus_per_worker" + (" or ray.gpus_per_worker, or set device=cpu." if gpus else ".")
    if not _may_grow(config):
        raise InputError(f"{shortage} Lower {cure}")
    log.warning("%s Waiting for it to grow. If it cannot, stop and lower %s", shortage, cure)

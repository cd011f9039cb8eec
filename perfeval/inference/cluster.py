"""`engine=ray`: shards run on a cluster. The weights travel; images must be on a shared path."""

import logging
import os
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd

from perfeval.core.errors import InputError
from perfeval.core.hashing import text_hash
from perfeval.core.settings.models import RaySettings
from perfeval.inference.interface import Detector
from perfeval.inference.models import Model
from perfeval.inference.options import Settings
from perfeval.inference.shards import Shard, detect_shard
from perfeval.io.paths import cache_dir, written_atomically

log = logging.getLogger(__name__)

os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
RETRIES_PER_SHARD = 5

# The opener, the checkpoint's location, and its bytes if it is one file.
Parcel = tuple[Callable[[Path | str], Detector], Path | str, bytes | None]
_loaded: dict[str, Detector] = {}  # in a worker: its one model


def run_on_cluster(
    model: Model, shards: dict[int, Shard], settings: Settings, batch: int, config: RaySettings
) -> Iterator[tuple[int, pd.DataFrame]]:
    """Tasks and not actors, so that a lost node's shards move to whichever worker is left."""
    import ray

    try:
        ray.init(
            config.address,
            ignore_reinit_error=True,
            include_dashboard=False,
            logging_level=logging.ERROR,
        )
    except (ConnectionError, ValueError) as error:
        raise InputError(f"ray.address={config.address} cannot be reached: {error}") from error
    gpus = gpus_per_worker(config, settings.device, ray.cluster_resources())
    task = ray.remote(
        num_cpus=config.cpus_per_worker,
        num_gpus=gpus,
        max_calls=0,  # by default a GPU worker exits, and so reloads its model, after each task
        max_retries=RETRIES_PER_SHARD,
    )(_detect)
    location = model.location
    content = location.read_bytes() if isinstance(location, Path) and location.is_file() else None
    parcel = ray.put((model.opener, location, content))
    job = uuid.uuid4().hex
    pending = {task.remote(job, parcel, shard, settings, batch): n for n, shard in shards.items()}
    while pending:
        (finished,), _ = ray.wait(list(pending))
        try:
            yield pending.pop(finished), ray.get(finished)
        except ray.exceptions.RayTaskError as error:
            raise error.cause from error


def gpus_per_worker(config: RaySettings, device: str | None, live: dict[str, float]) -> float:
    """Ray does not tell whether a cluster scales, so any but our own may still get workers."""
    may_grow = (config.address or os.environ.get("RAY_ADDRESS") or "local") != "local"
    live_cpus, live_gpus = live.get("CPU", 0), live.get("GPU", 0)
    gpus = config.gpus_per_worker
    if gpus is None and device is not None:
        gpus = float(device not in ("cpu", "mps"))
    elif gpus is None:
        gpus = float(live_gpus > 0)
        if may_grow and not live_gpus:
            log.warning(
                "The cluster has no GPU now, so the model runs on CPUs. To have it start workers"
                " with GPUs, set device=0. To say that CPUs are meant, set device=cpu."
            )
    if gpus > live_gpus or config.cpus_per_worker > live_cpus:
        shortage = (
            f"The cluster has {live_cpus:g} CPUs and {live_gpus:g} GPUs, and a worker asks for"
            f" {config.cpus_per_worker:g} and {gpus:g}."
        )
        cure = "ray.cpus_per_worker or ray.gpus_per_worker, or set device=cpu."
        if not may_grow:
            raise InputError(f"{shortage} Lower {cure}")
        log.warning("%s Waiting for it to grow. If it cannot, stop and lower %s", shortage, cure)
    return gpus


def _detect(job: str, parcel: Parcel, shard: Shard, settings: Settings, batch: int) -> pd.DataFrame:
    # Were they taken for corrupt images, these frames would silently drop out of the scores.
    if absent := [path for path in shard.frames["image_path"] if not Path(path).exists()]:
        raise InputError(
            f"A Ray worker cannot see {absent[0]}. Mount the data at the same path on every node."
        )
    if job not in _loaded:
        opener, location, content = parcel
        if content is not None:
            location = cache_dir("weights", text_hash(content)[:32]) / Path(location).name
            with written_atomically(location) as scratch:
                scratch.write_bytes(content)
        _loaded.clear()
        _loaded[job] = opener(location)
    return detect_shard(_loaded[job], shard, settings, batch)

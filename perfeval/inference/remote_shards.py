"""A model's shards on a cluster. The weights travel; images must be on a shared path."""

import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd

from perfeval.core.errors import InputError
from perfeval.core.hashing import text_hash
from perfeval.core.settings.models import RaySettings
from perfeval.inference.cluster import connect, gpus_per_worker, outcome_of, task_of
from perfeval.inference.interface import Detector
from perfeval.inference.models import Model
from perfeval.inference.options import Settings
from perfeval.inference.shards import Shard, detect_shard
from perfeval.io.paths import cache_dir, written_atomically

# The opener, the checkpoint's location, and its bytes if it is one file.
Parcel = tuple[Callable[[Path | str], Detector], Path | str, bytes | None]
_loaded: dict[str, Detector] = {}  # in a worker: its one model


def run_on_cluster(
    model: Model, shards: dict[int, Shard], settings: Settings, batch: int, config: RaySettings
) -> Iterator[tuple[int, pd.DataFrame]]:
    """Each shard's number and rows, as they finish."""
    ray = connect(config)
    gpus = gpus_per_worker(config, settings.device, ray.cluster_resources())
    task = task_of(_detect, config, gpus)
    location = model.location
    content = location.read_bytes() if isinstance(location, Path) and location.is_file() else None
    parcel = ray.put((model.opener, location, content))
    job = uuid.uuid4().hex
    pending = {task(job, parcel, shard, settings, batch): n for n, shard in shards.items()}
    while pending:
        (finished,), _ = ray.wait(list(pending))
        yield pending.pop(finished), outcome_of(finished)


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

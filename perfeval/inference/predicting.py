"""A model's predictions for a data set, from the cache as far as it has them."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock

from perfeval.core.dataset import Dataset
from perfeval.core.errors import InputError
from perfeval.core.hashing import text_hash
from perfeval.core.predictions import Origin, Predictions
from perfeval.core.rois import roi_windows
from perfeval.core.sanity import refuse_bad_boxes
from perfeval.core.settings.models import InferenceSettings
from perfeval.core.settings.scoring import Roi
from perfeval.core.tables import DETECTIONS, IMAGE_SIZE, INTRINSICS, conform, floats
from perfeval.inference.models import Model
from perfeval.inference.options import Settings, require_extra
from perfeval.inference.shards import Shard, detect_shard
from perfeval.io.console import progress
from perfeval.io.paths import cache_dir, content_hash
from perfeval.io.table_cache import load_entry, store_entry

CACHE_FORMAT = 1
MAX_SHARD_FRAMES = 48


def predict(models: dict[str, Model], dataset: Dataset, config: InferenceSettings) -> Predictions:
    """`models` has one for each ROI. Frames without a readable image are left out."""
    with ThreadPoolExecutor() as readers:
        hashes = list(readers.map(_image_hash, dataset.frames["image_path"]))
    frames = dataset.frames.assign(image_hash=pd.array(hashes, "str")).dropna(subset="image_hash")
    distinct = list({id(model): model for model in models.values()}.values())
    parts = []
    for model in distinct:
        rois = {name: config.roi[name] for name in models if models[name] is model}
        parts += _through_cache(model, list(_shards(frames, rois, dataset.has_scenes)), config)
    rows = pd.DataFrame(columns=["frame_name", "cls_name"])
    if parts:
        rows = pd.concat(parts, ignore_index=True)
    unreadable = rows["frame_name"][rows["cls_name"].isna()]
    scored = frames["frame_name"][~frames["frame_name"].isin(unreadable)]
    if scored.empty:
        raise InputError(
            f"coverage: none of the {len(dataset.frames)} frames has a readable image, such as"
            f" {dataset.frames['image_path'].iloc[0]}. Add the images, or give predictions=FILE."
        )
    rows = conform(rows.dropna(subset="cls_name").reset_index(drop=True), DETECTIONS)
    name = " + ".join(model.name for model in distinct)
    refuse_bad_boxes(rows, frames, name)
    cards = [model.card for model in distinct]
    classes = list(dict.fromkeys(name for card in cards for name in card.classes))
    return Predictions(
        rows, Origin(name, classes, cards, scored.tolist(), score_floor=config.score_floor)
    )


def _image_hash(path: object) -> str | None:
    try:
        return content_hash(Path(path)) if isinstance(path, str) else None
    except OSError:
        return None


def _shards(frames: pd.DataFrame, rois: dict[str, Roi], by_scene: bool) -> Iterator[Shard]:
    for _, scene in frames.groupby(frames["scene"] if by_scene else np.zeros(len(frames))):
        for start in range(0, len(scene), MAX_SHARD_FRAMES):
            part = scene.iloc[start : start + MAX_SHARD_FRAMES]
            yield Shard(part, {name: roi_windows(part, roi) for name, roi in rois.items()})


def _entry_name(shard: Shard, roi: str) -> str:
    frames = shard.frames
    numbers = np.hstack([shard.windows[roi], floats(frames, [*INTRINSICS, *IMAGE_SIZE])]).tolist()
    key = text_hash(roi, frames["frame_name"].tolist(), frames["image_hash"].tolist(), numbers)
    return f"{key[:32]}.parquet"


def _through_cache(
    model: Model, shards: list[Shard], config: InferenceSettings
) -> list[pd.DataFrame]:
    settings = Settings.of(config)
    folder = None
    if config.cache and model.hash:
        # Half precision is only used on a GPU, so only then does the device matter.
        output = settings if settings.half else replace(settings, device=None)
        folder = cache_dir(
            "predictions", text_hash(CACHE_FORMAT, model.hash, model.library, output)[:32]
        )

    # Parallel jobs of a sweep wait here, and then find what the first one stored.
    with FileLock(f"{folder}.lock") if folder else nullcontext():
        entries = {
            (number, roi): load_entry(folder / _entry_name(shard, roi)) if folder else None
            for number, shard in enumerate(shards)
            for roi in shard.windows
        }
        missing = {
            number: Shard(shard.frames, windows)
            for number, shard in enumerate(shards)
            if (windows := {k: v for k, v in shard.windows.items() if entries[number, k] is None})
        }
        with progress(model.name, sum(len(shard.frames) for shard in missing.values())) as advance:
            for number, rows in _run(model, missing, settings, config):
                for roi in missing[number].windows:
                    entries[number, roi] = roi_rows = rows[rows["roi"] == roi]
                    if folder:
                        store_entry(folder / _entry_name(shards[number], roi), roi_rows)
                advance(len(shards[number].frames))
    return [rows for rows in entries.values() if rows is not None]


def _run(
    model: Model, shards: dict[int, Shard], settings: Settings, config: InferenceSettings
) -> Iterator[tuple[int, pd.DataFrame]]:
    if shards and config.engine == "ray":
        require_extra("ray", "ray", "engine=ray")
        from perfeval.inference.cluster import run_on_cluster

        return run_on_cluster(model, shards, settings, config.batch, config.ray)
    return (
        (n, detect_shard(model.detector, shard, settings, config.batch))
        for n, shard in shards.items()
    )

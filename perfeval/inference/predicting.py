"""A model's predictions for a data set, from the cache as far as it has them."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock

from perfeval.core.account import EXAMPLES
from perfeval.core.cards import Card
from perfeval.core.dataset import Dataset
from perfeval.core.errors import InputError, listing
from perfeval.core.hashing import text_hash
from perfeval.core.predictions import Origin, Predictions
from perfeval.core.rois import roi_windows
from perfeval.core.sanity import refuse_bad_boxes
from perfeval.core.settings.models import InferenceSettings
from perfeval.core.settings.scoring import Roi
from perfeval.core.tables import DETECTIONS, IMAGE_SIZE, INTRINSICS, conform, floats, lenses_of
from perfeval.inference.models import Model
from perfeval.inference.options import Settings
from perfeval.inference.remote_shards import run_on_cluster
from perfeval.inference.shards import Shard, detect_shard
from perfeval.inference.tallies import account_of, cut_at_floor
from perfeval.io.console import progress
from perfeval.io.paths import cache_dir, content_hash
from perfeval.io.table_cache import load_entry, store_entry

CACHE_FORMAT = 2
MAX_SHARD_FRAMES = 48
EXPORT_WHOLE = "Export it without nms=True, or with conf=0.001."


def predict(models: dict[str, Model], dataset: Dataset, config: InferenceSettings) -> Predictions:
    """`models` has one for each ROI. Frames without a readable image are left out."""
    for roi, model in models.items():
        _refuse_conf_below_floor(model.card, config.operating_conf(roi))
    with ThreadPoolExecutor() as readers:
        hashes = list(readers.map(_image_hash, dataset.frames["image_path"]))
    frames = dataset.frames.assign(image_hash=pd.array(hashes, "str")).dropna(subset="image_hash")
    if frames.empty:
        raise _no_images(dataset)
    distinct = list({id(model): model for model in models.values()}.values())
    tables, floors, doubts = [], [], []
    for model in distinct:
        rois = {name: config.roi[name] for name in models if models[name] is model}
        shards = list(_shards(frames, rois, dataset.has_scenes))
        table = pd.concat(_through_cache(model, shards, config), ignore_index=True)
        # The floor is a probability. Scores that go below 0, such as logits, all count.
        if not (table["confidence"] < 0).any():
            table = cut_at_floor(table, config.score_floor)
            floors.append(_score_floor(model.card, config))
        tables.append(table)
        lowest = table["confidence"][table["tally"].isna()].min()
        doubts += _doubts(model.card, config, lowest)
    table = pd.concat(tables, ignore_index=True)
    tallies = table[table["tally"].notna()]
    was_run = dataset.frames["frame_name"].isin(tallies["frame_name"])
    if not was_run.any():
        raise _no_images(dataset)
    rows = conform(table[table["tally"].isna()].reset_index(drop=True), DETECTIONS)
    name = " + ".join(model.name for model in distinct)
    account = account_of(tallies, config, name)
    account.doubts += doubts + _unread(dataset.frames[~was_run])
    refuse_bad_boxes(rows, frames, name)
    cards = [model.card for model in distinct]
    classes = list(dict.fromkeys(name for card in cards for name in card.classes))
    scored = dataset.frames["frame_name"][was_run].tolist()
    floor = max((floor for floor in floors if floor is not None), default=None)
    return Predictions(
        rows, Origin(name, classes, cards, scored, score_floor=floor), account=account
    )


def _no_images(dataset: Dataset) -> InputError:
    return InputError(
        f"coverage: none of the {len(dataset.frames)} frames has a readable image, such as"
        f" {dataset.frames['image_path'].iloc[0]}. Add the images, or give predictions=FILE."
    )


def _unread(frames: pd.DataFrame) -> list[str]:
    if frames.empty:
        return []
    examples = listing(frames["image_path"].fillna(frames["frame_name"]), EXAMPLES)
    return [
        f"The model was not run on {len(frames):,} of the frames, because the image is missing or"
        f" damaged ({examples}). Restore the images."
    ]


def _refuse_conf_below_floor(card: Card, conf: float) -> None:
    if card.score_floor and conf < card.score_floor:
        raise InputError(
            f"conf={conf:g} is below {card.score_floor:g}, where {card.name} cuts off its"
            f" detections. Raise conf. {EXPORT_WHOLE}"
        )


def _score_floor(card: Card, config: InferenceSettings) -> float | None:
    if not card.has_nms:
        return config.score_floor
    return None if card.score_floor is None else max(card.score_floor, config.score_floor)


def _doubts(card: Card, config: InferenceSettings, lowest_score: float) -> list[str]:
    doubts = list(card.doubts)
    floor = _score_floor(card, config)
    if floor is None:
        seen = "It found nothing" if np.isnan(lowest_score) else f"Its lowest is {lowest_score:.3f}"
        doubts.append(
            "was exported with nms=True, and cuts off its detections at a score that it does not"
            f" tell. {seen}. AP lacks all that lies below. {EXPORT_WHOLE}"
        )
    elif floor > config.score_floor:
        doubts.append(
            f"was exported with nms=True, and gives no detection below {floor:g}, so its AP is"
            f" lower than its checkpoint's. {EXPORT_WHOLE}"
        )
    return [f"{card.name} {doubt}" for doubt in doubts]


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
    if (lenses := lenses_of(frames)) is not None:
        numbers += lenses.tolist()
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
        return run_on_cluster(model, shards, settings, config.batch, config.ray)
    return (
        (n, detect_shard(model.detector, shard, settings, config.batch))
        for n, shard in shards.items()
    )

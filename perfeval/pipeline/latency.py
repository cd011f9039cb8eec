"""Timing one checkpoint in each engine, and what each export loses in accuracy."""

import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from perfeval.core.dataset import Dataset
from perfeval.core.errors import InputError, first_line
from perfeval.core.geometry.windows import iou_matrix
from perfeval.core.predictions import Origin
from perfeval.core.rois import roi_windows
from perfeval.core.settings.commands import LatencyConfig
from perfeval.core.settings.scoring import Roi
from perfeval.core.tables import BOX_2D, floats
from perfeval.evaluation import checks
from perfeval.evaluation.inputs import Inputs
from perfeval.inference.interface import Crop
from perfeval.inference.letterbox import whole_strides_px
from perfeval.inference.models import Fetch, Model, model_of_detector
from perfeval.inference.options import USUAL_IMGSZ, Settings
from perfeval.inference.predicting import predict
from perfeval.inference.shards import Shard, batches
from perfeval.inference.ultralytics.detectors import YoloDetector
from perfeval.inference.ultralytics.engines import (
    ENGINES,
    STAGES,
    hardware,
    is_exportable,
    stage_times,
)
from perfeval.inference.ultralytics.runtime import torch_device
from perfeval.pipeline.analysis import roi_figures
from perfeval.pipeline.inputs import assemble, labels_for, open_models

REFERENCE = "pytorch_fp32"
TIMED_FRAMES = 16
AGREEING_IOU, AGREEING_CONFIDENCE = 0.9, 0.02


@dataclass(frozen=True)
class Latency:
    inputs: Inputs  # of the PyTorch FP32 reference
    imgsz: int
    engines: dict[str, dict[str, Any]]
    skipped: dict[str, str]
    timings: pd.DataFrame
    hardware: dict[str, Any]


def measure_latency(given: LatencyConfig, fetch: Fetch) -> Latency:
    models = open_models(given, fetch=fetch)
    path = _checkpoint(models.values())
    config, dataset, taxonomy, generated = labels_for(given, models)
    card = next(iter(models.values())).card
    imgsz = whole_strides_px(max(card.input_px or [USUAL_IMGSZ]))
    card = msgspec.structs.replace(card, input_px=(imgsz, imgsz))
    config = replace(config, imgsz=imgsz)
    device = torch_device(config.device)
    settings = Settings.of(config)
    dataset = _evenly_spread(dataset, given.accuracy_frames)

    def scored(detector: YoloDetector) -> Inputs:
        predictions = predict(
            dict.fromkeys(config.roi, model_of_detector(detector)),
            dataset,
            replace(config, engine="local"),
        )
        predictions.account.doubts += [f"{card.name} {doubt}" for doubt in card.doubts]
        origin = Origin(card.name, card.classes, [card], predictions.origin.frames)
        return assemble(config, dataset, taxonomy, replace(predictions, origin=origin))

    checks.scene_leakage([card], dataset, config.allow_leakage)
    engines, skipped, timings = {}, {}, {}
    with tempfile.TemporaryDirectory() as scratch:
        reference = scored(ENGINES[REFERENCE].open(path, settings, Path(scratch)))
        crops = _crops(reference.dataset.frames.head(TIMED_FRAMES), config.roi)
        crops = list(islice(cycle(crops), given.warmup + given.runs))
        for name in given.engines:
            if reason := ENGINES[name].obstacle(device):
                skipped[name] = reason
                continue
            try:
                detector = ENGINES[name].open(path, settings, Path(scratch))
                with_warmup = stage_times(detector, crops, given.conf, device)
                inputs = reference if name == REFERENCE else scored(detector)
            except Exception as error:  # each exporter and runtime has exceptions of its own
                skipped[name] = f"it failed: {first_line(error).removesuffix('.')}"
                continue
            timings[name] = with_warmup.iloc[given.warmup :].reset_index(drop=True)
            engines[name] = {
                "device": str(detector.backend.device),
                **_statistics(timings[name], len(config.roi), given.budgets_hz),
                **_accuracy(inputs, reference, given.conf),
            }
    if not engines:
        raise InputError(
            "None of the engines can run: " + "; ".join(f"{k}: {v}" for k, v in skipped.items())
        )
    reference = replace(
        reference, checks=[*reference.checks, generated, checks.all_input(reference.account)]
    )
    table = pd.concat(timings, names=["engine", "run"]).reset_index()
    return Latency(reference, imgsz, engines, skipped, table, hardware(device, engines))


def _checkpoint(models: Iterable[Model]) -> Path:
    locations = {model.location for model in models}
    if len(locations) != 1 or not isinstance(path := locations.pop(), Path) or path.suffix != ".pt":
        raise InputError(
            "latency needs one PyTorch checkpoint to export. Add ckpt=FILE.pt or ckpt=runs:/..."
        )
    if not is_exportable(path):
        raise InputError(f"latency times YOLO and mono3d checkpoints, and {path} is neither.")
    return path


def _evenly_spread(dataset: Dataset, count: int) -> Dataset:
    """Among the frames that have an image. Without any, inference will say so."""
    frames = dataset.frames
    present = frames.index[[Path(path).is_file() for path in frames["image_path"].fillna("")]]
    if present.empty:
        return dataset
    step = max(len(present) / count, 1)
    chosen = present[np.arange(0, len(present), step).astype(int)]
    return dataset.keep_frames(frames.index.to_series().isin(chosen))


def _crops(frames: pd.DataFrame, rois: dict[str, Roi]) -> list[Crop]:
    shard = Shard(frames, {name: roi_windows(frames, roi) for name, roi in rois.items()})
    return [crop for batch in batches(shard, 1) for crop in batch]


def _statistics(timings: pd.DataFrame, roi_count: int, budgets_hz: list[float]) -> dict[str, float]:
    crop_ms = timings.sum(axis=1)
    if len(crop_ms) >= roi_count:  # consecutive crops are the ROIs of one frame
        frame_ms = crop_ms.rolling(roi_count).sum().dropna()
    else:
        frame_ms = crop_ms * roi_count
    stages = {f"{stage}_": timings[f"{stage}_ms"] for stage in STAGES}
    figures: dict[str, float] = {}
    for prefix, times_ms in {"": crop_ms, **stages, "all_rois_": frame_ms}.items():
        figures |= {
            f"{prefix}mean_ms": times_ms.mean(),
            f"{prefix}p50_ms": times_ms.median(),
            f"{prefix}p99_ms": float(times_ms.quantile(0.99)),
        }
    shares = {
        f"budget_share_{rate:g}hz": figures["all_rois_p99_ms"] * rate / 1000 for rate in budgets_hz
    }
    return {
        **figures,
        "fps": 1000 / figures["mean_ms"],
        "all_rois_fps": 1000 / figures["all_rois_mean_ms"],
        **shares,
    }


def _map50(inputs: Inputs) -> float:
    """The mean over the ROIs."""
    return float(pd.Series(roi["map50_2d"] for roi in roi_figures(inputs).values()).mean())


def _accuracy(inputs: Inputs, reference: Inputs, conf: float) -> dict[str, float | None]:
    map50 = _map50(inputs)
    return {
        "map50_2d": map50,
        "map50_lost": _map50(reference) - map50,
        "agreement": _agreement(inputs.predictions.rows, reference.predictions.rows, conf),
    }


def _agreement(found: pd.DataFrame, wanted: pd.DataFrame, conf: float) -> float | None:
    """The share of the wanted detections at `conf` that are found again."""
    keys = ["frame_name", "roi", "cls_name"]
    groups = found.groupby(keys).indices
    agreeing: list[bool] = []
    for key, first in wanted[wanted["confidence"] >= conf].groupby(keys):
        second = found.iloc[groups.get(key, [])]
        gap = np.abs(floats(first, ["confidence"]) - floats(second, "confidence"))
        iou = iou_matrix(floats(first, BOX_2D), floats(second, BOX_2D))
        agreeing += list(((gap <= AGREEING_CONFIDENCE) & (iou >= AGREEING_IOU)).any(axis=1))
    return float(np.mean(agreeing)) if agreeing else None

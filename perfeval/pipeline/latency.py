"""Timing one checkpoint in each engine, and what each export loses in accuracy."""

import platform
import tempfile
import time
import warnings
from dataclasses import dataclass, replace
from importlib.metadata import packages_distributions, version
from importlib.util import find_spec
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
import torch
from ultralytics.engine.exporter import Exporter
from ultralytics.nn.modules import Detect
from ultralytics.utils.torch_utils import get_cpu_info

from perfeval.core.errors import InputError
from perfeval.core.geometry.windows import iou_matrix
from perfeval.core.predictions import Origin
from perfeval.core.rois import roi_windows
from perfeval.core.settings.commands import LatencyConfig
from perfeval.core.tables import BOX_2D, floats
from perfeval.evaluation import checks
from perfeval.evaluation.inputs import Inputs
from perfeval.inference.interface import Crop
from perfeval.inference.models import Fetch, model_of_detector
from perfeval.inference.options import Settings
from perfeval.inference.predicting import predict
from perfeval.inference.shards import Shard, batches
from perfeval.inference.ultralytics.detectors import YoloDetector
from perfeval.inference.ultralytics.runtime import torch_device
from perfeval.inference.ultralytics.weights import load_network
from perfeval.pipeline.analysis import roi_figures
from perfeval.pipeline.inputs import assemble, labels_for, open_models

STAGES = ("preprocess", "network", "postprocess")
TIMED_FRAMES = 16
AGREEING_IOU, AGREEING_CONFIDENCE = 0.9, 0.02


@dataclass(frozen=True)
class Engine:
    export_format: str | None = None
    packages: tuple[str, ...] = ()
    half: bool = False  # which needs a GPU


ENGINES = {
    "pytorch_fp32": Engine(),
    "pytorch_fp16": Engine(half=True),
    "onnx": Engine("onnx", ("onnx", "onnxruntime")),
    "openvino": Engine("openvino", ("openvino",)),
    "tensorrt_fp16": Engine("engine", ("onnx", "tensorrt"), half=True),
}


@dataclass(frozen=True)
class Latency:
    inputs: Inputs  # of the PyTorch FP32 reference
    engines: dict[str, dict[str, Any]]
    skipped: dict[str, str]
    timings: pd.DataFrame
    hardware: dict[str, Any]


def measure_latency(given: LatencyConfig, fetch: Fetch) -> Latency:
    models = open_models(given, fetch=fetch)
    locations = {model.location for model in models.values()}
    if len(locations) != 1 or not isinstance(path := locations.pop(), Path) or path.suffix != ".pt":
        raise InputError(
            "latency needs one PyTorch checkpoint to export. Add ckpt=FILE.pt or ckpt=runs:/..."
        )
    if not isinstance(load_network(path).model[-1], Detect):
        raise InputError(f"latency times YOLO and mono3d checkpoints, and {path} is neither.")
    config, dataset, taxonomy, generated = labels_for(given, models)
    card, device = next(iter(models.values())).card, torch_device(config.device)
    present = dataset.frames.index[
        [Path(own).is_file() for own in dataset.frames["image_path"].fillna("")]
    ]
    step = max(len(present) / given.accuracy_frames, 1)
    chosen = (
        present[np.arange(0, len(present), step).astype(int)]
        if len(present)
        else dataset.frames.index
    )
    dataset = dataset.keep_frames(dataset.frames.index.to_series().isin(chosen))

    def scored(detector: YoloDetector) -> Inputs:
        predictions = predict(
            dict.fromkeys(config.roi, model_of_detector(detector)),
            dataset,
            replace(config, engine="local"),
        )
        origin = Origin(card.name, card.classes, [card], predictions.origin.frames)
        return assemble(config, dataset, taxonomy, replace(predictions, origin=origin))

    checks.scene_leakage([card], dataset, config.allow_leakage)
    engines, skipped, timings = {}, {}, {}
    with tempfile.TemporaryDirectory() as scratch:
        reference = scored(_detector(ENGINES["pytorch_fp32"], path, given, Path(scratch)))
        frames = reference.dataset.frames.head(TIMED_FRAMES)
        shard = Shard(frames, {name: roi_windows(frames, roi) for name, roi in config.roi.items()})
        crops = [crop for batch in batches(shard, 1) for crop in batch]
        for name in given.engines:
            if reason := _obstacle(ENGINES[name], device):
                skipped[name] = reason
                continue
            detector = _detector(ENGINES[name], path, given, Path(scratch))
            timings[name] = _timed(detector, crops, given, device)
            inputs = reference if name == "pytorch_fp32" else scored(detector)
            engines[name] = {
                "device": str(detector.backend.device),
                **_statistics(timings[name], len(config.roi), given.budgets_hz),
                **_accuracy(inputs, reference),
            }
    if not engines:
        raise InputError(
            "None of the engines can run: " + "; ".join(f"{k}: {v}" for k, v in skipped.items())
        )
    reference = replace(reference, checks=[*reference.checks, generated])
    table = pd.concat(timings, names=["engine", "run"]).reset_index()
    return Latency(reference, engines, skipped, table, _hardware(device, list(engines)))


def _obstacle(engine: Engine, device: torch.device) -> str | None:
    if missing := [name for name in engine.packages if find_spec(name) is None]:
        return f"{missing[-1]} is not installed"
    return "it needs a CUDA GPU" if engine.half and device.type != "cuda" else None


def _detector(engine: Engine, path: Path, config: LatencyConfig, scratch: Path) -> YoloDetector:
    settings, network = replace(Settings.of(config), half=engine.half), load_network(path)
    if engine.export_format:
        network.pt_path = str(scratch / "model.pt")  # exports are written beside it
        options = {"format": engine.export_format, "imgsz": config.imgsz, "batch": 1}
        options |= (
            {"quantize": 16, "device": config.device or "0"} if engine.half else {"device": "cpu"}
        )
        options |= {"simplify": find_spec("onnxslim") is not None}
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # about torch.jit
            exported = Exporter(overrides=options)(model=network)
        return YoloDetector(Path(exported), settings)
    detector = YoloDetector(network, settings)
    detector.stride_px = None  # the square input of the exports, so that times and mAP compare
    return detector


def _timed(
    detector: YoloDetector, crops: list[Crop], config: LatencyConfig, device: torch.device
) -> pd.DataFrame:
    """One crop at a time, at the operating confidence, as it would run in the car."""

    def now_ms() -> float:
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return time.perf_counter() * 1000

    for_accuracy, marks = detector.settings, []
    detector.settings = replace(for_accuracy, score_floor=min(max(config.conf, 0), 1))
    for crop in islice(cycle(crops), config.warmup + config.runs):
        start = now_ms()
        images, prepared = detector.preprocess([crop]), now_ms()
        output, inferred = detector.infer(images), now_ms()
        detector.postprocess(output, [crop])
        marks.append((start, prepared, inferred, now_ms()))
    detector.settings = for_accuracy
    return pd.DataFrame(
        np.diff(marks[config.warmup :]), columns=[f"{stage}_ms" for stage in STAGES]
    )


def _statistics(timings: pd.DataFrame, roi_count: int, budgets_hz: list[float]) -> dict[str, float]:
    crop_ms = timings.sum(axis=1)
    # Consecutive crops are the ROIs of one frame.
    frame_ms = (
        crop_ms.rolling(roi_count).sum().dropna()
        if len(crop_ms) >= roi_count
        else crop_ms * roi_count
    )
    figures: dict[str, float] = {}
    for prefix, own in {
        "": crop_ms,
        **{f"{stage}_": timings[f"{stage}_ms"] for stage in STAGES},
        "all_rois_": frame_ms,
    }.items():
        figures |= {
            f"{prefix}mean_ms": own.mean(),
            f"{prefix}p50_ms": own.median(),
            f"{prefix}p99_ms": float(own.quantile(0.99)),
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


def _accuracy(inputs: Inputs, reference: Inputs) -> dict[str, float | None]:
    keys, own = ["frame_name", "roi", "cls_name"], inputs.predictions.rows
    wanted, groups = reference.predictions.rows, own.groupby(keys).indices
    agreeing: list[bool] = []
    for key, first in wanted[wanted["confidence"] >= inputs.config.conf].groupby(keys):
        second = own.iloc[groups.get(key, [])]
        alike = (
            np.abs(floats(first, ["confidence"]) - floats(second, "confidence"))
            <= AGREEING_CONFIDENCE
        )
        agreeing += list(
            (
                alike & (iou_matrix(floats(first, BOX_2D), floats(second, BOX_2D)) >= AGREEING_IOU)
            ).any(axis=1)
        )
    own_map50 = _map50(inputs)
    return {
        "map50_2d": own_map50,
        "map50_lost": _map50(reference) - own_map50,
        "agreement": float(np.mean(agreeing)) if agreeing else None,
    }


def _hardware(device: torch.device, engines: list[str]) -> dict[str, Any]:
    modules = {"torch", *(name for engine in engines for name in ENGINES[engine].packages)}
    return {
        "cpu": get_cpu_info(),
        "cores": psutil.cpu_count(),
        "torch_threads": torch.get_num_threads(),
        "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
        "system": platform.platform(),
        "versions": {
            own[0]: version(own[0])
            for name, own in sorted(packages_distributions().items())
            if name in modules
        },
    }

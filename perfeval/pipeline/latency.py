"""Timing one checkpoint in each engine, and what each export loses in accuracy."""

import tempfile
from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import pandas as pd

from perfeval.core.errors import InputError, first_line
from perfeval.core.settings.commands import LatencyConfig
from perfeval.evaluation import checks
from perfeval.evaluation.inputs import Inputs
from perfeval.inference.letterbox import whole_strides_px
from perfeval.inference.models import Fetch
from perfeval.inference.ultralytics.engines import ENGINES, REFERENCE
from perfeval.inference.ultralytics.runtime import torch_device
from perfeval.inference.ultralytics.timing import STAGES, hardware, stage_times
from perfeval.pipeline import agreement
from perfeval.pipeline.calibration import Calibration
from perfeval.pipeline.engine_trial import Trial, one_checkpoint, trial_of

TIMED_FRAMES = 16


@dataclass(frozen=True)
class Latency:
    inputs: Inputs  # of the PyTorch FP32 reference
    imgsz: int
    engines: dict[str, dict[str, Any]]
    skipped: dict[str, str]
    timings: pd.DataFrame
    hardware: dict[str, Any]


def measure_latency(given: LatencyConfig, fetch: Fetch) -> Latency:
    trial = trial_of(one_checkpoint(given, fetch, "latency"), given)
    checks.scene_leakage([trial.card], trial.dataset, given.allow_leakage)
    imgsz = whole_strides_px(max(trial.input_px))
    trial = trial.at_size(imgsz)
    device = torch_device(given.device)
    reference = trial.scored(trial.predictions(trial.in_pytorch(is_fixed=True)))
    reference_figures = agreement.accuracy_by_roi(reference)
    crops = list(trial.crops(reference.dataset.frames.head(TIMED_FRAMES)))
    crops = list(islice(cycle(crops), given.warmup + given.runs))
    skipped = {name: why for name in given.engines if (why := ENGINES[name].obstacle(device))}
    calibration = _calibration(trial, given.engines, skipped)
    engines: dict[str, dict[str, Any]] = {}
    timings = {}
    for name in (name for name in given.engines if name not in skipped):
        engine = ENGINES[name]
        with tempfile.TemporaryDirectory() as scratch:
            try:
                if engine.export_format is None:  # on the exports' square, so that all compare
                    detector = trial.in_pytorch(is_fixed=True, half=engine.half)
                else:
                    path, _ = trial.export(engine, Path(scratch), trial.input_px, calibration)
                    detector = trial.opened(engine, path)
                with_warmup = stage_times(detector, crops, given.conf, device)
                is_reference = name == REFERENCE
                inputs = reference if is_reference else trial.scored(trial.predictions(detector))
            except Exception as error:  # each exporter and runtime has exceptions of its own
                skipped[name] = f"it failed: {first_line(error).removesuffix('.')}"
                continue
        timings[name] = with_warmup.iloc[given.warmup :].reset_index(drop=True)
        figures = reference_figures if is_reference else agreement.accuracy_by_roi(inputs)
        found, wanted = inputs.predictions.rows, reference.predictions.rows
        engines[name] = {
            "device": str(detector.backend.device),
            "precision": engine.precision,
            **_statistics(timings[name], len(given.roi), given.budgets_hz),
            **agreement.with_losses(figures.mean(), reference_figures.mean()),
            "agreement": agreement.agreeing_share(found, wanted, given.conf),
        }
    if not engines:
        raise InputError(
            "None of the engines can run: " + "; ".join(f"{k}: {v}" for k, v in skipped.items())
        )
    reference_ms = engines.get(REFERENCE, {}).get("mean_ms")
    for timed in engines.values():
        timed["speedup"] = reference_ms and reference_ms / timed["mean_ms"]
    more = [trial.generated, checks.all_input(reference.account)]
    if calibration:
        more.append(calibration.check)
    reference = replace(reference, checks=[*reference.checks, *more])
    table = pd.concat(timings, names=["engine", "run"]).reset_index()
    return Latency(reference, imgsz, engines, skipped, table, hardware(device, engines))


def _calibration(trial: Trial, names: list[str], skipped: dict[str, str]) -> Calibration | None:
    """Without frames for it, the INT8 engines join the `skipped`."""
    needing = [name for name in names if ENGINES[name].is_int8 and name not in skipped]
    try:
        return trial.calibration() if needing else None
    except InputError as error:
        skipped |= dict.fromkeys(needing, str(error).removesuffix("."))
        return None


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

"""The time that a detector takes, and the machine that it takes it on."""

import platform
import time
from collections.abc import Iterable
from dataclasses import replace
from importlib.metadata import packages_distributions, version
from typing import Any

import numpy as np
import pandas as pd
import psutil
import torch
from ultralytics.utils.torch_utils import get_cpu_info

from perfeval.inference.interface import Crop
from perfeval.inference.ultralytics.detectors import YoloDetector
from perfeval.inference.ultralytics.engines import ENGINES
from perfeval.inference.undistortion import undistorted

STAGES = ("preprocess", "network", "postprocess")


def stage_times(
    detector: YoloDetector, crops: Iterable[Crop], conf: float, device: torch.device
) -> pd.DataFrame:
    """A row for each crop: one at a time, at the operating confidence, as in the car."""

    def now_ms() -> float:
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return time.perf_counter() * 1000

    for_accuracy = detector.settings
    detector.settings = replace(for_accuracy, score_floor=min(max(conf, 0), 1))
    marks_ms = []
    for given in crops:
        for_pinhole = given.lens is not None and detector.assumes_pinhole
        start_ms = now_ms()
        crop = undistorted(given) if for_pinhole else given
        images = detector.preprocess([crop])
        prepared_ms = now_ms()
        output = detector.infer(images)
        inferred_ms = now_ms()
        detector.postprocess(output, [crop])
        marks_ms.append((start_ms, prepared_ms, inferred_ms, now_ms()))
    detector.settings = for_accuracy
    return pd.DataFrame(np.diff(marks_ms), columns=[f"{stage}_ms" for stage in STAGES])


def hardware(device: torch.device, engines: Iterable[str]) -> dict[str, Any]:
    modules = {"torch", *(name for engine in engines for name in ENGINES[engine].packages)}
    return {
        "cpu": get_cpu_info(),
        "cores": psutil.cpu_count(),
        "torch_threads": torch.get_num_threads(),
        "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
        "system": platform.platform(),
        "versions": {
            packages[0]: version(packages[0])
            for module, packages in sorted(packages_distributions().items())
            if module in modules
        },
    }

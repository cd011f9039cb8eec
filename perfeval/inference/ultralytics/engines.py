"""A checkpoint in its training and deployment formats, and the time that each one takes."""

import platform
import time
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from importlib.metadata import packages_distributions, version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
import torch
from ultralytics.engine.exporter import Exporter
from ultralytics.nn.modules import Detect
from ultralytics.utils.torch_utils import get_cpu_info

from perfeval.inference.interface import Crop
from perfeval.inference.options import Settings
from perfeval.inference.ultralytics.detectors import YoloDetector
from perfeval.inference.ultralytics.runtime import same_threads
from perfeval.inference.ultralytics.weights import load_network
from perfeval.inference.undistortion import undistorted

STAGES = ("preprocess", "network", "postprocess")


@dataclass(frozen=True)
class Engine:
    export_format: str | None = None
    packages: tuple[str, ...] = ()
    half: bool = False  # which needs a GPU

    def obstacle(self, device: torch.device) -> str | None:
        """Why it cannot run here."""
        if missing := [name for name in self.packages if find_spec(name) is None]:
            return f"{missing[-1]} is not installed"
        return "it needs a CUDA GPU" if self.half and device.type != "cuda" else None

    def open(self, checkpoint: Path, settings: Settings, scratch: Path) -> YoloDetector:
        settings = replace(settings, half=self.half)
        network = load_network(checkpoint)
        if self.export_format is None:
            detector = YoloDetector(network, settings)
            detector.stride_px = None  # the exports' square input, so that times and mAP compare
            return detector
        network.pt_path = str(scratch / "model.pt")  # exports are written beside it
        options = {
            "format": self.export_format,
            "imgsz": settings.imgsz,
            "batch": 1,
            "device": "cpu",
            "simplify": find_spec("onnxslim") is not None,
        }
        if self.half:
            options |= {"quantize": 16, "device": settings.device or "0"}
        # The warnings are about torch.jit.
        with same_threads(), warnings.catch_warnings(action="ignore", category=FutureWarning):
            exported = Exporter(overrides=options)(model=network)
        return YoloDetector(Path(exported), settings)


ENGINES = {
    "pytorch_fp32": Engine(),
    "pytorch_fp16": Engine(half=True),
    "onnx": Engine("onnx", ("onnx", "onnxruntime")),
    "openvino": Engine("openvino", ("openvino",)),
    "tensorrt_fp16": Engine("engine", ("onnx", "tensorrt"), half=True),
}


def is_exportable(checkpoint: Path) -> bool:
    return isinstance(load_network(checkpoint).model[-1], Detect)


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

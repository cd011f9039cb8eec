"""The engines that run a checkpoint, and how it is exported for each."""

import shutil
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from ultralytics.engine.exporter import Exporter
from ultralytics.nn.modules import Detect
from ultralytics.nn.tasks import DetectionModel
from ultralytics.utils import YAML

from perfeval.inference.interface import Crop
from perfeval.inference.options import Settings
from perfeval.inference.ultralytics.description import METADATA_KEY, Description
from perfeval.inference.ultralytics.detectors import YoloDetector
from perfeval.inference.ultralytics.runtime import has_bf16, same_threads
from perfeval.inference.ultralytics.weights import load_network
from perfeval.inference.undistortion import undistorted
from perfeval.io.paths import written_atomically

REFERENCE = "pytorch_fp32"
ONNX = ("onnx", "onnxruntime")
# By Ultralytics' name of the format. It tells them apart by these.
SUFFIXES = {"onnx": ".onnx", "openvino": "_openvino_model", "engine": ".engine"}


@dataclass(frozen=True)
class Engine:
    title: str
    export_format: str | None = None
    precision: str = "fp32"
    packages: tuple[str, ...] = ()
    extras: str = ""  # which bring those

    @property
    def half(self) -> bool:
        return self.precision == "fp16"

    @property
    def is_int8(self) -> bool:
        return self.precision == "int8"

    @property
    def missing_packages(self) -> list[str]:
        return [name for name in self.packages if find_spec(name) is None]

    def obstacle(self, device: torch.device) -> str | None:
        """Why it cannot run here."""
        if missing := self.missing_packages:
            return f"{missing[-1]} is not installed"
        if self.precision == "bf16" and not has_bf16():
            return "this CPU has no BF16"
        return "it needs a CUDA GPU" if self.half and device.type != "cuda" else None

    def export(
        self,
        network: DetectionModel,
        description: Description,
        settings: Settings,
        folder: Path,
        calibration: Iterable[Crop] = (),
    ) -> Path:
        """It appears in `folder` whole, or not at all."""
        stem = "model_int8" if self.is_int8 else "model"
        target = folder / f"{stem}{SUFFIXES[str(self.export_format)]}"
        with tempfile.TemporaryDirectory() as scratch:
            network.pt_path = str(Path(scratch, "model.pt"))  # exports are written beside it
            made, metadata = self._by_ultralytics(network, description, settings.device)
            if self.is_int8:
                made = self._quantised(made, metadata, _inputs(made, settings, calibration))
            with written_atomically(target) as arriving:
                shutil.move(made, arriving)
        return target

    def _by_ultralytics(
        self, network: DetectionModel, description: Description, device: str | None
    ) -> tuple[Path, dict[str, Any]]:
        options = {
            "format": "onnx" if self.is_int8 else self.export_format,
            "imgsz": list(description.input_px[::-1]),
            "dynamic": not description.is_fixed,
            "batch": 1,
            "device": "cpu",
            "simplify": find_spec("onnxslim") is not None,
        }
        if self.half:
            options |= {"quantize": 16, "device": device or "0"}
        exporter = Exporter(overrides=options)
        ours = {METADATA_KEY: description.as_json()}
        exporter.add_callback("on_export_start", lambda _: exporter.metadata.update(ours))
        # The warnings are about torch.jit, and its tracing of sizes.
        with same_threads(), warnings.catch_warnings(action="ignore"):
            return Path(exporter(model=network)), exporter.metadata

    def _quantised(
        self, in_float: Path, metadata: dict[str, Any], images: Iterable[NDArray[np.float32]]
    ) -> Path:
        from perfeval.inference.ultralytics.int8 import quantise

        graph, for_openvino = in_float.with_stem("int8"), self.export_format == "openvino"
        quantise(in_float, graph, images, only_inputs=for_openvino)
        if not for_openvino:
            return graph
        import openvino

        folder = graph.with_suffix("")
        converted = openvino.convert_model(graph)
        openvino.save_model(converted, folder / "model.xml", compress_to_fp16=False)
        YAML.save(folder / "metadata.yaml", metadata)
        return folder


ENGINES = {
    REFERENCE: Engine("PyTorch FP32"),
    "pytorch_fp16": Engine("PyTorch FP16", precision="fp16"),
    "onnx": Engine("ONNX", "onnx", "fp32", ONNX, "onnx"),
    "onnx_int8": Engine("ONNX INT8", "onnx", "int8", ONNX, "onnx"),
    "openvino": Engine("OpenVINO FP32", "openvino", "fp32", ("openvino",), "openvino"),
    "openvino_bf16": Engine("OpenVINO BF16", "openvino", "bf16", ("openvino",), "openvino"),
    "openvino_int8": Engine(
        "OpenVINO INT8", "openvino", "int8", (*ONNX, "openvino"), "onnx,openvino"
    ),
    "tensorrt_fp16": Engine("TensorRT FP16", "engine", "fp16", ("onnx", "tensorrt"), "tensorrt"),
}


def is_exportable(checkpoint: Path) -> bool:
    return isinstance(load_network(checkpoint).model[-1], Detect)


def _inputs(
    export: Path, settings: Settings, crops: Iterable[Crop]
) -> Iterator[NDArray[np.float32]]:
    """The crops, prepared as the export will get them."""
    detector = YoloDetector(export, replace(settings, imgsz=None, device="cpu"))
    for crop in crops:
        for_pinhole = crop.lens is not None and detector.assumes_pinhole
        yield detector.preprocess([undistorted(crop) if for_pinhole else crop]).numpy()

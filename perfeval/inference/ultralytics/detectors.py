"""Ultralytics detectors in any of their formats, and mono3d, which is one with more outputs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision  # noqa: F401  Ultralytics uses its fast NMS only if it is already imported.
from ultralytics import RTDETR
from ultralytics.nn.autobackend import AutoBackend
from ultralytics.nn.modules.head import RTDETRDecoder
from ultralytics.utils.nms import non_max_suppression

from perfeval.core.cards import TRAINING_ATTRIBUTE, read_training
from perfeval.core.errors import InputError, first_line
from perfeval.core.geometry import Floats
from perfeval.core.geometry.cameras import Cameras
from perfeval.inference import mono3d_codec as codec
from perfeval.inference.interface import Crop, Detections, Detector
from perfeval.inference.letterbox import Letterbox
from perfeval.inference.options import Settings
from perfeval.inference.ultralytics.runtime import torch_device
from perfeval.inference.ultralytics.weights import load_network


def open_checkpoint(path: Path, settings: Settings) -> Detector:
    if path.suffix != ".pt":
        return YoloDetector(path, settings)
    network = load_network(path)
    if isinstance(network.model[-1], RTDETRDecoder):
        return RtDetrDetector(path, settings)
    return YoloDetector(network, settings)


class YoloDetector:
    """Its three steps are separate, so that `latency` can time each."""

    def __init__(self, model: Path | torch.nn.Module, settings: Settings) -> None:
        self.settings = settings
        self.training = read_training(getattr(model, TRAINING_ATTRIBUTE, None), "the checkpoint")
        device = torch_device(settings.device)
        source = str(model) if isinstance(model, Path) else model
        try:
            self.backend = AutoBackend(source, device, fp16=settings.half, verbose=False).eval()
        except Exception as error:  # each runtime has exceptions of its own
            raise InputError(
                f"ckpt: {model} cannot be loaded: {first_line(error)} Give a .pt, or an"
                " Ultralytics export whose runtime is installed."
            ) from error
        if self.backend.task in ("obb", "classify"):
            raise InputError(f"ckpt: {model} is for the task {self.backend.task}. Give a detector.")
        self.class_names = list(self.backend.names.values())
        # An export has the one input size that it was made for.
        fixed = self.backend.format != "pt" and not self.backend.dynamic
        size = self.backend.imgsz[::-1] if fixed else [settings.imgsz] * 2
        self.limit_px = np.array(size, float)
        self.stride_px = None if fixed else int(self.backend.stride)

    def detect(self, crops: Sequence[Crop]) -> list[Detections]:
        return self.postprocess(self.infer(self.preprocess(crops)), crops)

    def letterbox(self, crop: Crop) -> Letterbox:
        return Letterbox.fitting(np.array(crop.image.shape[1::-1]), self.limit_px, self.stride_px)

    def preprocess(self, crops: Sequence[Crop]) -> torch.Tensor:
        box = self.letterbox(crops[0])
        images = torch.from_numpy(np.stack([box.pad(box.resize(crop.image)) for crop in crops]))
        images = images.to(self.backend.device).permute(0, 3, 1, 2)
        images = images if self.backend.format == "pt" else images.contiguous()
        return (images.half() if self.backend.fp16 else images.float()).div_(255)

    @torch.inference_mode()
    def infer(self, images: torch.Tensor) -> Any:
        return self.backend(images)

    @torch.inference_mode()
    def postprocess(self, output: Any, crops: Sequence[Crop]) -> list[Detections]:
        nms = self.settings.nms
        kept = non_max_suppression(
            (output[0] if isinstance(output, list | tuple) else output).float(),
            self.settings.score_floor,
            nms.iou,
            multi_label=nms.multi_label,
            max_det=nms.max_det,
            nc=len(self.class_names),
            max_time_img=np.inf,  # on a timeout, the rest of the batch would come back empty
            end2end=self.backend.end2end,
        )
        found = (rows.cpu().numpy().astype(float) for rows in kept)
        return [self._detections(rows, crop) for rows, crop in zip(found, crops, strict=True)]

    def _detections(self, rows: Floats, crop: Crop) -> Detections:
        box = self.letterbox(crop)
        in_content = rows[:, :4] - np.tile(box.margin_px, 2)
        flat = in_content / np.tile(box.scale, 2), rows[:, 4], rows[:, 5].astype(int)
        if rows.shape[1] != 6 + codec.CHANNELS or crop.intrinsics is None:
            return Detections(*flat)
        camera = Cameras.of_matrix(crop.intrinsics, np.array(crop.image.shape[1::-1]))
        camera = camera.warped(box.scale, np.zeros(2), box.content_px)
        solids, edges = codec.decode(rows[:, 6:], in_content, camera, self.settings.edge)
        boxes_3d = np.column_stack([solids.center_m, solids.size_m, solids.yaw_rad])
        return Detections(*flat, boxes_3d, edges.yaw_rad, edges.length_m, edges.confident)


class RtDetrDetector:
    """It stretches its input and has outputs of its own, so Ultralytics' predictor runs it."""

    def __init__(self, path: Path, settings: Settings) -> None:
        self.model: Any = RTDETR(str(path))
        self.settings = settings
        self.class_names = list(self.model.names.values())
        self.training = read_training(getattr(self.model.model, TRAINING_ATTRIBUTE, None), path)

    def detect(self, crops: Sequence[Crop]) -> list[Detections]:
        results = self.model.predict(
            [crop.image[..., ::-1] for crop in crops],
            conf=self.settings.score_floor,
            imgsz=self.settings.imgsz,
            device=torch_device(self.settings.device),
            quantize=16 if self.settings.half else None,
            max_det=self.settings.nms.max_det,
            verbose=False,
        )
        found = (result.boxes.cpu().numpy() for result in results)
        return [Detections(boxes.xyxy, boxes.conf, boxes.cls.astype(int)) for boxes in found]

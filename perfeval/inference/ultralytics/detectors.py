"""Ultralytics detectors in any of their formats, and mono3d, which is one with more outputs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
import torchvision  # noqa: F401  Ultralytics uses its fast NMS only if it is already imported.
from ultralytics.nn.autobackend import AutoBackend
from ultralytics.utils.nms import non_max_suppression
from ultralytics.utils.ops import xywh2xyxy, xywhr2xyxyxyxy

from perfeval.core.errors import InputError, first_line
from perfeval.core.geometry import Floats
from perfeval.core.geometry.cameras import Cameras
from perfeval.inference import mono3d_codec as codec
from perfeval.inference import mono3d_votes
from perfeval.inference.interface import Crop, Detections, Detector
from perfeval.inference.letterbox import Letterbox
from perfeval.inference.mono3d_prior import SUPPORT_SCORE, CropPrior, read_prior
from perfeval.inference.options import Settings
from perfeval.inference.ultralytics.runtime import hold_precision, torch_device
from perfeval.inference.ultralytics.traits import EXPORT_AGAIN, network_or_export, traits_of
from perfeval.io.images import Pixels

BOX, SCORE, CLASS = slice(0, 4), 4, 5  # of a detection's row; what else a model gives follows
ROW_WIDTH = 6


def open_checkpoint(path: Path, settings: Settings) -> Detector:
    return YoloDetector(network_or_export(path), settings)


def _boxes_of(output: Any) -> Any:
    while isinstance(output, list | tuple):  # masks and features follow the boxes
        output = output[0]
    return output


def _floats(values: torch.Tensor) -> Floats:
    return values.cpu().numpy().astype(float)


class YoloDetector:
    """Also RT-DETR. Its three steps are separate, so that `latency` can time each."""

    def __init__(self, model: Path | torch.nn.Module, settings: Settings) -> None:
        self.settings = settings
        self.traits = traits_of(model, settings.imgsz)
        self.class_names = self.traits.card.classes
        self.prior = read_prior(self.traits.prior)
        self.source = model if isinstance(model, Path) else "the checkpoint"
        device = torch_device(settings.device)
        try:
            self.backend = AutoBackend(
                str(model) if isinstance(model, Path) else model,
                device,
                fp16=settings.half,
                verbose=False,
                end2end=False,  # of a model with two heads, `predict` and `export` take NMS's
            ).eval()
            if isinstance(model, Path):
                hold_precision(self.backend, model, self.traits.precision)
        except Exception as error:  # each runtime has exceptions of its own
            raise InputError(
                f"ckpt: {self.source} cannot be loaded: {first_line(error)} Give a .pt, or an"
                " Ultralytics export whose runtime is installed."
            ) from error
        self.limit_px = np.array(self.traits.card.input_px, float)
        self.stride_px = None if self.traits.fixed else int(self.backend.stride)

    @cached_property
    def assumes_pinhole(self) -> bool:
        """Whether it is mono3d, which of an export only the output tells."""
        width, height = self.limit_px.astype(int).tolist()
        blank = Crop(np.zeros((height, width, 3), np.uint8), None, "", "", (0, 0, width, height))
        shape = _boxes_of(self.infer(self.preprocess([blank]))).shape
        return self.traits.task == "detect" and self._more_channels(shape) == codec.CHANNELS

    @property
    def _gives_rows(self) -> bool:
        return bool(self.backend.end2end or self.traits.is_rtdetr)

    def _more_channels(self, shape: torch.Size) -> int:
        """Than a box and its scores have. Negative for an output of another layout."""
        if len(shape) != 3:
            return -1
        return (
            shape[2] - ROW_WIDTH if self._gives_rows else shape[1] - SCORE - len(self.class_names)
        )

    def detect(self, crops: Sequence[Crop]) -> list[Detections]:
        return self.postprocess(self.infer(self.preprocess(crops)), crops)

    def letterbox(self, crop: Crop) -> Letterbox:
        crop_px = np.array(crop.image.shape[1::-1])
        if self.traits.is_rtdetr:  # stretched
            return Letterbox(self.limit_px / crop_px, self.limit_px, self.limit_px)
        return Letterbox.fitting(crop_px, self.limit_px, self.stride_px)

    def preprocess(self, crops: Sequence[Crop]) -> torch.Tensor:
        box = self.letterbox(crops[0])
        inputs = [np.atleast_3d(box.pad(box.resize(self._channels(crop)))) for crop in crops]
        images = torch.from_numpy(np.stack(inputs)).to(self.backend.device).permute(0, 3, 1, 2)
        images = images if self.backend.format == "pt" else images.contiguous()
        return (images.half() if self.backend.fp16 else images.float()).div_(255)

    def _channels(self, crop: Crop) -> Pixels:
        if self.backend.channels == 1:
            return np.asarray(cv2.cvtColor(crop.image, cv2.COLOR_RGB2GRAY))
        return crop.image

    @torch.inference_mode()
    def infer(self, images: torch.Tensor) -> Any:
        return self.backend(images)

    @torch.inference_mode()
    def postprocess(self, output: Any, crops: Sequence[Crop]) -> list[Detections]:
        output = _boxes_of(output).float()
        nms, class_count = self.settings.nms, len(self.class_names)
        gives_rows = self._gives_rows
        self._refuse_other_layout(output.shape)
        # No NaN is above the floor, so these would vanish.
        scores = output[..., SCORE] if gives_rows else output[:, SCORE : SCORE + class_count].sum(1)
        not_finite = scores.isnan().sum(1).tolist()
        # The sure boxes show where the road lies. Without them, depths would follow the floor.
        floor = min(self.settings.score_floor, SUPPORT_SCORE if self.prior else 1)
        # Before NMS, which writes into the output.
        voters = [
            each[:, total >= mono3d_votes.MIN_SCORE].T if self.traits.votes else None
            for each, total in zip(output, scores, strict=True)
        ]
        kept = non_max_suppression(
            output,
            floor,
            nms.iou,
            multi_label=nms.multi_label,
            max_det=None,  # cut below, where the rest is counted
            nc=class_count,
            max_time_img=np.inf,  # on a timeout, the rest of the batch would come back empty
            rotated=self.traits.task == "obb",
            end2end=gives_rows,
        )
        return [
            replace(
                self._detections(_floats(rows[: nms.max_det]), anchors, crop),
                not_finite=lost,
                over_cap=max(len(rows) - nms.max_det, 0),
            )
            for rows, anchors, lost, crop in zip(kept, voters, not_finite, crops, strict=True)
        ]

    def _refuse_other_layout(self, shape: torch.Size) -> None:
        """Another repository's export, such as yolov5's, would be read as plausible boxes."""
        more = self._more_channels(shape)
        if more in (0, codec.CHANNELS) or (more > 0 and self.traits.task != "detect"):
            return
        raise InputError(
            f"ckpt: {self.source} gives an output of shape {list(shape[1:])}, which is not"
            f" Ultralytics' for {len(self.class_names)} classes. {EXPORT_AGAIN}"
        )

    def _input_boxes(self, rows: Floats) -> Floats:
        """x1, y1, x2, y2 in the pixels of the network's input."""
        if self.traits.is_rtdetr:
            return np.asarray(xywh2xyxy(rows[:, BOX])) * np.tile(self.limit_px, 2)
        if self.traits.task == "obb":
            corners = xywhr2xyxyxyxy(np.column_stack([rows[:, BOX], rows[:, -1]]))
            return np.hstack([corners.min(axis=1), corners.max(axis=1)])
        return rows[:, BOX]

    def _detections(self, rows: Floats, voters: torch.Tensor | None, crop: Crop) -> Detections:
        box = self.letterbox(crop)
        in_content = self._input_boxes(rows) - np.tile(box.margin_px, 2)
        flat = in_content / np.tile(box.scale, 2), rows[:, SCORE], rows[:, CLASS].astype(int)
        is_mono3d = self.traits.task == "detect" and rows.shape[1] == ROW_WIDTH + codec.CHANNELS
        if not is_mono3d or crop.intrinsics is None:
            return Detections(*flat)
        camera = Cameras.of_matrix(crop.intrinsics, np.array(crop.image.shape[1::-1]))
        camera = camera.warped(box.scale, np.zeros(2), box.content_px)
        prior = CropPrior(self.prior, flat[2], rows[:, SCORE]) if self.prior else None
        found = np.hstack([rows[:, BOX], rows[:, ROW_WIDTH:]])
        if voters is not None:
            boxes, scores, outputs = np.hsplit(_floats(voters), [SCORE, -codec.CHANNELS])
            anchors = np.hstack([xywh2xyxy(boxes), outputs])
            found = mono3d_votes.voted(found, flat[2], anchors, scores)
        solids, edges = codec.decode(
            found[:, BOX.stop :],
            found[:, BOX] - np.tile(box.margin_px, 2),
            camera,
            self.settings.edge,
            prior,
            self.traits.edge_depth,
        )
        boxes_3d = np.column_stack([solids.center_m, solids.size_m, solids.yaw_rad])
        return Detections(*flat, boxes_3d, edges.yaw_rad, edges.length_m, edges.confident)

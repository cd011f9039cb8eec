"""Samples for mono3d. Crop, scale and flip keep geometry true, as the camera follows."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch

from perfeval.core.dataset import Dataset
from perfeval.core.geometry import Floats, Ints
from perfeval.core.geometry.boxes import Boxes3D, wrap_angle
from perfeval.core.geometry.cameras import Cameras
from perfeval.core.geometry.windows import clip_to, to_center_size
from perfeval.core.mapping import map_labels
from perfeval.core.rois import roi_windows
from perfeval.core.settings.commands import TrainConfig
from perfeval.core.tables import (
    BOX_2D,
    boxes_3d,
    cameras_of,
    floats,
    frame_starts,
    ints,
)
from perfeval.core.taxonomy import Taxonomy
from perfeval.evaluation.selections import group_mask
from perfeval.inference import mono3d_codec as codec
from perfeval.inference.letterbox import PADDING_GREY, Letterbox
from perfeval.inference.shards import refuse_resized
from perfeval.inference.undistortion import undistortion_of
from perfeval.io.images import Pixels, read_rgb

from .pasting import Paster


@dataclass(frozen=True)
class Warp:
    """x' = scale * x + shift. A negative x scale mirrors the image, and the world with it."""

    scale: Floats
    shift: Floats

    @classmethod
    def onto(cls, window: Floats, size_px: Floats, mirrored: bool) -> "Warp":
        x1, y1, x2, y2 = window
        start, end = np.array([(x2, y1), (x1, y2)] if mirrored else [(x1, y1), (x2, y2)])
        scale = size_px / (end - start)
        return cls(scale, -start * scale)

    def window(self, size_px: Floats) -> Floats:
        """The part of the source that a result of that size shows."""
        back = Warp(1 / self.scale, -self.shift / self.scale)
        return back.boxes(np.append([0, 0], size_px)).ravel()

    def image(self, image: Pixels, size_px: Floats) -> Pixels:
        # OpenCV counts from the centre of the first pixel, and boxes from its corner.
        matrix = np.column_stack([np.diag(self.scale), self.shift + (self.scale - 1) / 2])
        size = int(size_px[0]), int(size_px[1])
        return np.asarray(cv2.warpAffine(image, matrix, size, borderValue=(PADDING_GREY,) * 3))

    def boxes(self, boxes: Floats) -> Floats:
        return np.sort(boxes.reshape(-1, 2, 2) * self.scale + self.shift, axis=1).reshape(-1, 4)

    def camera(self, camera: Cameras, size_px: Floats) -> Cameras:
        return camera.warped(self.scale, self.shift, size_px)

    def solids(self, solids: Boxes3D) -> Boxes3D:
        if self.scale[0] > 0:
            return solids
        return Boxes3D(
            solids.center_m * [-1, 1, 1], solids.size_m, wrap_angle(np.pi - solids.yaw_rad)
        )


@dataclass(frozen=True)
class Sample:
    image: Pixels
    cls_ids: Ints
    boxes: Floats
    targets: Floats


class Windows(torch.utils.data.Dataset[Sample | None]):
    """Each frame through each ROI. Index n + k * len(self) is sample n as epoch k augments it."""

    def __init__(
        self, dataset: Dataset, taxonomy: Taxonomy, config: TrainConfig, edge_depth: str
    ) -> None:
        frames = dataset.frames
        labels = map_labels(dataset, taxonomy, config).rows
        self.config, self.edge_depth = config, edge_depth
        self.paths = frames["image_path"].tolist()
        self.cameras = cameras_of(frames)
        self.windows = np.stack([roi_windows(frames, roi) for roi in config.roi.values()])
        self.starts = frame_starts(labels, len(frames))
        self.counted = ~labels["ignored"].to_numpy()
        self.cls_ids = ints(labels, "cls_id")
        self.boxes = floats(labels, BOX_2D)
        self.solids = boxes_3d(labels)
        self.has_faces = group_mask(taxonomy, "face_3d")
        self.paster = None
        if config.mono3d.paste:
            self.paster = Paster(frames, labels, config.ignore.min_inside_share)

    def __len__(self) -> int:
        return len(self.windows) * len(self.paths)

    def __getitem__(self, index: int) -> Sample | None:
        """None for a frame without a readable image."""
        roi, frame = divmod(index % len(self), len(self.paths))
        image = read_rgb(self.paths[frame])
        config = self.config
        if image is None:
            return None
        refuse_resized(image, self.cameras.image_px[frame], self.paths[frame])
        rng = np.random.default_rng([config.seed, index])
        rows = np.arange(self.starts[frame], self.starts[frame + 1])
        rows = rows[self.counted[rows]]
        camera, boxes, window = self.cameras[[frame]], self.boxes[rows], self.windows[roi, frame]
        if bent := camera.cropped(window[None]).lens_camera:  # as in inference: cut, then undistort
            undistortion = undistortion_of(bent, self.paths[frame])
            boxes, inside = clip_to(boxes, window)
            kept = (inside > 0) & (inside >= config.ignore.min_inside_share)
            rows, boxes = rows[kept], undistortion.boxes(boxes[kept] - np.tile(window[:2], 2))
            x1, y1, x2, y2 = window.astype(int)
            image, camera = undistortion.image(image[y1:y2, x1:x2]), undistortion.pinhole
            window = np.append([0, 0], camera.image_px)
        low, high = window.reshape(2, 2)
        box = Letterbox.fitting(high - low, np.full(2, config.imgsz))
        size_px = (high - low) * config.mono3d.zoom ** rng.uniform(-1, 1)
        middle_px = (low + high) / 2 + size_px * config.mono3d.shift * rng.uniform(-1, 1, 2)
        window = np.append(middle_px - size_px / 2, middle_px + size_px / 2)
        warp = Warp.onto(window, box.content_px, rng.random() < config.mono3d.flip)

        is_early = index // len(self) <= config.epochs - config.mono3d.whole_epochs
        if config.mono3d.piece_px and is_early:
            piece_px = np.array(config.mono3d.piece_px, float)
            share = config.mono3d.background_share
            wanted = boxes[:0] if share and rng.random() < share else boxes
            corner_px = _piece_corner(warp.boxes(wanted), box.content_px, piece_px, rng)
            warp = Warp(warp.scale, warp.shift - corner_px)
            box = Letterbox(box.scale, piece_px, piece_px)
        if self.paster and is_early:
            seen = warp.window(box.content_px)
            image, more, pasted = self.paster.paste(image, frame, seen, config.mono3d.paste, rng)
            rows, boxes = np.append(rows, more), np.vstack([boxes, pasted])
        boxes, inside = clip_to(warp.boxes(boxes), np.append([0, 0], box.content_px))
        large_enough = (boxes[:, 2:] - boxes[:, :2] >= 1).all(axis=1)
        kept = large_enough & (inside >= config.ignore.min_inside_share)
        rows, boxes = rows[kept], boxes[kept]
        targets = codec.encode(
            warp.solids(self.solids[rows]),
            boxes,
            warp.camera(camera, box.content_px),
            self.has_faces[self.cls_ids[rows]],
            config.visible_face_max_angle_deg,
            self.edge_depth,
        )
        content = _recoloured(warp.image(image, box.content_px), config.mono3d.colour, rng)
        return Sample(
            box.pad(content), self.cls_ids[rows], boxes + np.tile(box.margin_px, 2), targets
        )

    def log_mean_sizes_m(self) -> Floats:
        """(classes, 3). Zero for a class without 3D labels."""
        known = self.solids.known & self.counted
        sums = np.zeros((len(self.has_faces), 3))
        np.add.at(sums, self.cls_ids[known], np.log(self.solids.size_m[known]))
        return sums / np.maximum(np.bincount(self.cls_ids[known], minlength=len(sums)), 1)[:, None]


def refuse_wide_lenses(dataset: Dataset, config: TrainConfig) -> None:
    frames = dataset.frames
    names, cameras = frames["frame_name"].to_numpy(), cameras_of(frames)
    for name, roi in config.roi.items():
        for camera, rows in cameras.cropped(roi_windows(frames, roi)).with_lenses():
            undistortion_of(camera, f"the ROI {name} of the frame {names[rows][0]}")


def _piece_corner(
    boxes: Floats, content_px: Floats, piece_px: Floats, rng: np.random.Generator
) -> Floats:
    """Of a piece that has some object near its middle, or without one lies anywhere."""
    middles_px = to_center_size(boxes)[:, :2]
    middles_px = middles_px[((middles_px >= 0) & (middles_px < content_px)).all(axis=1)]
    middle_px = rng.choice(middles_px) if len(middles_px) else rng.uniform(0, content_px)
    return np.clip(
        middle_px - piece_px * rng.uniform(0.25, 0.75, 2), 0, (content_px - piece_px).clip(0)
    )


def _recoloured(image: Pixels, strength: float, rng: np.random.Generator) -> Pixels:
    gain = np.exp(strength * (rng.uniform(-1, 1) + rng.uniform(-0.3, 0.3, 3)))
    levels = np.linspace(0, 1, 256)[:, None] ** np.exp(strength * rng.uniform(-1, 1))
    return np.asarray(cv2.LUT(image, (levels * gain * 255).clip(0, 255).astype(np.uint8)[:, None]))

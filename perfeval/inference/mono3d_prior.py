"""What labels alone teach about a camera's traffic, and how decoding weighs it with the network.

A network that saw few images knows little of sizes and of the road. Labels without images teach
both: train/prior.py fits them.
"""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from perfeval.core.errors import refuse_newer_format
from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.geometry.cameras import Cameras

FORMAT_VERSION = 1
BORDER_PX = 2.0  # a box that ends this near the border may go on beyond it
SUPPORT_SCORE = 0.25  # less sure detections stand on the ground, but do not move it
# The network's own uncertainty is no guide here, as it was learnt on images known by heart.
SHAPE_SHARE = 0.5


class ClassPrior(msgspec.Struct, frozen=True):
    length_m: float
    width_m: float
    depth_weights: list[float]  # of `shape_terms`
    depth_spread: float  # the standard deviation of log depth around that


class Ground(msgspec.Struct, frozen=True):
    """The plane y = a + b z + c x, which differs from frame to frame."""

    mean: list[float]  # of a, b and c
    spread: list[float]  # their standard deviations
    roughness_m: float  # that of a foot around its frame's plane


class Prior(msgspec.Struct, frozen=True):
    classes: list[ClassPrior | None]  # by class id; None where labels were too few
    ground: Ground
    format_version: int = FORMAT_VERSION


def read_prior(stored: dict[str, Any] | None) -> Prior | None:
    if stored is None:
        return None
    refuse_newer_format("The checkpoint's prior", stored["format_version"], FORMAT_VERSION)
    return msgspec.convert(stored, Prior)


@dataclass(frozen=True)
class Outlines:
    """2D boxes as slopes of viewing rays, which no crop or scale changes. (N,) each."""

    middle: Floats  # x / z
    bottom: Floats  # y / z
    width: Floats
    height: Floats
    whole: Mask  # not cut by the image's border

    @classmethod
    def of(cls, boxes: Floats, cameras: Cameras) -> "Outlines":
        focal_px, principal_px = cameras.intrinsics[:, :2], cameras.intrinsics[:, 2:]
        size = np.maximum(boxes[:, 2:] - boxes[:, :2], 1) / focal_px
        right, bottom = ((boxes[:, 2:] - principal_px) / focal_px).T
        inside = (boxes[:, :2] > BORDER_PX) & (boxes[:, 2:] < cameras.image_px - BORDER_PX)
        return cls(right - size[:, 0] / 2, bottom, size[:, 0], size[:, 1], inside.all(axis=1))

    def __getitem__(self, rows: Mask) -> "Outlines":
        return Outlines(*(values[rows] for values in vars(self).values()))


def _extent_m(angle_rad: Floats, length_m: Floats | float, width_m: Floats | float) -> Floats:
    """Of a footprint, along the direction that its length makes that angle with."""
    return length_m * np.abs(np.cos(angle_rad)) + width_m * np.abs(np.sin(angle_rad))


def shape_terms(outlines: Outlines, yaw_rad: Floats, length_m: float, width_m: float) -> Floats:
    """(N, 5). Their weighted sum is log(depth * height): the cues of height and of width."""
    across_m = _extent_m(yaw_rad - np.arctan(outlines.middle), length_m, width_m)
    return np.column_stack(
        [
            np.ones(len(yaw_rad)),
            outlines.height,
            np.log(outlines.width / outlines.height),
            np.log(across_m),
            np.abs(outlines.middle),
        ]
    )


def feet_m(outlines: Outlines, depth_m: Floats, yaw_rad: Floats, size_m: Floats) -> Floats:
    """(N, 3) where each stands: the lowest pixel is that of the nearest corner."""
    near_m = depth_m - _extent_m(yaw_rad + np.pi / 2, size_m[:, 0], size_m[:, 1]) / 2
    return np.column_stack([outlines.middle * depth_m, outlines.bottom * near_m, near_m])


def plane_terms(points_m: Floats) -> Floats:
    return np.column_stack([np.ones(len(points_m)), points_m[:, 2], points_m[:, 0]])


@dataclass(frozen=True)
class CropPrior:
    """The prior, for the detections of one crop."""

    prior: Prior
    cls_ids: Ints
    scores: Floats

    def depths_m(
        self, outlines: Outlines, depth_m: Floats, yaw_rad: Floats, size_m: Floats
    ) -> Floats:
        """The network's depths, drawn towards those that the box's shape and the ground give."""
        log_depth, spread = np.log(depth_m), np.full(len(depth_m), np.nan)
        for cls_id, usual in enumerate(self.prior.classes):
            if usual is None:
                continue
            rows = (self.cls_ids == cls_id) & outlines.whole
            terms = shape_terms(outlines[rows], yaw_rad[rows], usual.length_m, usual.width_m)
            by_shape = terms @ usual.depth_weights - np.log(outlines.height[rows])
            log_depth[rows] += SHAPE_SHARE * (by_shape - log_depth[rows])
            spread[rows] = usual.depth_spread
        rows = np.isfinite(log_depth + spread + yaw_rad + size_m.sum(axis=1))
        feet = feet_m(outlines[rows], np.exp(log_depth[rows]), yaw_rad[rows], size_m[rows])
        log_depth[rows] += _onto_ground(self.prior.ground, feet, spread[rows], self.scores[rows])
        return np.exp(log_depth)


def _onto_ground(ground: Ground, feet: Floats, spread: Floats, scores: Floats) -> Floats:
    """Changes of log depth: a Kalman update, first of the frame's plane and then of each foot."""
    terms, camera_height_m = plane_terms(feet), ground.mean[0]
    below_m = feet[:, 1] - terms @ ground.mean
    variance = ground.roughness_m**2 + (camera_height_m * spread) ** 2
    supports = scores >= SUPPORT_SCORE
    scaled = terms * ground.spread
    weighted = scaled.T * supports / variance
    covariance = np.linalg.inv(np.eye(3) + weighted @ scaled)
    below_m -= scaled @ covariance @ weighted @ below_m
    variance += ~supports * ((scaled @ covariance) * scaled).sum(axis=1)
    return -camera_height_m * spread**2 * below_m / variance

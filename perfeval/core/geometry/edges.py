"""Yaw and length rebuilt from points along the bottom edges of a box's visible faces."""

from dataclasses import dataclass

import numpy as np

from perfeval.core.geometry import Floats, Mask
from perfeval.core.geometry.boxes import (
    Boxes3D,
    axis_error_deg,
    heading_error_deg,
    wrap_angle,
    yaw_of,
)
from perfeval.core.geometry.cameras import Cameras
from perfeval.core.geometry.faces import FACE_NORMALS, face_centers_m
from perfeval.core.settings.models import EdgeSettings


@dataclass(frozen=True)
class EdgeEstimates:
    """(N,) each. `length_m` is NaN unless the chosen edge is a side."""

    yaw_rad: Floats
    length_m: Floats
    confident: Mask


def bottom_edge_points_m(boxes: Boxes3D, count: int) -> Floats:
    """(N, 4, count, 3) points from end to end of each face's bottom edge.

    They run from left to right for someone who looks at the face from outside.
    """
    rightward = np.cross([0, 0, 1], FACE_NORMALS)
    along = np.linspace(-0.5, 0.5, count)[None, :, None] * rightward[:, None] + [0, 0, -0.5]
    offsets_m = (along * boxes.size_m[:, None, None]) @ boxes.axes.transpose(0, 2, 1)[:, None]
    return face_centers_m(boxes)[:, :, None] + offsets_m


def select_edges(
    points: Floats,
    visibility: Floats,
    is_side: Mask,
    direct: Boxes3D,
    camera: Cameras,
    limits: EdgeSettings,
) -> EdgeEstimates:
    """Fit a line to each edge, and read yaw and length off the best one.

    `points` is (N, E, P, 3) as u, v, depth in the one camera's image, `visibility` (N, E) and
    `is_side` (E,). A clearly seen edge beats one that is not, then the longer in metres wins.
    A line has no direction, so the `direct` yaw says which end is the front, and nothing else.

    A network's points are always nearly in line. Its doubt shows otherwise: it draws an edge of
    the wrong length, or two that do not meet at a right angle. Those are not confident.
    """
    pixels = points[..., :2]
    ground_m = camera.unproject(pixels, points[..., 2]) * [1, 0, 1]
    centred_m = ground_m - ground_m.mean(axis=2, keepdims=True)
    variances, directions = np.linalg.eigh(centred_m.swapaxes(2, 3) @ centred_m / points.shape[2])
    direction = directions[..., 2]
    length_m = np.ptp((centred_m * direction[:, :, None]).sum(axis=3), axis=2)
    rms_m = np.sqrt(np.maximum(variances[..., 1], 0))

    visible = visibility >= limits.min_visibility
    clear = (
        visible
        & ((pixels >= 0) & (pixels <= camera.image_px[0])).all(axis=(2, 3))
        & (np.linalg.norm(pixels[:, :, -1] - pixels[:, :, 0], axis=2) >= limits.min_length_px)
        & (rms_m <= limits.max_rms_m)
    )
    merit = np.where(visible, length_m, visibility)
    best = np.lexsort((merit, visible, clear), axis=1)[:, -1]
    chosen = np.arange(len(points)), best

    axes_rad = yaw_of(direction) + np.where(is_side, 0, np.pi / 2)
    axis_rad = axes_rad[chosen]
    backwards = heading_error_deg(axis_rad, direct.yaw_rad) > 90
    expected_m = np.where(is_side[best], direct.size_m[:, 0], direct.size_m[:, 1])
    fits = np.abs(length_m[chosen] / expected_m - 1) <= limits.max_length_error_share
    skewed = visible & (axis_error_deg(axes_rad, axis_rad[:, None]) > limits.max_corner_error_deg)
    return EdgeEstimates(
        yaw_rad=wrap_angle(axis_rad + np.pi * backwards),
        length_m=np.where(is_side[best], length_m[chosen], np.nan),
        confident=clear[chosen] & fits & ~skewed.any(axis=1),
    )

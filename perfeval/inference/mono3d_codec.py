"""What mono3d's extra channels mean: 3D boxes to targets, and outputs back to 3D boxes.

Everything is relative to the object's own 2D box and to the viewing ray. Crop and scale therefore
change no target, and one checkpoint serves every ROI and focal length.
"""

import numpy as np

from perfeval.core.geometry import Floats, Mask
from perfeval.core.geometry.boxes import Boxes3D, heading_error_deg, wrap_angle
from perfeval.core.geometry.cameras import Cameras
from perfeval.core.geometry.edges import EdgeEstimates, bottom_edge_points_m, select_edges
from perfeval.core.geometry.faces import face_angles_deg
from perfeval.core.settings.models import EdgeSettings
from perfeval.inference.mono3d_prior import CropPrior, Outlines

# The whole-box head.
CENTER = slice(0, 2)  # from the 2D box's centre to the projected 3D centre, in box heights
DEPTH = slice(2, 3)  # log(depth / focal length * box height)
DEPTH_SPREAD = slice(3, 4)  # log of the expected error of DEPTH
SIZE = slice(4, 7)  # log metres
AXIS = slice(7, 9)  # sine and cosine of twice the angle to the viewing ray
HEADING = slice(9, 11)  # along the angle itself; it only tells front from rear, as log-odds
BOX_CHANNELS = 11
# The edge head. A camera sees at most one end and one side of a box, so there are two edges.
EDGE_IS_SIDE = np.array([False, True])
EDGE_POINTS = 5
VISIBILITY = slice(11, 13)  # logits
POINTS = slice(13, 13 + 2 * EDGE_POINTS * 3)  # u and v as in CENTER, and depth behind the centre
CHANNELS = POINTS.stop

EDGE_DEPTH_UNIT_M = 2.0
MIN_DEPTH_M = 0.5
MAX_OFFSET_HEIGHTS = 6.0  # a point further from its 2D box is too far out of sight to learn


def encode(
    solids: Boxes3D,
    boxes: Floats,
    camera: Cameras,
    has_faces: Mask,
    max_face_angle_deg: float,
    edge_depth: str = "ray",
) -> Floats:
    """(N, CHANNELS) targets. NaN stands where there is nothing to learn."""
    middle_px, height_px = _reference(boxes)
    depth_m = np.where(solids.center_m[:, 2] >= MIN_DEPTH_M, solids.center_m[:, 2], np.nan)
    alpha_rad = solids.yaw_rad - np.arctan2(solids.center_m[:, 0], depth_m)
    targets = np.full((len(boxes), CHANNELS), np.nan)
    targets[:, CENTER] = (camera.project(solids.center_m) - middle_px) / height_px
    targets[:, DEPTH] = np.log(depth_m[:, None] / camera.focal_px * height_px)
    targets[:, SIZE] = np.log(solids.size_m)
    targets[:, AXIS] = np.column_stack([np.sin(2 * alpha_rad), np.cos(2 * alpha_rad)])
    targets[:, HEADING] = np.column_stack([np.sin(alpha_rad), np.cos(alpha_rad)])

    angles_deg = np.nan_to_num(face_angles_deg(solids), nan=np.inf)
    nearer = np.arange(len(boxes))[:, None], angles_deg.reshape(-1, 2, 2).argmin(axis=2) + [0, 2]
    visible = (angles_deg[nearer] < max_face_angle_deg) & has_faces[:, None]
    points_m = bottom_edge_points_m(solids, EDGE_POINTS)[nearer]
    offsets = (camera.project(points_m) - middle_px[:, None, None]) / height_px[:, None, None]
    from_center_m = points_m - solids.center_m[:, None, None]
    ahead = _ahead(solids.center_m[:, 0] / depth_m, edge_depth)[:, None, None]
    behind = (from_center_m * ahead).sum(axis=3, keepdims=True) / EDGE_DEPTH_UNIT_M
    in_reach = (np.abs(offsets) < MAX_OFFSET_HEIGHTS).all(axis=3)
    in_reach &= points_m[..., 2] >= MIN_DEPTH_M
    points = np.where(
        (visible[..., None] & in_reach)[..., None], np.concatenate([offsets, behind], 3), np.nan
    )
    targets[:, VISIBILITY] = visible
    targets[:, POINTS] = points.reshape(-1, POINTS.stop - POINTS.start)
    usable = np.isfinite(alpha_rad) & (np.abs(targets[:, CENTER]) < MAX_OFFSET_HEIGHTS).all(axis=1)
    return np.where(usable[:, None], targets, np.nan)


def decode(
    outputs: Floats,
    boxes: Floats,
    camera: Cameras,
    limits: EdgeSettings,
    prior: CropPrior | None = None,
    edge_depth: str = "ray",
) -> tuple[Boxes3D, EdgeEstimates]:
    """The one `camera` is that of the model's input without its padding, as are `boxes`."""
    middle_px, unit_px = _reference(np.clip(boxes, 0, np.tile(camera.image_px, 2)))
    depth_m = (np.exp(outputs[:, DEPTH]) * camera.focal_px / unit_px)[:, 0]
    ray = camera.unproject(middle_px + outputs[:, CENTER] * unit_px, np.ones_like(depth_m))
    size_m = np.exp(outputs[:, SIZE])
    alpha_rad = np.arctan2(*outputs[:, AXIS].T) / 2
    alpha_rad += np.pi * (heading_error_deg(alpha_rad, np.arctan2(*outputs[:, HEADING].T)) > 90)
    yaw_rad = wrap_angle(alpha_rad + np.arctan(ray[:, 0]))
    if prior:
        depth_m = prior.depths_m(Outlines.of(boxes, camera), depth_m, yaw_rad, size_m)
    solids = Boxes3D(ray * depth_m[:, None], size_m, yaw_rad)

    raw = outputs[:, POINTS].reshape(-1, 2, EDGE_POINTS, 3)
    pixels = middle_px[:, None, None] + raw[..., :2] * unit_px[:, None, None]
    ahead = _ahead(ray[:, 0], edge_depth)[:, None, None]
    reach_m = (solids.center_m[:, None, None] * ahead).sum(axis=3) + raw[..., 2] * EDGE_DEPTH_UNIT_M
    depths_m = reach_m / (camera.unproject(pixels, np.ones_like(reach_m)) * ahead).sum(axis=3)
    points = np.concatenate([pixels, depths_m[..., None]], 3)
    visibility = (1 + np.tanh(outputs[:, VISIBILITY] / 2)) / 2
    return solids, select_edges(points, visibility, EDGE_IS_SIDE, solids, camera, limits)


def _ahead(slope: Floats, edge_depth: str) -> Floats:
    """(N, 3) the direction of an edge point's depth, for centres at x / z = `slope`.

    Format 1 measures along z. That takes knowing where in the image the object is, which a
    network cannot see, so an edge across the view is off by most of the ray's angle.
    """
    angle_rad = np.arctan(slope) if edge_depth == "ray" else np.zeros_like(slope)
    return np.column_stack([np.sin(angle_rad), np.zeros_like(slope), np.cos(angle_rad)])


def _reference(boxes: Floats) -> tuple[Floats, Floats]:
    """(N, 2) centres and (N, 1) heights."""
    return (boxes[:, :2] + boxes[:, 2:]) / 2, np.maximum(boxes[:, 3:] - boxes[:, 1:2], 1)

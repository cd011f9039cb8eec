"""Points, lines and planes before pinholes without distortion, where lines stay straight."""

import numpy as np

from perfeval.core.geometry import Floats, Mask
from perfeval.core.geometry.boxes import BOX_EDGES, corners_of

# The devkit's BoxVisibility.ANY wants one corner in the image and at least this far away.
DEVKIT_MIN_VISIBLE_DEPTH_M = 1.0


def project(points_m: Floats, intrinsics: Floats) -> Floats:
    """(..., 3) points to (..., 2) pixels, through pinholes with (..., 4) intrinsics."""
    with np.errstate(divide="ignore", invalid="ignore"):
        axes = [
            points_m[..., n] / points_m[..., 2] * intrinsics[..., n] + intrinsics[..., n + 2]
            for n in (0, 1)
        ]
    return np.stack(axes, axis=-1)


def _leading(values: np.ndarray, axis: int) -> np.ndarray:
    """With that axis first. NumPy is slow to reduce a short axis that lies further in."""
    return np.ascontiguousarray(np.moveaxis(values, axis, 0))


def unproject(pixels: Floats, depth_m: Floats, intrinsics: Floats) -> Floats:
    xy_m = (pixels - intrinsics[..., 2:]) / intrinsics[..., :2] * depth_m[..., None]
    return np.concatenate([xy_m, depth_m[..., None]], axis=-1)


def clip_segments(
    start: Floats, end: Floats, normals: Floats, offsets: Floats
) -> tuple[Floats, Floats, Mask]:
    """Cut (N, S, 3) segments down to where normal . point >= offset for all (N, P) planes.

    Returns the new ends, and which segments have anything left.
    """
    at_start = _leading(start @ normals.transpose(0, 2, 1), 2) - offsets.T[..., None]
    at_end = _leading(end @ normals.transpose(0, 2, 1), 2) - offsets.T[..., None]
    with np.errstate(divide="ignore", invalid="ignore"):
        crossing = np.nan_to_num(at_start / (at_start - at_end), posinf=0, neginf=0)
    enter = np.where(at_start < 0, crossing, 0).max(axis=0)[..., None]
    leave = np.where(at_end < 0, crossing, 1).min(axis=0)[..., None]
    survives = (enter <= leave)[..., 0] & ~((at_start < 0) & (at_end < 0)).any(axis=0)
    return start + enter * (end - start), start + leave * (end - start), survives


def view_planes(intrinsics: Floats, image_size: Floats, near_m: float) -> tuple[Floats, Floats]:
    """Inward normals (N, 5, 3) and offsets (N, 5): the image's four edges and the near plane."""
    fx, fy, cx, cy = intrinsics.T
    width, height = image_size.T
    zero = np.zeros_like(fx)
    normals = [
        [fx, zero, cx],
        [-fx, zero, width - cx],
        [zero, fy, cy],
        [zero, -fy, height - cy],
        [zero, zero, zero + 1],
    ]
    return np.array(normals).transpose(2, 0, 1), np.tile([0, 0, 0, 0, near_m], (len(fx), 1))


def side_slopes(windows: Floats, intrinsics: Floats) -> Floats:
    return (windows[:, [0, 2]] - intrinsics[:, [2]]) / intrinsics[:, [0]]


def corner_boxes(corners_m: Floats, intrinsics: Floats, image_px: Floats, near_m: float) -> Floats:
    """(N, 4) bounds of the projected corners, clamped. NaN where the devkit shows no box."""
    pixels = project(corners_m, intrinsics[:, None])
    depth_m = corners_m[..., 2]
    in_image = ((pixels > 0) & (pixels < image_px[:, None])).all(axis=2)
    kept = (in_image & (depth_m > DEVKIT_MIN_VISIBLE_DEPTH_M)).any(axis=1)
    kept &= (depth_m > near_m).all(axis=1)
    return _bounds(pixels, np.broadcast_to(kept[:, None], depth_m.shape), image_px)


def clipped_boxes(
    center_m: Floats,
    size_m: Floats,
    axes: Floats,
    intrinsics: Floats,
    image_px: Floats,
    near_m: float,
) -> Floats:
    """(N, 4) bounds of the part of each box that the camera can see. NaN where there is none.

    That part is the intersection of two convex solids, the box and the field of view. Each of
    its vertices ends an edge of one solid cut by the other, so two rounds of clipping find all.
    """
    corners_m = corners_of(center_m, size_m, axes)
    normals, offsets = view_planes(intrinsics, image_px, near_m)
    inside = _leading(corners_m @ normals.transpose(0, 2, 1) >= offsets[:, None], 1)
    whole = inside.all(axis=0).all(axis=1)
    part = inside.any(axis=0).all(axis=1) & ~whole

    boxes = np.full((len(center_m), 4), np.nan)
    pixels = project(_leading(corners_m[whole], 1), intrinsics[whole])
    boxes[whole] = np.concatenate([pixels.min(axis=0), pixels.max(axis=0)], axis=1)

    corners_m, intrinsics, image_px = corners_m[part], intrinsics[part], image_px[part]
    box_edges = clip_segments(
        corners_m[:, BOX_EDGES[:, 0]], corners_m[:, BOX_EDGES[:, 1]], normals[part], offsets[part]
    )
    inward = np.concatenate([axes[part], -axes[part]], axis=2).transpose(0, 2, 1)
    face_offsets = (inward * center_m[part, None]).sum(axis=2) - np.tile(size_m[part], 2) / 2
    far_m = corners_m[..., 2].max(axis=1) + 1
    view_edges = clip_segments(
        *_view_edges(intrinsics, image_px, near_m, far_m), inward, face_offsets
    )
    vertices_m = np.concatenate([*box_edges[:2], *view_edges[:2]], axis=1)
    real = np.concatenate([box_edges[2], box_edges[2], view_edges[2], view_edges[2]], axis=1)
    boxes[part] = _bounds(project(vertices_m, intrinsics[:, None]), real, image_px)
    return boxes


def _view_edges(
    intrinsics: Floats, image_px: Floats, near_m: float, far_m: Floats
) -> tuple[Floats, Floats]:
    """The rays through the image's four corners, and the rim of the near plane."""
    image_corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * image_px[:, None]
    rays = unproject(image_corners, np.ones(image_corners.shape[:2]), intrinsics[:, None])
    rim = rays * near_m
    ends = [rays * far_m[:, None, None], np.roll(rim, 1, axis=1)]
    return np.concatenate([rim, rim], axis=1), np.concatenate(ends, axis=1)


def _bounds(pixels: Floats, real: Mask, image_size: Floats) -> Floats:
    low = [np.where(real, pixels[..., n], np.inf).min(axis=1) for n in (0, 1)]
    high = [np.where(real, pixels[..., n], -np.inf).max(axis=1) for n in (0, 1)]
    boxes = np.clip(np.column_stack(low + high), 0, np.tile(image_size, 2))
    return np.where(real.any(axis=1)[:, None], boxes, np.nan)

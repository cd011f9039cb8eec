"""Cameras, which alone know how a point becomes a pixel, and the 2D box of a 3D one."""

from dataclasses import dataclass, replace

import numpy as np

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.geometry.boxes import BOX_EDGES, corners_of

# The devkit's BoxVisibility.ANY wants one corner in the image and at least this far away.
DEVKIT_MIN_VISIBLE_DEPTH_M = 1.0


@dataclass(frozen=True)
class Cameras:
    """N cameras. What is not known of one, its calibration or its pose, is NaN.

    The first axis of a method's arrays has a row for each camera. One camera takes any number.
    """

    intrinsics: Floats  # (N, 4): fx, fy, cx, cy
    image_px: Floats  # (N, 2): width and height
    position_m: Floats  # (N, 3), in the world
    world_from_camera: Floats  # (N, 3, 3)

    @classmethod
    def at_origin(cls, intrinsics: Floats, image_px: Floats) -> "Cameras":
        """One camera or several, whose own frame stands for the world."""
        intrinsics, image_px = np.atleast_2d(intrinsics, image_px)
        count = len(intrinsics)
        return cls(intrinsics, image_px, np.zeros((count, 3)), np.tile(np.eye(3), (count, 1, 1)))

    @classmethod
    def of_matrix(cls, matrix: Floats, image_px: Floats) -> "Cameras":
        """One camera from its 3 x 3 matrix."""
        return cls.at_origin(matrix[[0, 1, 0, 1], [0, 1, 2, 2]], image_px)

    def __getitem__(self, rows: Mask | Ints | list[int]) -> "Cameras":
        return Cameras(*(values[rows] for values in vars(self).values()))

    @property
    def calibrated(self) -> Mask:
        return self.intrinsics[:, 0] > 0

    @property
    def posed(self) -> Mask:
        return np.isfinite(self.position_m[:, 0])

    @property
    def focal_px(self) -> Floats:
        """(N,) the height in pixels of one metre at a depth of one metre."""
        return self.intrinsics[:, 1]

    @property
    def matrices(self) -> Floats:
        """(N, 3, 3)."""
        matrices = np.tile(np.eye(3), (len(self.intrinsics), 1, 1))
        matrices[:, [0, 1, 0, 1], [0, 1, 2, 2]] = self.intrinsics
        return matrices

    def with_guessed_calibration(self) -> "Cameras":
        """Where there is none: for uses that a common scale on all depths does not change."""
        guess = np.hstack([self.image_px[:, [0, 0]], self.image_px / 2])
        return replace(self, intrinsics=np.where(self.calibrated[:, None], self.intrinsics, guess))

    def warped(self, scale: Floats, shift_px: Floats, image_px: Floats) -> "Cameras":
        """Of the image in which each pixel has moved to scale * pixel + shift.

        A negative scale mirrors the image, and the caller must mirror the scene with it.
        """
        focal_px = self.intrinsics[:, :2] * np.abs(scale)
        principal_px = self.intrinsics[:, 2:] * scale + shift_px
        return replace(
            self,
            intrinsics=np.hstack([focal_px, principal_px]),
            image_px=np.broadcast_to(image_px, self.image_px.shape),
        )

    def cropped(self, windows: Floats) -> "Cameras":
        """Of the (N, 4) windows, with pixels counted from each one's corner."""
        return self.warped(np.ones(2), -windows[:, :2], windows[:, 2:] - windows[:, :2])

    def project(self, points_m: Floats) -> Floats:
        """(N, ..., 3) points in the camera's frame to (N, ..., 2) pixels."""
        return project(points_m, self._intrinsics_beside(points_m))

    def unproject(self, pixels: Floats, depth_m: Floats) -> Floats:
        """(N, ..., 2) pixels at (N, ...) depths to (N, ..., 3) points in the camera's frame."""
        intrinsics = self._intrinsics_beside(pixels)
        xy_m = (pixels - intrinsics[..., 2:]) / intrinsics[..., :2] * depth_m[..., None]
        return np.concatenate([xy_m, depth_m[..., None]], axis=-1)

    def _intrinsics_beside(self, coordinates: Floats) -> Floats:
        return np.expand_dims(self.intrinsics, tuple(range(1, coordinates.ndim - 1)))

    def view_planes(self, near_m: float) -> tuple[Floats, Floats]:
        return view_planes(self.intrinsics, self.image_px, near_m)

    def visible_lines(self, starts_m: Floats, ends_m: Floats, near_m: float) -> Floats:
        """What shows of (N, S, 3) segments, as (lines, 2, 2): the two end pixels of each line."""
        starts_m, ends_m, seen = clip_segments(starts_m, ends_m, *self.view_planes(near_m))
        return np.stack([self.project(starts_m)[seen], self.project(ends_m)[seen]], axis=1)

    def side_slopes(self, windows: Floats) -> Floats:
        """(N, 2) x / z of the left and right edges of (N, 4) windows."""
        return (windows[:, [0, 2]] - self.intrinsics[:, [2]]) / self.intrinsics[:, [0]]

    def between_sides(self, points_m: Floats) -> Mask:
        """Whether (N, 3) points lie between the image's left and right edges, at any height."""
        x_m, _, z_m = points_m.T
        fx, _, cx, _ = self.intrinsics.T
        inside: Mask = (x_m * fx >= -cx * z_m) & (x_m * fx < (self.image_px[:, 0] - cx) * z_m)
        return inside

    def turned_into_world(self, vectors: Floats) -> Floats:
        """(N, 3) directions or velocities, one for each camera."""
        turned: Floats = np.einsum("nij,nj->ni", self.world_from_camera, vectors)
        return turned

    def turned_from_world(self, vectors: Floats) -> Floats:
        turned: Floats = np.einsum("nji,nj->ni", self.world_from_camera, vectors)
        return turned

    def into_world(self, points_m: Floats) -> Floats:
        return self.turned_into_world(points_m) + self.position_m

    def from_world(self, points_m: Floats) -> Floats:
        return self.turned_from_world(points_m - self.position_m)

    def axes_into_world(self, axes: Floats) -> Floats:
        """(N, 3, 3), with an axis in each column."""
        return self.world_from_camera @ axes

    def axes_from_world(self, axes: Floats) -> Floats:
        return self.world_from_camera.transpose(0, 2, 1) @ axes

    def covariance_into_world(self, covariance: Floats) -> Floats:
        """(N, 3, 3)."""
        return self.world_from_camera @ covariance @ self.world_from_camera.transpose(0, 2, 1)


def project(points_m: Floats, intrinsics: Floats) -> Floats:
    """(..., 3) points to (..., 2) pixels, through pinholes with (..., 4) intrinsics."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return points_m[..., :2] / points_m[..., 2:] * intrinsics[..., :2] + intrinsics[..., 2:]


def clip_segments(
    start: Floats, end: Floats, normals: Floats, offsets: Floats
) -> tuple[Floats, Floats, Mask]:
    """Cut (N, S, 3) segments down to where normal . point >= offset for all (N, P) planes.

    Returns the new ends, and which segments have anything left.
    """
    at_start = start @ normals.transpose(0, 2, 1) - offsets[:, None]
    at_end = end @ normals.transpose(0, 2, 1) - offsets[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        crossing = np.nan_to_num(at_start / (at_start - at_end), posinf=0, neginf=0)
    enter = np.where(at_start < 0, crossing, 0).max(axis=2, keepdims=True)
    leave = np.where(at_end < 0, crossing, 1).min(axis=2, keepdims=True)
    survives = (enter <= leave)[..., 0] & ~((at_start < 0) & (at_end < 0)).any(axis=2)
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


def corner_boxes(corners_m: Floats, cameras: Cameras, near_m: float) -> Floats:
    """(N, 4) bounds of the projected corners, clamped. NaN where the devkit shows no box."""
    pixels = cameras.project(corners_m)
    depth_m = corners_m[..., 2]
    in_image = ((pixels > 0) & (pixels < cameras.image_px[:, None])).all(axis=2)
    kept = (in_image & (depth_m > DEVKIT_MIN_VISIBLE_DEPTH_M)).any(axis=1)
    kept &= (depth_m > near_m).all(axis=1)
    return _bounds(pixels, np.broadcast_to(kept[:, None], depth_m.shape), cameras.image_px)


def clipped_boxes(
    center_m: Floats, size_m: Floats, axes: Floats, cameras: Cameras, near_m: float
) -> Floats:
    """(N, 4) bounds of the part of each box that the camera can see. NaN where there is none.

    That part is the intersection of two convex solids, the box and the field of view. Each of
    its vertices ends an edge of one solid cut by the other, so two rounds of clipping find all.
    """
    corners_m = corners_of(center_m, size_m, axes)
    normals, offsets = cameras.view_planes(near_m)
    inside = corners_m @ normals.transpose(0, 2, 1) >= offsets[:, None]
    whole = inside.all(axis=(1, 2))
    part = inside.any(axis=1).all(axis=1) & ~whole

    boxes = np.full((len(center_m), 4), np.nan)
    pixels = cameras[whole].project(corners_m[whole])
    boxes[whole] = np.concatenate([pixels.min(axis=1), pixels.max(axis=1)], axis=1)

    corners_m, cameras = corners_m[part], cameras[part]
    box_edges = clip_segments(
        corners_m[:, BOX_EDGES[:, 0]], corners_m[:, BOX_EDGES[:, 1]], normals[part], offsets[part]
    )
    inward = np.concatenate([axes[part], -axes[part]], axis=2).transpose(0, 2, 1)
    face_offsets = (inward * center_m[part, None]).sum(axis=2) - np.tile(size_m[part], 2) / 2
    far_m = corners_m[..., 2].max(axis=1) + 1
    view_edges = clip_segments(*_view_edges(cameras, near_m, far_m), inward, face_offsets)
    vertices_m = np.concatenate([*box_edges[:2], *view_edges[:2]], axis=1)
    real = np.concatenate([box_edges[2], box_edges[2], view_edges[2], view_edges[2]], axis=1)
    boxes[part] = _bounds(cameras.project(vertices_m), real, cameras.image_px)
    return boxes


def _view_edges(cameras: Cameras, near_m: float, far_m: Floats) -> tuple[Floats, Floats]:
    """The rays through the image's four corners, and the rim of the near plane."""
    image_corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * cameras.image_px[:, None]
    rays = cameras.unproject(image_corners, np.ones(image_corners.shape[:2]))
    rim = rays * near_m
    ends = [rays * far_m[:, None, None], np.roll(rim, 1, axis=1)]
    return np.concatenate([rim, rim], axis=1), np.concatenate(ends, axis=1)


def _bounds(pixels: Floats, real: Mask, image_size: Floats) -> Floats:
    low = np.where(real[..., None], pixels, np.inf).min(axis=1)
    high = np.where(real[..., None], pixels, -np.inf).max(axis=1)
    boxes = np.clip(np.concatenate([low, high], axis=1), 0, np.tile(image_size, 2))
    return np.where(real.any(axis=1)[:, None], boxes, np.nan)

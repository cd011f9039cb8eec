"""Cameras, which alone know how a point becomes a pixel, and the 2D box of a 3D one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from perfeval.core.errors import InputError
from perfeval.core.geometry import Floats, Ints, Mask, pinholes
from perfeval.core.geometry.boxes import Boxes3D, corners_of
from perfeval.core.geometry.curves import LensCamera
from perfeval.core.geometry.lenses import lens_of

P1, P2 = 5, 6  # among a lens's numbers
LEVEL_UP = np.array([0.0, -1, 0])
# Less is a level camera on a swaying car. More is rather a world whose z is not up.
MIN_TILT_DEG, MAX_TILT_DEG = 5, 75


@dataclass(frozen=True)
class Cameras:
    """N cameras. What is not known of one, its calibration or its pose, is NaN.

    The first axis of a method's arrays has a row for each camera. One camera takes any number.
    Through a lens, a point outside the field of view has no pixel, and the reverse: both are NaN.
    """

    intrinsics: Floats  # (N, 4): fx, fy, cx, cy
    image_px: Floats  # (N, 2): width and height
    position_m: Floats  # (N, 3), in the world
    world_from_camera: Floats  # (N, 3, 3)
    # A row of a Lens's fields each, all 0 for a pinhole without distortion. None if all are such.
    lenses: Floats | None = None
    ups: Floats | None = None  # (N, 3): where boxes point up in each one's frame. None for LEVEL_UP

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
        places = np.asarray(rows)
        places = np.flatnonzero(places) if places.dtype == bool else places.astype(int, copy=False)
        # `take` copies whole rows, and is several times quicker than indexing.
        known = {name: part for name, part in vars(self).items() if part is not None}
        return Cameras(**{name: part.take(places, axis=0) for name, part in known.items()})

    def without_poses(self) -> "Cameras":
        at_origin = Cameras.at_origin(self.intrinsics, self.image_px)
        return replace(at_origin, lenses=self.lenses, ups=self.ups)

    def with_tilts(self, given_ups: Floats | None = None) -> "Cameras":
        """A camera with a lens, as for parking, often looks down. Boxes still stand on the road.

        So they do before any camera whose row of the (N, 3) `given_ups` is not NaN.
        """
        if self.lenses is None and given_ups is None:
            return self
        ups = np.where((self.has_lens & self.is_tilted)[:, None], self.world_ups, LEVEL_UP)
        if given_ups is not None:
            ups = np.where(np.isnan(given_ups), ups, given_ups)
        return replace(self, ups=ups) if (ups != LEVEL_UP).any() else self

    @property
    def world_ups(self) -> Floats:
        """(N, 3): the world's z in each one's frame."""
        return self.world_from_camera[:, 2]

    @property
    def tilt_deg(self) -> Floats:
        """(N,) by pitch and roll together, if the world's z is up."""
        tilt_deg: Floats = np.degrees(np.arccos((self.world_ups @ LEVEL_UP).clip(-1, 1)))
        return tilt_deg

    @property
    def is_tilted(self) -> Mask:
        return (self.tilt_deg > MIN_TILT_DEG) & (self.tilt_deg < MAX_TILT_DEG)

    def axes_of(self, boxes: Boxes3D) -> Floats:
        """(N, 3, 3). Before a tilted camera, yaw says in which plane the level heading lies."""
        if self.ups is None:
            return boxes.axes
        forward = np.cross(boxes.axes[:, :, 1], self.ups)
        forward /= np.linalg.norm(forward, axis=1, keepdims=True)
        return np.stack(np.broadcast_arrays(forward, np.cross(self.ups, forward), self.ups), axis=2)

    def corners_of(self, boxes: Boxes3D) -> Floats:
        """(N, 8, 3)."""
        return corners_of(boxes.center_m, boxes.size_m, self.axes_of(boxes))

    @property
    def has_lens(self) -> Mask:
        if self.lenses is None:
            return np.zeros(len(self.intrinsics), bool)
        return np.asarray(self.lenses.any(axis=1))

    @property
    def lens_camera(self) -> LensCamera | None:
        """Of a single camera, if it has a lens."""
        return next((camera for camera, _ in self.with_lenses()), None)

    def with_lenses(self) -> Iterator[tuple[LensCamera, Ints | slice]]:
        """Each distinct camera that has a lens, and its rows of a method's arrays."""
        if self.lenses is None or not len(rows := np.flatnonzero(self.has_lens)):
            return
        numbers = np.hstack([self.intrinsics, self.image_px, self.lenses])[rows]
        groups = [np.zeros(1, np.int64)]
        if len(rows) > 1:
            table = pd.DataFrame(numbers)
            by_camera = table.groupby(list(table), sort=False).indices
            groups = [np.asarray(group) for group in by_camera.values()]
        for group in groups:
            intrinsics, image_px, lens = np.split(numbers[group[0]], [4, 6])
            camera = LensCamera(lens_of(*lens.tolist()), intrinsics, image_px)
            yield camera, slice(None) if len(self.lenses) == 1 else rows[group]

    @property
    def calibrated(self) -> Mask:
        return self.intrinsics[:, 0] > 0

    @property
    def posed(self) -> Mask:
        return np.isfinite(self.position_m[:, 0])

    @property
    def focal_px(self) -> Floats:
        """(N,) the height in pixels of one metre at a depth of one metre, on the axis."""
        return self.intrinsics[:, 1]

    @property
    def matrices(self) -> Floats:
        """(N, 3, 3). They leave out the lenses."""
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
        lenses = self.lenses
        if lenses is not None:
            lenses = lenses.copy()
            lenses[:, [P2, P1]] *= np.sign(scale)
        return replace(
            self,
            lenses=lenses,
            intrinsics=np.hstack([focal_px, principal_px]),
            image_px=np.broadcast_to(image_px, self.image_px.shape),
        )

    def cropped(self, windows: Floats) -> "Cameras":
        """Of the (N, 4) windows, with pixels counted from each one's corner."""
        return self.warped(np.ones(2), -windows[:, :2], windows[:, 2:] - windows[:, :2])

    def project(self, points_m: Floats) -> Floats:
        """(N, ..., 3) points in the camera's frame to (N, ..., 2) pixels."""
        pixels = pinholes.project(points_m, self._intrinsics_beside(points_m))
        for camera, rows in self.with_lenses():
            landed, seen = camera.pixels(points_m[rows])
            pixels[rows] = np.where(seen[..., None], landed, np.nan)
        return pixels

    def unproject(self, pixels: Floats, depth_m: Floats) -> Floats:
        """(N, ..., 2) pixels at (N, ...) values of z to (N, ..., 3) points in the camera's frame.

        Beyond 90 degrees z is negative. A fisheye's ray that never has that z gives NaN.
        """
        points_m = pinholes.unproject(pixels, depth_m, self._intrinsics_beside(pixels))
        for camera, rows in self.with_lenses():
            rays, lit = camera.rays(pixels[rows])
            range_m = depth_m[rows] / rays[..., 2]
            points_m[rows] = rays * np.where(lit & (range_m >= 0), range_m, np.nan)[..., None]
        return points_m

    def rays(self, pixels: Floats) -> Floats:
        """(N, ..., 2) pixels to (N, ..., 3) directions of length 1."""
        depth_m = np.ones(pixels.shape[:-1])
        rays = pinholes.unproject(pixels, depth_m, self._intrinsics_beside(pixels))
        rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
        for camera, rows in self.with_lenses():
            found, lit = camera.rays(pixels[rows])
            rays[rows] = np.where(lit[..., None], found, np.nan)
        return rays

    def faces(self, points_m: Floats) -> Mask:
        """Whether (N, ..., 3) points have a pixel, be it in the image or beside it."""
        faced = points_m[..., 2] > 0
        for camera, rows in self.with_lenses():
            faced[rows] = camera.pixels(points_m[rows])[1]
        return faced

    def _intrinsics_beside(self, coordinates: Floats) -> Floats:
        return np.expand_dims(self.intrinsics, tuple(range(1, coordinates.ndim - 1)))

    def visible_lines(self, starts_m: Floats, ends_m: Floats, near_m: float) -> Floats:
        """What shows of (N, S, 3) segments, as (lines, 2, 2): the two end pixels of each line.

        Through a lens a segment gives many short lines, each beginning where the last one ends.
        """
        curves = [
            camera.lines(starts_m[rows].reshape(-1, 3), ends_m[rows].reshape(-1, 3), near_m)
            for camera, rows in self.with_lenses()
        ]
        planes = pinholes.view_planes(self.intrinsics, self.image_px, near_m)
        *ends, seen = pinholes.clip_segments(starts_m, ends_m, *planes)
        seen &= ~self.has_lens[:, None]
        pixels = [pinholes.project(end_m, self.intrinsics[:, None])[seen] for end_m in ends]
        return np.concatenate([np.stack(pixels, axis=1), *curves])

    def side_slopes(self, windows: Floats) -> Floats:
        """(N, 2) x / z of the left and right edges of (N, 4) windows."""
        if self.has_lens.any():
            raise InputError(
                "This step takes an image's sides for planes, which through a lens they are not."
                " Undistort the images, and remove the lens's columns."
            )
        return pinholes.side_slopes(windows, self.intrinsics)

    def between_sides(self, points_m: Floats) -> Mask:
        """Whether (N, 3) points lie between the image's left and right edges, at any height."""
        x_m, _, z_m = points_m.T
        fx, _, cx, _ = self.intrinsics.T
        inside: Mask = (x_m * fx >= -cx * z_m) & (x_m * fx < (self.image_px[:, 0] - cx) * z_m)
        for camera, rows in self.with_lenses():
            inside[rows] = ~camera.beyond_sides(points_m[rows], np.append([0, 0], camera.image_px))
            inside[rows] &= camera.depth_m(points_m[rows]) > 0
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


def corner_boxes(corners_m: Floats, cameras: Cameras, near_m: float) -> Floats:
    """(N, 4) bounds of the projected edges, clamped. NaN where the devkit shows no box."""
    boxes = pinholes.corner_boxes(corners_m, cameras.intrinsics, cameras.image_px, near_m)
    for camera, rows in cameras.with_lenses():
        boxes[rows] = camera.outline_boxes(corners_m[rows], near_m)
    return boxes


def clipped_boxes(
    center_m: Floats, size_m: Floats, axes: Floats, cameras: Cameras, near_m: float
) -> Floats:
    """(N, 4) bounds of the part of each box that the camera can see. NaN where there is none."""
    intrinsics = np.broadcast_to(cameras.intrinsics, (len(center_m), 4))
    image_px = np.broadcast_to(cameras.image_px, (len(center_m), 2))
    boxes = pinholes.clipped_boxes(center_m, size_m, axes, intrinsics, image_px, near_m)
    for camera, rows in cameras.with_lenses():
        boxes[rows] = camera.clipped_boxes(center_m[rows], size_m[rows], axes[rows], near_m)
    return boxes


def cut_boxes(corners_m: Floats, cameras: Cameras, windows: Floats, near_m: float) -> Mask:
    """Whether a part of each box is too near, or beyond the left or right edge of its window."""
    slopes = pinholes.side_slopes(windows, cameras.intrinsics)
    x_m, z_m = corners_m[..., 0], corners_m[..., 2]
    cut = ((z_m < near_m) | (x_m < slopes[:, :1] * z_m) | (x_m > slopes[:, 1:] * z_m)).any(axis=1)
    for camera, rows in cameras.with_lenses():
        cut[rows] = camera.cut(corners_m[rows], windows[rows], near_m)
    return np.asarray(cut)

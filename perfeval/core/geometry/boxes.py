"""Upright 3D boxes and their angles."""

from dataclasses import dataclass

import numpy as np

from perfeval.core.geometry import Floats, Ints, Mask

# A box's own axes are forward, left and up. The front four corners come first.
CORNER_SIGNS = np.array([(f, s, u) for f in (1, -1) for s in (1, -1) for u in (1, -1)], float)
BOX_EDGES = np.array([(a, b) for a in range(8) for b in range(a) if (a ^ b).bit_count() == 1])


def wrap_angle(angle_rad: Floats) -> Floats:
    """Into [-pi, pi)."""
    return (angle_rad + np.pi) % (2 * np.pi) - np.pi


def heading_error_deg(a_rad: Floats, b_rad: Floats) -> Floats:
    """The full-circle difference, from 0 to 180."""
    return np.degrees(np.abs(wrap_angle(a_rad - b_rad)))


def axis_error_deg(a_rad: Floats, b_rad: Floats) -> Floats:
    """The difference of two axes, from 0 to 90: a box turned back to front has none."""
    heading_deg = heading_error_deg(a_rad, b_rad)
    return np.minimum(heading_deg, 180 - heading_deg)


def yaw_of(direction: Floats) -> Floats:
    """KITTI's rotation_y of (..., 3) heading vectors in the camera frame."""
    return np.arctan2(-direction[..., 2], direction[..., 0])


def corners_of(center_m: Floats, size_m: Floats, axes: Floats) -> Floats:
    """(N, 8, 3) corners. The columns of `axes` (N, 3, 3) are forward, left and up."""
    return center_m[:, None] + (CORNER_SIGNS * size_m[:, None] / 2) @ axes.transpose(0, 2, 1)


@dataclass(frozen=True)
class Boxes3D:
    """`center_m` (N, 3), `size_m` (N, 3) as length, width, height, and `yaw_rad` (N,)."""

    center_m: Floats
    size_m: Floats
    yaw_rad: Floats

    def __getitem__(self, rows: Mask | Ints) -> "Boxes3D":
        return Boxes3D(self.center_m[rows], self.size_m[rows], self.yaw_rad[rows])

    @property
    def known(self) -> Mask:
        return np.isfinite(self.yaw_rad)

    @property
    def axes(self) -> Floats:
        """(N, 3, 3), with forward, left and up as columns."""
        cos, sin = np.cos(self.yaw_rad), np.sin(self.yaw_rad)
        zero = np.zeros_like(cos)
        rows = [[cos, sin, zero], [zero, zero, zero - 1], [-sin, cos, zero]]
        return np.array(rows).transpose(2, 0, 1)

    @property
    def corners_m(self) -> Floats:
        return corners_of(self.center_m, self.size_m, self.axes)

    def turned_around(self, rows: Mask) -> "Boxes3D":
        return Boxes3D(self.center_m, self.size_m, self.yaw_rad + np.pi * rows)

"""Upright boxes as they stand on the ground, and how much two of them overlap."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.geometry.boxes import Boxes3D, yaw_of
from perfeval.core.geometry.cameras import Cameras

MAX_VERTICES = 64  # two rectangles share at most 8, but rounding may repeat some


@dataclass(frozen=True)
class Footprints:
    """Boxes in a frame whose first two axes span the ground, and whose third points up."""

    center_m: Floats  # (N, 3)
    size_m: Floats  # (N, 3): length, width, height
    heading: Floats  # (N, 2), of length 1

    @classmethod
    def of(cls, boxes: Boxes3D, cameras: Cameras) -> "Footprints":
        """Each box is in its camera's frame, and the cameras' world has z up."""
        forward = np.zeros_like(boxes.center_m)
        forward[:, 0], forward[:, 2] = np.cos(boxes.yaw_rad), -np.sin(boxes.yaw_rad)
        if cameras.ups is not None:
            forward = cameras.axes_of(boxes)[:, :, 0]
        heading = cameras.turned_into_world(forward)[:, :2]
        heading /= np.hypot(*heading.T)[:, None]
        return cls(cameras.into_world(boxes.center_m), boxes.size_m, heading)

    def __getitem__(self, rows: Mask | Ints) -> "Footprints":
        return Footprints(self.center_m[rows], self.size_m[rows], self.heading[rows])

    @property
    def heading_rad(self) -> Floats:
        return np.arctan2(self.heading[:, 1], self.heading[:, 0])


def in_camera(footprints: Footprints, cameras: Cameras) -> Boxes3D:
    """The inverse of `Footprints.of`, into any cameras of the same world."""
    forward = cameras.turned_from_world(np.pad(footprints.heading, ((0, 0), (0, 1))))
    return Boxes3D(cameras.from_world(footprints.center_m), footprints.size_m, yaw_of(forward))


def ground_distance_m(first_m: Floats, second_m: Floats) -> Floats:
    return np.hypot(first_m[:, 0] - second_m[:, 0], first_m[:, 1] - second_m[:, 1])


def bev_iou(first: Footprints, second: Footprints) -> Floats:
    """Of row n with row n."""
    return _iou(_shared_area_m2(first, second), first.size_m[:, :2], second.size_m[:, :2])


def volume_iou(first: Footprints, second: Footprints) -> Floats:
    heights_m = first.size_m[:, 2], second.size_m[:, 2]
    apart_m = np.abs(first.center_m[:, 2] - second.center_m[:, 2])
    shared_m = np.clip(np.add(*heights_m) / 2 - apart_m, 0, np.minimum(*heights_m))
    return _iou(_shared_area_m2(first, second) * shared_m, first.size_m, second.size_m)


def _iou(shared: Floats, first_sides: Floats, second_sides: Floats) -> Floats:
    iou: Floats = shared / (first_sides.prod(axis=1) + second_sides.prod(axis=1) - shared)
    return iou


def _shared_area_m2(first: Footprints, second: Footprints) -> Floats:
    # In the first box's own axes it is a plain rectangle about the origin.
    cos, sin = first.heading.T
    offset_m = second.center_m - first.center_m
    others = np.column_stack(
        [
            cos * offset_m[:, 0] + sin * offset_m[:, 1],
            cos * offset_m[:, 1] - sin * offset_m[:, 0],
            cos * second.heading[:, 0] + sin * second.heading[:, 1],
            cos * second.heading[:, 1] - sin * second.heading[:, 0],
            second.size_m[:, :2] / 2,
        ]
    )
    halves_m = np.array(first.size_m[:, :2] / 2, order="C")
    areas_m2: Floats = _clipped_areas(np.array(others, order="C"), halves_m)
    return areas_m2


@njit(cache=True, nogil=True)
def _clipped_areas(rectangles: Floats, halves_m: Floats) -> Floats:
    """Sutherland and Hodgman's clipping of each rectangle to |u|, |v| <= its row of `halves_m`."""
    areas = np.zeros(len(rectangles))
    polygon, clipped = np.empty((MAX_VERTICES, 2)), np.empty((MAX_VERTICES, 2))
    for row in range(len(rectangles)):
        u, v, cos, sin, half_length, half_width = rectangles[row]
        for corner, (along, across) in enumerate(((1, 1), (-1, 1), (-1, -1), (1, -1))):
            polygon[corner, 0] = u + along * half_length * cos - across * half_width * sin
            polygon[corner, 1] = v + along * half_length * sin + across * half_width * cos
        count = 4
        for axis, sign in ((0, 1), (0, -1), (1, 1), (1, -1)):
            kept = 0
            for end in range(count):
                start = (end + count - 1) % count
                before = halves_m[row, axis] - sign * polygon[start, axis]
                after = halves_m[row, axis] - sign * polygon[end, axis]
                if (before >= 0) != (after >= 0):
                    share = before / (before - after)
                    for k in range(2):
                        clipped[kept, k] = polygon[start, k] * (1 - share) + polygon[end, k] * share
                    kept += 1
                if after >= 0:
                    clipped[kept, 0], clipped[kept, 1] = polygon[end, 0], polygon[end, 1]
                    kept += 1
            polygon, clipped, count = clipped, polygon, kept
        for end in range(count):
            start = (end + count - 1) % count
            areas[row] += polygon[start, 0] * polygon[end, 1] - polygon[end, 0] * polygon[start, 1]
    return np.abs(areas) / 2

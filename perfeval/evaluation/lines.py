"""For each frame a line on the ground, and the footprints that come near it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.geometry.footprints import Footprints

MIN_STEP_M = 0.5  # so that the noise in the poses of a car that stands adds no length
ROUNDING_M = 1e-6
CORNERS = np.array([(1, 1), (1, -1), (-1, -1), (-1, 1)]) / 2


@dataclass(frozen=True)
class Lines:
    """Line n runs from `start_m[n]` through `points_m[first[n]:stop[n]]` to `end_m[n]`."""

    start_m: Floats
    points_m: Floats
    first: Ints
    stop: Ints
    end_m: Floats

    @classmethod
    def along(
        cls,
        route_m: Floats,
        stretch: Ints,
        heading: Floats,
        start_m: Floats,
        passed: Ints,
        length_m: float,
    ) -> "Lines":
        """From each start, which has `passed` a point of the route, to the end of that stretch.

        A line is cut at `length_m`, or goes on straight along the last point's `heading`.
        """
        kept = _spaced(route_m, stretch)
        points_m, last = route_m[kept], np.searchsorted(stretch[kept], stretch[passed], "right") - 1
        run_m = np.append(0, np.cumsum(np.hypot(*np.diff(points_m, axis=0).T)))
        first = np.minimum(np.searchsorted(kept, passed, "right"), last)
        reach_m = run_m[first] + length_m - np.hypot(*(points_m[first] - start_m).T)
        stop = np.clip(np.searchsorted(run_m, reach_m), first, last + 1)

        has_points = stop > first
        corner_m = np.where(has_points[:, None], points_m[stop - 1], start_m)
        onward = np.where(
            (stop > last)[:, None], heading[kept[last]], points_m[np.minimum(stop, last)] - corner_m
        )
        rest_m = np.where(has_points, reach_m - run_m[stop - 1], length_m)
        end_m = corner_m + onward * (rest_m / np.hypot(*onward.T))[:, None]
        return cls(start_m, points_m, first, stop, end_m)

    def __getitem__(self, line: int) -> Floats:
        between_m = self.points_m[self.first[line] : self.stop[line]]
        return np.vstack([self.start_m[line], between_m, self.end_m[line]])

    @cached_property
    def _in_rows(self) -> tuple[Floats, Floats]:
        """The ends and the points, as the kernel takes them."""
        ends_m = np.hstack([self.start_m, self.end_m])
        return np.array(ends_m, order="C"), np.array(self.points_m, order="C")

    def near(self, footprints: Footprints, lines: Ints, limit_m: float) -> Mask:
        """Whether each footprint comes within the limit of its line."""
        boxes = footprints.center_m[:, :2], footprints.heading, footprints.size_m[:, :2] / 2
        near: Mask = _near(
            np.array(np.hstack(boxes), order="C"),
            np.array(lines),
            *self._in_rows,
            self.first,
            self.stop,
            limit_m + ROUNDING_M,
        )
        return near


def gaps_m(footprints: Footprints, points_m: Floats) -> Floats:
    """From point n to the nearest point of footprint n."""
    (x_m, y_m), (cos, sin) = (points_m - footprints.center_m[:, :2]).T, footprints.heading.T
    along_m = np.maximum(np.abs(cos * x_m + sin * y_m) - footprints.size_m[:, 0] / 2, 0)
    across_m = np.maximum(np.abs(cos * y_m - sin * x_m) - footprints.size_m[:, 1] / 2, 0)
    gaps: Floats = np.sqrt(along_m**2 + across_m**2)
    return gaps


def corners_on_ground_m(footprints: Footprints) -> Floats:
    """(N, 4, 2), the front ones first."""
    along, offsets_m = footprints.heading[:, None], CORNERS * footprints.size_m[:, None, :2]
    across = along[..., ::-1] * [-1, 1]
    corners_m: Floats = offsets_m[..., :1] * along + offsets_m[..., 1:] * across
    return corners_m + footprints.center_m[:, None, :2]


def _spaced(route_m: Floats, stretch: Ints) -> Ints:
    """The last point of each stretch, and those before it that are `MIN_STEP_M` apart."""
    points, stretches, kept = route_m.tolist(), stretch.tolist(), [len(route_m) - 1]
    for row in range(len(points) - 2, -1, -1):
        is_last = stretches[row] != stretches[row + 1]
        if is_last or math.dist(points[row], points[kept[-1]]) >= MIN_STEP_M:
            kept.append(row)
    return np.array(kept[::-1])


@njit(cache=True, nogil=True)
def _near(
    boxes: Floats,
    lines: Ints,
    ends_m: Floats,
    points_m: Floats,
    first: Ints,
    stop: Ints,
    limit_m: float,
) -> Mask:
    near = np.zeros(len(boxes), np.bool_)
    for row in range(len(boxes)):
        line, cos, sin = lines[row], boxes[row, 2], boxes[row, 3]
        half_u, half_v = boxes[row, 4], boxes[row, 5]
        u = v = 0.0
        for point in range(first[line] - 1, stop[line] + 1):
            if point < first[line]:
                x, y = ends_m[line, 0], ends_m[line, 1]
            elif point < stop[line]:
                x, y = points_m[point, 0], points_m[point, 1]
            else:
                x, y = ends_m[line, 2], ends_m[line, 3]
            # In its own axes, the footprint is a plain rectangle about the origin.
            x, y = x - boxes[row, 0], y - boxes[row, 1]
            u0, v0, u, v = u, v, cos * x + sin * y, cos * y - sin * x
            apart_u = max(min(u0, u), -max(u0, u)) - half_u
            apart_v = max(min(v0, v), -max(v0, v)) - half_v
            if point < first[line] or not (apart_u <= limit_m and apart_v <= limit_m):
                continue
            du, dv = u - u0, v - v0
            crosses = abs(du * v - dv * u) <= abs(du) * half_v + abs(dv) * half_u
            least = 0.0 if crosses and apart_u <= 0 and apart_v <= 0 else np.inf
            # Else the closest point is an end of the segment, or a corner of the rectangle.
            for end_u, end_v in ((u0, v0), (u, v)):
                out_u, out_v = max(abs(end_u) - half_u, 0.0), max(abs(end_v) - half_v, 0.0)
                least = min(least, out_u * out_u + out_v * out_v)
            for to_u in (half_u - u0, -half_u - u0):
                for to_v in (half_v - v0, -half_v - v0):
                    share = (to_u * du + to_v * dv) / max(du * du + dv * dv, 1e-18)
                    share = min(max(share, 0.0), 1.0)
                    off_u, off_v = to_u - share * du, to_v - share * dv
                    least = min(least, off_u * off_u + off_v * off_v)
            if least <= limit_m * limit_m:
                near[row] = True
                break
    return near

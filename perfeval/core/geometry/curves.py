"""Lines and boxes through a lens, where a straight edge is a curve and is followed along it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.geometry.boxes import BOX_EDGES, corners_of
from perfeval.core.geometry.lenses import Lens, rays_of
from perfeval.core.geometry.pinholes import DEVKIT_MIN_VISIBLE_DEPTH_M, clip_segments

# A chord of one degree strays from its curve by about 0.00004 focal lengths.
STEP_RAD = np.radians(1.0)
RIM_POINTS = 720
BOXES_PER_STEP = 4_000  # bounds the memory of their curves
EDGE_PAIRS = np.column_stack(np.triu_indices(len(BOX_EDGES), 1))
INWARD = np.array([[(1.0, 0), (0, 1), (-1, 0), (0, -1)]])  # of x1, y1, x2 and y2


@dataclass(frozen=True)
class LensCamera:
    """One camera with a lens. A fisheye has no near plane, as it also sees beside itself."""

    lens: Lens
    intrinsics: Floats  # (4,)
    image_px: Floats  # (2,)

    def pixels(self, points_m: Floats) -> tuple[Floats, Mask]:
        """Also which points are in the lens's field of view. The others land on its rim."""
        spots, seen = self.lens.bend(points_m)
        return spots * self.intrinsics[:2] + self.intrinsics[2:], seen

    def rays(self, pixels: Floats) -> tuple[Floats, Mask]:
        """Of length 1, and which pixels have one. The others get one of the rim."""
        return self.lens.straighten((pixels - self.intrinsics[2:]) / self.intrinsics[:2])

    def lines(self, starts_m: Floats, ends_m: Floats, near_m: float) -> Floats:
        """What shows of (S, 3) segments, as (lines, 2, 2) short chords in their order."""
        starts_m, ends_m, kept = self._beyond_near_plane(starts_m[None], ends_m[None], near_m)
        rays, arcs, _ = _arcs(starts_m[kept], ends_m[kept], self.lens.reach_rad)
        pixels, links = self.pixels(rays)[0], np.flatnonzero(np.diff(arcs) == 0)
        starts, ends, shown = self._in_image(pixels[links], pixels[links + 1])
        return np.stack([starts[shown], ends[shown]], axis=1)

    def clipped_boxes(
        self, center_m: Floats, size_m: Floats, axes: Floats, near_m: float
    ) -> Floats:
        """(N, 4) bounds of the part of each box that shows in the image, or NaN."""
        return np.vstack(
            [
                self._bounds(center_m[step], size_m[step], axes[step], near_m)
                for step in _steps(np.arange(len(center_m)))
            ]
        )

    def _bounds(self, center_m: Floats, size_m: Floats, axes: Floats, near_m: float) -> Floats:
        """That part is outlined by the box's edges, and by the view's border where it hits it."""
        starts_m, ends_m, box_rows = self._edges(corners_of(center_m, size_m, axes), near_m)
        rays, arcs, edges = _arcs(starts_m, ends_m, self.lens.reach_rad)
        pixels, rows = self.pixels(rays)[0], box_rows[edges]
        inside = ((pixels >= 0) & (pixels <= self.image_px)).all(axis=1)
        links = np.flatnonzero((np.diff(arcs) == 0) & ~(inside[:-1] & inside[1:]))
        starts, ends, shown = self._in_image(pixels[links], pixels[links + 1])
        border_rays, border_px = self._border
        nearest_m = 0 if self.lens.is_fisheye else near_m / border_rays[:, 2]
        hit_rows, hits = np.nonzero(_hit(border_rays, nearest_m, center_m, size_m, axes))
        boxes = _bounds_by_row(
            np.vstack([pixels[inside], starts[shown], ends[shown], border_px[hits]]),
            np.concatenate([rows[inside], rows[links[shown]], rows[links[shown]], hit_rows]),
            len(center_m),
        )
        return np.clip(boxes, 0, np.tile(self.image_px, 2))

    def outline_boxes(self, corners_m: Floats, near_m: float) -> Floats:
        """(N, 4) bounds of the projected edges, clamped, for the boxes that the devkit keeps."""
        pixels, seen = self.pixels(corners_m)
        depth_m = self.depth_m(corners_m)
        seen &= ((pixels > 0) & (pixels < self.image_px)).all(axis=2)
        kept = (seen & (depth_m > DEVKIT_MIN_VISIBLE_DEPTH_M)).any(axis=1)
        kept &= (depth_m > near_m).all(axis=1)
        boxes = np.full((len(corners_m), 4), np.nan)
        for step in _steps(np.flatnonzero(kept)):
            rays, _, edges = _arcs(*_edge_ends(corners_m[step]), self.lens.reach_rad)
            boxes[step] = _bounds_by_row(self.pixels(rays)[0], edges // len(BOX_EDGES), len(step))
        return np.clip(boxes, 0, np.tile(self.image_px, 2))

    def depth_m(self, points_m: Floats) -> Floats:
        """What a point's size in the image falls with: z, or for a fisheye the distance."""
        return np.linalg.norm(points_m, axis=-1) if self.lens.is_fisheye else points_m[..., 2]

    def beyond_sides(self, points_m: Floats, windows: Floats) -> Mask:
        """Left or right of the window, or past a rim that runs through it."""
        pixels, seen = self.pixels(points_m)
        (x, y), (x1, y1, x2, y2) = np.moveaxis(pixels, -1, 0), np.moveaxis(windows, -1, 0)
        beyond: Mask = (x < x1) | (x > x2) | (~seen & (y >= y1) & (y <= y2))
        return beyond

    def cut(self, corners_m: Floats, windows: Floats, near_m: float) -> Mask:
        """Whether any point of a box's edges is too near, or beyond its window's sides."""
        cut = self.beyond_sides(corners_m, windows[:, None]).any(axis=1)
        if not self.lens.is_fisheye:
            cut |= (corners_m[..., 2] < near_m).any(axis=1)
        # A box that is further than its own size from every border cannot bulge across one.
        pixels = self.pixels(corners_m)[0]
        low, high = pixels.min(axis=1), pixels.max(axis=1)
        room_px = np.minimum(low[:, 0] - windows[:, 0], windows[:, 2] - high[:, 0])
        directions = corners_m / np.linalg.norm(corners_m, axis=2, keepdims=True).clip(1e-9)
        room_rad = self.lens.reach_rad - np.arccos(directions[..., 2].min(axis=1).clip(-1, 1))
        clear = room_px > (high - low).max(axis=1)
        clear &= room_rad > np.ptp(directions, axis=1).max(axis=1)
        for step in _steps(np.flatnonzero(~cut & ~clear)):
            rays, _, edges = _arcs(*_edge_ends(corners_m[step]), np.pi)
            rows = step[edges // len(BOX_EDGES)]
            cut[rows[self.beyond_sides(rays, windows[rows])]] = True
        return cut

    def _edges(self, corners_m: Floats, near_m: float) -> tuple[Floats, Floats, Ints]:
        """Of what the near plane leaves of each box: both ends, and the box's row."""
        starts_m, ends_m = corners_m[:, BOX_EDGES[:, 0]], corners_m[:, BOX_EDGES[:, 1]]
        too_near = starts_m[..., 2:] < near_m
        crossing = (too_near[..., 0] != (ends_m[..., 2] < near_m)) & (not self.lens.is_fisheye)
        starts_m, ends_m, kept = self._beyond_near_plane(starts_m, ends_m, near_m)
        # The new face's edges are among the lines between its corners.
        on_plane_m = np.where(too_near, starts_m, ends_m)
        rows, pairs = np.nonzero(crossing[:, EDGE_PAIRS].all(axis=2))
        return (
            np.vstack([starts_m[kept], on_plane_m[rows, EDGE_PAIRS[pairs, 0]]]),
            np.vstack([ends_m[kept], on_plane_m[rows, EDGE_PAIRS[pairs, 1]]]),
            np.append(np.nonzero(kept)[0], rows),
        )

    def _beyond_near_plane(
        self, starts_m: Floats, ends_m: Floats, near_m: float
    ) -> tuple[Floats, Floats, Mask]:
        if self.lens.is_fisheye:
            return starts_m, ends_m, np.isfinite(starts_m + ends_m).all(axis=2)
        return clip_segments(starts_m, ends_m, np.array([[[0.0, 0, 1]]]), np.array([[near_m]]))

    def _in_image(self, starts: Floats, ends: Floats) -> tuple[Floats, Floats, Mask]:
        offsets = np.append([0, 0], -self.image_px)[None]
        starts, ends, shown = clip_segments(starts[None], ends[None], INWARD, offsets)
        return starts[0], ends[0], shown[0]

    @cached_property
    def _border(self) -> tuple[Floats, Floats]:
        """The rays and pixels at which the view's border has a corner, or reaches furthest."""
        azimuth_rad = np.linspace(0, 2 * np.pi, RIM_POINTS + 1)
        outward = np.column_stack([np.cos(azimuth_rad), np.sin(azimuth_rad)])
        rim = rays_of(self.lens.reach_rad * outward)
        rim_px = self.pixels(rim)[0]
        # Each ray goes along with its pixel, so that it is cut at the same place.
        both = np.hstack([rim_px, rim])[None]
        offsets = np.append([0, 0], -self.image_px)[None]
        inward = np.pad(INWARD, ((0, 0), (0, 0), (0, 3)))
        starts, ends, shown = clip_segments(both[:, :-1], both[:, 1:], inward, offsets)
        points = np.vstack([starts[shown], ends[shown]])
        gaps_px = np.abs(np.hstack([points[:, :2], points[:, :2] - self.image_px]))
        is_marked = gaps_px.min(axis=1) < 1e-6
        if len(points):
            is_marked[[*points[:, :2].argmin(axis=0), *points[:, :2].argmax(axis=0)]] = True
        corners_px = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * self.image_px
        corner_rays, lit = self.rays(corners_px)
        return (
            np.vstack([points[is_marked, 2:], corner_rays[lit]]),
            np.vstack([points[is_marked, :2], corners_px[lit]]),
        )


def _steps(rows: Ints) -> list[Ints]:
    return np.array_split(rows, len(rows) // BOXES_PER_STEP + 1)


def _edge_ends(corners_m: Floats) -> tuple[Floats, Floats]:
    starts_m, ends_m = (corners_m[:, BOX_EDGES[:, end]].reshape(-1, 3) for end in (0, 1))
    return starts_m, ends_m


def _arcs(starts_m: Floats, ends_m: Floats, reach_rad: float) -> tuple[Floats, Ints, Ints]:
    """Rays in even steps along what is within reach of (S, 3) segments, their arc and segment.

    From the camera a segment is a part of a great circle, along which z is a cosine. One that
    passes behind a fisheye leaves two arcs.
    """
    first = _unit(starts_m)
    along_m = (first * ends_m).sum(axis=1)
    across_m = ends_m - first * along_m[:, None]
    second, length_rad = _unit(across_m), np.arctan2(np.linalg.norm(across_m, axis=1), along_m)
    peak_rad = np.arctan2(second[:, 2], first[:, 2])[:, None] + [0, 2 * np.pi]
    share = np.cos(reach_rad) / np.hypot(first[:, 2], second[:, 2]).clip(1e-300)[:, None]
    half_rad = np.where(share > 1, np.nan, np.arccos(share.clip(-1, 1)))
    low_rad = np.maximum(peak_rad - half_rad, 0)
    span_rad = np.minimum(peak_rad + half_rad, length_rad[:, None]) - low_rad
    kept = (span_rad >= 0) & first.any(axis=1)[:, None]
    segments, low_rad, span_rad = np.nonzero(kept)[0], low_rad[kept], span_rad[kept]
    counts = (span_rad // STEP_RAD).astype(np.int64) + 2
    arcs = np.repeat(np.arange(len(counts)), counts)
    places = np.arange(len(arcs)) - (np.cumsum(counts) - counts)[arcs]
    angle_rad = (low_rad[arcs] + (span_rad / (counts - 1))[arcs] * places)[:, None]
    segments = segments[arcs]
    rays = first[segments] * np.cos(angle_rad) + second[segments] * np.sin(angle_rad)
    return rays, arcs, segments


def _unit(vectors: Floats) -> Floats:
    unit: Floats = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-300)
    return unit


def _hit(
    rays: Floats, nearest_m: Floats | float, center_m: Floats, size_m: Floats, axes: Floats
) -> Mask:
    """(N, R) whether each ray passes through each box, from `nearest_m` along it."""
    middle_m, half_m = center_m[:, None] @ axes, size_m[:, None] / 2
    with np.errstate(divide="ignore", invalid="ignore"):
        sides_m = np.array([middle_m - half_m, middle_m + half_m]) / (rays @ axes)
    enter_m, leave_m = sides_m.min(axis=0).max(axis=2), sides_m.max(axis=0).min(axis=2)
    hit: Mask = np.maximum(enter_m, nearest_m) <= leave_m
    return hit


def _bounds_by_row(pixels: Floats, rows: Ints, count: int) -> Floats:
    """(count, 4). NaN for a row without pixels."""
    sides = np.repeat([[np.inf], [np.inf], [-np.inf], [-np.inf]], count, axis=1)
    for axis in (0, 1):
        np.minimum.at(sides[axis], rows, pixels[:, axis])
        np.maximum.at(sides[axis + 2], rows, pixels[:, axis])
    return np.where(np.isfinite(sides), sides, np.nan).T

"""Draws a scene as one camera sees it, and measures how much of each object shows."""

from dataclasses import dataclass
from graphlib import TopologicalSorter
from itertools import combinations, pairwise

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from perfeval.core.geometry import Floats
from perfeval.core.geometry.cameras import Cameras
from perfeval.formats.generated.shapes import BUILDING, SHAPES, Part, Span
from perfeval.formats.generated.world import LANE_MARKS_M, ROAD_EDGES_M, Actor, Scene
from perfeval.io.images import Pixels

IMAGE_WIDTH, IMAGE_HEIGHT = 1280, 720
NEAR_M = 0.3
SUBPIXEL_BITS = 4
# For front, rear, left, right and top: the axis of the normal, and its sign.
FACES = ((0, 1), (0, -1), (1, 1), (1, -1), (2, 1))
SUN = np.array([0.45, 0.35, 0.82])
STRAIGHT_AHEAD = np.array([[0.0, 0.0, 1.0]])


@dataclass(frozen=True)
class _Solid:
    """An actor at one moment. A point in shares of its box is `corner_m + axes_m @ shares`."""

    actor: Actor
    corner_m: Floats
    axes_m: Floats

    @property
    def footprint_m(self) -> Floats:
        return (
            self.corner_m + np.array([(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0)]) @ self.axes_m.T
        )

    def distance_along(self, bearing_rad: float) -> float:
        """How far a level ray from the camera runs before it meets the footprint."""
        ray = np.linalg.solve(self.axes_m, [np.sin(bearing_rad), 0, np.cos(bearing_rad)])[:2]
        eye = np.linalg.solve(self.axes_m, -self.corner_m)[:2]
        return float(np.minimum(-eye / ray, (1 - eye) / ray).max())


class _Painter:
    def __init__(self, scene: Scene, camera: Cameras, time_s: float) -> None:
        self.scene, self.camera, self.time_s = scene, camera, time_s
        self.light = (0.38 if scene.night else 1.0) * (0.85 if scene.rain else 1.0)
        self.haze = np.array([165, 172, 180] if scene.rain else [195, 212, 232]) * self.light**1.8
        self.sun = camera.turned_from_world(SUN[None])[0]
        self.visible_range_m = 170 if scene.rain else 700
        self.image = np.empty((IMAGE_HEIGHT, IMAGE_WIDTH, 3), np.uint8)
        self.owners = np.zeros((IMAGE_HEIGHT, IMAGE_WIDTH), np.uint8)

    def seen(self, world_m: Floats) -> Floats:
        return self.camera.from_world(world_m.reshape(-1, 3)).reshape(world_m.shape)

    def solid(self, actor: Actor) -> _Solid:
        ground_m, heading_rad = self.scene.pose(actor, self.time_s)
        axes_m = Rotation.from_euler("z", heading_rad).as_matrix() * actor.size_m
        corner_m = self.seen(ground_m - axes_m @ [0.5, 0.5, 0])
        return _Solid(actor, corner_m, self.camera.axes_from_world(axes_m[None])[0])

    def fill(self, polygon_m: Floats, colour: Floats, owner: int = 0) -> None:
        if polygon_m[:, 2].min() < NEAR_M:
            polygon_m = _in_front(polygon_m)
            if not len(polygon_m):
                return
        pixels = (self.camera.project(polygon_m) - 0.5) * 2**SUBPIXEL_BITS
        points = pixels.round().astype(np.int32)
        clear = np.exp(-polygon_m[0, 2] / self.visible_range_m)
        shade = (colour * clear + self.haze * (1 - clear)).tolist()
        cv2.fillConvexPoly(self.image, points, shade, cv2.LINE_8, SUBPIXEL_BITS)
        if owner:
            cv2.fillConvexPoly(self.owners, points, (owner,), cv2.LINE_8, SUBPIXEL_BITS)

    def ground(self) -> None:
        horizon = int(self.camera.project(STRAIGHT_AHEAD)[0, 1])
        zenith = self.haze * ([0.8, 0.8, 0.82] if self.scene.rain else [0.5, 0.68, 0.95])
        verge = np.array([105, 125, 85]) * self.light
        rows = [0, horizon, horizon + 14, IMAGE_HEIGHT]
        colours = np.transpose([zenith, self.haze, verge, verge * 0.9])
        column = np.transpose([np.interp(np.arange(IMAGE_HEIGHT), rows, one) for one in colours])
        self.image[:] = cv2.resize(column[:, None].astype(np.uint8), (IMAGE_WIDTH, IMAGE_HEIGHT))

        ego_m = self.scene.ego.place_m(np.array(self.time_s))[0]
        right_m, left_m = ROAD_EDGES_M
        stations_m = np.floor(ego_m / 10) * 10 + np.arange(-40, 200, 10)
        for start_m, end_m in pairwise(stations_m):
            self.strip((start_m, end_m), (right_m - 4, left_m + 4), 150)
            self.strip((start_m - 0.2, end_m), ROAD_EDGES_M, 62 if self.scene.rain else 88)
        for start_m in stations_m[:15]:
            for mark_m in LANE_MARKS_M:
                self.strip((start_m, start_m + 4), (mark_m - 0.07, mark_m + 0.07), 225)

    def strip(self, along_m: Span, left_m: Span, grey: int) -> None:
        outline_m = self.seen(self.scene.to_world(_rectangle(along_m, left_m)))
        self.fill(outline_m, np.full(3, grey * self.light))

    def draw(self, solid: _Solid, parts: tuple[Part, ...], owner: int = 0) -> None:
        eye = np.linalg.solve(solid.axes_m, -solid.corner_m)

        def nearness(part: Part) -> tuple[float, float]:
            offset = np.mean([part.forward, part.left], axis=1) - eye[:2]
            return part.up[0], -float(np.linalg.norm(offset * solid.actor.size_m[:2]))

        for part in sorted(parts, key=nearness):
            spans = np.array([part.forward, part.left, part.up])
            for face, (axis, sign) in enumerate(FACES):
                level = spans[axis, int(sign > 0)]
                if (eye[axis] - level) * sign <= 0:
                    continue
                normal = sign * solid.axes_m[:, axis] / solid.actor.size_m[axis]
                lit = self.light * (0.74 + 0.26 * self.sun @ normal)
                flat = [other for other in range(3) if other != axis]
                base = solid.actor.paint if part.colour is None else np.array(part.colour)
                coats = [((0.0, 1.0), (0.0, 1.0), base * lit)] + [
                    (patch.across, patch.up, np.array(patch.colour) * (1 if patch.glows else lit))
                    for patch in part.patches
                    if face in patch.faces
                ]
                for across, up, colour in coats:
                    shares = np.full((4, 3), level)
                    low, high = spans[flat].T
                    shares[:, flat] = low + _rectangle(across, up) * (high - low)
                    self.fill(solid.corner_m + shares @ solid.axes_m.T, colour, owner)


def _rectangle(a: Span, b: Span) -> Floats:
    return np.array([(a[0], b[0]), (a[1], b[0]), (a[1], b[1]), (a[0], b[1])])


def _in_front(polygon_m: Floats) -> Floats:
    kept = []
    for start, end in zip(polygon_m, np.roll(polygon_m, -1, axis=0), strict=True):
        if start[2] >= NEAR_M:
            kept.append(start)
        if (start[2] >= NEAR_M) != (end[2] >= NEAR_M):
            kept.append(start + (end - start) * (NEAR_M - start[2]) / (end[2] - start[2]))
    return np.array(kept)


def _far_to_near(solids: dict[int, _Solid]) -> list[int]:
    """Sorting by distance would put a bus in front of the pedestrian who walks beside it."""
    bearings = {
        key: np.arctan2(footprint_m[:, 0], footprint_m[:, 2])
        for key, solid in solids.items()
        if (footprint_m := solid.footprint_m)[:, 2].max() > NEAR_M
    }
    order: TopologicalSorter[int] = TopologicalSorter(dict.fromkeys(bearings, ()))
    for pair in combinations(bearings, 2):
        low, high = max(bearings[k].min() for k in pair), min(bearings[k].max() for k in pair)
        if low < high:
            order.add(*sorted(pair, key=lambda key: solids[key].distance_along((low + high) / 2)))
    return list(order.static_order())


def render(
    scene: Scene, actors: list[Actor], camera: Cameras, time_s: float, rng: np.random.Generator
) -> tuple[Pixels, Floats, Floats]:
    """The image, and for each actor the pixels that it covers and those of them that show."""
    painter = _Painter(scene, camera, time_s)
    painter.ground()
    buildings = dict(enumerate(map(painter.solid, scene.buildings)))
    for key in _far_to_near(buildings):
        painter.draw(buildings[key], BUILDING)

    solids = dict(enumerate(map(painter.solid, actors)))
    order = _far_to_near(solids)
    for key in order:
        painter.fill(solids[key].footprint_m, np.full(3, 42 * painter.light))
    covered_px = np.zeros(len(actors))
    for key in order:
        painter.draw(solids[key], SHAPES[actors[key].category].parts, owner=key + 1)
        covered_px[key] = np.count_nonzero(painter.owners == key + 1)
    showing_px = np.array([np.count_nonzero(painter.owners == key + 1) for key in solids], float)
    return _through_the_lens(painter.image, scene, rng), covered_px, showing_px


def _through_the_lens(image: Pixels, scene: Scene, rng: np.random.Generator) -> Pixels:
    if scene.rain:
        streak = (120, 125, 135) if scene.night else (200, 205, 212)
        for x, y, length in rng.integers(0, [IMAGE_WIDTH, IMAGE_HEIGHT, 22], (260, 3)).tolist():
            cv2.line(image, (x, y), (x - length // 5, y + length + 6), streak, 1)
    blurred = cv2.GaussianBlur(image, (5, 5), 1.1 if scene.rain else 0.7)
    strength = 7 if scene.night else 3
    grain = rng.integers(-strength, strength + 1, image.shape[:2], np.int16)
    return (blurred + grain[..., None]).clip(0, 255).astype(np.uint8)

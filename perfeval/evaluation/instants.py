"""The ground under the cameras, the frames that show one instant, and each object in it once."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numba import njit

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.geometry.cameras import Cameras
from perfeval.core.geometry.footprints import Footprints, ground_distance_m
from perfeval.core.geometry.windows import area_px
from perfeval.core.settings.scoring import GroundSettings
from perfeval.core.tables import BOX_2D, CENTER, EGO_POSITION, boxes_3d, cameras_of, floats, ints

GROUND_FROM_CAMERA = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])
# A camera's up within 75 degrees of the world's z. Beyond that, z is not the world's up.
MIN_UPRIGHTNESS = 0.26
MAX_MOUNT_M = 25  # a car further from its camera is given in another frame


@dataclass(frozen=True)
class Ground:
    """By frame. Where a scene has no usable poses, each camera stands on a ground of its own."""

    cameras: Cameras
    origin_m: Floats  # the car, or else the camera
    in_world: Mask
    has_car: Mask

    @classmethod
    def under(cls, frames: pd.DataFrame) -> "Ground":
        cameras, scenes = cameras_of(frames), pd.factorize(frames["scene"])[0]
        upright = -cameras.world_from_camera[:, 2, 1] >= MIN_UPRIGHTNESS
        in_world = (np.bincount(scenes, ~upright) == 0)[scenes]
        cameras = replace(
            cameras,
            position_m=np.where(in_world[:, None], cameras.position_m, 0),
            world_from_camera=np.where(
                in_world[:, None, None], cameras.world_from_camera, GROUND_FROM_CAMERA
            ),
        )
        car_m = floats(frames, EGO_POSITION)
        has_car = in_world & (ground_distance_m(car_m, cameras.position_m) <= MAX_MOUNT_M)
        return cls(
            cameras, np.where(has_car[:, None], car_m, cameras.position_m), in_world, has_car
        )

    def centers_m(self, rows: pd.DataFrame) -> Floats:
        frames = ints(rows, "sample_index")
        turns = self.cameras.world_from_camera.take(frames, axis=0)
        turned_m: Floats = np.einsum("nij,nj->ni", turns, floats(rows, CENTER))
        return turned_m + self.cameras.position_m.take(frames, axis=0)

    def footprints(self, rows: pd.DataFrame) -> Footprints:
        return Footprints.of(boxes_3d(rows), self.cameras[ints(rows, "sample_index")])

    def range_m(self, rows: pd.DataFrame, centers_m: Floats | None = None) -> Floats:
        origins_m = self.origin_m.take(ints(rows, "sample_index"), axis=0)
        return ground_distance_m(
            self.centers_m(rows) if centers_m is None else centers_m, origins_m
        )


@dataclass(frozen=True)
class Instants:
    ground: Ground
    of_frame: Ints  # counted from 0
    settings: GroundSettings

    @classmethod
    def among(cls, frames: pd.DataFrame, settings: GroundSettings) -> "Instants":
        """Frames of one scene share an instant by their sample token, or else by their time.

        The closest in time join first, so that a dropped frame does not mispair the rest.
        """
        ground = Ground.under(frames)
        scene, camera, token = (
            pd.factorize(frames[name], sort=True)[0] for name in ("scene", "camera", "sample_token")
        )
        order = np.lexsort((floats(frames, "time_s"), token, scene))
        scene, camera, token = scene[order], camera[order], token[order]
        time_s = np.where(token >= 0, 0, floats(frames, "time_s")[order])
        gaps_s = np.diff(time_s)
        may_join = (np.diff(scene) == 0) & (np.diff(token) == 0) & ground.in_world[order[1:]]
        # Frames of no named camera are of two cameras only if they are of the very same time.
        may_join &= np.where(camera[1:] >= 0, np.diff(camera) != 0, gaps_s == 0)
        seams = np.flatnonzero(may_join & (gaps_s <= settings.merge_time_s))
        # Instants are runs in `order`. Each run's ends know of one another.
        other_end, begins = np.arange(len(frames)), np.ones(len(frames), bool)
        for seam in seams[np.argsort(gaps_s[seams].round(6), kind="stable")].tolist():
            first, last = other_end[seam], other_end[seam + 1]
            named = [name for name in camera[first : last + 1].tolist() if name >= 0]
            if (
                len(set(named)) == len(named)
                and time_s[last] - time_s[first] <= settings.merge_time_s
            ):
                other_end[first], other_end[last], begins[seam + 1] = last, first, False
        of_frame = np.empty(len(frames), np.int64)
        of_frame[order] = np.cumsum(begins) - 1
        return cls(ground, of_frame, settings)

    @property
    def count(self) -> int:
        return int(self.of_frame.max()) + 1

    def label_keepers(self, labels: pd.DataFrame) -> Ints:
        """For each label, the row that stands for its object: where it counts and is largest."""
        order = np.lexsort((-area_px(floats(labels, BOX_2D)), labels["ignored"]))
        return self._keepers(labels, order, np.zeros(len(labels)), are_copies=True)

    def close_labels(self, labels: pd.DataFrame) -> int:
        """How many would be merged if they were a model's boxes."""
        rows = np.arange(len(labels))
        return int((self._keepers(labels, rows, np.zeros(len(rows)), False) != rows).sum())

    def detection_keepers(self, detections: pd.DataFrame, are_copies: bool) -> Ints:
        """For each ranked detection, the one that absorbed it, or itself.

        Boxes that were taken from the world into each camera `are_copies`, and merge as labels do.
        """
        confidence, order = floats(detections, "confidence"), np.arange(len(detections))
        if are_copies and self.count < len(self.of_frame):
            order = np.lexsort((-area_px(floats(detections, BOX_2D)), -confidence))
        return self._keepers(detections, order, confidence, are_copies)

    def _keepers(self, rows: pd.DataFrame, order: Ints, merit: Floats, are_copies: bool) -> Ints:
        keepers = np.arange(len(rows))
        if self.count == len(self.of_frame):
            return keepers
        frames = ints(rows, "sample_index")
        group = ints(rows, "cls_id") * self.count + self.of_frame[frames]
        order = order[np.argsort(group[order], kind="stable")]
        columns = (
            self.ground.centers_m(rows),
            group,
            frames,
            merit,
            pd.factorize(rows["track_id"])[0],
        )
        wide_m = self.settings.merge_distance_m
        limits_m = self.settings.merge_label_distance_m if are_copies else wide_m, wide_m
        keepers[order] = order[_absorb(*(column[order] for column in columns), *limits_m)]
        return keepers


@njit(cache=True, nogil=True)
def _absorb(
    center_m: Floats,
    group: Ints,
    frame: Ints,
    merit: Floats,
    identity: Ints,
    limit_m: float,
    identity_limit_m: float,
) -> Ints:
    """Each box in turn absorbs one of each other frame: of highest merit, then the nearest.

    Going by merit keeps the boxes below a confidence from changing what happens above it.
    """
    keeper = np.arange(len(group))
    frames, rows, gaps_m = np.empty_like(keeper), np.empty_like(keeper), np.empty(len(group))
    for i in range(len(group)):
        count, j = 0, i + 1
        while keeper[i] == i and j < len(group) and group[j] == group[i]:
            gap_m = np.hypot(center_m[i, 0] - center_m[j, 0], center_m[i, 1] - center_m[j, 1])
            named_alike = identity[i] >= 0 and identity[i] == identity[j]
            close = gap_m <= limit_m or (named_alike and gap_m <= identity_limit_m)
            if close and keeper[j] == j and frame[j] != frame[i]:
                slot = 0
                while slot < count and frames[slot] != frame[j]:
                    slot += 1
                if slot == count or (merit[j] == merit[rows[slot]] and gap_m < gaps_m[slot]):
                    frames[slot], rows[slot], gaps_m[slot] = frame[j], j, gap_m
                    count = max(count, slot + 1)
            j += 1
        for slot in range(count):
            keeper[rows[slot]] = i
    return keeper

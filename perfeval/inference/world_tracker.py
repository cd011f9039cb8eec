"""Our tracker. It follows objects in the world, where they move little between frames at 2 Hz.

Each track is a constant-velocity Kalman filter in 3D. A camera knows direction well and distance
badly, so a measurement's uncertainty is long along its viewing ray.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.geometry.cameras import LEVEL_UP, Cameras
from perfeval.core.geometry.curves import LensCamera
from perfeval.core.geometry.windows import clip_to, iou_matrix
from perfeval.core.settings.models import TrackerSettings, WorldTrackerSettings
from perfeval.core.tables import (
    BOX_2D,
    CENTER,
    cameras_of,
    floats,
    ints,
)
from perfeval.core.taxonomy import Taxonomy

MIN_DEPTH_M = 1.0
VERTICAL_MOTION_SHARE = 0.1  # roads are nearly level
PAIRS_AT_ONCE = 200_000  # of a track and a detection; each takes some 300 bytes


@dataclass
class Tracks:
    """A row each. A detection is a track that has just been born."""

    state: Floats  # (N, 6): position and velocity in the world
    covariance: Floats
    speed_spread: Floats  # (N, 3, 3): of the velocity of an object of its kind
    # (N, 4): the last 2D box about its centre's pixel, times depth over focal length.
    extent_m: Floats
    cls_id: Ints
    seen_s: Floats
    track_id: Ints

    def __getitem__(self, rows: Mask | Ints | slice) -> "Tracks":
        return Tracks(*(values[rows] for values in vars(self).values()))

    def __add__(self, other: "Tracks") -> "Tracks":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Tracks(*map(np.concatenate, pairs))

    def advance(self, step_s: float, acceleration: float) -> None:
        motion = np.kron([[1, step_s], [0, 1]], np.eye(3))
        jolts = np.kron(
            [[step_s**3 / 3, step_s**2 / 2], [step_s**2 / 2, step_s]], self.speed_spread
        )
        self.state = self.state @ motion.T
        self.covariance = motion @ self.covariance @ motion.T + acceleration**2 * jolts

    def correct(self, rows: Ints, seen: "Tracks") -> None:
        covariance = self.covariance[rows]
        gain = covariance[:, :, :3] @ np.linalg.inv(
            covariance[:, :3, :3] + seen.covariance[:, :3, :3]
        )
        self.state[rows] += (gain @ (seen.state - self.state[rows])[:, :3, None])[..., 0]
        self.covariance[rows] -= gain @ covariance[:, :3]
        self.extent_m[rows] = seen.extent_m
        self.cls_id[rows] = seen.cls_id
        self.seen_s[rows] = seen.seen_s

    def boxes(self, camera: Cameras) -> Floats:
        center_px, depth_m = _in_image(self.state[:, :3], camera)
        boxes = center_px + self.extent_m * camera.focal_px / depth_m
        return clip_to(boxes, np.append([0, 0], camera.image_px))[0]


def _in_image(world_m: Floats, camera: Cameras) -> tuple[Floats, Floats]:
    """Pixels as (N, 4) boxes, and (N, 1) depths. What is behind moves to just before the camera."""
    local_m = camera.from_world(world_m)
    bent = camera.lens_camera
    if bent is None or not bent.lens.is_fisheye:
        local_m[:, 2] = np.maximum(local_m[:, 2], MIN_DEPTH_M)
    if bent is None:
        return np.tile(camera.project(local_m), 2), local_m[:, 2:]
    depth_m = np.maximum(bent.depth_m(local_m), MIN_DEPTH_M)
    return np.tile(bent.pixels(local_m)[0], 2), depth_m[:, None]


def _placed_by_height(boxes: Floats, height_m: Floats, camera: Cameras) -> tuple[Floats, Floats]:
    """Where objects of these heights would be to fill their 2D boxes, and how wide they are."""
    middle_px, size_px = (
        (boxes[:, :2] + boxes[:, 2:]) / 2,
        np.maximum(boxes[:, 2:] - boxes[:, :2], 1),
    )
    if bent := camera.lens_camera:
        up = LEVEL_UP if camera.ups is None else camera.ups[0]
        return _placed_through_lens(middle_px, size_px, height_m, bent, up)
    depth_m = camera.focal_px * height_m / size_px[:, 1]
    return camera.unproject(middle_px, depth_m), size_px[:, 0] * depth_m / camera.focal_px


def _placed_through_lens(
    middle_px: Floats, size_px: Floats, height_m: Floats, camera: LensCamera, up: Floats
) -> tuple[Floats, Floats]:
    """By the distance on the ground, which unlike z does not vanish beside a fisheye."""
    offsets = np.array([(0, 0), (0, -0.5), (0, 0.5), (-0.5, 0), (0.5, 0)])[:, None]
    rays = camera.rays(middle_px + offsets * size_px)[0]
    on_ground = np.linalg.norm(np.cross(rays, up), axis=-1, keepdims=True)
    middle, top, bottom, left, right = rays / on_ground.clip(1e-6)
    least = 1 / camera.intrinsics[1]  # a pixel
    ground_m = height_m / np.maximum(np.abs((top - bottom) @ up), least)
    return middle * ground_m[:, None], np.linalg.norm(right - left, axis=1) * ground_m


def has_poses(frames: pd.DataFrame) -> bool:
    return bool(cameras_of(frames).posed.all())


def world_track(
    detections: pd.DataFrame, frames: pd.DataFrame, taxonomy: Taxonomy, config: TrackerSettings
) -> pd.DataFrame:
    """One sequence. Every detection keeps its box, and gets a track id."""
    cameras = cameras_of(frames).with_guessed_calibration()
    posed = bool(cameras.posed.all())
    if not posed:
        cameras = cameras.without_poses()
    by_frame = detections.groupby("sample_index").indices
    times_s = floats(frames, "time_s")
    columns = floats(detections, BOX_2D), floats(detections, CENTER), ints(detections, "cls_id")
    track_ids = np.zeros(len(detections), int)
    tracks, born = None, 0
    for number, sample_index in enumerate(frames.index):
        camera = cameras[[number]]
        rows = np.asarray(by_frame.get(sample_index, []), int)
        boxes, center_m, cls_id = (values[rows] for values in columns)
        seen = _measured(
            boxes, center_m, cls_id, camera, times_s[number], taxonomy, config.world, posed
        )
        if tracks is None:
            tracks = seen[rows[:0]]
        else:
            tracks = tracks[times_s[number - 1] - tracks.seen_s <= config.max_lost_s]
            tracks.advance(times_s[number] - times_s[number - 1], config.world.acceleration_per_s)
        old, new = _associate(tracks, seen, camera, config.world)
        tracks.correct(old, seen[new])
        seen.track_id[new] = tracks.track_id[old]
        unseen_before = seen.track_id == 0
        seen.track_id[unseen_before] = born + 1 + np.arange(unseen_before.sum())
        born += int(unseen_before.sum())
        track_ids[rows] = seen.track_id
        tracks += seen[unseen_before]
    return detections.assign(track_id=track_ids)


def _measured(
    boxes: Floats,
    center_m: Floats,
    cls_id: Ints,
    camera: Cameras,
    time_s: float,
    taxonomy: Taxonomy,
    config: WorldTrackerSettings,
    posed: bool,
) -> Tracks:
    focal_px = camera.focal_px
    traits = list(taxonomy.classes.values())
    heights_m = np.array([kind.height_m for kind in traits])[cls_id]
    solid = np.isfinite(center_m[:, 2])
    middle_m, width_m = _placed_by_height(boxes, heights_m, camera)
    local_m = np.where(solid[:, None], center_m, middle_m)

    range_m = np.maximum(np.linalg.norm(local_m, axis=1), MIN_DEPTH_M)
    along_m = range_m * np.where(solid, config.depth_noise_share, config.height_noise_share)
    # The middle of a 2D box wanders over a wide object as the view of it turns.
    wander_m = np.where(solid, 0, config.width_noise_share * width_m)
    across_m = config.lateral_noise_m + config.bearing_noise_rad * range_m + wander_m
    ray = local_m / range_m[:, None]
    noise = (
        across_m[:, None, None] ** 2 * np.eye(3)
        + along_m[:, None, None] ** 2 * ray[:, :, None] * ray[:, None]
    )

    speed_mps = np.array([config.speed_mps[kind.group] for kind in traits])[cls_id]
    spread = speed_mps[:, None, None] ** 2 * np.diag([1, VERTICAL_MOTION_SHARE**2, 1])
    if not posed:  # in the camera's own frame, everything also moves as fast as the car does
        spread = spread + config.ego_speed_mps**2 * np.diag([0.25, VERTICAL_MOTION_SHARE**2, 1])
    spread = camera.covariance_into_world(spread)
    covariance = np.zeros((len(boxes), 6, 6))
    covariance[:, :3, :3] = camera.covariance_into_world(noise)
    covariance[:, 3:, 3:] = spread
    world_m = camera.into_world(local_m)
    center_px, depth_m = _in_image(world_m, camera)
    extent_m = (boxes - center_px) * depth_m / focal_px
    state = np.hstack([world_m, np.zeros_like(world_m)])
    return Tracks(
        state,
        covariance,
        spread,
        extent_m,
        cls_id,
        np.full(len(boxes), time_s),
        np.zeros(len(boxes), int),
    )


def _associate(
    tracks: Tracks, seen: Tracks, camera: Cameras, config: WorldTrackerSettings
) -> tuple[Ints, Ints]:
    """The likeliest assignment, where leaving a detection to a new track has its own cost."""
    from scipy.optimize import linear_sum_assignment  # slow to import, and `analyze` needs none

    expected_px, seen_px = tracks.boxes(camera), seen.boxes(camera)
    gain = np.zeros((len(expected_px), len(seen_px)))
    at_once = max(PAIRS_AT_ONCE // max(len(seen_px), 1), 1)
    for start in range(0, len(gain), at_once):
        part = slice(start, start + at_once)
        some = tracks[part]
        old, new = _within_reach(some, seen, config.new_track_cost)
        cost = (
            _surprise(some, old, seen, new)
            + config.overlap_cost * (1 - iou_matrix(expected_px[part], seen_px)[old, new])
            + config.class_change_cost * (some.cls_id[old] != seen.cls_id[new])
        )
        gain[start + old, new] = np.maximum(config.new_track_cost - cost, 0)
    old, new = linear_sum_assignment(gain, maximize=True)
    return old[gain[old, new] > 0], new[gain[old, new] > 0]


def _within_reach(tracks: Tracks, seen: Tracks, max_cost: float) -> tuple[Ints, ...]:
    """The pairs that may cost less. No gap is less surprising in 3D than along one axis."""
    gap_m = seen.state[:, :3] - tracks.state[:, None, :3]
    old_m2, new_m2 = (side.covariance.diagonal(0, 1, 2)[:, :3] for side in (tracks, seen))
    return np.nonzero((gap_m**2 <= max_cost * (old_m2[:, None] + new_m2)).all(axis=2))


def _surprise(tracks: Tracks, old: Ints, seen: Tracks, new: Ints) -> Floats:
    """Of each pair, in squared standard deviations."""
    gap_m = (seen.state[new, :3] - tracks.state[old, :3])[..., None]
    noise = seen.covariance[:, :3, :3]
    spread = tracks.covariance[old, :3, :3] + noise[new]
    distance = (gap_m * np.linalg.solve(spread, gap_m)).sum(axis=(1, 2))
    # A vague track would otherwise be near everything.
    vagueness = np.linalg.slogdet(spread)[1] - np.linalg.slogdet(noise)[1][new]
    return np.asarray(distance + vagueness)

"""The frames that a table may give its 3D boxes in, and the way from each into the camera's."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from perfeval.core.account import BoxSide
from perfeval.core.dataset import Dataset
from perfeval.core.geometry import Floats, Mask
from perfeval.core.geometry.boxes import Boxes3D, yaw_of
from perfeval.core.geometry.cameras import LEVEL_UP, MAX_TILT_DEG, Cameras
from perfeval.core.tables import (
    CENTER,
    EGO_POSITION,
    POSE_POSITION,
    UP,
    cameras_of,
    columns_of,
    floats,
)
from perfeval.core.world_boxes import ROTATION, rotations

# Not in FRAMES: they are the user's columns too, which conditions and slices may name.
EGO_ROTATION = ["ego_qw", "ego_qx", "ego_qy", "ego_qz"]
EGO_POSE = [*EGO_POSITION, *EGO_ROTATION]
FRAME_NAMES = {
    "camera": "the camera's frame (x right, y down, z forward)",
    "ego": "the car's frame (x forward, y left, z up)",
    "world": "the world's frame",
}
MAX_MOUNT_M = 25  # from the car's origin
MAX_MOUNT_CHANGE_M = 0.25  # within a scene. A pose that moves more is in a world


@dataclass(frozen=True)
class BoxLayout:
    """How the table of one side gives its 3D boxes."""

    side: BoxSide
    frame: str = "camera"
    origin: str = "center"

    def word(self, part: str, value: str | None = None) -> str:
        """As it is typed, such as data.box_frame=ego. `part` is frame or origin."""
        prefix = "data." if self.side == "labels" else "prediction_"
        return f"{prefix}box_{part}={value or getattr(self, part)}"

    @property
    def words(self) -> list[str]:
        """Those that differ from the defaults."""
        default = BoxLayout(self.side)
        return [
            self.word(part) for part in ("frame", "origin") if self.word(part) != default.word(part)
        ]

    @property
    def has_z_up(self) -> bool:
        return self.frame != "camera"

    def cameras(self, frames: pd.DataFrame) -> Cameras:
        """By frame, with their poses in this layout's frame. NaN where that is not known."""
        cameras = cameras_of(frames)
        if self.frame == "world":
            return cameras
        if self.frame == "camera":
            # So that a box stands as it would in the other frames, and has the same 2D box.
            is_upright = cameras.tilt_deg < MAX_TILT_DEG
            ups = np.where(is_upright[:, None], cameras.world_ups, LEVEL_UP)
            return replace(cameras.without_poses(), ups=ups)
        car_m, world_from_car = car_poses(frames)
        car_from_world = world_from_car.transpose(0, 2, 1)
        return replace(
            cameras,
            position_m=np.einsum("nij,nj->ni", car_from_world, cameras.position_m - car_m),
            world_from_camera=car_from_world @ cameras.world_from_camera,
        )

    def with_ups(self, frames: pd.DataFrame) -> pd.DataFrame:
        """So that every later step stands the boxes as this layout does, before any camera."""
        in_world = cameras_of(frames.drop(columns=UP))
        cameras = self.cameras(frames) if self.frame == "ego" else in_world
        ups = np.where(cameras.is_tilted[:, None], cameras.world_ups, np.nan)
        # On a steep road a level camera is tilted in the world, and the car's boxes with it.
        ups[in_world.has_lens & in_world.is_tilted & cameras.posed & ~cameras.is_tilted] = LEVEL_UP
        return frames.assign(**columns_of(UP, ups))

    def axes(self, yaw_rad: Floats) -> Floats:
        """(N, 3, 3) in this layout's frame, with a box's forward, left and up as columns."""
        if not self.has_z_up:
            return Boxes3D(np.empty(0), np.empty(0), yaw_rad).axes
        cos, sin, zero = np.cos(yaw_rad), np.sin(yaw_rad), np.zeros_like(yaw_rad)
        return np.array([[cos, -sin, zero], [sin, cos, zero], [zero, zero, zero + 1]]).transpose(
            2, 0, 1
        )

    def yaw_in_camera(self, yaw_rad: Floats, cameras: Cameras) -> Floats:
        if not self.has_z_up:
            return yaw_rad
        return yaw_of(cameras.turned_from_world(self.axes(yaw_rad)[:, :, 0]))

    def into_camera(self, written: Boxes3D, cameras: Cameras) -> Boxes3D:
        """`cameras` are this layout's, one for each box."""
        center_m = cameras.from_world(written.center_m + self._lift_m(written, cameras))
        yaw_rad = self.yaw_in_camera(written.yaw_rad, cameras)
        return Boxes3D(center_m, written.size_m, yaw_rad)

    def as_written(self, boxes: Boxes3D, cameras: Cameras) -> Boxes3D:
        """The inverse of `into_camera`."""
        yaw_rad = boxes.yaw_rad
        if self.has_z_up:
            # The camera's yaw says in which plane the heading lies, and the heading is level.
            left = cameras.turned_into_world(boxes.axes[:, :, 1])
            upright = np.where(cameras.world_from_camera[:, 2, 1] > 0, -1, 1)
            yaw_rad = np.arctan2(-left[:, 0] * upright, left[:, 1] * upright)
        center_m = cameras.into_world(boxes.center_m) - self._lift_m(boxes, cameras)
        return Boxes3D(center_m, boxes.size_m, yaw_rad)

    def _lift_m(self, boxes: Boxes3D, cameras: Cameras) -> Floats:
        """From the point that is written to the centre."""
        share = 0.5 if self.origin == "bottom" else 0.0
        up: Floats = LEVEL_UP if cameras.ups is None else cameras.ups
        if self.has_z_up:
            up = np.array([0.0, 0, 1])
        return share * boxes.size_m[:, 2:] * up


def car_poses(frames: pd.DataFrame) -> tuple[Floats, Floats]:
    """By frame: (N, 3) positions and (N, 3, 3) turns into the world, or NaN."""
    if has_only_mounts(frames):
        return np.zeros((len(frames), 3)), np.tile(np.eye(3), (len(frames), 1, 1))
    pose = _ego_poses(frames)
    known: Mask = np.isfinite(pose).all(axis=1) & (np.abs(pose[:, 3:]).sum(axis=1) > 0)
    turns = rotations(np.where(known[:, None], pose[:, 3:], [1, 0, 0, 0])).as_matrix()
    return (
        np.where(known[:, None], pose[:, :3], np.nan),
        np.where(known[:, None, None], turns, np.nan),
    )


def has_only_mounts(frames: pd.DataFrame) -> bool:
    """Whether there is no world: the car is nowhere else, and no camera ever moves from it."""
    pose = _ego_poses(frames)
    if np.nan_to_num(pose[:, [0, 1, 2, 4, 5, 6]]).any():
        return False
    # A frame without a scene has its own name for one.
    scene = frames["scene"].mask(frames["scene"] == frames["frame_name"])
    mounts = frames[POSE_POSITION].groupby([scene, frames["camera"]], dropna=False)
    has_moved = (mounts.max() - mounts.min()).gt(MAX_MOUNT_CHANGE_M).any(axis=None)
    return not (has_moved or frames[POSE_POSITION].abs().gt(MAX_MOUNT_M).any(axis=None))


def _ego_poses(frames: pd.DataFrame) -> Floats:
    columns = frames.reindex(columns=EGO_POSE).apply(pd.to_numeric, errors="coerce")
    return floats(columns, EGO_POSE)


def frames_with_car(dataset: Dataset) -> pd.DataFrame:
    """nuScenes keeps the car's rotation beside its frames, by sample."""
    if dataset.world is None:
        return dataset.frames
    poses = dataset.world().ego_positions.reindex(
        index=dataset.frames["sample_token"], columns=[*CENTER, *ROTATION]
    )
    return dataset.frames.assign(**columns_of(EGO_POSE, poses.to_numpy(float)))

"""Boxes in nuScenes' world frame, and their way into each camera and back."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from perfeval.core.account import Account, Side
from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.geometry.boxes import Boxes3D, corners_of, yaw_of
from perfeval.core.geometry.cameras import Cameras, clipped_boxes, corner_boxes
from perfeval.core.geometry.pinholes import view_planes
from perfeval.core.progress import tracked
from perfeval.core.settings.labels import ProjectionSettings
from perfeval.core.spooling import Stack, steps
from perfeval.core.tables import (
    BOX_2D,
    BOX_3D,
    CAMERA_VELOCITY,
    CENTER,
    SIZE,
    Schema,
    box_3d_columns,
    boxes_3d,
    cameras_of,
    columns_of,
    floats,
    positions,
    velocities_mps,
)
from perfeval.core.threads import in_threads

if TYPE_CHECKING:
    from scipy.spatial.transform import Rotation

ROTATION = ["qw", "qx", "qy", "qz"]
VELOCITY = ["vx", "vy"]
WORLD_BOXES: Schema = {
    **dict.fromkeys(["sample_token", "cls_name", "attribute", "track_id"], "str"),
    **dict.fromkeys([*CENTER, *SIZE, *ROTATION, *VELOCITY], "float64"),
    **dict.fromkeys(["confidence", "num_points", "difficulty"], "float64"),
}
BOXES_PER_STEP = 50_000  # bounds the memory of projection
ROUNDING_M = 0.001


def rotations(wxyz: Floats) -> "Rotation":
    from scipy.spatial.transform import Rotation  # slow to import, and most runs do without

    return Rotation.from_quat(np.array(wxyz, float), scalar_first=True)


def geometry_columns(translation: Floats, size_wlh: Floats, wxyz: Floats) -> dict[str, Floats]:
    """nuScenes gives sizes as width, length, height."""
    size = columns_of(["width", "length", "height"], size_wlh)
    return columns_of(CENTER, translation) | {n: size[n] for n in SIZE} | columns_of(ROTATION, wxyz)


def into_cameras(
    boxes: pd.DataFrame,
    frames: pd.DataFrame,
    config: ProjectionSettings,
    account: Account | None = None,
    side: Side = "labels",
) -> pd.DataFrame:
    """One row for each box and each frame of its sample that shows it, in that camera's frame.

    `account` takes in a row for each such view, and one for each box that has none.
    """
    views, is_seen, small_count = Stack(), np.zeros(len(boxes), bool), 0
    for part in _views(boxes.reset_index(drop=True), frames, config):
        is_seen[part.index] = True
        pixels = floats(part, BOX_2D)
        small = (pixels[:, 2:] - pixels[:, :2] < config.min_box_px).any(axis=1)
        small_count += int(small.sum())
        views.add(part[~small] if small.any() else part)
    rows = views.table()
    if account is not None:
        unseen = int((~is_seen).sum())
        account.take_in(side, "rows", len(rows) + small_count + unseen)
        account.leave_out(side, "rows", "out_of_view", unseen, "no chosen camera shows the box")
        why = f"the box is under min_box_px={config.min_box_px:g}"
        account.leave_out(side, "rows", "too_small", small_count, why)
    return rows


def _views(
    boxes: pd.DataFrame, frames: pd.DataFrame, config: ProjectionSettings
) -> Iterator[pd.DataFrame]:
    """By camera and in the boxes' order, with their index."""
    slices = list(steps(len(boxes), BOXES_PER_STEP))
    for name, of_camera in frames.groupby("camera"):
        frame_rows = positions(boxes["sample_token"], of_camera["sample_token"])
        project = partial(_project, cameras_of(of_camera), of_camera["frame_name"], config)
        parts = in_threads(project, ((boxes.iloc[step], frame_rows[step]) for step in slices))
        yield from tracked(parts, f"projecting into {name}", len(slices))


def _may_show(boxes: pd.DataFrame, cameras: Cameras, frame_rows: Ints) -> Mask:
    """False where a ball around the box is left or right of the image, as most are."""
    possible: Mask = frame_rows >= 0
    if cameras.has_lens.any():
        return possible
    used, frame_rows = np.unique(frame_rows.clip(0), return_inverse=True)
    cameras = cameras[used]
    normals, _ = view_planes(cameras.intrinsics, cameras.image_px, 0)
    offset_m = floats(boxes, CENTER) - cameras.position_m[frame_rows]
    radius_m = np.linalg.norm(floats(boxes, SIZE), axis=1) / 2 + ROUNDING_M
    for side in (normals[:, 0], normals[:, 1]):
        inward = cameras.turned_into_world(side / np.linalg.norm(side, axis=1, keepdims=True))
        possible &= ~(np.einsum("ni,ni->n", offset_m, inward[frame_rows]) < -radius_m)
    return possible


def _project(
    cameras: Cameras,
    frame_names: "pd.Series[str]",
    config: ProjectionSettings,
    step: tuple[pd.DataFrame, Ints],
) -> pd.DataFrame:
    boxes, frame_rows = step
    possible = _may_show(boxes, cameras, frame_rows)
    boxes, frame_rows = boxes[possible], frame_rows[possible]
    cameras = cameras[frame_rows]
    center_m = cameras.from_world(floats(boxes, CENTER))
    axes = cameras.axes_from_world(rotations(floats(boxes, ROTATION)).as_matrix())
    size_m = floats(boxes, SIZE)
    if config.box_policy == "corners":
        pixels = corner_boxes(corners_of(center_m, size_m, axes), cameras, config.near_plane_m)
    else:
        pixels = clipped_boxes(center_m, size_m, axes, cameras, config.near_plane_m)
    kept = np.isfinite(pixels).all(axis=1)
    level_mps = np.pad(floats(boxes, VELOCITY)[kept], ((0, 0), (0, 1)))
    return boxes[kept].assign(
        frame_name=frame_names.array[frame_rows[kept]],
        **columns_of(BOX_2D, pixels[kept]),
        **box_3d_columns(Boxes3D(center_m, size_m, yaw_of(axes[:, :, 0]))[kept]),
        **columns_of(CAMERA_VELOCITY, cameras[kept].turned_from_world(level_mps)),
    )


def into_world(detections: pd.DataFrame, frames: pd.DataFrame) -> pd.DataFrame:
    """The inverse, for rows that have a 3D box. Rows keep their `frame_name`."""
    from scipy.spatial.transform import Rotation

    detections = detections.dropna(subset=BOX_3D)
    frame_rows = positions(detections["frame_name"], frames["frame_name"])
    cameras = cameras_of(frames)[frame_rows]
    boxes = boxes_3d(detections)
    turns = Rotation.from_matrix(cameras.axes_into_world(cameras.axes_of(boxes)))
    return detections.assign(
        sample_token=frames["sample_token"].array[frame_rows],
        **columns_of(CENTER, cameras.into_world(boxes.center_m)),
        **columns_of(ROTATION, turns.as_quat(scalar_first=True)),
        **columns_of(VELOCITY, cameras.turned_into_world(velocities_mps(detections))[:, :2]),
    )

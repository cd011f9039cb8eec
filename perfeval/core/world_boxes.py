"""Boxes in nuScenes' world frame, and their way into each camera and back."""

from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from perfeval.core.account import Account, Side
from perfeval.core.geometry import Floats, Ints
from perfeval.core.geometry.boxes import Boxes3D, corners_of, yaw_of
from perfeval.core.geometry.cameras import clipped_boxes, corner_boxes
from perfeval.core.settings.labels import ProjectionSettings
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

ROTATION = ["qw", "qx", "qy", "qz"]
VELOCITY = ["vx", "vy"]
WORLD_BOXES: Schema = {
    **dict.fromkeys(["sample_token", "cls_name", "attribute", "track_id"], "str"),
    **dict.fromkeys([*CENTER, *SIZE, *ROTATION, *VELOCITY], "float64"),
    **dict.fromkeys(["confidence", "num_points", "difficulty"], "float64"),
}
BOXES_PER_STEP = 50_000  # bounds the memory of projection


def rotations(wxyz: Floats) -> Rotation:
    return Rotation.from_quat(np.array(wxyz, float), scalar_first=True)


def geometry_columns(translation: Floats, size_wlh: Floats, wxyz: Floats) -> dict[str, Floats]:
    """nuScenes gives sizes as width, length, height."""
    values = np.hstack([translation, size_wlh[:, [1, 0, 2]], wxyz])
    return columns_of([*CENTER, *SIZE, *ROTATION], values)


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
    parts: list[Future[pd.DataFrame]] = []
    boxes = boxes.reset_index(drop=True)
    with ThreadPoolExecutor(2) as pool:
        for _, camera_frames in frames.groupby("camera"):
            frame_rows = positions(boxes["sample_token"], camera_frames["sample_token"])
            rows = np.flatnonzero(frame_rows >= 0)
            parts += (
                pool.submit(_project, boxes, step, camera_frames, frame_rows[step], config)
                for step in np.array_split(rows, len(rows) // BOXES_PER_STEP + 1)
            )
    views = pd.concat([part.result() for part in parts])
    pixels = floats(views, BOX_2D)
    small = (pixels[:, 2:] - pixels[:, :2] < config.min_box_px).any(axis=1)
    if account is not None:
        unseen = len(boxes) - views.index.nunique()
        account.take_in(side, "rows", len(views) + unseen)
        account.leave_out(side, "rows", "out_of_view", unseen, "no chosen camera shows the box")
        why = f"the box is under min_box_px={config.min_box_px:g}"
        account.leave_out(side, "rows", "too_small", int(small.sum()), why)
    return views[~small].reset_index(drop=True)


def _project(
    all_boxes: pd.DataFrame,
    rows: Ints,
    frames: pd.DataFrame,
    frame_rows: Ints,
    config: ProjectionSettings,
) -> pd.DataFrame:
    boxes = all_boxes.iloc[rows]
    cameras = cameras_of(frames)[frame_rows]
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
        frame_name=frames["frame_name"].array[frame_rows[kept]],
        **columns_of(BOX_2D, pixels[kept]),
        **box_3d_columns(Boxes3D(center_m, size_m, yaw_of(axes[:, :, 0]))[kept]),
        **columns_of(CAMERA_VELOCITY, cameras[kept].turned_from_world(level_mps)),
    )


def into_world(detections: pd.DataFrame, frames: pd.DataFrame) -> pd.DataFrame:
    """The inverse, for rows that have a 3D box. Rows keep their `frame_name`."""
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

"""One record per matched pair. Every 3D statistic is an aggregate of these."""

from typing import Any

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats, Mask
from perfeval.core.geometry.boxes import Boxes3D, axis_error_deg, heading_error_deg
from perfeval.core.geometry.faces import face_angles_deg, face_centers_m, visible_faces
from perfeval.core.geometry.footprints import Footprints, ground_distance_m, in_camera, volume_iou
from perfeval.core.settings.labels import LabelSettings
from perfeval.core.settings.scoring import ErrorSettings, ScoringSettings
from perfeval.core.tables import (
    BOX_2D,
    CENTER,
    SIZE,
    box_3d_columns,
    boxes_3d,
    columns_of,
    floats,
    ints,
    velocities_mps,
)
from perfeval.evaluation.attributes import ATTRIBUTES, UNKNOWN, categories, category_type
from perfeval.evaluation.instants import Ground

POSITION_BASES = ("box_center", "face_center")
# Far below any real error, but an error of exactly 0.5 m then stays on its side of a threshold.
DECIMALS = 9
FROM_LABEL = {
    **dict.fromkeys(["sample_index", "gt_index", "cls_id"], "int64"),
    **{name: ATTRIBUTES[name] for name in ("class_group", "cut_status", "face_visibility")},
    **dict.fromkeys(["difficulty", "bbox_diag_px"], "float64"),
}


def _numbers(*names: str) -> dict[str, str]:
    return dict.fromkeys(names, "float64")


_BOX_NAMES = [*BOX_2D, *(f"{name}_m" for name in (*CENTER, *SIZE, "depth")), "yaw_deg"]
_FINDER = {**FROM_LABEL, "pred_index": "int64", **_numbers("confidence", "match_iou")}
_BOXES = {
    **_numbers(*(f"{side}_{name}" for side in ("gt", "pred") for name in _BOX_NAMES)),
    "is_3d": "bool",
    **_numbers("yaw_abs_deg", "heading_abs_deg"),
    "heading_flipped": "boolean",
    "position_eligible": "bool",
}
_ERRORS = _numbers(
    *("x_abs_m", "y_abs_m", "z_abs_m", "center_error_m", "z_signed_m", "z_rel"),
    *(f"{side}_abs_m" for side in SIZE),
)
_IDS = {"range_m": "float64", "track_id": "str", "label_id": "int64", "detection_id": "int64"}
IMAGE_RECORDS: dict[str, Any] = {
    **_FINDER,
    **_BOXES,
    "position_error_basis": category_type(POSITION_BASES),
    **_numbers("position_gt_x_m", "position_gt_z_m"),
    **_ERRORS,
    "pred_edge_bucket_visible_yaw": "float64",
    "edge_confident": "bool",
    **_numbers("pred_edge_visible_yaw", "direct_visible_yaw_abs_deg", "edge_visible_yaw_abs_deg"),
    "direct_minus_edge_visible_yaw_abs_deg": "float64",
    "yaw_compare_eligible": "bool",
    **_numbers("side_edge_length_m", "side_edge_length_abs_m"),
    **_IDS,
}
GROUND_RECORDS: dict[str, Any] = {
    **_FINDER,
    **_BOXES,
    **_ERRORS,
    "velocity_error_mps": "float64",
    **_IDS,
}


def record_columns(
    labels: pd.DataFrame, detections: pd.DataFrame, errors: dict[str, Any]
) -> dict[str, Any]:
    """Row n of `labels` matched row n of `detections`."""
    columns = {
        **{name: labels[name] for name in (*FROM_LABEL, "range_m", "track_id", "label_id")},
        **{name: detections[name] for name in ("pred_index", "confidence", "detection_id")},
        **_box_columns("gt", labels),
        **_box_columns("pred", detections),
        **errors,
    }
    for name in columns:
        if name.endswith(("_m", "_deg", "_mps")) and name != "range_m":
            columns[name] = np.round(columns[name], DECIMALS)
    return columns


def image_errors(
    labels: pd.DataFrame, detections: pd.DataFrame, settings: ScoringSettings
) -> dict[str, Any]:
    """Along the camera's axes, and for a vehicle at the face that the camera sees."""
    truth, predicted = boxes_3d(labels), boxes_3d(detections)
    solid = truth.known & predicted.known & (labels["class_group"] != "2d_only").to_numpy()
    shape = _shape_columns(solid, truth, predicted, predicted.yaw_rad, truth.yaw_rad)
    aligned = predicted.turned_around(shape["heading_flipped"].to_numpy(bool, na_value=False))
    return {
        **shape,
        **_position_columns(labels, truth, aligned, solid, settings),
        **_edge_columns(detections, truth, solid, shape["yaw_abs_deg"], settings),
    }


def ground_errors(labels: pd.DataFrame, detections: pd.DataFrame, ground: Ground) -> dict[str, Any]:
    """Between the centres: z is along the line of sight from the label's camera, x across, y up."""
    truth, predicted = ground.footprints(labels), ground.footprints(detections)
    camera, other_camera = (
        ground.cameras[ints(rows, "sample_index")] for rows in (labels, detections)
    )
    sight_m = truth.center_m - camera.position_m
    bearing_rad, depth_m = np.arctan2(sight_m[:, 1], sight_m[:, 0]), np.hypot(*sight_m[:, :2].T)
    error_m = predicted.center_m - truth.center_m
    along_m = np.cos(bearing_rad) * error_m[:, 0] + np.sin(bearing_rad) * error_m[:, 1]
    across_m = np.sin(bearing_rad) * error_m[:, 0] - np.cos(bearing_rad) * error_m[:, 1]
    velocity_mps = camera.turned_into_world(velocities_mps(labels))
    other_velocity_mps = other_camera.turned_into_world(velocities_mps(detections))

    # The prediction is told in the label's camera. Another camera's 2D box means nothing there.
    seen = in_camera(predicted, camera)
    elsewhere = ints(labels, "sample_index") != ints(detections, "sample_index")
    boxes = np.where(elsewhere[:, None], np.nan, floats(detections, BOX_2D))
    moved = detections.assign(**columns_of(BOX_2D, boxes), **box_3d_columns(seen))
    has_heading = (labels["class_group"] != "2d_only").to_numpy()
    return {
        "match_iou": volume_iou(truth, predicted),
        **_box_columns("pred", moved),
        **_shape_columns(has_heading, truth, predicted, predicted.heading_rad, truth.heading_rad),
        "position_eligible": np.ones(len(labels), bool),
        **_offset_columns(np.column_stack([across_m, error_m[:, 2], along_m]), depth_m),
        "velocity_error_mps": ground_distance_m(velocity_mps, other_velocity_mps),
    }


def _shape_columns(
    solid: Mask,
    truth: Boxes3D | Footprints,
    predicted: Boxes3D | Footprints,
    predicted_rad: Floats,
    true_rad: Floats,
) -> dict[str, Any]:
    heading_deg = np.where(solid, heading_error_deg(predicted_rad, true_rad), np.nan)
    size_error_m = np.where(solid[:, None], np.abs(predicted.size_m - truth.size_m), np.nan)
    return {
        "is_3d": solid,
        "yaw_abs_deg": np.minimum(heading_deg, 180 - heading_deg),
        "heading_abs_deg": heading_deg,
        "heading_flipped": pd.arrays.BooleanArray(heading_deg.round(DECIMALS) > 90, ~solid),
        **columns_of([f"{side}_abs_m" for side in SIZE], size_error_m),
    }


def _offset_columns(error_m: Floats, depth_m: Floats) -> dict[str, Floats]:
    return {
        **columns_of(["x_abs_m", "y_abs_m", "z_abs_m"], np.abs(error_m)),
        "center_error_m": np.linalg.norm(error_m, axis=1),
        "z_signed_m": error_m[:, 2],
        "z_rel": np.abs(error_m[:, 2]) / np.where(depth_m > 0, depth_m, np.nan),
    }


def _box_columns(side: str, rows: pd.DataFrame) -> dict[str, Floats]:
    return {
        **{f"{side}_{name}": floats(rows, name) for name in BOX_2D},
        **{f"{side}_{name}_m": floats(rows, name) for name in (*CENTER, *SIZE)},
        f"{side}_depth_m": floats(rows, "z"),
        f"{side}_yaw_deg": np.degrees(floats(rows, "yaw")),
    }


def _position_columns(
    labels: pd.DataFrame, truth: Boxes3D, aligned: Boxes3D, solid: Mask, settings: LabelSettings
) -> dict[str, Any]:
    angles_deg = np.nan_to_num(face_angles_deg(truth), nan=np.inf)
    facing = np.arange(len(labels)), angles_deg.round(DECIMALS).argmin(axis=1)
    max_angle_deg = settings.visible_face_max_angle_deg
    by_face = (
        (labels["class_group"] == "face_3d").to_numpy()
        & (angles_deg[facing] < max_angle_deg)
        & visible_faces(aligned, max_angle_deg)[facing]
    )

    def point_m(boxes: Boxes3D) -> Floats:
        chosen_m = np.where(by_face[:, None], face_centers_m(boxes)[facing], boxes.center_m)
        return np.where(solid[:, None], chosen_m, np.nan)

    true_m = point_m(truth)
    return {
        "position_eligible": solid & (labels["cut_status"] != "cut").to_numpy(),
        "position_error_basis": categories(np.where(solid, by_face, UNKNOWN), POSITION_BASES),
        "position_gt_x_m": true_m[:, 0],
        "position_gt_z_m": true_m[:, 2],
        **_offset_columns(point_m(aligned) - true_m, true_m[:, 2]),
    }


def _edge_columns(
    detections: pd.DataFrame,
    truth: Boxes3D,
    solid: Mask,
    direct_deg: Floats,
    settings: ErrorSettings,
) -> dict[str, Any]:
    edge_yaw_rad = floats(detections, "edge_yaw")
    confident = detections["edge_confident"].to_numpy() & np.isfinite(edge_yaw_rad)
    trusted_rad = np.where(confident, edge_yaw_rad, np.nan)
    edge_deg = np.where(solid, axis_error_deg(trusted_rad, truth.yaw_rad), np.nan)
    length_m = np.where(confident & solid, floats(detections, "edge_length"), np.nan)
    near_the_axis = np.abs(truth.center_m[:, 0]) < settings.yaw_compare_max_lateral_dist_m
    return {
        "pred_edge_bucket_visible_yaw": edge_yaw_rad,
        "edge_confident": confident,
        "pred_edge_visible_yaw": trusted_rad,
        "direct_visible_yaw_abs_deg": direct_deg,
        "edge_visible_yaw_abs_deg": edge_deg,
        "direct_minus_edge_visible_yaw_abs_deg": direct_deg - edge_deg,
        "yaw_compare_eligible": solid & near_the_axis,
        "side_edge_length_m": length_m,
        "side_edge_length_abs_m": np.abs(length_m - truth.size_m[:, 0]),
    }

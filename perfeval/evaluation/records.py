"""One record per matched pair. Every 3D statistic is an aggregate of these."""

from typing import Any

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats, Mask
from perfeval.core.geometry.boxes import Boxes3D, axis_error_deg, heading_error_deg
from perfeval.core.geometry.faces import face_angles_deg, face_centers_m, visible_faces
from perfeval.core.settings.commands import AnalyzeConfig
from perfeval.core.tables import BOX_2D, CENTER, SIZE, boxes_3d, columns_of, floats
from perfeval.evaluation.attributes import UNKNOWN, categories

POSITION_BASES = ("box_center", "face_center")
# Far below any real error, but an error of exactly 0.5 m then stays on its side of a threshold.
DECIMALS = 9
FROM_LABEL = [
    "sample_index",
    "scene_id",
    "gt_index",
    "cls_id",
    "class_group",
    "cut_status",
    "face_visibility",
    "difficulty",
    "bbox_diag_px",
]


def make_records(
    labels: pd.DataFrame, detections: pd.DataFrame, match_iou: Floats, config: AnalyzeConfig
) -> pd.DataFrame:
    """Row n of `labels` matched row n of `detections`. The result keeps the labels' index."""
    truth, predicted = boxes_3d(labels), boxes_3d(detections)
    solid = truth.known & predicted.known & (labels["class_group"] != "2d_only").to_numpy()
    heading_deg = np.where(solid, heading_error_deg(predicted.yaw_rad, truth.yaw_rad), np.nan)
    flipped = heading_deg.round(DECIMALS) > 90
    yaw_deg = np.minimum(heading_deg, 180 - heading_deg)
    size_error_m = np.where(solid[:, None], np.abs(predicted.size_m - truth.size_m), np.nan)
    columns = {
        "pred_index": detections["pred_index"].to_numpy(),
        "confidence": floats(detections, "confidence"),
        "match_iou": match_iou,
        **_box_columns("gt", labels),
        **_box_columns("pred", detections),
        "is_3d": solid,
        "yaw_abs_deg": yaw_deg,
        "heading_abs_deg": heading_deg,
        "heading_flipped": pd.arrays.BooleanArray(flipped, ~solid),
        **_position_columns(labels, truth, predicted.turned_around(flipped), solid, config),
        **columns_of([f"{side}_abs_m" for side in SIZE], size_error_m),
        **_edge_columns(detections, truth, solid, yaw_deg, config),
    }
    records = pd.concat([labels[FROM_LABEL], pd.DataFrame(columns, labels.index)], axis=1)
    return records.round({name: DECIMALS for name in columns if name.endswith(("_m", "_deg"))})


def _box_columns(side: str, rows: pd.DataFrame) -> dict[str, Floats]:
    return {
        **{f"{side}_{name}": floats(rows, name) for name in BOX_2D},
        **{f"{side}_{name}_m": floats(rows, name) for name in (*CENTER, *SIZE)},
        f"{side}_depth_m": floats(rows, "z"),
        f"{side}_yaw_deg": np.degrees(floats(rows, "yaw")),
    }


def _position_columns(
    labels: pd.DataFrame, truth: Boxes3D, aligned: Boxes3D, solid: Mask, config: AnalyzeConfig
) -> dict[str, Any]:
    angles_deg = np.nan_to_num(face_angles_deg(truth), nan=np.inf)
    facing = np.arange(len(labels)), angles_deg.round(DECIMALS).argmin(axis=1)
    max_angle_deg = config.visible_face_max_angle_deg
    by_face = (
        (labels["class_group"] == "face_3d").to_numpy()
        & (angles_deg[facing] < max_angle_deg)
        & visible_faces(aligned, max_angle_deg)[facing]
    )

    def point_m(boxes: Boxes3D) -> Floats:
        chosen_m = np.where(by_face[:, None], face_centers_m(boxes)[facing], boxes.center_m)
        return np.where(solid[:, None], chosen_m, np.nan)

    true_m = point_m(truth)
    error_m = point_m(aligned) - true_m
    return {
        "position_eligible": solid & (labels["cut_status"] != "cut").to_numpy(),
        "position_error_basis": categories(np.where(solid, by_face, UNKNOWN), POSITION_BASES),
        "position_gt_x_m": true_m[:, 0],
        "position_gt_z_m": true_m[:, 2],
        **columns_of(["x_abs_m", "y_abs_m", "z_abs_m"], np.abs(error_m)),
        "center_error_m": np.linalg.norm(error_m, axis=1),
        "z_signed_m": error_m[:, 2],
        "z_rel": np.abs(error_m[:, 2]) / np.where(true_m[:, 2] > 0, true_m[:, 2], np.nan),
    }


def _edge_columns(
    detections: pd.DataFrame, truth: Boxes3D, solid: Mask, direct_deg: Floats, config: AnalyzeConfig
) -> dict[str, Any]:
    edge_yaw_rad = floats(detections, "edge_yaw")
    confident = detections["edge_confident"].to_numpy() & np.isfinite(edge_yaw_rad)
    trusted_rad = np.where(confident, edge_yaw_rad, np.nan)
    edge_deg = np.where(solid, axis_error_deg(trusted_rad, truth.yaw_rad), np.nan)
    length_m = np.where(confident & solid, floats(detections, "edge_length"), np.nan)
    near_the_axis = np.abs(truth.center_m[:, 0]) < config.yaw_compare_max_lateral_dist_m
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

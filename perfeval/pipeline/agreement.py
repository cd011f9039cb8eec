"""How far an engine's detections and accuracy are from its checkpoint's."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats, Ints
from perfeval.core.geometry.boxes import heading_error_deg
from perfeval.core.geometry.windows import iou_matrix
from perfeval.core.tables import BOX_2D, floats
from perfeval.evaluation.inputs import Inputs
from perfeval.pipeline.analysis import roi_figures

AGREEING_IOU, AGREEING_CONFIDENCE = 0.9, 0.02
PAIRING_IOU = 0.5
ACCURACY_KEYS = ["map50_2d", "z_abs_mae_m", "yaw_mae_deg"]


def accuracy_by_roi(inputs: Inputs) -> pd.DataFrame:
    """A row for each ROI, and ACCURACY_KEYS as columns."""
    return pd.DataFrame(roi_figures(inputs)).T.reindex(columns=ACCURACY_KEYS)


def with_losses(figures: pd.Series, reference: pd.Series) -> dict[str, float]:
    """A loss is positive where `figures` are the worse."""
    change = figures - reference
    return {
        **{key: float(figures[key]) for key in ACCURACY_KEYS},
        "map50_lost": float(reference["map50_2d"] - figures["map50_2d"]),
        "depth_lost_m": float(change["z_abs_mae_m"]),
        "yaw_lost_deg": float(change["yaw_mae_deg"]),
    }


def agreeing_share(found: pd.DataFrame, wanted: pd.DataFrame, conf: float) -> float | None:
    """The share of the wanted detections at `conf` that are found again."""
    wanted = wanted[wanted["confidence"] >= conf]
    wanted_scores, found_scores = floats(wanted, "confidence"), floats(found, "confidence")
    agrees = np.zeros(len(wanted), bool)
    for rows, candidates, iou in _overlaps(found, wanted):
        gap = np.abs(wanted_scores[rows, None] - found_scores[candidates])
        agrees[rows] = ((gap <= AGREEING_CONFIDENCE) & (iou >= AGREEING_IOU)).any(axis=1)
    return float(agrees.mean()) if len(agrees) else None


def paired_differences(found: pd.DataFrame, wanted: pd.DataFrame, conf: float) -> pd.DataFrame:
    """A row for each wanted detection at `conf` that a found one of any confidence overlaps.

    The columns are absolute differences from the one that overlaps most.
    """
    wanted = wanted[wanted["confidence"] >= conf]
    partners = np.full(len(wanted), -1)
    for rows, candidates, iou in _overlaps(found, wanted):
        partners[rows] = np.where(iou.max(1) >= PAIRING_IOU, candidates[iou.argmax(1)], -1)
    first, second = wanted[partners >= 0], found.iloc[partners[partners >= 0]]

    def largest(*columns: str) -> Floats:
        return np.asarray(np.abs(floats(first, [*columns]) - floats(second, [*columns])).max(1))

    def angle_deg(column: str) -> Floats:
        return heading_error_deg(floats(first, column), floats(second, column))

    return pd.DataFrame(
        {
            "box_px": largest(*BOX_2D),
            "score": largest("confidence"),
            "depth_m": largest("z"),
            "size_m": largest("length", "width", "height"),
            "yaw_deg": angle_deg("yaw"),
            "edge_yaw_deg": angle_deg("edge_yaw"),
            "edge_length_m": largest("edge_length"),
            "edge_confident": largest("edge_confident"),
        }
    )


def _overlaps(found: pd.DataFrame, wanted: pd.DataFrame) -> Iterator[tuple[Ints, Ints, Floats]]:
    """For each class of each crop that both have: the positions in both, and their IoUs."""
    keys = ["frame_name", "roi", "cls_name"]
    found_groups = found.groupby(keys).indices
    found_boxes, wanted_boxes = floats(found, BOX_2D), floats(wanted, BOX_2D)
    for key, group in wanted.groupby(keys).indices.items():
        if key in found_groups:
            rows, candidates = np.asarray(group), np.asarray(found_groups[key])
            yield rows, candidates, iou_matrix(wanted_boxes[rows], found_boxes[candidates])

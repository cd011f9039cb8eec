"""The `fused` view: the detections of all ROIs as one set for the whole image."""

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats, Mask
from perfeval.core.geometry.overlap import survivors
from perfeval.core.rois import clipped
from perfeval.core.settings.scoring import FusionSettings, ScoringSettings
from perfeval.core.tables import BOX_2D, floats, image_windows, ints, positions

FUSED = "fused"


def fused_conf(settings: ScoringSettings) -> float:
    return min(map(settings.operating_conf, settings.roi))


def held_back(
    detections: pd.DataFrame, windows: dict[str, Floats], settings: ScoringSettings
) -> Mask:
    """Those that reach the view's conf, but not that of their own ROI.

    A box that was made on the whole image has the lowest conf of the ROIs that take it.
    """
    lowest, needed = fused_conf(settings), np.full(len(detections), np.nan)
    for name, roi_windows in windows.items():
        share = clipped(detections, roi_windows)[1]
        inside = (share >= settings.ignore.min_inside_share) & (share > 0)
        taken = np.where(detections["roi"].isna(), inside, detections["roi"] == name)
        needed[taken] = np.fmin(needed[taken], settings.operating_conf(name))
    confidence = floats(detections, "confidence")
    return (confidence >= lowest) & (confidence < np.where(np.isnan(needed), settings.conf, needed))


def fuse(
    detections: pd.DataFrame,
    frames: pd.DataFrame,
    windows: dict[str, Floats],
    config: FusionSettings,
) -> pd.DataFrame:
    """Of two ROIs' boxes on one object the more confident stays. The rank order is kept."""
    boxes = floats(detections, BOX_2D)
    frame_rows = ints(detections, "sample_index")
    roi = positions(detections["roi"], list(windows))
    kept = detections["roi"].isna().to_numpy().copy()
    for number, roi_windows in enumerate(windows.values()):
        # A box that ends at the window's edge, but not the image's, shows only part of its object.
        rows = roi == number
        inner_edge = (roi_windows != image_windows(frames))[frame_rows[rows]]
        inside_px = (boxes[rows] - roi_windows[frame_rows[rows]]) * [1, 1, -1, -1]
        kept[rows] = ~(inner_edge & (inside_px <= config.border_px)).any(axis=1)
    rows = np.flatnonzero(kept)
    group = ints(detections, "cls_id")[rows] * len(frames) + frame_rows[rows]
    kept[rows] = survivors(boxes[rows], group, roi[rows], config.iou)
    fused = detections[kept]
    return fused.assign(roi=fused["roi"].where(fused["roi"].isna(), FUSED))

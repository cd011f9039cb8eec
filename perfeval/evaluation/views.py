"""What one ROI sees: labels and detections clipped to its window."""

from dataclasses import dataclass

import pandas as pd

from perfeval.core.geometry import Floats
from perfeval.core.rois import clipped


@dataclass(frozen=True)
class View:
    """The row order of `map_labels` and `map_detections` is kept."""

    windows: Floats  # one per frame
    labels: pd.DataFrame
    ignored: pd.DataFrame
    detections: pd.DataFrame


def view_through(
    windows: Floats,
    labels: pd.DataFrame,
    detections: pd.DataFrame,
    roi_name: str,
    min_inside_share: float,
) -> View:
    labels, inside_share = clipped(labels, windows)
    ignored = labels["ignored"].to_numpy() | (inside_share < min_inside_share)
    present = inside_share > 0

    detections, inside_share = clipped(detections, windows)
    on_whole_image = detections["roi"].isna().to_numpy()
    mostly_inside = (inside_share >= min_inside_share) & (inside_share > 0)
    kept = (detections["roi"] == roi_name).to_numpy() | (on_whole_image & mostly_inside)
    return View(
        windows,
        labels[present & ~ignored].reset_index(drop=True),
        labels[present & ignored].reset_index(drop=True),
        detections.drop(columns="roi")[kept].reset_index(drop=True),
    )

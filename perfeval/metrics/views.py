"""What one ROI sees: labels and detections clipped to its window."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from perfeval.config import RoiConfig
from perfeval.geometry import Floats
from perfeval.geometry.windows import clip_to, pixel_windows, scaled_windows
from perfeval.tables import BOX_2D, IMAGE_SIZE, columns_of, floats, ints


@dataclass(frozen=True)
class View:
    """The row order of `map_labels` and `map_detections` is kept."""

    windows: Floats  # one per frame
    labels: pd.DataFrame
    ignored: pd.DataFrame
    detections: pd.DataFrame


def roi_windows(frames: pd.DataFrame, roi: RoiConfig) -> Floats:
    image_size = floats(frames, IMAGE_SIZE)
    if roi.window is not None:
        return pixel_windows(image_size, roi.window)
    return scaled_windows(image_size, floats(frames, ["cx", "cy"]), roi.scale or 1.0)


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


def clipped(rows: pd.DataFrame, windows: Floats) -> tuple[pd.DataFrame, Floats]:
    """The rows with their boxes cut to their frame's window, and the share that is left."""
    boxes, share = clip_to(floats(rows, BOX_2D), np.take(windows, ints(rows, "sample_index"), 0))
    return rows.assign(**columns_of(BOX_2D, boxes)), share

"""The windows of ROIs, and what each sees of labels and detections. Row order is kept."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from perfeval.core.errors import InputError
from perfeval.core.geometry import Floats, Mask
from perfeval.core.geometry.windows import (
    area_px,
    clip_to,
    pixel_windows,
    scaled_windows,
    shifted_windows,
)
from perfeval.core.settings.scoring import Roi, RoiSettings
from perfeval.core.spooling import gathered
from perfeval.core.tables import BOX_2D, IMAGE_SIZE, columns_of, floats, image_windows, ints


@dataclass(frozen=True)
class ShiftedRoi(Roi):
    """Of a run of format 1, which moved a window onto the image, and ran its model on that."""


def roi_windows(frames: pd.DataFrame, roi: Roi) -> Floats:
    image_size = floats(frames, IMAGE_SIZE)
    if roi.window is None:
        return scaled_windows(image_size, floats(frames, ["cx", "cy"]), roi.scale or 1.0)
    if isinstance(roi, ShiftedRoi):
        return shifted_windows(image_size, roi.window)
    windows = pixel_windows(image_size, roi.window)
    if (empty := area_px(windows) == 0).any():
        frame = frames[empty].iloc[0]
        raise InputError(
            f"An ROI's window={roi.window} is wholly outside the frame {frame['frame_name']}, of"
            f" {frame['width']:.0f} x {frame['height']:.0f} pixels. Give one on the image."
        )
    return windows


def refuse_outside_windows(frames: pd.DataFrame, settings: RoiSettings) -> None:
    for roi in settings.roi.values():
        roi_windows(frames, roi)


def whole_image_roi(frames: pd.DataFrame, settings: RoiSettings) -> str | None:
    """The first ROI that shows all of every frame."""
    for name, roi in settings.roi.items():
        if (roi_windows(frames, roi) == image_windows(frames)).all():
            return name
    return None


def serving(detections: pd.DataFrame, roi_name: str | None) -> Mask:
    """Those that were made for this ROI, or for none in particular."""
    for_any = detections["roi"].isna().to_numpy()
    return for_any if for_any.all() else for_any | (detections["roi"] == roi_name).to_numpy()


def clipped(rows: pd.DataFrame, windows: Floats) -> tuple[pd.DataFrame, Floats]:
    """The rows with their boxes cut to their frame's window, and the share that is left."""
    boxes, share = clip_to(floats(rows, BOX_2D), windows.T.take(ints(rows, "sample_index"), 1).T)
    return rows.assign(**columns_of(BOX_2D, boxes)), share


def labels_through(
    windows: Floats, labels: pd.DataFrame, min_inside_share: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Those that count, and the ignored. One that is wholly outside keeps its box uncut."""
    cut, inside_share = clipped(labels, windows)
    outside = inside_share == 0
    boxes = np.where(outside[:, None], floats(labels, BOX_2D), floats(cut, BOX_2D))
    ignored = labels["ignored"].to_numpy() | outside | (inside_share < min_inside_share)
    cut = cut.assign(ignored=ignored, **columns_of(BOX_2D, boxes))
    return gathered(cut, np.flatnonzero(~ignored)), gathered(cut, np.flatnonzero(ignored))


def detections_through(
    windows: Floats, detections: pd.DataFrame, roi_name: str | None, min_inside_share: float
) -> pd.DataFrame:
    """Those made for this ROI, and those made on the whole image that are mostly inside it."""
    cut, inside_share = clipped(detections, windows)
    mostly_inside = (inside_share >= min_inside_share) & (inside_share > 0)
    kept = serving(cut, roi_name) & (mostly_inside | cut["roi"].notna().to_numpy())
    cut = cut.drop(columns="roi")
    return cut.reset_index(drop=True) if kept.all() else gathered(cut, np.flatnonzero(kept))

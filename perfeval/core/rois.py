"""The windows of ROIs, and boxes cut to them."""

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats
from perfeval.core.geometry.windows import clip_to, pixel_windows, scaled_windows
from perfeval.core.settings.scoring import Roi
from perfeval.core.tables import BOX_2D, IMAGE_SIZE, columns_of, floats, ints


def roi_windows(frames: pd.DataFrame, roi: Roi) -> Floats:
    image_size = floats(frames, IMAGE_SIZE)
    if roi.window is not None:
        return pixel_windows(image_size, roi.window)
    return scaled_windows(image_size, floats(frames, ["cx", "cy"]), roi.scale or 1.0)


def clipped(rows: pd.DataFrame, windows: Floats) -> tuple[pd.DataFrame, Floats]:
    """The rows with their boxes cut to their frame's window, and the share that is left."""
    boxes, share = clip_to(floats(rows, BOX_2D), np.take(windows, ints(rows, "sample_index"), 0))
    return rows.assign(**columns_of(BOX_2D, boxes)), share

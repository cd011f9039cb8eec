"""What rows of labels and of results share: boxes as shares of the image."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from perfeval.core.tables import BOX_2D, IMAGE_SIZE, columns_of, floats, positions

BOX_VALUES = 4  # cx cy w h


def polygon_bounds(points: Sequence[float]) -> list[float]:
    """cx cy w h of x1 y1 x2 y2 ..."""
    xs, ys = points[::2], points[1::2]
    left, right, top, bottom = min(xs), max(xs), min(ys), max(ys)
    return [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top]


def into_pixels(rows: pd.DataFrame, frames: pd.DataFrame) -> pd.DataFrame:
    size = floats(frames, IMAGE_SIZE)[positions(rows["frame_name"], frames["frame_name"])]
    return rows.assign(**columns_of(BOX_2D, floats(rows, BOX_2D) * np.tile(size, 2)))

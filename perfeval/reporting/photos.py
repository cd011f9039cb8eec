"""The frames that pictures are drawn on."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd

from perfeval.core.geometry import Ints
from perfeval.core.geometry.cameras import Cameras
from perfeval.core.tables import IMAGE_SIZE, cameras_of
from perfeval.io.images import Pixels
from perfeval.reporting import drawing
from perfeval.reporting.shapes import rows_at
from perfeval.reporting.terms import Row

HELD_BYTES = 100_000_000


@dataclass(frozen=True)
class Shot:
    """One frame."""

    index: int
    row: Row
    camera: Cameras


class Photos:
    """Several views draw on the same frames, so the latest images are kept decoded."""

    def __init__(self, frames: pd.DataFrame) -> None:
        self._frames = frames
        largest_bytes = 3 * np.nanmax([1, (frames["width"] * frames["height"]).max()])
        self._read = lru_cache(max(int(HELD_BYTES // largest_bytes), 1))(_read)

    def shots(self, indices: Ints) -> dict[int, Shot]:
        indices = np.unique(indices)
        frames = self._frames.take(indices)
        cameras, columns = cameras_of(frames), ["frame_name", "image_path", *IMAGE_SIZE]
        rows = rows_at(frames, np.arange(len(frames)), columns)
        return {
            index: Shot(index, rows[place], cameras[[place]])
            for place, index in enumerate(indices.tolist())
        }

    def image(self, shot: Shot) -> Pixels | None:
        return self._read(*(shot.row[name] for name in ("image_path", *IMAGE_SIZE)))


def _read(path: object, width: float, height: float) -> Pixels | None:
    return drawing.frame_image({"image_path": path, "width": width, "height": height})

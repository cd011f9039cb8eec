"""Labels or detections as arrays, on which trying a correction is cheap."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numba import njit

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.geometry.boxes import Boxes3D
from perfeval.core.geometry.cameras import Cameras, clipped_boxes
from perfeval.core.geometry.overlap import pair_iou
from perfeval.core.geometry.windows import area_px, clip_to
from perfeval.core.tables import BOX_2D, box_3d_columns, boxes_3d, columns_of, floats, ints

NEAR_PLANE_M = 0.1


@dataclass(frozen=True)
class Boxes:
    row: Ints  # in the table that they were taken from
    frame: Ints
    cls_id: Ints
    pixels: Floats
    solid: Boxes3D

    @classmethod
    def of(cls, rows: pd.DataFrame) -> "Boxes":
        ids = ints(rows, "sample_index"), ints(rows, "cls_id")
        return cls(rows.index.to_numpy(), *ids, floats(rows, BOX_2D), boxes_3d(rows))

    def written_into(self, rows: pd.DataFrame) -> pd.DataFrame:
        geometry = columns_of(BOX_2D, self.pixels) | box_3d_columns(self.solid)
        return rows.assign(sample_index=self.frame, cls_id=self.cls_id, **geometry)

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, rows: Mask | Ints) -> "Boxes":
        return Boxes(*(values[rows] for values in vars(self).values()))

    def with_3d(self, **fields: Floats) -> "Boxes":
        return replace(self, solid=replace(self.solid, **fields))

    def projectable(self, cameras: Cameras) -> Mask:
        return self.solid.known & cameras.calibrated[self.frame]

    def projected(self, cameras: Cameras) -> Floats:
        """The 2D boxes of the 3D ones, or NaN. `cameras` has a row for each frame."""
        solid, seeing = self.solid, cameras[self.frame]
        return clipped_boxes(
            solid.center_m, solid.size_m, seeing.axes_of(solid), seeing, NEAR_PLANE_M
        )

    def self_overlap(self, cameras: Cameras) -> float:
        """The mean IoU of the projected 3D boxes with their 2D boxes, or 0 without any."""
        boxes = self[self.projectable(cameras)]
        if not len(boxes):
            return 0.0
        return float(row_iou(boxes.pixels, boxes.projected(cameras)).mean())

    def followed_in_image(self, before: "Boxes", cameras: Cameras) -> "Boxes":
        """With each 2D box moved as its projection has moved since `before`."""
        pixels = self.pixels + np.nan_to_num(self.projected(cameras) - before.projected(cameras))
        pixels[:, 2:] = np.maximum(pixels[:, 2:], pixels[:, :2])
        return replace(self, pixels=pixels)


def row_iou(first: Floats, second: Floats) -> Floats:
    """Of row n with row n. 0 where a box is NaN."""
    shared_px = area_px(clip_to(first, second)[0])
    union_px = area_px(first) + area_px(second) - shared_px
    return np.divide(shared_px, union_px, out=np.zeros(len(first)), where=union_px > 0)


def best_overlaps(boxes: Boxes, others: Boxes) -> tuple[Ints, Floats]:
    """For each box, the other of its frame that it overlaps most, and their IoU.

    `others` is sorted by frame. Classes play no part, since they may be what is wrong.
    """
    found: tuple[Ints, Floats] = _best(
        np.array(boxes.pixels, order="C"),
        np.array(others.pixels, order="C"),
        np.searchsorted(others.frame, boxes.frame),
        np.searchsorted(others.frame, boxes.frame, "right"),
    )
    return found


@njit(cache=True, nogil=True)
def _best(boxes: Floats, others: Floats, starts: Ints, ends: Ints) -> tuple[Ints, Floats]:
    best, ious = np.full(len(boxes), -1), np.zeros(len(boxes))
    for i in range(len(boxes)):
        for j in range(starts[i], ends[i]):
            iou = pair_iou(boxes, i, others, j)
            if iou > ious[i]:
                best[i], ious[i] = j, iou
    return best, ious

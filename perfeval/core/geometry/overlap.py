"""The overlap of 2D boxes, compiled for hot loops."""

import numpy as np
from numba import njit

from perfeval.core.geometry import Floats, Ints, Mask


def survivors(ranked_boxes: Floats, group: Ints, source: Ints, max_iou: float) -> Mask:
    """Non-maximum suppression within each group, between boxes of different sources."""
    order = np.argsort(group, kind="stable")
    alive = np.empty(len(order), bool)
    boxes = np.array(ranked_boxes[order], order="C")
    alive[order] = _suppress(boxes, group[order], source[order], max_iou)
    return alive


@njit(cache=True, inline="always")
def intersection_px(a: Floats, i: int, b: Floats, j: int) -> float:
    width = min(a[i, 2], b[j, 2]) - max(a[i, 0], b[j, 0])
    height = min(a[i, 3], b[j, 3]) - max(a[i, 1], b[j, 1])
    return float(max(width, 0.0) * max(height, 0.0))


@njit(cache=True, inline="always")
def box_area_px(a: Floats, i: int) -> float:
    return float((a[i, 2] - a[i, 0]) * (a[i, 3] - a[i, 1]))


@njit(cache=True, inline="always")
def pair_iou(a: Floats, i: int, b: Floats, j: int) -> float:
    shared = intersection_px(a, i, b, j)
    return shared / (box_area_px(a, i) + box_area_px(b, j) - shared) if shared > 0 else 0.0


@njit(cache=True, nogil=True)
def _suppress(boxes: Floats, group: Ints, source: Ints, max_iou: float) -> Mask:
    alive = np.ones(len(boxes), np.bool_)
    for i in range(len(boxes)):
        j = i + 1
        while alive[i] and j < len(boxes) and group[j] == group[i]:
            if source[j] != source[i] and pair_iou(boxes, i, boxes, j) > max_iou:
                alive[j] = False
            j += 1
    return alive

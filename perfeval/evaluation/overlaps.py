"""Which 2D boxes of one frame overlap. Labels and ignored boxes are sorted by frame."""

import numpy as np
import pandas as pd
from numba import njit

from perfeval.core.geometry import Floats, Ints
from perfeval.core.geometry.overlap import box_area_px, intersection_px, pair_iou
from perfeval.core.mapping import ANY_CLASS
from perfeval.core.tables import BOX_2D, floats, frame_starts, ints
from perfeval.evaluation.pairs import Pairs, closest_first


def overlapping_pairs(
    detections: pd.DataFrame, labels: pd.DataFrame, frame_count: int, min_iou: float
) -> Pairs:
    """Their closeness is their IoU."""
    detection, label, iou = _pairs(
        boxes_2d(detections),
        ints(detections, "sample_index"),
        boxes_2d(labels),
        frame_starts(labels, frame_count),
        min_iou,
    )
    order = closest_first(detection, iou)
    return Pairs.between(detections, labels, (detection, label[order]), iou[order])


def covered_shares(
    detections: pd.DataFrame, ignored: pd.DataFrame, frame_count: int
) -> tuple[Floats, Floats]:
    """The most of each detection that is in one ignored box: of its class, and of any class."""
    shares: tuple[Floats, Floats] = _covers(
        boxes_2d(detections),
        ints(detections, "sample_index"),
        ints(detections, "cls_id"),
        boxes_2d(ignored),
        frame_starts(ignored, frame_count),
        ints(ignored, "cls_id"),
    )
    return shares


def boxes_2d(rows: pd.DataFrame) -> Floats:
    """In the one memory layout that the kernels are compiled for."""
    return np.column_stack([floats(rows, name) for name in BOX_2D])


@njit(cache=True, nogil=True)
def _pairs(
    boxes: Floats, frames: Ints, labels: Floats, starts: Ints, min_iou: float
) -> tuple[Ints, Ints, Floats]:
    counts = np.zeros(len(boxes), np.int32)
    for i in range(len(boxes)):
        for j in range(starts[frames[i]], starts[frames[i] + 1]):
            counts[i] += pair_iou(boxes, i, labels, j) >= min_iou
    count = counts.sum()
    detection, label, ious = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count)
    count = 0
    for i in np.flatnonzero(counts):
        for j in range(starts[frames[i]], starts[frames[i] + 1]):
            iou = pair_iou(boxes, i, labels, j)
            if iou >= min_iou:
                detection[count], label[count], ious[count] = i, j, iou
                count += 1
    return detection, label, ious


@njit(cache=True, nogil=True)
def _covers(
    boxes: Floats, frames: Ints, classes: Ints, ignored: Floats, starts: Ints, ignored_classes: Ints
) -> tuple[Floats, Floats]:
    same_class, any_class = np.zeros(len(boxes)), np.zeros(len(boxes))
    for i in range(len(boxes)):
        for j in range(starts[frames[i]], starts[frames[i] + 1]):
            shared = intersection_px(boxes, i, ignored, j)
            if shared > 0:
                share = shared / box_area_px(boxes, i)
                any_class[i] = max(any_class[i], share)
                if ignored_classes[j] == classes[i] or ignored_classes[j] == ANY_CLASS:
                    same_class[i] = max(same_class[i], share)
    return same_class, any_class

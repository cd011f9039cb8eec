"""Which detection is which label. Both rules take the same candidate pairs, in different orders."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numba import njit

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.geometry.overlap import (
    box_area_px,
    intersection_px,
    pair_iou,
)
from perfeval.core.mapping import ANY_CLASS
from perfeval.core.tables import BOX_2D, floats, frame_starts, ints
from perfeval.evaluation.views import View

UNMATCHED = -1


@dataclass(frozen=True)
class Overlaps:
    """Pairs in one frame, sorted by the detection's rank and then by falling IoU."""

    detection: Ints
    label: Ints
    iou: Floats
    same_class: Mask
    label_count: int
    # Per detection: the largest share of its area inside one ignored box.
    covered_by_own_class: Floats
    covered_by_any_class: Floats

    def by_confidence(self, min_iou: float) -> Ints:
        """pycocotools' rule. Gives each detection's label, or UNMATCHED."""
        return self._take(np.flatnonzero(self.same_class & (self.iou >= min_iou)))

    def by_iou(self, min_iou: float, active: Mask, *, any_class: bool = False) -> Ints:
        """The rule for counts: from the highest IoU down, among the `active` detections."""
        allowed = (self.same_class | any_class) & (self.iou >= min_iou) & active[self.detection]
        return self.by_iou_among(allowed)

    def by_iou_among(self, allowed: Mask) -> Ints:
        pairs = np.flatnonzero(allowed)
        return self._take(pairs[np.argsort(-self.iou[pairs], kind="stable")])

    def best(self, allowed: Mask) -> tuple[Ints, Floats]:
        """Each detection's label of highest IoU among the `allowed` pairs, and that IoU."""
        pairs = np.flatnonzero(allowed)
        pairs = pairs[np.diff(self.detection[pairs], prepend=-1) > 0]
        count = len(self.covered_by_any_class)
        label, iou = np.full(count, UNMATCHED), np.zeros(count)
        label[self.detection[pairs]] = self.label[pairs]
        iou[self.detection[pairs]] = self.iou[pairs]
        return label, iou

    def _take(self, pairs: Ints) -> Ints:
        counts = len(self.covered_by_any_class), self.label_count
        label_of: Ints = _take_in_order(self.detection[pairs], self.label[pairs], *counts)
        return label_of


def find_overlaps(view: View, min_iou: float) -> Overlaps:
    detections = _boxes(view.detections), ints(view.detections, "sample_index")
    detection_class = ints(view.detections, "cls_id")
    frame_count = len(view.windows)
    detection, label, iou = _pairs(
        *detections, _boxes(view.labels), frame_starts(view.labels, frame_count), min_iou
    )
    own_class, any_class = _covers(
        *detections,
        detection_class,
        _boxes(view.ignored),
        frame_starts(view.ignored, frame_count),
        ints(view.ignored, "cls_id"),
    )
    same_class = detection_class[detection] == ints(view.labels, "cls_id")[label]
    return Overlaps(detection, label, iou, same_class, len(view.labels), own_class, any_class)


def labels_taken(label_of: Ints, label_count: int) -> Mask:
    return np.bincount(label_of[label_of != UNMATCHED], minlength=label_count) > 0


def _boxes(rows: pd.DataFrame) -> Floats:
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
        first = count
        for j in range(starts[frames[i]], starts[frames[i] + 1]):
            iou = pair_iou(boxes, i, labels, j)
            if iou >= min_iou:
                # An insertion sort. Of equal IoUs the later label wins, as in pycocotools.
                at = count
                while at > first and ious[at - 1] <= iou:
                    label[at], ious[at] = label[at - 1], ious[at - 1]
                    at -= 1
                detection[count], label[at], ious[at] = i, j, iou
                count += 1
    return detection, label, ious


@njit(cache=True, nogil=True)
def _covers(
    boxes: Floats, frames: Ints, classes: Ints, ignored: Floats, starts: Ints, ignored_classes: Ints
) -> tuple[Floats, Floats]:
    own_class, any_class = np.zeros(len(boxes)), np.zeros(len(boxes))
    for i in range(len(boxes)):
        for j in range(starts[frames[i]], starts[frames[i] + 1]):
            shared = intersection_px(boxes, i, ignored, j)
            if shared > 0:
                share = shared / box_area_px(boxes, i)
                any_class[i] = max(any_class[i], share)
                if ignored_classes[j] == classes[i] or ignored_classes[j] == ANY_CLASS:
                    own_class[i] = max(own_class[i], share)
    return own_class, any_class


@njit(cache=True, nogil=True)
def _take_in_order(detection: Ints, label: Ints, detection_count: int, label_count: int) -> Ints:
    label_of = np.full(detection_count, UNMATCHED)
    taken = np.zeros(label_count, np.bool_)
    for pair in range(len(detection)):
        if label_of[detection[pair]] == UNMATCHED and not taken[label[pair]]:
            label_of[detection[pair]] = label[pair]
            taken[label[pair]] = True
    return label_of

"""Candidate pairs of a detection and a label, and the two ways to assign them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numba import njit

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.tables import ints

UNMATCHED = -1


@dataclass(frozen=True)
class Pairs:
    """Rows of two tables, sorted by the detection's rank and then by falling closeness."""

    detection: Ints
    label: Ints
    closeness: Floats
    same_class: Mask
    detection_count: int
    label_count: int

    @classmethod
    def between(
        cls,
        detections: pd.DataFrame,
        labels: pd.DataFrame,
        rows: tuple[Ints, Ints],
        closeness: Floats,
    ) -> "Pairs":
        detection, label = rows
        same_class = ints(detections, "cls_id")[detection] == ints(labels, "cls_id")[label]
        return cls(detection, label, closeness, same_class, len(detections), len(labels))

    def by_confidence(self, allowed: Mask) -> Ints:
        """Each detection in turn takes its closest free label. Gives that label, or UNMATCHED."""
        return self._take(np.flatnonzero(allowed))

    def by_closeness(self, allowed: Mask) -> Ints:
        """The closest free pair goes first, whatever its confidence."""
        pairs = np.flatnonzero(allowed)
        return self._take(pairs[np.argsort(-self.closeness[pairs], kind="stable")])

    def closest(self, allowed: Mask) -> Ints:
        """Each detection's first pair among the `allowed`, or UNMATCHED."""
        pairs, pair_of = self.firsts(allowed), np.full(self.detection_count, UNMATCHED)
        pair_of[self.detection[pairs]] = pairs
        return pair_of

    def firsts(self, allowed: Mask) -> Ints:
        """The first pair among the `allowed` of each detection that has one."""
        pairs = np.flatnonzero(allowed)
        return pairs[np.diff(self.detection[pairs], prepend=-1) > 0]

    def labels_taken(self, label_of: Ints) -> Mask:
        return np.bincount(label_of[label_of != UNMATCHED], minlength=self.label_count) > 0

    def _take(self, pairs: Ints) -> Ints:
        counts = self.detection_count, self.label_count
        label_of: Ints = _take_in_order(self.detection[pairs], self.label[pairs], *counts)
        return label_of


def picked(values: np.ndarray, rows: Ints, otherwise: object) -> np.ndarray:
    """`values[rows]`, with `otherwise` where a row is UNMATCHED."""
    return np.append(values, np.array([otherwise], values.dtype))[rows]


@njit(cache=True, nogil=True)
def closest_first(detection: Ints, closeness: Floats) -> Ints:
    """Sorts pairs that come by detection and label. Of equals the later wins, as in pycocotools."""
    order = np.arange(len(detection))
    for pair in range(len(order)):
        at = pair
        while (
            at
            and detection[at - 1] == detection[pair]
            and closeness[order[at - 1]] <= closeness[pair]
        ):
            order[at] = order[at - 1]
            at -= 1
        order[at] = pair
    return order


@njit(cache=True, nogil=True)
def _take_in_order(detection: Ints, label: Ints, detection_count: int, label_count: int) -> Ints:
    label_of = np.full(detection_count, UNMATCHED)
    taken = np.zeros(label_count, np.bool_)
    for pair in range(len(detection)):
        if label_of[detection[pair]] == UNMATCHED and not taken[label[pair]]:
            label_of[detection[pair]] = label[pair]
            taken[label[pair]] = True
    return label_of

"""Average precision."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from perfeval.core.geometry import Floats, Ints
from perfeval.evaluation.columns import read_only
from perfeval.evaluation.resampling import (
    Draws,
    Resamples,
    Weights,
    sum_weights,
    weighted_sums,
)

RECALL_STEPS = 100
RECALL_LEVELS = np.linspace(0, 1, RECALL_STEPS + 1)

Verdicts = NDArray[np.int8]
FALSE, TRUE, EXCUSED = 0, 1, 2


@dataclass(frozen=True)
class ClassHits:
    """Where the right ones stand among a class's detections that count."""

    places: Ints
    counted: int

    def recall(self, label_count: int) -> Floats:
        return np.arange(1, len(self.places) + 1) / label_count

    def envelope(self) -> Floats:
        """At each hit: the best precision from there on."""
        precision = np.arange(1, len(self.places) + 1) / (self.places + 1)
        return np.maximum.accumulate(precision[::-1])[::-1]


def packed_verdicts(verdicts: Verdicts) -> NDArray[np.uint32]:
    """(criteria, detections) as two bits each, for up to 16 criteria."""
    packed = np.zeros(verdicts.shape[1], np.uint32)
    for step, column in enumerate(verdicts):
        packed |= column.astype(np.uint32) << 2 * step
    return packed


def unpacked_verdicts(packed: NDArray[np.uint32], criteria: int) -> Verdicts:
    return np.stack([(packed >> 2 * step & 3).astype(np.int8) for step in range(criteria)])


def split_by_class(cls_ids: Ints, class_count: int) -> list[Ints]:
    order = np.argsort(cls_ids.astype(np.int16), kind="stable")
    return np.split(order, np.cumsum(np.bincount(cls_ids, minlength=class_count))[:-1])


def average_precision(
    verdicts: Verdicts, scenes: Ints, label_scenes: Ints, resamples: Resamples
) -> Draws:
    """pycocotools' AP of one class, from its detections in the order of rank."""
    verdicts, scenes = read_only(verdicts), read_only(scenes.astype(np.int32, copy=False))
    label_counts, weights = resamples.total(label_scenes), resamples.weights
    draws: Draws
    if len(label_counts) == 1:
        draws = np.array([_single_ap(verdicts, scenes, label_counts[0], weights.ravel())])
    else:
        draws = _ap(verdicts, scenes, label_counts, weights, resamples.rows_per_byte)
    return draws


def voc_precision(hits: ClassHits, label_count: int) -> float:
    """The whole area under the precision envelope."""
    return float(hits.envelope().sum() / label_count)


def ultralytics_precision(hits: ClassHits, label_count: int) -> float:
    """Trapezoids on 101 points, which give a perfect detector 0.995."""
    if not len(hits.places):
        return 0.0
    # The curve runs from the detection before each hit to that hit, and after the last drops to 0.
    found, envelope = np.arange(len(hits.places)), hits.envelope()
    before = np.maximum(found / np.maximum(hits.places, 1), envelope)
    before[0] = before[0] if hits.places[0] else 1
    recall = np.column_stack([found, found + 1]).ravel() / label_count
    heights = np.interp(
        RECALL_LEVELS,
        np.append(recall, [recall[-1], 1]),
        np.append(np.column_stack([before, envelope]), [0, 0]),
    )
    return float(((heights[1:] + heights[:-1]) / 2 * np.diff(RECALL_LEVELS)).sum())


@njit(cache=True, inline="always", error_model="numpy")
def _levels_reached(hits: float, label_count: float) -> float:
    """How many of RECALL_LEVELS that recall reaches, rounded as pycocotools rounds."""
    recall = hits / label_count
    nearest = np.floor(recall * RECALL_STEPS + 0.5)
    return nearest + (1.0 if recall >= nearest * (1 / RECALL_STEPS) else 0.0)


@njit(cache=True, inline="always")
def _hits_end(verdicts: Verdicts) -> int:
    """What follows the last hit changes nothing."""
    end = len(verdicts)
    while end and verdicts[end - 1] != TRUE:
        end -= 1
    return end


@njit(cache=True, nogil=True, error_model="numpy")
def _single_ap(verdicts: Verdicts, scenes: Ints, label_count: float, repeats: Weights) -> float:
    """Of one draw. It walks down the ranking, with the best precision at each level of recall."""
    if not label_count:
        return np.nan
    best, right, counted = np.zeros(len(RECALL_LEVELS) + 1), np.int64(0), np.int64(0)
    for row in range(_hits_end(verdicts)):
        repeat: Any = np.int64(repeats[np.uint64(scenes[row])])
        counted += repeat * (verdicts[row] != EXCUSED)
        if verdicts[row] == TRUE:
            right += repeat
            reached = min(int(_levels_reached(float(right), label_count)), len(RECALL_LEVELS))
            best[reached] = max(best[reached], right / max(float(counted), 1.0))
    area, highest = 0.0, 0.0
    for reached in range(len(RECALL_LEVELS), 0, -1):
        highest = max(highest, best[reached])
        area += highest
    return area / len(RECALL_LEVELS)


@njit(cache=True, nogil=True, error_model="numpy")
def _pass_hit(
    right: Ints, counted: Ints, label_counts: Draws, levels: Draws, best: Draws, area: Draws
) -> None:
    for draw in range(len(right)):
        hits = np.float64(right[draw])
        reached, precision = _levels_reached(hits, label_counts[draw]), hits / counted[draw]
        area[draw] += best[draw] * (levels[draw] - reached)
        levels[draw] = reached
        # Never NaN. Without the 0 it compiles to a masked store, which is slow on AMD.
        best[draw] = (precision if precision > best[draw] else best[draw]) + 0.0


@njit(cache=True, nogil=True, error_model="numpy")
def _ap(
    verdicts: Verdicts, scenes: Ints, label_counts: Draws, weights: Weights, room: int
) -> Draws:
    """Walks up the ranking once, with each draw's best precision below.

    Every loop over the draws is free of branches, so that it becomes vector instructions.
    """
    count, end = len(label_counts), _hits_end(verdicts)
    by_scene = np.zeros((3, len(weights)))
    for row in range(end):
        by_scene[np.uint64(verdicts[row]), np.uint64(scenes[row])] += 1
    # Narrow types keep all that a hit touches in the fastest cache.
    right = weighted_sums(by_scene[TRUE], weights).astype(np.int32)
    counted = weighted_sums(by_scene[TRUE] + by_scene[FALSE], weights).astype(np.int32)
    best, area, levels = np.zeros(count), np.zeros(count), np.zeros(count, np.float32)
    waiting, waiting_count = np.empty(room + 1, np.int32), 0  # the scenes of false rows
    passed, follows_a_hit = np.empty(count, np.uint8), False
    for row in range(end - 1, -1, -1):
        is_hit = verdicts[row] == TRUE
        waiting[waiting_count] = scenes[row]
        waiting_count += verdicts[row] == FALSE
        if waiting_count == room or (is_hit and waiting_count > 0):
            sum_weights(waiting[:waiting_count], weights, passed)
            for draw in range(count):
                counted[draw] -= passed[draw]
            waiting_count, follows_a_hit = 0, False
        if is_hit:
            if not follows_a_hit:  # the last of a run of hits has its highest recall and precision
                _pass_hit(right, counted, label_counts, levels, best, area)
            repeats = weights[scenes[row]]
            for draw in range(count):
                right[draw] -= repeats[draw]
                counted[draw] -= repeats[draw]
            follows_a_hit = True
    for draw in range(count):
        area[draw] = (area[draw] + best[draw] * levels[draw]) / len(RECALL_LEVELS)
        area[draw] = area[draw] if label_counts[draw] else np.nan
    return area

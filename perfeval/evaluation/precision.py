"""Average precision, and the curves against confidence."""

from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.evaluation.resampling import Draws, Resamples, Weights, weighted_sums

RECALL_STEPS = 100
RECALL_LEVELS = np.linspace(0, 1, RECALL_STEPS + 1)
CONFIDENCE_STEPS = 1000
F1_SMOOTHING_SHARE = 0.1

Verdicts = NDArray[np.int8]
FALSE, TRUE, EXCUSED = 0, 1, 2


@dataclass(frozen=True)
class Ranking:
    """Every detection as right, wrong or excused, under each criterion of its protocol."""

    verdicts: Verdicts  # (criteria, detections)
    rows_by_class: list[Ints]  # each in the order of rank

    def class_hits(self, cls_id: int) -> tuple[Ints, Mask]:
        """The class's detections that count under the first criterion, and which are right."""
        rows = self.rows_by_class[cls_id]
        rows = rows[self.verdicts[0, rows] != EXCUSED]
        return rows, self.verdicts[0, rows] == TRUE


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
    hits = np.flatnonzero(verdicts == TRUE)
    end = hits[-1] + 1 if len(hits) else 0  # what follows the last hit changes nothing
    label_counts = resamples.total(label_scenes)
    draws: Draws = _ap(verdicts[:end], scenes[:end], label_counts, resamples.weights)
    return draws


def voc_precision(hits: Mask, label_count: int) -> float:
    """The whole area under the precision envelope."""
    return float(_envelope(_precisions(hits))[hits].sum() / label_count)


def ultralytics_precision(hits: Mask, label_count: int) -> float:
    """Trapezoids on 101 points, which give a perfect detector 0.995."""
    if not len(hits):
        return 0.0
    recall = np.cumsum(hits) / label_count
    envelope = _envelope(np.concatenate([[1], _precisions(hits), [0, 0]]))
    heights = np.interp(RECALL_LEVELS, np.concatenate([[0], recall, [recall[-1], 1]]), envelope)
    return float(((heights[1:] + heights[:-1]) / 2 * np.diff(RECALL_LEVELS)).sum())


@dataclass(frozen=True)
class Curves:
    """A row for each class in `cls_ids`, which are those with labels."""

    cls_ids: Ints
    confidence: Floats
    precision: Floats
    recall: Floats
    f1: Floats
    precision_by_recall: Floats  # at RECALL_LEVELS
    recommended_confidence: float | None


def confidence_curves(ranking: Ranking, confidence: Floats, label_classes: Ints) -> Curves:
    low, high = (confidence.min(), confidence.max()) if len(confidence) else (0, 1)
    is_probability = low >= 0 and high <= 1 and high - low >= 0.5
    steps = np.linspace(*((0, 1) if is_probability else (low, high)), CONFIDENCE_STEPS)
    cls_ids, label_counts = np.unique(label_classes, return_counts=True)
    kept, found = np.zeros((2, len(cls_ids), CONFIDENCE_STEPS))
    by_recall = np.zeros((len(cls_ids), len(RECALL_LEVELS)))
    for row, cls_id in enumerate(cls_ids):
        rows, hits = ranking.class_hits(cls_id)
        kept[row] = counts = np.searchsorted(-confidence[rows], -steps, side="right")
        found[row] = np.append(0, np.cumsum(hits))[counts]
        reached = np.searchsorted(np.cumsum(hits) / label_counts[row], RECALL_LEVELS)
        by_recall[row] = np.append(_envelope(_precisions(hits)), 0)[reached]
    f1 = 2 * found / (kept + label_counts[:, None])
    best = steps[_peak(f1.mean(axis=0))] if len(cls_ids) and len(confidence) else None
    return Curves(
        cls_ids=cls_ids,
        confidence=steps,
        precision=np.divide(found, kept, out=np.full_like(found, np.nan), where=kept > 0),
        recall=found / label_counts[:, None],
        f1=f1,
        precision_by_recall=by_recall,
        recommended_confidence=None if best is None else float(best),
    )


def _precisions(hits: Mask) -> Floats:
    return np.cumsum(hits) / np.arange(1, len(hits) + 1)


def _envelope(precision: Floats) -> Floats:
    return np.maximum.accumulate(precision[::-1])[::-1]


def _peak(f1: Floats) -> int:
    """The first of equal peaks. Rounding would choose among them, and differently on each CPU."""
    smoothed = _smoothed(f1)
    return int(np.argmax(smoothed >= smoothed.max() - 1e-12))


def _smoothed(values: Floats) -> Floats:
    """A box filter as wide as that of Ultralytics' `smooth`."""
    width = round(len(values) * F1_SMOOTHING_SHARE * 2) // 2 + 1
    return np.convolve(np.pad(values, width // 2, "edge"), np.full(width, 1 / width), "valid")


@njit(cache=True, inline="always", error_model="numpy")
def _levels_reached(hits: float, label_count: float) -> float:
    """How many of RECALL_LEVELS that recall reaches, rounded as pycocotools rounds."""
    recall = hits / label_count
    nearest = np.floor(recall * RECALL_STEPS + 0.5)
    return nearest + (1.0 if recall >= nearest * (1 / RECALL_STEPS) else 0.0)


@njit(cache=True, nogil=True, error_model="numpy")
def _ap(verdicts: Verdicts, scenes: Ints, label_counts: Draws, weights: Weights) -> Draws:
    """Walks up the ranking once, with each draw's best precision below.

    Every loop over the draws is free of branches, so that it becomes vector instructions.
    """
    count = len(label_counts)
    by_scene = np.zeros((3, len(weights)))
    for row in range(len(verdicts)):
        by_scene[verdicts[row], scenes[row]] += 1
    wrong, right = weighted_sums(by_scene[FALSE], weights), weighted_sums(by_scene[TRUE], weights)
    best, area, levels = np.zeros(count), np.zeros(count), np.zeros(count)
    # False rows are most of the work, and bytes add up fastest. They are emptied before they fill.
    passed, passed_rows, room = np.zeros(count, np.uint8), 0, 255 // max(weights.max(), 1)
    follows_a_hit = False
    for row in range(len(verdicts) - 1, -1, -1):
        scene = np.uint64(scenes[row])  # unsigned, so that no index is checked for wrapping
        if verdicts[row] == FALSE and count == 1:  # entering a vector loop costs more than this
            wrong[0] -= weights[scene, 0]
            follows_a_hit = False
        elif verdicts[row] == FALSE:
            if passed_rows == room:
                for draw in range(count):
                    wrong[draw] -= passed[draw]
                    passed[draw] = 0
                passed_rows = 0
            for draw in range(count):
                passed[draw] += weights[scene, draw]
            passed_rows, follows_a_hit = passed_rows + 1, False
        elif verdicts[row] == TRUE:
            # Within a run of hits, the last has the highest recall and precision.
            for draw in range(0 if follows_a_hit else count):
                reached = _levels_reached(right[draw], label_counts[draw])
                area[draw] += best[draw] * (levels[draw] - reached)
                levels[draw] = reached
                precision = right[draw] / max(right[draw] + wrong[draw] - passed[draw], 1.0)
                best[draw] = max(best[draw], precision)
            for draw in range(count):
                right[draw] -= weights[scene, draw]
            follows_a_hit = True
    return np.where(label_counts > 0, (area + best * levels) / len(RECALL_LEVELS), np.nan)

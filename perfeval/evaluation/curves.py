"""Precision, recall and F1 against confidence, and the confidence at which F1 peaks."""

from dataclasses import dataclass

import numpy as np

from perfeval.core.geometry import Floats, Ints
from perfeval.evaluation.precision import RECALL_LEVELS
from perfeval.evaluation.ranking import Ranking

CONFIDENCE_STEPS = 1000
F1_SMOOTHING_SHARE = 0.1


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


def confidence_curves(ranking: Ranking, label_classes: Ints) -> Curves:
    high, low = ranking.confidence[[0, -1]] if ranking.count else (1, 0)
    is_probability = low >= 0 and high <= 1 and high - low >= 0.5
    steps = np.linspace(*((0, 1) if is_probability else (low, high)), CONFIDENCE_STEPS)
    label_counts = np.bincount(label_classes)
    cls_ids, label_counts = np.flatnonzero(label_counts), label_counts[label_counts > 0]
    rows = np.repeat(ranking.reaching(steps[::-1]), len(cls_ids))
    kept = ranking.counted_above(rows, np.tile(cls_ids, CONFIDENCE_STEPS), ranking.counted())
    kept = kept.reshape(CONFIDENCE_STEPS, len(cls_ids))[::-1].T
    found, by_recall = np.zeros(kept.shape), np.zeros((len(cls_ids), len(RECALL_LEVELS)))
    for row, cls_id in enumerate(cls_ids):
        hits = ranking.hits.by_class[cls_id]
        found[row] = np.searchsorted(hits.places, kept[row])
        reached = np.searchsorted(hits.recall(label_counts[row]), RECALL_LEVELS)
        by_recall[row] = np.append(hits.envelope(), 0)[reached]
    f1 = 2 * found / np.add(kept, label_counts[:, None], order="C")
    best = steps[_peak(f1.mean(axis=0))] if len(cls_ids) and ranking.count else None
    return Curves(
        cls_ids=cls_ids,
        confidence=steps,
        precision=np.divide(found, kept, out=np.full_like(found, np.nan), where=kept > 0),
        recall=found / label_counts[:, None],
        f1=f1,
        precision_by_recall=by_recall,
        recommended_confidence=None if best is None else float(best),
    )


def _peak(f1: Floats) -> int:
    """The first of equal peaks. Rounding would choose among them, and differently on each CPU."""
    smoothed = _smoothed(f1)
    return int(np.argmax(smoothed >= smoothed.max() - 1e-12))


def _smoothed(values: Floats) -> Floats:
    """A box filter as wide as that of Ultralytics' `smooth`."""
    width = round(len(values) * F1_SMOOTHING_SHARE * 2) // 2 + 1
    return np.convolve(np.pad(values, width // 2, "edge"), np.full(width, 1 / width), "valid")

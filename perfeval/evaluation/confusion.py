"""Which class is taken for which: on all objects, and on the easy ones."""

from typing import Any

import numpy as np
import pandas as pd

from perfeval.core.geometry import Mask
from perfeval.core.tables import floats, ints
from perfeval.evaluation.matching import UNMATCHED, labels_taken
from perfeval.evaluation.outcomes import Outcomes


def classification_summary(outcomes: Outcomes) -> dict[str, Any]:
    return _summary(outcomes, np.ones(len(outcomes.labels), bool), _confident(outcomes))


def focused_classification_summary(outcomes: Outcomes, focus_range_m: float) -> dict[str, Any]:
    config, labels = outcomes.config, outcomes.labels

    def in_focus(rows: pd.DataFrame) -> Mask:
        near_the_axis = np.abs(floats(rows, "x")) < config.focus_max_lateral_m
        return near_the_axis & (np.abs(floats(rows, "z")) < focus_range_m)

    easy, active, waived = np.ones(len(labels), bool), _confident(outcomes), []
    if labels["difficulty"].notna().any():
        easy &= floats(labels, "difficulty") <= config.focus_max_difficulty
    else:
        waived.append("difficulty")
    if labels["z"].notna().any():
        easy &= in_focus(labels)
    else:
        waived.append("label_position")
    if outcomes.has_3d:
        active &= in_focus(outcomes.detections)
    else:
        waived.append("prediction_position")
    return {**_summary(outcomes, easy, active), "focus_range_m": focus_range_m, "waived": waived}


def _confident(outcomes: Outcomes) -> Mask:
    return floats(outcomes.detections, "confidence") >= outcomes.conf


def _summary(outcomes: Outcomes, counted: Mask, active: Mask) -> dict[str, Any]:
    """Rows are labelled classes and columns predicted ones; the last of each is "nothing"."""
    overlaps, config, names = outcomes.overlaps, outcomes.config, outcomes.taxonomy.names
    label_class, predicted = ints(outcomes.labels, "cls_id"), ints(outcomes.detections, "cls_id")
    close = (overlaps.iou >= config.iou) & active[overlaps.detection]
    label_of = overlaps.by_iou_among(close & counted[overlaps.label])
    hit = label_of != UNMATCHED
    # A detection of an object that is merely not easy is no false positive.
    others = close & ~counted[overlaps.label] & ~hit[overlaps.detection]
    excused = overlaps.by_iou_among(others) != UNMATCHED
    excused |= overlaps.covered_by_any_class >= config.ignore.min_covered_share

    matrix = np.zeros((len(names) + 1,) * 2, int)
    np.add.at(matrix, (label_class[label_of[hit]], predicted[hit]), 1)
    missed = counted & ~labels_taken(label_of, len(counted))
    matrix[:, -1] = np.bincount(label_class[missed], minlength=len(matrix))
    matrix[-1] = np.bincount(predicted[active & ~hit & ~excused], minlength=len(matrix))
    pairs, correct = matrix[:-1, :-1].sum(axis=1).tolist(), matrix.diagonal()[:-1].tolist()
    return {
        "classes": [*names, "background"],
        "matrix": matrix.tolist(),
        "gt_total": int(counted.sum()),
        "matched_pairs": sum(pairs),
        "overall_accuracy": sum(correct) / sum(pairs) if sum(pairs) else None,
        "per_class": {
            name: {
                "cls_eval_pairs_2d": count,
                "cls_correct_2d": right,
                "cls_acc_2d": right / count if count else None,
            }
            for name, count, right in zip(names, pairs, correct, strict=True)
        },
    }

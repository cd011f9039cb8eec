"""Which class is taken for which: on all objects, and on the easy ones."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from perfeval.core.geometry import Ints, Mask
from perfeval.core.spooling import parts_of
from perfeval.core.tables import floats, ints
from perfeval.evaluation.columns import gathered
from perfeval.evaluation.outcomes import Outcomes
from perfeval.evaluation.pairs import UNMATCHED

MAX_MATRIX_CLASSES = 400  # with more, a summary lists only the cells that are not 0


def confusion_matrix(summary: dict[str, Any]) -> Ints:
    """In whichever form the summary has it."""
    if summary["matrix"] is not None:
        return np.array(summary["matrix"])
    return _matrix(np.reshape(summary["cells"], (-1, 3)).astype(int), len(summary["classes"]))


def classification_summary(outcomes: Outcomes) -> dict[str, Any]:
    return _summary(outcomes, np.ones(len(outcomes.labels), bool), _confident(outcomes))


def focused_classification_summary(outcomes: Outcomes) -> dict[str, Any]:
    settings, labels = outcomes.settings, outcomes.labels
    roi = settings.roi.get(outcomes.protocol.name) or next(iter(settings.roi.values()))
    focus_range_m = roi.focus_range_m

    def in_focus(rows: pd.DataFrame) -> Mask:
        near_the_axis = np.abs(floats(rows, "x")) < settings.focus_max_lateral_m
        return near_the_axis & (np.abs(floats(rows, "z")) < focus_range_m)

    easy, active, waived = np.ones(len(labels), bool), _confident(outcomes), []
    if labels["difficulty"].notna().any():
        easy &= floats(labels, "difficulty") <= settings.focus_max_difficulty
    else:
        waived.append("difficulty")
    if labels["z"].notna().any():
        easy &= in_focus(labels)
    else:
        waived.append("label_position")
    if outcomes.has_3d:
        given = outcomes.inputs.detections.rows[["x", "z"]]
        active &= gathered(_by_steps(in_focus, given), outcomes.ranking.columns["detection_id"])
    else:
        waived.append("prediction_position")
    return {**_summary(outcomes, easy, active), "focus_range_m": focus_range_m, "waived": waived}


def _confident(outcomes: Outcomes) -> Mask:
    return _by_steps(outcomes.protocol.confident, outcomes.detections)


def _by_steps(holds: Callable[[pd.DataFrame], Mask], table: pd.DataFrame) -> Mask:
    return np.concatenate([holds(part) for part in parts_of(table)])


def _summary(outcomes: Outcomes, counted: Mask, active: Mask) -> dict[str, Any]:
    """Rows are labelled classes and columns predicted ones; the last of each is "nothing"."""
    protocol, names = outcomes.protocol, outcomes.taxonomy.names
    cells, side = _cells(outcomes, counted, active), len(names) + 1
    labelled, predicted, counts = cells.T
    is_pair = (labelled < len(names)) & (predicted < len(names))
    paired, correct = (
        np.bincount(labelled[holds], counts[holds], len(names)).astype(int).tolist()
        for holds in (is_pair, labelled == predicted)
    )
    return {
        "classes": [*names, "background"],
        **(
            {"matrix": _matrix(cells, side).tolist()}
            if len(names) <= MAX_MATRIX_CLASSES
            else {"matrix": None, "cells": cells.tolist()}
        ),
        "gt_total": int(counted.sum()),
        "matched_pairs": sum(paired),
        "overall_accuracy": sum(correct) / sum(paired) if sum(paired) else None,
        "per_class": {
            name: {
                f"cls_eval_pairs{protocol.suffix}": count,
                f"cls_correct{protocol.suffix}": right,
                f"cls_acc{protocol.suffix}": right / count if count else None,
            }
            for name, count, right in zip(names, paired, correct, strict=True)
        },
    }


def _cells(outcomes: Outcomes, counted: Mask, active: Mask) -> Ints:
    """(N, 3): the row, column and count of each that is not 0."""
    protocol, ranking = outcomes.protocol, outcomes.ranking
    label_class, missed = ints(outcomes.labels, "cls_id"), counted.copy()
    nothing, side, places = ranking.class_count, ranking.class_count + 1, []
    for rows, pairs in outcomes.pairs.among(active):
        label_of = protocol.assign(pairs, counted[pairs.label])
        hit, predicted = label_of != UNMATCHED, ranking.cls_ids[rows]
        # A detection of an object that is merely not easy is no false positive.
        others = ~counted[pairs.label] & ~hit[pairs.detection]
        excused = protocol.assign(pairs, others) != UNMATCHED
        excused |= ranking.columns["excused_agnostic"][rows]
        missed[label_of[hit]] = False
        places.append((label_class[label_of[hit]] * side + predicted[hit]).astype(np.int32))
        places.append(nothing * side + predicted[~hit & ~excused])
    places.append(label_class[missed] * side + nothing)
    cells, counts = np.unique(np.concatenate(places, dtype=np.int32), return_counts=True)
    return np.column_stack([*np.divmod(cells, side), counts])


def _matrix(cells: Ints, side: int) -> Ints:
    matrix = np.zeros((side, side), np.int64)
    matrix[cells[:, 0], cells[:, 1]] = cells[:, 2]
    return matrix

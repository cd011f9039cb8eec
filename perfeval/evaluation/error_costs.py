"""What each kind of error costs: the AP50 that correcting it alone would gain, as in TIDE."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.tables import floats, ints
from perfeval.evaluation.error_kinds import ERROR_KINDS, MISSED, ErrorKinds, error_kinds
from perfeval.evaluation.matching import UNMATCHED
from perfeval.evaluation.outcomes import Outcomes
from perfeval.evaluation.precision import (
    EXCUSED,
    FALSE,
    IOU_THRESHOLDS,
    TRUE,
    Verdicts,
    average_precision,
    split_by_class,
)
from perfeval.evaluation.resampling import Resamples
from perfeval.evaluation.selections import range_slices

ALL = "all"


def error_costs(outcomes: Outcomes) -> pd.DataFrame:
    """A row per kind, range and class. `cls_name` is null in the rows for the mean."""
    ranking, names = outcomes.ranking, outcomes.taxonomy.names
    label_classes = ints(outcomes.labels, "cls_id")
    label_counts = np.bincount(label_classes, minlength=len(names))
    scored = np.flatnonzero(label_counts)
    wrong = ranking.verdicts[0] == FALSE
    ious = IOU_THRESHOLDS[0], outcomes.config.background_iou
    kinds = error_kinds(outcomes.overlaps, ranking.label_at_50, wrong, *ious)
    before = _precisions(ranking.verdicts[0], ranking.rows_by_class, label_counts)

    rows = []
    for range_name, kind, detections, labels in _errors(outcomes, kinds):
        if kind == MISSED:
            counts = np.bincount(label_classes[labels], minlength=len(names))
            after = _precisions(ranking.verdicts[0], ranking.rows_by_class, label_counts - counts)
        else:
            counts = np.bincount(ints(outcomes.detections, "cls_id")[detections], None, len(names))
            after = _precisions(*_corrected(outcomes, kinds, detections), label_counts)
        # A class that is left without labels keeps its AP: leaving the mean would be no gain.
        costs = np.nan_to_num(after - before)[scored]
        mean = costs.mean() if len(scored) else np.nan
        rows.append((ERROR_KINDS[kind], range_name, None, counts.sum(), mean))
        rows += [
            (ERROR_KINDS[kind], range_name, names[cls_id], counts[cls_id], cost)
            for cls_id, cost in zip(scored, costs, strict=True)
        ]
    return pd.DataFrame(rows, columns=["error_kind", "range", "cls_name", "count", "ap50_cost"])


def _errors(outcomes: Outcomes, kinds: ErrorKinds) -> Iterator[tuple[str, int, Mask, Mask]]:
    """An error has the range of the label it is about, or else that of its own 3D box."""
    label_z_m, error_z_m = floats(outcomes.labels, "z"), floats(outcomes.detections, "z").copy()
    about_label = kinds.nearest_label != UNMATCHED
    error_z_m[about_label] = label_z_m[kinds.nearest_label[about_label]]
    for kind in range(len(ERROR_KINDS)):
        detections, labels = kinds.of_detection == kind, kinds.of_label == kind
        yield ALL, kind, detections, labels
        if np.isfinite(label_z_m).any() and np.isfinite(error_z_m[detections]).all():
            for name, (low_m, high_m) in range_slices(outcomes.config.bins).items():
                in_range = detections & (error_z_m >= low_m) & (error_z_m < high_m)
                yield name, kind, in_range, labels & (label_z_m >= low_m) & (label_z_m < high_m)


def _corrected(outcomes: Outcomes, kinds: ErrorKinds, errors: Mask) -> tuple[Verdicts, list[Ints]]:
    """The errors vanish, but for those that now find a missed label, in that label's class."""
    verdicts = np.where(errors, np.int8(EXCUSED), outcomes.ranking.verdicts[0])
    repairs = kinds.repairs[errors[kinds.repairs]]
    verdicts[repairs] = TRUE
    classes = ints(outcomes.detections, "cls_id")
    right_classes = ints(outcomes.labels, "cls_id")[kinds.nearest_label[repairs]]
    if (classes[repairs] == right_classes).all():
        return verdicts, outcomes.ranking.rows_by_class
    classes = classes.copy()
    classes[repairs] = right_classes
    return verdicts, split_by_class(classes, len(outcomes.taxonomy.classes))


def _precisions(verdicts: Verdicts, rows_by_class: list[Ints], label_counts: Ints) -> Floats:
    one_scene = Resamples.of_scenes(1)
    return np.array(
        [
            average_precision(verdicts[rows], np.zeros_like(rows), np.zeros(n, int), one_scene)[0]
            for rows, n in zip(rows_by_class, label_counts, strict=True)
        ]
    )

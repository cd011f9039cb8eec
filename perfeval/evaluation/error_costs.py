"""What each kind of error costs: the AP that correcting it alone would gain, as in TIDE."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.tables import floats, ints
from perfeval.evaluation.error_kinds import ERROR_KINDS, MISSED
from perfeval.evaluation.outcomes import Outcomes
from perfeval.evaluation.pairs import UNMATCHED
from perfeval.evaluation.precision import EXCUSED, TRUE, Verdicts, split_by_class
from perfeval.evaluation.protocol import Protocol
from perfeval.evaluation.resampling import Resamples
from perfeval.evaluation.selections import range_slices

ALL = "all"


def cost_column(protocol: Protocol) -> str:
    return f"{protocol.ap_name}_cost"


def mean_costs(costs: pd.DataFrame, protocol: Protocol) -> dict[str, float]:
    means = costs[costs["cls_name"].isna() & (costs["range"] == ALL)].set_index("error_kind")
    return {str(kind): cost for kind, cost in means[cost_column(protocol)].dropna().items()}


def error_costs(outcomes: Outcomes) -> pd.DataFrame:
    """A row per kind, range and class. `cls_name` is null in the rows for the mean."""
    ranking, names = outcomes.ranking, outcomes.taxonomy.names
    label_classes, classes = ints(outcomes.labels, "cls_id"), ints(outcomes.detections, "cls_id")
    label_counts = np.bincount(label_classes, minlength=len(names))
    scored = np.flatnonzero(label_counts)
    as_given = ranking.verdicts[0], ranking.rows_by_class
    before = _precisions(outcomes.protocol, *as_given, label_counts)

    rows = []
    for range_name, kind, detections, labels in _errors(outcomes):
        if kind == MISSED:
            counts = np.bincount(label_classes[labels], minlength=len(names))
            after = _precisions(outcomes.protocol, *as_given, label_counts - counts)
        else:
            counts = np.bincount(classes[detections], minlength=len(names))
            corrected = _corrected(outcomes, classes, detections)
            after = _precisions(outcomes.protocol, *corrected, label_counts)
        # A class that is left without labels keeps its AP: leaving the mean would be no gain.
        costs = np.nan_to_num(after - before)[scored]
        mean = costs.mean() if len(scored) else np.nan
        rows.append((ERROR_KINDS[kind], range_name, None, counts.sum(), mean))
        rows += [
            (ERROR_KINDS[kind], range_name, names[cls_id], counts[cls_id], cost)
            for cls_id, cost in zip(scored, costs, strict=True)
        ]
    columns = ["error_kind", "range", "cls_name", "count", cost_column(outcomes.protocol)]
    return pd.DataFrame(rows, columns=columns)


def _errors(outcomes: Outcomes) -> Iterator[tuple[str, int, Mask, Mask]]:
    """An error has the range of the label it is about, or else that of its own 3D box."""
    label_m = floats(outcomes.labels, "distance_m")
    error_m = floats(outcomes.detections, "distance_m").copy()
    about_label = outcomes.ap_label != UNMATCHED
    error_m[about_label] = label_m[outcomes.ap_label[about_label]]
    for kind in range(len(ERROR_KINDS)):
        detections, labels = (
            rows["ap_error_kind"].to_numpy() == kind
            for rows in (outcomes.detections, outcomes.labels)
        )
        yield ALL, kind, detections, labels
        if np.isfinite(label_m).any() and np.isfinite(error_m[detections]).all():
            for name, (low_m, high_m) in range_slices(outcomes.settings.bins).items():
                in_range = detections & (error_m >= low_m) & (error_m < high_m)
                yield name, kind, in_range, labels & (label_m >= low_m) & (label_m < high_m)


def _corrected(outcomes: Outcomes, classes: Ints, errors: Mask) -> tuple[Verdicts, list[Ints]]:
    """The errors vanish, but for those that now find a missed label, in that label's class."""
    verdicts = np.where(errors, np.int8(EXCUSED), outcomes.ranking.verdicts[0])
    repairs = np.flatnonzero(errors & outcomes.detections["ap_repairs"].to_numpy())
    verdicts[repairs] = TRUE
    right_classes = ints(outcomes.labels, "cls_id")[outcomes.ap_label[repairs]]
    if (classes[repairs] == right_classes).all():
        return verdicts, outcomes.ranking.rows_by_class
    classes = classes.copy()
    classes[repairs] = right_classes
    return verdicts, split_by_class(classes, len(outcomes.taxonomy.classes))


def _precisions(
    protocol: Protocol, verdicts: Verdicts, rows_by_class: list[Ints], label_counts: Ints
) -> Floats:
    one_scene, precisions = Resamples.of_scenes(1), []
    for rows, count in zip(rows_by_class, label_counts, strict=True):
        scenes = np.zeros_like(rows), np.zeros(count, int)
        precisions.append(protocol.average_precision(verdicts[rows], *scenes, one_scene)[0])
    return np.array(precisions)

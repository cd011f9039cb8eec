"""What a view has of each class."""

import numpy as np
import pandas as pd

from perfeval.core.geometry import Ints, Mask
from perfeval.core.spooling import steps
from perfeval.evaluation.analysis import ViewAnalysis
from perfeval.reporting.remembering import remembered


def predicted_classes(view: ViewAnalysis) -> Mask:
    """By class: whether the model gives it anywhere in the data, at any confidence."""
    return _by_class(view.outcomes.inputs.detections.rows, len(view.outcomes.taxonomy.names)) > 0


def labels_by_class(view: ViewAnalysis) -> Ints:
    """How many count."""
    return _by_class(view.outcomes.labels, len(view.outcomes.taxonomy.names))


@remembered
def _by_class(rows: pd.DataFrame, class_count: int) -> Ints:
    cls_ids, counts = rows["cls_id"].to_numpy(), np.zeros(class_count, np.int64)
    for step in steps(len(cls_ids)):
        counts += np.bincount(cls_ids[step][cls_ids[step] >= 0], minlength=class_count)
    return counts

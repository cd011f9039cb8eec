"""An entry's predictions as the boxes of a nuScenes submission."""

import pandas as pd

from perfeval.core.errors import InputError
from perfeval.evaluation.benchmark import Entry
from perfeval.evaluation.benchmarks.nuscenes_boxes import (
    CLASSES,
    TRACKED_CLASSES,
    lacks_world_boxes,
    samples_of,
    world_boxes,
)


def submission_of(entry: Entry, *, tracking: bool = False) -> tuple[pd.DataFrame, list[str]]:
    """The boxes that the benchmark scores, before its filters, and the tokens of all samples."""
    if missing := lacks_world_boxes(entry):
        raise InputError(f"export: a nuScenes submission needs {missing}.")
    boxes = world_boxes(entry, TRACKED_CLASSES if tracking else CLASSES).predictions
    return boxes, samples_of(entry.dataset.frames)["sample_token"].tolist()

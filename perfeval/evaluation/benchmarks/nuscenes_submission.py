"""An entry's predictions as the boxes of a nuScenes submission."""

from dataclasses import replace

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
from perfeval.evaluation.benchmarks.nuscenes_tracking_boxes import tracks_in_the_world


def submission_of(entry: Entry, *, tracking: bool = False) -> tuple[pd.DataFrame, list[str]]:
    """The boxes that the benchmark scores, before its filters, and the tokens of all samples."""
    is_tracked_in_cameras = tracking and entry.predictions.world is None
    if is_tracked_in_cameras and entry.dataset.world and len(tracks := tracks_in_the_world(entry)):
        entry = replace(entry, predictions=replace(entry.predictions, world=tracks))
    if missing := lacks_world_boxes(entry):
        raise InputError(f"export: a nuScenes submission needs {missing}.")
    boxes = world_boxes(entry, TRACKED_CLASSES if tracking else CLASSES).predictions
    if tracking:  # two cameras may show one track, and the devkit fails on an id that repeats
        ranked = boxes.dropna(subset="track_id").sort_values(
            "confidence", ascending=False, kind="stable"
        )
        boxes = boxes.drop(ranked.index[ranked.duplicated(["sample_id", "cls_id", "track_id"])])
    return boxes, samples_of(entry.dataset.frames)["sample_token"].tolist()

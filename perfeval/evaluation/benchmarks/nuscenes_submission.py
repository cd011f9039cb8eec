"""An entry's predictions as the boxes of a nuScenes submission."""

from dataclasses import replace

import pandas as pd

from perfeval.core.errors import InputError
from perfeval.core.rois import serving, whole_image_roi
from perfeval.core.settings.models import TrackerSettings
from perfeval.core.tables import CENTER, conform, positions
from perfeval.core.world_boxes import WORLD_BOXES, into_world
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
    is_tracked_in_cameras = tracking and entry.predictions.world is None
    if is_tracked_in_cameras and entry.dataset.world and len(tracks := _tracks_in_the_world(entry)):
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


def _tracks_in_the_world(entry: Entry) -> pd.DataFrame:
    """Not merged across cameras, which would break tracks."""
    frames, rows, config = entry.dataset.frames, entry.predictions.rows, entry.config
    rows = rows[rows["frame_name"].isin(frames["frame_name"])]
    if isinstance(config, TrackerSettings) and config.tracker != "given":
        # A tracker has chosen its ROI already, and numbers each camera's tracks by themselves.
        cameras = frames["camera"].array[positions(rows["frame_name"], frames["frame_name"])]
        rows = rows.assign(track_id=rows["track_id"] + " " + cameras)
    else:
        rows = rows[serving(rows, whole_image_roi(frames, config))]
    rows = rows.sort_values(["frame_name", "track_id", "cls_name", *CENTER])
    return conform(into_world(rows, frames), WORLD_BOXES)

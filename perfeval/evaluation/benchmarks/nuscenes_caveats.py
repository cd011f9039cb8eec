"""Why a nuScenes score, of detection or of tracking, is not the leaderboard's."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from perfeval.core.errors import listing
from perfeval.core.messages import Message
from perfeval.core.nuscenes_splits import SAMPLES_OF_SPLIT, official_scenes
from perfeval.core.tables import EGO_POSITION, floats
from perfeval.evaluation.benchmark import Entry
from perfeval.evaluation.benchmarks.nuscenes_boxes import MAX_BOXES_PER_SAMPLE, WorldBoxes, in_view

MAX_HARMLESS_FLOOR = 0.05  # submissions themselves stop about here
HORIZON_M = 30  # the shortest class range. Nearer the car, any rig has gaps between its cameras


def shared_caveats(entry: Entry, boxes: WorldBoxes) -> list[Message]:
    """Of the data, the split and what was cut from the predictions."""
    caveats = _data_caveats(entry.dataset.frames)
    if (entry.predictions.origin.score_floor or 0) > MAX_HARMLESS_FLOOR:
        caveats.append(Message("caveat.cut_off", {"conf": entry.predictions.origin.score_floor}))
    if boxes.over_the_cap:
        caveats.append(Message("caveat.too_many_boxes", {"most": MAX_BOXES_PER_SAMPLE}))
    return caveats


def camera_caveat(frames: pd.DataFrame) -> Message:
    """For a score of the boxes that are `in_view`."""
    return Message("caveat.cameras", {"cameras": listing(sorted(frames["camera"].unique()), 6)})


def class_caveats(
    labels: pd.DataFrame, predictions: pd.DataFrame, classes: Sequence[str]
) -> list[Message]:
    """Of the boxes that count. Only their `cls_name` is read."""
    labelled, predicted = set(labels["cls_name"].unique()), set(predictions["cls_name"].unique())
    lacking = {
        "caveat.no_labels": [name for name in classes if name not in labelled],
        "caveat.no_predictions": [name for name in classes if name in labelled - predicted],
    }
    return [
        Message(key, {"classes": listing(names, len(classes))})
        for key, names in lacking.items()
        if names
    ]


def covers_full_circle(entry: Entry) -> bool:
    """Whether the predictions are all around the car: a submission's, or of cameras all around."""
    if entry.predictions.world is not None:
        return True
    frames = entry.dataset.frames
    cameras_by_sample = frames["sample_token"].value_counts()
    if cameras_by_sample.min() < frames["camera"].nunique():
        return False
    rig = frames[frames["sample_token"] == frames["sample_token"].iloc[0]]
    x_m, y_m, z_m = floats(rig, EGO_POSITION)[0]
    bearing = np.radians(np.arange(360))
    horizon = pd.DataFrame(
        {"x": x_m + HORIZON_M * np.cos(bearing), "y": y_m + HORIZON_M * np.sin(bearing), "z": z_m}
    )
    return bool(in_view(horizon.assign(sample_token=rig["sample_token"].iloc[0]), rig).all())


def _data_caveats(frames: pd.DataFrame) -> list[Message]:
    scenes, samples = set(frames["scene"].unique()), frames["sample_token"].nunique()
    official = {split: set(official_scenes(split)) for split in SAMPLES_OF_SPLIT}
    for split, total in SAMPLES_OF_SPLIT.items():
        if scenes <= official[split]:
            part = {"samples": samples, "total": total, "split": split}
            return [Message("caveat.part_of_samples", part)] if samples < total else []
    if scenes <= set().union(*official.values()):
        other = {"frames": len(frames), "splits": listing(SAMPLES_OF_SPLIT)}
        return [Message("caveat.other_split", other)]
    return [Message("caveat.other_data", {"benchmark": "nuScenes"})]

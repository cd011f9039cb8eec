"""Whole scenes, a few at a time: all that `match` ever sees of a data set."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from perfeval.core.geometry import Ints
from perfeval.core.mapping import in_rank_order
from perfeval.core.tables import FRAMES, ints
from perfeval.evaluation.inputs import Inputs

BOXES_PER_BATCH = 115_000  # fewer would spend the time in pandas, and more the memory


@dataclass(frozen=True)
class Scenes:
    """In `labels` and `detections`, `sample_index` is a row of these `frames`."""

    frames: pd.DataFrame
    sample_indexes: Ints  # of these frames in the whole data set
    labels: pd.DataFrame  # by frame and box, with `label_id`
    detections: pd.DataFrame  # by rank, with `detection_id`


def scene_ids(frames: pd.DataFrame) -> Ints:
    return pd.factorize(frames["scene"], sort=True)[0]


def frame_batches(inputs: Inputs, boxes_per_batch: int = BOXES_PER_BATCH) -> Iterator[Ints]:
    """The frames of consecutive scenes, up to the scene that fills the batch."""
    scenes = scene_ids(inputs.dataset.frames)
    boxes = np.zeros(scenes.max() + 1, np.int64)
    for rows in (inputs.labels.rows, inputs.detections.rows):
        boxes += np.bincount(scenes[ints(rows, "sample_index")], minlength=len(boxes))
    batch = ((np.cumsum(boxes) - boxes) // boxes_per_batch)[scenes]
    return (np.flatnonzero(batch == number) for number in np.unique(batch))


def scenes_of(inputs: Inputs, sample_indexes: Ints) -> Scenes:
    frames, labels, detections = inputs.dataset.frames, inputs.labels.rows, inputs.detections.rows
    row_of = np.full(len(frames) + 1, -1)  # the last is for -1, an unknown frame
    row_of[sample_indexes] = np.arange(len(sample_indexes))
    labels = labels[row_of[ints(labels, "sample_index")] >= 0].reset_index(names="label_id")
    detections = in_rank_order(detections, row_of[ints(detections, "sample_index")] >= 0)
    return Scenes(
        frames[list(FRAMES)].take(sample_indexes).reset_index(drop=True),
        sample_indexes,
        labels.assign(sample_index=row_of[ints(labels, "sample_index")]),
        detections.assign(sample_index=row_of[ints(detections, "sample_index")]),
    )

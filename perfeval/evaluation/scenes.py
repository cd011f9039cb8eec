"""Whole scenes, a few at a time: all that `match` ever sees of a data set."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from perfeval.core.errors import InputError
from perfeval.core.geometry import Ints
from perfeval.core.mapping import in_rank_order
from perfeval.core.piles import Piles, ranges, rows_per_pile
from perfeval.core.progress import tracked
from perfeval.core.spooling import counted, gathered, step_rows, steps
from perfeval.core.tables import FRAMES, frame_starts, ints
from perfeval.evaluation.inputs import Inputs

STEPS_PER_BATCH = 0.8  # less would spend the time in pandas, and more the memory
MAX_BOXES_PER_SCENE = 10_000_000
MAX_BOXES = 2_000_000_000  # rows are numbered in 32 bits
SEARCHED_ROW_BYTES = 32  # in so short a table, each batch finds its rows quicker than by dealing


@dataclass(frozen=True)
class Scenes:
    """In `labels` and `detections`, `sample_index` is a row of these `frames`."""

    frames: pd.DataFrame
    sample_indexes: Ints  # of these frames in the whole data set
    labels: pd.DataFrame  # by frame and box, with `label_id`
    detections: pd.DataFrame  # by rank, with `detection_id`


def scene_ids(frames: pd.DataFrame) -> Ints:
    return pd.factorize(frames["scene"], sort=True)[0]


class Batches:
    """Each has consecutive scenes, up to the one that fills it."""

    def __init__(self, inputs: Inputs, boxes_per_batch: int | None = None) -> None:
        self._inputs, frames = inputs, inputs.dataset.frames
        scenes = scene_ids(frames)
        self._label_starts = frame_starts(inputs.labels.rows, len(frames))
        detections = counted(inputs.detections.rows["sample_index"], len(frames))
        boxes = np.bincount(scenes, np.diff(self._label_starts) + detections).astype(np.int64)
        if boxes.max() > MAX_BOXES_PER_SCENE:
            raise InputError(
                f"The scene {frames['scene'][scenes == boxes.argmax()].iloc[0]} has"
                f" {boxes.max():,} boxes, and the limit is {MAX_BOXES_PER_SCENE:,}, since a scene"
                " is matched whole. Cut long drives into scenes of some minutes."
            )
        if boxes.sum() > MAX_BOXES:
            raise InputError(
                f"The run has {boxes.sum():,} boxes, and the limit is {MAX_BOXES:,}. Score fewer"
                " scenes, or fewer detections of each frame."
            )
        filled = (np.cumsum(boxes) - boxes) // (boxes_per_batch or STEPS_PER_BATCH * step_rows())
        # The last is for -1, an unknown frame.
        self._of_frame = np.append(pd.factorize(filled)[0][scenes], -1)

    def __len__(self) -> int:
        return int(self._of_frame.max()) + 1

    def __iter__(self) -> Iterator[Scenes]:
        frames = self._inputs.dataset.frames[list(FRAMES)]
        for batch, detections in enumerate(self._detections()):
            chosen = np.flatnonzero(self._of_frame == batch)
            starts, ends = self._label_starts[chosen], self._label_starts[chosen + 1]
            label_ids = ranges(starts, ends - starts)
            labels = gathered(self._inputs.labels.rows, label_ids).assign(label_id=label_ids)
            row_of = np.empty(len(frames), np.int64)
            row_of[chosen] = np.arange(len(chosen))
            yield Scenes(
                frames.take(chosen).reset_index(drop=True),
                chosen,
                labels.assign(sample_index=row_of[ints(labels, "sample_index")]),
                detections.assign(sample_index=row_of[ints(detections, "sample_index")]),
            )

    def _detections(self) -> Iterator[pd.DataFrame]:
        """Of each batch, by rank."""
        rows = self._inputs.detections.rows
        if len(self) == 1 or len(rows) <= rows_per_pile(SEARCHED_ROW_BYTES):
            batches = self._of_frame[ints(rows, "sample_index")]
            yield from (in_rank_order(rows, batches == batch) for batch in range(len(self)))
            return
        piles = Piles(len(self))
        for step in tracked(list(steps(len(rows))), "sorting by scene"):
            part = rows.iloc[step].assign(row=np.arange(step.start, step.stop))
            # One of no frame may lie anywhere, as it has no rank.
            piles.add(part, self._of_frame[ints(part, "sample_index")].clip(0))
        for pile in piles:
            ranked = in_rank_order(pile)
            yield ranked.assign(detection_id=ranked["row"]).drop(columns="row")

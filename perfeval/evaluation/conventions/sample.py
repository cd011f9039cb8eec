"""The few frames and confident boxes that conventions are tried on, however large the run."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats, Ints
from perfeval.core.geometry.cameras import Cameras
from perfeval.core.mapping import ANY_CLASS, in_rank_order, places_in_frame
from perfeval.core.rois import serving, whole_image_roi
from perfeval.core.spooling import counted, gathered, stacked, steps
from perfeval.core.tables import cameras_of, floats, ints
from perfeval.evaluation.conventions.boxes import Boxes, best_overlaps
from perfeval.evaluation.inputs import Inputs

Side = Literal["labels", "predictions"]
SIDES: tuple[Side, Side] = "predictions", "labels"

SEED = 0  # not the run's, so that the same files always get the same findings
MAX_FRAMES, MAX_LABELS, MAX_DETECTIONS, MAX_PER_FRAME = 250, 2000, 1000, 50
MAX_RANKED = 40_000  # detections of any confidence in the drawn frames
ROWS_PER_GATHER = 4_000
SHORTLIST = 4  # times the boxes wanted, since crowded frames give only some of theirs
PAIR_IOU = 0.5
MIN_PAIRS = 20  # fewer boxes than this show no convention
MIN_PAIRED_SHARE = 0.2  # a model with fewer of its confident boxes on a label finds nothing


@dataclass(frozen=True)
class Sample:
    """Both sides are sorted by frame. `frame` is a row of the whole data set's frames."""

    inputs: Inputs
    cameras: Cameras
    labels: Boxes
    detections: Boxes

    @classmethod
    def of(cls, inputs: Inputs) -> "Sample":
        frames = inputs.dataset.frames
        drawn = _drawn_frames(inputs)
        labels = labels_in(inputs, drawn)
        count = min(max(len(labels), MIN_PAIRS), MAX_DETECTIONS)
        return cls(inputs, cameras_of(frames), labels, _most_confident(inputs, drawn, count))

    def side(self, side: Side) -> Boxes:
        return self.labels if side == "labels" else self.detections

    def is_submission(self, side: Side) -> bool:
        """Whether its file has boxes in the world, of which these are projections."""
        return side == "predictions" and self.inputs.predictions.world is not None

    @cached_property
    def overlaps(self) -> tuple[Ints, Floats]:
        """By detection: the label that it overlaps most, and their IoU."""
        return best_overlaps(self.detections, self.labels)

    @cached_property
    def pairs(self) -> dict[Side, Boxes]:
        """Row n of one side lies on row n of the other in the image."""
        label, iou = self.overlaps
        paired = iou >= PAIR_IOU
        return {"predictions": self.detections[paired], "labels": self.labels[label[paired]]}

    @cached_property
    def solid_pairs(self) -> dict[Side, Boxes]:
        solid = self.pairs["labels"].solid.known & self.pairs["predictions"].solid.known
        return {side: boxes[solid] for side, boxes in self.pairs.items()}

    @property
    def pair_count(self) -> int:
        return len(self.pairs["labels"])

    @property
    def finds_objects(self) -> bool:
        return self.pair_count >= max(MIN_PAIRS, MIN_PAIRED_SHARE * len(self.detections))


def other_side(side: Side) -> Side:
    return "predictions" if side == "labels" else "labels"


def labels_in(inputs: Inputs, frames: Ints) -> Boxes:
    """Without ignored regions."""
    rows = _of_frames(inputs.labels.rows, frames, inputs)
    return Boxes.of(rows[ints(rows, "cls_id") != ANY_CLASS])


def _of_frames(rows: pd.DataFrame, frames: Ints, inputs: Inputs) -> pd.DataFrame:
    """A few at a time, as each row of a long table maps many pages."""
    wanted = np.zeros(len(inputs.dataset.frames) + 1, bool)  # the last is for -1, an unknown frame
    wanted[frames[frames >= 0]] = True
    places = np.flatnonzero(wanted[ints(rows, "sample_index")])
    parts = (gathered(rows, places[step]) for step in steps(len(places), ROWS_PER_GATHER))
    return stacked(parts).set_axis(rows.index[places])


def _drawn_frames(inputs: Inputs) -> Ints:
    """Among those with detections."""
    frame_count = len(inputs.dataset.frames)
    label_counts, detection_counts = (
        counted(side.rows["sample_index"], frame_count)
        for side in (inputs.labels, inputs.detections)
    )
    drawn = np.random.default_rng(SEED).permutation(np.flatnonzero(detection_counts))[:MAX_FRAMES]
    for counts, limit in ((label_counts, MAX_LABELS), (detection_counts, MAX_RANKED)):
        drawn = drawn[np.cumsum(counts[drawn]) - counts[drawn] < limit]
    return drawn


def _most_confident(inputs: Inputs, frames: Ints, count: int) -> Boxes:
    """By rank and not by `conf`, which may be what is wrong. Unmapped classes stay."""
    settings, all_frames, rows = inputs.config, inputs.dataset.frames, inputs.detections.rows
    rows = _of_frames(rows.reset_index(drop=True), frames, inputs)
    rows = rows[serving(rows, whole_image_roi(all_frames, settings) or next(iter(settings.roi)))]
    rows = rows.nlargest(SHORTLIST * count, "confidence", keep="all")
    # Ties go by geometry and a seeded draw, so that neither row order nor frame order decides.
    rows = rows.iloc[ints(in_rank_order(rows.assign(cls_id=0)), "detection_id")]
    draw = np.random.default_rng(SEED).random(len(rows))
    ranked = np.lexsort((draw, -floats(rows, "confidence")))
    frame = ints(rows, "sample_index")
    ranked = ranked[places_in_frame(frame[ranked], len(all_frames)) < MAX_PER_FRAME][:count]
    return Boxes.of(rows.iloc[ranked[np.argsort(frame[ranked], kind="stable")]])

"""A convention that seems to be wrong, and how to try its correction on a copy of the inputs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import pandas as pd

from perfeval.core.mapping import map_detections
from perfeval.core.spooling import parts_of, stacked
from perfeval.core.tables import DETECTIONS, conform
from perfeval.core.world_boxes import into_cameras
from perfeval.evaluation.conventions.boxes import Boxes
from perfeval.evaluation.conventions.sample import Side
from perfeval.evaluation.inputs import Inputs

Correction = Callable[[Inputs], Inputs]
BoxChange = Callable[[Boxes], Boxes]
TableChange = Callable[[pd.DataFrame], pd.DataFrame]

BOXES_PER_STEP = 50_000  # bounds the memory of projection


@dataclass(frozen=True)
class Suspicion:
    cause: str  # docs/conventions.md lists them
    side: Literal["labels", "predictions", "frames", "config"]
    columns: list[str]
    problem: str
    evidence: str
    cure: str
    correction: Correction | None  # None where the right values cannot be worked out
    side_is_certain: bool = True  # else the labels may have the opposite fault


def of_boxes(side: Side, change: BoxChange) -> Correction:
    def corrected(inputs: Inputs) -> Inputs:
        mapped = inputs.labels if side == "labels" else inputs.detections
        parts = parts_of(mapped.rows.reset_index(drop=True), BOXES_PER_STEP)
        rows = stacked(change(Boxes.of(part)).written_into(part) for part in parts)
        if side == "labels":
            return replace(inputs, labels=replace(mapped, rows=rows))
        return replace(inputs, detections=replace(mapped, rows=rows))

    return corrected


def of_submission(change: TableChange) -> Correction:
    """Changes the boxes in the world, and projects them again as the reader does."""

    def corrected(inputs: Inputs) -> Inputs:
        assert inputs.predictions.world is not None
        frames, world = inputs.dataset.frames, change(inputs.predictions.world)
        rows = conform(into_cameras(world, frames, inputs.config), DETECTIONS)
        return replace(
            inputs,
            predictions=replace(inputs.predictions, rows=rows, world=world),
            detections=map_detections(rows, frames, inputs.taxonomy),
        )

    return corrected

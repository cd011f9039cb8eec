"""All of a view's detections by rank, in the few columns that a comparison needs of unsure ones."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from perfeval.core.geometry import Ints, Mask
from perfeval.core.spooling import steps
from perfeval.core.tables import BOX_2D, floats
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.match_tables import DETECTIONS
from perfeval.evaluation.outcomes import Outcomes
from perfeval.store.draws import StoredDraws
from perfeval.store.matches import read_table

COLUMNS = ["detection_id", "sample_index", "cls_id", "confidence", "excused"]
BOX = ["confidence", "sample_index", *BOX_2D]  # what tells a detection from any other


@dataclass(frozen=True)
class RankedDetections:
    rows: pd.DataFrame  # COLUMNS
    hit_rows: Ints  # of those that find a label if there is no threshold, rising
    inputs: Inputs

    @classmethod
    def of(cls, outcomes: Outcomes) -> "RankedDetections":
        return cls(outcomes.detections[COLUMNS], outcomes.pairs.hit_rows(), outcomes.inputs)

    @classmethod
    def read(cls, stored: StoredDraws, inputs: Inputs) -> "RankedDetections":
        schema = {name: DETECTIONS[name] for name in COLUMNS}
        return cls(read_table(stored.view_folder, "detections", schema), stored.hit_rows(), inputs)

    def boxes(self, detection_ids: np.ndarray) -> np.ndarray:
        """A hash of each, which is the same in any run that gave that box."""
        given, hashes = self.inputs.detections.rows, np.empty(len(detection_ids), np.uint64)
        for step in steps(len(hashes)):
            columns = {name: given[name].to_numpy()[detection_ids[step]] for name in BOX}
            rows = pd.DataFrame(columns, dtype=float, copy=False) + 0.0  # -0.0 is 0.0
            hashes[step] = pd.util.hash_pandas_object(rows, index=False)
        return hashes

    def holds(self, boxes: np.ndarray, confidence: np.ndarray) -> Mask:
        """Whether the view has each of these boxes, which have that confidence."""
        rising, distinct = floats(self.rows, "confidence")[::-1], np.unique(confidence)
        starts, ends = (np.searchsorted(rising, distinct, side) for side in ("left", "right"))
        counts = ends - starts
        alike = np.repeat(ends - np.cumsum(counts), counts) + np.arange(counts.sum())
        ids = self.rows["detection_id"].to_numpy()[::-1][alike]
        is_held: Mask = pd.Index(boxes).isin(self.boxes(np.sort(ids)))
        return is_held

"""The objects that all runs found, as `Pair` has them for two, with one run loaded at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import permutations

import numpy as np
import pandas as pd

from perfeval.core.tables import BOX_2D, ints
from perfeval.evaluation.outcomes import Outcomes


@dataclass(frozen=True)
class Finds:
    """A box is a hash of its confidence, frame and corners."""

    matched: pd.Series  # by the row of its label, where that has a 3D error
    given: pd.Index  # all boxes of the view

    @classmethod
    def of(cls, outcomes: Outcomes) -> "Finds":
        rows = outcomes.inputs.detections.rows[["confidence", "sample_index", *BOX_2D]]
        boxes = pd.util.hash_pandas_object(rows.astype(float), index=False).to_numpy()
        records = outcomes.records
        records = records[records["is_3d"] | records["position_eligible"]]
        matched = pd.Series(boxes[ints(records, "detection_id")], records.index)
        return cls(matched, pd.Index(boxes[ints(outcomes.detections, "detection_id")]))


def common_objects(finds: Sequence[Finds]) -> pd.Index:
    """Without those that another `conf` merely handed to another box of the same model."""
    common: pd.Index = reduce(pd.Index.intersection, (each.matched.index for each in finds))
    rematched = np.zeros(len(common), bool)
    for first, second in permutations(finds, 2):
        boxes = second.matched.loc[common]
        rematched |= ((boxes != first.matched.loc[common]) & boxes.isin(first.given)).to_numpy()
    return common[~rematched]

"""One view of both runs, and the objects on which their 3D errors are compared."""

from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from perfeval.core.geometry import Floats, Mask
from perfeval.core.tables import BOX_2D, floats, ints
from perfeval.evaluation.outcomes import Outcomes
from perfeval.evaluation.track_steps import FOUND_BY_OTHER


@dataclass(frozen=True)
class Pair:
    """Their labels are the same rows."""

    a: Outcomes
    b: Outcomes

    @property
    def has_3d(self) -> bool:
        return self.a.has_3d and self.b.has_3d

    @cached_property
    def on_common_objects(self) -> "Pair":
        """Otherwise a model would look better in 3D, or sooner, for missing the hard objects."""
        a, b = _knowing(self.a, self.b), _knowing(self.b, self.a)
        if not self.has_3d:
            return Pair(a, b)
        first, second = (
            records[records["is_3d"] | records["position_eligible"]]
            for records in (self.a.records, self.b.records)
        )
        common = first.index.intersection(second.index)
        first, second = first.loc[common], second.loc[common]
        # Another `conf` can hand an object to another box of the same model. That is no change.
        boxes_a, boxes_b = _boxes(self.a, first), _boxes(self.b, second)
        other_box = (boxes_a != boxes_b).any(axis=1)
        rematched = other_box & (_also_gave(self.a, boxes_b) | _also_gave(self.b, boxes_a))
        return Pair(replace(a, records=first[~rematched]), replace(b, records=second[~rematched]))


def _knowing(outcomes: Outcomes, other: Outcomes) -> Outcomes:
    labels = outcomes.labels.assign(**{FOUND_BY_OTHER: other.labels["found_at_conf"]})
    return replace(outcomes, labels=labels)


def _boxes(outcomes: Outcomes, rows: pd.DataFrame) -> Floats:
    """What tells each row's detection from any other: its confidence, frame and 2D box."""
    given = outcomes.inputs.detections.rows[["confidence", "sample_index", *BOX_2D]]
    return given.take(ints(rows, "detection_id")).to_numpy(float)


def _also_gave(outcomes: Outcomes, boxes: Floats) -> Mask:
    detections = outcomes.detections
    alike = detections[pd.Index(floats(detections, "confidence")).isin(boxes[:, 0])]
    wanted, given = (
        pd.util.hash_pandas_object(pd.DataFrame(rows), index=False)
        for rows in (boxes, _boxes(outcomes, alike))
    )
    return wanted.isin(given).to_numpy()

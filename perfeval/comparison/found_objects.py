"""The objects that all runs found, on which their 3D errors are compared."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from perfeval.comparison.ranked_detections import RankedDetections
from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.spooling import taken
from perfeval.core.tables import floats
from perfeval.evaluation.outcomes import Outcomes


@dataclass(frozen=True)
class Finds:
    """The labels of a view for which one run has a 3D error, and the boxes that found them."""

    label_rows: Ints  # rising
    boxes: np.ndarray  # hashed
    confidence: Floats

    @classmethod
    def of(cls, outcomes: Outcomes, ranked: RankedDetections) -> "Finds":
        records = outcomes.records
        has_error = (records["is_3d"] | records["position_eligible"]).to_numpy(bool)
        boxes = ranked.boxes(records["detection_id"].to_numpy()[has_error])
        label_rows = records.index.to_numpy()[has_error]
        return cls(label_rows, boxes, floats(records, "confidence")[has_error])

    def among(self, label_rows: Ints) -> "Finds":
        places = np.searchsorted(self.label_rows, label_rows)
        return Finds(label_rows, self.boxes[places], self.confidence[places])


def found_by_all(finds: Sequence[Finds]) -> list[Finds]:
    label_rows = finds[0].label_rows
    for each in finds[1:]:
        label_rows = label_rows[np.isin(label_rows, each.label_rows)]
    return [each.among(label_rows) for each in finds]


def rematched(own: Finds, ranked: RankedDetections, common: Sequence[Finds]) -> Mask:
    """Where another run's box is one that this run gave too, and yet is not its match.

    Another `conf` can hand an object to another box of the same model. That is no change.
    """
    differing = [(other, np.flatnonzero(other.boxes != own.boxes)) for other in common]
    boxes = np.concatenate([other.boxes[places] for other, places in differing])
    confidence = np.concatenate([other.confidence[places] for other, places in differing])
    is_rematched, places = np.zeros(len(own.boxes), bool), [places for _, places in differing]
    is_rematched[np.concatenate(places)[ranked.holds(boxes, confidence)]] = True
    return is_rematched


def on_objects(outcomes: Outcomes, label_rows: Ints) -> Outcomes:
    """With only the records of these labels, which all have one."""
    places = np.searchsorted(outcomes.records.index.to_numpy(), label_rows)
    return replace(outcomes, records=taken(outcomes.records, places).set_axis(label_rows))

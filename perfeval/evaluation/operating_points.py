"""What each threshold would give, class by class. Detections take labels by falling confidence.

So the matches above a threshold are the same whatever lies below, and only the order counts.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.settings.operating import F1, PRECISION, Target
from perfeval.core.tables import floats, ints
from perfeval.evaluation.outcomes import Outcomes
from perfeval.evaluation.pairs import UNMATCHED

CALIBRATION_BINS = 10
SLACK = 1e-12  # so that 9 of 10 reach a precision of 0.9, however that is rounded


def ranked_hits(outcomes: Outcomes) -> tuple[Mask, Mask]:
    """By detection: whether it counts as right or wrong, and whether it is right."""
    hits = outcomes.pairs.by_confidence(outcomes.pairs.same_class) != UNMATCHED
    return hits | ~outcomes.detections["excused"].to_numpy(), hits


@dataclass(frozen=True)
class Curve:
    """One class. A point for each threshold at which recall rises: no other can be the best."""

    cls_name: str
    label_count: int
    frame_count: int
    conf: Floats  # falling
    found: Ints
    false: Ints

    @classmethod
    def of(
        cls, cls_name: str, label_count: int, frame_count: int, confidence: Floats, hits: Mask
    ) -> "Curve":
        conf = np.unique(confidence[hits])[::-1]
        # A threshold takes all of equal scores, or none.
        kept = np.searchsorted(-confidence, -conf, side="right")
        found = np.searchsorted(-confidence[hits], -conf, side="right")
        return cls(cls_name, label_count, frame_count, conf, found, kept - found)

    @property
    def recall(self) -> Floats:
        return self.found / max(self.label_count, 1)

    @property
    def precision(self) -> Floats:
        return self.found / (self.found + self.false)

    @property
    def f1(self) -> Floats:
        return 2 * self.found / (self.label_count + self.found + self.false)

    @property
    def fp_per_frame(self) -> Floats:
        return self.false / self.frame_count

    def point_at(self, target: Target) -> int | None:
        """The highest recall that keeps the target, or None if none above 0 does."""
        if target.kind == F1:
            return int(self.f1.argmax()) if len(self.conf) else None
        if target.kind == PRECISION:
            keeps = self.precision >= target.limit - SLACK
        else:
            keeps = self.fp_per_frame <= target.limit + SLACK
        return int(np.flatnonzero(keeps)[-1]) if keeps.any() else None


@dataclass(frozen=True)
class Reliability:
    """Detections in equal bins of confidence."""

    detections: Floats
    right: Floats
    confidence_sum: Floats

    @classmethod
    def of(cls, confidence: Floats, hits: Mask) -> "Reliability":
        bins = np.minimum((confidence * CALIBRATION_BINS).astype(np.int64), CALIBRATION_BINS - 1)
        weights = np.ones(len(bins)), hits, confidence
        return cls(*(np.bincount(bins, each, CALIBRATION_BINS).astype(float) for each in weights))

    @property
    def error(self) -> float:
        """The mean gap between a bin's confidence and its precision, weighted by its size."""
        total = self.detections.sum()
        return float(np.abs(self.right - self.confidence_sum).sum() / total) if total else np.nan


@dataclass(frozen=True)
class OperatingPoints:
    curves: list[Curve]  # of each class
    reliability: dict[str, Reliability]  # empty unless the view's scores lie in [0, 1]

    @classmethod
    def of(cls, outcomes: Outcomes) -> "OperatingPoints":
        counts, hits = ranked_hits(outcomes)
        confidence, names = floats(outcomes.detections, "confidence"), outcomes.taxonomy.names
        label_counts = np.bincount(ints(outcomes.labels, "cls_id"), minlength=len(names))
        frame_count = outcomes.protocol.frame_count(outcomes.frames)
        are_shares = bool(((confidence >= 0) & (confidence <= 1)).all())
        curves, reliability = [], {}
        for cls_id, name in enumerate(names):
            rows = outcomes.ranking.rows_by_class[cls_id]
            rows = rows[counts[rows]]
            of_class = confidence[rows], hits[rows]
            curves.append(Curve.of(name, int(label_counts[cls_id]), frame_count, *of_class))
            if are_shares and len(rows) and label_counts[cls_id]:
                reliability[name] = Reliability.of(*of_class)
        return cls(curves, reliability)

    def thresholds_for(self, target: Target) -> dict[str, float]:
        """Of the classes that can reach it."""
        points = ((curve, curve.point_at(target)) for curve in self.curves)
        return {curve.cls_name: float(curve.conf[at]) for curve, at in points if at is not None}

    def table(self, targets: list[Target]) -> pd.DataFrame:
        return pd.DataFrame([dict(self._row(curve, targets)) for curve in self.curves])

    def _row(self, curve: Curve, targets: list[Target]) -> Iterator[tuple[str, object]]:
        yield from (("cls_name", curve.cls_name), ("gt_total", curve.label_count))
        for target in (*targets, Target(F1)):
            at = curve.point_at(target)
            if target.kind == F1:
                yield target.name, np.nan if at is None else curve.f1[at]
            for name, values in (("recall", curve.recall), ("conf", curve.conf)):
                yield f"{name}_at_{target.name}", np.nan if at is None else values[at]
        reliability = self.reliability.get(curve.cls_name)
        yield "calibration_error", reliability.error if reliability else np.nan

    def curves_table(self) -> pd.DataFrame:
        names = [curve.cls_name for curve in self.curves]
        codes = np.repeat(np.arange(len(names)), [len(curve.conf) for curve in self.curves])
        columns = {
            name: np.concatenate([getattr(curve, name) for curve in self.curves])
            for name in ("conf", "found", "false", "recall", "precision", "f1", "fp_per_frame")
        }
        return pd.DataFrame(
            {"cls_name": pd.Categorical.from_codes(codes, pd.Index(names)), **columns}
        )

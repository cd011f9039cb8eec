"""What each threshold would give, class by class. Detections take labels by falling confidence.

So the matches above a threshold are the same whatever lies below, and only the order counts.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.settings.operating import F1, PRECISION, Target
from perfeval.core.spooling import ROWS_PER_STEP, set_aside, stacked, steps
from perfeval.core.tables import ints
from perfeval.evaluation.outcomes import Outcomes
from perfeval.evaluation.precision import split_by_class
from perfeval.evaluation.ranking import Ranking

CALIBRATION_BINS = 10
CURVE_COLUMNS = ("conf", "found", "false", "recall", "precision", "f1", "fp_per_frame")
SLACK = 1e-12  # so that 9 of 10 reach a precision of 0.9, however that is rounded


def ranked_hits(outcomes: Outcomes) -> tuple[Mask, Mask]:
    """By detection: whether it counts as right or wrong, and whether it is right."""
    hits = np.zeros(outcomes.ranking.count, bool)
    hits[outcomes.pairs.hit_rows()] = True
    return hits | ~outcomes.ranking.columns["excused"], hits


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
        cls, cls_name: str, label_count: int, frame_count: int, conf: Floats, kept: Ints
    ) -> "Curve":
        """From each hit's confidence, and the number of detections that count and reach it."""
        # A threshold takes all of equal scores, or none.
        last = np.flatnonzero(np.diff(conf, append=-np.inf))
        points = conf[last], last + 1, kept[last] - last - 1
        return cls(cls_name, label_count, frame_count, *map(set_aside, points))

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
    def of_classes(cls, ranking: Ranking, counts: Mask, hits: Mask) -> list["Reliability"]:
        def bins(step: slice) -> Ints:
            places = (ranking.confidence[step] * CALIBRATION_BINS).astype(np.int64)
            firsts = ranking.cls_ids[step] * CALIBRATION_BINS
            return firsts + np.minimum(places, CALIBRATION_BINS - 1)

        sums = np.zeros((3, ranking.class_count * CALIBRATION_BINS))
        for step in steps(ranking.count):
            places, counted = bins(step), counts[step]
            weights = counted, hits[step], ranking.confidence[step] * counted
            sums += [np.bincount(places, each, sums.shape[1]) for each in weights]
        return [cls(*each) for each in np.split(sums, ranking.class_count, axis=1)]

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
        ranking, names = outcomes.ranking, outcomes.taxonomy.names
        label_counts = np.bincount(ints(outcomes.labels, "cls_id"), minlength=len(names)).tolist()
        frame_count = outcomes.protocol.frame_count(outcomes.frames)
        rows = np.flatnonzero(hits)
        conf, cls_ids = ranking.confidence[rows], ranking.cls_ids[rows]
        kept = ranking.counted_above(ranking.reaching(conf), cls_ids, counts)
        classes = zip(names, label_counts, split_by_class(cls_ids, len(names)), strict=True)
        curves = [
            Curve.of(name, label_count, frame_count, conf[group], kept[group])
            for name, label_count, group in classes
        ]
        if not ranking.count or ranking.confidence[0] > 1 or ranking.confidence[-1] < 0:
            return cls(curves, {})
        reliability = {
            curve.cls_name: bins
            for curve, bins in zip(
                curves, Reliability.of_classes(ranking, counts, hits), strict=True
            )
            if curve.label_count and bins.detections.any()
        }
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
        names = pd.CategoricalDtype(pd.Index([curve.cls_name for curve in self.curves]))
        sizes = np.array([len(curve.conf) for curve in self.curves])
        step_of_class = np.cumsum(sizes) // ROWS_PER_STEP

        def part(cls_ids: Ints) -> pd.DataFrame:
            columns = {
                name: np.concatenate([getattr(self.curves[cls_id], name) for cls_id in cls_ids])
                for name in CURVE_COLUMNS
            }
            cls_names = pd.Categorical.from_codes(np.repeat(cls_ids, sizes[cls_ids]), dtype=names)
            return pd.DataFrame({"cls_name": cls_names, **columns}, copy=False)

        return stacked(
            part(np.flatnonzero(step_of_class == each)) for each in np.unique(step_of_class)
        )

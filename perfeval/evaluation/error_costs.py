"""What each kind of error costs: the AP that correcting it alone would gain, as in TIDE."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.spooling import steps
from perfeval.core.tables import floats, ints
from perfeval.evaluation.error_kinds import ERROR_KINDS, MISSED
from perfeval.evaluation.outcomes import Outcomes
from perfeval.evaluation.pairs import UNMATCHED
from perfeval.evaluation.precision import EXCUSED, TRUE, Verdicts, split_by_class
from perfeval.evaluation.protocol import Protocol
from perfeval.evaluation.resampling import Resamples
from perfeval.evaluation.selections import range_slices

ALL = "all"
ONE_SCENE = Resamples.of_scenes(1)


def cost_column(protocol: Protocol) -> str:
    return f"{protocol.ap_name}_cost"


def mean_costs(costs: pd.DataFrame, protocol: Protocol) -> dict[str, float]:
    means = costs[costs["cls_name"].isna() & (costs["range"] == ALL)].set_index("error_kind")
    return {str(kind): cost for kind, cost in means[cost_column(protocol)].dropna().items()}


def error_costs(outcomes: Outcomes) -> pd.DataFrame:
    """A row per kind, range and class. `cls_name` is null in the rows for the mean."""
    errors, names = _Errors(outcomes), outcomes.taxonomy.names
    scored, rows = np.flatnonzero(errors.label_counts), []
    before = [errors.precision(cls_id) for cls_id in scored]
    for range_name, kind, codes in errors.groups():
        counts = errors.counts[:, codes.start : codes.stop].sum(axis=1)
        # A class that is left without labels keeps its AP: leaving the mean would be no gain.
        costs = np.nan_to_num(
            [errors.gain(cls_id, codes, ap) for cls_id, ap in zip(scored, before, strict=True)]
        )
        mean = costs.mean() if len(scored) else np.nan
        rows.append((ERROR_KINDS[kind], range_name, None, counts.sum(), mean))
        rows += [
            (ERROR_KINDS[kind], range_name, names[cls_id], counts[cls_id], cost)
            for cls_id, cost in zip(scored, costs, strict=True)
        ]
    columns = ["error_kind", "range", "cls_name", "count", cost_column(outcomes.protocol)]
    return pd.DataFrame(rows, columns=columns)


class _Errors:
    """An error's *code* tells its kind and its range. Of each kind, the last has no known range.

    It has the range of the label that it is about, or else that of its own 3D box.
    """

    def __init__(self, outcomes: Outcomes) -> None:
        ranking, labels = outcomes.ranking, outcomes.labels
        self.outcomes, self.ranges = outcomes, range_slices(outcomes.settings.bins)
        self.width = len(self.ranges) + 1
        label_classes, self.label_m = ints(labels, "cls_id"), floats(labels, "distance_m")
        self.label_counts = np.bincount(label_classes, minlength=ranking.class_count)
        self.verdicts = ranking.in_class_order(ranking.verdicts, np.int8)
        self.codes = ranking.in_class_order(self._detection_codes, np.int32)

        # (classes, codes): false detections, and missed labels.
        self.counts = np.zeros((ranking.class_count, len(ERROR_KINDS) * self.width), np.int64)
        for counts, span in zip(self.counts, ranking.spans, strict=True):
            for step in steps(span.stop - span.start):
                codes = self.codes[span][step]
                counts += np.bincount(codes[codes >= 0], minlength=len(counts))
        missed = np.flatnonzero(labels["ap_error_kind"].to_numpy() == MISSED)
        codes = self._codes(np.full(len(missed), MISSED), self.label_m[missed])
        np.add.at(self.counts, (label_classes[missed], codes), 1)

        # Once corrected, these find a missed label, in that label's class.
        rows = np.flatnonzero(ranking.columns["ap_repairs"])
        cls_ids = label_classes[outcomes.label_rows[ranking.columns["ap_label_id"][rows]]]
        places, codes = ranking.counted_above(rows, cls_ids), self._detection_codes(rows)
        groups = split_by_class(cls_ids, ranking.class_count)
        self.repairs = [(places[group], codes[group]) for group in groups]

    def groups(self) -> Iterator[tuple[str, int, range]]:
        """A kind is told by range only if each of its detections has one."""
        has_ranges = np.isfinite(self.label_m).any()
        for kind in range(len(ERROR_KINDS)):
            codes = range(kind * self.width, (kind + 1) * self.width)
            yield ALL, kind, codes
            if has_ranges and (kind == MISSED or not self.counts[:, codes[-1]].any()):
                for place, name in enumerate(self.ranges):
                    yield name, kind, codes[place : place + 1]

    def gain(self, cls_id: int, codes: range, before: float) -> float:
        """In a class's AP, if the errors of those codes are corrected."""
        count = self.counts[cls_id, codes.start : codes.stop].sum()
        if codes.start // self.width == MISSED:
            return self.precision(cls_id, forgiven=count) - before if count else 0.0
        places, repair_codes = self.repairs[cls_id]
        places = places[_among(repair_codes, codes)]
        if not count and not len(places):
            return 0.0
        span = self.outcomes.ranking.spans[cls_id]
        verdicts = _among(self.codes[span], codes) * np.int8(EXCUSED)
        np.maximum(verdicts, self.verdicts[span], out=verdicts)
        verdicts = np.insert(verdicts, places, TRUE) if len(places) else verdicts
        return self.precision(cls_id, verdicts) - before

    def precision(self, cls_id: int, verdicts: Verdicts | None = None, forgiven: int = 0) -> float:
        if verdicts is None:
            verdicts = self.verdicts[self.outcomes.ranking.spans[cls_id]]
        # Zeros take no memory as long as they are only read.
        scenes: np.ndarray = np.zeros(len(verdicts), np.int32)
        label_scenes = np.zeros(self.label_counts[cls_id] - forgiven, np.int64)
        protocol = self.outcomes.protocol
        return float(protocol.average_precision(verdicts, scenes, label_scenes, ONE_SCENE)[0])

    def _detection_codes(self, rows: slice | Ints) -> Ints:
        columns = self.outcomes.ranking.columns
        labels = self.outcomes.label_rows.take(columns["ap_label_id"][rows])
        distance_m, about = columns["distance_m"][rows].copy(), np.flatnonzero(labels != UNMATCHED)
        distance_m[about] = self.label_m.take(labels.take(about))
        return self._codes(columns["ap_error_kind"][rows], distance_m)

    def _codes(self, kinds: Ints, distance_m: Floats) -> Ints:
        """Negative for what is no error."""
        codes: np.ndarray = kinds.astype(np.int32) * self.width
        for _, high_m in self.ranges.values():
            codes += ~(distance_m < high_m)
        return codes


def _among(codes: Ints, wanted: range) -> Mask:
    among = codes >= wanted.start
    among &= codes < wanted.stop
    return among

"""Both runs' recall at the number of false positives that a has at its own threshold."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from perfeval.comparison.pairing import Pair
from perfeval.core.geometry import Floats, Ints, Mask
from perfeval.core.tables import floats, ints
from perfeval.evaluation.measures import OVERALL, Measure
from perfeval.evaluation.metric import Level
from perfeval.evaluation.operating_points import ranked_hits
from perfeval.evaluation.outcomes import Outcomes
from perfeval.evaluation.resampling import Draws, Resamples, Weights, ratio
from perfeval.evaluation.support import SceneSupport

KEY = "recall_at_equal_fp"


@dataclass(frozen=True)
class _Ranked:
    """The detections that count, by rank."""

    confidence: Floats
    hits: Mask
    scenes: Ints
    cls_ids: Ints
    are_confident: Mask

    @classmethod
    def of(cls, outcomes: Outcomes) -> "_Ranked":
        detections, (counts, hits) = outcomes.detections, ranked_hits(outcomes)
        columns: tuple[np.ndarray, ...] = (
            floats(detections, "confidence"),
            hits,
            ints(detections, "scene_id"),
            ints(detections, "cls_id"),
            outcomes.protocol.confident(detections),
        )
        return cls(*(column[counts] for column in columns))

    def of_class(self, cls_id: int) -> "_Ranked":
        rows = np.flatnonzero(self.cls_ids == cls_id)
        return _Ranked(*(column[rows] for column in vars(self).values()))

    def false(self, resamples: Resamples) -> Draws:
        return resamples.total(self.scenes[self.are_confident & ~self.hits])

    def found_within(self, allowed: Draws, resamples: Resamples) -> Draws:
        found: Draws = _found_within(
            self.confidence, self.hits, self.scenes, allowed.astype(np.int32), resamples.weights
        ).astype(float)
        return found


def equal_fp_measures(pair: Pair, resamples: Resamples) -> tuple[list[Measure], list[Measure]]:
    """Of a and of b: overall, then for each class.

    Overall, one threshold serves all classes, unless a has one for each.
    """
    a, b, labels = _Ranked.of(pair.a), _Ranked.of(pair.b), pair.a.labels
    scenes, cls_ids = ints(labels, "scene_id"), ints(labels, "cls_id")

    def found(first: _Ranked, second: _Ranked) -> Floats:
        allowed = first.false(resamples)
        return np.array([side.found_within(allowed, resamples) for side in (first, second)])

    def measures(
        level: Level, kind: str, name: str, counts: Floats, label_scenes: Ints
    ) -> tuple[Measure, Measure]:
        support, total = SceneSupport.of_rows(label_scenes), resamples.total(label_scenes)
        place = pair.a.protocol.space, level, kind, name, support.scenes
        first, second = (Measure(*place, {KEY: ratio(n, total)}, {KEY: support}) for n in counts)
        return first, second

    by_class = {
        cls_id: found(a.of_class(cls_id), b.of_class(cls_id)) for cls_id in np.unique(cls_ids)
    }
    if not by_class:
        return [], []
    overall = np.sum(list(by_class.values()), axis=0) if pair.a.protocol.class_conf else found(a, b)
    both = [measures(Level.OVERALL, OVERALL, "", overall, scenes)]
    for cls_id, counts in by_class.items():
        name = pair.a.taxonomy.names[cls_id]
        both.append(measures(Level.CLASS, "class", name, counts, scenes[cls_ids == cls_id]))
    return [first for first, _ in both], [second for _, second in both]


@njit(cache=True, nogil=True)
def _found_within(
    confidence: Floats, hits: Mask, scenes: Ints, allowed: np.ndarray, weights: Weights
) -> np.ndarray:
    """The most hits of any threshold with no more than the allowed false positives."""
    spare = allowed.copy()
    found, best = np.zeros_like(spare), np.zeros_like(spare)
    has_risen = False
    for row in range(len(hits)):
        repeats = weights[scenes[row]]
        if hits[row]:
            has_risen = True
            for draw in range(len(found)):
                found[draw] += repeats[draw]
        else:
            for draw in range(len(spare)):
                spare[draw] -= repeats[draw]
        # A threshold takes all of equal scores, or none.
        if has_risen and (row + 1 == len(hits) or confidence[row + 1] != confidence[row]):
            has_risen = False
            for draw in range(len(found)):
                best[draw] = found[draw] if spare[draw] >= 0 else best[draw]
        if row % 256 == 255 and spare.max() < 0:
            break
    return best

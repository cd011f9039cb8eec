"""Objects found, missed and made up at one confidence, and their rates."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from perfeval.evaluation.metric import (
    GROUND,
    HIGHER,
    IMAGE,
    IN_DETAIL,
    LOWER,
    NEITHER,
    Level,
    Metric,
    Statistic,
    Unit,
    count,
)
from perfeval.evaluation.resampling import Draws, ratio
from perfeval.evaluation.subsets import Subset
from perfeval.evaluation.support import SceneSupport

EVERYWHERE = IN_DETAIL | Level.SLICE


def _statistic(formula: Callable[[Draws, Draws, Draws], Draws], variant: str) -> Statistic:
    return Statistic(lambda subset: formula(subset.labels.count, *subset.found_and_false(variant)))


@cache
def _detections_support(variant: str) -> Callable[[Subset], SceneSupport]:
    def support(subset: Subset) -> SceneSupport:
        scenes = subset.labels.scenes.compress(subset.labels.values(f"found_{variant}"))
        if unmatched := subset.unmatched:
            false = unmatched.values(f"false_{variant}")
            scenes = np.append(scenes, unmatched.scenes.compress(false))
        return SceneSupport.of_rows(scenes)

    return support


def _f1(total: Draws, found: Draws, false: Draws) -> Draws:
    return ratio(2 * found, np.where(total > 0, total + found + false, 0))


@dataclass(frozen=True)
class _Figure:
    name: str
    title: str
    unit: Unit
    direction: int
    meaning: str
    formula: Callable[[Draws, Draws, Draws], Draws]  # of the labels, the found and the false

    def metric(self, key: str, variant: str = "at_conf") -> Metric:
        confidence = "recommended" if variant == "recommended" else "operating"
        meaning = f"{self.meaning} at the {confidence} confidence."
        statistic = _statistic(self.formula, variant)
        if self is PRECISION:
            statistic = replace(statistic, support=_detections_support(variant))
        return Metric(key, self.title, self.unit, self.direction, meaning, statistic)


RECALL = _Figure(
    "recall",
    "Recall",
    Unit.SCORE,
    HIGHER,
    "The share of objects found",
    lambda total, found, false: ratio(found, total),
)
PRECISION = _Figure(
    "precision",
    "Precision",
    Unit.SCORE,
    HIGHER,
    "The share of detections that are right",
    lambda total, found, false: ratio(found, found + false),
)
F1 = _Figure("f1", "F1", Unit.SCORE, HIGHER, "The harmonic mean of precision and recall", _f1)
DETECTED = _Figure(
    "pred_total",
    "Detections",
    Unit.COUNT,
    NEITHER,
    "Detections that count",
    lambda total, found, false: found + false,
)
FOUND = _Figure(
    "matched", "Found", Unit.COUNT, HIGHER, "Objects found", lambda total, found, false: found
)
MISSED = _Figure(
    "false_negatives",
    "Misses",
    Unit.COUNT,
    LOWER,
    "Objects missed",
    lambda total, found, false: total - found,
)
FALSE = _Figure(
    "false_positives",
    "False positives",
    Unit.COUNT,
    LOWER,
    "Detections that are wrong",
    lambda total, found, false: false,
)
FIGURES = DETECTED, FOUND, RECALL, PRECISION, F1, MISSED, FALSE


def _key_2d(figure: _Figure) -> str:
    return figure.name if figure is DETECTED else f"{figure.name}_2d"


def _at_conf() -> Iterator[Metric]:
    for figure in FIGURES:
        metric = replace(figure.metric(f"{figure.name}_at_conf"), swept=figure is F1)
        if figure in (RECALL, PRECISION):
            metric = replace(metric, shown=IN_DETAIL, followed=IN_DETAIL)
        if figure is F1:  # so that a search can tune for one class
            metric = replace(metric, followed=Level.CLASS)
        yield replace(metric, key=f"{_key_2d(figure)}_at_conf", spaces=IMAGE)
        yield replace(metric, spaces=GROUND)


def _of_slices() -> Iterator[Metric]:
    in_slices = partial(replace, levels=Level.SLICE, shown=Level.SLICE)
    for figure in (RECALL, PRECISION):
        yield in_slices(figure.metric(figure.name), followed=Level.SLICE)
    for figure in (RECALL, PRECISION):
        yield in_slices(
            figure.metric(f"{figure.name}_agnostic", "agnostic"),
            title=f"{figure.title}, any class",
            meaning=f"{figure.title} when the class need not agree.",
        )


def _recommended(subset: Subset) -> Draws:
    draws = subset.resamples.unknown
    draws[0] = subset.outcomes.curves.recommended_confidence
    return draws


RECOMMENDED = Metric(
    "recommended_confidence",
    "Recommended confidence",
    Unit.SCORE,
    NEITHER,
    "Where the mean F1 peaks on this very data.",
    Statistic(_recommended),
    GROUND,
    levels=Level.OVERALL,
    shown=Level.OVERALL,
)

METRICS = [
    Metric(
        "gt_total",
        "Objects",
        Unit.COUNT,
        NEITHER,
        "Labelled objects that count: in the view, and not ignored.",
        count("labels"),
        levels=EVERYWHERE,
        shown=EVERYWHERE,
        has_interval=False,
    ),
    # That confidence is tuned on the scored data, so no change in these is better or worse.
    *(
        replace(figure.metric(_key_2d(figure), "recommended"), direction=NEITHER, spaces=IMAGE)
        for figure in FIGURES
    ),
    *_at_conf(),
    *_of_slices(),
    RECOMMENDED,
    replace(RECOMMENDED, key="recommended_confidence_2d", spaces=IMAGE),
    Metric(
        "recall_gap",
        "Recall gap",
        Unit.SCORE,
        HIGHER,
        "This slice's recall minus the overall one.",
        levels=Level.SLICE,
    ),
]

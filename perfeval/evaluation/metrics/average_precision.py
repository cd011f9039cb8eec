"""Average precision, and what else comes from all detections in the order of their rank."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from perfeval.core.geometry import Floats, Mask
from perfeval.evaluation.metric import (
    GROUND,
    HIGHER,
    IMAGE,
    NOWHERE,
    Level,
    Metric,
    Statistic,
    Unit,
)
from perfeval.evaluation.precision import ClassHits, ultralytics_precision, voc_precision
from perfeval.evaluation.resampling import Draws, mean_of_classes
from perfeval.evaluation.selections import class_mask
from perfeval.evaluation.subsets import Subset
from perfeval.evaluation.support import SceneSupport

OVERALL, CLASS, SLICE = Level.OVERALL, Level.CLASS, Level.SLICE
AP_MEANING = "Average precision: of a class, or over the classes that a slice has."


def _all_criteria(subset: Subset) -> Floats:
    """Only whole classes are ranked under more than the first."""
    if subset.whole_classes is None:
        return np.full_like(subset.precisions, np.nan)
    return subset.view.mean_class_precisions[subset.labels.cls_ids]


def _shared(subset: Subset) -> Mask:
    taxonomy = subset.outcomes.taxonomy
    return class_mask(taxonomy, taxonomy.shared_classes)


def _part(subset: Subset, *, shared: bool) -> Draws:
    is_part = _shared(subset)[subset.labels.cls_ids] == shared
    return mean_of_classes(is_part[:, None] * subset.precisions)


def _mean_among(classes: Mask, subset: Subset) -> Draws:
    return mean_of_classes(subset.precisions[classes[subset.labels.cls_ids]])


def _support(subset: Subset, classes: Mask | None = None) -> SceneSupport:
    """A class that the model never gives has AP 0 in any scenes, so it weakens no mean."""
    labels = subset.labels
    cls_ids = labels.values("cls_id")
    is_given = subset.outcomes.ranking.sizes > 0
    averaged = np.ones_like(is_given) if classes is None else classes
    if (uncertain := (averaged & is_given)[cls_ids]).any():
        return SceneSupport.of_class_mean(labels.scenes[uncertain], cls_ids[uncertain])
    return SceneSupport.of_rows(labels.scenes[averaged[cls_ids]])


def _part_support(subset: Subset, *, shared: bool) -> SceneSupport:
    return _support(subset, _shared(subset) == shared)


def _integrated(area: Callable[[ClassHits, int], float], subset: Subset) -> Draws:
    """As another tool integrates it. It has no interval."""
    draws, ranking = subset.resamples.unknown, subset.outcomes.ranking
    cls_ids = subset.labels.cls_ids
    if len(cls_ids) and subset.whole_classes is not None:
        counts = np.bincount(subset.labels.values("cls_id"))
        draws[0] = np.mean([area(ranking.hits.by_class[each], counts[each]) for each in cls_ids])
    return draws


def _score(
    key: str,
    title: str,
    meaning: str,
    compute: Callable[[Subset], Draws],
    level: Level,
    support: Callable[[Subset], SceneSupport] = _support,
) -> Metric:
    statistic = Statistic(compute, support)
    return Metric(key, title, Unit.SCORE, HIGHER, meaning, statistic, IMAGE, level, level, level)


def _in_3d(metric: Metric, key: str, title: str, meaning: str | None = None) -> Metric:
    return replace(metric, key=key, title=title, meaning=meaning or metric.meaning, spaces=GROUND)


MEAN = _score(
    "map50_2d",
    "mAP50",
    "Average precision at IoU 0.5 as in pycocotools, over the classes that have labels.",
    lambda subset: mean_of_classes(subset.precisions),
    OVERALL,
)
SHARED = _score(
    "map50_shared",
    "mAP50, shared classes",
    "Over the classes that a COCO model knows too.",
    lambda subset: _mean_among(_shared(subset), subset),
    OVERALL,
    partial(_part_support, shared=True),
)
OF_CLASS = _score(
    "map50",
    "AP50",
    "Average precision of this class at IoU 0.5.",
    lambda subset: mean_of_classes(subset.precisions),
    CLASS,
)
OF_SLICE = _score(
    "ap50",
    "AP50",
    "Over the classes that this slice has.",
    lambda subset: mean_of_classes(subset.precisions),
    SLICE,
)
COMMON = replace(
    _score(
        "ap50_common",
        "AP50, common classes",
        "Over the classes that its sister slices have too, so that they can be compared.",
        lambda subset: _mean_among(subset.common_classes, subset),
        SLICE,
        lambda subset: _support(subset, subset.common_classes),
    ),
    followed=NOWHERE,
)

METRICS = [
    MEAN,
    _score(
        "map50_95_2d",
        "mAP50-95",
        "The same, averaged over IoU 0.50 to 0.95.",
        lambda subset: mean_of_classes(_all_criteria(subset)),
        OVERALL,
    ),
    SHARED,
    OF_CLASS,
    _score(
        "map50_95",
        "AP50-95",
        "Average precision of this class, averaged over IoU 0.50 to 0.95.",
        lambda subset: mean_of_classes(_all_criteria(subset)),
        CLASS,
    ),
    OF_SLICE,
    COMMON,
    _in_3d(
        MEAN, "map", "mAP", "Average precision on 101 points, over the classes that have labels."
    ),
    _in_3d(SHARED, "map_shared", "mAP, shared classes"),
    _in_3d(OF_CLASS, "ap", "AP", AP_MEANING),
    _in_3d(OF_SLICE, "ap", "AP", AP_MEANING),
    _in_3d(COMMON, "ap_common", "AP, common classes"),
    *(
        Metric(
            f"map50_from_{name}_classes",
            f"mAP50 from {name} classes",
            Unit.SCORE,
            HIGHER,
            f"The part of mAP50 that the {which} classes add.",
            Statistic(partial(_part, shared=shared), partial(_part_support, shared=shared)),
            IMAGE,
            OVERALL,
            part_of="map50_2d",
        )
        for name, which, shared in (("shared", "shared", True), ("new", "other", False))
    ),
    *(
        Metric(
            f"map50_{tool.lower()}",
            f"mAP50, as in {tool}",
            Unit.SCORE,
            HIGHER,
            f"The same matches, integrated as {tool} does.",
            Statistic(partial(_integrated, area)),
            IMAGE,
            OVERALL | CLASS,
        )
        for tool, area in (("VOC", voc_precision), ("Ultralytics", ultralytics_precision))
    ),
]

"""The change in each figure, with an interval from the same resamples of both runs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from perfeval.core.settings.scoring import BootstrapSettings
from perfeval.evaluation.keys import metric_key
from perfeval.evaluation.measures import Measure
from perfeval.evaluation.metric import Level, Metric
from perfeval.evaluation.registry import metrics_at
from perfeval.evaluation.resampling import Draws, interval, observed


@dataclass(frozen=True)
class Change:
    a: float | None = None
    b: float | None = None
    delta: float | None = None
    low: float | None = None
    high: float | None = None
    verdict: str | None = None  # None: too few scenes, or a figure that is neither good nor bad


@dataclass(frozen=True)
class Delta:
    key: str
    view: str
    level: Level
    kind: str
    name: str
    metric: Metric
    scenes: int
    change: Change

    @property
    def exploratory(self) -> bool:
        """Among hundreds of verdicts, one in twenty is better or worse by chance alone."""
        return not (
            self.level is Level.OVERALL and (self.metric.is_headline or self.metric.part_of)
        )

    @property
    def looks_worse(self) -> bool:
        """Also where there are too few scenes for a verdict, as there often are by night."""
        ends = self.change.low, self.change.high
        return all(end is not None and self.metric.direction * end < 0 for end in ends)


def change_of(
    a: Draws, b: Draws, direction: int, scene_count: int, bootstrap: BootstrapSettings
) -> Change:
    low, high = interval(b - a, scene_count, bootstrap.level)
    if low is None or high is None or not direction or scene_count < bootstrap.min_scenes:
        verdict = None
    elif low <= 0 <= high:
        verdict = "unclear"
    else:
        verdict = "better" if direction * low > 0 else "worse"
    return Change(observed(a), observed(b), observed(b - a), low, high, verdict)


def change_between(
    a: Measure | None, b: Measure | None, metric: Metric, bootstrap: BootstrapSettings
) -> Change:
    """One of the runs may lack the set of objects, or the whole view."""
    sides = [side for side in (a, b) if side]
    unknown = np.full_like(sides[0].draws[metric.key], np.nan)
    first, second = (side.draws[metric.key] if side else unknown for side in (a, b))
    is_supported = min(side.support[metric.key] for side in sides) >= bootstrap.min_scenes
    direction = metric.direction if is_supported else 0
    return change_of(first, second, direction, max(side.scene_count for side in sides), bootstrap)


def deltas_of(
    view: str, a: Iterable[Measure], b: Iterable[Measure], bootstrap: BootstrapSettings
) -> Iterator[Delta]:
    """For every figure that either run has. Sets of objects are joined by name."""
    first, second = ({measure.identity: measure for measure in side} for side in (a, b))
    for identity, measure in (first | second).items():
        sides = first.get(identity), second.get(identity)
        scenes = max(side.scene_count for side in sides if side)
        metrics = {metric.key: metric for metric in metrics_at(measure.space, measure.level)}
        has_objects = any(side and side.has_objects for side in sides)
        for key in measure.draws:
            if has_objects and any(side and np.isfinite(side.draws[key][0]) for side in sides):
                change = change_between(*sides, metrics[key], bootstrap)
                path = metric_key(view, *measure.path, key)
                yield Delta(path, view, *identity, metrics[key], scenes, change)

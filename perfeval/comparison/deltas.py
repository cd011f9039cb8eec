"""The change in each figure, with an interval from the same resamples of both runs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from perfeval.core.settings.scoring import BootstrapSettings
from perfeval.evaluation.intervals import change_interval
from perfeval.evaluation.keys import metric_key
from perfeval.evaluation.measures import Measure
from perfeval.evaluation.metric import NEITHER, Level, Metric
from perfeval.evaluation.registry import metrics_at
from perfeval.evaluation.resampling import RESAMPLED, Draws, observed
from perfeval.evaluation.support import SceneSupport, weaker

ROUNDING = 1e-9  # sums in another order differ by less


@dataclass(frozen=True)
class Change:
    a: float | None = None
    b: float | None = None
    delta: float | None = None
    low: float | None = None
    high: float | None = None
    verdict: str | None = None  # better, worse, same or unclear
    no_verdict: str | None = None  # why, if the figure changed for better or worse
    supporting_scenes: int = 0
    effective_scenes: float = 0.0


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
    looks_worse: bool  # also on too few scenes for a verdict, as there often are by night

    @property
    def exploratory(self) -> bool:
        """Among hundreds of verdicts, one in twenty is better or worse by chance alone."""
        return not (
            self.level is Level.OVERALL and (self.metric.is_headline or self.metric.part_of)
        )


def change_of(
    a: Draws,
    b: Draws,
    metric: Metric,
    support: SceneSupport,
    scene_count: int,
    bootstrap: BootstrapSettings,
) -> Change:
    """`scene_count` is of the whole run's scenes with labels."""
    changes = b - a
    low, high = change_interval(changes, metric, support, bootstrap.level)
    if metric.direction == NEITHER or np.isnan(changes[0]):
        verdict, reason = None, None
    elif low is None or high is None or scene_count < bootstrap.min_scenes:
        verdict, reason = None, _why_no_verdict(support, scene_count, bootstrap)
    else:
        verdict, reason = _verdict(low, high, metric.direction), None
    figures = observed(a), observed(b), observed(changes)
    return Change(*figures, low, high, verdict, reason, support.scenes, support.effective_scenes)


def _verdict(low: float, high: float, direction: int) -> str:
    if low > ROUNDING or high < -ROUNDING:
        return "better" if direction * low > 0 else "worse"
    # Gains and losses that merely cancel leave an interval, and are unclear.
    return "same" if high - low <= ROUNDING else "unclear"


def _why_no_verdict(support: SceneSupport, scene_count: int, bootstrap: BootstrapSettings) -> str:
    if not bootstrap.resamples:
        return "bootstrap.resamples is 0"
    if support.shortfall:
        return str(support.shortfall)
    if scene_count < bootstrap.min_scenes:
        return f"under {bootstrap.min_scenes} scenes in all"
    return "it is not resampled"


def change_between(
    a: Measure | None,
    b: Measure | None,
    metric: Metric,
    scene_count: int,
    bootstrap: BootstrapSettings,
) -> Change:
    """One of the runs may lack the set of objects, or the whole view."""
    sides = [side for side in (a, b) if side]
    unknown = np.full_like(sides[0].draws[metric.key], np.nan)
    first, second = (side.draws[metric.key] if side else unknown for side in (a, b))
    support = weaker(*(side.support[metric.key] for side in sides))
    return change_of(first, second, metric, support, scene_count, bootstrap)


def _looks_worse(a: Measure | None, b: Measure | None, metric: Metric, change: Change) -> bool:
    """Without a verdict: if it has several scenes, and is worse on every resample of them."""
    if not (a and b and change.no_verdict):
        return change.verdict == "worse"
    gains = metric.direction * (b.draws[metric.key] - a.draws[metric.key])
    resampled = gains[RESAMPLED][np.isfinite(gains[RESAMPLED])]
    is_repeated = change.supporting_scenes > 1 and len(resampled) > 0
    return bool(is_repeated and max(gains[0], resampled.max()) < -ROUNDING)


def deltas_of(
    view: str, a: Iterable[Measure], b: Iterable[Measure], bootstrap: BootstrapSettings
) -> Iterator[Delta]:
    """For every figure that either run has. Sets of objects are joined by name."""
    first, second = ({measure.identity: measure for measure in side} for side in (a, b))
    measures = first | second
    scene_count = max((measure.scene_count for measure in measures.values()), default=0)
    for identity, measure in measures.items():
        sides = first.get(identity), second.get(identity)
        scenes = max(side.scene_count for side in sides if side)
        metrics = {metric.key: metric for metric in metrics_at(measure.space, measure.level)}
        has_objects = any(side and side.has_objects for side in sides)
        for key in measure.draws:
            if has_objects and any(side and np.isfinite(side.draws[key][0]) for side in sides):
                change = change_between(*sides, metrics[key], scene_count, bootstrap)
                path = metric_key(view, *measure.path, key)
                looks_worse = _looks_worse(*sides, metrics[key], change)
                yield Delta(path, view, *identity, metrics[key], scenes, change, looks_worse)

"""The change in each figure, with an interval from the same resamples of both runs."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from perfeval.core.settings.scoring import BootstrapSettings
from perfeval.evaluation.benchmark import Figure, KeyPath
from perfeval.evaluation.intervals import change_interval
from perfeval.evaluation.keys import metric_key
from perfeval.evaluation.measures import Measure
from perfeval.evaluation.metric import NEITHER, Level, Metric
from perfeval.evaluation.registry import benchmark_headlines, metrics_at
from perfeval.evaluation.resampling import RESAMPLED, Draws, observed
from perfeval.evaluation.support import SceneSupport, weaker

ROUNDING = 1e-9  # sums in another order differ by less
BENCHMARK = "benchmark"  # the kind of a delta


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


def _looks_worse(a: Draws | None, b: Draws | None, metric: Metric, change: Change) -> bool:
    """Without a verdict: if it has several scenes, and is worse on every resample of them."""
    if a is None or b is None or not change.no_verdict:
        return change.verdict == "worse"
    gains = metric.direction * (b - a)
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
                draws_a, draws_b = (side.draws[key] if side else None for side in sides)
                looks_worse = _looks_worse(draws_a, draws_b, metrics[key], change)
                yield Delta(path, view, *identity, metrics[key], scenes, change, looks_worse)


def benchmark_deltas(
    a: Mapping[KeyPath, Figure], b: Mapping[KeyPath, Figure], bootstrap: BootstrapSettings
) -> Iterator[Delta]:
    """A score stands where a view would. Its headline figures are overall, and the rest detail."""
    figures, headlines = {**a, **b}, benchmark_headlines()
    scene_count = max((figure.support.scenes for figure in figures.values()), default=0)
    for path, figure in figures.items():
        sides = a.get(path), b.get(path)
        if all(side is None or side.value is None for side in sides):
            continue
        key, unknown = metric_key(*path), np.full_like(figure.draws, np.nan)
        level = Level.OVERALL if key in headlines else Level.CLASS
        metric = replace(figure.metric, shown=Level.OVERALL, followed=Level.CLASS)
        draws_a, draws_b = (side.draws if side else unknown for side in sides)
        support = weaker(*(side.support for side in sides if side))
        change = change_of(draws_a, draws_b, metric, support, scene_count, bootstrap)
        looks_worse = _looks_worse(draws_a, draws_b, metric, change)
        place = path[0], level, BENCHMARK, "/".join(path[1:-1])
        yield Delta(key, *place, metric, support.scenes, change, looks_worse)

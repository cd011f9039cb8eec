"""`reduce`: every figure of one view with its resamples: overall, per class, bucket and slice."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from perfeval.core.scratch import mapped, naming_the_folder, scratch_file
from perfeval.core.settings.scoring import SliceSettings
from perfeval.core.spooling import held_bytes
from perfeval.evaluation.intervals import Bounds, figure_interval
from perfeval.evaluation.metric import Level, Metric, Unit
from perfeval.evaluation.outcomes import Outcomes
from perfeval.evaluation.registry import all_metrics, metric_of, metrics_at
from perfeval.evaluation.resampling import Draws, Resamples
from perfeval.evaluation.selections import Filter, breakdowns, slice_groups
from perfeval.evaluation.slices import users_slices
from perfeval.evaluation.spaces import Space
from perfeval.evaluation.subsets import Resampled, Subset, sister_subsets
from perfeval.evaluation.support import SceneSupport

Figures = dict[str, float | int | None]
OVERALL = "overall"


@dataclass(frozen=True)
class Measure:
    """The figures of one set of objects, such as the `class` named `car`."""

    space: Space
    level: Level
    kind: str
    name: str
    scene_count: int  # of the scenes that hold any of its labels
    draws: dict[str, Draws]
    support: dict[str, SceneSupport]  # by figure
    has_false: bool = False  # whether it holds a false detection

    @property
    def has_objects(self) -> bool:
        return self.scene_count > 0 or self.has_false

    @property
    def identity(self) -> tuple[Level, str, str]:
        return self.level, self.kind, self.name

    @property
    def path(self) -> tuple[str, ...]:
        """What stands between the view and the metric in a key."""
        return () if self.level is Level.OVERALL else (self.kind, self.name)

    @property
    def figures(self) -> Figures:
        counts, values = _count_keys(self.space), self.draws.items()
        return {key: _figure(float(draws[0]), key in counts) for key, draws in values}

    def interval(self, key: str, level: float) -> Bounds:
        metric = metric_of(key, self.space)
        return figure_interval(self.draws[key], metric, self.support[key], level)


@cache
def _count_keys(space: Space) -> set[str]:
    return {each.key for each in all_metrics() if space in each.spaces and each.unit is Unit.COUNT}


def _figure(value: float, is_count: bool) -> float | int | None:
    if not math.isfinite(value):
        return None
    return round(value) if is_count else value


def measure(
    subset: Subset, level: Level, kind: str, name: str, metrics: Iterable[Metric] | None = None
) -> Measure:
    space = subset.outcomes.protocol.space
    draws, support, counted = {}, {}, {}
    for metric in metrics_at(space, level) if metrics is None else metrics:
        if metric.statistic:
            draws[metric.key] = metric.statistic.compute(subset)
            if metric.statistic.support not in counted:
                counted[metric.statistic.support] = metric.statistic.support_in(subset)
            support[metric.key] = counted[metric.statistic.support]
    has_false = bool(subset.found_and_false("at_conf")[1][0] > 0)
    return Measure(space, level, kind, name, subset.labels.scene_count, draws, support, has_false)


def reduce(
    outcomes: Outcomes,
    resamples: Resamples,
    slicing: SliceSettings,
    wanted: Callable[[Metric], bool] | None = None,
) -> Iterator[Measure]:
    """The overall measure comes first. A level without a wanted metric is left out."""
    view = Resampled(outcomes, resamples)
    for level in Level:
        if metrics := list(filter(wanted, metrics_at(outcomes.protocol.space, level))):
            sets = _subsets(view, level, slicing)
            yield from _held(measure(each, level, kind, name, metrics) for kind, name, each in sets)


def _held(measures: Iterator[Measure]) -> Iterator[Measure]:
    """The same. A thousand classes have 400 MB of draws, so those of the later ones are spooled."""
    room_bytes = held_bytes() / 4
    for each in measures:
        yield each
        room_bytes -= sum(draws.nbytes for draws in each.draws.values())
        if room_bytes < 0:
            with naming_the_folder():
                spooled = _spooled(measures)
            yield from spooled


def _spooled(measures: Iterator[Measure]) -> list[Measure]:
    bare, count = [], 0
    with scratch_file() as file:
        for each in measures:
            places: dict[bytes, slice] = {}  # most of a small class's figures are unknown, or 0
            spans = {}
            for key, draws in each.draws.items():
                if (content := draws.astype(np.float64).tobytes()) not in places:
                    places[content], count = slice(count, count + len(draws)), count + len(draws)
                    file.write(content)
                spans[key] = places[content]
            bare.append((replace(each, draws={}), spans))
        stored = np.frombuffer(mapped(file)) if count else np.empty(0)
    return [
        replace(each, draws={key: stored[span] for key, span in spans.items()})
        for each, spans in bare
    ]


def _subsets(
    view: Resampled, level: Level, slicing: SliceSettings
) -> Iterator[tuple[str, str, Subset]]:
    outcomes, bins = view.outcomes, view.outcomes.settings.bins
    if level is Level.OVERALL:
        yield OVERALL, "", Subset(view, Filter())
    elif level is Level.CLASS:
        cls_ids = np.arange(len(outcomes.taxonomy.classes))
        for cls_id, name in enumerate(outcomes.taxonomy.classes):
            yield "class", name, Subset(view, Filter(classes=cls_ids == cls_id))
    elif level is Level.BUCKET:
        for kind, name, selection in breakdowns(outcomes, bins):
            yield kind, name, Subset(view, selection)
    else:
        for kind, group in (*slice_groups(outcomes.frames, bins), *users_slices(outcomes, slicing)):
            for name, subset in zip(group, sister_subsets(view, group), strict=True):
                yield kind, name, subset


def bucket_figures(view: Resampled, selections: Iterable[Filter]) -> Iterator[Figures]:
    """Many hold nothing, and all of those have the same figures."""
    of_nothing: Figures = {}
    for selection in selections:
        subset = Subset(view, selection)
        if len(subset.labels.rows) or subset.unmatched is None or len(subset.unmatched.rows):
            yield measure(subset, Level.BUCKET, "", "").figures
        else:
            of_nothing = of_nothing or measure(subset, Level.BUCKET, "", "").figures
            yield dict(of_nothing)

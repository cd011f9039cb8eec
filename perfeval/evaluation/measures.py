"""`reduce`: every figure of one view with its resamples: overall, per class, bucket and slice."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from perfeval.core.settings.scoring import SliceSettings
from perfeval.evaluation.intervals import Bounds, figure_interval
from perfeval.evaluation.metric import Level, Metric, Unit
from perfeval.evaluation.outcomes import Outcomes
from perfeval.evaluation.registry import metric_of, metrics_at
from perfeval.evaluation.resampling import Draws, Resamples, observed
from perfeval.evaluation.selections import Filter, breakdowns, slice_groups
from perfeval.evaluation.slices import users_slices
from perfeval.evaluation.spaces import Space
from perfeval.evaluation.subsets import Resampled, Selection, Subset, sister_subsets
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
        figures: Figures = {}
        for key, draws in self.draws.items():
            value, is_count = observed(draws), metric_of(key, self.space).unit is Unit.COUNT
            figures[key] = round(value) if is_count and value is not None else value
        return figures

    def interval(self, key: str, level: float) -> Bounds:
        metric = metric_of(key, self.space)
        return figure_interval(self.draws[key], metric, self.support[key], level)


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
            for kind, name, subset in _subsets(view, level, slicing):
                yield measure(subset, level, kind, name, metrics)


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


def bucket_figures(view: Resampled, selection: Selection) -> Figures:
    return measure(Subset(view, selection), Level.BUCKET, "", "").figures

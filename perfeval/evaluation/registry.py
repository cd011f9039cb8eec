"""All metrics, protocols and benchmarks. Each is found by being in the package of its kind."""

import pkgutil
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cache
from importlib import import_module
from itertools import product
from types import ModuleType

from perfeval.core.errors import InputError
from perfeval.evaluation import benchmarks, metrics, protocols
from perfeval.evaluation.benchmark import Benchmark
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.metric import Level, Metric
from perfeval.evaluation.protocol import Absent, Protocol
from perfeval.evaluation.protocols.ground import NAME as LEADING_VIEW
from perfeval.evaluation.spaces import Space


def _modules(package: ModuleType) -> Iterator[ModuleType]:
    for name in sorted(module.name for module in pkgutil.iter_modules(package.__path__)):
        yield import_module(f"{package.__name__}.{name}")


@cache
def all_metrics() -> tuple[Metric, ...]:
    declared = tuple(metric for module in _modules(metrics) for metric in module.METRICS)
    places = set()
    for metric in declared:
        for place in product([metric.key], metric.spaces, metric.levels):
            if place in places:
                raise ValueError(f"The metric {metric.key} is declared twice.")
            places.add(place)
    return declared


@cache
def metrics_at(space: Space, level: Level) -> tuple[Metric, ...]:
    return tuple(
        metric for metric in all_metrics() if space in metric.spaces and level in metric.levels
    )


def shown_at(space: Space, level: Level) -> list[Metric]:
    return [metric for metric in metrics_at(space, level) if level in metric.shown]


@cache
def find_metric(key: str, space: Space | None = None) -> Metric | None:
    """Without a space, its meaning in the first space that has it."""
    for candidate in [space] if space else Space:
        for metric in all_metrics():
            if metric.key == key and candidate in metric.spaces:
                return metric
    return None


def metric_of(key: str, space: Space) -> Metric:
    if (metric := find_metric(key, space)) is None:
        raise KeyError(f"The metric {key} is not declared for {space}.")
    return metric


def space_of(keys: Collection[str]) -> Space:
    """For figures that were logged without their space: the one that has most of these keys."""
    return max(Space, key=lambda space: sum(bool(find_metric(key, space)) for key in keys))


@cache
def all_benchmarks() -> tuple[Benchmark, ...]:
    return tuple(
        module.BENCHMARK for module in _modules(benchmarks) if hasattr(module, "BENCHMARK")
    )


def benchmark_headlines() -> dict[str, Metric]:
    """By their whole keys."""
    return {key: metric for each in all_benchmarks() for key, metric in each.headlines.items()}


def views_of(inputs: Inputs) -> tuple[list[Protocol], list[Absent]]:
    """The view `3d` comes first, then the ROIs, then any others."""
    views = [view for module in _modules(protocols) for view in module.views(inputs)]
    names = [view.name for view in views]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two views are named {twice[0]}. Rename that ROI.")
    present = [view for view in views if isinstance(view, Protocol)]
    if thresholds := inputs.thresholds:
        present = [replace(view, class_conf=thresholds.of_view(view.name)) for view in present]
    present.sort(key=lambda view: (view.name != LEADING_VIEW, not view.is_roi))
    return present, [view for view in views if isinstance(view, Absent)]

"""The figures of an analysis by their MLflow keys, as the command logs them."""

import math
from collections.abc import Iterator
from numbers import Real
from typing import Any

from perfeval.evaluation.keys import flattened, metric_key
from perfeval.evaluation.registry import benchmark_headlines, metrics_at
from perfeval.pipeline.analysis import Analysis
from perfeval.store.stored_results import views_in

Keyed = Iterator[tuple[tuple[str, ...], Any]]


def logged_figures(summary: dict[str, Any], analysis: Analysis | None = None) -> dict[str, float]:
    """The summary has those of whole views and of benchmarks, and the analysis the rest."""
    figures = [*_overall(summary), *(_followed(analysis) if analysis else ())]
    return {
        metric_key(*path): float(value)
        for path, value in figures
        if isinstance(value, Real) and math.isfinite(value)
    }


def _overall(summary: dict[str, Any]) -> Keyed:
    for name, view in views_in(summary).items():
        beside = {"interval": view["intervals"], "error_cost": view["error_costs"]}
        yield from flattened(view["overall"] | beside, (name,))
    headlines = benchmark_headlines()
    for score, about in summary.get("benchmarks", {}).items():
        for path, value in flattened(summary[score]):
            yield (score, *path), value
            if metric_key(score, *path) in headlines:
                bounds = about["intervals"].get("/".join(path), {})
                yield from flattened(bounds, (score, "interval", *path))


def _followed(analysis: Analysis) -> Keyed:
    for name, view in analysis.views.items():
        for measure in view.measures[1:]:
            for metric in metrics_at(measure.space, measure.level):
                if measure.level in metric.followed and metric.key in measure.draws:
                    path = name, measure.kind, measure.name, metric.key
                    yield path, measure.draws[metric.key][0]

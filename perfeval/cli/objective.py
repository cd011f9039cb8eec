"""`objective=`: the metric behind that key, which way is better, and whether a job has it."""

import logging
import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher, get_close_matches
from heapq import nlargest
from typing import Any

from perfeval.core.errors import InputError, listing
from perfeval.core.settings.outputs import MAXIMIZE, MINIMIZE
from perfeval.evaluation.benchmark import Benchmark
from perfeval.evaluation.fusion import FUSED
from perfeval.evaluation.metric import HIGHER, LOWER, NEITHER, Level, Metric
from perfeval.evaluation.protocols.ground import NAME as GROUND_VIEW
from perfeval.evaluation.registry import (
    all_benchmarks,
    all_metrics,
    find_metric,
    metrics_at,
)
from perfeval.evaluation.spaces import Space

log = logging.getLogger(__name__)

DIRECTIONS = {HIGHER: MAXIMIZE, LOWER: MINIMIZE}
SCORING_VIEWS = {"analyze", "baseline", "train"}
COMPARING = {"compare", "demo"}
OF_A_CHANGE = ("delta", "low", "high")
NEAREST = 4


@dataclass(frozen=True)
class Objective:
    key: str
    direction: str
    is_declared: bool = False  # by the registry, so that it may be null and not mistyped

    @property
    def sign(self) -> int:
        return HIGHER if self.direction == MAXIMIZE else LOWER

    def returned(self, metrics: dict[str, float]) -> float:
        """The worst value for a job without the figure: NaN would end Optuna's study."""
        return metrics.get(self.key, -self.sign * math.inf)

    def may_be_null(self, logged: Collection[str]) -> bool:
        """Whether a job that logged only these keys measured the objects that this key is about."""
        parts = self.key.split("/")
        if _is_bound(parts):
            parts = [*parts[: parts.index("interval")], parts[-2]]
        scope = "".join(f"{part}/" for part in parts[: -2 if parts[-1] in OF_A_CHANGE else -1])
        return self.is_declared and any(key.startswith(scope) for key in logged)


def objective_of(command: str, jobs: Sequence[Any], direction: str | None) -> Objective:
    """Of jobs with these settings. `direction` is the user's, if any."""
    key = jobs[0].objective
    metric = declared_metric(command, jobs)
    better = DIRECTIONS.get(metric.direction if metric else NEITHER)
    if direction and better and direction != better:
        log.warning(
            "The direction is %s, as given, but %s values of %s are better. The job named as the"
            " best will be the worst.",
            direction,
            "higher" if better == MAXIMIZE else "lower",
            key,
        )
    if chosen := direction or better:
        return Objective(key, chosen, metric is not None)
    cure = f"objective_direction={MAXIMIZE} or objective_direction={MINIMIZE}"
    if metric:
        raise InputError(f"objective={key} is neither good nor bad when it rises. Add {cure}.")
    raise InputError(
        f"objective={key} is no metric whose direction perfeval knows."
        f"{nearest(key, usual_keys(command, jobs))} If the jobs do log it, add {cure}."
    )


def declared_metric(command: str, jobs: Sequence[Any]) -> Metric | None:
    """None if only a job can tell whether it logs this key. Refuses one that no job can log."""
    key: str = jobs[0].objective
    parts = key.split("/")
    try:
        if command in COMPARING:
            return _of_change(parts)
        if _is_bound(parts):
            parts = [part for part in parts[:-1] if part != "interval"]
        if _benchmarks_of(parts[0]):
            return _of_benchmark(parts)
        if command in SCORING_VIEWS:
            return _of_view(parts, _views(jobs))
        if command == "track":
            return _of_tracks(parts)
    except LookupError:
        raise not_logged(key, command, usual_keys(command, jobs, parts)) from None
    is_of_engines = command in ("latency", "export")
    return find_metric(parts[-1], Space.LATENCY) if is_of_engines else None


def not_logged(key: str, who: str, keys: Iterable[str]) -> InputError:
    return InputError(f"objective={key} is not a figure that {who} logs.{nearest(key, keys)}")


def nearest(key: str, keys: Iterable[str]) -> str:
    likeness = {known: SequenceMatcher(None, key.lower(), known.lower()).ratio() for known in keys}
    similar = nlargest(NEAREST, likeness, key=likeness.__getitem__)
    return f" The nearest keys are {listing(similar)}." if similar else ""


def examples(command: str, jobs: Sequence[Any]) -> str:
    names = {metric.key for metric in all_metrics() if metric.is_headline or metric.swept}
    keys = [key for key in usual_keys(command, jobs) if names & set(key.split("/"))]
    return f" Choose one, such as {listing(keys, 8)}." if keys else ""


def usual_keys(command: str, jobs: Sequence[Any], like: Sequence[str] = ()) -> list[str]:
    """Those that can be told without the data, and those of the class or slice in `like`."""
    scopes: dict[str, Space] = {}
    if command in SCORING_VIEWS:
        scopes = {f"{view}/": space for view, space in _views(jobs).items()}
    elif command in COMPARING:
        scopes = {"roi0/": Space.IMAGE, f"{GROUND_VIEW}/": Space.GROUND, "": Space.TRACKS}
    elif command == "track":
        scopes = {"": Space.TRACKS}
    elif command == "latency":
        scopes = {f"{engine}/": Space.LATENCY for engine in jobs[0].engines}
    keys = []
    for scope, space in scopes.items():
        keys += [scope + metric.key for metric in metrics_at(space, Level.OVERALL)]
        if len(like) > 2 + bool(scope) and command not in COMPARING:
            kind, name = like[-3:-1]
            keys += [f"{scope}{kind}/{name}/{metric.key}" for metric in _followed(space, kind)]
    for benchmark in all_benchmarks() if scopes and command != "latency" else ():
        if command in COMPARING or benchmark.scores_tracks == (command == "track"):
            keys += benchmark.headlines
    return [f"{key}/delta" for key in keys] if command in COMPARING else keys


def _is_bound(parts: list[str]) -> bool:
    return "interval" in parts[:-2] and parts[-1] in ("low", "high")


def _views(jobs: Sequence[Any]) -> dict[str, Space]:
    views = {name: Space.IMAGE for job in jobs for name in job.roi}
    if any(job.fused for job in jobs):
        views[FUSED] = Space.IMAGE
    if any(job.match != "none" for job in jobs):
        views[GROUND_VIEW] = Space.GROUND
    return views


def _followed(space: Space, kind: str) -> list[Metric]:
    """What MLflow gets of a class, or of any other part of the objects."""
    levels = [Level.CLASS] if kind == "class" else [Level.BUCKET, Level.SLICE]
    return [m for level in levels for m in metrics_at(space, level) if level in m.followed]


def _named(name: str, metrics: Iterable[Metric]) -> Metric:
    return {metric.key: metric for metric in metrics}[name]


def _of_view(parts: list[str], views: dict[str, Space]) -> Metric | None:
    view, name = parts[0], parts[-1]
    if view not in views:
        # Another protocol may give a view of any name, but hardly one so like a usual one.
        if len(parts) == 1 or get_close_matches(view, [*views, FUSED, GROUND_VIEW], cutoff=0.5):
            raise LookupError(view)
        return find_metric(name, Space.GROUND) or find_metric(name, Space.IMAGE)
    if len(parts) == 2:
        return _named(name, metrics_at(views[view], Level.OVERALL))
    return _named(name, _followed(views[view], parts[1])) if len(parts) == 4 else None


def _of_tracks(parts: list[str]) -> Metric | None:
    if len(parts) == 1:
        return _named(parts[0], metrics_at(Space.TRACKS, Level.OVERALL))
    return find_metric(parts[-1], Space.TRACKS)


def _of_change(parts: list[str]) -> Metric | None:
    if parts[0] == "gate":
        return None
    if len(parts) == 1 or parts[-1] not in OF_A_CHANGE:
        raise LookupError(parts[-1])
    return _of_benchmark(parts[:-1]) if _benchmarks_of(parts[0]) else find_metric(parts[-2])


def _benchmarks_of(score: str) -> list[Benchmark]:
    """Those that may give this score, as `kitti` gives `kitti_loose`."""
    return [each for each in all_benchmarks() if f"{score}_".startswith(f"{each.name}_")]


def _of_benchmark(parts: list[str]) -> Metric | None:
    """Only its own metrics count: nuScenes' MOTP is a distance, and perfeval's an overlap."""
    benchmark = max(_benchmarks_of(parts[0]), key=lambda each: len(each.name))
    by_name = {metric.key: metric for metric in benchmark.metrics}
    by_name |= {key.rpartition("/")[2]: metric for key, metric in benchmark.headlines.items()}
    # The last part may be a class: `class_amota/car`.
    return next((by_name[part] for part in reversed(parts[1:]) if part in by_name), None)
